"""Cluster Spark DataFrames, with the same results as in one process. It needs the `spark` extra.

Read `by_key.py` first, which builds the query. On an executor, `key_learner.py` labels one key's rows, with
`own_model.py` or with the saved fleet of `fleet_key.py`. `streaming.py` keeps their state between
micro-batches. `one_stream.py` stands apart: it spreads the windows of one large stream over the executors.
"""

from driftnest.integrations.spark.by_key import cluster_by_key
from driftnest.integrations.spark.one_stream import OneStream, cluster_one_stream

__all__ = ["OneStream", "cluster_by_key", "cluster_one_stream"]
