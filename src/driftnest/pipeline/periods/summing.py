"""From the rows of closed periods to one row for each period and key."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from driftnest.kernels.arrays import Floats, Ints
from driftnest.pipeline.periods.plan import DISTINCT, LAST, LAST_CELL, MEAN, TOTAL, Plan
from driftnest.storage.schema.runs import HELD_READINGS


class Groups:
    """The periods and keys of some rows, in order of period, and then as the keys first came.

    The table has `time`, `start` and `key`. Its other columns are named by their place among the plan's
    sums, or in long form, are `sensor`, which holds such a place or -1, and `value`.
    """

    def __init__(self, table: pa.Table, plan: Plan) -> None:
        starts, keys = (table[name].combine_chunks().dictionary_encode() for name in ("start", "key"))
        pairs = starts.indices.to_numpy().astype(np.int64) * len(keys.dictionary) + keys.indices.to_numpy()
        encoded = pa.array(pairs).dictionary_encode()
        periods, owners = np.divmod(encoded.dictionary.to_numpy(), len(keys.dictionary))
        order = starts.dictionary.to_numpy()[periods].argsort(kind="stable")
        self.table, self.plan, self.numbers = table, plan, order.argsort()[encoded.indices.to_numpy()]
        self.starts = starts.dictionary.to_numpy()[periods[order]]
        self.keys = keys.dictionary.take(owners[order])
        self.n_rows, self.times = np.bincount(self.numbers), table["time"].to_numpy()

    def readings(self) -> tuple[Floats, Floats]:
        """Return the value of each sum of numbers, and its last reading. Each is NaN where there is none."""
        hows = np.array([each.how for each in self.plan.sums])
        counts, totals, last = np.zeros((3, len(self.starts), len(hows)))
        if self.plan.pivot:
            sensors, values = self.table["sensor"].to_numpy(), self.table["value"].to_numpy()
            cells, values = self.numbers * len(hows) + sensors, np.where(sensors < 0, np.nan, values)
            counts, totals, last = (
                each.reshape(counts.shape) for each in self._reduced(cells, values, counts.size)
            )
        for place in () if self.plan.pivot else np.flatnonzero(np.isin(hows, (MEAN, LAST, TOTAL))):
            found = self._reduced(self.numbers, self.table[str(place)].to_numpy(), len(counts))
            counts[:, place], totals[:, place], last[:, place] = found
        last[:, (hows != MEAN) & (hows != LAST)] = np.nan
        means = np.where(hows == MEAN, totals / np.where(counts, counts, np.nan), last)
        return np.where(hows == TOTAL, totals, means), last

    def cells(self) -> dict[int, pa.Array]:
        """Return the columns that are made from cells of any kind, by their place."""
        ways, found = {DISTINCT: "count_distinct", LAST_CELL: "last"}, {}
        wanted = {place: ways[each.how] for place, each in enumerate(self.plan.sums) if each.how in ways}
        if wanted:
            grouped = self.table.append_column("group", pa.array(self.numbers)).group_by(
                "group", use_threads=False
            )
            table = grouped.aggregate([(str(place), way) for place, way in wanted.items()]).sort_by("group")
            found = {place: table[f"{place}_{way}"].combine_chunks() for place, way in wanted.items()}
        return found

    def _reduced(self, cells: Ints, values: Floats, size: int) -> tuple[Any, Any, Any]:
        is_read, latest, last = ~np.isnan(values), np.full(size, -np.inf), np.full(size, np.nan)
        times = self.times
        if not is_read.all():
            cells, values, times = cells[is_read], values[is_read], times[is_read]
        np.maximum.at(latest, cells, times)
        is_last = times == latest[cells]
        last[cells[is_last]] = values[is_last]
        return np.bincount(cells, minlength=size), np.bincount(cells, values, size), last


@HELD_READINGS.bind
@dataclass
class HeldReadings:
    """Each key's last reading of each sum, and the period that it came in."""

    keys: pa.Table
    values: Floats
    starts: Floats

    @classmethod
    def start(cls, n_sums: int) -> "HeldReadings":
        return cls(pa.table({"key": pa.array([], pa.string())}), *np.zeros((2, 0, n_sums)))

    def carry(self, groups: Groups, last: Floats) -> tuple[Floats, Floats]:
        """Return the latest reading as of each group, and how old it is. Before the first, both are NaN."""
        encoded = pa.concat_arrays([self.keys["key"].combine_chunks(), groups.keys]).dictionary_encode()
        numbers = encoded.indices.to_numpy()[len(self.keys) :]
        room = np.full((len(encoded.dictionary) - len(self.keys), last.shape[1]), np.nan)
        self.keys = pa.table({"key": encoded.dictionary})
        self.values, self.starts = np.vstack([self.values, room]), np.vstack([self.starts, room])
        # Each key's earlier reading goes before its new rows, so that one pass fills all forward.
        present = np.unique(numbers)
        order = np.append(present, numbers).argsort(kind="stable")
        values = np.vstack([self.values[present], last])[order]
        starts = np.vstack([self.starts[present], np.broadcast_to(groups.starts[:, None], last.shape)])[order]
        is_source = ~np.isnan(values) | (is_earlier := order < len(present))[:, None]
        sources = np.maximum.accumulate(is_source * np.arange(len(order))[:, None], axis=0)
        values, starts = (np.take_along_axis(each, sources, 0) for each in (values, starts))
        ends, own = np.append(is_earlier[1:], True), order.argsort()[len(present) :]
        self.values[present], self.starts[present] = values[ends], starts[ends]
        return values[own], groups.starts[:, None] - starts[own]
