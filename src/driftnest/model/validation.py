"""Turn what users pass into checked float64 arrays. Nothing here changes a model."""

from collections import Counter
from datetime import UTC, date, datetime
from typing import Any

import numpy as np
import pyarrow as pa

from driftnest.errors import InputError, RowError
from driftnest.kernels.arrays import Floats
from driftnest.kernels.columns import all_within
from driftnest.model.clock import Clock
from driftnest.table.frames import is_frame, time_index
from driftnest.table.limits import MAX_FEATURES, MAX_VALUE

MAX_WEIGHT = 1e30

Names = tuple[str, ...] | None
_FLOAT64 = np.dtype(np.float64)


def as_rows(X: Any, expected_names: Names = None) -> tuple[Floats, Names]:
    """Return finite rows in C order, and their column names. Named columns are put in the expected order."""
    names = None
    if type(X) is not np.ndarray or X.dtype != _FLOAT64 or X.ndim != 2:
        X, names = _convert(X, expected_names)
    rows = _plain(X)
    if not 0 < rows.shape[1] <= MAX_FEATURES:
        raise InputError(
            f"Found {rows.shape[1]} feature(s) (shape={rows.shape}) while a minimum of 1 is required, "
            f"and at most {MAX_FEATURES:,} are allowed."
        )
    if not all_within(rows.ravel(), MAX_VALUE):
        row, column = np.argwhere(~(np.abs(rows) <= MAX_VALUE))[0].tolist()
        raise RowError(_describe_bad_number(rows[row, column]), row, names[column] if names else column)
    return rows, names


def as_weights(sample_weight: Any, n_rows: int) -> Floats:
    weights = _one_per_row(np.asarray(sample_weight, dtype=np.float64), n_rows, "sample_weight")
    bad = np.flatnonzero(~((weights >= 0) & (weights <= MAX_WEIGHT)))
    if len(bad):
        raise RowError(f"sample_weight must be from 0 to {MAX_WEIGHT:g}; got {weights[bad[0]]}.", int(bad[0]))
    return weights


def timestamps_of(X: Any, timestamps: Any, clock: Clock | None) -> Any:
    """A `DatetimeIndex` stands in for timestamps, unless the stream has begun without any."""
    began_untimed = clock is not None and clock.n_rows > 0 and not clock.timed
    if timestamps is not None or began_untimed:
        return timestamps
    index = time_index(X)
    if index is None:
        return None
    return index.tz_convert(None) if index.tz else index


def as_times(timestamps: Any, n_rows: int) -> Floats:
    """Return numbers as they are, and dates as seconds since 1970. A date with no zone is in UTC."""
    values = np.asarray(timestamps)
    if values.dtype.kind == "M":
        values = (values - np.datetime64(0, "s")) / np.timedelta64(1, "s")
    elif values.dtype.kind == "m":
        values = values / np.timedelta64(1, "s")
    elif values.dtype.kind == "O":
        values = np.array([_seconds(value) for value in values.ravel()]).reshape(values.shape)
    elif values.dtype.kind not in "iuf":
        raise InputError(f"timestamps must be numbers or dates; got values of type {values.dtype}.")
    times = _one_per_row(values, n_rows, "timestamps")
    if not all_within(times, MAX_VALUE):
        raise RowError("its timestamp is missing or infinite.", int(np.argmin(np.abs(times) <= MAX_VALUE)))
    return times


def _seconds(value: Any) -> float:
    if value is None or value != value:
        return np.nan
    if isinstance(value, datetime):
        return (value if value.tzinfo else value.replace(tzinfo=UTC)).timestamp()
    if isinstance(value, date):
        return datetime(value.year, value.month, value.day, tzinfo=UTC).timestamp()
    if isinstance(value, int | float):
        return value
    raise InputError(f"timestamps must be numbers or dates; got {value!r}.")


def _one_per_row(values: np.ndarray, n_rows: int, name: str) -> Floats:
    if values.ndim == 0:
        values = np.full(n_rows, values)
    if values.shape != (n_rows,):
        raise InputError(
            f"{name} must hold one value for each of the {n_rows} rows; got shape {values.shape}."
        )
    return _plain(values)


def _plain(array: np.ndarray) -> Floats:
    # Numba would compile every kernel again for a read-only or unaligned array.
    if array.flags.carray and array.dtype == _FLOAT64:
        return array
    return np.array(array, dtype=np.float64, order="C")


def _describe_bad_number(value: float) -> str:
    if np.isnan(value):
        return "the value is missing (NaN). Fill it in, or drop the row."
    return (
        "the value is infinite."
        if np.isinf(value)
        else f"{value:g} is larger than the limit of {MAX_VALUE:g}."
    )


def _convert(X: Any, expected_names: Names) -> tuple[np.ndarray, Names]:
    if isinstance(X, pa.RecordBatch):
        X = pa.Table.from_batches([X])
    if is_frame(X):
        return _convert_frame(X, expected_names)
    if np.ma.isMaskedArray(X):
        X = np.ma.filled(X.astype(np.float64), np.nan)
    from sklearn.utils import check_array  # It is slow to import, and the command never gets here.

    array = check_array(
        X, dtype="numeric", ensure_all_finite=False, ensure_min_samples=0, ensure_min_features=0
    )
    if array.dtype.kind in "Mm":
        raise InputError("X holds dates. Pass them as timestamps, or turn them into numbers.")
    return array, None


def _convert_frame(native: Any, expected_names: Names) -> tuple[np.ndarray, Names]:
    import narwhals.stable.v2 as nw

    labels = list(getattr(native, "column_names", None) or native.columns)
    repeated = [label for label, count in Counter(labels).items() if count > 1]
    if repeated:
        raise InputError(f"The column name {repeated[0]!r} is used more than once.")
    frame = nw.from_native(native, eager_only=True)
    for name, dtype in frame.schema.items():
        if len(frame) and not (dtype.is_numeric() or dtype == nw.Boolean):
            raise InputError(f"Column {name!r} holds {dtype}, not numbers. Encode it, or leave it out.")
    names = tuple(labels) if all(isinstance(label, str) for label in labels) else None
    if names and expected_names and names != expected_names:
        require_same_columns(names, expected_names)
        frame = frame.select(list(expected_names))
        names = expected_names
    values = frame.to_numpy()
    if values.dtype.kind == "O":  # Mixed or nullable columns.
        values = np.column_stack([column.cast(nw.Float64).to_numpy() for column in frame.iter_columns()])
    return values, names


def require_same_columns(names: tuple[Any, ...], expected: tuple[Any, ...]) -> None:
    missing = sorted(set(expected) - set(names), key=str)
    unseen = sorted(set(names) - set(expected), key=str)
    if missing or unseen:
        parts = [
            f"{kind}: {', '.join(map(repr, found[:10]))}"
            for kind, found in (("missing", missing), ("new", unseen))
            if found
        ]
        raise InputError(f"The columns differ from those that the model learned ({'; '.join(parts)}).")
