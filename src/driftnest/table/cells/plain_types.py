"""Bring Arrow's many types to the few that every later step can handle."""

import json
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from driftnest.table.cells.arrow_pandas import allow_pandas_for


def plain(column: pa.Array) -> pa.Array:
    kind = column.type
    allow_pandas_for(kind)
    target = _plain_type(kind)
    if target == kind:
        return column
    if pa.types.is_dictionary(kind):
        return plain(column.dictionary).take(column.indices)
    if pa.types.is_run_end_encoded(kind) and _plain_type(kind.value_type) == kind.value_type:
        return pc.run_end_decode(column)
    if isinstance(kind, pa.BaseExtensionType) and kind.extension_name not in ("arrow.uuid", "arrow.bool8"):
        return plain(column.storage)
    if pa.types.is_string_view(kind) or pa.types.is_binary_view(kind) or pa.types.is_float16(kind):
        return column.cast(target)
    values = column.to_pylist()
    if target == pa.string():
        values = [
            value
            if value is None
            else json.dumps(value, default=str)
            if pa.types.is_union(kind)
            else str(value)
            for value in values
        ]
    try:
        return pa.array(values, target)
    except (pa.ArrowInvalid, pa.ArrowTypeError):  # Something inside has no plain form but text.
        return pa.array(
            [None if value is None else json.dumps(value, default=str) for value in values], pa.string()
        )


def python_rows(table: pa.Table) -> list[dict[str, Any]]:
    """Return the rows as Python's own values, whose times end at microseconds."""
    for index, field in enumerate(table.schema):
        coarser = _without_nanoseconds(field.type)
        if coarser != field.type:
            table = table.set_column(index, field.name, table.column(index).cast(coarser, safe=False))
    rows: list[dict[str, Any]] = table.to_pylist()
    return rows


def _without_nanoseconds(kind: pa.DataType) -> pa.DataType:
    if pa.types.is_timestamp(kind) and kind.unit == "ns":
        return pa.timestamp("us", kind.tz)
    if pa.types.is_duration(kind) and kind.unit == "ns":
        return pa.duration("us")
    return pa.time64("us") if pa.types.is_time64(kind) else kind


def _plain_type(kind: pa.DataType) -> pa.DataType:
    types = pa.types
    if isinstance(kind, pa.BaseExtensionType):
        known = {"arrow.uuid": pa.string(), "arrow.bool8": pa.bool_()}
        return known.get(kind.extension_name) or _plain_type(kind.storage_type)
    if types.is_dictionary(kind) or types.is_run_end_encoded(kind):
        is_usual = (
            types.is_dictionary(kind)
            and kind.value_type == pa.string()
            and types.is_signed_integer(kind.index_type)
        )
        return kind if is_usual else _plain_type(kind.value_type)
    if types.is_string_view(kind) or types.is_union(kind) or types.is_interval(kind):
        return pa.string()
    if types.is_decimal(kind) and kind.bit_width < 128:
        return pa.decimal128(kind.precision, kind.scale)
    if types.is_struct(kind):
        return pa.struct([field.with_type(_plain_type(field.type)) for field in kind])
    if types.is_map(kind):
        inner = [_plain_type(each) for each in (kind.key_type, kind.item_type)]
        return kind if inner == [kind.key_type, kind.item_type] else pa.map_(*inner)
    if types.is_nested(kind) or types.is_fixed_size_list(kind):
        item = _plain_type(kind.value_type)
        is_view = types.is_list_view(kind) or types.is_large_list_view(kind)
        return pa.list_(item) if is_view or item != kind.value_type else kind
    return {pa.binary_view(): pa.binary(), pa.float16(): pa.float32()}.get(kind, kind)
