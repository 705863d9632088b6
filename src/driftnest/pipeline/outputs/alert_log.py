"""The one log of a run's alerts. The report, `inspect` and Prometheus all read it."""

import math
from dataclasses import dataclass, field
from typing import Annotated

from driftnest.monitor.alert import Alert
from driftnest.monitor.quiet import rules_for
from driftnest.storage.declare import saved
from driftnest.storage.kinds import real
from driftnest.storage.values import ANY_REAL, Count, Label, Time

N_LATEST = 2000  # The log keeps these for `inspect`,
N_WORST = 500  # and these for the report, however old they are.
MOST_LISTED_KEYS = 5000
MOST_KEYS_OF_AN_ALERT = 200
_SLACK = 200  # So that it is not sorted for every alert.
Moment = tuple[Count, Time]  # A row, and its time.
Severity = Annotated[float, real(0, 1)]
Attention = tuple[Severity, Severity, Count]  # A key's worst open alert, its worst, and their count.


@saved
@dataclass
class Evidence:
    """What an alert showed."""

    moves: list[str] = field(default_factory=list)  # In words, the largest first.
    features: list[str] = field(default_factory=list)  # The names of those that moved.
    examples: list[str] = field(default_factory=list)  # Packed rows. Only the worst alerts keep them.


@saved
@dataclass
class Episode:
    """An alert, joined with the `over` that ends it."""

    key: str | None
    cluster: Label
    kind: str
    cause: str
    severity: Severity
    summary: str
    like: str  # The quiet rules that would silence such alerts.
    evidence: Evidence
    start: Moment
    raised_row: Count
    wall_start: Time | None  # Only if the run goes by the wall clock.
    end: Moment | None = None
    over_row: Count | None = None  # The row that raised its `over`.
    wall_end: Time | None = None
    keys: tuple[str, ...] = ()  # The first of them, if it is about several.
    n_keys: Count = 0

    @property
    def is_open(self) -> bool:
        return self.end is None

    @property
    def start_time(self) -> float:
        return self.start[1] if self.wall_start is None else self.wall_start

    @property
    def end_time(self) -> float | None:
        if self.end is None:
            return None
        return self.end[1] if self.wall_end is None else self.wall_end

    def list_keys(self, keys: tuple[str, ...]) -> None:
        self.keys = keys[:MOST_KEYS_OF_AN_ALERT]
        self.n_keys = len(keys)


@saved
@dataclass
class KeyAlerts:
    open: dict[str, Severity] = field(default_factory=dict)  # By the alert's id.
    worst: Severity = 0.0
    count: Count = 0


@saved
@dataclass
class AlertLog:
    episodes: dict[str, Episode] = field(default_factory=dict)  # By the alert's id, the oldest first.
    complete_from: Annotated[float, ANY_REAL] = -math.inf  # Some episodes up to this time have been dropped.
    n_alerts: Count = 0
    by_key: dict[str, KeyAlerts] = field(default_factory=dict)

    def open(self, alert: Alert, summary: str, evidence: Evidence, wall_time: float | None) -> None:
        self.episodes[alert.id] = Episode(
            key=alert.key,
            cluster=alert.cluster,
            kind=alert.kind,
            cause=alert.cause,
            severity=alert.severity,
            summary=summary,
            like=" | ".join(rules_for(alert)),
            evidence=evidence,
            start=(alert.row, alert.time),
            raised_row=alert.raised_row,
            wall_start=wall_time,
        )
        self.episodes[alert.id].list_keys(alert.keys)
        self.n_alerts += 1
        for key in _keys_of(alert):
            self._count_for(key, alert.id, alert.severity)
        if self.n_alerts % N_WORST == 0:
            self._drop_examples()
        if len(self.episodes) > N_LATEST + N_WORST + _SLACK:
            self._drop_oldest()

    def close(self, over: Alert, wall_time: float | None) -> None:
        ends = over.ends or ""
        episode = self.episodes.get(ends)
        for key in _keys_of(over):
            if episode and episode.is_open and ends not in self.by_key.get(key, KeyAlerts()).open:
                self._count_for(key, ends, over.severity)  # It joined the outage after its page.
            self.by_key.get(key, KeyAlerts()).open.pop(ends, None)
        if episode is None:
            return
        episode.list_keys(over.keys)
        episode.cluster = over.cluster
        episode.end = (over.row + (over.n_rows or 0), over.time + (over.duration or 0))
        episode.over_row = over.raised_row
        episode.wall_end = wall_time

    def open_episodes(self) -> dict[str, Episode]:
        """Return those that are not over, the most severe first."""
        ids = [alert_id for alert_id, episode in self.episodes.items() if episode.is_open]
        return {alert_id: self.episodes[alert_id] for alert_id in self._ranked(ids)}

    def worst(self) -> dict[str, Episode]:
        """Return the most severe episodes that have evidence. Open ones come before all others."""
        ids = [alert_id for alert_id, episode in self.episodes.items() if episode.evidence.moves]
        return {alert_id: self.episodes[alert_id] for alert_id in self._ranked(ids)[:N_WORST]}

    def drop_open(self) -> None:
        self.episodes = {alert_id: each for alert_id, each in self.episodes.items() if not each.is_open}
        for alerts in self.by_key.values():
            alerts.open.clear()

    def attention(self, key: str | None) -> Attention:
        """Return a key's rank among the keys: those with an open alert sort highest."""
        if key not in self.by_key:
            return 0.0, 0.0, 0
        alerts = self.by_key[key]
        return max(alerts.open.values(), default=0.0), alerts.worst, alerts.count

    def _count_for(self, key: str, alert_id: str, severity: float) -> None:
        alerts = self.by_key.setdefault(key, KeyAlerts())
        alerts.open[alert_id] = severity
        alerts.worst = max(alerts.worst, severity)
        alerts.count += 1
        if len(self.by_key) > 2 * MOST_LISTED_KEYS:
            kept = sorted(self.by_key, key=self.attention, reverse=True)[:MOST_LISTED_KEYS]
            self.by_key = {each: self.by_key[each] for each in kept}

    def _drop_examples(self) -> None:
        worst = self.worst()
        for alert_id, episode in self.episodes.items():
            if alert_id not in worst:
                episode.evidence.examples = []

    def _ranked(self, ids: list[str]) -> list[str]:
        return sorted(ids, key=lambda each: (not self.episodes[each].is_open, -self.episodes[each].severity))

    def _drop_oldest(self) -> None:
        """Those that are over go first."""
        worst = self._ranked(list(self.episodes))[:N_WORST]
        ids = sorted(self.episodes, key=lambda each: self.episodes[each].is_open)
        for alert_id in ids[:-N_LATEST]:
            if alert_id not in worst:
                dropped = self.episodes.pop(alert_id)
                self.complete_from = max(self.complete_from, dropped.start_time)


def _keys_of(alert: Alert) -> tuple[str, ...]:
    return () if alert.key is None else alert.keys or (alert.key,)
