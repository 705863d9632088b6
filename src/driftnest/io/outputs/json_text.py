"""Turn a table into one JSON object for each row."""

import json
import math
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from driftnest.io.outputs.sink import Rows
from driftnest.table.cells.csv_text import as_text

JSON_NUMBER = r"^-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][+-]?[0-9]+)?$"
_LOOSE_NUMBER = r"^[+-]?((0|[1-9][0-9]*)\.[0-9]*|\.[0-9]+)([eE][+-]?[0-9]{1,2})?$"


def json_lines(rows: Rows, end: str = "") -> pa.Array:
    table = rows.table
    parts = list[Any]()
    if rows.objects is not None:
        table = table.select(table.column_names[-rows.n_ours :])
        parts.append(pc.utf8_slice_codeunits(rows.objects.combine_chunks(), 0, -1))
    for name, column in zip(table.column_names, table.columns, strict=True):
        parts.append(("," if parts else "{") + json.dumps(name, ensure_ascii=False) + ":")
        parts.append(pc.fill_null(_values(column.combine_chunks(), name in rows.numeric), "null"))
    return pc.binary_join_element_wise(*parts, "}" + end, "")


def _values(column: pa.Array, is_numeric: bool) -> pa.Array:
    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    kind = column.type
    if pa.types.is_floating(kind):
        column = column.cast(pa.float32()) if pa.types.is_float16(kind) else column
        return pc.if_else(pc.is_finite(column), as_text(column), None)
    if pa.types.is_integer(kind) or pa.types.is_boolean(kind) or pa.types.is_decimal(kind):
        return as_text(column)
    if pa.types.is_nested(kind):
        return pa.array(map(json_record, column.to_pylist()), pa.string())
    text = as_text(column)
    if not is_numeric:
        return _quoted(text)
    is_number = pc.match_substring_regex(text, JSON_NUMBER)
    if pc.all(is_number).as_py():
        return text
    trimmed = pc.utf8_trim_whitespace(text)
    loose = pc.if_else(pc.match_substring_regex(trimmed, _LOOSE_NUMBER), trimmed, None).cast(pa.float64())
    others = pc.if_else(pc.equal(trimmed, ""), None, pc.coalesce(as_text(loose), _quoted(text)))
    return pc.if_else(pc.match_substring_regex(trimmed, JSON_NUMBER), trimmed, others)


def _quoted(text: pa.Array) -> pa.Array:
    if pc.any(pc.match_substring_regex(text, r'[\x00-\x1f"\\]')).as_py():
        return pa.array([json.dumps(cell, ensure_ascii=False) for cell in text.to_pylist()], pa.string())
    return pc.binary_join_element_wise('"', text, '"', "")


def json_record(record: Any) -> str:
    return json.dumps(_finite(record), default=str, ensure_ascii=False)


def _finite(value: Any) -> Any:
    """JSON has no NaN."""
    if isinstance(value, list | tuple):
        return [_finite(item) for item in value]
    if isinstance(value, dict):
        return {name: _finite(item) for name, item in value.items()}
    return None if isinstance(value, float) and not math.isfinite(value) else value
