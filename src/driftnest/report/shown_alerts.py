"""What the page adds to the run's alert log: each alert's details, and a rank for each key.

It covers only the alerts that were raised while the run had a report.
"""

from dataclasses import dataclass, field
from typing import Annotated, NamedTuple

from driftnest.monitor.alert import Alert
from driftnest.pipeline.outputs.alert_log import N_WORST, AlertLog, Episode
from driftnest.report.readings import Readings
from driftnest.storage.declare import saved
from driftnest.storage.kinds import (
    real,
)
from driftnest.storage.values import (
    PLACE,
    Count,
)

MOST_LISTED_KEYS = 5000
Attention = tuple[Annotated[float, real(0, 1)], Annotated[float, real(0, 1)], Count]
NO_ATTENTION = 0.0, 0.0, 0


@saved
@dataclass
class Details:
    moves: list[str]
    features: list[str]
    examples: list[str]
    usual: list[tuple[Count, Annotated[float, PLACE] | None]]
    close_up: Readings | None = None


class ShownAlert(NamedTuple):
    id: str
    episode: Episode
    details: Details


@saved
@dataclass
class ShownAlerts:
    details: dict[str, Details] = field(default_factory=dict)  # By the alert's id.
    n_alerts: Count = 0
    by_key: dict[str, Attention] = field(default_factory=dict)

    def open(self, alert: Alert, details: Details, log: AlertLog) -> None:
        self.n_alerts += 1
        self.details[alert.id] = details
        if len(self.details) > 2 * N_WORST:
            self.details = {each.id: each.details for each in self.worst(log)}
        if alert.key is not None:
            _, worst, count = self.attention(alert.key)
            self.by_key[alert.key] = alert.severity, max(worst, alert.severity), count + 1
        if len(self.by_key) > 2 * MOST_LISTED_KEYS:
            kept = sorted(self.by_key, key=self.attention, reverse=True)[:MOST_LISTED_KEYS]
            self.by_key = {key: self.by_key[key] for key in kept}

    def close(self, over: Alert) -> None:
        if over.key in self.by_key:
            self.by_key[over.key] = 0.0, *self.by_key[over.key][1:]

    def attention(self, key: str | None) -> Attention:
        return NO_ATTENTION if key is None else self.by_key.get(key, NO_ATTENTION)

    def all(self, log: AlertLog) -> list[ShownAlert]:
        return [
            ShownAlert(alert_id, log.episodes[alert_id], details)
            for alert_id, details in self.details.items()
            if alert_id in log.episodes
        ]

    def worst(self, log: AlertLog) -> list[ShownAlert]:
        episodes = log.worst(self.details)
        return [ShownAlert(alert_id, each, self.details[alert_id]) for alert_id, each in episodes.items()]
