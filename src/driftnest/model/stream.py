"""Drive an algorithm over a stream, so that the result never depends on how rows are cut into calls."""

from bisect import bisect
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from driftnest.kernels.arrays import Floats, Ints
from driftnest.model import monitoring
from driftnest.model.clock import Clock
from driftnest.model.engine import Birth, Engine, Refresh
from driftnest.model.geometry import METRICS, Euclidean
from driftnest.model.profiles import Sitter, describe_catalog, describe_clusters
from driftnest.model.scaling import Scaler, advise_on_magnitude
from driftnest.model.strays import Strays
from driftnest.model.tracking import track
from driftnest.model.window import Rows, Window
from driftnest.monitor.alert import Alert, Basis
from driftnest.monitor.monitor import Monitor
from driftnest.monitor.state import UNSURE
from driftnest.monitor.wording import worded
from driftnest.storage.schema.models import OUTCOME
from driftnest.tracking.catalog import Catalog, CatalogEntry, Note
from driftnest.tracking.events import Cluster, Event, altered, with_id
from driftnest.tracking.footprints import is_among
from driftnest.tracking.identities import overlaps, renumbered
from driftnest.tracking.nursery import NO_STRAYS, Nursery
from driftnest.tracking.run import Run
from driftnest.tracking.summary import Space, Summary, empty_summary
from driftnest.tracking.tracker import Tracker

_SURE_ROWS = 256  # From here on, no refresh of the first window is left out.


class Call(NamedTuple):
    """Checked rows, and the arrays that take their labels and outlier scores."""

    rows: Floats
    timestamps: Floats | None
    weights: Floats | None
    labels: Ints
    scores: Floats | None  # From the same moment as the labels.
    names: Any  # An array of objects that takes the name of each label, or None.
    immediate: bool
    alert_scores: Floats | None = None

    @classmethod
    def of(
        cls,
        rows: Floats,
        timestamps: Floats | None,
        weights: Floats | None = None,
        *,
        scored: bool,
        immediate: bool,
        named: bool = False,
        monitored: bool = False,
    ) -> "Call":
        scores = np.empty(len(rows)) if scored else None
        names = np.empty(len(rows), object) if named else None
        alert_scores = np.zeros(len(rows)) if monitored else None
        labels = np.empty(len(rows), np.int64)
        return cls(rows, timestamps, weights, labels, scores, names, immediate, alert_scores)

    def part(self, start: int, stop: int) -> "Call":
        if start == 0 and stop >= len(self.rows):
            return self
        rows, timestamps, weights, labels, scores, names, immediate, alert_scores = self
        own = slice(start, stop)
        return Call(
            rows[own],
            None if timestamps is None else timestamps[own],
            None if weights is None else weights[own],
            labels[own],
            None if scores is None else scores[own],
            None if names is None else names[own],
            immediate,
            None if alert_scores is None else alert_scores[own],
        )

    def scores_or_scratch(self) -> Floats:
        return np.empty(len(self.rows)) if self.scores is None else self.scores


@OUTCOME.bind
@dataclass
class Outcome:
    """What the last call saw."""

    labels: Ints = field(default_factory=lambda: np.empty(0, np.int64))
    events: list[Event] = field(default_factory=list)
    windows: list[tuple[int, int, float, Summary]] = field(default_factory=list)  # First row, rows, epsilon.
    alerts: list[Alert] = field(default_factory=list)


@dataclass
class Stream:
    """All that a model has learned. Its steps add to `outcome`, which the caller clears."""

    settings: dict[str, Any]
    names: tuple[str, ...] | None
    engine: Engine
    window: Window
    clock: Clock
    scaler: Scaler
    space: Space
    tracker: Tracker
    catalog: Catalog
    monitor: Monitor | None = None  # Only while alerts are on.
    nursery: Nursery = NO_STRAYS
    n_windows: int = 0
    n_refreshed: int = 0  # Open rows that the tracker has already seen.
    advice_given: list[str] = field(default_factory=list)
    advice: list[str] = field(default_factory=list)  # Not yet passed on to the user.
    metadata: dict[str, Any] = field(default_factory=dict)
    outcome: Outcome = field(default_factory=Outcome)
    # Of the last window, if its rows were monitored only when it closed.
    late_alert_scores: Floats = field(default_factory=lambda: np.zeros(0))
    # It hears each row's immediate label in place of the monitor, while a fleet feeds the stream.
    listener: Callable[[Ints, Sequence[Birth]], None] | None = None

    def feed(self, call: Call) -> None:
        window, start = self.window, 0
        window.make_room(window.n_open + len(call.rows))
        while start < len(call.rows):
            due = self.next_refresh()
            stop = min(len(call.rows), start + due - window.n_open)
            piece = call.part(start, stop)
            times = self.clock.tick(piece.timestamps, stop - start)
            place = self._hold(piece, times)
            closes = window.n_open == window.size
            engine = self.engine
            if call.immediate or engine.learns_row_by_row or engine.is_prompt or not closes or self.monitor:
                self._label_at_once(piece, times, place)
            if window.n_open == due and (closes or not self._may_skip_refresh()):
                settled = self._refresh(closes)
                if closes:
                    self.hand_out(call.part(max(stop - window.size, 0), stop), settled)
            start = stop

    def judge(self, rows: Floats, timestamps: Floats | None) -> tuple[Ints, Floats, list[Alert], Floats]:
        """Label rows and monitor them, but learn nothing. The alerts count rows from the first one judged.

        Return the labels, the outlier scores, the alerts and the alert scores.
        """
        labels, scores = self.look_up_apart(rows)
        assert self.monitor
        first_row = self.monitor.n_judged
        self.monitor.n_judged += len(rows)
        times = first_row + np.arange(float(len(rows))) if timestamps is None else timestamps
        keys = self.monitor.state.keys.table
        times = np.maximum.accumulate(np.append(keys["time"][keys["is_used"] > 0], times))[-len(rows) :]
        evidence = self.evidence(labels, scores, rows)
        alerts, alert_scores = monitoring.observe(self, self.values_of(rows), times, evidence, first_row)
        return self.catalog.joined(labels), scores, alerts, alert_scores

    def set_alerts(
        self, wanted: dict[str, Any], is_fixed: bool = False, is_timed: bool | None = None
    ) -> None:
        """They change no label, so their settings may change at any row."""
        if not wanted.items() <= self.settings.items():
            self.settings = self.settings | wanted
        if not wanted["alerts"]:
            self.monitor = None
            return
        old = self.monitor
        is_prepared = old is not None and old.state is not None
        was_fixed = old.is_fixed if old else False
        is_timed = self.clock.timed if is_timed is None else is_timed
        self.monitor = monitor = monitoring.monitor_for(self, old, is_timed, is_fleet=False)
        is_new = monitor is not old or not is_prepared
        if is_new:
            monitoring.learn_latest_rows(self)
        if is_fixed != was_fixed:
            monitor.inherited = []
            monitor.n_judged = 0
        if is_fixed != was_fixed or (is_new and is_fixed):
            monitor.restart()
        monitor.is_fixed = is_fixed

    def values_of(self, rows: Floats) -> Floats:
        return rows

    def evidence(self, labels: Ints, scores: Floats | None, judged: Floats | None = None) -> Ints:
        """Return the labels for the monitor. Noise counts only among rows that are ``judged``."""
        return np.where(labels < 0, UNSURE if judged is None else -1, labels)

    def explained(self, alert: Alert) -> Alert:
        """Add what sets an alert's cluster apart: its categories, or everything if no reading stood out."""
        codes = self.settings["unscaled_features"]
        has_moves = alert.contrasts or alert.swings
        if has_moves and not codes:
            return alert
        entry = self.entries().get(alert.cluster)
        added = [each for each in entry.profile.contrasts if each.strength >= 1] if entry else []
        if has_moves:
            features = {self.names[code] if self.names else code for code in codes}
            features -= {each.feature for each in alert.contrasts}
            added = [each for each in added if each.feature in features and each.value > each.elsewhere]
        added = added[: 3 - len(alert.contrasts)]
        basis: Basis = "usual"
        return replace(alert, contrasts=(*alert.contrasts, *added), bases=alert.bases + (basis,) * len(added))

    def with_words(self, sitter: Sitter) -> Sitter:
        return sitter

    @property
    def unused_id(self) -> int:
        """The first that neither the tracker nor the engine has issued."""
        return max(self.tracker.next_id, self.engine.early_ids()[1])

    @property
    def strays(self) -> Strays:
        return Strays(self)

    def admit(self, cluster: int, places: Ints, mean: Floats, variance: Floats) -> None:
        """List a new cluster. ``places`` are those of its rows in the open window. Some may lie before it."""
        places, buffer, n_open = places[places >= 0], self.window.buffer, self.window.n_open
        buffer.labels[places], first = cluster, int(places.min(initial=n_open))
        time = float(buffer.times[first]) if len(places) else self.clock.now
        self.catalog.admit(cluster, self.clock.n_rows - n_open + first, time, mean, variance)

    def hand_out(self, call: Call, settled: Ints) -> None:
        """Give the last rows of a window that has just closed their settled labels, if they want them."""
        if not call.immediate:
            call.labels[:] = settled[-len(call.rows) :]
            self.name_rows(call)
            if call.alert_scores is not None and self.monitor and not self.engine.is_prompt:
                call.alert_scores[:] = self.late_alert_scores[-len(call.rows) :]
            if call.scores is not None:
                self.engine.predict(self.positions(call.rows), settled.copy(), call.scores)

    def name_rows(self, call: Call) -> None:
        """Show joined clusters under one id. The model keeps them apart, so that a join can be undone."""
        if self.catalog.notes:
            call.labels[:] = self.catalog.joined(call.labels)
        if call.names is not None:
            self.catalog.name_rows(call.labels, call.names)

    def flush(self) -> None:
        """Close the open window early. The outcome takes the settled labels of its rows."""
        if self.window.n_open:
            self.outcome.labels = self.catalog.joined(self._refresh(closes=True, is_last=True))
        self.outcome.events += self.tracker.announce_owed(self.catalog)
        self.outcome.alerts += monitoring.raise_waiting(self)

    def advance(self, time: float) -> None:
        """Let time pass, and end the clusters that fade below the least size."""
        self.clock.now = max(self.clock.now, time)
        if (factor := self.clock.silence_factor) == 1:
            return
        buffer, since = self.window.buffer, slice(self.n_refreshed, self.window.n_open)
        faded = [
            cluster
            for cluster, weight in self.tracker.tracks[["id", "weight"]].tolist()
            if (weight + buffer.weights[since][buffer.labels[since] == cluster].sum()) * factor
            < self.settings["min_cluster_size"]
        ]
        if faded:
            self.outcome.events += self.tracker.expire(faded, self.clock.n_rows, self.clock.now, self.catalog)
            self.tracker.next_id = self.unused_id
            self.engine.keep_only(self.tracker.living, self.tracker.next_id)

    def renumber(self) -> dict[int, int]:
        """Number ids from 0 with no gaps: first those that label a row, then the rest."""
        outcome = self.outcome
        labeling = set(np.unique(outcome.labels).tolist()) - {-1}
        others = {cluster for event in outcome.events for cluster in (event.cluster, *event.related)}
        others |= {*self.tracker.known, *self.catalog.lives["id"].tolist()}
        new_ids = {old: new for new, old in enumerate(sorted(labeling) + sorted(others - labeling))}
        self.tracker.renumber(new_ids)
        self.catalog.renumber(new_ids)
        self.engine.relabel(new_ids, self.tracker.next_id)
        if self.monitor:
            self.monitor.renumber(new_ids, is_whole=True)
        outcome.alerts = [
            worded(replace(each, cluster=new_ids.get(each.cluster, -1))) for each in outcome.alerts
        ]
        self.window.buffer.labels[:] = renumbered(self.window.buffer.labels, new_ids)
        outcome.labels = renumbered(outcome.labels, new_ids)
        outcome.windows = [
            (*about, summary._replace(labels=renumbered(summary.labels, new_ids)))  # type: ignore[misc]
            for *about, summary in outcome.windows
        ]
        outcome.events = [
            altered(
                event,
                cluster=new_ids[event.cluster],
                related=tuple(sorted(new_ids[cluster] for cluster in event.related)),
                profile=partial(with_id, vars(event)["profile"], new_ids[event.cluster]),
            )
            for event in outcome.events
        ]
        return new_ids

    def set_notes(self, notes: dict[int, Note]) -> None:
        self.catalog.notes = {cluster: note for cluster, note in notes.items() if note}
        self.tracker.protected = frozenset(self.catalog.protected())

    def look_up(self, rows: Floats) -> tuple[Ints, Floats]:
        labels, scores = self.look_up_apart(rows)
        return self.catalog.joined(labels), scores

    def look_up_apart(self, rows: Floats) -> tuple[Ints, Floats]:
        """Rows that fit no current cluster are tried on the past ones, and on those that are only forming."""
        positions, labels, scores = self.positions(rows), np.empty(len(rows), np.int64), np.empty(len(rows))
        self.engine.predict(positions, labels, scores)
        self.strays.look_up(positions, labels, scores)
        return labels, scores

    def likeness(self, rows: Floats) -> dict[int, float]:
        """Return how like one row each cluster is, from 0 to 1. It halves at a usual cluster's radius."""
        catalog, gain = self.catalog, self.space.gain**2
        squares = (catalog.means - self.positions(rows)[0]) ** 2 @ gain
        radius = np.median(np.maximum(catalog.variances, 0) @ gain) if len(squares) else 0.0
        return dict(
            zip(catalog.lives["id"].tolist(), (1 / (1 + squares / max(radius, 1e-12))).tolist(), strict=True)
        )

    def positions(self, rows: Floats) -> Floats:
        return self.geometry.positions(rows)

    @property
    def geometry(self) -> Euclidean:
        return self.scaler.compression or METRICS[self.settings["metric"]]

    def current(self) -> Summary:
        return self.engine.current() or empty_summary(len(self.space.gain))

    def clusters(self) -> dict[int, Cluster]:
        return describe_clusters(self)

    def entries(self) -> dict[int, CatalogEntry]:
        in_use = set(self.window.buffer.labels[self.n_refreshed : self.window.n_open].tolist())
        return describe_catalog(self.catalog, self.tracker, in_use, self.geometry, self.names)

    def next_refresh(self) -> int:
        """Return the count of open rows at which to refresh."""
        size, n_open, early = self.window.size, self.window.n_open, self.engine.early_refreshes
        if self.n_windows:
            return size
        return min(size, early[bisect(early, n_open)] if n_open < early[-1] else 1 << n_open.bit_length())

    def prune_catalog(self) -> None:
        if self.catalog.may_have_spare_ids:
            self.catalog.prune(
                [*self.tracker.living, *(self.monitor.open_clusters() if self.monitor else ())]
            )

    def _settle(
        self, summary: Summary, groups: Ints, recent: Rows, positions: Floats, closes: bool, is_last: bool
    ) -> Ints:
        """Give a refresh's groups their lasting ids, and return the labels of the open rows."""
        n_open, engine, n_micro = self.window.n_open, self.engine, len(summary.labels)
        run = Run(
            summary,
            np.array([0, n_micro]),
            np.array([self.space]),
            groups[-n_open:],
            recent.times[-n_open:],
            positions,
            recent.labels.copy(),
            np.empty(n_micro, np.int64),
            self.clock.n_rows - n_open,
            n_open - self.n_refreshed,
            closes,
            is_last,
            engine.reports_windows,
        )
        track(self, run, recent.values, 0)
        summary, labels = Summary(*summary[:-1], run.micro_labels), run.labels[-n_open:]
        engine.adopt(summary, self.space, self.tracker.next_id)
        self.nursery = NO_STRAYS
        self._follow_rows(labels, summary.labels)
        self.n_refreshed = 0 if closes else n_open
        if closes:
            self.advise(engine.advice)
            self.window.close(labels)
            self.n_windows += 1
            if engine.reports_windows:
                self.outcome.windows.append((run.first_row, n_open, engine.epsilon, summary))
        self.prune_catalog()
        if self.monitor and closes and not engine.is_prompt:
            self._monitor_window(labels)
        return labels

    def _monitor_window(self, labels: Ints) -> None:
        """These rows got their ids as their window closed, so their alerts are raised at its last row."""
        recent = self.window.recent()
        values = recent.values[-len(labels) :]
        times = recent.times[-len(labels) :]
        first_row = self.clock.n_rows - len(labels)
        alerts, self.late_alert_scores = monitoring.observe(
            self, values, times, self.evidence(labels, None), first_row
        )
        for alert in alerts:
            late = replace(alert, raised_row=self.clock.n_rows - 1, raised_time=float(times[-1]))
            self.outcome.alerts.append(worded(late))

    def _may_skip_refresh(self) -> bool:
        n_open, engine = self.window.n_open, self.engine
        is_early = self.n_refreshed and n_open < _SURE_ROWS
        return bool(is_early and engine.is_doing_well(self.window.buffer.labels[self.n_refreshed : n_open]))

    def _hold(self, piece: Call, times: Floats) -> slice:
        return self.window.append(piece.rows, times, piece.weights)

    def _label_at_once(self, piece: Call, times: Floats, place: slice) -> None:
        buffer, positions, scores = self.window.buffer, self.positions(piece.rows), piece.scores_or_scratch()
        births = self.engine.learn(positions, times, buffer.weights[place], piece.labels, scores) or []
        if self.engine.has_strays:
            births = self.strays.gather(positions, place.start, piece.labels, scores)
        buffer.labels[place] = piece.labels
        for birth in births:
            self.admit(birth.cluster, place.start + birth.place - birth.ages, birth.mean, birth.variance)
        if self.listener:
            self.listener(self.evidence(piece.labels, scores), births)
        elif self.monitor and self.engine.is_prompt:
            labels = self.evidence(piece.labels, scores)
            first_row = self.clock.n_rows - len(labels)
            alerts, alert_scores = monitoring.observe(
                self, self.values_of(piece.rows), times, labels, first_row, births
            )
            self.outcome.alerts += alerts
            if piece.alert_scores is not None:
                piece.alert_scores[:] = alert_scores
        self.name_rows(piece)

    def _follow_rows(self, settled: Ints, ids: Ints) -> None:
        """An id that rows were shown under, but that no group has kept, goes into the one with its rows."""
        shown = self.window.buffer.labels[: len(settled)]
        heirs: dict[int, int] = {}
        if self.engine.is_prompt:
            lost = set(shown[shown != settled].tolist()).difference(ids.tolist(), [-1])
            if lost:
                for gone, heir in overlaps(shown, settled, is_among(shown, list(lost)) & (settled >= 0)):
                    heirs.setdefault(gone, heir)
                for gone in heirs.keys() - self.tracker.known:
                    self.catalog.merge(gone, heirs[gone])
        if self.monitor:
            values = self.window.buffer.values[: len(settled)]
            self.monitor.follow(values, shown, settled, heirs, self.catalog)
        if self.engine.is_prompt:
            shown[:] = settled

    def _refresh(self, closes: bool, is_last: bool = False) -> Ints:
        """Work the clusters out again, and return the labels of the open rows."""
        recent, n_open = self.window.recent(), self.window.n_open
        if not self.n_windows:
            self.scaler = self.scaler.afresh()
            self.clock.paces = []
        self.clock.learn_pace(recent.times)
        sample = self.scaler.inspect(
            recent.values, self.engine.uses_grain and self.settings["metric"] == "euclidean"
        )
        positions, rate = self.positions(recent.values), self.clock.fade_rate
        grain = self.scaler.grain(positions[-n_open:])
        self.space = self.scaler.learn(positions, n_open, sample)
        summary, groups = self.engine.refresh(
            Refresh(
                positions,
                *recent[1:3],
                n_open,
                self.space,
                self.n_windows,
                closes,
                rate,
                grain,
                self.tracker.protected,
                self.window.buffer.labels[:n_open],
                self.catalog,
            )
        )
        if closes and not self.n_windows:
            self.advise(advise_on_magnitude(positions, self.space.gain))
        return self._settle(summary, groups, recent, positions, closes, is_last)

    def advise(self, advice: str) -> None:
        """Give each kind of advice once. Its kind is the text before the colon."""
        kind = advice.partition(":")[0]
        if kind and kind not in self.advice_given:
            self.advice_given.append(kind)
            self.advice.append(advice)
