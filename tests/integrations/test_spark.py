import json
import os
import re
import shutil
import signal
import subprocess
import sys
from datetime import UTC, datetime
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyspark.ml.feature import VectorAssembler
from pyspark.sql import functions as sql

from driftnest import ACSC, AutoStream, CNDenStream, FleetClusterer, InputError, KeyedClusterer, datasets
from driftnest.integrations.spark import cluster_by_key, cluster_one_stream
from driftnest.integrations.spark.streaming import check_versions
from driftnest.model.single import SingleLearner
from tests.integrations.spark_session import (
    LOCAL_ENVIRONMENT,
    LOCAL_SETTINGS,
    SCHEMA,
    local_session,
    stream_files,
)
from tests.release.make_saved import SAVED
from tests.release.make_stopped import spark_batch
from tests.support import fleet_readings, needs_program, started, state_of, wait_for

pytestmark = [needs_program("java"), pytest.mark.xdist_group("spark")]
BY_KEY = {"key": "router", "sequence": "number", "features": ["x", "y"]}


@pytest.fixture(scope="module")
def spark():
    small_batches = {"spark.sql.execution.arrow.maxRecordsPerBatch": "700"}
    session = local_session(**small_batches, **{"spark.sql.session.timeZone": "America/New_York"})
    yield session
    session.stop()


def traffic(n_rows=15_000):
    rows = datasets.drifting_rbf(n_rows, change_every=n_rows // 8, noise=0.02).arrays()[0]
    routers = np.random.default_rng(0).choice(["a", "b", "c", "quiet"], n_rows, p=[0.5, 0.3, 0.199, 0.001])
    return pd.DataFrame(
        {"router": routers, "number": 7 + np.arange(n_rows), "x": rows[:, 0], "y": rows[:, 1]}
    )


def write_files(folder, tables):
    (folder / "in").mkdir(exist_ok=True)
    for number, table in enumerate(tables, len(list((folder / "in").iterdir()))):
        pq.write_table(table, path := folder / "in" / f"{number}.parquet")
        os.utime(path, (1e9 + number, 1e9 + number))  # Spark takes the oldest first.


def shuffled_parts(frame, size):
    for start in range(0, len(frame), size):
        yield pa.Table.from_pandas(
            frame[start : start + size].sample(frac=1, random_state=0), preserve_index=False
        )


def assert_like_one_process(labeled, frame, model, timestamps=None):
    found = labeled.orderBy("number").toArrow()
    rows = frame[["x", "y"]].to_numpy()
    keyed = KeyedClusterer(model).partial_fit(rows, frame.router, timestamps=timestamps)
    assert found["number"].to_pylist() == frame.number.tolist()
    np.testing.assert_array_equal(found["cluster"], keyed.labels_)
    np.testing.assert_array_equal(found["outlier_score"], keyed.outlier_scores_)
    events = [
        (row["router"], event["row"], event["kind"], event["cluster"], event["time"], event["size"])
        for row in found.to_pylist()
        for event in row["events"]
    ]
    expected = [
        (e.key, e.row, e.kind, e.cluster, e.time, e.profile and e.profile.weight) for e in keyed.events_
    ]
    assert sorted(events) == sorted(expected)
    assert len(events) > 5


@pytest.mark.parametrize("zone", [None, "UTC"])
def test_a_batch_gives_the_results_of_one_process(spark, zone):
    frame = traffic()
    frame["when.at"] = pd.to_datetime(
        1_762_060_000_000_000 + 1_250_000 * frame.number, unit="us", utc=bool(zone)
    )
    schema = f"{SCHEMA}, `when.at` timestamp{'' if zone else '_ntz'}"
    rows = spark.createDataFrame(next(shuffled_parts(frame, len(frame))), schema)
    model = CNDenStream() if zone else AutoStream()
    assert_like_one_process(
        cluster_by_key(rows, model, **BY_KEY, time="When.At"), frame, model, frame["when.at"]
    )


def test_a_stream_resumes_from_sparks_checkpoint_and_refuses_new_settings(spark, tmp_path):
    frame = traffic()
    for part in (frame[:6100], frame[6100:]):
        write_files(tmp_path, shuffled_parts(part, 5000))
        stream_files(spark, tmp_path, AutoStream())
    assert_like_one_process(spark.read.parquet(str(tmp_path / "out")), frame, AutoStream())
    write_files(tmp_path, shuffled_parts(frame[:5], 5))
    with pytest.raises(Exception, match="other settings: granularity"):
        stream_files(spark, tmp_path, AutoStream(granularity=2))


def test_late_and_bad_rows_pass_with_their_values_and_are_not_learned(spark, tmp_path):
    base = 2**60  # No float holds these numbers.
    first = {"router": ["a"] * 40, "number": base + np.arange(40), "x": [0.0] * 40, "y": [0.0] * 40}
    second = {
        "router": ["a", "a", "a", "a", None, "a"],
        "number": [base + 5, base + 40, base + 40, base + 41, base + 42, None],
        "x": [0.0, 0.0, 0.0, np.nan, 0.0, 0.0],
        "y": [0.0, 0.0, 0.0, None, 0.0, 0.0],
        "cluster": [base + 1, None, None, 3, 4, 5],
        "when": [datetime(2025, 11, 2, hour, 30, 0, 123_456, UTC) for hour in (5, 6, 6, 7, 8, 9)],
        "price": [Decimal("12345678901234567.89")] * 6,
    }
    write_files(tmp_path, map(pa.table, (first, second)))
    schema = f"{SCHEMA}, cluster long, when timestamp, price decimal(19, 2)"
    with pytest.raises(Exception, match=r"is missing.* use on_bad_row='skip'"):
        stream_files(spark, tmp_path, ACSC(1.0), schema)
    stream_files(spark, tmp_path, ACSC(1.0), schema, on_bad_row="skip")
    found = spark.read.parquet(str(tmp_path / "out")).where("price > 0").orderBy("when", "is_late").toArrow()
    assert found["is_late"].to_pylist() == [True, False, True, False, False, False]
    assert found["cluster_2"].to_pylist() == [0, 0, 0, None, None, None]
    assert str(found.select(list(second)).to_pydict()) == str(pa.table(second).to_pydict())


def test_a_driver_killed_in_mid_batch_loses_and_doubles_no_row(spark, tmp_path):
    frame = traffic()
    write_files(tmp_path, shuffled_parts(frame, 5000))
    job = sys.executable, Path(__file__).with_name("spark_session.py"), tmp_path, 7500
    with started(*job, start_new_session=True, stderr=subprocess.DEVNULL) as driver:
        try:
            wait_for(lambda: (tmp_path / "stalled").exists() or driver.poll() is not None, 240)
        finally:
            os.killpg(driver.pid, signal.SIGKILL)
    assert spark.read.parquet(str(tmp_path / "out")).count() == 5000
    stream_files(spark, tmp_path, ACSC())
    assert_like_one_process(spark.read.parquet(str(tmp_path / "out")), frame, ACSC())


@pytest.mark.parametrize("n_rows", [300, 1500, 3000, 120_450])
def test_one_large_stream_gives_the_results_of_one_process(spark, tmp_path, n_rows):
    frame, settings = traffic(n_rows), {"epsilon": 0.05, "scale": (0, [1, 2])}
    write_files(tmp_path, shuffled_parts(frame, 70_000))
    result = cluster_one_stream(
        spark.read.parquet(str(tmp_path / "in")), ACSC(**settings), sequence="number", features=["x", "y"]
    )
    alone = ACSC(**settings).partial_fit(frame[["x", "y"]])
    labels, events = alone.labels_[: n_rows // 1000 * 1000], alone.events_
    labels, events = np.append(labels, alone.flush().labels_), events + alone.events_
    found = result.rows.orderBy("number").toArrow()
    np.testing.assert_array_equal(found["cluster"], labels)
    (learner := SingleLearner(ACSC(**settings))).begin(("x", "y"), 2, timed=False)
    scores = learner.feed(np.ascontiguousarray(frame[["x", "y"]])).scores
    np.testing.assert_array_equal(
        found["outlier_score"][: n_rows // 1000 * 1000], scores[: n_rows // 1000 * 1000]
    )
    assert result.events == events
    for each in result.model, alone:  # The driver never sees most rows.
        each.stream_.catalog.examples = {}
    assert state_of(result.model) == state_of(alone)


def test_one_large_stream_refuses_what_would_give_other_results(spark):
    def attempt(number, model=ACSC(1.0, 10), x="id"):  # noqa: B008
        rows = spark.range(100).selectExpr(f"{number} as number", f"{x} as x")
        return cluster_one_stream(rows, model, sequence="number", features="x")

    with pytest.raises(InputError, match="a number for epsilon"):
        attempt("id", ACSC())
    with pytest.raises(InputError, match="must hold integers"):
        attempt("id / 2")
    with pytest.raises(InputError, match="100 rows run from 0 to 198"):
        attempt("2 * id")
    with pytest.raises(Exception, match="a gap or a repeat"):
        attempt("if(id = 50, 51, id)")
    with pytest.raises(Exception, match="Sequence 50, feature 'x': the value is missing"):
        attempt("id", x="if(id = 50, null, id)")


def test_the_job_in_the_manual_runs_under_spark_submit(tmp_path):
    manual = (Path(__file__).parents[2] / "docs" / "scaling.md").read_text(encoding="utf-8")
    (tmp_path / "job.py").write_text(re.search(r"(?s)```py\n(.*?)```", manual)[1])
    (tmp_path / "flows").mkdir()
    traffic(3000)[["router", "number", "x", "y"]].to_parquet(tmp_path / "flows" / "0.parquet")
    settings = [word for pair in LOCAL_SETTINGS.items() for word in ("--conf", "=".join(pair))]
    program = [Path(sys.executable).with_name("spark-submit"), "--master", "local[2]", *settings, "job.py"]
    environment = os.environ | LOCAL_ENVIRONMENT | {"PYSPARK_DRIVER_PYTHON": sys.executable}
    subprocess.run(program, cwd=tmp_path, env=environment, check=True, timeout=240)
    labels = pd.read_parquet(tmp_path / "labeled")["cluster"]
    assert (len(labels), (labels >= 0).mean() > 0.8) == (3000, True)


@pytest.mark.parametrize("folder", sorted(SAVED.glob("*/stopped")), ids=lambda folder: folder.parent.name)
def test_the_state_of_an_earlier_release_goes_on(spark, folder, tmp_path):
    found = spark_batch(spark, shutil.copytree(folder / "spark", tmp_path / "state"))
    assert found == json.loads((folder / "expected.json").read_text())["spark"]


def test_ml_vectors_are_features_and_pass_through_with_maps_and_a_watermark(spark, tmp_path):
    frame = traffic(3000)
    write_files(tmp_path, shuffled_parts(frame, 3000))

    def labeled(rows):
        rows = rows.selectExpr("*", "map(number, x) as seen", "timestamp_seconds(number) as at")
        rows = VectorAssembler(inputCols=["x", "y"], outputCol="both").transform(rows)
        return cluster_by_key(rows.withWatermark("at", "1 minute"), ACSC(), **BY_KEY | {"features": "both"})

    batch = labeled(spark.read.parquet(str(tmp_path / "in")))
    stream = labeled(spark.readStream.schema(SCHEMA).parquet(str(tmp_path / "in")))
    counted = stream.groupBy(sql.window("at", "10 minutes")).agg(
        sql.min_by(sql.struct("*"), "number").alias("first")
    )
    writer = counted.select("first.*").writeStream.option("checkpointLocation", str(tmp_path / "checkpoint"))
    writer.trigger(availableNow=True).start(str(tmp_path / "out")).awaitTermination()
    firsts = spark.read.parquet(str(tmp_path / "out")).orderBy("number").collect()
    assert [row.number for row in firsts] == [7, 600, 1200, 1800]  # The watermark has closed these windows.
    assert firsts == batch.where("number in (7, 600, 1200, 1800)").orderBy("number").collect()
    assert (firsts[0].both.toArray().tolist(), firsts[0].seen) == ([frame.x[0], frame.y[0]], {7: frame.x[0]})
    expected = KeyedClusterer(ACSC()).partial_fit(frame[["x", "y"]], frame.router).labels_
    assert [row.cluster for row in firsts] == [expected[row.number - 7] for row in firsts]


def test_idle_keys_leave_the_state_store_and_alerts_and_names_come_on_request(spark, tmp_path):
    rows = datasets.machine(4000).arrays()[0][:, :2]
    routers = ["a"] * 2200 + ["b"] * 4000 + ["a"] * 600 + ["b"]
    rows = np.concatenate([rows[:2200], rows, rows[:601]])
    frame = pd.DataFrame({"router": routers, "number": np.arange(6801), "x": rows[:, 0], "y": rows[:, 1]})
    (names := tmp_path / "names.csv").write_text("key,cluster,name\nb,0,steady\n")
    options = {"time": "number", "max_idle": 500, "alerts": True, "names": names}
    write_files(tmp_path, shuffled_parts(frame[:6200], 3100))
    stream_files(spark, tmp_path, AutoStream(), **options)
    state = spark.read.format("statestore").load(str(tmp_path / "checkpoint")).collect()
    assert {row.key.key: len(row.value.groupState.model) < 500 for row in state} == {"a": True, "b": False}
    write_files(tmp_path, shuffled_parts(frame[6200:], 601))
    stream_files(spark, tmp_path, AutoStream(), **options)
    found = spark.read.parquet(str(tmp_path / "out")).orderBy("number").collect()
    keyed = KeyedClusterer(AutoStream(alerts=True), max_idle=500).partial_fit(
        rows, routers, timestamps=frame.number
    )
    assert [row.cluster for row in found] == keyed.labels_.tolist()
    assert [alert.id for row in found for alert in row.alerts] == [alert.id for alert in keyed.alerts_] != []
    assert {(row.router, row.cluster) for row in found if row.cluster_name == "steady"} >= {("b", 0)}
    assert {event.kind for event in found[6200].events} == {"death"}


def test_a_pair_of_versions_that_cannot_stream_is_named():
    for pair in ("4.0.5", "27.0.0"), ("4.1.0", "25.0.1"), ("4.2.0.dev1", "27.0.0"):
        check_versions(*pair)
    with pytest.raises(InputError, match=r"Spark 4\.1\.3 with pyarrow 26"):
        check_versions("4.1.3", "26.0.0")


@pytest.mark.parametrize("is_streaming", [False, True])
def test_a_saved_fleet_is_applied_to_each_key(spark, tmp_path, is_streaming):
    past, features = fleet_readings(6, 900), ["heat", "load", "flow"]
    fleet = FleetClusterer(AutoStream(alerts=True)).partial_fit(past[features], past.machine)
    (tmp_path / "names.csv").write_text(f"cluster,name\n{fleet.alerts_[0].cluster},dry pump\n")
    new = fleet_readings(8, 400, faulty=(7,), seed=1).drop(columns="time").reset_index()
    changes = new.groupby("machine")[features].median() - past.groupby("machine")[features].median()
    new[features] -= changes.fillna(0).loc[new.machine].to_numpy()  # A known machine keeps its levels.
    write_files(tmp_path, shuffled_parts(new, 1250))
    frame = spark.read.parquet(str(tmp_path / "in"))
    if is_streaming:
        frame = (
            spark.readStream.schema(frame.schema)
            .option("maxFilesPerTrigger", 1)
            .parquet(str(tmp_path / "in"))
        )
    options = {"key": "machine", "sequence": "index", "alerts": True, "names": tmp_path / "names.csv"}
    with pytest.raises(InputError, match="in that order"):
        cluster_by_key(frame, fleet, features=features[::-1], **options)
    labeled = cluster_by_key(frame, fleet, features=features, **options)
    if is_streaming:
        query = labeled.writeStream.option("checkpointLocation", str(tmp_path / "state"))
        query.trigger(availableNow=True).start(str(tmp_path / "out")).awaitTermination()
        labeled = spark.read.parquet(str(tmp_path / "out"))
    found = labeled.orderBy("index").toArrow()
    assert np.mean((np.array(found["cluster_name"]) == "dry pump") == new.is_faulty) > 0.99
    told = [
        (row["machine"], each["kind"], each["name"]) for row in found.to_pylist() for each in row["alerts"]
    ]
    assert told == [("m7", "back", "dry pump"), ("m7", "over", "dry pump")]
