"""One stream: its clustering, and the monitor that sees each step of it. Begin with `feed`."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Annotated, Any

import numpy as np

from driftnest.kernels.arrays import Floats, Ints
from driftnest.model.clustering import Clustering
from driftnest.model.engine import Birth
from driftnest.model.steps import Call, Labeled, Settled
from driftnest.monitor.alert import Alert, Basis
from driftnest.monitor.constants import MOST_READINGS, MOST_RELATED_READINGS, YOUNG_ROWS
from driftnest.monitor.monitor import Monitor
from driftnest.monitor.state import UNSURE
from driftnest.monitor.step import Arrival, MonitorStep, Subject
from driftnest.monitor.wording import worded
from driftnest.storage.declare import Unsaved, rule_of, saved
from driftnest.storage.kinds import FEATURES, Array, require
from driftnest.storage.values import PLACE

_ONE_KEY = np.zeros(1, np.int64)
# An alert's oscillation is measured on its latest rows: at least so many, and at most so many.
_FEWEST_SWING_ROWS = 32
_MOST_SWING_ROWS = 128
_CAUSES_WITHOUT_SWINGS = "stuck", "rate", "missing", "relation"


@saved
@dataclass
class Stream(Clustering):
    """All that a model has learned. Alerts go to `outcome`, as events do."""

    monitor: Monitor | None = None  # Only while alerts are on.
    # The latest rows that the monitor saw, while readings oscillate.
    monitored_rows: Annotated[Floats, Array(PLACE, "monitored", FEATURES)] | None = None
    # Of the last window, if its rows were monitored only when it closed.
    late_alert_scores: Unsaved[Floats] = field(default_factory=lambda: np.zeros(0))

    def feed(self, call: Call) -> None:
        """Learn rows, and write their labels and scores into the call."""
        first_row = self.clock.n_rows
        for step in self.steps(call, labels_all=self.monitor is not None):
            if not self.monitor:
                continue
            self.monitor_step(step)
            if isinstance(step, Labeled):
                continue
            is_late = step.closes and not (self.engine.is_online or call.immediate)
            if is_late and call.alert_scores is not None:
                of_window = call.alert_scores[
                    max(step.first_row - first_row, 0) : self.clock.n_rows - first_row
                ]
                of_window[:] = self.late_alert_scores[-len(of_window) :]

    def monitor_step(self, step: Labeled | Settled) -> None:
        if isinstance(step, Labeled):
            self._take_labeled(step)
        else:
            self._take_settled(step)

    def flush(self) -> None:
        """Close the open window early. The outcome takes the settled labels of its rows."""
        for step in self.last_steps():
            if self.monitor and isinstance(step, Settled):
                self._take_settled(step)
        self.outcome.alerts += self.raise_waiting()

    def judge(self, rows: Floats, timestamps: Floats | None) -> tuple[Ints, Floats, list[Alert], Floats]:
        """Label rows and monitor them, but learn nothing. The alerts count rows from the first one judged.

        Return the labels, the outlier scores, the alerts and the alert scores.
        """
        labels, scores = self.look_up_apart(rows)
        self.pass_over(rows)
        assert self.monitor
        first_row = self.monitor.n_judged
        self.monitor.n_judged += len(rows)
        times = first_row + np.arange(float(len(rows))) if timestamps is None else timestamps
        keys = self.monitor.state.keys.table
        times = np.maximum.accumulate(np.append(keys["time"][keys["is_used"] > 0], times))[-len(rows) :]
        evidence = self.evidence(labels, scores, rows)
        alerts, alert_scores = self._observe(self.values_of(rows), times, evidence, first_row)
        return self.catalog.joined(labels), scores, alerts, alert_scores

    def set_alerts(
        self, wanted: dict[str, Any], is_fixed: bool = False, is_timed: bool | None = None
    ) -> None:
        """They change no label, so their settings may change at any row."""
        if not wanted.items() <= self.settings.items():
            self.settings = self.settings | wanted
        if not wanted["alerts"]:
            self.monitor = None
            self.monitored_rows = None
            return
        old = self.monitor
        is_prepared = old is not None and old.state is not None
        was_fixed = old.is_fixed if old else False
        is_timed = self.clock.timed if is_timed is None else is_timed
        monitor = self.monitor_for(old, is_timed, is_fleet=False)
        self.monitor = monitor
        is_new = monitor is not old or not is_prepared
        if is_new:
            self._monitor_latest_rows(monitor)
        if is_fixed != was_fixed:
            monitor.inherited = []
            monitor.n_judged = 0
            self.monitored_rows = None
        if is_fixed != was_fixed or (is_new and is_fixed):
            monitor.restart()
        monitor.is_fixed = is_fixed

    def monitor_for(self, old: Monitor | None, is_timed: bool, is_fleet: bool) -> Monitor:
        """Return the old monitor if it was made for such rows, or else a new one."""
        monitor = old or Monitor(is_timed, is_fleet)
        if monitor.state and monitor.is_timed != is_timed:
            monitor = Monitor(is_timed, is_fleet)
        monitor.sensitivity = self.settings["sensitivity"]
        monitor.timezone = self.settings["timezone"]
        if not monitor.state:
            n_features = self.window.n_features
            n_readings = n_features if self.has_levels and n_features <= MOST_READINGS else 0
            monitor.is_timed = is_timed
            monitor.prepare(n_features, n_readings, self.catalog)
            if self.has_levels:
                self.advise(_advice_on_width(n_features))
        return monitor

    def raise_waiting(self) -> list[Alert]:
        """Raise the page that waits for more rows, if there is one."""
        if not self.monitor or not self.monitor.state:
            return []
        alerts = self.monitor.raise_waiting(self.monitor.waiting_keys(), self.subject(), self.catalog)
        rows = self.monitored_rows
        return [self.describe(self._with_oscillations(alert, rows)) for alert in alerts]

    def tell_if_silent(self, time: float) -> None:
        """Other streams have gone on to this time. If this one is long overdue, its outcome gets an alert."""
        if self.monitor:
            alerts = self.monitor.tell_if_silent(time, self.subject(), self.catalog)
            self.outcome.alerts += map(self.describe, alerts)

    def last_alerts(self) -> list[Alert]:
        """Return the alerts of a stream that will have no more rows: each open one gets its `over`."""
        if not self.monitor:
            return []
        return self.raise_waiting() + list(map(self.describe, self.monitor.end_incidents(_ONE_KEY)))

    def renumber(self) -> dict[int, int]:
        new_ids = super().renumber()
        if self.monitor:
            self.monitor.renumber(new_ids, is_whole=True)
        self.outcome.alerts = [_renumbered(each, new_ids) for each in self.outcome.alerts]
        return new_ids

    @property
    def has_levels(self) -> bool:
        """The parts of an embedding, of a direction or of a place have no level of their own."""
        return self.settings["metric"] == "euclidean" and "encoder" not in self.settings

    def subject(self, key_names: Sequence[str] | None = None) -> Subject:
        is_mixed = self.engine.is_mixed and key_names is None  # A fleet mixes keys, and not states.
        return Subject(self.window.n_features, self.names, key_names, self.engine.is_online, is_mixed)

    def values_of(self, rows: Floats) -> Floats:
        return rows

    def evidence(self, labels: Ints, scores: Floats | None, judged: Floats | None = None) -> Ints:
        """Return the labels for the monitor. Noise counts only among rows that are ``judged``."""
        return np.where(labels < 0, UNSURE if judged is None else -1, labels)

    def describe(self, alert: Alert) -> Alert:
        """Give an alert its cluster's name and words, and its summary."""
        alert = replace(alert, name=self.catalog.names().get(alert.cluster))
        if alert.cause in ("state", "rate") and alert.cluster >= 0:
            alert = self.explained(alert)
        return worded(alert)

    def explained(self, alert: Alert) -> Alert:
        """Add what sets an alert's cluster apart: its categories, or everything if no reading stood out."""
        codes = self.settings["unscaled_features"]
        has_moves = alert.contrasts or alert.swings or alert.oscillations
        if has_moves and not codes:
            return alert
        added = [each for each in self.contrasts_of(alert.cluster) if each.strength >= 1]
        if has_moves:
            features = {self.names[code] if self.names else code for code in codes}
            features -= {each.feature for each in alert.contrasts}
            added = [each for each in added if each.feature in features and each.value > each.elsewhere]
        added = added[: 3 - len(alert.contrasts)]
        basis: Basis = "usual"
        return replace(alert, contrasts=(*alert.contrasts, *added), bases=alert.bases + (basis,) * len(added))

    def _ids_in_use(self) -> list[int]:
        return super()._ids_in_use() + (self.monitor.open_clusters() if self.monitor else [])

    def _take_labeled(self, step: Labeled) -> None:
        if not self.engine.is_online:
            return
        piece = step.piece
        labels = self.evidence(piece.labels, step.scores)
        alerts, scores = self._observe(
            self.values_of(piece.rows), step.times, labels, step.first_row, step.births
        )
        self.outcome.alerts += alerts
        if piece.alert_scores is not None:
            piece.alert_scores[:] = scores

    def _take_settled(self, step: Settled) -> None:
        """Rows that get their ids only as their window closes raise their alerts at its last row."""
        assert self.monitor
        self.monitor.follow(step.values, step.shown, step.labels, step.heirs, self.catalog)
        if step.closes and not self.engine.is_online:
            labels = self.evidence(step.labels, None)
            alerts, self.late_alert_scores = self._observe(step.values, step.times, labels, step.first_row)
            for alert in alerts:
                late = replace(alert, raised_row=self.clock.n_rows - 1, raised_time=float(step.times[-1]))
                self.outcome.alerts.append(worded(late))

    def _observe(
        self, values: Floats, times: Floats, labels: Ints, first_row: int, births: Sequence[Birth] = ()
    ) -> tuple[list[Alert], Floats]:
        """Return the alerts and the alert scores of the next rows."""
        assert self.monitor
        n_rows = len(labels)
        numbers = np.arange(first_row, first_row + n_rows)
        keys = np.zeros(n_rows, np.int64)
        scores = np.empty(n_rows)
        step = MonitorStep(
            values, times, labels, numbers, keys, scores, self.subject(), arrivals_of(births, first_row)
        )
        transitions = self.monitor.observe(step, self.catalog)
        alerts = [each.alert for each in transitions]
        if not self.engine.oscillations:
            self.monitored_rows = None
            return list(map(self.describe, alerts)), scores
        rows = values if self.monitored_rows is None else np.vstack([self.monitored_rows, values])
        self.monitored_rows = rows[-_MOST_SWING_ROWS:].copy()
        offset = len(rows) - first_row - n_rows
        alerts = [
            self._with_oscillations(each, rows[: max(each.raised_row + 1 + offset, 0)]) for each in alerts
        ]
        return list(map(self.describe, alerts)), scores

    def _with_oscillations(self, alert: Alert, rows: Floats | None) -> Alert:
        """Add how the rows that end at an alert oscillate. Their cluster may be born only later."""
        oscillations = self.engine.oscillations
        is_of_readings = alert.kind in ("new", "back") and alert.cause not in _CAUSES_WITHOUT_SWINGS
        if rows is None or not (oscillations and is_of_readings):
            return alert
        n_rows = min(max(alert.raised_row + 1 - alert.row, _FEWEST_SWING_ROWS), _MOST_SWING_ROWS)
        found = oscillations.of_rows(self.positions(rows[-n_rows:]), self.catalog)
        return replace(alert, oscillations=self.named(found))

    def _monitor_latest_rows(self, monitor: Monitor) -> None:
        """Give a new monitor a start from the rows that the model still holds. They raise nothing.

        Rows from within an open alert would teach the fault as usual.
        """
        recent = self.window.recent()
        n_unlabeled = 0 if self.engine.is_online else self.window.n_open
        n_rows = len(recent.times) - n_unlabeled
        if n_rows <= 0 or monitor.inherited or (monitor.is_timed and not self.clock.timed):
            return
        labels = np.where(recent.labels < 0, UNSURE, recent.labels)
        first_row = self.clock.n_rows - len(labels)
        self._observe(recent.values[:n_rows], recent.times[:n_rows], labels[:n_rows], first_row)
        self.raise_waiting()
        monitor.silence_open()


@rule_of(Stream)
def _the_monitor_is_for_one_stream(stream: Any, settings: Any) -> None:
    require(not (stream.monitor and stream.monitor.is_fleet), "the monitor is that of a fleet")


def _renumbered(alert: Alert, new_ids: dict[int, int]) -> Alert:
    oscillations = [each._replace(against=new_ids.get(each.against, -1)) for each in alert.oscillations]
    return worded(replace(alert, cluster=new_ids.get(alert.cluster, -1), oscillations=tuple(oscillations)))


def arrivals_of(births: Sequence[Birth], first_row: int) -> list[Arrival]:
    """Among a stream's first rows every error is the first of its kind, so only a fatal one is urgent."""
    arrivals = []
    for birth in births:
        is_young = first_row + birth.last_row < YOUNG_ROWS
        arrivals.append(Arrival(birth.cluster, birth.last_row, birth.ages, birth.urgency > is_young))
    return arrivals


def _advice_on_width(n_features: int) -> str:
    if n_features > MOST_READINGS:
        return (
            f"Alerts on wide rows: with over {MOST_READINGS:,} features, alerts come only from clusters and "
            "from the pace of rows, and not from single readings."
        )
    if n_features > MOST_RELATED_READINGS:
        return (
            f"Alerts on wide rows: with over {MOST_RELATED_READINGS} features, no reading is compared with "
            "what the others predict."
        )
    return ""
