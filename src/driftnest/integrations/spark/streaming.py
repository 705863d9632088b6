"""Keyed models in Spark's state store.

The state API speaks pandas, which would round long integers and turn NaN into null. So rows pass through
it in parcels: each holds one key's rows as Arrow bytes. That also leaves Spark few rows to shuffle.
"""

import re
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyspark
from pyspark.sql import DataFrame, types
from pyspark.sql import functions as sql

from driftnest.errors import InputError
from driftnest.integrations.spark.columns import WATERMARK
from driftnest.integrations.spark.executor import learner_for_key
from driftnest.integrations.spark.job import Job
from driftnest.storage.tables import table_bytes

_PARCELS = pa.schema({"key": pa.string(), "parcel": pa.binary(), "tick": pa.int64()})
_ROWS_IN_A_PARCEL = 10_000
# A tick is a millisecond to Spark.
_TICKS_WHILE_IDLE = 1000
_LAST_TICK = 2**47


def label_stream(rows: DataFrame, job: Job, schema: types.StructType, time: str | None) -> DataFrame:
    """Spark drops rows behind a watermark, so a parcel has no time. Rows of their own carry the ticks."""
    check_versions(pyspark.__version__, pa.__version__)
    watermarks = {field.name: field.metadata for field in rows.schema if WATERMARK in field.metadata}
    if job.max_idle and watermarks.keys() - {time}:
        raise InputError("With max_idle, a watermark must be on the time column, or be set after this call.")
    has_own_ticks = bool(job.max_idle and not watermarks)
    rate = _TICKS_WHILE_IDLE / job.max_idle if job.max_idle and has_own_ticks else 1000.0
    parcels = rows.mapInArrow(partial(_packed, rate * has_own_ticks), "key string, parcel binary, tick long")
    tick = sql.timestamp_millis("tick").alias("tick", metadata=next(iter(watermarks.values()), {}))
    parcels = parcels.select("key", "parcel", *[tick] * bool(job.max_idle))
    parcels = parcels.withWatermark("tick", "0 seconds") if has_own_ticks else parcels
    timeout = "EventTimeTimeout" if job.max_idle else "NoTimeout"
    labeled = parcels.groupBy("key").applyInPandasWithState(
        partial(_label_micro_batch, job, rate), "parcel binary", "model binary", "append", timeout
    )
    labeled = labeled.mapInArrow(_unpacked, schema)
    for name, metadata in watermarks.items():  # No watermark passes a stateful step by itself.
        labeled = labeled.withWatermark(name, f"{metadata[WATERMARK]} milliseconds")
    return labeled


def check_versions(spark: str, arrow: str) -> None:
    """A cluster brings its own Spark, which the declared versions do not govern."""
    version, arrow_version = (tuple(map(int, re.findall(r"\d+", each)[:3])) for each in (spark, arrow))
    if arrow_version >= (26,) and (version < (4, 0, 5) or (4, 1) <= version < (4, 1, 4)):
        raise InputError(
            f"Streaming fails on Spark {spark} with pyarrow {arrow}. Use Spark 4.0.5, 4.1.4 or later, "
            "or a pyarrow before 26."
        )


def _tick(time: float, rate: float) -> int:
    return int(np.clip(time * rate, 0, _LAST_TICK))


def _packed(rate: float, batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    for batch in filter(len, batches):
        keys = batch["key"].dictionary_encode(null_encoding="encode")
        numbers = keys.indices.to_numpy()
        names = keys.dictionary.to_pylist()
        table = pa.table(batch).take(numbers.argsort(kind="stable"))
        stops = np.bincount(numbers).cumsum()
        parcels = [
            table_bytes(table[start:stop]).tobytes() for start, stop in zip([0, *stops], stops, strict=False)
        ]
        yield pa.record_batch([names, parcels, [None] * len(names)], schema=_PARCELS)
        times = batch["time"].to_numpy(zero_copy_only=False) if rate else np.zeros(0)
        times = times[np.isfinite(times)]
        if len(times):  # The median, since one wrong time must expire no key.
            yield pa.record_batch([[None], [None], [_tick(np.median(times), rate)]], schema=_PARCELS)


def _unpacked(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    for batch in filter(len, batches):
        yield from _opened(batch["parcel"].to_pylist()).to_batches(_ROWS_IN_A_PARCEL)


def _opened(parcels: list[bytes]) -> pa.Table:
    return pa.concat_tables(pa.ipc.open_stream(parcel).read_all() for parcel in parcels).combine_chunks()


def _label_micro_batch(
    job: Job, rate: float, key: tuple[Any, ...], frames: Iterator[Any], state: Any
) -> Iterator[Any]:
    parcels = [parcel for frame in frames for parcel in frame["parcel"].dropna()]
    if not parcels and not state.hasTimedOut:
        return
    name = key[0] if isinstance(key[0], str) else None
    learner = learner_for_key(job, name, state.get[0] if state.exists else None)
    labeled = learner.label(job.in_order(_opened(parcels))) if parcels else pa.table({})
    if state.hasTimedOut:
        learner.expire()
    saved = learner.saved()
    if saved:
        state.update((saved,))
        if job.max_idle and (seen := learner.last_seen) is not None:
            due = _tick(seen + job.max_idle, rate) + 1
            state.setTimeoutTimestamp(max(due, state.getCurrentWatermarkMs() + 1))
    for start in range(0, len(labeled), _ROWS_IN_A_PARCEL):
        yield pd.DataFrame({"parcel": [table_bytes(labeled[start : start + _ROWS_IN_A_PARCEL]).tobytes()]})
