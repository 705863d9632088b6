"""The estimators, and the stream that each of them drives.

A stream cuts rows into windows for an algorithm (`clustering.py`, `engine.py`), and shows each step to its
monitor (`stream.py`). An estimator (`estimator.py`) checks a call, and hands it to its stream. A run drives
one stream, a stream for each key (`keyed/`) or one for many keys (`fleet/`) through `learner.py`. Read
`clustering.py` first.
"""
