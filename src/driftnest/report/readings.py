"""Columns of numbers along a stream, in a bounded number of slots of equally many rows."""

from dataclasses import dataclass
from typing import Annotated, Any, NamedTuple, Self

import numpy as np

from driftnest.kernels.arrays import Floats, Ints, Singles
from driftnest.report.lives import row_hashes
from driftnest.storage.declare import rule_of, saved
from driftnest.storage.kinds import FEATURES, Array, Number, integer, real, require
from driftnest.storage.values import AMOUNT, COUNT, LABEL, TIME, Count
from driftnest.table.encoding import Encoding

_VALUE = Number("<f4", -1e39, 1e39, may_be_nan=True)  # NaN is a row of which nothing was expected.


def read_features(encoding: Encoding) -> list[int]:
    return [span.start for column, span in encoding.spans() if column.kind == "number"]


@saved
class RecentRows(NamedTuple):
    values: Annotated[Singles, Array(real(dtype="<f4"), "n", FEATURES)]
    labels: Annotated[Ints, Array(LABEL, "n")]
    times: Annotated[Floats, Array(TIME, "n")]
    alert_scores: Annotated[Floats, Array(AMOUNT, "n")]

    def cut(self, part: slice) -> "RecentRows":
        """Return a copy, which keeps no large batch alive."""
        return RecentRows._make(np.asarray(each)[part].copy() for each in self)

    def followed_by(self, later: "RecentRows") -> "RecentRows":
        return RecentRows._make(np.concatenate([old, new]) for old, new in zip(self, later, strict=True))


@saved
@dataclass
class Readings:
    """Each slot shows one row, its *dot*. A hash picks it, since every nth row would miss most hours."""

    first_row: Count
    n_rows: Count
    stride: Annotated[int, integer(1)]
    values: Annotated[Singles, Array(_VALUE, 3, "n", "columns")]  # Dots, lows and highs.
    times: Annotated[Floats, Array(TIME, "n")]  # Of each slot's first row.
    labels: Annotated[Ints, Array(LABEL, "n")]  # Of its dot.
    dot_rows: Annotated[Ints, Array(COUNT, "n")]
    dot_times: Annotated[Floats, Array(TIME, "n")]

    @classmethod
    def start(cls, first_row: int, n_columns: int) -> Self:
        values = np.empty((3, 0, n_columns), np.float32)
        no_counts = np.empty(0, np.int64)
        return cls(first_row, 0, 1, values, np.empty(0), no_counts, no_counts, np.empty(0))

    @property
    def stop(self) -> int:
        return self.first_row + self.n_rows

    def add(self, values: Singles, labels: Ints, times: Floats, n_slots: int) -> None:
        while self.n_rows + len(values) > n_slots * self.stride:
            self.stride *= 2
        rows = np.arange(self.stop, self.stop + len(values))
        starts, dots = self._slots_of(rows)
        self.values = np.concatenate([self.values, _joined(values, values, values, starts, dots)], axis=1)
        self.times = np.append(self.times, times[starts])
        self.labels = np.append(self.labels, labels[dots])
        self.dot_rows = np.append(self.dot_rows, rows[dots])
        self.dot_times = np.append(self.dot_times, times[dots])
        self.n_rows += len(values)
        if len(self.labels) > -(-self.n_rows // self.stride):
            self._join_slots()

    def _join_slots(self) -> None:
        starts, dots = self._slots_of(self.dot_rows)
        values, lows, highs = self.values
        self.values = _joined(values, lows, highs, starts, dots)
        self.times = self.times[starts]
        self.labels = self.labels[dots]
        self.dot_rows = self.dot_rows[dots]
        self.dot_times = self.dot_times[dots]

    def _slots_of(self, rows: Ints) -> tuple[Ints, Ints]:
        """Return the indices of each slot's first row, and of its dot."""
        slots = (rows - self.first_row) // self.stride
        starts = np.flatnonzero(np.diff(slots, prepend=-1))
        hashes = row_hashes(rows)
        lowest = np.repeat(np.minimum.reduceat(hashes, starts), np.diff(starts, append=len(rows)))
        dots = np.flatnonzero(hashes == lowest)
        return starts, dots[dots.searchsorted(starts)]


@rule_of(Readings)
def _slots_cover_the_rows(readings: Any, settings: Any) -> None:
    require(len(readings.labels) == -(-readings.n_rows // readings.stride), "slots and rows disagree")
    slots = (readings.dot_rows - readings.first_row) // readings.stride
    require((slots == np.arange(len(slots))).all(), "a row lies outside its slot")


def _joined(values: Singles, lows: Singles, highs: Singles, starts: Ints, dots: Ints) -> Singles:
    return np.array([values[dots], np.minimum.reduceat(lows, starts), np.maximum.reduceat(highs, starts)])
