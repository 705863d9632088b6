"""What the episode builder knows of a stream, and how that follows the changes among clusters."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import numpy as np

from driftnest.kernels.arrays import Floats, Ints, Records
from driftnest.storage.schema.alerts import WATCH
from driftnest.tracking.alerts import episodes
from driftnest.tracking.alerts.alert import Alert
from driftnest.tracking.alerts.detectors.bank import N_DETECTORS, Detectors
from driftnest.tracking.alerts.detectors.incidents import INCIDENT
from driftnest.tracking.alerts.episodes import LONGEST_VISIT, NOBODY, USUAL_ROWS, usual_rows

RING_ROWS = 160
_REDRAWN = 0.1  # If a refresh moves this share of the rows, their clusters are no longer what they were.


class Turn(NamedTuple):
    """An episode opens or closes."""

    opens: bool
    n_taken: int  # Of the rows that were given.
    tally: Any


@WATCH.bind
@dataclass
class Watch:
    tallies: Records  # In order of cluster.
    progress: Records
    values: Floats  # The latest rows as they came, oldest first, with their times and labels.
    times: Floats
    labels: Ints
    opened: dict[int, Alert] = field(default_factory=dict)  # By cluster. A silent episode has none.
    detectors: Detectors = None  # type: ignore[assignment]  # They come with `prime`.
    incidents: Records = None  # One for each detector.
    told: dict[int, list[Alert]] = field(default_factory=dict)  # The open alerts of each detector.
    last_told: int = -1000  # How many rows there were at the latest alert, and at the latest new id.
    last_birth: int = -1000
    is_timed: bool = False
    is_dated: bool = False
    is_primed: bool = False
    is_fixed: bool = False  # Whether it watches a model that does not learn.

    @classmethod
    def start(cls, n_features: int, n_rows: int) -> Self:
        progress = np.array([(n_rows, 0, NOBODY)], episodes.PROGRESS)
        return cls(
            np.zeros(0, episodes.TALLY),
            progress,
            np.zeros((0, n_features)),
            np.zeros(0),
            np.zeros(0, np.int64),
        )

    @property
    def n_rows(self) -> int:
        return int(self.progress[0]["n_rows"])

    @property
    def home(self) -> int:
        return int(self.progress[0]["home"])

    def prime(self, lives: Records, labels: Ints, n_watched: int) -> None:
        """Learn what is usual from a catalog and the latest labels. A run of one label counts as one row."""
        self.is_primed, state = True, self.progress[0]
        self.detectors, self.incidents = Detectors.start(n_watched), np.zeros(N_DETECTORS, INCIDENT)
        for cluster, n_rows, n_visits in lives[["id", "n_rows", "n_visits"]].tolist():
            self.tally_of(cluster)["weight"] = min(n_rows, LONGEST_VISIT * n_visits)
        if len(lives):
            state["home"] = self.tallies["cluster"][self.tallies["weight"].argmax()]
            state["n_calm"] = len(labels)
        for cluster, n_runs in zip(
            *np.unique(labels[1:][np.diff(labels) != 0], return_counts=True), strict=True
        ):
            self._make_usual(int(cluster), n_runs / len(labels))
        if len(lives) and not self.shares().any():
            self._make_usual(self.home, 1.0)

    def take(self, values: Floats, times: Floats, labels: Ints, limits: episodes.Limits) -> Iterator[Turn]:
        start = n_remembered = 0
        while True:
            opened = np.flatnonzero(self.tallies["is_open"])
            n_taken, happened, place = episodes.scan(
                labels[start:], times[start:], self.tallies, opened, self.progress, limits
            )
            start += n_taken
            if happened == episodes.UNKNOWN:
                self.tally_of(int(labels[start]))
                continue
            self._remember(values[n_remembered:start], times[n_remembered:start], labels[n_remembered:start])
            if happened == episodes.NOTHING:
                return
            tally, n_remembered = self.tallies[place], start
            self.turn(tally, happened == episodes.OPENS, limits)
            if not tally["is_open"] or tally["habit"] < limits.habit:
                yield Turn(bool(tally["is_open"]), start, tally)

    def turn(self, tally: Any, opens: bool, limits: episodes.Limits) -> None:
        tally["is_open"], tally["evidence"], tally["lack"] = opens, 0.0, 0.0
        if opens:
            self._set_share(tally, tally["onset_share"])  # Its first rows were counted as usual.
            fade = 2 ** ((tally["habit_row"] - self.n_rows) / limits.habit_rows)
            tally["habit"], tally["habit_row"] = tally["habit"] * fade + 1, self.n_rows
        else:
            self.tallies["held_by"][self.tallies["held_by"] == tally["cluster"]] = NOBODY

    def admit(self, cluster: int, ages: Ints, leak: float) -> Any:
        """Count the rows that have just founded a cluster as its own, and return its tally."""
        self.last_birth = self.n_rows
        self.detectors.forget_latest()
        held = len(self.labels) - 1 - ages[ages < len(self.labels)]
        tally, self.labels[held] = self.tally_of(cluster), cluster
        tally["start"] = self.n_rows - len(self.labels) + held.min()
        tally["start_time"] = self.times[held.min()]
        tally["last_row"], tally["n_rows"] = self.n_rows - 1, len(held)
        tally["evidence"] = max(len(held) - leak * np.ptp(held), 1.0)
        return tally

    def follow(self, shown: Ints, settled: Ints, heirs: dict[int, int]) -> None:
        """Rows that a refresh has moved from one cluster to another are no more news than they were."""
        if heirs:
            self.detectors.forget(list(heirs))
        for gone, heir in heirs.items():
            own, target = self.tally_of(gone).copy(), self.tally_of(heir)
            if gone == self.home:
                self.progress[0]["home"], target["weight"] = heir, target["weight"] + own["weight"]
            elif own["is_open"] and not target["is_open"] and heir != self.home:
                self.tallies[self.tallies["cluster"] == heir] = own
                self.tallies["held_by"][self.tallies["held_by"] == gone] = heir
                target["cluster"], self.tally_of(gone)["is_open"] = heir, False
                self.opened = {heir if key == gone else key: alert for key, alert in self.opened.items()}
        if not len(moved := np.flatnonzero((shown != settled) & (np.minimum(shown, settled) >= 0))):
            return
        if len(moved) > _REDRAWN * len(shown):
            self.detectors.forget([*np.unique(shown[moved]), *np.unique(settled[moved])])
        ids, counts = np.unique(settled[moved], return_counts=True)
        for cluster, n_rows in zip(ids.tolist(), counts.tolist(), strict=True):
            self._make_usual(cluster, n_rows / len(shown))

    def keep_only(self, clusters: Ints) -> None:
        if len(self.tallies) > len(clusters) + 20:
            self.tallies = self.tallies[
                np.isin(self.tallies["cluster"], clusters) | (self.tallies["is_open"] > 0)
            ]

    def renumber(self, new_ids: dict[int, int]) -> None:
        tallies = self.tallies[np.isin(self.tallies["cluster"], list(new_ids))]
        for name in "cluster", "held_by":
            tallies[name] = [new_ids.get(cluster, NOBODY) for cluster in tallies[name].tolist()]
        self.tallies = np.sort(tallies, order="cluster")
        self.progress[0]["home"] = new_ids.get(self.home, NOBODY)
        self.detectors.renumber(new_ids)
        self.labels = np.array([new_ids.get(cluster, -1) for cluster in self.labels.tolist()], np.int64)
        self.opened = {new_ids[key]: alert for key, alert in self.opened.items() if key in new_ids}

    def shares(self) -> Floats:
        """Return each tally's share of the rows outside episodes."""
        n_calm = int(self.progress[0]["n_calm"])
        return (
            self.tallies["usual"] * np.exp((self.tallies["stamp"] - n_calm) / USUAL_ROWS) / usual_rows(n_calm)
        )

    def tally_of(self, cluster: int) -> Any:
        place = int(self.tallies["cluster"].searchsorted(cluster))
        if place == len(self.tallies) or self.tallies[place]["cluster"] != cluster:
            longer = np.zeros(len(self.tallies) + 1, episodes.TALLY)
            longer[:place], longer[place + 1 :] = self.tallies[:place], self.tallies[place:]
            longer[place]["cluster"], longer[place]["held_by"] = cluster, NOBODY
            self.tallies = longer
        return self.tallies[place]

    def _make_usual(self, cluster: int, share: float) -> None:
        tally = self.tally_of(cluster)
        if not tally["is_open"] and share > episodes.usual_share(
            tally["usual"], tally["stamp"], self.progress[0]["n_calm"]
        ):
            self._set_share(tally, share)
            tally["onset_share"] = share

    def _set_share(self, tally: Any, share: float) -> None:
        tally["stamp"] = n_calm = int(self.progress[0]["n_calm"])
        tally["usual"] = share * usual_rows(n_calm)

    def _remember(self, values: Floats, times: Floats, labels: Ints) -> None:
        self.values, self.times = _latest(self.values, values), _latest(self.times, times)
        self.labels = _latest(self.labels, labels)


def _latest(old: np.ndarray, new: np.ndarray) -> np.ndarray:
    return np.concatenate([old, new[-RING_ROWS:]])[-RING_ROWS:]
