"""Follow the input as it is read: how far it reaches, and where the recorded incidents lie in it."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa

from driftnest.kernels.arrays import Flags, Floats, Ints
from driftnest.pipeline.backtest.axis import Axis
from driftnest.pipeline.backtest.incident_table import Typed
from driftnest.pipeline.backtest.incident_times import spans_of
from driftnest.pipeline.batch import Delivery
from driftnest.table.columns import folded

OUTSIDE = "outside"
UNKNOWN_KEY = "unknown key"


class Coverage:
    """An incident that is given in rows gets its times when those rows are read."""

    def __init__(self, incidents: list[Typed], axis: Axis, tolerance: float, has_keys: bool) -> None:
        self.incidents = incidents
        self.axis = axis
        self.tolerance = tolerance
        self.keys = np.array([folded(each.key) if has_keys else "" for each in incidents], object)
        self.first = np.inf
        self.last = -np.inf
        self.n_rows = 0
        spans = spans_of(incidents, axis)
        self._typed_starts = np.array([each.start for each in spans], float)
        self._typed_ends = np.array([each.end for each in spans], float)
        self._needs_times = np.array([each.is_in_rows and bool(axis.column) for each in spans], bool)
        self.starts = np.where(self._needs_times, np.inf, self._typed_starts)
        self.ends = np.where(self._needs_times, -np.inf, self._typed_ends)
        self._unseen_keys = set(self.keys) - {""}

    def take(self, delivery: Delivery) -> Floats:
        """Return the position of each good row."""
        rows = self._row_numbers(delivery)
        self.n_rows = delivery.position.n_rows
        batch = delivery.batch
        if not batch:
            return np.empty(0)
        positions = rows if batch.times is None else batch.times
        self.first = min(self.first, float(positions.min()))
        self.last = max(self.last, float(positions.max()))
        is_here = self._needs_times & (self._typed_starts <= rows[-1]) & (self._typed_ends >= rows[0])
        for index in np.flatnonzero(is_here):
            own = positions[(rows >= self._typed_starts[index]) & (rows <= self._typed_ends[index])]
            self.starts[index] = own.min(initial=self.starts[index])
            self.ends[index] = own.max(initial=self.ends[index])
        if self._unseen_keys and batch.keys is not None:
            self._unseen_keys -= set(map(folded, batch.keys.unique().to_pylist()))
        return positions

    def overlap(
        self, starts: Floats | float, ends: Floats | float, which: int | slice = slice(None)
    ) -> Flags:
        """Tell which stretches meet one incident, or which incidents meet one stretch."""
        earliest = self.starts[which] - self.tolerance
        reaches = ends + self.axis.period > earliest if self.axis.period else ends >= earliest
        return np.asarray(reaches & (starts <= self.ends[which] + self.tolerance))

    def met_by(self, start: float, end: float, keys: Iterable[str | None]) -> Ints:
        """Return the incidents that a stretch of these keys meets."""
        wanted = {"", *(folded(key) for key in keys if key is not None)}
        met = np.flatnonzero(self.overlap(start, end))
        return met[np.array([key in wanted for key in self.keys[met]], bool)]

    def problem(self, index: int) -> str | None:
        """Return why an incident cannot be judged."""
        if self.keys[index] in self._unseen_keys:
            return UNKNOWN_KEY
        return OUTSIDE if self.starts[index] > self.last or self.ends[index] < self.first else None

    def _row_numbers(self, delivery: Delivery) -> Floats:
        """Skipped rows count too. Each file numbers its own, so those of a later one are only counted."""
        rows = np.arange(self.n_rows, delivery.position.n_rows, dtype=float)
        if delivery.bad_rows:
            rows = rows[~np.isin(rows, [each["row"] - 1 for each in delivery.bad_rows])]
        return rows[: len(delivery.batch or ())]


def rows_of_keys(keys: pa.ChunkedArray, wanted: set[str]) -> dict[str, Flags]:
    """Return which rows each of these folded keys has."""
    encoded = keys.combine_chunks().dictionary_encode()
    numbers = encoded.indices.to_numpy()
    found: dict[str, Flags] = {}
    for number, key in enumerate(map(folded, encoded.dictionary.to_pylist())):
        if key in wanted:
            found[key] = (numbers == number) | found.get(key, False)
    return found
