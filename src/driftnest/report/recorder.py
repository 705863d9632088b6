"""Watch a run, keep its history, and write the page now and then."""

import contextlib
import copy
import math
import time
import zlib
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any

import numpy as np

from driftnest.atomic import atomic_write
from driftnest.kernels.arrays import Floats, Ints
from driftnest.model.keys import rows_by_key
from driftnest.monitor.alert import Alert
from driftnest.pipeline.batch import Delivery, LabeledBatch
from driftnest.pipeline.labeler import Labeler
from driftnest.pipeline.observer import Observer
from driftnest.pipeline.outputs.alert_log import N_WORST
from driftnest.pipeline.outputs.examples import packed_rows, shortened
from driftnest.pipeline.outputs.journal import Journal
from driftnest.pipeline.totals import Totals
from driftnest.report.close_ups import CloseUp
from driftnest.report.frames import DETAILED_KEYS, MOST_KEYS, Budget, keys_shown
from driftnest.report.history import History
from driftnest.report.lives import Card
from driftnest.report.readings import read_features
from driftnest.storage.declare import rule_of, saved, schema_of
from driftnest.storage.kinds import Array, integer, real, require
from driftnest.storage.values import Count
from driftnest.table.cells.plain_types import python_rows
from driftnest.table.columns import TEXT
from driftnest.table.encoding import Encoding
from driftnest.tracking.events import Event

REPORT = "report"
_ROWS_FOR_A_KEY = 100  # Each look ends a batch, and with many keys, a batch must be large to be fast.
_FIRST_WAIT = 3.0
_LEAST_WAIT = 10.0
_COST_FACTOR = 40
_MARGIN = 0.1  # In severity. Without it, keys would replace each other all the time.
Newcomer = tuple[Card, int, int]  # An example's card, its row, and its index in the batch.


@saved
@dataclass
class Recording:
    stride: Annotated[int, integer(1)]  # The rows between frames. It doubles whenever there are too many.
    n_rows: Count = 0  # Since the last frame.
    n_strides: Count = 0
    # The totals that frames already hold.
    scored: Annotated[Floats, Array(real(), 3)] = field(default_factory=lambda: np.zeros(3))
    histories: dict[str | None, History] = field(default_factory=dict)
    close_ups: dict[str, CloseUp] = field(default_factory=dict)  # By the alert's id.
    fingerprint: Count = 0  # Of the first row, so that names typed for other data stay with that.


@rule_of(Recording)
def _a_look_lies_ahead(recording: Any, settings: Any) -> None:
    require(recording.n_rows < recording.stride, "a frame is overdue")


@rule_of(Recording)
def _close_ups_name_features(recording: Any, settings: Any) -> None:
    width = min((len(history.origin) for history in recording.histories.values()), default=math.inf)
    drawn = [each for close_up in recording.close_ups.values() for each in close_up.curves + close_up.shares]
    require(all(not each.feature or each.feature < width for each in drawn), "a feature is unknown")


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
        self._early_end: str | None = None
        self._n_alerts_shown = 0  # With their `over` alerts.

    def begin(self, totals: Totals, state: Any) -> None:
        self.totals = totals
        self._n_alerts_shown = sum(totals.alerts.values())
        if state:
            self.recording = schema_of(Recording).load(state)
        self.recording.scored = self._scored()

    def rows_until_look(self) -> int:
        return self.recording.stride - self.recording.n_rows

    def hear(self, alert: Alert, record: dict[str, Any]) -> None:
        """On a live input, an alert may come before its rows."""
        close_up = None if alert.kind == "over" else CloseUp.of(alert, self.encoding)
        if close_up:
            self.recording.close_ups[alert.id] = close_up

    def observe(self, labeled: LabeledBatch, labeler: Labeler) -> None:
        recording = self.recording
        scored = self._scored()
        events = defaultdict(list)
        for event in labeled.events:
            events[event.key].append(event)
        groups = self._groups(labeled, labeler)
        if groups and not recording.fingerprint:
            recording.fingerprint = zlib.crc32(
                repr(python_rows(labeled.batch.table[:1])).encode(errors="replace")
            )
        newcomers = []
        for key, indices in groups.items():
            newcomers += self._record(key, labeled, indices, labeler, events[key])
        for episode in self.journal.alerts.episodes.values():
            if episode.key in groups and episode.cluster in recording.histories[episode.key].cards:
                recording.histories[episode.key].cards[episode.cluster].is_alerted = True
        self._extend_close_ups(labeler)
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
        began = time.monotonic()
        has_new_alerts = sum(self.totals.alerts.values()) != self._n_alerts_shown
        if any(not each.readings for each in self.recording.close_ups.values()):
            self._extend_close_ups(labeler)  # A silence brings no rows.
        if (self._has_news or has_new_alerts) and began >= self._due:
            with contextlib.suppress(PermissionError):  # On Windows, a browser may hold the page.
                self._write(labeler, is_running=True)
            self._due = began + max(_LEAST_WAIT, _COST_FACTOR * (time.monotonic() - began))

    def state(self) -> Any:
        return schema_of(Recording).dump(self.recording)

    def end_early(self, reason: str) -> None:
        self._early_end = shortened(reason, 1000)

    def close(self, labeler: Labeler) -> None:
        self._write(labeler, is_running=False)

    def _extend_close_ups(self, labeler: Labeler) -> None:
        recording = self.recording
        log = self.journal.alerts
        kept = log.worst() if len(recording.close_ups) > 2 * N_WORST else log.episodes
        recording.close_ups = {name: each for name, each in recording.close_ups.items() if name in kept}
        for alert_id, close_up in recording.close_ups.items():
            close_up.extend(log.episodes[alert_id], recording.histories, labeler.n_rows_behind)
        for history in recording.histories.values():
            history.trim_recent()

    def _scored(self) -> Floats:
        return np.append(self.totals.score_sums[0, [0, -1]], self.totals.n_scored)

    def _groups(self, labeled: LabeledBatch, labeler: Labeler) -> dict[str | None, Ints]:
        """Return the indices of each key that is followed. One with an alert replaces a calmer key."""
        n_rows = len(labeled.labels)
        if not n_rows:
            return {}
        if not labeler.learner.has_keys:
            return {None: np.arange(n_rows)}
        histories = self.recording.histories
        attention = self.journal.alerts.attention
        groups = rows_by_key(labeled.batch.extras["keys"], n_rows)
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
        return {key: indices for key, indices in groups.items() if key in followed}

    def _record(
        self,
        key: str | None,
        labeled: LabeledBatch,
        indices: Ints,
        labeler: Labeler,
        events: list[Event],
    ) -> list[Newcomer]:
        batch = labeled.batch
        histories = self.recording.histories
        model = labeler.learner.models.serving(key)
        stop = histories[key].open.stop if key in histories else 0
        is_counted = model and (
            labeler.mode != "predict" or labeler.learner.has_keys != labeler.learner.is_keyed
        )
        start = labeler.learner.models.n_rows_of(key) - len(indices) if is_counted else stop
        is_fresh = key not in histories or start != stop  # As after the key has expired.
        if start < 0:
            indices = indices[-start:]
            start = 0
            events[:] = _of_last_life(events, len(indices))
        selected = slice(None) if key is None else indices
        rows = np.require(batch.rows[selected], requirements=("C", "W"))
        rows = np.nan_to_num(rows) if labeler.mode == "predict" else rows  # An unknown key fills nothing in.
        times = (
            np.arange(start, start + len(indices), dtype=float)
            if batch.times is None
            else batch.times[selected]
        )
        if is_fresh:
            histories[key] = History.start(self._budget(key), rows[0], start, float(times[0]))
        alert_scores = np.zeros(len(indices))
        if labeled.alert_scores is not None:
            alert_scores = np.nan_to_num(labeled.alert_scores[selected]).clip(0, 1e38)
        found = histories[key].add_rows(
            rows, labeled.labels[selected], labeled.scores[selected], alert_scores, times, self.read
        )
        return [(card, start + index, int(indices[index])) for card, index in found]

    def _budget(self, key: str | None) -> Budget:
        histories = self.recording.histories
        if key in histories:
            return histories[key].budget
        sharers = 1 if key is None else DETAILED_KEYS if len(histories) < DETAILED_KEYS else MOST_KEYS
        budget = Budget.of(self.encoding.width, sharers)
        return budget._replace(n_rows=1, n_micro_clusters=0) if self.encoding.with_role(TEXT) else budget

    def _fill_in(self, newcomers: list[Newcomer], labeled: LabeledBatch) -> None:
        if not newcomers:
            return
        texts = packed_rows(labeled.batch.table, [index for *_, index in newcomers], self.encoding)
        for (card, row, _), text in zip(newcomers, texts, strict=True):
            card.examples = [(rank, at, text if at == row else old) for rank, at, old in card.examples]

    def _close_frames(self, labeler: Labeler) -> None:
        recording = self.recording
        learner = labeler.learner
        for key, history in recording.histories.items():
            history.close_frame(learner.models.serving(key))
            if len(history.frames) >= history.budget.n_frames:
                history.halve()
        recording.n_strides += 1
        recording.n_rows = 0
        is_full = recording.n_strides >= min(each.budget.n_frames for each in recording.histories.values())
        if (
            is_full
            or recording.stride < _ROWS_FOR_A_KEY * len(learner.models.current_keys) * learner.has_keys
        ):
            recording.stride *= 2
            recording.n_strides //= 2

    def _write(self, labeler: Labeler, is_running: bool) -> None:
        from driftnest.report.page import render

        histories = {
            key: _up_to_date(history, key, labeler) for key, history in self.recording.histories.items()
        }
        page = render(
            self.title,
            self.recording.fingerprint,
            histories,
            self.recording.close_ups,
            self.journal.alerts,
            labeler,
            self.totals,
            is_running,
            self._early_end,
        )
        with atomic_write(self.path) as file:
            file.write(page.encode(errors="replace"))
        self._has_news = False
        self._n_alerts_shown = sum(self.totals.alerts.values())


def _up_to_date(history: History, key: str | None, labeler: Labeler) -> History:
    """Return a copy whose last frame ends now. When the page is written never changes the history."""
    history = copy.copy(history)
    history.frames = list(history.frames)
    history.open = copy.copy(history.open)
    history.close_frame(labeler.learner.models.serving(key))
    return history


def _of_last_life(events: list[Event], n_rows: int) -> list[Event]:
    """Drop the events up to the last one at a row that this life has not reached."""
    return events[max((index + 1 for index, event in enumerate(events) if event.row >= n_rows), default=0) :]
