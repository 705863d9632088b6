"""Read a data frame as the command reads a table."""

import copy
import sys
from typing import Any

import numpy as np
import pyarrow as pa

from driftnest.errors import InputError, RowError, warn
from driftnest.kernels.arrays import Floats
from driftnest.table.cells.plain_types import plain
from driftnest.table.chunk import Chunk, clean_names
from driftnest.table.columns import KEY, SAMPLE_ROWS, TEXT
from driftnest.table.completion import Completion, Session
from driftnest.table.encoding import Encoding, Wishes
from driftnest.table.parsing import cells_of, parse_chunk

_FEW_ROWS = 20
SOURCE = "The data frame"


def is_frame(X: Any) -> bool:
    if isinstance(X, list | np.ndarray):  # The command gives only these, and is spared the import.
        return False
    import narwhals.stable.v2 as nw

    if hasattr(type(X), "collect"):
        raise InputError("This frame is lazy. Collect its rows into a pandas, Polars or Arrow table first.")
    return bool(nw.dependencies.is_into_dataframe(X) or isinstance(X, pa.RecordBatch))


def time_index(X: Any) -> Any:
    """Return the `DatetimeIndex` of a pandas frame or series, or None."""
    pandas = sys.modules.get("pandas")
    index = getattr(X, "index", None)
    if pandas and isinstance(index, pandas.DatetimeIndex):
        return index
    return None


def as_frame(row: Any) -> Any:
    """Turn a mapping from columns to values into a frame of one row. Leave anything else as it is."""
    if hasattr(row, "keys") and not is_frame(row):
        return pa.table({name: [value] for name, value in dict(row).items()})
    return row


def table_of(X: Any) -> pa.Table:
    """A pandas column may mix numbers and words, as a file's may."""
    if isinstance(X, pa.Table | pa.RecordBatch):
        return pa.table(X)
    import narwhals.stable.v2 as nw

    if not nw.dependencies.is_pandas_dataframe(X):
        return nw.from_native(X, eager_only=True).to_arrow()
    columns = (
        each.astype("string") if each.dtype == object and each[:SAMPLE_ROWS].map(np.isscalar).any() else each
        for _, each in X.items()
    )
    try:
        return pa.table([pa.array(each, from_pandas=True) for each in columns], list(map(str, X.columns)))
    except pa.ArrowException as error:
        raise InputError(f"{SOURCE} has a column that cannot be read: {error}") from None


def plan(X: Any) -> tuple[dict[str, Any], dict[str, Any]]:
    """Judge the columns by the first rows. Return the settings and the metadata that a model needs for them.

    The metadata is empty if each column is one feature as it stands, since such frames need no encoding.
    """
    table = table_of(X)
    sample = _chunk(table[:SAMPLE_ROWS])
    encoding = Encoding.classified(sample, Wishes(), {})
    left_out = [f"{column.name!r} ({column.kind})" for column in encoding.columns if not column.is_feature]
    listed = ", ".join(left_out[:10])
    if not encoding.width:
        raise InputError(
            f"{SOURCE} has no column to cluster on: {listed}. To take numbers as they are, give "
            "scale='none'. To choose columns, use driftnest.run."
        )
    if left_out:
        warn(f"These columns are left out: {listed}. To choose, use driftnest.run.")
    are_numbers = all(_is_number(kind) for kind in table.schema.types)
    if not are_numbers and len(table) < _FEW_ROWS:
        warn(f"The columns were judged by only {len(table)} row(s). Begin with a larger frame.")
    settings = {name: tuple(value) for name, value in encoding.model_parameters().items() if value}
    if are_numbers and not left_out:
        return settings, {}
    return settings, {"columns": encoding.to_plain()}


def parsed(X: Any, metadata: dict[str, Any], learns: bool) -> tuple[Any, Completion | None]:
    """Return a frame's features, and what completes them. What needs no encoding comes back as it is."""
    if "columns" not in metadata or not is_frame(X):
        return X, None
    encoding = Encoding.from_plain(metadata["columns"])
    if encoding.with_role(TEXT):
        return texts(X, metadata), None
    chunk = _chunk(X)
    has_features = set(encoding.feature_names()) == set(chunk.table.column_names)
    if has_features and encoding.width > len(encoding.features):
        return X, None
    columns = encoding.features
    if any(column.is_rate for column in columns):  # A rate needs the time.
        columns = [column for column in encoding.columns if column.kind != KEY]
    cells = parse_chunk(chunk, columns)
    if cells.problems:
        row = min(cells.problems)
        column, reason = cells.problems[row]
        raise RowError(f"{reason.partition('; ')[0]}.", row, column)  # The rest names the command's flags.
    rows: Floats = encoding.features_of(cells, len(chunk.table))
    return rows, Completion(encoding, chunk.table, cells.times, learns)


def encoded(X: Any, metadata: dict[str, Any], learns: bool) -> Any:
    """Only rows that are learned add to what the model remembers of categories and counters."""
    rows, completion = parsed(X, metadata, learns)
    if completion:
        memory = metadata if learns else copy.deepcopy(metadata)
        completion.apply(rows, [Session(None, slice(None), memory)])
    return rows


def feature_names(metadata: dict[str, Any]) -> tuple[str, ...]:
    return tuple(Encoding.from_plain(metadata["columns"]).feature_names())


def texts(X: Any, metadata: dict[str, Any]) -> Any:
    table = table_of(X)
    if table.num_columns == 1:
        return X
    [column] = Encoding.from_plain(metadata["columns"]).features
    return cells_of(table, column.name, SOURCE)


def keys_of(X: Any, metadata: dict[str, Any]) -> Any:
    """Return the cells of the key column, if a run made the model and X is a frame. Otherwise None."""
    if "columns" not in metadata or not is_frame(X):
        return None
    column = Encoding.from_plain(metadata["columns"]).with_role(KEY)
    return parse_chunk(_chunk(X), [column]).keys if column else None


def _chunk(X: Any) -> Chunk:
    table = table_of(X)
    names = clean_names(table.column_names, SOURCE)
    return Chunk(
        pa.table([plain(each.combine_chunks()) for each in table.columns], names),
        SOURCE,
        0,
        typed=frozenset(names),
    )


def _is_number(kind: pa.DataType) -> bool:
    return bool(pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_boolean(kind))
