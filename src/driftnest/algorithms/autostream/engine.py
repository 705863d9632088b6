"""AutoStream's two views of a stream, and the choice between them.

The view by order finds states that follow each other. The view by density takes over where the rows of
several sources are mixed.
"""

from dataclasses import dataclass, field, replace
from typing import Annotated, Any, Self

import numpy as np

from driftnest.algorithms.autostream.landscape import Landscape, is_check
from driftnest.algorithms.autostream.regimes.channels import Channels
from driftnest.algorithms.autostream.regimes.comparison import Comparison
from driftnest.algorithms.autostream.regimes.memory import Regimes
from driftnest.algorithms.autostream.regimes.rhythm import LAGS, Rhythm, Rhythms
from driftnest.algorithms.autostream.regimes.rules import RegimeRules
from driftnest.algorithms.shared.checks import require_past
from driftnest.kernels.arrays import Floats, Ints, Records, Singles
from driftnest.kernels.jit import count, kernel
from driftnest.kernels.moments import group_moments, numbered, scaled_radii
from driftnest.kernels.order import DEPENDENT, ORDER_MEMORY, measure_order, order_scores, with_order_of
from driftnest.kernels.scan import project_rows
from driftnest.model.engine import Birth, Grouping, Refresh, drop_caches
from driftnest.storage.declare import Unsaved, rule_of, saved
from driftnest.storage.kinds import Array, real, require
from driftnest.storage.values import Time
from driftnest.tracking.identities import Identities, inherited, renumbered
from driftnest.tracking.ids import IdAllocator
from driftnest.tracking.summary import Space, Summary

# Scores of the sign test, from 0 for independent rows to 1.
_SLOW = 0.2
_DEPENDENT = 0.3
_MIXED = 0.03  # A stream with this much `mixing` stays mixed.
_CYCLING = 0.6  # If this share of rows comes singly, no state lasts, whatever the sign test says.
_CROWD = 10  # With this many clusters in a window, the visits to each are too brief for the filter.
# A regime of so many rows is current until so long away.
_PRESENT_WINDOWS = 2
_LASTING_ROWS = 100
_SETTLED_WIDENING = 1.3  # Of a variance. A second source may be too near for its rows to be noise.
_SETTLED_NOISE = 0.01  # As a share of a window.


@saved
@dataclass(kw_only=True)
class TwoViews(Landscape):
    uses_quantization = True
    is_online = True

    regime_rules: Unsaved[RegimeRules]
    window_size: Unsaved[int]
    muting: Unsaved[Floats]
    view: Unsaved[str]
    rhythm_setting: Unsaved[int | str]  # "auto", "off" or a span.
    order: Annotated[Floats, Array(real(-1e9, 1e9), 3)] = field(default_factory=lambda: np.zeros(3))
    regimes: Regimes | None = None  # Only while they give the labels.
    # The share of rows that have come singly among those of a larger cluster.
    mixing: Annotated[float, real(0, 1)] = 0.0
    regime_time: Time = 0.0
    rhythms: Rhythms = field(default_factory=Rhythms)  # Only the view by order has any.

    @property
    def rhythm(self) -> Rhythm | None:
        return self.rhythms.now

    @property
    def oscillations(self) -> Comparison | None:
        rhythm = self.rhythms.now
        if not (rhythm and self.regimes):
            return None
        swings = self.rhythms.swings.reshape(-1, len(LAGS), len(rhythm.readings))
        return Comparison(rhythm, self.regimes.entries["label"][: len(swings)], swings)

    @property
    def is_mixed(self) -> bool:
        return not self.regimes

    @property
    def may_issue_id(self) -> bool:
        return bool(
            self.regimes and self.regimes.recent.progress[0]["peak"] > 1 - 2 / self.regime_rules.fewest_rows
        )

    def refresh(self, refresh: Refresh) -> Grouping:
        rows, _, weights = refresh.open_rows()
        if not refresh.window_number:
            self.order = np.zeros(3)
        drop_caches(self)
        self.space = refresh.space
        if self._is_settled(refresh):
            return self._close_regimes(refresh, is_settled=True)
        points = project_rows(rows, *self.space)
        if refresh.slowness is not None:
            return self._by_density(refresh, points, refresh.slowness)
        n_counted = np.count_nonzero(weights)
        self.order = with_order_of(self.order, points if n_counted == len(rows) else points[weights > 0])
        dependence, slowness = order_scores(self.order)
        is_ordered = slowness > _SLOW or (
            refresh.window_number and dependence > DEPENDENT and self._has_regimes()
        )
        has_no_states = not (self.regimes or n_counted)
        if self.view == "density":
            return self._by_density(refresh, points, slowness)
        if not (is_ordered or self.view == "order") or has_no_states:
            grouping = self._by_density(refresh, points, slowness)
            if self._is_mixed(grouping.row_groups, dependence, refresh) or has_no_states:
                self.regimes = None
                self.rhythms = Rhythms()
                return grouping
        is_small_table = refresh.closes and not refresh.window_number and len(rows) < self.window_size
        if is_small_table and self.view == "auto" and n_counted == len(rows):
            sorted_kinds = self._sorted_kinds(refresh, points)
            if sorted_kinds:
                self.regimes = None
                self.rhythms = Rhythms()
                return sorted_kinds
        return self._close_regimes(refresh, is_settled=False)

    def adopt(self, summary: Summary, space: Space) -> None:
        if not self.regimes:
            super().adopt(summary, space)
            return
        entries = self.regimes.entries
        current = self._current()
        has_ended = summary.labels < 0  # Such a regime keeps its id, for when it comes back.
        entries["label"][current[~has_ended]] = summary.labels[~has_ended]
        entries["weight"][current[has_ended]] = 0.0

    def relabel(self, new_ids: dict[int, int]) -> None:
        super().relabel(new_ids)
        if self.regimes:
            self.regimes.entries["label"] = renumbered(self.regimes.entries["label"], new_ids)

    @property
    def current(self) -> Summary:
        regimes = self.regimes
        if not regimes:
            return super().current
        chosen = self._current()
        variances = regimes.variances[chosen]
        radii = scaled_radii(variances, self.space.gain)
        weights, labels = (regimes.entries[name][chosen] for name in ("weight", "label"))
        return Summary(weights, regimes.means[chosen], variances, radii, 2 * radii, labels)

    def predict(self, positions: Floats, labels: Ints, scores: Floats) -> None:
        if self.regimes:
            self.regimes.predict(
                self.rhythm.copy().describe(positions) if self.rhythm else positions, labels, scores
            )
        else:
            super().predict(positions, labels, scores)

    def learn(
        self, rows: Floats, times: Floats, weights: Floats, labels: Ints, scores: Floats, ids: IdAllocator
    ) -> list[Birth]:
        if not self.regimes:
            return super().learn(rows, times, weights, labels, scores, ids)
        described = self.rhythm.describe(rows) if self.rhythm else rows
        return self.regimes.learn(described, weights, labels, scores, ids, self.min_cluster_size)

    def __copy__(self) -> Self:
        if not self.regimes:
            return replace(self)
        return replace(self, regimes=self.regimes.copy(), rhythms=self.rhythms.copy())

    def restored(self, state: dict[str, Any]) -> Self:
        stored = state["regimes"]
        if stored:
            state["regimes"] = Regimes(self.regime_rules, **stored)
        return super().restored(state)

    def _is_settled(self, refresh: Refresh) -> bool:
        """Tell whether known regimes have held a window, so that its view and its rhythms need no test."""
        if not self.regimes or self.mixing or self.rhythms.may_begin or is_check(refresh.window_number):
            return False
        return not self._has_changed(refresh)

    def _has_changed(self, refresh: Refresh) -> bool:
        """Tell whether a window has a birth, much noise, or rows that spread wider than their regimes."""
        assert self.regimes
        has_births = refresh.ids.next_id > refresh.ids.first_new_id
        n_noise = int(np.count_nonzero(refresh.shown < 0))
        if has_births or n_noise > _SETTLED_NOISE * refresh.n_new:
            return True
        rows, _, weights = refresh.open_rows()
        return self.regimes.widening(rows, weights) > _SETTLED_WIDENING

    def _by_density(self, refresh: Refresh, points: Singles, slowness: float) -> Grouping:
        summary, groups = self.refresh_density(refresh, points, slowness)
        return Grouping(summary, groups, inherited(refresh.shown, groups, refresh.ids.first_new_id))

    def _sorted_kinds(self, refresh: Refresh, points: Singles) -> Grouping | None:
        """Return the groups by density if they explain all the order of the rows, as in a sorted table."""
        grouping = self._by_density(refresh, points, slowness=0.0)
        ids, groups = numbered(grouping.row_groups)
        if len(ids) < 2 or (self.regimes and len(ids) < len(self._current())):
            return None
        means = group_moments(points.astype(float), np.ones(len(points)), groups, len(ids))[1]
        residuals = (points - means[groups])[groups >= 0].astype(np.float32)
        return None if any(order_scores(measure_order(residuals))) else grouping

    def _has_regimes(self) -> bool:
        return bool(self.regimes and np.count_nonzero(self.regimes.entries["rows"] > 2 * _LASTING_ROWS) > 1)

    def _is_mixed(self, groups: Ints, dependence: float, refresh: Refresh) -> bool:
        """A stream stays mixed through a flood, and through a window that a rare source has no row in."""
        share, n_groups = _mingling(groups)
        was_mixed = self.mixing > 0
        n_windows = 0 if self.regimes else refresh.window_number
        self.mixing += (share - self.mixing) / min(n_windows + 1, ORDER_MEMORY / self.window_size + 1)
        if self.regimes and not was_mixed and (refresh.window_number or not refresh.closes):
            # Rows split by chance now and then, but seldom twice running, or just as a new source comes.
            is_clear = refresh.window_number and share and np.mean(groups < 0) < 0.5
            if dependence or not (is_clear and self._has_changed(refresh)):
                return False
        is_resting = n_groups == 1 and not self.regimes and self.memory.nodes["label"].max() > 0
        is_drawn = share > 0 or self.mixing > _MIXED or is_resting
        return bool(n_groups >= _CROWD or share > _CYCLING or (dependence < _DEPENDENT and is_drawn))

    def _start_regimes(
        self, refresh: Refresh, rows: Floats, weights: Floats, channels: Channels, is_new: bool
    ) -> Regimes:
        """Go on from the labels so far, unless those are of mixed sources or of none."""
        path = self.regimes.open_path(len(rows)) if self.regimes else refresh.shown
        if is_new:  # The phases of an oscillation may have passed for states.
            path = np.full(len(rows), path[path >= 0][0] if path.max() >= 0 else -1)
        if not weights.all():
            path = np.where(np.isin(path, path[weights > 0]), path, -1)
        ids, path = numbered(path)
        are_states = ids and not _mingling(path)[0] and 2 * len(ids) < _CROWD
        if self.regimes and ids:
            ids = self.regimes.entries["label"][ids].tolist()
        elif not are_states:
            ids = [ids[np.bincount(path + 1)[1:].argmax()] if ids else -1]
            path = np.zeros(len(rows), np.int64)
        regimes = Regimes.of(rows, len(self.muting), weights, path, channels, self.regime_rules)
        regimes.entries["label"][: len(ids)] = ids
        if refresh.window_number and (self.regimes or are_states):
            regimes.recall(refresh.catalog, self.rhythm)
        if self.regimes:  # The axes are new, but a change that has begun on a feature must not be lost.
            n_features = len(self.muting)
            regimes.recent.sums[:, :n_features] = self.regimes.recent.sums[:, :n_features]
        return regimes

    def _channels_after(
        self, channels: Channels | None, described: Floats, weights: Floats, quantization: Floats
    ) -> Channels:
        """Return channels that have taken in a window. With None, they start from it."""
        n_features = len(self.muting)
        evidence = np.ones(described.shape[1])
        steps = np.zeros(described.shape[1])
        muting = np.ones(described.shape[1])
        steps[:n_features] = quantization.mean(axis=0)
        muting[:n_features] = self.muting
        if self.rhythm:
            is_smoothed = self.rhythm.is_smoothed(n_features)
            evidence[is_smoothed] = self.regime_rules.smoothed_evidence
            steps[is_smoothed] = 0.0
            muting[n_features:] = np.tile(self.muting[self.rhythm.readings], len(LAGS))
        counted = described if weights.all() else described[weights > 0]
        channels = channels or Channels.start(counted, evidence)
        return channels.after(counted, steps, muting, self.regime_rules) if len(counted) else channels

    def _close_regimes(self, refresh: Refresh, is_settled: bool) -> Grouping:
        rows, times, weights = refresh.open_rows()
        now = float(times[-1])
        has_new_rhythm = False
        if not is_settled:
            pace = (now - refresh.times[0]) / len(refresh.times)
            has_new_rhythm = self.rhythms.update(rows, pace, self.rhythm_setting, not refresh.window_number)
        described = self.rhythms.describe_window(rows, refresh.closes)
        regimes = self.regimes
        if regimes and refresh.window_number and not has_new_rhythm:
            channels = self._channels_after(regimes.channels, described, weights, refresh.quantization())
        else:
            channels = self._channels_after(None, described, weights, refresh.quantization())
            regimes = self._start_regimes(refresh, described, weights, channels, has_new_rhythm)
            self.regimes = regimes
        # A pause within the window must not make noise of the rows before it.
        faded = weights * np.exp2(np.maximum((times - now) * refresh.fade_rate, -1))
        fade = 2.0 ** (min(self.regime_time - now, 0) * refresh.fade_rate)
        delay = self.rhythm.delay if self.rhythm else 0
        path, absorbed = regimes.close(
            rows, described, faded, delay, channels, fade, refresh.protected, refresh.closes
        )
        self.regime_time = now
        if self.rhythm:
            self.rhythms.swings = regimes.moments[:, 0, rows.shape[1] : described.shape[1]].copy()
        self.n_distances += len(rows) * len(regimes.entries)
        summary = self.current
        groups = np.full(len(regimes.entries) + 1, -1)
        groups[self._current()] = np.arange(len(summary.labels))
        ids = {group: cluster for group, cluster in enumerate(summary.labels.tolist()) if cluster >= 0}
        identities = Identities(
            ids,
            absorbed={cluster: int(groups[regime]) for cluster, regime in absorbed.items()},
            remembered={*regimes.entries["label"].tolist(), *absorbed} - {-1},
        )
        early_ids = {group: cluster for group, cluster in ids.items() if cluster >= refresh.ids.first_new_id}
        summary = summary._replace(labels=np.arange(len(summary.labels)))
        return Grouping(summary, groups[path], early_ids, identities)

    def _current(self) -> Ints:
        assert self.regimes
        chosen = np.empty(len(self.regimes.entries), np.int64)
        return chosen[
            : _list_current(self.regimes.entries, float(self.min_cluster_size), self.window_size, chosen)
        ]


@kernel
def _list_current(regimes: Records, least_weight: float, window_size: int, chosen: Ints) -> int:
    n_chosen = count(0)
    for place in range(len(regimes)):
        n_windows = 1 if regimes[place].rows < _LASTING_ROWS else _PRESENT_WINDOWS
        chosen[n_chosen] = place
        n_chosen += (
            regimes[place].weight >= 0.99 * least_weight and regimes[place].absence < n_windows * window_size
        )
    return n_chosen


def _mingling(groups: Ints) -> tuple[float, int]:
    """Return the share of rows outside the largest group if they come singly, and the number of groups."""
    return _measure_mingling(groups, np.bincount(groups + 1))


@kernel
def _measure_mingling(groups: Ints, sizes: Ints) -> tuple[float, int]:
    n_rows = n_groups = largest = n_changes = count(0)
    for size in sizes[1:]:
        n_rows = n_rows + size
        n_groups = n_groups + (size > 0)
        largest = max(largest, size)
    last = count(-1)
    for group in groups:
        if group >= 0:
            n_changes = n_changes + (last >= 0 and group != last)
            last = group
    return (n_rows - largest) / n_rows if n_changes > 0.6 * (n_rows - largest) else 0.0, n_groups


@rule_of(TwoViews)
def _the_views_are_whole(engine: Any, settings: Any) -> None:
    require_past(max(engine.time, engine.regime_time), settings)
    require(engine.order[2] >= 0, "a count is negative")
    least_budget = 20 if len(engine.memory.nodes) else 0
    require(least_budget <= engine.budget <= 3000, "the budget is wrong")
    n_features = len(engine.space.gain)
    require(len(engine.rhythms.falls) in (0, n_features), "the falls are those of other readings")
    now = engine.rhythms.now
    before = engine.rhythms.before
    readings = now.readings.tolist() if now else []
    require(readings == (before.readings.tolist() if before else []), "the rhythms disagree")
    require(max(readings, default=0) < n_features and (engine.regimes or not now), "a rhythm is astray")
    if engine.regimes:
        n_inputs = n_features + len(LAGS) * len(readings)
        require(len(engine.regimes.channels.origin) == n_inputs, "the regimes take other rows")
    if now:
        n_settled, n_swings = engine.rhythms.swings.shape
        is_whole = n_settled <= len(engine.regimes.entries) and n_swings == len(LAGS) * len(readings)
        require(is_whole, "the swings are those of other regimes")
    highest = engine.regimes.entries["label"].max() if engine.regimes else -1
    require(highest < settings["next_id"], "an id was never issued")
