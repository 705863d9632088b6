"""Spark with two executor processes of one core each, from Parquet to Parquet, on 10 features."""

import os
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pyspark

from benchmarks.data import print_table
from driftnest import ACSC, AutoStream, KeyedClusterer, datasets
from driftnest.integrations.spark import cluster_by_key, cluster_one_stream
from tests.integrations.spark_session import local_session

N_ROWS, N_KEYS, N_FILES, N_CORES = 2_000_000, 20, 4, 2
FEATURES = [f"x{number}" for number in range(10)]
BY_KEY = {"key": "key", "sequence": "number", "features": FEATURES}


def write_input(folder):
    rows = datasets.drifting_rbf(N_ROWS, n_features=10, changes=()).arrays()[0]
    keys = np.random.default_rng(0).integers(N_KEYS, size=N_ROWS)
    table = pa.table(dict(zip(FEATURES, rows.T, strict=True)) | {"key": keys, "number": np.arange(N_ROWS)})
    folder.mkdir()
    for number in range(N_FILES):
        pq.write_table(
            table.slice(number * N_ROWS // N_FILES, N_ROWS // N_FILES), folder / f"{number}.parquet"
        )
    return rows, keys


def cases(spark, source, rows, keys):
    """Yield a name, the job on Spark, and the same job in this process."""
    frame = spark.read.parquet(source)

    def stream(model, target):
        files = spark.readStream.schema(frame.schema).option("maxFilesPerTrigger", 1).parquet(source)
        writer = cluster_by_key(files, model, **BY_KEY).writeStream.trigger(availableNow=True)
        writer.option("checkpointLocation", f"{target}-state").start(target).awaitTermination()

    def batch(model, target):
        cluster_by_key(frame, model, **BY_KEY).write.parquet(target)

    def one_stream(model, target):
        cluster_one_stream(frame, model, sequence="number", features=FEATURES).rows.write.parquet(target)

    def keyed(model):
        return KeyedClusterer(model).partial_fit(rows, keys).labels_

    yield "by key, batch, ACSC", ACSC(0.5), batch, keyed
    yield "by key, batch, AutoStream", AutoStream(), batch, keyed
    yield "by key, streaming, ACSC", ACSC(0.5), stream, keyed
    yield "by key, streaming, AutoStream", AutoStream(), stream, keyed
    yield "one stream, ACSC", ACSC(0.5), one_stream, lambda model: model.partial_fit(rows).labels_


def measure(name, model, on_spark, alone, target):
    seconds = []
    for attempt in range(2):  # The first also warms the JVM and the workers.
        began = time.perf_counter()
        on_spark(model, f"{target}-{attempt}")
        seconds.append(time.perf_counter() - began)
    began = time.perf_counter()
    labels = alone(model)
    own_rate = N_ROWS / (time.perf_counter() - began)
    found = pq.read_table(f"{target}-1", columns=["number", "cluster"]).sort_by("number")["cluster"]
    rate = N_ROWS / min(seconds) / N_CORES
    return name, f"{rate:,.0f}", f"{rate / own_rate:.3f}x", "yes" if np.array_equal(found, labels) else "NO"


def main(folder):
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as place:
        # A local cluster starts its executors from these.
        os.environ.update(SPARK_HOME=str(Path(pyspark.__file__).parent), SPARK_SCALA_VERSION="2.13")
        settings = {"spark.executor.memory": "1g", "spark.sql.shuffle.partitions": "4"}
        rows, keys = write_input(Path(place, "in"))
        spark = local_session(f"local-cluster[{N_CORES},1,1024]", **settings)
        try:
            listed = enumerate(cases(spark, f"{place}/in", rows, keys))
            print_table(
                ("job", "rows/s for each core", "over one process, in memory", "same labels"),
                (measure(*case, f"{place}/{number}") for number, case in listed),
            )
        finally:
            spark.stop()
