"""Tell which readings oscillate, from their variograms.

A variogram is the mean change of a reading over each lag. That of an oscillation rises, and falls back at the
period. That of noise is flat, and that of a drift only rises.
"""

import numpy as np

from driftnest.kernels.arrays import Floats, Ints
from driftnest.kernels.jit import kernel

_LAGS = np.unique(np.round(1.2 ** np.arange(32)).astype(np.int64))
_FEWEST_CYCLES = 2.5
_PAIRS = 256  # A mean change is that of about so many pairs of rows.
_FALL = 0.3  # A clear fall, as a share of the variogram's top.
_SHARE = 0.3  # So many of the readings must have one, unless one falls twice as far.


def periods_of(rows: Floats, longest: float, is_rhythmic: bool) -> Ints:
    """Return each reading's period in rows, or 0 if it does not oscillate.

    A weak fall may be chance, so it counts only beside clear ones, or in a stream that `is_rhythmic`.
    """
    lags = _LAGS[: _LAGS.searchsorted(min(longest, len(rows) / _FEWEST_CYCLES), "right")]
    periods = np.zeros(rows.shape[1], np.int64)
    if len(lags) < 3:
        return periods
    variograms = np.zeros((len(lags), rows.shape[1]))
    _measure_variograms(rows, lags, len(rows) // _PAIRS | 1, variograms)
    tops = np.maximum.accumulate(variograms)
    clear_fall = _FALL * max(_PAIRS / len(rows), 1) ** 0.5
    falls = (tops - variograms) / (tops[-1] + 1e-300) / clear_fall
    deepest = falls.max(axis=0)
    is_clear = deepest > 1
    n_varying = int(np.count_nonzero(tops[-1]))
    if not (is_rhythmic or _are_enough(deepest, n_varying)):
        return periods
    for reading in np.flatnonzero(deepest > 0.5):
        period = np.argmax(falls[:, reading] > 0.8 * deepest[reading])
        periods[reading] = lags[period]
        if is_clear[reading]:
            half_way = (variograms[0, reading] + tops[period, reading]) / 2
            deepest[reading] *= _restlessness(rows[:, reading], lags[np.argmax(tops[:, reading] >= half_way)])
    if not (is_rhythmic or _are_enough(deepest, n_varying)):
        periods[:] = 0
    return periods


def _are_enough(falls: Floats, n_varying: int) -> bool:
    return bool(falls.max() > 2 or np.count_nonzero(falls > 1) > _SHARE * n_varying)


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
