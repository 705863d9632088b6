"""What becomes of labeled rows, events and alerts.

Read `writing.py` first, which hands rows and events to their sinks. Most other files hold an observer, which
the runner shows each labeled batch. `alerts.py` words and sends the alerts. `journal.py` is the run's
history. Its alert log, with each alert's example rows, serves the report, `inspect` and Prometheus. Its
visit log serves `inspect`.
"""
