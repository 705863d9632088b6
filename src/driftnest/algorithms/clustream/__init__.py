"""CluStream (Aggarwal, Han, Wang and Yu 2003).

A fixed number of micro-clusters take in the rows, and are grouped offline. Read `online.py` first.
"""
