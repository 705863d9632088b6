"""Where an alert can be sent. An address may hold a secret, so it never reaches a message or a file."""

import json
import os
import re
from collections.abc import Callable, Mapping
from typing import Any

from driftnest.errors import InputError
from driftnest.io.kafka.client import Topic, is_kafka
from driftnest.io.kafka.sink import KafkaSink

TIMEOUT_SECONDS = 10
_FROM_ENVIRONMENT = "env:"
_ABOUT_THE_BODY = 400, 413, 422
# Takes an alert's JSON and its key. It raises ConnectionError, with a reason that is safe to show.
Send = Callable[[str, str | None], None]


class RefusedError(ConnectionError):
    """The receiver works, but will not take this alert."""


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


def sender_for(address: str, kafka: Mapping[str, Any]) -> Send:
    """Check the address now, but connect only to send."""
    if is_kafka(address):
        return _to_topic(Topic(address, {"message.timeout.ms": TIMEOUT_SECONDS * 1000, **kafka}))
    return _to_webhook(address) if re.match("(?i)https?:", address) else _to_apprise(address)


def _to_webhook(url: str) -> Send:
    import requests

    try:
        requests.Request("POST", url).prepare()
    except ValueError:
        raise InputError("A URL for --alerts is malformed. It must be like https://HOST/PATH.") from None

    def send(line: str, key: str | None) -> None:
        try:
            with requests.post(
                url,
                line.encode(errors="backslashreplace"),
                headers={"Content-Type": "application/json"},
                timeout=TIMEOUT_SECONDS,
                allow_redirects=False,  # A redirect may turn the POST into a GET, which would seem to work.
                stream=True,
            ) as response:
                status = response.status_code
        except (OSError, ValueError) as error:
            raise ConnectionError(f"it cannot be reached ({type(error).__name__})") from None
        if not 200 <= status < 300:
            raise (RefusedError if status in _ABOUT_THE_BODY else ConnectionError)(f"it answered {status}")

    return send


def _to_topic(topic: Topic) -> Send:
    sinks: list[KafkaSink] = []

    def send(line: str, key: str | None) -> None:
        try:
            sink = sinks.pop() if sinks else KafkaSink(topic)  # One that has failed is not used again.
            sink.write_records([line], [key])
            is_refused = sink.take_refused()
        except InputError as error:
            raise ConnectionError(str(error)) from None
        sinks.append(sink)
        if is_refused:
            raise RefusedError("it is too large for the topic")

    return send


def _to_apprise(url: str) -> Send:
    try:
        import apprise
    except ImportError:
        raise InputError(
            "A chat or mail URL for --alerts needs the alerts extra: pip install apprise."
        ) from None
    service = apprise.Apprise()
    if not service.add(url):
        raise InputError("Apprise does not accept a URL that was given to --alerts.")

    def send(line: str, key: str | None) -> None:
        alert = json.loads(line)
        # A zero-width space keeps a name such as @everyone from calling on people.
        summary = alert["summary"].replace("@", "@\u200b")
        body = f"{summary}\nSince {alert['time']}. Severity {alert['severity']:.2f}. Alert {alert['id']}."
        level = apprise.NotifyType.SUCCESS if alert["kind"] == "over" else apprise.NotifyType.WARNING
        if not service.notify(body, f"driftnest: {alert['kind']}", level, apprise.NotifyFormat.TEXT):
            raise ConnectionError("the service did not take it")

    return send
