"""A reader for each format of input. Each yields chunks of rows, and `../sources.py` chooses among them.

Read `lines.py` first, the shortest reader. `delimited.py` reads CSV and its kin, after `layout.py` has found
the delimiter, the header and the decimal mark by the rules in `layout_rules.py`.
"""
