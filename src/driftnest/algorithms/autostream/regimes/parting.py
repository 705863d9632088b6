"""Part a regime that has taken in two states, as a young one may, since it is still wide."""

import numpy as np

from driftnest.algorithms.autostream.regimes.channels import Channels
from driftnest.algorithms.autostream.regimes.rules import RegimeRules
from driftnest.kernels.arrays import Flags, Floats, Ints
from driftnest.kernels.jit import count, kernel, routine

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
    is_raw = channels.evidence == 1  # A moving mean ripples with its oscillation.
    columns = readings.T[is_raw]
    columns = ((columns - columns[:, :1]) / np.sqrt(channels.floors[is_raw, None])).clip(-1e9, 1e9)
    columns = np.ascontiguousarray(columns)
    ordered = np.sort(columns)
    sides = np.empty((2, *columns.shape), bool)
    gaps = np.zeros((2, len(columns)))
    _try_cuts(columns, ordered, fewest, rules.valley, sides, gaps)
    best = None
    highest = 1.0
    for way, channel in np.argwhere(gaps > rules.valley):
        is_upper = sides[way, channel]
        wandering = _wandering(columns[channel], is_upper)
        # The two halves of a slow drift lie apart too. So a column that wanders needs a wider gap.
        clarity = gaps[way, channel] / (rules.valley + rules.wandering_valley * np.sqrt(wandering))
        if clarity > highest:
            best = is_upper != is_upper[0]
            highest = clarity
    return best


def _wandering(values: Floats, is_upper: Flags) -> float:
    """Return about the autocorrelation within the two sides, at a lag of 1."""
    residuals = values - np.where(is_upper, values[is_upper].mean(), values[~is_upper].mean())
    step = np.median(np.abs(np.diff(residuals)))
    return max(1 - step**2 / (residuals.var() + 1e-9), 0.0)


@kernel
def _try_cuts(
    columns: Floats, ordered: Floats, fewest: int, valley: float, sides: Flags, gaps: Floats
) -> None:
    """Write each channel's sides and their gap, first for a cut by value and then for one in time."""
    for channel in range(len(columns)):
        values = columns[channel]
        if (ordered[channel, -1] - ordered[channel, 0]) ** 2 <= valley:
            continue
        threshold = ordered[channel, _best_split(ordered[channel], fewest) - 1]
        change_point = _best_split(values, fewest)
        for row in range(len(values)):
            sides[0, channel, row] = values[row] > threshold
            sides[1, channel, row] = row >= change_point
        for way in range(2):
            gaps[way, channel] = _gap(values, sides[way, channel], fewest)
        if change_point == fewest or change_point == len(values) - fewest:
            gaps[1, channel] = 0.0  # The change lies nearer to the end, so its state is too brief.


@routine
def _best_split(values: Floats, fewest: int) -> int:
    """Return how many of the first values differ most from the rest, by least squares."""
    n_rows = len(values)
    mean = 0.0
    for value in values:
        mean += value / n_rows
    total = 0.0
    best = fewest
    highest = 0.0
    for n_first in range(1, n_rows - fewest + 1):
        total += values[n_first - 1] - mean
        explained = total * total / (n_first * (n_rows - n_first))
        if n_first >= fewest and explained > highest:
            best = n_first
            highest = explained
    return best


@routine
def _gap(values: Floats, is_upper: Flags, fewest: int) -> float:
    """Return the squared gap between the sides in their variance, or 0 if one is small or they alternate."""
    n_upper = count(0)
    n_crossings = count(0)
    upper = 0.0
    lower = 0.0
    for row in range(len(values)):
        n_upper += is_upper[row]
        n_crossings += row > 0 and is_upper[row] != is_upper[row - 1]
        upper += values[row] * is_upper[row]
        lower += values[row] * (not is_upper[row])
    n_lower = len(values) - n_upper
    if min(n_upper, n_lower) < max(fewest, _ROWS_FOR_A_CROSSING * n_crossings):
        return 0.0
    upper /= n_upper
    lower /= n_lower
    scatter = 0.0
    for row in range(len(values)):
        scatter += (values[row] - (upper if is_upper[row] else lower)) ** 2
    return (upper - lower) ** 2 / (scatter / len(values) + 1)
