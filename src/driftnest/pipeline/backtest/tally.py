"""Count the pages of one sensitivity, and match them with the incidents as they are raised."""

from typing import Any, NamedTuple

import numpy as np

from driftnest.kernels.arrays import Floats
from driftnest.monitor.alert import Alert
from driftnest.monitor.constants import LONGEST_PAUSE
from driftnest.pipeline.backtest.coverage import Coverage, rows_of_keys
from driftnest.pipeline.backtest.envelope import Envelope
from driftnest.pipeline.backtest.trail import Trail
from driftnest.pipeline.batch import LabeledBatch
from driftnest.pipeline.labeler import Labeler
from driftnest.pipeline.observer import Observer

PAGE_KINDS = "new", "back", "silence"
MOST_PAGES = 2000  # That are kept for the report. All are counted.
MOST_CHARTED_KEYS = 12
ALL_KEYS = ""


class Page(NamedTuple):
    id: str
    kind: str
    cause: str
    keys: list[str | None]
    severity: float
    summary: str
    began: float
    raised: float
    is_false: bool


class Tally(Observer):
    """It must follow the `Alerter` that it hears."""

    def __init__(self, sensitivity: float, coverage: Coverage) -> None:
        self.sensitivity = sensitivity
        self.coverage = coverage
        self.n_pages = 0
        self.n_false = 0
        self.pages: list[Page] = []
        self.first_pages: dict[int, Page] = {}  # By incident.
        self.earlier_pages: dict[int, Page] = {}  # Each was still open when its incident began.
        self.peaks = np.full(len(coverage.incidents), np.nan)  # The highest alert score in each incident.
        self.envelopes: dict[str, Envelope] = {}
        self._charted = [key for key in dict.fromkeys(coverage.keys) if key][:MOST_CHARTED_KEYS]
        self._heard: list[tuple[Alert, dict[str, Any]]] = []
        self._open: dict[str, Page] = {}
        self._waiting: Floats = np.empty(0)  # The numbers of the rows that are read, but not yet labeled.
        self._latest = 0.0
        self._trail = Trail()

    def expect(self, positions: Floats) -> None:
        if not self.coverage.axis.column:
            self._waiting = np.append(self._waiting, positions)

    def hear(self, alert: Alert, record: dict[str, Any]) -> None:
        self._heard.append((alert, record))

    def observe(self, labeled: LabeledBatch, labeler: Labeler) -> None:
        positions = labeled.batch.times
        if positions is None:
            positions = self._waiting[: len(labeled.labels)]
            self._waiting = self._waiting[len(positions) :]
        if len(positions):
            self._latest = float(positions[-1])
            if labeled.alert_scores is not None and labeler.has_alert_scores:
                self._add_scores(positions, np.nan_to_num(labeled.alert_scores), labeled)
        places = {each.alert.id: each.place for each in labeled.alerts}
        stream = labeler.learner.stream
        has_times = stream and stream.clock.timed and self.coverage.axis.column
        if not has_times:
            self._trail.add(positions, labeled.batch.keys)
        longest_wait = LONGEST_PAUSE + labeler.n_rows_behind
        for alert, record in self._heard:
            if has_times:
                self._add_alert(alert, record, alert.time, alert.raised_time, longest_wait)
            else:  # The alert counts the rows of its model or key, which are not those of the input.
                place = places[alert.id]
                raised = float(positions[place]) if place >= 0 else self._latest
                n_later = len(positions) - 1 - place if place >= 0 else 0
                began = self._trail.position_of(alert.key, alert.raised_row - alert.row, n_later, raised)
                self._add_alert(alert, record, began, raised, longest_wait)
        self._heard = []

    def close(self, labeler: Labeler) -> None:
        for page in self._open.values():
            self._note_overlap(page, self.coverage.last)

    def _add_alert(
        self, alert: Alert, record: dict[str, Any], began: float, raised: float, longest_wait: int
    ) -> None:
        if alert.kind not in PAGE_KINDS:
            if alert.ends in self._open:
                self._note_overlap(self._open.pop(alert.ends), raised)
            return
        keys = list(record.get("keys") or [record["key"]])
        earliest = min(began, raised)
        n_rows = alert.raised_row - alert.row
        if n_rows > longest_wait:  # A score that crept up for long does not catch what ended on its way.
            earliest = raised - (raised - earliest) * longest_wait / n_rows
        met = self.coverage.met_by(earliest, raised, keys).tolist()
        page = Page(
            alert.id, alert.kind, alert.cause, keys, alert.severity, record["summary"], began, raised, not met
        )
        self.n_pages += 1
        self.n_false += page.is_false
        for index in met:
            self.first_pages.setdefault(index, page)
        if len(self.pages) < MOST_PAGES:
            self.pages.append(page)
        self._open[page.id] = page
        if len(self._open) > MOST_PAGES:
            del self._open[next(iter(self._open))]

    def _note_overlap(self, page: Page, end: float) -> None:
        for index in self.coverage.met_by(page.raised, end, page.keys).tolist():
            self.earlier_pages[index] = page

    def _add_scores(self, positions: Floats, scores: Floats, labeled: LabeledBatch) -> None:
        coverage = self.coverage
        here = np.flatnonzero(coverage.overlap(positions.min(), positions.max())).tolist()
        wanted = {*self._charted, *coverage.keys[here]} - {ALL_KEYS}
        rows = {ALL_KEYS: np.ones(len(positions), bool)}
        if wanted and labeled.batch.keys is not None:
            rows |= rows_of_keys(labeled.batch.keys, wanted)
        for key in rows.keys() & {ALL_KEYS, *self._charted}:
            self.envelopes.setdefault(key, Envelope()).add(positions[rows[key]], scores[rows[key]])
        for index in here:
            own = rows.get(coverage.keys[index], False) & coverage.overlap(positions, positions, index)
            if own.any():
                self.peaks[index] = np.fmax(self.peaks[index], scores[own].max())
