"""The silhouette (Rousseeuw 1987), from a matrix of distances."""

import numpy as np

from driftnest.kernels import lanes
from driftnest.kernels.arrays import Floats, Ints, Singles
from driftnest.kernels.jit import kernel
from driftnest.kernels.lanes import WIDTH


def mean_silhouette(distances: Singles, groups: Ints, weights: Floats) -> float:
    """Score groups numbered from 0, given `pairwise_distances`. A point of group -1 scores 0."""
    sizes = np.bincount(groups + 1, weights)[1:].astype(np.float64)
    if len(sizes) < 2:
        return 0.0
    sums = np.zeros((len(sizes), distances.shape[1]), np.float32)
    return _silhouette_sum(distances, groups, weights, sizes, sums) / float(weights.sum())


@kernel
def _silhouette_sum(distances: Singles, groups: Ints, weights: Floats, sizes: Floats, sums: Singles) -> float:
    width = distances.shape[1]
    for index in range(len(groups)):
        if groups[index] >= 0:
            weight = lanes.splat(weights[index])
            for tile in range(width >> 4):
                place = groups[index] * width + tile * WIDTH
                row = lanes.load(distances, index * width + tile * WIDTH)
                lanes.store(sums, place, lanes.add_product(lanes.load(sums, place), row, weight))
    total = 0.0
    for index in range(len(groups)):
        own = groups[index]
        if own < 0 or sizes[own] <= 1:
            continue
        within = sums[own, index] / (sizes[own] - 1)
        between = np.inf
        for group in range(len(sizes)):
            if group != own and sums[group, index] < between * sizes[group]:
                between = sums[group, index] / sizes[group]
        if between != within and between < np.inf:
            total += weights[index] * (between - within) / max(between, within)
    return total


def shapeless_silhouette(distances: Floats, n_features: int) -> float:
    """Return about the best silhouette of any cut through a Gaussian with distances like these.

    In d dimensions, a Gaussian's squared distances have a relative variance of 2 / d. Clusters
    and heavy tails raise that variance too, so the estimate of d has a floor.
    """
    squares = np.square(distances / distances.max())
    dimension = 2 / max(len(squares) * float(squares @ squares) / float(squares.sum()) ** 2 - 1, 1e-9)
    return 0.64 / min(max(dimension, 2), n_features) ** 0.8
