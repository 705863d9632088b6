"""Where an alert can be sent. An address may hold a secret, so it never reaches a message or a file."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from driftnest.errors import InputError
from driftnest.io.delivery.alertmanager import ALERTS_PATH, to_alertmanager
from driftnest.io.delivery.chat import CHAT_WEBHOOK, to_apprise
from driftnest.io.delivery.pagers import to_pagerduty
from driftnest.io.delivery.protocol import CONNECT_SECONDS, DeliveryError, Receiver, checked_url, post
from driftnest.io.kafka.client import Topic, is_kafka
from driftnest.io.kafka.sink import KafkaSink

_FROM_ENVIRONMENT = "env:"
_SCHEME = r"(?i)\s*[a-z0-9][a-z0-9+.-]+"  # A single letter is a drive.
_FILE_ENDING = r"(?i)\.(jsonl?|ndjson|log|txt)(\.\w+)?$"
_CLOCK_TIME = r"\d\d:\d\d(?!\d)"
_LINGER = r"(producer\.)?(linger|queue\.buffering\.max)\.ms"


def is_receiver(destination: str) -> bool:
    """Tell a URL, even a mistyped one, from the name of a file."""
    if re.match(f"{_SCHEME}://", destination) or re.match(
        rf"(?i)\s*(https?:|{_FROM_ENVIRONMENT})", destination
    ):
        return True
    if re.search(_FILE_ENDING, destination):
        return False
    if re.match(f"{_SCHEME}:", re.sub(_CLOCK_TIME, "", destination)):
        return True
    # A URL that lacks its scheme or its colon looks like a file in a folder that does not exist.
    return not os.path.isdir(Path(destination).parent)  # noqa: PTH112  # Path's error would show a long name.


def address_of(destination: str) -> str:
    address = destination.strip()
    if address.lower().startswith(_FROM_ENVIRONMENT):
        address = _from_environment(address[len(_FROM_ENVIRONMENT) :])
    if not re.match(f"{_SCHEME}://", address):
        raise InputError(
            "A destination for --alerts is malformed. It is not shown, since it may hold a secret. "
            "A URL begins with SCHEME://, as in pagerduty://KEY. A file needs a folder that exists, "
            "and ./ before a name with a colon."
        )
    return address


def _from_environment(name: str) -> str:
    if not name.isidentifier():
        raise InputError("--alerts env:NAME takes the name of an environment variable, not its value.")
    if "://" not in os.environ.get(name, ""):
        raise InputError(f"The environment variable {name} must hold a URL for --alerts.")
    return os.environ[name].strip()


def receiver_at(address: str, kafka: Mapping[str, Any]) -> Receiver:
    """Check the address now, but connect only to send."""
    if is_kafka(address):
        # Each alert goes alone, so it has no batch to linger for.
        settings = {name: value for name, value in kafka.items() if not re.fullmatch(_LINGER, name)}
        return _to_topic(Topic(address, {"message.timeout.ms": CONNECT_SECONDS * 1000, **settings}))
    if re.match(r"(?i)pagerduty(\+https?)?://", address):
        return to_pagerduty(address)
    if re.match(rf"(?i)alertmanager(\+https?)?://|https?://[^?]*{ALERTS_PATH}/?($|\?)", address):
        return to_alertmanager(address)
    if CHAT_WEBHOOK.match(address) or not re.match("(?i)https?:", address):
        return to_apprise(address)
    checked_url(address)
    return Receiver(lambda line, key: post(address, line))


def _to_topic(topic: Topic) -> Receiver:
    sinks: list[KafkaSink] = []

    def send(line: str, key: str | None) -> None:
        try:
            sink = sinks.pop() if sinks else KafkaSink(topic)  # One that has failed is not used again.
            sink.write_records([line], [key])
            is_refused = sink.take_refused()
        except (InputError, ConnectionError, topic.library.KafkaException) as error:
            raise DeliveryError(topic.describe(error)) from None
        sinks.append(sink)
        if is_refused:
            raise DeliveryError("it is too large for the topic", is_refusal=True)

    return Receiver(send)
