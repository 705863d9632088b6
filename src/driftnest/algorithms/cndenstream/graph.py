"""The network: k outgoing links for each potential micro-cluster, which bounds its memory.

Link ``node * k + j`` is the node's j-th shortest. The links into a node form a linked list, so that
every step of the method stays local.
"""

import math
from typing import Annotated, NamedTuple

import numpy as np

from driftnest.kernels.arrays import Floats, Ints, Records, Singles
from driftnest.kernels.jit import inline, routine
from driftnest.storage.declare import Unsaved, saved
from driftnest.storage.kinds import DIMENSIONS, Array, Table, integer, real
from driftnest.storage.values import AMOUNT, BIT, COUNT, ID, INDEX, LABEL, WEIGHT

_ZERO = integer(0, 0)  # For scratch columns, which are 0 between rows.
STATE = Table(
    longest=real(0, math.inf),  # The longest link that may join two nodes.
    min_cluster_size=real(0, math.inf),  # The weight at which a component gets an id.
    k=COUNT,  # The outgoing links of each node.
    mutual=COUNT,  # A link joins only nodes within each other's nearest this many. 0 lets any link join.
    n_touched=_ZERO,  # The length of the TOUCHED list.
    stamp=COUNT,  # The last number given to a search or a component.
    next_id=ID,  # The id for the next new cluster.
)
NODE = Table(
    first_in=INDEX,  # The first of its incoming links.
    component=INDEX,  # The stamp of its component.
    home=LABEL,  # The id of the cluster that it last belonged to.
    seen=COUNT,  # The stamp of the last search that reached it.
    is_touched=_ZERO,  # Whether it is in the TOUCHED list.
    is_queued=_ZERO,  # Whether it is in the QUEUE list.
    home_weight=real(-1, WEIGHT.high),  # The weight of its home cluster.
)
LINK = Table(
    target=INDEX,  # The node that it points to, or -1 if it is unused.
    next_in=INDEX,  # The next link into the same target.
    joins=BIT,  # Whether it puts its two nodes in one component.
    length=AMOUNT,  # The scaled distance between them.
)
# The rows of `Graph.lists`.
TOUCHED = 0
QUEUE = 1
CANDIDATES = 2


@saved
class Graph(NamedTuple):
    state: Annotated[Records, Array(STATE, 1)]
    nodes: Annotated[Records, Array(NODE, "n")]
    links: Annotated[Records, Array(LINK, "links")]
    # Where each node lay at its last full search for neighbors.
    anchors: Annotated[Singles, Array(real(-1e16, 1e16, "<f4"), "n", DIMENSIONS)]
    lists: Unsaved[Ints]
    chosen: Unsaved[Ints]  # The k closest candidates so far, and their distances.
    chosen_lengths: Unsaved[Floats]


def new_graph(capacity: int, n_dimensions: int, k: int) -> Graph:
    state = np.zeros(1, STATE.dtype)
    nodes = np.zeros(capacity, NODE.dtype)
    links = np.zeros(capacity * k, LINK.dtype)
    state["k"] = k
    nodes["first_in"] = -1
    nodes["home"] = -1
    links["target"] = -1
    anchors = np.zeros((capacity, n_dimensions), np.float32)
    return Graph(
        state=state,
        nodes=nodes,
        links=links,
        anchors=anchors,
        lists=np.zeros((3, capacity), np.int64),
        chosen=np.zeros(k, np.int64),
        chosen_lengths=np.zeros(k),
    )


@inline
def next_link(graph: Graph, node: int, link: int) -> int:
    """Step through a node's links, out and then in. Start from -1; the end is -1 too."""
    k = graph.state[0].k
    if link >= 0 and not node * k <= link < (node + 1) * k:
        return graph.links[link].next_in
    link = node * k if link < 0 else link + 1
    if link < (node + 1) * k and graph.links[link].target >= 0:
        return link
    return graph.nodes[node].first_in


@inline
def other_end(graph: Graph, node: int, link: int) -> int:
    target = graph.links[link].target
    return link // graph.state[0].k if target == node else target


@inline
def touch(graph: Graph, node: int) -> None:
    """Note that this node's component must be worked out again."""
    if not graph.nodes[node].is_touched:
        graph.nodes[node].is_touched = 1
        graph.lists[TOUCHED, graph.state[0].n_touched] = node
        graph.state[0].n_touched += 1


@routine
def replace_links(graph: Graph, node: int, n_chosen: int) -> bool:
    """Link a node to the chosen candidates, and return whether its set of neighbors changed."""
    state = graph.state[0]
    links = graph.links
    first = node * state.k
    n_kept = 0
    n_old = 0
    for link in range(first, first + state.k):
        target = links[link].target
        if target < 0:
            break
        n_old += 1
        _unlist(graph, link)
        rank = _rank_among_chosen(graph, target, n_chosen)
        n_kept += rank >= 0
        if links[link].joins and (rank < 0 or graph.chosen_lengths[rank] > state.longest):
            touch(graph, node)
            touch(graph, target)
        back = _find_link(graph, target, node)
        if rank < 0 and back >= 0 and state.mutual:
            links[back].joins = 0
    for rank in range(state.k):
        entry = links[first + rank]
        entry.target = -1
        entry.joins = 0
        if rank < n_chosen:
            _add_link(graph, node, first + rank, graph.chosen[rank], graph.chosen_lengths[rank])
    return n_kept != n_old or n_kept != n_chosen


@inline
def _add_link(graph: Graph, node: int, link: int, target: int, length: float) -> None:
    state = graph.state[0]
    entry = graph.links[link]
    back = _find_link(graph, target, node)
    entry.target = target
    entry.length = length
    is_mutual = back >= 0 and max(link - node * state.k, back - target * state.k) < state.mutual
    entry.joins = length <= state.longest and (is_mutual or not state.mutual)
    entry.next_in = graph.nodes[target].first_in
    graph.nodes[target].first_in = link
    has_changed = entry.joins and graph.nodes[node].component != graph.nodes[target].component
    if back >= 0:
        has_changed = has_changed or (graph.links[back].joins and not entry.joins)
        graph.links[back].length = length
        graph.links[back].joins = entry.joins
    if has_changed:
        touch(graph, node)
        touch(graph, target)


@inline
def _unlist(graph: Graph, link: int) -> None:
    links = graph.links
    target = graph.nodes[graph.links[link].target]
    if target.first_in == link:
        target.first_in = links[link].next_in
        return
    before = target.first_in
    while links[before].next_in != link:
        before = links[before].next_in
    links[before].next_in = links[link].next_in


@inline
def _find_link(graph: Graph, node: int, target: int) -> int:
    k = graph.state[0].k
    for link in range(node * k, (node + 1) * k):
        if graph.links[link].target == target:
            return link
    return -1


@inline
def _rank_among_chosen(graph: Graph, node: int, n_chosen: int) -> int:
    for rank in range(n_chosen):
        if graph.chosen[rank] == node:
            return rank
    return -1


@inline
def offer(graph: Graph, n_chosen: int, node: int, length: float) -> int:
    """Keep a candidate if it is among the k closest, and return how many are chosen."""
    k = graph.state[0].k
    if n_chosen == k and length >= graph.chosen_lengths[k - 1]:
        return k
    rank = min(n_chosen, k - 1)
    while rank > 0 and graph.chosen_lengths[rank - 1] > length:
        graph.chosen[rank] = graph.chosen[rank - 1]
        graph.chosen_lengths[rank] = graph.chosen_lengths[rank - 1]
        rank -= 1
    graph.chosen[rank] = node
    graph.chosen_lengths[rank] = length
    return min(n_chosen + 1, k)
