"""Describe a reading that oscillates by how it does so, since its level says nothing.

Such a reading is replaced by its local mean, and adds a *swing* for each of a few lags: the root of how much it
has lately changed over that lag. A wider oscillation raises all swings, and a faster one those at short lags.
"""

from dataclasses import dataclass, replace
from typing import Annotated, Any, Self

import numpy as np

from driftnest.algorithms.autostream.regimes.rules import RegimeRules
from driftnest.kernels.arrays import Floats, Ints
from driftnest.kernels.jit import kernel
from driftnest.storage.declare import rule_of, saved
from driftnest.storage.kinds import Array, integer, real, require
from driftnest.storage.values import COUNT

LAGS = (1, 4, 16)
_RING_ROWS = 16  # It holds the longest lag.
_TRIED_LAGS = np.unique(np.round(1.2 ** np.arange(32)).astype(np.int64))
_PAIRS = 256  # A mean change over a lag is that of about so many pairs of rows.
_VALUE = real(-1e102, 1e102)


@saved
@dataclass
class Rhythm:
    """Two moving means in a row smooth each value. Together they reach back about `span` rows."""

    readings: Annotated[Ints, Array(COUNT, "readings")]  # Those that oscillate.
    span: Annotated[float, real(4, 1e6)]
    recent: Annotated[Floats, Array(_VALUE, _RING_ROWS, "readings")]  # A ring of their latest values.
    means: Annotated[Floats, Array(_VALUE, 2, 1 + len(LAGS), "readings")]  # Of the value, and of each change.
    slot: Annotated[int, integer(0, _RING_ROWS - 1)] = 0  # In the ring, for the next row.

    @classmethod
    def start(cls, readings: Ints, span: float, rows: Floats) -> Self:
        """Return it as it would be before these rows, had earlier ones been like the first of them."""
        first = rows[: max(int(span), _RING_ROWS) + 1, readings]
        changes = [np.abs(first[lag:] - first[:-lag]) if lag < len(first) else first[:1] * 0 for lag in LAGS]
        means = np.array([values.mean(axis=0) for values in (first, *changes)])
        mirrored = first[np.arange(_RING_ROWS, 0, -1) % len(first)]
        return cls(readings, span, mirrored, np.array([means, means]))

    @property
    def delay(self) -> int:
        """By how many rows the description lags behind a change."""
        return int(self.span / 2)

    def copy(self) -> Self:
        return replace(self, recent=self.recent.copy(), means=self.means.copy())

    def describe(self, rows: Floats) -> Floats:
        """Take the next rows. Return them with local means for the readings that oscillate, and then swings."""
        n_features = rows.shape[1]
        described = np.empty((len(rows), n_features + len(LAGS) * len(self.readings)))
        described[:, :n_features] = rows
        _describe(described, n_features, self.readings, 4 / self.span, self.recent, self.means, self.slot)
        self.slot = (self.slot + len(rows)) % _RING_ROWS
        return described

    def is_smoothed(self, n_features: int) -> np.ndarray:
        """Tell which columns of a description are moving means."""
        flags = np.ones(n_features + len(LAGS) * len(self.readings), bool)
        flags[:n_features] = np.isin(np.arange(n_features), self.readings)
        return flags

    def describe_steady(self, means: Floats, variances: Floats) -> tuple[Floats, Floats]:
        """Return the moments of a description, for rows with these moments that are only noise."""
        deviations = np.sqrt(variances[:, self.readings])
        swings = np.tile(np.sqrt(1.13 * deviations), len(LAGS))  # Two Gaussian values differ by 1.13 of them.
        variances = variances.copy()
        variances[:, self.readings] /= self.span
        return np.hstack([means, swings]), np.hstack([variances, swings**2 / self.span])


@rule_of(Rhythm)
def _each_reading_comes_once(rhythm: Any, settings: Any) -> None:
    require(len(rhythm.readings) and (np.diff(rhythm.readings) > 0).all(), "a reading is astray")
    require((rhythm.means[:, 1:] >= 0).all(), "a change is negative")


def periods_of(rows: Floats, longest: float, has_others: bool, rules: RegimeRules) -> Ints:
    """Return each reading's period in rows, or 0 if it does not oscillate.

    Its variogram, the mean change over each lag, must rise and then fall back. A reading that rests at one
    level after another may do that too, but most of its short changes are far below their mean.
    """
    lags = _TRIED_LAGS[: _TRIED_LAGS.searchsorted(min(longest, len(rows) / rules.cycles), "right")]
    periods = np.zeros(rows.shape[1], np.int64)
    if len(lags) < 3:
        return periods
    variogram = np.zeros((len(lags), rows.shape[1]))
    _measure_variogram(rows, lags, len(rows) // _PAIRS | 1, variogram)
    highest = np.maximum.accumulate(variogram)
    falls = (highest - variogram) / (highest[-1] + 1e-300)
    least_fall = rules.least_fall * max(_PAIRS / len(rows), 1) ** 0.5
    clarity = np.zeros(rows.shape[1])
    for reading in np.flatnonzero(falls.max(axis=0) > least_fall * rules.others):
        own = falls[:, reading]
        period = int(np.argmax(own > 0.8 * own.max()))
        rise = lags[np.argmax(variogram[:, reading] > 0.8 * highest[period, reading])]
        lag = max(rise // 2, 1)
        changes = np.abs(rows[lag:, reading] - rows[:-lag, reading])
        restless = np.median(changes) / changes.mean()
        clarity[reading] = own.max() * restless / least_fall
        periods[reading] = lags[period]
    if not has_others and clarity.max() < 2 and np.sum(clarity > 1) <= rules.share * np.count_nonzero(highest[-1]):
        periods[:] = 0
    return periods


@kernel
def _measure_variogram(rows: Floats, lags: Ints, stride: int, variogram: Floats) -> None:
    for index in range(len(lags)):
        sums = variogram[index]
        pairs = range(lags[index], len(rows), stride)
        for row in pairs:
            later = rows[row]
            earlier = rows[row - lags[index]]
            for reading in range(len(sums)):
                sums[reading] += abs(later[reading] - earlier[reading])
        for reading in range(len(sums)):
            sums[reading] /= len(pairs)


@kernel
def _describe(
    described: Floats, n_features: int, readings: Ints, share: float, recent: Floats, means: Floats, slot: int
) -> None:
    for row in described:
        for index in range(len(readings)):
            value = row[readings[index]]
            for line in range(1 + len(LAGS)):
                observed = abs(value - recent[(slot - LAGS[line - 1]) % _RING_ROWS, index]) if line else value
                means[0, line, index] += share * (observed - means[0, line, index])
                means[1, line, index] += share * (means[0, line, index] - means[1, line, index])
                if line:
                    row[n_features + (line - 1) * len(readings) + index] = np.sqrt(means[1, line, index])
            row[readings[index]] = means[1, 0, index]
            recent[slot, index] = value
        slot = (slot + 1) % _RING_ROWS
