"""Drive an algorithm over a stream, so that the result never depends on how rows are cut into calls."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any

import numpy as np

from driftnest.kernels.arrays import Floats, Ints
from driftnest.model.ahead import results_in_order
from driftnest.model.clock import Clock
from driftnest.model.engine import Engine, Refresh, Worked
from driftnest.model.geometry import METRICS
from driftnest.model.profiles import describe_clusters
from driftnest.model.scaling import Scaler, advise_on_magnitude
from driftnest.model.window import Window
from driftnest.storage.container import saved
from driftnest.tracking.events import Cluster, Event
from driftnest.tracking.summary import Space, Summary, empty_summary
from driftnest.tracking.tracker import Span, Tracker, renumbered

_WINDOWS_IN_A_JOB, _VALUES_IN_A_JOB = 16, 1_000_000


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
        scores: Floats | None = None,
        immediate: bool = False,
        n_threads: int = 1,
    ) -> Outcome:
        """Learn checked rows. ``scores`` takes their outlier scores, from the same moment as their labels."""
        outcome = Outcome(np.empty(len(rows), np.int64))
        window, start = self.window, 0
        ahead: Iterator[Worked] | None = None
        while start < len(rows):
            if self.engine.has_independent_windows and ahead is None and self.n_windows and not window.n_open:
                jobs = self.jobs(rows[start:], None if weights is None else weights[start:], self.n_windows)
                ahead = chain.from_iterable(results_in_order(jobs, n_threads))
            due = self._next_refresh()
            piece = slice(start, min(len(rows), start + due - window.n_open))
            times = self.clock.tick(None if timestamps is None else timestamps[piece], piece.stop - start)
            # A window that was worked ahead needs no copy, unless it is the last one.
            is_passing = ahead is not None and piece.stop + window.size <= len(rows)
            place = window.append(
                None if is_passing else rows[piece], times, None if weights is None else weights[piece]
            )
            closes = window.n_open == window.size
            if immediate or self.engine.learns_row_by_row or not closes:
                labels = outcome.labels[piece]
                self.engine.learn(
                    self.positions(rows[piece]),
                    times,
                    window.buffer.weights[place],
                    labels,
                    np.empty(len(times)) if scores is None else scores[piece],
                )
                window.buffer.labels[place] = labels
            if window.n_open == due:
                settled = self._refresh(
                    outcome, closes, next(ahead) if ahead else None, rows[piece] if is_passing else None
                )
                if closes and not immediate:
                    here = slice(max(piece.stop - window.size, 0), piece.stop)
                    outcome.labels[here] = settled[here.start - here.stop :]
                    if scores is not None:
                        self.engine.predict(self.positions(rows[here]), settled.copy(), scores[here])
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

    def take_window(self, worked: Worked) -> Outcome:
        """Track a window of an untimed stream whose rows lie elsewhere. Its events have no exemplars."""
        outcome = Outcome(np.empty(0, np.int64))
        self.window.append(None, self.clock.tick(None, self.window.size), None)
        outcome.labels = self._refresh(outcome, True, worked)
        for place, event in enumerate(outcome.events):
            if profile := event.profile:
                bare = replace(profile, exemplars=profile.exemplars[:0], exemplar_rows=())
                outcome.events[place] = replace(event, profile=bare)
        return outcome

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

    def clusters(self, only: set[int] | None = None, values: Floats | None = None) -> dict[int, Cluster]:
        """``values`` stands in for those of the latest window."""
        recent = self.window.recent()
        geometry = METRICS[self.settings["metric"]]
        return describe_clusters(
            self.current(),
            self.tracker,
            recent if values is None else recent._replace(values=values),
            self.clock,
            self.space,
            geometry,
            self.names,
            only,
        )

    def _next_refresh(self) -> int:
        """Return the count of open rows at which to refresh.

        In the first window it doubles, until the steps are 256 rows, or about a quarter of a larger window.
        """
        size, n_open = self.window.size, self.window.n_open
        if self.n_windows:
            return size
        step = 1 << min(max(n_open.bit_length() - 1, 0), max((size // 4).bit_length(), 8))
        return min(size, max(self.engine.first_refresh, (n_open // step + 1) * step))

    def jobs(
        self, rows: Floats, weights: Floats | None, first_window: int
    ) -> Iterator[Callable[[], Iterator[Worked]]]:
        """Yield the work on runs of whole windows. Scale and epsilon need only raw rows, so they go first."""
        size = self.window.size
        n_rows = len(rows) // size * size
        step = size * max(1, min(_WINDOWS_IN_A_JOB, _VALUES_IN_A_JOB // (size * rows.shape[1])))
        for start in range(0, n_rows, step):
            part = slice(start, min(start + step, n_rows))
            positions = self.positions(rows[part])
            spaces = [
                self.scaler.learn(positions[row : row + size], size) for row in range(0, len(positions), size)
            ]
            own_weights = np.ones(len(positions)) if weights is None else weights[part]
            yield self.engine.plan(positions, own_weights, spaces, first_window + start // size)

    def _refresh(
        self, outcome: Outcome, closes: bool, worked: Worked | None = None, values: Floats | None = None
    ) -> Ints:
        """Work the clusters out again, and return the labels of the open rows."""
        recent, n_open = self.window.recent(), self.window.n_open
        if not self.n_windows:
            self.scaler = Scaler.start(self.settings, len(self.space.gain))
            self.clock.paces = []
        self.clock.learn_pace(recent.times)
        if worked:
            summary, groups, self.space, epsilon, n_distances = worked
            self.engine.n_distances += n_distances
        else:
            positions, rate = self.positions(recent.values), self.clock.fade_rate
            self.space = self.scaler.learn(positions, n_open)
            summary, groups = self.engine.refresh(
                Refresh(positions, *recent[1:3], n_open, self.space, self.n_windows, closes, rate)
            )
            epsilon = self.engine.epsilon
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
            if self.engine.has_independent_windows:
                outcome.windows.append((span.first_row, n_open, epsilon, summary))
        if events:
            arrived = {event.cluster for event in events if event.kind in ("birth", "return")}
            profiles = self.clusters(arrived, values) if arrived else {}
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
