"""ClusTree (Kranen, Assent, Baldauf and Seidl 2011).

Rows descend a tree of fading micro-clusters, whose leaves are grouped offline. Read `insertion.py` first.
"""
