"""Clusters as connected components. Only those that a change touched are worked out again."""

from driftnest.algorithms.cndenstream.graph import CANDIDATES, TOUCHED, Graph, next_link, other_end
from driftnest.kernels.fading import POTENTIAL, FadingSet, set_label
from driftnest.kernels.jit import count, inline, routine


@routine
def update_components(micro: FadingSet, graph: Graph) -> None:
    state = graph.state[0]
    first_stamp = state.stamp + 1
    for index in range(state.n_touched):
        node = graph.lists[TOUCHED, index]
        graph.nodes[node].is_touched = 0
        if micro.slots[node].kind == POTENTIAL and graph.nodes[node].component < first_stamp:
            _name_component(micro, graph, _flood(graph, node))
    state.n_touched = 0


@inline
def _flood(graph: Graph, seed: int) -> int:
    """Give a new number to all that is joined to a node. List those nodes, and return their count."""
    state = graph.state[0]
    members = graph.lists[CANDIDATES]
    state.stamp += 1
    graph.nodes[seed].component = state.stamp
    members[0] = seed
    n_done = 0
    n_members = 1
    while n_done < n_members:
        node = members[n_done]
        n_done += 1
        link = next_link(graph, node, count(-1))
        while link >= 0:
            if graph.links[link].joins:
                other = other_end(graph, node, link)
                if graph.nodes[other].component != state.stamp:
                    graph.nodes[other].component = state.stamp
                    members[n_members] = other
                    n_members += 1
            link = next_link(graph, node, link)
    return n_members


@inline
def _name_component(micro: FadingSet, graph: Graph, n_members: int) -> None:
    """Label the listed nodes with the id of the largest cluster among them, or with a new one.

    A node's home is its cluster at the last refresh. So a merge shows at once, and is undone at once
    if it was tentative. The parts of a split share their id until the next refresh.
    """
    state = graph.state[0]
    members = graph.lists[CANDIDATES]
    label = count(-1)
    label_weight = -1.0
    weight = 0.0
    for index in range(n_members):
        node = graph.nodes[members[index]]
        weight += micro.slots[members[index]].weight / micro.state[0].growth
        if node.home >= 0 and node.home_weight > label_weight:
            label = node.home
            label_weight = node.home_weight
    if weight < state.min_cluster_size:
        label = -1
    elif label < 0:
        label = state.next_id
        label_weight = 0.0
        state.next_id += 1
    for index in range(n_members):
        node = graph.nodes[members[index]]
        if node.home < 0:
            node.home = label
            node.home_weight = label_weight
        set_label(micro, members[index], label)
