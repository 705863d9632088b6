"""Rows on their way through the pipeline."""

from dataclasses import dataclass, field
from typing import Annotated, Any, NamedTuple

import numpy as np
import pyarrow as pa

from driftnest.kernels.arrays import Floats, Ints
from driftnest.monitor.alert import Alert
from driftnest.pipeline.timeline import Timeline
from driftnest.storage.declare import rule_of, saved
from driftnest.storage.kinds import FEATURES, Array, Number, Row, integer, require
from driftnest.storage.tables import ArrowTable
from driftnest.storage.values import COUNT, PLACE, TIME, Count, Time
from driftnest.table.cells.widening import concatenated
from driftnest.tracking.events import Event

NUMBER_OR_NAN = Number("<f8", PLACE.low, PLACE.high, may_be_nan=True)
_Offset = Annotated[int, integer(-2000)]  # Kafka's special offsets are negative.


@saved
@dataclass
class Batch:
    table: ArrowTable  # The input's columns, as they will be written.
    rows: Annotated[Floats, Array(NUMBER_OR_NAN, "n", FEATURES)]  # NaN is still to be filled in.
    times: Annotated[Floats, Array(TIME, "n")] | None
    extras: ArrowTable  # Any of the columns `keys`, `objects`, `origins` and `envelopes` of `Rows`.

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def keys(self) -> pa.ChunkedArray | None:
        return self.extras["keys"] if "keys" in self.extras.column_names else None

    def cut(self, start: int, stop: int | None = None) -> "Batch":
        part = slice(start, stop)
        times = None if self.times is None else self.times[part]
        return Batch(self.table[part], self.rows[part], times, self.extras[part])


@rule_of(Batch)
def _each_row_has_its_cells(batch: Any, settings: Any) -> None:
    require(len(batch.table) == len(batch.rows), "the rows that wait differ in number")


def no_rows() -> Batch:
    return Batch(pa.table({}), np.empty((0, 0)), None, pa.table({}))


def joined(batches: list[Batch]) -> Batch:
    if len(batches) == 1:
        return batches[0]
    times = [batch.times for batch in batches if batch.times is not None]
    return Batch(
        concatenated([batch.table for batch in batches]),
        np.concatenate([batch.rows for batch in batches]),
        np.concatenate(times) if times else None,
        pa.concat_tables([batch.extras for batch in batches], promote_options="default"),
    )


@saved
class Mark(NamedTuple):
    """How far one file has been read."""

    name: str
    inode: Count
    modified: Time  # These two as it was last seen.
    n_rows: Count = 0
    head: tuple[Count, Count] = 0, 0  # The length of its first rows as text, and their checksum.
    digest: Count = 0  # Of all the rows read.
    is_finished: bool = False
    log: str = ""  # Its name before rotation.
    is_rotated: bool = False
    trail: str = ""  # A byte for each of its latest rows, in hexadecimal.


@saved
class Position(NamedTuple):
    """How far the input has been read."""

    n_rows: Count = 0  # Skipped rows count too.
    checksums: tuple[Count, ...] = ()
    offsets: tuple[tuple[Count, _Offset], ...] = ()  # Each Kafka partition, and its next offset.
    types: tuple[tuple[str, str], ...] = ()  # Each numeric text column, and its widest type so far.
    timeline: Annotated[Timeline, Row(TIME, TIME, COUNT)] = 0.0, 0.0, 0
    topic_ids: tuple[str, str] = "", ""
    files: tuple[Mark, ...] = ()
    began: Time | None = None  # Rotated files of this time or before are left alone,
    older_dates: tuple[str, ...] = ()  # as are those with these dates in their names.


@dataclass
class Delivery:
    """What one step of reading gave."""

    batch: Batch | None
    position: Position
    bad_rows: list[dict[str, Any]] = field(default_factory=list)
    lag: float | None = None
    is_provisional: bool = False  # Whether later input may change it, so that no commit may cover it.


class Raised(NamedTuple):
    place: int  # Of the row that raised the alert, among the rows watched. -1 is the latest of all.
    alert: Alert
    memory: dict[str, Any]  # The metadata of its model.


@dataclass
class LabeledBatch:
    batch: Batch
    labels: Ints
    scores: Floats
    events: list[Event]
    names: Any = None  # Of each label, in a run with names.
    watched: Batch | None = None  # The rows that alerts have now covered. In a live run they may still wait.
    alerts: list[Raised] = field(default_factory=list)
    alert_scores: Floats | None = None  # Of the labeled rows.
    watched_scores: Floats | None = None  # Of the last of the watched rows.
