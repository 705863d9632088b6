"""Turn a run's alerts into records, in the input's own names and units, and hand them to their sinks."""

import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from driftnest.io.outputs.json_text import json_record
from driftnest.io.outputs.sink import Sink
from driftnest.monitor.alert import Alert, alert_id
from driftnest.monitor.wording import moves, sentence, spoken, where_of
from driftnest.pipeline.batch import Delivery, LabeledBatch
from driftnest.pipeline.labeler import Labeler
from driftnest.pipeline.observer import Observer
from driftnest.pipeline.outputs.examples import RecentRows
from driftnest.pipeline.outputs.journal import Journal
from driftnest.pipeline.outputs.silence import Pulse, Silence
from driftnest.pipeline.totals import Totals
from driftnest.storage import tables
from driftnest.storage.declare import schema_of
from driftnest.storage.kinds import Map, Maybe, Record
from driftnest.storage.values import TEXT
from driftnest.table.cells.times import show_time
from driftnest.table.describer import Describer

ALERTER_STATE = Record(table=tables.Table(), keys=tables.Table(), pulses=Map(Maybe(TEXT), schema_of(Pulse)))
_SEVERITY_OF_SILENCE = 0.8
Listener = Callable[[Alert, dict[str, Any]], None]  # It also gets the alert's record.


class Alerter(Observer):
    def __init__(
        self,
        sinks: list[Sink],
        min_severity: float,
        numeric: frozenset[str],
        is_live: bool,
        silence: float | None,
        listeners: list[Listener],
        journal: Journal,
    ) -> None:
        self.sinks = sinks
        self.min_severity = min_severity
        self.numeric = numeric
        self.is_live = is_live
        self.silence_seconds = silence
        self.listeners = listeners
        self.journal = journal

    def begin(self, totals: Totals, state: Any) -> None:
        stored = state and ALERTER_STATE.load(state)
        self.totals = totals
        self.recent = RecentRows(stored, self.numeric)
        self.silence = Silence(self.silence_seconds, stored["pulses"] if stored else {}, time.monotonic())

    def observe(self, labeled: LabeledBatch, labeler: Labeler) -> None:
        if labeled.watched:
            self.recent.add(labeled.watched, labeler.n_rows_behind)
        records = []
        describers = dict[int, Describer]()
        for index, alert, memory in labeled.alerts:
            # An `over` follows its alert, even if a restart has raised the least severity.
            is_wanted = alert.severity >= self.min_severity or alert.ends in self.journal.alerts.episodes
            if is_wanted and not self._was_told_by_the_clock(alert):
                examples = [] if alert.kind == "over" else self.recent.examples(alert, index)
                describer = describers.setdefault(id(memory), Describer(labeler.encoding, memory))
                records.append(self._record(alert, describer, examples))
        self._send(records)

    def tick(self, delivery: Delivery, labeler: Labeler) -> None:
        if not self.is_live:
            return
        now = time.monotonic()
        learner = labeler.learner
        alerts = []
        batch = delivery.batch
        if batch is not None:
            keys = batch.extras["keys"].unique().to_pylist() if learner.has_keys else ()
            returned = self.silence.arrive(keys, now, bool(delivery.lag))
            alerts = [self._over(key, "is sending again", labeler) for key in returned]
        # A model that does not learn lacks some keys, though they have not expired.
        if learner.has_keys and learner.model.max_idle and labeler.mode != "predict":
            for expired in self.silence.expired(learner.models.current_keys):
                alerts.append(self._over(expired, "has expired, and is no longer watched", labeler))
        silent = self.silence.newly_silent(
            now, learner.models.current_keys
        )  # It also forgets the expired keys.
        if self.min_severity > _SEVERITY_OF_SILENCE:
            silent = []
        for key, seconds in silent:
            alert = _silence(key, seconds, delivery.position.n_rows, labeler)
            alerts.append(alert)
            self.silence.pulses[key].opened = alert.id, alert.row, alert.time
        self._send([self._record(alert, labeler.describer(alert.key), []) for alert in alerts])

    def _was_told_by_the_clock(self, alert: Alert) -> bool:
        """The wall clock finds a silence, and so do the rows' times. Only the first to find it tells."""
        is_gap = alert.cause == "missing" and alert.cluster < 0 and alert.about is None
        if not (self.is_live and is_gap):  # The gap of a late sensor is `about` it.
            return False
        if alert.kind == "over":
            return alert.ends not in self.journal.alerts.episodes
        is_found_by_peers = alert.key is not None and alert.raised_row == alert.row
        return not is_found_by_peers or not self.silence.take_over(alert.keys or (alert.key,))

    def _over(self, key: str | None, reason: str, labeler: Labeler) -> Alert:
        pulse = self.silence.pulses[key]
        alert = _silence(key, 0.0, 0, labeler)
        assert pulse.opened
        ends, row, moment = pulse.opened
        pulse.opened = None
        alert = replace(
            alert, id=alert_id("over", ends), kind="over", ends=ends, row=row, time=moment, n_rows=0
        )
        summary = f"{'The input' if key is None else key} {reason}."
        return replace(alert, summary=summary, duration=max(alert.raised_time - moment, 0.0))

    def state(self) -> Any:
        self.wants_commit = False
        return ALERTER_STATE.dump(self.recent.state() | {"pulses": self.silence.pulses})

    def _send(self, records: list[dict[str, Any]]) -> None:
        for record in records:
            self.totals.alerts[record["kind"]] = self.totals.alerts.get(record["kind"], 0) + 1
        for sink in self.sinks:
            sink.write_records(list(map(json_record, records)), [record["key"] for record in records])
        self.wants_commit |= self.is_live and bool(records)  # A pipe cannot give its rows again.

    def _record(self, alert: Alert, describer: Describer, examples: list[dict[str, Any]]) -> dict[str, Any]:
        contrasts = describer.contrasts(alert.contrasts)
        swings = describer.swings(alert.swings)
        spelling = describer.encoding.time_spelling
        record: dict[str, Any] = vars(alert) | {
            "contrasts": contrasts,
            "swings": swings,
            "oscillations": [each._asdict() for each in alert.oscillations],
            "examples": examples,
            "episode": alert.ends or alert.id,
        }
        record |= {name: show_time(record[name], spelling) for name in ("time", "raised_time")}
        del record["example_rows"], record["bases"], record["forecasts"]
        worded = describer.moved(alert)[0]
        is_dated = isinstance(record["time"], str)
        is_by_the_clock = alert.cause == "missing" and alert.cluster < 0 and not alert.ratio
        silent = [
            each["feature"] for each in contrasts if examples and examples[-1].get(each["feature"], 0) is None
        ]
        said = [alert.summary] if is_by_the_clock else moves(alert, worded, swings, is_dated)
        if alert.cause == "stuck" and silent:  # Its last reading has only been held.
            record["summary"] = f"{silent[0]}{where_of(alert)} has stopped sending."
        elif alert.cause == "missing" and alert.cluster < 0 and alert.about:
            record["summary"] = _gap_of_a_sensor(alert, is_dated)
            said = [record["summary"]]
        elif not is_by_the_clock:
            record["summary"] = sentence(alert, worded, swings, is_dated)
        self.journal.add_alert(alert, record, said)
        for listener in self.listeners:
            listener(alert, record)
        return record


def _gap_of_a_sensor(alert: Alert, is_dated: bool) -> str:
    where = where_of(alert)
    if alert.kind == "over":
        return f"The gap in {alert.about} is over{where}."
    length = f"{alert.ratio:,.0f} times the usual gap"
    if is_dated:
        length = f"{spoken(alert.raised_time - alert.time)}, which is {length}"
    return f"A gap in {alert.about}{where}: no reading came for {length}."


def _silence(key: str | None, seconds: float, n_read: int, labeler: Labeler) -> Alert:
    """Its row and time are those of the sender's last row."""
    learner = labeler.learner
    waiting = labeler.waiting
    stream = learner.models[key].stream_ if key in learner.models else learner.stream
    n_rows = (stream.clock.n_rows if stream else 0) + len(waiting or ())
    moment = float(stream.clock.last_row_time) if stream and stream.clock.n_rows else 0.0
    if waiting:
        moment = n_rows - 1.0 if waiting.times is None else float(waiting.times[-1])
    subject = "The input" if key is None else key
    row = max(n_rows - 1, 0)
    return Alert(
        id=alert_id("silence", key, n_rows, moment, n_read * (key is None)),
        kind="silence",
        cluster=-1,
        name=None,
        key=key,
        row=row,
        time=moment,
        raised_row=row,
        raised_time=moment,
        severity=_SEVERITY_OF_SILENCE,
        summary=f"{subject} has sent nothing for {spoken(seconds)}.",
        contrasts=(),
        swings=(),
        examples=np.zeros((0, 0)),
        example_rows=(),
        duration=round(seconds, 1),
        cause="missing",
    )
