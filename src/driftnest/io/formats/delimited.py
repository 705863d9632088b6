"""CSV, TSV and whitespace tables. Every cell is read as text, so no guess at a type can change it."""

import contextlib
import functools
import io
import itertools
import re
from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from driftnest.errors import InputError
from driftnest.io.formats.first_rows import FirstRows
from driftnest.io.formats.footers import UNEVEN, Footers
from driftnest.io.formats.layout import find_layout, first_lines, kept_layout, without_headings
from driftnest.io.formats.quotes import STRAY, whole_records
from driftnest.io.formats.records import WHITESPACE, split_records
from driftnest.io.read_options import ReadOptions
from driftnest.io.text import MAX_LINE_CHARACTERS, count_lines, display_name, flaw_of, is_live
from driftnest.table.cells.numbers import is_number
from driftnest.table.chunk import Chunk, Layout


def read_delimited(blocks: Iterator[str], path: str, options: ReadOptions) -> Iterator[Chunk]:
    source = display_name(path)
    text = ""
    for block in blocks:
        text += block
        # From a pipe, a title or a header alone does not show the layout yet.
        is_enough = text.count("\n") > (1 if options.follow and not block else 50)
        if (
            not (is_live(path) or options.follow)
            or is_enough
            or any(map(is_number, re.split(r"[,;|\s]+", text)))
        ):
            break
        yield Chunk(pa.table({}), source, 0)
    if "\0" in "".join(text.split("\n", 2)[:2]):  # Further on, it spoils only its row, as after a power cut.
        raise InputError(
            f"{source} is not {options.encoding} text. Name its --format, or its --encoding, such as utf-16."
        )
    kept = kept_layout(text, options)
    layout, notes = (kept, ()) if kept else find_layout(text, source, options)
    if layout is None:
        return
    text = text[len("".join(first_lines(text, layout.lines_above))) :]
    n_rows = 0
    n_lines = layout.lines_above
    pending = ""
    first_rows = FirstRows(layout)
    footers = Footers(layout, first_rows)
    for more in itertools.chain([text], blocks, [None]):
        if more is None and not pending:
            break
        is_last = more is None or len(pending) > MAX_LINE_CHARACTERS
        text, pending = whole_records(pending + (more or ""), layout, is_last)
        rows = without_headings(text, layout)
        first_rows.add(rows)
        least_width = 0 if options.pads_short_rows else first_rows.least_width
        chunk = _parse(rows, layout, source, n_rows, n_lines, least_width)
        footers.mark(chunk, rows, n_lines)
        chunk.notes = notes
        yield chunk
        n_rows = n_rows + len(chunk.table)
        n_lines = n_lines + count_lines(text)


def _parse(
    text: str, layout: Layout, source: str, first_row: int, first_line: int, least_width: int
) -> Chunk:
    lines = functools.cache(lambda: [record.first_line for record in split_records(text, layout.delimiter)])
    chunk = Chunk(pa.table({}), source, first_row, decimal=layout.decimal, layout=layout)
    chunk.reading = f"csv, with {layout.delimiter!r} between cells, from line {layout.lines_above + 1}"
    chunk.line_of = lambda index: first_line + lines()[index] + 1
    if STRAY not in text:
        with contextlib.suppress(pa.ArrowInvalid, UnicodeEncodeError):
            chunk.table = _parse_even_rows(text, layout)
            return chunk
    chunk.table = _parse_any_rows(text, layout, chunk, least_width)
    return chunk


def text_table(text: str, names: list[str], delimiter: str) -> pa.Table:
    """Split rows of equal length into cells, or raise ArrowInvalid."""
    data = text.encode() if text.endswith("\n") else text.encode() + b"\n"
    return arrow_csv.read_csv(
        pa.BufferReader(data),
        arrow_csv.ReadOptions(column_names=names, use_threads=False, block_size=len(data) + 1),
        arrow_csv.ParseOptions(delimiter=delimiter, newlines_in_values=True),
        arrow_csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()), check_utf8=False),
    )


def _parse_even_rows(text: str, layout: Layout) -> pa.Table:
    if layout.delimiter == WHITESPACE:
        if '"' in text:
            raise pa.ArrowInvalid("Spaces inside quotes must be kept.")
        text = "\n".join(
            " ".join(filter(None, line.replace("\t", " ").strip().split(" ")))
            for line in io.StringIO(text, newline="")
        )
    table = text_table(text, layout.names, layout.delimiter)
    blank = None
    for column in table.columns:
        is_empty = pc.equal(pc.utf8_trim_whitespace(column), "")
        blank = is_empty if blank is None else pc.and_(blank, is_empty)
        if not pc.any(blank).as_py():
            return table
    return table.filter(pc.invert(blank))


def _parse_any_rows(text: str, layout: Layout, chunk: Chunk, least_width: int) -> pa.Table:
    width = len(layout.names)
    rows: list[list[str] | list[None]] = []
    for record in split_records(text, layout.delimiter):
        cells = record.cells
        if len(cells) >= least_width:
            cells = cells + [""] * (width - len(cells))
        line = layout.delimiter.join(record.cells)
        flaw = "a quote opens here and never closes" if line.startswith(STRAY) else flaw_of(line)
        if flaw:
            chunk.problems[len(rows)] = flaw
            chunk.raw_rows[len(rows)] = line.removeprefix(STRAY)
            rows.append([None] * width)
        elif len(cells) >= width and not any(cell.strip() for cell in cells[width:]):
            rows.append(cells[:width])
        else:
            chunk.problems[len(rows)] = f"{UNEVEN} {len(cells)} values, but the table has {width} columns"
            chunk.raw_rows[len(rows)] = line
            rows.append([None] * width)
    columns = zip(*rows, strict=True) if rows else [[]] * width
    return pa.table([pa.array(column, pa.string()) for column in columns], names=layout.names)
