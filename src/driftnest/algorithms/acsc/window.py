"""All of ACSC on one window: a pure function of the points, the rules and the random state."""

import threading
from typing import NamedTuple

import numpy as np

from driftnest.algorithms.acsc.ants import AntRules, new_nests, sort_clusters
from driftnest.algorithms.acsc.micro import merge_micro_clusters, new_micro
from driftnest.algorithms.acsc.rough import find_rough_clusters, new_open_clusters
from driftnest.algorithms.acsc.similarity import measure_clusters, new_similarity
from driftnest.kernels.arrays import Floats, Ints, Singles
from driftnest.kernels.random import RandomState


class WindowClustering(NamedTuple):
    holders: Ints  # By point: its micro-cluster, or -1 at weight 0.
    clusters: Ints  # By micro-cluster. The numbers may have gaps.
    n_distances: int


class Workspace:
    """Scratch arrays for windows of up to this size. One thread can use them again and again."""

    def __init__(self, n_points: int, n_features: int) -> None:
        self.shape = n_points, n_features
        self.rough = np.empty(n_points, np.int64)
        self.open_clusters = new_open_clusters(n_points, n_features)
        self.micro = new_micro(n_points, n_features)
        self.similarity = new_similarity(n_points, n_features)
        self.nests = new_nests(n_points)


_LARGEST_KEPT_WORKSPACE = 1_000_000  # Values in a window.
_thread = threading.local()


def _workspace_for(n_points: int, n_features: int) -> Workspace:
    workspace = getattr(_thread, "workspace", None)
    if workspace is None or workspace.shape[0] < n_points or workspace.shape[1] != n_features:
        workspace = Workspace(n_points, n_features)
        if n_points * n_features <= _LARGEST_KEPT_WORKSPACE:
            _thread.workspace = workspace
    return workspace


def cluster_window(
    points: Singles, weights: Floats, rules: AntRules, random: RandomState
) -> WindowClustering:
    work = _workspace_for(*points.shape)
    n_clusters, n_open, n_distances = find_rough_clusters(
        points, weights, rules.epsilon, rules.n_samples, random, work.open_clusters, work.rough
    )
    holders = np.empty(len(points), np.int64)
    n_micro, cost = merge_micro_clusters(
        points, weights, work.rough, n_clusters, rules.epsilon, work.micro, holders
    )
    hosts = work.open_clusters.numbers[:n_open]
    measure_clusters(work.micro, n_micro, n_clusters, hosts, work.similarity)
    cost += sort_clusters(work.micro, n_clusters, hosts, work.similarity, work.nests, rules, random)
    return WindowClustering(holders, work.micro.cluster[:n_micro].copy(), n_distances + cost)
