"""The second view of a valley: the weight along the line between two groups' centers.

It pools a whole cross-section, so it sees shallow valleys between round clusters, and it works in any
number of dimensions.
"""

import numpy as np

from driftnest.algorithms.autostream.borders import Terrain
from driftnest.algorithms.autostream.network import Network
from driftnest.kernels import lanes
from driftnest.kernels.arrays import Floats, Records, Singles
from driftnest.kernels.jit import count, inline, routine
from driftnest.kernels.lanes import WIDTH
from driftnest.kernels.scan import squared_distance

# The bins span twice the distance between the centers, which lie at the quarters.
N_BINS = 48
_FIRST_CENTER = N_BINS // 4
_SECOND_CENTER = 3 * N_BINS // 4
_SLAB = 7  # Bins that are counted together.
_HOLLOW = 3.0  # A point this many squared reaches from every micro-cluster is empty.
_ANSCOMBE = 0.375  # With this added, the root of a count has a standard deviation of 1/2.


@routine
def deepest_slab(
    nodes: Records,
    centers: Singles,
    spreads: Singles,
    terrain: Terrain,
    one: int,
    other: int,
    blur: float,
    depth: float,
    bins: Floats,
    axis: Singles,
) -> tuple[float, float]:
    """Return the rows in the lesser peak and in the valley, where the evidence for a valley is best."""
    start = terrain.centroids[one]
    end = terrain.centroids[other]
    length = squared_distance(start, end)
    if length <= 0:
        return 0.0, 0.0
    for feature in range(len(axis)):
        axis[feature] = (end[feature] - start[feature]) ** 2 / length
    for index in range(len(bins)):
        bins[index] = 0.0
    groups = terrain.groups
    inverse = 1 / np.float64(length)
    exposure = (groups[one].rows + groups[other].rows) / (groups[one].share + groups[other].share)
    for side in range(2):
        group = groups[other if side else one]
        node = group.first
        while node >= 0:
            to_start = squared_distance(centers[node], start)
            to_end = squared_distance(centers[node], end)
            # Its pull on its own center is taken out. In many dimensions, that alone would make a valley.
            share = min(nodes[node].share, group.share / 2)
            pull = share / (group.share - share) * (-to_end if side else to_start)
            along = 0.5 + ((to_start - to_end) / 2 + pull) * inverse
            half_width = np.sqrt(3 * (_dot(spreads[node], axis) + blur) * inverse)
            _spread(
                bins,
                (along + 0.5) * N_BINS / 2,
                max(half_width * N_BINS / 2, 0.5),
                nodes[node].share * exposure,
            )
            node = terrain.next_member[node]
    return _best_valley(bins, np.exp(-depth))


@inline
def slab_evidence(peak: float, valley: float, lowering: float) -> float:
    return np.sqrt(2.0) * (np.sqrt(peak * lowering + _ANSCOMBE) - np.sqrt(valley + _ANSCOMBE))


@inline
def _dot(left: Singles, right: Singles) -> float:
    whole = len(left) >> 4
    sums = lanes.splat(0.0)
    for block in range(whole):
        sums = lanes.add_product(sums, lanes.load(left, block * WIDTH), lanes.load(right, block * WIDTH))
    total = lanes.total(sums) if whole else np.float32(0.0)
    for feature in range(whole * WIDTH, len(left)):
        total += left[feature] * right[feature]
    return total  # type: ignore[return-value]


@inline
def _spread(bins: Floats, middle: float, half_width: float, rows: float) -> None:
    """Add a box to the bins' differences."""
    height = -rows / (2 * half_width)
    for side in range(2):
        edge = min(max(middle + (half_width if side else -half_width), 0.0), float(N_BINS))
        index = int(edge)
        height = -height
        bins[index] += height * (1 - (edge - index))
        bins[index + 1] += height * (edge - index)


@inline
def _best_valley(bins: Floats, lowering: float) -> tuple[float, float]:
    for index in range(1, N_BINS):
        bins[index] += bins[index - 1]
    slab = 0.0
    for index in range(_SLAB):
        slab += bins[index]
    for index in range(N_BINS - _SLAB):  # Each bin becomes the slab that starts at it.
        next_slab = slab - bins[index] + bins[index + _SLAB]
        bins[index] = max(slab, 0.0)
        slab = next_slab
    first = count(_FIRST_CENTER - _SLAB // 2)
    last = count(_SECOND_CENTER - _SLAB // 2)
    best = -np.inf
    best_peak = 0.0
    best_valley = 0.0
    before = max(bins[first - 2], bins[first - 1], bins[first], bins[first + 1])
    highest = count(0)
    for index in range(first + 3, last - 2):
        if highest <= index:
            highest = index + 1
            for later in range(index + 2, last + 3):
                highest = later if bins[later] >= bins[highest] else highest
        before = max(before, bins[index - 1])
        after = bins[highest]
        evidence = slab_evidence(min(before, after), bins[index], lowering)
        if evidence > best:
            best = evidence
            best_peak = min(before, after)
            best_valley = bins[index]
    return best_peak, best_valley


@routine
def contact_width(
    nodes: Records, centers: Singles, network: Network, terrain: Terrain, one: int, other: int, mean: Singles
) -> float:
    """Return the variance of the micro-clusters along a border.

    Two parts of a thin curve touch at a point, and projecting a curve makes false valleys. Two halves
    of a ring touch at two points, with nothing between. That counts as no width.
    """
    total = 0.0
    scatter = 0.0
    for feature in range(len(mean)):
        mean[feature] = 0.0
    for side in range(2):
        node = terrain.groups[other if side else one].first
        while node >= 0:
            weight = 0.0
            for near in network.neighbors[node]:
                if terrain.group_of[near] == (one if side else other):
                    weight += nodes[node].share
            if weight > 0:
                total += weight
                step = weight / total
                # A micro-cluster of one row, or of one repeated row, has no radius but stands for some room.
                square = max(nodes[node].square, network.spans[node, 0] / 4)
                scatter += weight * (square + (1 - step) * squared_distance(centers[node], mean))
                for feature in range(len(mean)):
                    mean[feature] += np.float32(step) * (centers[node, feature] - mean[feature])
            node = terrain.next_member[node]
    length = squared_distance(terrain.centroids[one], terrain.centroids[other])
    for side in range(2):
        node = terrain.groups[other if side else one].first
        while node >= 0 and total:
            if squared_distance(centers[node], mean) <= max(_HOLLOW * nodes[node].reach, length / 3):
                return scatter / total
            node = terrain.next_member[node]
    return 0.0
