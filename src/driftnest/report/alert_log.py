"""The most severe alerts of a run, each joined with the `over` that ends it."""

from dataclasses import dataclass, field

from driftnest.monitor.alert import Alert
from driftnest.report.examples import shortened
from driftnest.report.lives import Moment
from driftnest.report.readings import Readings
from driftnest.storage.schema.runs import ALERT_LOG, EPISODE

MOST_EPISODES, MOST_LISTED_KEYS = 500, 5000
Attention = tuple[float, float, int]  # The severity of a key's open alert and of its worst, and their count.
NO_ATTENTION = 0.0, 0.0, 0


@EPISODE.bind
@dataclass
class Episode:
    kind: str
    cause: str
    key: str | None
    cluster: int
    start: Moment
    raised_row: int
    severity: float
    moves: list[str]
    features: list[str]
    examples: list[str]
    usual: list[tuple[int, float | None]]  # The features of its close-up, and their usual levels.
    end: Moment | None = None
    last_row: int | None = None  # At which it was told to be over.
    close_up: Readings | None = None


@ALERT_LOG.bind
@dataclass
class AlertLog:
    episodes: dict[str, Episode] = field(default_factory=dict)  # By the alert's id.
    n_episodes: int = 0
    by_key: dict[str, Attention] = field(default_factory=dict)

    def open(
        self,
        alert: Alert,
        moves: list[str],
        features: list[str],
        examples: list[str],
        usual: list[tuple[int, float | None]],
    ) -> None:
        self.n_episodes += 1
        self.episodes[alert.id] = Episode(
            alert.kind,
            alert.cause,
            alert.key,
            alert.cluster,
            (alert.row, alert.time),
            alert.raised_row,
            alert.severity,
            [shortened(move, 500) for move in moves],
            list(map(shortened, features)),
            examples,
            usual,
        )
        if len(self.episodes) > 2 * MOST_EPISODES:
            self.episodes = self.worst()
        if alert.key is not None:
            _, worst, count = self.attention(alert.key)
            self.by_key[alert.key] = alert.severity, max(worst, alert.severity), count + 1
        if len(self.by_key) > 2 * MOST_LISTED_KEYS:
            kept = sorted(self.by_key, key=self.attention, reverse=True)[:MOST_LISTED_KEYS]
            self.by_key = {key: self.by_key[key] for key in kept}

    def close(self, over: Alert) -> None:
        if episode := self.episodes.get(over.ends or ""):
            episode.end = over.row + (over.n_rows or 0), over.time + (over.duration or 0)
            episode.cluster, episode.last_row = over.cluster, over.raised_row
        if over.key in self.by_key:
            self.by_key[over.key] = 0.0, *self.by_key[over.key][1:]

    def attention(self, key: str | None) -> Attention:
        return NO_ATTENTION if key is None else self.by_key.get(key, NO_ATTENTION)

    def worst(self) -> dict[str, Episode]:
        """Those that still go on are kept first."""
        ranked = sorted(self.episodes.items(), key=lambda item: (bool(item[1].end), -item[1].severity))
        return dict(ranked[:MOST_EPISODES])
