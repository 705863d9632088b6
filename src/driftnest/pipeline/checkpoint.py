"""A folder that holds the model, the input's position and the outputs' positions, committed together."""

import json
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Self

import numpy as np

from driftnest.atomic import atomic_write
from driftnest.errors import InputError
from driftnest.model.learner import Learner
from driftnest.model.learners import Model, learner_for
from driftnest.pipeline.batch import Batch, Position
from driftnest.pipeline.periods.periods import OpenPeriods
from driftnest.pipeline.totals import Totals
from driftnest.storage import files, kinds
from driftnest.storage.container import Document, Part
from driftnest.storage.declare import rule_of, saved, schema_of
from driftnest.storage.kinds import (
    FEATURES,
    Either,
    Free,
    Kind,
    Many,
    Map,
    Maybe,
    Record,
    Row,
    Scope,
    Unbuilt,
    require,
)
from driftnest.storage.packs import Pack
from driftnest.storage.unversioned import upgraded_start
from driftnest.storage.values import COUNT, FLAG, TEXT, TIME
from driftnest.table.chunk import Layout
from driftnest.table.columns import Column
from driftnest.table.encoding import Encoding

FILE_NAME = "checkpoint.dn"
LOCK = "lock"
PARTS = "parts"
START = "start.json"
_FEW_KEYS = 32  # Up to this many, the checkpoint is one file.
_COST_FACTOR = 10  # A slow commit lengthens the wait, so that commits take about a tenth of the time at most.

# Layouts and the states of sinks come from `io`, which may not import `storage`.
_LAYOUT = Record(
    delimiter=TEXT,
    names=Many(TEXT),
    lines_above=COUNT,
    decimal=Maybe(TEXT),
    has_row_names=FLAG,
    heading=Many(TEXT, tuple),
    header=Many(TEXT, tuple),
)
_LAYOUT.build = Layout
_FILE = Either(Record(size=COUNT, checksum=COUNT), Record(joined=COUNT, parts=Row(COUNT, COUNT)))
_ROLLED = Record(file=Maybe(_FILE), n_rolled=COUNT, n_bytes=COUNT, began=TIME, is_sealed=FLAG)
_OUTBOX = Record(waiting=Many(Row(TEXT, Maybe(TEXT))), n_lost=COUNT, open=Map(TEXT, TEXT), tag=TEXT)
_SINK = Either(Either(_FILE, _ROLLED), _OUTBOX)


@saved
@dataclass
class Checkpoint:
    choices: Annotated[dict[str, Any], Free()]  # What each option that must not change came to.
    asked: list[str]  # Those that the user gave.
    model: Annotated[Model, kinds.Model()]
    names: list[str]
    columns: list[Annotated[dict[str, Any], Unbuilt(schema_of(Column))]]
    layout: Annotated[Layout, _LAYOUT] | None
    waiting: Batch | None
    periods: OpenPeriods | None
    position: Position
    totals: Totals
    outputs: dict[str, Annotated[Any, Maybe(Unbuilt(_SINK))]]
    observers: dict[str, Annotated[Any, Kind()]]  # See `check_observers`.
    has_short_series_keys: bool = False  # As in `ReadOptions`.

    def check_observers(self, schemas: Mapping[str, Record]) -> None:
        """Check each observer's state. Some observers lie above the pipeline, so the caller names them."""
        scope = Scope(sizes={FEATURES: Encoding.from_plain(self.columns).width})
        for name, state in self.observers.items():
            if state is not None:
                require(name in schemas, "an observer is unknown")
                schemas[name].check(state, scope)

    def document(self, packed: dict[str, Any] | None = None) -> Document:
        content = vars(self) | {"waiting": self.waiting or None}
        if packed:
            content["model"] = Part(partial(learner_for(self.model).model.as_document, packed))
        return Document(files.FORMAT_VERSION, "checkpoint", schema_of(Checkpoint).dump(content))

    @classmethod
    def from_content(cls, content: Any, scope: Scope) -> Self:
        encoding = Encoding.from_plain(content["columns"])
        scope.sizes[FEATURES] = encoding.width
        checkpoint: Self = schema_of(cls).load(content, scope)
        stream = learner_for(checkpoint.model).stream
        require(
            stream is None or stream.window.n_features == encoding.width, "the columns do not fit the model"
        )
        if checkpoint.waiting:
            is_whole = [not (column.fills_with_previous or column.is_rate) for column, _ in encoding.slots()]
            require(not np.isnan(checkpoint.waiting.rows[:, is_whole]).any(), "a value is missing")
        return checkpoint


@rule_of(Checkpoint)
def _choices_are_named(checkpoint: Any, settings: Any) -> None:
    choices = checkpoint.choices
    require(type(choices) is dict and choices.keys() >= set(checkpoint.asked), "an option has no value")
    require(isinstance(choices.get("parameters") or {}, dict), "the parameters have no names")


class CheckpointFolder:
    def __init__(self, path: Path, seconds: float) -> None:
        self.path = path
        self.seconds = seconds
        self._due = 0.0
        self._pack = Pack(path)

    @contextmanager
    def locked(self) -> Iterator[Self]:
        """The system drops the lock when its process dies."""
        from filelock import FileLock, Timeout

        if self.path.is_file():
            raise InputError(f"{self.path} is a file. A checkpoint needs a folder.")
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            lock = FileLock(self.path / LOCK).acquire(blocking=False)
        except Timeout:
            raise InputError(f"Another process is using the checkpoint in {self.path}.") from None
        with lock:
            for torn in self.path.glob(f".{FILE_NAME}.*.tmp"):
                torn.unlink()
            yield self

    @property
    def is_due(self) -> bool:
        return time.monotonic() >= self._due

    def commit(self, checkpoint: Checkpoint, learner: Learner) -> None:
        began = time.monotonic()
        models = learner.models.grown
        packed = self._pack.store(models, learner.models.changed) if len(models) > _FEW_KEYS else None
        files.write(self.path / FILE_NAME, checkpoint.document(packed))
        self._pack.drop_unused(is_in_use=bool(packed))
        learner.models.changed = frozenset()
        (self.path / START).unlink(missing_ok=True)
        now = time.monotonic()
        self._due = now + (max(self.seconds, _COST_FACTOR * (now - began)) if self.seconds else 0)

    def start(self) -> Position:
        """Where a run began that was stopped before its first row, and so before it had a model."""
        path = self.path / START
        if not path.exists():
            return Position()
        with files.blamed_on(str(path)):
            position: Position = schema_of(Position).load(upgraded_start(path.read_bytes()))
        return position

    def commit_start(self, position: Position) -> None:
        with atomic_write(self.path / START) as file:
            file.write(json.dumps(schema_of(Position).dump(position)).encode())

    def drop_parts(self) -> None:
        """Call it once a commit says that the output holds all of them."""
        for part in (self.path / PARTS).glob("[0-9]" * 8 + ".parquet"):
            part.unlink()
