"""What each column of the input becomes in the row of a period."""

import random
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any, NamedTuple
from zoneinfo import available_timezones

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from driftnest.kernels.arrays import Flags, Floats, Ints
from driftnest.storage.declare import rule_of, saved
from driftnest.storage.kinds import Exactly, real, require
from driftnest.storage.values import PLACE, Amount
from driftnest.table.cells.csv_text import trimmed
from driftnest.table.cells.numbers import is_text
from driftnest.table.cells.times import NUMBER
from driftnest.table.cells.units import is_temperature
from driftnest.table.chunk import Chunk
from driftnest.table.columns import Column
from driftnest.table.encoding import Encoding
from driftnest.table.parsing import cells_of, parse_column, parse_quantities

N_ROWS = "n_rows"
MEAN = "mean"
LAST = "last"
TOTAL = "sum"
DISTINCT = "distinct"
LAST_CELL = "last cell"
NOTHING = "nothing"
ANGLE = "angle"
MAX_HELD_ROWS = 30_000_000
# In seconds.
_WEEK = 7 * 86_400
_FIRST_MONDAY = 4 * 86_400
_LAST_DATE = 1e10
_FIRST_DATE = 1e8  # Smaller numbers count from some other start than 1970.
_SWITCH = {"on": 1, "off": 0, "true": 1, "false": 0, "yes": 1, "no": 0, "open": 1, "closed": 0}


@saved
class Sum(NamedTuple):
    name: str
    source: str  # A column, or in long form, a sensor.
    how: Annotated[str, Exactly(str, MEAN, ANGLE, LAST, TOTAL, DISTINCT, LAST_CELL, NOTHING)]
    first: Annotated[float, PLACE] = 0.0  # It stands in until a key's first reading.
    patience: Annotated[float, real(0, np.inf)] = np.inf  # For how long a reading holds.
    noise: Amount = 0.0  # The stand-in varies so much, or the first real readings would be news.
    is_switch: bool = False

    def stand_ins(self, starts: Floats) -> Floats:
        """They depend only on the period, so a resumed run draws the same."""
        distinct, indices = np.unique(starts, return_inverse=True)
        draws = np.array([random.Random(f"{self.name} {start}").gauss() for start in distinct.tolist()])
        return self.first + self.noise * draws[indices]

    @property
    def is_held(self) -> bool:
        return self.how in (MEAN, ANGLE, LAST)


class Readings(NamedTuple):
    """Some rows, as one reading of one sensor each."""

    rows: Ints
    sensors: pa.DictionaryArray
    values: Floats  # NaN where there is no number.
    is_switch: Flags  # Whether it was a word such as on or off.


@saved
@dataclass
class Plan:
    """Times are in the unit of the input's time column, which for dates is the second."""

    every: Amount  # If 0, each time is a period.
    max_late: Amount
    second: Annotated[float, real(1)]  # In that unit.
    pivot: tuple[str, ...]  # The columns of the name and of the value, or none.
    decimal: str | None
    inputs: list[Column]
    sums: list[Sum]
    counts_rows: bool  # Whether the rows are flows, whose number is a feature.
    timezone: str | None = None
    series: tuple[str, ...] = ()  # The columns that tell apart the things whose readings a row holds.

    @property
    def is_long(self) -> bool:
        """Whether the sums are of sensors that the rows name."""
        return bool(self.pivot or self.series)

    @cached_property
    def encoding(self) -> Encoding:
        """How the input's rows are parsed. An absent number stays NaN."""
        return Encoding(self.inputs)

    def start_of(self, times: Floats) -> Floats:
        """Shifts, days and weeks follow the local clock. An hour cannot, since one comes twice in autumn."""
        hours = self.every / self.second / 3600
        if not (self.timezone and hours > 1 and hours.is_integer()):
            return self._floor(times)
        is_date = np.abs(times) < _LAST_DATE * self.second
        seconds = np.floor(np.where(is_date, times, 0) / self.second).astype(np.int64)
        local = pc.local_timestamp(pa.array(seconds, pa.timestamp("s", self.timezone))).cast(pa.int64())
        starts = (self._floor(local.to_numpy() * self.second) / self.second).astype(np.int64)
        zoned = pc.assume_timezone(
            pa.array(starts, pa.timestamp("s")), self.timezone, ambiguous="earliest", nonexistent="latest"
        )
        return np.where(is_date, np.asarray(zoned.cast(pa.int64())) * self.second, self._floor(times))

    def _floor(self, times: Floats) -> Floats:
        """Whole microseconds keep 0.3 out of the period that ends there."""
        if not self.every:
            return times
        origin = np.zeros(len(times))
        if not self.every % (_WEEK * self.second):
            is_date = (times > _FIRST_DATE * self.second) | (self.encoding.time_spelling != NUMBER)
            origin[is_date] = _FIRST_MONDAY * self.second
        return np.floor(np.rint((times - origin) * 1e6) / round(self.every * 1e6)) * self.every + origin

    def long_form(self, table: pa.Table) -> Readings:
        return self._pivoted(table) if self.pivot else self._melted(table)

    def _melted(self, table: pa.Table) -> Readings:
        series = series_of(table, self.series)
        chunk = Chunk(table, "The input", 0, decimal=self.decimal)
        parts = []
        for column in self.encoding.features:
            values = parse_column(chunk, column)[0]
            rows = np.flatnonzero(np.abs(values) <= 1e100)
            names = pc.utf8_ltrim_whitespace(pc.binary_join_element_wise(series.take(rows), column.name, " "))
            parts.append((rows, names, values[rows], np.full(len(rows), column.kind == "boolean")))
        all_rows, all_names, all_values, are_switches = zip(*parts, strict=True)
        return Readings(
            np.concatenate(all_rows),
            pa.concat_arrays(all_names).dictionary_encode(),
            np.concatenate(all_values),
            np.concatenate(are_switches),
        )

    def _pivoted(self, table: pa.Table) -> Readings:
        names, cells = (cells_of(table, name, "The input") for name in self.pivot)
        sensors = trimmed(names).dictionary_encode()
        missing = next(column.missing for column in self.inputs if column.name == self.pivot[1])
        chunk = Chunk(table, "The input", 0, decimal=self.decimal)
        column = Column(self.pivot[1], "number", missing=missing)
        values = parse_column(chunk, column)[0]
        is_switch = np.full(len(table), pa.types.is_boolean(cells.type))
        if is_text(cells) and (is_unread := np.isnan(values)).any():
            values = values.copy()
            values[is_unread] = parse_quantities(cells.filter(is_unread), "", self.decimal)
            are_temperatures = np.array(list(map(is_temperature, sensors.dictionary.to_pylist())))
            has_k = np.asarray(pc.match_substring_regex(trimmed(cells), r"[\d\s]K$"))
            values[has_k & are_temperatures[sensors.indices.to_numpy()]] /= 1000
            found = pc.index_in(pc.utf8_lower(pc.utf8_trim_whitespace(cells)), pa.array(list(_SWITCH)))
            is_switch = found.is_valid().to_numpy()
            values = np.where(
                is_switch, np.array(list(_SWITCH.values()))[found.fill_null(0).to_numpy()], values
            )
        values = np.where(np.abs(values) <= 1e100, values, np.nan)
        if self.series:
            sensors = series_of(table, [*self.series, self.pivot[0]]).dictionary_encode()
        return Readings(np.arange(len(table)), sensors, values, is_switch)


@rule_of(Plan)
def _the_zone_exists(plan: Any, settings: Any) -> None:
    require(not plan.timezone or plan.timezone in available_timezones(), "has no such zone")


def series_of(table: pa.Table, names: Sequence[str]) -> pa.Array:
    """Return the words that each row has in these columns."""
    cells = [trimmed(cells_of(table, name, "The input")) for name in names]
    joined = pc.binary_join_element_wise(*cells, " ")
    return pc.utf8_trim_whitespace(pc.replace_substring_regex(joined, " +", " "))
