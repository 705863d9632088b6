"""Gauges are the numbers on which regimes are compared: each feature, and each principal axis.

An axis shows a broken relation between features, such as a flow that is usual, but not at this pressure.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from driftnest.algorithms.autostream.regimes.rules import RegimeRules
from driftnest.kernels.arrays import Floats
from driftnest.kernels.jit import inline, kernel
from driftnest.kernels.ranges import FENCE, sorted_sample, sound_extremes
from driftnest.storage.schema.engines import FLOORS, GAUGES

_MOST_AXES = 100  # With more varying features, a window cannot measure their relations.
_MEMORY_ROWS = 500_000
_FLAT_AXIS = 1e-3


class Dial(NamedTuple):
    """How a row becomes gauges. Features are clipped, so that a glitch weighs no more than an outlier."""

    lows: Floats
    highs: Floats
    origin: Floats
    axes: Floats  # A row for each feature.


@FLOORS.bind
class Floors(NamedTuple):
    """Variances that are added to those of any stay."""

    level: Floats
    roughness: Floats


@GAUGES.bind
@dataclass
class Gauges:
    origin: Floats
    axes: Floats
    lows: Floats
    highs: Floats
    mean: Floats
    variance: Floats
    roughness: Floats
    floors: Floors
    n_rows: float = 0.0

    @classmethod
    def start(cls, rows: Floats, gain: Floats, rules: RegimeRules) -> Self:
        """Fix the axes for good, from the first rows."""
        unknown = np.full(rows.shape[1], np.inf)
        lows, highs = sound_extremes(rows, sorted_sample(rows), unknown, -unknown)
        origin, varying = (lows + highs) / 2, np.flatnonzero(highs - lows > 1e-100)
        axes = np.zeros((rows.shape[1], 0))
        if 2 <= len(varying) <= min(_MOST_AXES, len(rows) // 2):
            floor = rules.range_floor * _usual_range(highs - lows, gain)[varying]
            values = (np.clip(rows, lows, highs) - origin)[:, varying]
            widths = np.hypot(values.std(axis=0), floor)
            variances, vectors = np.linalg.eigh(np.cov(values / widths, rowvar=False))
            axes = np.zeros((rows.shape[1], np.count_nonzero(variances > _FLAT_AXIS)))
            axes[varying] = vectors[:, variances > _FLAT_AXIS] / widths[:, None]
        unknown, zeros = np.full(sum(axes.shape), np.inf), np.zeros((5, sum(axes.shape)))
        return cls(origin, axes, unknown, -unknown, zeros[0], zeros[1], zeros[2], Floors(zeros[3], zeros[4]))

    def learn(self, rows: Floats, gain: Floats, steps: Floats, rules: RegimeRules) -> Floats:
        """Take in rows, set the floors, and return the rows' gauges."""
        n_features, readings = rows.shape[1], np.empty((len(rows), len(self.mean)))
        lows, highs = self.lows[:n_features], self.highs[:n_features]
        _widen(lows, highs, *sound_extremes(rows, sorted_sample(rows), lows, highs), len(rows))
        _read_all(rows, self.dial(), readings)
        along = readings[:, n_features:]
        _widen(self.lows[n_features:], self.highs[n_features:], along.min(0), along.max(0), len(rows))
        self.n_rows = min(self.n_rows, _MEMORY_ROWS) + len(rows)
        moments = self.mean, self.variance, self.roughness, np.zeros((3, len(self.mean)))
        _blend_moments(readings, self.lows, self.highs, len(rows) / self.n_rows, *moments)

        ranges = self.highs - self.lows
        muted = np.maximum(_usual_range(ranges[:n_features], gain) ** 2 - ranges[:n_features] ** 2, 0)
        least = (rules.range_floor * ranges) ** 2 + (1e-12 * self.mean) ** 2 + 1e-200
        unseen = (rules.step_floor * steps) ** 2 + rules.range_floor**2 * muted
        least += np.append(unseen, ((np.sqrt(unseen)[:, None] * self.axes) ** 2).sum(axis=0))
        self.floors = Floors(
            least + rules.spread_floor**2 * self.variance,
            least + (rules.roughness_floor * self.roughness) ** 2,
        )
        return readings

    def dial(self) -> Dial:
        lows, highs = self.lows[: len(self.origin)], self.highs[: len(self.origin)]
        margin = FENCE * np.maximum(highs - lows, 0)
        return Dial(lows - margin, highs + margin, self.origin, self.axes)


def _usual_range(ranges: Floats, gain: Floats) -> Floats:
    """Return the median scaled range, in each feature's own unit. So a low weight mutes a feature."""
    scaled = np.sort(ranges * gain)
    scaled = scaled[scaled > 0]
    return np.minimum((scaled[len(scaled) // 2] if len(scaled) else 0.0) / gain, 1e101)


def _widen(lows: Floats, highs: Floats, new_lows: Floats, new_highs: Floats, n_rows: int) -> None:
    """Cover new extremes, after a slight shrinking, by which old ones are forgotten in the end."""
    shrink = np.maximum(highs - lows, 0) * (n_rows / _MEMORY_ROWS / 2)
    np.minimum(lows + shrink, new_lows, out=lows)
    np.maximum(highs - shrink, new_highs, out=highs)


@inline
def read(row: Floats, dial: Dial, readings: Floats) -> None:
    n_features, n_axes = dial.axes.shape
    along = readings[n_features:]
    for axis in range(n_axes):
        along[axis] = 0.0
    for feature in range(n_features):
        readings[feature] = min(max(row[feature], dial.lows[feature]), dial.highs[feature])
        deviation, parts = readings[feature] - dial.origin[feature], dial.axes[feature]
        if deviation:
            for axis in range(n_axes):
                along[axis] += deviation * parts[axis]


@kernel
def _read_all(rows: Floats, dial: Dial, readings: Floats) -> None:
    for row in range(len(rows)):
        read(rows[row], dial, readings[row])


@kernel
def _blend_moments(
    readings: Floats,
    lows: Floats,
    highs: Floats,
    share: float,
    mean: Floats,
    variance: Floats,
    roughness: Floats,
    sums: Floats,
) -> None:
    for row in range(len(readings)):
        now, before = readings[row], readings[max(row - 1, 0)]
        for gauge in range(len(mean)):
            value = min(max(now[gauge], lows[gauge]), highs[gauge]) - lows[gauge]
            sums[0, gauge] += value
            sums[1, gauge] += value * value
            sums[2, gauge] += abs(now[gauge] - before[gauge])
    for gauge in range(len(mean)):
        own = sums[0, gauge] / len(readings)
        gap, own_variance = lows[gauge] + own - mean[gauge], sums[1, gauge] / len(readings) - own * own
        mean[gauge] += share * gap
        variance[gauge] = (1 - share) * (variance[gauge] + share * gap * gap) + share * max(own_variance, 0.0)
        roughness[gauge] += share * (sums[2, gauge] / len(readings) - roughness[gauge])
