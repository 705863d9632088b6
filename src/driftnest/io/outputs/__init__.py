"""Where rows and records are written.

Read `sink.py` first, which says what every output can do, such as commit its position for a checkpoint.
The others write CSV or JSON Lines, Parquet, or a file that is rolled when it is large or old.
"""
