"""The input's columns, as they will be written."""

import contextlib

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from driftnest.kernels.arrays import Flags
from driftnest.table.cells.numbers import PLAIN_NUMBER, is_text
from driftnest.table.chunk import Chunk
from driftnest.table.columns import KEY, find_column, holds_numerals
from driftnest.table.encoding import Encoding
from driftnest.table.parsing import Parsed

# From narrow to wide. A column starts at the narrowest, and widens when a cell does not fit.
INTEGER = "integer"
FLOAT = "float"
TEXT = "text"
_EXACT_INTEGERS = 2.0**53


def numeric_columns(sample: Chunk, encoding: Encoding) -> dict[str, str]:
    """Return the columns whose text stands for numbers, each with its first type."""
    names = sample.table.column_names
    kinds = {column.name.casefold(): column.kind for column in (*encoding.columns, *encoding.features)}
    with_units = {column.name.casefold() for column in encoding.columns if column.unit}
    return {
        name: INTEGER
        for name in names
        if name not in sample.typed
        and name.casefold() not in with_units
        and is_text(sample.table[name])
        and kinds.get(name.casefold()) not in ("category", "boolean", "text", KEY)
        and (kinds.get(name.casefold()) == "number" or holds_numerals(sample.table[name]))
    }


def passed_through(
    chunk: Chunk, parsed: Parsed, kept: Flags | None, types: dict[str, str], as_text: bool
) -> pa.Table:
    """Return the kept rows, with numerals in plain form or as numbers. ``types`` widens as it must."""
    table = chunk.table if kept is None else chunk.table.filter(kept)
    names = table.column_names
    columns = dict(zip(names, table.columns, strict=True))
    features = {
        name if name in columns else find_column(name, names, chunk.source): name for name in parsed.values
    }
    for name, feature in features.items():
        values = parsed.values[feature] if kept is None else parsed.values[feature][kept]
        if name in types and feature in parsed.numerals:
            numerals = parsed.numerals[feature]
            columns[name] = numerals if kept is None else numerals.filter(kept)
            if not as_text:
                columns[name], types[name] = _typed(columns[name], types[name], values)
        elif values.ndim == 2 and is_text(columns[name]) and not as_text:
            columns[name] = pa.FixedSizeListArray.from_arrays(values.ravel(), values.shape[1]).cast(
                pa.list_(pa.float64())
            )
    for name in () if as_text else types.keys() - features.keys():
        if is_text(columns[name]):
            columns[name], types[name] = _typed(columns[name], types[name], None)
    return pa.table(columns)


def _typed(text: pa.ChunkedArray, kind: str, values: np.ndarray | None) -> tuple[pa.ChunkedArray, str]:
    """Return the cells as the narrowest type, from this one up, that changes none of them."""
    if kind == TEXT:
        return text, TEXT
    if values is None:
        cells = pc.utf8_trim_whitespace(text)
        cells = pc.if_else(pc.equal(cells, ""), None, cells)
        is_plain = pc.match_substring_regex(cells, f"^{PLAIN_NUMBER}$")
        is_code = pc.match_substring_regex(cells, r"^(\+|-?0[0-9])")  # A phone number, or a padded code.
        if pc.any(pc.or_(pc.invert(is_plain), is_code)).as_py():
            return text, TEXT
    else:
        cells = pc.if_else(np.isnan(values), None, text) if np.isnan(values).any() else text
    if kind == INTEGER:
        with contextlib.suppress(pa.ArrowInvalid):
            return cells.cast(pa.int64()), INTEGER
    numbers = (
        cells.cast(pa.float64()) if values is None else pa.chunked_array([pa.array(values, from_pandas=True)])
    )
    is_large = pc.greater_equal(pc.abs(numbers), _EXACT_INTEGERS)
    if (
        pc.any(is_large).as_py()
        and pc.any(pc.match_substring_regex(cells, "^-?[0-9]{16,}$|[eE][+]?[0-9]{3}")).as_py()
    ):
        return text, TEXT
    return numbers, FLOAT
