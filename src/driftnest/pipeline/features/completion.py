"""The features that depend on earlier rows: codes of categories, filled values and rates.

What they remember is kept with each model, so one key's rows never affect another's.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from driftnest.kernels.arrays import Floats, Ints, carried_forward
from driftnest.model.validation import MAX_VALUE
from driftnest.pipeline.features.categories import Categories
from driftnest.pipeline.features.encoding import Encoding
from driftnest.pipeline.features.parsing import cells_of

Series = Iterator[tuple[dict[str, Any], Ints]]


class Completion:
    """Completes the rows of one batch."""

    def __init__(
        self,
        encoding: Encoding,
        table: pa.Table,
        times: Floats | None,
        may_learn: bool,
        series: Series | None = None,
    ) -> None:
        """``series`` yields the memory and the rows of each key, if keys share a model."""
        self.series = series
        spans, self.times, self.may_learn = list(encoding.spans()), times, may_learn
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

    def __call__(self, memory: dict[str, Any], rows: Floats, places: Ints | slice) -> None:
        for name, span, cells in self.categories:
            named = memory.setdefault("categories", {}).setdefault(name, [])
            rows[:, span] = cells.encode(places, named, self.may_learn)
        if self.series is None:
            self._carry(memory, rows, places)
        elif self.carried or self.counters:
            for own_memory, own_places in self.series:
                self._carry(own_memory, own := rows[own_places], own_places)
                rows[own_places] = own

    def _carry(self, memory: dict[str, Any], rows: Floats, places: Ints | slice) -> None:
        for column, feature in self.carried:
            previous = memory.setdefault("previous", {})
            values = np.append(previous.get(column.name, column.feature_value(column.fill)), rows[:, feature])
            rows[:, feature] = (values := carried_forward(values))[1:]
            previous[column.name] = float(values[-1])
        for column, feature in self.counters:
            times = None if self.times is None else self.times[places]
            rates = _rates(rows[:, feature], times, memory.setdefault("counters", {}), column.name)
            rows[:, feature] = column.feature_value(rates)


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
