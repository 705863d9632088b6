"""All of ACSC on a run of windows. Each is a pure function of its rows, scale, rules and random state.

One compiled call does the whole run, so threads spend almost no time waiting for Python's lock.
"""

import threading
from typing import Any, NamedTuple

import numpy as np

from driftnest.algorithms.acsc.ants import AntRules, Nests, new_nests, sort_clusters
from driftnest.algorithms.acsc.micro import Micro, merge_micro_clusters, new_micro
from driftnest.algorithms.acsc.rough import OpenClusters, find_rough_clusters, new_open_clusters
from driftnest.algorithms.acsc.similarity import Similarity, measure_clusters, new_similarity
from driftnest.kernels.arrays import Floats, Ints, Singles
from driftnest.kernels.jit import inline, kernel, unchecked
from driftnest.kernels.moments import group_moments_into, number_heavy_groups_into, scaled_radii_into
from driftnest.kernels.random import RandomState
from driftnest.kernels.scan import project


class Windows(NamedTuple):
    """Equal windows, one after another. The last three fields have an entry for each."""

    positions: Floats
    weights: Floats
    spaces: Floats
    epsilons: Floats
    randoms: RandomState


class Clustering(NamedTuple):
    """The result of a run. Numbers start from 0 in each window."""

    holders: Ints  # By row: its micro-cluster, or -1 at weight 0.
    row_groups: Ints
    groups: Ints  # By micro-cluster, as are the rest. Only clusters that are heavy enough get a number.
    weights: Floats
    radii: Floats
    means: Floats
    variances: Floats


class Workspace(NamedTuple):
    """Scratch arrays. One thread can use them again and again."""

    points: Singles
    rough: Ints
    sums: Floats
    open_clusters: OpenClusters
    micro: Micro
    similarity: Similarity
    nests: Nests


_LARGEST_KEPT_WORKSPACE = 1_000_000  # Values in a window.
_thread = threading.local()


def _workspace_for(n_points: int, n_features: int) -> Workspace:
    work = getattr(_thread, "workspace", None)
    if work is None or len(work.points) < n_points or work.points.shape[1] != n_features:
        shape = n_points, n_features
        arrays = np.empty(shape, np.float32), np.empty(n_points, np.int64), np.empty((2, n_points))
        work = Workspace(
            *arrays, new_open_clusters(*shape), new_micro(*shape), new_similarity(*shape), new_nests(n_points)
        )
        if n_points * n_features <= _LARGEST_KEPT_WORKSPACE:
            _thread.workspace = work
    return work


def cluster_windows(windows: Windows, rules: AntRules, least_weight: float) -> tuple[Clustering, Ints, int]:
    """Return the clustering, the bounds of each window's micro-clusters, and the distance count."""
    n_rows, n_features = windows.positions.shape
    size = n_rows // len(windows.epsilons)
    bounds = np.zeros(len(windows.epsilons) + 1, np.int64)
    run = getattr(_thread, "run", None)
    if run is None or len(run.means) < n_rows or run.means.shape[1] != n_features:
        run = Clustering(
            *np.empty((3, n_rows + 1), np.int64), *np.empty((2, n_rows)), *np.empty((2, n_rows, n_features))
        )
        _thread.run = run if windows.positions.size <= _LARGEST_KEPT_WORKSPACE else None
    n_distances = _cluster_windows(
        windows, rules, least_weight, _workspace_for(size, n_features), run, bounds
    )
    # The first two arrays have an entry for each row, and the others for each micro-cluster.
    arrays: list[Any] = [array[:n_rows].copy() for array in run[:2]]
    arrays += [array[: bounds[-1]].copy() for array in run[2:]]
    return Clustering._make(arrays), bounds, n_distances


@unchecked
@kernel
def _cluster_windows(
    windows: Windows, rules: AntRules, least_weight: float, work: Workspace, run: Clustering, bounds: Ints
) -> int:
    size = len(windows.positions) // len(windows.spaces)
    first = 0
    n_distances = 0
    for window in range(len(windows.spaces)):
        start = window * size
        stop = (window + 1) * size
        gain = windows.spaces[window, 1]
        positions = windows.positions[start:stop]
        weights = windows.weights[start:stop]
        holders = run.holders[start:stop]
        for row in range(size):
            project(positions[row], windows.spaces[window, 0], gain, work.points[row])
        window_rules = AntRules(
            windows.epsilons[window],
            rules.n_samples,
            rules.sleep_max,
            rules.literal,
            rules.deterministic,
            rules.threshold,
        )
        n_micro, cost = _cluster(
            work.points[:size], weights, window_rules, windows.randoms[window], work, holders
        )
        last = first + n_micro
        bounds[window + 1] = last

        totals = run.weights[first:last]
        means = run.means[first:last]
        variances = run.variances[first:last]
        for index in range(n_micro):
            totals[index] = 0.0
            work.sums[0, index] = 0.0
            work.sums[1, index] = 0.0
            for feature in range(len(gain)):
                means[index, feature] = 0.0
                variances[index, feature] = 0.0
        group_moments_into(positions, weights, holders, work.rough, totals, means, variances)
        scaled_radii_into(variances, gain, run.radii[first:last])
        groups = run.groups[first : last + 1]
        number_heavy_groups_into(work.micro.cluster[:n_micro], totals, least_weight, work.sums, groups)
        for row in range(size):
            run.row_groups[start + row] = groups[holders[row]]
        first = last
        n_distances = n_distances + cost
    return n_distances


@inline
def _cluster(
    points: Singles, weights: Floats, rules: AntRules, random: RandomState, work: Workspace, holders: Ints
) -> tuple[int, int]:
    """Run algorithms 2, 1 and 3. Return the number of micro-clusters, and of distances computed."""
    n_clusters, n_open, n_distances = find_rough_clusters(
        points, weights, rules.epsilon, rules.n_samples, random, work.open_clusters, work.rough
    )
    n_micro, cost = merge_micro_clusters(
        points, weights, work.rough, n_clusters, rules.epsilon, work.micro, holders
    )
    hosts = work.open_clusters.numbers[:n_open]
    measure_clusters(work.micro, n_micro, n_clusters, hosts, work.similarity)
    cost += sort_clusters(work.micro, n_clusters, hosts, work.similarity, work.nests, rules, random)
    return n_micro, n_distances + cost
