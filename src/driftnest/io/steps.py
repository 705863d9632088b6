"""What a source hands to a run: rows with their place in the input, a pause, or the end of a file."""

from typing import NamedTuple

import pyarrow as pa

from driftnest.table.chunk import Chunk


class InTopic(NamedTuple):
    offsets: list[tuple[int, int]]  # Each message's partition and offset.
    reached: dict[int, int]  # The next offset of each partition, after these messages.
    ids: tuple[str, str]  # Of the cluster, and of the topic.
    envelopes: pa.Array | None


class Read(NamedTuple):
    chunk: Chunk | None  # None while the source has nothing new.
    n_done: int = 0  # Its first rows, which an earlier run took.
    mark: int | None = None  # Its file's number in the ledger.
    topic: InTopic | None = None
    lag: float | None = None  # The rows that wait behind these, or NaN while that is unknown.


class FileEnd(NamedTuple):
    mark: int
    is_finished: bool = True  # Whether the file is known to hold no more.
    is_closed: bool = False  # If so, no row may be held back, since the file may be opened anew.


ReadStep = Read | FileEnd
