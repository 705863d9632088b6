"""Algorithm 2: rough clusters from one pass over a window.

Each cluster keeps a reservoir of its members as the sample of equation 5. The mean distance to a
sample is at least the distance to its mean, and at most the root mean square distance. Both follow
from the sample's moments, and they settle most points without a scan of any sample.
"""

from typing import NamedTuple

import numpy as np

from driftnest.kernels import lanes
from driftnest.kernels.arrays import Floats, Ints, Singles
from driftnest.kernels.jit import count, inline, routine
from driftnest.kernels.lanes import WIDTH
from driftnest.kernels.random import RandomState, below
from driftnest.kernels.scan import (
    append_slot,
    distance_sum,
    fill_squares,
    least_square,
    raw_tiles,
    tile_count,
    write_slot,
)

# Noise makes a cluster of every point. Past this many, the smaller half takes no more points,
# which keeps the pass linear in the window.
MAX_OPEN_CLUSTERS = 4096


class OpenClusters(NamedTuple):
    """The clusters that can still take points, by slot."""

    numbers: Ints
    sizes: Ints
    means: Floats  # Of the sample.
    variances: Floats  # The sample's mean squared deviation.
    mean_tiles: Singles
    first_tile: Ints  # Where the sample starts in `samples`.
    samples: Singles
    squares: Singles  # From the current point to each mean.


def new_open_clusters(n_points: int, n_features: int) -> OpenClusters:
    capacity = min(n_points, MAX_OPEN_CLUSTERS)
    return OpenClusters(
        np.empty(capacity, np.int64),
        np.empty(capacity, np.int64),
        np.empty((capacity, n_features)),
        np.empty(capacity),
        raw_tiles(capacity, n_features),
        np.empty(capacity, np.int64),
        # A sample gets a tile at two members and doubles when full, so two points need at most a tile.
        np.empty((n_points // 2 + 1, n_features, WIDTH), np.float32),
        np.empty(tile_count(capacity) * WIDTH, np.float32),
    )


@routine
def find_rough_clusters(
    points: Singles,
    weights: Floats,
    epsilon: float,
    n_samples: int,
    random: RandomState,
    clusters: OpenClusters,
    assigned: Ints,
) -> tuple[int, int, int]:
    """Write each point's cluster, or -1 at weight 0.

    Return the number of clusters, of those still open, and of distances computed.
    """
    n_open = count(0)
    n_clusters = count(0)
    n_distances = count(0)
    used_tiles = count(0)
    for index in range(len(points)):
        if weights[index] == 0:
            assigned[index] = -1
            continue
        point = points[index]
        slot, cost = _most_suitable(clusters, n_open, point, epsilon, n_samples)
        n_distances += cost
        if slot >= 0:
            used_tiles = _join(clusters, slot, point, n_samples, used_tiles, random)
        else:
            if n_open == MAX_OPEN_CLUSTERS:
                n_open = _close_smaller_half(clusters)
            slot = n_open
            _seed(clusters, slot, n_clusters, point)
            n_open += 1
            n_clusters += 1
        assigned[index] = clusters.numbers[slot]
    return n_clusters, n_open, n_distances


@inline
def suitability(clusters: OpenClusters, slot: int, point: Singles, n_sampled: int) -> float:
    """Equation 5: the mean distance from a point to a cluster's sample."""
    if n_sampled == 1:
        return np.sqrt(np.float64(clusters.squares[slot]))
    return distance_sum(clusters.samples, clusters.first_tile[slot], n_sampled, point) / n_sampled


@inline
def _most_suitable(
    clusters: OpenClusters, n_open: int, point: Singles, epsilon: float, n_samples: int
) -> tuple[int, int]:
    """Return the slot with the least suitability, or -1 if none is within epsilon, and the cost."""
    squares = clusters.squares
    fill_squares(clusters.mean_tiles, n_open, point, squares)
    if 0 < n_open <= WIDTH:  # Most often one cluster alone is near, and nothing need be compared.
        near = lanes.mask_at_most(lanes.load(squares, 0), epsilon * epsilon)
        only = lanes.first_lane(near | 1 << WIDTH)
        if near == 1 << only and squares[only] + clusters.variances[only] <= epsilon * epsilon:
            return only, n_open
    closest, square = least_square(squares, n_open)
    if closest < 0 or square > epsilon * epsilon:
        return -1, n_open
    n_sampled = min(clusters.sizes[closest], n_samples)
    upper_square = square + clusters.variances[closest]
    if upper_square <= epsilon * epsilon and not _has_rival(squares, n_open, closest, upper_square):
        return closest, n_open

    cost = n_open + n_sampled
    best = closest
    least = suitability(clusters, closest, point, n_sampled)
    for tile in range(tile_count(n_open)):
        rivals = lanes.mask_at_most(lanes.load(squares, tile * WIDTH), min(least, epsilon) ** 2)
        while rivals:
            slot = tile * WIDTH + lanes.first_lane(rivals)
            rivals &= rivals - 1
            if slot != closest and slot < n_open and squares[slot] < least * least:
                n_sampled = min(clusters.sizes[slot], n_samples)
                cost += n_sampled
                value = suitability(clusters, slot, point, n_sampled)
                if value < least:
                    best = slot
                    least = value
    return (best if least <= epsilon else -1), cost


@inline
def _has_rival(squares: Singles, n_open: int, closest: int, limit: float) -> bool:
    for tile in range(tile_count(n_open)):
        within = lanes.mask_at_most(lanes.load(squares, tile * WIDTH), limit)
        if tile == closest >> 4:
            within &= ~(1 << (closest & 15))
        if within:
            return True
    return False


@inline
def _seed(clusters: OpenClusters, slot: int, number: int, point: Singles) -> None:
    clusters.numbers[slot] = number
    clusters.sizes[slot] = 1
    clusters.variances[slot] = 0.0
    for feature in range(len(point)):
        clusters.means[slot, feature] = point[feature]
    append_slot(clusters.mean_tiles, slot, point)


@inline
def _join(
    clusters: OpenClusters, slot: int, point: Singles, n_samples: int, used_tiles: int, random: RandomState
) -> int:
    """Add a point to a cluster and offer it to the reservoir. Return the sample tiles now in use."""
    size = clusters.sizes[slot]
    clusters.sizes[slot] = size + 1
    if size < n_samples:
        if size == 1 or (size >= WIDTH and size & (size - 1) == 0):
            used_tiles = _move_to_larger_block(clusters, slot, size, used_tiles)
        _extend_sample(clusters, slot, size, point)
    else:
        position = below(random, size + 1)
        if position < n_samples:
            _replace_in_sample(clusters, slot, position, n_samples, point)
    return used_tiles


@inline
def _move_to_larger_block(clusters: OpenClusters, slot: int, size: int, used_tiles: int) -> int:
    samples = clusters.samples
    n_features = samples.shape[1]
    if size == 1:
        for feature in range(n_features):
            lanes.store(
                samples,
                (used_tiles * n_features + feature) * WIDTH,
                lanes.splat(clusters.means[slot, feature]),
            )
    else:
        source = clusters.first_tile[slot] * n_features
        target = used_tiles * n_features
        for line in range(tile_count(size) * n_features):
            lanes.store(samples, (target + line) * WIDTH, lanes.load(samples, (source + line) * WIDTH))
    clusters.first_tile[slot] = used_tiles
    return used_tiles + tile_count(2 * size)


@inline
def _extend_sample(clusters: OpenClusters, slot: int, size: int, point: Singles) -> None:
    append_slot(clusters.samples, clusters.first_tile[slot] * WIDTH + size, point)
    share = 1 / (size + 1)
    means = clusters.means[slot]
    tile = clusters.mean_tiles[slot >> 4]
    for feature in range(len(point)):
        mean = means[feature] + (point[feature] - means[feature]) * share
        means[feature] = mean
        tile[feature, slot & 15] = mean
    clusters.variances[slot] = (1 - share) * (clusters.variances[slot] + share * clusters.squares[slot])


@inline
def _replace_in_sample(
    clusters: OpenClusters, slot: int, position: int, n_samples: int, point: Singles
) -> None:
    if n_samples == 1:
        for feature in range(len(point)):
            clusters.means[slot, feature] = point[feature]
        write_slot(clusters.mean_tiles, slot, point)
        return
    tile = clusters.first_tile[slot] + (position >> 4)
    lane = position & 15
    # Two sums, so that neither waits for the other.
    share = 1 / n_samples
    change = 0.0
    other_change = 0.0
    for feature in range(len(point)):
        new = np.float64(point[feature])
        old = np.float64(clusters.samples[tile, feature, lane])
        old_mean = clusters.means[slot, feature]
        mean = old_mean + (new - old) * share
        updated = change + (new - old) * (new - mean + old - old_mean)
        change = other_change
        other_change = updated
        clusters.means[slot, feature] = mean
        clusters.mean_tiles[slot >> 4, feature, slot & 15] = mean
        clusters.samples[tile, feature, lane] = new
    clusters.variances[slot] = max(clusters.variances[slot] + (change + other_change) * share, 0.0)


@routine
def _close_smaller_half(clusters: OpenClusters) -> int:
    """Free half of the slots, taking the smallest clusters and among those the oldest."""
    sizes = clusters.sizes
    to_close = MAX_OPEN_CLUSTERS // 2
    cutoff = 0
    n_smaller = 0
    while True:
        cutoff += 1
        n_equal = 0
        for slot in range(MAX_OPEN_CLUSTERS):
            n_equal += sizes[slot] == cutoff
        if n_smaller + n_equal >= to_close:
            break
        n_smaller += n_equal
    equal_to_close = to_close - n_smaller
    kept = 0
    for slot in range(MAX_OPEN_CLUSTERS):
        if sizes[slot] == cutoff and equal_to_close > 0:
            equal_to_close -= 1
        elif sizes[slot] >= cutoff:
            clusters.numbers[kept] = clusters.numbers[slot]
            sizes[kept] = sizes[slot]
            clusters.variances[kept] = clusters.variances[slot]
            clusters.first_tile[kept] = clusters.first_tile[slot]
            for feature in range(clusters.means.shape[1]):
                clusters.means[kept, feature] = clusters.means[slot, feature]
                clusters.mean_tiles[kept >> 4, feature, kept & 15] = clusters.means[slot, feature]
            kept += 1
    return kept
