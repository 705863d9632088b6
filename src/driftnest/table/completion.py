"""The features that depend on earlier rows: codes of categories, filled values and rates.

What they remember is kept with each model, so one key's rows never affect another's.
"""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from driftnest.kernels.arrays import Floats, Ints, carried_forward
from driftnest.table.categories import Categories
from driftnest.table.encoding import Encoding
from driftnest.table.limits import MAX_VALUE
from driftnest.table.parsing import cells_of


class Session(NamedTuple):
    """The rows of a batch that share one memory: all of them, or those of a key until it expires."""

    key: str | None
    places: Ints | slice
    memory: dict[str, Any]


class Completion:
    """Completes the rows of one batch."""

    def __init__(self, encoding: Encoding, table: pa.Table, times: Floats | None, may_learn: bool) -> None:
        self.times = times
        self.may_learn = may_learn
        spans = list(encoding.spans())
        self.counters = [(column, span.start) for column, span in spans if column.is_rate]
        self.categories = [
            (column.name, span, Categories(cells_of(table, column.name, "The input")))
            for column, span in spans
            if column.kind == "category"
        ]
        self.carried = [
            (column, span.start)
            for column, span in spans
            if column.fills_with_previous and not column.is_rate
        ]

    def apply(self, rows: Floats, sessions: Iterable[Session], shared: dict[str, Any] | None = None) -> None:
        """Change the rows in place. ``shared`` holds the categories, if all sessions feed one model."""
        if not len(rows):
            return
        if shared is not None:
            self._encode_categories(rows, slice(None), shared)
        has_own_categories = self.categories and shared is None
        if not (has_own_categories or self.carried or self.counters):
            return
        for _, places, memory in sessions:
            if has_own_categories:
                self._encode_categories(rows, places, memory)
            self._carry(rows, places, memory)

    def _encode_categories(self, rows: Floats, places: Ints | slice, memory: dict[str, Any]) -> None:
        for name, span, cells in self.categories:
            named = memory.setdefault("categories", {}).setdefault(name, [])
            rows[places, span] = cells.encode(places, named, self.may_learn)

    def _carry(self, rows: Floats, places: Ints | slice, memory: dict[str, Any]) -> None:
        for column, feature in self.carried:
            previous = memory.setdefault("previous", {})
            before = previous.get(column.name, column.feature_value(column.fill))
            values = carried_forward(np.append(before, rows[places, feature]))
            rows[places, feature] = values[1:]
            previous[column.name] = float(values[-1])
        for column, feature in self.counters:
            times = None if self.times is None else self.times[places]
            rates = _rates(rows[places, feature], times, memory.setdefault("counters", {}), column.name)
            rows[places, feature] = column.feature_value(rates)


def _rates(counts: Floats, times: Floats | None, memory: dict[str, list[float]], name: str) -> Floats:
    """Where there is no rate, as after a reset or a missing value, the one before stands. The first is 0."""
    count, time, rate = memory.get(name, (np.nan, np.nan, 0.0))
    is_read = ~np.isnan(counts)
    read = np.append(count, counts[is_read])
    moments = np.append(time, np.full(len(read) - 1, np.nan) if times is None else times[is_read])
    rates = np.full(len(counts), np.nan)
    with np.errstate(all="ignore"):
        if times is None:
            rates = np.diff(counts, prepend=count)
        else:
            rates[is_read] = np.diff(read) / np.diff(moments)
    rates = carried_forward(np.append(rate, np.where((rates >= 0) & (rates <= MAX_VALUE), rates, np.nan)))
    memory[name] = [float(counts[-1] if times is None else read[-1]), float(moments[-1]), float(rates[-1])]
    return rates[1:]
