"""Sum rows up by the clock, and turn a table in long form into a wide one.

This is `--every` and `--pivot`. Read `periods.py` first: rows wait there until their period closes. `plan.py`
says what each column becomes, and `summing.py` makes one row for each period and key.
"""
