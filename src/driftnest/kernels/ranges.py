"""What raw columns are like: their range without glitches, and the step to which they are rounded."""

import numpy as np

from driftnest.kernels.arrays import Flags, Floats, Ints
from driftnest.kernels.choice import choose
from driftnest.kernels.jit import count, inline, kernel

FENCE = 3.0  # A few values this many ranges beyond the rest are glitches.
_CODE_GAP = 20.0  # One value this many ranges beyond the rest is a fault code, however often it comes.
_SAMPLE_ROWS = 256
_FEW_POINTS = 12
_FEWEST_SIZES = 20


def sorted_columns(rows: Floats) -> Floats:
    columns = rows.T.copy()
    columns.sort()
    return columns


def sorted_sample(rows: Floats) -> Floats:
    """Return each column of some evenly spaced rows, sorted. An odd stride does not lock onto pairs."""
    return sorted_columns(rows[:: len(rows) // _SAMPLE_ROWS | 1])


def sound_extremes(rows: Floats, sample: Floats, lows: Floats, highs: Floats) -> Floats:
    """Return each column's extremes without glitches and fault codes, given its range or ranges so far.

    Before any row, that range runs from infinity to minus infinity. So does that of a column of glitches.
    """
    fences, extremes = np.empty((2, 2, rows.shape[1]))
    _sound_extremes(
        rows, sample, lows.reshape(-1, len(sample)), highs.reshape(-1, len(sample)), fences, extremes
    )
    return extremes


@kernel
def _sound_extremes(
    rows: Floats, sample: Floats, lows: Floats, highs: Floats, fences: Floats, extremes: Floats
) -> None:
    for column in range(len(sample)):
        low = min(lows[0, column], lows[-1, column])
        high = max(highs[0, column], highs[-1, column])
        low, high = _bulk(sample[column], low, high)
        margin = FENCE * (high - low)
        if not margin:  # Mostly one value. A few others are glitches, but more are all that it says.
            n_others = 0
            for row in range(len(rows)):
                n_others += rows[row, column] != low
                if n_others > 2:
                    break
            margin = np.inf if n_others > min(2, len(rows) // 15) else 0.0
        fences[0, column] = low - margin
        fences[1, column] = high + margin
        extremes[0, column] = np.inf
        extremes[1, column] = -np.inf
    for row in range(len(rows)):
        values = rows[row]
        least = fences[0]
        most = fences[1]
        lowest = extremes[0]
        highest = extremes[1]
        for column in range(len(values)):
            value = values[column]
            low = lowest[column]
            high = highest[column]
            is_sound = (value >= least[column]) & (value <= most[column])
            lowest[column] = choose(is_sound & (value < low), value, low)
            highest[column] = choose(is_sound & (value > high), value, high)


@inline
def _bulk(values: Floats, known_low: float, known_high: float) -> tuple[float, float]:
    """Return the span of the known range and the middle 90% of sorted values, less a code at either end."""
    first = 0
    last = len(values) - 1
    for is_top in range(2):
        code = values[last if is_top else first]
        start = first
        stop = last
        while start <= stop and values[stop if is_top else start] == code:
            start = start + 1 - is_top
            stop = stop - is_top
        low = known_low
        high = known_high
        if start <= stop:
            low = min(low, values[start])
            high = max(high, values[stop])
        if low < high and max(code - high, low - code) > _CODE_GAP * (high - low):
            first = start
            last = stop
        if first > last:
            return known_low, known_high
    trim = (last - first + 1) // 20
    return min(known_low, values[first + trim]), max(known_high, values[last - trim])


@kernel
def widen_ranges(
    lows: Floats, highs: Floats, found: Floats, least_widths: Floats, is_learned: Flags, gain: Floats
) -> None:
    """Take a window's extremes into the first era, and scale by both. A flat feature keeps its gain."""
    for column in range(len(gain)):
        lows[0, column] = min(lows[0, column], found[0, column])
        highs[0, column] = max(highs[0, column], found[1, column])
        width = max(highs[0, column], highs[1, column]) - min(lows[0, column], lows[1, column])
        if is_learned[column] and max(width, least_widths[column]) > 1e-100:
            gain[column] = 1 / max(width, least_widths[column])


@kernel
def find_knees(ordered: Floats, knees: Floats) -> None:
    """Write where each sorted column's heavy tail begins, or infinity. Sizes and counts have no sign.

    Only a knee of 0 is still to be found, and it stays so while its column is all 0.
    """
    for column in range(len(ordered)):
        values = ordered[column]
        n_sizes = count(0)
        if knees[column] or not (values[0] or values[-1]):
            continue
        for value in values:
            n_sizes += value > 0
        first = len(values) - max(n_sizes, 1)
        n_steps = max(n_sizes - 1, 0)
        low = values[first + int(0.1 * n_steps)]
        quartile = values[first + int(0.25 * n_steps)]
        median = values[first + int(0.5 * n_steps)]
        top = values[first + int(0.99 * n_steps)]
        is_skewed = top > 100 * low or (top - median > 12 * (median - quartile) and top > 4 * quartile)
        # With too few sizes to tell: what is nearly always 0 comes in bursts of any size.
        is_heavy = 4 * n_sizes < len(values) if n_sizes < _FEWEST_SIZES else is_skewed
        knees[column] = max(low, 1e-100) if is_heavy and values[0] >= 0 else np.inf


def find_steps(rows: Floats, sample: Floats, steps: Floats) -> None:
    """Write the step of each rounded column, or 0. A column that shows one value keeps its step."""
    _find_steps(sample, are_few_points(rows), steps)


def are_few_points(rows: np.ndarray) -> bool:
    """Tell whether the rows repeat a few points, each of which then stands for itself."""
    return _are_few_points(rows.view(np.int32), np.empty(_FEW_POINTS + 1, np.int64))


@kernel
def _are_few_points(rows: np.ndarray, seen: Ints) -> bool:
    n_seen = count(0)
    for row in range(0, len(rows), len(rows) // _SAMPLE_ROWS | 1):
        is_seen = False
        for place in range(n_seen):
            differences = count(0)
            for column in range(0 if is_seen else rows.shape[1]):
                differences |= rows[row, column] ^ rows[seen[place], column]
            is_seen = not differences
        seen[n_seen] = row
        n_seen = n_seen + (not is_seen)
        if n_seen > _FEW_POINTS:
            return False
    return len(rows) >= 4 * n_seen


@kernel
def _find_steps(sample: Floats, are_few: bool, steps: Floats) -> None:
    for column in range(len(sample)):
        values = sample[column]
        step = np.inf
        n_gaps = 0
        n_tied = 0
        for row in range(1, len(values)):
            gap = values[row] - values[row - 1]
            if gap > 1e-9 * min(abs(values[row]), values[-1] - values[0]) + 1e-15 * abs(values[row]):
                step = min(step, gap)
                n_gaps = n_gaps + 1
            else:
                n_tied += row == 1 or values[row - 2] != values[row]
        if not n_gaps:
            continue
        n_single = 0
        for row in range(1, len(values)):
            n_single += 0.5 * step < values[row] - values[row - 1] < 1.5 * step
        if n_gaps < 3:  # Flags and codes have few values, far apart. A reading flickers by a small step.
            decimals = -np.log10(step)
            is_last_digit = decimals > 0.5 and abs(decimals - np.rint(decimals)) < 1e-3
            is_rounded = len(values) > 2 * n_gaps + 2 and (is_last_digit or 10 * step < abs(values[0]))
        else:
            is_rounded = n_tied >= 2 and n_single >= (0.75 * n_gaps if are_few else max(n_gaps / 8, 2))
        steps[column] = step if is_rounded else 0.0


@kernel
def last_digit(value: float) -> float:
    """Return the unit of a value's last digit if it has three to six, as a reading does, or else 0."""
    size = abs(value)
    n_digits = count(0)
    first = np.floor(np.log10(max(size, 1e-100)))
    while n_digits < 6 and size:
        units = size / 10.0 ** (first - n_digits)
        if abs(units - np.rint(units)) < 1e-6:
            break
        n_digits += 1
    n_digits %= 6
    return min(10.0 ** (first - n_digits), 1.0) if n_digits >= 2 or size >= 100 else 0.0
