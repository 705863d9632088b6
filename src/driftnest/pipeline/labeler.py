"""Feed batches to a model, and hand back each row with its label, in input order."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from driftnest.kernels.arrays import Floats, Ints
from driftnest.model.geometry import METRICS
from driftnest.model.learner import Learner, Model
from driftnest.pipeline.batch import Batch, Labeled, joined
from driftnest.pipeline.completion import Completion
from driftnest.pipeline.event_records import Describer
from driftnest.pipeline.features import Encoding
from driftnest.tracking.events import Event

Mode = Literal["settled", "immediate", "predict"]


@dataclass
class Labeler:
    """In settled mode, rows wait here until they fill a window, so the model never holds an unwritten row."""

    learner: Learner
    encoding: Encoding
    mode: Mode
    waiting: Batch | None = None

    def push(self, batch: Batch) -> Labeled:
        if self.mode == "settled":
            batch = joined([self.waiting, batch]) if self.waiting else batch
            n_open, size = self.learner.n_open_rows, self.learner.template.window_size
            n_ready = max((n_open + len(batch)) // size * size - n_open, 0)
            batch, self.waiting = batch.cut(0, n_ready), batch.cut(n_ready)
        return self._label(batch)

    def rows_to_push(self, n_wanted: int) -> int:
        """Return the fewest rows that bring this many labels."""
        if self.mode != "settled":
            return n_wanted
        n_open, size = self.learner.n_open_rows, self.learner.template.window_size
        return -(-(n_open + n_wanted) // size) * size - n_open - len(self.waiting or ())

    def finish(self, closes_window: bool) -> tuple[Labeled | None, list[Event]]:
        """Label the rows that still wait, and return them with the events of closing the window."""
        learner, batch, self.waiting = self.learner, self.waiting, None
        labeled = self._label(batch) if batch else None
        if not closes_window or self.mode == "predict" or not learner.has_learned:
            return labeled, []
        learner.flush()
        if labeled:
            labeled.labels = learner.model.labels_[-len(labeled.labels) :]
            labeled.scores = learner.look_up(labeled.batch.rows, None, None)[1]
        return labeled, learner.model.events_

    def describer(self, key: str | None) -> Describer:
        return Describer(self.encoding, self.learner.metadata_of(key))

    def described_model(self) -> Model:
        """Return the model, with all that a later run needs to encode rows for it."""
        if self.learner.has_learned:
            self.learner.model.metadata_["columns"] = self.encoding.to_plain()
        return self.learner.model

    def _label(self, batch: Batch) -> Labeled:
        if not len(batch):
            return Labeled(batch, np.empty(0, np.int64), np.empty(0), [])
        learner, complete = self.learner, Completion(self.encoding, batch.table, self.mode != "predict")
        keys = batch.extras["keys"] if learner.is_keyed else None

        def prepare(memory: dict[str, Any], rows: Floats, places: Ints | slice) -> None:
            complete(memory, rows, places)
            METRICS[learner.template.metric].check(rows, None)  # A filled value may be out of range.
            batch.rows[places] = rows

        is_whole = all(column.fill is None and column.kind != "category" for column in self.encoding.features)
        needed = None if is_whole else prepare
        if self.mode == "predict":
            return Labeled(batch, *learner.look_up(batch.rows, keys, needed), [])
        if not learner.has_learned:
            learner.begin(tuple(self.encoding.feature_names()), self.encoding.width, batch.times is not None)
        return Labeled(batch, *learner.learn(batch.rows, keys, batch.times, self.mode == "immediate", needed))
