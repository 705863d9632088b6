"""What a report remembers of one model's stream. Its size does not depend on the stream's length."""

from dataclasses import dataclass, field
from typing import Annotated, Any, Self

import numpy as np

from driftnest.kernels.arrays import Floats, Ints, Singles
from driftnest.model.estimator import StreamClusterer
from driftnest.pipeline.outputs.alert_log import Moment
from driftnest.pipeline.outputs.examples import shortened
from driftnest.report.frames import Budget, Frame, Sample, micro_sample, sampled
from driftnest.report.lives import Card, row_hashes
from driftnest.report.readings import Readings, RecentRows
from driftnest.storage.declare import rule_of, saved
from driftnest.storage.kinds import FEATURES, Array, require
from driftnest.storage.values import PLACE, Count, Id, Time
from driftnest.tracking.catalog import Profile
from driftnest.tracking.events import Cluster, Event

_MOST_PAUSES = 100
MOST_RECENT = 200


@saved
@dataclass
class History:
    budget: Budget
    origin: Annotated[Floats, Array(PLACE, FEATURES)]  # The first row. Samples are float32 offsets from it.
    first_row: Count
    first_time: Time
    open: Frame  # The rows since the last frame.
    frames: list[Frame] = field(default_factory=list)
    cards: dict[Id, Card] = field(default_factory=dict)
    events: list[Event] = field(default_factory=list)
    n_events: Count = 0
    readings: Readings | None = None
    alert_scores: Readings | None = None
    pauses: list[tuple[Moment, Moment]] = field(default_factory=list)  # The longest between two rows.
    recent: RecentRows | None = None  # For the close-up of the next alert.

    @classmethod
    def start(cls, budget: Budget, origin: Floats, first_row: int, first_time: float) -> Self:
        return cls(budget, origin.copy(), first_row, first_time, Frame.empty(first_row, len(origin)))

    def add_rows(
        self, rows: Floats, labels: Ints, scores: Floats, alert_scores: Floats, times: Floats, read: list[int]
    ) -> list[tuple[Card, int]]:
        """``read`` are the features of the readings. Return each new example's card and index."""
        frame = self.open
        first_row = self.open.stop
        codes = labels - labels.min()
        counts = np.bincount(codes)
        order = codes.astype(np.min_scalar_type(len(counts))).argsort(kind="stable")
        hashes = row_hashes(np.arange(first_row, first_row + len(labels)))
        newcomers = []
        ranks = hashes * (0.05 + scores) ** 2  # Typical rows rank low, and are spread over a cluster's life.
        self._note_pauses(first_row, times)
        for indices in np.split(order, counts[counts > 0].cumsum()[:-1]):
            cluster = int(labels[indices[0]])
            frame.counts[cluster] = frame.counts.get(cluster, 0) + len(indices)
            if cluster < 0:
                continue
            if cluster not in self.cards:
                first = first_row + int(indices[0]), float(times[indices[0]])
                self.cards[cluster] = Card.start(first, len(self.origin))
            card = self.cards[cluster]
            card.add(rows, indices, first_row, times)
            newcomers += [(card, index) for index in card.offer(ranks, indices, first_row)]
        values = relative(rows, self.origin)
        chosen = sampled(labels, hashes, self.budget.n_rows)
        frame.add_sample(Sample(values[chosen], labels[chosen]), hashes[chosen], self.budget.n_rows)
        frame.stop = first_row + len(labels)
        frame.time = float(times[-1])
        self._add_readings(RecentRows(values, labels, times, alert_scores), first_row, read)
        if len(self.cards) > 4 * self.budget.n_cards:
            self._forget_smallest()
        return newcomers

    def trim_recent(self) -> None:
        """Until this call, the recent rows include all that were just added."""
        if self.recent and len(self.recent.labels) > self.n_recent:
            self.recent = self.recent.cut(slice(-self.n_recent, None))

    @property
    def n_recent(self) -> int:
        return min(MOST_RECENT, self.budget.n_slots // 2)

    def add_events(self, events: list[Event]) -> None:
        for event in events:
            card = self.cards.get(event.cluster)
            if event.profile and card:
                card.about = about(event.profile) or card.about
            self.events.append(Event(event.kind, event.cluster, event.related[:20], event.row, event.time))
        self.n_events += len(events)
        if len(self.events) > 2 * self.budget.n_events:
            self.events = self.main_events()

    def main_events(self) -> list[Event]:
        """Return as many events as the budget allows, those of the largest clusters first."""

        def size(index: int) -> int:
            event = self.events[index]
            return max(self._size_of(cluster) for cluster in event.related or (event.cluster,))

        kept = sorted(range(len(self.events)), key=size)[-self.budget.n_events :]
        return [self.events[index] for index in sorted(kept)]

    def main_ids(self) -> list[int]:
        """Return the largest clusters, and as many more that an alert was about."""
        ranked = sorted(self.cards, key=lambda cluster: (-self._size_of(cluster), cluster))
        count = self.budget.n_cards
        return (
            ranked[:count] + [cluster for cluster in ranked[count:] if self.cards[cluster].is_alerted][:count]
        )

    def close_frame(self, model: StreamClusterer | None) -> None:
        """End the open frame, if it has rows. An expired key has no model to look at, and text has no map."""
        if not self.open.counts:
            return
        if model and self.budget.n_micro_clusters:
            micro, self.open.weights, self.open.links = micro_sample(model, self.budget.n_micro_clusters)
            self.open.micro = micro._replace(values=relative(micro.values, self.origin))
        self.frames.append(self.open)
        self.open = Frame.empty(self.open.stop, len(self.origin))

    def halve(self) -> None:
        """Join the frames in pairs. An odd first one stays."""
        odd = len(self.frames) % 2
        pairs = zip(self.frames[odd::2], self.frames[odd + 1 :: 2], strict=True)
        self.frames[odd:] = [early.followed_by(late, self.budget.n_rows) for early, late in pairs]

    def _add_readings(self, new: RecentRows, first_row: int, read: list[int]) -> None:
        n_slots = self.budget.n_slots
        if read:
            self.readings = self.readings or Readings.start(first_row, len(read))
            values = new.values if len(read) == len(self.origin) else new.values[:, read]
            self.readings.add(values, new.labels, new.times, n_slots)
        self.alert_scores = self.alert_scores or Readings.start(first_row, 1)
        self.alert_scores.add(new.alert_scores[:, None].astype(np.float32), new.labels, new.times, n_slots)
        self.recent = (self.recent or new.cut(slice(0))).followed_by(new)

    def _note_pauses(self, first_row: int, times: Floats) -> None:
        last = self.open.time if self.open.counts else self.frames[-1].time if self.frames else times[0]
        before = np.append(last, times[:-1])
        least = (
            min(end[1] - start[1] for start, end in self.pauses) if len(self.pauses) == _MOST_PAUSES else 0
        )
        long = np.flatnonzero(times - before > least)
        for index in long[(before - times)[long].argsort(kind="stable")[:_MOST_PAUSES]].tolist():
            self.pauses.append(
                ((first_row + index - 1, float(before[index])), (first_row + index, float(times[index])))
            )
        self.pauses = sorted(self.pauses, key=lambda ends: (ends[0][1] - ends[1][1], ends))[:_MOST_PAUSES]

    def _size_of(self, cluster: int) -> int:
        return self.cards[cluster].n_rows if cluster in self.cards else 0

    def _forget_smallest(self) -> None:
        """The newest stay too, or no new cluster could outgrow the old ones."""
        latest = sorted(self.cards, key=lambda cluster: (self.cards[cluster].last, self._size_of(cluster)))
        kept = {*self.main_ids(), *latest[-self.budget.n_cards :]}
        self.cards = {cluster: card for cluster, card in self.cards.items() if cluster in kept}
        for frame in (*self.frames, self.open):
            frame.counts = {
                cluster: count for cluster, count in frame.counts.items() if cluster in kept or cluster < 0
            }


@rule_of(History)
def _examples_are_rows_that_were_read(history: Any, settings: Any) -> None:
    rows = [row for card in history.cards.values() for _, row, _ in card.examples]
    require(max(rows, default=-1) < history.open.stop, "an example lies ahead")


def about(profile: Profile | Cluster) -> str:
    return shortened(profile.template or ", ".join(profile.keywords), 500)


def relative(values: Floats, origin: Floats | float) -> Singles:
    return np.clip(values - origin, -1e38, 1e38).astype(np.float32)
