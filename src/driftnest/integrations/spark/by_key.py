"""A model for each key, over a streaming or a batch DataFrame."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame
from pyspark.sql import functions as sql

from driftnest.errors import InputError
from driftnest.integrations.spark.columns import Columns
from driftnest.integrations.spark.key_learner import EVENTS, NO_SEQUENCE, RESULTS, Job, KeyLearner
from driftnest.model.estimator import StreamClusterer
from driftnest.model.keyed import KeyedClusterer

_FIELDS = pa.schema({"sequence": pa.int64(), "time": pa.float64(), "vector": pa.list_(pa.float64())})
_JSON = {
    "timestampFormat": "yyyy-MM-dd'T'HH:mm:ss.SSSSSSXXXXX",
    "timestampNTZFormat": "yyyy-MM-dd'T'HH:mm:ss.SSSSSS",
    "ignoreNullFields": "false",
    "mode": "FAILFAST",
}


def cluster_by_key(
    frame: DataFrame,
    model: StreamClusterer,
    *,
    key: str,
    sequence: str,
    features: Sequence[str],
    time: str | None = None,
    on_bad_row: str = "error",
) -> DataFrame:
    """Return the rows with `cluster`, `outlier_score`, `is_late` and `events`, as `KeyedClusterer` would.

    Parameters
    ----------
    frame : A streaming DataFrame, whose models live in Spark's state store, or a batch one.
    model : The estimator to copy for each key. Only its parameters are used.
    sequence : A column of integers that rise within a key. A row whose number is not above the last one
        learned is late: it is labeled, but not learned.
    features : Columns of numbers, booleans, or arrays of them.
    time : A column of numbers or dates, by which old rows fade.
    on_bad_row : "error", or "skip" to let a row with a missing value pass with a null cluster.
    """
    if on_bad_row not in ("error", "skip"):
        raise InputError(f"on_bad_row must be error or skip; got {on_bad_row!r}.")
    columns = Columns(frame, features)
    job = Job(KeyedClusterer(model).model, columns.features, time is not None, on_bad_row == "skip")
    ours = (
        columns.named(key)[0].cast("string").alias("key"),
        sql.coalesce(columns.sequence(sequence), sql.lit(NO_SEQUENCE)).alias("sequence"),
        columns.time(time),
        columns.vector(),
    )
    if frame.isStreaming:
        # Spark's state API speaks pandas, which would round long integers and turn NaN into null.
        packed = columns.frame.select(*ours, sql.to_json(sql.struct(*columns.own), _JSON).alias("row"))
        labeled = packed.groupBy("key").applyInPandasWithState(
            partial(_label_micro_batch, job), f"row string, {RESULTS}", "model binary", "append", "NoTimeout"
        )
        labeled = labeled.withColumn("row", sql.from_json("row", columns.frame.schema, _JSON)).select(
            "row.*", "*"
        )
    else:
        ordered = (
            columns.frame.select("*", *ours)
            .repartition("key")
            .sortWithinPartitions("key", "sequence", "vector")
        )
        labeled = ordered.mapInArrow(
            partial(_label_partition, job, columns.own), f"{columns.frame.schema.toDDL()}, {RESULTS}"
        )
    labeled = labeled.withColumn("events", sql.from_json(sql.coalesce("events", sql.lit("[]")), EVENTS))
    return columns.restored(labeled, ["cluster", "outlier_score", "is_late", "events"])


def _label_micro_batch(job: Job, key: tuple[Any, ...], frames: Iterator[Any], state: Any) -> Iterator[Any]:
    """Spark gives a key's rows in no order, and in several frames."""
    rows = pd.concat(frames, ignore_index=True).sort_values("sequence", kind="stable")
    if rows["sequence"].duplicated().any():  # Every attempt at this batch must learn the same one.
        rows = rows.sort_values(["sequence", "row"])
    learner = KeyLearner(
        job, key[0] if isinstance(key[0], str) else None, state.get[0] if state.exists else None
    )
    results = learner.label(pa.Table.from_pandas(rows, _FIELDS, preserve_index=False))
    if saved := learner.saved():
        state.update((saved,))
    yield results.to_pandas(types_mapper={pa.int64(): pd.Int64Dtype()}.get).assign(row=rows["row"].to_numpy())


def _label_partition(job: Job, own: list[str], batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """Rows come sorted by key, so one model and one batch are all that is held."""
    learner = None
    for batch in filter(len, batches):
        table, keys = pa.Table.from_batches([batch]), pc.run_end_encode(batch["key"])
        stops, parts = keys.run_ends.to_numpy(), []
        for key, start, stop in zip(keys.values.to_pylist(), np.append(0, stops), stops, strict=False):
            if learner is None or learner.key != key:
                learner = KeyLearner(job, key)
            parts.append(learner.label(table[start:stop]))
        results = pa.concat_tables(parts).combine_chunks()
        yield from pa.table(
            [*table.select(own).columns, *results.columns], names=own + results.column_names
        ).to_batches()
