"""What programs read from a run. A JSON field or a metric may be added; all else here must stay as it is."""

import json
import sys
import typing
import urllib.request
import uuid
from pathlib import Path
from subprocess import PIPE

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
from prometheus_client.parser import text_string_to_metric_families

import driftnest
from tests.support import DRIFTNEST, blobs, command, free_port, needs_program, started, wait_for

NUMBER, NULL = int | float, type(None)
KINDS = {"birth", "death", "merge", "split", "return"}
INPUT = {"site": str, "when": str, "x": NUMBER, "y": NUMBER}
ROW = INPUT | {"cluster": int, "outlier_score": NUMBER}
POINT = {"x": NUMBER, "y": NUMBER}
CONTRAST = {"feature": str, "value": NUMBER, "elsewhere": NUMBER, "strength": NUMBER}
EVENT = {"kind": str, "cluster": int, "related": list, "row": int, "time": NUMBER}
PROFILE = {
    "size": NUMBER,
    "center": POINT,
    "exemplars": [POINT],
    "exemplar_rows": [int],
    "contrasts": [CONTRAST],
}
BAD_ROW = {"source": str, "row": int, "where": str, "column": str, "reason": str}
CLUSTER = {"id": int, "size": NUMBER, "age": NUMBER, "center": POINT, "contrasts": [CONTRAST]}
MODEL = {"key": NULL, "rows": int, "micro_clusters": int, "clusters": [CLUSTER]}
INSPECTION = {"algorithm": str, "parameters": {"window_size": int}, "columns": {"x": str}, "models": [MODEL]}
CHECKPOINT = {
    "rows_read": int,
    "rows_written": int,
    "rows_skipped": int,
    "offsets": dict,
    "events": {"birth": int},
    "options": dict,
}
METRICS = {
    "driftnest_rows_total": ("counter", []),
    "driftnest_skipped_rows_total": ("counter", []),
    "driftnest_events_total": ("counter", ["kind"]),
    "driftnest_clusters": ("gauge", []),
    "driftnest_models": ("gauge", []),
    "driftnest_noise_share": ("gauge", []),
    "driftnest_lag_rows": ("gauge", []),
    "driftnest_lag_seconds": ("gauge", []),
}
SPARK_INPUT = "site string, number long, x double, y double"
SPARK_ROW = f"{SPARK_INPUT}, cluster long, outlier_score double"
SPARK_EVENTS = (
    "array<struct<kind string, cluster long, related array<long>, row long, time double, size double, "
    "center array<double>, "
    "contrasts array<struct<feature string, value double, elsewhere double, strength double>>>>"
)
KAFKA_CLUSTER = """
import sys, confluent_kafka
client = confluent_kafka.Producer({"test.mock.num.brokers": 1, "log_level": 0})
[broker] = client.list_topics(timeout=30).brokers.values()
print(f"{broker.host}:{broker.port}", flush=True)
sys.stdin.read()
"""
N_ROWS = 8000
XY = {"features": ["x", "y"]}


def breaks(value, shape, path=""):
    """Return where a JSON value lacks a field of the shape, or has another type. An empty list shows none."""
    if isinstance(shape, dict) and isinstance(value, dict):
        parts = [(value.get(name, ...), inner, f"{path}.{name}") for name, inner in shape.items()]
    elif isinstance(shape, list) and isinstance(value, list) and value:
        parts = [(item, shape[0], f"{path}[]") for item in value]
    else:
        return [] if not isinstance(shape, dict | list) and isinstance(value, shape) else [path]
    return sorted({place for part in parts for place in breaks(*part)})


def records(path):
    return [json.loads(line) for line in Path(path).read_text().splitlines()]


@pytest.fixture
def table(tmp_path, monkeypatch):
    """Three clusters at two sites, also written to in.csv in the working folder."""
    monkeypatch.chdir(tmp_path)
    x, y = blobs(n_rows=N_ROWS)[0].round(3).T
    when = pd.date_range("2024-01-01", periods=N_ROWS, freq="s").strftime("%Y-%m-%dT%H:%M:%SZ")
    table = pd.DataFrame({"site": np.resize(["p", "q"], N_ROWS), "when": when, "x": x, "y": y})
    table.to_csv("in.csv", index=False)
    return table


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ({"a": 1, "b": [{"c": "", "new": 0}], "new": 0}, []),
        ({"renamed": 1, "b": [{"c": ""}]}, [".a"]),
        ({"a": "1", "b": [{"c": ""}]}, [".a"]),
        ({"a": 1, "b": [{"c": ""}, {}]}, [".b[].c"]),
        ({"a": 1, "b": []}, [".b"]),
    ],
)
def test_a_shape_tells_additions_from_breaks(value, expected):
    assert breaks(value, {"a": int, "b": [{"c": str}]}) == expected


def test_events_of_every_kind(tmp_path):
    rows = driftnest.datasets.scripted().arrays()[0]
    pd.DataFrame(rows, columns=["x", "y"]).to_parquet(tmp_path / "in.parquet")
    driftnest.run(tmp_path / "in.parquet", events=tmp_path / "events.jsonl")
    events = records(tmp_path / "events.jsonl")
    assert {event["kind"] for event in events} == KINDS
    assert set(typing.get_args(typing.get_type_hints(driftnest.Event)["kind"])) == KINDS
    related = {"related": [int]}
    extras = {"birth": PROFILE, "return": PROFILE, "merge": related, "split": related, "death": {}}
    for event in events:
        assert breaks(event, EVENT | extras[event["kind"]]) == []


def test_events_with_keys_and_dates(table):
    driftnest.run("in.csv", key="site", time="when", events="events.jsonl")
    events = records("events.jsonl")
    assert breaks(events, [EVENT | PROFILE | {"key": str, "time": str}]) == []
    assert {event["time"][:11] for event in events} == {"2024-01-01T"}


def test_bad_rows(table):
    with Path("in.csv").open("a") as file:
        file.write("p,2024-01-02T00:00:00Z,oops,1\np,too short\n")
    driftnest.run("in.csv", on_bad_row="skip", bad_rows="bad.jsonl", **XY)
    bad_cell, bad_line = records("bad.jsonl")
    assert breaks(bad_cell, BAD_ROW | {"values": dict.fromkeys(INPUT, str | NUMBER)}) == []
    assert breaks(bad_line, BAD_ROW | {"column": NULL, "text": str}) == []


def test_inspect_on_a_model_and_on_a_checkpoint_with_keys(table):
    driftnest.run("in.csv", save_model="model.dn", **XY)
    assert breaks(json.loads(command("inspect", "model.dn", "--json").stdout), INSPECTION) == []
    driftnest.run("in.csv", key="site", checkpoint="state", **XY)
    shape = INSPECTION | {"models": [MODEL | {"key": str}], "checkpoint": CHECKPOINT}
    assert breaks(json.loads(command("inspect", "state", "--json").stdout), shape) == []


@pytest.mark.parametrize("options", [{}, {"key": "site", "time": "when"}, {"labels": "immediate"}], ids=str)
def test_output_columns(table, options):
    for suffix in ("csv", "jsonl", "parquet"):
        driftnest.run("in.csv", f"out.{suffix}", **XY, **options)
    assert list(pd.read_csv("out.csv")) == list(ROW)
    assert {tuple(row) for row in records("out.jsonl")} == {tuple(ROW)}
    assert breaks(records("out.jsonl"), [ROW]) == []
    schema = pq.read_schema("out.parquet")
    assert (schema.names, list(map(str, schema.types[-2:]))) == (list(ROW), ["int64", "double"])


def test_output_columns_whose_names_are_taken(table):
    table.assign(cluster=0, outlier_score=0).to_csv("in.csv", index=False)
    driftnest.run("in.csv", "out.csv", **XY)
    assert list(pd.read_csv("out.csv")) == [*ROW, "cluster_2", "outlier_score_2"]


def test_prometheus_metrics(table):
    port, output = free_port(), Path("out.csv")
    options = "-o", output, "--features", "x,y", "--time", "when", "--prometheus", port
    with started(*DRIFTNEST, "run", "-", *options, stdin=PIPE) as process:
        # The answer to the second part shows that the first has reached the metrics.
        for start, stop in ((0, 50), (50, 51)):
            process.stdin.write(table[start:stop].to_csv(index=False, header=not start))
            process.stdin.flush()
            wait_for(lambda stop=stop: output.exists() and output.read_text().count("\n") > stop)
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        page = opener.open(f"http://127.0.0.1:{port}/metrics").read().decode()
    samples = [
        (each.type, sample) for each in text_string_to_metric_families(page) for sample in each.samples
    ]
    found = {sample.name: (kind, list(sample.labels)) for kind, sample in samples}
    assert {name: found.get(name) for name in METRICS} == METRICS
    assert {
        sample.labels["kind"] for _, sample in samples if sample.name == "driftnest_events_total"
    } == KINDS


@pytest.fixture
def kafka():
    """Functions that make a topic on librdkafka's built-in cluster, and that read one."""
    library = pytest.importorskip("confluent_kafka")
    with started(sys.executable, "-c", KAFKA_CLUSTER, stdin=PIPE, stdout=PIPE) as process:
        broker = process.stdout.readline().strip()
        producer = library.Producer({"bootstrap.servers": broker, "enable.idempotence": True})

        def new_topic(values=()):
            name = uuid.uuid4().hex
            wait_for(lambda: producer.list_topics(name, 10).topics[name].partitions)
            for value in values:
                producer.produce(name, value, partition=0)
            assert producer.flush(30) == 0
            return f"kafka://{broker}/{name}"

        def read(address):
            name, messages = address.split("/")[-1], []
            consumer = library.Consumer({"bootstrap.servers": broker, "group.id": "test"})
            numbers = consumer.list_topics(name, 10).topics[name].partitions
            partitions = [library.TopicPartition(name, number, 0) for number in numbers]
            n_messages = sum(consumer.get_watermark_offsets(each, 10)[1] for each in partitions)
            consumer.assign(partitions)
            wait_for(lambda: messages.extend(consumer.consume(N_ROWS, 0.2)) or len(messages) >= n_messages)
            consumer.close()
            return [(each.key(), dict(each.headers() or ()), json.loads(each.value())) for each in messages]

        yield new_topic, read


@pytest.mark.parametrize("is_keyed_topic", [False, True], ids=["from a file", "from a topic, with keys"])
def test_kafka_messages(table, kafka, is_keyed_topic):
    new_topic, read = kafka
    rows, events = new_topic(), new_topic()
    if is_keyed_topic:
        source = new_topic(map(json.dumps, table.to_dict("records")))
        driftnest.run(source, rows, events=events, key="site", stop_at_end=True, **XY)
    else:
        driftnest.run("in.csv", rows, events=events, **XY)

    keys, headers, values = zip(*read(rows), strict=True)
    assert list(keys) == [value["site"].encode() if is_keyed_topic else None for value in values]
    assert {tuple(value) for value in values} == {tuple(ROW)}
    assert breaks(list(values), [ROW]) == []
    origins = {value["when"]: each["origin"].decode() for value, each in zip(values, headers, strict=True)}
    partition = "0:" if is_keyed_topic else ""
    assert origins == {when: f"{partition}{number}" for number, when in enumerate(table.when)}

    keys, _, values = zip(*read(events), strict=True)
    assert list(keys) == [value["key"].encode() if is_keyed_topic else None for value in values]
    assert breaks(list(values), [EVENT | PROFILE]) == []


@needs_program("java")
@pytest.mark.xdist_group("spark")
def test_spark_columns(table, tmp_path):
    """A struct's fields are pinned exactly, since a table's schema holds them as it does columns."""
    pytest.importorskip("pyspark")
    from driftnest.integrations.spark import cluster_by_key, cluster_one_stream
    from tests.integrations.spark_session import local_session

    def schema(frame):
        return frame.schema.simpleString()

    table.assign(number=table.index)[["site", "number", "x", "y"]].to_parquet("in.parquet")
    with local_session("local[1]") as spark:
        frame, model = spark.read.parquet(str(tmp_path / "in.parquet")), driftnest.ACSC(0.5, scale=None)
        stream = spark.readStream.schema(SPARK_INPUT).parquet(str(tmp_path))
        expected = spark.createDataFrame([], f"{SPARK_ROW}, is_late boolean, events {SPARK_EVENTS}")
        batch, live = (
            cluster_by_key(each, model, key="site", sequence="number", **XY) for each in (frame, stream)
        )
        assert schema(batch) == schema(live) == schema(expected)
        # Spark fills a field with null if the executors write it under another name.
        events = [event for row in batch.toArrow()["events"].to_pylist() for event in row]
        births = [event for event in events if event["kind"] == "birth"]
        assert breaks(births, [EVENT | {"size": NUMBER, "center": [NUMBER], "contrasts": [CONTRAST]}]) == []
        whole = cluster_one_stream(frame, model, sequence="number", **XY)
        assert schema(whole.rows) == schema(spark.createDataFrame([], SPARK_ROW))
