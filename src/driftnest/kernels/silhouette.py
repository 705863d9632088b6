"""The silhouette (Rousseeuw 1987), from a matrix of distances."""

import numpy as np

from driftnest.kernels import lanes
from driftnest.kernels.arrays import Ints, Singles
from driftnest.kernels.jit import kernel
from driftnest.kernels.lanes import WIDTH


def mean_silhouette(distances: Singles, groups: Ints) -> float:
    """Score groups numbered from 0, given `pairwise_distances`. A point of group -1 scores 0."""
    sizes = np.bincount(groups + 1)[1:]
    if len(sizes) < 2:
        return 0.0
    return _silhouette_sum(
        distances, groups, sizes, np.zeros((len(sizes), distances.shape[1]), np.float32)
    ) / len(groups)


@kernel
def _silhouette_sum(distances: Singles, groups: Ints, sizes: Ints, sums: Singles) -> float:
    width = distances.shape[1]
    for index in range(len(groups)):
        if groups[index] >= 0:
            for tile in range(width >> 4):
                place = groups[index] * width + tile * WIDTH
                lanes.store(
                    sums,
                    place,
                    lanes.add(lanes.load(sums, place), lanes.load(distances, index * width + tile * WIDTH)),
                )
    total = 0.0
    for index in range(len(groups)):
        own = groups[index]
        if own < 0 or sizes[own] < 2:
            continue
        within, between = sums[own, index] / (sizes[own] - 1), np.inf
        for group in range(len(sizes)):
            if group != own and sums[group, index] < between * sizes[group]:
                between = sums[group, index] / sizes[group]
        if between != within:
            total += (between - within) / max(between, within)
    return total
