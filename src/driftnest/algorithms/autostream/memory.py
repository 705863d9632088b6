"""The micro-clusters, and how a window of rows flows into them.

Each holds a *share* of the stream. Its *exposure* is the number of the stream's rows over which that
share was measured: many where the stream is calm, and few where it changes. Their product is the
number of rows behind it, which is what every test of significance counts.
"""

import math
from typing import NamedTuple

import numpy as np

from driftnest.algorithms.autostream.rules import Rules
from driftnest.kernels.arrays import Floats, Ints, Records, Singles
from driftnest.kernels.blocks import nearest_to_each
from driftnest.kernels.jit import count, inline, kernel
from driftnest.kernels.moments import blend
from driftnest.kernels.random import RandomState, below, uniform
from driftnest.kernels.scan import BARRED, append_slot, nearest, project, raw_tiles
from driftnest.storage.schema.engines import MEMORY
from driftnest.tracking.summary import Space

NODE = np.dtype(
    [
        ("share", np.float64),
        ("exposure", np.float64),
        ("calm", np.float64),  # For how many windows this place has not changed.
        ("square", np.float64),  # The squared radius, scaled.
        ("reach", np.float64),  # The squared distance that is usual around it.
        ("footprint", np.float64),  # How far from it, scaled, its cluster's id may pass on.
        ("sparsity", np.float64),  # Above 1, it is noise.
        ("n_new", np.float64),  # Its rows in the latest window.
        ("label", np.int64),
        ("group", np.int64),  # The cluster around it, even if it is noise.
        ("patch", np.int64),
    ]
)
# A micro-cluster with no new row goes when fewer rows than this are behind it.
_FEWEST_ROWS = 0.3


@MEMORY.bind
class Memory(NamedTuple):
    nodes: Records
    means: Floats
    variances: Floats

    def first(self, n_nodes: int) -> "Memory":
        return Memory(self.nodes[:n_nodes], self.means[:n_nodes], self.variances[:n_nodes])


class Index(NamedTuple):
    """The micro-clusters, scaled and ready to scan."""

    centers: Singles
    tiles: Singles
    bars: Singles


def empty_memory(capacity: int, n_dimensions: int) -> Memory:
    shape = capacity, n_dimensions
    return Memory(np.zeros(capacity, NODE), np.zeros(shape), np.zeros(shape))


def build_index(memory: Memory, space: Space, penalty: float) -> Index:
    """Scale the micro-clusters, and note their squared radii. ``penalty`` of those adds to each distance."""
    tiles = raw_tiles(*memory.means.shape)
    index = Index(np.empty(memory.means.shape, np.float32), tiles, np.full(len(tiles) * 16, BARRED, "f4"))
    _build_index(*memory, *space, penalty, *index)
    return index


@kernel
def _build_index(
    nodes: Records,
    means: Floats,
    variances: Floats,
    origin: Floats,
    gain: Floats,
    penalty: float,
    centers: Singles,
    tiles: Singles,
    bars: Singles,
) -> None:
    for node in range(len(nodes)):
        square = 0.0
        for feature in range(len(gain)):
            square += variances[node, feature] * gain[feature] * gain[feature]
        nodes[node].square = min(square, 1e30)
        bars[node] = penalty * nodes[node].square
        project(means[node], origin, gain, centers[node])
        append_slot(tiles, node, centers[node])


def find_holders(index: Index, points: Singles) -> tuple[Ints, Floats]:
    """Return each point's nearest micro-cluster, and the squared distance with its penalty.

    In many dimensions a mean is nearer to every row than any row is. Without the penalty, the oldest
    micro-clusters would take all rows, even those of a new cluster.
    """
    holders, squares = np.empty(len(points), np.int64), np.empty(len(points))
    _find_holders(index.tiles, index.bars, len(index.centers), points, holders, squares)
    return holders, squares


@kernel
def _find_holders(
    tiles: Singles, bars: Singles, n_nodes: int, points: Singles, holders: Ints, squares: Floats
) -> None:
    nearest_to_each(tiles, n_nodes, bars, points, len(points), holders, squares)


def choose_seeds(points: Singles, chances: Floats, limits: Floats, most: int, random: RandomState) -> Ints:
    """Choose distinct rows to start micro-clusters: by chance, and where a row has a squared limit.

    Such a row is chosen unless an earlier seed lies within that limit.
    """
    stride = round(0.618 * len(points)) or 1  # Visits the rows evenly, in case seeds run out.
    while math.gcd(stride, len(points)) > 1:
        stride += 1
    seeds = np.empty(most, np.int64)
    return seeds[
        : _choose_seeds(points, chances, limits, stride, random, raw_tiles(most, points.shape[1]), seeds)
    ]


@kernel
def _choose_seeds(
    points: Singles,
    chances: Floats,
    limits: Floats,
    stride: int,
    random: RandomState,
    tiles: Singles,
    seeds: Ints,
) -> int:
    n_seeds, row = count(0), below(random, len(points))
    for step in range(2 * len(points)):
        row += stride
        while row >= len(points):
            row -= len(points)
        by_chance = step < len(points)
        if n_seeds < len(seeds) and (uniform(random) < chances[row] if by_chance else limits[row] > 0):
            if nearest(tiles, n_seeds, points[row])[1] <= (0.0 if by_chance else limits[row]):
                continue
            append_slot(tiles, n_seeds, points[row])
            seeds[n_seeds] = row
            n_seeds += 1
    return n_seeds


def absorb(
    memory: Memory,
    rows: Floats,
    points: Singles,
    counts: Floats,
    holders: Ints,
    squares: Floats,
    seeds: Ints,
    rules: Rules,
) -> Memory:
    """Return the micro-clusters with the seeds and the rows added. ``holders`` is brought up to date."""
    n_old, n_dimensions = memory.means.shape
    grown = empty_memory(n_old + len(seeds), n_dimensions)
    grown.nodes.view(np.int64)[: memory.nodes.nbytes // 8] = memory.nodes.view(np.int64)
    grown.means[:n_old], grown.variances[:n_old] = memory.means, memory.variances
    tiles, places = raw_tiles(len(seeds), n_dimensions), np.empty(len(grown.nodes), np.int64)
    to_seeds = np.empty(len(rows), np.int64), np.empty(len(rows))
    _find_seeds(points, seeds, tiles, np.zeros(len(tiles) * 16, np.float32), *to_seeds)
    return grown.first(
        _absorb(*grown, rows, counts, holders, squares, seeds, rules.novelty, *to_seeds, places)
    )


@kernel
def _find_seeds(
    points: Singles, seeds: Ints, tiles: Singles, bars: Singles, found: Ints, squares: Floats
) -> None:
    for place in range(len(seeds)):
        append_slot(tiles, place, points[seeds[place]])
    nearest_to_each(tiles, len(seeds), bars, points, len(points), found, squares)


@kernel
def _absorb(
    nodes: Records,
    means: Floats,
    variances: Floats,
    rows: Floats,
    counts: Floats,
    holders: Ints,
    squares: Floats,
    seeds: Ints,
    novelty: float,
    nearest_seeds: Ints,
    seed_squares: Floats,
    places: Ints,
) -> int:
    n_old, total = len(nodes) - len(seeds), 0.0
    for place in range(len(seeds)):
        row = seeds[place]
        seed, parent = nodes[n_old + place], nodes[holders[row]]
        seed.exposure, seed.calm = parent.exposure, parent.calm
        seed.label = -1 if squares[row] > novelty * parent.reach else parent.label
    for row in range(len(rows)):
        total += counts[row]
    for node in range(len(nodes)):
        entry = nodes[node]
        entry.share *= entry.exposure / (entry.exposure + total)
        entry.exposure += total
        entry.n_new = 0.0
    for row in range(len(rows)):
        if nearest_seeds[row] >= 0 and seed_squares[row] < squares[row]:
            holders[row] = n_old + nearest_seeds[row]
        entry = nodes[holders[row]]
        share = counts[row] / entry.exposure
        if share > 1e15 * entry.share:  # Blending would leave a rounding error from the old place.
            for feature in range(rows.shape[1]):
                means[holders[row], feature] = rows[row, feature]
        entry.share += share
        entry.n_new += counts[row]
        blend(means[holders[row]], variances[holders[row]], rows[row], share / entry.share)

    n_kept, total = count(0), 0.0
    for node in range(len(nodes)):
        if nodes[node].n_new > 0 or nodes[node].share * nodes[node].exposure > _FEWEST_ROWS:
            move_node(nodes, means, variances, node, n_kept)
            total += nodes[n_kept].share
            places[node] = n_kept
            n_kept += 1
    for node in range(n_kept):
        nodes[node].share /= total
    for row in range(len(rows)):
        holders[row] = places[holders[row]]
    return n_kept


@inline
def move_node(nodes: Records, means: Floats, variances: Floats, node: int, place: int) -> None:
    if place != node:
        nodes[place] = nodes[node]
        for feature in range(means.shape[1]):
            means[place, feature] = means[node, feature]
            variances[place, feature] = variances[node, feature]


@inline
def n_rows(node: Records) -> float:
    """Return the number of rows behind a micro-cluster."""
    return node.share * node.exposure
