"""What DenStream and CNDenStream share: fading micro-clusters, learned row by row."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from driftnest.algorithms.shared.checks import check_epsilon_search
from driftnest.algorithms.shared.epsilon import EpsilonSearch, advise_on_epsilon
from driftnest.kernels import fading
from driftnest.kernels.arrays import Floats, Ints, copied_into
from driftnest.kernels.dbscan import dense_neighborhoods
from driftnest.kernels.fading import OUTLIER, POTENTIAL, FadingSet
from driftnest.kernels.moments import group_moments, number_heavy_groups
from driftnest.kernels.scan import project_rows
from driftnest.model.copying import copied
from driftnest.model.engine import Birth, Engine, Grouping, Refresh
from driftnest.storage.declare import Unsaved, rule_of, saved
from driftnest.tracking.identities import renumbered
from driftnest.tracking.ids import IdAllocator
from driftnest.tracking.summary import Space, Summary

# The first pass compares all pairs, so it takes this many rows at most. The rest are learned one by one.
FIRST_PASS_ROWS = 2000
_FIRST_CAPACITY = 32


@saved
@dataclass(kw_only=True)
class FadingEngine(Engine):
    learns_row_by_row: ClassVar[bool] = True
    # Epsilon as a share of the dendrogram's cut height. Micro-clusters join at twice their radius.
    share_of_height: ClassVar[float] = 0.46

    least_weight: Unsaved[float]  # Of a potential micro-cluster: beta times mu.
    min_cluster_size: Unsaved[float]
    max_micro_clusters: Unsaved[int]
    seed: Unsaved[int]
    search: EpsilonSearch | None
    micro: FadingSet

    @abstractmethod
    def _learn_from(
        self, start: int, positions: Floats, times: Floats, weights: Floats, labels: Ints, scores: Floats
    ) -> int:
        """Learn rows until they end or the set needs room, and return the index reached."""

    @abstractmethod
    def _find_groups(self, used: Ints, summary: Summary) -> Ints:
        """Return a group, or -1, for each of these slots. Groups are below the number of slots given."""

    def _slots_replaced(self) -> None:
        """Called when the set of micro-clusters has been replaced."""

    def _distances_changed(self) -> None:
        """Called when the scale or epsilon has changed."""

    def learn(
        self, rows: Floats, times: Floats, weights: Floats, labels: Ints, scores: Floats, ids: IdAllocator
    ) -> list[Birth]:
        self._learn_all(rows, times, weights, labels, scores)
        return []

    def _learn_all(
        self, positions: Floats, times: Floats, weights: Floats, labels: Ints, scores: Floats
    ) -> None:
        done = self._learn_from(0, positions, times, weights, labels, scores)
        while done < len(positions):
            capacity = min(2 * len(self.micro.slots), self.max_micro_clusters)
            vars(self).update(self._with_room_for(capacity))  # One step, so Ctrl-C cannot split it.
            done = self._learn_from(done, positions, times, weights, labels, scores)

    def predict(self, positions: Floats, labels: Ints, scores: Floats) -> None:
        micro = self.micro
        point = np.empty_like(micro.point)
        fading.predict_rows(
            micro.state,
            micro.slots,
            micro.origin,
            micro.gain,
            micro.tiles,
            micro.bars,
            positions,
            labels,
            scores,
            point,
        )

    def refresh(self, refresh: Refresh) -> Grouping:
        if self.search:
            height = self.search.update(
                refresh.positions, refresh.space, self.seed, refresh.window_number, refresh.closes
            )
            self.epsilon = self.share_of_height * height
        if refresh.window_number:
            self._follow(refresh)
        else:
            self._first_pass(refresh)
        if self.micro.state["n_refused"][0]:
            self.advice = (
                f"The cap on micro-clusters was reached: {self.max_micro_clusters:,} are too few at "
                f"epsilon={self.epsilon:.3g}. Raise max_micro_clusters or epsilon, or lower half_life."
            )
        self.n_distances += int(self.micro.state["n_distances"][0])
        self.micro.state["n_distances"] = 0
        used, summary = self._summary()
        groups = number_heavy_groups(self._find_groups(used, summary), summary.weights, self.min_cluster_size)
        summary = summary._replace(labels=groups[:-1])
        return Grouping(summary, summary.label(refresh.positions[-refresh.n_new :], refresh.space))

    def adopt(self, summary: Summary, space: Space) -> None:
        self._set_labels(summary.labels)

    def relabel(self, new_ids: dict[int, int]) -> None:
        self._set_labels(renumbered(self.micro.slots["label"][self._used()], new_ids))

    @property
    def current(self) -> Summary:
        return self._summary()[1]

    def __copy__(self) -> Self:
        return copied(self)

    def restored(self, state: dict[str, Any]) -> Self:
        stored = state["micro"]
        micro = fading.new_fading_set(len(stored["slots"]), stored["origin"], stored["gain"])
        micro = micro._replace(**stored | {"slots": stored["slots"].copy()})
        fading.rebuild(micro)
        micro.slots[:] = stored["slots"]  # Radii that are worked out afresh round differently.
        return super().restored(state | {"micro": micro})

    def _with_room_for(self, capacity: int) -> dict[str, Any]:
        """Return the fields that a rise in capacity replaces."""
        larger = fading.new_fading_set(capacity, self.micro.origin, self.micro.gain)
        return {"micro": copied_into(larger, self.micro)}

    def _set_labels(self, labels: Ints) -> None:
        self.micro.slots["label"][self._used()] = labels
        fading.rebuild(self.micro)

    def _used(self) -> Ints:
        return self.micro.slots["kind"].nonzero()[0]  # FREE is 0.

    def _summary(self) -> tuple[Ints, Summary]:
        """Return the slots in use, and their summary."""
        n_used = self.micro.state["n_used"][0]
        shape = (n_used, len(self.micro.gain))
        used = np.empty(n_used, np.int64)
        labels = np.empty(n_used, np.int64)
        values = np.empty((3, n_used))
        means = np.empty(shape)
        variances = np.empty(shape)
        fading.copy_used(self.micro, used, labels, values, means, variances)
        weights, radii, reach = values
        return used, Summary(weights, means, variances, radii, reach, labels)

    def _follow(self, refresh: Refresh) -> None:
        """Apply the latest scale, epsilon and fade rate."""
        state = self.micro.state[0]
        has_changed = state["epsilon"] != self.epsilon or (self.micro.gain != refresh.space.gain).any()
        state["epsilon"] = self.epsilon
        state["fade_rate"] = refresh.fade_rate
        self.micro.origin[:] = refresh.space.origin
        self.micro.gain[:] = refresh.space.gain
        fading.rebuild(self.micro)
        if has_changed:
            self._distances_changed()

    def _restart(self, space: Space, capacity: int, time: float, fade_rate: float) -> None:
        self.micro = fading.new_fading_set(
            min(max(capacity, _FIRST_CAPACITY), self.max_micro_clusters), *space
        )
        state = self.micro.state[0]
        state["epsilon"] = self.epsilon
        state["least_weight"] = self.least_weight
        state["limit"] = self.max_micro_clusters
        state["time"] = time
        state["fade_rate"] = fade_rate

    def _first_pass(self, refresh: Refresh) -> None:
        """Start from the dense neighborhoods of the first rows. The other rows become outliers."""
        positions = refresh.positions[:FIRST_PASS_ROWS]
        times = refresh.times[:FIRST_PASS_ROWS]
        weights = refresh.weights[:FIRST_PASS_ROWS] * np.exp2((times - times[-1]) * refresh.fade_rate)
        positions = positions[weights > 0]
        weights = weights[weights > 0]
        points = project_rows(positions, *refresh.space)
        holders, self.n_distances = dense_neighborhoods(points, weights, self.epsilon, self.least_weight)
        n_dense = int(holders.max(initial=-1)) + 1
        is_alone = holders < 0
        holders[is_alone] = n_dense + np.arange(is_alone.sum())[::-1]  # The newest first, in case of a cap.
        totals, means, variances = group_moments(positions, weights, holders, n_dense + int(is_alone.sum()))

        count = min(len(totals), self.max_micro_clusters)
        self._restart(refresh.space, count, times[-1], refresh.fade_rate)
        slots = self.micro.slots[:count]
        n_potential = min(n_dense, fading.most_potential(self.max_micro_clusters))
        slots["weight"] = totals[:count]
        slots["label"] = -1
        slots["kind"] = np.where(np.arange(count) < n_potential, POTENTIAL, OUTLIER)
        self.micro.means[:count] = means[:count]
        self.micro.variances[:count] = variances[:count]
        self.micro.state["n_slots"] = count
        self.micro.state["n_refused"] = len(totals) - count
        fading.rebuild(self.micro)
        self._slots_replaced()
        rest = slice(FIRST_PASS_ROWS, None)
        self._learn_unlabeled(refresh.positions[rest], refresh.times[rest], refresh.weights[rest])
        if refresh.closes and not self.search:
            self.advice = advise_on_epsilon(
                self.epsilon,
                positions,
                refresh.space,
                is_alone.sum() / max(len(points), 1),
                self.share_of_height,
            )

    def _learn_unlabeled(self, positions: Floats, times: Floats, weights: Floats) -> None:
        self._learn_all(positions, times, weights, np.empty(len(times), np.int64), np.empty(len(times)))


rule_of(FadingEngine)(check_epsilon_search)
