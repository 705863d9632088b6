"""Tables in and out, as Arrow batches, and alerts on their way to people.

Read `sources.py` first, which chooses a reader from `formats/` for each input. `sinks.py` chooses
where each output goes. `outputs/` writes files, `kafka/` reads and writes topics, and `delivery/`
sends alerts. Nothing here knows about models.
"""
