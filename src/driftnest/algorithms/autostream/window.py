"""All of the view by density on one window, as one compiled call."""

from typing import NamedTuple

import numpy as np

from driftnest.algorithms.autostream.borders import survey
from driftnest.algorithms.autostream.density import find_basins
from driftnest.algorithms.autostream.forgetting import forget
from driftnest.algorithms.autostream.grouping import join_groups
from driftnest.algorithms.autostream.memory import (
    Memory,
    absorb,
    add_rows,
    build_index,
    choose_seeds,
    find_holders,
    normalize,
    renumber,
    with_capacity,
)
from driftnest.algorithms.autostream.network import Network, link, thinness
from driftnest.algorithms.autostream.noise import mark_noise
from driftnest.algorithms.autostream.rules import allow_for_thinness
from driftnest.algorithms.autostream.thinning import thin
from driftnest.kernels.arrays import Floats, Ints, Records, Singles, copied, copy_rows, empty, zeros
from driftnest.kernels.jit import builder, count, driver, routine, unchecked
from driftnest.kernels.random import RandomState
from driftnest.tracking.summary import Space

_FIRST_SEEDS = 0.8  # As a share of the budget.
_ROWS_FOR_A_SEED = 2
_FEWEST_SEEDS = 16
_SETTLED_WINDOWS = 4


class WindowPlan(NamedTuple):
    budget: int  # Of micro-clusters.
    blur: float
    least_rows: float  # Of a cluster.
    n_windows: float  # How much of a window the rows are.
    closes: bool
    is_check: bool  # Whether the groups are worked out again even if nothing has moved.


@unchecked
@driver
def learn_window(
    memory: Memory,
    rows: Floats,
    points: Singles,
    counts: Floats,
    space: Space,
    table: Records,
    plan: WindowPlan,
    random: RandomState,
) -> tuple[Memory, Ints, int]:
    """Return the micro-clusters with their groups as labels, each row's group, and the distances computed."""
    is_first = len(memory.nodes) == 0
    rules = table[0]
    if is_first:
        memory = _plant(memory, rows, points, space, plan.budget, random)
    holders, squares = find_holders(build_index(memory, space, rules.wide_penalty), points)
    has_moved = forget(memory.nodes, holders, counts, rules)
    chances = empty(np.float64, len(rows))
    limits = empty(np.float64, len(rows))
    renewal = 0.0 if is_first else rules.renewal * plan.budget
    _rate_rows(memory.nodes, holders, squares, counts, renewal, rules.novelty, plan.blur, chances, limits)
    if not (plan.is_check or has_moved) and _is_settled(memory.nodes, counts, limits):
        memory = with_capacity(memory, len(memory.nodes))
        _keep_groups(memory, rows, counts, holders, plan.n_windows, zeros(np.int64, len(memory.nodes)))
        return memory, holders, len(rows) * len(memory.nodes)
    seeds = choose_seeds(points, chances, limits, plan.budget, random)
    n_distances = len(rows) * (len(memory.nodes) + len(seeds))
    memory = absorb(memory, rows, points, counts, holders, squares, seeds, rules)
    n_distances += len(memory.nodes) ** 2
    memory, new_indices = thin(memory, _find_clusters(memory, space, copied(table), plan), plan.budget)
    renumber(holders, new_indices)
    _number_groups(memory.nodes, holders, zeros(np.int64, len(memory.nodes)))
    return memory, holders, n_distances


@builder
def _plant(
    memory: Memory, rows: Floats, points: Singles, space: Space, budget: int, random: RandomState
) -> Memory:
    """Start with empty micro-clusters at some of the first rows. One for each would show false gaps."""
    most = int(_FIRST_SEEDS * budget)
    certain = empty(np.float64, len(rows))
    for row in range(len(rows)):
        certain[row] = 1.0
    distinct = choose_seeds(points, certain, zeros(np.float64, len(rows)), _ROWS_FOR_A_SEED * most, random)
    memory = with_capacity(
        memory, min(len(distinct), most, max(len(distinct) // _ROWS_FOR_A_SEED, _FEWEST_SEEDS))
    )
    for node in range(len(memory.nodes)):
        copy_rows(rows, distinct[node], memory.means, node, 1)
    _start_nodes(memory.nodes, link(build_index(memory, space, 1.0)).spans)
    return memory


@routine
def _start_nodes(nodes: Records, spans: Floats) -> None:
    for node in range(len(nodes)):
        nodes[node].label = -1
        for rank in range(spans.shape[1]):
            nodes[node].reach += spans[node, rank] / spans.shape[1]


@routine
def _rate_rows(
    nodes: Records,
    holders: Ints,
    squares: Floats,
    counts: Floats,
    renewal: float,
    novelty: float,
    blur: float,
    chances: Floats,
    limits: Floats,
) -> None:
    """Write each row's chance to be a seed, and the squared limit of one that lies far from everything."""
    total = 0.0
    for row in range(len(counts)):
        total += counts[row]
    for row in range(len(counts)):
        holder = nodes[holders[row]]
        near = novelty * max(holder.reach, blur)
        chances[row] = renewal * total / len(counts) / (holder.exposure + total) if squares[row] > 0 else 0.0
        limits[row] = max(near, squares[row] / 9) if squares[row] > near else 0.0


@builder
def _find_clusters(memory: Memory, space: Space, table: Records, plan: WindowPlan) -> Network:
    rules = table[0]
    nodes = memory.nodes
    blur = plan.blur
    index = build_index(memory, space, 1.0)
    spreads = empty(np.float32, len(nodes), len(space.gain))
    network = link(index)
    _age_nodes(memory, space.gain, plan.n_windows, empty(np.int64, len(nodes)), spreads)
    # With few rows, small clusters would pass for curves. One feature is a curve for sure.
    if plan.closes or _n_varying(index.centers) == 1:
        allow_for_thinness(rules, thinness(network, blur))
    sites, around, basins, n_basins = find_basins(nodes, network, rules, blur)
    terrain = survey(nodes, index.centers, network, around, sites, basins, n_basins, rules, blur)
    join_groups(nodes, index.centers, spreads, network, sites, terrain, rules, blur)
    mark_noise(nodes, index.centers, network, sites, terrain, rules, blur, plan.least_rows)
    return network


@routine
def _age_nodes(memory: Memory, gain: Floats, n_windows: float, ids: Ints, spreads: Singles) -> None:
    """Age the micro-clusters, write their scaled variances, and renumber their labels from 0."""
    n_ids = count(0)
    for index in range(len(memory.nodes)):
        node = memory.nodes[index]
        position = count(0)
        node.calm += n_windows
        for feature in range(len(gain)):
            spreads[index, feature] = min(memory.variances[index, feature] * gain[feature] ** 2, 1e30)
        if node.label >= 0:
            ids[n_ids] = node.label
            while ids[position] != node.label:
                position += 1
            node.label = position
            n_ids = max(n_ids, position + 1)


@routine
def _n_varying(centers: Singles) -> int:
    n_varying = count(0)
    for feature in range(centers.shape[1]):
        for node in range(len(centers)):
            if centers[node, feature] != centers[0, feature]:
                n_varying += 1
                break
    return n_varying


@routine
def _is_settled(nodes: Records, counts: Floats, limits: Floats) -> bool:
    """Tell whether no row is far from everything, and the window is little beside what is remembered."""
    total = 0.0
    for row in range(len(counts)):
        if limits[row] > 0:
            return False
        total += counts[row]
    least = np.inf
    for node in nodes:
        least = min(least, node.exposure)
    return least > _SETTLED_WINDOWS * total


@routine
def _keep_groups(
    memory: Memory, rows: Floats, counts: Floats, holders: Ints, n_windows: float, numbers: Ints
) -> None:
    add_rows(memory, rows, counts, holders)
    normalize(memory.nodes)
    for node in memory.nodes:
        node.calm += n_windows
    _number_groups(memory.nodes, holders, numbers)


@routine
def _number_groups(nodes: Records, holders: Ints, numbers: Ints) -> None:
    """Label the groups from 0, by first appearance, and turn each row's holder into its label."""
    n_groups = count(0)
    for node in nodes:
        if node.sparsity <= 1 and not numbers[node.group]:
            n_groups += 1
            numbers[node.group] = n_groups
        node.label = numbers[node.group] - 1 if node.sparsity <= 1 else -1
    for row in range(len(holders)):
        holders[row] = nodes[holders[row]].label
