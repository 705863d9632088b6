"""Feed batches to a model, and hand back each row with its label, in input order."""

import copy
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np

from driftnest.errors import InputError, warn_now
from driftnest.kernels.arrays import Floats
from driftnest.model.geometry import METRICS
from driftnest.model.learner import Answer, Learner
from driftnest.model.learners import Model
from driftnest.model.recovery import savepoint
from driftnest.pipeline.batch import Batch, LabeledBatch, Raised, joined, no_rows
from driftnest.table.cells.csv_text import as_text
from driftnest.table.columns import TEXT
from driftnest.table.completion import Completion, Session
from driftnest.table.describer import Describer
from driftnest.table.encoding import Encoding
from driftnest.table.parsing import cells_of

Mode = Literal["settled", "immediate", "predict"]


@dataclass
class Labeler:
    """In settled mode, rows wait here until they fill a window, so the model never holds an unwritten row."""

    learner: Learner
    encoding: Encoding
    mode: Mode
    waiting: Batch | None = None
    looks_ahead: bool = False  # Whether rows that wait are tried on the model, so that alerts need not wait.
    choices: dict[str, Any] = field(default_factory=dict)  # Saved with the model, beside the columns.
    needs_alert_scores: bool = False
    _has_begun: bool = False

    def push(self, batch: Batch) -> LabeledBatch:
        if self.mode != "settled":
            return self._label(batch)
        whole = joined([self.waiting, batch]) if self.waiting else batch
        n_earlier = len(self.waiting or ())
        n_open = self._n_open_rows
        size = self.learner.template.window_size
        n_ready = max((n_open + len(whole)) // size * size - n_open, 0)
        labeled = self._label(whole.cut(0, n_ready))
        self.waiting = whole.cut(n_ready)
        if self.waiting and self.learner.template.factory.encodes_slowly:
            self._begin(self.waiting)
            self._rows(self.waiting)  # The encoder remembers them, so the window's end is no long wait.
        if self.looks_ahead:
            ahead = self._ahead()
            raised = labeled.alerts + [each._replace(place=each.place + n_ready) for each in ahead.alerts]
            if self.waiting:
                labeled.watched_scores = ahead.alert_scores
            labeled.alerts = [
                each._replace(place=each.place - n_earlier) for each in raised if each.place >= n_earlier
            ]
            labeled.watched = batch
        return labeled

    def rows_to_push(self, n_wanted: int) -> int:
        """Return the fewest rows that bring this many labels."""
        if self.mode != "settled":
            return n_wanted
        n_open = self._n_open_rows
        size = self.learner.template.window_size
        return -(-(n_open + n_wanted) // size) * size - n_open - len(self.waiting or ())

    def finish(self, closes_window: bool) -> LabeledBatch:
        """Label the rows that still wait, and return them with what closing the window brings."""
        learner = self.learner
        batch = self.waiting
        self.waiting = None
        labeled = self._label(batch or no_rows())
        if self.looks_ahead:
            labeled.watched = None
            labeled.alerts = []
        if not closes_window or not learner.has_learned:
            return labeled
        last = learner.flush(learn=self.mode != "predict")
        stream = learner.stream
        if batch and stream:
            n_rows = len(batch)
            labeled.labels = last.labels[-n_rows:]
            if not stream.engine.oscillations:  # A look-up would take these rows for the next ones.
                labeled.scores = stream.look_up(self._rows(batch))[1]
            labeled.names = None if last.names is None else last.names[-n_rows:]
            if labeled.alert_scores is not None and self.n_rows_behind:
                labeled.alert_scores = stream.late_alert_scores[-n_rows:]
        labeled.events = labeled.events + last.events
        labeled.alerts += self._raised(last)
        return labeled

    def describer(self, key: str | None) -> Describer:
        return Describer(self.encoding, self.learner.models.metadata_of(key))

    def described_model(self) -> Model:
        """Return the model, with all that a later run needs to encode rows for it."""
        if self.learner.has_learned:
            self.learner.model.metadata_.update(self.choices, columns=self.encoding.to_plain())
        return self.learner.model

    @property
    def n_rows_behind(self) -> int:
        """How many rows an alert may wait for its window. A fleet's never wait."""
        stream = self.learner.stream
        is_fleet = self.learner.has_keys and not self.learner.is_keyed
        return stream.window.size if stream and not (stream.engine.is_online or is_fleet) else 0

    @property
    def has_alert_scores(self) -> bool:
        """A window that is judged as it closes gives no scores to rows that have gone out."""
        return not (self.mode == "immediate" and self.n_rows_behind)

    @property
    def _n_open_rows(self) -> int:
        stream = self.learner.stream
        return stream.window.n_open if stream else 0

    def _raised(self, answer: Answer) -> list[Raised]:
        return [
            Raised(place, alert, self.learner.models.metadata_of(alert.key)) for place, alert in answer.alerts
        ]

    def _ahead(self) -> LabeledBatch:
        """Try the waiting rows on the model, and take back all that it learns from them."""
        if not self.waiting:
            return self._label(no_rows())
        self._begin(self.waiting)
        stream = self.learner.stream
        assert stream
        undo = savepoint(stream)
        stream.metadata = copy.deepcopy(stream.metadata)
        try:
            return self._label(replace(self.waiting, rows=self.waiting.rows.copy()))
        finally:
            undo()

    def _check_clock(self, batch: Batch) -> None:
        stream = self.learner.stream
        is_first = not self._has_begun
        self._has_begun = True
        learns_by_time = batch.times is not None and self.mode != "predict" and not self.learner.is_keyed
        if (
            is_first
            and learns_by_time
            and stream
            and stream.clock.n_rows
            and np.max(np.asarray(batch.times)) < stream.clock.now
        ):
            warn_now(
                "These rows are older than those that the model has learned. They count as coming all at "
                "once, which spoils alerts. To replay a file, give --no-learn."
            )

    def _begin(self, batch: Batch) -> None:
        if self.learner.stream is None:
            self.learner.begin(
                tuple(self.encoding.feature_names()), self.encoding.width, batch.times is not None
            )

    def _rows(self, batch: Batch) -> Floats:
        text = self.encoding.with_role(TEXT)
        if text:
            texts = as_text(cells_of(batch.table, text.name, "The input").combine_chunks())
            assert self.learner.stream
            return self.learner.template.factory.later_rows(self.learner.stream, texts)
        return batch.rows

    def _complete(self, batch: Batch) -> Iterable[Session]:
        """Add the features that depend on earlier rows. Return the sessions whose memories took these."""
        learner = self.learner
        learns = self.mode != "predict"
        sessions = learner.sessions(batch.keys, batch.times, len(batch), learns)
        shared = None if learner.is_keyed else learner.model.metadata_
        Completion(self.encoding, batch.table, batch.times, learns).apply(batch.rows, sessions, shared)
        METRICS[learner.template.metric].check(batch.rows, None)  # A filled value may be out of range.
        return sessions

    def _label(self, batch: Batch) -> LabeledBatch:
        if not len(batch):
            return LabeledBatch(batch, np.empty(0, np.int64), np.empty(0), [])
        learner = self.learner
        learn = self.mode != "predict"
        if not learn and not learner.template.alerts:
            self._complete(batch)
            answer = learner.feed(self._rows(batch), batch.keys, learn=False)
            return LabeledBatch(batch, answer.labels, answer.scores, [], answer.names)
        self._begin(batch)
        self._check_clock(batch)
        if self.needs_alert_scores and not self.has_alert_scores:
            raise InputError(
                "This algorithm judges rows only when their window closes, so --alert-score needs settled "
                "labels and no --key. The default algorithm has no such limit."
            )
        sessions = self._complete(batch)
        answer = learner.feed(
            self._rows(batch),
            batch.keys,
            batch.times,
            learn=learn,
            immediate=self.mode == "immediate",
            sessions=sessions,
        )
        return LabeledBatch(
            batch,
            answer.labels,
            answer.scores,
            answer.events,
            answer.names,
            batch,
            self._raised(answer),
            answer.alert_scores,
            answer.alert_scores,
        )
