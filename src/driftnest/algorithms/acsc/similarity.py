"""Equation 6: which cluster an ant walks to.

Similarity is the mean suitability of one cluster's points with another, so less is more similar.
The rough pass skips most suitabilities, so it is taken here as the root mean square distance, which
the clusters' moments give exactly. Each cluster lists only its most similar few, when first asked.
"""

from typing import NamedTuple

import numpy as np

from driftnest.algorithms.acsc.micro import Micro
from driftnest.algorithms.acsc.rough import MAX_OPEN_CLUSTERS
from driftnest.kernels import lanes
from driftnest.kernels.arrays import Floats, Ints, Singles
from driftnest.kernels.jit import inline, routine
from driftnest.kernels.lanes import WIDTH
from driftnest.kernels.moments import merged_scatter
from driftnest.kernels.scan import (
    EMPTY,
    append_slot,
    least_square,
    raw_tiles,
    squared_distance,
    tile_count,
    tile_squares,
)

N_LISTED = 8


class Similarity(NamedTuple):
    centers: Singles  # By rough cluster.
    variances: Floats
    weights: Floats
    heirs: Ints  # The cluster that took its last micro-cluster; itself while it has any.
    n_listed: Ints  # -1 until the list is needed.
    listed: Ints
    values: Floats
    host_tiles: Singles  # By host, as are the rest.
    host_variances: Singles
    squares: Singles


def new_similarity(n_clusters: int, n_features: int) -> Similarity:
    n_hosts = min(n_clusters, MAX_OPEN_CLUSTERS)
    return Similarity(
        np.empty((n_clusters, n_features), np.float32),
        np.empty(n_clusters),
        np.empty(n_clusters),
        np.empty(n_clusters, np.int64),
        np.empty(n_clusters, np.int64),
        np.empty((n_clusters, N_LISTED), np.int64),
        np.empty((n_clusters, N_LISTED)),
        raw_tiles(n_hosts, n_features),
        np.empty(tile_count(n_hosts) * WIDTH, np.float32),
        np.empty(tile_count(n_hosts) * WIDTH, np.float32),
    )


@routine
def measure_clusters(
    micro: Micro, n_micro: int, n_clusters: int, hosts: Ints, similarity: Similarity
) -> None:
    """Take each rough cluster's moments. ``hosts`` are the clusters that ants may walk to."""
    n_features = micro.centers.shape[1]
    for cluster in range(n_clusters):
        similarity.weights[cluster] = 0.0
        similarity.variances[cluster] = 0.0
        for feature in range(n_features):
            similarity.centers[cluster, feature] = 0.0
    for index in range(n_micro):
        cluster = micro.cluster[index]
        weight = micro.weights[index]
        center = similarity.centers[cluster]
        held = similarity.weights[cluster]
        scatter = similarity.variances[cluster] * held + micro.scatter[index]
        scatter = merged_scatter(held, scatter, weight, squared_distance(center, micro.centers[index]))
        for feature in range(n_features):
            center[feature] += (micro.centers[index, feature] - center[feature]) * (weight / (held + weight))
        similarity.weights[cluster] = held + weight
        similarity.variances[cluster] = scatter / (held + weight)
        similarity.heirs[cluster] = cluster
        similarity.n_listed[cluster] = -1
    for slot in range(tile_count(len(hosts)) * WIDTH):
        similarity.host_variances[slot] = similarity.variances[hosts[slot]] if slot < len(hosts) else 0.0
    for slot in range(len(hosts)):
        append_slot(similarity.host_tiles, slot, similarity.centers[hosts[slot]])


@inline
def most_similar(similarity: Similarity, hosts: Ints, home: int) -> tuple[int, int, int]:
    """Return the most similar cluster or -1, its position in the home's list, and the distance count."""
    cost = 0
    if similarity.n_listed[home] < 0:
        _list_similar(similarity, hosts, home)
        cost = len(hosts)
    best = -1
    best_position = -1
    for position in range(similarity.n_listed[home]):
        other = _heir(similarity.heirs, similarity.listed[home, position])
        if other != home and (
            best < 0 or similarity.values[home, position] < similarity.values[home, best_position]
        ):
            best = other
            best_position = position
    return best, best_position, cost


@inline
def update_similarity(similarity: Similarity, home: int, position: int, micro: Micro, carried: int) -> None:
    """Roll the carried micro-cluster's suitability into the average."""
    other = similarity.listed[home, position]
    square = squared_distance(micro.centers[carried], similarity.centers[other])
    weight = micro.weights[carried]
    suitability = np.sqrt(square + micro.scatter[carried] / weight + similarity.variances[other])
    share = weight / (weight + similarity.weights[home])
    similarity.values[home, position] += (suitability - similarity.values[home, position]) * share


@inline
def _list_similar(similarity: Similarity, hosts: Ints, home: int) -> None:
    squares = similarity.squares
    for tile in range(tile_count(len(hosts))):
        between = tile_squares(similarity.host_tiles, tile, similarity.centers[home])
        lanes.store(
            squares, tile * WIDTH, lanes.add(between, lanes.load(similarity.host_variances, tile * WIDTH))
        )
    count = 0
    while count < N_LISTED:
        slot, square = least_square(squares, len(hosts))
        if slot < 0:
            break
        squares[slot] = 2 * EMPTY
        if hosts[slot] != home:
            similarity.listed[home, count] = hosts[slot]
            similarity.values[home, count] = np.sqrt(square + similarity.variances[home])
            count += 1
    similarity.n_listed[home] = count


@inline
def _heir(heirs: Ints, cluster: int) -> int:
    while heirs[cluster] != cluster:
        heirs[cluster] = heirs[heirs[cluster]]
        cluster = heirs[cluster]
    return cluster
