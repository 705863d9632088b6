"""Use any driftnest estimator where River expects a clusterer."""

import copy
from collections.abc import Hashable, Iterator, Mapping
from typing import Any

import numpy as np
from river import base
from sklearn.base import clone

from driftnest.api.algorithms import DEFAULT_ALGORITHM, estimator_class
from driftnest.errors import warn
from driftnest.integrations.river_keys import MAX_WIDTH, Keys
from driftnest.model.estimator import StreamClusterer
from driftnest.model.one_row import OneRow
from driftnest.model.single import SingleLearner
from driftnest.model.stream import Stream
from driftnest.model.validation import as_times
from driftnest.tracking.events import Event

__all__ = ["RiverClusterer"]


class RiverClusterer(base.Clusterer):
    """Wrap an estimator, to give it `learn_one` and `predict_one`.

    Parameters
    ----------
    model : The estimator, which learns in place. A feature that a row lacks counts as 0.

    Examples
    --------
    >>> from driftnest import CNDenStream
    >>> clusterer = RiverClusterer(CNDenStream(epsilon=1.0))
    >>> for step in range(100):
    ...     clusterer.learn_one({"x": 10 * (step % 2), "y": 0})
    >>> [clusterer.predict_one({"x": x, "y": 0}) for x in (0, 10, 99)]
    [0, 1, -1]
    """

    def __init__(self, model: StreamClusterer) -> None:
        self.model = model
        self._has_warned = False
        self._use(Keys(getattr(model, "feature_names_in_", ())))

    @property
    def model(self) -> StreamClusterer:
        return self._learner.template

    @model.setter
    def model(self, model: StreamClusterer) -> None:
        self._learner = SingleLearner(model)

    def learn_one(self, x: Mapping[Any, Any], t: Any = None, w: float = 1.0) -> None:
        """Learn one row, with an optional timestamp and weight."""
        keys = self._keys
        learner = self._learner
        if not x.keys() <= keys.places.keys():
            keys = self._with_new_keys(x)
        is_plain = t is None and w == 1 and keys is self._keys
        stream = self._plain_stream() if is_plain else None
        if stream and self._one.learn(stream, keys.row(x), None, 1.0):
            return
        if keys.width:
            times = None if t is None else as_times([t], 1)
            self.model.partial_fit([keys.row(x)], timestamps=times, sample_weight=w)
        if keys is not self._keys and learner.stream:
            self._use(keys)
            learner.stream.names = keys.names

    def predict_one(self, x: Mapping[Any, Any]) -> int:
        """Return the id of the row's cluster, or -1 for noise and before any learning."""
        stream = self._plain_stream()
        if stream:
            return self._one.look_up(stream, self._keys.row(x))
        return int(self._look_up(x)[0])

    def score_one(self, x: Mapping[Any, Any]) -> float:
        """Return the row's outlier score, from 0 to 1."""
        return float(self._look_up(x)[1])

    @property
    def events(self) -> list[Event]:
        """The events that the last row confirmed."""
        return getattr(self.model, "events_", [])

    @property
    def centers(self) -> dict[int, dict[Hashable, float]]:
        clusters = getattr(self.model, "clusters_", {})
        return {
            key: dict(zip(self._keys.places, cluster.center.tolist(), strict=False))
            for key, cluster in clusters.items()
        }

    def clone(
        self, new_params: dict[str, Any] | None = None, include_attributes: bool = False
    ) -> "RiverClusterer":
        if include_attributes:
            return copy.deepcopy(self)
        model = (new_params or {}).get("model", {})
        if isinstance(model, tuple):  # River's form for a nested estimator: its class, and its parameters.
            return RiverClusterer(model[0](**model[1]))
        return RiverClusterer(
            clone(self.model).set_params(**model) if isinstance(model, dict) else clone(model)
        )

    @classmethod
    def _unit_test_params(cls) -> Iterator[dict[str, Any]]:
        yield {"model": estimator_class(DEFAULT_ALGORITHM)()}

    def _plain_stream(self) -> Stream | None:
        """Return the stream, if valid rows without timestamps can go to it with no further check."""
        stream: Stream | None = self._learner.model.__dict__.get("stream_")
        if not stream or not self._keys.width or stream.clock.timed or stream.may_have_other_settings:
            return None
        return None if stream.settings["metric"] == "haversine" else stream

    def _use(self, keys: Keys) -> None:
        self._keys = keys
        self._one = OneRow(keys.width)

    def _with_new_keys(self, x: Mapping[Any, Any]) -> Keys:
        """The first window's rows are all still held, so until it closes, the model can start again wider."""
        stream = self._learner.stream
        keys = self._keys.with_room_for(x, may_widen=not (stream and stream.n_windows))
        if stream and self._keys.width and keys.width > self._keys.width:
            keys.row(x)  # A bad row changes nothing.
            held = stream.window.recent()
            is_timed = stream.clock.timed
            self._learner.begin(keys.names, keys.width, is_timed)
            wider = np.pad(held.values, [(0, 0), (0, keys.width - self._keys.width)])
            self.model.partial_fit(
                wider, timestamps=held.times if is_timed else None, sample_weight=held.weights
            )
            self._use(keys)
        if keys.width != MAX_WIDTH and not self._has_warned and (left_out := x.keys() - keys.places.keys()):
            self._has_warned = True
            message = f"The model has no room for the late feature {left_out.pop()!r}, so it is left out."
            warn(message)
        return keys

    def _look_up(self, x: Mapping[Any, Any]) -> tuple[Any, Any]:
        stream = self._learner.stream
        if stream is None:
            return -1, 1.0
        row = np.array([(self._keys if self._keys.width else Keys(x)).row(x)], np.float64)
        if not self._keys.width or stream.settings["metric"] == "haversine":
            row = self.model.factory.later_rows(stream, row)
        labels, scores = stream.look_up(row)
        return labels[0], scores[0]
