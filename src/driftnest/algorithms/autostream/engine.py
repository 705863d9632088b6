"""AutoStream's two views of a stream, and the choice between them.

The view by order finds states that follow each other. The view by density takes over where the rows of
several sources are mixed.
"""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from driftnest.algorithms.autostream.landscape import Landscape
from driftnest.algorithms.autostream.regimes.channels import Channels
from driftnest.algorithms.autostream.regimes.filter import Recent
from driftnest.algorithms.autostream.regimes.memory import Regimes
from driftnest.algorithms.autostream.regimes.rules import RegimeRules
from driftnest.algorithms.shared.order import measure_order, order_scores
from driftnest.kernels.arrays import Floats, Ints
from driftnest.kernels.moments import scaled_radii
from driftnest.kernels.scan import project_rows
from driftnest.model.engine import Birth, Refresh
from driftnest.storage.schema import engines
from driftnest.tracking.matching import Identities, inherited
from driftnest.tracking.summary import Space, Summary
from driftnest.tracking.tracker import renumbered

_SLOW, _DEPENDENT = 0.2, 0.3  # Scores of the sign test, from 0 for independent rows to 1.
_ORDER_MEMORY = 30_000  # Rows.
_CROWD = 10  # With this many clusters in a window, the visits to each are too brief for the filter.
_PRESENT_WINDOWS, _LASTING_ROWS = 2, 50  # A regime of so many rows is current until it has been away so long.


@dataclass(kw_only=True)
class TwoViews(Landscape):
    schema = engines.AUTOSTREAM
    uses_grain = is_prompt = True

    regime_rules: RegimeRules
    window_size: int
    muting: Floats
    order: Floats = field(default_factory=lambda: np.zeros(3))
    regimes: Regimes | None = None  # Only while they give the labels.
    regime_time: float = 0.0
    next_id: int = 0
    first_new_id: int = 0  # Those from here on have been issued since the last refresh.
    # From a refresh, until its ids are adopted.
    absorbed: dict[int, int] = field(default_factory=dict)
    early: dict[int, int] = field(default_factory=dict)

    @property
    def has_strays(self) -> bool:
        return not self.regimes and len(self.memory.nodes) > 0

    @property
    def may_issue_id(self) -> bool:
        return bool(
            self.regimes and self.regimes.recent.progress[0]["peak"] > 1 - 2 / self.regime_rules.fewest_rows
        )

    def refresh(self, refresh: Refresh) -> tuple[Summary, Ints]:
        rows, times, weights = (array[-refresh.n_new :] for array in refresh[:3])
        if is_first := not refresh.window_number:
            self.order, self.regimes = np.zeros(3), None
        self.drop_caches()
        self.space = refresh.space
        own_order = measure_order(project_rows(rows if weights.all() else rows[weights > 0], *self.space))
        self.order = self.order * _ORDER_MEMORY / (_ORDER_MEMORY + own_order[2]) + own_order
        dependence, slowness = order_scores(self.order)
        if slowness <= _SLOW or not (self.regimes or is_first):
            summary, groups = self.refresh_density(refresh, slowness)
            if self.regimes or is_first:
                by_density = _are_mixed(groups, dependence) or not (self.regimes or weights.any())
            else:
                by_density = slowness <= _SLOW or _are_mixed(groups, dependence) or not weights.any()
            if by_density:
                self.regimes, self.early = None, inherited(refresh.shown, groups, self.first_new_id)
                return summary, groups
        # A pause within the window must not make noise of the rows before it.
        faded = weights * np.exp2(np.maximum((times - times[-1]) * refresh.fade_rate, -1))
        return self._close_regimes(refresh, rows, faded)

    def adopt(self, summary: Summary, space: Space, next_id: int) -> None:
        if self.regimes:
            self.regimes.entries["label"][self._current()] = summary.labels
        else:
            super().adopt(summary, space, next_id)
        self.next_id = self.first_new_id = next_id
        self.absorbed, self.early = {}, {}

    def relabel(self, new_ids: dict[int, int], next_id: int) -> None:
        super().relabel(new_ids, next_id)
        self.next_id = self.first_new_id = next_id
        if self.regimes:
            self.regimes.entries["label"] = renumbered(self.regimes.entries["label"], new_ids)

    def keep_only(self, living: list[int], next_id: int) -> None:
        if self.regimes:
            entries = self.regimes.entries
            entries["weight"][~np.isin(entries["label"], living)] = 0.0
        else:
            super().relabel({cluster: cluster for cluster in living}, next_id)

    def early_ids(self) -> tuple[dict[int, int], int]:
        return self.early, self.next_id

    def identities(self) -> Identities | None:
        if not self.regimes:
            return None
        labels, current = self.regimes.entries["label"].tolist(), self._current().tolist()
        groups = {entry: group for group, entry in enumerate(current)}
        return Identities(
            {group: labels[entry] for entry, group in groups.items() if labels[entry] >= 0},
            {cluster: groups.get(entry, -1) for cluster, entry in self.absorbed.items()},
            {*labels, *self.absorbed} - {-1},
        )

    def current(self) -> Summary:
        if not (regimes := self.regimes):
            return super().current()
        chosen = self._current()
        radii = scaled_radii(variances := regimes.variances[chosen], self.space.gain)
        weights, labels = (regimes.entries[name][chosen] for name in ("weight", "label"))
        return Summary(weights, regimes.means[chosen], variances, radii, 2 * radii, labels)

    def predict(self, positions: Floats, labels: Ints, scores: Floats) -> None:
        (self.regimes or super()).predict(positions, labels, scores)

    def learn(
        self, positions: Floats, times: Floats, weights: Floats, labels: Ints, scores: Floats
    ) -> list[Birth] | None:
        if not self.regimes:
            return super().learn(positions, times, weights, labels, scores)
        births = self.regimes.learn(positions, weights, labels, scores, self.next_id, self.min_cluster_size)
        self.next_id += len(births)
        return births

    def before_rows(self) -> Self:
        return replace(self, regimes=self.regimes.copy()) if self.regimes else self

    def restored(self, state: dict[str, Any]) -> Self:
        if stored := state["regimes"]:
            state["regimes"] = Regimes(self.regime_rules, **stored | {"recent": Recent(**stored["recent"])})
        return super().restored(state)

    def drop_caches(self) -> None:
        super().drop_caches()
        if self.regimes:
            self.regimes.drop_caches()

    def _close_regimes(self, refresh: Refresh, rows: Floats, faded: Floats) -> tuple[Summary, Ints]:
        weights, now, rules = refresh.weights[-refresh.n_new :], float(refresh.times[-1]), self.regime_rules
        counted, is_afresh = rows if weights.all() else rows[weights > 0], not self.regimes
        channels = self.regimes.channels if self.regimes else Channels.start(counted)
        if len(counted):
            channels = channels.after(counted, refresh.grain.mean(axis=0), self.muting, rules)
        regimes = self.regimes = self.regimes or Regimes.of(rows, weights, channels, rules)
        fade = 2.0 ** (min(self.regime_time - now, 0) * refresh.fade_rate)
        path, self.absorbed = regimes.close(rows, faded, channels, fade, refresh.protected)
        self.regime_time, self.n_distances = now, self.n_distances + len(rows) * len(regimes.entries)
        for entry, cluster in inherited(refresh.shown, path).items() if is_afresh else ():
            regimes.entries["label"][entry] = cluster
        summary, groups = self.current(), np.full(len(regimes.entries) + 1, -1)
        groups[self._current()] = np.arange(len(summary.labels))
        labels = summary.labels.tolist()
        self.early = {group: cluster for group, cluster in enumerate(labels) if cluster >= self.first_new_id}
        return summary._replace(labels=np.arange(len(labels))), groups[path]

    def _current(self) -> Ints:
        assert self.regimes
        entries = self.regimes.entries
        n_windows = np.where(entries["rows"] < _LASTING_ROWS, 1, _PRESENT_WINDOWS)
        is_heavy = entries["weight"] >= 0.99 * self.min_cluster_size
        return np.flatnonzero(is_heavy & (entries["absence"] < n_windows * self.window_size))


def _are_mixed(groups: Ints, dependence: float) -> bool:
    """Tell whether rows pass between clusters like independent draws, or between a crowd of them."""
    groups = groups[groups >= 0]
    sizes, n_hops = np.bincount(groups, minlength=1), np.count_nonzero(np.diff(groups))
    n_others = len(groups) - sizes.max()
    are_drawn = dependence < _DEPENDENT and n_others > 0 and n_hops > 0.6 * n_others
    return bool(are_drawn or np.count_nonzero(sizes) >= _CROWD)
