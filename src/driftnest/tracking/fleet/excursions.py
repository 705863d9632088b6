"""An excursion is a cluster that one key has created, with a run of rows far outside all others.

Density cannot see these: a few rows that are far out on one feature of ten leave no valley. Their order
is the evidence, as in the run rules of a control chart. Each is then kept as a Gaussian.
A core is the Gaussian that stands for any other cluster, current or past.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated, Any, Self

import numpy as np

from driftnest.kernels.arrays import Flags, Floats, Ints, Records
from driftnest.kernels.jit import count, inline, kernel, routine
from driftnest.kernels.moments import group_moments, numbered, pooled_moments, scaled_radii
from driftnest.storage.declare import rule_of, saved
from driftnest.storage.kinds import DIMENSIONS, Array, real, require
from driftnest.storage.values import ID, PLACE, WEIGHT, Label
from driftnest.tracking.catalog import Catalog
from driftnest.tracking.fleet.offsets import LEARNING_ROWS, RUN
from driftnest.tracking.identities import renumbered
from driftnest.tracking.summary import Summary

RUN_ROWS = 8
# Distances are squared, in standard deviations, on the feature that differs most.
_WITHIN = 4.5**2  # A row up to this distance belongs to an excursion.
# The least distances from a core, of a row and of a run's mean. Each pair goes with that of dependence,
# since rows that follow each other stay far out by chance.
_OUTSIDE = (3.0**2, 4.0**2)
_APART = (3.5**2, 5.5**2)
_DEPENDENCE = (0.2, 0.5)
# An excursion widens for a run within the first, up to the second.
_NEAR = 4 * _WITHIN
_COVERED = 3.5**2
_SAME = 2.0**2  # A small core so near an excursion is made of the same rows.
_WIDENING = 0.1  # Another machine has the same fault a little more or less, by this share of its size.
_MEMORY_ROWS = 200.0
_FLOOR = 1e-4
_SMALL_SHARE = 2 / RUN_ROWS
_NARROWING = 0.25
_MOMENT = real(-1e120, 1e250)


@saved
@dataclass(frozen=True)
class Excursions:
    """Moments are a mean and a variance for each. An excursion is kept as long as the catalog has it."""

    cores: Annotated[Floats, Array(_MOMENT, "cores", 2, DIMENSIONS)]  # As of the last refresh.
    moments: Annotated[Floats, Array(_MOMENT, "n", 2, DIMENSIONS)]
    labels: Annotated[Ints, Array(ID, "n")]
    weights: Annotated[Floats, Array(WEIGHT, "n")]  # 0 for one that had no row in the last window.
    dependence: Annotated[float, real(0, 1)] = 1.0  # Of a key's rows on those before them, from 0 to 1.
    usual: Label = -1  # The one that held most rows of the last window, if any did.

    @classmethod
    def start(cls, n_features: int) -> Self:
        none = np.zeros((0, 2, n_features))
        return cls(none, none, np.zeros(0, np.int64), np.zeros(0))

    def claim(self, rows: Floats, labels: Ints, scores: Floats) -> None:
        if len(self.labels):
            _claim(rows, self.cores, self.moments, self.limits[0], self.labels, labels, scores)

    def widened(self, mean: Floats) -> Self | None:
        """Cover a run that has strayed from an excursion, if it is near. A fault may swing, or grow."""
        moments = self.moments.copy()
        squares = (mean - moments[:, 0]) ** 2
        distances = (squares / moments[:, 1]).max(axis=1)
        near = np.flatnonzero((distances < _NEAR) & (self.labels != self.usual))
        if not len(near):
            return None
        index = near[distances[near].argmin()]
        moments[index, 0] += (mean - moments[index, 0]) / 2
        moments[index, 1] = np.maximum(moments[index, 1], squares[index] / _COVERED)
        return replace(self, moments=moments)

    def with_run(self, mean: Floats, cluster: int) -> Self:
        usual = np.concatenate([self.cores, self.moments[self.labels == self.usual]])
        core = usual[_nearest(mean, usual)]
        moments = [mean, core[1] + (_WIDENING * (mean - core[0])) ** 2]
        return replace(
            self,
            moments=np.concatenate([self.moments, [moments]]),
            labels=np.append(self.labels, cluster),
            weights=np.append(self.weights, 0.0),
        )

    def after(self, rows: Floats, weights: Floats, shown: Ints, fade: float) -> Self:
        """Learn a window's rows. ``fade`` is 0 in the first window, which is learned afresh each time."""
        indices = renumbered(shown, {label: index for index, label in enumerate(self.labels.tolist())})
        added, means, variances = group_moments(rows, weights, indices, len(self.labels))
        moments = self.moments.copy()
        is_usual = added > len(rows) / 2
        taught = added * (added >= RUN_ROWS)  # Fewer may be the tail of a core, which would draw it in.
        # Its own rows lie outside it only if their feature has since been compressed.
        is_stale = ((means - moments[:, 0]) ** 2 > _WITHIN * moments[:, 1]).any(axis=1) | (not fade)
        shares = np.where(is_stale, added > 0, taught / (taught + _MEMORY_ROWS))[:, None]
        moments[:, 0] += shares * (means - moments[:, 0])
        # It leaves room for other machines' faults, until it holds most of the fleet.
        least = np.where(is_usual[:, None], _NARROWING * moments[:, 1], moments[:, 1])
        moments[:, 1] += shares * (np.maximum(variances, least) - moments[:, 1])
        total = (self.weights * fade + added) * (added > 0)
        return replace(self, moments=moments, weights=total, usual=int(self.labels[is_usual].max(initial=-1)))

    def only(self, kept: Flags) -> Self:
        return replace(self, moments=self.moments[kept], labels=self.labels[kept], weights=self.weights[kept])

    @cached_property
    def limits(self) -> tuple[float, float]:
        outside, apart = (float(np.interp(self.dependence, _DEPENDENCE, each)) for each in (_OUTSIDE, _APART))
        return outside, apart

    def among(self, density: Summary, catalog: Catalog, gain: Floats, n_rows: int) -> Self:
        """Take new cores, and keep each excursion on its own side of them: too hot is not too cold."""
        cores = self._cores_of(density, catalog, n_rows)
        moments = self.moments.copy()
        cores[:, 1] += _FLOOR * (cores[:, 1] * gain**2).mean(axis=1, keepdims=True) / gain**2 + 1e-200
        if not len(cores):
            return replace(self, cores=cores)
        for index in np.flatnonzero(self.weights):
            mean, variance = moments[index]
            core = cores[_nearest(mean, cores)]
            gaps = np.abs(mean - core[0])
            feature = (gaps**2 / core[1]).argmax()
            reach = gaps[feature] + np.sqrt(_WITHIN * core[1, feature])
            variance[feature] = min(variance[feature], reach**2 / _WITHIN)
        return replace(self, cores=cores, moments=moments)

    def _cores_of(self, density: Summary, catalog: Catalog, n_rows: int) -> Floats:
        """A current cluster has two: one for where it is now, and one from the catalog for its whole life."""
        ids, groups = numbered(density.labels)
        sizes, *current = pooled_moments(density.means, density.variances, density.weights, groups, len(ids))
        if len(self.cores):
            for mean, variance in zip(*current, strict=True):
                before = self.cores[_nearest(mean, self.cores)]
                steps = (mean - before[0]) ** 2
                if (steps <= _WITHIN * before[1]).all():  # It drifts, and may move as far again.
                    variance += steps
        is_core = (catalog.lives["merged_into"] < 0) & ~np.isin(catalog.lives["id"], self.labels)
        sizes = np.append(sizes, catalog.lives["n_rows"] * is_core)
        past = catalog.means, np.maximum(catalog.variances, 0)
        cores = np.concatenate([np.stack(current, axis=1), np.stack(past, axis=1)])
        # The first rows of many keys may have given density a small cluster in an excursion's place.
        most = self.weights + _SMALL_SHARE * n_rows
        for index in np.flatnonzero((sizes > 0) & (sizes < most.max(initial=0))):
            is_same = ((cores[index, 0] - self.moments[:, 0]) ** 2 <= _SAME * self.moments[:, 1]).all(axis=1)
            if (is_same & (sizes[index] < most)).any():
                sizes[index] = 0
        return cores[sizes > 0]

    def summary(self, gain: Floats) -> Summary:
        present = self.only(self.weights > 0)
        means, variances = present.moments.transpose(1, 0, 2).copy()
        radii = scaled_radii(variances, gain)  # With no reach, it takes no neighbor's id.
        return Summary(present.weights, means, variances, radii, np.zeros(len(radii)), present.labels)


@rule_of(Excursions)
def _are_gaussians(excursions: Any, settings: Any) -> None:
    for moments in excursions.cores, excursions.moments:
        require((moments[:, 1] > 0).all() and (moments[:, 0] <= PLACE.high).all(), "a moment is out of range")


@kernel
def follow_runs(
    rows: Floats,
    numbers: Ints,
    keys: Records,
    lines: Floats,
    cores: Floats,
    moments: Floats,
    outside: float,
    apart: float,
    is_out: Flags,
) -> int:
    """Mark the rows of runs. Return the index of the first that completes one, or the number of rows."""
    if not len(cores):
        return len(rows)
    for row in range(len(rows)):
        key = keys[numbers[row]]
        mean = lines[numbers[row], RUN]
        values = rows[row]
        key.n_followed += 1
        is_usual = _is_within_any(values, cores, outside)
        if is_usual or _is_within_any(values, moments, _WITHIN):
            key.n_out = max(key.n_out - 2, 0)
            key.was_apart = not is_usual
            continue
        core = cores[_nearest(mean, cores)]
        goes_on = key.n_out > 0
        for feature in range(len(values)):
            most = 2 * _WITHIN * core[1, feature] + (mean[feature] - core[0, feature]) ** 2 / 4
            goes_on &= (values[feature] - mean[feature]) ** 2 <= most
        key.n_out = min(key.n_out + 1, RUN_ROWS) if goes_on else 1
        for feature in range(len(values)):
            mean[feature] += (values[feature] - mean[feature]) / key.n_out
        limit = apart if key.n_followed >= LEARNING_ROWS else _APART[1]  # Its offset may not be known yet.
        if key.n_out + key.was_apart > 1 and not _is_within_any(mean, cores, limit):
            if key.n_out == RUN_ROWS and not _is_within_any(mean, moments, _WITHIN):
                key.n_out = 0
                return row
            is_out[row] = True
    return len(rows)


@kernel
def _claim(
    rows: Floats, cores: Floats, moments: Floats, outside: float, ids: Ints, labels: Ints, scores: Floats
) -> None:
    for row in range(len(rows)):
        if not _is_within_any(rows[row], cores, outside):
            index, cost = _likeliest(rows[row], moments, _WITHIN)
            if index >= 0 and cost < _likeliest(rows[row], cores, _NEAR)[1]:
                square = _largest_square(rows[row], moments[index])
                labels[row] = ids[index]
                scores[row] = square / (square + _WITHIN)


@routine
def _likeliest(values: Floats, moments: Floats, limit: float) -> tuple[int, float]:
    """Of those within a limit, return the one with the least negative log likelihood, and twice that."""
    best = count(-1)
    least = np.inf
    for index in range(len(moments)):
        if _is_within_any(values, moments[index : index + 1], limit):
            cost = 0.0
            means = moments[index, 0]
            variances = moments[index, 1]
            for feature in range(len(values)):
                gap = values[feature] - means[feature]
                variance = variances[feature]
                cost += gap * gap / variance + np.log(variance)
            if cost < least:
                best = index
                least = cost
    return best, least


@kernel
def _nearest(values: Floats, moments: Floats) -> int:
    nearest = count(0)
    least = np.inf
    for index in range(len(moments)):
        square = _largest_square(values, moments[index])
        if square < least:
            nearest = index
            least = square
    return nearest


@routine
def _largest_square(values: Floats, moments: Floats) -> float:
    largest = 0.0
    for feature in range(len(values)):
        largest = max(largest, (values[feature] - moments[0, feature]) ** 2 / moments[1, feature])
    return largest


@inline
def _is_within_any(values: Floats, moments: Floats, limit: float) -> bool:
    for gaussian in moments:
        feature = 0
        while (
            feature < len(values)
            and (values[feature] - gaussian[0, feature]) ** 2 <= limit * gaussian[1, feature]
        ):
            feature += 1
        if feature == len(values):
            return True
    return False
