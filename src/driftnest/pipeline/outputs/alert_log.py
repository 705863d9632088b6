"""The one log of a run's alerts. The report, `inspect` and Prometheus all read it."""

import math
from dataclasses import dataclass, field
from typing import Annotated

from driftnest.monitor.alert import Alert
from driftnest.monitor.quiet import rules_for
from driftnest.storage.declare import saved
from driftnest.storage.kinds import real
from driftnest.storage.values import ANY_REAL, PLACE, Count, Label, Time

N_LATEST = 2000  # The log keeps these for `inspect`,
N_WORST = 500  # and these for the report, however old they are.
MOST_LISTED_KEYS = 5000
_SLACK = 200  # So that it is not sorted for every alert.
Moment = tuple[Count, Time]  # A row, and its time.
Severity = Annotated[float, real(0, 1)]
Level = Annotated[float, PLACE]
Attention = tuple[Severity, Severity, Count]  # Of a key's open alert and of its worst, and their count.
_NO_ATTENTION = 0.0, 0.0, 0


@saved
@dataclass
class Evidence:
    """What an alert showed."""

    moves: list[str] = field(default_factory=list)  # In words, the largest first.
    features: list[str] = field(default_factory=list)  # The names of those that moved.
    examples: list[str] = field(default_factory=list)  # Packed rows. Only the worst alerts keep them.
    usual: list[tuple[Count, Level | None]] = field(default_factory=list)  # Two features' usual levels.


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


@saved
@dataclass
class AlertLog:
    episodes: dict[str, Episode] = field(default_factory=dict)  # By the alert's id, the oldest first.
    complete_from: Annotated[float, ANY_REAL] = -math.inf  # Some episodes up to this time have been dropped.
    n_alerts: Count = 0
    by_key: dict[str, Attention] = field(default_factory=dict)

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
        self.n_alerts += 1
        if alert.key is not None:
            for key in alert.keys or (alert.key,):
                self._count_for(key, alert.severity)
        if self.n_alerts % N_WORST == 0:
            self._drop_examples()
        if len(self.episodes) > N_LATEST + N_WORST + _SLACK:
            self._drop_oldest()

    def close(self, over: Alert, wall_time: float | None) -> None:
        for key in self.by_key.keys() & {over.key, *over.keys}:
            self.by_key[key] = 0.0, *self.by_key[key][1:]
        episode = self.episodes.get(over.ends or "")
        if episode is None:
            return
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
        self.by_key = {key: (0.0, worst, count) for key, (_, worst, count) in self.by_key.items()}

    def attention(self, key: str | None) -> Attention:
        """Return a key's rank among the keys: those with an open alert sort highest."""
        return _NO_ATTENTION if key is None else self.by_key.get(key, _NO_ATTENTION)

    def _count_for(self, key: str, severity: float) -> None:
        _, worst, count = self.attention(key)
        self.by_key[key] = severity, max(worst, severity), count + 1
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
