"""CNDenStream's one step: DenStream's absorption, with the network kept current after every row."""

from driftnest.algorithms.cndenstream.components import update_components
from driftnest.algorithms.cndenstream.graph import Graph, touch
from driftnest.algorithms.cndenstream.wiring import has_moved, insert, link_to_nearest, remove
from driftnest.kernels.arrays import Floats, Ints
from driftnest.kernels.fading import (
    POTENTIAL,
    FadingSet,
    absorb,
    has_faded,
    is_prune_due,
    label_row,
    needs_room,
    pass_time,
    release,
    settle_weights,
)
from driftnest.kernels.jit import count, inline, kernel, routine, unchecked

# As a start row, this asks for every link to be found afresh. One entry point compiles the network once.
RELINK = -1


@unchecked
@kernel
def learn_rows(
    micro: FadingSet,
    graph: Graph,
    start: int,
    rows: Floats,
    times: Floats,
    weights: Floats,
    labels: Ints,
    scores: Floats,
) -> int:
    if start == RELINK:
        _relink(micro, graph)
    for index in range(max(start, 0), len(rows)):
        if needs_room(micro):
            return index
        if pass_time(micro, times[index]):
            prune(micro, graph)
        labels[index], scores[index] = label_row(micro, rows[index])
        if weights[index] > 0:
            node, is_promoted = absorb(micro, rows[index], weights[index])
            if micro.slots[node].kind == POTENTIAL:
                if is_promoted:
                    graph.nodes[node].home = -1
                    graph.nodes[node].component = -1
                if is_promoted or has_moved(micro, graph, node):
                    insert(micro, graph, node)
                if micro.slots[node].label < 0:  # Its component may now be heavy enough.
                    touch(graph, node)
                if graph.state[0].n_touched:
                    update_components(micro, graph)
        if is_prune_due(micro):
            prune(micro, graph)
    return len(rows)


@routine
def prune(micro: FadingSet, graph: Graph) -> None:
    settle_weights(micro)
    for node in range(micro.state[0].n_slots):
        if has_faded(micro, node):
            remove(micro, graph, node)
            release(micro, node)
    update_components(micro, graph)


@inline
def _relink(micro: FadingSet, graph: Graph) -> None:
    for node in range(micro.state[0].n_slots):
        if micro.slots[node].kind == POTENTIAL:
            link_to_nearest(micro, graph, node, count(-1))
            touch(graph, node)
    update_components(micro, graph)
