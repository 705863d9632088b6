"""Addresses and client settings. A setting's value may be a secret, so it never reaches a message."""

import logging
import re
from collections.abc import Mapping
from typing import Any

from driftnest.errors import InputError

TIMEOUT_SECONDS = 15.0
_SCHEME = "kafka://"
_SILENT = logging.Logger("driftnest.kafka", logging.CRITICAL + 1)


def is_kafka(address: str) -> bool:
    return address.lower().startswith(_SCHEME)


class Topic:
    def __init__(self, address: str, settings: Mapping[str, Any]) -> None:
        found = re.fullmatch(r"([^/@?\s]+)/([A-Za-z0-9._-]+)", address[len(_SCHEME) :])
        if not found:  # The address is not repeated, since it may hold a password.
            raise InputError("A Kafka address must be kafka://HOST:PORT/TOPIC. Give settings with --kafka.")
        try:
            import confluent_kafka
        except ImportError:
            raise InputError("Kafka needs the kafka extra: pip install confluent-kafka.") from None
        self.library, self.address, self.settings = confluent_kafka, address, dict(settings)
        self.servers, self.name = found.groups()
        self._last_error = ""

    def connect(self, kind: Any, defaults: Mapping[str, Any], fixed: Mapping[str, Any]) -> Any:
        settings = {"bootstrap.servers": self.servers, **defaults, **self.settings, **fixed}
        try:
            return kind({**settings, "logger": _SILENT, "error_cb": self._note})
        except (self.library.KafkaException, TypeError, ValueError) as error:
            raise InputError(f"The Kafka settings were refused: {self.describe(error)}") from None

    def partitions(self, client: Any) -> list[int]:
        try:
            topic = client.list_topics(self.name, TIMEOUT_SECONDS).topics[self.name]
        except self.library.KafkaException as error:
            client.poll(0)
            raise ConnectionError(
                f"{self.address} cannot be reached: {self._last_error or self.describe(error)}"
            ) from None
        if topic.error:
            raise InputError(f"{self.address}: {self.describe(topic.error)}")
        return sorted(topic.partitions)

    def describe(self, error: Any) -> str:
        error = error.args[0] if isinstance(error, Exception) and error.args else error
        text = error.str() if hasattr(error, "str") else str(error)
        for value in sorted(map(str, self.settings.values()), key=len, reverse=True):
            text = re.sub(rf"(?<!\w){re.escape(value)}(?!\w)", "***", text) if value else text
        return text

    def _note(self, error: Any) -> None:
        if error.code() != self.library.KafkaError._ALL_BROKERS_DOWN:
            self._last_error = self.describe(error)
