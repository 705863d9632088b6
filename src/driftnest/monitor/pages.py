"""Make an alert of what was found, unless the user has silenced all of it."""

import math
from dataclasses import dataclass, replace

import numpy as np

from driftnest.kernels.arrays import Floats
from driftnest.monitor import causes
from driftnest.monitor.alert import Alert, AlertKind, Cause, alert_id, severity_of
from driftnest.monitor.causes import Finding
from driftnest.monitor.constants import HALF_LIFE_ROWS, N_PEAKS, NEARLY, ONSET_ROWS, OUTLIER, RARE_SHARE
from driftnest.monitor.forecast import forecast_of
from driftnest.monitor.lines import GAP, PACE, STATE
from driftnest.monitor.quiet import silences
from driftnest.monitor.state import CHANGED_ROW, CHANGED_TIME, FIRST, PEAK, PREVIOUS, RESOLUTION, WORST
from driftnest.monitor.step import Subject
from driftnest.monitor.view import KeyView, Moment
from driftnest.tracking.catalog import Catalog
from driftnest.tracking.events import Contrast

_N_SHOWN = 3


@dataclass
class Pager:
    view: KeyView
    catalog: Catalog
    subject: Subject
    boost: float  # What the sensitivity has multiplied the scores by.
    is_fixed: bool
    values: Floats | None = None  # Of the latest row, if it is at hand.

    def about_readings(self, findings: list[Finding], visitor: int | None) -> Alert | None:
        """Return the alert for readings that moved, for the cluster ``visitor`` that came, or for both."""
        alert = self._without_visitor(findings[0]) if visitor is None else self._with_visitor(visitor)
        if (visitor is None and self._is_joined_state(findings)) or self._is_routine(findings):
            return None
        if not findings:
            return self._unless_quiet(self._with_examples(alert))
        if visitor is not None:
            of_a_state = (
                ("spike", "shift", "relation", "peers") if alert.kind == "back" else ("spike", "shift")
            )
            findings = [
                each._replace(cause=alert.cause) if each.cause in of_a_state else each for each in findings
            ]
        elif alert.kind == "silence":
            findings = [
                each._replace(cause="missing") if each.cause == "schedule" else each for each in findings
            ]
        heard = [each for each in findings if not self._is_quiet(alert.cluster, each)]
        if not heard or (heard[0] is not findings[0] and self._score(heard[0].share) <= 1):
            return None
        lead = heard[0]
        if visitor is None or lead is not findings[0]:
            alert = replace(alert, severity=self._severity(self._score(lead.share)))
        if lead.cause == "stuck":
            past = self.view.past[:, lead.reading]
            alert = replace(alert, row=int(past[CHANGED_ROW]), time=float(past[CHANGED_TIME]))
        levels = [each for each in heard[:_N_SHOWN] if not each.is_swing]
        swings = [each for each in heard[:_N_SHOWN] if each.is_swing]
        alert = replace(
            alert,
            cause=lead.cause,
            ratio=alert.ratio if lead.cause == "rate" else None,
            contrasts=tuple(map(self._contrast, levels)),
            swings=tuple(map(self._contrast, swings)),
            bases=tuple(each.basis for each in levels),
            forecasts=tuple(filter(None, (forecast_of(self.view, each.line) for each in levels))),
        )
        return self._with_examples(alert)

    def about_the_row(self, finding: Finding) -> Alert | None:
        """Return the alert for a gap, for a surge in the pace of rows, or for rows at an odd time."""
        latest = self.view.latest
        gaps = np.diff([moment.time for moment in latest.moments])
        score = self._score(finding.share)
        if finding.line == GAP and len(gaps):
            alert = self._alert("silence", "missing", -1, latest.moments[gaps.argmax()], score)
            return self._unless_quiet(replace(alert, ratio=float(finding.value)))
        if finding.line == PACE and len(gaps):
            usual = float(self.view.key["usual_gap"])
            recent = max(
                float(gaps[-len(latest.labels_since(self.view.onset.row)) :].mean()),
                usual / OUTLIER**2,
                1e-100,
            )
            return self._unless_quiet(
                replace(self._alert("new", "rate", -1, self.view.onset, score), ratio=usual / recent)
            )
        alert = self._alert("new", "schedule", max(latest.labels[-1], -1), self.view.onset, score)
        return self._unless_quiet(self._with_examples(alert))

    def about_silence(self, time: float, score: float) -> Alert | None:
        """Tell of a key that has sent nothing up to this time."""
        now = self.view.now
        alert = self._alert("silence", "missing", -1, now, score)
        ratio = (time - now.time) / float(self.view.key["usual_gap"])
        return self._unless_quiet(replace(alert, raised_time=time, ratio=ratio))

    def about_absence(self, slot: int) -> Alert | None:
        """Return the alert for a steady cluster that has stopped."""
        cluster = self.view.state.clusters.table[slot]
        gap = self.view.state.totals[0]["n_rows"] - cluster["last"]
        usual_gap = (cluster["last"] - cluster["first"]) / (cluster["n_seen"] - 1)
        last_seen = Moment(int(cluster["last_row"]), float(cluster["last_time"]))
        alert = self._alert("silence", "missing", int(cluster["id"]), last_seen, 1.0)
        return self._unless_quiet(replace(alert, ratio=float(gap / usual_gap)))

    def _without_visitor(self, lead: Finding) -> Alert:
        view = self.view
        labels = view.latest.labels_since(view.onset.row)
        cluster = max(labels, key=labels.count)
        if lead.cause == "spike":
            cluster = view.worst_label
        elif labels.count(cluster) <= NEARLY * len(labels):
            cluster = -1  # Its rows are of several clusters.
        cluster = max(cluster, -1)
        absentee = causes.absentee(view, lead, cluster)
        if absentee is not None:
            return self._alert("silence", "missing", absentee, view.onset, 1.0)
        return self._alert("new", lead.cause, cluster, view.onset, 1.0)

    def _with_visitor(self, cluster: int) -> Alert:
        view = self.view
        entry = view.cluster(cluster)
        first = view.latest.labels.index(cluster)
        start = min(view.onset, view.latest.moments[first])
        is_back = entry["was_in_incident"] or self._has_come_before(cluster, start.row)
        alert = self._alert(
            "back" if is_back else "new", "state", cluster, start, max(view.case["score"], 1.0)
        )
        usual = view.usual_share(cluster)
        if self.subject.is_mixed and is_back and usual > RARE_SHARE / 5 and not entry["pages_at"]:
            since = view.latest.labels[first:]
            return replace(alert, cause="rate", ratio=since.count(cluster) / len(since) / usual)
        return alert

    def _is_joined_state(self, findings: list[Finding]) -> bool:
        """Tell whether the readings are only at the level of a cluster that is joined to a usual one."""
        are_levels = all(
            each.cause == "shift" and each.basis != "state" and not each.is_swing for each in findings
        )
        return are_levels and int(self.view.key["state"]) in self.catalog.joins()

    def _is_routine(self, findings: list[Finding]) -> bool:
        """Tell whether the readings are only those of a large state that has come often.

        The bars cannot tell, where stays are as long as their memory.
        """
        view = self.view
        cluster = view.latest.labels[-1]
        if cluster < 0 or view.is_fleet or self.subject.is_mixed or view.cluster(cluster)["pages_at"]:
            return False
        if view.usual_share(cluster) > 0.5:  # The bars know this one.
            return False
        lives = self.catalog.lives
        least_rows = max(RARE_SHARE * lives["n_rows"].sum(), HALF_LIFE_ROWS)
        is_common = (lives["n_visits"] > N_PEAKS) & (lives["n_rows"] > least_rows)
        if cluster not in lives["id"][is_common]:
            return False
        for finding in findings:
            state_line = causes.lines_of(view, finding.reading)[STATE]
            if finding.cause in ("stuck", "schedule") or finding.is_swing:
                return False
            if view.evidence[PEAK, state_line] > view.limit / 2:
                return False
        return True

    def _has_come_before(self, cluster: int, row: int) -> bool:
        lives = self.catalog.lives
        life = lives[(lives["id"] == cluster) & (lives["n_rows"] > 0)]
        if self.is_fixed or not len(life):
            return bool(len(life))
        # A fleet's catalog counts the rows of all keys, so its first rows say nothing of this key's.
        return self.subject.key_names is None and bool(life["first_row"][0] < row - ONSET_ROWS)

    def _score(self, share: float) -> float:
        """Return the score that the page would have if this were its largest share."""
        return float(self.view.case["score"] * share / self.view.evidence[PEAK].max())

    def _severity(self, score: float) -> float:
        return severity_of(score / self.boost)

    def _is_quiet(self, cluster: int, finding: Finding) -> bool:
        """A reading that has left its state, and entered no other, is still under that state's rules."""
        is_stateless = cluster < 0 and finding.cause != "state"
        clusters = [cluster, int(self.view.key["state"])] if is_stateless else [cluster]
        notes = [self.catalog.notes[each] for each in clusters if each in self.catalog.notes]
        severity = self._severity(self._score(finding.share))
        return any(silences(note, finding.cause, self._name(finding), severity) for note in notes)

    def _unless_quiet(self, alert: Alert) -> Alert | None:
        note = self.catalog.notes.get(alert.cluster)
        return None if note and silences(note, alert.cause, None, alert.severity) else alert

    def _name(self, finding: Finding) -> str | int:
        names = self.subject.feature_names
        return names[finding.reading] if names else finding.reading

    def _contrast(self, finding: Finding) -> Contrast:
        """Round to the reading's own precision, unless that would hide the difference."""
        value = float(finding.value)
        expected = float(finding.expected)
        resolution = self.view.past[RESOLUTION, finding.reading]
        if abs(value - expected) > 2 * resolution and not finding.is_swing:
            value = round(value, decimals_of(resolution))
            expected = round(expected, decimals_of(resolution))
        return Contrast(self._name(finding), value, expected, finding.share)

    def _alert(self, kind: AlertKind, cause: Cause, cluster: int, start: Moment, score: float) -> Alert:
        now = self.view.now
        key_names = self.subject.key_names
        key = None if key_names is None else key_names[self.view.number]
        return Alert(
            id=alert_id(key, kind, cause, start, now, self.view.past[PREVIOUS].tolist()),
            kind=kind,
            cluster=cluster,
            name=None,
            key=key,
            row=start.row,
            time=start.time,
            raised_row=now.row,
            raised_time=now.time,
            severity=self._severity(score),
            summary="",
            contrasts=(),
            swings=(),
            examples=np.zeros((0, self.subject.n_features)),
            example_rows=(),
            cause=cause,
        )

    def _with_examples(self, alert: Alert) -> Alert:
        """Show the first, the worst and the latest row, if they carry the alert's cluster."""
        view = self.view
        rows = {
            int(view.case["first_row"]): view.examples[FIRST],
            int(view.case["worst_row"]): view.examples[WORST],
        }
        if self.values is not None and alert.cause != "spike":
            rows[view.now.row] = self.values
        labels = {row: view.latest.label_at(row) for row in sorted(rows)}
        shown = [
            row for row, label in labels.items() if label is not None and max(label, -1) == alert.cluster
        ]
        examples = np.array([rows[row] for row in shown]).reshape(len(shown), self.subject.n_features)
        return replace(alert, examples=examples, example_rows=tuple(shown))


def decimals_of(resolution: float) -> int:
    """Return the decimals that a step needs, such as 2 for 0.25, but no more than three digits of it."""
    first = max(math.ceil(-math.log10(resolution) - 1e-6), 0)
    for decimals in first, first + 1:
        if abs(round(resolution, decimals) - resolution) < 1e-6 * resolution:
            return decimals
    return first + 2
