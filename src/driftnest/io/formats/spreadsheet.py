"""An xlsx sheet. Its rows go through the reader for CSV, which finds titles and headers."""

import csv
import io
import itertools
import zipfile
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from driftnest.errors import InputError
from driftnest.io.formats.delimited import read_delimited
from driftnest.io.read_options import ReadOptions
from driftnest.table.chunk import Chunk

_ROWS_PER_BLOCK = 5000


def read_spreadsheet(path: str, options: ReadOptions) -> Iterator[Chunk]:
    import openpyxl

    try:
        with open(path, "rb") as file:  # noqa: PTH123
            book = openpyxl.load_workbook(file, read_only=True, data_only=True)
            sheet = _choose_sheet(book.worksheets, path, options.sheet)
            sheet.reset_dimensions()  # Some writers state a wrong size.
            yield from read_delimited(_blocks(sheet), path, replace(options, delimiter=","))
    except InputError:
        raise
    except (zipfile.BadZipFile, KeyError, SyntaxError, ValueError) as error:
        raise InputError(f"{path} cannot be read as xlsx: {error}") from error


def _choose_sheet(sheets: list[Any], path: str, wanted: str | None) -> Any:
    if wanted:
        found = [sheet for sheet in sheets if sheet.title.strip().casefold() == wanted.strip().casefold()]
    else:
        found = [sheet for sheet in sheets if sheet.sheet_state == "visible" and _has_rows(sheet)]
        found = found or sheets[:1]
    if len(found) != 1:
        titles = ", ".join(repr(sheet.title) for sheet in sheets)
        raise InputError(f"{path} has the sheets {titles}. Name one of them with --sheet.")
    return found[0]


def _has_rows(sheet: Any) -> bool:
    return any(cell is not None for row in sheet.iter_rows(max_row=1000, values_only=True) for cell in row)


def _blocks(sheet: Any) -> Iterator[str]:
    rows = (list(map(_text, row)) for row in sheet.iter_rows(values_only=True))
    width = 0
    while block := list(itertools.islice(rows, _ROWS_PER_BLOCK)):
        width = width or max(max((n for n, cell in enumerate(row, 1) if cell), default=0) for row in block)
        text = io.StringIO()
        csv.writer(text).writerows(row if any(row[width:]) else (row + [""] * width)[:width] for row in block)
        yield text.getvalue()


def _text(cell: Any) -> str:
    return "" if cell is None else str(cell)
