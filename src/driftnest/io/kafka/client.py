"""Addresses and client settings. A setting's value may be a secret, so it never reaches a message."""

import logging
import re
from collections.abc import Mapping
from typing import Any

from driftnest.errors import InputError

TIMEOUT_SECONDS = 15.0
_SCHEME = "kafka://"
_SIDES = ("consumer.", "producer.")
_SECRET = r"password|passphrase|secret|token|jaas|username|key\.pem|oauthbearer\.config"
_PASSING = (
    *("_TRANSPORT", "_TIMED_OUT", "_TIMED_OUT_QUEUE", "_ALL_BROKERS_DOWN", "_RESOLVE", "_WAIT_COORD"),
    *("LEADER_NOT_AVAILABLE", "NOT_LEADER_FOR_PARTITION", "REQUEST_TIMED_OUT", "NETWORK_EXCEPTION"),
    *("BROKER_NOT_AVAILABLE", "REPLICA_NOT_AVAILABLE", "KAFKA_STORAGE_ERROR", "OFFSET_NOT_AVAILABLE"),
    *("FENCED_LEADER_EPOCH", "UNKNOWN_LEADER_EPOCH"),
)
_SILENT = logging.Logger("driftnest.kafka", logging.CRITICAL + 1)


def is_kafka(address: str) -> bool:
    return address.lower().startswith(_SCHEME)


class Topic:
    def __init__(self, address: str, settings: Mapping[str, Any]) -> None:
        found = re.fullmatch(r"([^/@?\s]+)/([A-Za-z0-9._-]+)", address[len(_SCHEME) :])
        if not found:  # The address is not repeated, since it may hold a password.
            raise InputError("A Kafka address must be kafka://HOST:PORT/TOPIC. Give settings with --kafka.")
        try:
            import confluent_kafka.admin
        except ImportError:
            raise InputError("Kafka needs the kafka extra: pip install confluent-kafka.") from None
        self.library = confluent_kafka
        self.address = address
        self.settings = dict(settings)
        self.servers, self.name = found.groups()
        self._last_error = ""
        self.n_errors = 0

    def connect(self, side: str, defaults: Mapping[str, Any], fixed: Mapping[str, Any]) -> Any:
        """A setting that starts with consumer. or producer. is for that side. Admin takes the consumer's."""
        make = self.library.admin.AdminClient if side == "admin" else getattr(self.library, side.capitalize())
        side = side.replace("admin", "consumer")
        shared = {name: value for name, value in self.settings.items() if not name.startswith(_SIDES)}
        own = {
            name.partition(".")[2]: value
            for name, value in self.settings.items()
            if name.startswith(f"{side}.")
        }
        settings = {"allow.auto.create.topics": False, **defaults, **shared, **own, **fixed}
        settings.pop("metadata.broker.list", None)  # The other name of bootstrap.servers.
        if settings.get("partitioner") == "java":
            settings["partitioner"] = "murmur2_random"
        settings |= {"bootstrap.servers": self.servers, "logger": _SILENT, "error_cb": self._note}
        try:
            return make(settings)
        except (self.library.KafkaException, TypeError, ValueError) as error:
            # A secret may have been given under the wrong name.
            raise InputError(f"The Kafka settings were refused: {self.describe(error, '')}") from None

    def identity(self) -> tuple[str, str]:
        """Return the cluster's id and the topic's name, which no other spelling of the address changes."""
        client = self.connect("producer", {}, {})
        return self._metadata(client, TIMEOUT_SECONDS).cluster_id or self.servers, self.name

    def ids(self, admin: Any, seconds: float) -> tuple[str, str]:
        """Return the ids of the cluster and the topic. One that the broker cannot give is empty."""
        metadata = self._metadata(admin, seconds)
        cluster = metadata.cluster_id or ""
        if metadata.controller_id not in metadata.brokers:  # The client would wait for one.
            return cluster, ""
        asked = admin.describe_topics(self.library.TopicCollection([self.name]), request_timeout=seconds)
        try:
            topic = asked[self.name].result().topic_id
        except self.library.KafkaException as error:
            raise self.failure(error.args[0]) from None
        return cluster, str(topic) if topic and topic.get_most_significant_bits() else ""

    def setting(self, side: str, name: str, default: Any = None) -> Any:
        return self.settings.get(f"{side}.{name}", self.settings.get(name, default))

    def failure(self, error: Any) -> Exception:
        kind = ConnectionError if self.is_passing(error) else InputError
        return kind(f"{self.address}: {self.describe(error)}")

    def partitions(self, client: Any, seconds: float = TIMEOUT_SECONDS) -> list[int]:
        topic = self._metadata(client, seconds).topics[self.name]
        if topic.error:
            raise self.failure(topic.error)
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

    def _metadata(self, client: Any, seconds: float) -> Any:
        try:
            return client.list_topics(self.name, seconds)
        except self.library.KafkaException as error:
            client.poll(0)
            raise ConnectionError(
                f"{self.address} cannot be reached: {self._last_error or self.describe(error)}"
            ) from None

    def _note(self, error: Any) -> None:
        self.n_errors += 1
        if error.code() != self.library.KafkaError._ALL_BROKERS_DOWN:
            self._last_error = self.describe(error)
