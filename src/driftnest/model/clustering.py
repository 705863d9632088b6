"""From rows to labels and events: cut them into windows, cluster those, and give the clusters lasting ids.

The result never depends on how rows are cut into calls.
"""

from bisect import bisect
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Annotated, Any

import numpy as np

from driftnest.errors import warn
from driftnest.kernels.arrays import Floats, Ints
from driftnest.model.clock import Clock
from driftnest.model.engine import Birth, Engine, Grouping, Refresh
from driftnest.model.geometry import METRICS, Euclidean
from driftnest.model.independent import IndependentWindows
from driftnest.model.outliers import Outliers
from driftnest.model.profiles import (
    N_CONTRASTS,
    ClusterSnapshot,
    ProfileContext,
    catalog_contrasts,
    describe_catalog,
    describe_clusters,
)
from driftnest.model.scaling import Scaler, advise_on_magnitude
from driftnest.model.steps import Call, Labeled, Outcome, Settled, Step
from driftnest.model.tracking import track
from driftnest.model.window import Rows, Window
from driftnest.storage.declare import Unsaved, rule_of, saved, schema_of
from driftnest.storage.kinds import Free, require
from driftnest.storage.values import Count
from driftnest.tracking.catalog import Catalog, CatalogEntry, Note
from driftnest.tracking.events import Cluster, Contrast, Event, Oscillation, altered, with_id
from driftnest.tracking.footprints import is_among
from driftnest.tracking.identities import overlaps, renumbered
from driftnest.tracking.outlier_buffer import NO_OUTLIERS, STRETCH, OutlierBuffer
from driftnest.tracking.run import Run
from driftnest.tracking.summary import Space, Summary, empty_summary
from driftnest.tracking.tracker import Tracker

_FEW_OUTLIERS = 0.1  # As a share of the rows since the last refresh.


METADATA = Free(Event=schema_of(Event), Cluster=schema_of(Cluster), Contrast=schema_of(Contrast))


@saved
@dataclass
class Clustering:
    """All that a model has learned of its clusters. Events go to `outcome`, which the caller clears."""

    settings: Unsaved[dict[str, Any]]
    names: tuple[str, ...] | None
    engine: Unsaved[Engine]
    window: Window
    clock: Clock
    scaler: Scaler
    space: Space
    tracker: Tracker
    catalog: Catalog
    outlier_buffer: OutlierBuffer = NO_OUTLIERS
    n_windows: Count = 0
    n_refreshed: Count = 0  # Open rows that the tracker has already seen.
    advice_given: list[str] = field(default_factory=list)
    advice: Unsaved[list[str]] = field(default_factory=list)  # Not yet passed on to the user.
    may_have_other_settings: Unsaved[bool] = False  # Whether a parameter has been set since the stream began.
    metadata: Annotated[dict[str, Any], METADATA] = field(default_factory=dict)
    outcome: Outcome = field(default_factory=Outcome)

    def steps(self, call: Call, labels_all: bool = False) -> Iterator[Step]:
        """Learn rows, write their labels into the call, and yield what became of them.

        Rows that close a window skip their immediate labels where that is faster, unless ``labels_all``.
        """
        window = self.window
        engine = self.engine
        window.make_room(window.n_open + len(call.rows))
        start = 0
        while start < len(call.rows):
            due = self.next_refresh()
            stop = min(len(call.rows), start + due - window.n_open)
            piece = call.part(start, stop)
            times = self.clock.tick(piece.timestamps, stop - start)
            slots = self._hold(piece, times)
            closes = window.n_open == window.size
            needs_labels_now = call.immediate or engine.learns_row_by_row or engine.is_online or not closes
            if needs_labels_now or labels_all:
                yield self._label_at_once(piece, times, slots)
                self.name_rows(piece)
            if window.n_open == due and (closes or not self._may_skip_refresh()):
                settled = self._refresh(closes)
                yield settled
                self.prune_catalog()
                if closes:
                    self._hand_out(call.part(max(stop - window.size, 0), stop), settled)
            start = stop

    def last_steps(self) -> Iterator[Step]:
        """Close the open window early. The outcome takes the settled labels of its rows."""
        if self.window.n_open:
            settled = self._refresh(closes=True, is_last=True)
            yield settled
            self.prune_catalog()
            self.outcome.labels = self.catalog.joined(settled.labels)
        self.outcome.events += self.tracker.announce_pending(self.catalog)

    def with_words(self, snapshot: ClusterSnapshot) -> ClusterSnapshot:
        return snapshot

    @property
    def outliers(self) -> Outliers:
        return Outliers(
            self.engine, self.window, self.tracker, self.outlier_buffer, self.space, self.geometry
        )

    @property
    def gathers_outliers(self) -> bool:
        """Whether rows that fit no cluster go to the outlier buffer. Before any refresh, none fits one."""
        return self.engine.is_mixed and bool(self.n_windows or self.n_refreshed)

    @property
    def profile_context(self) -> ProfileContext:
        return ProfileContext(self.clock, self.geometry, self.names, self.window.n_features, self.with_words)

    def track(self, run: Run, values: Floats, start: int, grouping: Grouping | None = None) -> int:
        """Go on from a window, and return the one at which the catalog must be pruned, or the run ends."""
        events, stop = track(grouping, self.tracker, self.catalog, self.profile_context, run, values, start)
        self.outcome.events += events
        if self.catalog.notes and any(event.kind == "merge" for event in events):
            self.set_notes(self.catalog.notes)
        return stop

    def admit(self, cluster: int, slots: Ints, mean: Floats, variance: Floats) -> None:
        """List a cluster that was born between two refreshes. Every such birth comes here.

        ``slots`` are those of its rows in the open window, and negative for rows before it.
        """
        slots = slots[slots >= 0]
        buffer = self.window.buffer
        n_open = self.window.n_open
        buffer.labels[slots] = cluster
        first = int(slots.min(initial=n_open))
        time = float(buffer.times[first]) if len(slots) else self.clock.now
        self.catalog.admit(cluster, self.clock.n_rows - n_open + first, time, mean, variance)

    def name_rows(self, call: Call) -> None:
        """Show joined clusters under one id. The model keeps them apart, so that a join can be undone."""
        if self.catalog.notes:
            call.labels[:] = self.catalog.joined(call.labels)
        if call.names is not None:
            self.catalog.name_rows(call.labels, call.names)

    def advance(self, time: float) -> None:
        """Let time pass, and end the clusters that fade below the least size."""
        self.clock.now = max(self.clock.now, time)
        factor = self.clock.silence_factor
        if factor == 1:
            return
        buffer = self.window.buffer
        since = slice(self.n_refreshed, self.window.n_open)
        faded = [
            cluster
            for cluster, weight in self.tracker.tracks[["id", "weight"]].tolist()
            if (weight + buffer.weights[since][buffer.labels[since] == cluster].sum()) * factor
            < self.settings["min_cluster_size"]
        ]
        if faded:
            self.outcome.events += self.tracker.expire(faded, self.clock.n_rows, self.clock.now, self.catalog)
            summary = self.current()
            labels = np.where(np.isin(summary.labels, self.tracker.living), summary.labels, -1)
            self.engine.adopt(summary._replace(labels=labels), self.space)

    def renumber(self) -> dict[int, int]:
        """Number ids from 0 with no gaps: first those that label a row, then the rest."""
        outcome = self.outcome
        labeling = set(np.unique(outcome.labels).tolist()) - {-1}
        others = {cluster for event in outcome.events for cluster in (event.cluster, *event.related)}
        others |= {*self.tracker.known, *self.catalog.lives["id"].tolist()}
        new_ids = {old: new for new, old in enumerate(sorted(labeling) + sorted(others - labeling))}
        self.tracker.renumber(new_ids)
        self.catalog.renumber(new_ids)
        self.engine.relabel(new_ids)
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
        positions = self.positions(rows)
        labels = np.empty(len(rows), np.int64)
        scores = np.empty(len(rows))
        self.engine.predict(positions, labels, scores)
        self.outliers.look_up(positions, labels, scores)
        return labels, scores

    def pass_over(self, rows: Floats) -> None:
        """Let the next look-up go on from these rows, where readings oscillate."""
        oscillations = self.engine.oscillations
        if oscillations:
            oscillations.pass_over(self.positions(rows))

    def likeness(self, rows: Floats) -> dict[int, float]:
        """Return how like one row each cluster is, from 0 to 1. It halves at a usual cluster's radius."""
        catalog = self.catalog
        gain = self.space.gain**2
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
        return self.engine.current or empty_summary(len(self.space.gain))

    def clusters(self) -> dict[int, Cluster]:
        return describe_clusters(
            self.current(), self.window.recent(), self.tracker, self.space, self.profile_context
        )

    def contrasts_of(self, cluster: int) -> tuple[Contrast, ...]:
        """Return what sets one cluster of the catalog apart."""
        if cluster not in self.catalog:
            return ()
        index = int(self.catalog.lives["id"].searchsorted(cluster))
        return catalog_contrasts(self.catalog, self.geometry, self.names).of(index)

    def entries(self) -> dict[int, CatalogEntry]:
        in_use = set(self.window.buffer.labels[self.n_refreshed : self.window.n_open].tolist())
        oscillations = self.engine.oscillations
        found = oscillations.of_clusters(self.catalog) if oscillations else {}
        named = {cluster: self.named(each) for cluster, each in found.items()}
        return describe_catalog(self.catalog, self.tracker, in_use, self.geometry, self.names, named)

    def named(self, oscillations: list[Oscillation]) -> tuple[Oscillation, ...]:
        """Return the first few under their names. Codes, directions and places have no width to speak of."""
        if self.settings["metric"] != "euclidean":
            return ()
        codes = self.settings["unscaled_features"] or ()
        shown = [each for each in oscillations if each.feature not in codes][:N_CONTRASTS]
        if self.names:
            shown = [each._replace(feature=self.names[int(each.feature)]) for each in shown]
        return tuple(shown)

    def next_refresh(self) -> int:
        """Return the count of open rows at which to refresh."""
        size = self.window.size
        n_open = self.window.n_open
        early = self.engine.early_refreshes
        if self.n_windows:
            return size
        return min(size, early[bisect(early, n_open)] if n_open < early[-1] else 1 << n_open.bit_length())

    def prune_catalog(self) -> None:
        if self.catalog.may_have_spare_ids:
            self.catalog.prune(self._ids_in_use())

    def advise(self, advice: str) -> None:
        """Give each kind of advice once. Its kind is the text before the colon."""
        kind = advice.partition(":")[0]
        if kind and kind not in self.advice_given:
            self.advice_given.append(kind)
            self.advice.append(advice)

    def pass_on_advice(self) -> None:
        while self.advice:
            warn(self.advice.pop(0))

    def _ids_in_use(self) -> list[int]:
        return self.tracker.living

    def _may_skip_refresh(self) -> bool:
        """A lone cluster may yet turn out to be several, so there must be two."""
        n_open = self.window.n_open
        if not self.gathers_outliers or n_open >= self.engine.optional_refresh_rows:
            return False
        labels = self.window.buffer.labels[self.n_refreshed : n_open].tolist()
        return labels.count(-1) <= _FEW_OUTLIERS * len(labels) and len(set(labels) - {-1}) > 1

    def _hold(self, piece: Call, times: Floats) -> slice:
        return self.window.append(piece.rows, times, piece.weights)

    def _label_at_once(self, piece: Call, times: Floats, slots: slice) -> Labeled:
        buffer = self.window.buffer
        positions = self.positions(piece.rows)
        scores = piece.scores_or_scratch()
        births = self.engine.learn(
            positions, times, buffer.weights[slots], piece.labels, scores, self.tracker.ids
        )
        if self.gathers_outliers:
            births += self._gather_outliers(piece, positions, scores, slots.start)
        buffer.labels[slots] = piece.labels
        for birth in births:
            self.admit(birth.cluster, slots.start + birth.last_row - birth.ages, birth.mean, birth.variance)
        return Labeled(piece, self.clock.n_rows - len(times), times, scores, births)

    def _gather_outliers(
        self, piece: Call, positions: Floats, scores: Floats, first_slot: int
    ) -> list[Birth]:
        outliers = self.outliers
        # Among many keys, the rows of one lie far apart. In the first window, outliers are common.
        patience = self.window.size if piece.keys is not None and self.n_windows else STRETCH
        fewest = max(outliers.fewest_rows, self.settings["min_cluster_size"])
        self.outlier_buffer, births = outliers.gather(
            positions, first_slot, piece.labels, scores, fewest, patience
        )
        return births

    def _refresh(self, closes: bool, is_last: bool = False) -> Settled:
        """Work the clusters out again."""
        recent = self.window.recent()
        n_open = self.window.n_open
        if not self.n_windows:
            self.scaler = self.scaler.afresh()
            self.clock.paces = []
        self.clock.learn_pace(recent.times)
        needs_steps = self.engine.uses_quantization and self.settings["metric"] == "euclidean"
        sample = self.scaler.inspect(recent.values, needs_steps)
        positions = self.positions(recent.values)
        self.space = self.scaler.learn(positions, n_open, sample)
        refresh = Refresh(
            positions=positions,
            times=recent.times,
            weights=recent.weights,
            n_new=n_open,
            space=self.space,
            window_number=self.n_windows,
            closes=closes,
            fade_rate=self.clock.fade_rate,
            quantization=partial(self.scaler.quantization, positions[-n_open:]),
            protected=self.tracker.protected,
            shown=self.window.buffer.labels[:n_open],
            catalog=self.catalog,
            ids=self.tracker.ids,
        )
        grouping = self.engine.refresh(refresh)
        if closes and not self.n_windows:
            self.advise(advise_on_magnitude(positions, self.space.gain))
        return self._settle(grouping, recent, positions, closes, is_last)

    def _settle(
        self, grouping: Grouping, recent: Rows, positions: Floats, closes: bool, is_last: bool
    ) -> Settled:
        """Give a refresh's groups their lasting ids."""
        engine = self.engine
        n_open = self.window.n_open
        summary = grouping.summary
        n_micro = len(summary.labels)
        reports_windows = isinstance(engine, IndependentWindows)
        first_row = self.clock.n_rows - n_open
        times = recent.times[-n_open:]
        run = Run(
            summary,
            np.array([0, n_micro]),
            np.array([self.space]),
            grouping.row_groups[-n_open:],
            times,
            positions,
            recent.labels.copy(),
            np.empty(n_micro, np.int64),
            first_row,
            n_open - self.n_refreshed,
            closes,
            is_last,
            reports_windows,
        )
        self.track(run, recent.values, 0, grouping)
        summary = summary._replace(labels=run.micro_labels)
        labels = run.labels[-n_open:]
        engine.adopt(summary, self.space)
        self.tracker.ids.settle()
        self.outlier_buffer = NO_OUTLIERS
        shown = self.window.buffer.labels[:n_open].copy()
        heirs = {}
        if engine.is_online:
            heirs = self._merge_lost_ids(shown, labels, summary.labels)
            self.window.buffer.labels[:n_open] = labels
        self.n_refreshed = 0 if closes else n_open
        if closes:
            self.advise(engine.advice)
            self.window.close(labels)
            self.n_windows += 1
            if reports_windows:
                self.outcome.windows.append((first_row, n_open, engine.epsilon, summary))
        return Settled(recent.values[-n_open:], first_row, times, shown, labels, heirs, closes)

    def _merge_lost_ids(self, shown: Ints, settled: Ints, kept: Ints) -> dict[int, int]:
        """An id that rows were shown under, but that no group has kept, goes into the one with its rows."""
        heirs: dict[int, int] = {}
        lost = set(shown[shown != settled].tolist()).difference(kept.tolist(), [-1])
        if lost:
            for gone, heir in overlaps(shown, settled, is_among(shown, list(lost)) & (settled >= 0)):
                heirs.setdefault(gone, heir)
            for gone in heirs.keys() - self.tracker.known:
                self.catalog.merge(gone, heirs[gone])
        return heirs

    def _hand_out(self, call: Call, settled: Settled) -> None:
        """Give the last rows of a window that has just closed their settled labels, if they want them."""
        if call.immediate:
            return
        n_rows = len(call.rows)
        call.labels[:] = settled.labels[-n_rows:]
        self.name_rows(call)
        # With oscillations, `predict` would take these rows for the next ones.
        if call.scores is None or self.engine.oscillations:
            return
        stale: Ints | slice = slice(None)
        if self.engine.is_online and self.n_windows > 1:  # A row that keeps its label keeps its score.
            stale = np.flatnonzero(settled.shown[-n_rows:] != settled.labels[-n_rows:])
        scores = call.scores[stale]
        if len(scores):
            self.engine.predict(self.positions(call.rows[stale]), np.empty(len(scores), np.int64), scores)
            call.scores[stale] = scores


@rule_of(Clustering)
def _the_window_is_in_order(stream: Any, settings: Any) -> None:
    window = stream.window
    size, n_features = stream.window.buffer.values.shape
    require(
        size == window.size or (size < window.size and not stream.n_windows), "the window has another size"
    )
    require(stream.n_refreshed <= window.n_open <= window.n_held <= size, "the window's counts disagree")
    require(
        window.n_open < window.size and window.n_held <= stream.clock.n_rows, "the window holds too many rows"
    )
    require(stream.n_windows or window.n_open == window.n_held, "the first window holds older rows")
    times = np.roll(window.buffer.times, -window.n_open)[size - window.n_held :]
    require((np.diff(times, append=stream.clock.last_row_time) >= 0).all(), "the window's times run backward")
    require(stream.names is None or len(stream.names) == n_features, "names and features differ in number")
    require(type(stream.metadata) is dict, "the metadata is no mapping")


@rule_of(Clustering)
def _outliers_lie_in_the_window(stream: Any, settings: Any) -> None:
    window = stream.window
    places = stream.outlier_buffer.places
    owners = stream.outlier_buffer.owners
    require((places < window.n_open).all(), "an outlier lies outside the window")
    require((owners < stream.tracker.ids.next_id).all(), "an id was never issued")
    require((owners[owners >= 0] >= stream.tracker.ids.next_id - window.size).all(), "an id is not new")
