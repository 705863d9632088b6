"""The latest rows of a stream, with their times, weights and labels."""

from dataclasses import dataclass
from typing import Annotated, NamedTuple, Self

import numpy as np

from driftnest.errors import InputError
from driftnest.kernels.arrays import Floats, Ints
from driftnest.model.parameters import integer
from driftnest.storage.declare import saved
from driftnest.storage.kinds import FEATURES, Array, real
from driftnest.storage.values import LABEL, PLACE, TIME, Count

MAX_WINDOW_VALUES = 200_000_000
WINDOW_SIZES = integer(1, 1_000_000)


@saved
class Rows(NamedTuple):
    values: Annotated[Floats, Array(PLACE, "n", FEATURES)]
    times: Annotated[Floats, Array(TIME, "n")]
    weights: Annotated[Floats, Array(real(0, 1e30), "n")]
    labels: Annotated[Ints, Array(LABEL, "n")]


@saved
@dataclass
class Window:
    """The open window fills the buffer from the front, over the rows of the window before it."""

    size: Count
    buffer: Rows  # It grows with the rows of the first window, so a key with few rows is small.
    n_open: Count = 0
    n_held: Count = 0  # Open rows, and older ones that are not yet overwritten.

    @classmethod
    def start(cls, size: int, n_features: int) -> Self:
        if size * n_features > MAX_WINDOW_VALUES:
            raise InputError(
                f"window_size times features is {size * n_features:,}; the limit is {MAX_WINDOW_VALUES:,}."
            )
        return cls(size, _blank(0, n_features))

    @property
    def n_features(self) -> int:
        return int(self.buffer.values.shape[1])

    def append(self, values: Floats | None, times: Floats, weights: Floats | None) -> slice:
        """Add rows that fit, and return where they lie. A whole window's values may wait."""
        slots = slice(self.n_open, self.n_open + len(times))
        self.make_room(slots.stop)
        if values is not None:
            self.buffer.values[slots] = values
        self.buffer.times[slots] = times
        self.buffer.weights[slots] = 1.0 if weights is None else weights
        self.n_open = slots.stop
        self.n_held = min(self.n_held + len(times), self.size)
        return slots

    def make_room(self, n_rows: int) -> None:
        if len(self.buffer.times) < min(n_rows, self.size):
            self.buffer = _placed(self.buffer, 0, min(1 << (n_rows - 1).bit_length(), self.size))

    def recent(self) -> Rows:
        """Return the rows held, oldest first. The arrays may be views of the buffer."""
        if self.n_open in (0, self.size) and self.n_held == self.size:
            return self.buffer
        if self.n_held == self.n_open:
            values, times, weights, labels = self.buffer
            return Rows(
                values[: self.n_open], times[: self.n_open], weights[: self.n_open], labels[: self.n_open]
            )
        older = self.size - (self.n_held - self.n_open)
        return Rows._make(np.concatenate([array[older:], array[: self.n_open]]) for array in self.buffer)

    def close(self, settled_labels: Ints) -> None:
        self.buffer.labels[: self.n_open] = settled_labels
        if self.n_open < self.size:
            self.buffer = _placed(self.recent(), self.size - self.n_held, self.size)
        self.n_open = 0


def _blank(n_rows: int, n_features: int) -> Rows:
    return Rows(
        np.zeros((n_rows, n_features)), np.zeros(n_rows), np.zeros(n_rows), np.zeros(n_rows, np.int64)
    )


def _placed(rows: Rows, start: int, n_rows: int) -> Rows:
    larger = _blank(n_rows, rows.values.shape[1])
    stop = start + len(rows.times)
    for array, old in zip(larger, rows, strict=True):
        array[start:stop] = old
    return larger
