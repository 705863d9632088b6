"""Open a run's input: first for a sample, from which the columns are planned, and then for its rows."""

from collections.abc import Iterator
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from driftnest.api.options import Options
from driftnest.errors import InputError
from driftnest.io.kafka.client import Topic, is_kafka
from driftnest.io.kafka.source import TopicReader
from driftnest.io.read_options import ReadOptions
from driftnest.io.sources import check_inputs, read_chunks
from driftnest.io.steps import Read, ReadStep
from driftnest.kernels.arrays import Floats
from driftnest.pipeline.batch import Position
from driftnest.pipeline.checkpoint import Checkpoint, CheckpointFolder
from driftnest.pipeline.intake import content_of
from driftnest.pipeline.places.following import Follower, first_place
from driftnest.pipeline.places.ledger import Ledger
from driftnest.pipeline.places.stored_files import StoredFiles
from driftnest.pipeline.sampling import Patience, peek, sample_of
from driftnest.table.cells.durations import seconds_of
from driftnest.table.chunk import Chunk
from driftnest.table.columns import TIME, Column
from driftnest.table.encoding import Encoding
from driftnest.table.parsing import parse_chunk

# For which a live input is heard before its sensors are settled.
_PIVOT_SECONDS = 10.0
_MOST_SECONDS = 60.0


class Input:
    def __init__(self, options: Options, folder: CheckpointFolder | None, stack: ExitStack) -> None:
        self.options = options
        self.folder = folder
        self.stack = stack
        names = vars(options).keys() & ReadOptions.__dataclass_fields__
        self._reading = ReadOptions(**{name: getattr(options, name) for name in names})
        self._topic = Topic(options.inputs[0], options.kafka or {}) if is_kafka(options.inputs[0]) else None
        self._reader: TopicReader | None = None
        self._begun: Iterator[ReadStep] | None = None  # The sample and what follows it, if that will do.
        self._first: list[Chunk] = []
        self.ledger: Ledger | None = None
        self.start = Position()

    def sample(self) -> Chunk | None:
        self._first = self._first_chunks()
        return sample_of(self._first) if self._first else None

    def look_ahead(self) -> Iterator[Chunk]:
        """Yield all the rows that can be seen before the run: a file's, or the first of a live input."""
        if self.options.is_live:
            yield sample_of(self._first, None)
        else:
            yield from read_chunks(self.options.inputs, self._reading)

    def unread(self, state: Checkpoint) -> Iterator[Chunk]:
        """Yield the rows of the stored files that have changed, or are new, since a checkpoint."""
        read = {(mark.name, mark.modified) for mark in state.position.files}
        paths = [path for path in self.options.inputs if Path(path).exists()]
        paths = [path for path in paths if (path, Path(path).stat().st_mtime) not in read]
        reading = self._reading_as_in(state)
        if paths:
            yield from read_chunks(paths, reading)

    def _reading_as_in(self, state: Checkpoint) -> ReadOptions:
        return replace(
            self._reading,
            columns=tuple(state.names),
            layout=state.layout,
            has_short_series_keys=state.has_short_series_keys,
        )

    def _first_chunks(self) -> list[Chunk]:
        options = self.options
        seconds = min(seconds_of(options.every) or _PIVOT_SECONDS, _MOST_SECONDS) * options.sums_up
        patience = Patience(seconds, tuple(options.features), next(iter(options.pivot), None))
        self.start = self.folder.start() if self.folder else Position()
        if self._topic:
            with closing(self._open_topic(self._topic, self.start, self._reading)) as reader:
                self._begin_at(Position(offsets=tuple(sorted(reader.offsets.items())), topic_ids=reader.ids))
                return peek(reader.steps(), patience)[0]
        if options.follow:
            self._begin_at(first_place(self.start, options.inputs, self._reading))
            ledger = Ledger(self.start, partial(content_of, []))
            with closing(Follower(options.inputs, self._reading, ledger, self.start).steps()) as steps:
                return peek(steps, patience)[0]
        sample, again = peek(self._plain(self._reading), patience if options.is_live else None)
        self._begun = again if options.is_live or not self.folder else None
        self.start = Position()
        return sample

    def _begin_at(self, position: Position) -> None:
        self.start = position
        if self.folder and not self.options.dry_run:
            self.folder.commit_start(position)

    def steps(self, state: Checkpoint, encoding: Encoding, keeps_envelopes: bool) -> Iterator[ReadStep]:
        options = self.options
        position = state.position
        reading = self._reading_as_in(state)
        if self._begun:
            return self._begun
        if self._topic:
            self._reader = self.stack.enter_context(closing(self._open_topic(self._topic, position, reading)))
            column = encoding.with_role(TIME)
            return self._reader.steps(keeps_envelopes, partial(_times_of, column) if column else None)
        if options.is_live and not options.follow:
            return self._plain(replace(reading, layout=None))
        if options.follow and position.n_rows and not position.files:
            raise InputError("This checkpoint does not yet list its files. Run once without --follow.")
        if options.follow:
            position = state.position = first_place(position, options.inputs, reading)
        self.ledger = Ledger(position, partial(content_of, state.names))
        if options.follow:
            steps = Follower(options.inputs, reading, self.ledger, position).steps()
        else:
            check_inputs(options.inputs, {mark.name for mark in position.files})
            steps = StoredFiles(options.inputs, reading, self.ledger).after(position)
        return self.stack.enter_context(closing(steps))

    def show_progress(self, position: Position) -> None:
        if self._reader:
            self._reader.show_progress(dict(position.offsets))

    def _open_topic(self, topic: Topic, position: Position, reading: ReadOptions) -> TopicReader:
        return TopicReader(topic, dict(position.offsets), position.topic_ids, reading)

    def _plain(self, reading: ReadOptions) -> Iterator[ReadStep]:
        return map(Read, self.stack.enter_context(closing(read_chunks(self.options.inputs, reading))))


def _times_of(column: Column, chunk: Chunk) -> Floats:
    return np.asarray(parse_chunk(chunk, [column]).times)
