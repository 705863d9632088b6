"""Keys as users give them, and their limits."""

import itertools
from datetime import timedelta
from typing import Any

import numpy as np
import pyarrow as pa

from driftnest.errors import InputError, RowError
from driftnest.kernels.arrays import Floats, Ints
from driftnest.model.parameters import DURATION, one_of, positive
from driftnest.table.cells.durations import seconds_of

MAX_KEYS = 1_000_000
_IDLE_LIMITS = positive() | DURATION | one_of(None)


def checked_idle_limit(max_idle: Any) -> Any:
    if isinstance(max_idle, str):
        seconds = seconds_of(max_idle) or 0.0
        if not 0 < seconds < timedelta.max.total_seconds() or not max_idle.strip()[-1].isalpha():
            raise InputError(f"max_idle must be a number, or a duration such as '10min'; got {max_idle!r}.")
        return timedelta(seconds=seconds)
    if not _IDLE_LIMITS.accepts(max_idle):
        raise InputError(f"max_idle must be {_IDLE_LIMITS.description}; got {max_idle!r}.")
    return _IDLE_LIMITS.plain(max_idle)


def idle_limit(max_idle: timedelta | float | None) -> float | None:
    """Return a checked limit in the unit of the clock."""
    return max_idle.total_seconds() if isinstance(max_idle, timedelta) else max_idle


def split_at_idle_gaps(indices: Ints, times: Floats, limit: float) -> list[Ints]:
    """Cut one key's rows wherever it was idle for longer than the limit, and so expires."""
    return np.split(indices, np.flatnonzero(np.diff(times[indices]) > limit) + 1)


def encoded_keys(keys: Any, n_rows: int) -> tuple[list[str], Ints]:
    """Return the keys as text, in order of first appearance, and each row's place among them."""
    if keys is None:
        raise InputError("Give the key of each row, in keys.")
    try:
        text = (
            keys
            if isinstance(keys, pa.ChunkedArray)
            else pa.chunked_array([pa.array(keys, from_pandas=True)])
        ).cast(pa.string())
    except (pa.ArrowException, TypeError) as error:
        raise InputError(f"keys must be all text or all numbers ({error}).") from None
    if len(text) != n_rows or isinstance(keys, str):
        raise InputError(f"keys must hold one value for each of the {n_rows} rows.")
    if text.null_count:
        raise RowError("its key is missing.", text.to_pylist().index(None))
    encoded = text.combine_chunks().dictionary_encode()
    return encoded.dictionary.to_numpy(zero_copy_only=False).tolist(), encoded.indices.to_numpy()


def places_by_key(keys: Any, n_rows: int) -> dict[str, Ints]:
    """Return each key and the places of its rows, in order of first appearance."""
    names, numbers = encoded_keys(keys, n_rows)
    order = numbers.astype(np.min_scalar_type(len(names))).argsort(kind="stable")
    bounds = itertools.pairwise([0, *np.bincount(numbers).cumsum().tolist()])
    return {key: order[start:stop] for key, (start, stop) in zip(names, bounds, strict=True)}
