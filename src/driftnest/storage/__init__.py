"""The saved format: its schema, its checks and its upgrades. Nothing here knows the classes that use it."""
