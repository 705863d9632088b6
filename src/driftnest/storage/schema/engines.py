"""What each method has learned. All else in an engine follows from the settings, or from these fields.

Kernels do not check bounds, so the rules here cover every index that one of them follows.
"""

import math
from typing import Any

import numpy as np

from driftnest.storage.declare import schema_of
from driftnest.storage.kinds import DIMENSIONS, Array, Map, Maybe, Record, integer, real, require
from driftnest.storage.values import (
    AMOUNT,
    ANY_REAL,
    COUNT,
    ID,
    LABEL,
    MOMENTS,
    PLACE,
    POSITION,
    POSITIVE,
    TEXT,
    TIME,
    WEIGHT,
)
from driftnest.tracking.summary import Space, Summary

_INDEX = integer(-1)
_BIT = integer(0, 1)
_ZERO = integer(0, 0)
_BOUNDLESS = real(0, math.inf)
_RUNG = 2000

ENGINE = Record(epsilon=_BOUNDLESS, n_distances=COUNT, advice=TEXT)
SNAPSHOT = ENGINE.extended(summary=Maybe(schema_of(Summary)), space=Maybe(schema_of(Space)))
EPSILON_SEARCH = Record(
    unit=AMOUNT,
    scores=Map(integer(-_RUNG, _RUNG), real()),
    rung=real(-_RUNG, _RUNG),
    checked_window=COUNT,
    checked_spread=_BOUNDLESS,
    wait=COUNT,
    breadth=AMOUNT,
)


def _searches_if_asked(engine: Any, settings: Any) -> None:
    require((engine.search is not None) == (settings["epsilon"] == "auto"), "epsilon has the wrong source")
    require(
        not engine.search or bool(engine.search.unit) == bool(engine.search.breadth), "a radius has no unit"
    )


def _is_past(time: float, settings: Any) -> None:
    require(time <= max(settings["last_row_time"], 0), "a time lies in the future")


ACSC = SNAPSHOT.extended(search=Maybe(EPSILON_SEARCH)).rule(_searches_if_asked)

# AutoStream.

_NODE = {"share": real(0, 1.001), "exposure": WEIGHT, "calm": real(0, 1e19), "square": real(0, 1e30)}
_NODE |= dict.fromkeys(("reach", "footprint", "sparsity", "n_new"), WEIGHT)
MEMORY = Record(nodes=Array(_NODE | {"label": LABEL, "group": COUNT, "patch": COUNT}, "n"), **MOMENTS)

_READING = real(-1e120, 1e120)
_SQUARE = real(1e-200, 1e250)
CHANNELS = Record(
    origin=POSITION,
    axes=Array(real(-1e110, 1e110), DIMENSIONS, "axes"),
    lows=POSITION,
    highs=POSITION,
    mean=Array(_READING, "channels"),
    deviation=Array(real(0, _READING.high), "channels"),
    floors=Array(_SQUARE, "channels"),
    n_rows=real(1, 1e7),
)
_REGIME = {"rows": real(1, 1e19), "doubt": real(0, 1e9), "entered": COUNT, "weight": WEIGHT}
_PROGRESS = dict.fromkeys(("n_rows", "n_learned", "first", "current"), COUNT) | {"peak": real(0, 1)}
_RING_ROWS = 64
REGIMES = Record(
    channels=CHANNELS,
    entries=Array(_REGIME | {"absence": real(0, 1e19), "label": LABEL}, "n"),
    moments=Array(real(_READING.low, _SQUARE.high), "n", 2, "channels"),
    recent=Record(
        progress=Array(_PROGRESS, 1),
        readings=Array(_READING, _RING_ROWS, "channels"),
        is_counted=Array(integer(0, 1, "|u1"), _RING_ROWS),
        sums=Array(real(0, 1e9, "<f4"), 2, "padded"),
        path=Array(integer(-1, 2**31, "<i4"), "path"),
    ),
    **MOMENTS,
)
EXCURSIONS = Record(
    cores=Array(real(_READING.low, _SQUARE.high), "cores", 2, DIMENSIONS),
    moments=Array(real(_READING.low, _SQUARE.high), "n", 2, DIMENSIONS),
    labels=Array(ID, "n"),
    weights=Array(WEIGHT, "n"),
    dependence=real(0, 1),
    usual=LABEL,
)
AUTOSTREAM = ENGINE.extended(
    memory=MEMORY,
    space=schema_of(Space),
    time=TIME,
    unit=POSITIVE,
    blur=real(0, 1e40),
    budget=COUNT,
    order=Array(real(-1e9, 1e9), 3),
    regimes=Maybe(REGIMES),
    mixing=real(0, 1),
    regime_time=TIME,
)


@EXCURSIONS.rule
def _are_gaussians(excursions: Any, settings: Any) -> None:
    for moments in excursions.cores, excursions.moments:
        require((moments[:, 1] > 0).all() and (moments[:, 0] <= PLACE.high).all(), "a moment is out of range")


@REGIMES.rule
def _channels_agree(regimes: Any, settings: Any) -> None:
    channels = regimes.channels
    moments = regimes.moments
    recent = regimes.recent
    sizes = {sum(channels.axes.shape), len(channels.mean), moments.shape[2], recent.readings.shape[1]}
    require(
        len(sizes) == 1 and recent.sums.shape[1] == -(-min(sizes) // 16) * 16, "the arrays differ in size"
    )
    require(not recent.sums[:, min(sizes) :].any(), "a channel is out of range")
    require((channels.lows <= channels.highs).all() and (moments[:, 1] >= 0).all(), "a width is negative")
    require((np.abs(moments[:, 0]) <= _READING.high).all(), "a mean is out of range")
    n_rows, n_learned, first, current, _ = recent.progress[0].tolist()
    require(max(current, recent.path.max(initial=0)) < len(moments), "a regime is missing")
    require(0 <= n_rows - first <= len(recent.path), "the path is too short")
    require(n_learned >= max(first, n_rows - _RING_ROWS + 8), "a row that waits is gone")
    require(n_rows - first >= settings["n_open"], "an open row has no regime")
    ids = regimes.entries["label"][regimes.entries["label"] >= 0].tolist()
    require(len(set(ids)) == len(ids), "an id is astray")


@AUTOSTREAM.rule
def _the_views_are_whole(engine: Any, settings: Any) -> None:
    _is_past(max(engine.time, engine.regime_time), settings)
    require(engine.order[2] >= 0, "a count is negative")
    is_empty = not len(engine.memory.nodes)
    require(20 * (not is_empty) <= engine.budget <= 3000, "the budget is wrong")
    highest = engine.regimes.entries["label"].max() if engine.regimes else -1
    require(highest < settings["next_id"], "an id was never issued")


@MEMORY.rule
def _nodes_name_nodes(memory: Any, settings: Any) -> None:
    nodes = memory.nodes
    require((np.maximum(nodes["group"], nodes["patch"]) < len(nodes)).all(), "a group is out of range")
    require(not len(nodes) or abs(nodes["share"].sum() - 1) < 1e-6, "the shares make no whole")


# DenStream and CNDenStream.

_FADING_STATE = {"epsilon": AMOUNT, "least_weight": AMOUNT, "fade_rate": _BOUNDLESS, "time": TIME}
_FADING_STATE |= {"growth": real(1, 4), "unpruned": real(0, 1), "step": _BOUNDLESS, "step_growth": real(1, 2)}
_FADING_STATE |= dict.fromkeys(
    ("limit", "n_slots", "n_used", "n_potential", "n_distances", "n_refused"), COUNT
)
_FADING_SLOT = {
    "weight": WEIGHT,
    "square": _BOUNDLESS,
    "age": ANY_REAL,
    "kind": integer(0, 2),
    "label": LABEL,
}
FADING_SET = Record(
    state=Array(_FADING_STATE, 1), slots=Array(_FADING_SLOT, "n"), **schema_of(Space).fields, **MOMENTS
)
DENSTREAM = ENGINE.extended(search=Maybe(EPSILON_SEARCH), micro=FADING_SET).rule(_searches_if_asked)

_GRAPH_STATE = {"longest": _BOUNDLESS, "min_cluster_size": _BOUNDLESS, "k": COUNT, "mutual": COUNT}
_GRAPH_NODE = {"first_in": _INDEX, "component": _INDEX, "home": LABEL, "seen": COUNT}
GRAPH = Record(
    state=Array(_GRAPH_STATE | {"n_touched": _ZERO, "stamp": COUNT, "next_id": ID}, 1),
    nodes=Array(
        _GRAPH_NODE | {"is_touched": _ZERO, "is_queued": _ZERO, "home_weight": real(-1, WEIGHT.high)}, "n"
    ),
    links=Array({"target": _INDEX, "next_in": _INDEX, "joins": _BIT, "length": AMOUNT}, "links"),
    anchors=Array(real(-1e16, 1e16, "<f4"), "n", DIMENSIONS),
)
CNDENSTREAM = DENSTREAM.extended(graph=GRAPH)


@FADING_SET.rule
def _slots_are_counted(micro: Any, settings: Any) -> None:
    """A kind is 0 for a free slot, 1 for an outlier, and 2 for a potential micro-cluster."""
    state = micro.state[0]
    kinds = micro.slots["kind"]
    _is_past(state["time"], settings)
    require(len(kinds) and len(kinds) % 16 == 0 and state["n_slots"] <= len(kinds), "the slots are too few")
    require(not kinds[state["n_slots"] :].any(), "a slot in use lies past the end")
    require(
        (state["n_used"], state["n_potential"]) == ((kinds > 0).sum(), (kinds == 2).sum()), "a count is wrong"
    )
    require(state["limit"] == settings["max_micro_clusters"] or not state["limit"], "the limit is wrong")
    require(
        state["n_used"] <= state["limit"] and state["n_potential"] < max(state["limit"], 1), "over the limit"
    )


@CNDENSTREAM.rule
def _links_are_listed(engine: Any, settings: Any) -> None:
    graph = engine.graph
    k = settings["n_neighbors"]
    is_node = engine.micro.slots["kind"] == 2
    nodes = graph.nodes
    state = graph.state[0]
    targets = graph.links["target"]
    require(
        (state["k"], len(nodes), len(targets)) == (k, len(is_node), k * len(is_node)),
        "the graph's size is wrong",
    )
    require(
        max(nodes["seen"].max(), nodes["component"].max()) <= state["stamp"], "a stamp lies in the future"
    )
    links = np.flatnonzero(targets >= 0)
    is_used = (targets >= 0).reshape(-1, k)
    require(
        targets.max() < len(nodes) and (is_used[:, :-1] >= is_used[:, 1:]).all(), "a link is out of place"
    )
    owners = links // k
    ends = targets[links]
    require((is_node[owners] & is_node[ends] & (owners != ends)).all(), "a link has no two nodes")
    require(len(np.unique(owners * len(nodes) + ends)) == len(links), "a link is repeated")
    unlisted = dict(zip(links.tolist(), ends.tolist(), strict=True))
    following = graph.links["next_in"].tolist()
    for node, link in enumerate(nodes["first_in"].tolist()):
        while link >= 0:
            require(unlisted.pop(link, None) == node, "a list of links is broken")
            link = following[link]
    require(not unlisted, "a link is in no list")


# CluStream and ClusTree.

_TWO_STEPS = SNAPSHOT.extended(last_k=integer(0, 10_000), time=TIME)
_TWO_STEPS.rule(lambda engine, settings: _is_past(engine.time, settings))
_TIMED_SLOT = {"weight": WEIGHT, "square": _BOUNDLESS, "time": real(), "time_variance": _BOUNDLESS}
_TIMED_SLOT |= {"last_time": real(), "gap": real(-1), "n_rows": COUNT}
TIMED_SET = Record(slots=Array(_TIMED_SLOT, "n"), **MOMENTS)
CLUSTREAM = _TWO_STEPS.extended(micro=TIMED_SET, n_used=COUNT)

TREE = Record(
    state=Array(dict.fromkeys(("root", "height", "n_nodes", "n_distances"), COUNT), 1),
    sizes=Array(integer(0, 3), "nodes"),
    children=Array(_INDEX, "entries"),
    weights=Array(WEIGHT, "n"),
    **MOMENTS,
)
CLUSTREE = _TWO_STEPS.extended(tree=TREE)


@CLUSTREAM.rule
def _slots_fit(engine: Any, settings: Any) -> None:
    slots = engine.micro.slots
    require(engine.n_used <= len(slots) == settings["max_micro_clusters"], "the number of slots is wrong")
    require(slots["weight"][: engine.n_used].all(), "a slot in use is empty")


@TREE.rule
def _is_a_balanced_tree(tree: Any, settings: Any) -> None:
    """Each node has four entries, each entry has two summaries, and node 0 is scratch."""
    root, height, n_nodes, _ = tree.state[0].tolist()
    require(8 * len(tree.sizes) == 2 * len(tree.children) == len(tree.weights), "the arrays differ in size")
    require(n_nodes <= len(tree.sizes) and 1 <= height <= settings["max_height"], "the tree is too large")
    level = np.array([root])
    unreached = set(range(1, n_nodes))
    for depth in range(height):
        nodes = set(level.tolist())
        require(len(nodes) == len(level) and nodes <= unreached, "a child is out of range")
        require(tree.sizes[level].all() or depth == height - 1, "an inner node is empty")
        unreached -= nodes
        level = tree.children.reshape(-1, 4)[level][np.arange(4) < tree.sizes[level, None]]
    require(not unreached and not tree.sizes[n_nodes:].any(), "a node is outside the tree")
