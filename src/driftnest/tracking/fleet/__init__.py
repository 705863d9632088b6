"""What a fleet keeps for each key: its offset from its peers, and how it stands among them.

`peers.py` compares it with them row by row, and `load.py` follows what they all do together.
`excursions.py` has the clusters that the rows of a single key form. Read `members.py` first.
"""
