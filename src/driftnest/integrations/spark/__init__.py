"""Cluster Spark DataFrames, with the same results as in one process. It needs the `spark` extra."""

from driftnest.integrations.spark.by_key import cluster_by_key
from driftnest.integrations.spark.one_stream import OneStream, cluster_one_stream

__all__ = ["OneStream", "cluster_by_key", "cluster_one_stream"]
