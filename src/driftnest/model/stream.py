"""Drive an algorithm over a stream, so that the result never depends on how rows are cut into calls."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from driftnest.kernels.arrays import Floats, Ints
from driftnest.model.advice import advise_on_magnitude
from driftnest.model.clock import Clock
from driftnest.model.engine import Engine, Refresh
from driftnest.model.events import Cluster, Event
from driftnest.model.geometry import METRICS
from driftnest.model.profiles import describe_clusters
from driftnest.model.scaling import Scaler, Space
from driftnest.model.storage import saved
from driftnest.model.summary import Summary, empty_summary
from driftnest.model.tracker import Span, Tracker, renumbered
from driftnest.model.window import Window


@saved
@dataclass
class Outcome:
    """What one call saw."""

    labels: Ints
    events: list[Event] = field(default_factory=list)
    windows: list[tuple[int, int, float, Summary]] = field(default_factory=list)  # First row, rows, epsilon.
    advice: list[str] = field(default_factory=list)


@saved
@dataclass
class Stream:
    """All that a model has learned."""

    settings: dict[str, Any]
    names: tuple[str, ...] | None
    engine: Engine
    window: Window
    clock: Clock
    scaler: Scaler
    space: Space
    tracker: Tracker
    n_windows: int = 0
    n_refreshed: int = 0  # Open rows that the tracker has already seen.
    advice_given: list[str] = field(default_factory=list)
    metadata: dict[str, Any] = field(default_factory=dict)

    def feed(
        self,
        rows: Floats,
        timestamps: Floats | None,
        weights: Floats | None,
        immediate_scores: Floats | None = None,
    ) -> Outcome:
        """Learn checked rows. Given an array for the scores, keep every label immediate."""
        outcome = Outcome(np.empty(len(rows), np.int64))
        window, start = self.window, 0
        while start < len(rows):
            due = self._next_refresh()
            piece = slice(start, min(len(rows), start + due - window.n_open))
            times = self.clock.tick(None if timestamps is None else timestamps[piece], piece.stop - start)
            place = window.append(rows[piece], times, None if weights is None else weights[piece])
            closes = window.n_open == window.size
            if immediate_scores is not None or self.engine.learns_row_by_row or not closes:
                scores = np.empty(len(times)) if immediate_scores is None else immediate_scores[piece]
                labels = outcome.labels[piece]
                self.engine.learn(
                    self.positions(rows[piece]), times, window.buffer.weights[place], labels, scores
                )
                window.buffer.labels[place] = labels
            if window.n_open == due:
                settled = self._refresh(outcome, closes)
                if closes and immediate_scores is None:
                    n_here = min(piece.stop, window.size)
                    outcome.labels[piece.stop - n_here : piece.stop] = settled[-n_here:]
            start = piece.stop
        return outcome

    def feed_one(
        self, row: Floats | Sequence[float], timestamp: float | None, weight: float
    ) -> Outcome | None:
        """Do what `feed` does for one row, faster. Return None, having done nothing, if a refresh is due."""
        window, place = self.window, self.window.n_open
        if place + 1 == self._next_refresh():
            return None
        values, times, weights, labels = window.buffer
        values[place], times[place], weights[place] = row, self.clock.tick_one(timestamp), weight
        window.n_open, window.n_held = place + 1, min(window.n_held + 1, len(times))
        label, part = np.empty(1, np.int64), slice(place, place + 1)
        self.engine.learn(self.positions(values[part]), times[part], weights[part], label, np.empty(1))
        labels[place] = label[0]
        return Outcome(label, [], [], [])

    def flush(self) -> Outcome:
        """Close the open window early. The outcome holds the settled labels of its rows."""
        outcome = Outcome(np.empty(0, np.int64))
        if self.window.n_open:
            outcome.labels = self._refresh(outcome, closes=True)
        return outcome

    def advance(self, time: float) -> Outcome:
        """Let time pass, and end the clusters that fade below the least size."""
        outcome = Outcome(np.empty(0, np.int64))
        self.clock.now = max(self.clock.now, time)
        if (factor := self.clock.silence_factor) == 1:
            return outcome
        buffer, since = self.window.buffer, slice(self.n_refreshed, self.window.n_open)
        faded = [
            cluster
            for cluster, track in self.tracker.tracks.items()
            if (track.weight + buffer.weights[since][buffer.labels[since] == cluster].sum()) * factor
            < self.settings["min_cluster_size"]
        ]
        if faded:
            outcome.events = self.tracker.expire(faded, self.clock.n_rows, self.clock.now)
            self.tracker.next_id = max(self.tracker.next_id, self.engine.early_ids()[1])
            self.engine.relabel({cluster: cluster for cluster in self.tracker.tracks}, self.tracker.next_id)
        return outcome

    def renumber(self, outcome: Outcome) -> None:
        """Number ids from 0 with no gaps: first those that label a row, then the rest."""
        labeling = set(np.unique(outcome.labels).tolist()) - {-1}
        others = {cluster for event in outcome.events for cluster in (event.cluster, *event.related)}
        others |= self.tracker.tracks.keys() | self.tracker.graveyard.birth_times.keys()
        new_ids = {old: new for new, old in enumerate(sorted(labeling) + sorted(others - labeling))}
        self.tracker.renumber(new_ids)
        self.engine.relabel(new_ids, self.tracker.next_id)
        self.window.buffer.labels[:] = renumbered(self.window.buffer.labels, new_ids)
        outcome.labels = renumbered(outcome.labels, new_ids)
        outcome.windows = [
            (*about, summary._replace(labels=renumbered(summary.labels, new_ids)))  # type: ignore[misc]
            for *about, summary in outcome.windows
        ]
        outcome.events = [
            replace(
                event,
                cluster=new_ids[event.cluster],
                related=tuple(sorted(new_ids[cluster] for cluster in event.related)),
                profile=event.profile and replace(event.profile, id=new_ids[event.cluster]),
            )
            for event in outcome.events
        ]

    def positions(self, rows: Floats) -> Floats:
        return METRICS[self.settings["metric"]].positions(rows)

    def current(self) -> Summary:
        return self.engine.current() or empty_summary(len(self.space.gain))

    def clusters(self, only: set[int] | None = None) -> dict[int, Cluster]:
        geometry = METRICS[self.settings["metric"]]
        return describe_clusters(
            self.current(),
            self.tracker.tracks,
            self.window.recent(),
            self.clock,
            self.space,
            geometry,
            self.names,
            only,
        )

    def _next_refresh(self) -> int:
        """Return the count of open rows at which to refresh. The first window does so at 1, 2, 4, ..."""
        if self.n_windows:
            return self.window.size
        return min(self.window.size, 1 << self.window.n_open.bit_length())

    def _refresh(self, outcome: Outcome, closes: bool) -> Ints:
        """Work the clusters out again, and return the labels of the open rows."""
        recent, n_open = self.window.recent(), self.window.n_open
        positions = self.positions(recent.values)
        if not self.n_windows:
            self.scaler = Scaler.start(self.settings, positions.shape[1])
            self.clock.paces = []
        self.space = self.scaler.learn(positions, n_open)
        self.clock.learn_pace(recent.times)
        summary, groups = self.engine.refresh(
            Refresh(
                positions,
                recent.times,
                recent.weights,
                n_open,
                self.space,
                self.n_windows,
                closes,
                self.clock.fade_rate,
            )
        )
        groups = groups[-n_open:]
        span = Span(self.clock.n_rows - n_open, recent.times[-n_open:], groups, n_open - self.n_refreshed)
        ids, events = self.tracker.update(summary, self.space, span, *self.engine.early_ids())
        summary = summary._replace(labels=ids[summary.labels])
        self.engine.adopt(summary, self.space, self.tracker.next_id)
        labels = ids[groups]
        self.n_refreshed = 0 if closes else n_open
        if closes:
            if not self.n_windows:
                self._advise(advise_on_magnitude(positions, self.space.gain), outcome)
            self._advise(self.engine.advice, outcome)
            self.window.close(labels)
            self.n_windows += 1
            if self.engine.keeps_window_summaries:
                outcome.windows.append((span.first_row, n_open, self.engine.epsilon, summary))
        if events:
            arrived = {event.cluster for event in events if event.kind in ("birth", "return")}
            profiles = self.clusters(arrived) if arrived else {}
            outcome.events += [
                replace(event, profile=profiles.get(event.cluster))
                if event.kind in ("birth", "return")
                else event
                for event in events
            ]
        return labels

    def _advise(self, advice: str, outcome: Outcome) -> None:
        """Give each kind of advice once. Its kind is the text before the colon."""
        kind = advice.partition(":")[0]
        if kind and kind not in self.advice_given:
            self.advice_given.append(kind)
            outcome.advice.append(advice)
