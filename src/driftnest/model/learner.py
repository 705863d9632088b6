"""The one way in which the layers above drive a model, with keys or without.

A learner takes rows that are already checked, and keeps no savepoints: an exception ends a run. `single.py`,
`keyed/learner.py` and `fleet/learner.py` each have one, and `learners.py` picks that of a model.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Any, ClassVar, NamedTuple

import numpy as np

from driftnest.kernels.arrays import Floats, Ints
from driftnest.model.estimator import StreamClusterer
from driftnest.model.models import Models
from driftnest.model.stream import Stream
from driftnest.model.validation import Names
from driftnest.monitor.alert import Alert
from driftnest.table.completion import Session
from driftnest.tracking.events import Event


class Answer(NamedTuple):
    labels: Ints
    scores: Floats
    events: list[Event]
    alerts: list[tuple[int, Alert]]  # Each after the index of the row that raised it.
    names: Any = None  # Of each label, if the models have notes.
    alert_scores: Floats | None = None  # While alerts are on.

    @classmethod
    def at_the_end(cls, events: list[Event], alerts: list[Alert]) -> "Answer":
        """No row raised these alerts, so their index is -1."""
        return cls(np.empty(0, np.int64), np.empty(0), events, [(-1, alert) for alert in alerts])


class Learner(ABC):
    is_keyed: ClassVar[bool] = False  # Whether each key has a model of its own.
    has_keys: ClassVar[bool] = False
    model: Any  # What users hold and save.
    models: Models
    overlaps_stages = False  # Whether the monitor may have a thread of its own.

    @abstractmethod
    def begin(self, names: Names, n_features: int, timed: bool) -> Stream:
        """Start afresh, for rows that will come as plain arrays."""

    @abstractmethod
    def sessions(self, keys: Any, times: Floats | None, n_rows: int, learns: bool) -> Iterable[Session]:
        """Split the next rows by the memory that encodes them, such as a key's categories and counters."""

    @abstractmethod
    def feed(
        self,
        rows: Floats,
        keys: Any = None,
        times: Floats | None = None,
        *,
        learn: bool = True,
        immediate: bool = False,
        sessions: Iterable[Session] | None = None,
    ) -> Answer:
        """Label rows and raise their alerts. With keys, labels are always immediate.

        ``sessions`` are those that the rows were encoded with, if they needed any.
        """

    @abstractmethod
    def flush(self, *, learn: bool = True) -> Answer:
        """End the input: raise the alerts that wait for more rows, and if learning, close the window.

        Without keys, the labels are the settled ones of that window.
        """

    def reset_reference(self) -> None:
        """Accept the next readings as healthy."""
        self.models.changed = frozenset(self.models)
        for model in self.models.grown.values():
            model.reset_reference()

    @property
    def template(self) -> StreamClusterer:
        """The estimator that holds the parameters."""
        return self.models.template

    @property
    def stream(self) -> Stream | None:
        """A stream that knows the features and the clock, once rows have begun."""
        return vars(self.template).get("stream_")

    @property
    def has_learned(self) -> bool:
        return self.stream is not None and self.stream.clock.n_rows > 0
