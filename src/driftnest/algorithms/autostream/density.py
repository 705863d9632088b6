"""Density on the network, and the basins that climb to its peaks.

Density is weight over a squared length, as if there were two dimensions. With the true exponent,
noise in the lengths would swamp everything beyond a few dimensions.
"""

from typing import Any, NamedTuple

import numpy as np

from driftnest.algorithms.autostream.memory import n_rows
from driftnest.algorithms.autostream.network import Network, find_root
from driftnest.algorithms.autostream.rules import Rules
from driftnest.kernels import lanes
from driftnest.kernels.arrays import Ints, Records, Singles, empty, zeros
from driftnest.kernels.jit import builder, count, inline, routine
from driftnest.kernels.lanes import WIDTH

SITE = np.dtype(
    [
        ("width", np.float64),  # The squared bandwidth.
        ("density", np.float64),
        ("peak", np.float64),  # The surest high density at any scale, from one micro-cluster up.
        ("peak_rows", np.float64),
        ("sure_peak", np.float64),  # Three standard deviations below that.
    ]
)
_CLIMB_RANKS = 5
_CLIMB_REACHES = 4.0
_PEAK_RANKS = 7
_PAIR_TO_KERNEL = 1.3  # Turns a mean squared distance between rows into the width of a like kernel.
_TINY = 1e-36
_LEAST_HEIGHT = 0.05  # A lower exponent gives under 1e-20, and subnormal numbers slow some processors.


class Around(NamedTuple):
    """Each micro-cluster and then its neighbors, as the lanes of one vector. Spare lanes have no share."""

    nodes: Ints
    values: Singles  # Their shares, their squared radii, and their squared distances from the first.


_SHARES, _RADII, _DISTANCES = range(3)


@builder
def find_basins(
    nodes: Records, network: Network, rules: Rules, blur: float
) -> tuple[Records, Around, Ints, int]:
    """Return each micro-cluster's density, what lies around it and its basin, and the number of basins."""
    sites = empty(SITE, len(nodes))
    basins = empty(np.int64, len(nodes))
    parents = empty(np.int64, len(nodes))
    around = Around(zeros(np.int64, len(nodes), WIDTH), zeros(np.float32, len(nodes), 3, WIDTH))
    return sites, around, basins, _find_basins(nodes, network, around, rules, blur, sites, parents, basins)


@routine
def _find_basins(
    nodes: Records,
    network: Network,
    around: Around,
    rules: Rules,
    blur: float,
    sites: Records,
    parents: Ints,
    basins: Ints,
) -> int:
    for node in range(len(nodes)):
        for lane in range(network.neighbors.shape[1] + 1):
            near = network.neighbors[node, lane - 1] if lane else node
            around.nodes[node, lane] = near
            around.values[node, _SHARES, lane] = nodes[near].share
            around.values[node, _RADII, lane] = nodes[near].square
            around.values[node, _DISTANCES, lane] = network.squares[node, near]
    for node in range(len(nodes)):
        _measure(nodes, network, around, rules, blur, sites[node], node)
    for node in range(len(nodes)):
        parents[node] = _climb(nodes, network, around, rules, blur, sites, node)
    n_basins = count(0)
    for node in range(len(nodes)):
        basins[node] = n_basins
        n_basins += parents[node] == node
    for node in range(len(nodes)):
        basins[node] = basins[find_root(parents, node)]
    return n_basins


@inline
def _line(around: Around, node: int, line: int) -> Any:
    return lanes.load(around.values, (3 * node + line) * WIDTH)


@inline
def _contributions(around: Around, node: int, squares: Any, width: float, rules: Rules) -> Any:
    """Return the density, times the width, that each lane gives from a squared distance.

    The kernel is a polynomial that is close to a Gaussian, and several times as fast.
    """
    zero = lanes.splat(0.0)
    one = lanes.splat(1.0)
    unit = lanes.splat(1 / width)
    radii = lanes.multiply(_line(around, node, _RADII), unit)
    inverse = lanes.divide(one, lanes.add_product(one, radii, lanes.splat(rules.smear)))
    height = lanes.add_product(
        one, lanes.multiply(lanes.multiply(squares, unit), inverse), lanes.splat(-1 / 16)
    )
    height = lanes.where_less(lanes.splat(_LEAST_HEIGHT), height, height, zero)
    for _ in range(4):
        height = lanes.multiply(height, height)
    return lanes.multiply(lanes.multiply(_line(around, node, _SHARES), inverse), height)


@inline
def _measure(
    nodes: Records, network: Network, around: Around, rules: Rules, blur: float, site: Records, node: int
) -> None:
    entry = nodes[node]
    k = network.neighbors.shape[1]
    usual = 0.0
    for rank in range(k):
        usual += network.spans[node, rank]
    usual /= max(k, 1)
    site.width = rules.bandwidth * usual + 2 * blur + _TINY
    parts = _contributions(around, node, _line(around, node, _DISTANCES), site.width, rules)
    least = entry.share / (site.width + rules.smear * entry.square)  # A tiny share may vanish in a lane.
    site.density = max(lanes.total(parts) / site.width, least)
    site.peak = site.density
    site.peak_rows = site.density * kernel_area(site.width, entry.square, rules) * entry.exposure
    site.sure_peak = _sure(site.peak, site.peak_rows)

    # A small, tight cluster fills only part of a neighborhood. One row of it only gives its position.
    rows = max(n_rows(entry) - 1, 0.0)
    share = rows / entry.exposure
    scatter = 2 * entry.square * entry.share
    for rank in range(min(k, _PEAK_RANKS) + 1):
        if rank:
            other = nodes[network.neighbors[node, rank - 1]]
            share = share + other.share
            rows = rows + n_rows(other)
            scatter += other.share * network.spans[node, rank - 1]
        if share > 0:
            density = share / ((scatter / share + 2 * blur) * _PAIR_TO_KERNEL + 1e-6 * site.width)
            # The first test spares most of the exponentials, since exp(x) > 1 + x.
            may_be_surer = density > site.sure_peak * (1 + 3 / np.sqrt(max(rows, 1e-3)))
            if may_be_surer and _sure(density, rows) > site.sure_peak:
                site.peak = density
                site.peak_rows = rows
                site.sure_peak = _sure(density, rows)
                usual = min(usual, 8 * scatter / share)
    entry.reach = usual + blur


@inline
def _sure(density: float, rows: float) -> float:
    return density * np.exp(-3 / np.sqrt(max(rows, 1e-3)))


@inline
def _climb(
    nodes: Records, network: Network, around: Around, rules: Rules, blur: float, sites: Records, node: int
) -> int:
    """Return the nearest denser mutual neighbor, unless a valley lies on the way."""
    n_ranks = min(_CLIMB_RANKS, network.neighbors.shape[1])
    site = sites[node]
    n_searched = network.neighbors.shape[1] if blur > 0 else n_ranks
    for rank in range(n_searched):
        other = network.neighbors[node, rank]
        is_denser = sites[other].density > site.density or (
            sites[other].density == site.density and other < node
        )
        if is_denser and network.spans[node, rank] < blur:  # Too close for any valley to show.
            return other
        span = network.spans[node, rank]
        is_mutual = rank < n_ranks and span <= 1.0001 * network.spans[other, n_ranks - 1]
        if is_denser and is_mutual and span < _CLIMB_REACHES * max(nodes[node].reach, nodes[other].reach):
            level, area = link_density(nodes, network, around, rules, sites, node, other)
            evidence = valley_evidence(
                site.peak, site.peak_rows, level, area * nodes[node].exposure, rules.peak_depth
            )
            return other if evidence < rules.density_evidence else node
    return node


@inline
def kernel_area(width: float, square: float, rules: Rules) -> float:
    """Return the area whose rows give a count as noisy as the kernel's estimate."""
    return 2 * (width + rules.smear * square)


@routine
def link_density(
    nodes: Records, network: Network, around: Around, rules: Rules, sites: Records, one: int, other: int
) -> tuple[float, float]:
    """Return the least density at the ends and the middle of a link, and the area behind that figure."""
    squares = network.squares
    width = np.sqrt(sites[one].width * sites[other].width)
    quarter = squares[one, other] / 4
    zero = lanes.splat(0.0)
    half = lanes.splat(0.5)
    less = lanes.splat(-quarter)
    from_other = lanes.gather(squares, other * squares.shape[1], around.nodes[one])
    from_one = lanes.gather(squares, one * squares.shape[1], around.nodes[other])
    ours = lanes.add_product(less, lanes.add(from_other, _line(around, one, _DISTANCES)), half)
    theirs = lanes.add_product(less, lanes.add(from_one, _line(around, other, _DISTANCES)), half)
    ours = _contributions(around, one, lanes.where_less(ours, zero, zero, ours), width, rules)
    theirs = _contributions(around, other, lanes.where_less(theirs, zero, zero, theirs), width, rules)
    # The first end and its neighbors have been counted.
    farthest = lanes.splat((network.spans[one, -1] - nodes[one].square) * 1.00001)
    theirs = lanes.where_less(farthest, lanes.add(from_one, _line(around, other, _RADII)), theirs, zero)
    middle = lanes.total(lanes.add(ours, lanes.where_less(zero, from_one, theirs, zero))) / width
    lesser = min(sites[one].density, sites[other].density)
    area = kernel_area(width, (nodes[one].square + nodes[other].square) / 2, rules)
    return min(lesser, max(middle, 1e-9 * lesser)), max(area, quarter)


@routine
def valley_evidence(peak: float, peak_rows: float, level: float, exposed_area: float, depth: float) -> float:
    """Test whether a level lies more than a depth below a peak, as a ratio of two Poisson rates."""
    lowered = peak * np.exp(-depth)
    level_rows = level * exposed_area + 1e-300
    pooled = (peak_rows + level_rows) / (peak_rows / lowered + exposed_area)
    deviance = 2 * (peak_rows * np.log(lowered / pooled) + level_rows * np.log(level / pooled))
    return np.sqrt(max(deviance, 0.0)) * (1 if lowered > level else -1)
