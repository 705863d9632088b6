"""Learn each feature's scale from the raw rows, one window at a time.

Models keep their moments in the user's units, and apply the scale only to measure a distance. So
clusters follow a change of scale exactly.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from driftnest.errors import InputError
from driftnest.kernels.arrays import Flags, Floats
from driftnest.kernels.columns import column_extremes, typical_row
from driftnest.kernels.ranges import find_steps, sorted_sample, sound_extremes
from driftnest.kernels.scan import LIMIT
from driftnest.model.geometry import Compressed
from driftnest.model.parameters import Allowed
from driftnest.storage.schema.models import SCALER
from driftnest.tracking.summary import Space

# A range covers this era and the one before, so even a burst of spikes is forgotten in the end.
ERA_ROWS = 500_000
# In fewer rows than this, a lone extreme may be a cluster rather than a spike.
_FEWEST_ROWS_FOR_SPIKES = 30
_FEWEST_SIZES, _QUANTILES = 20, np.array([[0.1], [0.25], [0.5], [0.99]])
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


@SCALER.bind
@dataclass
class Scaler:
    method: str  # "auto", "range", "standard", "robust" or "fixed".
    gain: Floats  # Before the feature weights.
    weights: Floats
    is_learned: Flags
    lows: Floats  # Row 0 is this era, and row 1 the one before.
    highs: Floats
    mean: Floats
    variance: Floats
    quartile_gap: Floats
    knees: Floats  # Infinite for a linear feature, and 0 until a feature has shown any value but 0.
    steps: Floats  # To which each feature is rounded, or 0.
    n_rows: int = 0

    @classmethod
    def start(cls, settings: dict[str, Any], n_features: int) -> Self:
        scale, gain = settings["scale"], np.ones(n_features)
        if isinstance(scale, tuple):
            gain /= _per_feature(np.subtract(scale[1], scale[0]), n_features, "scale")
        weights = _per_feature(settings["feature_weights"] or 1.0, n_features, "feature_weights")
        unscaled = list(settings["unscaled_features"])
        if max(unscaled, default=0) >= n_features:
            raise InputError(
                f"unscaled_features names position {max(unscaled)}, but X has {n_features} features."
            )
        is_learned = np.ones(n_features, bool)
        is_learned[unscaled], gain[unscaled] = False, 1.0
        method, extremes = scale if isinstance(scale, str) else "fixed", np.full((2, n_features), np.inf)
        return cls(
            method,
            gain,
            weights,
            is_learned,
            extremes,
            -extremes,
            np.zeros(n_features),
            np.zeros(n_features),
            np.zeros(n_features),
            np.where(is_learned & (method == "auto"), 0.0, np.inf),
            np.zeros(n_features),
        )

    @cached_property
    def compression(self) -> Compressed | None:
        knees = np.where(self.knees > 0, self.knees, np.inf)
        return Compressed(knees) if np.isfinite(knees).any() else None

    @property
    def is_compressed(self) -> Flags:
        return (self.knees > 0) & (np.maximum(*self.highs) > self.knees)

    @property
    def is_coarse(self) -> Flags:
        ranges = np.maximum(*self.highs) - np.minimum(*self.lows)
        return (
            self.is_learned & np.isinf(self.knees) & (self.steps > 0) & (ranges < _FEWEST_STEPS * self.steps)
        )

    def inspect(self, rows: Floats, needs_steps: bool) -> None:
        """Learn from a window's raw rows what must be known before they have positions."""
        if not self.knees.all():
            undecided = np.flatnonzero(self.knees == 0)
            if len(due := undecided[rows[:, undecided].any(axis=0)]):
                self.knees[due] = _knees(rows.T[due])
                self.__dict__.pop("compression", None)
        if needs_steps or self.method == "auto":
            find_steps(rows, sorted_sample(rows), self.steps)

    def grain(self, positions: Floats) -> Floats:
        """Return the rounding step at each position, or one row of steps if that serves all."""
        if not self.compression or not len(
            bent := np.flatnonzero(np.isfinite(self.knees) & (self.steps > 0))
        ):
            return self.steps[None]
        grain = np.tile(self.steps, (len(positions), 1))
        grain[:, bent] /= Compressed(self.compression.knees[bent]).slopes(positions[:, bent])
        return grain

    def learn(self, positions: Floats, n_new: int) -> Space:
        """Take in a window, of which the last ``n_new`` rows are new, and return the space to use."""
        if self.method != "fixed":
            if self.method == "auto":
                known = np.minimum(*self.lows), np.maximum(*self.highs)
                widths = self._update_range(
                    *sound_extremes(positions, sorted_sample(positions), *known), n_new
                )
                widths = np.maximum(widths, _FEWEST_STEPS * self.steps * np.isinf(self.knees))
            elif self.method == "range":
                widths = self._update_range(*_range_without_spikes(positions), n_new)
            else:
                widths = self._update_spread(np.clip(positions, *_range_without_spikes(positions)), n_new)
            self.n_rows += n_new
            # A feature that has not varied keeps its gain, which starts at 1.
            self.gain = np.divide(
                1.0, widths, out=self.gain.copy(), where=self.is_learned & (widths > 1e-100)
            )
        return Space(typical_row(positions), self.gain * self.weights)

    def _update_range(self, lows: Floats, highs: Floats, n_new: int) -> Floats:
        if (self.n_rows + n_new) // ERA_ROWS > self.n_rows // ERA_ROWS:
            self.lows[1], self.highs[1] = self.lows[0], self.highs[0]
            self.lows[0], self.highs[0] = lows, highs
        np.minimum(self.lows[0], lows, out=self.lows[0])
        np.maximum(self.highs[0], highs, out=self.highs[0])
        return np.maximum(*self.highs) - np.minimum(*self.lows)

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


def _knees(columns: Floats) -> Floats:
    """Return where each heavy tail begins, or infinity if there is none. Sizes and counts have no sign."""
    ordered, n_rows, n_sizes = np.sort(columns), columns.shape[1], (columns > 0).sum(axis=1)
    places = n_rows - np.maximum(n_sizes, 1) + (_QUANTILES * np.maximum(n_sizes - 1, 0)).astype(int)
    low, quartile, median, top = ordered[np.arange(len(columns)), places]
    is_skewed = (top > 100 * low) | ((top - median > 12 * (median - quartile)) & (top > 4 * quartile))
    # With too few sizes to tell: what is nearly always 0 comes in bursts of any size.
    is_heavy = np.where(n_sizes < _FEWEST_SIZES, 4 * n_sizes < n_rows, is_skewed)
    return np.where(is_heavy & (ordered[:, 0] >= 0), np.maximum(low, 1e-100), np.inf)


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
    ordered, trim = np.sort(positions, axis=0), len(positions) // 20
    width = float(np.max((ordered[-1 - trim] - ordered[trim]) * gain))
    if width > LIMIT / 10 or 0 < width < 10 / LIMIT:
        return (
            f"Distances are out of range: the rows span {width:.3g}, which cannot be measured "
            "exactly. Set scale='range'."
        )
    return ""
