"""The options that readers take."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Self

from driftnest.errors import InputError, warn_now
from driftnest.table.chunk import Chunk, Layout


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
    columns: tuple[str, ...] = ()  # Those of JSON rows or of series, if earlier rows chose them.
    layout: Layout | None = None  # That of the run's first file.
    has_short_series_keys: bool = False  # Whether a Prometheus series is named only by the labels that vary.
    may_lack_header: bool = False  # A writer that does not know of a rotation writes no new one.
    pads_short_rows: bool = False  # In a table that is typed by hand, empty last cells are left off.
    stop: threading.Event = field(default_factory=threading.Event)  # Once set, a live input ends.
    follow: bool = False
    rotated_in: Sequence[str] = ()
    stop_at_end: bool = False
    on_bad_row: str = "error"
    on_gap: str = "error"

    def after(self, chunk: Chunk) -> Self:
        if self.layout or not len(chunk.table):
            return self
        columns = self.columns
        if chunk.has_tags and not columns:
            columns = tuple(chunk.table.column_names)
        return replace(self, layout=chunk.layout, columns=columns)

    def meet_gap(self, what: str) -> None:
        """Rows are gone that the run never read, or may be."""
        if self.on_gap != "skip":
            raise InputError(f"{what} To go on with what is there, use --on-gap skip.")
        warn_now(f"{what} The run goes on with what is there.")
