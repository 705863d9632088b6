"""A Spark session that stays on this machine. Run as a script, it is a streaming job that can be killed."""

import os
import sys
import time
from pathlib import Path

from pyspark.sql import SparkSession

from driftnest import ACSC
from driftnest.integrations.spark import cluster_by_key

SCHEMA = "router string, number long, x double, y double"
LOCAL_ENVIRONMENT = {
    "SPARK_LOCAL_IP": "127.0.0.1",
    "SPARK_LOCAL_HOSTNAME": "127.0.0.1",
    "PYSPARK_PYTHON": sys.executable,
    "JAVA_TOOL_OPTIONS": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC",  # Jobs this short repay no optimizing.
}
LOCAL_SETTINGS = {
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.driver.host": "127.0.0.1",
    "spark.ui.enabled": "false",
    "spark.ui.showConsoleProgress": "false",
    "spark.sql.shuffle.partitions": "2",
    "spark.log.level": "OFF",
}


def local_session(master="local[2]", **settings):
    os.environ.update(LOCAL_ENVIRONMENT)
    return SparkSession.builder.master(master).config(map=LOCAL_SETTINGS | settings).getOrCreate()


def stream_files(spark, folder, model, schema=SCHEMA, after=lambda labeled: labeled, **options):
    """Cluster the files in `in`, one in each micro-batch, into `out`."""
    rows = spark.readStream.schema(schema).option("maxFilesPerTrigger", 1).parquet(str(folder / "in"))
    labeled = cluster_by_key(rows, model, key="router", sequence="number", features=["x", "y"], **options)
    writer = after(labeled).writeStream.option("checkpointLocation", str(folder / "checkpoint"))
    writer.trigger(availableNow=True).start(str(folder / "out")).awaitTermination()


if __name__ == "__main__":
    folder, stall_at = Path(sys.argv[1]), int(sys.argv[2])

    def stall(batches):
        for batch in batches:
            yield batch
            if stall_at in batch["number"].to_pylist():
                (folder / "stalled").touch()
                time.sleep(60)

    stream_files(
        local_session(), folder, ACSC(), after=lambda labeled: labeled.mapInArrow(stall, labeled.schema)
    )
