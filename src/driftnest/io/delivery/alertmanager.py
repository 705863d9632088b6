"""Alertmanager's API v2.

It tells its receivers only of what is firing when a group's timer runs out. So an alert is kept firing for
the longest such wait, however soon it is over.
"""

import contextlib
import json
import re
import time
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import Any
from urllib.parse import parse_qsl

from driftnest.io.delivery.protocol import (
    CONNECT_SECONDS,
    MAX_ALERTS,
    Receiver,
    checked_url,
    episode_of,
    level_of,
    post,
    split_url,
)

ALERTS_PATH = "/api/v2/alerts"
_STATUS_PATH = "/api/v2/status"
_OPEN_SECONDS = 30 * 86_400.0  # After its last sending, so that an alert outlasts a run that is down.
_RESOLVED_SECONDS = 300.0  # For this long, Alertmanager expects to be told of an end again.
_CLOCK_SKEW = 300.0  # An end that lies in the server's future would resolve nothing.
_STATUS_SECONDS = 60.0  # How long its status is trusted.
_DEFAULT_WAITS = {"group_wait": 30.0, "group_interval": 300.0}
_LONGEST_WAIT = 3600.0  # A slower route is likely one for digests, and must not keep every alert firing.
_UNITS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800, "y": 31_536_000}


def to_alertmanager(address: str) -> Receiver:
    """alertmanager://HOST:PORT or alertmanager+https://HOST. A query adds labels, as in ?team=ops."""
    url = split_url(address)
    scheme = url.scheme.removeprefix("alertmanager").lstrip("+") or "http"
    path = url.path.rstrip("/").removesuffix(ALERTS_PATH)
    server = _Alertmanager(checked_url(f"{scheme}://{url.netloc}{path}"), dict(parse_qsl(url.query)))
    return Receiver(server.send, server.reminders)


class _Alertmanager:
    """A reminder is an episode's first alert, with the server's times when it `opened` and `closes`."""

    def __init__(self, root: str, labels: dict[str, str]) -> None:
        self.reminders: dict[str, str] = {}
        self._root = root
        self._labels = labels
        self._longest_wait = _longest_wait("")
        self._clock_offset = 0.0
        self._next_status = 0.0

    def send(self, line: str, _: str | None) -> None:
        self._read_status()
        now = time.time() + self._clock_offset
        alert = json.loads(line)
        episode = episode_of(alert)
        is_reminder = "opened" in alert
        if not is_reminder:
            alert = self._reminder(alert, now)
        if "closes" in alert and not is_reminder:
            self._clear_end(alert, now)
        self._post(alert, alert["opened"], alert.get("closes", now + _OPEN_SECONDS))
        if "closes" in alert and now > alert["closes"] + _RESOLVED_SECONDS:
            self.reminders.pop(episode, None)
        elif episode in self.reminders or len(self.reminders) < MAX_ALERTS:
            self.reminders[episode] = json.dumps(alert)

    def _reminder(self, alert: dict[str, Any], now: float) -> dict[str, Any]:
        if alert["kind"] != "over":
            return alert | {"examples": [], "opened": now}
        first: dict[str, Any] = json.loads(self.reminders.get(episode_of(alert), "{}"))
        hold = 1.2 * self._longest_wait + 2  # The server's clock is known only to a second.
        # An `over` whose alert is not remembered has nothing to wait for.
        opened = first.get("opened", now - hold)
        return (first or alert) | {
            "opened": opened,
            "closes": max(now, opened + hold),
            "over": alert["summary"],
        }

    def _clear_end(self, alert: dict[str, Any], now: float) -> None:
        """Alertmanager keeps the later of two ends that lie ahead, so only a past one can clear it."""
        if alert["closes"] > now:
            # An earlier start would make its group's timer run out while the alert is cleared.
            self._post(alert, alert["opened"], max(now, alert["opened"]))
        else:
            self._post(alert, now - _CLOCK_SKEW, now - _CLOCK_SKEW)

    def _post(self, alert: dict[str, Any], start: float, end: float) -> None:
        labels = {
            "alertname": "driftnest",
            "severity": level_of(alert),
            "key": alert["key"],
            "cause": alert["cause"],
            **self._labels,
            "episode": episode_of(alert),
        }
        noted = [
            name for name in ("summary", "over", "cluster", "name", "time") if alert.get(name) is not None
        ]
        record = {
            "labels": {name: value for name, value in labels.items() if value},
            "annotations": {name: str(alert[name]) for name in noted},
            "startsAt": _stamp(start),
            "endsAt": _stamp(end),
        }
        post(self._root + ALERTS_PATH, json.dumps([record]))

    def _read_status(self) -> None:
        """Learn the server's clock and its waits. A proxy may hide them, and then the defaults hold."""
        import requests

        if time.monotonic() < self._next_status:
            return
        with contextlib.suppress(OSError, ValueError, LookupError, TypeError):
            answer = requests.get(self._root + _STATUS_PATH, timeout=CONNECT_SECONDS, allow_redirects=False)
            self._next_status = time.monotonic() + _STATUS_SECONDS
            self._clock_offset = parsedate_to_datetime(answer.headers["Date"]).timestamp() - time.time()
            self._longest_wait = _longest_wait(answer.json()["config"]["original"])


def _longest_wait(config: str) -> float:
    """The server writes its configuration out afresh, so the root route's settings are indented by two."""
    waits = []
    for name, default in _DEFAULT_WAITS.items():
        if not re.search(rf"(?m)^  {name}:", config):
            waits.append(default)
        for duration in re.findall(rf"(?m)^[ -]+{name}: (\w+)", config):
            parts = re.findall(r"(\d+)(ms|[smhdwy])", duration)
            waits.append(sum(int(number) * _UNITS[unit] for number, unit in parts))
    return min(max(waits), _LONGEST_WAIT)


def _stamp(moment: float) -> str:
    return datetime.fromtimestamp(moment, UTC).isoformat()
