"""DBSCAN (Ester and others 1996) on weighted points, in memory linear in their number."""

import numpy as np

from driftnest.kernels import lanes
from driftnest.kernels.arrays import Flags, Floats, Ints, Singles
from driftnest.kernels.jit import inline, kernel
from driftnest.kernels.lanes import WIDTH
from driftnest.kernels.scan import append_slot, raw_tiles, tile_squares


def dbscan(points: Singles, weights: Floats, radius: float, core_weight: float) -> tuple[Ints, int]:
    """Return each point's cluster or -1, and the number of distances computed."""
    groups = np.full(len(points), -1)
    scratch = np.empty((2, len(points)), np.int64)
    is_seen = np.zeros(len(points), np.bool_)
    _dbscan(
        points,
        weights,
        radius,
        core_weight,
        raw_tiles(*points.shape),
        is_seen,
        scratch[0],
        scratch[1],
        groups,
    )
    return groups, len(points) ** 2


def dense_neighborhoods(
    points: Singles, weights: Floats, radius: float, core_weight: float
) -> tuple[Ints, int]:
    """DenStream's first pass: each heavy enough neighborhood of unclaimed points becomes one group."""
    groups = np.full(len(points), -1)
    tiles = raw_tiles(*points.shape)
    near = np.empty(len(points), np.int64)
    return groups, _dense_neighborhoods(points, weights, radius, core_weight, tiles, near, groups)


@inline
def _find_neighbors(tiles: Singles, point: Singles, radius: float, near: Ints) -> int:
    count = 0
    for tile in range(len(tiles)):
        within = lanes.mask_at_most(tile_squares(tiles, tile, point), min(radius * radius, 1e36))
        while within:
            near[count] = tile * WIDTH + lanes.first_lane(within)
            within &= within - 1
            count += 1
    return count


@kernel
def _dbscan(
    points: Singles,
    weights: Floats,
    radius: float,
    core_weight: float,
    tiles: Singles,
    is_seen: Flags,
    near: Ints,
    stack: Ints,
    groups: Ints,
) -> None:
    for index in range(len(points)):
        append_slot(tiles, index, points[index])
    n_groups = 0
    for seed in range(len(points)):
        if is_seen[seed]:
            continue
        is_seen[seed] = True
        stack[0] = seed
        depth = 1
        while depth:
            depth -= 1
            n_near = _find_neighbors(tiles, points[stack[depth]], radius, near)
            weight = 0.0
            for place in range(n_near):
                weight += weights[near[place]]
            for place in range(n_near if weight >= core_weight else 0):
                other = near[place]
                if groups[other] < 0:
                    groups[other] = n_groups
                if not is_seen[other]:
                    is_seen[other] = True
                    stack[depth] = other
                    depth += 1
        n_groups += groups[seed] == n_groups


@kernel
def _dense_neighborhoods(
    points: Singles,
    weights: Floats,
    radius: float,
    core_weight: float,
    tiles: Singles,
    near: Ints,
    groups: Ints,
) -> int:
    for index in range(len(points)):
        append_slot(tiles, index, points[index])
    n_groups = n_distances = 0
    for seed in range(len(points)):
        if groups[seed] >= 0:
            continue
        n_near = _find_neighbors(tiles, points[seed], radius, near)
        n_distances += len(points)
        weight = 0.0
        n_free = 0
        for place in range(n_near):
            if groups[near[place]] < 0:
                weight += weights[near[place]]
                n_free += 1
        if n_free > 1 and weight >= core_weight:
            for place in range(n_near):
                if groups[near[place]] < 0:
                    groups[near[place]] = n_groups
            n_groups += 1
    return n_distances
