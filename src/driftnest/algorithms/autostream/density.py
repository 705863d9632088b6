"""Density on the network, and the basins that climb to its peaks.

Density is weight over a squared length, as if there were two dimensions. With the true exponent,
noise in the lengths would swamp everything beyond a few dimensions.
"""

import numpy as np

from driftnest.algorithms.autostream.memory import n_rows
from driftnest.algorithms.autostream.network import Network, find_root
from driftnest.algorithms.autostream.rules import Rules
from driftnest.kernels.arrays import Ints, Records
from driftnest.kernels.jit import count, inline, kernel, routine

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


def find_basins(nodes: Records, network: Network, rules: Rules, blur: float) -> tuple[Records, Ints, int]:
    """Return each micro-cluster's density and its basin, and the number of basins."""
    sites, (basins, parents) = np.empty(len(nodes), SITE), np.empty((2, len(nodes)), np.int64)
    return sites, basins, _find_basins(nodes, network, rules, blur, sites, parents, basins)


@kernel
def _find_basins(
    nodes: Records, network: Network, rules: Rules, blur: float, sites: Records, parents: Ints, basins: Ints
) -> int:
    for node in range(len(nodes)):
        _measure(nodes, network, rules, blur, sites[node], node)
    for node in range(len(nodes)):
        parents[node] = _climb(nodes, network, rules, blur, sites, node)
    n_basins = count(0)
    for node in range(len(nodes)):
        basins[node] = n_basins
        n_basins += parents[node] == node
    for node in range(len(nodes)):
        basins[node] = basins[find_root(parents, node)]
    return n_basins


@inline
def _contribution(node: Records, square: float, width: float, rules: Rules) -> float:
    """A polynomial that is close to a Gaussian kernel, and several times as fast."""
    inverse = 1 / (width + rules.smear * node.square)
    height = max(1 - square * inverse / 16, 0.0) ** 2
    height *= height
    height *= height
    return node.share * height * height * inverse


@inline
def _measure(nodes: Records, network: Network, rules: Rules, blur: float, site: Records, node: int) -> None:
    own, k = nodes[node], network.neighbors.shape[1]
    usual = 0.0
    for rank in range(k):
        usual += network.spans[node, rank] / k
    site.width = rules.bandwidth * usual + 2 * blur + _TINY
    site.density = _contribution(own, 0.0, site.width, rules)
    for other in network.neighbors[node]:
        site.density += _contribution(nodes[other], network.squares[node, other], site.width, rules)
    site.peak = site.density
    site.peak_rows = site.density * kernel_area(site.width, own.square, rules) * own.exposure
    site.sure_peak = _sure(site.peak, site.peak_rows)

    # A small, tight cluster fills only part of a neighborhood. One row of it merely marks the place.
    rows = max(n_rows(own) - 1, 0.0)
    share, scatter = rows / own.exposure, 2 * own.square * own.share
    for rank in range(min(k, _PEAK_RANKS) + 1):
        if rank:
            other = nodes[network.neighbors[node, rank - 1]]
            share, rows = share + other.share, rows + n_rows(other)
            scatter += other.share * network.spans[node, rank - 1]
        if share > 0:
            density = share / ((scatter / share + 2 * blur) * _PAIR_TO_KERNEL + 1e-6 * site.width)
            if density > site.sure_peak and _sure(density, rows) > site.sure_peak:
                site.peak, site.peak_rows, site.sure_peak = density, rows, _sure(density, rows)
                usual = min(usual, 8 * scatter / share)
    own.reach = usual + blur


@inline
def _sure(density: float, rows: float) -> float:
    return density * np.exp(-3 / np.sqrt(max(rows, 1e-3)))


@inline
def _climb(nodes: Records, network: Network, rules: Rules, blur: float, sites: Records, node: int) -> int:
    """Return the nearest denser mutual neighbor, unless a valley lies on the way."""
    n_ranks, own = min(_CLIMB_RANKS, network.neighbors.shape[1]), sites[node]
    for rank in range(network.neighbors.shape[1] if blur > 0 else n_ranks):
        other = network.neighbors[node, rank]
        is_denser = sites[other].density > own.density or (
            sites[other].density == own.density and other < node
        )
        if is_denser and network.spans[node, rank] < blur:  # Too close for any valley to show.
            return other
        span = network.spans[node, rank]
        is_mutual = rank < n_ranks and span <= 1.0001 * network.spans[other, n_ranks - 1]
        if is_denser and is_mutual and span < _CLIMB_REACHES * max(nodes[node].reach, nodes[other].reach):
            level, area = link_density(nodes, network, rules, sites, node, other)
            evidence = valley_evidence(
                own.peak, own.peak_rows, level, area * nodes[node].exposure, rules.peak_depth
            )
            return other if evidence < rules.density_evidence else node
    return node


@inline
def kernel_area(width: float, square: float, rules: Rules) -> float:
    """Return the area whose rows give a count as noisy as the kernel's estimate."""
    return 2 * (width + rules.smear * square)


@routine
def link_density(
    nodes: Records, network: Network, rules: Rules, sites: Records, one: int, other: int
) -> tuple[float, float]:
    """Return the least density at the ends and the middle of a link, and the area behind that figure."""
    squares, width = network.squares, np.sqrt(sites[one].width * sites[other].width)
    quarter = squares[one, other] / 4
    farthest = (network.spans[one, -1] - nodes[one].square) * 1.00001
    middle = _contribution(nodes[one], quarter, width, rules)
    for near in network.neighbors[one]:
        square = max((squares[one, near] + squares[other, near]) / 2 - quarter, 0.0)
        middle += _contribution(nodes[near], square, width, rules)
    # Those that are also neighbors of the first end count for nothing, which is faster than a branch.
    is_new = squares[one, other] + nodes[other].square > farthest
    middle += is_new * _contribution(nodes[other], quarter, width, rules)
    for near in network.neighbors[other]:
        is_new = (near != one) & (squares[one, near] + nodes[near].square > farthest)
        square = max((squares[one, near] + squares[other, near]) / 2 - quarter, 0.0)
        middle += is_new * _contribution(nodes[near], square, width, rules)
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
