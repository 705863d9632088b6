"""Parquet, written as parts and joined at the end. A part ends at a commit, or at a change of type."""

import contextlib
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import pyarrow as pa
import pyarrow.parquet as pq

from driftnest.atomic import atomic_write, replace, sync
from driftnest.errors import InputError
from driftnest.io.outputs.sink import Rows, Sink
from driftnest.table.cells.widening import widened, widest_schema

_GROUP_BYTES = 8_000_000


class _Writer:
    """Gathers small tables into row groups of a useful size."""

    def __init__(self, file: IO[bytes] | Path, schema: pa.Schema) -> None:
        # Trying a dictionary for every float takes most of the time of writing it.
        repeated = [field.name for field in schema if not pa.types.is_floating(field.type)]
        self.schema = schema
        self._writer = pq.ParquetWriter(file, schema, use_dictionary=repeated)
        self._held: list[pa.Table] = []
        self._n_bytes = 0

    def write(self, table: pa.Table) -> None:
        self._held.append(table)
        self._n_bytes += table.nbytes + 1000 * table.num_columns
        if self._n_bytes >= _GROUP_BYTES:
            self._flush()

    def close(self) -> None:
        self._flush()
        self._writer.close()

    def _flush(self) -> None:
        if self._held:
            self._writer.write_table(pa.concat_tables(self._held))
        self._held = []
        self._n_bytes = 0


class _TooNarrowError(Exception):
    """A part holds a value that the joined schema cannot."""


class ParquetSink(Sink):
    """A part counts only once a commit names it, so one that a crash cut short is written again."""

    can_rewind = True

    def __init__(self, path: str, folder: Path | None) -> None:
        """``folder`` keeps the parts from one run to the next."""
        self.path = Path(path)
        self._is_lasting = folder is not None
        self._folder = folder
        self._n_joined = self._first_part = self._next_part = 0  # Rows in the output, then numbers of parts.
        self._writer: _Writer | None = None

    def write(self, rows: Rows) -> None:
        if self._writer and self._writer.schema != rows.table.schema:
            self._end_part()
        if not self._writer:
            self._folder = self._folder or Path(tempfile.mkdtemp(".parts", ".", self.path.resolve().parent))
            self._folder.mkdir(exist_ok=True)
            self._writer = _Writer(self._part(self._next_part), rows.table.schema)
        self._writer.write(rows.table)

    def commit(self) -> Any:
        self._end_part()
        return {"joined": self._n_joined, "parts": [self._first_part, self._next_part]}

    def resume(self, state: Any) -> None:
        self._n_joined = state["joined"]
        self._first_part, self._next_part = state["parts"]
        for path, n_rows in self._sources():
            try:
                if pq.read_metadata(path).num_rows < (n_rows or 0):
                    raise OSError
            except (OSError, pa.ArrowInvalid):
                raise InputError(
                    f"{path} is missing, or is not the file that the checkpoint wrote."
                ) from None

    def close(self) -> None:
        self._end_part()
        sources = self._sources()
        if self._first_part == self._next_part:
            return
        if len(sources) == 1 and not self._is_lasting:
            replace(sources[0][0], self.path.resolve())
        else:
            self._n_joined = self._join(sources, widest_schema({pq.read_schema(path) for path, _ in sources}))
        self._first_part = self._next_part

    def release(self) -> None:
        if self._folder and not self._is_lasting:
            shutil.rmtree(self._folder, ignore_errors=True)

    def _part(self, number: int) -> Path:
        assert self._folder
        return self._folder / f"{number:08}.parquet"

    def _end_part(self) -> None:
        if self._writer:
            self._writer.close()
            if self._is_lasting:
                with self._part(self._next_part).open("r+b") as file:
                    sync(file.fileno())
            self._next_part = self._next_part + 1
            self._writer = None

    def _sources(self) -> list[tuple[Path, int | None]]:
        parts = [(self._part(number), None) for number in range(self._first_part, self._next_part)]
        return [(self.path, self._n_joined), *parts] if self._n_joined else [*parts]

    def _join(self, sources: list[tuple[Path, int | None]], schema: pa.Schema) -> int:
        n_rows = 0
        try:
            with atomic_write(self.path) as file, contextlib.closing(_Writer(file, schema)) as writer:
                for table in (widened(table, schema) for source in sources for table in _tables(*source)):
                    if table.schema != schema:
                        raise _TooNarrowError(table.schema)
                    writer.write(table)
                    n_rows += len(table)
        except _TooNarrowError as error:
            return self._join(sources, error.args[0])
        return n_rows


def _tables(path: Path, n_rows: int | None) -> Iterator[pa.Table]:
    with pq.ParquetFile(path) as file:
        left = file.metadata.num_rows if n_rows is None else n_rows
        for group in range(file.num_row_groups):
            if left > 0:
                yield (table := file.read_row_group(group, use_threads=False)[:left])
                left -= len(table)
