"""Brokers that fail, and topics that lose messages."""

import contextlib
import json
import time
import zlib

import pytest

import driftnest
from driftnest import DriftnestWarning, InputError
from driftnest.io.kafka import sink, source
from tests.support import records, running, wait_for

kafka = pytest.importorskip("confluent_kafka")
from tests.kafka_mock import FETCH, PRODUCE, Cluster, produce, receive  # noqa: E402

CODES = kafka.KafkaError


@pytest.fixture
def cluster():
    with contextlib.closing(Cluster()) as made:
        yield made


@pytest.fixture
def options(tmp_path):
    return {"features": ["x"], "checkpoint": tmp_path / "state", "output": tmp_path / "out.jsonl"}


def rows(start, stop, step=1):
    return [{"id": number, "x": number % 7 + 0.5} for number in range(start, stop, step)]


def ids(options):
    return [row["id"] for row in records(options["output"])]


def said(caught):
    return " ".join(str(each.message) for each in caught)


@pytest.mark.parametrize("reason", ["deleted and made again", "another cluster"])
def test_another_topic_of_the_same_name_is_not_resumed(cluster, options, reason):
    produce(topic := cluster.topic(), rows(0, 30))
    driftnest.run(topic, stop_at_end=True, **options)
    cluster.call("topic_delete", topic)
    with contextlib.closing(Cluster()) as other:
        topic = (other if "cluster" in reason else cluster).topic(name=topic)
        produce(topic, rows(30, 80))
        with pytest.raises(InputError, match=f"{reason}.*--on-gap skip"):
            driftnest.run(topic, stop_at_end=True, **options)
        with pytest.warns(DriftnestWarning, match=reason):
            driftnest.run(topic, stop_at_end=True, on_gap="skip", **options)
    assert ids(options) == list(range(80))


def test_rows_sent_between_two_runs_from_the_latest_offset_are_read(cluster, options):
    produce(topic := cluster.topic(), rows(0, 30))
    options["kafka"] = {"auto.offset.reset": "latest"}
    with running(topic, **options):
        wait_for((options["checkpoint"] / "start.json").exists)
    produce(topic, rows(30, 60))
    driftnest.run(topic, stop_at_end=True, **options)
    assert ids(options) == list(range(30, 60))


def test_an_output_topic_that_is_not_there_is_refused(cluster):
    produce(topic := cluster.topic(), rows(0, 30))
    with pytest.raises(InputError, match="Unknown topic"):
        driftnest.run(topic, f"{topic}-mistyped", stop_at_end=True)


def test_an_outage_of_the_input_is_said_and_outlasted(cluster, options, recwarn):
    produce(topic := cluster.topic(), rows(0, 30))
    with running(topic, **options):
        wait_for(lambda: len(ids(options)) == 30)
        cluster.call("broker_set_down", 1)
        wait_for(lambda: "out of reach" in said(recwarn))
        cluster.call("broker_set_up", 1)
        produce(topic, rows(30, 60))
        wait_for(lambda: len(ids(options)) == 60 and "is back" in said(recwarn))
    assert ids(options) == list(range(60))


@pytest.mark.filterwarnings("ignore:.*out of reach")
def test_a_run_to_the_end_gives_up_in_an_outage(cluster, options, monkeypatch):
    monkeypatch.setattr(source, "OUTAGE_SECONDS", 0)
    monkeypatch.setattr(source, "_MESSAGES_PER_CHUNK", 10)
    produce(topic := cluster.topic(), rows(0, 30))
    driftnest.run(topic, stop_at_end=True, **options)
    for start in range(30, 400, 100):
        produce(topic, rows(start, start + 100))
    slow = {"queued.min.messages": 1, "max.partition.fetch.bytes": 1}
    with pytest.raises(ConnectionError, match="cannot be reached"):
        driftnest.run(
            topic,
            stop_at_end=True,
            kafka=slow,
            progress=lambda *_: cluster.call("broker_set_down", 1),
            **options,
        )


def test_a_stop_ends_a_run_whose_output_is_down_and_commits_nothing_unsent(cluster, options, monkeypatch):
    monkeypatch.setattr(sink, "_HURRIED_SECONDS", 0.3)
    with contextlib.closing(Cluster()) as other:
        produce(topic := cluster.topic(), rows(0, 30))
        options["output"], read = other.topic(), []
        driftnest.run(topic, stop_at_end=True, **options)
        with (  # noqa: PT012
            pytest.raises(ConnectionError, match="has not taken 30 message"),
            running(topic, checkpoint_every=99, progress=lambda n, _: read.append(n), **options),
        ):
            wait_for(lambda: read)
            other.call("broker_set_down", 1)
            produce(topic, rows(30, 60))
            wait_for(lambda: read[-1] == 60)
    assert driftnest.load(options["checkpoint"]).n_rows_seen_ == 30


def test_tombstones_may_expire_but_a_real_gap_needs_the_option(cluster, options):
    produce(topic := cluster.topic(), [*rows(0, 30), None, None])
    driftnest.run(topic, stop_at_end=True, **options)
    cluster.drop_records(topic, 32)
    produce(topic, rows(30, 40))
    driftnest.run(topic, stop_at_end=True, **options)
    for start in 40, 50:
        produce(topic, rows(start, start + 10))
    cluster.drop_records(topic, 52)
    with pytest.raises(InputError, match=r"offsets 52 to 62, but the run stands at 42.*--on-gap skip"):
        driftnest.run(topic, stop_at_end=True, **options)
    with pytest.warns(DriftnestWarning, match="deleted before they were read"):
        driftnest.run(topic, stop_at_end=True, on_gap="skip", **options)
    assert ids(options) == [*range(40), *range(50, 60)]


def test_a_row_too_large_for_the_output_is_a_bad_row(cluster, options):
    produce(topic := cluster.topic(), [*rows(0, 30), {"id": "?" * 3000, "x": 1}, *rows(30, 40)])
    options |= {"output": cluster.topic(), "kafka": {"producer.message.max.bytes": 2000}, "stop_at_end": True}
    for _ in range(2):
        with pytest.raises(InputError, match="offset 30: it is too large"):
            driftnest.run(topic, **options)
    assert driftnest.run(topic, on_bad_row="skip", **options).n_skipped == 1
    assert [json.loads(message.value())["id"] for message in receive(options["output"])] == list(range(40))


def test_a_batch_that_the_broker_finds_too_large_loses_only_the_row_at_fault(cluster, tmp_path):
    (tmp_path / "in.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows(0, 30)))
    cluster.fail(PRODUCE, *[CODES.MSG_SIZE_TOO_LARGE] * 2)  # The batch, and then its first row alone.
    options = {"features": ["x"], "on_bad_row": "skip", "kafka": {"linger.ms": 200}}
    assert driftnest.run(tmp_path / "in.jsonl", topic := cluster.topic(), **options).n_skipped == 1
    assert [json.loads(message.value())["id"] for message in receive(topic)] == list(range(1, 30))


def test_a_bad_first_message_is_named_and_can_be_skipped(cluster, options):
    produce(topic := cluster.topic(), [b'\0\0\0\0\1{"x": 1}'])
    with pytest.raises(InputError, match="Schema Registry"):
        driftnest.run(topic, stop_at_end=True, **options)
    with running(topic, on_bad_row="skip", **options) as run:
        time.sleep(1)
        produce(topic, rows(0, 30))
        wait_for(lambda: len(ids(options)) == 30 or run.done())
    assert (run.result().n_rows, run.result().n_skipped) == (30, 1)


def test_a_leader_may_be_away(cluster, options, recwarn):
    produce(topic := cluster.topic(), rows(0, 30))
    cluster.fail(FETCH, CODES.LEADER_NOT_AVAILABLE, CODES.NOT_LEADER_FOR_PARTITION)
    with running(topic, **options) as run:
        wait_for(lambda: len(ids(options)) == 30)
        cluster.call("topic_set_error", topic, CODES.LEADER_NOT_AVAILABLE)
        cluster.call("broker_set_down", 1)
        cluster.call("broker_set_up", 1)
        wait_for(lambda: "Leader not available" in said(recwarn) or run.done())
        cluster.call("topic_set_error", topic, 0)
        produce(topic, rows(30, 60))
        wait_for(lambda: len(ids(options)) == 60 or run.done())
    assert ids(options) == list(range(60))


def test_partitions_are_merged_by_time(cluster, options, monkeypatch):
    monkeypatch.setattr(source, "_MESSAGES_PER_CHUNK", 700)
    monkeypatch.setattr(source, "_MOST_WAITING", 1000)
    topic = cluster.topic(3)  # One stays empty.
    for number in 0, 1:
        produce(topic, rows(number, 6000, 2), number)
    driftnest.run(topic, time="id", time_format="number", stop_at_end=True, **options)
    assert ids(options) == list(range(6000))


def test_a_group_sees_its_offsets_and_messages_keep_their_envelopes(cluster, options):
    envelope = {"key": b"abc", "timestamp": 1_700_000_000_000, "headers": [("trace", b"\xff")]}
    produce(topic := cluster.topic(), rows(0, 30), **envelope)
    options["output"] = cluster.topic(7)
    driftnest.run(topic, stop_at_end=True, kafka={"group.id": "ours", "partitioner": "java"}, **options)
    first = receive(options["output"])[0]
    assert (first.key(), first.timestamp()[1]) == (b"abc", envelope["timestamp"])
    assert first.headers() == [*envelope["headers"], ("origin", b"0:0")]
    murmur2 = 479_470_107  # Of "abc", in Kafka's own tests.
    assert first.partition() == murmur2 % 7 != zlib.crc32(b"abc") % 7
    with contextlib.closing(
        kafka.Consumer({"bootstrap.servers": cluster.servers, "group.id": "ours"})
    ) as tool:
        assert tool.committed([kafka.TopicPartition(topic.split("/")[-1], 0)], 10)[0].offset == 30
