"""One score for a row, from the shares of all its lines, judged against its own past."""

import numpy as np

from driftnest.kernels.arrays import Floats, Records
from driftnest.kernels.jit import inline, reduction
from driftnest.monitor.constants import BLOCK_ROWS, BREADTH, LEAST_SCALE, LIMIT, N_PEAKS, WARM_UP_BLOCKS
from driftnest.monitor.lines import LEVEL, first_line

_MEMORY = 2 * BLOCK_ROWS  # In peaks.


@inline
def raw_scores(shares: Floats, n_readings: int, n_varying: int) -> tuple[float, float]:
    """Return the largest share, plus some of the root mean square of all, in which many small drifts add up.

    Return it also without the lines about states and the whole row. That one is what the scale is learned
    from, since slow wear in one reading must not make the monitor deaf to the others.
    """
    first = first_line(LEVEL, n_readings)
    largest, squares = _largest_and_squares(shares[first:])
    plain = largest + BREADTH * np.sqrt(squares / max(n_varying, 1))
    other_largest, other_squares = _largest_and_squares(shares[:first])
    whole = max(largest, other_largest) + BREADTH * np.sqrt((squares + other_squares) / max(n_varying, 1))
    return whole, plain


@reduction
def _largest_and_squares(shares: Floats) -> tuple[float, float]:
    largest = 0.0
    squares = 0.0
    for line in range(len(shares)):
        share = shares[line]
        largest = share if share > largest else largest
        share = share if share < LIMIT else LIMIT
        squares += share * share
    return largest, squares


@inline
def scale_of(profile: Records) -> float:
    """Return what the raw score usually reaches. So 200 readings page no more often than one."""
    return max(profile.usual_score, LEAST_SCALE)


@inline
def learn(profile: Records) -> None:
    """Keep a mean of the score's peaks, each from several blocks. An incident's peak is cut."""
    if profile.n_blocks % N_PEAKS == 0 and profile.score_peak:
        peak = min(profile.score_peak, 2 * LIMIT * scale_of(profile))
        usual = profile.usual_score if profile.n_scored else LEAST_SCALE
        profile.n_scored += 1
        profile.usual_score = usual + (peak - usual) / (min(profile.n_scored, _MEMORY) + WARM_UP_BLOCKS)
        profile.score_peak = 0.0
