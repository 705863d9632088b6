"""Kafka, against librdkafka's built-in cluster in another process, or the broker in DRIFTNEST_TEST_KAFKA."""

import json
import os
import random
import sys
import time
import uuid
from subprocess import PIPE

import numpy as np
import pytest

import driftnest
from driftnest import datasets
from driftnest.io.delivery.receivers import receiver_at
from driftnest.io.kafka.client import Topic
from tests.kafka_mock import receive
from tests.support import DRIFTNEST, command, free_port, started, wait_for

kafka = pytest.importorskip("confluent_kafka")
ROWS = datasets.drifting_rbf(9000, change_every=2000).arrays()[0].round(4).tolist()
CLUSTER = """
import sys, confluent_kafka
client = confluent_kafka.Producer({"test.mock.num.brokers": 1, "log_level": 0})
[broker] = client.list_topics(timeout=30).brokers.values()
print(f"{broker.host}:{broker.port}", flush=True)
sys.stdin.read()
"""


@pytest.fixture(scope="module")
def broker():
    if address := os.environ.get("DRIFTNEST_TEST_KAFKA"):
        yield address
        return
    with started(sys.executable, "-c", CLUSTER, stdin=PIPE, stdout=PIPE) as process:
        yield process.stdout.readline().strip()


@pytest.fixture
def new_topic(broker):
    producer = kafka.Producer({"bootstrap.servers": broker})

    def make():
        name = f"driftnest-{uuid.uuid4().hex}"
        wait_for(lambda: producer.list_topics(name, 10).topics[name].partitions)
        return f"kafka://{broker}/{name}"

    return make


def send(address, numbers, spread=False):
    _, _, broker, topic = address.split("/")
    producer = kafka.Producer({"bootstrap.servers": broker, "enable.idempotence": True})
    n_partitions = len(producer.list_topics(topic, 10).topics[topic].partitions) if spread else 1
    for number in numbers:
        row = {"id": number, "site": "pq"[number % 2], "x": ROWS[number][0], "y": ROWS[number][1]}
        producer.produce(topic, json.dumps(row), partition=number % n_partitions)
    assert producer.flush(30) == 0


@pytest.mark.parametrize("spread", [False, True])
def test_no_row_is_lost_or_learned_twice_across_kills(tmp_path, new_topic, spread):
    source, sink = new_topic(), new_topic()
    options = "--features", "x,y", "--checkpoint", tmp_path / "state", "--checkpoint-every", 0.2
    arguments = "run", source, "-o", sink, "--events", tmp_path / "events.jsonl", *options
    for start in range(0, 9000, 1800):
        send(source, range(start, start + 900), spread)
        with started(*DRIFTNEST, *arguments):
            wait_for(lambda start=start: len(receive(sink)) > start + 800)
            send(source, range(start + 900, start + 1800), spread)
            time.sleep(random.Random(start).uniform(0, 0.5))
    assert command(*arguments, "--stop-at-end").returncode == 0
    assert driftnest.load(tmp_path / "state").n_rows_seen_ == 9000
    messages = receive(sink)
    written = [json.loads(message.value()) for message in messages]
    assert {row["id"] for row in written} == set(range(9000))
    assert len({dict(message.headers())["origin"] for message in messages}) == 9000
    if not spread:
        driftnest.run(
            source,
            tmp_path / "whole.jsonl",
            features=["x", "y"],
            events=tmp_path / "all.jsonl",
            stop_at_end=True,
        )
        whole = [json.loads(line) for line in (tmp_path / "whole.jsonl").read_text().splitlines()]
        assert all(row == whole[row["id"]] for row in written)
        assert (tmp_path / "events.jsonl").read_text() == (tmp_path / "all.jsonl").read_text()


def test_events_go_to_a_topic_under_their_key(new_topic):
    source, events = new_topic(), new_topic()
    send(source, range(4000))
    result = driftnest.run(source, key="site", events=events, stop_at_end=True)
    messages = receive(events)
    assert len(messages) == sum(result.n_events.values()) >= 8
    assert all(json.loads(message.value())["key"] == message.key().decode() for message in messages)


def test_a_bad_message_is_named_and_can_be_skipped(tmp_path, broker, new_topic):
    source = new_topic()
    send(source, range(50))
    producer = kafka.Producer({"bootstrap.servers": broker})
    producer.produce(source.split("/")[-1], b"\xff not JSON", partition=0)
    producer.flush(30)
    send(source, range(50, 80))
    options = {"checkpoint": tmp_path / "state", "stop_at_end": True}
    with pytest.raises(
        driftnest.InputError, match="partition 0, offset 50: it holds bytes that are not text"
    ):
        driftnest.run(source, **options)
    result = driftnest.run(source, on_bad_row="skip", bad_rows=tmp_path / "bad.jsonl", **options)
    assert (result.n_rows, result.n_skipped) == (80, 1)


def test_settings_reach_the_client_and_no_message_or_file(tmp_path, new_topic):
    source = new_topic()
    send(source, range(50))
    refused = command("run", source, "--kafka", "security.protocol=hunter2")
    assert (refused.returncode, "security.protocol" in refused.stderr, "hunter2" in refused.stderr) == (
        2,
        True,
        False,
    )
    (tmp_path / "client.conf").write_text("# Secrets\nsasl.password = hunter2\n")
    done = command(
        "run", source, "--kafka-config", "client.conf", "--checkpoint", "state", "--stop-at-end", cwd=tmp_path
    )
    assert done.returncode == 0, done.stderr
    assert "hunter2" not in done.stderr + command("inspect", tmp_path / "state", "--json").stdout


def test_alerts_go_to_a_topic(new_topic, tmp_path):
    topic = new_topic()
    np.save(tmp_path / "in.npy", datasets.machine(4000).arrays()[0])
    driftnest.run(tmp_path / "in.npy", alerts=[topic, tmp_path / "alerts.jsonl"])
    sent = sorted(message.value().decode() for message in receive(topic))
    assert sent == sorted((tmp_path / "alerts.jsonl").read_text().splitlines()) != []


def test_the_address_wins_and_each_side_has_its_own_settings(new_topic):
    source, sink = new_topic(), new_topic()
    send(source, range(50))
    settings = {"bootstrap.servers": f"127.0.0.1:{free_port()}", "producer.acks": "all"}
    driftnest.run(source, sink, kafka=settings, stop_at_end=True)
    assert len(receive(sink)) == 50
    with pytest.raises(driftnest.InputError, match="acks"):
        driftnest.run(source, sink, kafka={"producer.acks": "some"}, stop_at_end=True)
    assert driftnest.run(source, kafka={"producer.acks": "some"}, stop_at_end=True).n_rows == 50


def test_another_spelling_of_the_input_is_no_output(new_topic):
    source = new_topic()
    with pytest.raises(driftnest.InputError, match="cannot also be an output"):
        driftnest.run(source, source.replace("127.0.0.1", "localhost"), stop_at_end=True)


def test_only_secrets_are_masked_and_a_leader_may_be_away():
    topic = Topic("kafka://127.0.0.1:9/rows", {"acks": 1, "sasl.password": "hunter2"})
    assert topic.describe("127.0.0.1 refused hunter2") == "127.0.0.1 refused ***"
    codes = kafka.KafkaError.LEADER_NOT_AVAILABLE, kafka.KafkaError.TOPIC_AUTHORIZATION_FAILED
    assert [topic.is_passing(kafka.KafkaError(code)) for code in codes] == [True, False]


def test_a_topic_is_summed_up_across_a_restart(tmp_path, new_topic):
    source, output = new_topic(), tmp_path / "out.jsonl"
    options = {"time": "id", "every": 100, "features": ["x", "y"], "checkpoint": tmp_path / "state"}
    for numbers in range(1250), range(1250, 3000):
        send(source, numbers, spread=True)
        driftnest.run(source, output, stop_at_end=True, **options)
    means = [[row["x"], row["y"]] for row in map(json.loads, output.read_text().splitlines())]
    np.testing.assert_allclose(means, np.reshape(ROWS[:3000], (30, 100, 2)).mean(axis=1))


@pytest.mark.parametrize("name", ["linger.ms", "producer.linger.ms", "queue.buffering.max.ms"])
def test_a_long_linger_holds_up_no_alert(new_topic, name):
    receiver = receiver_at(new_topic(), {name: 60_000})
    began = time.monotonic()
    receiver.send('{"id": "a"}', None)  # It returns once the broker has the alert.
    assert time.monotonic() - began < 30
