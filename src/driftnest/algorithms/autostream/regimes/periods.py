"""Tell which readings oscillate, from their variograms.

A variogram is the mean change of a reading over each lag. That of an oscillation rises, and falls back at the
period. That of noise is flat, and that of a drift only rises.
"""

import numpy as np

from driftnest.kernels.arrays import Flags, Floats, Ints
from driftnest.kernels.jit import elementwise, kernel

# They end at 237 rows. The description of a slower cycle would lag a change by hundreds of rows.
_LAGS = np.unique(np.round(1.2 ** np.arange(31)).astype(np.int64))
_FEWEST_CYCLES = 2.5
_PAIRS = 256  # A mean change is that of about so many pairs of rows.
_FALL = 0.3  # A clear fall, as a share of the variogram's top.
# Over the root of the number of cycles, this is the fall that wandering alone can give.
_FALL_BY_CHANCE = 0.8
_WEAK = 0.3  # A weak fall, as a share of a clear one.
_LONE = 2.0  # The fall, in clear ones, with which a reading needs no company.
_COUNTER_VALUES = 32
_SHARE = 0.3  # Of the readings. If more have a clear fall, the whole stream oscillates.


def periods_of(rows: Floats, longest: float, earlier_falls: Floats) -> tuple[Ints, Floats]:
    """Return each reading's period in rows, or 0 if it does not oscillate, and its fall in clear ones.

    An endless stream is tested again and again, and one window in hundreds has a clear fall by chance. So
    a fall is averaged with that of the window before, if there was one. A weak fall counts only beside
    clear ones, and not in a reading that is mostly noise.
    """
    lags = _LAGS[: _LAGS.searchsorted(min(longest, len(rows) / _FEWEST_CYCLES), "right")]
    periods = np.zeros(rows.shape[1], np.int64)
    if len(lags) < 3:
        return periods, np.zeros(0)
    variograms = np.zeros((len(lags), rows.shape[1]))
    _measure_variograms(rows, lags, len(rows) // _PAIRS | 1, variograms)
    tops = np.maximum.accumulate(variograms)
    # With few pairs or few cycles, chance gives deeper falls.
    with_few_pairs = _FALL * max(_PAIRS / len(rows), 1) ** 0.5
    with_few_cycles = _FALL_BY_CHANCE * np.sqrt(lags / len(rows))
    falls = (tops - variograms) / (tops[-1] + 1e-300) / np.maximum(with_few_pairs, with_few_cycles)[:, None]
    deepest = falls.max(axis=0)
    clarity = (deepest + earlier_falls) / 2 if len(earlier_falls) else deepest.copy()
    is_noise = variograms[0] > (1 - _FALL) * tops[-1]
    clarity[is_noise & (clarity <= 1)] = 0.0
    chosen = np.flatnonzero(_oscillate(clarity, rows))
    if len(chosen):
        returns = (falls[:, chosen] > 0.8 * deepest[chosen]).argmax(axis=0)
        half_way = (variograms[0, chosen] + tops[returns, chosen]) / 2
        periods[chosen] = lags[returns]
        clarity[chosen] *= _restlessness(rows, chosen, lags[(tops[:, chosen] >= half_way).argmax(axis=0)])
    return periods * _oscillate(clarity, rows), deepest


def _oscillate(clarity: Floats, rows: Floats) -> Flags:
    """Among many readings, one may well seem to oscillate for a while. So it needs company or a deep fall.

    A lone one must also take many values, since counters and flags go round in any state.
    """
    n_needed = _SHARE * len(clarity)
    if np.count_nonzero(clarity > 1) > n_needed:
        return clarity > _WEAK
    is_lone = clarity > min(max(n_needed, 1), _LONE)
    for reading in np.flatnonzero(is_lone):
        is_lone[reading] = len(np.unique(rows[:, reading])) > _COUNTER_VALUES
    return is_lone


def _restlessness(rows: Floats, readings: Ints, lags: Ints) -> Floats:
    """Return about 1 for a wave, and about 0 for a reading that rests at one level after another.

    It is the median change over its lag as a share of the mean change, both less those of the noise.
    """
    later = np.arange(lags.max(), len(rows), len(rows) // _PAIRS | 1)
    values = rows[later, readings[:, None]]
    changes = np.sort(np.abs(values - rows[later - lags[:, None], readings[:, None]]))
    steps = np.sort(np.abs(values - rows[later - 1, readings[:, None]]))
    middle = len(later) // 2
    noise = steps[:, middle] * (lags > 1)
    return ((changes[:, middle] - noise) / (np.abs(changes.mean(axis=1) - noise) + 1e-300)).clip(0, 1)


@kernel
def _measure_variograms(rows: Floats, lags: Ints, stride: int, variograms: Floats) -> None:
    for index in range(len(lags)):
        sums = variograms[index]
        n_pairs = 0
        for row in range(lags[index], len(rows), stride):
            _add_changes(rows[row], rows[row - lags[index]], sums)
            n_pairs += 1
        for reading in range(len(sums)):
            sums[reading] /= n_pairs


@elementwise
def _add_changes(later: Floats, earlier: Floats, sums: Floats) -> None:
    for reading in range(len(sums)):
        sums[reading] += abs(later[reading] - earlier[reading])
