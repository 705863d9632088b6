"""Learn each feature's scale from the raw rows, one window at a time.

Models keep their moments in the user's units, and apply the scale only to measure a distance. So
clusters follow a change of scale exactly.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from driftnest.errors import InputError
from driftnest.kernels.arrays import Flags, Floats
from driftnest.kernels.columns import column_extremes, typical_row
from driftnest.kernels.scan import LIMIT
from driftnest.model.parameters import Allowed
from driftnest.storage.schema.models import SCALER
from driftnest.tracking.summary import Space

# A range covers this era and the one before, so even a burst of spikes is forgotten in the end.
ERA_ROWS = 500_000
# In fewer rows than this, a lone extreme may be a cluster rather than a spike.
_FEWEST_ROWS_FOR_SPIKES = 30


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
    method: str  # "range", "standard", "robust" or "fixed".
    gain: Floats  # Before the feature weights.
    weights: Floats
    is_learned: Flags
    lows: Floats  # Row 0 is this era, and row 1 the one before.
    highs: Floats
    mean: Floats
    variance: Floats
    quartile_gap: Floats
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
        )

    def learn(self, positions: Floats, n_new: int) -> Space:
        """Take in a window, of which the last ``n_new`` rows are new, and return the space to use."""
        if self.method != "fixed":
            lows, highs = _range_without_spikes(positions)
            if self.method == "range":
                widths = self._update_range(lows, highs, n_new)
            else:
                widths = self._update_spread(np.clip(positions, lows, highs), n_new)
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


def _per_feature(values: Any, n_features: int, name: str) -> Floats:
    if np.ndim(values) and len(values) != n_features:
        raise InputError(f"{name} has {len(values)} entries, but X has {n_features} features.")
    return np.ones(n_features) * values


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
