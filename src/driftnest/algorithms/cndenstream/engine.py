"""CNDenStream's state: the micro-clusters, and the network over them."""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from driftnest.algorithms.cndenstream.checks import check_graph
from driftnest.algorithms.cndenstream.graph import Graph, new_graph
from driftnest.algorithms.cndenstream.online import RELINK, learn_rows
from driftnest.algorithms.shared.fading_engine import FadingEngine
from driftnest.kernels.arrays import Floats, Ints, copied_into
from driftnest.kernels.fading import POTENTIAL
from driftnest.model.engine import Birth, Grouping, Refresh
from driftnest.storage.declare import Unsaved, rule_of, saved
from driftnest.tracking.ids import IdAllocator
from driftnest.tracking.summary import Summary


@saved
@dataclass(kw_only=True)
class NetworkEngine(FadingEngine):
    graph: Graph
    mutual: Unsaved[int]  # 0 if any link may join.
    max_link_length: Unsaved[float | None]

    def learn(
        self, rows: Floats, times: Floats, weights: Floats, labels: Ints, scores: Floats, ids: IdAllocator
    ) -> list[Birth]:
        """A component gets its id from the kernel, as soon as it is heavy enough."""
        self.graph.state["next_id"] = ids.next_id
        try:
            return super().learn(rows, times, weights, labels, scores, ids)
        finally:
            ids.skip_to(self.graph.state["next_id"].item())

    def refresh(self, refresh: Refresh) -> Grouping:
        ids = refresh.ids
        # The kernel must issue no ids during a refresh. The tracker gives ids to the clusters found then.
        self.graph.state["min_cluster_size"] = math.inf
        shown = None if refresh.window_number else self.current
        grouping = super().refresh(refresh)
        summary = grouping.summary
        early_ids: dict[int, int] = {}
        if ids.next_id > ids.first_new_id:
            homes = self.graph.nodes["home"][self._used()]
            if shown:  # The first window starts the network afresh.
                homes = shown.label(summary.means, refresh.space)
            is_early = (homes >= ids.first_new_id) & (summary.labels >= 0)
            for group, home in zip(summary.labels[is_early].tolist(), homes[is_early].tolist(), strict=True):
                if home not in early_ids.values():
                    early_ids.setdefault(group, home)
        return grouping._replace(early_ids=early_ids)

    def restored(self, state: dict[str, Any]) -> Self:
        graph = self._new_graph(len(state["graph"]["nodes"]))._replace(**state["graph"])
        return super().restored(state | {"graph": graph})

    def _learn_from(
        self, start: int, positions: Floats, times: Floats, weights: Floats, labels: Ints, scores: Floats
    ) -> int:
        return learn_rows(self.micro, self.graph, start, positions, times, weights, labels, scores)

    def _find_groups(self, used: Ints, summary: Summary) -> Ints:
        groups = _ranks(self.graph.nodes["component"][used])
        return np.where(self.micro.slots["kind"][used] == POTENTIAL, groups, -1)

    def _set_labels(self, labels: Ints) -> None:
        super()._set_labels(labels)
        used = self._used()
        groups = _ranks(labels)
        self.graph.nodes["home"][used] = labels
        self.graph.nodes["home_weight"][used] = np.bincount(groups, self.micro.slots["weight"][used])[groups]
        self.graph.state["min_cluster_size"] = self.min_cluster_size

    def _slots_replaced(self) -> None:
        self.graph = self._new_graph(len(self.micro.slots))._replace(state=self.graph.state.copy())
        self._distances_changed()

    def _with_room_for(self, capacity: int) -> dict[str, Any]:
        fields = super()._with_room_for(capacity)
        return fields | {"graph": copied_into(self._new_graph(len(fields["micro"].slots)), self.graph)}

    def _new_graph(self, capacity: int) -> Graph:
        return new_graph(capacity, len(self.micro.gain), len(self.graph.chosen))

    def _distances_changed(self) -> None:
        self.graph.state["mutual"] = self.mutual
        self.graph.state["longest"] = (
            self.max_link_length * self.epsilon if self.max_link_length else math.inf
        )
        none = np.empty(0)
        self._learn_from(RELINK, self.micro.means[:0], none, none, np.empty(0, np.int64), none)


rule_of(NetworkEngine)(check_graph)


def _ranks(values: Ints) -> Ints:
    """Give equal values one number below their count, in a tenth of the time of `np.unique`."""
    ordered = values.copy()
    ordered.sort()
    return ordered.searchsorted(values)
