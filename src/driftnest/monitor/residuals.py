"""The residuals that need no model of their own: of a reading against its past, and of the pace of rows."""

import numpy as np

from driftnest.kernels.arrays import Floats, Records
from driftnest.kernels.choice import choose
from driftnest.kernels.jit import elementwise, inline
from driftnest.monitor.constants import HALF_LIFE_ROWS, OUTLIER, RECENT_ROWS
from driftnest.monitor.lines import GAP, LEVEL, PACE, RECENT, STATE, STEP, first_line
from driftnest.monitor.state import (
    CHANGED_ROW,
    CHANGED_TIME,
    PREVIOUS,
    RECENT_MEAN,
    RESOLUTION,
    Work,
)

ROUNDING_ERROR = 1e-9  # Relative to a reading.


@inline
def of_readings(values: Floats, key: Records, past: Floats, resolutions: Floats, work: Work) -> None:
    """Write each reading's level, its distance from its recent mean, and the root of its step.

    The root gives steps a short upper tail and a long lower one, so that too little noise stands out too.
    """
    n_readings = len(values)
    if not key.n_rows:
        for reading in range(n_readings):
            past[PREVIOUS, reading] = values[reading]
            past[RECENT_MEAN, reading] = values[reading]
            past[RESOLUTION, reading] = 1.0
            past[CHANGED_ROW, reading] = key.row
            past[CHANGED_TIME, reading] = key.time
    _note_changes(
        values,
        past[PREVIOUS],
        float(key.row),
        key.time,
        past[CHANGED_ROW],
        past[CHANGED_TIME],
        past[RESOLUTION],
        resolutions,
    )
    _compare_with_past(
        values,
        past[PREVIOUS],
        past[RECENT_MEAN],
        min(key.n_rows + 1.0, RECENT_ROWS),  # A plain mean at first, or the first row's noise would linger.
        work.residuals[first_line(LEVEL, n_readings) :],
        work.residuals[first_line(RECENT, n_readings) :],
        work.residuals[first_line(STEP, n_readings) :],
        work.expected[first_line(RECENT, n_readings) :],
    )


@elementwise
def _note_changes(
    values: Floats,
    previous: Floats,
    row: float,
    time: float,
    changed_rows: Floats,
    changed_times: Floats,
    own_resolutions: Floats,
    resolutions: Floats,
) -> None:
    """Keep when each reading last changed, and its least change, for this key and for all keys."""
    for reading in range(len(values)):
        step = abs(values[reading] - previous[reading])
        changed_rows[reading] = choose(step > 0, row, changed_rows[reading])
        changed_times[reading] = choose(step > 0, time, changed_times[reading])
        own = own_resolutions[reading]
        shared = resolutions[reading]
        is_finer = (step > ROUNDING_ERROR * abs(values[reading])) & (step < own)
        own_resolutions[reading] = choose(is_finer, step, own)
        resolutions[reading] = choose(is_finer & (step < shared), step, shared)


@elementwise
def _compare_with_past(
    values: Floats,
    previous: Floats,
    recent_means: Floats,
    n_recent: float,
    levels: Floats,
    jumps: Floats,
    steps: Floats,
    expected: Floats,
) -> None:
    for reading in range(len(values)):
        value = values[reading]
        levels[reading] = value
        expected[reading] = recent_means[reading]
        jumps[reading] = value - recent_means[reading]
        steps[reading] = np.sqrt(abs(value - previous[reading]))
        previous[reading] = value
        recent_means[reading] += jumps[reading] / n_recent


@inline
def learn_offsets(key: Records, offsets: Floats, work: Work) -> None:
    """Add a row to a key's mean distance from its states. That is its own reference, in a fleet."""
    first = first_line(STATE, len(offsets))
    for reading in range(len(offsets)):
        change = work.residuals[first + reading] / (key.n_rows + 1)
        offsets[reading] += change
        work.residuals[first + reading] -= change
        work.expected[first + reading] += change


@inline
def of_peers(values: Floats, unexplained: Floats, first: int, centers: Floats, work: Work) -> None:
    """Write what its peers leave unexplained of each reading. With no peers, it is as usual.

    The values are those of the key's previous row, since only its turn is complete.
    """
    for reading in range(len(values)):
        residual = unexplained[reading]
        if np.isnan(residual):
            residual = centers[first + reading]
        work.residuals[first + reading] = residual
        work.expected[first + reading] = values[reading] - residual


@inline
def gap_before(time: float, key: Records, totals: Records) -> float:
    """Return the time since a key's last row. A pause of all keys counts only for the first row after it."""
    gap = max(time - key.time, 0.0)
    pause = time - totals.time
    if key.n_rows and pause > OUTLIER * key.usual_gap > 0:
        totals.pause_start = totals.time
        totals.pause = pause
    elif key.time <= totals.pause_start < time - totals.pause + ROUNDING_ERROR * abs(time):
        gap = max(gap - totals.pause, key.usual_gap)
    totals.time = time
    return gap


@inline
def of_pace(gap: float, key: Records, is_claimed: bool, work: Work) -> None:
    """Write how fast rows come, as a logarithm, and the latest gap in usual gaps."""
    ratio = gap / key.usual_gap if key.usual_gap else 1.0
    ratio = min(ratio, 1 / ROUNDING_ERROR)
    work.residuals[PACE] = -np.log(ratio + 1 / OUTLIER**2)
    work.residuals[GAP] = ratio
    if is_claimed:
        return
    counted = min(gap, OUTLIER**2 * key.usual_gap) if key.n_rows > OUTLIER**2 and key.usual_gap else gap
    key.usual_gap += (counted - key.usual_gap) / min(key.n_rows, HALF_LIFE_ROWS)


@inline
def of_even_pace(work: Work) -> None:
    work.residuals[PACE] = 0.0
    work.residuals[GAP] = 1.0
