"""Formats that carry their own types."""

from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from driftnest.errors import InputError
from driftnest.io.read_options import ReadOptions
from driftnest.io.text import display_name, open_binary
from driftnest.table.cells.plain_types import plain
from driftnest.table.chunk import Chunk, clean_names

_VALUES_PER_CHUNK = 1_000_000


def read_parquet(path: str, options: ReadOptions) -> Iterator[Chunk]:
    """Spark's INT96 dates would overflow in nanoseconds, which reach only from 1677 to 2262."""
    with pq.ParquetFile(
        path, buffer_size=1 << 16, pre_buffer=False, coerce_int96_timestamp_unit="us"
    ) as file:
        first = file.metadata.row_group(0) if file.metadata.num_row_groups else None
        n_values = sum(first.column(index).num_values for index in range(first.num_columns)) if first else 0
        per_row = n_values // first.num_rows if first and first.num_rows else 1
        batches = file.iter_batches(max(100, _VALUES_PER_CHUNK // max(per_row, 10)), use_threads=False)
        yield from _chunks(batches, path)


def read_arrow(path: str, options: ReadOptions) -> Iterator[Chunk]:
    """Read Arrow's file format, which is also Feather, or its stream format."""
    with open_binary(path) as file:
        if file.peek(6)[:6] == b"ARROW1" and file.seekable():
            reader = pa.ipc.open_file(file)
            batches = map(reader.get_batch, range(reader.num_record_batches))
        else:
            batches = pa.ipc.open_stream(file)
        pieces = (piece for batch in batches for piece in _pieces(batch))
        yield from _chunks(pieces, display_name(path))


def read_npy(path: str, options: ReadOptions) -> Iterator[Chunk]:
    try:
        shape = np.lib.format.open_memmap(path, "r").shape
        if len(shape) not in (1, 2):
            raise ValueError(f"its shape is {shape}, not rows by columns")
    except ValueError as error:
        raise InputError(f"{path} cannot be read as npy: {error}") from error

    def batch(start: int) -> pa.RecordBatch:
        rows = np.lib.format.open_memmap(path, "r")[start : start + step]  # A new map holds no old pages.
        rows = rows.astype(rows.dtype.newbyteorder("="))
        if rows.dtype.names and rows.ndim == 1:
            return pa.record_batch({name: _array(rows[name]) for name in rows.dtype.names})
        columns = [_array(column) for column in rows.reshape(len(rows), -1).T]
        return pa.record_batch(columns, names=[""] * len(columns))

    step = max(100, _VALUES_PER_CHUNK // max(*shape[1:], 10, 1))
    return _chunks(map(batch, range(0, shape[0], step)), path)


def _array(values: np.ndarray) -> pa.Array:
    return pa.array(values.copy() if values.ndim == 1 else values.tolist())


def _pieces(batch: pa.RecordBatch) -> Iterator[pa.RecordBatch]:
    step = max(100, 8 * _VALUES_PER_CHUNK * len(batch) // max(batch.nbytes, 80 * len(batch), 1))
    return (batch.slice(start, step) for start in range(0, len(batch), step))


def _chunks(batches: Iterable[pa.RecordBatch], source: str) -> Iterator[Chunk]:
    n_rows = 0
    for batch in batches:
        table = pa.table(list(map(plain, batch.columns)), names=clean_names(batch.schema.names, source))
        yield Chunk(table, source, n_rows, typed=frozenset(table.column_names))
        n_rows += len(batch)
