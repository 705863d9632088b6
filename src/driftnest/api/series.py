"""Find the columns that tell series apart, where one field holds the readings of unlike things.

Telegraf's `used_percent` is such a field: memory and each disk have one, and their mean is nobody's reading.
"""

import numpy as np
import pyarrow as pa

from driftnest.kernels.arrays import Floats, Ints
from driftnest.pipeline.periods.plan import series_of
from driftnest.table.chunk import Chunk
from driftnest.table.columns import KEY, TIME
from driftnest.table.encoding import Encoding
from driftnest.table.parsing import parse_chunk, parse_column

_MOST_SERIES = 200
_FEWEST_ROWS = 3
_APART = 3.0  # In deviations within a series.


def series_columns(sample: Chunk, inputs: Encoding) -> tuple[str, ...]:
    """Return the categories that vary among a key's rows of one time, if their readings are far apart."""
    parsed = parse_chunk(sample, [column for column in inputs.columns if column.kind in (TIME, KEY)])
    keys = pa.repeat("", len(sample.table)) if parsed.keys is None else parsed.keys
    moments = pa.table({"time": parsed.times, "key": keys})
    n_moments = _n_distinct(moments)
    names = []
    for column in inputs.features:
        if column.kind == "category":
            labeled = moments.append_column("series", series_of(sample.table, [column.name]))
            if _n_distinct(labeled) >= 1.2 * n_moments:
                names.append(column.name)
    if not names:
        return ()
    series = series_of(sample.table, names).dictionary_encode()
    if len(series.dictionary) > _MOST_SERIES:
        return ()
    readings = (parse_column(sample, column)[0] for column in inputs.features if column.kind == "number")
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
