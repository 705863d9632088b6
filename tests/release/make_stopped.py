"""Write work that was left half done, once for each format version: crashed runs, and a Spark query."""

import contextlib
import json
import shutil
import tempfile
from datetime import timedelta
from pathlib import Path

import numpy as np
import pandas as pd

import driftnest
from tests.release.make_saved import FORMAT_VERSION, SAVED

INPUTS = ["../first.csv", "../second.csv"]
_RUN = {"time": "at", "label": "place", "fill_missing": "previous", "weights": {"x": 2}}
RUNS = {
    "waiting": _RUN | {"algorithm": "cndenstream", "parameters": {"window_size": 100, "epsilon": 0.1}},
    "immediate": _RUN
    | {"parameters": {"window_size": 100, "max_micro_clusters": 20}, "labels": "immediate", "seed": 3},
    "keys": _RUN
    | {
        "algorithm": "acsc",
        "parameters": {"window_size": 100},
        "key": "site",
        "max_idle": timedelta(hours=1),
    },
}


class CrashError(Exception):
    pass


def crash(*_):
    raise CrashError


def run(name, **changes):
    paths = {"events": f"{name}.jsonl", "checkpoint": name, "report": "report.html", "checkpoint_every": 0}
    return driftnest.run(changes.pop("input", INPUTS), f"{name}.parquet", **RUNS[name] | paths | changes)


def results(name):
    events = map(json.loads, Path(f"{name}.jsonl").read_text().splitlines())
    return {
        "labels": pd.read_parquet(f"{name}.parquet")["cluster"].tolist(),
        "events": [[each["kind"], each["cluster"]] for each in events],
    }


def last_call(model):
    events = [
        [each.kind, each.cluster, each.row, each.profile and each.profile.center.tolist()]
        for each in model.events_
    ]
    return {"labels": model.labels_.tolist(), "events": events}


def annotated_model():
    """Users may keep their own values in `metadata_`."""
    model = driftnest.ACSC(1.0, window_size=10, scale=([0, 0], [1, 2])).fit([[0, 0], [9, 9]] * 20)
    model.metadata_.update(
        plain={1: (2.5, None), "far": np.inf}, wait=timedelta(hours=1), array=np.arange(3), seen=model.events_
    )
    return model


def spark_batch(spark, folder):
    """Run the next micro-batch of a query whose source needs no files, and return its rows."""
    from driftnest.integrations.spark import cluster_by_key

    rows = spark.readStream.format("rate-micro-batch").option("rowsPerBatch", 350).load()
    rows = rows.selectExpr("value % 2 AS site", "value", "value % 3 * 10 + sin(value) / 5 AS x")
    model, found = driftnest.ACSC(1.0, window_size=50), []
    labeled = cluster_by_key(rows, model, key="site", sequence="value", features=["x"])
    writer = labeled.writeStream.foreachBatch(lambda batch, _: found.extend(batch.collect()))
    writer.option("checkpointLocation", str(folder)).trigger(once=True).start().awaitTermination()
    return sorted([row.value, row.cluster, [each.kind for each in row.events]] for row in found)


@contextlib.contextmanager
def in_a_copy():
    with (
        tempfile.TemporaryDirectory() as copy,
        contextlib.chdir(shutil.copytree("..", Path(copy, "all")) / "stopped"),
    ):
        yield


def main():
    from tests.integrations.spark_session import local_session

    expected = {path.stem: last_call(driftnest.load(path)) for path in sorted(Path("..").glob("*.dn"))}
    annotated_model().save("annotated.dn")
    driftnest.DenStream(0.5, half_life=timedelta(minutes=5)).save("unfitted.dn")
    for name in RUNS:
        with contextlib.suppress(CrashError):
            run(name, input=INPUTS[:1], progress=crash)
        Path("report.html").unlink(missing_ok=True)
        Path(name, "lock").unlink(missing_ok=True)
        with in_a_copy():
            run(name)
            expected[f"{name} run"] = results(name)
    spark = local_session()
    spark_batch(spark, Path("spark").resolve())
    for checksum in Path("spark").rglob("*.crc"):
        checksum.unlink()
    with in_a_copy():
        expected["spark"] = spark_batch(spark, Path("spark").resolve())
    Path("expected.json").write_text(json.dumps(expected, separators=(",", ":")) + "\n")


if __name__ == "__main__":
    (folder := SAVED / str(FORMAT_VERSION) / "stopped").mkdir()
    with contextlib.chdir(folder):
        main()
