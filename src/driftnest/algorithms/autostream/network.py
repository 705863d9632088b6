"""Link each micro-cluster to its nearest neighbors."""

from typing import Any, NamedTuple

import numpy as np

from driftnest.algorithms.autostream.memory import Index
from driftnest.kernels import lanes
from driftnest.kernels.arrays import Floats, Ints, Singles
from driftnest.kernels.blocks import fill_four_rows
from driftnest.kernels.jit import count, inline, kernel
from driftnest.kernels.lanes import WIDTH
from driftnest.kernels.scan import BARRED, EMPTY, tile_count

N_NEIGHBORS = 14


class Network(NamedTuple):
    squares: Singles  # Between all centers.
    neighbors: Ints  # Nearest first.
    spans: Floats  # The mean squared distance between the rows of a micro-cluster and of each neighbor.


def link(index: Index) -> Network:
    """The index must hold the whole squared radii as its bars."""
    n_nodes, width = len(index.centers), len(index.bars)
    shape = n_nodes, min(N_NEIGHBORS, n_nodes - 1)
    network = Network(np.empty((n_nodes, width), np.float32), np.empty(shape, np.int64), np.empty(shape))
    values, ranks = np.empty((2, width + WIDTH), np.float32)
    _link(*index, *network, values, ranks, np.empty(width, np.int64))
    return network


def thinness(network: Network, blur: float) -> float:
    """Return 1 if the micro-clusters lie along curves, 0 if they fill areas, or something between."""
    if network.spans.shape[1] < N_NEIGHBORS:
        return 0.0
    ratios = (network.spans[:, -1] + blur + 1e-300) / (network.spans[:, 2] + blur + 1e-300)
    ratios.partition(len(ratios) // 2)
    # The ratio is about 5 in a plane, and 15 to 25 along a line, and far more among small, lone clusters.
    ratio = float(ratios[len(ratios) // 2])
    return min(max((ratio - 6) / 8, 0.0), 1.0) if ratio < 60 else 0.0


@kernel
def _link(
    centers: Singles,
    tiles: Singles,
    bars: Singles,
    squares: Singles,
    neighbors: Ints,
    spans: Floats,
    values: Singles,
    ranks: Singles,
    found: Ints,
) -> None:
    k, width = neighbors.shape[1], len(bars)
    for node in range(len(centers)):
        own, bars[node] = bars[node], BARRED
        least = lanes.splat(EMPTY)
        if node & 3 == 0:
            fill_four_rows(tiles, centers, node, squares)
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
        n_found, within = count(0), count(0)
        for tile in range(len(tiles)):
            between = lanes.add(
                lanes.load(squares, node * width + tile * WIDTH), lanes.load(bars, tile * WIDTH)
            )
            # Four tiles share a mask, since each loop over one ends in a branch that cannot be predicted.
            within |= lanes.mask_at_most(between, bound) << (WIDTH * (tile & 3))
            while (tile & 3 == 3 or tile == len(tiles) - 1) and within:
                other = (tile & ~3) * WIDTH + lanes.first_lane(within)
                found[n_found], values[n_found] = other, squares[node, other] + bars[other]
                within &= within - 1
                n_found += 1
        _rank(values, n_found, ranks)
        for place in range(n_found):
            if ranks[place] < k:
                neighbors[node, int(ranks[place])] = found[place]
                spans[node, int(ranks[place])] = values[place] + own
        bars[node] = own


@inline
def _rank(values: Singles, n_values: int, ranks: Singles) -> None:
    """Write each value's place in sorted order, with no branches. Ties go by position."""
    one = lanes.splat(1.0)
    for tile in range(tile_count(n_values)):
        own, start = lanes.load(values, tile * WIDTH), tile * WIDTH
        before = inside = after = lanes.splat(0.0)
        for other in range(start):
            before = lanes.where_less(own, lanes.splat(values[other]), before, lanes.add(before, one))
        for other in range(start, min(start + WIDTH, n_values)):
            value, more = lanes.splat(values[other]), lanes.add(inside, one)
            if_tied: Any = lanes.where_less(lanes.splat(other - start), lanes.counting(), more, inside)
            inside = lanes.where_less(value, own, more, lanes.where_less(own, value, inside, if_tied))
        for other in range(start + WIDTH, n_values):
            after = lanes.where_less(lanes.splat(values[other]), own, lanes.add(after, one), after)
        lanes.store(ranks, start, lanes.add(lanes.add(before, inside), after))


@inline
def find_root(parents: Ints, item: int) -> int:
    while parents[item] != item:
        parents[item] = parents[parents[item]]
        item = parents[item]
    return item
