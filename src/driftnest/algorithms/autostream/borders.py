"""Groups of micro-clusters, and the borders between them, at the start of grouping."""

from typing import NamedTuple

import numpy as np

from driftnest.algorithms.autostream.density import Around, link_density
from driftnest.algorithms.autostream.memory import n_rows
from driftnest.algorithms.autostream.network import Network
from driftnest.algorithms.autostream.rules import Rules
from driftnest.kernels.arrays import Floats, Ints, Records, Singles, empty, zeros
from driftnest.kernels.jit import builder, count, inline, routine

GROUP = np.dtype(
    [(name, np.float64) for name in ("share", "rows", "density_sum", "calm_sum", "label_share")]
    + [(name, np.int64) for name in ("top", "first", "last", "label")]
)
# Sums over the links of a border, each weighted by its density, so that the saddle counts most.
BORDER = np.dtype(
    [(name, np.float64) for name in ("weight", "squared_weight", "log_level_sum", "area_sum", "evidence")]
    + [(name, np.int64) for name in ("one", "other")]
)
_BLUR_RANGE = 20.0  # Basins whose peaks are within this many blurs touch, even with no link.
_BYPASSED = 1e-3


class Terrain(NamedTuple):
    group_of: Ints
    next_member: Ints  # A linked list of each group's micro-clusters.
    groups: Records
    centroids: Singles
    borders: Records
    border_of: np.ndarray  # For each pair of groups: the border's index plus 1, or 0.
    label_shares: Floats  # Of each cluster of the last window.


@builder
def survey(
    nodes: Records,
    centers: Singles,
    network: Network,
    around: Around,
    sites: Records,
    basins: Ints,
    n_basins: int,
    rules: Rules,
    blur: float,
) -> Terrain:
    """Start with one group for each basin. Labels must be below the number of micro-clusters."""
    most_borders = n_basins * (n_basins - 1) // 2
    terrain = Terrain(
        basins,
        empty(np.int64, len(nodes)),
        zeros(GROUP, n_basins),
        zeros(np.float32, n_basins, centers.shape[1]),
        empty(BORDER, min(most_borders, 2 * network.neighbors.size)),
        zeros(np.int32, n_basins, n_basins),
        zeros(np.float64, len(nodes)),
    )
    borders = terrain.borders[: _survey(nodes, centers, network, around, sites, rules, blur, terrain)]
    return Terrain(
        basins,
        terrain.next_member,
        terrain.groups,
        terrain.centroids,
        borders,
        terrain.border_of,
        terrain.label_shares,
    )


@routine
def _survey(
    nodes: Records,
    centers: Singles,
    network: Network,
    around: Around,
    sites: Records,
    rules: Rules,
    blur: float,
    terrain: Terrain,
) -> int:
    _gather_groups(nodes, centers, sites, terrain)
    n_borders = count(0)
    group_of = terrain.group_of
    for node in range(len(nodes)):
        for rank in range(network.neighbors.shape[1]):
            other = network.neighbors[node, rank]
            if group_of[other] == group_of[node]:
                continue
            is_direct = _is_direct(network, node, rank)
            if is_direct or not terrain.border_of[group_of[node], group_of[other]]:
                weight = (nodes[node].share + nodes[other].share) * (1.0 if is_direct else _BYPASSED)
                n_borders = _add_link(
                    nodes, network, around, sites, rules, terrain, node, other, weight, n_borders
                )
    if blur > 0:
        for one in range(len(terrain.groups)):
            for other in range(one):
                top = terrain.groups[one].top
                other_top = terrain.groups[other].top
                is_near = network.squares[top, other_top] < _BLUR_RANGE * blur
                if is_near and not terrain.border_of[one, other] and n_borders < len(terrain.borders):
                    weight = terrain.groups[one].share + terrain.groups[other].share
                    n_borders = _add_link(
                        nodes, network, around, sites, rules, terrain, top, other_top, weight, n_borders
                    )
    return n_borders


@inline
def _gather_groups(nodes: Records, centers: Singles, sites: Records, terrain: Terrain) -> None:
    for node in range(len(nodes)):
        member = nodes[node]
        group = terrain.groups[terrain.group_of[node]]
        if group.share == 0:
            group.top = node
            group.first = -1
            group.last = node
        terrain.next_member[node] = group.first
        group.first = node
        group.share += member.share
        group.rows += n_rows(member)
        group.density_sum += member.share * sites[node].density
        group.calm_sum += member.share * member.calm
        if sites[node].sure_peak > sites[group.top].sure_peak:
            group.top = node
        centroid = terrain.centroids[terrain.group_of[node]]
        step = np.float32(member.share / group.share)
        for feature in range(len(centroid)):
            centroid[feature] += step * (centers[node, feature] - centroid[feature])
        # Boyer and Moore's vote finds the label of the majority, if there is one.
        group.label_share += member.share if member.label == group.label else -member.share
        if group.label_share < 0:
            group.label_share = -group.label_share
            group.label = member.label
    for group in terrain.groups:
        group.label_share = 0.0
    for node in range(len(nodes)):
        member = nodes[node]
        group = terrain.groups[terrain.group_of[node]]
        if member.label >= 0:
            terrain.label_shares[member.label] += member.share
            if member.label == group.label:
                group.label_share += member.share


@inline
def _is_direct(network: Network, node: int, rank: int) -> bool:
    """Tell whether no nearer neighbor lies in the ball that the link spans: Gabriel's rule."""
    squares = network.squares
    other = network.neighbors[node, rank]
    least = squares[node, other]
    for nearer in range(rank):
        near = network.neighbors[node, nearer]
        if squares[node, near] + squares[other, near] < least:
            return False
    return True


@routine
def _add_link(
    nodes: Records,
    network: Network,
    around: Around,
    sites: Records,
    rules: Rules,
    terrain: Terrain,
    node: int,
    other_node: int,
    weight: float,
    n_borders: int,
) -> int:
    one = terrain.group_of[node]
    other = terrain.group_of[other_node]
    if not terrain.border_of[one, other]:
        border = terrain.borders[n_borders]
        border.weight = 0.0
        border.squared_weight = 0.0
        border.log_level_sum = 0.0
        border.area_sum = 0.0
        border.one = one
        border.other = other
        border.evidence = -np.inf
        n_borders += 1
        terrain.border_of[one, other] = n_borders
        terrain.border_of[other, one] = n_borders
    border = terrain.borders[terrain.border_of[one, other] - 1]
    level, area = link_density(nodes, network, around, rules, sites, node, other_node)
    weight = weight * level + 1e-150
    border.weight += weight
    border.squared_weight += weight * weight
    border.log_level_sum += weight * np.log(level)
    border.area_sum += weight * area
    return n_borders
