"""From chunks of input to batches of checked features."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from driftnest.errors import InputError, RowError
from driftnest.io.chunk import Chunk
from driftnest.model.geometry import METRICS
from driftnest.pipeline.batch import Batch
from driftnest.pipeline.columns import SAMPLE_ROWS, find_column
from driftnest.pipeline.features import Encoding, Parsed


def peek(chunks: Iterator[Chunk], is_live: bool) -> tuple[pa.Table, str, Iterator[Chunk]]:
    """Return the first rows, the name of their input, and all the chunks again."""
    seen: list[Chunk] = []
    tables: list[pa.Table] = []
    for chunk in chunks:
        if len(chunk.table):
            seen.append(chunk)
            if chunk.table.schema != seen[0].table.schema:
                break
            tables.append(chunk.table)
            if is_live or sum(map(len, tables)) >= SAMPLE_ROWS:
                break
    if not seen:
        raise InputError("The input has no rows.")
    return pa.concat_tables(tables)[:SAMPLE_ROWS], seen[0].source, itertools.chain(seen, chunks)


@dataclass
class Intake:
    encoding: Encoding
    names: list[str]  # The input's columns, in the order of the output.
    metric: str
    keeps_numerals: bool  # Whether numbers that came as text go out as text.
    may_add_categories: bool
    n_read: int = 0
    notes: dict[str, None] = field(default_factory=dict)
    numerals: frozenset[str] = frozenset()
    schema: pa.Schema | None = None

    def batches(self, chunks: Iterator[Chunk]) -> Iterator[Batch]:
        """Yield every good row. At a bad one, yield the rows before it and then raise."""
        for chunk in chunks:
            self.notes |= dict.fromkeys(chunk.notes)
            if not len(chunk.table):
                continue
            chunk.table = self._aligned(chunk)
            parsed = self.encoding.parse(chunk)
            self._check_geometry(parsed)
            table = self._passed_through(chunk, parsed)
            positions = self.n_read + np.arange(len(table))
            self.n_read += len(table)
            first_bad = min(parsed.problems, default=None)
            kept = None if first_bad is None else np.arange(len(table)) < first_bad
            rows = self.encoding.encode(chunk, parsed, kept, self.may_add_categories)
            times = None if parsed.times is None else parsed.times[:first_bad]
            yield Batch(table[:first_bad], rows, positions[:first_bad], times)
            if first_bad is None:
                continue
            column, reason = parsed.problems[first_bad]
            raise InputError(
                f"{chunk.locate(first_bad)}{f', column {column!r}' if column else ''}: {reason}."
            )

    def _aligned(self, chunk: Chunk) -> pa.Table:
        """Give a later input the column names and order of the first."""
        names = chunk.table.column_names
        if names == self.names:
            return chunk.table
        found = [find_column(name, names, chunk.source) for name in self.names]
        if extra := [name for name in names if name not in found]:
            raise InputError(f"{chunk.source} has a column {extra[0]!r} that the first input lacks.")
        return chunk.table.select(found).rename_columns(self.names)

    def _check_geometry(self, parsed: Parsed) -> None:
        if self.metric != "haversine":
            return None
        rows, start = np.column_stack(list(parsed.values.values())), 0
        while True:
            try:
                return METRICS[self.metric].check(rows[start:], tuple(self.encoding.feature_names()))
            except RowError as error:
                start += error.row + 1
                parsed.problems.setdefault(start - 1, (str(error.column), error.problem.rstrip(".")))

    def _passed_through(self, chunk: Chunk, parsed: Parsed) -> pa.Table:
        columns = dict(zip(self.names, chunk.table.columns, strict=True))
        own_names = {name: find_column(name, self.names, chunk.source) for name in parsed.numerals}
        for name, numerals in parsed.numerals.items():
            columns[own_names[name]] = numerals if self.keeps_numerals else parsed.values[name]
        table = pa.table(columns)
        if self.schema is None:
            self.schema, self.numerals = table.schema, frozenset(own_names.values())
        try:
            return table if table.schema == self.schema else table.cast(self.schema)
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
            raise InputError(
                f"{chunk.source} has a column whose type differs from the first input's: {error}"
            ) from None
