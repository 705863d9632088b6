"""Keys as users give them, and their limits."""

import itertools
from typing import Any

import numpy as np
import pyarrow as pa

from driftnest.errors import InputError, RowError
from driftnest.kernels.arrays import Ints

MAX_KEYS = 1_000_000


def check_key_count(n_keys: int) -> None:
    if n_keys > MAX_KEYS:
        raise InputError(f"There are over {MAX_KEYS:,} keys, which is the limit. Let idle ones expire.")


def encoded_keys(keys: Any, n_rows: int) -> tuple[list[str], Ints]:
    """Return the keys as text, in order of first appearance, and each row's index among them."""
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


def rows_by_key(keys: Any, n_rows: int) -> dict[str, Ints]:
    """Return each key and the indices of its rows, in order of first appearance."""
    names, numbers = encoded_keys(keys, n_rows)
    order = numbers.astype(np.min_scalar_type(len(names))).argsort(kind="stable")
    bounds = itertools.pairwise([0, *np.bincount(numbers).cumsum().tolist()])
    return {key: order[start:stop] for key, (start, stop) in zip(names, bounds, strict=True)}
