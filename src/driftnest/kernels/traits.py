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
    rows = np.empty(N_EXEMPLARS, np.int64)
    keep_nearest_rows(positions, labels, label, center, gain, 0, rows, np.empty(N_EXEMPLARS))
    return rows[rows >= 0]


@kernel
def keep_nearest_rows(
    positions: Floats,
    labels: Ints,
    label: int,
    center: Floats,
    gain: Floats,
    first_row: int,
    rows: Ints,
    scores: Floats,
) -> None:
    """If there are too few, the last of ``rows`` become -1."""
    for place in range(len(rows)):
        rows[place] = -1
        scores[place] = -np.inf
    for row in range(len(positions)):
        if labels[row] == label:
            square = 0.0
            for feature in range(len(gain)):
                gap = (positions[row, feature] - center[feature]) * gain[feature]
                square += gap * gap
                if feature & 7 == 7 and -square < scores[-1]:
                    break
            _keep_if_high(first_row + row, -min(square, 1e300), rows, scores)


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
