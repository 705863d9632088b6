"""How much of each input file has been read. A file is known by its rows, so it may be renamed or packed."""

import itertools
import zlib
from collections.abc import Callable, Container, Iterator
from typing import NamedTuple

import pyarrow as pa

from driftnest.io.cells.csv_text import csv_rows
from driftnest.io.chunk import Chunk, InputFile
from driftnest.io.files.folders import before_rotation
from driftnest.pipeline.batch import Mark, Position
from driftnest.pipeline.places.checksums import Checksums, digest, extended

HEAD_ROWS = 16
_GONE_FILES_KEPT = 1000


class Skipped(NamedTuple):
    is_same: bool
    is_short: bool  # Whether the rows ran out first.
    rest: Iterator[Chunk]
    checksums: Checksums
    head: bytes


class Ledger:
    def __init__(self, position: Position, content_of: Callable[[Chunk], pa.Table]) -> None:
        self.marks, self.checksums = dict(enumerate(position.files)), position.checksums
        self.content_of, self.numbers = content_of, itertools.count(len(self.marks))
        self._running: dict[int, tuple[Checksums, bytes]] = {}  # Of each file that may yet grow.

    def advance(self, chunk: Chunk, start: int, stop: int) -> None:
        if chunk.mark is None or not chunk.file or stop <= start:
            return
        rows, (own, head) = self.content_of(chunk)[start:stop], self._running.get(chunk.mark, ((), b""))
        mark = self.marks.get(chunk.mark) or Mark(*chunk.file)
        self.checksums, own = extended(rows, self.checksums, own)
        head += _head(rows, mark.n_rows)
        self._running[chunk.mark] = own, head
        self.marks[chunk.mark] = mark._replace(
            inode=chunk.file.inode,
            n_rows=mark.n_rows + len(rows),
            head=(len(head), zlib.crc32(head)),
            digest=digest(own),
            is_finished=False,
        )

    def finish(self, number: int | None) -> None:
        if number is not None and number in self.marks:
            self.marks[number] = self.marks[number]._replace(is_finished=True)

    def release(self, number: int) -> None:
        self._running.pop(number, None)

    def forget_all_but(self, present: Container[int | None]) -> None:
        gone = [number for number, mark in self.marks.items() if number not in present and mark.is_finished]
        for number in gone[:-_GONE_FILES_KEPT]:
            del self.marks[number]
            self.release(number)

    def head_of(self, chunks: Iterator[Chunk], is_idle: Callable[[], bool]) -> tuple[bytes, Iterator[Chunk]]:
        """Return a file's first rows as text, and all its chunks again."""
        seen, head, n_rows = [], b"", 0
        for chunk in chunks:
            if len(chunk.table):
                seen.append(chunk)
                head, n_rows = head + _head(self.content_of(chunk), n_rows), n_rows + len(chunk.table)
            if n_rows >= HEAD_ROWS or is_idle():
                break
        return head, itertools.chain(seen, chunks)

    def matches(self, head: bytes, file: InputFile, inodes: Container[int]) -> list[int]:
        """Return the marks that begin like a file, newest first. ``inodes`` are those of all the files."""
        sums = {size: zlib.crc32(head[:size]) for size in {mark.head[0] for mark in self.marks.values()}}
        return [
            number
            for number, mark in reversed(self.marks.items())
            if sums[mark.head[0]] == mark.head[1]
            and (mark.n_rows >= HEAD_ROWS or _is_akin(mark, file, inodes))
        ]

    def skip(self, chunks: Iterator[Chunk], number: int, is_idle: Callable[[], bool]) -> Skipped:
        """Read past the rows of a mark, and check them."""
        mark, checksums, head, n_rows = self.marks[number], Checksums(), b"", 0
        for chunk in chunks:
            if len(chunk.table):
                rows = self.content_of(chunk)[: mark.n_rows - n_rows]
                [checksums], head = extended(rows, checksums), head + _head(rows, n_rows)
                n_rows += len(rows)
                if len(rows) < len(chunk.table):
                    chunk.n_done, chunks = len(rows), itertools.chain([chunk], chunks)
            if n_rows == mark.n_rows or (is_idle() and not len(chunk.table)):
                break
        is_short = n_rows < mark.n_rows
        return Skipped(not is_short and digest(checksums) == mark.digest, is_short, chunks, checksums, head)

    def go_on(self, number: int, skipped: Skipped) -> None:
        self._running[number] = skipped.checksums, skipped.head


def _head(rows: pa.Table, n_before: int) -> bytes:
    return csv_rows(rows[: max(HEAD_ROWS - n_before, 0)], guard_formulas=False)


def _is_akin(mark: Mark, file: InputFile, inodes: Container[int]) -> bool:
    """A few rows may well come twice, so they count only in the same file, or in its rotated copy."""
    base = before_rotation(file.name)
    is_successor = file.name == base and mark.is_finished and mark.inode in inodes
    return mark.inode == file.inode or (base == before_rotation(mark.name) and not is_successor)
