"""Check a saved network. Kernels check no bounds, so this covers every index that they follow."""

from typing import Any

import numpy as np

from driftnest.kernels.fading import POTENTIAL
from driftnest.storage.kinds import require


def check_graph(engine: Any, settings: Any) -> None:
    graph = engine.graph
    k = settings["n_neighbors"]
    is_node = engine.micro.slots["kind"] == POTENTIAL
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
