"""A folder that holds the model, the input's position and the outputs' positions, committed together."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, Self

from driftnest.atomic import atomic_write
from driftnest.errors import InputError
from driftnest.pipeline.batch import Position
from driftnest.pipeline.labeler import Model
from driftnest.pipeline.totals import Totals
from driftnest.storage.container import saved, write_model

FILE_NAME = "checkpoint.dn"
PARTS = "parts"
_COST_FACTOR = 10  # A slow commit lengthens the wait, so that commits take about a tenth of the time at most.
saved(Position)


@dataclass
class Checkpoint:
    settings: dict[str, str]  # The options that must not change.
    model: Model  # With keys, this maps each key to its model.
    names: list[str]
    columns: list[dict[str, Any]]
    memory: dict[str, Any]
    waiting: list[Any] | None
    position: Position
    totals: Totals
    outputs: dict[str, Any]
    observers: dict[str, Any]

    @classmethod
    def _restore(cls, content: dict[str, Any]) -> Self:
        return cls(**content)

    def require_settings(self, settings: dict[str, str], folder: Path) -> None:
        for name in sorted(self.settings.keys() | settings.keys()):
            before, now = (each.get(name, "not given") for each in (self.settings, settings))
            if before != now:
                raise InputError(
                    f"The checkpoint in {folder} was made with other settings: {name} was {before}, and is "
                    f"now {now}. Set it back, or use a new folder."
                )


class CheckpointFolder:
    def __init__(self, path: Path, seconds: float) -> None:
        self.path, self.seconds, self._due = path, seconds, 0.0

    @contextmanager
    def locked(self) -> Iterator[Self]:
        """The system drops the lock when its process dies."""
        from filelock import FileLock, Timeout

        if self.path.is_file():
            raise InputError(f"{self.path} is a file. A checkpoint needs a folder.")
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            lock = FileLock(self.path / "lock").acquire(blocking=False)
        except Timeout:
            raise InputError(f"Another process is using the checkpoint in {self.path}.") from None
        with lock:
            for torn in self.path.glob(f".{FILE_NAME}.*.tmp"):
                torn.unlink()
            yield self

    @property
    def is_due(self) -> bool:
        return time.monotonic() >= self._due

    def commit(self, checkpoint: Checkpoint) -> None:
        began = time.monotonic()
        with atomic_write(self.path / FILE_NAME) as file:
            write_model(
                file,
                "checkpoint",
                {field.name: getattr(checkpoint, field.name) for field in fields(checkpoint)},
            )
        now = time.monotonic()
        self._due = now + (max(self.seconds, _COST_FACTOR * (now - began)) if self.seconds else 0)

    def drop_parts(self) -> None:
        """Call it once a commit says that the output holds all of them."""
        for part in (self.path / PARTS).glob("[0-9]" * 8 + ".parquet"):
            part.unlink()
