"""The saved format: its schema, its checks and its upgrades.

Read `files.py` first. A file is a zip of JSON and arrays (`container.py`). On loading, each
`from_format_N.py` upgrades that plain document by one version, and the result is checked against `schema/`
before any object is built. Nothing here knows the classes that use it.
"""
