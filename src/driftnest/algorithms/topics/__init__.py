"""TopicStream: topics in texts, and templates in logs.

An encoder turns texts into terms or vectors. `topics.py` groups those, by the steps in `grouping.py`, and
`logs/` finds templates. Read `engine.py` first, which has what the two share.
"""
