"""Find the columns that tell series apart, where one field holds the readings of unlike things.

Telegraf's `used_percent` is such a field: memory and each disk have one, and their mean is nobody's reading.
"""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa

from driftnest.kernels.arrays import Floats, Ints
from driftnest.pipeline.periods.plan import Plan, series_of
from driftnest.table.cells.numbers import is_text
from driftnest.table.chunk import Chunk
from driftnest.table.columns import KEY, TIME, decoded
from driftnest.table.encoding import Encoding
from driftnest.table.parsing import parse_chunk, parse_column

_MOST_SERIES = 200
_FEWEST_ROWS = 3
_MORE_ROWS = 1.2  # A column that varies makes so many times more rows distinct.
_APART = 3.0  # In deviations within a series.


def series_columns(sample: Chunk, inputs: Encoding) -> tuple[str, ...]:
    """Return the categories that vary among a key's rows of one time, if their readings are far apart."""
    candidates = [column.name for column in inputs.features if column.kind == "category"]
    names = _varying(sample, _moments(sample, inputs), candidates)
    readings = [parse_column(sample, column)[0] for column in inputs.features if column.kind == "number"]
    return _if_unlike(sample, names, readings)


def series_of_sensors(sample: Chunk, plan: Plan, others: list[str]) -> tuple[str, ...]:
    """Do the same for a table in long form, with these other columns."""
    _, sensors, values, _ = plan.long_form(sample.table)
    moments = _moments(sample, plan.encoding).append_column("sensor", sensors.indices)
    names = _varying(sample, moments, [name for name in others if is_text(decoded(sample.table[name]))])
    numbers = sensors.indices.to_numpy()
    readings = (np.where(numbers == sensor, values, np.nan) for sensor in np.unique(numbers))
    return _if_unlike(sample, names, readings)


def _moments(sample: Chunk, inputs: Encoding) -> pa.Table:
    parsed = parse_chunk(sample, [column for column in inputs.columns if column.kind in (TIME, KEY)])
    keys = pa.repeat("", len(sample.table)) if parsed.keys is None else parsed.keys
    return pa.table({"time": parsed.times, "key": keys})


def _varying(sample: Chunk, moments: pa.Table, names: list[str]) -> list[str]:
    least = _MORE_ROWS * _n_distinct(moments)
    return [
        name
        for name in names
        if _n_distinct(moments.append_column("series", series_of(sample.table, [name]))) >= least
    ]


def _if_unlike(sample: Chunk, names: list[str], readings: Iterable[Floats]) -> tuple[str, ...]:
    if not names:
        return ()
    series = series_of(sample.table, names).dictionary_encode()
    if len(series.dictionary) > _MOST_SERIES:
        return ()
    are_unlike = any(_are_unlike(values, series.indices.to_numpy()) for values in readings)
    return tuple(names) if are_unlike else ()


def _n_distinct(table: pa.Table) -> int:
    return len(table.group_by(table.column_names).aggregate([]))


def _are_unlike(values: Floats, series: Ints) -> bool:
    groups = [values[(series == number) & np.isfinite(values)] for number in np.unique(series)]
    groups = [own for own in groups if len(own) >= _FEWEST_ROWS]
    if len(groups) < 2:
        return False
    levels = [own.mean() for own in groups]
    return bool(np.ptp(levels) > _APART * np.median([own.std() for own in groups]))
