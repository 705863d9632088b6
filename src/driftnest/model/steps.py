"""What goes into a stream, and what comes out of it, step by step."""

from dataclasses import dataclass, field
from typing import Annotated, Any, NamedTuple

import numpy as np

from driftnest.kernels.arrays import Floats, Ints
from driftnest.model.engine import Birth
from driftnest.monitor.alert import Alert
from driftnest.storage.declare import saved
from driftnest.storage.kinds import Array
from driftnest.storage.values import LABEL, Amount, Count
from driftnest.tracking.events import Event
from driftnest.tracking.summary import Summary


class Call(NamedTuple):
    """Checked rows, and the arrays that take their labels and outlier scores."""

    rows: Floats
    timestamps: Floats | None
    weights: Floats | None
    labels: Ints
    scores: Floats | None  # From the same moment as the labels.
    names: Any  # An array of objects that takes the name of each label, or None.
    immediate: bool
    alert_scores: Floats | None = None
    keys: Ints | None = None  # In a fleet, the number of each row's key.
    # In a fleet, as `tracking/fleet/peers.py` gives them.
    peer_residuals: Floats | None = None
    loads: Floats | None = None

    @classmethod
    def of(
        cls,
        rows: Floats,
        timestamps: Floats | None,
        weights: Floats | None = None,
        *,
        scored: bool,
        immediate: bool,
        named: bool = False,
        monitored: bool = False,
    ) -> "Call":
        scores = np.empty(len(rows)) if scored else None
        names = np.empty(len(rows), object) if named else None
        alert_scores = np.zeros(len(rows)) if monitored else None
        labels = np.empty(len(rows), np.int64)
        return cls(rows, timestamps, weights, labels, scores, names, immediate, alert_scores)

    def part(self, start: int, stop: int) -> "Call":
        if start == 0 and stop >= len(self.rows):
            return self
        return Call._make(field[start:stop] if isinstance(field, np.ndarray) else field for field in self)

    def scores_or_scratch(self) -> Floats:
        return np.empty(len(self.rows)) if self.scores is None else self.scores


class Labeled(NamedTuple):
    """Rows up to the next refresh, which have just got their immediate labels."""

    piece: Call
    first_row: int
    times: Floats
    scores: Floats
    births: list[Birth]


class Settled(NamedTuple):
    """The rows of the open window, after a refresh has worked their labels out again."""

    values: Floats
    first_row: int
    times: Floats
    shown: Ints  # Their labels before the refresh.
    labels: Ints  # Their labels after it.
    heirs: dict[int, int]  # From an id that no group has kept, to the one that has its rows.
    closes: bool  # Whether the window has closed.


Step = Labeled | Settled


@saved
@dataclass
class Outcome:
    """What the last call saw."""

    labels: Annotated[Ints, Array(LABEL, "n")] = field(default_factory=lambda: np.empty(0, np.int64))
    events: list[Event] = field(default_factory=list)
    # Each window's first row, number of rows, epsilon and micro-clusters.
    windows: list[tuple[Count, Count, Amount, Summary]] = field(default_factory=list)
    alerts: list[Alert] = field(default_factory=list)
