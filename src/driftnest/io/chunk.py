"""What every reader yields, and the options that readers take."""

import threading
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, Self

import pyarrow as pa

from driftnest.errors import InputError, warn_now
from driftnest.io.text import UNDECODABLE, is_undecodable

MAX_COLUMNS = 20_000


@dataclass(frozen=True)
class ReadOptions:
    """Each option settles something that is otherwise worked out from the file."""

    format: str | None = None
    encoding: str = "utf-8"
    delimiter: str | None = None
    decimal: str | None = None
    header: bool | None = None
    skip_rows: int | None = None
    sheet: str | None = None
    columns: tuple[str, ...] = ()  # The fields of JSON rows, if an earlier run chose them.
    pads_short_rows: bool = False  # In a table that is typed by hand, empty last cells are left off.
    stop: threading.Event = field(default_factory=threading.Event)  # Once set, a live input ends.
    follow: bool = False
    stop_at_end: bool = False
    on_bad_row: str = "error"
    on_gap: str = "error"

    def meet_gap(self, what: str) -> None:
        """Rows are gone that the run never read, or may be."""
        if self.on_gap != "skip":
            raise InputError(f"{what} To go on with what is there, use --on-gap skip.")
        warn_now(f"{what} The run goes on with what is there.")


class InputFile(NamedTuple):
    name: str
    inode: int
    modified: float

    @classmethod
    def at(cls, path: str | Path) -> Self:
        status = Path(path).stat()
        return cls(Path(path).name, status.st_ino % 2**62, status.st_mtime)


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
    typed: frozenset[str] = (
        frozenset()
    )  # Columns whose text is meant as text, even if it looks like a number.
    categories: frozenset[str] = frozenset()  # Columns that the file declares to be categories.
    partitions: frozenset[str] = frozenset()  # Columns that come from the names of folders.
    is_unfinished: bool = False  # Whether the last row ends the input with no line break, so it may yet grow.
    row_names: str | None = None  # A column that the header leaves out.
    is_sparse: bool = False  # Whether rows are events, each of which has only the fields that apply to it.
    reading: str = ""  # How the input was read, for people.
    time_formats: dict[str, str] = field(default_factory=dict)
    objects: pa.Array | None = None  # Each row as it came, if it came as JSON.
    new_fields: dict[int, list[str]] = field(default_factory=dict)  # Those of a JSON row that have no column.
    offsets: list[tuple[int, int]] | None = None  # Each message's partition and offset.
    envelopes: pa.Array | None = None
    reached: dict[int, int] | None = None  # The next offset of each partition, after these messages.
    topic_ids: tuple[str, str] = "", ""  # Of the cluster, and of the topic.
    lag: float | None = None  # The messages that wait behind these, or NaN while that is unknown.
    file: InputFile | None = None
    ends_file: bool = False  # Whether the file is known to hold no more. Such a chunk has no rows.
    is_last_of_reader: bool = False  # If so, no row may be held back, since the file may be opened anew.
    mark: int | None = None  # Its file's number in the checkpoint's ledger.
    n_done: int = 0  # Its first rows, which an earlier run took.

    def locate(self, index: int) -> str:
        if self.offsets:
            return "{}, partition {}, offset {}".format(self.source, *self.offsets[index])
        line = f" (line {self.line_of(index)})" if self.line_of else ""
        return f"{self.source}, row {self.first_row + index + 1}{line}"


def clean_names(names: Iterable[str], source: str) -> list[str]:
    """Trim column names, name the empty ones by position, and number repeats: x, x_2."""
    cleaned = [name.strip() or f"column_{position}" for position, name in enumerate(names, 1)]
    if is_undecodable("".join(cleaned)):
        raise InputError(f"{source}, the header: {UNDECODABLE}.")
    if len(cleaned) > MAX_COLUMNS:
        raise InputError(f"{source} has {len(cleaned):,} columns; the limit is {MAX_COLUMNS:,}.")
    taken, counts = set(cleaned), Counter[str]()
    for place, name in enumerate(cleaned):
        counts[name] += 1
        while counts[name] > 1 and f"{name}_{counts[name]}" in taken:
            counts[name] += 1
        if counts[name] > 1:
            cleaned[place] = f"{name}_{counts[name]}"
            taken.add(cleaned[place])
    return cleaned
