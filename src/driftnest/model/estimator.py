"""The base of every estimator: it checks a call in full, then hands it to the stream."""

import os
from dataclasses import dataclass
from functools import partial
from typing import IO, Any, ClassVar, Self

from driftnest.errors import InputError
from driftnest.kernels.arrays import Floats, Ints
from driftnest.model import lookahead, recovery
from driftnest.model.engine import Engine
from driftnest.model.factory import StreamFactory
from driftnest.model.geometry import METRICS
from driftnest.model.naming import Naming
from driftnest.model.one_row import OneRow
from driftnest.model.parameters import (
    BOOLEAN,
    SEED_SOURCE,
    SENSITIVITY,
    TIME_ZONE_OR_NONE,
    integer,
    one_of,
    parameter,
    positive,
    sequence_of,
    thread_count,
)
from driftnest.model.saving import document_of, restored_settings, restored_stream
from driftnest.model.scaling import BOUNDS, LEARNED_SCALES
from driftnest.model.sklearn_api import SklearnApi
from driftnest.model.steps import Call
from driftnest.model.stream import Stream
from driftnest.model.validation import as_times, as_weights, timestamps_of
from driftnest.storage import files
from driftnest.storage.container import Document
from driftnest.storage.kinds import Scope


@dataclass(eq=False, repr=False, kw_only=True)
class StreamClusterer(Naming, SklearnApi):
    """What all of driftnest's estimators can do."""

    _plans_frames: ClassVar[bool] = False

    metric: str = parameter(
        "euclidean",
        one_of(*METRICS),
        "How to measure distance. Haversine takes latitude and longitude in degrees, and measures in meters.",
    )
    scale: Any = parameter(
        None,
        one_of(None, *LEARNED_SCALES, "none") | BOUNDS,
        "Divide each feature by its range, standard deviation or interquartile range, as learned from the "
        "stream, or by the width of fixed bounds. 'auto' is a range without glitches, after compressing "
        "heavy tails. Results stay in the units of the input. For AutoStream on a data frame, None is "
        "'auto', and 'none' takes the columns as they are.",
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
    alerts: bool = parameter(
        False,
        BOOLEAN,
        "Whether to raise `alerts_`. It changes no label, and may be set at any time.",
    )
    sensitivity: float = parameter(
        1.0, SENSITIVITY, "Above 1 gives more alerts, and below 1 fewer. It may be set at any time."
    )
    timezone: Any = parameter(
        None,
        TIME_ZONE_OR_NONE,
        "Where daily and weekly patterns are at home, such as 'Europe/Berlin', if timestamps are in UTC.",
    )
    random_state: Any = parameter(
        0, integer(0, 2**63 - 1) | SEED_SOURCE, "The seed. The same seed and rows give the same results."
    )

    def fit(self, X: Any, y: Any = None, *, timestamps: Any = None) -> Self:
        """Start afresh, learn the rows in order, settle every label, and number the ids from 0."""
        timestamps = timestamps_of(X, timestamps, None)
        stream, rows = self.factory.stream_for(X, timestamps is not None)
        if not len(rows):
            raise InputError(
                f"Found array with 0 sample(s) (shape={rows.shape}) while a minimum of 1 is required."
            )
        times = None if timestamps is None else as_times(timestamps, len(rows))
        stream.set_alerts(self.factory.alert_settings)
        call = Call.of(rows, times, scored=False, immediate=False)
        lookahead.feed(stream, call, self._n_threads)
        stream.flush()
        call.labels[len(rows) - len(stream.outcome.labels) :] = stream.outcome.labels
        stream.outcome.labels = call.labels
        stream.renumber()
        self.stream_ = stream
        return self._warn()

    def fit_predict(self, X: Any, y: Any = None, **options: Any) -> Ints:
        """Call `fit`, and return `labels_`."""
        return self.fit(X, **options).labels_

    def partial_fit(
        self, X: Any, y: Any = None, *, timestamps: Any = None, sample_weight: Any = None
    ) -> Self:
        """Learn the next rows of the stream, and set `labels_` and `events_`.

        Parameters
        ----------
        X : array-like or table of shape (n_rows, n_features)
            A NumPy array, or a pandas, Polars or Arrow table. Named columns may come in any order.
        y : None
            Ignored.
        timestamps : array-like of shape (n_rows,), default=None
            Numbers or dates. Give them in every call or in none. By default they are the `DatetimeIndex` of
            a pandas frame.
        sample_weight : array-like of shape (n_rows,), default=None
            How many rows each row counts for. A row of weight 0 is only labeled.
        """
        self._learn(X, timestamps, sample_weight, immediate=False)
        return self._warn()

    def predict_and_learn(
        self, X: Any, *, timestamps: Any = None, sample_weight: Any = None
    ) -> tuple[Ints, Floats]:
        """Learn like `partial_fit`, and return each row's label and outlier score from the rows before it."""
        scores = self._learn(X, timestamps, sample_weight, immediate=True)
        assert scores is not None
        return self._warn().labels_, scores

    def flush(self) -> Self:
        """Close the open window now. `labels_` becomes the settled labels of its rows."""
        recovery.wholly(self.stream_, self.stream_.flush)
        return self._warn()

    def advance(self, time: Any) -> Self:
        """Move the clock to a time without any rows. `events_` holds the deaths that this causes."""
        recovery.wholly(self.stream_, partial(self.stream_.advance, float(as_times(time, 1)[0])))
        return self

    def predict(self, X: Any) -> Ints:
        """Return the id of the cluster that each row falls in, or -1."""
        return self._look_up(X)[0]

    def outlier_score(self, X: Any) -> Floats:
        """Return how strange each row is, from 0 to 1. `predict` calls a row above 0.5 noise."""
        return self._look_up(X)[1]

    def reset_reference(self) -> Self:
        """Accept the next readings as healthy. Shifts are then measured from them, and open ones end."""
        if self.stream_.monitor:
            self.stream_.monitor.reset_reference()
        return self

    def save(self, file: str | os.PathLike[str] | IO[bytes]) -> None:
        """Write the model to a path, atomically, or to a binary file. The open window stays open."""
        files.write(file, self.as_document())

    @property
    def factory(self) -> StreamFactory:
        """:meta private:"""
        return StreamFactory(self, self._new_engine, self._default_half_life_rows, self._plans_frames)

    def as_document(self) -> Document:
        """:meta private:"""
        ours = next(base for base in type(self).__mro__ if base.__module__.startswith("driftnest."))
        if ours is StreamClusterer:
            raise InputError(
                f"{type(self).__name__} cannot be saved, since load finds only driftnest's own algorithms. "
                "Use pickle."
            )
        return document_of(ours.__name__.lower(), self.factory.settings, vars(self).get("stream_"))

    @classmethod
    def from_content(cls, content: Any, scope: Scope) -> Self:
        """:meta private:"""
        model = cls(**restored_settings(content))
        stream = restored_stream(model.factory, content, scope)
        if stream:
            model.stream_ = stream
        return model

    def _learn(self, X: Any, timestamps: Any, sample_weight: Any, immediate: bool) -> Floats | None:
        """Return the outlier scores, if the labels are to be immediate."""
        stream, rows, times, weights = self._check_call(X, timestamps, sample_weight)
        self.stream_ = stream
        stream.set_alerts(self.factory.alert_settings)
        if len(rows) == 1 and rows.dtype != object:  # Texts have no such short cut.
            time = None if times is None else float(times[0])
            weight = 1.0 if weights is None else weights[0]
            one = OneRow(rows.shape[1])
            if one.learn(stream, rows[0], time, weight):
                return one.score
        call = Call.of(rows, times, weights, scored=immediate, immediate=immediate)
        recovery.learn(stream, call, self._n_threads)
        return call.scores

    @property
    def _n_threads(self) -> int:
        return thread_count(vars(self).get("n_jobs"))

    def _new_engine(self, settings: dict[str, Any], n_dimensions: int) -> Engine:
        """Each algorithm provides this, and the parameters `window_size` and `min_cluster_size`."""
        raise NotImplementedError

    def _default_half_life_rows(self, settings: dict[str, Any]) -> float:
        return float(settings["window_size"])

    def __setattr__(self, name: str, value: Any) -> None:
        # The stream keeps the settings that it began with, so a change must not pass unnoticed.
        if name in self.__dataclass_fields__ and "stream_" in vars(self):
            self.stream_.may_have_other_settings = True
        self.__dict__[name] = value

    def _check_call(
        self, X: Any, timestamps: Any, sample_weight: Any
    ) -> tuple[Stream, Floats, Floats | None, Floats | None]:
        factory = self.factory
        stream = vars(self).get("stream_")
        timestamps = timestamps_of(X, timestamps, stream.clock if stream else None)
        if stream is None or not stream.clock.n_rows:
            stream, rows = factory.stream_for(X, timestamps is not None)
        else:
            if stream.may_have_other_settings:
                factory.refuse_changed_parameters(stream)
            rows = factory.later_rows(stream, X, learns=True)
            if len(rows):
                stream.clock.check(timestamps is not None)
        times = None if timestamps is None else as_times(timestamps, len(rows))
        weights = None if sample_weight is None else as_weights(sample_weight, len(rows))
        return stream, rows, times, weights

    def _warn(self) -> Self:
        self.stream_.pass_on_advice()
        return self

    def _look_up(self, X: Any) -> tuple[Ints, Floats]:
        return self.stream_.look_up(self.factory.later_rows(self.stream_, X))
