"""An excursion is a cluster that one key has founded, with a run of rows far outside all others.

Density cannot see these: a few rows that are far out on one feature of ten leave no valley. Their order
is the evidence, as in the run rules of a control chart. Each is then kept as a Gaussian.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from driftnest.kernels.arrays import Flags, Floats, Ints, Records
from driftnest.kernels.jit import count, inline, kernel, routine
from driftnest.kernels.moments import group_moments, numbered, pooled_moments, scaled_radii
from driftnest.storage.schema.engines import EXCURSIONS
from driftnest.tracking.catalog import Catalog
from driftnest.tracking.fleet.offsets import LEARNING_ROWS, RUN
from driftnest.tracking.summary import Summary

RUN_ROWS, _MOST = 8, 64
# Distances are squared, in standard deviations, on the feature that differs most.
_WITHIN = 4.5**2  # Of an excursion.
# Beyond these, a row and a run's mean are outside a core. Slow rows stay far out by chance, so need more.
_OUTSIDE, _APART, _DEPENDENCE = (3.0**2, 4.0**2), (3.5**2, 5.5**2), (0.2, 0.5)
_NEAR, _COVERED = 4 * _WITHIN, 3.5**2  # The same for a run that an excursion takes in: before, and after.
_SAME = 2.0**2  # And for a core that is the excursion itself.
_WIDENING = 0.1  # Another machine has the same fault a little more or less, by this share of its size.
_MEMORY_ROWS, _FLOOR, _SMALL_SHARE = 200.0, 1e-4, 2 / RUN_ROWS


@EXCURSIONS.bind
@dataclass(frozen=True)
class Excursions:
    """Moments are a mean and a variance for each. The excursion that was seen last comes last."""

    cores: Floats  # The moments of all other clusters, past ones too, as of the last refresh.
    moments: Floats
    labels: Ints
    weights: Floats  # 0 for one that had no row in the last window.
    dependence: float = 1.0  # Of a key's rows on those before them, from 0 to 1.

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
        if not (distances < _NEAR).any():
            return None
        place = distances.argmin()
        moments[place, 0] += (mean - moments[place, 0]) / 2
        moments[place, 1] = np.maximum(moments[place, 1], squares[place] / _COVERED)
        return replace(self, moments=moments)

    def with_run(self, mean: Floats, cluster: int) -> Self:
        core = self.cores[_nearest(mean, self.cores)]
        moments = [mean, core[1] + (_WIDENING * (mean - core[0])) ** 2]
        return replace(
            self,
            moments=np.concatenate([self.moments, [moments]]),
            labels=np.append(self.labels, cluster),
            weights=np.append(self.weights, 0.0),
        )

    def after(self, rows: Floats, weights: Floats, shown: Ints, fade: float, kept: Ints) -> Self:
        """Learn a window's rows. ``kept`` are the ids that must stay, however many there are."""
        places = _places_of(shown, self.labels)
        added, means, variances = group_moments(rows, weights, places, len(self.labels))
        moments, is_present = self.moments.copy(), added > 0
        taught = added * (added >= RUN_ROWS)  # Fewer may be the tail of a core, which would draw it in.
        shares = (taught / (taught + _MEMORY_ROWS * (fade > 0) + 1e-300))[:, None]
        moments[:, 0] += shares * (means - moments[:, 0])
        moments[:, 1] += shares * np.maximum(variances - moments[:, 1], 0)
        order = is_present.argsort(kind="stable")
        is_spare = (np.arange(len(order)) < len(order) - _MOST) & ~is_present[order]
        order = order[~is_spare | np.isin(self.labels[order], kept)]
        total = (self.weights * fade + added) * is_present
        return replace(self, moments=moments, weights=total).only(order)

    def only(self, kept: Flags | Ints) -> Self:
        return replace(self, moments=self.moments[kept], labels=self.labels[kept], weights=self.weights[kept])

    @cached_property
    def limits(self) -> tuple[float, float]:
        outside, apart = (float(np.interp(self.dependence, _DEPENDENCE, each)) for each in (_OUTSIDE, _APART))
        return outside, apart

    def among(self, density: Summary, catalog: Catalog, gain: Floats, n_rows: int) -> Self:
        """Take new cores, and keep each excursion on its own side of them: too hot is not too cold."""
        cores, moments = self._cores_of(density, catalog, n_rows), self.moments.copy()
        cores[:, 1] += _FLOOR * (cores[:, 1] * gain**2).mean(axis=1, keepdims=True) / gain**2 + 1e-200
        for mean, variance in moments if len(cores) else ():
            core = cores[_nearest(mean, cores)]
            gaps = np.abs(mean - core[0])
            feature = (gaps**2 / core[1]).argmax()
            reach = gaps[feature] + np.sqrt(_WITHIN * core[1, feature])
            variance[feature] = min(variance[feature], reach**2 / _WITHIN)
        return replace(self, cores=cores, moments=moments)

    def _cores_of(self, density: Summary, catalog: Catalog, n_rows: int) -> Floats:
        """A current cluster is listed twice, since the catalog has all of its drift."""
        ids, groups = numbered(density.labels)
        sizes, *current = pooled_moments(density.means, density.variances, density.weights, groups, len(ids))
        for mean, variance in zip(*current, strict=True) if len(self.cores) else ():
            before = self.cores[_nearest(mean, self.cores)]  # One that drifts may move as far again.
            steps = (mean - before[0]) ** 2
            variance += steps * (steps <= _WITHIN * before[1]).all()
        is_core = (catalog.lives["merged_into"] < 0) & ~np.isin(catalog.lives["id"], self.labels)
        sizes = np.append(sizes, catalog.lives["n_rows"] * is_core)
        past = catalog.means, np.maximum(catalog.variances, 0)
        cores = np.concatenate([np.stack(current, axis=1), np.stack(past, axis=1)])
        # The first rows of many keys may have given density a small cluster in an excursion's place.
        for (mean, variance), weight in zip(self.moments, self.weights, strict=True):
            is_small = sizes < weight + _SMALL_SHARE * n_rows
            sizes[is_small & ((cores[:, 0] - mean) ** 2 <= _SAME * variance).all(axis=1)] = 0
        return cores[sizes > 0]

    def summary(self, gain: Floats) -> Summary:
        present = self.only(self.weights > 0)
        means, variances = present.moments.transpose(1, 0, 2).copy()
        radii = scaled_radii(variances, gain)
        return Summary(present.weights, means, variances, radii, 2 * radii, present.labels)


def _places_of(shown: Ints, labels: Ints) -> Ints:
    places = np.full(len(shown), -1)
    for place, label in enumerate(labels.tolist()):
        places[shown == label] = place
    return places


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
    """Mark the rows of runs. Return the place of the first that completes one, or the number of rows."""
    for row in range(len(rows) if len(cores) else 0):
        key, mean, values = keys[numbers[row]], lines[numbers[row], RUN], rows[row]
        is_usual = _is_within_any(values, cores, outside)
        if is_usual or _is_within_any(values, moments, _WITHIN):
            key.n_out, key.was_apart = max(key.n_out - 2, 0), not is_usual
            continue
        core, goes_on = cores[_nearest(mean, cores)], key.n_out > 0
        for feature in range(len(values)):
            most = 2 * _WITHIN * core[1, feature] + (mean[feature] - core[0, feature]) ** 2 / 4
            goes_on &= (values[feature] - mean[feature]) ** 2 <= most
        key.n_out = min(key.n_out * goes_on + 1, RUN_ROWS)
        for feature in range(len(values)):
            mean[feature] += (values[feature] - mean[feature]) / key.n_out
        limit = apart if key.n_taught >= LEARNING_ROWS else _APART[1]  # Its offset may not be known yet.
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
            place = _nearest(rows[row], moments)
            square = _largest_square(rows[row], moments[place])
            if square <= _WITHIN and not _is_within_any(rows[row], cores, square):
                labels[row], scores[row] = ids[place], square / (square + _WITHIN)


@kernel
def _nearest(values: Floats, moments: Floats) -> int:
    nearest, least = count(0), np.inf
    for place in range(len(moments)):
        square = _largest_square(values, moments[place])
        if square < least:
            nearest, least = place, square
    return nearest


@routine
def _largest_square(values: Floats, moments: Floats) -> float:
    largest = 0.0
    for feature in range(len(values)):
        largest = max(largest, (values[feature] - moments[0, feature]) ** 2 / moments[1, feature])
    return largest


@inline
def _is_within_any(values: Floats, moments: Floats, limit: float) -> bool:
    for own in moments:
        feature = 0
        while feature < len(values) and (values[feature] - own[0, feature]) ** 2 <= limit * own[1, feature]:
            feature += 1
        if feature == len(values):
            return True
    return False
