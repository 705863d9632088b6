"""A control chart that runs row by row.

Its *channels* are each feature, each feature's change from the row before, and how strange the row is to
the model. Each is averaged over a few rows and over a hundred, and compared with a baseline that follows
slow drift. The limits come from how much those averages have varied, so autocorrelation widens them by
itself. A CUSUM then counts the rows that lie out, and must pass the bursts that the stream often has.
"""

from typing import NamedTuple

import numpy as np

from driftnest.kernels.arrays import Floats, Records
from driftnest.kernels.jit import inline, kernel, routine

# The lines of a reference, which has a column for each channel.
BASE, FAST, SLOW, COUNT, VARIANCE, FAST_VARIANCE, SLOW_VARIANCE, LIMIT, SLOW_LIMIT, RUN, PEAK, RECORD = range(
    12
)
N_LINES = 12
# The lines of what is known of each feature's rounding.
LEAST_CHANGE, LOWEST, HIGHEST, N_CHANGES = range(4)
NOTHING, DEPARTURE, CALM = range(3)
PROGRESS = np.dtype(
    [
        (name, np.int64)
        for name in ("n_rows", "is_away", "began", "alarm", "n_calm", "n_returns", "former_returns")
    ]
)
# The channel that shows an episode. Rows beyond its cut belong to the episode, and `share` lies midway
# between how often they do so in it and outside it.
LEAD = np.dtype([("channel", np.int64), *((name, np.float64) for name in ("sign", "cut", "share", "calm"))])


class Limits(NamedTuple):
    alarm: float = 5.0  # An average lies out beyond this many of its standard deviations.
    persistence: float = 14.0  # How many rows must lie out.
    leak: float = 0.14  # What each other row takes off that count.
    burst: float = 2.6  # The count must also pass this many times the longest burst that came to nothing,
    others: float = 0.4  # or this share of that on any other channel.
    burst_rows: float = 12_000.0  # For about this long.
    calm: float = 12.0  # The evidence that ends an episode, in rows.
    least_spread: float = 0.25  # Of an average, as a share of that of single rows.
    least_step: float = 0.2  # The same as a share of a step of rounding, so one step is never out.
    youth: float = 4000.0  # With this many rows, the variance of a smooth channel is doubled for doubt.
    warm_up: float = 200.0
    base_rows: float = 400.0
    variance_rows: float = 3000.0
    robust: float = 1.6  # What is learned is clipped here, so that missed faults do not hide later ones.
    strange: float = 4.0  # A row is strange beyond this many standard deviations of the outlier score.


_FAST, _SLOW, _CLIP, _STRANGE_LEAK, _MOST_COUNTED = 0.25, 0.01, 12.0, 0.03, 200.0
_STRIDE = 7  # The baseline and the limits move slowly, so they take one row in this many.


@kernel
def scan(
    rows: Floats,
    oddness: Floats,
    ring: Floats,
    usual: Floats,
    episode: Floats,
    rounding: Floats,
    floors: Floats,
    progress: Records,
    leads: Records,
    scratch: Floats,
    limits: Limits,
) -> tuple[int, int]:
    """Take rows until the stream departs from its state, or the lead of an episode has calmed down.

    Return how many were taken, and what happened. ``ring`` holds the channels of the latest rows.
    ``oddness`` is from 0 to 1, or negative if it is unknown.
    """
    state, lead, n_features = progress[0], leads[0], rows.shape[1]
    for row in range(len(rows)):
        channels, before = ring[state.n_rows % len(ring)], ring[(state.n_rows - 1) % len(ring)]
        for feature in range(n_features):
            channels[n_features + feature] = abs(rows[row, feature] - before[feature]) * (state.n_rows > 0)
            channels[feature] = rows[row, feature]
        state.n_rows += 1
        if not state.is_away:
            _measure_rounding(channels, rounding, floors, limits)
        channels[-1] = oddness[row] >= 0 and _step_strangeness(oddness[row], usual, limits, not state.is_away)
        is_due = state.n_rows % _STRIDE == 0
        state.alarm = _step(channels, usual, floors, scratch, limits, not state.is_away, is_due)
        if state.is_away:
            further = _step(channels, episode, floors, scratch, limits, True, is_due)
            lead.calm = max(
                lead.calm + lead.share - (lead.sign * (channels[lead.channel] - lead.cut) > 0), 0.0
            )
            state.n_calm = (state.n_calm + 1) * (lead.calm > 0)
            if lead.calm > limits.calm:
                return row + 1, CALM
            # One episode may give way to another, but a way back to the usual state is none.
            if (
                min(further, state.alarm) >= 0
                and lead.calm < 2
                and episode[RUN, further] > 2 * limits.persistence
                and usual[RUN, further] > 0
            ):
                state.alarm = further
                return row + 1, DEPARTURE
        elif state.alarm >= 0:
            return row + 1, DEPARTURE
    return len(rows), NOTHING


@inline
def _measure_rounding(channels: Floats, rounding: Floats, floors: Floats, limits: Limits) -> None:
    """A feature with only two values is a flag, and its one step counts."""
    n_features = rounding.shape[1]
    for feature in range(n_features):
        value, change = channels[feature], channels[n_features + feature]
        if change > 0:
            if not rounding[N_CHANGES, feature]:
                rounding[LEAST_CHANGE, feature] = change
                rounding[LOWEST, feature] = rounding[HIGHEST, feature] = value
            step = rounding[LEAST_CHANGE, feature] = min(rounding[LEAST_CHANGE, feature], change)
            rounding[LOWEST, feature] = min(rounding[LOWEST, feature], value)
            rounding[HIGHEST, feature] = max(rounding[HIGHEST, feature], value)
            rounding[N_CHANGES, feature] += 1
            if rounding[HIGHEST, feature] - rounding[LOWEST, feature] > 1.5 * step:
                floor = limits.least_step * step * min(rounding[N_CHANGES, feature] * (1 / 30), 1.0)
                floors[feature] = floors[n_features + feature] = floor * floor + 1e-200


@inline
def _step_strangeness(oddness: float, usual: Floats, limits: Limits, learns: bool) -> bool:
    """Tell whether a row is strange, and count it. BASE is the share of such rows; FAST, the mean score."""
    n_rows, gap, share = usual[COUNT, -1], oddness - usual[FAST, -1], usual[BASE, -1]
    is_strange = oddness >= 1 or (
        n_rows >= limits.warm_up and gap > limits.strange * np.sqrt(usual[FAST_VARIANCE, -1]) + 0.02
    )
    leak = _STRANGE_LEAK + 3 * share / (1.001 - share)
    usual[RUN, -1] = min(
        max(usual[RUN, -1] + (1 - 2 * share if is_strange else -leak), 0.0), _MOST_COUNTED
    ) * (n_rows >= limits.warm_up)
    if learns and usual[RUN, -1] < limits.persistence / 4:
        rate, usual[COUNT, -1] = max(1 / (n_rows + 1), 1 / limits.base_rows), n_rows + 1
        usual[BASE, -1] += (is_strange - share) * rate
        usual[VARIANCE, -1] = share * (1 - share)
        if oddness < 1:
            usual[FAST, -1] += gap * rate
            usual[FAST_VARIANCE, -1] += (gap * gap - usual[FAST_VARIANCE, -1]) * rate
    return is_strange


@routine
def _step(
    channels: Floats,
    lines: Floats,
    floors: Floats,
    scratch: Floats,
    limits: Limits,
    learns: bool,
    is_due: bool,
) -> int:
    """Take a row, and return the channel that is farthest past its limit, or -1."""
    square, most, last = limits.alarm * limits.alarm, lines[RUN, -1], len(channels) - 1
    is_warm = lines[COUNT, 0] >= limits.warm_up
    if not lines[COUNT, 0]:
        for channel in range(last):
            lines[BASE, channel] = channels[channel]
    # These loops are kept apart, and free of branches, so that they use vector instructions.
    gaps, outs, limit, n_busy = scratch[0], scratch[1], lines[LIMIT], 0
    bases, fast, slow, slow_limit, runs = lines[BASE], lines[FAST], lines[SLOW], lines[SLOW_LIMIT], lines[RUN]
    for channel in range(last):
        reach = (
            _CLIP * np.sqrt(limit[channel]) if is_warm else np.inf
        )  # So a lone outlier moves no average far.
        gap = channels[channel] - bases[channel]
        gaps[channel] = reach if gap > reach else -reach if gap < -reach else gap
    for channel in range(last):
        fast[channel] += (gaps[channel] - fast[channel]) * _FAST
        slow[channel] += (gaps[channel] - slow[channel]) * _SLOW
    for channel in range(last):
        twice, quick, calm = 2 * gaps[channel], fast[channel], slow[channel]
        is_out = (quick * quick > square * limit[channel]) & (twice * quick > quick * quick)
        is_out |= (calm * calm > square * slow_limit[channel]) & (twice * calm > calm * calm)
        outs[channel] = 1.0 if is_out & is_warm else 0.0
        n_busy += is_out | (runs[channel] > 0)
    for channel in range(last if n_busy else 0):
        if outs[channel] + runs[channel] > 0:
            is_far = fast[channel] * fast[channel] > 4 * square * limit[channel]
            count = (1.5 if is_far else 1.0) if outs[channel] else -limits.leak
            runs[channel] = min(max(runs[channel] + count, 0.0), _MOST_COUNTED)
            most = max(most, runs[channel])
            _note_burst(lines, channel, learns)
    for channel in range(last if is_due or not is_warm else 0):
        if not outs[channel] and runs[channel] < limits.persistence:
            _learn(gaps[channel], lines, channel, floors[channel], limits, learns, is_warm)
    _note_burst(lines, last, learns)
    if is_due:
        for channel in range(len(channels)):
            faded = lines[RECORD, channel] * (1 - _STRIDE / limits.burst_rows)
            lines[RECORD, channel] = faded * (faded > 0.01)
    return _farthest(lines, limits) if most > limits.persistence else -1


@inline
def _learn(
    gap: float, lines: Floats, channel: int, floor: float, limits: Limits, learns: bool, is_warm: bool
) -> None:
    """Follow a channel's baseline, and if ``learns``, its variances. Then set its limits."""
    fast, slow, limit = lines[FAST, channel], lines[SLOW, channel], lines[LIMIT, channel]
    stride, single = _STRIDE if is_warm else 1, lines[VARIANCE, channel]
    n_rows = lines[COUNT, channel] + stride
    pull = np.copysign(min(abs(fast), np.sqrt(1.5 * limit)), fast) if is_warm else gap
    lines[BASE, channel] += pull * stride / min(n_rows, limits.base_rows)
    for line in FAST, SLOW:  # Subnormal numbers are slow.
        lines[line, channel] *= abs(lines[line, channel]) > 1e-120
    if not learns:
        return
    # The smoother a channel, the more rows its variance needs.
    smoothness = min(lines[SLOW_VARIANCE, channel], single) / (single + 1e-300)
    rate = stride / min(n_rows, limits.variance_rows * (1 + 4 * smoothness))
    robust, least = limits.robust**2, limits.least_spread**2 * single + floor
    for line, value, margin in (
        (VARIANCE, gap, 3 * single + floor),
        (FAST_VARIANCE, fast, least),
        (SLOW_VARIANCE, slow, least),
    ):
        most = robust * (lines[line, channel] + margin) if is_warm else np.inf
        lines[line, channel] += (min(value * value, most) - lines[line, channel]) * rate
    n_sure = min(n_rows, 2 * limits.variance_rows)
    doubt = 1 + limits.youth * min(lines[FAST_VARIANCE, channel], single) / (single * n_sure + 1e-300)
    lines[COUNT, channel] = n_rows
    lines[LIMIT, channel] = doubt * lines[FAST_VARIANCE, channel] + least
    lines[SLOW_LIMIT, channel] = doubt * lines[SLOW_VARIANCE, channel] + least


@inline
def _note_burst(lines: Floats, channel: int, learns: bool) -> None:
    run, peak = lines[RUN, channel], lines[PEAK, channel]
    lines[RECORD, channel] = max(lines[RECORD, channel], peak * (learns & (run == 0)))
    lines[PEAK, channel] = max(peak, run) * (run > 0)


@inline
def _farthest(lines: Floats, limits: Limits) -> int:
    last, longest = lines.shape[1] - 1, 0.0
    for channel in range(last):
        longest = max(longest, lines[RECORD, channel])
    alarm, farthest = -1, 1.0
    for channel in range(last + 1):
        burst = max(lines[RECORD, channel], limits.others * longest * (channel < last))
        needed = min(limits.persistence + limits.burst * burst, _MOST_COUNTED - 1)
        if lines[RUN, channel] > farthest * needed:
            alarm, farthest = channel, lines[RUN, channel] / needed
    return alarm
