"""Learn each feature's scale from the raw rows, one window at a time.

Models keep their moments in the user's units, and apply the scale only to measure a distance. So
clusters follow a change of scale exactly.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any, Self

import numpy as np

from driftnest.errors import InputError
from driftnest.kernels.arrays import Flags, Floats
from driftnest.kernels.columns import column_extremes, typical_rows
from driftnest.kernels.ranges import (
    find_knees,
    find_steps,
    sorted_columns,
    sorted_sample,
    sound_extremes,
    widen_ranges,
)
from driftnest.kernels.scan import LIMIT
from driftnest.model.geometry import Compressed
from driftnest.model.parameters import Allowed
from driftnest.storage.declare import saved
from driftnest.storage.kinds import DIMENSIONS, Array, Exactly, Number, real
from driftnest.storage.values import GAIN, PLACE, POSITION, VARIANCE, Count
from driftnest.tracking.summary import Space

UNSCALED = (None, "none")
LEARNED_SCALES = ("range", "standard", "robust", "auto")
# A range covers this era and the one before, so even a burst of spikes is forgotten in the end.
ERA_ROWS = 500_000
# In fewer rows than this, a lone extreme may be a cluster rather than a spike.
_FEWEST_ROWS_FOR_SPIKES = 30
_FEWEST_STEPS = 8  # In the width of a rounded feature, so that a flicker stays small.


def _are_bounds(value: Any) -> bool:
    try:
        low, high = (np.asarray(bound, dtype=np.float64) for bound in value)
        return (
            not isinstance(value, str | dict)
            and max(low.ndim, high.ndim) <= 1
            and bool(np.all((low < high) & np.isfinite(high - low)))
        )
    except (TypeError, ValueError):
        return False


BOUNDS = Allowed(
    "a pair (lows, highs) with each low below its high",
    _are_bounds,
    lambda value: tuple(np.asarray(bound, dtype=np.float64).tolist() for bound in value),
)


@saved
@dataclass
class Scaler:
    method: Annotated[str, Exactly(str, "fixed", *LEARNED_SCALES)]
    gain: Annotated[Floats, Array(GAIN, DIMENSIONS)]  # Before the feature weights.
    weights: Annotated[Floats, Array(real(5e-324, 1e6), DIMENSIONS)]
    is_learned: Annotated[Flags, Array(Number("|b1", 0, 1), DIMENSIONS)]
    # Row 0 is this era, and row 1 the one before.
    lows: Annotated[Floats, Array(real(PLACE.low, math.inf), 2, DIMENSIONS)]
    highs: Annotated[Floats, Array(real(-math.inf, PLACE.high), 2, DIMENSIONS)]
    mean: Annotated[Floats, POSITION]
    variance: Annotated[Floats, Array(VARIANCE, DIMENSIONS)]
    quartile_gap: Annotated[Floats, POSITION]
    # Infinite for a linear feature, and 0 until a feature has shown any value but 0.
    knees: Annotated[Floats, Array(real(0, math.inf), DIMENSIONS)]
    # To which each feature is rounded, or 0.
    steps: Annotated[Floats, Array(real(0, PLACE.high), DIMENSIONS)]
    n_rows: Count = 0

    @classmethod
    def start(cls, settings: dict[str, Any], n_features: int) -> Self:
        scale = settings["scale"]
        gain = np.ones(n_features)
        if isinstance(scale, tuple):
            gain /= _per_feature(np.subtract(scale[1], scale[0]), n_features, "scale")
        weights = _per_feature(settings["feature_weights"] or 1.0, n_features, "feature_weights")
        unscaled = list(settings["unscaled_features"])
        if max(unscaled, default=0) >= n_features:
            raise InputError(
                f"unscaled_features names position {max(unscaled)}, but X has {n_features} features."
            )
        is_learned = np.ones(n_features, bool)
        if unscaled:
            is_learned[unscaled] = False
            gain[unscaled] = 1.0
        return cls.unlearned(scale if scale in LEARNED_SCALES else "fixed", gain, weights, is_learned)

    @classmethod
    def unlearned(cls, method: str, gain: Floats, weights: Floats, is_learned: Flags) -> Self:
        n_features = len(gain)
        knees = np.full(n_features, np.inf)
        if method == "auto":
            knees[is_learned] = 0.0
        mean, variance, quartile_gap, steps = np.zeros((4, n_features))
        lows = np.full((2, n_features), np.inf)
        return cls(method, gain, weights, is_learned, lows, -lows, mean, variance, quartile_gap, knees, steps)

    def afresh(self) -> "Scaler":
        """Return a scaler that has learned nothing."""
        if not self.n_rows and self.method != "fixed":
            return self
        gain = self.gain if self.method == "fixed" else np.ones(len(self.gain))
        return Scaler.unlearned(self.method, gain, self.weights, self.is_learned)

    @cached_property
    def compression(self) -> Compressed | None:
        if not any(0 < knee < np.inf for knee in self.knees.tolist()):
            return None
        return Compressed(np.where(self.knees > 0, self.knees, np.inf))

    @property
    def is_compressed(self) -> Flags:
        return (self.knees > 0) & (np.maximum(*self.highs) > self.knees)

    @property
    def is_coarse(self) -> Flags:
        ranges = np.maximum(*self.highs) - np.minimum(*self.lows)
        return (
            self.is_learned & np.isinf(self.knees) & (self.steps > 0) & (ranges < _FEWEST_STEPS * self.steps)
        )

    def inspect(self, rows: Floats, needs_steps: bool) -> Floats | None:
        """Learn from a window's raw rows what must be known before they have positions. Return any sample."""
        if not (needs_steps or self.method == "auto"):
            return None
        sample = sorted_sample(rows)
        find_steps(rows, sample, self.steps)
        if np.count_nonzero(self.knees) < len(self.knees):
            is_whole = sample.shape[1] == len(rows)
            if is_whole or np.count_nonzero(rows[:, self.knees == 0]):
                find_knees(sample if is_whole else sorted_columns(rows), self.knees)
                self.__dict__.pop("compression", None)
        return sample

    def quantization(self, positions: Floats) -> Floats:
        """Return the rounding step at each position, or one row of steps if that serves all."""
        if not self.compression or not len(
            bent := np.flatnonzero(np.isfinite(self.knees) & (self.steps > 0))
        ):
            return self.steps[None]
        quantization = np.tile(self.steps, (len(positions), 1))
        quantization[:, bent] /= Compressed(self.compression.knees[bent]).slopes(positions[:, bent])
        return quantization

    def learn(self, positions: Floats, n_new: int, sample: Floats | None) -> Space:
        """Take in a window, of which the last ``n_new`` rows are new, and return the space to use."""
        if self.method != "fixed":
            self.gain = self.gain.copy()
            if self.method == "auto":
                least = _FEWEST_STEPS * self.steps
                if sample is None or self.compression:
                    sample = sorted_sample(positions)
                least[self.knees < np.inf] = 0.0
                self._update_range(sound_extremes(positions, sample, self.lows, self.highs), least, n_new)
            elif self.method == "range":
                self._update_range(
                    np.array(_range_without_spikes(positions)), np.zeros(len(self.gain)), n_new
                )
            else:
                widths = self._update_spread(np.clip(positions, *_range_without_spikes(positions)), n_new)
                # A feature that has not varied keeps its gain, which starts at 1.
                np.divide(1.0, widths, out=self.gain, where=self.is_learned & (widths > 1e-100))
            self.n_rows += n_new
        return Space(typical_rows(positions, 1)[0], self.gain * self.weights)

    def _update_range(self, extremes: Floats, least_widths: Floats, n_new: int) -> None:
        if (self.n_rows + n_new) // ERA_ROWS > self.n_rows // ERA_ROWS:
            self.lows[1], self.highs[1] = self.lows[0], self.highs[0]
            self.lows[0], self.highs[0] = extremes
        widen_ranges(self.lows, self.highs, extremes, least_widths, self.is_learned, self.gain)

    def _update_spread(self, positions: Floats, n_new: int) -> Floats:
        share = n_new / (min(self.n_rows, ERA_ROWS) + n_new)
        deviations = positions - positions[0]  # Exactly 0 for a constant feature.
        shift = positions[0] + deviations.mean(axis=0) - self.mean
        self.variance = (1 - share) * (self.variance + share * shift**2) + share * deviations.var(axis=0)
        self.mean = self.mean + share * shift
        if self.method == "standard":
            return np.sqrt(self.variance)
        lower, upper = np.quantile(positions, [0.25, 0.75], axis=0)
        self.quartile_gap = self.quartile_gap + share * (upper - lower - self.quartile_gap)
        # A feature that is mostly one value has no gap between its quartiles.
        return np.where(self.quartile_gap > 0, self.quartile_gap, np.sqrt(self.variance))


def _per_feature(values: Any, n_features: int, name: str) -> Floats:
    if not isinstance(values, float) and np.ndim(values) and len(values) != n_features:
        raise InputError(f"{name} has {len(values)} entries, but X has {n_features} features.")
    return np.full(n_features, values, np.float64)


def _range_without_spikes(positions: Floats) -> tuple[Floats, Floats]:
    """Return each column's range, less up to two values at each end that lie far beyond the rest."""
    lows, highs = column_extremes(positions)
    if len(positions) < _FEWEST_ROWS_FOR_SPIKES:
        return lows[0], highs[0]
    margin = 2 * (highs[2] - lows[2])
    return (
        np.where(lows[0] >= lows[2] - margin, lows[0], lows[2]),
        np.where(highs[0] <= highs[2] + margin, highs[0], highs[2]),
    )


def advise_on_magnitude(positions: Floats, gain: Floats) -> str:
    """Warn if squared distances would not fit the float32 numbers that scans use."""
    ordered = sorted_sample(positions)
    trim = min(len(positions), 256) // 20
    width = max(((ordered[:, -1 - trim] - ordered[:, trim]) * gain).tolist())
    if width > LIMIT / 10 or 0 < width < 10 / LIMIT:
        return (
            f"Distances are out of range: the rows span {width:.3g}, which cannot be measured "
            "exactly. Set scale='range'."
        )
    return ""
