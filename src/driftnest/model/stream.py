"""Drive an algorithm over a stream, so that the result never depends on how rows are cut into calls."""

from bisect import bisect
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from driftnest.kernels.arrays import Floats, Ints
from driftnest.model.alerting import raise_alerts, with_ids
from driftnest.model.clock import Clock
from driftnest.model.detecting import learn_steps, watched_features
from driftnest.model.engine import Birth, Engine, Refresh
from driftnest.model.geometry import METRICS, Euclidean
from driftnest.model.profiles import Sitter, describe_catalog, describe_clusters
from driftnest.model.scaling import Scaler, advise_on_magnitude
from driftnest.model.strays import Strays
from driftnest.model.tracking import track
from driftnest.model.window import Rows, Window
from driftnest.storage.schema.models import OUTCOME
from driftnest.tracking.alerts.alert import Alert
from driftnest.tracking.alerts.episodes import UNSURE
from driftnest.tracking.alerts.watch import Watch
from driftnest.tracking.catalog import Catalog, CatalogEntry, Note
from driftnest.tracking.events import Cluster, Event, altered, with_id
from driftnest.tracking.footprints import is_among
from driftnest.tracking.identities import overlaps, renumbered
from driftnest.tracking.nursery import NO_STRAYS, Nursery
from driftnest.tracking.run import Run
from driftnest.tracking.summary import Space, Summary, empty_summary
from driftnest.tracking.tracker import Tracker

_SURE_ROWS = 256  # From here on, no refresh of the first window is left out.


class Call(NamedTuple):
    """Checked rows, and the arrays that take their labels and outlier scores."""

    rows: Floats
    timestamps: Floats | None
    weights: Floats | None
    labels: Ints
    scores: Floats | None  # From the same moment as the labels.
    names: Any  # An array of objects that takes the name of each label, or None.
    immediate: bool

    @classmethod
    def of(
        cls,
        rows: Floats,
        timestamps: Floats | None,
        weights: Floats | None = None,
        *,
        scored: bool,
        immediate: bool,
        named: bool = False,
    ) -> "Call":
        scores = np.empty(len(rows)) if scored else None
        names = np.empty(len(rows), object) if named else None
        return cls(rows, timestamps, weights, np.empty(len(rows), np.int64), scores, names, immediate)

    def part(self, start: int, stop: int) -> "Call":
        if start == 0 and stop >= len(self.rows):
            return self
        (rows, timestamps, weights, labels, scores, names, immediate), own = self, slice(start, stop)
        return Call(
            rows[own],
            None if timestamps is None else timestamps[own],
            None if weights is None else weights[own],
            labels[own],
            None if scores is None else scores[own],
            None if names is None else names[own],
            immediate,
        )

    def scores_or_scratch(self) -> Floats:
        return np.empty(len(self.rows)) if self.scores is None else self.scores


@OUTCOME.bind
@dataclass
class Outcome:
    """What the last call saw."""

    labels: Ints = field(default_factory=lambda: np.empty(0, np.int64))
    events: list[Event] = field(default_factory=list)
    windows: list[tuple[int, int, float, Summary]] = field(default_factory=list)  # First row, rows, epsilon.
    alerts: list[Alert] = field(default_factory=list)


@dataclass
class Stream:
    """All that a model has learned. Its steps add to `outcome`, which the caller clears."""

    settings: dict[str, Any]
    names: tuple[str, ...] | None
    engine: Engine
    window: Window
    clock: Clock
    scaler: Scaler
    space: Space
    tracker: Tracker
    catalog: Catalog
    watch: Watch | None = None  # Only while alerts are on.
    nursery: Nursery = NO_STRAYS
    n_windows: int = 0
    n_refreshed: int = 0  # Open rows that the tracker has already seen.
    advice_given: list[str] = field(default_factory=list)
    advice: list[str] = field(default_factory=list)  # Not yet passed on to the user.
    metadata: dict[str, Any] = field(default_factory=dict)
    outcome: Outcome = field(default_factory=Outcome)
    # It hears each row's immediate label in place of a watch, while a fleet feeds the stream.
    listener: Callable[[Ints, Sequence[Birth]], None] | None = None

    def feed(self, call: Call) -> None:
        window, start = self.window, 0
        window.make_room(window.n_open + len(call.rows))
        while start < len(call.rows):
            due = self.next_refresh()
            stop = min(len(call.rows), start + due - window.n_open)
            piece = call.part(start, stop)
            times = self.clock.tick(piece.timestamps, stop - start)
            place = self._hold(piece, times)
            closes = window.n_open == window.size
            engine = self.engine
            if call.immediate or engine.learns_row_by_row or engine.is_prompt or not closes or self.watch:
                self._label_at_once(piece, times, place)
            if window.n_open == due and (closes or not self._may_skip_refresh()):
                settled = self._refresh(closes)
                if closes:
                    self.hand_out(call.part(max(stop - window.size, 0), stop), settled)
            start = stop

    def judge(self, rows: Floats, timestamps: Floats | None) -> tuple[Ints, Floats, list[Alert]]:
        """Label rows and watch them, but learn nothing. The alerts count rows from the first one judged."""
        labels, scores = self.look_up_apart(rows)
        assert self.watch
        self.watch.is_timed = timestamps is not None
        times = self.watch.n_rows + np.arange(float(len(rows))) if timestamps is None else timestamps
        times = np.maximum.accumulate(np.append(self.watch.times[-1:], times))[-len(rows) :]
        return (
            self.catalog.joined(labels),
            scores,
            raise_alerts(self, self.values_of(rows), times, self.evidence(labels, scores, rows)),
        )

    def set_alerts(self, wanted: dict[str, Any], is_fixed: bool = False) -> None:
        """They change no label, so their settings may change at any row."""
        if not wanted.items() <= self.settings.items():
            self.settings = self.settings | wanted
        if not wanted["alerts"]:
            self.watch = None
        elif not self.watch or self.watch.is_fixed != is_fixed:
            n_rows = 0 if is_fixed else self.clock.n_rows - self.window.n_open * (not self.engine.is_prompt)
            self.watch = replace(
                Watch.start(self.window.n_features, n_rows), is_fixed=is_fixed, is_timed=self.clock.timed
            )
        if self.watch and not self.watch.is_primed:
            self.watch.prime(self.catalog.lives, self.window.recent().labels, len(watched_features(self)))
            learn_steps(self, self.watch.detectors)

    def values_of(self, rows: Floats) -> Floats:
        return rows

    def evidence(self, labels: Ints, scores: Floats | None, judged: Floats | None = None) -> Ints:
        """Return the labels for the episode builder. Noise counts only among rows that are ``judged``."""
        return np.where(labels < 0, UNSURE if judged is None else -1, labels)

    def size_of(self, cluster: int, share: float, strengths: Floats) -> float:
        return float(np.linalg.norm(strengths))

    def words_about(self, cluster: int) -> str | None:
        return None

    def with_words(self, sitter: Sitter) -> Sitter:
        return sitter

    @property
    def unused_id(self) -> int:
        """The first that neither the tracker nor the engine has issued."""
        return max(self.tracker.next_id, self.engine.early_ids()[1])

    @property
    def strays(self) -> Strays:
        return Strays(self)

    def admit(self, cluster: int, places: Ints, mean: Floats, variance: Floats) -> None:
        """List a new cluster. ``places`` are those of its rows in the open window. Some may lie before it."""
        places, buffer, n_open = places[places >= 0], self.window.buffer, self.window.n_open
        buffer.labels[places], first = cluster, int(places.min(initial=n_open))
        time = float(buffer.times[first]) if len(places) else self.clock.now
        self.catalog.admit(cluster, self.clock.n_rows - n_open + first, time, mean, variance)

    def hand_out(self, call: Call, settled: Ints) -> None:
        """Give the last rows of a window that has just closed their settled labels, if they want them."""
        if not call.immediate:
            call.labels[:] = settled[-len(call.rows) :]
            self.name_rows(call)
            if call.scores is not None:
                self.engine.predict(self.positions(call.rows), settled.copy(), call.scores)

    def name_rows(self, call: Call) -> None:
        """Show joined clusters under one id. The model keeps them apart, so that a join can be undone."""
        if self.catalog.notes:
            call.labels[:] = self.catalog.joined(call.labels)
        if call.names is not None:
            self.catalog.name_rows(call.labels, call.names)

    def flush(self) -> None:
        """Close the open window early. The outcome takes the settled labels of its rows."""
        if self.window.n_open:
            self.outcome.labels = self.catalog.joined(self._refresh(closes=True, is_last=True))
        self.outcome.events += self.tracker.announce_owed(self.catalog)

    def advance(self, time: float) -> None:
        """Let time pass, and end the clusters that fade below the least size."""
        self.clock.now = max(self.clock.now, time)
        if (factor := self.clock.silence_factor) == 1:
            return
        buffer, since = self.window.buffer, slice(self.n_refreshed, self.window.n_open)
        faded = [
            cluster
            for cluster, weight in self.tracker.tracks[["id", "weight"]].tolist()
            if (weight + buffer.weights[since][buffer.labels[since] == cluster].sum()) * factor
            < self.settings["min_cluster_size"]
        ]
        if faded:
            self.outcome.events += self.tracker.expire(faded, self.clock.n_rows, self.clock.now, self.catalog)
            self.tracker.next_id = self.unused_id
            self.engine.keep_only(self.tracker.living, self.tracker.next_id)

    def renumber(self) -> dict[int, int]:
        """Number ids from 0 with no gaps: first those that label a row, then the rest."""
        outcome = self.outcome
        labeling = set(np.unique(outcome.labels).tolist()) - {-1}
        others = {cluster for event in outcome.events for cluster in (event.cluster, *event.related)}
        others |= {*self.tracker.known, *self.catalog.lives["id"].tolist()}
        new_ids = {old: new for new, old in enumerate(sorted(labeling) + sorted(others - labeling))}
        self.tracker.renumber(new_ids)
        self.catalog.renumber(new_ids)
        self.engine.relabel(new_ids, self.tracker.next_id)
        if self.watch:
            self.watch.renumber(new_ids)
            self.watch.opened = {key: with_ids(alert, new_ids) for key, alert in self.watch.opened.items()}
            self.watch.told = {
                key: [with_ids(each, new_ids) for each in own] for key, own in self.watch.told.items()
            }
        outcome.alerts = [with_ids(alert, new_ids) for alert in outcome.alerts]
        self.window.buffer.labels[:] = renumbered(self.window.buffer.labels, new_ids)
        outcome.labels = renumbered(outcome.labels, new_ids)
        outcome.windows = [
            (*about, summary._replace(labels=renumbered(summary.labels, new_ids)))  # type: ignore[misc]
            for *about, summary in outcome.windows
        ]
        outcome.events = [
            altered(
                event,
                cluster=new_ids[event.cluster],
                related=tuple(sorted(new_ids[cluster] for cluster in event.related)),
                profile=partial(with_id, vars(event)["profile"], new_ids[event.cluster]),
            )
            for event in outcome.events
        ]
        return new_ids

    def set_notes(self, notes: dict[int, Note]) -> None:
        self.catalog.notes = {cluster: note for cluster, note in notes.items() if note}
        self.tracker.protected = frozenset(self.catalog.protected())

    def look_up(self, rows: Floats) -> tuple[Ints, Floats]:
        labels, scores = self.look_up_apart(rows)
        return self.catalog.joined(labels), scores

    def look_up_apart(self, rows: Floats) -> tuple[Ints, Floats]:
        """Rows that fit no current cluster are tried on the past ones, and on those that are only forming."""
        positions, labels, scores = self.positions(rows), np.empty(len(rows), np.int64), np.empty(len(rows))
        self.engine.predict(positions, labels, scores)
        self.strays.look_up(positions, labels, scores)
        return labels, scores

    def likeness(self, rows: Floats) -> dict[int, float]:
        """Return how like one row each cluster is, from 0 to 1. It halves at a usual cluster's radius."""
        catalog, gain = self.catalog, self.space.gain**2
        squares = (catalog.means - self.positions(rows)[0]) ** 2 @ gain
        radius = np.median(np.maximum(catalog.variances, 0) @ gain) if len(squares) else 0.0
        return dict(
            zip(catalog.lives["id"].tolist(), (1 / (1 + squares / max(radius, 1e-12))).tolist(), strict=True)
        )

    def positions(self, rows: Floats) -> Floats:
        return self.geometry.positions(rows)

    @property
    def geometry(self) -> Euclidean:
        return self.scaler.compression or METRICS[self.settings["metric"]]

    def current(self) -> Summary:
        return self.engine.current() or empty_summary(len(self.space.gain))

    def clusters(self) -> dict[int, Cluster]:
        return describe_clusters(self)

    def entries(self) -> dict[int, CatalogEntry]:
        in_use = set(self.window.buffer.labels[self.n_refreshed : self.window.n_open].tolist())
        return describe_catalog(self.catalog, self.tracker, in_use, self.geometry, self.names)

    def next_refresh(self) -> int:
        """Return the count of open rows at which to refresh."""
        size, n_open, early = self.window.size, self.window.n_open, self.engine.early_refreshes
        if self.n_windows:
            return size
        return min(size, early[bisect(early, n_open)] if n_open < early[-1] else 1 << n_open.bit_length())

    def prune_catalog(self) -> None:
        if self.catalog.may_have_spare_ids:
            self.catalog.prune([*self.tracker.living, *(each.cluster for each in self._open_alerts())])

    def _settle(
        self, summary: Summary, groups: Ints, recent: Rows, positions: Floats, closes: bool, is_last: bool
    ) -> Ints:
        """Give a refresh's groups their lasting ids, and return the labels of the open rows."""
        n_open, engine, n_micro = self.window.n_open, self.engine, len(summary.labels)
        run = Run(
            summary,
            np.array([0, n_micro]),
            np.array([self.space]),
            groups[-n_open:],
            recent.times[-n_open:],
            positions,
            recent.labels.copy(),
            np.empty(n_micro, np.int64),
            self.clock.n_rows - n_open,
            n_open - self.n_refreshed,
            closes,
            is_last,
            engine.reports_windows,
        )
        track(self, run, recent.values, 0)
        summary, labels = Summary(*summary[:-1], run.micro_labels), run.labels[-n_open:]
        engine.adopt(summary, self.space, self.tracker.next_id)
        self.nursery = NO_STRAYS
        self._follow_rows(labels, summary.labels)
        self.n_refreshed = 0 if closes else n_open
        if closes:
            self._advise(engine.advice)
            self.window.close(labels)
            self.n_windows += 1
            if engine.reports_windows:
                self.outcome.windows.append((run.first_row, n_open, engine.epsilon, summary))
        self.prune_catalog()
        if self.watch:
            self.watch.keep_only(self.catalog.lives["id"])
            learn_steps(self, self.watch.detectors)
        if self.watch and closes and not engine.is_prompt:
            rows, times = (array[-n_open:] for array in self.window.recent()[:2])
            self.outcome.alerts += raise_alerts(self, rows, times, self.evidence(labels, None), is_late=True)
        return labels

    def _may_skip_refresh(self) -> bool:
        n_open, engine = self.window.n_open, self.engine
        is_early = self.n_refreshed and n_open < _SURE_ROWS
        return bool(is_early and engine.is_doing_well(self.window.buffer.labels[self.n_refreshed : n_open]))

    def _hold(self, piece: Call, times: Floats) -> slice:
        return self.window.append(piece.rows, times, piece.weights)

    def _label_at_once(self, piece: Call, times: Floats, place: slice) -> None:
        buffer, positions, scores = self.window.buffer, self.positions(piece.rows), piece.scores_or_scratch()
        births = self.engine.learn(positions, times, buffer.weights[place], piece.labels, scores) or []
        if self.engine.has_strays:
            births = self.strays.gather(positions, place.start, piece.labels, scores)
        buffer.labels[place] = piece.labels
        for birth in births:
            self.admit(birth.cluster, place.start + birth.place - birth.ages, birth.mean, birth.variance)
        if self.listener:
            self.listener(self.evidence(piece.labels, scores), births)
        elif self.watch and self.engine.is_prompt:
            labels = self.evidence(piece.labels, scores)
            self.outcome.alerts += raise_alerts(self, self.values_of(piece.rows), times, labels, births)
        self.name_rows(piece)

    def _follow_rows(self, settled: Ints, ids: Ints) -> None:
        """An id that rows were shown under, but that no group has kept, goes into the one with its rows."""
        if not (self.engine.is_prompt or self.watch):
            return
        shown, heirs = self.window.buffer.labels[: len(settled)], dict[int, int]()
        if self.engine.is_prompt:
            if lost := set(shown[shown != settled].tolist()).difference(ids.tolist(), [-1]):
                for gone, heir in overlaps(shown, settled, is_among(shown, list(lost)) & (settled >= 0)):
                    heirs.setdefault(gone, heir)
            for gone in heirs.keys() - self.tracker.known if heirs else ():
                self.catalog.merge(gone, heirs[gone])
        if self.watch:
            self.watch.follow(shown, settled, heirs)
        shown[:] = settled if self.engine.is_prompt else shown

    def _open_alerts(self) -> list[Alert]:
        return list(self.watch.opened.values()) if self.watch else []

    def _refresh(self, closes: bool, is_last: bool = False) -> Ints:
        """Work the clusters out again, and return the labels of the open rows."""
        recent, n_open = self.window.recent(), self.window.n_open
        if not self.n_windows:
            self.scaler = self.scaler.afresh()
            self.clock.paces = []
        self.clock.learn_pace(recent.times)
        sample = self.scaler.inspect(
            recent.values, self.engine.uses_grain and self.settings["metric"] == "euclidean"
        )
        positions, rate = self.positions(recent.values), self.clock.fade_rate
        grain = self.scaler.grain(positions[-n_open:])
        self.space = self.scaler.learn(positions, n_open, sample)
        summary, groups = self.engine.refresh(
            Refresh(
                positions,
                *recent[1:3],
                n_open,
                self.space,
                self.n_windows,
                closes,
                rate,
                grain,
                self.tracker.protected,
                self.window.buffer.labels[:n_open],
                self.catalog,
            )
        )
        if closes and not self.n_windows:
            self._advise(advise_on_magnitude(positions, self.space.gain))
        return self._settle(summary, groups, recent, positions, closes, is_last)

    def _advise(self, advice: str) -> None:
        """Give each kind of advice once. Its kind is the text before the colon."""
        kind = advice.partition(":")[0]
        if kind and kind not in self.advice_given:
            self.advice_given.append(kind)
            self.advice.append(advice)
