"""Healthy machines of one kind differ a little. Each key's first rows show its offset, which is taken off.

The offset then stays as it is, so that it cannot hide wear.
"""

import numpy as np

from driftnest.kernels.arrays import Flags, Floats, Ints, Records
from driftnest.kernels.jit import count, inline, kernel

LAST, MEAN, OFFSET, RUN = range(4)  # The lines of a key. The last is the mean of its run.
NOISE, STEP, SQUARES = range(3)  # Those of the fleet: within a key, and of the settled offsets.
LEARNING_ROWS = 100
# An offset is a difference of up to so many standard deviations within a key, or this share of the level.
_DEVIATIONS = 6.0
_SHARE = 0.1
# With so many settled keys, it must also be of a size that theirs have.
_PEERS = 4
_PEER_SPREADS = 4.0
_SETTLED_ROWS = 20
_NOISE_ROWS = 10_000


@kernel
def correct(
    rows: Floats,
    numbers: Ints,
    keys: Records,
    lines: Floats,
    fleet: Floats,
    progress: Records,
    centers: Floats,
    may_differ: Flags,
    corrected: Floats,
) -> None:
    """``numbers`` gives each row's index in ``keys`` and ``lines``."""
    for row in range(len(rows)):
        key = keys[numbers[row]]
        key_lines = lines[numbers[row]]
        values = rows[row]
        if key.n_read < 3 * LEARNING_ROWS and key.n_taught < LEARNING_ROWS:
            _measure_noise(values, key_lines[LAST], key.n_read > 0, fleet, progress[0])
            _learn(values, key, key_lines, fleet, progress[0], centers, may_differ)
            key.n_read += 1
        for feature in range(len(values)):
            corrected[row, feature] = values[feature] - key_lines[OFFSET, feature]


@inline
def _measure_noise(values: Floats, last: Floats, has_last: bool, fleet: Floats, state: Records) -> None:
    state.n_steps += has_last
    for feature in range(len(values)):
        gap = abs(values[feature] - last[feature])
        last[feature] = values[feature]
        if has_last:
            noise = fleet[NOISE, feature]
            deviation = min(gap / 1.128, 10 * noise) if noise else gap / 1.128  # For a Gaussian.
            fleet[NOISE, feature] += (deviation - noise) / min(state.n_steps, _NOISE_ROWS)
            if gap > 1e-9 * abs(values[feature]) and not 0 < fleet[STEP, feature] < gap:
                fleet[STEP, feature] = gap


@inline
def _learn(
    values: Floats,
    key: Records,
    key_lines: Floats,
    fleet: Floats,
    state: Records,
    centers: Floats,
    may_differ: Flags,
) -> None:
    nearest = count(-1)
    least = 1.0
    for center in range(len(centers)):
        distance = 0.0
        for feature in range(len(values)):
            floor = _DEVIATIONS * fleet[NOISE, feature]
            gap = values[feature] - centers[center, feature]
            reach = _SHARE * abs(centers[center, feature])
            if state.n_settled >= _PEERS:
                reach = min(reach, floor + _PEER_SPREADS * np.sqrt(fleet[SQUARES, feature]))
            if key.n_taught >= _PEERS:  # From here on, a change is no offset.
                gap = gap - key_lines[MEAN, feature]
                reach = 0.0
            distance = max(distance, may_differ[feature] * abs(gap) / max(floor, reach, 1e-100))
        if distance < least:
            nearest = center
            least = distance
    if nearest < 0 or state.n_steps < _SETTLED_ROWS:  # Without the noise, all would seem to be offset.
        return
    key.n_taught += 1
    state.n_settled += key.n_taught == _SETTLED_ROWS
    for feature in range(len(values)):
        gap = (values[feature] - centers[nearest, feature]) * may_differ[feature]
        mean = key_lines[MEAN, feature] = (
            key_lines[MEAN, feature] + (gap - key_lines[MEAN, feature]) / key.n_taught
        )
        # What chance explains, or could make no cluster, stays. Whole steps keep rounded readings rounded.
        size = max(abs(mean) - fleet[NOISE, feature] * (0.5 + 2 / np.sqrt(key.n_taught)), 0.0)
        step = fleet[STEP, feature]
        key_lines[OFFSET, feature] = np.sign(mean) * (np.rint(size / step) * step if step else size)
        if key.n_taught == _SETTLED_ROWS:
            fleet[SQUARES, feature] += (mean * mean - fleet[SQUARES, feature]) / state.n_settled
