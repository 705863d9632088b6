"""The one rule for what is rare: each statistic is judged against its own past peaks.

A *statistic* is an exponentially weighted moving mean of a residual (Roberts, 1959). Its *bar* stands on the
fourth highest of its peaks, which fade. So a heavy tail sets its own bar, and one glitch blinds nothing. A
statistic's *share* is its distance from its center, on either side, over its bar.
"""

import numpy as np

from driftnest.kernels.arrays import Floats
from driftnest.kernels.choice import choose
from driftnest.kernels.jit import elementwise, inline, routine
from driftnest.monitor.constants import (
    BLOCK_ROWS,
    DEVIATIONS,
    DRIFTING,
    HALF_LIFE_ROWS,
    N_PEAKS,
    OUTLIER,
    SPANS,
    TAIL,
    WARM_UP_BLOCKS,
    YOUNG_ROWS,
)
from driftnest.monitor.state import (
    ABSOLUTE_SUM,
    CENTER,
    DEVIATION,
    GAIN,
    N_SPANS,
    PEAK_SO_FAR,
    PEAKS,
    SUM,
    Work,
)

YOUNG_BLOCKS = YOUNG_ROWS // BLOCK_ROWS


@inline
def judge(means: Floats, bars: Floats, n_rows: int, work: Work) -> None:
    """Add a row to a key's moving means, and write each one's share of its bar.

    They begin as plain means. A share is 0 until the key has as many rows as the mean's span, and is cut
    until it has twice as many, since only then does a plain mean vary as little as a moving one.
    """
    for line in range(len(work.tops)):
        work.tops[line] = 0.0
    for span in range(N_SPANS):
        weight = 1 / min(SPANS[span], n_rows + 1)
        trust = _trust(SPANS[span], n_rows + 1)
        _judge_span(
            work.residuals,
            work.low_sides,
            bars[CENTER, span],
            bars[GAIN, span],
            weight,
            trust,
            means[span],
            work.shares[span],
            work.tops,
        )


@inline
def _trust(span: float, n_rows: int) -> float:
    n_effective = 2 * span - 1
    if n_rows >= n_effective:
        return 1.0
    return n_rows / n_effective if n_rows >= span else 0.0


@elementwise
def _judge_span(
    residuals: Floats,
    low_sides: Floats,
    centers: Floats,
    gains: Floats,
    weight: float,
    trust: float,
    means: Floats,
    shares: Floats,
    tops: Floats,
) -> None:
    for line in range(len(tops)):
        means[line] = (1 - weight) * means[line] + weight * residuals[line]
        above = means[line] - centers[line]
        below = -above * low_sides[line]
        share = trust * (above if above > below else below) * gains[line]
        shares[line] = share
        tops[line] = choose(share > tops[line], share, tops[line])


@routine
def hold_to(means: Floats, bars: Floats, first: int, work: Work) -> None:
    """From this line on, let no share be more than what these other bars give, where they judge it."""
    for line in range(first, len(work.tops)):
        top = 0.0
        for span in range(N_SPANS):
            gain = bars[GAIN, span, line]
            if gain:
                other = abs(means[span, line] - bars[CENTER, span, line]) * gain
                work.shares[span, line] = min(work.shares[span, line], other)
            top = max(top, work.shares[span, line])
        work.tops[line] = top


@routine
def restart_longest(means: Floats, bars: Floats, first: int) -> None:
    """From this line on, put the longest means at these bars' centers.

    What an incident has left in them may be within the pooled bars, and yet outside the key's own.
    """
    for line in range(first, means.shape[1]):
        if bars[DEVIATION, N_SPANS - 1, line]:
            means[N_SPANS - 1, line] = bars[CENTER, N_SPANS - 1, line]


@inline
def add_up(span: int, first: int, stop: int, work: Work) -> None:
    """Raise the shares of these lines if several are far out, so that small drifts of many readings add up.

    The largest grows by the norm of the others, each counted from `DRIFTING` on.
    """
    shares = work.shares[span, first:stop]
    largest = 0.0
    squares = 0.0
    for share in shares:
        largest = max(largest, share)
        squares += max(share - DRIFTING, 0.0) ** 2
    if largest <= DRIFTING:
        return
    factor = 1 + np.sqrt(max(squares - (largest - DRIFTING) ** 2, 0.0)) / largest
    for line in range(len(shares)):
        shares[line] *= factor
        work.tops[first + line] = max(work.tops[first + line], shares[line])


@inline
def accumulate(means: Floats, bars: Floats, first: int, stop: int) -> None:
    """Add a row to the open block of these lines."""
    for span in range(N_SPANS):
        _accumulate_span(
            means[span, first:stop],
            bars[CENTER, span, first:stop],
            bars[SUM, span, first:stop],
            bars[ABSOLUTE_SUM, span, first:stop],
            bars[PEAK_SO_FAR, span, first:stop],
        )


@elementwise
def _accumulate_span(
    means: Floats, centers: Floats, sums: Floats, absolute_sums: Floats, peaks: Floats
) -> None:
    for line in range(len(means)):
        distance = means[line] - centers[line]
        size = abs(distance)
        sums[line] += distance
        absolute_sums[line] += size
        peaks[line] = choose(size > peaks[line], size, peaks[line])


@inline
def rescale_block(bars: Floats, line: int, n_rows: int) -> None:
    """Make the sums of a longer block those of a usual one."""
    for span in range(N_SPANS):
        bars[SUM, span, line] *= BLOCK_ROWS / n_rows
        bars[ABSOLUTE_SUM, span, line] *= BLOCK_ROWS / n_rows


@inline
def prolong_block(statistic: Floats) -> None:
    """Keep only the block's peak, so that an incident gives one peak however long it lasts."""
    statistic[SUM] = 0.0
    statistic[ABSOLUTE_SUM] = 0.0


@inline
def drop_block(statistic: Floats) -> None:
    prolong_block(statistic)
    statistic[PEAK_SO_FAR] = 0.0


@inline
def forget_peaks(statistic: Floats) -> None:
    for index in range(PEAKS, PEAKS + N_PEAKS):
        statistic[index] = 0.0


@inline
def learn_block(statistic: Floats, n_blocks: int, least: float, fade: float, moves_center: bool) -> float:
    """Learn a statistic's block, and return its bar. A young bar stands on a higher peak, and is raised."""
    rank = min(n_blocks // YOUNG_BLOCKS, N_PEAKS - 1)
    shift = statistic[SUM] / BLOCK_ROWS
    deviation = statistic[ABSOLUTE_SUM] / BLOCK_ROWS
    if n_blocks > WARM_UP_BLOCKS:  # One glitch must not drag the center along.
        reach = 2 * max(statistic[PEAKS + rank], least)
        shift = min(max(shift, -reach), reach)
        deviation = min(deviation, reach)
    # Later blocks weigh more, so that a start-up is soon forgotten.
    weight = max(3 / (n_blocks + 2), BLOCK_ROWS / HALF_LIFE_ROWS)
    if moves_center:
        statistic[CENTER] += weight * shift
    statistic[DEVIATION] += weight * (deviation - statistic[DEVIATION])
    peak = statistic[PEAK_SO_FAR]
    for index in range(PEAKS, PEAKS + N_PEAKS):
        faded = fade * statistic[index]
        statistic[index] = max(faded, peak)
        peak = min(faded, peak)
    drop_block(statistic)
    peak = statistic[PEAKS + rank]
    bar = peak + TAIL * min(statistic[PEAKS], OUTLIER * peak) + DEVIATIONS * statistic[DEVIATION]
    return max(bar, least) * (1 + WARM_UP_BLOCKS / n_blocks)
