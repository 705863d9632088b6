"""Rows on their way through the pipeline."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from driftnest.kernels.arrays import Floats, Ints
from driftnest.model.events import Event


@dataclass
class Batch:
    table: pa.Table  # The input's columns, as they will be written.
    rows: Floats
    positions: Ints  # Where each row stood in the input, from 0. Skipped rows leave gaps.
    times: Floats | None = None

    def __len__(self) -> int:
        return len(self.rows)

    def cut(self, start: int, stop: int | None = None) -> "Batch":
        part = slice(start, stop)
        return Batch(
            self.table[part],
            self.rows[part],
            self.positions[part],
            None if self.times is None else self.times[part],
        )

    def joined(self, later: "Batch") -> "Batch":
        return Batch(
            pa.concat_tables([self.table, later.table]),
            np.concatenate([self.rows, later.rows]),
            np.concatenate([self.positions, later.positions]),
            None if self.times is None or later.times is None else np.concatenate([self.times, later.times]),
        )


@dataclass
class Labeled:
    batch: Batch
    labels: Ints
    scores: Floats
    events: list[Event]
