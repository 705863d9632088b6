"""Feed batches to a model, and hand back each row with its label, in input order."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from driftnest.model.estimator import StreamClusterer
from driftnest.model.keyed import KeyedClusterer
from driftnest.pipeline.batch import Batch, Labeled, joined
from driftnest.pipeline.completion import Completion
from driftnest.pipeline.features import Encoding
from driftnest.tracking.events import Event

Mode = Literal["settled", "immediate", "predict"]
Model = StreamClusterer | KeyedClusterer


@dataclass
class Labeler:
    """In settled mode, rows wait here until they fill a window, so the model never holds an unwritten row."""

    model: Model
    encoding: Encoding
    mode: Mode
    memory: dict[str, Any]  # What `Completion` remembers, in a run without keys.
    waiting: Batch | None = None

    def push(self, batch: Batch) -> Labeled:
        model, complete = self.model, Completion(self.encoding, batch.table, self.mode != "predict")
        if isinstance(model, KeyedClusterer):
            return self._push_keyed(model, batch, complete)
        complete(self.memory, batch.rows, slice(None))
        if self.mode == "predict":
            return Labeled(batch, *model._look_up(batch.rows), [])
        if self.mode == "settled":
            batch = joined([self.waiting, batch]) if self.waiting else batch
            n_open, size = _window_of(model)
            n_ready = max((n_open + len(batch)) // size * size - n_open, 0)
            batch, self.waiting = batch.cut(0, n_ready), batch.cut(n_ready)
        return self._learn(model, batch, self.mode == "immediate")

    def rows_to_push(self, n_wanted: int) -> int:
        """Return the fewest rows that bring this many labels."""
        if self.mode != "settled" or isinstance(self.model, KeyedClusterer):
            return n_wanted
        n_open, size = _window_of(self.model)
        return -(-(n_open + n_wanted) // size) * size - n_open - len(self.waiting or ())

    def finish(self, closes_window: bool) -> tuple[Labeled | None, list[Event]]:
        """Label the rows that still wait, and return them with the events of closing the window."""
        model, batch, self.waiting = self.model, self.waiting, None
        labeled = self._learn(model, batch, False) if batch and isinstance(model, StreamClusterer) else None
        if not closes_window or self.mode == "predict" or not self.has_learned:
            return labeled, []
        model.flush()
        if labeled and isinstance(model, StreamClusterer):
            labeled.labels = model.labels_[-len(labeled.labels) :]
            labeled.scores = model.outlier_score(labeled.batch.rows)
        return labeled, model.events_

    @property
    def has_learned(self) -> bool:
        if isinstance(self.model, KeyedClusterer):
            return self.model._blank is not None
        return self.model.__sklearn_is_fitted__() and self.model.n_rows_seen_ > 0

    def models(self) -> dict[str | None, StreamClusterer]:
        if isinstance(self.model, KeyedClusterer):
            return {**self.model.models_}
        return {None: self.model} if self.has_learned else {}

    def model_of(self, key: str | None) -> StreamClusterer | None:
        if isinstance(self.model, KeyedClusterer):
            return self.model.models_.get(key or "")
        return self.model if self.has_learned else None

    def memory_of(self, key: str | None) -> dict[str, Any]:
        if isinstance(self.model, KeyedClusterer):
            return getattr(self.model_of(key), "metadata_", {})
        return self.memory

    def described_model(self) -> Model:
        """Return the model, with all that a later run needs to encode rows for it."""
        if self.has_learned:
            self.model.metadata_.update(self.memory, columns=self.encoding.to_plain())
        return self.model

    def _learn(self, model: StreamClusterer, batch: Batch, immediate: bool) -> Labeled:
        if not len(batch):
            return Labeled(batch, np.empty(0, np.int64), np.empty(0), [])
        self._give_names(batch)
        return Labeled(
            batch, *model._label_and_score(batch.rows, batch.times, None, immediate), model.events_
        )

    def _push_keyed(self, model: KeyedClusterer, batch: Batch, complete: Completion) -> Labeled:
        gaps, rows = np.isnan(batch.rows) if complete.carried else None, batch.rows
        rows = rows if gaps is None else np.where(gaps, 0.0, rows)  # They must pass the model's checks.

        def prepare(memory: dict[str, Any], own: np.ndarray, places: np.ndarray) -> None:
            if gaps is not None:
                own[gaps[places]] = np.nan
            complete(memory, own, places)
            batch.rows[places] = own

        needed = prepare if complete.carried or complete.categories else None
        if self.mode == "predict":
            return Labeled(batch, *model._look_up(rows, batch.extras["keys"], needed), [])
        self._give_names(batch)
        model._learn(rows, batch.extras["keys"], batch.times, needed)
        return Labeled(batch, model.labels_, model.outlier_scores_, model.events_)

    def _give_names(self, batch: Batch) -> None:
        if not self.has_learned:
            self.model._begin(tuple(self.encoding.feature_names()), batch.times is not None)


def _window_of(model: StreamClusterer) -> tuple[int, int]:
    """Return the rows in the open window, and in a full one."""
    return model.n_open_rows_ if model.__sklearn_is_fitted__() else 0, model.window_size
