"""What sets a cluster apart, and which of its rows are typical."""

import numpy as np

from driftnest.kernels.arrays import Floats, Ints
from driftnest.kernels.jit import inline, kernel

N_EXEMPLARS = 3


@kernel
def strongest_contrasts(
    group: int,
    weights: Floats,
    centers: Floats,
    variances: Floats,
    sums: Floats,
    squares: Floats,
    rest: float,
    elsewhere: Floats,
    features: Ints,
    strengths: Floats,
) -> None:
    """Compare a group with the ``rest`` of the weight. ``sums`` and ``squares`` are about the first center.

    Write each feature's mean ``elsewhere``, and keep the strongest. ``strengths`` start at 0.
    """
    for feature in range(len(sums)):
        deviation = centers[group, feature] - centers[0, feature]
        own = variances[group, feature]
        mean = (sums[feature] - weights[group] * deviation) / rest
        variance = (squares[feature] - weights[group] * (deviation * deviation + own)) / rest - mean * mean
        gap = abs(deviation - mean)
        elsewhere[feature] = centers[0, feature] + mean
        # The floor keeps the strength finite, at most 100, for a feature that is constant on both sides.
        pooled = max(np.sqrt((max(variance, 0.0) + own) / 2), gap / 100)
        if gap > 1e-9 * abs(centers[group, feature]) and pooled > 0:
            _keep_if_high(feature, gap / pooled, features, strengths)


def nearest_rows(positions: Floats, labels: Ints, label: int, center: Floats, gain: Floats) -> Ints:
    """Return the rows with this label that lie nearest to the center."""
    rows = np.full(N_EXEMPLARS, -1, np.int64)
    _keep_nearest_rows(positions, labels, label, center, gain, rows, np.full(N_EXEMPLARS, -np.inf))
    return rows[rows >= 0]


@kernel
def _keep_nearest_rows(
    positions: Floats, labels: Ints, label: int, center: Floats, gain: Floats, rows: Ints, scores: Floats
) -> None:
    for row in range(len(positions)):
        if labels[row] == label:
            keep_if_near(row, positions[row], center, gain, rows, scores)


@inline
def keep_if_near(
    row: int, position: Floats, center: Floats, gain: Floats, rows: Ints, scores: Floats
) -> None:
    """Offer a row to the list of the nearest. Its empty places have the row -1, and the score -inf."""
    square = 0.0
    for feature in range(len(gain)):
        gap = (position[feature] - center[feature]) * gain[feature]
        square += gap * gap
        if feature & 7 == 7 and -square < scores[-1]:
            break
    _keep_if_high(row, -min(square, 1e300), rows, scores)


@inline
def _keep_if_high(item: int, score: float, items: Ints, scores: Floats) -> None:
    """Insert into a short list that is in falling order. The earlier of equals stays ahead."""
    for place in range(len(items) if score > scores[-1] else 0):
        if score > scores[place]:
            for later in range(len(items) - 1, place, -1):
                items[later], scores[later] = items[later - 1], scores[later - 1]
            items[place] = item
            scores[place] = score
            return
