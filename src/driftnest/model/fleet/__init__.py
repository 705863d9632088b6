"""One model for many keys.

Each key's rows are corrected by its offset, and then go to one stream. A monitor follows each key. Read
`driver.py` first. `estimator.py` is the public face.
"""
