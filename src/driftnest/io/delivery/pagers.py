"""PagerDuty's Events API v2, and Alertmanager's API v2. In both, an `over` resolves its incident."""

import json
from datetime import UTC, datetime, timedelta
from typing import Any
from urllib.parse import SplitResult, parse_qsl, unquote, urlsplit

from driftnest.errors import InputError
from driftnest.io.delivery.protocol import Receiver, checked_url, episode_of, post

_OPEN_FOR = timedelta(days=30)  # After its last sending, so that an alert outlasts a run that is down.
_CLOCK_SKEW = timedelta(minutes=5)  # An end that lies in the server's future would resolve nothing.
_DETAILS = "kind", "cause", "cluster", "name", "key", "time", "severity", "contrasts", "examples"
ALERTS_PATH = "/api/v2/alerts"


def to_pagerduty(address: str) -> Receiver:
    """pagerduty://KEY, or Apprise's longer form. pagerduty+https://KEY@HOST/PATH names another server."""
    url = _split(address)
    (key, _, host), settings = url.netloc.partition("@"), dict(parse_qsl(url.query))
    source, _, component = unquote(url.path).strip("/").partition("/")
    endpoint = (
        f"https://events{'.eu' * (settings.get('region', '').lower() == 'eu')}.pagerduty.com/v2/enqueue"
    )
    if scheme := url.scheme.partition("+")[2]:
        endpoint, source, component = checked_url(f"{scheme}://{host}{url.path or '/v2/enqueue'}"), "", ""
    if not (key := settings.get("integrationkey") or unquote(key)):
        raise InputError("A PagerDuty address must be pagerduty://INTEGRATION_KEY.")
    fixed = {
        name: settings[name]
        for name in ("severity", "source", "component", "group", "class")
        if name in settings
    }

    def send(line: str, _: str | None) -> None:
        alert = json.loads(line)
        event: dict[str, Any] = {
            "routing_key": key,
            "dedup_key": episode_of(alert),
            "event_action": "resolve",
        }
        if alert["kind"] != "over":
            payload = {
                "summary": alert["summary"][:1024],
                "source": source or alert["key"] or "driftnest",
                "severity": _level(alert),
                "custom_details": {name: alert.get(name) for name in _DETAILS},
            }
            event |= {
                "event_action": "trigger",
                "payload": payload | ({"component": component} if component else {}) | fixed,
            }
        post(endpoint, json.dumps(event))

    return Receiver(send)


def to_alertmanager(address: str) -> Receiver:
    """alertmanager://HOST:PORT or alertmanager+https://HOST. A query adds labels, as in ?team=ops."""
    url = _split(address)
    scheme, path = url.scheme.removeprefix("alertmanager").lstrip("+") or "http", url.path.rstrip("/")
    endpoint = checked_url(f"{scheme}://{url.netloc}{path.removesuffix(ALERTS_PATH)}{ALERTS_PATH}")

    def send(line: str, _: str | None) -> None:
        """Labels identify an alert, so they hold only what its `over` has too."""
        alert, now = json.loads(line), datetime.now(UTC)
        start, end = (now - _CLOCK_SKEW,) * 2 if alert["kind"] == "over" else (now, now + _OPEN_FOR)
        labels = {
            "alertname": "driftnest",
            "severity": _level(alert),
            "key": alert["key"],
            "cause": alert.get("cause", "state"),
        }
        labels |= dict(parse_qsl(url.query)) | {"episode": episode_of(alert)}
        notes = {
            name: str(alert[name])
            for name in ("summary", "cluster", "name", "time")
            if alert[name] is not None
        }
        record = {"labels": {name: value for name, value in labels.items() if value}, "annotations": notes}
        post(endpoint, json.dumps([record | {"startsAt": start.isoformat(), "endsAt": end.isoformat()}]))

    return Receiver(send, forgets=True)


def _split(address: str) -> SplitResult:
    try:
        return urlsplit(address)
    except ValueError:  # Its message would show a part of the address.
        raise InputError("A URL for --alerts is malformed.") from None


def _level(alert: dict[str, Any]) -> str:
    return "critical" if alert["severity"] >= 0.6 else "warning"
