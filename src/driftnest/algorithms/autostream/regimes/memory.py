"""The regimes that a stream has been in: how they are created, merged and forgotten."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated, Self

import numpy as np

from driftnest.algorithms.autostream.regimes.channels import READING, SQUARE, Channels
from driftnest.algorithms.autostream.regimes.checks import check_regimes
from driftnest.algorithms.autostream.regimes.filter import (
    PROGRESS,
    REGIME,
    RING_ROWS,
    Recent,
    Table,
    build_table,
    follow,
    judge,
)
from driftnest.algorithms.autostream.regimes.parting import parted
from driftnest.algorithms.autostream.regimes.rhythm import Rhythm, undo_delay
from driftnest.algorithms.autostream.regimes.rules import RegimeRules
from driftnest.kernels.arrays import Floats, Ints, Records, with_room
from driftnest.kernels.jit import count, inline, kernel
from driftnest.kernels.lanes import WIDTH
from driftnest.kernels.moments import blend_groups, group_moments
from driftnest.kernels.ranges import FENCE, sorted_columns
from driftnest.kernels.scan import tile_count
from driftnest.model.engine import Birth, drop_caches
from driftnest.storage.declare import Unsaved, rule_of, saved
from driftnest.storage.kinds import Array, real
from driftnest.storage.values import MOMENTS
from driftnest.tracking.catalog import Catalog
from driftnest.tracking.ids import IdAllocator

MAX_REGIMES = 256  # Beyond this, the longest absent are forgotten.


@saved
@dataclass
class Regimes:
    rules: Unsaved[RegimeRules]
    channels: Channels
    entries: Annotated[Records, Array(REGIME, "n")]
    # For each regime and channel: the mean, and the variance.
    moments: Annotated[Floats, Array(real(READING.low, SQUARE.high), "n", 2, "channels")]
    recent: Recent
    # Of the rows that each one labeled, unclipped. These describe it to users.
    means: Annotated[Floats, MOMENTS["means"]]
    variances: Annotated[Floats, MOMENTS["variances"]]

    @classmethod
    def of(
        cls,
        rows: Floats,
        n_features: int,
        weights: Floats,
        path: Ints,
        channels: Channels,
        rules: RegimeRules,
    ) -> Self:
        """Create a regime from the described rows of each number in the path. None has an id yet."""
        readings = channels.read(rows)
        is_smoothed = channels.evidence.min() < 1
        ring_rows = 4 * RING_ROWS if is_smoothed else RING_ROWS  # Moving means change slowly.
        numbers = np.arange(len(rows))[-ring_rows:]
        path = parted(readings, path, weights > 0, channels, rules)
        n_regimes = int(path.max()) + 1
        recent = Recent(
            np.array([(len(rows), len(rows), 0, path[path >= 0][-1], 0.0)], PROGRESS.dtype),
            np.zeros((ring_rows, readings.shape[1])),
            np.zeros(ring_rows, np.uint8),
            np.zeros((2, tile_count(readings.shape[1]) * WIDTH), np.float32),
            path.astype(np.int32),
        )
        recent.readings[numbers % ring_rows] = readings[numbers]
        recent.is_counted[numbers % ring_rows] = weights[numbers] > 0
        members = [readings[(path == regime) & (weights > 0)] for regime in range(n_regimes)]
        entries = np.array(
            [(len(each), rules.switch, len(rows), 0.0, 0.0, -1) for each in members], REGIME.dtype
        )
        entries["doubt"][recent.progress["current"]] = 0.0
        moments = np.array([_moments(each, channels) for each in members])
        return cls(rules, channels, entries, moments, recent, *np.zeros((2, n_regimes, n_features)))

    def recall(self, catalog: Catalog, rhythm: Rhythm | None) -> None:
        """Add the past clusters that another view has found, so that they are known when they come back."""
        lives = catalog.lives
        axes = self.channels.axes
        is_past = (lives["n_rows"] >= self.rules.fewest_rows) & (lives["merged_into"] < 0)
        chosen = np.flatnonzero(is_past & ~np.isin(lives["id"], self.entries["label"]))[-MAX_REGIMES // 2 :]
        entries = np.zeros(len(chosen), REGIME.dtype)
        means = catalog.means[chosen]
        variances = catalog.variances[chosen].clip(0)
        if rhythm:
            means, variances = rhythm.describe_steady(means, variances)
        entries["rows"], entries["label"] = lives["n_rows"][chosen], lives["id"][chosen]
        entries["doubt"] = self.rules.switch
        entries["absence"] = 1e9
        along = (np.sqrt(variances)[:, :, None] * axes).clip(-1e110, 1e110)
        self._add(
            entries,
            np.stack([self.channels.read(means), np.hstack([variances, (along**2).sum(axis=1)])], axis=1),
        )

    def open_path(self, n_rows: int) -> Ints:
        n_held = int(self.recent.progress[0]["n_rows"] - self.recent.progress[0]["first"])
        return self.recent.path[n_held - n_rows : n_held].astype(np.int64)

    def widening(self, rows: Floats, weights: Floats) -> float:
        """Return how many times its usual variance a feature has in the open rows, at most."""
        sizes, _, variances = group_moments(rows, weights, self.open_path(len(rows)), len(self.entries))
        floors = sizes.sum() * self.channels.floors[: rows.shape[1]] + 1e-300
        return float(((sizes @ variances + floors) / (sizes @ self.variances + floors)).max())

    @cached_property
    def table(self) -> Table:
        return build_table(self.channels, self.entries, self.moments, self.rules)

    def copy(self) -> Self:
        recent = Recent._make(array.copy() for array in self.recent)
        return replace(self, entries=self.entries.copy(), moments=self.moments.copy(), recent=recent)

    def predict(self, rows: Floats, labels: Ints, scores: Floats) -> None:
        table = self.table._replace(point=self.table.point.copy())  # Threads may share a model.
        judge(rows, self.entries.copy(), table, self.rules, np.empty(len(table.gain)), labels, scores)

    def learn(
        self, rows: Floats, weights: Floats, labels: Ints, scores: Floats, ids: IdAllocator, least_rows: float
    ) -> list[Birth]:
        """A regime with fewer first rows than ``least_rows`` must wait for its id."""
        state = self.recent.progress[0]
        start = 0
        births = list[Birth]()
        n_held = int(state["n_rows"] - state["first"]) + len(rows)
        path = self.recent.path
        if n_held > len(path):
            self.recent = self.recent._replace(path=with_room(path, 1 << (n_held - 1).bit_length()))
        while start < len(rows):
            own = self.entries, self.moments, self.table, self.recent, self.rules
            start += follow(rows[start:], weights[start:], *own, labels[start:], scores[start:])
            if state["peak"] > 1 and len(ages := self._depart()) >= least_rows:
                cluster = ids.issue()
                self.entries["label"][-1] = cluster
                births.append(
                    Birth(cluster, start - 1, ages, *self.moments[-1, :, : self.means.shape[1]].copy())
                )
        return births

    def close(
        self,
        rows: Floats,
        described: Floats,
        weights: Floats,
        delay: int,
        channels: Channels,
        fade: float,
        protected: frozenset[int],
        closes: bool,
    ) -> tuple[Ints, dict[int, int]]:
        """Settle the open rows. Return each one's regime or -1, and the regime that each merged id is in."""
        state = self.recent.progress[0]
        entries = self.entries
        n_held = int(state["n_rows"] - state["first"])
        path = self.open_path(len(rows))
        # A feature that had never varied may have been put on a log scale since.
        woken = np.flatnonzero((self.channels.lows == self.channels.highs) & (channels.lows < channels.highs))
        if len(woken):
            sizes, *moments = group_moments(described, weights, path, len(entries))
            for line, values in enumerate(moments):
                self.moments[np.flatnonzero(sizes)[:, None], line, woken] = values[sizes > 0][:, woken]
            state["n_learned"] = state["n_rows"]
            self.recent.sums[:, woken] = 0
        self.channels = channels
        if delay:
            undo_delay(path, self.moments, channels.floors, channels.evidence, delay)
        new_weights, means, variances = group_moments(rows, weights, path, len(entries))
        homes = np.arange(len(entries))
        _age(entries, path, fade, self.rules)
        _merge(entries, self.moments, channels.floors, len(rows), self.rules, homes)

        is_home = homes == np.arange(len(entries))
        kept = is_home.nonzero()[0]
        if len(kept) > MAX_REGIMES:
            is_held = np.isin(entries["label"][kept], list(protected)) | (kept == homes[state["current"]])
            kept = np.sort(
                kept[np.where(is_held, -1, entries["absence"][kept]).argsort(kind="stable")[:MAX_REGIMES]]
            )
        places = np.full(len(entries) + 1, -1)
        absorbed = dict[int, int]()
        places[kept] = np.arange(len(kept))
        places[:-1] = places[homes]
        pooled = np.zeros((2, len(kept), rows.shape[1]))
        totals = np.zeros(len(kept))
        _pool(
            entries,
            fade,
            self.means,
            self.variances,
            new_weights,
            means,
            variances,
            places,
            totals,
            pooled,
        )
        entries["weight"][kept] = totals
        self.means, self.variances = pooled
        if len(kept) < len(entries):
            gone = np.flatnonzero(~is_home & (entries["label"] >= 0) & (places[:-1] >= 0))
            absorbed = dict(zip(entries["label"][gone].tolist(), places[gone].tolist(), strict=True))
            self.moments = self.moments[kept]
            self.entries = entries[kept]
        n_kept = min(n_held, len(self.recent.is_counted)) if closes else n_held
        last_rows = places[self.recent.path[n_held - n_kept : n_held]].astype(np.int32)
        state["first"], state["current"] = state["n_rows"] - n_kept, places[state["current"]]
        self.recent = Recent(*self.recent[:-1], last_rows)
        drop_caches(self)
        return places[path], absorbed

    def _depart(self) -> Ints:
        """Create a regime from the rows behind the highest CUSUM, and return how many rows ago each came."""
        recent = self.recent
        state = self.recent.progress[0]
        table = self.table
        channel = int(recent.sums[0].argmax())
        before = int(state["current"])
        now = int(state["n_rows"]) - 1
        ages = np.arange(min(int(recent.sums[1, channel]), now + 1 - int(state["first"])))
        held = ages[: len(self.recent.is_counted)][
            recent.is_counted[(now - ages[: len(self.recent.is_counted)]) % len(self.recent.is_counted)] > 0
        ]
        readings = recent.readings[(now - held) % len(self.recent.is_counted)]
        residuals = np.abs(readings[:, channel] - self.moments[before, 0, channel]) * table.gain[channel]
        is_out = (residuals > 1 / np.sqrt(table.sharpness[channel] * table.precisions[before, channel])) | (
            held == 0
        )
        if 2 * is_out.sum() < len(held):  # They are mixed with rows of the old regime.
            ages = held[is_out]
            readings = readings[is_out]
        self._create(readings)
        recent.path[now - state["first"] - ages] = len(self.entries) - 1
        state["n_learned"] = now + 1
        state["peak"] = 0.0
        recent.sums[:] = 0.0
        return ages

    def _create(self, readings: Floats) -> None:
        moments = _moments(readings, self.channels)[None]
        state = self.recent.progress[0]
        self.entries["doubt"], state["current"] = self.rules.switch, len(self.entries)
        self._add(np.array([(len(readings), 0.0, state["n_rows"], 0.0, 0.0, -1)], REGIME.dtype), moments)

    def _add(self, entries: Records, moments: Floats) -> None:
        self.entries = np.concatenate([self.entries, entries])
        self.moments = np.concatenate([self.moments, moments])
        blank = np.zeros((len(entries), self.means.shape[1]))
        self.means, self.variances = np.vstack([self.means, blank]), np.vstack([self.variances, blank])
        drop_caches(self)


def _moments(readings: Floats, channels: Channels) -> Floats:
    """Return the mean and the variance of the rows that hold no glitch."""
    ranges = channels.highs - channels.lows
    middle = sorted_columns(readings)[:, len(readings) // 2]
    gaps = np.abs(readings[:, : len(ranges)] - middle[: len(ranges)])
    fences = FENCE * (ranges + sorted_columns(gaps)[:, len(gaps) * 3 // 4])
    is_glitch = ((gaps > fences) & (ranges > 0)).any(axis=1)
    groups = np.where(is_glitch, 0 if is_glitch.all() else -1, 0)
    return np.concatenate(group_moments(readings, np.ones(len(readings)), groups, 1)[1:])


@kernel
def _age(regimes: Records, path: Ints, fade: float, rules: RegimeRules) -> None:
    """A regime forgets only while the stream is in it, and never grows young again."""
    for regime in regimes:
        regime.absence += len(path)
    factor = fade ** (2 / len(path))
    for row in range(len(path)):
        if path[row] >= 0:
            regime = regimes[path[row]]
            regime.absence = len(path) - 1 - row
            regime.rows = max(regime.rows * factor, min(regime.rows, rules.youth))


@kernel
def _pool(
    regimes: Records,
    fade: float,
    means: Floats,
    variances: Floats,
    new_weights: Floats,
    new_means: Floats,
    new_variances: Floats,
    places: Ints,
    totals: Floats,
    pooled: Floats,
) -> None:
    """Add up the faded description of each regime and that of its new rows, at the place where it is kept."""
    for regime in range(len(regimes)):
        for is_new in range(2 if places[regime] >= 0 else 0):
            place = places[regime]
            weight = new_weights[regime] if is_new else regimes[regime].weight * fade
            totals[place] += weight
            if weight > 0:
                mean = (new_means if is_new else means)[regime]
                variance = (new_variances if is_new else variances)[regime]
                blend_groups(pooled[0, place], pooled[1, place], mean, variance, weight / totals[place])


@inline
def _is_new(regime: Records) -> bool:
    return regime.label >= 0 and regime.weight == 0


@kernel
def _merge(
    regimes: Records, moments: Floats, floors: Floats, n_rows: int, rules: RegimeRules, homes: Ints
) -> None:
    """Pool the regimes that no channel parts, by level or spread. A new id keeps its first window."""
    for one in range(len(regimes)):
        for other in range(len(regimes) if regimes[one].absence < n_rows else 0):
            if one == other or homes[one] != one or homes[other] != other:
                continue
            if _is_new(regimes[one]) or _is_new(regimes[other]):
                continue
            channel = count(0)
            while channel < len(floors):
                first = moments[one, 1, channel] + floors[channel]
                second = moments[other, 1, channel] + floors[channel]
                gap = moments[one, 0, channel] - moments[other, 0, channel]
                if gap * gap > rules.apart * max(first, second) or np.log(first / second) ** 2 > rules.wider:
                    break
                channel += 1
            if channel == len(floors):
                kept, gone = (one, other) if regimes[one].rows > regimes[other].rows else (other, one)
                own = regimes[kept]
                lost = regimes[gone]
                own.rows += lost.rows
                if own.label < 0:
                    own.label = lost.label
                    lost.label = -1
                own.absence, own.doubt = min(own.absence, lost.absence), min(own.doubt, lost.doubt)
                share = lost.rows / own.rows
                for channel in range(len(floors)):
                    gap = moments[gone, 0, channel] - moments[kept, 0, channel]
                    moments[kept, 0, channel] += share * gap
                    moments[kept, 1, channel] += share * (
                        moments[gone, 1, channel] - moments[kept, 1, channel] + (1 - share) * gap * gap
                    )
                for entry in range(len(homes)):
                    homes[entry] = kept if homes[entry] == gone else homes[entry]


rule_of(Regimes)(check_regimes)
