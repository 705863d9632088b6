"""What a report remembers of one model's stream. Its size does not depend on the stream's length."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np

from driftnest.kernels.arrays import Floats, Ints, Singles
from driftnest.model.estimator import StreamClusterer
from driftnest.report.frames import Budget, Frame, Sample, micro_sample
from driftnest.storage.schema.runs import CARD, HISTORY
from driftnest.tracking.events import Cluster, Event

_LEAST_SHARE_OF_PEAK = 0.25  # The remains of a cluster do not describe it.


@CARD.bind
@dataclass
class Card:
    first_row: int
    last_row: int
    first_time: float
    last_time: float
    n_rows: int = 0
    peak_weight: float = 0.0
    moments: Singles | None = None  # Its first center, its latest center, and its latest spread.
    exemplar_rows: tuple[int, ...] = ()

    def describe(self, cluster: Cluster, origin: Floats) -> None:
        self.peak_weight = max(self.peak_weight, cluster.weight)
        if cluster.weight >= _LEAST_SHARE_OF_PEAK * self.peak_weight:
            center = _relative(cluster.center, origin)
            first = center if self.moments is None else self.moments[0]
            self.moments = np.array([first, center, _relative(cluster.spread, 0 * origin)])
            self.exemplar_rows = cluster.exemplar_rows or self.exemplar_rows


@HISTORY.bind
@dataclass
class History:
    budget: Budget
    origin: Floats  # Samples are kept in float32, so they are measured from the first row.
    first_row: int
    open: Frame  # The rows since the last frame.
    frames: list[Frame] = field(default_factory=list)
    cards: dict[int, Card] = field(default_factory=dict)
    events: list[Event] = field(default_factory=list)
    n_events: int = 0

    @classmethod
    def start(cls, budget: Budget, origin: Floats, first_row: int) -> Self:
        return cls(budget, origin.copy(), first_row, Frame.empty(first_row, len(origin)))

    def add_rows(self, rows: Floats, labels: Ints, times: Floats | None) -> None:
        frame, codes, places = self.open, labels + 1, np.arange(len(labels))
        counts = np.bincount(codes)
        firsts, lasts = np.empty((2, len(counts)), np.int64)
        firsts[codes[::-1]], lasts[codes] = places[::-1], places
        moments = frame.stop + places if times is None else times
        for code in counts.nonzero()[0].tolist():
            cluster, first, last, count = code - 1, int(firsts[code]), int(lasts[code]), int(counts[code])
            frame.counts[cluster] = frame.counts.get(cluster, 0) + count
            if cluster >= 0:
                card = self.cards.setdefault(cluster, Card(frame.stop + first, 0, float(moments[first]), 0.0))
                card.last_row, card.last_time = frame.stop + last, float(moments[last])
                card.n_rows += count
        chosen = Sample.choose(labels, self.budget.n_rows)
        latest = Sample(_relative(rows[chosen], self.origin), labels[chosen])
        frame.rows = frame.rows.followed_by(latest, self.budget.n_rows)
        frame.stop, frame.time = frame.stop + len(labels), float(moments[-1])
        if len(self.cards) > 4 * self.budget.n_cards:
            self._forget_smallest()

    def add_events(self, events: list[Event]) -> None:
        for event in events:
            if event.profile and (card := self.cards.get(event.cluster)):
                card.describe(event.profile, self.origin)
            self.events.append(Event(event.kind, event.cluster, event.related[:20], event.row, event.time))
        self.n_events += len(events)
        if len(self.events) > 2 * self.budget.n_events:
            self.events = self.main_events()

    def main_events(self) -> list[Event]:
        """Return as many events as the budget allows, those of the largest clusters first."""

        def size(place: int) -> int:
            event = self.events[place]
            return max(self._size_of(cluster) for cluster in event.related or (event.cluster,))

        kept = sorted(range(len(self.events)), key=size)[-self.budget.n_events :]
        return [self.events[place] for place in sorted(kept)]

    def largest(self, count: int) -> list[int]:
        return sorted(self.cards, key=self._size_of, reverse=True)[:count]

    def _look_at(self, model: StreamClusterer) -> None:
        """Note the model's present state in the open frame and the cards."""
        micro, weights, self.open.links = micro_sample(model, self.budget.n_micro_clusters)
        self.open.micro, self.open.weights = (
            micro._replace(values=_relative(micro.values, self.origin)),
            weights,
        )
        for cluster in model.clusters_.values():
            if card := self.cards.get(cluster.id):
                card.describe(cluster, self.origin)

    def close_frame(self, model: StreamClusterer | None) -> None:
        """End the open frame, if it has rows. An expired key has no model to look at."""
        if not self.open.counts:
            return
        if model:
            self._look_at(model)
        self.frames.append(self.open)
        self.open = Frame.empty(self.open.stop, len(self.origin))

    def halve(self) -> None:
        """Join the frames in pairs. An odd first one stays."""
        odd = len(self.frames) % 2
        pairs = zip(self.frames[odd::2], self.frames[odd + 1 :: 2], strict=True)
        self.frames[odd:] = [early.followed_by(late, self.budget.n_rows) for early, late in pairs]

    def _size_of(self, cluster: int) -> int:
        return self.cards[cluster].n_rows if cluster in self.cards else 0

    def _forget_smallest(self) -> None:
        """The newest stay too, or no new cluster could outgrow the old ones."""
        latest = sorted(
            self.cards, key=lambda cluster: (self.cards[cluster].last_row, self._size_of(cluster))
        )
        kept = {*self.largest(self.budget.n_cards), *latest[-self.budget.n_cards :]}
        self.cards = {cluster: card for cluster, card in self.cards.items() if cluster in kept}
        for frame in (*self.frames, self.open):
            frame.counts = {
                cluster: count for cluster, count in frame.counts.items() if cluster in kept or cluster < 0
            }


def _relative(values: Floats, origin: Floats) -> Singles:
    return np.clip(values - origin, -1e38, 1e38).astype(np.float32)
