"""Chat, mail and the other services that Apprise knows."""

import json
import re
from typing import Any

from driftnest.errors import InputError
from driftnest.io.delivery.protocol import ANSWER_SECONDS, DeliveryError, Receiver, episode_of, post

# These take only their own JSON.
CHAT_WEBHOOK = re.compile(
    r"(?i)https://(hooks\.slack(-gov)?\.com/services|(\w+\.)?discord(app)?\.com/api/(v\d+/)?webhooks|chat\.googleapis\.com)/"
)


def to_apprise(url: str) -> Receiver:
    try:
        import apprise
    except ImportError:
        raise InputError(
            "A chat or mail URL for --alerts needs the alerts extra: pip install apprise."
        ) from None
    services, scheme = apprise.Apprise(), url.partition(":")[0].lower()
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
    if "rto=" not in url:
        service.socket_read_timeout = ANSWER_SECONDS

    def send(line: str, key: str | None) -> None:
        alert = json.loads(line)
        if kind in ("NotifyOpsgenie", "NotifySplunk"):  # These join an `over` to its incident by a key.
            service.alias = service.entity_id = episode_of(alert)
        if kind == "NotifyOpsgenie" and alert["kind"] == "over":
            return _close_in_opsgenie(service, alert)
        # A zero-width space keeps a name such as @everyone from calling on people.
        summary = alert["summary"].replace("@", "@\u200b")
        body = f"{summary}\nSince {alert['time']}. Severity {alert['severity']:.2f}. Alert {alert['id']}."
        level = apprise.NotifyType.SUCCESS if alert["kind"] == "over" else apprise.NotifyType.WARNING
        if not services.notify(body, f"driftnest: {alert['kind']}", level, apprise.NotifyFormat.TEXT):
            raise DeliveryError("the service did not take it", is_refusal=None)
        return None

    return Receiver(send)


def _close_in_opsgenie(service: Any, alert: dict[str, Any]) -> None:
    """Apprise closes only what it remembers having opened, and by the id of the request."""
    from apprise.plugins.opsgenie import OPSGENIE_API_LOOKUP

    url = f"{OPSGENIE_API_LOOKUP[service.region_name]}/{episode_of(alert)}/close?identifierType=alias"
    post(url, json.dumps({"note": alert["summary"]}), Authorization=f"GenieKey {service.apikey}")
