"""The estimators, and the stream that each of them drives.

An estimator checks a call (`estimator.py`), and hands it to its stream (`stream.py`). The stream cuts the
rows into windows for an algorithm (`clustering.py`, `engine.py`), and shows each step to its monitor.
`keyed.py` has a stream for each key, and `fleet/` one stream for many keys. Read `clustering.py` first.
"""
