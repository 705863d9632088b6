"""The first rows of an input, from which its columns are planned."""

import itertools
import time
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import pyarrow as pa

from driftnest.io.formats.json_lines import widen
from driftnest.io.steps import Read, ReadStep
from driftnest.table.chunk import Chunk
from driftnest.table.columns import SAMPLE_ROWS, folded

_LIVE_SECONDS = 0.5
_BACKLOG_ROWS = 100
_LONG_FORM_ROWS = 100_000


class Patience(NamedTuple):
    """On a live input, sensors that speak one at a time take a while to be heard."""

    seconds: float = 0.0  # It applies unless rows are waiting at the start.
    names: tuple[str, ...] = ()  # The fields or sensors that must have come.
    sensors: str | None = None  # The column that names them.


def peek(steps: Iterator[ReadStep], patience: Patience | None) -> tuple[list[Chunk], Iterator[ReadStep]]:
    """Return the first chunks that have rows, and all steps again. Only a live input has a patience."""
    seen = list[Chunk]()
    n_rows = 0
    began = 0.0
    lacking = set(map(folded, patience.names if patience else ()))
    seconds = max(patience.seconds if patience else 0, _LIVE_SECONDS)
    for step in steps:
        if isinstance(step, Read) and (chunk := step.chunk) and len(chunk.table):
            seen.append(chunk)
            n_rows = n_rows + len(chunk.table)
            began = began or time.monotonic()
            if patience and lacking:  # A table has shown all its columns at once.
                may_grow = patience.sensors or chunk.objects is not None
                lacking = lacking - _names_in(chunk, patience.sensors) if may_grow else set()
        waited = time.monotonic() - (began or time.monotonic())
        seconds = _LIVE_SECONDS if n_rows >= _BACKLOG_ROWS and waited < _LIVE_SECONDS else seconds
        is_full = n_rows >= (_LONG_FORM_ROWS if patience and patience.sensors else SAMPLE_ROWS)
        if is_full or (patience and waited > seconds and not lacking):
            break
    return seen, itertools.chain(map(Read, seen), steps)


def sample_of(chunks: list[Chunk], n_rows: int | None = SAMPLE_ROWS) -> Chunk:
    alike = [chunk for chunk in chunks if chunk.table.schema == chunks[0].table.schema]
    sample = replace(alike[0], table=pa.concat_tables(chunk.table for chunk in alike)[:n_rows])
    if sample.objects is not None and len(alike[0].table) < len(sample.table):  # Later rows may add fields.
        sample.objects = pa.concat_arrays([chunk.objects for chunk in alike])[:n_rows]
        widen(sample, ())
    return sample


def _names_in(chunk: Chunk, sensors: str | None) -> set[str]:
    columns = {folded(name): name for name in chunk.table.column_names}
    if sensors and folded(sensors) in columns:
        return {folded(str(name)) for name in chunk.table[columns[folded(sensors)]].unique().to_pylist()}
    return {*columns, *(folded(name) for names in chunk.new_fields.values() for name in names)}
