"""Feed the rows of all keys to one stream. The result never depends on how they are cut into calls."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from driftnest.kernels.arrays import Flags, Floats, Ints, Records
from driftnest.model import detecting
from driftnest.model.engine import Birth
from driftnest.model.fleet.alerting import alert_of
from driftnest.model.fleet.founding import level_features, rows_before_run, take_run
from driftnest.model.stream import Call, Stream
from driftnest.tracking.alerts.alert import Alert
from driftnest.tracking.alerts.episodes import UNSURE
from driftnest.tracking.fleet import episodes
from driftnest.tracking.fleet.excursions import Excursions
from driftnest.tracking.fleet.members import Members

_MOST_CENTERS, _MOST_STRAYS, _MOST_REPEATS = 16, 100_000, 4
_REPEATED_WEIGHT = 4.0  # Or a few rows would fade before their key came again.
_FAR = 4.5  # In standard deviations of one feature.


@dataclass
class Driver:
    stream: Stream
    members: Members
    max_idle: float | None
    open_rows: Ints
    stray_keys: Ints  # The latest rows of keys that fit no cluster.
    stray_rows: Floats
    centers: Floats  # Of the largest clusters, as of the last refresh.
    alerts: list[tuple[int, Alert]] = field(default_factory=list)  # Each after the place of its row.

    @classmethod
    def start(cls, stream: Stream, max_idle: float | None) -> "Driver":
        width = stream.window.n_features
        members = Members.start(width, n_watched := len(detecting.watched_features(stream)))
        if n_watched and stream.engine.keeps_excursions and not stream.engine.excursions:
            stream.engine.excursions = Excursions.start(width)
        return cls(
            stream,
            members,
            max_idle,
            np.zeros((2, 0), np.int64),
            np.zeros(0, np.int64),
            *np.zeros((2, 0, width)),
        )

    def feed(self, call: Call, numbers: Ints, learns: bool) -> None:
        stream, members, start, self.alerts = self.stream, self.members, 0, []
        stream.watch, size = None, stream.window.size
        named = np.array(list(stream.catalog.names()), np.int64)
        members.tallies_of(named)
        members.tallies["is_named"] = np.isin(members.tallies["cluster"], named)
        while start < len(numbers):
            room = stream.next_refresh() - stream.window.n_open if learns else size - members.n_rows % size
            piece, own = call.part(start, start + room), numbers[start : start + room]
            rows = (
                members.correct(piece.rows, own, self.centers, free)
                if (free := level_features(stream)).any()
                else piece.rows
            )
            if learns:
                self._learn_runs(piece, rows, own, start)
            else:
                piece.labels[:], piece.scores_or_scratch()[:] = stream.look_up_apart(rows)
                self._hear(piece, rows, own, start, None, stream.evidence(piece.labels, piece.scores, rows))
                stream.name_rows(piece)
            start += len(own)
            if len(own) == room and not (learns and stream.window.n_open):
                members.fade(size, stream.catalog.lives["id"])
                self.sweep(start - 1, is_last=False)
                if learns:
                    self._repeat_strays()

    def flush(self) -> None:
        self.stream.engine.sources = self.open_rows[0]
        self.stream.flush()
        self._after_refresh()
        self.alerts = []
        self.sweep(-1, is_last=True)

    def sweep(self, place: int, is_last: bool) -> None:
        keys = self.members.keys
        oldest = keys["last_time"].max(initial=-math.inf) - self.max_idle if self.max_idle else -math.inf
        times = keys["last_time"].copy() if self.max_idle else keys["last_time"]
        for turn in self.members.sweep(oldest, is_last):
            self._tell(place, turn, float(times[turn["key"]]), None)

    def drop_expired_keys(self) -> None:
        """An expired key is as good as a new one, so when it is dropped changes no result."""
        members = self.members
        if self.max_idle and 2 * len(kept := np.flatnonzero(members.keys["n_rows"])) < len(members.names):
            numbers = np.full(len(members.keys) + 1, -1)
            numbers[kept] = np.arange(len(kept))
            self.members, self.open_rows[0] = members.only(kept), numbers[self.open_rows[0]]
            self.stray_rows = self.stray_rows[(own := numbers[self.stray_keys]) >= 0]
            self.stray_keys = own[own >= 0]

    def _learn_runs(self, piece: Call, rows: Floats, numbers: Ints, first: int) -> None:
        """Stop before each row that completes a run, so that it has its new cluster's label."""
        stream, is_out, start, n_followed = self.stream, np.zeros(len(rows), bool), 0, 0
        while start < len(rows):
            rest = slice(n_followed, None)
            stop = n_followed + rows_before_run(stream, self.members, rows[rest], numbers[rest], is_out[rest])
            if stop > start:
                part, here = piece.part(start, stop), slice(start, stop)
                stream.listener = partial(
                    self._hear, part, rows[here], numbers[here], first + start, is_out[here]
                )
                weights = 1.0 - is_out[here] if is_out[here].any() else None  # Or they would blur a cluster.
                self._learn(part._replace(rows=rows[here], weights=weights), numbers[here])
            if stop < len(rows):
                take_run(stream, self.members, self.open_rows, int(numbers[stop]), rows[stop : stop + 1])
            start, n_followed = stop, stop + 1

    def _learn(self, piece: Call, numbers: Ints) -> None:
        stream = self.stream
        before = stream.n_windows, stream.n_refreshed
        stream.engine.sources = np.append(self.open_rows[0], numbers)
        try:
            stream.feed(piece)
        finally:
            stream.listener = None
        self.open_rows = np.hstack([self.open_rows, [numbers, piece.labels]])
        if before != (stream.n_windows, stream.n_refreshed):
            self._after_refresh()

    def _after_refresh(self) -> None:
        stream, (numbers, shown), lives = self.stream, self.open_rows, self.stream.catalog.lives
        if not len(shown):
            return
        recent = stream.window.recent()
        values, settled = recent.values[-len(shown) :], stream.catalog.joined(recent.labels[-len(shown) :])
        self.members.inherit(np.where(self._is_far(shown, settled), settled, shown), settled)
        detecting.learn_steps(stream, self.members.detectors)
        sizes = lives["n_rows"] * (lives["merged_into"] < 0)
        largest = (-sizes).argsort(kind="stable")[: min(_MOST_CENTERS, np.count_nonzero(sizes))]
        if level_features(stream).any():
            self.centers = (
                stream.geometry.centers(stream.catalog.means[largest])
                if len(largest)
                else np.median(values, axis=0)[None]
            )
        if stream.window.n_open:
            self.open_rows[1] = settled if stream.engine.is_prompt else shown
            return
        is_stray = (settled < 0) & (numbers >= 0) & ("encoder" not in stream.settings)
        self.stray_keys = np.append(self.stray_keys, numbers[is_stray])[-_MOST_STRAYS:]
        self.stray_rows = np.vstack([self.stray_rows, values[is_stray]])[-_MOST_STRAYS:]
        self.open_rows = self.open_rows[:, :0]

    def _is_far(self, shown: Ints, settled: Ints) -> Flags:
        """Tell which rows have moved to a cluster well apart from the one that they were shown in."""
        catalog, is_far = self.stream.catalog, np.zeros(len(shown), bool)
        ids, is_old = catalog.lives["id"], catalog.lives["n_rows"] > self.stream.window.size
        # A young id that no row keeps has only been replaced.
        is_kept = np.isin(shown, np.append(shown[shown == settled], ids[is_old]))
        moved = np.flatnonzero((shown != settled) & (np.minimum(shown, settled) >= 0) & is_kept)
        if len(moved) and len(ids) and self.members.progress[0]["is_warm"]:
            old, new = (ids.searchsorted(each[moved]).clip(max=len(ids) - 1) for each in (shown, settled))
            widths = np.minimum(catalog.variances[old], catalog.variances[new])
            is_far[moved] = ((catalog.means[old] - catalog.means[new]) ** 2 > _FAR**2 * widths).any(axis=1)
        return is_far

    def _repeat_strays(self) -> None:
        """In a large fleet, a key's rows come too far apart to found a cluster. Show them again, together."""
        stream, slots = self.stream, self.members.slots[self.stray_keys]
        candidates, states = slots[:, episodes.CANDIDATE], slots[:, episodes.STATE]
        is_lost = (candidates["evidence"] > 0.95) & (candidates["cluster"] < 0)
        is_lost |= (states["phase"] == episodes.OPEN) & (states["cluster"] < 0)
        keys, rows = self.stray_keys[is_lost], self.stray_rows[is_lost]
        present, firsts, counts = np.unique(keys, return_index=True, return_counts=True)
        is_ripe = counts >= max(stream.engine.founding_rows, stream.settings["min_cluster_size"])
        ripe = present[is_ripe][firsts[is_ripe].argsort()][:_MOST_REPEATS]
        self.stray_keys, self.stray_rows = keys[is_left := ~np.isin(keys, ripe)], rows[is_left]
        for number in ripe.tolist():
            own = rows[keys == number][-(stream.next_refresh() - stream.window.n_open) :]
            times = np.full(len(own), stream.clock.now) if stream.clock.timed else None
            self._learn(
                Call.of(own, times, np.full(len(own), _REPEATED_WEIGHT), scored=True, immediate=True),
                np.full(len(own), -1),
            )

    def _hear(
        self,
        piece: Call,
        corrected: Floats,
        numbers: Ints,
        first: int,
        is_out: Flags | None,
        evidence: Ints,
        births: Sequence[Birth] = (),
    ) -> None:
        stream, members, urgencies = self.stream, self.members, np.zeros(len(numbers), np.int64)
        if is_out is not None and is_out.any():  # Density may have given them to the cluster that they left.
            piece.labels[is_out] = evidence[is_out] = -1
            piece.scores_or_scratch()[is_out] = 1.0
        labels = np.where((piece.labels < 0) & (evidence == UNSURE), -1, evidence)  # Here noise counts.
        for birth in births:
            urgencies[birth.place] = birth.urgency
        times = (
            members.n_rows + np.arange(float(len(numbers))) if piece.timestamps is None else piece.timestamps
        )
        standings, turns, n_turns = members.follow(
            joined := stream.catalog.joined(labels), times, numbers, urgencies, stream.settings["sensitivity"]
        )
        standings["age"][joined != labels] = -1  # Such rows have another level than their key's home.
        values, corrected = stream.values_of(piece.rows), stream.values_of(corrected)
        if stream.settings["alerts"] and len(features := detecting.watched_features(stream)):
            rules = detecting.rules_of(stream, members.detectors)
            findings = members.find(
                values.take(features, 1),
                corrected.take(features, 1),
                times,
                labels,
                numbers,
                standings,
                rules,
            )
            own = members.slots, members.progress, rules.caution
            n_turns = episodes.follow_findings(
                findings, joined, times, numbers, standings, *own, turns, n_turns
            )
        for turn in turns[:n_turns][turns["place"][:n_turns].argsort(kind="stable")] if n_turns else ():
            place = int(turn["place"])
            self._tell(first + place, turn, float(times[place]), np.array([values[place], corrected[place]]))

    def _tell(self, place: int, turn: Records, time: float, rows: Floats | None) -> None:
        alert = alert_of(self.stream, self.members, turn, time, rows)
        if alert and self.stream.settings["alerts"]:
            self.alerts.append((place, alert))
