"""The base of every estimator: it checks a call in full, then hands it to the stream."""

import os
import secrets
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import IO, Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClusterMixin

from driftnest.atomic import atomic_write
from driftnest.errors import DriftnestWarning, InputError
from driftnest.kernels.arrays import Floats, Ints
from driftnest.model.clock import Clock
from driftnest.model.engine import Engine
from driftnest.model.geometry import METRICS
from driftnest.model.parameters import (
    Allowed,
    checked_parameters,
    integer,
    one_of,
    parameter,
    positive,
    sequence_of,
    thread_count,
)
from driftnest.model.results import Results
from driftnest.model.scaling import BOUNDS, Scaler
from driftnest.model.stream import Outcome, Stream
from driftnest.model.validation import Names, as_rows, as_times, as_weights
from driftnest.model.window import Window
from driftnest.storage.container import write_model
from driftnest.tracking.summary import Space
from driftnest.tracking.tracker import Tracker

_SEED_SOURCE = Allowed(
    "a NumPy random generator or None",
    lambda value: value is None or isinstance(value, np.random.RandomState | np.random.Generator),
    lambda value: secrets.randbits(63) if value is None else int.from_bytes(value.bytes(7)),
)


@dataclass(eq=False, repr=False, kw_only=True)
class StreamClusterer(Results, ClusterMixin, BaseEstimator):
    """What all of driftnest's estimators can do."""

    metric: str = parameter(
        "euclidean",
        one_of(*METRICS),
        "How to measure distance. Haversine takes latitude and longitude in degrees, and measures in meters.",
    )
    scale: Any = parameter(
        None,
        one_of(None, "range", "standard", "robust") | BOUNDS,
        "Divide each feature by its range, standard deviation or interquartile range, as learned from the "
        "stream, or by the width of fixed bounds. Results stay in the units of the input.",
    )
    feature_weights: Any = parameter(
        None, one_of(None) | sequence_of(positive(1e6)), "A factor for each feature, applied after scaling."
    )
    unscaled_features: Any = parameter(
        (),
        sequence_of(integer(0)),
        "The positions of features that `scale` leaves alone, such as one-hot codes.",
    )
    confirm_windows: int = parameter(
        2, integer(1, 10_000), "For how many windows in a row a change must hold before it raises an event."
    )
    random_state: Any = parameter(
        0, integer(0, 2**63 - 1) | _SEED_SOURCE, "The seed. The same seed and rows give the same results."
    )

    def fit(self, X: Any, y: Any = None, *, timestamps: Any = None) -> Self:
        """Start afresh, learn the rows in order, settle every label, and number the ids from 0."""
        rows, names = as_rows(X)
        if not len(rows):
            raise InputError(
                f"Found array with 0 sample(s) (shape={rows.shape}) while a minimum of 1 is required."
            )
        times = None if timestamps is None else as_times(timestamps, len(rows))
        stream = self._start(rows, names, times is not None)
        outcome, tail = stream.feed(rows, times, None, n_threads=self._n_threads), stream.flush()
        outcome.labels[len(rows) - len(tail.labels) :] = tail.labels
        outcome.events += tail.events
        outcome.windows += tail.windows
        outcome.advice += tail.advice
        stream.renumber(outcome)
        return self._finish(stream, outcome)

    def partial_fit(
        self, X: Any, y: Any = None, *, timestamps: Any = None, sample_weight: Any = None
    ) -> Self:
        """Learn the next rows of the stream, and set `labels_` and `events_`.

        Parameters
        ----------
        X : A NumPy array, or a pandas, Polars or Arrow table. Named columns may come in any order.
        y : Ignored.
        timestamps : Numbers or dates, one for each row. Give them in every call or in none.
        sample_weight : How many rows each row counts for. A row of weight 0 is only labeled.
        """
        stream, rows, times, weights = self._check_call(X, timestamps, sample_weight)
        outcome = None
        if len(rows) == 1:
            outcome = stream.feed_one(
                rows[0], None if times is None else float(times[0]), 1.0 if weights is None else weights[0]
            )
        return self._finish(stream, outcome or stream.feed(rows, times, weights, n_threads=self._n_threads))

    def predict_and_learn(
        self, X: Any, *, timestamps: Any = None, sample_weight: Any = None
    ) -> tuple[Ints, Floats]:
        """Learn like `partial_fit`, and return each row's label and outlier score from the rows before it."""
        return self._label_and_score(X, timestamps, sample_weight, immediate=True)

    def flush(self) -> Self:
        """Close the open window now. `labels_` becomes the settled labels of its rows."""
        return self._finish(self._fitted, self._fitted.flush())

    def advance(self, time: Any) -> Self:
        """Move the clock to a time without any rows. `events_` holds the deaths that this causes."""
        return self._finish(self._fitted, self._fitted.advance(float(as_times(time, 1)[0])))

    def predict(self, X: Any) -> Ints:
        """Return the id of the cluster that each row falls in, or -1."""
        return self._look_up(X)[0]

    def outlier_score(self, X: Any) -> Floats:
        """Return how strange each row is, from 0 to 1. `predict` calls a row above 0.5 noise."""
        return self._look_up(X)[1]

    def save(self, file: str | os.PathLike[str] | IO[bytes]) -> None:
        """Write the model to a path, atomically, or to a binary file. The open window stays open."""
        if isinstance(file, str | os.PathLike):
            with atomic_write(Path(file)) as opened:
                return self.save(opened)
        if self.__sklearn_is_fitted__():
            content = {"settings": self._stream.settings, "stream": self._stream, "outcome": self._outcome}
        else:
            content = {"settings": checked_parameters(self)}
        return write_model(file, self._algorithm_name(), content)

    def _label_and_score(self, X: Any, timestamps: Any, weights: Any, immediate: bool) -> tuple[Ints, Floats]:
        stream, rows, times, weights = self._check_call(X, timestamps, weights)
        scores = np.empty(len(rows))
        outcome = stream.feed(rows, times, weights, scores, immediate, self._n_threads)
        return self._finish(stream, outcome).labels_, scores

    @property
    def _n_threads(self) -> int:
        return thread_count(self.__dict__.get("n_jobs"))

    def _new_engine(self, settings: dict[str, Any], n_dimensions: int) -> Engine:
        raise NotImplementedError

    def _default_half_life_rows(self, settings: dict[str, Any]) -> float:
        return float(settings["window_size"])

    @classmethod
    def _algorithm_name(cls) -> str:
        ours = (base for base in cls.__mro__ if base.__module__.startswith("driftnest."))
        return next(ours).__name__.lower()

    @classmethod
    def _restore(cls, content: dict[str, Any]) -> Self:
        model = cls(**content["settings"])
        if "stream" in content:
            model._stream, model._outcome = content["stream"], content["outcome"]
        return model

    def __setattr__(self, name: str, value: Any) -> None:
        # The stream keeps the settings that it began with, so a change must not pass unnoticed.
        if name in self.__dataclass_fields__ and "_stream" in self.__dict__:
            self.__dict__["_parameters_were_set"] = True
        self.__dict__[name] = value

    def _start(self, rows: Floats, names: Names, timed: bool) -> Stream:
        settings = checked_parameters(self)
        settings.pop("n_jobs", None)  # It changes no result, so it may change at any time.
        if settings["scale"] is not None and settings["metric"] != "euclidean":
            raise InputError(
                f"scale must be None with metric={settings['metric']!r}, which sets its own scale."
            )
        if settings["feature_weights"] and settings["metric"] == "haversine":
            raise InputError("feature_weights must be None with metric='haversine'.")
        half_life = settings.get("half_life", settings.get("horizon"))
        if isinstance(half_life, timedelta):
            if not timed:
                raise InputError("A timedelta for half_life or horizon needs rows with timestamps.")
            half_life = half_life.total_seconds()
        geometry = METRICS[settings["metric"]]
        geometry.check(rows, names)
        n_dimensions = geometry.positions(rows[:0]).shape[1]
        window = Window.start(settings["window_size"], rows.shape[1])
        scaler = Scaler.start(settings, n_dimensions)
        return Stream(
            settings,
            names,
            self._new_engine(settings, n_dimensions),
            window,
            Clock(timed, None if half_life == "auto" else half_life, self._default_half_life_rows(settings)),
            scaler,
            Space(np.zeros(n_dimensions), scaler.gain),
            # A window that is closed early counts if it is at least half full.
            Tracker.start((settings["confirm_windows"] - 0.5) * window.size, n_dimensions),
        )

    def _begin(self, names: tuple[str, ...], timed: bool) -> None:
        """Start a stream with named features, whose rows will come as plain arrays."""
        self._finish(self._start(np.empty((0, len(names))), names, timed), Outcome(np.empty(0, np.int64)))
        self.__dict__["_has_begun"] = True

    def _check_rows(self, stream: Stream, X: Any) -> Floats:
        rows, _ = as_rows(X, stream.names)
        if rows.shape[1] != (expected := stream.window.buffer.values.shape[1]):
            raise InputError(
                f"X has {rows.shape[1]} features, but {type(self).__name__} is expecting "
                f"{expected} features as input."
            )
        METRICS[stream.settings["metric"]].check(rows, stream.names)
        return rows

    def _check_call(
        self, X: Any, timestamps: Any, sample_weight: Any
    ) -> tuple[Stream, Floats, Floats | None, Floats | None]:
        stream = self.__dict__.get("_stream")
        if stream is None or not (stream.clock.n_rows or self.__dict__.pop("_has_begun", False)):
            rows, names = as_rows(X)
            stream = self._start(rows, names, timestamps is not None)
        else:
            if "_parameters_were_set" in self.__dict__:
                self._refuse_changed_parameters(stream)
            rows = self._check_rows(stream, X)
            if len(rows):
                stream.clock.check(timestamps is not None)
        times = None if timestamps is None else as_times(timestamps, len(rows))
        return stream, rows, times, None if sample_weight is None else as_weights(sample_weight, len(rows))

    def _learn_checked_row(self, row: Sequence[float]) -> bool:
        """Learn one valid row of an untimed stream, unless a refresh is due. Return whether it did."""
        outcome = None if "_parameters_were_set" in self.__dict__ else self._stream.feed_one(row, None, 1.0)
        if outcome:
            self.__dict__["_outcome"] = outcome
        return outcome is not None

    def _refuse_changed_parameters(self, stream: Stream) -> None:
        for name, value in checked_parameters(self).items():
            is_drawn_seed = name == "random_state" and _SEED_SOURCE.accepts(self.random_state)
            if value != stream.settings.get(name, value) and not is_drawn_seed:
                raise InputError(
                    f"{name} changed from {stream.settings[name]!r} to {value!r} in the middle of a stream. "
                    "Set it back, or call fit to start afresh."
                )

    def _finish(self, stream: Stream, outcome: Outcome) -> Self:
        self.__dict__.update(_stream=stream, _outcome=outcome)
        for advice in outcome.advice:
            warnings.warn(advice, DriftnestWarning, stacklevel=3)
        return self

    def _look_up(self, X: Any) -> tuple[Ints, Floats]:
        stream = self._fitted
        rows = self._check_rows(stream, X)
        labels, scores = np.empty(len(rows), np.int64), np.empty(len(rows))
        stream.engine.predict(stream.positions(rows), labels, scores)
        return labels, scores
