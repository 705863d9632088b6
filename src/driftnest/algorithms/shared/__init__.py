"""What several methods need, but not all.

`snapshot.py` is the base of the methods that cluster a window at a time, and is the one to read first.
`fading_engine.py` is that of the methods that learn row by row. `epsilon.py` finds a radius.
"""
