"""Where a keyed query enters an executor."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from driftnest.integrations.spark.fleet_key import FleetKey
from driftnest.integrations.spark.job import Job
from driftnest.integrations.spark.key_learner import KeyLearner
from driftnest.integrations.spark.own_model import OwnModel


def learner_for_key(job: Job, key: str | None, saved: bytes | None = None) -> KeyLearner:
    if job.fleet:
        return FleetKey(job, key, saved)
    return OwnModel(job, key, saved)


def label_partition(job: Job, batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """Rows come sorted by key, so one model and one batch are all that is held."""
    learner = None
    for batch in filter(len, batches):
        table = pa.Table.from_batches([batch])
        keys = pc.run_end_encode(batch["key"])
        stops = keys.run_ends.to_numpy()
        parts = []
        for key, start, stop in zip(keys.values.to_pylist(), np.append(0, stops), stops, strict=False):
            if learner is None or learner.key != key:
                learner = learner_for_key(job, key)
            parts.append(learner.label(table[start:stop]))
        yield from pa.concat_tables(parts).combine_chunks().to_batches()
