"""The columns of numbers along a whole stream, in a bounded number of slots of equally many rows."""

from dataclasses import dataclass
from typing import Annotated, Any, NamedTuple, Self

import numpy as np

from driftnest.kernels.arrays import Floats, Ints, Singles
from driftnest.storage.declare import rule_of, saved
from driftnest.storage.kinds import FEATURES, Array, integer, real, require
from driftnest.storage.values import LABEL, TIME, Count
from driftnest.table.encoding import Encoding


def read_features(encoding: Encoding) -> list[int]:
    return [span.start for column, span in encoding.spans() if column.kind == "number"]


@saved
class RecentRows(NamedTuple):
    values: Annotated[Singles, Array(real(dtype="<f4"), "n", FEATURES)]
    labels: Annotated[Ints, Array(LABEL, "n")]
    times: Annotated[Floats, Array(TIME, "n")]


@saved
@dataclass
class Readings:
    first_row: Count
    n_rows: Count
    stride: Annotated[int, integer(1)]
    values: Annotated[Singles, Array(real(dtype="<f4"), 3, "n", "columns")]  # First rows, lows and highs.
    labels: Annotated[Ints, Array(LABEL, "n")]  # Of each slot's first row, as are the times.
    times: Annotated[Floats, Array(TIME, "n")]

    @classmethod
    def start(cls, first_row: int, n_columns: int) -> Self:
        return cls(
            first_row, 0, 1, np.empty((3, 0, n_columns), np.float32), np.empty(0, np.int64), np.empty(0)
        )

    def add(self, values: Singles, labels: Ints, times: Floats, n_slots: int) -> None:
        while self.n_rows + len(values) > n_slots * self.stride:
            self._halve()
        n_filling = -self.n_rows % self.stride
        if n_filling:
            _, low, high = self.values[:, -1]
            np.minimum(low, values[:n_filling].min(axis=0), out=low)
            np.maximum(high, values[:n_filling].max(axis=0), out=high)
        starts = np.arange(n_filling, len(values), self.stride)
        if len(starts):
            self.values = np.concatenate([self.values, _slots(values, values, values, starts)], axis=1)
            self.labels = np.append(self.labels, labels[starts])
            self.times = np.append(self.times, times[starts])
        self.n_rows += len(values)

    def _halve(self) -> None:
        firsts, lows, highs = self.values
        self.values = _slots(firsts, lows, highs, np.arange(0, len(self.labels), 2))
        self.labels = self.labels[::2]
        self.times = self.times[::2]
        self.stride *= 2


@rule_of(Readings)
def _slots_cover_the_rows(readings: Any, settings: Any) -> None:
    require(len(readings.labels) == -(-readings.n_rows // readings.stride), "slots and rows disagree")


def _slots(firsts: Singles, lows: Singles, highs: Singles, starts: Ints) -> Singles:
    return np.array([firsts[starts], np.minimum.reduceat(lows, starts), np.maximum.reduceat(highs, starts)])
