"""Addresses and client settings. A setting's value may be a secret, so it never reaches a message."""

import logging
import re
from collections.abc import Mapping
from typing import Any

from driftnest.errors import InputError

TIMEOUT_SECONDS = 15.0
_SCHEME, _SIDES = "kafka://", ("consumer.", "producer.")
_SECRET = r"password|passphrase|secret|token|jaas|username|key\.pem|oauthbearer\.config"
_PASSING = "_TRANSPORT", "_TIMED_OUT", "LEADER_NOT_AVAILABLE", "NOT_LEADER_FOR_PARTITION", "REQUEST_TIMED_OUT"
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

    def connect(self, side: str, defaults: Mapping[str, Any], fixed: Mapping[str, Any]) -> Any:
        """``side`` is consumer or producer. A setting with that word and a point before it is its alone."""
        shared = {name: value for name, value in self.settings.items() if not name.startswith(_SIDES)}
        own = {
            name.partition(".")[2]: value
            for name, value in self.settings.items()
            if name.startswith(f"{side}.")
        }
        settings = {"allow.auto.create.topics": False, **defaults, **shared, **own, **fixed}
        settings.pop("metadata.broker.list", None)  # The other name of bootstrap.servers.
        settings |= {"bootstrap.servers": self.servers, "logger": _SILENT, "error_cb": self._note}
        try:
            return getattr(self.library, side.capitalize())(settings)
        except (self.library.KafkaException, TypeError, ValueError) as error:
            # A secret may have been given under the wrong name.
            raise InputError(f"The Kafka settings were refused: {self.describe(error, '')}") from None

    def identity(self) -> tuple[str, str]:
        """Return the cluster's id and the topic's name, which no other spelling of the address changes."""
        client = self.connect("producer", {}, {})
        return self._metadata(client).cluster_id or self.servers, self.name

    def partitions(self, client: Any) -> list[int]:
        topic = self._metadata(client).topics[self.name]
        if topic.error:
            raise (ConnectionError if self.is_passing(topic.error) else InputError)(
                f"{self.address}: {self.describe(topic.error)}"
            )
        return sorted(topic.partitions)

    def is_passing(self, error: Any) -> bool:
        """The client sets `retriable` only in transactions."""
        return error.code() in {getattr(self.library.KafkaError, name) for name in _PASSING}

    def describe(self, error: Any, secret_names: str = _SECRET) -> str:
        error = error.args[0] if isinstance(error, Exception) and error.args else error
        text = error.str() if hasattr(error, "str") else str(error)
        secrets = (str(value) for name, value in self.settings.items() if re.search(secret_names, name))
        for value in sorted(secrets, key=len, reverse=True):
            text = re.sub(rf"(?<!\w){re.escape(value)}(?!\w)", "***", text) if value else text
        return text

    def _metadata(self, client: Any) -> Any:
        try:
            return client.list_topics(self.name, TIMEOUT_SECONDS)
        except self.library.KafkaException as error:
            client.poll(0)
            raise ConnectionError(
                f"{self.address} cannot be reached: {self._last_error or self.describe(error)}"
            ) from None

    def _note(self, error: Any) -> None:
        if error.code() != self.library.KafkaError._ALL_BROKERS_DOWN:
            self._last_error = self.describe(error)
