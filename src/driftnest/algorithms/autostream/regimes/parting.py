"""Part a regime that has taken in two states, as a young one may, since it is still wide."""

import numpy as np

from driftnest.algorithms.autostream.regimes.channels import Channels
from driftnest.algorithms.autostream.regimes.rules import RegimeRules
from driftnest.kernels.arrays import Flags, Floats, Ints
from driftnest.kernels.ranges import sorted_columns

_ROWS_FOR_A_CROSSING = 12


def parted(readings: Floats, path: Ints, is_counted: Flags, channels: Channels, rules: RegimeRules) -> Ints:
    """Return the path with new numbers for the parts. The one that came first keeps its number."""
    path = path.copy()
    regime = 0
    while regime <= path.max():
        members = np.flatnonzero((path == regime) & is_counted)
        is_later = _cut(readings[members], channels, rules)
        if is_later is None:
            regime += 1
        else:
            path[members[is_later]] = path.max() + 1
    return path


def _cut(readings: Floats, channels: Channels, rules: RegimeRules) -> Flags | None:
    """Try each channel's best threshold (Otsu, 1979), and its best change point. Take the clearest."""
    n_rows = len(readings)
    fewest = int(rules.fewest_rows)
    if n_rows < 3 * fewest:
        return None
    values = np.clip((readings - readings[0]) / np.sqrt(channels.floors), -1e9, 1e9)
    has_room = np.ptp(values, axis=0) ** 2 > rules.valley
    values = values[:, has_room & (channels.evidence == 1)]  # A moving mean ripples with its oscillation.
    if not values.size:
        return None
    ordered = sorted_columns(values).T
    by_value = values > ordered[_best_split(ordered, fewest) - 1, np.arange(values.shape[1])]
    by_time = np.arange(n_rows)[:, None] >= _best_split(values, fewest)
    sides = np.hstack([by_value, by_time])
    clarity = _clarity(np.hstack([values, values]), sides, rules)
    n_smaller = np.minimum(sides.sum(axis=0), (~sides).sum(axis=0))
    n_crossings = np.diff(sides, axis=0).sum(axis=0)
    clarity[(n_smaller < fewest) | (n_smaller < _ROWS_FOR_A_CROSSING * n_crossings)] = 0.0
    best = clarity.argmax()
    return sides[:, best] != sides[0, best] if clarity[best] > 1 else None


def _best_split(values: Floats, fewest: int) -> Ints:
    """Return for each column how many of its first rows differ most from the rest, by least squares."""
    n_rows = len(values)
    n_first = np.arange(fewest, n_rows - fewest + 1)[:, None]
    sums = (values - values.mean(axis=0)).cumsum(axis=0)[fewest - 1 : n_rows - fewest]
    return fewest + (sums**2 / (n_first * (n_rows - n_first))).argmax(axis=0)


def _clarity(values: Floats, sides: Flags, rules: RegimeRules) -> Floats:
    """Return the squared gap between each column's sides, in their variance, as a share of what is needed.

    The two halves of a slow drift lie apart too. So the more a column wanders within its sides, the wider
    the gap must be.
    """
    n_upper = sides.sum(axis=0)
    upper = (values * sides).sum(axis=0) / np.maximum(n_upper, 1)
    lower = (values * ~sides).sum(axis=0) / np.maximum(len(values) - n_upper, 1)
    residuals = values - np.where(sides, upper, lower)
    variances = residuals.var(axis=0)
    steps = np.median(np.abs(np.diff(residuals, axis=0)), axis=0)
    wandering = 1 - steps**2 / (variances + 1e-9)  # About the autocorrelation at a lag of 1.
    needed = rules.valley + rules.wandering_valley * np.sqrt(np.clip(wandering, 0, 1))
    return (upper - lower) ** 2 / (variances + 1) / needed
