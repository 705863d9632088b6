"""Adapters to other libraries. Each needs that library installed.

`river.py` makes any estimator a River clusterer, and is the shorter one to read first. `spark/` clusters
Spark DataFrames.
"""
