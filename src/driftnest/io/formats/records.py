"""Cut a table's text into records, and find the delimiter that does so best."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from driftnest.errors import InputError
from driftnest.io.text import MAX_LINE_CHARACTERS
from driftnest.table.cells.numbers import is_number, is_vector
from driftnest.table.cells.units import quantity

WHITESPACE = " "
COUNTED_COLUMNS = 200
_DELIMITERS = (",", "\t", ";", "|", WHITESPACE)
_SPELLED_DELIMITERS = {"tab": "\t", "\\t": "\t", "space": WHITESPACE, "whitespace": WHITESPACE}
_UNCUT = re.compile(r"[^[(,;|]*[,;|][^,;|]*[,;|]")
_SAMPLE_RECORDS = 200
_SAMPLE_CELLS = 20_000


class Record(NamedTuple):
    first_line: int  # From 0.
    last_line: int
    cells: list[str]


def split_records(text: str, delimiter: str) -> Iterator[Record]:
    """Yield the records that hold anything."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_CHARACTERS))
    lines: Iterator[str] = io.StringIO(text, newline="")
    if delimiter == WHITESPACE:
        lines = (line.replace("\t", " ").strip() for line in lines)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=delimiter == WHITESPACE)
    first_line = 0
    for cells in reader:
        if any(cell.strip() for cell in cells):
            yield Record(first_line, reader.line_num - 1, cells)
        first_line = reader.line_num


def given_delimiter(given: str | None) -> str | None:
    delimiter = _SPELLED_DELIMITERS.get((given or "").lower(), given)
    if delimiter is not None and (len(delimiter.encode()) != 1 or delimiter in '"\r\n'):
        raise InputError(f"--delimiter must be one character, 'tab' or 'space'; got {given!r}.")
    return delimiter


def first_records(text: str, delimiter: str | None) -> tuple[str, list[Record]]:
    """Return the delimiter, which is found if it is not given, and the records that it gives."""
    samples = {mark: _sample(text, mark) for mark in ([delimiter] if delimiter else _DELIMITERS)}
    return max(samples.items(), key=lambda each: _fitness(each[1], each[0]))


def usual_width(records: list[Record]) -> int:
    """Return the commonest number of cells, among the rows that hold a number if any do."""
    rows = [row for row in records if any(map(is_number, row.cells))] or records
    return Counter(len(row.cells) for row in rows).most_common(1)[0][0]


def _sample(text: str, delimiter: str) -> list[Record]:
    records: list[Record] = []
    n_cells = 0
    for record in split_records(text, delimiter):
        records.append(record)
        n_cells += len(record.cells)
        if len(records) == _SAMPLE_RECORDS or (n_cells > _SAMPLE_CELLS and len(records) >= 20):
            break
    return records


def _fitness(records: list[Record], delimiter: str) -> float:
    """Score a delimiter by how even the rows are, the numbers that it gives, and whether a header fits."""
    if not records:
        return 0.0
    width = usual_width(records)
    even = [row.cells[:COUNTED_COLUMNS] for row in records if len(row.cells) == width]
    n_numbers = [sum(map(_is_value, cells)) for cells in even]
    # Spaces cut "10 Mar 2025" into numbers too, but leave the rest of the row in one cell.
    spaced = (cell for cells in even for cell in cells) if delimiter == WHITESPACE else ()
    n_uncut = sum(not is_number(cell) and _UNCUT.match(cell) is not None for cell in spaced)
    numeric = (sum(n_numbers) - n_uncut) / sum(map(len, even))
    has_header = not n_numbers[0] and any(n_numbers)
    # A column of sentences: spaces cut it into words, and another mark cuts only a stray row or two.
    is_ragged = len(even) < 0.8 * len(records) or len(records[0].cells) == 1
    if (is_ragged and numeric < 0.25) if delimiter == WHITESPACE else len(even) < min(3, len(records) / 10):
        return 0.0
    return len(even) / len(records) * (numeric + 0.5 + has_header / 4 if width > 1 else numeric / 2)


def _is_value(cell: str) -> bool:
    return is_number(cell) or bool(quantity(cell)) or is_vector(cell)
