"""Columns to features, and back to the user's names and units.

Begin with `encoding.py`. From a table's first rows it plans which columns become features, by the kinds in
`columns.py` and the rules in `column_rules.py`. `parsing.py` then reads each chunk's cells as numbers, and
`completion.py` adds the features that depend on earlier rows. `frames.py` takes those steps for a data frame.
On the way back, `describer.py` puts results in the columns' own terms, and `flat.py` makes frames of them.
`cells/` reads and writes single values: numbers, times and units.
"""
