"""Send rows or events to a topic, at least once."""

import threading
import time
from functools import partial
from typing import Any

from driftnest.errors import warn_now
from driftnest.io.kafka.client import Topic
from driftnest.io.kafka.envelopes import addressed
from driftnest.io.outputs.json_text import json_lines
from driftnest.io.outputs.sink import Rows, Sink

_DEFAULT_LIMIT = 1_000_000  # librdkafka's `message.max.bytes`.
# Before a warning, and once the run has been told to stop.
_PATIENT_SECONDS = 5.0
_HURRIED_SECONDS = 3.0
Message = dict[str, Any]


class KafkaSink(Sink):
    is_text = takes_objects = True

    def __init__(self, topic: Topic, stop: threading.Event | None = None) -> None:
        self.topic = topic
        self._stop = stop or threading.Event()
        self._failure = ""
        self._producer = topic.connect("producer", {"enable.idempotence": True}, {})
        self.max_row_bytes = int(topic.setting("producer", "message.max.bytes", _DEFAULT_LIMIT))
        self._too_large: list[Message] = []
        self._refused: list[Message] = []
        self._moved = time.monotonic()
        self._stopped = 0.0
        self._has_warned = False
        topic.partitions(self._producer)

    def write(self, rows: Rows) -> None:
        columns = rows.envelopes, rows.keys, rows.origins
        around = ([None] * len(rows.table) if column is None else column.to_pylist() for column in columns)
        for line, *address in zip(json_lines(rows).to_pylist(), *around, strict=True):
            self._send({"value": line, **addressed(*address)})
        self._poll()

    def write_records(self, lines: list[str], keys: list[str | None]) -> None:
        for line, key in zip(lines, keys, strict=True):
            self._send({"value": line.encode(errors="backslashreplace"), "key": key})
        self._poll()

    def take_refused(self) -> list[dict[str, Any]]:
        """A broker refuses a whole batch for its size, so each message is tried again alone."""
        self.commit()
        refused = self._refused
        self._refused = []
        return [
            {
                "source": self.topic.address,
                "where": "the row from " + dict(message.get("headers", ())).get("origin", "this run"),
                "column": None,
                "reason": "it is too large for the output's topic",
                "text": str(message["value"][:1000]),
            }
            for message in refused
        ]

    def commit(self) -> Any:
        self._flush()
        doubtful = self._too_large
        self._too_large = []
        for message in doubtful:
            self._send(message)
            self._flush()
            self._refused = self._refused + self._too_large
            self._too_large = []

    def close(self) -> None:
        self.commit()

    def release(self) -> None:
        self._producer.purge()
        self._producer.poll(0)

    def _flush(self) -> None:
        while self._producer.flush(0.1):
            self._wait()
        self._poll()

    def _send(self, message: Message) -> None:
        if not len(self._producer):
            self._moved = time.monotonic()
        while True:
            try:
                return self._producer.produce(
                    self.topic.name, **message, on_delivery=partial(self._note, message)
                )
            except BufferError:
                self._producer.poll(0.1)
                self._wait()
            except self.topic.library.KafkaException as error:
                self._note(message, error.args[0], None)
                return self._poll()

    def _note(self, message: Message, error: Any, _: Any) -> None:
        self._moved = time.monotonic()
        self._has_warned = False
        if error and error.code() == self.topic.library.KafkaError.MSG_SIZE_TOO_LARGE:
            self._too_large.append(message)
        elif error:
            self._failure = self._failure or self.topic.describe(error)

    def _wait(self) -> None:
        self._poll()
        if self._stop.is_set():
            self._stopped = self._stopped or time.monotonic()
            if time.monotonic() - max(self._stopped, self._moved) > _HURRIED_SECONDS:
                raise ConnectionError(
                    f"{self.topic.address} has not taken {len(self._producer):,} message(s), "
                    "so nothing after the last commit counts as written."
                )

    def _poll(self) -> None:
        self._producer.poll(0)
        if self._failure:
            raise ConnectionError(f"{self.topic.address} did not take a message: {self._failure}")
        if len(self._producer) and time.monotonic() - self._moved > _PATIENT_SECONDS and not self._has_warned:
            self._has_warned = True
            warn_now(f"{self.topic.address} is not taking messages. The run waits for it.")
