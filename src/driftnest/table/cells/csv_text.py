"""Turn a table into CSV, quoting only the cells that need it."""

import json

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from driftnest.table.cells.numbers import PLAIN_NUMBER

_FORMULA_STARTS = np.frombuffer(b"=+-@\t\r", np.uint8)


def csv_header(names: list[str], guard_formulas: bool) -> bytes:
    return csv_rows(pa.table([[name] for name in names], names=names), guard_formulas)


def csv_rows(table: pa.Table, guard_formulas: bool, numbers: frozenset[str] = frozenset()) -> bytes:
    """Return the rows as UTF-8. ``numbers`` names text columns that are known to hold numerals."""
    if not len(table):
        return b""
    cells = []
    for name, column in zip(table.column_names, table.columns, strict=True):
        text = pc.fill_null(as_text(column.combine_chunks()), "")
        if name not in numbers and not (
            pa.types.is_integer(column.type) or pa.types.is_floating(column.type)
        ):
            text = _quoted(_guarded(text) if guard_formulas else text)
        cells.append(text)
    cells[-1] = pc.binary_join_element_wise(cells[-1], "", "\n")
    return joined_bytes(pc.binary_join_element_wise(*cells, ","))


def joined_bytes(text: pa.Array) -> bytes:
    return bytes(_bytes_of(text)[0])


def as_text(column: pa.Array) -> pa.Array:
    try:
        return pc.cast(column, pa.string())
    except (pa.ArrowNotImplementedError, pa.ArrowInvalid):
        return pa.array(
            [
                None if value is None else json.dumps(value, default=str, ensure_ascii=False)
                for value in column.to_pylist()
            ],
            pa.string(),
        )


def trimmed(column: pa.ChunkedArray) -> pa.Array:
    """Return each cell as text with no padding. A missing one is empty."""
    return pc.utf8_trim_whitespace(pc.fill_null(as_text(column.combine_chunks()), ""))


def _bytes_of(text: pa.Array) -> tuple[pa.Buffer, np.ndarray]:
    """Return the bytes of all cells together, and where each cell starts."""
    _, offsets, data = text.buffers()
    starts = np.frombuffer(offsets, np.int32)[text.offset : text.offset + len(text) + 1]
    return (data or pa.py_buffer(b""))[int(starts[0]) : int(starts[-1])], starts[:-1] - starts[0]


def unguarded(cell: str) -> str:
    return cell[1:] if cell[:1] == "'" and cell[1:2] in tuple(_FORMULA_STARTS.tobytes().decode()) else cell


def _guarded(text: pa.Array) -> pa.Array:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    data, starts = _bytes_of(text)
    if not np.isin(np.frombuffer(data, np.uint8)[starts[starts < len(data)]], _FORMULA_STARTS).any():
        return text
    is_formula = pc.and_not(
        pc.match_substring_regex(text, r"^[=+\-@\t\r]"),
        pc.match_substring_regex(text, f"^({PLAIN_NUMBER}|[+-][0-9]+,[0-9]+|-) *$"),
    )
    return pc.if_else(is_formula, pc.binary_join_element_wise("'", text, ""), text)


def _quoted(text: pa.Array) -> pa.Array:
    data = joined_bytes(text)
    if not any(mark in data for mark in (b",", b'"', b"\n", b"\r", b";", b"\t")):
        return text
    wrapped = pc.binary_join_element_wise('"', pc.replace_substring(text, '"', '""'), '"', "")
    # Semicolons and tabs too: a spreadsheet may split on them, and start a formula in mid-cell.
    return pc.if_else(pc.match_substring_regex(text, '[,"\n\r;\t]'), wrapped, text)
