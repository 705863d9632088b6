"""Insertion, rewiring and removal of nodes (section 4 of the paper)."""

import numpy as np

from driftnest.algorithms.cndenstream.graph import (
    CANDIDATES,
    QUEUE,
    Graph,
    next_link,
    offer,
    other_end,
    replace_links,
)
from driftnest.kernels.fading import POTENTIAL, FadingSet
from driftnest.kernels.jit import count, inline, routine
from driftnest.kernels.scan import fill_squares, squared_distance

# A node that has moved by this share of epsilon searches for neighbors again. A two-hop search
# never leaves a component, so without this, two clusters that drift together would stay apart.
MOVE_SHARE = 0.25


@routine
def link_to_nearest(micro: FadingSet, graph: Graph, node: int, leaving: int) -> bool:
    """Link a node to its k nearest nodes, but not one that is leaving. Return whether its links changed."""
    state = micro.state[0]
    fill_squares(micro.tiles, state.n_slots, micro.centers[node], micro.squares)
    state.n_distances += state.n_potential - 1
    n_chosen = count(0)
    for other in range(state.n_slots):
        if micro.slots[other].kind == POTENTIAL and other != node and other != leaving:
            n_chosen = offer(graph, n_chosen, other, np.sqrt(micro.squares[other]))
    for feature in range(micro.centers.shape[1]):
        graph.anchors[node, feature] = micro.centers[node, feature]
    return replace_links(graph, node, n_chosen)


@routine
def rewire(micro: FadingSet, graph: Graph, node: int, leaving: int) -> bool:
    """Swap a node's longest links for closer nodes within two hops, keeping its degree."""
    state = graph.state[0]
    candidates = graph.lists[CANDIDATES]
    state.stamp += 1
    graph.nodes[node].seen = state.stamp
    n_neighbors = _collect_neighbors(graph, node, count(0))
    n_candidates = n_neighbors
    for index in range(n_neighbors):
        n_candidates = _collect_neighbors(graph, candidates[index], n_candidates)
    micro.state[0].n_distances += n_candidates
    n_chosen = count(0)
    for index in range(n_candidates):
        other = candidates[index]
        if other != leaving:
            n_chosen = offer(
                graph, n_chosen, other, np.sqrt(squared_distance(micro.centers[node], micro.centers[other]))
            )
    if n_chosen < min(state.k, micro.state[0].n_potential - 1 - (leaving >= 0)):
        return link_to_nearest(micro, graph, node, leaving)
    return replace_links(graph, node, n_chosen)


@inline
def _collect_neighbors(graph: Graph, node: int, n_candidates: int) -> int:
    link = next_link(graph, node, count(-1))
    while link >= 0:
        other = other_end(graph, node, link)
        if graph.nodes[other].seen != graph.state[0].stamp:
            graph.nodes[other].seen = graph.state[0].stamp
            graph.lists[CANDIDATES, n_candidates] = other
            n_candidates += 1
        link = next_link(graph, node, link)
    return n_candidates


@inline
def has_moved(micro: FadingSet, graph: Graph, node: int) -> bool:
    return (
        squared_distance(micro.centers[node], graph.anchors[node])
        > (MOVE_SHARE * micro.state[0].epsilon) ** 2
    )


@routine
def insert(micro: FadingSet, graph: Graph, node: int) -> None:
    """Link a new or moved node. Its neighbors then rewire, and theirs too if their links change."""
    link_to_nearest(micro, graph, node, count(-1))
    queue = graph.lists[QUEUE]
    front = 0
    length = 0
    has_changed = True
    while True:
        link = next_link(graph, node, count(-1)) if has_changed else -1
        while link >= 0:
            other = other_end(graph, node, link)
            if not graph.nodes[other].is_queued:
                graph.nodes[other].is_queued = 1
                queue[(front + length) % len(queue)] = other
                length += 1
            link = next_link(graph, node, link)
        if not length:
            return
        node = queue[front]
        front = (front + 1) % len(queue)
        length = length - 1
        graph.nodes[node].is_queued = 0
        has_changed = rewire(micro, graph, node, count(-1))


@inline
def remove(micro: FadingSet, graph: Graph, node: int) -> None:
    """Let the nodes that link here rewire, while they can still hop through this one. Then unlink it."""
    while graph.nodes[node].first_in >= 0:
        rewire(micro, graph, graph.nodes[node].first_in // graph.state[0].k, node)
    replace_links(graph, node, count(0))
