"""librdkafka's mock cluster, on loopback, with the calls that make it fail."""

import ctypes
import json
import uuid
from pathlib import Path

import confluent_kafka as kafka

from tests.support import wait_for

PRODUCE, FETCH = 0, 1


def _library():
    """Return the copy that confluent-kafka has loaded."""
    lines = Path("/proc/self/maps").read_text().splitlines()
    return ctypes.CDLL(next(line.split()[-1] for line in lines if "librdkafka" in line))


class Cluster:
    def __init__(self):
        self.library = library = _library()
        for name in ("new", "conf_new", "mock_cluster_new"):
            getattr(library, f"rd_kafka_{name}").restype = ctypes.c_void_p
        library.rd_kafka_mock_cluster_bootstraps.restype = ctypes.c_char_p
        settings, error = ctypes.c_void_p(library.rd_kafka_conf_new()), ctypes.create_string_buffer(512)
        library.rd_kafka_conf_set(settings, b"log_level", b"0", error, 512)
        self.client = ctypes.c_void_p(library.rd_kafka_new(0, settings, error, 512))
        self.handle = ctypes.c_void_p(library.rd_kafka_mock_cluster_new(self.client, 1))
        self.servers = self.call("cluster_bootstraps").decode()
        self.call("set_controller_id", 1)

    def call(self, name, *arguments):
        plain = [each.split("/")[-1].encode() if isinstance(each, str) else each for each in arguments]
        return getattr(self.library, f"rd_kafka_mock_{name}")(self.handle, *plain)

    def close(self):
        self.call("cluster_destroy")
        self.library.rd_kafka_destroy(self.client)

    def topic(self, n_partitions=1, name=None):
        name = name or uuid.uuid4().hex
        assert self.call("topic_create", name, n_partitions, 1) == 0
        return f"kafka://{self.servers}/{name.split('/')[-1]}"

    def drop_records(self, topic, before):
        assert self.call("partition_delete_records", topic, 0, ctypes.c_int64(before)) == 0

    def fail(self, request, *codes):
        self.call("push_request_errors", ctypes.c_int16(request), ctypes.c_size_t(len(codes)), *codes)


def produce(address, values, partition=0, **envelope):
    _, _, broker, topic = address.split("/")
    producer = kafka.Producer({"bootstrap.servers": broker, "enable.idempotence": True, "log_level": 0})
    producer.list_topics(topic, 10)
    for value in values:
        producer.produce(
            topic, json.dumps(value) if isinstance(value, dict) else value, partition=partition, **envelope
        )
    assert producer.flush(30) == 0


def receive(address):
    _, _, broker, topic = address.split("/")
    consumer = kafka.Consumer({"bootstrap.servers": broker, "group.id": "test", "log_level": 0})
    numbers = consumer.list_topics(topic, 10).topics[topic].partitions
    partitions = [kafka.TopicPartition(topic, number, 0) for number in numbers]
    n_messages, messages = sum(consumer.get_watermark_offsets(each, 10)[1] for each in partitions), []
    consumer.assign(partitions)
    wait_for(lambda: messages.extend(consumer.consume(10_000, 0.05)) or len(messages) >= n_messages)
    consumer.close()
    return messages
