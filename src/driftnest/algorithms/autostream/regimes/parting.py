"""Part a regime that has taken in two states, as a young one may, since it is still wide."""

import numpy as np

from driftnest.algorithms.autostream.regimes.rules import RegimeRules
from driftnest.kernels.arrays import Flags, Floats, Ints
from driftnest.kernels.ranges import sorted_columns

_ROWS_FOR_A_CROSSING = 12


def parted(readings: Floats, path: Ints, is_counted: Flags, floors: Floats, rules: RegimeRules) -> Ints:
    """Return the path with new numbers for the parts. The one that came first keeps its number."""
    path = path.copy()
    regime = 0
    while regime <= path.max():
        members = np.flatnonzero((path == regime) & is_counted)
        is_later = _cut(readings[members], floors, rules)
        if is_later is None:
            regime += 1
        else:
            path[members[is_later]] = path.max() + 1
    return path


def _cut(readings: Floats, floors: Floats, rules: RegimeRules) -> Flags | None:
    """Find each channel's best threshold by Otsu's method. Take the clearest that the rows seldom cross."""
    n_rows = len(readings)
    fewest = int(rules.fewest_rows)
    if n_rows < 3 * fewest:
        return None
    values = np.clip((readings - readings[0]) / np.sqrt(floors), -1e9, 1e9)
    values = values[:, np.ptp(values, axis=0) ** 2 > rules.valley]  # The others have no room for a valley.
    if not values.size:
        return None
    ordered = sorted_columns(values).T
    below = np.arange(fewest, n_rows - fewest + 1)[:, None]
    sums = (ordered - ordered.mean(axis=0)).cumsum(axis=0)[fewest - 1 : n_rows - fewest]
    between = sums**2 / (below * (n_rows - below))
    best = between.argmax(axis=0)
    channels = np.arange(values.shape[1])
    gaps = sums[best, channels] * n_rows / (below * (n_rows - below))[best, 0]
    squares = gaps**2 / (1 + np.maximum(ordered.var(axis=0) - between[best, channels], 0))
    sides = values > ordered[fewest - 1 + best, channels]
    n_smaller = np.minimum(sides.sum(axis=0), (~sides).sum(axis=0))
    squares *= (n_smaller >= fewest) & (
        n_smaller >= _ROWS_FOR_A_CROSSING * np.diff(sides, axis=0).sum(axis=0)
    )
    channel = squares.argmax()
    return sides[:, channel] != sides[0, channel] if squares[channel] > rules.valley else None
