"""Entry points that wire the lower layers together.

Read `run.py` first, and then `assembly.py`, which builds the parts of a run from its options.
"""
