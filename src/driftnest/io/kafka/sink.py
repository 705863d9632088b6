"""Send rows or events to a topic, at least once."""

from typing import Any

from driftnest.io.json_text import json_lines
from driftnest.io.kafka.client import Topic
from driftnest.io.sink import Rows, Sink


class KafkaSink(Sink):
    is_text = takes_objects = True

    def __init__(self, topic: Topic) -> None:
        self.topic, self._failure = topic, ""
        self._producer = topic.connect("producer", {"enable.idempotence": True}, {})
        topic.partitions(self._producer)

    def write(self, rows: Rows) -> None:
        keys, origins = (
            [None] * len(rows.table) if column is None else column.to_pylist()
            for column in (rows.keys, rows.origins)
        )
        for line, key, origin in zip(json_lines(rows).to_pylist(), keys, origins, strict=True):
            self._send(line, key, origin)
        self._check()

    def write_records(self, lines: list[str], keys: list[str | None]) -> None:
        for line, key in zip(lines, keys, strict=True):
            self._send(line, key, None)
        self._check()

    def commit(self) -> Any:
        self._producer.flush()  # It returns when every message is delivered, or has timed out.
        self._check()

    def close(self) -> None:
        self.commit()

    def _send(self, line: str, key: str | None, origin: str | None) -> None:
        headers = {"origin": origin} if origin else {}
        while True:
            try:
                return self._producer.produce(
                    self.topic.name, line, key, headers=headers, on_delivery=self._note
                )
            except BufferError:
                self._producer.poll(0.1)
            except self.topic.library.KafkaException as error:
                self._note(error, None)
                return self._check()

    def _note(self, error: Any, message: Any) -> None:
        if error:
            self._failure = self.topic.describe(error)

    def _check(self) -> None:
        self._producer.poll(0)
        if self._failure:
            raise ConnectionError(f"{self.topic.address} did not take a message: {self._failure}")
