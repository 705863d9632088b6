"""Read every partition of a topic from given offsets. Nothing is committed to the broker."""

import time
from collections.abc import Generator, Mapping
from typing import Any

from driftnest.errors import InputError
from driftnest.io.chunk import Chunk, ReadOptions
from driftnest.io.json_lines import JsonRows
from driftnest.io.kafka.client import TIMEOUT_SECONDS, Topic
from driftnest.io.text import PIPE_WAIT_SECONDS

_MESSAGES_PER_CHUNK = 5000
_SECONDS_BETWEEN_LOOKS = 30.0  # For new partitions.
_DEFAULTS = {"group.id": "driftnest", "queued.max.messages.kbytes": 16_384, "fetch.queue.backoff.ms": 10}
# An offset that the topic has dropped must be an error, since rows were lost.
_FIXED = {"enable.auto.commit": False, "auto.offset.reset": "error", "enable.partition.eof": True}


def read_topic(
    topic: Topic, offsets: Mapping[int, int], options: ReadOptions, stop_at_end: bool
) -> Generator[Chunk, None, None]:
    """``offsets`` holds the next offset of each partition that was read before."""
    kafka, rows = topic.library, JsonRows(topic.address, options.columns)
    consumer = topic.connect("consumer", _DEFAULTS, _FIXED)
    reset = topic.settings.get("consumer.auto.offset.reset", topic.settings.get("auto.offset.reset"))
    from_end = not offsets and reset in ("latest", "end", "largest")
    reached: dict[int, int] = {}
    first_offsets: dict[int, int] = {}
    ended: set[int] = set()
    try:
        next_look = 0.0
        while not options.stop.is_set() and not (stop_at_end and reached and ended >= reached.keys()):
            if time.monotonic() > next_look:
                _assign_new(topic, consumer, offsets, reached, from_end and not reached)
                first_offsets = reached | first_offsets
                next_look = time.monotonic() + _SECONDS_BETWEEN_LOOKS
            lines, places = [], []
            for message in consumer.consume(_MESSAGES_PER_CHUNK, PIPE_WAIT_SECONDS):
                if error := message.error():
                    _handle(topic, error, message.partition(), ended)
                    continue
                reached[message.partition()] = message.offset() + 1
                if text := (message.value() or b"").decode(errors="surrogateescape").strip():
                    lines.append(text.replace("\n", " ").replace("\r", " "))
                    places.append((message.partition(), message.offset()))
            chunk = rows.chunk(lines)
            chunk.offsets, chunk.lag = places, _lag(topic, consumer, reached)
            chunk.first_offsets = first_offsets
            yield chunk
    except kafka.KafkaException as error:
        raise ConnectionError(f"{topic.address}: {topic.describe(error)}") from None
    finally:
        consumer.close()


def _assign_new(
    topic: Topic, consumer: Any, offsets: Mapping[int, int], reached: dict[int, int], from_end: bool
) -> None:
    try:
        partitions = topic.partitions(consumer)
    except ConnectionError:
        if reached:  # The client reconnects by itself.
            return
        raise
    for number in (number for number in partitions if number not in reached):
        partition = topic.library.TopicPartition(topic.name, number)
        first, end = consumer.get_watermark_offsets(partition, TIMEOUT_SECONDS)
        partition.offset = reached[number] = offsets.get(number, end if from_end else first)
        if not first <= partition.offset <= end:
            raise InputError(
                f"{topic.address}: partition {number} holds offsets {first} to {end}, but the checkpoint "
                f"stands at {partition.offset}. Messages were deleted, so the run cannot go on without a gap."
            )
        consumer.incremental_assign([partition])


def _handle(topic: Topic, error: Any, partition: int, ended: set[int]) -> None:
    codes = topic.library.KafkaError
    if error.code() == codes._PARTITION_EOF:
        ended.add(partition)
    elif not topic.is_passing(error):
        raise ConnectionError(f"{topic.address}: {topic.describe(error)}")


def _lag(topic: Topic, consumer: Any, reached: dict[int, int]) -> int:
    def end_of(number: int) -> int:
        return int(
            consumer.get_watermark_offsets(topic.library.TopicPartition(topic.name, number), cached=True)[1]
        )

    return sum(max(end_of(number) - offset, 0) for number, offset in reached.items())
