"""Checksums of the rows read so far. They do not depend on how the rows were cut into chunks."""

import itertools
import zlib
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from driftnest.table.cells.csv_text import as_text, joined_bytes
from driftnest.table.cells.numbers import to_floats

Checksums = tuple[int, ...]


def extended(table: pa.Table, *sets: Checksums) -> list[Checksums]:
    parts = [part for column in table.columns for part in _parts(column.combine_chunks())]
    return [tuple(map(zlib.crc32, parts, itertools.chain(each, itertools.repeat(0)))) for each in sets]


def digest(checksums: Checksums) -> int:
    return zlib.crc32(np.array(checksums, "<u4").tobytes())


def row_hashes(table: pa.Table) -> bytes:
    """Return one byte for each row."""
    cells = [as_text(column.combine_chunks()) for column in table.columns]
    rows = pc.binary_join_element_wise(*cells, "\t", null_handling="replace").cast(pa.binary())
    return bytes(zlib.crc32(row) & 255 for row in rows.to_pylist())


def _parts(column: pa.Array) -> Iterator[bytes]:
    """Yield where the column is null, the lengths of its cells, and their bytes."""
    yield np.asarray(column.is_null()).tobytes()
    column, kind = column.drop_null(), column.type
    if pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind):
        yield np.asarray(pc.list_value_length(column), np.int64).tobytes()
        column = column.flatten()
    elif pa.types.is_integer(kind) or pa.types.is_floating(kind):
        yield b""
    else:
        column = as_text(column)
        yield np.asarray(pc.binary_length(column), np.int64).tobytes()
    is_number = pa.types.is_integer(column.type) or pa.types.is_floating(column.type)
    yield to_floats(column).tobytes() if is_number else joined_bytes(as_text(column))
