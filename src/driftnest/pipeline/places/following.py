"""Read files and folders as they grow, through rotation, each row once."""

import contextlib
import time
from collections.abc import Generator, Iterator, Sequence
from functools import partial
from pathlib import Path

from driftnest.errors import InputError, warn_now
from driftnest.io.files.rotation import Found, find_files
from driftnest.io.read_options import ReadOptions
from driftnest.io.sources import can_tail
from driftnest.io.steps import FileEnd, Read, ReadStep
from driftnest.io.text import PIPE_WAIT_SECONDS
from driftnest.pipeline.batch import Mark, Position
from driftnest.pipeline.places.ledger import Ledger
from driftnest.pipeline.places.reader import Reader

SETTLED_SECONDS = 2.0  # A rotated or packed file is whole once it has not changed for this long.
ABANDONED_SECONDS = 60.0  # So is any file in a folder that holds a later one.
_MOST_OPEN = 64


def list_stably(paths: Sequence[str], options: ReadOptions) -> dict[int, Found]:
    """Return the files by inode. One may be renamed in the middle of a listing, so two must agree."""
    before = None
    while True:
        with contextlib.suppress(FileNotFoundError):
            now = {found.inode: found for found in find_files(paths, options.rotated_in)}
            if before is not None and before.keys() <= now.keys():
                return now
            before = now
        time.sleep(0.001)


def first_place(position: Position, paths: Sequence[str], options: ReadOptions) -> Position:
    """Note which rotated files are from before the run, and mark the logs, which may be empty yet."""
    if position.began is not None:
        return position
    files = [found for found in list_stably(paths, options).values() if not found.in_folder]
    older = [found for found in files if found.is_rotated]
    marks = position.files
    began = (
        min(mark.modified for mark in marks) if marks else max((each.modified for each in older), default=0.0)
    )
    logs = (
        Mark(name := Path(each.path).name, each.inode, each.modified, log=name)
        for each in files
        if not each.is_rotated
    )
    dates = tuple(each.date for each in older if each.date and each.modified <= began)
    return position._replace(began=began, older_dates=dates, files=marks or tuple(logs))


class Follower:
    """It looks at the ledger only between steps, when every row that it gave has been entered there."""

    def __init__(self, paths: Sequence[str], options: ReadOptions, ledger: Ledger, start: Position) -> None:
        self.paths = paths
        self.options = options
        self.ledger = ledger
        self.start = start
        ledger.keeps_trails = True
        self._open: dict[int, Reader] = {}  # By inode.
        self._done: dict[int, tuple[Found, int | None]] = {}  # As it was when it was closed, and its mark.
        self._emptied: set[int] = set()  # The marks of files that this run saw cut short.
        self._waiting: set[str] = set()  # The logs that have a file which cannot be read yet.
        self._copies: set[str] = set()

    def steps(self) -> Generator[ReadStep, None, None]:
        try:
            while not self.options.stop.is_set():
                began = time.monotonic()
                has_rows = False
                self._waiting = set()
                for step in self._round():
                    if isinstance(step, Read) and step.chunk and len(step.chunk.table):
                        has_rows = True
                        self.options = self.options.after(step.chunk)
                    yield step
                    if self.options.stop.is_set():
                        return
                if not has_rows:
                    yield Read(None)
                    if self.options.stop_at_end and not self._waiting:
                        return self._warn_of_half_lines()
                    self.options.stop.wait(max(PIPE_WAIT_SECONDS, min(4 * (time.monotonic() - began), 2)))
        finally:
            for reader in self._open.values():
                reader.close()

    @property
    def _claimed(self) -> set[int | None]:
        return {*(mark for _, mark in self._done.values()), *(each.mark for each in self._open.values())}

    def _round(self) -> Iterator[ReadStep]:
        files = list_stably(self.paths, self.options)
        for inode, each in list(self._open.items()):
            if inode not in files or (each.tail and each.tail.is_cut()):
                yield from self._drain(each, is_ending=inode not in files)
        if self._waiting:
            files = list_stably(self.paths, self.options)
            self._waiting = set()
        self._done = {
            inode: done for inode, done in self._done.items() if _is_same(done[0], files.get(inode))
        }
        last = next(reversed(files), None)
        claimed = self._claimed
        for inode, found in files.items():
            if inode in self._done or found.base in self._waiting:
                continue
            is_whole = found.is_rotated and found.age > SETTLED_SECONDS
            is_whole |= found.in_folder and inode != last and time.time() - found.modified > ABANDONED_SECONDS
            reader = self._open.get(inode) or self._placed(found, files, claimed, is_whole)
            if reader:
                self._open[inode] = reader
                reader.found = found
                claimed.add(reader.mark)
                yield from self._drain(reader, is_whole)
        if not self._waiting:
            self._account_for_lost_files(claimed)
            self.ledger.forget_all_but(claimed)

    def _placed(
        self, found: Found, files: dict[int, Found], claimed: set[int | None], is_whole: bool
    ) -> Reader | None:
        """None means not now."""
        is_young = found.age < SETTLED_SECONDS
        is_text = can_tail(found.path, self.options)
        try:
            if self._is_older(found):
                self._done[found.inode] = found, None
                return None
            if self._is_copy(found, files):
                return None
            if is_text or not is_young:
                open_file = partial(Reader, found, self.options, not is_whole)
                reader = self.ledger.reopen(open_file, files, claimed)
                if reader.mark >= 0:
                    return reader
                with contextlib.ExitStack() as unless_taken:
                    unless_taken.callback(reader.close)
                    if not self._is_rotating(found, files, is_young):
                        if len(self.paths) == 1 and not (found.in_folder or found.is_rotated):
                            self._account_for_lost_files(claimed)
                        unless_taken.pop_all()
                        return self.ledger.enter(reader)
        except FileNotFoundError:
            pass
        except InputError:
            if is_text or (
                max(found.age, time.time() - found.modified) > ABANDONED_SECONDS and Path(found.path).exists()
            ):
                raise
        self._waiting.add(found.base)  # It may still be being written, or moved.
        return None

    def _is_older(self, found: Found) -> bool:
        if found.in_folder or not found.is_rotated:
            return False
        is_marked = any(  # Some tools keep only the whole seconds of a time.
            (found.modified in (mark.modified, mark.modified // 1) and mark.n_rows)
            or (mark.inode == found.inode and not mark.is_finished)
            for mark in self.ledger.marks.values()
        )
        is_packed_late = found.date in self.start.older_dates and not can_tail(found.path, self.options)
        return not is_marked and (is_packed_late or found.modified <= (self.start.began or 0))

    def _is_copy(self, found: Found, files: dict[int, Found]) -> bool:
        """A copy matters only once its original has been emptied or removed."""
        if not found.is_rotated:
            return False
        kin = [each for each in files.values() if each.base == found.base and each != found]
        if not can_tail(found.path, self.options):
            return any(
                each.path == str(Path(found.path).with_suffix("")) and found.modified >= each.modified
                for each in kin
            )
        inodes = {mark.inode for mark in self.ledger.marks.values()}
        log = next((each for each in kin if not each.is_rotated and each.inode in inodes), None)
        if not log or found.inode in inodes or not found.is_start_of(log):
            return False
        if found.size and found.age > SETTLED_SECONDS and found.path not in self._copies:
            self._copies.add(found.path)
            warn_now(f"{found.path} is not read, since {log.path} begins with all that it holds.")
        return True

    def _is_rotating(self, found: Found, files: dict[int, Found], is_young: bool) -> bool:
        """Tell whether another file may come before this one, or yet give up its mark to it."""
        for inode, reader in self._open.items() if found.is_rotated else ():
            is_log = inode in files and not files[inode].is_rotated
            if reader.found.base == found.base and (inode not in files or (is_log and reader.tail)):
                if reader.tail and is_log:  # It may have been emptied, and filled with the same first rows.
                    reader.tail.was_cut = True
                return True
        if not is_young and len(files) > _MOST_OPEN:
            return False  # To list a large folder for each file would take too long.
        old, new = (
            {
                (each.inode, each.path, each.inode in self._done and each.size)
                for each in listed.values()
                if each.base == found.base
            }
            for listed in (files, list_stably(self.paths, self.options))
        )
        return old != new

    def _account_for_lost_files(self, claimed: set[int | None]) -> None:
        for number, mark in list(self.ledger.marks.items()):
            if number in claimed or mark.is_finished:
                continue
            if number in self._emptied:
                warn_now(f"{mark.name} was emptied, and no copy lies beside it. Any unread rows are lost.")
            else:
                self.options.meet_gap(
                    f"The {mark.name} that the checkpoint was reading is gone, and may have had more rows."
                )
            self.ledger.finish(number)
        self._emptied &= claimed

    def _drain(self, reader: Reader, is_ending: bool) -> Iterator[ReadStep]:
        tail = reader.tail
        found = reader.found
        if tail:
            tail.is_ending |= is_ending and tail.age > SETTLED_SECONDS
        self.ledger.see(reader.mark, found)
        yield from reader.take()
        if tail and tail.was_cut:
            self._emptied.add(reader.mark)
            self._waiting.add(found.base)  # Its copy comes before the new rows.
            yield FileEnd(reader.mark, is_finished=False, is_closed=True)
        elif tail and tail.half_line and not reader.is_over:
            self._waiting |= {found.base} if found.is_rotated else set()
            return
        elif reader.is_over or found.in_folder or found.is_rotated or is_ending:
            is_closing = reader.is_over or len(self._open) > _MOST_OPEN
            yield FileEnd(reader.mark, is_closed=is_closing)
            if not is_closing:
                return
            self._done[found.inode] = found, reader.mark
        else:
            return
        self._open.pop(found.inode).close()
        self.ledger.release(reader.mark)

    def _warn_of_half_lines(self) -> None:
        for reader in self._open.values():
            if reader.tail and reader.tail.half_line.strip():
                warn_now(f"The last line of {reader.found.path} has no line break yet, so it was not read.")


def _is_same(before: Found, now: Found | None) -> bool:
    return now is not None and (before.size, before.modified) == (now.size, now.modified)
