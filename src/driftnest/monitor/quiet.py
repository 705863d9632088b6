"""The rules by which users silence a kind of false alert, such as ``spike of flow up to 0.74``."""

import re
from typing import get_args

from driftnest.monitor.alert import Alert, Cause, score_of, severity_of
from driftnest.monitor.constants import WORSE
from driftnest.tracking.catalog import Note

QUIET = re.compile(
    rf"(?i)(?P<cause>{'|'.join(get_args(Cause))})"
    r"( of (?P<feature>.+?))?( up to (?P<severity>[01]([.,]\d+)?))?"
)


def silences(note: Note, cause: Cause, feature: str | int | None, severity: float) -> bool:
    """Tell whether a cluster's note silences what was found in one feature, or in none."""
    rules = filter(None, map(QUIET.fullmatch, note.quiet))
    return note.muted or any(
        rule["cause"].lower() == cause
        and (not rule["feature"] or rule["feature"].casefold() == str(feature).casefold())
        and severity <= float((rule["severity"] or "1").replace(",", "."))
        for rule in rules
    )


def rules_for(alert: Alert) -> list[str]:
    """Return the rules that silence alerts like this one, unless they are clearly worse."""
    most = min(severity_of(WORSE * score_of(alert.severity)) + 0.005, 1)
    features = [each.feature for each in (*alert.contrasts, *alert.swings)]
    if alert.cause == "state" or not features:
        return [f"{alert.cause} up to {most:.2f}"]
    return [f"{alert.cause} of {feature} up to {most:.2f}" for feature in features]
