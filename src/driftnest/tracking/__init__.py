"""From one summary of micro-clusters after another to lasting ids and events.

Each group of a new summary is matched with a *track*, which is an id and its cluster's footprints. A change
raises an event once it has held for long enough. The catalog remembers every id, with its name. Read
`tracker.py` first, and then `run.py`, which takes a window through each compiled step.
"""
