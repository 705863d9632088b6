"""Watch a run, keep its history, and write the page now and then."""

import contextlib
import copy
import time
import zlib
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any

import numpy as np

from driftnest.atomic import atomic_write
from driftnest.kernels.arrays import Floats, Ints
from driftnest.model.keys import places_by_key
from driftnest.monitor.alert import Alert
from driftnest.pipeline.batch import Delivery, Labeled
from driftnest.pipeline.labeler import Labeler
from driftnest.pipeline.observer import Observer
from driftnest.pipeline.outputs.journal import Journal
from driftnest.pipeline.totals import Totals
from driftnest.report.close_ups import extend_close_ups
from driftnest.report.examples import packed_row, packed_rows, shortened
from driftnest.report.frames import DETAILED_KEYS, MOST_KEYS, Budget, keys_shown
from driftnest.report.history import History
from driftnest.report.lives import Card
from driftnest.report.readings import read_features
from driftnest.report.shown_alerts import Details, ShownAlert, ShownAlerts
from driftnest.storage.declare import rule_of, saved, schema_of
from driftnest.storage.kinds import (
    Array,
    integer,
    real,
    require,
)
from driftnest.storage.values import (
    Count,
)
from driftnest.table.columns import TEXT
from driftnest.table.encoding import Encoding
from driftnest.tracking.events import Event

REPORT = "report"
_ROWS_FOR_A_KEY = 100  # Each look ends a batch, and with many keys, a batch must be large to be fast.
_FIRST_WAIT = 3.0
_LEAST_WAIT = 10.0
_COST_FACTOR = 40
_MARGIN = 0.1  # In severity. Without it, keys would take each other's place all the time.
Newcomer = tuple[Card, int, int]  # An example's card, its row, and its place in the batch.


@saved
@dataclass
class Recording:
    stride: Annotated[int, integer(1)]  # The rows between frames. It doubles whenever there are too many.
    n_rows: Count = 0  # Since the last frame.
    n_strides: Count = 0
    # The totals that frames already hold.
    scored: Annotated[Floats, Array(real(), 3)] = field(default_factory=lambda: np.zeros(3))
    histories: dict[str | None, History] = field(default_factory=dict)
    alerts: ShownAlerts = field(default_factory=ShownAlerts)
    fingerprint: Count = 0  # Of the first row, so that names typed for other data stay with that.


@rule_of(Recording)
def _a_look_lies_ahead(recording: Any, settings: Any) -> None:
    require(recording.n_rows < recording.stride, "a frame is overdue")


class Recorder(Observer):
    def __init__(
        self, path: Path, title: str, window_size: int, encoding: Encoding, journal: Journal
    ) -> None:
        self.path = path
        self.title = title
        self.encoding = encoding
        self.journal = journal
        self.read = read_features(encoding)
        self.recording = Recording(window_size)
        self.totals = Totals()
        self._due = time.monotonic() + _FIRST_WAIT
        self._has_news = False

    def begin(self, totals: Totals, state: Any) -> None:
        self.totals = totals
        if state:
            self.recording = schema_of(Recording).load(state)
        self.recording.scored = self._scored()

    def rows_until_look(self) -> int:
        return self.recording.stride - self.recording.n_rows

    def hear(self, alert: Alert, record: dict[str, Any], moves: list[str]) -> None:
        self._has_news = True
        if alert.kind == "over":
            self.recording.alerts.close(alert)
            return
        moved = sorted(record["contrasts"] + record["swings"], key=lambda each: -each["strength"])
        details = Details(
            moves=[shortened(move, 500) for move in moves],
            features=[shortened(each["feature"]) for each in moved],
            examples=[packed_row(row, self.encoding) for row in record["examples"]],
            usual=self._usual_levels(alert),
        )
        self.recording.alerts.open(alert, details, self.journal.alerts)

    def _usual_levels(self, alert: Alert) -> list[tuple[int, float | None]]:
        """Return the two features that moved most, each with its usual level if the alert has one."""
        names = self.encoding.feature_names()
        levels = {each.feature: each.elsewhere for each in alert.contrasts}
        usual = {}
        for each in sorted(alert.contrasts + alert.swings, key=lambda each: -each.strength):
            if isinstance(each.feature, int):
                usual[each.feature] = levels.get(each.feature)
            elif each.feature in names:  # A late sensor is no feature.
                usual[names.index(each.feature)] = levels.get(each.feature)
        return list(usual.items())[:2]

    def observe(self, labeled: Labeled, labeler: Labeler) -> None:
        recording = self.recording
        scored = self._scored()
        events = defaultdict(list)
        for event in labeled.events:
            events[event.key].append(event)
        alerts = defaultdict(list)
        for alert in recording.alerts.all(self.journal.alerts):
            alerts[alert.episode.key].append(alert)
        groups = self._groups(labeled, labeler)
        if groups and not recording.fingerprint:
            recording.fingerprint = zlib.crc32(
                repr(labeled.batch.table[:1].to_pydict()).encode(errors="replace")
            )
        newcomers = []
        for key, places in groups.items():
            newcomers += self._record(key, labeled, places, labeler, events[key], alerts[key])
            cards = recording.histories[key].cards
            for alert in alerts[key]:
                if alert.episode.cluster in cards:
                    cards[alert.episode.cluster].is_alerted = True
        self._fill_in(newcomers, labeled)
        for key, history in recording.histories.items():
            history.add_events(events[key])
            history.open.scores += scored - recording.scored
        recording.scored = scored
        self._has_news = True
        recording.n_rows += len(labeled.labels)
        if recording.n_rows >= recording.stride:
            self._close_frames(labeler)

    def tick(self, delivery: Delivery, labeler: Labeler) -> None:
        if self._has_news and (began := time.monotonic()) >= self._due:
            with contextlib.suppress(PermissionError):  # On Windows, a browser may hold the page.
                self._write(labeler, is_running=True)
            self._due = began + max(_LEAST_WAIT, _COST_FACTOR * (time.monotonic() - began))

    def state(self) -> Any:
        return schema_of(Recording).dump(self.recording)

    def close(self, labeler: Labeler) -> None:
        self._write(labeler, is_running=False)

    def _scored(self) -> Floats:
        return np.append(self.totals.score_sums[0, [0, -1]], self.totals.n_scored)

    def _groups(self, labeled: Labeled, labeler: Labeler) -> dict[str | None, Ints]:
        """Return the places of each key that is followed. One with an alert takes a calmer key's place."""
        n_rows = len(labeled.labels)
        if not n_rows:
            return {}
        if not labeler.learner.has_keys:
            return {None: np.arange(n_rows)}
        histories = self.recording.histories
        attention = self.recording.alerts.attention
        groups = places_by_key(labeled.batch.extras["keys"], n_rows)
        others = [key for key in groups if key not in histories]
        room = keys_shown(self.encoding.width)
        room = max(room - len(histories), 0)
        taken = others[:room]
        calm = sorted(histories, key=attention, reverse=True)[::-1] if others[room:] else []
        for key, leaver in zip(sorted(others[room:], key=attention, reverse=True), calm, strict=False):
            if attention(key)[1] > attention(leaver)[1] + _MARGIN:
                del histories[leaver]
                taken.append(key)
        followed = {*histories, *taken}
        return {key: places for key, places in groups.items() if key in followed}

    def _record(
        self,
        key: str | None,
        labeled: Labeled,
        places: Ints,
        labeler: Labeler,
        events: list[Event],
        alerts: list[ShownAlert],
    ) -> list[Newcomer]:
        batch = labeled.batch
        histories = self.recording.histories
        model = labeler.learner.model_of(key)
        stop = histories[key].open.stop if key in histories else 0
        is_counted = model and (
            labeler.mode != "predict" or labeler.learner.has_keys != labeler.learner.is_keyed
        )
        start = labeler.learner.n_rows_of(key) - len(places) if is_counted else stop
        is_fresh = key not in histories or start != stop  # As after the key has expired.
        if start < 0:
            places = places[-start:]
            start = 0
            events[:] = _of_last_life(events, len(places))
        own = slice(None) if key is None else places
        rows = np.require(batch.rows[own], requirements=("C", "W"))
        rows = np.nan_to_num(rows) if labeler.mode == "predict" else rows  # An unknown key fills nothing in.
        times = (
            np.arange(start, start + len(places), dtype=float) if batch.times is None else batch.times[own]
        )
        if is_fresh:
            histories[key] = History.start(self._budget(key), rows[0], start, float(times[0]))
        found = histories[key].add_rows(rows, labeled.labels[own], labeled.scores[own], times, self.read)
        extend_close_ups(histories[key], alerts, rows, labeled.labels[own], times)
        return [(card, start + place, int(places[place])) for card, place in found]

    def _budget(self, key: str | None) -> Budget:
        histories = self.recording.histories
        if key in histories:
            return histories[key].budget
        sharers = 1 if key is None else DETAILED_KEYS if len(histories) < DETAILED_KEYS else MOST_KEYS
        budget = Budget.of(self.encoding.width, sharers)
        return budget._replace(n_rows=1, n_micro_clusters=0) if self.encoding.with_role(TEXT) else budget

    def _fill_in(self, newcomers: list[Newcomer], labeled: Labeled) -> None:
        if not newcomers:
            return
        texts = packed_rows(labeled.batch.table, [place for *_, place in newcomers], self.encoding)
        for (card, row, _), text in zip(newcomers, texts, strict=True):
            card.examples = [(rank, own, text if own == row else old) for rank, own, old in card.examples]

    def _close_frames(self, labeler: Labeler) -> None:
        recording = self.recording
        learner = labeler.learner
        for key, history in recording.histories.items():
            history.close_frame(learner.model_of(key))
            if len(history.frames) >= history.budget.n_frames:
                history.halve()
        recording.n_strides = recording.n_strides + 1
        recording.n_rows = 0
        is_full = recording.n_strides >= min(each.budget.n_frames for each in recording.histories.values())
        if is_full or recording.stride < _ROWS_FOR_A_KEY * len(learner.keys()) * learner.has_keys:
            recording.stride, recording.n_strides = 2 * recording.stride, recording.n_strides // 2

    def _write(self, labeler: Labeler, is_running: bool) -> None:
        from driftnest.report.page import render

        histories = {
            key: _up_to_date(history, key, labeler) for key, history in self.recording.histories.items()
        }
        page = render(
            self.title,
            self.recording.fingerprint,
            histories,
            self.recording.alerts,
            self.journal.alerts,
            labeler,
            self.totals,
            is_running,
        )
        with atomic_write(self.path) as file:
            file.write(page.encode(errors="replace"))
        self._has_news = False


def _up_to_date(history: History, key: str | None, labeler: Labeler) -> History:
    """Return a copy whose last frame ends now. When the page is written never changes the history."""
    history = copy.copy(history)
    history.frames, history.open = list(history.frames), copy.copy(history.open)
    history.close_frame(labeler.learner.model_of(key))
    return history


def _of_last_life(events: list[Event], n_rows: int) -> list[Event]:
    """Drop the events up to the last one at a row that this life has not reached."""
    return events[max((place + 1 for place, event in enumerate(events) if event.row >= n_rows), default=0) :]
