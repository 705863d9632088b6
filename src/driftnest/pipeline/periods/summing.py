"""From the rows of closed periods to one row for each period and key."""

from dataclasses import dataclass
from typing import Annotated, NamedTuple

import numpy as np
import pyarrow as pa

from driftnest.kernels.arrays import Floats, Ints
from driftnest.pipeline.batch import NUMBER_OR_NAN
from driftnest.pipeline.periods.plan import ANGLE, DISTINCT, LAST, LAST_CELL, MEAN, TOTAL, Plan
from driftnest.storage.declare import saved
from driftnest.storage.kinds import Array
from driftnest.storage.tables import ArrowTable


class Reduced(NamedTuple):
    """For each group and sum. There is NaN where it has no reading."""

    values: Floats
    last: Floats  # The latest reading,
    times: Floats  # and its time.


class Groups:
    """The periods and keys of some rows, in order of period, and then as the keys first came.

    The table has `time`, `start` and `key`. Its other columns are named by their index among the plan's
    sums, or in long form, are `sensor`, which holds such a index or -1, and `value`.
    """

    def __init__(self, table: pa.Table, plan: Plan) -> None:
        starts, keys = (table[name].combine_chunks().dictionary_encode() for name in ("start", "key"))
        pairs = starts.indices.to_numpy().astype(np.int64) * len(keys.dictionary) + keys.indices.to_numpy()
        encoded = pa.array(pairs).dictionary_encode()
        periods, owners = np.divmod(encoded.dictionary.to_numpy(), len(keys.dictionary))
        order = starts.dictionary.to_numpy()[periods].argsort(kind="stable")
        self.table = table
        self.plan = plan
        self.numbers = order.argsort()[encoded.indices.to_numpy()]
        self.starts = starts.dictionary.to_numpy()[periods[order]]
        self.keys = keys.dictionary.take(owners[order])
        self.n_rows = np.bincount(self.numbers)
        self.times = table["time"].to_numpy()

    def readings(self) -> Reduced:
        hows = np.array([each.how for each in self.plan.sums])
        shape = len(self.starts), len(hows)
        if self.plan.is_long:
            sensors = self.table["sensor"].to_numpy()
            is_known = (sensors >= 0) & (sensors < len(hows))
            sensors = np.where(is_known, sensors, 0)
            values = np.where(is_known, self.table["value"].to_numpy(), np.nan)
            flat = self._reduced(self.numbers * len(hows) + sensors, values, np.tile(hows, shape[0]))
            return Reduced(*(each.reshape(shape) for each in flat))
        found = np.full((3, *shape), np.nan)
        for index in np.flatnonzero(np.isin(hows, (MEAN, ANGLE, LAST, TOTAL))):
            values = self.table[str(index)].to_numpy()
            found[:, :, index] = self._reduced(self.numbers, values, hows[index : index + 1])
        return Reduced(*found)

    def late_readings(self) -> tuple[Ints, Ints, Floats]:
        """Return the group, the sensor and the mean, for the sensors that follow the plan's sums."""
        groups = self.numbers
        if self.plan.is_long:
            sensors = self.table["sensor"].to_numpy()
            values = self.table["value"].to_numpy()
        elif "late" in self.table.column_names:
            late = self.table["late"].combine_chunks()
            late = late.cast(pa.list_(late.type.field(0).type))
            groups = groups[late.value_parent_indices().to_numpy()]
            sensors, values = (each.to_numpy() for each in late.flatten().flatten())
        else:
            return groups[:0], groups[:0], np.zeros(0)
        sensors = sensors - len(self.plan.sums)
        is_late = (sensors >= 0) & ~np.isnan(values)
        pairs = np.column_stack([groups[is_late], sensors[is_late]])
        distinct, cells = np.unique(pairs, axis=0, return_inverse=True)
        means = np.bincount(cells.ravel(), values[is_late]) / np.bincount(cells.ravel())
        return distinct[:, 0], distinct[:, 1], means

    def cells(self) -> dict[int, pa.Array]:
        """Return the columns that are made from cells of any kind, by their index."""
        ways = {DISTINCT: "count_distinct", LAST_CELL: "last"}
        found = {}
        wanted = {index: ways[each.how] for index, each in enumerate(self.plan.sums) if each.how in ways}
        if wanted:
            numbered = self.table.append_column("group", pa.array(self.numbers))
            if "last" in wanted.values() and (np.diff(self.times) < 0).any():
                numbered = numbered.sort_by("time")
            grouped = numbered.group_by("group", use_threads=False)
            table = grouped.aggregate([(str(index), way) for index, way in wanted.items()]).sort_by("group")
            found = {index: table[f"{index}_{way}"].combine_chunks() for index, way in wanted.items()}
        return found

    def _reduced(self, cells: Ints, values: Floats, hows: np.ndarray) -> Reduced:
        """``hows`` says how each cell is summed up, or how all are."""
        size = max(len(hows), len(self.starts))
        times = self.times
        is_read = ~np.isnan(values)
        if not is_read.all():
            cells = cells[is_read]
            values = values[is_read]
            times = times[is_read]
        latest = np.full(size, -np.inf)
        np.maximum.at(latest, cells, times)
        is_last = times == latest[cells]
        last = np.full(size, np.nan)
        last[cells[is_last]] = values[is_last]
        counts = np.bincount(cells, minlength=size)
        totals = np.bincount(cells, values, size)
        found = np.where(hows == LAST, last, totals / np.where(counts, counts, np.nan))
        if (hows == ANGLE).any():
            found = np.where(hows == ANGLE, _mean_directions(cells, values, counts), found)
        return Reduced(np.where(hows == TOTAL, totals, found), last, np.where(counts, latest, np.nan))


def _mean_directions(cells: Ints, degrees: Floats, counts: Ints) -> Floats:
    """They run from 0 to 360, or from -180 to 180 where a reading is negative."""
    radians = np.radians(degrees)
    north = np.bincount(cells, np.cos(radians), len(counts))
    east = np.bincount(cells, np.sin(radians), len(counts))
    means = np.where(counts, np.degrees(np.arctan2(east, north)).round(9), np.nan)
    return np.where(np.bincount(cells, degrees < 0, len(counts)) > 0, means, means % 360)


class Held(NamedTuple):
    """For each group and sum: the latest reading and its time. Before the first, both are NaN."""

    values: Floats
    times: Floats


@saved
@dataclass
class HeldReadings:
    """Each key's last reading of each sum, and its time."""

    keys: ArrowTable
    values: Annotated[Floats, Array(NUMBER_OR_NAN, "keys", "sums")]
    times: Annotated[Floats, Array(NUMBER_OR_NAN, "keys", "sums")]

    @classmethod
    def start(cls, n_sums: int) -> "HeldReadings":
        return cls(pa.table({"key": pa.array([], pa.string())}), *np.zeros((2, 0, n_sums)))

    def carry(self, groups: Groups, reduced: Reduced) -> tuple[Held, Held]:
        """Return the latest readings as each group ends, and as it begins."""
        encoded = pa.concat_arrays([self.keys["key"].combine_chunks(), groups.keys]).dictionary_encode()
        numbers = encoded.indices.to_numpy()[len(self.keys) :]
        room = np.full((len(encoded.dictionary) - len(self.keys), reduced.last.shape[1]), np.nan)
        self.keys = pa.table({"key": encoded.dictionary})
        self.values = np.vstack([self.values, room])
        self.times = np.vstack([self.times, room])
        # Each key's earlier reading goes before its new rows, so that one pass fills all forward.
        present = np.unique(numbers)
        order = np.append(present, numbers).argsort(kind="stable")
        values = np.vstack([self.values[present], reduced.last])[order]
        times = np.vstack([self.times[present], reduced.times])[order]
        is_earlier = order < len(present)
        is_source = ~np.isnan(values) | is_earlier[:, None]
        sources = np.maximum.accumulate(is_source * np.arange(len(order))[:, None], axis=0)
        values = np.take_along_axis(values, sources, 0)
        times = np.take_along_axis(times, sources, 0)
        ends = np.append(is_earlier[1:], True)
        self.values[present] = values[ends]
        self.times[present] = times[ends]
        of_groups = order.argsort()[len(present) :]
        return Held(values[of_groups], times[of_groups]), Held(values[of_groups - 1], times[of_groups - 1])
