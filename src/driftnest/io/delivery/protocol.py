"""What a receiver is, and how one is spoken to over HTTP."""

import contextlib
from collections.abc import Callable
from typing import Any, NamedTuple
from urllib.parse import SplitResult, urlsplit

from driftnest.errors import InputError

# One that is cut off too soon would get the same alert for ever.
CONNECT_SECONDS = 10
ANSWER_SECONDS = 120
MAX_ALERTS = 10_000  # The most that are kept for one receiver.
_CRITICAL_SEVERITY = 0.6
_ABOUT_THE_BODY = (400, 413, 422)
_FORBIDDEN = 403
_LONGEST_WAIT = 3600.0


class Receiver(NamedTuple):
    send: Callable[[str, str | None], None]  # It takes an alert's JSON and key, or raises a DeliveryError.
    # What a receiver that forgets must be sent again, by episode. `send` keeps it, and a checkpoint saves it.
    reminders: dict[str, str] | None = None


class DeliveryError(ConnectionError):
    """Its reason is safe to show. ``is_refusal`` is None if the service does not say whose fault it is."""

    def __init__(self, reason: str, is_refusal: bool | None = False, wait: float = 0.0) -> None:
        super().__init__(reason)
        self.is_refusal = is_refusal
        self.wait = wait


def episode_of(alert: dict[str, Any]) -> str:
    """An `over` shares this with the alert that it ends."""
    return str(alert.get("ends") or alert["id"])


def level_of(alert: dict[str, Any]) -> str:
    return "critical" if alert["severity"] >= _CRITICAL_SEVERITY else "warning"


def split_url(address: str) -> SplitResult:
    try:
        return urlsplit(address)
    except ValueError:  # Its message would show a part of the address.
        raise InputError("A URL for --alerts is malformed.") from None


def checked_url(url: str) -> str:
    import requests

    try:
        requests.Request("POST", url).prepare()
    except ValueError:
        raise InputError("A URL for --alerts is malformed. It must be like https://HOST/PATH.") from None
    return url


def post(url: str, body: str, **headers: str) -> None:
    import requests
    import urllib3

    try:
        with requests.post(
            url,
            body.encode(errors="backslashreplace"),
            headers={"Content-Type": "application/json", **headers},
            timeout=(CONNECT_SECONDS, ANSWER_SECONDS),
            allow_redirects=False,  # A redirect may turn the POST into a GET, which would seem to work.
            stream=True,
        ) as response:
            status = response.status_code
            wait = 0.0
    except (OSError, ValueError) as error:
        raise DeliveryError(f"it cannot be reached ({type(error).__name__})") from None
    if not 200 <= status < 300:
        with contextlib.suppress(urllib3.exceptions.InvalidHeader):
            wait = urllib3.Retry().parse_retry_after(response.headers.get("Retry-After", "0"))
        # A 403 may be about our rights, or come from a firewall that has read the body.
        is_refusal = None if status == _FORBIDDEN else status in _ABOUT_THE_BODY
        raise DeliveryError(f"it answered {status}", is_refusal, min(wait, _LONGEST_WAIT))
