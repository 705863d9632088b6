"""The view by order: a stream that holds one state after another.

A sticky hidden Markov model labels each row, and rows that fit no state form a new one. Read `filter.py`
first.
"""
