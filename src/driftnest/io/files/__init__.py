"""Folders, and files that grow and are rotated.

Read `folders.py` first, which lists a folder's files as one table. `rotation.py` finds a log's files under
the names that rotation gave them, and `tail.py` reads a file's lines as they come.
"""
