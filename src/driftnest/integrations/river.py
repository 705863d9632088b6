"""Use any driftnest estimator where River expects a clusterer."""

import copy
from collections.abc import Hashable, Iterator, Mapping
from typing import Any

import numpy as np
from river import base
from sklearn.base import clone

from driftnest.api.algorithms import DEFAULT_ALGORITHM, estimator_class
from driftnest.errors import InputError
from driftnest.model.estimator import StreamClusterer
from driftnest.model.learner import PlainLearner
from driftnest.model.validation import MAX_VALUE, as_rows, as_times, require_same_columns
from driftnest.tracking.events import Event

__all__ = ["RiverClusterer"]


class RiverClusterer(base.Clusterer):
    """Wrap an estimator, to give it `learn_one` and `predict_one`.

    Parameters
    ----------
    model : The estimator, which learns in place. Every row must have the features of the first.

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
        self._keys: tuple[Hashable, ...] = tuple(getattr(model, "feature_names_in_", ()))

    def learn_one(self, x: Mapping[Any, Any], t: Any = None, w: float = 1.0) -> None:
        """Learn one row, with an optional timestamp and weight."""
        keys = self._keys or tuple(x)
        row, learner = self._row(x, keys), self._learner
        stream = learner.stream
        is_plain = (
            stream
            and t is None
            and w == 1
            and not stream.clock.timed
            and stream.settings["metric"] != "haversine"
        )
        if is_plain and self._keys and learner.learn_one(row):
            return
        self.model.partial_fit([row], timestamps=None if t is None else as_times([t], 1), sample_weight=w)
        if not stream and learner.stream and all(isinstance(key, str) for key in keys):
            learner.stream.names = tuple(map(str, keys))
        self._keys = keys

    def predict_one(self, x: Mapping[Any, Any]) -> int:
        """Return the id of the row's cluster, or -1 for noise and before any learning."""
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
            key: dict(zip(self._keys, cluster.center.tolist(), strict=False))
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

    @property
    def _learner(self) -> PlainLearner:
        return PlainLearner(self.model)

    def _look_up(self, x: Mapping[Any, Any]) -> tuple[Any, Any]:
        stream = self._learner.stream
        if stream is None:
            return -1, 1.0
        row = np.array([self._row(x, self._keys or tuple(x))], np.float64)
        if not self._keys or stream.settings["metric"] == "haversine":
            row = self._learner.checked(row)
        labels, scores = stream.look_up(row)
        return labels[0], scores[0]

    def _row(self, x: Mapping[Any, Any], keys: tuple[Hashable, ...]) -> list[float]:
        try:
            values = [x[key] for key in keys] if len(x) == len(keys) else None
            if values and sum(map(abs, values)) <= MAX_VALUE:
                return values
        except (KeyError, TypeError):
            pass
        require_same_columns(tuple(x), keys)
        for key in keys:
            try:
                as_rows([[x[key]]])
            except (TypeError, ValueError):
                raise InputError(f"Feature {key!r} must be a finite number; got {x[key]!r}.") from None
        return as_rows([[x[key] for key in keys]])[0][0].tolist()
