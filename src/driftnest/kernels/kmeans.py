"""Weighted k-means, seeded by greedy k-means++ (Arthur and Vassilvitskii 2007)."""

import numpy as np

from driftnest.kernels.arrays import Floats, Ints, Singles
from driftnest.kernels.jit import count, inline, kernel
from driftnest.kernels.random import RandomState, uniform
from driftnest.kernels.scan import append_slot, fill_squares, nearest, raw_tiles, write_slot

_MOST_ROUNDS = 30
_CANDIDATES = 4


def kmeans(points: Singles, weights: Floats, k: int, n_starts: int, random: RandomState) -> tuple[Ints, int]:
    """Return each point's group in the best of several starts, and the number of distances computed."""
    n_points, n_features = points.shape
    point_tiles = raw_tiles(n_points, n_features)
    k = min(k, n_points)
    squares = np.empty((2, len(point_tiles) * point_tiles.shape[2]), np.float32)
    tiles = raw_tiles(k, n_features)
    sums = np.empty((k, n_features + 1))
    center = np.empty(n_features, np.float32)
    best = np.zeros(n_points, np.int64)
    least = np.inf
    n_distances = 0
    for _ in range(n_starts if k else 0):
        groups = np.full(n_points, -1)
        n_centers = _seed_centers(points, weights, k, random, point_tiles, squares[0], squares[1], tiles)
        cost, n_rounds = _lloyd(points, weights, tiles, sums[:n_centers], center, groups)
        n_distances += (n_rounds + _CANDIDATES + 1) * n_centers * n_points
        if cost < least:
            best = groups
            least = cost
    return best, n_distances


@kernel
def _seed_centers(
    points: Singles,
    weights: Floats,
    k: int,
    random: RandomState,
    point_tiles: Singles,
    least: Singles,
    squares: Singles,
    tiles: Singles,
) -> int:
    """Place up to k centers, and return how many. Repeated points may need fewer."""
    n_points = len(points)
    total = 0.0
    for index in range(n_points):
        append_slot(point_tiles, index, points[index])
        least[index] = 1.0
        total += weights[index]
    for n_placed in range(k):
        chosen = count(0)
        least_total = np.inf
        for _ in range(_CANDIDATES if n_placed else 1):
            candidate = _draw(weights, least, total * uniform(random))
            fill_squares(point_tiles, n_points, points[candidate], squares)
            new_total = 0.0
            for index in range(n_points):
                new_total += weights[index] * (
                    min(squares[index], least[index]) if n_placed else squares[index]
                )
            if new_total < least_total:
                chosen = candidate
                least_total = new_total
        append_slot(tiles, n_placed, points[chosen])
        fill_squares(point_tiles, n_points, points[chosen], squares)
        for index in range(n_points):
            least[index] = min(squares[index], least[index]) if n_placed else squares[index]
        total = least_total
        if total == 0:
            return n_placed + 1
    return k


@inline
def _draw(weights: Floats, least: Singles, left: float) -> int:
    for index in range(len(weights)):
        left -= weights[index] * least[index]
        if left < 0:
            return index
    return len(weights) - 1


@kernel
def _lloyd(
    points: Singles, weights: Floats, tiles: Singles, sums: Floats, center: Singles, groups: Ints
) -> tuple[float, int]:
    """Return the weighted sum of squared distances, and the rounds taken."""
    k = len(sums)
    n_features = points.shape[1]
    cost = 0.0
    n_rounds = 0
    n_moved = 1
    while n_moved and n_rounds < _MOST_ROUNDS:
        cost = 0.0
        n_moved = 0
        n_rounds = n_rounds + 1
        for group in range(k):
            for feature in range(n_features + 1):
                sums[group, feature] = 0.0
        for index in range(len(points)):
            group, square = nearest(tiles, k, points[index])
            n_moved += group != groups[index]
            groups[index], weight = group, weights[index]
            cost += weight * square
            sums[group, n_features] += weight
            for feature in range(n_features):
                sums[group, feature] += weight * points[index, feature]
        for group in range(k):
            if sums[group, n_features] > 0:
                for feature in range(n_features):
                    center[feature] = sums[group, feature] / sums[group, n_features]
                write_slot(tiles, group, center)
    return cost, n_rounds
