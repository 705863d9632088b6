"""Read files from where a checkpoint left off, although finished ones may be gone."""

import itertools
from collections.abc import Generator, Iterator, Sequence
from pathlib import Path

import pyarrow as pa

from driftnest.errors import InputError
from driftnest.io.chunk import Chunk, InputFile, ReadOptions
from driftnest.io.files.folders import Partitions
from driftnest.io.sources import list_files, read_file
from driftnest.pipeline.batch import Position
from driftnest.pipeline.places.ledger import Ledger


class StoredFiles:
    def __init__(self, paths: Sequence[str], options: ReadOptions, ledger: Ledger) -> None:
        self.options, self.ledger = options, ledger
        self.files = list_files([path for path in paths if Path(path).exists()], may_be_empty=True)

    def after(self, position: Position) -> Generator[Chunk, None, None]:
        """Changed input is refused before this returns, and so before any output is touched."""
        rest = self._after_the_same_rows(position) or self._after_each_file(position)
        return (chunk for chunk in rest)

    def _read(self, path: str, partitions: Partitions) -> Iterator[Chunk]:
        file = InputFile.at(path)
        for chunk in read_file(path, partitions, self.options, may_grow=path == self.files[-1][0]):
            chunk.file = file
            yield chunk

    def _marked(self, chunks: Iterator[Chunk], number: int) -> Iterator[Chunk]:
        for chunk in itertools.chain(chunks, [Chunk(pa.table({}), "", 0, ends_file=True)]):
            chunk.mark = number
            yield chunk

    def _after_the_same_rows(self, position: Position) -> Iterator[Chunk] | None:
        """The usual case: the input begins with all that was read, however it is cut into files."""
        fresh, left = Ledger(Position(), self.ledger.content_of), position.n_rows
        chunks: Iterator[Chunk] = (
            chunk for file in self.files for chunk in self._marked(self._read(*file), next(fresh.numbers))
        )
        for chunk in chunks if left else ():
            chunk.n_done = min(left, len(chunk.table))
            fresh.advance(chunk, 0, chunk.n_done)
            if chunk.ends_file:
                fresh.finish(chunk.mark)
            if not (left := left - chunk.n_done):
                chunks = itertools.chain([chunk] * (chunk.n_done < len(chunk.table)), chunks)
                break
        if left or fresh.checksums != position.checksums:
            return None
        vars(self.ledger).update(vars(fresh))
        return chunks

    def _after_each_file(self, position: Position) -> Iterator[Chunk]:
        ledger, unread, claimed = self.ledger, [], set[int]()
        changed = (
            f"The input's first {position.n_rows:,} rows are not those that the checkpoint read. "
            "An input may only grow. To start again, use a new checkpoint folder."
        )
        if not ledger.marks:
            raise InputError(changed)
        inodes = {InputFile.at(path).inode for path, _ in self.files}
        grown: list[Iterator[Chunk]] = []
        for file in self.files:
            head, _ = ledger.head_of(self._read(*file), bool)
            numbers = ledger.matches(head, InputFile.at(file[0]), inodes)
            for number in (number for number in numbers if number not in claimed):
                if (skipped := ledger.skip(self._read(*file), number, bool)).is_same:
                    claimed.add(number)
                    ledger.go_on(number, skipped)
                    more = next((chunk for chunk in skipped.rest if len(chunk.table)), None)
                    if more and number != max(ledger.marks):
                        self.options.meet_gap(f"{file[0]} has grown, though later files were read. {changed}")
                    rest = itertools.chain([more], skipped.rest) if more else iter(())
                    grown.append(self._marked(rest, number))
                    break
            else:
                if set(numbers) - claimed:
                    self.options.meet_gap(f"{file[0]} has changed. {changed}")
                unread.append(file)
        names = {Path(path).name for path, _ in unread}
        for number, mark in list(ledger.marks.items()):
            if number not in claimed and mark.name in names and not self._is_reused(number):
                self.options.meet_gap(f"{mark.name} has changed. {changed}")
            elif number not in claimed and not mark.is_finished:
                self.options.meet_gap(f"{mark.name} is gone, but the checkpoint had not read it to its end.")
            if number not in claimed:
                ledger.finish(number)
        ledger.forget_all_but(claimed)
        new = (chunk for file in unread for chunk in self._marked(self._read(*file), next(ledger.numbers)))
        return itertools.chain(*grown, new)

    def _is_reused(self, number: int) -> bool:
        """Tell whether a later file had this one's name, as when a log is rotated."""
        name = self.ledger.marks[number].name
        return any(later > number and mark.name == name for later, mark in self.ledger.marks.items())
