"""Read a chunk's cells as numbers and times, and say what is wrong with each row that fails."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache, partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from driftnest.kernels.arrays import Flags, Floats
from driftnest.table.cells.csv_text import trimmed
from driftnest.table.cells.numbers import (
    MISSING_WORDS,
    PLAIN_NUMBER,
    is_number,
    is_text,
    parse_numbers,
    to_floats,
)
from driftnest.table.cells.stamps import parse_stamps
from driftnest.table.cells.summary_words import SUMMARY_WORD
from driftnest.table.cells.times import NUMBER, parse_times
from driftnest.table.cells.units import factor_between, size_of
from driftnest.table.chunk import NO_READING as NO_READING
from driftnest.table.chunk import SUMMARY as SUMMARY
from driftnest.table.chunk import Chunk
from driftnest.table.columns import (
    BOOLEAN_WORDS,
    KEY,
    OUTAGE_WORDS,
    TIME,
    Column,
    decoded,
    find_column,
    folded,
    is_list,
)
from driftnest.table.limits import MAX_VALUE

MISSING = "the value is missing"
OTHER_HEADER = "a header with other columns, or another order of them, begins here"
_MIDNIGHT = r"[ T]00:00(:00(\.0+)?)?Z?$"  # A spreadsheet's date has a time.
_ORDERED_KINDS = TIME, "a date or time", "a row number", "number"
_MOST_BLANK_SAMPLES = 10


@dataclass
class Parsed:
    values: dict[str, Floats] = field(default_factory=dict)  # NaN where a value is to be filled in.
    numerals: dict[str, pa.ChunkedArray] = field(default_factory=dict)  # Text numbers, in plain form.
    times: Floats | None = None
    keys: pa.ChunkedArray | None = None
    problems: dict[int, tuple[str | None, str]] = field(default_factory=dict)  # Row -> column and reason.


def cells_of(table: pa.Table, name: str, source: str) -> pa.ChunkedArray:
    if table.schema.get_field_index(name) < 0:
        name = find_column(name, table.column_names, source)
    return decoded(table[name])


def parse_chunk(
    chunk: Chunk, columns: Sequence[Column], latest: float | None = None, n_done: int = 0
) -> Parsed:
    """``latest`` is the time before the rows that are still to do, which follow the first ``n_done``."""
    parsed = Parsed(problems={index: (None, reason) for index, reason in chunk.problems.items()})
    remark_rows = cache(partial(_remark_rows, chunk, columns))
    doubtful = set(chunk.raw_rows)
    names = cache(lambda: set(map(folded, chunk.table.column_names)))
    for column in columns:
        if column.kind not in (KEY, TIME, "number", "boolean", "vector"):
            continue
        cells = cells_of(chunk.table, column.name, chunk.source)
        if column.kind == KEY:
            parsed.keys = pc.utf8_trim_whitespace(pc.fill_null(cells.cast(pa.string()), ""))
            is_bad = pc.equal(parsed.keys, "").to_numpy()
        elif column.kind == TIME and column.is_in_text:
            times = parse_stamps(cells[n_done:], column.spelling or NUMBER, latest)
            parsed.times = np.pad(times, (n_done, 0))
            is_bad = np.isnan(parsed.times)
        elif column.kind == TIME:
            cells = time_cells(chunk, column)
            before = None if n_done else latest
            parsed.times = parse_times(cells, column.spelling or NUMBER, chunk.decimal, before)
            is_bad = ~(np.abs(parsed.times) <= MAX_VALUE)
        else:
            values, numerals = parse_column(chunk, column)
            parsed.values[column.name] = values
            if numerals is not None:
                parsed.numerals[column.name] = numerals
            is_bad = ~(np.abs(values) <= MAX_VALUE)
            is_bad = is_bad.any(axis=1) if is_bad.ndim > 1 else is_bad
            if column.fill is not None and is_bad.any():
                is_bad &= ~_are_missing(chunk, column)
        if is_bad.any():
            is_absent = _are_missing(chunk, column)
            n_blank = _count_blank_samples(chunk, cells) if column.kind == "number" else 0
            for index, cell in zip(
                np.flatnonzero(is_bad).tolist(), cells.filter(is_bad).to_pylist(), strict=True
            ):
                reason = MISSING if is_absent[index] else _describe(cell, column)
                if column.kind == "number" and is_absent[index]:
                    is_out = str(cell).strip().lower() in OUTAGE_WORDS
                    reason = NO_READING if is_out or index < n_blank or remark_rows()[index] else reason
                parsed.problems.setdefault(index, (column.name, reason))
                doubtful.update([index] * (isinstance(cell, str) and folded(cell) in names()))
    parsed.problems |= _headers_among(chunk, doubtful) if chunk.layout else {}
    parsed.problems |= dict.fromkeys(_summary_rows(chunk, columns), (None, SUMMARY))
    return parsed


def _count_blank_samples(chunk: Chunk, cells: pa.ChunkedArray) -> int:
    """A rate or a mean has no value yet in the first samples of a file."""
    first = cells[: _MOST_BLANK_SAMPLES + 1].to_pylist()
    filled = (place for place, cell in enumerate(first) if cell is not None and str(cell).strip())
    n_blank = next(filled, len(first))
    return n_blank if chunk.begins_file and n_blank <= _MOST_BLANK_SAMPLES else 0


def _headers_among(chunk: Chunk, rows: set[int]) -> dict[int, tuple[None, str]]:
    """A header may come again in another spelling, or with other columns."""
    assert chunk.layout
    names = list(map(folded, chunk.table.column_names if rows else ()))
    found = {}
    for row in rows:
        raw = chunk.raw_rows.get(row)
        own = raw.split(chunk.layout.delimiter) if raw else [str(each[row]) for each in chunk.table.columns]
        if 2 * len({*names} & {*(cells := list(map(folded, own)))}) > len(names):
            found[row] = None, NO_READING if cells == names else OTHER_HEADER
    return found


def _summary_rows(chunk: Chunk, columns: Sequence[Column]) -> list[int]:
    """A word such as Total under dates or numbers begins no row of readings. Under names, it may."""
    ordered = {column.name for column in columns if column.kind in _ORDERED_KINDS and not column.is_in_text}
    if ordered.isdisjoint(chunk.table.column_names[:1]) or not is_text(cells := decoded(chunk.table[0])):
        return []
    is_summary = pc.fill_null(pc.match_substring_regex(cells, SUMMARY_WORD), False)
    return list(np.flatnonzero(is_summary.to_numpy()).tolist())


def _remark_rows(chunk: Chunk, columns: Sequence[Column]) -> Flags:
    """A logger writes its own remarks in rows in which every reading is left empty."""

    readings = (cells_of(chunk.table, each.name, chunk.source) for each in columns if each.kind == "number")
    return np.all([np.asarray(pc.equal(trimmed(cells), "")) for cells in readings], axis=0)


def time_cells(chunk: Chunk, column: Column) -> pa.ChunkedArray:
    cells = cells_of(chunk.table, column.name, chunk.source)
    if not column.partner:
        return cells
    dates, hours = (
        pc.utf8_trim_whitespace(each.cast(pa.string()))
        for each in (cells, cells_of(chunk.table, column.partner, chunk.source))
    )
    dates = pc.replace_substring_regex(dates, _MIDNIGHT, "")
    return pc.binary_join_element_wise(
        dates, pc.replace_substring_regex(hours, r"^(\d\d?)\.(\d\d)\.", r"\1:\2:"), " "
    )


def parse_column(chunk: Chunk, column: Column) -> tuple[Floats, pa.ChunkedArray | None]:
    """Return the values, with NaN where there is none. For numbers in text, also return their plain form."""
    values, numerals = _parse_cells(chunk, column)
    if column.missing and column.kind == "number":
        values = np.where(_are_codes(values, column), np.nan, values)
    return values, numerals


def _are_codes(values: Floats, column: Column) -> Flags:
    """A code in a column of 32-bit numbers equals the one that was typed only in 32 bits."""
    codes = np.array([float(word) for word in column.missing if re.fullmatch(PLAIN_NUMBER, word)])
    return np.isin(values, np.append(codes, codes.clip(-1e38, 1e38).astype(np.float32)))


def _parse_cells(chunk: Chunk, column: Column) -> tuple[Floats, pa.ChunkedArray | None]:
    cells = cells_of(chunk.table, column.name, chunk.source)
    if column.kind == "vector":
        return _parse_vectors(cells, column.width), None
    if not is_text(cells):
        is_plain = not (pa.types.is_nested(cells.type) or pa.types.is_temporal(cells.type))
        return to_floats(cells) if is_plain else np.full(len(cells), np.nan), None
    if column.kind == "boolean":
        return _parse_booleans(cells), None
    if column.unit:
        return parse_quantities(cells, column.unit, column.spelling or chunk.decimal), None
    return parse_numbers(cells, chunk.decimal)


def parse_quantities(cells: pa.ChunkedArray, unit: str, decimal: str | None) -> Floats:
    """Return each value in this unit, whatever prefix its own has. Given none, take its prefix off."""
    space = r"[\s\x{a0}\x{202f}]*"
    parts = rf"^{space}(?:\Q{unit}\E)?(?P<numeral>.*\d\.?){space}(?P<unit>[^\d\s]+[23]?)?{space}$"
    found = pc.extract_regex(
        pc.replace_substring_regex(cells, rf"([\d.]){space}\Q{unit}\E{space}$", r"\1"), parts
    )
    units = pc.fill_null(pc.struct_field(found, "unit"), "").combine_chunks().dictionary_encode()
    names = units.dictionary.to_pylist()
    factors = np.array([factor_between(own or unit, unit) if unit else size_of(own) for own in names], float)
    return parse_numbers(pc.struct_field(found, "numeral"), decimal)[0] * factors[units.indices.to_numpy()]


def _are_missing(chunk: Chunk, column: Column) -> Flags:
    cells = cells_of(chunk.table, column.name, chunk.source)
    if is_text(cells):
        words = pc.utf8_lower(pc.utf8_trim_whitespace(pc.fill_null(cells, "")))
        found = pc.is_in(words, pa.array(MISSING_WORDS + OUTAGE_WORDS + column.missing)).to_numpy()
    else:
        found = pc.is_null(cells, nan_is_null=True).to_numpy()
    has_codes = column.missing and column.kind == "number"
    return found | _are_codes(_parse_cells(chunk, column)[0], column) if has_codes else found


def _parse_booleans(cells: pa.ChunkedArray) -> Floats:
    words = {**BOOLEAN_WORDS, "0": 0.0, "1": 1.0}
    places = pc.index_in(pc.utf8_lower(pc.utf8_trim_whitespace(cells)), pa.array(list(words)))
    return to_floats(pc.take(pa.array(list(words.values())), places))


def _parse_vectors(cells: pa.ChunkedArray, width: int) -> Floats:
    values = np.full((len(cells), width), np.nan)
    if is_text(cells):
        cells = pc.utf8_split_whitespace(pc.utf8_trim(pc.replace_substring(cells, ",", " "), "[] \r\n"))
    if is_list(cells.type):
        fits = pc.fill_null(pc.equal(pc.list_value_length(cells), width), False)
        items = pc.list_flatten(cells.filter(fits))
        numbers = parse_numbers(items, None)[0] if is_text(items) else to_floats(items)
        values[fits.to_numpy()] = numbers.reshape(-1, width)
    return values


def _describe(cell: Any, column: Column) -> str:
    if cell is None:
        return MISSING
    if column.kind == "vector":
        return f"the value is not a list of {column.width} finite numbers"
    shown = repr(cell[:60] if isinstance(cell, str) else cell)
    if column.is_in_text:
        return f"{shown} has no time in the spelling of the first lines; see --time-format"
    if column.kind == TIME and column.spelling != NUMBER:
        return f"{shown} is not a time in the spelling of the first rows; see --time-format"
    if column.kind == "boolean":
        return f"{shown} is not true, false, yes or no"
    if isinstance(cell, str) and not is_number(cell):
        return f"{shown} is not a number" + f" in {column.unit}" * bool(column.unit)
    if isinstance(cell, str) and set(cell.strip()) & set(", '\xa0"):
        return f"{shown} is unclear as a number; name the decimal mark with --decimal . or --decimal ,"
    return f"{shown} is infinite, or larger than {MAX_VALUE:g}"
