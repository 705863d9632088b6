"""A model for each key, over a streaming or a batch DataFrame."""

import os
from collections.abc import Sequence
from functools import partial
from typing import Any

from pyspark.sql import DataFrame
from pyspark.sql import functions as sql

from driftnest.errors import InputError
from driftnest.integrations.spark.columns import Columns
from driftnest.integrations.spark.executor import label_partition
from driftnest.integrations.spark.fleet_key import packed
from driftnest.integrations.spark.job import NO_SEQUENCE, Job
from driftnest.integrations.spark.results import LISTS, result_types
from driftnest.integrations.spark.streaming import label_stream
from driftnest.model.estimator import StreamClusterer
from driftnest.model.expiry import idle_limit
from driftnest.model.fleet.estimator import FleetClusterer
from driftnest.model.keyed.estimator import KeyedClusterer
from driftnest.pipeline.outputs.names import read_names


def cluster_by_key(
    frame: DataFrame,
    model: StreamClusterer | FleetClusterer,
    *,
    key: str,
    sequence: str,
    features: Sequence[str],
    time: str | None = None,
    on_bad_row: str = "error",
    max_idle: Any = None,
    alerts: bool = False,
    names: str | os.PathLike[str] | None = None,
) -> DataFrame:
    """Return the rows with `cluster`, `outlier_score`, `is_late` and `events`.

    They are those that `KeyedClusterer` gives for an array of the features.

    Parameters
    ----------
    frame : A streaming DataFrame, whose models live in Spark's state store, or a batch one.
    model : The estimator to copy for each key. Only its parameters are used. Or a `FleetClusterer`
        that has seen rows, which is applied to each key and learns nothing.
    sequence : A column of integers that rise within a key. A row whose number is not above the last one
        learned is late: it is labeled, but not learned.
    features : Columns of numbers, booleans, arrays of them, or ML vectors.
    time : A column of numbers or dates, by which old rows fade.
    on_bad_row : "error", or "skip" to let a row with a missing value pass with a null cluster.
    max_idle : A key expires when it has had no row for this long, in the unit of `time` or as a timedelta.
    alerts : Whether to add `alerts`, an array on the row that raised them.
    names : A file on the driver that names and mutes clusters, read once. It adds `cluster_name`.
    """
    if on_bad_row not in ("error", "skip"):
        raise InputError(f"on_bad_row must be error or skip; got {on_bad_row!r}.")
    if max_idle is not None and time is None:
        raise InputError("max_idle needs time, since Spark does not count the rows of all keys together.")
    columns = Columns(frame, features)
    fleet = None
    if isinstance(model, FleetClusterer):
        fleet = packed(model, columns.features, time is not None, max_idle)
        model = model.model
    keyed = KeyedClusterer(model, max_idle=max_idle)
    job = Job(
        template=keyed.model,
        features=columns.features,
        plain_features=columns.plain_features(),
        passed=columns.passed,
        is_timed=time is not None,
        skips_bad_rows=on_bad_row == "skip",
        max_idle=idle_limit(keyed.max_idle),
        has_alerts=alerts,
        notes=None if names is None else read_names(os.fspath(names), is_keyed=not fleet)[0],
        fleet=fleet,
    )
    rows = columns.frame.select(
        "*",
        columns.named(key)[0].cast("string").alias("key"),
        sql.coalesce(columns.sequence(sequence), sql.lit(NO_SEQUENCE)).alias("sequence"),
        *[columns.time(time)] * job.is_timed,
        *[columns.vector()] * (not job.plain_features),
    )
    added = result_types(job.has_alerts, job.notes is not None)
    if frame.isStreaming:
        labeled = label_stream(rows, job, columns.schema_with(added), time and columns.inner_name(time))
    else:
        ordered = rows.repartition("key").sortWithinPartitions("key", "sequence", *job.tie_breakers)
        labeled = ordered.mapInArrow(partial(label_partition, job), columns.schema_with(added))
    for name in added.keys() & LISTS.keys():
        parsed = sql.when(sql.isnull(name), sql.array().cast(LISTS[name]))
        labeled = labeled.withColumn(name, parsed.otherwise(sql.from_json(name, LISTS[name])))
    return columns.restored(labeled, list(added))
