"""AutoStream, which needs no radius.

It has two views of a stream. That by density finds peaks and valleys on a network of fading micro-clusters
(`landscape.py`). That by order finds states that follow each other (`regimes/`). Read `engine.py` first,
which chooses between them.
"""
