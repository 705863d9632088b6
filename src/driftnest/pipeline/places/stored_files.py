"""Read files from where a checkpoint left off, although finished ones may be gone."""

import itertools
from collections.abc import Generator, Iterator, Sequence
from functools import partial
from pathlib import Path

from driftnest.errors import InputError
from driftnest.io.files.rotation import Found
from driftnest.io.read_options import ReadOptions
from driftnest.io.sources import list_files
from driftnest.io.steps import FileEnd, Read, ReadStep
from driftnest.pipeline.batch import Position
from driftnest.pipeline.places.ledger import Ledger
from driftnest.pipeline.places.reader import Reader


class StoredFiles:
    def __init__(self, paths: Sequence[str], options: ReadOptions, ledger: Ledger) -> None:
        self.options = options
        self.ledger = ledger
        self.has_folder = any(Path(path).is_dir() for path in paths)
        listed = list_files([path for path in paths if Path(path).exists()], may_be_empty=True)
        self.files = [Found.at(Path(path), partitions) for path, partitions in listed]

    def after(self, position: Position) -> Generator[ReadStep, None, None]:
        """Changed input is refused before this returns, and so before any output is touched."""
        rest = None if self._has_moved_on(position) else self._after_the_same_rows(position)
        rest = rest or self._after_each_file(position)
        return (step for step in rest)

    def _has_moved_on(self, position: Position) -> bool:
        """If the first file has left, another that begins alike must not pass for it."""
        logs = [mark.log for mark in position.files]
        if not (logs and self.files) or (first := Path(self.files[0].base).name) == logs[0]:
            return False
        return first in logs or (self.has_folder and position.files[0].is_finished)

    def _open(self, found: Found) -> Reader:
        return Reader(found, self.options, may_grow=found is self.files[-1])

    def _whole(self, files: list[Found]) -> Iterator[ReadStep]:
        for found in files:
            yield from _to_the_end(self.ledger.enter(self._open(found)))

    def _after_the_same_rows(self, position: Position) -> Iterator[ReadStep] | None:
        """The usual case: the input begins with all that was read, however it is cut into files."""
        ledger = self.ledger
        before = dict(vars(self.ledger))
        left = position.n_rows
        vars(ledger).update(vars(Ledger(Position(), ledger.content_of)))
        steps = self._whole(self.files)
        for step in steps if left else ():
            if isinstance(step, FileEnd):
                ledger.finish(step.mark)
            elif step.chunk and step.mark is not None:
                n_done = min(left, len(step.chunk.table))
                ledger.advance(step.mark, step.chunk, 0, n_done)
                left = left - n_done
                if not left:
                    steps = itertools.chain(
                        [step._replace(n_done=n_done)] * (n_done < len(step.chunk.table)), steps
                    )
                    break
        if left or ledger.checksums != position.checksums:
            vars(ledger).update(before)
            return None
        return steps

    def _after_each_file(self, position: Position) -> Iterator[ReadStep]:
        ledger = self.ledger
        unread = []
        claimed = dict[int, Iterator[ReadStep]]()
        changed = (
            f"The input's first {position.n_rows:,} rows are not those that the checkpoint read. "
            "An input may only grow. To start again, use a new checkpoint folder."
        )
        if not ledger.marks:
            raise InputError(changed)
        files = {found.inode: found for found in self.files}
        for found in self.files:
            reader = ledger.reopen(partial(self._open, found), files, claimed)
            if reader.mark < 0:
                unread.append(found)
                continue
            rest = (
                step
                for step in _to_the_end(reader)
                if isinstance(step, FileEnd) or len(step.chunk.table if step.chunk else ())
            )
            first = next(rest)
            if isinstance(first, Read) and reader.mark != max(ledger.marks):
                self.options.meet_gap(f"{found.path} has grown, though later files were read. {changed}")
            claimed[reader.mark] = itertools.chain([first], rest)
        names = {Path(found.path).name for found in unread}
        latest = {mark.name: number for number, mark in ledger.marks.items()}
        for number in sorted(ledger.marks.keys() - claimed.keys()):
            mark = ledger.marks[number]
            if mark.name in names and latest[mark.name] == number and mark.n_rows:
                self.options.meet_gap(f"{mark.name} has changed. {changed}")
            elif not mark.is_finished:
                self.options.meet_gap(f"{mark.name} is gone, but the checkpoint had not read it to its end.")
            ledger.finish(number)
        ledger.forget_all_but(claimed)
        return itertools.chain(*claimed.values(), self._whole(unread))


def _to_the_end(reader: Reader) -> Iterator[ReadStep]:
    yield from reader.take()
    yield FileEnd(reader.mark)
