"""The micro-clusters, and how a window of rows flows into them.

Each holds a *share* of the stream. Its *exposure* is the number of the stream's rows over which that
share was measured: many where the stream is calm, and few where it changes. Their product is the
number of rows behind it, which is what every test of significance counts.
"""

from typing import Annotated, Any, NamedTuple

import numpy as np

from driftnest.algorithms.autostream.rules import Rules
from driftnest.kernels.arrays import Floats, Ints, Records, Singles, copy_rows, empty, zeros
from driftnest.kernels.blocks import nearest_to_each
from driftnest.kernels.jit import builder, count, inline, routine
from driftnest.kernels.lanes import WIDTH
from driftnest.kernels.moments import blend
from driftnest.kernels.random import RandomState, below, uniform
from driftnest.kernels.scan import BARRED, append_slot, nearest, project, tile_count
from driftnest.storage.declare import rule_of, saved
from driftnest.storage.kinds import Array, Table, real, require
from driftnest.storage.values import COUNT, LABEL, MOMENTS, WEIGHT
from driftnest.tracking.summary import Space

NODE = Table(
    share=real(0, 1.001),  # Of the stream.
    exposure=WEIGHT,  # The rows over which the share was measured.
    calm=real(0, 1e19),  # For how many windows its neighborhood has not changed.
    square=real(0, 1e30),  # The squared radius, scaled.
    reach=WEIGHT,  # The squared distance that is usual around it.
    footprint=WEIGHT,  # How far from it, scaled, its cluster's id may pass on.
    sparsity=WEIGHT,  # Above 1, it is noise.
    n_new=WEIGHT,  # Its rows in the latest window.
    label=LABEL,  # Its cluster's id, or -1.
    group=COUNT,  # The cluster around it, even if it is noise.
    patch=COUNT,  # Its patch of neighbors, over which change is measured.
)
_NODE_TYPE = NODE.dtype  # Compiled code cannot read an attribute of a `Table`.
# A micro-cluster with no new row goes when fewer rows than this are behind it.
_FEWEST_ROWS = 0.3


@saved
class Memory(NamedTuple):
    nodes: Annotated[Records, Array(NODE, "n")]
    means: Annotated[Floats, MOMENTS["means"]]
    variances: Annotated[Floats, MOMENTS["variances"]]


@rule_of(Memory)
def _groups_and_shares_fit(memory: Any, settings: Any) -> None:
    nodes = memory.nodes
    require((np.maximum(nodes["group"], nodes["patch"]) < len(nodes)).all(), "a group is out of range")
    require(not len(nodes) or abs(nodes["share"].sum() - 1) < 1e-6, "the shares make no whole")


class Index(NamedTuple):
    """The micro-clusters, scaled and ready to scan."""

    centers: Singles
    tiles: Singles
    bars: Singles


def empty_memory(capacity: int, n_dimensions: int) -> Memory:
    shape = capacity, n_dimensions
    return Memory(np.zeros(capacity, _NODE_TYPE), np.zeros(shape), np.zeros(shape))


@builder
def with_capacity(memory: Memory, n_nodes: int) -> Memory:
    """Return a copy of the first micro-clusters, with empty ones after them if they are too few."""
    width = memory.means.shape[1]
    n_kept = min(n_nodes, len(memory.nodes))
    copy = Memory(
        zeros(_NODE_TYPE, n_nodes), zeros(np.float64, n_nodes, width), zeros(np.float64, n_nodes, width)
    )
    copy_rows(memory.nodes, 0, copy.nodes, 0, n_kept)
    copy_rows(memory.means, 0, copy.means, 0, n_kept)
    copy_rows(memory.variances, 0, copy.variances, 0, n_kept)
    return copy


@builder
def build_index(memory: Memory, space: Space, penalty: float) -> Index:
    """Scale the micro-clusters, and note their squared radii. ``penalty`` of those adds to each distance."""
    n_nodes, width = memory.means.shape
    tiles = empty(np.float32, tile_count(n_nodes), width, WIDTH)
    index = Index(empty(np.float32, n_nodes, width), tiles, empty(np.float32, len(tiles) * WIDTH))
    _build_index(memory, space.origin, space.gain, penalty, index)
    return index


@routine
def _build_index(memory: Memory, origin: Floats, gain: Floats, penalty: float, index: Index) -> None:
    nodes, means, variances = memory
    centers, tiles, bars = index
    for node in range(len(nodes)):
        square = 0.0
        for feature in range(len(gain)):
            square += variances[node, feature] * gain[feature] * gain[feature]
        nodes[node].square = min(square, 1e30)
        bars[node] = penalty * nodes[node].square
        project(means[node], origin, gain, centers[node])
        append_slot(tiles, node, centers[node])
    for slot in range(len(nodes), len(bars)):
        bars[slot] = BARRED


@builder
def find_holders(index: Index, points: Singles) -> tuple[Ints, Floats]:
    """Return each point's nearest micro-cluster, and the squared distance with its penalty.

    In many dimensions a mean is nearer to every row than any row is. Without the penalty, the oldest
    micro-clusters would take all rows, even those of a new cluster.
    """
    holders = empty(np.int64, len(points))
    squares = empty(np.float64, len(points))
    features = empty(np.int64, points.shape[1])
    nearest_to_each(
        index.tiles, len(index.centers), index.bars, points, len(points), features, holders, squares
    )
    return holders, squares


@builder
def choose_seeds(points: Singles, chances: Floats, limits: Floats, most: int, random: RandomState) -> Ints:
    """Choose distinct rows to start micro-clusters: by chance, and where a row has a squared limit.

    Such a row is chosen unless an earlier seed lies within that limit.
    """
    seeds = empty(np.int64, most)
    tiles = empty(np.float32, tile_count(most), points.shape[1], WIDTH)
    return seeds[: _choose_seeds(points, chances, limits, _even_stride(len(points)), random, tiles, seeds)]


@routine
def _even_stride(n_rows: int) -> int:
    """Return a step that visits every row, and evenly, in case seeds run out."""
    stride = max(int(0.618 * n_rows + 0.5), 1) - 1
    divisor = count(0)
    while divisor != 1:
        stride += 1
        divisor = stride
        rest = n_rows
        while rest:
            remainder = divisor % rest
            divisor = rest
            rest = remainder
    return stride


@routine
def _choose_seeds(
    points: Singles,
    chances: Floats,
    limits: Floats,
    stride: int,
    random: RandomState,
    tiles: Singles,
    seeds: Ints,
) -> int:
    n_seeds = count(0)
    row = below(random, len(points))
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


@builder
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
    grown = with_capacity(memory, len(memory.nodes) + len(seeds))
    tiles = empty(np.float32, tile_count(len(seeds)), rows.shape[1], WIDTH)
    new_indices = empty(np.int64, len(grown.nodes))
    for number in range(len(seeds)):
        append_slot(tiles, number, points[seeds[number]])
    found = empty(np.int64, len(rows))
    to_seeds = empty(np.float64, len(rows))
    nearest_to_each(
        tiles,
        len(seeds),
        zeros(np.float32, len(tiles) * WIDTH),
        points,
        len(rows),
        empty(np.int64, rows.shape[1]),
        found,
        to_seeds,
    )
    n_kept = _absorb(
        grown, rows, counts, holders, squares, seeds, rules.novelty, found, to_seeds, new_indices
    )
    return Memory(grown.nodes[:n_kept], grown.means[:n_kept], grown.variances[:n_kept])


@routine
def _absorb(
    memory: Memory,
    rows: Floats,
    counts: Floats,
    holders: Ints,
    squares: Floats,
    seeds: Ints,
    novelty: float,
    nearest_seeds: Ints,
    seed_squares: Floats,
    new_indices: Ints,
) -> int:
    nodes, means, variances = memory
    n_old = len(nodes) - len(seeds)
    for number in range(len(seeds)):
        row = seeds[number]
        seed = nodes[n_old + number]
        parent = nodes[holders[row]]
        seed.exposure = parent.exposure
        seed.calm = parent.calm
        seed.label = -1 if squares[row] > novelty * parent.reach else parent.label
    for row in range(len(rows)):
        if nearest_seeds[row] >= 0 and seed_squares[row] < squares[row]:
            holders[row] = n_old + nearest_seeds[row]
    add_rows(memory, rows, counts, holders)

    n_kept = count(0)
    for node in range(len(nodes)):
        if nodes[node].n_new > 0 or nodes[node].share * nodes[node].exposure > _FEWEST_ROWS:
            move_node(nodes, means, variances, node, n_kept)
            new_indices[node] = n_kept
            n_kept += 1
    normalize(nodes[:n_kept])
    renumber(holders, new_indices)
    return n_kept


@routine
def add_rows(memory: Memory, rows: Floats, counts: Floats, holders: Ints) -> None:
    """Blend each row into its micro-cluster. The shares then need `normalize`."""
    nodes, means, variances = memory
    total = 0.0
    for row in range(len(rows)):
        total += counts[row]
    for entry in nodes:
        entry.share *= entry.exposure / (entry.exposure + total)
        entry.exposure += total
        entry.n_new = 0.0
    for row in range(len(rows)):
        entry = nodes[holders[row]]
        share = counts[row] / entry.exposure
        if share > 1e15 * entry.share:  # Blending would leave a rounding error from the old mean.
            for feature in range(rows.shape[1]):
                means[holders[row], feature] = rows[row, feature]
        entry.share += share
        entry.n_new += counts[row]
        blend(means[holders[row]], variances[holders[row]], rows[row], share / entry.share)


@inline
def renumber(holders: Ints, new_indices: Ints) -> None:
    for row in range(len(holders)):
        holders[row] = new_indices[holders[row]]


@inline
def normalize(nodes: Records) -> None:
    total = 0.0
    for node in nodes:
        total += node.share
    for node in nodes:
        node.share /= total


@inline
def move_node(nodes: Records, means: Floats, variances: Floats, node: int, target: int) -> None:
    if target != node:
        copy_rows(nodes, node, nodes, target, 1)
        copy_rows(means, node, means, target, 1)
        copy_rows(variances, node, variances, target, 1)


@inline
def n_rows(node: Records) -> float:
    """Return the number of rows behind a micro-cluster."""
    return node.share * node.exposure
