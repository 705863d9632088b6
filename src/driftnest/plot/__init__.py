"""Draw a model or a stream with matplotlib, from the `plot` extra. Each function returns its axes."""

from driftnest.plot.lifelines import timeline
from driftnest.plot.maps import cluster_map, network

__all__ = ["cluster_map", "network", "timeline"]
