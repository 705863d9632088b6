"""Check the rows that users pass to an estimator, and start streams with its parameters."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import numpy as np

from driftnest.errors import InputError
from driftnest.kernels.arrays import Floats
from driftnest.model.clock import Clock
from driftnest.model.engine import Engine
from driftnest.model.geometry import METRICS
from driftnest.model.parameters import SEED_SOURCE, SENSITIVITY, TIME_ZONE_OR_NONE, checked_parameters
from driftnest.model.scaling import UNSCALED, Scaler
from driftnest.model.stream import Stream
from driftnest.model.validation import Names, as_rows
from driftnest.model.window import Window
from driftnest.table import frames
from driftnest.tracking.catalog import Catalog
from driftnest.tracking.summary import Space
from driftnest.tracking.tracker import Tracker

Settings = dict[str, Any]  # An estimator's parameters as plain values, with those that a frame decided.
PLANNED = "planned"  # In a model's metadata: the settings that came from its first frame.
_OF_ALERTS = "alerts", "sensitivity", "timezone"


@dataclass
class StreamFactory:
    """Checks an estimator's rows, and starts its streams. It has no state, so each use makes a new one."""

    model: Any
    new_engine: Callable[[Settings, int], Engine]
    default_half_life_rows: Callable[[Settings], float]
    plans_frames: bool = False

    @property
    def parameters(self) -> Settings:
        return checked_parameters(self.model)

    @property
    def settings(self) -> Settings:
        """Those of the model's stream, or before it has one, its parameters."""
        stream: Stream | None = vars(self.model).get("stream_")
        return stream.settings if stream else self.parameters

    @property
    def alert_settings(self) -> Settings:
        """These may change at any row, so each call reads them again."""
        model = self.model
        if not (SENSITIVITY.accepts(model.sensitivity) and TIME_ZONE_OR_NONE.accepts(model.timezone)):
            checked_parameters(model)  # It names the wrong one.
        return {
            "alerts": bool(model.alerts),
            "sensitivity": float(model.sensitivity),
            "timezone": model.timezone,
        }

    @property
    def encodes_slowly(self) -> bool:
        """Whether a few hundred rows take seconds to read."""
        return False

    def first_rows(self, X: Any) -> tuple[Floats, Names]:
        return as_rows(X)

    def later_rows(self, stream: Stream, X: Any, learns: bool = False) -> Floats:
        """Return rows as this stream takes them, or refuse them."""
        rows, _ = as_rows(frames.encoded(X, stream.metadata, learns), stream.names)
        expected = stream.window.n_features
        if rows.shape[1] != expected:
            raise InputError(
                f"X has {rows.shape[1]} features, but {type(self.model).__name__} is expecting "
                f"{expected} features as input."
            )
        METRICS[stream.settings["metric"]].check(rows, stream.names)
        return rows

    def needs_plan(self, X: Any) -> bool:
        """A data frame is read as the command reads a table, unless the user has said how to weigh it."""
        model = self.model
        is_weighed = model.feature_weights is not None or len(model.unscaled_features)
        is_free = model.metric == "euclidean" and not is_weighed and str(model.scale) != "none"
        return bool(self.plans_frames and is_free and frames.is_frame(X) and len(X))

    def plan(self, X: Any) -> tuple[Settings, dict[str, Any]]:
        """Return the settings and the metadata that a first frame calls for."""
        planned, metadata = frames.plan(X)
        if self.model.scale is None:
            planned["scale"] = "auto"
        return planned, metadata

    def stream_for(self, X: Any, timed: bool) -> tuple[Stream, Floats]:
        """Return a new stream for a first call's input, and that input as rows."""
        if not self.needs_plan(X):
            rows, names = self.first_rows(X)
            return self.start(rows, names, timed), rows
        planned, metadata = self.plan(X)
        rows, names = self.first_rows(frames.encoded(X, metadata, learns=True))
        if "columns" in metadata:
            names = frames.feature_names(metadata)
        stream = self.start(rows, names, timed, planned)
        stream.metadata = metadata | {PLANNED: list(planned)}
        return stream, rows

    def start(self, rows: Floats, names: Names, timed: bool, planned: Settings | None = None) -> Stream:
        """Check the parameters against each other and against these rows, and return an empty stream."""
        settings = self.parameters | (planned or {})
        settings.pop("n_jobs", None)  # It changes no result, so it may change at any time.
        metric = settings["metric"]
        if settings["scale"] not in UNSCALED and metric != "euclidean":
            raise InputError(f"scale must be None with metric={metric!r}, which sets its own scale.")
        if settings["feature_weights"] and metric == "haversine":
            raise InputError("feature_weights must be None with metric='haversine'.")
        if isinstance(_half_life(settings), timedelta) and not timed:
            raise InputError("A timedelta for half_life or horizon needs rows with timestamps.")
        METRICS[metric].check(rows, names)
        return self.empty_stream(settings, names, rows.shape[1], timed)

    def empty_stream(self, settings: Settings, names: Names, n_features: int, timed: bool) -> Stream:
        half_life = _half_life(settings)
        if isinstance(half_life, timedelta):
            half_life = half_life.total_seconds()
        elif half_life == "auto":
            half_life = None
        n_dimensions = METRICS[settings["metric"]].positions(np.empty((0, n_features))).shape[1]
        window = Window.start(settings["window_size"], n_features)
        scaler = Scaler.start(settings, n_dimensions)
        # A window that is closed early counts if it is at least half full.
        patience = (settings["confirm_windows"] - 0.5) * window.size
        return Stream(
            settings=settings,
            names=names,
            engine=self.new_engine(settings, n_dimensions),
            window=window,
            clock=Clock(timed, half_life, self.default_half_life_rows(settings)),
            scaler=scaler,
            space=Space(np.zeros(n_dimensions), scaler.gain),
            tracker=Tracker.start(patience, scaler.gain),
            catalog=Catalog.start(n_dimensions),
        )

    def refuse_changed_parameters(self, stream: Stream) -> None:
        for name, value in self.parameters.items():
            is_drawn_seed = name == "random_state" and SEED_SOURCE.accepts(self.model.random_state)
            is_planned = not value and name in stream.metadata.get(PLANNED, ())
            may_differ = is_drawn_seed or is_planned or name in _OF_ALERTS
            if value != stream.settings.get(name, value) and not may_differ:
                raise InputError(
                    f"{name} changed from {stream.settings[name]!r} to {value!r} in the middle of a stream. "
                    "Set it back, or call fit to start afresh."
                )


def _half_life(settings: Settings) -> Any:
    """CluStream calls it a horizon."""
    return settings.get("half_life", settings.get("horizon"))
