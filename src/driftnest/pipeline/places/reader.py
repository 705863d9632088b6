"""One open file of the input, which may still be growing."""

from collections import deque
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from driftnest.io.files.folders import with_partitions
from driftnest.io.files.rotation import Found
from driftnest.io.files.tail import Tail
from driftnest.io.read_options import ReadOptions
from driftnest.io.sources import blamed_on, can_tail, format_of, read_file, read_text
from driftnest.io.steps import Read
from driftnest.table.chunk import Chunk, with_first_tags


class Reader:
    def __init__(self, found: Found, options: ReadOptions, may_grow: bool) -> None:
        self.found = found
        self.mark = -1
        self.tail = None
        self.is_over = False
        self.ahead: deque[Read] = deque()  # What was looked at, and is still to be handed on.
        if options.follow:
            kind = format_of(found.base, options)
            options = replace(options, format=kind, may_lack_header=found.is_rotated or not found.in_folder)
        if options.follow and can_tail(found.path, options):
            self.tail = Tail(found, options)
            self.tail.is_ending = not may_grow
            self._chunks = self._tailed(self.tail, options)
        else:
            if Found.at(Path(found.path), {}).inode != found.inode and options.follow:
                raise FileNotFoundError(found.path)
            may_grow &= not options.follow
            self._chunks = read_file(found.path, found.partitions, replace(options, follow=False), may_grow)

    def take(self) -> Iterator[Read]:
        """Yield the rows that are there now. A format may need a second, empty look before it gives any."""
        while self.ahead:
            yield self.ahead.popleft()._replace(mark=self.mark)
        tail = self.tail
        n_idle = 0
        for chunk in self._chunks:
            is_idle = bool(tail and tail.is_idle)
            if len(chunk.table) or chunk.notes:
                yield Read(chunk, mark=self.mark, lag=1 if tail and not is_idle else None)
            if tail and (n_idle := n_idle + (is_idle and not tail.is_ending)) > 1:
                return
        self.is_over = True

    def close(self) -> None:
        if self.tail:
            self.tail.close()

    def _tailed(self, tail: Tail, options: ReadOptions) -> Iterator[Chunk]:
        with blamed_on(path := self.found.path, options.format):
            for chunk in read_text(tail.blocks(), path, options.format, options, may_grow=False):
                yield with_first_tags(with_partitions(chunk, self.found.partitions), options.columns)
