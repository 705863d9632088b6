"""The lines under a table's rows that are none themselves, such as totals."""

import re
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from driftnest.io.formats.first_rows import FirstRows, filled_part
from driftnest.table.cells.numbers import is_missing
from driftnest.table.cells.summary_words import STATISTIC, TOTAL
from driftnest.table.chunk import NO_READING, SUMMARY, Chunk, Layout

# These patterns serve both Arrow and `re`.
_MARK = r"^ *\$[A-Z]+_[A-Z]+\$ *$"  # A panel's own, such as WinCC's $RT_COUNT$ and $RT_OFF$.
_TITLE = rf"(?i)^ *(?:{TOTAL}):? *$"
_ROW_COUNT = r"(?i)[\s(]*\d+ (?:rows?|row\(s\)|records?|lines?|zeilen?|lignes?|filas?)\b[^,;|\t]*$"
_OPENING = rf"(?i)[\s#*=-]*(?:{TOTAL}|{STATISTIC}|end of|rows|records)\b"
_MOST_LINES = 30
UNEVEN = "it has"  # So begins the problem of a row with too many or too few cells.


@dataclass
class Footers:
    """Marks the footers in one file's chunks. Files may have been joined, so rows may follow one."""

    layout: Layout
    first_rows: FirstRows
    n_lines: int = 0  # Of the footer that the latest row belongs to.
    n_headed: int = 0  # The cells in that row, if it is a header of the footer's own.
    follows_blank: bool = False  # Whether the text so far ends in a blank line.

    def mark(self, chunk: Chunk, text: str, first_line: int) -> None:
        if len(self.layout.names) > 1 and len(chunk.table):
            self._mark_rows(chunk, first_line)
        if text:
            last_line = text.removesuffix("\n").removesuffix("\r").rpartition("\n")[2]
            self.follows_blank = not last_line.strip()

    def _mark_rows(self, chunk: Chunk, first_line: int) -> None:
        is_titled = pc.match_substring_regex(chunk.table[0], f"(?:{_MARK})|(?:{_TITLE})")
        titled = np.flatnonzero(pc.fill_null(is_titled, False).to_numpy()).tolist()
        reasons: dict[int, str] = {}
        stop = self._follow(chunk, 0, reasons)
        for row in sorted({*titled, *chunk.problems}):
            if row < stop:
                continue
            cells = self._cells(chunk, row)
            if cells and re.match(_MARK, cells[0]):
                reasons[row] = NO_READING
            elif cells and self._begins(chunk, row, cells, first_line):
                reasons[row] = SUMMARY
                self.n_lines = 1
                self.n_headed = 0
                stop = self._follow(chunk, row + 1, reasons)
        if reasons:
            self._set_aside(chunk, reasons)

    def _begins(self, chunk: Chunk, row: int, cells: list[str], first_line: int) -> bool:
        if row not in chunk.problems:  # A spreadsheet pads a title to the width of the table.
            return len(cells) == 1 and self.first_rows.has_numbers
        if re.match(_TITLE, cells[0]) or re.match(_ROW_COUNT, chunk.raw_rows[row]):
            return True
        # Where rows begin with names, a line that begins with a word may be a spoiled row.
        if not self.first_rows.begin_with_digits or cells[0].strip()[:1].isdigit():
            return False
        assert chunk.line_of
        line_above = chunk.line_of(row - 1) if row else first_line
        is_apart = chunk.line_of(row) > line_above + 1 or (row == 0 and self.follows_blank)
        is_remark = is_apart and len(cells) <= 2 and cells[0].strip(" #*=-")[:1].isalpha()
        return is_remark or re.match(_OPENING, cells[0]) is not None

    def _follow(self, chunk: Chunk, row: int, reasons: dict[int, str]) -> int:
        """Mark the rest of an open footer, and return the row after it."""
        while self.n_lines and row < len(chunk.table):
            cells = self._cells(chunk, row)
            if not self._goes_on(cells, row in chunk.problems):
                self.n_lines = 0
                break
            reasons[row] = SUMMARY
            self.n_lines += 1
            self.n_headed = len(cells) if self._is_header(cells) else 0
            row += 1
        return row

    def _goes_on(self, cells: list[str], is_uneven: bool) -> bool:
        names = {name.casefold() for name in self.layout.names}
        n_shared = len(names & {cell.strip().casefold() for cell in cells})
        if not cells or self.n_lines >= _MOST_LINES or 2 * n_shared > len(names):
            return False
        # A row of the table begins with a date or a number, and no total is a date.
        if re.match(r"\s*\d+[-/.:]\d+[-/.:]\d+", cells[0]):
            return False
        is_word = self.first_rows.begin_with_digits and cells[0].strip()[:1].isalpha()
        return is_uneven or is_word or self._is_header(cells) or len(cells) == self.n_headed

    def _is_header(self, cells: list[str]) -> bool:
        are_words = not any(is_missing(cell) or re.search(r"\d", cell) for cell in cells)
        return self.first_rows.has_numbers and len(cells) > 1 and are_words

    def _cells(self, chunk: Chunk, row: int) -> list[str]:
        """A row that is spoiled in another way than by its width has none."""
        if row not in chunk.problems:
            return filled_part([column[row].as_py() for column in chunk.table.columns])
        if not chunk.problems[row].startswith(UNEVEN):
            return []
        return filled_part(chunk.raw_rows[row].split(self.layout.delimiter))

    def _set_aside(self, chunk: Chunk, reasons: dict[int, str]) -> None:
        """Empty their cells, so that none is taken for a sensor or a category."""
        for row in reasons.keys() - chunk.raw_rows.keys():
            chunk.raw_rows[row] = self.layout.delimiter.join(self._cells(chunk, row))
        chunk.problems |= reasons
        is_aside = np.zeros(len(chunk.table), bool)
        is_aside[list(reasons)] = True
        columns = [pc.if_else(is_aside, None, column) for column in chunk.table.columns]
        chunk.table = pa.table(columns, names=chunk.table.column_names)
