"""Log lines: their variables, their parts, and the templates that they share.

`masks.py` hides what varies, and `lines.py` splits a line into header and message. Read `templates.py` first.
"""
