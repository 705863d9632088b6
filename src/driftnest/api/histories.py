"""Hold a history as stored files, so that a pipe or a data frame gives what its file would.

A run on a pipe goes by the wall clock, which says nothing of a history.
"""

import sys
import threading
from contextlib import ExitStack, nullcontext
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from pyarrow import feather

from driftnest.api.frames import in_python, with_index
from driftnest.api.options import Options
from driftnest.io.text import STDIN, display_name, is_live
from driftnest.table.frames import SOURCE

_BLOCK = 1 << 20


class Histories:
    """``stack`` removes the copies."""

    def __init__(self, stack: ExitStack) -> None:
        self.stack = stack
        self._names: dict[str, str] = {}  # What users call each copy.
        self._columns: tuple[str, ...] | None = None  # Of a data frame.

    def of_frame(self, frame: Any) -> dict[str, Any]:
        """Return the options that read it."""
        table, names = with_index(frame)
        path = self._new_path("data frame.arrow", SOURCE)
        feather.write_feather(table, path, "uncompressed")
        self._columns = names.columns
        return {"inputs": [path], "frame": names}

    def without_pipes(self, options: Options) -> Options:
        paths = [self._copy_of(path, options.stop) if is_live(path) else path for path in options.inputs]
        return replace(options, inputs=paths)

    def reworded(self, message: str) -> str:
        for path, name in self._names.items():
            message = message.replace(path, name)
        return message if self._columns is None else in_python(message, self._columns)

    def _copy_of(self, pipe: str, stop: threading.Event) -> str:
        path = self._new_path("input" if pipe == STDIN else Path(pipe).name, display_name(pipe))
        with (
            nullcontext(sys.stdin.buffer) if pipe == STDIN else Path(pipe).open("rb") as source,
            Path(path).open("wb") as copy,
        ):
            while not stop.is_set() and (block := source.read(_BLOCK)):
                copy.write(block)
        return path

    def _new_path(self, file_name: str, name: str) -> str:
        path = str(Path(self.stack.enter_context(TemporaryDirectory()), file_name))
        self._names[path] = name
        return path
