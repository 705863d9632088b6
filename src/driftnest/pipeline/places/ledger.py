"""How much of each input file has been read, and how such a file is known again.

Files may begin alike, or be alike. So one goes on from a mark only if it holds all the rows of that mark,
its name, inode or time show that it may be that file, and no other file has claimed the mark.
"""

import itertools
import zlib
from collections.abc import Callable, Container, Mapping
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa

from driftnest.errors import warn_now
from driftnest.io.files.rotation import Found
from driftnest.pipeline.batch import Mark, Position
from driftnest.pipeline.places.checksums import Checksums, digest, extended, row_hashes
from driftnest.pipeline.places.reader import Reader
from driftnest.table.cells.csv_text import csv_rows
from driftnest.table.chunk import Chunk

_HEAD_ROWS = 16
_TRAIL_ROWS = 4096
_GONE_FILES_KEPT = 1000
_GONE = 0
_FEW_ROWS = 1000  # In doubt, so few are better read twice than lost.


class _Tally(NamedTuple):
    """What is known of a file's first rows."""

    n_rows: int = 0
    checksums: Checksums = ()
    head: bytes = b""
    trail: bytes = b""

    def plus(self, rows: pa.Table, checksums: Checksums, keeps_trail: bool) -> "_Tally":
        head = self.head + csv_rows(rows[: max(_HEAD_ROWS - self.n_rows, 0)], guard_formulas=False)
        trail = self.trail + row_hashes(rows[-_TRAIL_ROWS:]) if keeps_trail else b""
        return _Tally(self.n_rows + len(rows), checksums, head, trail[-_TRAIL_ROWS:])

    def is_start_of(self, mark: Mark) -> bool:
        """A copy lacks the rows that were written between it and the truncation."""
        shared = bytes.fromhex(mark.trail)[: self.n_rows - mark.n_rows]
        return bool(shared) and self.trail.endswith(shared)


class Ledger:
    def __init__(self, position: Position, content_of: Callable[[Chunk], pa.Table]) -> None:
        self.marks = dict(enumerate(position.files))
        self.checksums = position.checksums
        self.content_of = content_of
        self.keeps_trails = False
        self._numbers = itertools.count(len(self.marks))
        self._tallies: dict[int, _Tally] = {}  # Of each file that may yet grow.

    def enter(self, reader: Reader) -> Reader:
        reader.mark = next(self._numbers)
        found = reader.found
        self.marks[reader.mark] = Mark(Path(found.path).name, found.inode, found.modified)
        self.see(reader.mark, found)
        return reader

    def see(self, number: int, found: Found) -> None:
        mark = self.marks.get(number)
        if mark:
            self.marks[number] = mark._replace(
                inode=found.inode,
                modified=found.modified,
                log=Path(found.base).name,
                is_rotated=found.is_rotated,
            )

    def advance(self, number: int, chunk: Chunk, start: int, stop: int) -> None:
        if stop > start:
            rows = self.content_of(chunk)[start:stop]
            tally = self._tallies.get(number, _Tally())
            self.checksums, of_the_file = extended(rows, self.checksums, tally.checksums)
            self._record(number, tally.plus(rows, of_the_file, self.keeps_trails))

    def finish(self, number: int) -> None:
        mark = self.marks.get(number)
        if mark:
            self.marks[number] = mark._replace(is_finished=True, trail=mark.trail[-4 * _HEAD_ROWS :])

    def release(self, number: int) -> None:
        self._tallies.pop(number, None)

    def forget_all_but(self, present: Container[int | None]) -> None:
        gone = [number for number, mark in self.marks.items() if number not in present and mark.is_finished]
        for age, number in enumerate(reversed(gone)):
            if age >= _GONE_FILES_KEPT or not self.marks[number].n_rows:
                del self.marks[number]
            else:
                self.marks[number] = self.marks[number]._replace(inode=_GONE)

    def reopen(
        self, open_file: Callable[[], Reader], files: Mapping[int, Found], claimed: Container[int | None]
    ) -> Reader:
        """Open a file after the rows that have been read of it. If it is a new one, it has no mark yet."""
        reader = open_file()
        try:
            found = reader.found
            head = self._read_up_to(reader, _HEAD_ROWS, keeps=True).head
            numbers = [
                number
                for number, mark in self.marks.items()
                if number not in claimed
                and zlib.crc32(head[: mark.head[0]]) == mark.head[1]
                and _may_be(mark, found, files)
            ]
            for number in sorted(numbers, key=lambda number: _remoteness(self.marks[number], found)):
                if self._goes_on(reader, number, files):
                    return reader
                reader.close()
                reader = open_file()
        except BaseException:
            reader.close()
            raise
        return reader

    def _goes_on(self, reader: Reader, number: int, files: Mapping[int, Found]) -> bool:
        mark = self.marks[number]
        found = reader.found
        tally = self._read_up_to(reader, mark.n_rows, keeps=False)
        if tally.n_rows < mark.n_rows:
            was_emptied = mark.inode in files and found.is_rotated and not mark.is_rotated
            if not (was_emptied and tally.is_start_of(mark)):
                return False
        elif digest(tally.checksums) != mark.digest:
            earlier = bytes.fromhex(mark.trail)[:-1]
            if not (
                mark.is_finished
                and mark.inode == found.inode
                and len(earlier) >= _HEAD_ROWS
                and tally.trail[:-1].endswith(earlier)
            ):
                return False
            warn_now(
                f"{found.path}: row {mark.n_rows:,} was read when only half of its line had been written."
            )
        is_sealed = mark.is_rotated and mark.is_finished and mark.n_rows < _FEW_ROWS
        if is_sealed and mark.inode != found.inode and self._read_up_to(reader, 1, keeps=True).n_rows:
            return False
        reader.mark = number
        self._record(number, tally)
        self.marks[number] = self.marks[number]._replace(is_finished=mark.is_finished)
        self.see(number, found)
        return True

    def _read_up_to(self, reader: Reader, n_rows: int, keeps: bool) -> _Tally:
        tally = _Tally()
        seen = []
        for read in reader.take() if n_rows else ():
            if read.chunk and len(read.chunk.table):
                rows = self.content_of(read.chunk)[read.n_done :][: n_rows - tally.n_rows]
                tally = tally.plus(rows, extended(rows, tally.checksums)[0], self.keeps_trails)
                if keeps or len(rows) < len(read.chunk.table):
                    seen.append(read if keeps else read._replace(n_done=len(rows)))
            if tally.n_rows == n_rows:
                break
        reader.ahead.extendleft(reversed(seen))
        return tally

    def _record(self, number: int, tally: _Tally) -> None:
        self._tallies[number] = tally
        self.marks[number] = self.marks[number]._replace(
            n_rows=tally.n_rows,
            head=(len(tally.head), zlib.crc32(tally.head)),
            digest=digest(tally.checksums),
            trail=tally.trail.hex(),
            is_finished=False,
        )


def _may_be(mark: Mark, found: Found, files: Mapping[int, Found]) -> bool:
    """Inodes are used again, and so are names."""
    is_kin = mark.log == Path(found.base).name
    holder = files.get(mark.inode)
    is_held = holder is not None and holder != found and Path(holder.base).name == mark.log
    if holder and is_held and (holder.base != found.base or not found.is_rotated):
        return False
    if mark.is_rotated and not found.is_rotated and is_kin and mark.inode != found.inode:
        return False
    if mark.inode == found.inode:
        return is_kin or not mark.is_finished or mark.modified == found.modified
    if mark.modified == found.modified and mark.n_rows:
        return True
    if (
        mark.inode == _GONE
    ):  # One that left under its of_the_file name may have been on its way to an archive.
        return is_kin and found.is_rotated and (not mark.is_rotated or mark.n_rows >= _FEW_ROWS)
    return is_kin and (found.is_rotated or mark.n_rows > 0)


def _remoteness(mark: Mark, found: Found) -> tuple[bool, ...]:
    return not mark.n_rows, mark.modified != found.modified, mark.inode != found.inode, mark.inode == _GONE
