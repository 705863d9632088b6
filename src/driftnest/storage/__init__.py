"""The saved format: its schema, its checks and its upgrades.

Read `files.py` first. A file is a zip of JSON and arrays (`container.py`). On loading, each
`from_format_N.py` upgrades that plain document by one version, and the result is checked before any object
is built. Classes declare their own state with `declare.py`, in the words of `kinds.py`. Nothing here knows
those classes.
"""
