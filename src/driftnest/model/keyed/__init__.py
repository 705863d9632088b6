"""An independent model for each key.

`learner.py` hands each key's rows to its stream, and ends the keys that expire. Read it first. `models.py`
holds the state, `saving.py` stores it, and `estimator.py` is the public face.
"""
