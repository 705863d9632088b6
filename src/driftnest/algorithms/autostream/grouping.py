"""Join neighboring groups, light and close ones first, unless a valley lies between them."""

import numpy as np

from driftnest.algorithms.autostream.borders import Terrain
from driftnest.algorithms.autostream.density import valley_evidence
from driftnest.algorithms.autostream.network import Network
from driftnest.algorithms.autostream.profile import N_BINS, contact_width, deepest_slab, slab_evidence
from driftnest.algorithms.autostream.rules import Rules
from driftnest.kernels.arrays import Floats, Records, Singles, empty
from driftnest.kernels.jit import builder, inline, routine
from driftnest.kernels.lanes import WIDTH
from driftnest.kernels.scan import BARRED, least_square, squared_distance, tile_count

_LONGEST_CALM = 1000.0
_FLATTEST_VALLEY = 0.9  # As a share of its peak. A flatter profile separates no groups.


@builder
def join_groups(
    nodes: Records,
    centers: Singles,
    spreads: Singles,
    network: Network,
    sites: Records,
    terrain: Terrain,
    rules: Rules,
    blur: float,
) -> None:
    """``spreads`` holds each micro-cluster's scaled variances."""
    costs = empty(np.float32, tile_count(len(terrain.borders)) * WIDTH)
    bins = empty(np.float64, N_BINS + 2)
    vector = empty(np.float32, centers.shape[1])
    _join_groups(nodes, centers, spreads, network, sites, terrain, rules, blur, costs, bins, vector)


@routine
def _join_groups(
    nodes: Records,
    centers: Singles,
    spreads: Singles,
    network: Network,
    sites: Records,
    terrain: Terrain,
    rules: Rules,
    blur: float,
    costs: Singles,
    bins: Floats,
    vector: Singles,
) -> None:
    for index in range(len(costs)):
        costs[index] = (
            _cost(terrain, terrain.borders[index], rules) if index < len(terrain.borders) else BARRED
        )
    while True:
        index = least_square(costs, len(terrain.borders))[0]
        if index < 0:
            return
        border = terrain.borders[index]
        costs[index] = BARRED
        one = terrain.groups[border.one]
        other = terrain.groups[border.other]
        if _must_part(nodes, centers, spreads, network, sites, terrain, rules, blur, border, bins, vector):
            continue
        kept, gone = (border.one, border.other) if one.rows >= other.rows else (border.other, border.one)
        _join(sites, terrain, kept, gone)
        _pass_borders(terrain, kept, gone, costs, rules)


@inline
def _must_part(
    nodes: Records,
    centers: Singles,
    spreads: Singles,
    network: Network,
    sites: Records,
    terrain: Terrain,
    rules: Rules,
    blur: float,
    border: Records,
    bins: Floats,
    vector: Singles,
) -> bool:
    """Look for a valley on a border: first in the density, then in the profile between the centers."""
    one = terrain.groups[border.one]
    other = terrain.groups[border.other]
    are_known = _is_known(terrain, one) and _is_known(terrain, other)
    calm = np.log(max(min(one.calm_sum / one.share, other.calm_sum / other.share, _LONGEST_CALM), 1.0))
    extra = _sparsity_evidence(one, other, rules)
    length = squared_distance(terrain.centroids[border.one], terrain.centroids[border.other])

    # In many dimensions, micro-clusters are wider than the gaps between them. Density then says nothing.
    square = min(nodes[one.top].square, nodes[other.top].square)
    overlap = network.squares[one.top, other.top] < square
    if overlap and length < rules.overlap_margin * square * (1 / one.rows + 1 / other.rows):
        return False
    if border.evidence > max(
        _needed(rules.firm_evidence, rules.firm_evidence, are_known, calm, rules), rules.firm_evidence
    ):
        return True
    needed = extra + _needed(rules.density_evidence, rules.density_hold, are_known, calm, rules)
    if not overlap and _density_evidence(sites, border, one, other, rules) > needed:
        return True

    needed = extra + _needed(rules.profile_evidence, rules.profile_hold, are_known, calm, rules)
    lowering = np.exp(-rules.profile_depth)
    n_rows = min(one.rows, other.rows)
    if n_rows <= 3 or slab_evidence(n_rows, 0.0, lowering) <= needed:
        return False
    peak, valley = deepest_slab(
        nodes, centers, spreads, terrain, border.one, border.other, blur, rules.profile_depth, bins, vector
    )
    evidence = slab_evidence(peak, valley, lowering)
    if evidence <= needed or valley >= _FLATTEST_VALLEY * peak:
        return False
    if length > rules.slenderness * contact_width(
        nodes, centers, network, terrain, border.one, border.other, vector
    ):
        return False
    border.evidence = max(border.evidence, evidence)
    return True


@routine
def _cost(terrain: Terrain, border: Records, rules: Rules) -> float:
    """Return Ward's cost, lowered by a high saddle. Ward suits many dimensions, and the saddle few."""
    one = terrain.groups[border.one].share
    other = terrain.groups[border.other].share
    square = squared_distance(terrain.centroids[border.one], terrain.centroids[border.other])
    ward = np.log(square * one * other / (one + other) + 1e-300)
    return ward - rules.saddle_priority * border.log_level_sum / border.weight


@inline
def _sparsity_evidence(one: Records, other: Records, rules: Rules) -> float:
    """Return the extra evidence that a light group needs if it is also far sparser, as noise is."""
    contrast = np.log(one.density_sum / one.share * other.share / other.density_sum)
    if one.share < other.share:
        contrast = -contrast
    return rules.sparse_evidence * max(contrast - rules.sparse_depth, 0.0)


@inline
def _is_known(terrain: Terrain, group: Records) -> bool:
    """Tell whether a group is, for the most part, a cluster of the last window."""
    return group.label >= 0 and 2 * group.label_share > max(group.share, terrain.label_shares[group.label])


@inline
def _needed(to_part: float, to_hold: float, are_known: bool, calm: float, rules: Rules) -> float:
    """Return the evidence needed for a valley. A calm stream is tested often, so change gets harder."""
    if are_known:
        return to_hold - np.sqrt(rules.caution / 3 * max(calm - 2, 0.0))
    return np.sqrt(to_part**2 + rules.caution * max(calm - 1, 0.0))


@inline
def _density_evidence(sites: Records, border: Records, one: Records, other: Records, rules: Rules) -> float:
    """Test whether the border lies well below each group: below its usual density, or far below its peak."""
    level = np.exp(border.log_level_sum / border.weight)
    n_links = border.weight**2 / border.squared_weight
    exposure = (one.rows + other.rows) / (one.share + other.share)
    area = border.area_sum / border.weight * (0.7 + n_links) * exposure
    least = np.inf
    for side in range(2):
        group = other if side else one
        top = sites[group.top]
        plateau = valley_evidence(
            group.density_sum / group.share, group.rows, level, area, rules.plateau_depth
        )
        least = min(
            least, max(plateau, valley_evidence(top.peak, top.peak_rows, level, area, rules.peak_depth))
        )
    return least


@inline
def _join(sites: Records, terrain: Terrain, kept: int, gone: int) -> None:
    one = terrain.groups[kept]
    other = terrain.groups[gone]
    step = np.float32(other.share / (one.share + other.share))
    for feature in range(terrain.centroids.shape[1]):
        terrain.centroids[kept, feature] += step * (
            terrain.centroids[gone, feature] - terrain.centroids[kept, feature]
        )
    one.share += other.share
    one.rows += other.rows
    one.density_sum += other.density_sum
    one.calm_sum += other.calm_sum
    if one.label == other.label:
        one.label_share += other.label_share
    elif other.label_share > one.label_share:
        one.label = other.label
        one.label_share = other.label_share
    if sites[other.top].sure_peak > sites[one.top].sure_peak:
        one.top = other.top
    node = other.first
    while node >= 0:
        terrain.group_of[node] = kept
        node = terrain.next_member[node]
    terrain.next_member[one.last] = other.first
    one.last = other.last


@inline
def _pass_borders(terrain: Terrain, kept: int, gone: int, costs: Singles, rules: Rules) -> None:
    """Give the borders of one group to another, and put all of those up for testing again."""
    border_of = terrain.border_of
    border_of[kept, gone] = 0
    border_of[gone, kept] = 0
    for third in range(len(terrain.groups)):
        existing = border_of[kept, third]
        passed = border_of[gone, third]
        if passed:
            border = terrain.borders[passed - 1]
            border_of[third, gone] = 0
            if existing:
                pooled = terrain.borders[existing - 1]
                costs[passed - 1] = BARRED
                pooled.evidence = pooled.evidence if pooled.weight > border.weight else border.evidence
                pooled.weight += border.weight
                pooled.squared_weight += border.squared_weight
                pooled.log_level_sum += border.log_level_sum
                pooled.area_sum += border.area_sum
            else:
                border.one = kept
                border.other = third
                existing = passed
                border_of[kept, third] = passed
                border_of[third, kept] = passed
        if existing:
            costs[existing - 1] = _cost(terrain, terrain.borders[existing - 1], rules)
