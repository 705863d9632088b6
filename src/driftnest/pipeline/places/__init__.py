"""Find where a run left off in its input files, so that each row is read once.

Read `ledger.py` first. It records how far each file has been read, and recognizes a file that was renamed or
copied. `stored_files.py` uses it to resume a run on files, and `following.py` to read files as they grow and
are rotated.
"""
