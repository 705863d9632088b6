"""The load that all keys of a fleet share, such as a daily cycle.

It is the smooth part of each reading's median over the keys. It is taken off before clustering, so that the
usual state and each fault keep their ids at any hour. A jump of all keys is no load, and so gets a cluster.
"""

from driftnest.kernels.arrays import Floats
from driftnest.kernels.jit import inline, kernel

RECENT_TURNS = 128.0
FIRST_TURNS = 8  # Until then, the usual spread is too unsure to judge by.
FAR = 4.0  # In spreads among the keys. A larger step is a jump.
_TREND_TURNS = 8.0
_BASE_TURNS = 24  # If no load has shown by then, the mean of these turns is the base.

# For each reading: the median, its mean step, its extremes, and the mean spread of the keys around it.
MEDIAN, STEP, LOWEST, HIGHEST, SPREAD = range(5)
# Then the median without its jumps, its recent mean, its mean distance from that, and its trend.
SMOOTH, RECENT, SWING, TREND = range(5, 9)
# Then whether the load follows it, its value at a load of 0, the next turn's load, and its extremes.
IS_FOLLOWED, BASE, LOAD, LEAST_LOAD, MOST_LOAD = range(9, 14)
N_FIELDS = MOST_LOAD + 1


@inline
def follow(state: Floats, median: float, spread: float, n_turns: int) -> None:
    """Take in one reading's median and spread over a turn of the keys."""
    if n_turns == 1:
        for field in MEDIAN, LOWEST, HIGHEST, SMOOTH, BASE:
            state[field] = median
    share = 1 / min(n_turns, RECENT_TURNS)
    # While an outage spreads, the keys lie far apart, and the median's move is no load.
    usual_spread = state[SPREAD] if n_turns > FIRST_TURNS and state[SPREAD] else spread
    state[SPREAD] += share * (min(spread, 2 * usual_spread) - state[SPREAD])
    _smooth(state, median, share, spread <= FAR * usual_spread)
    # The load is followed while the median swings further than the keys lie apart, with hysteresis.
    least_swing = state[SPREAD] + state[STEP]
    if state[IS_FOLLOWED]:
        least_swing /= 2
    state[IS_FOLLOWED] = max(state[SWING], abs(state[SMOOTH] - state[BASE]) / 2) > least_swing
    if state[IS_FOLLOWED]:
        state[LOAD] = state[SMOOTH] + state[TREND] - state[BASE]
        state[LEAST_LOAD] = min(state[LEAST_LOAD], state[LOAD])
        state[MOST_LOAD] = max(state[MOST_LOAD], state[LOAD])
        return
    # A load that ends smoothly is small by now. A larger one was a blip, and must not stay.
    if abs(state[LOAD]) > 2 * (state[SPREAD] + state[STEP]):
        state[LOAD] = 0.0
    # The first turn is too noisy to stay the base. Later, the clusters follow a slow drift by themselves.
    if n_turns == _BASE_TURNS or n_turns > RECENT_TURNS:
        state[BASE] = state[RECENT] - state[LOAD]


@kernel
def write_likeliest(rows: Floats, states: Floats, usual: Floats, loads: Floats) -> None:
    """For rows with no peers, write the past load that brings each reading nearest to its usual value."""
    for row in range(len(rows)):
        for reading in range(len(usual)):
            excess = rows[row, reading] - usual[reading]
            loads[row, reading] = min(max(excess, states[reading, LEAST_LOAD]), states[reading, MOST_LOAD])


@inline
def _smooth(state: Floats, median: float, share: float, are_together: bool) -> None:
    step = median - state[MEDIAN]
    longest_step = FAR * (state[SPREAD] + state[STEP])
    state[MEDIAN] = median
    state[STEP] += share * (min(abs(step), longest_step) - state[STEP])
    state[LOWEST] = min(state[LOWEST], median)
    state[HIGHEST] = max(state[HIGHEST], median)
    if are_together and abs(step) <= longest_step:
        # The bounds hold a median that rises smoothly and falls back in a jump, which would grow without end.
        state[SMOOTH] = min(max(state[SMOOTH] + step, state[LOWEST]), state[HIGHEST])
        state[TREND] += (step - state[TREND]) / _TREND_TURNS
    state[RECENT] += share * (state[SMOOTH] - state[RECENT])
    state[SWING] += share * (abs(state[SMOOTH] - state[RECENT]) - state[SWING])
