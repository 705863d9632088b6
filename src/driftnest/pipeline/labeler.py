"""Feed batches to a model, and hand back each row with its label, in input order."""

from typing import Any, Literal

import numpy as np
import pyarrow as pa

from driftnest.model.estimator import StreamClusterer
from driftnest.pipeline.batch import Batch, Labeled

Mode = Literal["settled", "immediate", "predict"]


class Labeler:
    """In settled mode, rows wait here until they fill a window, so the model never holds an unwritten row."""

    def __init__(self, model: StreamClusterer, names: list[str], mode: Mode) -> None:
        self.model, self.names, self.mode = model, names, mode
        self.waiting: Batch | None = None

    def push(self, batch: Batch) -> Labeled:
        if self.mode == "predict":
            return Labeled(batch, self.model.predict(batch.rows), self.model.outlier_score(batch.rows), [])
        if self.mode == "immediate":
            labels, scores = self.model.predict_and_learn(self._named(batch.rows), timestamps=batch.times)
            return Labeled(batch, labels, scores, self.model.events_)
        batch = self.waiting.joined(batch) if self.waiting else batch
        labeled = Labeled(batch, np.empty(len(batch), np.int64), np.empty(len(batch)), [])
        size: int = self.model.window_size
        start, stop = 0, size - (self.model.n_open_rows_ if self.model.__sklearn_is_fitted__() else 0)
        while stop <= len(batch):
            rows = batch.rows[start:stop]
            self.model.partial_fit(
                self._named(rows), timestamps=None if batch.times is None else batch.times[start:stop]
            )
            labeled.labels[start:stop], labeled.scores[start:stop] = (
                self.model.labels_,
                self.model.outlier_score(rows),
            )
            labeled.events += self.model.events_
            start, stop = stop, stop + size
        self.waiting = batch.cut(start)
        return Labeled(batch.cut(0, start), labeled.labels[:start], labeled.scores[:start], labeled.events)

    def finish(self) -> Labeled | None:
        """Settle the rows that still wait, by closing their window early."""
        batch, self.waiting = self.waiting, None
        if not batch:
            return None
        events = self.model.partial_fit(self._named(batch.rows), timestamps=batch.times).events_
        self.model.flush()
        labels, scores = self.model.labels_[-len(batch) :], self.model.outlier_score(batch.rows)
        return Labeled(batch, labels, scores, events + self.model.events_)

    def _named(self, rows: np.ndarray) -> Any:
        """The model takes its feature names from the first rows that it sees."""
        if self.model.__sklearn_is_fitted__() and self.model.n_rows_seen_:
            return rows
        return pa.table(list(rows.T), names=self.names)
