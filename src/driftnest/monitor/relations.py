"""Each reading less what the others predict, by linear regression.

These are the regression-adjusted variables of Hawkins (1991), "Multivariate quality control based on
regression-adjusted variables". One inverse of the correlation matrix gives all the regressions.
"""

import numpy as np

from driftnest.kernels.arrays import Floats, Records
from driftnest.kernels.jit import elementwise, inline, routine
from driftnest.monitor.constants import HALF_LIFE_ROWS, OUTLIER, RIDGE, YOUNG_ROWS
from driftnest.monitor.lines import LEVEL, PEERS, RELATION, first_line
from driftnest.monitor.state import CENTER, GAIN, MEAN, SPREAD, Profiles, Work

_REFIT_ROWS = YOUNG_ROWS // 4
_MEMORY_ROWS = 4 * HALF_LIFE_ROWS


@inline
def predict(values: Floats, profiles: Profiles, profile: int, work: Work) -> None:
    moments = profiles.moments[profile]
    coefficients = profiles.coefficients[profile]
    n_readings = len(coefficients)
    expected = work.expected[first_line(RELATION, n_readings) :]
    residuals = work.residuals[first_line(RELATION, n_readings) :]
    centers = profiles.bars[profile, CENTER, 0, first_line(LEVEL, n_readings) :]
    gains = profiles.bars[profile, GAIN, 0, first_line(LEVEL, n_readings) :]
    _center(values, centers, gains, moments[MEAN], moments[SPREAD], work.centered)
    for reading in range(n_readings):
        expected[reading] = moments[MEAN, reading]
        residuals[reading] = 0.0
    if profiles.table[profile].n_related < YOUNG_ROWS:
        return
    _add_product(coefficients, work.centered, expected)
    for reading in range(n_readings):
        residuals[reading] = values[reading] - expected[reading]


@elementwise
def _center(
    values: Floats, centers: Floats, gains: Floats, means: Floats, spreads: Floats, centered: Floats
) -> None:
    """Outliers are cut, so that one glitch spoils no covariance. There is no limit while there is no bar."""
    for reading in range(len(values)):
        reach = OUTLIER / gains[reading]
        widest = OUTLIER**2 * spreads[reading]
        reach = widest if (widest > 0) & (widest < reach) else reach
        low = centers[reading] - reach
        high = centers[reading] + reach
        value = values[reading]
        value = low if value < low else value
        value = high if value > high else value
        centered[reading] = value - means[reading]


@elementwise
def _add_product(coefficients: Floats, centered: Floats, expected: Floats) -> None:
    """Two rows of coefficients at a time halve the passes over the sums."""
    n_readings = len(centered)
    for one in range(0, n_readings, 2):
        other = min(one + 1, n_readings - 1)
        ones = coefficients[one]
        others = coefficients[other]
        first = centered[one]
        second = centered[other] if other > one else 0.0
        for reading in range(n_readings):
            expected[reading] = expected[reading] + ones[reading] * first + others[reading] * second


@routine
def leave_out_claimed(
    values: Floats, profiles: Profiles, profile: int, claims: Records, has_peers: bool, work: Work
) -> None:
    """Put its prediction in place of each reading that is out, so that it upsets no other.

    It is still the reading that is learned. Predictions that are learned from themselves grow without bound.
    """
    n_readings = len(values)
    expected = work.expected[first_line(RELATION, n_readings) :]
    residuals = work.residuals[first_line(RELATION, n_readings) :]
    if profiles.table[profile].n_related < YOUNG_ROWS:
        return
    for other in range(n_readings):
        is_out = claims[first_line(LEVEL, n_readings) + other].is_held > 0
        if has_peers:
            is_out |= claims[first_line(PEERS, n_readings) + other].is_held > 0
        if not is_out:
            continue
        change = expected[other] - profiles.moments[profile, MEAN, other] - work.centered[other]
        for reading in range(n_readings):
            expected[reading] += profiles.coefficients[profile, other, reading] * change
    for reading in range(n_readings):
        residuals[reading] = values[reading] - expected[reading]


@inline
def learn(profiles: Profiles, profile: int, resolutions: Floats, work: Work) -> None:
    entry = profiles.table[profile]
    moments = profiles.moments[profile]
    covariances = profiles.covariances[profile]
    entry.n_related += 1
    share = 1 / min(entry.n_related, _MEMORY_ROWS)
    for reading in range(len(covariances)):
        moments[MEAN, reading] += share * work.centered[reading]
    _learn_covariances(work.centered, share, covariances)
    if entry.n_related >= YOUNG_ROWS and entry.n_related % _REFIT_ROWS == 0:
        _refit(covariances, resolutions, moments[SPREAD], profiles.coefficients[profile])


@elementwise
def _learn_covariances(centered: Floats, share: float, covariances: Floats) -> None:
    for reading in range(len(centered)):
        weight = share * centered[reading]
        lower = covariances[reading]
        for other in range(reading + 1):
            lower[other] = (1 - share) * (lower[other] + weight * centered[other])


@routine
def _refit(covariances: Floats, resolutions: Floats, spreads: Floats, coefficients: Floats) -> None:
    n_readings = len(spreads)
    for reading in range(n_readings):
        spreads[reading] = np.sqrt(covariances[reading, reading]) + resolutions[reading] / 4
        for other in range(reading):
            correlation = covariances[reading, other] / spreads[reading] / spreads[other]
            coefficients[reading, other] = correlation
            coefficients[other, reading] = correlation
        coefficients[reading, reading] = 1 + RIDGE
    _invert(coefficients)
    for reading in range(n_readings):
        factor = -spreads[reading] / coefficients[reading, reading]
        for other in range(n_readings):
            coefficients[other, reading] *= factor / spreads[other]
        coefficients[reading, reading] = 0.0


@inline
def _invert(matrix: Floats) -> None:
    """Gauss-Jordan elimination in place. A positive definite matrix needs no pivoting."""
    for pivot in range(len(matrix)):
        pivots = matrix[pivot]
        inverse = 1 / pivots[pivot]
        pivots[pivot] = 1.0
        for column in range(len(matrix)):
            pivots[column] *= inverse
        for row in range(len(matrix)):
            if row != pivot:
                entries = matrix[row]
                factor = entries[pivot]
                entries[pivot] = 0.0
                for column in range(len(matrix)):
                    entries[column] -= factor * pivots[column]
