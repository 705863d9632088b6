"""Link each micro-cluster to its nearest neighbors."""

from typing import NamedTuple

import numpy as np

from driftnest.algorithms.autostream.memory import Index
from driftnest.kernels import lanes
from driftnest.kernels.arrays import Floats, Ints, Singles, empty
from driftnest.kernels.blocks import fill_four_rows, list_varying
from driftnest.kernels.jit import builder, count, inline, routine
from driftnest.kernels.lanes import WIDTH
from driftnest.kernels.scan import BARRED, EMPTY, tile_count
from driftnest.kernels.sorting import sorted_order

N_NEIGHBORS = 14


class Network(NamedTuple):
    squares: Singles  # Between all centers.
    neighbors: Ints  # Nearest first.
    spans: Floats  # The mean squared distance between the rows of a micro-cluster and of each neighbor.


@builder
def link(index: Index) -> Network:
    """The index must hold the whole squared radii as its bars."""
    n_nodes = len(index.centers)
    width = len(index.bars)
    k = min(N_NEIGHBORS, n_nodes - 1)
    network = Network(
        empty(np.float32, n_nodes, width), empty(np.int64, n_nodes, k), empty(np.float64, n_nodes, k)
    )
    scratch = empty(np.float32, 2, width + WIDTH)
    indices = empty(np.int64, 2, width)
    features = empty(np.int64, index.centers.shape[1])
    _link(
        index,
        network,
        features[: list_varying(index.tiles, n_nodes, features)],
        scratch[0],
        scratch[1],
        indices[0],
        indices[1],
    )
    return network


@builder
def thinness(network: Network, blur: float) -> float:
    """Return 1 if the micro-clusters lie along curves, 0 if they fill areas, or something between."""
    spans = network.spans
    if spans.shape[1] < N_NEIGHBORS:
        return 0.0
    # The median is about 5 in a plane, 15 to 25 along a line, and far more among small, lone clusters.
    ratios = empty(np.float64, len(spans), 1)
    n_high = count(0)
    for node in range(len(spans)):
        ratios[node, 0] = (spans[node, -1] + blur + 1e-300) / (spans[node, 2] + blur + 1e-300)
        n_high += ratios[node, 0] > 6
    if n_high < len(spans) // 2:
        return 0.0
    ratio = ratios[sorted_order(ratios)[len(ratios) // 2], 0]
    return min(max((ratio - 6) / 8, 0.0), 1.0) if ratio < 60 else 0.0


@routine
def _link(
    index: Index,
    network: Network,
    varying: Ints,
    values: Singles,
    ranks: Singles,
    found: Ints,
    in_order: Ints,
) -> None:
    centers, tiles, bars = index
    squares, neighbors, spans = network
    k = neighbors.shape[1]
    width = len(bars)
    for node in range(len(centers)):
        node_bar = bars[node]
        bars[node] = BARRED
        least = lanes.splat(EMPTY)
        if node & 3 == 0:
            fill_four_rows(tiles, centers, node, varying, squares)
        for tile in range(len(tiles)):
            between = lanes.load(squares, node * width + tile * WIDTH)
            between = lanes.add(between, lanes.load(bars, tile * WIDTH))
            least = lanes.where_less(between, least, between, least)
        # The k-th least of the lanes' minima bounds the k-th least of all, and leaves few to sort.
        lanes.store(values, 0, least)
        _rank(values, count(WIDTH), ranks)
        bound = np.float32(0.0)
        for lane in range(WIDTH):
            bound = max(bound, values[lane] if ranks[lane] < k else np.float32(0.0))
        n_found = count(0)
        within = count(0)
        for tile in range(len(tiles)):
            between = lanes.add(
                lanes.load(squares, node * width + tile * WIDTH), lanes.load(bars, tile * WIDTH)
            )
            # Four tiles share a mask, since each loop over one ends in a branch that cannot be predicted.
            within |= lanes.mask_at_most(between, bound) << (WIDTH * (tile & 3))
            while (tile & 3 == 3 or tile == len(tiles) - 1) and within:
                other = (tile & ~3) * WIDTH + lanes.first_lane(within)
                values[n_found] = squares[node, other] + bars[other]
                found[n_found] = other
                within &= within - 1
                n_found += 1
        _rank(values, n_found, ranks)
        for rank in range(n_found):
            in_order[rank] = -1
        for candidate in range(n_found):
            rank = int(ranks[candidate])
            while in_order[rank] >= 0:  # Ties go by position.
                rank += 1
            in_order[rank] = candidate
        for rank in range(k):
            neighbors[node, rank] = found[in_order[rank]]
            spans[node, rank] = values[in_order[rank]] + node_bar
        bars[node] = node_bar


@inline
def _rank(values: Singles, n_values: int, ranks: Singles) -> None:
    """Write how many values lie below each, with no branches."""
    zero = lanes.splat(0.0)
    one = lanes.splat(1.0)
    for tile in range(tile_count(n_values)):
        tile_values = lanes.load(values, tile * WIDTH)
        n_below = zero
        for other in range(n_values):
            n_below = lanes.add(n_below, lanes.where_less(lanes.splat(values[other]), tile_values, one, zero))
        lanes.store(ranks, tile * WIDTH, n_below)


@inline
def find_root(parents: Ints, item: int) -> int:
    while parents[item] != item:
        parents[item] = parents[parents[item]]
        item = parents[item]
    return item
