"""What raw columns are like: their range without glitches, and the step to which they are rounded."""

import numpy as np

from driftnest.kernels.arrays import Floats
from driftnest.kernels.jit import inline, kernel

FENCE = 3.0  # A few values this many ranges beyond the rest are glitches.
_CODE_GAP = 20.0  # One value this many ranges beyond the rest is a fault code, however often it comes.
_SAMPLE_ROWS = 256
_FEW_POINTS = 12


def sorted_sample(rows: Floats) -> Floats:
    """Return each column of some evenly spaced rows, sorted. An odd stride does not lock onto pairs."""
    columns = rows[:: len(rows) // _SAMPLE_ROWS | 1].T.copy()
    columns.sort()
    return columns


def sound_extremes(rows: Floats, sample: Floats, lows: Floats, highs: Floats) -> tuple[Floats, Floats]:
    """Return each column's extremes without glitches and fault codes, given its range so far.

    Before any row, that range runs from infinity to minus infinity. So does that of a column of glitches.
    """
    fences, extremes = np.empty((2, 2, rows.shape[1]))
    _sound_extremes(rows, sample, lows, highs, fences, extremes)
    return extremes[0], extremes[1]


@kernel
def _sound_extremes(
    rows: Floats, sample: Floats, lows: Floats, highs: Floats, fences: Floats, extremes: Floats
) -> None:
    for column in range(len(sample)):
        low, high = _bulk(sample[column], lows[column], highs[column])
        margin = FENCE * (high - low)
        if not margin:  # Mostly one value. A few others are glitches, but more are all that it says.
            n_others = 0
            for row in range(len(rows)):
                n_others += rows[row, column] != low
            margin = np.inf if n_others > min(2, len(rows) // 15) else 0.0
        fences[0, column], fences[1, column] = low - margin, high + margin
        extremes[0, column], extremes[1, column] = np.inf, -np.inf
    for row in range(len(rows)):
        for column in range(len(sample)):
            value = rows[row, column]
            is_sound = (value >= fences[0, column]) & (value <= fences[1, column])
            extremes[0, column] = min(extremes[0, column], value if is_sound else np.inf)
            extremes[1, column] = max(extremes[1, column], value if is_sound else -np.inf)


@inline
def _bulk(values: Floats, known_low: float, known_high: float) -> tuple[float, float]:
    """Return the span of the known range and the middle 90% of sorted values, less a code at either end."""
    first, last = 0, len(values) - 1
    for is_top in range(2):
        code, start, stop = values[last if is_top else first], first, last
        while start <= stop and values[stop if is_top else start] == code:
            start, stop = start + 1 - is_top, stop - is_top
        low, high = known_low, known_high
        if start <= stop:
            low, high = min(low, values[start]), max(high, values[stop])
        if low < high and max(code - high, low - code) > _CODE_GAP * (high - low):
            first, last = start, stop
        if first > last:
            return known_low, known_high
    trim = (last - first + 1) // 20
    return min(known_low, values[first + trim]), max(known_high, values[last - trim])


def find_steps(rows: Floats, sample: Floats, steps: Floats) -> None:
    """Write the step of each rounded column, or 0. A column that shows one value keeps its step."""
    _find_steps(sample, are_few_points(rows), steps)


def are_few_points(rows: np.ndarray) -> bool:
    """Tell whether the rows repeat a few points, each of which then stands for itself."""
    seen: set[bytes] = set()
    for row in rows[:: len(rows) // _SAMPLE_ROWS | 1]:
        seen.add(row.tobytes())
        if len(seen) > _FEW_POINTS:
            return False
    return len(rows) >= 4 * len(seen)


@kernel
def _find_steps(sample: Floats, are_few: bool, steps: Floats) -> None:
    for column in range(len(sample)):
        values, step, n_gaps, n_tied = sample[column], np.inf, 0, 0
        for row in range(1, len(values)):
            gap = values[row] - values[row - 1]
            if gap > 1e-9 * min(abs(values[row]), values[-1] - values[0]) + 1e-15 * abs(values[row]):
                step, n_gaps = min(step, gap), n_gaps + 1
            else:
                n_tied += row == 1 or values[row - 2] != values[row]
        if not n_gaps:
            continue
        n_single = 0
        for row in range(1, len(values)):
            n_single += 0.5 * step < values[row] - values[row - 1] < 1.5 * step
        if n_gaps < 3:  # Flags and codes have few values, far apart. A reading flickers by a small step.
            decimals = -np.log10(step)
            is_last_digit = decimals > 0.5 and abs(decimals - np.round(decimals)) < 1e-3
            is_rounded = len(values) > 2 * n_gaps + 2 and (is_last_digit or 10 * step < abs(values[0]))
        else:
            is_rounded = n_tied >= 2 and n_single >= (0.75 * n_gaps if are_few else max(n_gaps / 8, 2))
        steps[column] = step if is_rounded else 0.0


def last_digits(values: Floats) -> Floats:
    """Return the unit of each value's last digit if it has three to six, as a reading does, or else 0."""
    sizes = np.abs(values)
    units = 10.0 ** (np.floor(np.log10(np.maximum(sizes, 1e-100))) - np.arange(6)[:, None])
    is_whole = np.abs(sizes / units - np.rint(sizes / units)) < 1e-6
    n_digits = is_whole.argmax(axis=0)
    unit = units[n_digits, np.arange(len(values))]
    return np.minimum(unit, 1.0) * ((n_digits >= 2) | (sizes >= 100))
