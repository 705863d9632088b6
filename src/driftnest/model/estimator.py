"""The base of every estimator: it checks a call in full, then hands it to the stream."""

import os
import secrets
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import partial
from numbers import Integral
from typing import IO, Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, ClusterMixin

from driftnest.errors import InputError, warn
from driftnest.kernels.arrays import Floats, Ints
from driftnest.model import lookahead, recovery
from driftnest.model.clock import Clock
from driftnest.model.engine import Engine
from driftnest.model.geometry import METRICS
from driftnest.model.one_row import OneRow
from driftnest.model.parameters import (
    BOOLEAN,
    TIME_ZONE,
    Allowed,
    between,
    checked_parameters,
    integer,
    one_of,
    parameter,
    positive,
    sequence_of,
    thread_count,
)
from driftnest.model.results import PLANNED, Results
from driftnest.model.scaling import BOUNDS, LEARNED_SCALES, UNSCALED, Scaler
from driftnest.model.steps import Call
from driftnest.model.stream import Stream
from driftnest.model.validation import Names, as_rows, as_times, as_weights, timestamps_of
from driftnest.model.window import Window
from driftnest.monitor.alert import Alert
from driftnest.monitor.quiet import rules_for
from driftnest.storage import files
from driftnest.storage.container import Document
from driftnest.storage.kinds import Scope, require
from driftnest.storage.schema.models import MODEL
from driftnest.table import frames
from driftnest.table.frames import is_frame
from driftnest.tracking.catalog import MAX_NAME_LENGTH, Catalog, Note, followed
from driftnest.tracking.summary import Space
from driftnest.tracking.tracker import Tracker

_OF_ALERTS = "alerts", "sensitivity", "timezone"
_SENSITIVITY = between(0.1, 10)
_TIMEZONE = one_of(None) | TIME_ZONE
_SEED_SOURCE = Allowed(
    "a NumPy random generator or None",
    lambda value: value is None or isinstance(value, np.random.RandomState | np.random.Generator),
    lambda value: secrets.randbits(63) if value is None else int.from_bytes(value.bytes(7)),
)


@dataclass(eq=False, repr=False, kw_only=True)
class StreamClusterer(Results, ClusterMixin, BaseEstimator):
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
        1.0, _SENSITIVITY, "Above 1 gives more alerts, and below 1 fewer. It may be set at any time."
    )
    timezone: Any = parameter(
        None,
        _TIMEZONE,
        "Where daily and weekly patterns are at home, such as 'Europe/Berlin', if timestamps are in UTC.",
    )
    random_state: Any = parameter(
        0, integer(0, 2**63 - 1) | _SEED_SOURCE, "The seed. The same seed and rows give the same results."
    )

    def fit(self, X: Any, y: Any = None, *, timestamps: Any = None) -> Self:
        """Start afresh, learn the rows in order, settle every label, and number the ids from 0."""
        timestamps = timestamps_of(X, timestamps, None)
        stream, rows = self._begin(X, timestamps is not None)
        if not len(rows):
            raise InputError(
                f"Found array with 0 sample(s) (shape={rows.shape}) while a minimum of 1 is required."
            )
        times = None if timestamps is None else as_times(timestamps, len(rows))
        stream.set_alerts(self._alert_settings())
        call = Call.of(rows, times, scored=False, immediate=False)
        lookahead.feed(stream, call, self._n_threads)
        stream.flush()
        call.labels[len(rows) - len(stream.outcome.labels) :] = stream.outcome.labels
        stream.outcome.labels = call.labels
        stream.renumber()
        self._stream = stream
        return self._warn()

    def partial_fit(
        self, X: Any, y: Any = None, *, timestamps: Any = None, sample_weight: Any = None
    ) -> Self:
        """Learn the next rows of the stream, and set `labels_` and `events_`.

        Parameters
        ----------
        X : A NumPy array, or a pandas, Polars or Arrow table. Named columns may come in any order.
        y : Ignored.
        timestamps : Numbers or dates, one for each row. Give them in every call or in none.
            By default they are the `DatetimeIndex` of a pandas frame.
        sample_weight : How many rows each row counts for. A row of weight 0 is only labeled.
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
        recovery.wholly(self._fitted, self._fitted.flush)
        return self._warn()

    def advance(self, time: Any) -> Self:
        """Move the clock to a time without any rows. `events_` holds the deaths that this causes."""
        recovery.wholly(self._fitted, partial(self._fitted.advance, float(as_times(time, 1)[0])))
        return self

    def predict(self, X: Any) -> Ints:
        """Return the id of the cluster that each row falls in, or -1."""
        return self._look_up(X)[0]

    def outlier_score(self, X: Any) -> Floats:
        """Return how strange each row is, from 0 to 1. `predict` calls a row above 0.5 noise."""
        return self._look_up(X)[1]

    def annotate(self, cluster: int, *, name: str | None = None, muted: bool | None = None) -> Self:
        """Name or mute a cluster of the catalog, which then never forgets it. An empty name removes one."""
        catalog = self._fitted.catalog
        if isinstance(cluster, bool) or not isinstance(cluster, Integral) or cluster not in catalog:
            raise InputError(f"The catalog has no cluster {cluster!r}.")
        if (
            not isinstance(name, str | None)
            or len(name or "") > MAX_NAME_LENGTH
            or muted not in (None, True, False)
        ):
            raise InputError(
                f"name must be text of up to {MAX_NAME_LENGTH} characters, and muted True or False."
            )
        old = catalog.notes.get(int(cluster), Note())
        note = old._replace(
            name=old.name if name is None else name or None, muted=old.muted if muted is None else bool(muted)
        )
        self._fitted.set_notes(catalog.notes | {int(cluster): note})
        return self

    def merge(self, cluster: int, into: int | None) -> Self:
        """Show a cluster's rows under another's id from now on, in labels and alerts. None undoes it."""
        catalog = self.annotate(cluster).annotate(cluster if into is None else into)._fitted.catalog
        note = catalog.notes.get(int(cluster), Note())._replace(same_as=None if into is None else int(into))
        if followed(int(cluster), notes := catalog.notes | {int(cluster): note}) is None:
            raise InputError(f"Cluster {into} is already the same as {cluster}.")
        self._fitted.set_notes(notes)
        return self

    def mark_false(self, alert: Alert, *, undo: bool = False) -> Self:
        """Silence alerts with this one's cluster, cause and feature, unless they are clearly worse."""
        notes = self._fitted.catalog.notes
        note = notes.get(alert.cluster, Note())
        rules = rules_for(alert)
        quiet = tuple(each for each in note.quiet if each not in rules)
        if not undo:
            quiet += tuple(rules)
        self._fitted.set_notes(notes | {alert.cluster: note._replace(quiet=quiet)})
        return self

    def similar(self, row: Any, n: int = 5) -> dict[int, float]:
        """Return the ids most like a row or a text, past clusters too, each with a likeness from 0 to 1."""
        row = frames.as_frame(row)
        stream = self._fitted
        rows = self._check_rows(stream, [row] if not is_frame(row) and np.ndim(row) < 2 else row)
        if len(rows) != 1:
            raise InputError(f"similar takes one row or text; got {len(rows):,}.")
        entries = self.catalog_
        joins = stream.catalog.joins()
        found = dict[int, float]()
        for cluster, likeness in sorted(stream.likeness(rows).items(), key=lambda each: -each[1]):
            entry = entries.get(joins.get(cluster, cluster))
            if entry and entry.state != "merged" and likeness > 0 and len(found) < n:
                found.setdefault(entry.id, likeness)
        return found

    def reset_reference(self) -> Self:
        """Accept the next readings as healthy. Shifts are then measured from them, and open ones end."""
        if self._fitted.monitor:
            self._fitted.monitor.reset_reference()
        return self

    def save(self, file: str | os.PathLike[str] | IO[bytes]) -> None:
        """Write the model to a path, atomically, or to a binary file. The open window stays open."""
        files.write(file, self._document())

    def _learn(self, X: Any, timestamps: Any, sample_weight: Any, immediate: bool) -> Floats | None:
        """Return the outlier scores, if the labels are to be immediate."""
        stream, rows, times, weights = self._check_call(X, timestamps, sample_weight)
        self.__dict__["_stream"] = stream
        stream.set_alerts(self._alert_settings())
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
        return thread_count(self.__dict__.get("n_jobs"))

    def _alert_settings(self) -> dict[str, Any]:
        if not (_SENSITIVITY.accepts(self.sensitivity) and _TIMEZONE.accepts(self.timezone)):
            self._plain_parameters()  # It names the wrong one.
        return {
            "alerts": bool(self.alerts),
            "sensitivity": float(self.sensitivity),
            "timezone": self.timezone,
        }

    def _as_rows(self, X: Any) -> tuple[Floats, Names]:
        return as_rows(X)

    def _plain_parameters(self) -> dict[str, Any]:
        return checked_parameters(self)

    def _new_engine(self, settings: dict[str, Any], n_dimensions: int) -> Engine:
        """Each algorithm provides this, and the parameters `window_size` and `min_cluster_size`."""
        raise NotImplementedError

    def _default_half_life_rows(self, settings: dict[str, Any]) -> float:
        return float(settings["window_size"])

    def _document(self) -> Document:
        ours = next(base for base in type(self).__mro__ if base.__module__.startswith("driftnest."))
        content = {"settings": self._settings, "stream": None}
        stream = self.__dict__.get("_stream")
        if stream:
            content["stream"] = vars(stream) | {"engine": stream.engine.schema.dump(stream.engine)}
        return Document(files.FORMAT_VERSION, ours.__name__.lower(), MODEL.dump(content))

    @classmethod
    def _from_content(cls, content: Any, scope: Scope) -> Self:
        settings = MODEL.fields["settings"].load(content["settings"])
        model = cls(**settings)
        scope.settings = checked_parameters(model)
        require(scope.settings.keys() - settings.keys() <= {"n_jobs"}, "a setting is missing")
        stored = MODEL.load(content, scope)["stream"]
        if stored:
            new = model._start(stored["window"].buffer.values[:0], stored["names"], stored["clock"].timed)
            sizes = [(each["window"].size, len(each["space"].gain)) for each in (stored, vars(new))]
            require(sizes[0] == sizes[1], "the arrays do not fit the settings")
            scope.settings = scope.settings | {
                "last_row_time": stored["clock"].last_row_time,
                "n_open": stored["window"].n_open,
                "next_id": stored["tracker"].ids.next_id,
            }
            engine = new.engine.restored(new.engine.schema.load(stored["engine"], scope))
            model._stream = replace(new, **stored | {"engine": engine})
        return model

    @property
    def _encodes_slowly(self) -> bool:
        """Whether a few hundred rows take seconds to read."""
        return False

    @property
    def _settings(self) -> dict[str, Any]:
        return self._stream.settings if self.__sklearn_is_fitted__() else self._plain_parameters()

    def __setattr__(self, name: str, value: Any) -> None:
        # The stream keeps the settings that it began with, so a change must not pass unnoticed.
        if name in self.__dataclass_fields__ and "_stream" in self.__dict__:
            self.__dict__["_parameters_were_set"] = True
        self.__dict__[name] = value

    def _plans(self, X: Any) -> bool:
        """A data frame is read as the command reads a table, unless the user has said how to weigh it."""
        is_weighed = self.feature_weights is not None or len(self.unscaled_features)
        is_free = self.metric == "euclidean" and not is_weighed and str(self.scale) != "none"
        return bool(self._plans_frames and is_free and is_frame(X) and len(X))

    def _begin(self, X: Any, timed: bool) -> tuple[Stream, Floats]:
        if not self._plans(X):
            rows, names = self._as_rows(X)
            return self._start(rows, names, timed), rows
        planned, metadata = self._plan(X)
        rows, names = self._as_rows(frames.encoded(X, metadata, learns=True))
        if "columns" in metadata:
            names = frames.feature_names(metadata)
        stream = self._start(rows, names, timed, planned)
        stream.metadata = metadata | {PLANNED: list(planned)}
        return stream, rows

    def _plan(self, X: Any) -> tuple[dict[str, Any], dict[str, Any]]:
        """Return the settings and the metadata that a first frame calls for."""
        planned, metadata = frames.plan(X)
        if self.scale is None:
            planned["scale"] = "auto"
        return planned, metadata

    def _start(
        self, rows: Floats, names: Names, timed: bool, planned: dict[str, Any] | None = None
    ) -> Stream:
        settings = self._plain_parameters() | (planned or {})
        settings.pop("n_jobs", None)  # It changes no result, so it may change at any time.
        if settings["scale"] not in UNSCALED and settings["metric"] != "euclidean":
            raise InputError(
                f"scale must be None with metric={settings['metric']!r}, which sets its own scale."
            )
        if settings["feature_weights"] and settings["metric"] == "haversine":
            raise InputError("feature_weights must be None with metric='haversine'.")
        if isinstance(settings.get("half_life", settings.get("horizon")), timedelta) and not timed:
            raise InputError("A timedelta for half_life or horizon needs rows with timestamps.")
        METRICS[settings["metric"]].check(rows, names)
        return self._new_stream(settings, names, rows.shape[1], timed)

    def _new_stream(self, settings: dict[str, Any], names: Names, n_features: int, timed: bool) -> Stream:
        half_life = settings.get("half_life", settings.get("horizon"))
        half_life = half_life.total_seconds() if isinstance(half_life, timedelta) else half_life
        n_dimensions = METRICS[settings["metric"]].positions(np.empty((0, n_features))).shape[1]
        window = Window.start(settings["window_size"], n_features)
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
            Tracker.start((settings["confirm_windows"] - 0.5) * window.size, scaler.gain),
            Catalog.start(n_dimensions),
        )

    def _check_rows(self, stream: Stream, X: Any, learns: bool = False) -> Floats:
        rows, _ = as_rows(frames.encoded(X, stream.metadata, learns), stream.names)
        expected = stream.window.n_features
        if rows.shape[1] != expected:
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
        timestamps = timestamps_of(X, timestamps, stream.clock if stream else None)
        if stream is None or not stream.clock.n_rows:
            stream, rows = self._begin(X, timestamps is not None)
        else:
            if "_parameters_were_set" in self.__dict__:
                self._refuse_changed_parameters(stream)
            rows = self._check_rows(stream, X, learns=True)
            if len(rows):
                stream.clock.check(timestamps is not None)
        times = None if timestamps is None else as_times(timestamps, len(rows))
        return stream, rows, times, None if sample_weight is None else as_weights(sample_weight, len(rows))

    def _refuse_changed_parameters(self, stream: Stream) -> None:
        for name, value in self._plain_parameters().items():
            is_drawn_seed = name == "random_state" and _SEED_SOURCE.accepts(self.random_state)
            is_planned = not value and name in stream.metadata.get(PLANNED, ())
            if value != stream.settings.get(name, value) and not (
                is_drawn_seed or is_planned or name in _OF_ALERTS
            ):
                raise InputError(
                    f"{name} changed from {stream.settings[name]!r} to {value!r} in the middle of a stream. "
                    "Set it back, or call fit to start afresh."
                )

    def _warn(self) -> Self:
        while self._stream.advice:
            warn(self._stream.advice.pop(0))
        return self

    def _look_up(self, X: Any) -> tuple[Ints, Floats]:
        return self._fitted.look_up(self._check_rows(self._fitted, X))
