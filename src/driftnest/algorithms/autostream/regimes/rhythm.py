"""Describe a reading that oscillates by how it does so, since its level says nothing.

Such a reading is replaced by its local mean. It also adds a *swing* for each of a few lags: the root of how
much it has lately changed over that lag. A wider oscillation raises all swings, and a faster one those at
short lags.
"""

from dataclasses import dataclass, field, replace
from typing import Annotated, Any, Self

import numpy as np

from driftnest.algorithms.autostream.regimes.periods import periods_of
from driftnest.kernels.arrays import Floats, Ints
from driftnest.kernels.jit import count, inline, kernel
from driftnest.storage.declare import rule_of, saved
from driftnest.storage.kinds import Array, integer, real, require
from driftnest.storage.values import COUNT

LAGS = (1, 4, 16)
_RING_ROWS = 16  # It holds the longest lag.
_LEAST_SPAN = 100.0
_PERIODS = 1.5  # In a span.
_HOUR = 3600.0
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
        """Take the next rows. Return them with local means in place of oscillations, and then the swings."""
        n_features = rows.shape[1]
        described = np.empty((len(rows), n_features + len(LAGS) * len(self.readings)))
        described[:, :n_features] = rows
        _describe(described, n_features, self.readings, 4 / self.span, self.recent, self.means, self.slot)
        self.slot = (self.slot + len(rows)) % _RING_ROWS
        return described

    def is_smoothed(self, n_features: int) -> np.ndarray:
        """Tell which columns of a description are moving means."""
        flags = np.ones(n_features + len(LAGS) * len(self.readings), bool)
        flags[:n_features] = False
        flags[self.readings] = True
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


@saved
@dataclass
class Rhythms:
    """Decides which readings oscillate, and describes the open window. It is empty while none does."""

    now: Rhythm | None = None  # As of the latest row.
    before: Rhythm | None = None  # As of the open window's start.
    # Each regime's mean swings, as of the last refresh.
    swings: Annotated[Floats, Array(_VALUE, "settled regimes", "swings")] = field(
        default_factory=lambda: np.zeros((0, 0))
    )

    # How clearly each reading oscillated in the last window.
    falls: Annotated[Floats, Array(real(0, 1e9), "tested")] = field(default_factory=lambda: np.zeros(0))

    @property
    def may_begin(self) -> bool:
        """Whether a reading that is not described so had a clear fall, which the next window may confirm."""
        n_known = len(self.now.readings) if self.now else 0
        return int(np.count_nonzero(self.falls > 1)) > n_known

    def copy(self) -> Self:
        return replace(self, now=self.now and self.now.copy())

    def update(self, rows: Floats, pace: float, setting: int | str, starts_afresh: bool) -> bool:
        """Look at the open window, and tell whether other readings oscillate than before.

        A reading that has oscillated stays so described. ``pace`` is the time between rows.
        """
        earlier = self.now.readings if self.now else np.zeros(0, np.int64)
        known = earlier[:0] if starts_afresh else earlier
        if setting == "off" or len(known) == rows.shape[1]:
            return False
        if setting == "auto":
            # A cycle of an hour or more is a schedule, and its phases are states.
            earlier_falls = self.falls[:0] if starts_afresh else self.falls
            periods, self.falls = periods_of(rows, _HOUR / (pace or 1), earlier_falls)
            is_described = periods > 0
            is_described[known] = True
            readings = np.flatnonzero(is_described)
            span = max(_LEAST_SPAN, _PERIODS * np.median(periods[periods > 0])) if periods.any() else 0.0
        else:
            readings = np.arange(rows.shape[1])
            span = float(setting)
        if starts_afresh or len(readings) > len(known):
            self.before = Rhythm.start(readings, float(span), rows) if len(readings) else None
        return not np.array_equal(readings, earlier)

    def describe_window(self, rows: Floats, closes: bool) -> Floats:
        """Describe the open window again, from its start."""
        self.now = self.before and self.before.copy()
        if not self.now:
            return rows
        described = self.now.describe(rows)
        if closes:
            self.before = self.now.copy()
        return described


@kernel
def undo_delay(path: Ints, moments: Floats, floors: Floats, evidence: Floats, delay: int) -> None:
    """Move back each change of regime that shows most in a moving mean, since that lags."""
    last = count(-1)
    for row in range(len(path)):
        regime = path[row]
        if regime < 0 or regime == last:
            continue
        if last >= 0 and evidence[_clearest_channel(moments[last], moments[regime], floors)] < 1:
            for earlier in range(max(row - delay, 0), row):
                path[earlier] = regime
        last = regime


@inline
def _clearest_channel(one: Floats, other: Floats, floors: Floats) -> int:
    clearest = count(0)
    widest = 0.0
    for channel in range(len(floors)):
        variance = one[1, channel] + other[1, channel] + floors[channel]
        gap = (one[0, channel] - other[0, channel]) ** 2 / variance
        if gap > widest:
            clearest = channel
            widest = gap
    return clearest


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
