"""What a file's first rows are like, by which later ones of another width are judged."""

import itertools
from dataclasses import dataclass, field

from driftnest.io.formats.records import COUNTED_COLUMNS, WHITESPACE, split_records
from driftnest.table.cells.numbers import is_number
from driftnest.table.chunk import Layout

_MOST_ROWS = 50
_FEWEST_ROWS = 3
_USUAL_SHARE = 0.8


@dataclass
class FirstRows:
    layout: Layout
    widths: list[int] = field(default_factory=list)
    filled_widths: list[int] = field(default_factory=list)
    n_with_numbers: int = 0
    n_with_digit_first: int = 0

    def add(self, text: str) -> None:
        n_wanted = _MOST_ROWS - len(self.widths)
        for record in itertools.islice(split_records(text, self.layout.delimiter), n_wanted):
            self.widths.append(len(record.cells))
            self.filled_widths.append(len(filled_part(record.cells)))
            self.n_with_numbers += any(map(is_number, record.cells[:COUNTED_COLUMNS]))
            self.n_with_digit_first += record.cells[0].strip().lstrip("+-")[:1].isdigit()

    @property
    def has_numbers(self) -> bool:
        return 2 * self.n_with_numbers > len(self.widths)

    @property
    def begin_with_digits(self) -> bool:
        return 2 * self.n_with_digit_first > len(self.widths)

    @property
    def least_width(self) -> int:
        """A row may leave off the last cells if those are mostly empty, as a logger's events are."""
        layout = self.layout
        width = len(layout.names)
        if layout.delimiter == WHITESPACE or not layout.header or len(self.widths) < _FEWEST_ROWS:
            return width
        # A name such as `Temp, C` with no quotes widens the header, and would shift the later names.
        header = next(split_records(layout.header[0], layout.delimiter), None)
        may_be_cut = header is not None and any(name.startswith(" ") for name in header.cells)
        if may_be_cut and max(self.widths) < width:
            return width
        usual = sorted(self.filled_widths)[int(_USUAL_SHARE * len(self.widths))]
        return usual if 1 < usual < width and self.has_numbers else width


def filled_part(cells: list[str]) -> list[str]:
    """Leave off the empty cells at the end."""
    stop = len(cells)
    while stop and not cells[stop - 1].strip():
        stop -= 1
    return cells[:stop]
