"""Bring the micro-clusters back within their budget, and lay out the patches for the next window."""

import numpy as np

from driftnest.algorithms.autostream.memory import Memory, move_node, n_rows, with_capacity
from driftnest.algorithms.autostream.network import Network, find_root
from driftnest.kernels.arrays import Floats, Ints, Records, empty
from driftnest.kernels.jit import builder, count, routine
from driftnest.kernels.moments import blend_groups
from driftnest.kernels.sorting import sorted_order

_CANDIDATES = 3
_CROSSING_COST = 100.0


@builder
def thin(memory: Memory, network: Network, budget: int) -> tuple[Memory, Ints]:
    """Merge light, close pairs. Return the micro-clusters, and the new index of each old one."""
    n_nodes = len(memory.nodes)
    costs = empty(np.float64, n_nodes, 1)
    partners = empty(np.int64, n_nodes)
    new_indices = empty(np.int64, n_nodes)
    n_priced = 0
    if n_nodes > budget:
        _price_merges(memory.nodes, network.neighbors, network.spans, costs, partners)
        n_priced = n_nodes
    order = sorted_order(costs[:n_priced])
    names = empty(np.int64, n_nodes)
    n_kept = _thin(memory, network.neighbors, order, partners, budget, new_indices, names)
    return with_capacity(memory, n_kept), new_indices


@routine
def _price_merges(nodes: Records, neighbors: Ints, spans: Floats, costs: Floats, partners: Ints) -> None:
    total = 1e-300
    for node in nodes:
        total += node.n_new
    for node in range(len(nodes)):
        entry = nodes[node]
        costs[node, 0] = np.inf
        partners[node] = node
        # New rows count extra, or a seed in a calm region would be merged before it could grow.
        load = entry.share + 0.5 * entry.n_new / total
        for rank in range(min(_CANDIDATES, neighbors.shape[1])):
            other = nodes[neighbors[node, rank]]
            other_load = other.share + 0.5 * other.n_new / total
            cost = load * other_load / (load + other_load) * np.sqrt(spans[node, rank])
            if other.group != entry.group or (other.sparsity > 1) != (entry.sparsity > 1):
                cost *= _CROSSING_COST if other.group != entry.group else 2.0
            if cost < costs[node, 0]:
                partners[node] = neighbors[node, rank]
                costs[node, 0] = cost


@routine
def _thin(
    memory: Memory,
    neighbors: Ints,
    order: Ints,
    partners: Ints,
    budget: int,
    new_indices: Ints,
    names: Ints,
) -> int:
    nodes, means, variances = memory
    n_nodes = len(nodes)
    n_left = len(nodes)
    for node in range(n_nodes):
        new_indices[node] = node
        names[node] = 0
        nodes[node].patch = -1
    # At first each micro-cluster merges only once, since a merge makes its cost stale.
    for may_repeat in range(2):
        for node in order:
            if n_left <= budget:
                break
            kept = find_root(new_indices, node)
            gone = find_root(new_indices, partners[node])
            if kept == gone or (not may_repeat and names[kept] + names[gone]):
                continue
            if nodes[gone].share > nodes[kept].share:
                kept, gone = gone, kept
            entry = nodes[kept]
            other = nodes[gone]
            share = entry.share + other.share
            blend_groups(means[kept], variances[kept], means[gone], variances[gone], other.share / share)
            entry.exposure = (n_rows(entry) + n_rows(other)) / share
            entry.share = share
            new_indices[gone] = kept
            names[kept] = 1
            n_left -= 1

    n_kept = count(0)
    for node in range(n_nodes):
        new_indices[node] = find_root(new_indices, node)
        names[node] = n_kept
        n_kept += new_indices[node] == node
    for node in range(n_nodes):
        if new_indices[node] == node and nodes[node].patch < 0:
            nodes[node].patch = names[node]
            for other in neighbors[node]:
                if nodes[other].patch < 0 and nodes[other].group == nodes[node].group:
                    nodes[other].patch = names[node]
    for node in range(n_nodes):
        if new_indices[node] == node:
            move_node(nodes, means, variances, node, names[node])
        new_indices[node] = names[new_indices[node]]

    for node in range(n_nodes):
        names[node] = -1
    for node in range(n_kept):
        if names[nodes[node].group] < 0:
            names[nodes[node].group] = node
        nodes[node].group = names[nodes[node].group]
    return n_kept
