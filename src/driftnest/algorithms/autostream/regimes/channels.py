"""Channels are the numbers on which regimes are compared: each feature, and each principal axis.

An axis shows a broken relation between features, such as a flow that is usual, but not at this pressure.
"""

from dataclasses import dataclass
from typing import Annotated, Self

import numpy as np

from driftnest.algorithms.autostream.regimes.rules import RegimeRules
from driftnest.kernels.arrays import Flags, Floats
from driftnest.kernels.jit import inline, kernel
from driftnest.kernels.ranges import last_digit, sorted_sample, sound_extremes
from driftnest.storage.declare import saved
from driftnest.storage.kinds import Array, real

_MOST_AXES = 100  # With more varying features, a window cannot measure their relations.
_MEMORY_ROWS = 500_000
_SAMPLE_ROWS = 250
_FLAT_AXIS = 1e-3
# The bounds of a saved reading, and of a saved variance.
READING = real(-1e120, 1e120)
SQUARE = real(1e-200, 1e250)


@saved
@dataclass(frozen=True)
class Channels:
    origin: Annotated[Floats, Array(READING, "inputs")]
    axes: Annotated[Floats, Array(real(-1e110, 1e110), "inputs", "axes")]  # A row for each feature.
    lows: Annotated[Floats, Array(READING, "inputs")]  # Of each feature, without glitches.
    highs: Annotated[Floats, Array(READING, "inputs")]
    mean: Annotated[Floats, Array(READING, "channels")]
    # The mean absolute one, which a heavy tail inflates less than the variance.
    deviation: Annotated[Floats, Array(real(0, READING.high), "channels")]
    # Variances that are added to those of any regime. A smaller difference is none.
    floors: Annotated[Floats, Array(SQUARE, "channels")]
    evidence: Annotated[Floats, Array(real(0, 1), "channels")]  # What one row counts for on each.
    n_rows: Annotated[float, real(1, 1e7)] = 0.0

    @classmethod
    def start(cls, rows: Floats, evidence: Floats) -> Self:
        """Fix the axes for good, from the first rows. An axis joins only features with the same evidence."""
        unknown = np.full(rows.shape[1], np.inf)
        lows, highs = sound_extremes(rows, sorted_sample(rows), unknown, -unknown)
        origin = (lows + highs) / 2
        varies = highs - lows > 1e-100
        values = np.clip(rows, lows, highs) - origin
        groups = np.unique(evidence)
        parts = [_principal_axes(values, highs - lows, varies & (evidence == each)) for each in groups]
        axes = np.hstack(parts)
        evidence = np.append(evidence, groups.repeat([part.shape[1] for part in parts]))
        mean, deviation, floors = np.zeros((3, len(evidence)))
        return cls(origin, axes, lows, highs, mean, deviation, floors, evidence)

    def after(self, rows: Floats, steps: Floats, muting: Floats, rules: RegimeRules) -> Self:
        """Take in rows. ``muting`` is how many times a low weight raises each feature's floor."""
        lows, highs = sound_extremes(rows, sorted_sample(rows), self.lows, self.highs)
        sample = rows[:: len(rows) // _SAMPLE_ROWS | 1].copy()
        n_rows = min(self.n_rows, _MEMORY_ROWS) + len(rows)
        mean = self.mean.copy()
        deviation = self.deviation.copy()
        floors = np.empty(len(self.mean))
        _follow_range(self.lows, self.highs, min(len(rows) / _MEMORY_ROWS / 2, 0.5), lows, highs, sample)
        _follow_moments(self.read(sample), len(rows) / n_rows, mean, deviation, np.zeros((2, len(mean))))
        _set_floors(sample, lows, highs, mean, deviation, steps, muting, self.axes, rules, floors)
        return type(self)(self.origin, self.axes, lows, highs, mean, deviation, floors, self.evidence, n_rows)

    def read(self, rows: Floats) -> Floats:
        readings = np.empty((len(rows), len(self.mean)))
        _read_all(rows, self.origin, self.axes, readings)
        return readings


@kernel
def _follow_range(
    old_lows: Floats, old_highs: Floats, fade: float, lows: Floats, highs: Floats, sample: Floats
) -> None:
    """Widen the new extremes to the old ones, which fade, and clip the sample to them."""
    for feature in range(len(lows)):
        shrink = (old_highs[feature] - old_lows[feature]) * fade
        lows[feature] = min(old_lows[feature] + shrink, lows[feature])
        highs[feature] = max(old_highs[feature] - shrink, highs[feature])
    for row in range(len(sample)):
        for feature in range(len(lows)):
            sample[row, feature] = min(max(sample[row, feature], lows[feature]), highs[feature])


@kernel
def _follow_moments(readings: Floats, share: float, mean: Floats, deviation: Floats, sums: Floats) -> None:
    for row in range(len(readings)):
        for channel in range(len(mean)):
            sums[0, channel] += readings[row, channel] - readings[0, channel]
    for channel in range(len(mean)):
        mean[channel] += share * (readings[0, channel] + sums[0, channel] / len(readings) - mean[channel])
    for row in range(len(readings)):
        for channel in range(len(mean)):
            sums[1, channel] += abs(readings[row, channel] - mean[channel])
    for channel in range(len(mean)):
        deviation[channel] += share * (sums[1, channel] / len(readings) - deviation[channel])


@kernel
def _set_floors(
    sample: Floats,
    lows: Floats,
    highs: Floats,
    mean: Floats,
    deviation: Floats,
    steps: Floats,
    muting: Floats,
    axes: Floats,
    rules: RegimeRules,
    floors: Floats,
) -> None:
    """What a feature cannot show, for its rounding or its weight, is added to each axis along it too."""
    for channel in range(len(floors)):
        floors[channel] = max(rules.spread_floor * deviation[channel], 1e-12 * abs(mean[channel])) ** 2
    for feature in range(len(lows)):
        low = lows[feature]
        width = highs[feature] - lows[feature]
        floors[feature] += (rules.range_floor * width) ** 2 * min(len(lows) / 16, 1)
        step = steps[feature] if width else max(steps[feature], last_digit(low))
        muted = min(np.sqrt(floors[feature]) * (muting[feature] - 1), 1e100)
        unseen = np.hypot(rules.step_floor * step, muted) + 1e-4 * width
        is_flag = width > 0.5 and low >= 0 and highs[feature] <= 1
        for row in range(len(sample) if is_flag else 0):
            is_flag &= (sample[row, feature] == 0) | (sample[row, feature] == 1)
        unseen = max(unseen, rules.flag_floor * is_flag)
        floors[feature] += unseen**2 + (0.0 if width or low else 1e-18)  # A column of zeros has no unit yet.
        for axis in range(axes.shape[1]):
            floors[len(lows) + axis] += min(abs(unseen * axes[feature, axis]), 1e100) ** 2
    for channel in range(len(floors)):
        floors[channel] += 1e-200


def _principal_axes(values: Floats, ranges: Floats, is_chosen: Flags) -> Floats:
    """Return the axes of these features' correlations, with a row for every feature."""
    n_chosen = np.count_nonzero(is_chosen)
    if not 2 <= n_chosen <= min(_MOST_AXES, len(values) // 2):
        return np.zeros((len(ranges), 0))
    values = values[:, is_chosen]
    widths = np.hypot(values.std(axis=0), ranges[is_chosen] / 50)
    variances, vectors = np.linalg.eigh(np.cov(_independent(values / widths), rowvar=False))
    axes = np.zeros((len(ranges), np.count_nonzero(variances > _FLAT_AXIS)))
    axes[is_chosen] = vectors[:, variances > _FLAT_AXIS] / widths[:, None]
    return axes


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
        deviation = row[feature] - origin[feature]
        parts = axes[feature]
        if deviation:
            for axis in range(n_axes):
                along[axis] += deviation * parts[axis]
    for axis in range(n_axes):
        along[axis] = 1e110 if along[axis] > 1e110 else -1e110 if along[axis] < -1e110 else along[axis]


@kernel
def _read_all(rows: Floats, origin: Floats, axes: Floats, readings: Floats) -> None:
    for row in range(len(rows)):
        read(rows[row], origin, axes, readings[row])
