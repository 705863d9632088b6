"""PagerDuty's Events API v2, in which an `over` resolves its incident."""

import json
from typing import Any
from urllib.parse import parse_qsl, unquote

from driftnest.errors import InputError
from driftnest.io.delivery.protocol import Receiver, checked_url, episode_of, level_of, post, split_url

_DETAILS = "kind", "cause", "cluster", "name", "key", "keys", "time", "severity", "contrasts", "examples"
_FIXED = "source", "component", "group", "class"
_SEVERITIES = "critical", "error", "warning", "info"
_HOSTS = {"us": "events.pagerduty.com", "eu": "events.eu.pagerduty.com"}
_LONGEST_SUMMARY = 1024
_LONGEST_SOURCE = 255
_MOST_DETAIL_BYTES = 480_000  # A whole event may have 512,000.


def to_pagerduty(address: str) -> Receiver:
    """pagerduty://KEY, or Apprise's longer form. pagerduty+https://KEY@HOST/PATH names another server."""
    url = split_url(address)
    settings = dict(parse_qsl(url.query))
    key, _, host = url.netloc.partition("@")
    key = settings.get("integrationkey") or unquote(key)
    if not key:
        raise InputError("A PagerDuty address must be pagerduty://INTEGRATION_KEY.")
    region = settings.get("region", "us").lower()
    if region not in _HOSTS:
        raise InputError("PagerDuty's ?region= must be us or eu.")
    fixed = {name: value for name, value in settings.items() if name in _FIXED}
    if "severity" in settings:
        fixed["severity"] = _severity(settings["severity"])
    scheme = url.scheme.partition("+")[2]
    if scheme:
        endpoint = checked_url(f"{scheme}://{host}{url.path or '/v2/enqueue'}")
    else:
        endpoint = f"https://{_HOSTS[region]}/v2/enqueue"
        source, _, component = unquote(url.path).strip("/").partition("/")
        if source:
            fixed.setdefault("source", source)
        if component:
            fixed.setdefault("component", component)

    def send(line: str, _: str | None) -> None:
        alert = json.loads(line)
        event: dict[str, Any] = {
            "routing_key": key,
            "dedup_key": episode_of(alert),
            "event_action": "resolve",
        }
        if alert["kind"] != "over":
            payload = {
                "summary": alert["summary"][:_LONGEST_SUMMARY],
                "source": (alert["key"] or "driftnest")[:_LONGEST_SOURCE],
                "severity": level_of(alert),
                "custom_details": _details(alert),
            }
            event |= {"event_action": "trigger", "payload": payload | fixed}
        post(endpoint, json.dumps(event))

    return Receiver(send)


def _severity(given: str) -> str:
    """As in Apprise, the start of a name will do."""
    for severity in _SEVERITIES:
        if severity.startswith(given.lower()):
            return severity
    raise InputError("PagerDuty's ?severity= must be critical, error, warning or info.")


def _details(alert: dict[str, Any]) -> dict[str, Any]:
    """Halve the largest detail until all fit. Only lists and texts can be large."""
    details = {name: alert[name] for name in _DETAILS if name in alert}
    while len(json.dumps(details)) > _MOST_DETAIL_BYTES:
        largest = max(details, key=lambda name: len(json.dumps(details[name])))
        details[largest] = details[largest][: len(details[largest]) // 2]
    return details
