"""Settle the groups' edges, and tell clusters from noise."""

import numpy as np

from driftnest.algorithms.autostream.borders import Terrain
from driftnest.algorithms.autostream.memory import Index, Memory, build_index, n_rows
from driftnest.algorithms.autostream.network import Network
from driftnest.algorithms.autostream.rules import Rules
from driftnest.kernels.arrays import Floats, Ints, Records, Singles, copied, zeros
from driftnest.kernels.blocks import nearest_to_each
from driftnest.kernels.jit import builder, driver, inline, kernel, routine, unchecked
from driftnest.kernels.scan import project, squared_distance
from driftnest.tracking.summary import Space

_ROWS_AT_ONCE = 256
_LIGHT_SPARSITY = 2.0
_SETTLED_CALM = 4.0
_WITHIN = 1.3  # Squared radii.
_SHARE, _LOG_SUM, _USUAL, _ROWS, _KNOWN, _CALM, _SQUARE, _HEAVIEST, _HEAVIEST_SHARE = range(9)


@builder
def mark_noise(
    nodes: Records,
    centers: Singles,
    network: Network,
    sites: Records,
    terrain: Terrain,
    rules: Rules,
    blur: float,
    least_rows: float,
) -> None:
    """Set each micro-cluster's group, its footprint, and its sparsity beside the group's usual density."""
    sums = zeros(np.float64, len(nodes), 9)
    _mark_noise(nodes, network, sites, terrain.group_of, rules.noise_depth, least_rows, sums)
    _mark_background(nodes, centers, terrain.centroids, rules.sparse_depth, blur, sums)


@routine
def _mark_noise(
    nodes: Records,
    network: Network,
    sites: Records,
    groups: Ints,
    depth: float,
    least_rows: float,
    sums: Floats,
) -> None:
    remembered = 0.0
    for node in range(len(nodes)):
        groups[node] = _vote(nodes, network, sites, groups, node, sums)
        nodes[node].group = groups[node]
        nodes[node].sparsity = np.log(max(sites[node].density, sites[node].sure_peak))
        remembered += n_rows(nodes[node])
        if nodes[node].share > sums[groups[node], _HEAVIEST_SHARE]:
            sums[groups[node], _HEAVIEST_SHARE] = nodes[node].share
            sums[groups[node], _HEAVIEST] = node
    # In many dimensions one micro-cluster takes most rows of a cluster. Those within it are not sparse.
    for node in range(len(nodes)):
        heaviest = int(sums[groups[node], _HEAVIEST])
        if network.squares[node, heaviest] < _WITHIN * nodes[heaviest].square:
            nodes[node].sparsity = max(nodes[node].sparsity, nodes[heaviest].sparsity)
    # The mean log density is taken again without the low values, since noise may be much of a group.
    for trim in range(3):
        for node in nodes:
            if not trim or node.sparsity > sums[node.group, _USUAL] - 1:
                sums[node.group, _SHARE] += node.share
                sums[node.group, _LOG_SUM] += node.share * node.sparsity
        for group in range(len(nodes)):
            if sums[group, _SHARE] > 0:
                sums[group, _USUAL] = sums[group, _LOG_SUM] / sums[group, _SHARE]
                sums[group, _SHARE] = 0.0
                sums[group, _LOG_SUM] = 0.0
    for node in nodes:
        node.sparsity = np.exp(min(sums[node.group, _USUAL] - depth - node.sparsity, 30.0))
        if node.sparsity <= 1:
            rows = node.share * min(node.exposure, remembered)
            sums[node.group, _ROWS] += rows
            if node.label >= 0:
                sums[node.group, _KNOWN] += rows
            sums[node.group, _CALM] += rows * node.calm
    for node in nodes:
        rows = sums[node.group, _ROWS]
        # A newcomer to a calm stream needs a margin, or one at the limit would come and go.
        needs_margin = 2 * sums[node.group, _KNOWN] < rows and sums[node.group, _CALM] > _SETTLED_CALM * rows
        if rows < 0.999999 * least_rows + needs_margin * 2 * np.sqrt(least_rows):
            node.sparsity += _LIGHT_SPARSITY


@routine
def _mark_background(
    nodes: Records, centers: Singles, centroids: Singles, depth: float, blur: float, sums: Floats
) -> None:
    """A group is background noise if it surrounds far denser groups that outweigh it.

    The heaviest is left out, or one burst of like rows would turn the ordinary ones into noise.
    """
    for index in range(len(nodes)):
        node = nodes[index]
        sums[node.group, _SHARE] += node.share
        square = node.square + squared_distance(centers[index], centroids[node.group])
        sums[node.group, _SQUARE] += node.share * square
    for group in range(len(centroids)):
        sums[group, _SQUARE] /= max(sums[group, _SHARE], 1e-300)
        enclosed = 0.0
        heaviest = 0.0
        if sums[group, _SHARE]:
            for other in range(len(centroids)):
                is_denser = sums[other, _SHARE] > 0 and sums[other, _USUAL] > sums[group, _USUAL] + depth
                if (
                    is_denser
                    and squared_distance(centroids[group], centroids[other]) < 2 * sums[group, _SQUARE]
                ):
                    enclosed += sums[other, _SHARE]
                    heaviest = max(heaviest, sums[other, _SHARE])
        sums[group, _KNOWN] = enclosed - heaviest > sums[group, _SHARE]
    for node in nodes:
        node.sparsity += _LIGHT_SPARSITY * sums[node.group, _KNOWN]
        # The reach of a lone micro-cluster spans the gap to its neighbors, which is no part of its cluster.
        node.footprint = 1.25 * np.sqrt(min(node.reach, 2 * sums[node.group, _SQUARE] + blur))


@inline
def _vote(nodes: Records, network: Network, sites: Records, groups: Ints, node: int, sums: Floats) -> int:
    """Return the group with the most weight close around a micro-cluster."""
    best = groups[node]
    n_others = 0
    for other in network.neighbors[node]:
        n_others += groups[other] != best
    if not n_others:
        return best
    sums[best, _SHARE] = nodes[node].share
    for rank in range(network.neighbors.shape[1]):
        other = network.neighbors[node, rank]
        width = 6 * min(sites[node].width, sites[other].width, 10 * nodes[node].reach + 1e-36)
        width += 2 * nodes[node].square
        sums[groups[other], _SHARE] += nodes[other].share * np.exp(-network.spans[node, rank] / width)
    for other in network.neighbors[node]:
        if sums[groups[other], _SHARE] > sums[best, _SHARE]:
            best = groups[other]
    for other in network.neighbors[node]:
        sums[groups[other], _SHARE] = 0.0
    sums[groups[node], _SHARE] = 0.0
    return best


@unchecked
@driver
def index_to_judge(memory: Memory, space: Space, penalty: float) -> Index:
    """Return the index for labeling. The memory is not changed, since it may be read-only."""
    return build_index(Memory(copied(memory.nodes), memory.means, memory.variances), space, penalty)


def judge_rows(
    nodes: Records, index: Index, space: Space, claim: float, rows: Floats, labels: Ints, scores: Floats
) -> None:
    """Write each row's label and outlier score."""
    points = np.empty((min(len(rows), _ROWS_AT_ONCE), rows.shape[1]), np.float32)
    _judge_rows(
        nodes,
        index.tiles,
        index.bars,
        space.origin,
        space.gain,
        claim,
        rows,
        points,
        np.empty(rows.shape[1], np.int64),
        labels,
        scores,
    )


@kernel
def _judge_rows(
    nodes: Records,
    tiles: Singles,
    bars: Singles,
    origin: Floats,
    gain: Floats,
    claim: float,
    rows: Floats,
    points: Singles,
    features: Ints,
    labels: Ints,
    scores: Floats,
) -> None:
    for start in range(0, len(rows), _ROWS_AT_ONCE):
        n_points = min(len(rows) - start, _ROWS_AT_ONCE)
        for row in range(n_points):
            project(rows[start + row], origin, gain, points[row])
        nearest_to_each(tiles, len(nodes), bars, points, n_points, features, labels[start:], scores[start:])
    for row in range(len(rows)):
        slot = labels[row]
        square = scores[row]
        labels[row] = -1
        scores[row] = 1.0
        if slot >= 0:
            node = nodes[slot]
            sparsity = node.sparsity if node.label >= 0 else max(node.sparsity, 1.000001)
            oddness = np.sqrt(sparsity**2 + (square / (claim * node.reach + 1e-40)) ** 2)
            scores[row] = oddness / (1 + oddness)
            labels[row] = node.label if scores[row] <= 0.5 else -1
