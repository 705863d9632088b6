"""ClusTree's anytime insertion: descend while the budget lasts, and leave the rest to a later row."""

from typing import NamedTuple

import numpy as np

from driftnest.algorithms.clustree.tree import (
    FANOUT,
    HITCHHIKER,
    TRAVELER,
    Tree,
    add,
    closest_entry,
    merge_closest_pair,
    move,
    new_node,
    split,
    summarize,
)
from driftnest.kernels.arrays import Floats, Ints
from driftnest.kernels.jit import count, inline, kernel, routine
from driftnest.kernels.random import RandomState, uniform
from driftnest.kernels.scan import project

# A leaf entry that has faded below this weight is irrelevant, and a new row may replace it.
LEAST_WEIGHT = 0.5
# Instead of fading old weights, new ones grow. All are rescaled before the growth passes 2 ** this.
_MOST_GROWTH = 100.0


class Limits(NamedTuple):
    max_height: int
    budget: float  # The mean number of node visits for a row. Infinite if there is no limit.


@kernel
def learn_rows(
    tree: Tree,
    limits: Limits,
    start: int,
    rows: Floats,
    ages: Floats,
    weights: Floats,
    path: Ints,
    random: RandomState,
) -> int:
    """Learn rows until they end or the tree needs room. ``ages`` are half-lives since the row before."""
    for entry in range(4 * tree.state[0].n_nodes):
        project(tree.means[2 * entry], tree.origin, tree.gain, tree.centers[entry])
    index = start
    unapplied = 0.0
    while index < len(rows) and tree.state[0].n_nodes + limits.max_height < len(tree.sizes):
        unapplied += ages[index]
        if unapplied > _MOST_GROWTH:
            _fade(tree, unapplied)
            unapplied = 0.0
        growth = np.exp2(unapplied)
        if weights[index] > 0:
            tree.weights[TRAVELER] = weights[index] * growth
            for feature in range(rows.shape[1]):
                tree.means[TRAVELER, feature] = rows[index, feature]
                tree.variances[TRAVELER, feature] = 0.0
            project(rows[index], tree.origin, tree.gain, tree.centers[TRAVELER >> 1])
            # Rows arrive as a Poisson process, so each one's budget is exponential.
            visits = limits.budget * -np.log(1 - uniform(random)) if limits.budget < np.inf else np.inf
            insert(tree, limits.max_height, visits, LEAST_WEIGHT * growth, path)
        index += 1
    _fade(tree, unapplied)
    return index


@inline
def _fade(tree: Tree, half_lives: float) -> None:
    factor = np.exp2(-half_lives)
    for summary in range(8 * tree.state[0].n_nodes):
        weight = tree.weights[summary] * factor
        tree.weights[summary] = weight if weight > 1e-100 else 0.0


@inline
def insert(tree: Tree, max_height: int, visits: float, least_weight: float, path: Ints) -> None:
    traveler = count(TRAVELER)
    hitchhiker = count(HITCHHIKER)
    node = tree.state[0].root
    n_inner = tree.state[0].height - 1
    for depth in range(n_inner):
        entry = closest_entry(tree, node, traveler)
        visits -= 1
        if tree.weights[hitchhiker] > 0:
            hitchhiker_entry = closest_entry(tree, node, hitchhiker)
            add(tree, 2 * hitchhiker_entry, hitchhiker)
            if hitchhiker_entry != entry or visits <= 0:  # It can go no further with the row.
                add(tree, 2 * hitchhiker_entry + 1, hitchhiker)
                tree.weights[hitchhiker] = 0.0
        add(tree, 2 * entry, traveler)
        if visits <= 0:
            add(tree, 2 * entry + 1, traveler)
            return
        add(tree, hitchhiker, 2 * entry + 1)
        tree.weights[2 * entry + 1] = 0.0
        path[depth] = entry
        node = tree.children[entry]
    if tree.weights[hitchhiker] > 0 and _put_in_leaf(tree, node, hitchhiker, least_weight):
        merge_closest_pair(tree, node)
    if _put_in_leaf(tree, node, traveler, least_weight):
        can_split = n_inner + 1 < max_height
        for depth in range(n_inner):
            can_split = can_split or tree.sizes[path[depth] >> 2] < FANOUT
        if can_split and visits > 1:
            _split_upward(tree, node, path, n_inner)
        else:
            merge_closest_pair(tree, node)


@routine
def _put_in_leaf(tree: Tree, leaf: int, summary: int, least_weight: float) -> bool:
    """Add an entry, in place of an irrelevant one if there is any. Return whether the leaf overflows."""
    entry = 4 * leaf + tree.sizes[leaf]
    for other in range(4 * leaf, entry):
        if tree.weights[2 * other] < least_weight:
            entry = other
            least_weight = tree.weights[2 * other]
    tree.sizes[leaf] = max(tree.sizes[leaf], entry - 4 * leaf + 1)
    move(tree, 2 * entry, summary)
    return tree.sizes[leaf] > FANOUT


@inline
def _split_upward(tree: Tree, node: int, path: Ints, depth: int) -> None:
    while tree.sizes[node] > FANOUT:
        sibling = split(tree, node)
        if depth == 0:
            tree.state[0].root = new_node(tree)
            tree.state[0].height += 1
            tree.sizes[tree.state[0].root] = 1
            entry = 4 * tree.state[0].root
        else:
            depth -= 1
            entry = path[depth]
        parent = entry >> 2
        summarize(tree, entry, node)
        summarize(tree, 4 * parent + tree.sizes[parent], sibling)
        tree.sizes[parent] += 1
        node = parent
