"""One folder for each algorithm: its estimator, and a file for each step of its method.

An algorithm is an `Engine` (`model/engine.py`), which turns a window of rows into micro-clusters in groups.
Windows, scaling, ids and alerts are done for it. Start from `shared/snapshot.py`: a subclass of that needs
only `refresh`, and `schema = engines.SNAPSHOT` if it keeps nothing else.
"""
