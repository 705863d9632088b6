"""Equations 1 to 3 and 7, and algorithm 1: merge the points of each rough cluster into micro-clusters."""

from typing import NamedTuple

import numpy as np

from driftnest.kernels.arrays import Floats, Ints, Singles
from driftnest.kernels.jit import count, inline, routine
from driftnest.kernels.scan import squared_distance


class Micro(NamedTuple):
    """A window's micro-clusters. Those of one cluster form a linked list."""

    centers: Singles
    weights: Floats
    counts: Ints  # Points held, whatever their weight.
    scatter: Floats  # Summed squared deviation, so the radius is sqrt(scatter / weight).
    cluster: Ints
    following: Ints  # The next in the cluster's list, or -1.
    heads: Ints  # By cluster: the first in its list, or -1.


def new_micro(n_points: int, n_features: int) -> Micro:
    floats = np.empty((2, n_points))
    ints = np.empty((4, n_points), np.int64)
    return Micro(np.empty((n_points, n_features), np.float32), floats[0], ints[0], floats[1], *ints[1:])


@routine
def merge_micro_clusters(
    points: Singles,
    weights: Floats,
    rough: Ints,
    n_clusters: int,
    epsilon: float,
    micro: Micro,
    holders: Ints,
) -> tuple[int, int]:
    """Write the micro-cluster of each point. Return the number of them, and of distances computed."""
    n_micro = count(0)
    n_distances = count(0)
    for cluster in range(n_clusters):
        micro.heads[cluster] = -1
    for index in range(len(points)):
        cluster = rough[index]
        point = points[index]
        weight = weights[index]
        if cluster < 0:
            holders[index] = -1
            continue
        holder = micro.heads[cluster]
        last = -1
        while holder >= 0:
            n_distances += 1
            if try_merge(micro, holder, point, weight, epsilon):
                break
            last = holder
            holder = micro.following[holder]
        if holder < 0:  # Equation 7: the point is a micro-cluster of its own.
            holder = n_micro
            n_micro += 1
            for feature in range(len(point)):
                micro.centers[holder, feature] = point[feature]
            micro.weights[holder] = weight
            micro.counts[holder] = 1
            micro.scatter[holder] = 0.0
            micro.cluster[holder] = cluster
            micro.following[holder] = -1
            if last < 0:
                micro.heads[cluster] = holder
            else:
                micro.following[last] = holder
        holders[index] = holder
    return n_micro, n_distances


@inline
def try_merge(micro: Micro, holder: int, point: Singles, weight: float, epsilon: float) -> bool:
    """Algorithm 1: merge if the radius stays within epsilon, and otherwise change nothing."""
    center = micro.centers[holder]
    held = micro.weights[holder]
    share = weight / (held + weight)
    scatter = micro.scatter[holder] + squared_distance(center, point) * (held * share)
    if scatter > epsilon * epsilon * (held + weight):
        return False
    for feature in range(len(point)):
        center[feature] += (point[feature] - center[feature]) * np.float32(share)
    micro.weights[holder] = held + weight
    micro.scatter[holder] = scatter
    micro.counts[holder] += 1
    return True


@inline
def radius(micro: Micro, index: int) -> float:
    """Equation 2, summed over the features."""
    return np.sqrt(micro.scatter[index] / micro.weights[index])
