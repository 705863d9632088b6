"""What each sensitivity would have raised on a history, held against the incidents that a user recorded.

Read `replay.py` first. It gives each batch to a runner for each sensitivity, and a `Tally` counts each one's
pages. `incident_table.py` and `incident_times.py` read the record, `coverage.py` places it on the `Axis` of
the history, `choice.py` picks a sensitivity, and `wording.py` puts the result in words.
"""
