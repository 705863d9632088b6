"""Feed the rows of all keys to one stream. The result never depends on how they are cut into calls."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any

import numpy as np

from driftnest.kernels.arrays import Flags, Floats, Ints
from driftnest.model.engine import Birth
from driftnest.model.expiry import has_expired
from driftnest.model.fleet.runs import has_levels, level_features, rows_before_run, take_run
from driftnest.model.fleet_engine import FleetEngine
from driftnest.model.steps import Call, Labeled, Settled
from driftnest.model.stream import Stream, arrivals_of
from driftnest.monitor.alert import Alert
from driftnest.monitor.monitor import Monitor
from driftnest.monitor.state import UNSURE
from driftnest.monitor.step import MonitorStep
from driftnest.storage.declare import Unsaved, rule_of, saved
from driftnest.storage.kinds import Array, integer, require
from driftnest.storage.values import PLACE
from driftnest.tracking.fleet.excursions import Excursions
from driftnest.tracking.fleet.members import Members
from driftnest.tracking.fleet.peers import advice_on_order

_MOST_CENTERS = 16
_LATE_TURNS = 3  # A page waits no longer for a key that has missed so many turns.
_GONE_TURNS = 20  # A key that has missed so many has gone, if it had only a few rows.
_PASSING_ROWS = 30
_FAR = 4.5  # In standard deviations of one feature.


@saved
@dataclass
class Driver:
    stream: Unsaved[Stream]
    members: Members
    max_idle: Unsaved[float | None]
    # The key of each row of the open window, or -1, and the label that it was shown under.
    open_rows: Annotated[Ints, Array(integer(-3), 2, "open")]
    # Of the largest clusters, as of the last refresh.
    centers: Annotated[Floats, Array(PLACE, "centers", "width")]
    monitor: Monitor | None = None  # Only while alerts are on.
    alerts: Unsaved[list[tuple[int, Alert]]] = field(default_factory=list)  # Each after the index of its row.

    @classmethod
    def start(cls, stream: Stream, max_idle: float | None) -> "Driver":
        width = stream.window.n_features
        members = Members.start(width)
        if FleetEngine.suits(stream) and not isinstance(stream.engine, FleetEngine):
            excursions = Excursions.start(width) if has_levels(stream) else None
            stream.engine = FleetEngine(inner=stream.engine, space=stream.space, excursions=excursions)
        return cls(stream, members, max_idle, np.zeros((2, 0), np.int64), np.zeros((0, width)))

    def feed(self, call: Call, numbers: Ints, learns: bool) -> None:
        stream = self.stream
        members = self.members
        start = 0
        self.alerts = []
        size = stream.window.size
        if not stream.settings["alerts"]:
            self.monitor = None
        elif len(numbers):
            self.monitor = stream.monitor_for(self.monitor, call.timestamps is not None, is_fleet=True)
        while start < len(numbers):
            room = stream.next_refresh() - stream.window.n_open if learns else size - members.n_rows % size
            piece = call.part(start, start + room)
            piece_keys = numbers[start : start + room]
            piece, rows = self._corrected(piece, piece_keys)
            if learns:
                self._learn_runs(piece, rows, piece_keys, start)
            else:
                piece.labels[:], piece.scores_or_scratch()[:] = stream.look_up_apart(rows)
                self._hear(piece, piece_keys, start, None, stream.evidence(piece.labels, piece.scores, rows))
                stream.name_rows(piece)
            start += len(piece_keys)
            if len(piece_keys) == room and not (learns and stream.window.n_open):
                members.fade(size, stream.catalog.lives["id"])
                self.sweep(start - 1, is_last=False)

    def flush(self) -> None:
        self._tell_open_keys(self.open_rows[0])
        for step in self.stream.last_steps():
            assert isinstance(step, Settled)
            self._after_refresh(step)
        self.alerts = []
        self.sweep(-1, is_last=True)

    def sweep(self, index: int, is_last: bool) -> None:
        """Raise the waiting pages of keys that have stopped, and forget the expired keys."""
        members = self.members
        if not (is_last or members.is_sweep_due()):
            return
        keys = members.keys
        if has_levels(self.stream):
            self.stream.advise(advice_on_order(keys))
        now = keys["last_time"].max(initial=-math.inf)
        is_expired = (keys["n_rows"] > 0) & has_expired(keys["last_time"], now, self.max_idle)
        expired = np.flatnonzero(is_expired)
        if self.monitor and self.monitor.state:
            monitor = self.monitor
            waiting = monitor.waiting_keys()
            waiting = waiting[is_last | is_expired[waiting] | (members.turns_missed(waiting) > _LATE_TURNS)]
            subject = self.stream.subject(members.names)
            alerts = monitor.raise_waiting(self._by_last_row(waiting), subject, self.stream.catalog)
            troubled = np.array(monitor.troubled_keys(), np.int64)
            has_gone = (keys["n_rows"][troubled] < _PASSING_ROWS) & (
                members.turns_missed(troubled) > _GONE_TURNS
            )
            alerts += monitor.end_incidents(self._by_last_row(troubled[has_gone | is_expired[troubled]]))
            self.alerts += [(index, self.stream.describe(alert)) for alert in alerts]
            monitor.drop_keys(expired)
        members.forget(expired)

    @property
    def usual_row(self) -> Floats:
        """The center of the largest cluster."""
        return self.centers[0] if len(self.centers) else np.zeros(self.stream.window.n_features)

    def _corrected(self, piece: Call, numbers: Ints) -> tuple[Call, Floats]:
        """Return the call with its residuals from the peers, and its rows less the load and their offsets."""
        if not has_levels(self.stream):
            return piece, piece.rows
        may_differ = level_features(self.stream)
        residuals, loads = self.members.compare(piece.rows, numbers, self.usual_row)
        loads *= may_differ
        rows = piece.rows - loads
        if may_differ.any():
            rows = self.members.correct(rows, numbers, self.centers, may_differ)
        return piece._replace(peer_residuals=residuals, loads=loads), rows

    def _by_last_row(self, numbers: Ints) -> Ints:
        """Keys' numbers depend on when expired ones were dropped, so they must not decide an order."""
        return numbers[self.members.keys["last_row"][numbers].argsort(kind="stable")]

    def drop_expired_keys(self) -> None:
        """An expired key is as good as a new one, so when it is dropped changes no result."""
        members = self.members
        if self.max_idle and 2 * len(kept := np.flatnonzero(members.keys["n_rows"])) < len(members.names):
            numbers = np.full(len(members.keys) + 1, -1)
            numbers[kept] = np.arange(len(kept))
            self.members = members.only(kept)
            self.monitor = self.monitor and self.monitor.only(kept)
            self.open_rows[0] = numbers[self.open_rows[0]]

    def _learn_runs(self, piece: Call, rows: Floats, numbers: Ints, first: int) -> None:
        """Stop before each row that completes a run, so that it has its new cluster's label."""
        stream = self.stream
        is_out = np.zeros(len(rows), bool)
        start = 0
        n_followed = 0
        while start < len(rows):
            rest = slice(n_followed, None)
            stop = n_followed + rows_before_run(stream, self.members, rows[rest], numbers[rest], is_out[rest])
            if stop > start:
                part = piece.part(start, stop)
                here = slice(start, stop)
                weights = 1.0 - is_out[here] if is_out[here].any() else None  # Or they would blur a cluster.
                for step in self._steps(part._replace(rows=rows[here], weights=weights), numbers[here]):
                    evidence = stream.evidence(part.labels, step.scores)
                    self._hear(part, numbers[here], first + start, is_out[here], evidence, step.births)
            if stop < len(rows):
                take_run(stream, self.members, self.open_rows, int(numbers[stop]), rows[stop : stop + 1])
            start = stop
            n_followed = stop + 1

    def _steps(self, piece: Call, numbers: Ints) -> Iterator[Labeled]:
        """Learn rows that end at the next refresh or before it."""
        settled = None
        self._tell_open_keys(np.append(self.open_rows[0], numbers))
        for step in self.stream.steps(piece._replace(keys=numbers)):
            if isinstance(step, Labeled):
                yield step
            else:
                settled = step
        self.open_rows = np.hstack([self.open_rows, [numbers, piece.labels]])
        if settled:
            self._after_refresh(settled)

    def _tell_open_keys(self, numbers: Ints) -> None:
        if isinstance(self.stream.engine, FleetEngine):
            self.stream.engine.open_keys = numbers

    def _after_refresh(self, step: Settled) -> None:
        stream = self.stream
        shown = self.open_rows[1]
        lives = stream.catalog.lives
        values = step.values
        settled = stream.catalog.joined(step.labels)
        is_far = self._is_far(shown, settled)
        self.members.inherit(np.where(is_far, settled, shown), settled)
        if self.monitor and self.monitor.state:
            lost = set(shown.tolist()).difference(settled.tolist())
            heirs = {
                gone: heir
                for gone, heir in lives[["id", "merged_into"]].tolist()
                if heir >= 0 and gone in lost
            }
            self.monitor.follow(values, np.where(is_far, settled, shown), settled, heirs, stream.catalog)
        sizes = lives["n_rows"] * (lives["merged_into"] < 0)
        largest = (-sizes).argsort(kind="stable")[: min(_MOST_CENTERS, np.count_nonzero(sizes))]
        if level_features(stream).any():
            self.centers = (
                stream.geometry.centers(stream.catalog.means[largest])
                if len(largest)
                else np.median(values, axis=0)[None]
            )
        if stream.window.n_open:
            self.open_rows[1] = settled if stream.engine.is_online else shown
            return
        self.open_rows = self.open_rows[:, :0]

    def _is_far(self, shown: Ints, settled: Ints) -> Flags:
        """Tell which rows have moved to a cluster well apart from the one that they were shown in."""
        catalog = self.stream.catalog
        is_far = np.zeros(len(shown), bool)
        ids = catalog.lives["id"]
        is_old = catalog.lives["n_rows"] > self.stream.window.size
        # A young id that no row keeps has only been replaced.
        is_kept = np.isin(shown, np.append(shown[shown == settled], ids[is_old]))
        moved = np.flatnonzero((shown != settled) & (np.minimum(shown, settled) >= 0) & is_kept)
        if len(moved) and len(ids) and self.members.progress[0]["is_warm"]:
            old, new = (ids.searchsorted(each[moved]).clip(max=len(ids) - 1) for each in (shown, settled))
            widths = np.minimum(catalog.variances[old], catalog.variances[new])
            is_far[moved] = ((catalog.means[old] - catalog.means[new]) ** 2 > _FAR**2 * widths).any(axis=1)
        return is_far

    def _hear(
        self,
        piece: Call,
        numbers: Ints,
        first: int,
        is_out: Flags | None,
        evidence: Ints,
        births: Sequence[Birth] = (),
    ) -> None:
        stream = self.stream
        members = self.members
        if is_out is not None and is_out.any():  # Density may have given them to the cluster that they left.
            piece.labels[is_out] = evidence[is_out] = -1
            piece.scores_or_scratch()[is_out] = 1.0
        labels = np.where((piece.labels < 0) & (evidence == UNSURE), -1, evidence)  # Here noise counts.
        first_row = members.n_rows
        times = first_row + np.arange(float(len(numbers))) if piece.timestamps is None else piece.timestamps
        rows = np.empty(len(numbers), np.int64)
        members.follow(stream.catalog.joined(labels), times, numbers, rows)
        if not self.monitor:
            return
        step = MonitorStep(
            stream.values_of(piece.rows),
            times,
            labels,
            rows,
            numbers,
            np.empty(len(numbers)) if piece.alert_scores is None else piece.alert_scores,
            stream.subject(members.names),
            arrivals_of(births, first_row),
            piece.peer_residuals,
            piece.loads,
        )
        for index, alert in self.monitor.observe(step, stream.catalog):
            self.alerts.append((first + index, stream.describe(alert)))


@rule_of(Driver)
def _rows_have_known_keys(fleet: Any, settings: Any) -> None:
    n_keys = len(fleet.members.names) if fleet.members else 0
    require(
        fleet.open_rows[0].max(initial=-1) < n_keys,
        "a key is unknown",
    )


@rule_of(Driver)
def the_monitor_has_known_keys(fleet: Any, settings: Any) -> None:
    monitor = fleet.monitor
    if monitor:
        n_keys = len(fleet.members.names) if fleet.members else 0
        n_monitored = len(monitor.state.keys.table) if monitor.state else 0
        numbers = [n_monitored - 1, *(each.key for each in monitor.inherited)]
        require(monitor.is_fleet and max(numbers) < n_keys, "the monitor has an unknown key")
