"""Read an input into memory, as a run would see it."""

from contextlib import ExitStack
from typing import Any, NamedTuple

import pyarrow as pa

from driftnest.api.assembly import Assembly
from driftnest.api.options import Options
from driftnest.errors import InputError
from driftnest.kernels.arrays import Floats
from driftnest.pipeline.batch import Batch, joined
from driftnest.table.completion import Completion, Session
from driftnest.table.encoding import Encoding

MAX_VALUES = 200_000_000


class Table(NamedTuple):
    rows: Floats
    times: Floats | None
    truth: pa.ChunkedArray | None
    encoding: Encoding
    options: Options
    notes: list[str]


def read_table(inputs: list[str], max_rows: int, **given: Any) -> Table:
    """``given`` holds arguments of `run`."""
    options = Options(inputs=inputs, stop_at_end=True, **given)
    batches = list[Batch]()
    n_rows = 0
    with ExitStack() as stack:
        assembly = Assembly(options, stack)
        built = assembly.build()
        assert built
        encoding = built[0].labeler.encoding
        label = built[0].outputs.label
        n_skipped = 0
        for delivery in built[1]:
            n_skipped += len(delivery.bad_rows)
            batch = delivery.batch
            if batch:
                batches.append(batch.cut(0, max_rows - n_rows))
                n_rows += len(batch)
            if min(n_rows, max_rows) * encoding.width > MAX_VALUES:
                raise InputError(
                    f"The rows must fit in memory, up to {MAX_VALUES:,} values. Lower --max-rows."
                )
            if n_rows > max_rows:
                assembly.notes[f"Only the first {max_rows:,} rows are used. See --max-rows."] = None
                break
    if not batches:
        raise InputError("The input has no good rows.")
    whole = joined(batches)
    notes = [*assembly.notes, *[f"Bad rows skipped: {n_skipped:,}."] * bool(n_skipped)]
    completion = Completion(encoding, whole.table, whole.times, may_learn=True)
    completion.apply(whole.rows, [Session(None, slice(None), {})])
    return Table(whole.rows, whole.times, whole.table[label] if label else None, encoding, options, notes)
