"""Formats that carry their own types."""

from collections.abc import Iterable, Iterator

import pyarrow as pa
import pyarrow.parquet as pq

from driftnest.io.chunk import Chunk, ReadOptions, clean_names

_VALUES_PER_CHUNK = 1_000_000


def read_parquet(path: str, options: ReadOptions) -> Iterator[Chunk]:
    with pq.ParquetFile(path, buffer_size=1 << 16, pre_buffer=False) as file:
        first = file.metadata.row_group(0) if file.metadata.num_row_groups else None
        n_values = sum(first.column(index).num_values for index in range(first.num_columns)) if first else 0
        per_row = n_values // first.num_rows if first and first.num_rows else 1
        batches = file.iter_batches(max(100, _VALUES_PER_CHUNK // max(per_row, 10)), use_threads=False)
        yield from _chunks(batches, path)


def _chunks(batches: Iterable[pa.RecordBatch], source: str) -> Iterator[Chunk]:
    n_rows = 0
    for batch in batches:
        table = pa.table(batch.columns, names=clean_names(batch.schema.names, source))
        yield Chunk(table, source, n_rows)
        n_rows += len(batch)
