"""Consecutive rows of a table, as every reader yields them."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

import pyarrow as pa

from driftnest.errors import InputError, warn
from driftnest.table.cells.undecodable import UNDECODABLE, is_undecodable

MAX_COLUMNS = 20_000
NO_READING = "it holds no reading"  # Such a row is counted as skipped, and never stops a run.
SUMMARY = "it sums up other rows"  # Nor does this.
FLOW_FIELDS = {"event_type", "id.orig_h", "_path"}  # Suricata's and Zeek's, whose other types may come late.


@dataclass(frozen=True)
class Layout:
    """How a table of text is laid out."""

    delimiter: str
    names: list[str]
    lines_above: int  # Lines before the first row of data.
    decimal: str | None
    has_row_names: bool
    heading: tuple[str, ...]  # The lines above the data, which are no rows if they come again.
    header: tuple[str, ...]  # The lines from the header to the data.


@dataclass
class Chunk:
    """Consecutive rows of one input. A row that could not be read holds nulls, and has a problem."""

    table: pa.Table
    source: str
    first_row: int  # Rows of this input that came before.
    problems: dict[int, str] = field(default_factory=dict)
    raw_rows: dict[int, str] = field(default_factory=dict)  # The text of the rows with problems.
    line_of: Callable[[int], int] | None = None
    decimal: str | None = None  # The decimal mark in text cells, if it is known.
    notes: tuple[str, ...] = ()
    typed: frozenset[str] = frozenset()  # Columns that are meant as text, even if they look like numbers.
    categories: frozenset[str] = frozenset()  # Columns that the file declares to be categories.
    partitions: frozenset[str] = frozenset()  # Columns that come from the names of folders.
    is_unfinished: bool = False  # Whether the last row ends the input with no line break, so it may yet grow.
    is_sparse: bool = False  # Whether rows are flows, each of which has only the fields that apply to it.
    has_tags: bool = False  # Whether its series have tags or labels, which differ from file to file.
    reading: str = ""  # How the input was read, for people.
    time_formats: dict[str, str] = field(default_factory=dict)
    objects: pa.Array | None = None  # Each row as it came, if it came as JSON.
    new_fields: dict[int, list[str]] = field(default_factory=dict)  # Those of a JSON row that have no column.
    layout: Layout | None = None
    place_of: Callable[[int], str] | None = None  # Where a row stands, if rows are not simply counted.

    @property
    def begins_file(self) -> bool:
        """Rows from a data frame or a topic come with no word on how they were read."""
        return self.first_row == 0 and bool(self.reading)

    @property
    def row_names(self) -> str | None:
        """A column that the header leaves out."""
        return self.layout.names[0] if self.layout and self.layout.has_row_names else None

    def locate(self, index: int) -> str:
        if self.place_of:
            return f"{self.source}, {self.place_of(index)}"
        line = f" (line {self.line_of(index)})" if self.line_of else ""
        return f"{self.source}, row {self.first_row + index + 1}{line}"


def with_first_tags(chunk: Chunk, names: Sequence[str]) -> Chunk:
    """Give a later file of series the columns of the first."""
    table = chunk.table
    if not (chunk.has_tags and names) or table.column_names == list(names):
        return chunk
    if "series" not in table.column_names:  # That column holds every label.
        for name in table.column_names:
            if name not in names:
                warn_of_late_tag(name)
    empty = pa.nulls(len(table), pa.string())
    chunk.table = pa.table({name: table[name] if name in table.column_names else empty for name in names})
    return chunk


def warn_of_late_tag(name: str) -> None:
    warn(
        f"The tag or field {name!r} came after the columns were chosen, so it is left out. "
        "To keep it, give all the series in one stored file."
    )


def clean_names(names: Iterable[str], source: str) -> list[str]:
    """Trim column names, name the empty ones by position, and number repeats: x, x_2."""
    cleaned = [name.strip() or f"column_{position}" for position, name in enumerate(names, 1)]
    if is_undecodable("".join(cleaned)):
        raise InputError(f"{source}, the header: {UNDECODABLE}.")
    if len(cleaned) > MAX_COLUMNS:
        raise InputError(f"{source} has {len(cleaned):,} columns; the limit is {MAX_COLUMNS:,}.")
    taken = set(cleaned)
    counts = Counter[str]()
    for place, name in enumerate(cleaned):
        counts[name] += 1
        while counts[name] > 1 and f"{name}_{counts[name]}" in taken:
            counts[name] += 1
        if counts[name] > 1:
            cleaned[place] = f"{name}_{counts[name]}"
            taken.add(cleaned[place])
    return cleaned
