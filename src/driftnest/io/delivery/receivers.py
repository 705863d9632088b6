"""Where an alert can be sent. An address may hold a secret, so it never reaches a message or a file."""

import os
import re
from collections.abc import Mapping
from typing import Any

from driftnest.errors import InputError
from driftnest.io.delivery.chat import CHAT_WEBHOOK, to_apprise
from driftnest.io.delivery.pagers import ALERTS_PATH, to_alertmanager, to_pagerduty
from driftnest.io.delivery.protocol import CONNECT_SECONDS, DeliveryError, Receiver, checked_url, post
from driftnest.io.kafka.client import Topic, is_kafka
from driftnest.io.kafka.sink import KafkaSink

_FROM_ENVIRONMENT = "env:"


def is_receiver(destination: str) -> bool:
    """Tell a URL, even a mistyped one, from the name of a file."""
    return bool(re.match(rf"(?i)\s*(https?:|{_FROM_ENVIRONMENT}|[a-z][a-z0-9+.-]+://)", destination))


def address_of(destination: str) -> str:
    if not (destination := destination.strip()).lower().startswith(_FROM_ENVIRONMENT):
        return destination
    name = destination[len(_FROM_ENVIRONMENT) :]
    if not name.isidentifier():
        raise InputError("--alerts env:NAME takes the name of an environment variable, not its value.")
    if "://" not in os.environ.get(name, ""):
        raise InputError(f"The environment variable {name} must hold a URL for --alerts.")
    return os.environ[name].strip()


def receiver_at(address: str, kafka: Mapping[str, Any]) -> Receiver:
    """Check the address now, but connect only to send."""
    if is_kafka(address):
        return _to_topic(Topic(address, {"message.timeout.ms": CONNECT_SECONDS * 1000, **kafka}))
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
