"""Read files and folders as they grow, through rotation, each row once."""

import contextlib
import time
from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import pyarrow as pa

from driftnest.errors import InputError, warn_now
from driftnest.io.chunk import Chunk, ReadOptions
from driftnest.io.files.folders import with_partitions
from driftnest.io.files.growing import Found, Tail, find_files
from driftnest.io.sources import blamed_on, can_tail, format_of, read_file, read_text
from driftnest.io.text import PIPE_WAIT_SECONDS
from driftnest.pipeline.places.ledger import Ledger

SETTLED_SECONDS = 2.0  # A rotated or packed file is whole once it has not changed for this long.
ABANDONED_SECONDS = 60.0  # So is any file in a folder that holds a later one.
_MOST_OPEN = 64


@dataclass
class _Reader:
    found: Found
    tail: Tail | None
    chunks: Iterator[Chunk]
    mark: int = -1

    def is_idle(self) -> bool:
        return self.tail is not None and self.tail.is_idle

    def close(self) -> None:
        if self.tail:
            self.tail.close()


class Follower:
    """It looks at the ledger only between chunks, when every row that it gave has been entered there."""

    def __init__(self, paths: Sequence[str], options: ReadOptions, ledger: Ledger) -> None:
        self.paths, self.options, self.ledger = paths, options, ledger
        self._open: dict[int, _Reader] = {}  # By inode.
        self._done: dict[int, tuple[Found, int | None]] = {}  # As it was when it was closed, and its mark.
        self._cut: dict[int, str] = {}  # The marks of files that were emptied, until their copies are found.
        self._began = min((mark.modified for mark in ledger.marks.values()), default=time.time())
        self._waiting: set[str] = set()  # The logs that have a file which cannot be read yet.

    def chunks(self) -> Generator[Chunk, None, None]:
        try:
            self._check_for_gaps()
            while not self.options.stop.is_set():
                began, n_rows, self._waiting = time.monotonic(), 0, set()
                for chunk in self._round():
                    n_rows += len(chunk.table)
                    yield chunk
                if not n_rows:
                    if self.options.stop_at_end and not (self._waiting or self._cut):
                        return self._warn_of_half_lines()
                    yield Chunk(pa.table({}), self.paths[0], 0)
                    self.options.stop.wait(max(PIPE_WAIT_SECONDS, min(4 * (time.monotonic() - began), 2)))
        finally:
            for reader in self._open.values():
                reader.close()

    def _list(self) -> dict[int, Found]:
        """A file may be renamed in the middle of a listing, so two must agree."""
        before = None
        while True:
            with contextlib.suppress(FileNotFoundError):
                now = {found.file.inode: found for found in find_files(self.paths)}
                if before is not None and before.keys() <= now.keys():
                    return now
                before = now
            if self.options.stop.wait(0.001):
                return {}

    def _check_for_gaps(self) -> None:
        lost = {number for number, mark in self.ledger.marks.items() if not mark.is_finished}
        for _ in range(3):  # Rotation may be under way.
            for found in reversed((files := self._list()).values()):
                with contextlib.suppress(FileNotFoundError, InputError):
                    if lost:
                        reader = self._reader(found)
                        with contextlib.closing(reader):
                            head, _ = self.ledger.head_of(reader.chunks, reader.is_idle)
                        lost -= set(self.ledger.matches(head, found.file, files))
        for number in sorted(lost) if not self.options.stop.is_set() else ():
            name = self.ledger.marks[number].name
            self.options.meet_gap(
                f"The {name} that the checkpoint was reading is gone, and may have had more rows."
            )
            self.ledger.finish(number)

    def _round(self) -> Iterator[Chunk]:
        files = self._list()
        self._done = {inode: done for inode, done in self._done.items() if inode in files}
        for inode, each in list(self._open.items()) if not self.options.stop.is_set() else ():
            if inode not in files or (each.tail and each.tail.is_cut()):
                yield from self._drain(each, is_ending=inode not in files)
        if self._cut:
            files = self._list()
        last = next(reversed(files), None)
        for inode, found in files.items():
            if self.options.stop.is_set():
                return
            done, _ = self._done.get(inode, (None, None))
            is_same = done and (done.size, done.file.modified) == (found.size, found.file.modified)
            if is_same or found.base in self._waiting:
                continue
            is_whole = found.path != found.base and found.age > SETTLED_SECONDS
            is_whole |= found.in_folder and inode != last and found.age > ABANDONED_SECONDS
            try:
                reader = self._open.get(inode) or self._resumed(found, files, is_whole)
            except FileNotFoundError:
                self._waiting.add(found.base)
                return
            if reader:
                reader.found = found
                yield from self._drain(reader, is_whole)
                if reader.tail and reader.tail.was_cut:  # Its copy comes before the new rows.
                    return
        if self.options.stop.is_set() or self._waiting:
            return
        for number in self._cut.keys() & self.ledger.marks.keys():
            warn_now(
                f"{self._cut[number]} was emptied, and no copy lies beside it. Any unread rows are lost."
            )
            yield Chunk(pa.table({}), self._cut[number], 0, ends_file=True, mark=number)
        self._cut = {}
        self.ledger.forget_all_but({mark for _, mark in self._done.values()} | self._open_marks())

    def _open_marks(self) -> set[int]:
        return {reader.mark for reader in self._open.values()}

    def _reader(self, found: Found, is_whole: bool = False) -> _Reader:
        kind = format_of(found.base, self.options)
        if not can_tail(found.path, replace(self.options, format=kind)):
            options = replace(self.options, format=kind, follow=False)
            return _Reader(found, None, self._named(read_file(found.path, found.partitions, options), found))
        tail = Tail(found, self.options)
        tail.is_ending = is_whole

        def chunks() -> Iterator[Chunk]:
            with blamed_on(found.path, kind):
                for chunk in read_text(tail.blocks(), found.path, kind, self.options, may_grow=False):
                    yield with_partitions(chunk, found.partitions)

        return _Reader(found, tail, self._named(chunks(), found))

    def _named(self, chunks: Iterator[Chunk], found: Found) -> Iterator[Chunk]:
        """A writer that does not know of the rotation writes no new header."""
        unnamed = [f"column_{number}" for number in range(1, len(self.options.columns) + 1)]
        for chunk in chunks:
            if unnamed and not found.in_folder and chunk.table.column_names == unnamed:
                chunk.table = chunk.table.rename_columns(self.options.columns)
            chunk.file = found.file
            yield chunk

    def _resumed(self, found: Found, files: dict[int, Found], is_whole: bool) -> _Reader | None:
        """Open a file after the rows that have been read of it, under any name. None means not now."""
        reader = self._reader(found, is_whole)
        try:
            if not reader.tail and found.age < SETTLED_SECONDS:
                self._waiting.add(found.base)
            elif self._find_place(reader, files, is_whole):
                self._open[found.file.inode] = reader
                return reader
        except (InputError, FileNotFoundError) as error:
            is_lasting = reader.tail or (found.age > ABANDONED_SECONDS and Path(found.path).exists())
            if is_lasting and isinstance(error, InputError):
                reader.close()
                raise
            self._waiting.add(found.base)  # It may still be being written, or moved.
        reader.close()
        return None

    def _find_place(self, reader: _Reader, files: dict[int, Found], is_whole: bool) -> bool:
        found, ledger = reader.found, self.ledger
        head, reader.chunks = ledger.head_of(reader.chunks, reader.is_idle)
        numbers = ledger.matches(head, found.file, files)
        if self._open_marks() & set(numbers):  # A copy, which matters once the original is emptied or gone.
            return False
        is_older = found.path != found.base and not found.in_folder and found.file.modified <= self._began
        if (not head and not is_whole) or (not numbers and is_older):
            if is_older or not found.size:
                self._done[found.file.inode] = found, None
            return False
        for number in numbers:
            skipped = ledger.skip(reader.chunks, number, reader.is_idle)
            if skipped.is_same or skipped.is_short:
                self._cut.pop(number, None)
            if skipped.is_same:
                ledger.go_on(number, skipped)
                reader.chunks, reader.mark = skipped.rest, number
                return True
            if skipped.is_short:  # An early copy, or one that is still being made.
                self._done[found.file.inode] = found, number
                ledger.finish(number)
                return False
            reader.close()
            vars(reader).update(vars(self._reader(found, is_whole)))
        if found.age < SETTLED_SECONDS and self._versions(self._list(), found) != self._versions(
            files, found
        ):
            raise FileNotFoundError(found.path)  # It was rotated again, so another file may come first.
        if numbers:
            self.options.meet_gap(f"{found.path} begins like a file that was read, but goes on otherwise.")
        reader.mark = next(ledger.numbers)
        return True

    def _versions(self, files: dict[int, Found], found: Found) -> set[tuple[int, str]]:
        return {(inode, each.path) for inode, each in files.items() if each.base == found.base}

    def _drain(self, reader: _Reader, is_ending: bool) -> Iterator[Chunk]:
        tail, found = reader.tail, reader.found
        if tail:
            tail.is_ending = is_ending and tail.age > SETTLED_SECONDS
        is_over, is_replayed = True, bool(tail and tail.is_idle)
        for chunk in reader.chunks:
            chunk.mark, chunk.lag = reader.mark, None if reader.is_idle() else 1
            yield chunk
            is_rest = is_replayed and len(chunk.table)  # Chunks that were looked at come first.
            if self.options.stop.is_set() or (tail and tail.is_idle and not tail.is_ending and not is_rest):
                is_over = False
                break
            is_replayed = False
        is_caught_up = bool(tail and tail.is_idle and not tail.half_line and not self.options.stop.is_set())
        if tail and tail.half_line and found.path != found.base and not is_over:
            self._waiting.add(found.base)
        is_crowded = len(self._open) > _MOST_OPEN
        if tail and tail.was_cut:
            self._cut[reader.mark] = found.path
            yield Chunk(pa.table({}), found.path, 0, mark=reader.mark, is_last_of_reader=True)
        elif is_over or (is_caught_up and (found.in_folder or found.path != found.base)):
            is_closing = is_over or is_crowded
            yield Chunk(
                pa.table({}), found.path, 0, ends_file=True, mark=reader.mark, is_last_of_reader=is_closing
            )
            if not is_closing:
                return
            self._done[found.file.inode] = found, reader.mark
        else:
            return
        self._open.pop(found.file.inode).close()
        self.ledger.release(reader.mark)

    def _warn_of_half_lines(self) -> None:
        for reader in self._open.values():
            if reader.tail and reader.tail.half_line.strip():
                warn_now(f"The last line of {reader.found.path} has no line break yet, so it was not read.")
