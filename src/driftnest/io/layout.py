"""Find a text table's layout from its first lines: delimiter, title rows, header and decimal mark."""

import csv
import io
import itertools
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from driftnest.errors import InputError
from driftnest.io.chunk import ReadOptions, clean_names
from driftnest.io.numbers import find_decimal_mark, is_missing, is_number, is_vector
from driftnest.io.text import MAX_LINE_CHARACTERS
from driftnest.io.units import is_row_of_units, quantity

WHITESPACE, ROW_NAMES = " ", "column_1"
_DELIMITERS = ("\t", ";", "|", ",", WHITESPACE)
_SPELLED_DELIMITERS = {"tab": "\t", "\\t": "\t", "space": WHITESPACE, "whitespace": WHITESPACE}
_UNCUT = re.compile(r"[^[(,;|]*[,;|][^,;|]*[,;|]")
_SAMPLE_RECORDS = 200
_SAMPLE_CELLS = 20_000
_COUNTED_COLUMNS = 200


class Record(NamedTuple):
    first_line: int  # From 0.
    last_line: int
    cells: list[str]


@dataclass(frozen=True)
class Layout:
    delimiter: str
    names: list[str]
    lines_above: int  # Lines before the first row of data.
    decimal: str | None
    notes: tuple[str, ...]
    has_row_names: bool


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


def find_layout(text: str, source: str, options: ReadOptions) -> Layout | None:
    """Return the layout, or None if the text has no rows yet."""
    delimiter, skipped = given_delimiter(options.delimiter), options.skip_rows or 0
    if not skipped and (declared := re.match(r"sep=(.)\r?\n", text)):  # Excel's own hint.
        delimiter, skipped = delimiter or declared[1], 1
    is_campbell = options.skip_rows is None and re.match(r'"?TOA5"?[,;\t]', text)
    skipped += bool(is_campbell)
    text = text[len("".join(itertools.islice(io.StringIO(text, newline=""), skipped))) :]
    samples = {mark: _sample(text, mark) for mark in ([delimiter] if delimiter else _DELIMITERS)}
    if not delimiter:
        delimiter = max([",", *_DELIMITERS], key=lambda mark: _fitness(samples[mark], mark))
    records = samples[delimiter]
    if not records:
        return None
    width = _usual_width(records)
    records, n_units, last_line = (
        _without_units(records, 2 if is_campbell else 0) if options.header is not False else (records, 0, -1)
    )
    n_titles = 0 if options.skip_rows is not None else _count_titles(records, width, source, options)
    first, rest = records[n_titles], records[n_titles + 1 :]
    has_header = _is_header(first.cells, rest) if options.header is None else options.header
    may_be_one_column = n_titles == 1 and width == 2 and len(records[0].cells) == 1 and not options.delimiter
    if may_be_one_column and all(
        re.fullmatch(r"-?\d+(,\d+)?", delimiter.join(row.cells)) for row in records[1:]
    ):
        raise InputError(
            f"{source} may be one column with decimal commas, or two columns under a title. "
            "Say which, with --delimiter ';' or with --skip-rows 1."
        )
    names = _header_names(first.cells, rest, width) if has_header else [""] * width
    lines_above = skipped + (max(first.last_line, last_line) + 1 if has_header else first.first_line)
    notes = [f"{source}: skipped {n_titles} line(s) above the table."] if n_titles else []
    notes += [f"{source}: skipped {n_units} line(s) of units under the header."] * bool(n_units)
    if repeated := [name for name, count in Counter(map(str.strip, names)).items() if name and count > 1]:
        notes.append(f"{source} has more than one column {repeated[0]!r}, so the later ones got a number.")
    if not has_header:
        notes.append(f"{source} has no header, so its columns are named column_1 to column_{width}.")
    decimal = options.decimal or find_decimal_mark([cell for row in records[n_titles:] for cell in row.cells])
    return Layout(
        delimiter,
        clean_names(names, source),
        lines_above,
        decimal,
        tuple(notes),
        names[0] == ROW_NAMES and len(names) > len(first.cells),
    )


def given_delimiter(given: str | None) -> str | None:
    delimiter = _SPELLED_DELIMITERS.get((given or "").lower(), given)
    if delimiter is not None and (len(delimiter.encode()) != 1 or delimiter in '"\r\n'):
        raise InputError(f"--delimiter must be one character, 'tab' or 'space'; got {given!r}.")
    return delimiter


def _without_units(records: list[Record], n_known: int) -> tuple[list[Record], int, int]:
    """Take out the lines of units between a header and the data. Also return their count and last line."""
    is_data = [any(is_number(cell) or quantity(cell) for cell in row.cells) for row in records]
    if n_known:
        start, stop = 1, min(1 + n_known, len(records))
    else:
        stop = next((place for place in range(len(records)) if all(is_data[place : place + 3])), 0)
        is_units = [
            place > 0
            and not is_data[place - 1]
            and _could_name(records[place - 1].cells, len(records[place].cells))
            and is_row_of_units(records[place].cells)
            for place in range(max(stop - 3, 0), stop)
        ]
        start = stop - len(is_units) + is_units.index(True) if any(is_units) else stop
    return records[:start] + records[stop:], stop - start, records[stop - 1].last_line if stop > start else -1


def _sample(text: str, delimiter: str) -> list[Record]:
    records: list[Record] = []
    n_cells = 0
    for record in split_records(text, delimiter):
        records.append(record)
        n_cells += len(record.cells)
        if len(records) == _SAMPLE_RECORDS or (n_cells > _SAMPLE_CELLS and len(records) >= 20):
            break
    return records


def _usual_width(records: list[Record]) -> int:
    """Return the commonest number of cells, among the rows that hold a number if any do."""
    rows = [row for row in records if any(map(is_number, row.cells))] or records
    return Counter(len(row.cells) for row in rows).most_common(1)[0][0]


def _fitness(records: list[Record], delimiter: str) -> float:
    """Score a delimiter by how even the rows are, the numbers that it gives, and whether a header fits."""
    if not records:
        return 0.0
    width = _usual_width(records)
    even = [row.cells[:_COUNTED_COLUMNS] for row in records if len(row.cells) == width]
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


def _count_titles(records: list[Record], width: int, source: str, options: ReadOptions) -> int:
    """Count the records above the header, or above the data if there is no header."""
    numeric = _numeric_columns([row for row in records if len(row.cells) == width][-100:], least_share=0.3)
    if not numeric:
        return next((place for place, row in enumerate(records) if len(row.cells) == width), 0)
    n_above = next(
        (place for place, row in enumerate(records) if _is_data(row.cells, numeric, width)), len(records) - 1
    )
    headers = [place for place in range(n_above) if _could_name(records[place].cells, width)]
    while len(headers) > 1 and _is_flawed_data(records[headers[-1]].cells, numeric, records[n_above:], width):
        n_above = headers.pop()
    if not headers or options.header is False:
        return n_above
    if len(headers) > 1 and records[headers[-1]].first_line == records[headers[-2]].last_line + 1:
        earlier, later = (records[place] for place in headers[-2:])
        if len(earlier.cells) == len(later.cells) and not earlier.cells[0].startswith("#"):
            raise InputError(
                f"{source}: line {earlier.first_line + 1} and line {later.first_line + 1} both look like its "
                "header. Use --skip-rows N to say how many lines lie above the header."
            )
    return headers[-1]


def _numeric_columns(rows: list[Record], least_share: float = 0.5) -> list[int]:
    columns = zip(*(row.cells[:_COUNTED_COLUMNS] for row in rows), strict=False)
    return [
        position
        for position, cells in enumerate(columns)
        if sum(map(is_number, cells)) > least_share * sum(not is_missing(cell) for cell in cells)
    ]


def _is_data(cells: list[str], numeric: list[int], width: int) -> bool:
    filled = [cell for cell in cells if cell.strip()]
    if all(is_number(cell) or is_missing(cell) for cell in filled):
        return True
    if len(cells) != width:
        return 2 * sum(map(is_number, cells)) > max(len(numeric), 2)
    if len(filled) <= 2 < width and len(filled) <= width / 2:  # A line such as "Year,2024" above the table.
        return False
    return 2 * sum(is_number(cells[position]) for position in numeric) > len(numeric)


def _is_flawed_data(cells: list[str], numeric: list[int], data: list[Record], width: int) -> bool:
    """Tell whether a row under a header is data with a missing or spoiled number, and not a second header."""
    if len(cells) != width:
        return False
    if any(is_number(cells[position]) or is_missing(cells[position]) for position in numeric):
        return True
    others = [position for position in range(min(width, _COUNTED_COLUMNS)) if position not in numeric]
    return any(
        len(row.cells) == width and cells[position].strip() and cells[position] == row.cells[position]
        for row in data
        for position in others
    )


def _could_name(cells: list[str], width: int) -> bool:
    n_filled = sum(1 for cell in cells if cell.strip())
    return abs(len(cells) - width) <= 1 and (
        n_filled > max(1, width / 2) or (n_filled == 1 and (width == 1 or not cells[0]))
    )


def _is_header(cells: list[str], rest: list[Record]) -> bool:
    numbers = [cell.strip() for cell in cells if is_number(cell)]
    if not rest:
        return not numbers
    numeric = [position for position in _numeric_columns(rest) if position < len(cells)]
    words = sum(not is_number(cells[position]) and not is_missing(cells[position]) for position in numeric)
    # pandas names the columns of an array 0, 1, 2, ...
    counts_up = len(numbers) > 1 and numbers == [str(number) for number in range(len(numbers))]
    has_fractions = all(any("." in cell or "," in cell for cell in row.cells) for row in rest[:5])
    return (
        not numeric
        or 2 * words >= len(numeric)
        or (words > 0 and not numbers)
        or (counts_up and has_fractions)
    )


def _header_names(cells: list[str], rest: list[Record], width: int) -> list[str]:
    names = [cells[0].lstrip("# "), *cells[1:]] if cells[0].startswith("#") else cells
    if len(names) == width + 1 and not (names[0] and names[-1].strip()):
        return names[:-1] if names[0] else names[1:]
    if len(names) == width - 1 and rest:
        if not any(row.cells[-1].strip() for row in rest if len(row.cells) == width):
            return [*names, ""]  # Each row ends in a delimiter.
        if len({row.cells[0] for row in rest}) == len(rest) >= 3 and not any(
            "." in row.cells[0] and is_number(row.cells[0]) for row in rest
        ):
            return [ROW_NAMES, *names]  # R writes them under no heading.
    return names
