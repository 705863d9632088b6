"""Channels are the numbers on which regimes are compared: each feature, and each principal axis.

An axis shows a broken relation between features, such as a flow that is usual, but not at this pressure.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from driftnest.algorithms.autostream.regimes.rules import RegimeRules
from driftnest.kernels.arrays import Floats
from driftnest.kernels.jit import inline, kernel
from driftnest.kernels.ranges import last_digits, sorted_sample, sound_extremes
from driftnest.storage.schema.engines import CHANNELS

_MOST_AXES = 100  # With more varying features, a window cannot measure their relations.
_MEMORY_ROWS, _SAMPLE_ROWS = 500_000, 250
_FLAT_AXIS = 1e-3


@CHANNELS.bind
@dataclass(frozen=True)
class Channels:
    origin: Floats
    axes: Floats  # A row for each feature.
    lows: Floats  # Of each feature, without glitches.
    highs: Floats
    mean: Floats
    deviation: Floats  # The mean absolute one, which a heavy tail inflates less than the variance.
    floors: Floats  # Variances that are added to those of any regime. A smaller difference is none.
    n_rows: float = 0.0

    @classmethod
    def start(cls, rows: Floats) -> Self:
        """Fix the axes for good, from the first rows."""
        unknown = np.full(rows.shape[1], np.inf)
        lows, highs = sound_extremes(rows, sorted_sample(rows), unknown, -unknown)
        origin, varying = (lows + highs) / 2, np.flatnonzero(highs - lows > 1e-100)
        axes = np.zeros((rows.shape[1], 0))
        if 2 <= len(varying) <= min(_MOST_AXES, len(rows) // 2):
            values = (np.clip(rows, lows, highs) - origin)[:, varying]
            widths = np.hypot(values.std(axis=0), (highs - lows)[varying] / 50)
            variances, vectors = np.linalg.eigh(np.cov(_independent(values / widths), rowvar=False))
            axes = np.zeros((rows.shape[1], np.count_nonzero(variances > _FLAT_AXIS)))
            axes[varying] = vectors[:, variances > _FLAT_AXIS] / widths[:, None]
        return cls(origin, axes, lows, highs, *np.zeros((3, sum(axes.shape))))

    def after(self, rows: Floats, steps: Floats, muting: Floats, rules: RegimeRules) -> Self:
        """Take in rows. ``muting`` is how many times a low weight raises each feature's floor."""
        lows, highs = sound_extremes(rows, sorted_sample(rows), self.lows, self.highs)
        shrink = (self.highs - self.lows) * min(len(rows) / _MEMORY_ROWS / 2, 0.5)  # Old extremes fade.
        lows, highs = np.minimum(self.lows + shrink, lows), np.maximum(self.highs - shrink, highs)
        readings = self.read(np.clip(sample := rows[:: len(rows) // _SAMPLE_ROWS | 1], lows, highs))
        n_rows = min(self.n_rows, _MEMORY_ROWS) + len(rows)
        share = len(rows) / n_rows
        mean = self.mean + share * (readings[0] + (readings - readings[0]).mean(axis=0) - self.mean)
        deviation = self.deviation + share * (np.abs(readings - mean).mean(axis=0) - self.deviation)

        least = np.maximum(rules.spread_floor * deviation, 1e-12 * np.abs(mean))
        least[: len(lows)] = np.hypot(least[: len(lows)], rules.range_floor * (highs - lows))
        steps = np.where(lows == highs, np.maximum(steps, last_digits(lows)), steps)
        muted = np.minimum(least[: len(lows)] * (muting - 1), 1e100)
        unseen = np.hypot(rules.step_floor * steps, muted) + 1e-4 * (highs - lows)
        is_flag = (
            (highs - lows > 0.5) & ((sample == 0) | (sample == 1)).all(axis=0) & (highs <= 1) & (lows >= 0)
        )
        unseen = np.maximum(unseen, rules.flag_floor * is_flag)
        on_axes = (np.clip(unseen[:, None] * self.axes, -1e100, 1e100) ** 2).sum(axis=0)
        floors = least**2 + np.append(unseen**2, on_axes) + 1e-200
        floors[: len(lows)][(lows == highs) & (lows == 0)] += 1e-18  # A column of zeros has no unit yet.
        return type(self)(self.origin, self.axes, lows, highs, mean, deviation, floors, n_rows)

    def read(self, rows: Floats) -> Floats:
        readings = np.empty((len(rows), len(self.mean)))
        _read_all(rows, self.origin, self.axes, readings)
        return readings


def _independent(values: Floats) -> Floats:
    """Slow readings have too few effective rows, and would show false relations. Their steps do not."""
    steps = np.diff(values, axis=0)
    n_effective = len(values) * np.median(steps.var(axis=0) / (4 * values.var(axis=0) + 1e-300))
    return values if 2 * n_effective > values.shape[1] or len(steps) < 3 else steps


@inline
def read(row: Floats, origin: Floats, axes: Floats, readings: Floats) -> None:
    n_features, n_axes = axes.shape
    along = readings[n_features:]
    for axis in range(n_axes):
        along[axis] = 0.0
    for feature in range(n_features):
        readings[feature] = row[feature]
        deviation, parts = row[feature] - origin[feature], axes[feature]
        if deviation:
            for axis in range(n_axes):
                along[axis] += deviation * parts[axis]
    for axis in range(n_axes):
        along[axis] = min(max(along[axis], -1e110), 1e110)


@kernel
def _read_all(rows: Floats, origin: Floats, axes: Floats, readings: Floats) -> None:
    for row in range(len(rows)):
        read(rows[row], origin, axes, readings[row])
