"""Tell which readings oscillate, from their variograms.

A variogram is the mean change of a reading over each lag. That of an oscillation rises, and falls back at the
period. That of noise is flat, and that of a drift only rises.
"""

import numpy as np

from driftnest.kernels.arrays import Flags, Floats, Ints
from driftnest.kernels.jit import kernel

_LAGS = np.unique(np.round(1.2 ** np.arange(32)).astype(np.int64))
_FEWEST_CYCLES = 2.5
_PAIRS = 256  # A mean change is that of about so many pairs of rows.
_FALL = 0.3  # A clear fall, as a share of the variogram's top.
_FALL_BY_CHANCE = (
    0.8  # Over the root of the number of cycles, this is the fall that wandering alone can give.
)
_WEAK = 0.3  # A weak fall, as a share of a clear one.
_LONE = 2.0  # The fall, in clear ones, with which a reading needs no company.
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
    for reading in np.flatnonzero(_oscillate(clarity)):
        period = np.argmax(falls[:, reading] > 0.8 * deepest[reading])
        half_way = (variograms[0, reading] + tops[period, reading]) / 2
        periods[reading] = lags[period]
        clarity[reading] *= _restlessness(rows[:, reading], lags[np.argmax(tops[:, reading] >= half_way)])
    return periods * _oscillate(clarity), deepest


def _oscillate(clarity: Floats) -> Flags:
    """Among many readings, one may well seem to oscillate for a while. So it needs company or a deep fall."""
    n_needed = _SHARE * len(clarity)
    if np.count_nonzero(clarity > 1) > n_needed:
        return clarity > _WEAK
    return clarity > np.clip(n_needed, 1, _LONE)


def _restlessness(values: Floats, lag: int) -> float:
    """Return about 1 for a wave, and about 0 for a reading that rests at one level after another.

    It is the median change over the lag as a share of the mean change, both less those of the noise.
    """
    changes = np.abs(values[lag:] - values[:-lag])
    noise = np.median(np.abs(np.diff(values))) if lag > 1 else 0.0
    return float(np.clip((np.median(changes) - noise) / (abs(changes.mean() - noise) + 1e-300), 0, 1))


@kernel
def _measure_variograms(rows: Floats, lags: Ints, stride: int, variograms: Floats) -> None:
    for index in range(len(lags)):
        sums = variograms[index]
        n_pairs = 0
        for row in range(lags[index], len(rows), stride):
            later = rows[row]
            earlier = rows[row - lags[index]]
            for reading in range(len(sums)):
                sums[reading] += abs(later[reading] - earlier[reading])
            n_pairs += 1
        for reading in range(len(sums)):
            sums[reading] /= n_pairs
