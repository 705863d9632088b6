"""CSV and JSON Lines, to a file or to standard output."""

import contextlib
import errno
import os
import sys
import zlib
from pathlib import Path
from typing import IO, Any

from driftnest.atomic import sync
from driftnest.errors import InputError
from driftnest.io.outputs.json_text import json_lines
from driftnest.io.outputs.sink import Rows, Sink
from driftnest.table.cells.csv_text import csv_header, csv_rows, joined_bytes

STDOUT = "-"
_CHECKED_BYTES = 4096


class LineSink(Sink):
    is_text = True

    def __init__(self, path: str) -> None:
        self.path = path
        self.size = 0
        self._tail = b""
        self.can_rewind = path != STDOUT and (Path(path).is_file() or not Path(path).exists())
        self._file: IO[bytes] | None = None

    def append(self, data: bytes) -> None:
        if self._file is None:
            self._file = self._open()
        self._check()
        _write_all(self._file, data)
        self.size, self._tail = self.size + len(data), (self._tail + data[-_CHECKED_BYTES:])[-_CHECKED_BYTES:]

    def commit(self) -> Any:
        if self.can_rewind and self._file:
            self._check()
            sync(self._file.fileno())
        return {"size": self.size, "checksum": zlib.crc32(self._tail)} if self.can_rewind else None

    def resume(self, state: Any) -> None:
        if not state or not state["size"]:
            return
        if Path(self.path).is_file():
            with Path(self.path).open("rb") as file:
                file.seek(max(state["size"] - _CHECKED_BYTES, 0))
                self._tail = file.read(min(state["size"], _CHECKED_BYTES))
        if not self._tail or zlib.crc32(self._tail) != state["checksum"]:
            raise InputError(f"{self.path} is missing, or is not the file that the checkpoint wrote.")
        self.size = state["size"]

    def close(self) -> None:
        if self.size:
            self.append(b"")  # Takes back what an earlier run wrote after its last commit.

    def release(self) -> None:
        if self._file and self.path != STDOUT:
            with contextlib.suppress(OSError):  # A write that failed has already been reported.
                self._file.close()

    def _check(self) -> None:
        if self.can_rewind and self._file:
            own = os.fstat(self._file.fileno())
            is_there = Path(self.path).exists() and os.path.samestat(own, Path(self.path).stat())
            if not is_there or own.st_size < self.size:
                raise OSError(
                    f"{self.path} was moved, removed or cut short during the run. To rotate it, use --roll."
                )

    def _open(self) -> IO[bytes]:
        if self.path == STDOUT:
            return sys.stdout.buffer
        if self.size:
            os.truncate(self.path, self.size)
        return Path(self.path).open("ab" if self.size else "wb")


def _write_all(file: IO[bytes], data: bytes) -> None:
    """Unbuffered standard output may take only a part, and say nothing until the next write."""
    rest = memoryview(data)
    try:
        while rest:
            n_written = file.write(rest)
            if not n_written:
                raise BlockingIOError(errno.EAGAIN, "The output does not block, and is full")
            rest = rest[n_written:]
        file.flush()
    except OSError as error:
        if error.errno == errno.EINVAL and sys.platform == "win32":  # Its word for a closed pipe.
            raise BrokenPipeError from error
        raise


class CsvSink(LineSink):
    def __init__(self, path: str, guard_formulas: bool) -> None:
        super().__init__(path)
        self.guard_formulas = guard_formulas

    def write(self, rows: Rows) -> None:
        header = b"" if self.size else csv_header(rows.table.column_names, self.guard_formulas)
        self.append(header + csv_rows(rows.table, self.guard_formulas, rows.numerals))


class JsonSink(LineSink):
    takes_objects = True

    def write(self, rows: Rows) -> None:
        self.append(joined_bytes(json_lines(rows, "\n")))

    def write_records(self, lines: list[str], keys: list[str | None]) -> None:
        self.append("".join(f"{line}\n" for line in lines).encode(errors="backslashreplace"))
