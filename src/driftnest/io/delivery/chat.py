"""Chat, mail and the other services that Apprise knows."""

import json
import re
from typing import Any
from urllib.parse import parse_qsl

from driftnest.errors import InputError
from driftnest.io.delivery.protocol import ANSWER_SECONDS, DeliveryError, Receiver, episode_of, level_of, post

# These take only their own JSON.
CHAT_WEBHOOK = re.compile(
    r"(?i)https://(hooks\.slack(-gov)?\.com/services|(\w+\.)?discord(app)?\.com/api/(v\d+/)?webhooks|chat\.googleapis\.com)/"
)
_LIKE_OPSGENIE = "NotifyOpsgenie", "NotifyJira"
# Elsewhere, the title may be all that a list, a call or an inbox shows, so it holds the summary.
_SHOW_THE_BODY = "NotifySlack", "NotifyDiscord", "NotifyJSON", "NotifyXML", "NotifyForm"
_NOTIFY_TYPES = {"critical": "failure", "warning": "warning"}
_PRIORITIES = {"critical": 1, "warning": 3}  # P1 is the highest, though Apprise calls it low.
_LONGEST_SUMMARY = 1500  # Discord refuses a message of over 2,000 characters.


def to_apprise(url: str) -> Receiver:
    try:
        import apprise
    except ImportError:
        raise InputError(
            "A chat or mail URL for --alerts needs the alerts extra: pip install apprise."
        ) from None
    services = apprise.Apprise()
    scheme = url.partition(":")[0].lower()
    if not services.add(
        re.sub(r"(?i)^https://(\w+\.)?discord(app)?\.com/api/(v\d+/)?", "https://discord.com/api/", url)
    ):
        plugins: Any = apprise.plugins.N_MGR
        needs = (
            scheme in plugins
            and not plugins[scheme].enabled
            and plugins[scheme].requirements.get("packages_required")
        )
        raise InputError(
            f"A {scheme} URL for --alerts needs a package that is not installed: {needs}."
            if needs
            else "Apprise does not accept a URL that was given to --alerts."
        )
    service: Any = services[0]
    kind = type(service).__name__
    settings = dict(parse_qsl(url.partition("?")[2].lower()))
    if "rto" not in settings:
        service.socket_read_timeout = ANSWER_SECONDS
    if kind == "NotifyDiscord" and "thread_id" in settings:  # Apprise knows it only as `thread`.
        service.thread_id = settings["thread_id"]

    def send(line: str, key: str | None) -> None:
        alert = json.loads(line)
        level = level_of(alert)
        if kind == "NotifySplunk":
            service.entity_id = episode_of(alert)
        if kind in _LIKE_OPSGENIE:
            if alert["kind"] == "over":
                return _close_by_alias(service, alert)
            service.alias = episode_of(alert)
            if "priority" not in settings:
                service.priority = _PRIORITIES[level]
        # A zero-width space keeps a name such as @everyone from calling on people.
        summary = _cut(alert["summary"].replace("@", "@\u200b"), _LONGEST_SUMMARY)
        body = f"{summary}\nSince {alert['time']}. Severity {alert['severity']:.2f}. Alert {alert['id']}."
        if kind in _SHOW_THE_BODY or service.title_maxlen <= 0:
            title = f"driftnest: {alert['kind']}"
        else:
            one_line = " ".join(summary.split())
            title = _cut(f"driftnest: {one_line}", service.title_maxlen)
        notify_type = apprise.NotifyType("success" if alert["kind"] == "over" else _NOTIFY_TYPES[level])
        if not services.notify(body, title, notify_type, apprise.NotifyFormat.TEXT):
            raise DeliveryError("the service did not take it", is_refusal=None)
        return None

    return Receiver(send)


def _cut(text: str, most: int) -> str:
    if len(text) <= most:
        return text
    return text[: most - 1] + "…"


def _close_by_alias(service: Any, alert: dict[str, Any]) -> None:
    """Apprise closes only what it remembers having opened, and by the id of the request."""
    from apprise.plugins.jira import JIRA_API_LOOKUP
    from apprise.plugins.opsgenie import OPSGENIE_API_LOOKUP

    endpoints = JIRA_API_LOOKUP if type(service).__name__ == "NotifyJira" else OPSGENIE_API_LOOKUP
    url = f"{endpoints[service.region_name]}/{episode_of(alert)}/close?identifierType=alias"
    note = _cut(alert["summary"], _LONGEST_SUMMARY)
    post(url, json.dumps({"note": note}), Authorization=f"GenieKey {service.apikey}")
