"""Watch a run, keep its history, and write the page now and then."""

import contextlib
import copy
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.compute as pc

from driftnest.atomic import atomic_write
from driftnest.kernels.arrays import Floats, Ints
from driftnest.pipeline.batch import Delivery, Labeled
from driftnest.pipeline.labeler import Labeler
from driftnest.pipeline.observer import Observer
from driftnest.pipeline.totals import Totals
from driftnest.report.frames import Budget
from driftnest.report.history import History
from driftnest.storage.schema.runs import RECORDING
from driftnest.tracking.events import Event

KEYS_SHOWN = 8
_ROWS_FOR_A_KEY = 100  # Each look ends a batch, and with many keys, a batch must be large to be fast.
_FIRST_WAIT, _LEAST_WAIT, _COST_FACTOR = 3.0, 10.0, 40


@RECORDING.bind
@dataclass
class Recording:
    stride: int  # The rows between frames. It doubles whenever there are too many.
    n_rows: int = 0  # Since the last frame.
    scored: Floats = field(default_factory=lambda: np.zeros(3))  # The totals that frames already hold.
    histories: dict[str | None, History] = field(default_factory=dict)


class Recorder(Observer):
    def __init__(self, path: Path, title: str, window_size: int) -> None:
        self.path, self.title = path, title
        self.recording, self.totals = Recording(window_size), Totals()
        self._due, self._has_news = time.monotonic() + _FIRST_WAIT, False

    def begin(self, totals: Totals, state: Any) -> None:
        self.totals, self.recording = totals, RECORDING.load(state) if state else self.recording
        self.recording.scored = self._scored()

    def rows_until_look(self) -> int:
        return self.recording.stride - self.recording.n_rows

    def observe(self, labeled: Labeled, labeler: Labeler) -> None:
        recording, scored = self.recording, self._scored()
        for key, places in self._places(labeled, labeler).items():
            self._record(key, labeled, places, labeler)
        for history in recording.histories.values():
            history.open.scores += scored - recording.scored
        recording.scored, self._has_news = scored, True
        recording.n_rows += len(labeled.labels)
        if recording.n_rows >= recording.stride:
            self._close_frames(labeler)

    def tick(self, delivery: Delivery, labeler: Labeler) -> None:
        if self._has_news and (began := time.monotonic()) >= self._due:
            with contextlib.suppress(PermissionError):  # On Windows, a browser may hold the page.
                self._write(labeler, is_running=True)
            self._due = began + max(_LEAST_WAIT, _COST_FACTOR * (time.monotonic() - began))

    def state(self) -> Any:
        return RECORDING.dump(self.recording)

    def close(self, labeler: Labeler) -> None:
        self._write(labeler, is_running=False)

    def _scored(self) -> Floats:
        return np.append(self.totals.score_sums[0, [0, -1]], self.totals.n_scored)

    def _places(self, labeled: Labeled, labeler: Labeler) -> dict[str | None, Ints | slice]:
        if not labeler.learner.is_keyed:
            return {None: slice(None)}
        shown = list(self.recording.histories)
        if not len(labeled.labels):
            return dict.fromkeys(shown, slice(None))
        keys = labeled.batch.extras["keys"]
        if len(shown) < KEYS_SHOWN:
            shown = list(dict.fromkeys(shown + pc.unique(keys)[: 2 * KEYS_SHOWN].to_pylist()))[:KEYS_SHOWN]
        return {key: np.flatnonzero(pc.equal(keys, key).to_numpy()) for key in shown}

    def _record(self, key: str | None, labeled: Labeled, places: Ints | slice, labeler: Labeler) -> None:
        batch, histories, model = labeled.batch, self.recording.histories, labeler.learner.models().get(key)
        labels, events = labeled.labels[places], [event for event in labeled.events if event.key == key]
        if len(labels):
            stop = histories[key].open.stop if key in histories else 0
            start = model.n_rows_seen_ - len(labels) if model and labeler.mode != "predict" else stop
            if key not in histories or start != stop:  # A key that expires starts afresh, and so does this.
                if start < 0:
                    places, events = (
                        np.arange(len(batch))[places][-start:],
                        _of_last_life(events, len(labels) + start),
                    )
                budget = Budget.of(batch.rows.shape[1], 1 if key is None else KEYS_SHOWN)
                histories[key] = History.start(budget, batch.rows[places][0], max(start, 0))
            times = None if batch.times is None else batch.times[places]
            histories[key].add_rows(batch.rows[places], labeled.labels[places], times)
        if key in histories:
            histories[key].add_events(events)

    def _close_frames(self, labeler: Labeler) -> None:
        recording, is_full = self.recording, False
        for key, history in recording.histories.items():
            history.close_frame(labeler.learner.models().get(key))
            if len(history.frames) >= history.budget.n_frames:
                history.halve()
                is_full = True
        n_keys = len(labeler.learner.models()) * labeler.learner.is_keyed
        recording.stride *= 2 if is_full or recording.stride < _ROWS_FOR_A_KEY * n_keys else 1
        recording.n_rows = 0

    def _write(self, labeler: Labeler, is_running: bool) -> None:
        from driftnest.report.page import render

        histories = {
            key: _up_to_date(history, key, labeler) for key, history in self.recording.histories.items()
        }
        page = render(self.title, histories, labeler, self.totals, is_running)
        with atomic_write(self.path) as file:
            file.write(page.encode(errors="replace"))
        self._has_news = False


def _up_to_date(history: History, key: str | None, labeler: Labeler) -> History:
    """Return a copy whose last frame ends now. When the page is written never changes the history."""
    history = copy.copy(history)
    history.frames, history.open = list(history.frames), copy.copy(history.open)
    history.cards = {cluster: copy.copy(card) for cluster, card in history.cards.items()}
    history.close_frame(labeler.learner.models().get(key))
    return history


def _of_last_life(events: list[Event], n_rows: int) -> list[Event]:
    """Drop the events up to the last one at a row that this life has not reached."""
    return events[max((place + 1 for place, event in enumerate(events) if event.row >= n_rows), default=0) :]
