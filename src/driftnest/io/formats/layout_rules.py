"""What stands around a table's rows, as one ordered table of rules. Each refines a draft of the layout."""

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from driftnest.errors import InputError
from driftnest.io.formats.records import COUNTED_COLUMNS, WHITESPACE, Record
from driftnest.io.read_options import ReadOptions
from driftnest.table.cells.numbers import PLAIN_NUMBER, is_missing, is_number
from driftnest.table.cells.units import is_row_of_units, quantity

_MOST_METADATA_ROWS = 4
_FEWEST_ROWS = 10
_TIMESTAMP = r"\d+[-/.]\d+[-/.]\d+ \d+:\d\d\S*"


@dataclass
class Draft:
    source: str
    options: ReadOptions
    delimiter: str
    records: list[Record]  # What is left of the first ones. In the end, the header or the data comes first.
    width: int
    n_unit_rows: int  # As the format says, or 0.
    titles: list[Record] = field(default_factory=list)
    units: list[Record] = field(default_factory=list)
    has_header: bool = False
    names: list[str] = field(default_factory=list)
    has_row_names: bool = False

    def skip(self, n_records: int) -> int:
        self.titles, self.records = self.titles + self.records[:n_records], self.records[n_records:]
        return n_records


def _metadata_table(draft: Draft) -> int:
    """Weather services put a few rows about the site above the readings, under a header of their own."""
    records = draft.records
    width = draft.width
    if draft.options.skip_rows is not None or len(records) < _FEWEST_ROWS:
        return 0
    numeric = _numeric_columns([row for row in records if len(row.cells) == width][-100:])
    places = [place for place, row in enumerate(records) if any(map(is_number, row.cells))]
    for n_rows, (last, following) in enumerate(pairwise(places[: _MOST_METADATA_ROWS + 1]), 1):
        names = [cell.strip() for row in records[last + 1 : following][:2] for cell in row.cells]
        has_header = any(
            _could_name(row.cells, width) and 2 * len(set(row.cells)) > width + 1
            for row in records[last + 1 : following]
        )
        has_blank_line = any(b.first_line > a.last_line + 1 for a, b in pairwise(records[last:following]))
        is_apart = has_blank_line or not any(
            len(records[place].cells) == width and all(is_number(records[place].cells[at]) for at in numeric)
            for place in places[:n_rows]
        )
        is_again = any(row.cells == records[following - 1].cells for row in records[:last])
        if numeric and has_header and is_apart and not is_again and not all(map(is_missing, names)):
            return draft.skip(last + 1)
    return 0


def _short_rows(draft: Draft) -> None:
    """A logger may leave off the empty cells at the end of a row, so that the header is the widest line."""
    records = draft.records
    start = next((place for place, row in enumerate(records) if any(map(is_number, row.cells))), 0)
    if draft.delimiter == WHITESPACE or draft.options.header is False or not start:
        return
    names = records[start - 1].cells
    is_wider = len(names) > draft.width > 1 and len(records[start].cells) >= draft.width
    are_names = all(name.strip() and not name.startswith(" ") for name in names)
    has_other_header = any(_could_name(row.cells, draft.width) for row in records[: start - 1])
    # A lone # opens a comment, unless it names the numbers of the rows.
    firsts = np.array([_plain_value(row.cells[0]) for row in records[start : start + 3]])
    is_comment = names[0] == "#" and not (np.diff(firsts) == 1).all()
    if is_wider and are_names and not has_other_header and not is_comment:
        draft.width = len(names)
        for row in records[start:]:
            row.cells.extend([""] * (draft.width - len(row.cells)))


def _rows_of_units(draft: Draft) -> int:
    records = draft.records
    is_data = [any(map(_is_reading, row.cells)) for row in records]
    if draft.options.header is False:
        return 0
    if draft.n_unit_rows:
        start = 1
        stop = min(1 + draft.n_unit_rows, len(records))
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
    draft.records = records[:start] + records[stop:]
    draft.units = records[start:stop]
    return stop - start


def _titles(draft: Draft) -> int:
    if draft.options.skip_rows is None:
        draft.skip(_count_titles(draft.records, draft.width, draft.source, draft.options))
    return len(draft.titles)


def _lone_decimal_commas(draft: Draft) -> None:
    may_be = [len(row.cells) for row in draft.titles] == [1] and draft.width == 2
    are_numbers = all(re.fullmatch(r"-?\d+(,\d+)?", draft.delimiter.join(row.cells)) for row in draft.records)
    if may_be and are_numbers and not draft.options.delimiter:
        raise InputError(
            f"{draft.source} may be one column with decimal commas, or two columns under a title. "
            "Say which, with --delimiter ';' or with --skip-rows 1."
        )


def _header_of_words(draft: Draft) -> None:
    given = draft.options.header
    draft.has_header = _is_header(draft.records[0].cells, draft.records[1:]) if given is None else given


def _header_of_numbers(draft: Draft) -> bool:
    """Wavelengths, depths and years run in order, and are unlike the values below them."""
    first, *rest = (row.cells[:COUNTED_COLUMNS] for row in draft.records if len(row.cells) == draft.width)
    if draft.has_header or draft.options.header is False or len(rest) < _FEWEST_ROWS:
        return False
    values = np.array([[_plain_value(cell) for cell in cells] for cells in (first, *rest)])
    places = np.flatnonzero(np.isfinite(values[0]) & np.isfinite(values[1:]).any(axis=0))
    names = values[0, places]
    below = values[1:, places]
    steps = np.diff(names)
    has_stub = not is_number(first[0]) and not re.search(r"\d", first[0])
    if len(names) < 3 - has_stub or not ((steps > 0).all() or (steps < 0).all()):
        return False
    low = np.nanmin(below, axis=0)
    high = np.nanmax(below, axis=0)
    is_over_digits = has_stub and all(re.search(r"\d", cells[0]) for cells in rest)
    draft.has_header = is_over_digits or bool((np.abs(names - (low + high) / 2) > high - low).mean() > 0.75)
    return draft.has_header


def _names(draft: Draft) -> int:
    cells = draft.records[0].cells if draft.has_header else [""] * draft.width
    draft.names = [cells[0].lstrip("# "), *cells[1:]] if cells[0].startswith("#") else cells
    return 0 if draft.has_header else draft.width


def _date_and_time(draft: Draft) -> None:
    """Where spaces part the cells, a timestamp is two of them under one name."""
    if draft.delimiter == WHITESPACE and len(draft.names) == draft.width - 1 and draft.records[1:]:
        for place, pair in enumerate(pairwise(draft.records[1].cells[: draft.width])):
            if re.fullmatch(_TIMESTAMP, " ".join(pair)):
                draft.names.insert(place + 1, f"{draft.names[place]}_time")
                return


def _spare_delimiter(draft: Draft) -> None:
    names = draft.names
    rows = [row.cells for row in draft.records[1:] if len(row.cells) == draft.width]
    if len(names) == draft.width + 1 and not (names[0] and names[-1].strip()):
        draft.names = names[:-1] if names[0] else names[1:]
    elif len(names) == draft.width - 1 and rows and not any(cells[-1].strip() for cells in rows):
        draft.names = [*names, ""]


def _row_names(draft: Draft) -> None:
    """R writes them under no heading."""
    firsts = [row.cells[0] for row in draft.records[1:]]
    are_names = len(set(firsts)) == len(firsts) >= 3 and not any(
        "." in each and is_number(each) for each in firsts
    )
    if len(draft.names) == draft.width - 1 and are_names:
        draft.names = ["", *draft.names]
        draft.has_row_names = True


def _repeated_name(draft: Draft) -> str | None:
    counts = Counter(map(str.strip, draft.names))
    return next((name for name, count in counts.items() if name and count > 1), None)


class Rule(NamedTuple):
    name: str
    apply: Callable[[Draft], object]  # It returns what it found, if the user should hear of that.
    note: str = ""  # It follows the name of the source.


RULES = (
    Rule("a table of metadata", _metadata_table),
    Rule("short rows", _short_rows),
    Rule("rows of units", _rows_of_units, ": skipped {} line(s) of units under the header."),
    Rule("titles", _titles, ": skipped {} line(s) above the table."),
    Rule("one column with decimal commas", _lone_decimal_commas),
    Rule("a header of words", _header_of_words),
    Rule(
        "a header of numbers",
        _header_of_numbers,
        " has a header of numbers. If that is a row, give --no-header.",
    ),
    Rule("names", _names, " has no header, so its columns are named column_1 to column_{}."),
    Rule("a date and a time under one name", _date_and_time),
    Rule("a spare delimiter", _spare_delimiter),
    Rule("row names", _row_names),
    Rule(
        "a repeated name", _repeated_name, " has more than one column {!r}, so the later ones got a number."
    ),
)


def _is_reading(cell: str) -> bool:
    return is_number(cell) or quantity(cell) is not None


def _plain_value(cell: str) -> float:
    plain = cell.strip().replace(",", ".")
    return float(plain) if re.fullmatch(PLAIN_NUMBER, plain) else np.nan


def _count_titles(records: list[Record], width: int, source: str, options: ReadOptions) -> int:
    """Count the records above the header, or above the data if there is no header."""
    numeric = _numeric_columns([row for row in records if len(row.cells) == width][-100:], least_share=0.3)
    if not numeric:
        fitting = [place for place, row in enumerate(records) if len(row.cells) == width] or [0]
        filled = (place for place in fitting[:_FEWEST_ROWS] if _could_name(records[place].cells, width))
        return next(filled, fitting[0])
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
    columns = zip(*(row.cells[:COUNTED_COLUMNS] for row in rows), strict=False)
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
    others = [position for position in range(min(width, COUNTED_COLUMNS)) if position not in numeric]
    rows = [row.cells for row in data if len(row.cells) == width and any(map(_is_reading, row.cells))]
    return any(cells[at].strip() and cells[at] == row[at] for row in rows for at in others)


def _could_name(cells: list[str], width: int) -> bool:
    n_filled = sum(1 for cell in cells if cell.strip())
    if sum(re.fullmatch(r"-+\w+-+", cell) is not None for cell in cells) > 1:
        return False  # These are groups of columns, as in vmstat.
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
