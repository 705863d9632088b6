"""How finely the rows can be resolved.

Where features take few distinct values, every value is a peak of density, and every step a valley.
Such rows are blurred by a share of the variance that lies in their ties.
"""

import numpy as np

from driftnest.algorithms.autostream.rules import Rules
from driftnest.kernels.arrays import Floats, Ints, Singles
from driftnest.kernels.jit import kernel
from driftnest.kernels.random import RandomState, uniform
from driftnest.kernels.ranges import are_few_points
from driftnest.kernels.scan import squared_distance

_SAMPLE_ROWS = 128
_COARSEST_LATTICE = 0.12
_CONTINUOUS = 0.005  # A feature with a lower chance of a tie needs no blur.
# On a line, a micro-cluster's neighbors lie within a fine lattice's blur, which then shows false valleys.
# So dither alone smooths such a lattice.
_CONTINUOUS_ON_A_LINE = 0.07
_MOST_FLAGS = 4.0
_MOST_REPEATS = 16


def find_blur(points: Singles, is_dithered: bool, rules: Rules) -> float:
    """Return the variance to add along any direction."""
    columns = points[:: max(1, len(points) // _SAMPLE_ROWS) | 1].T.copy()
    columns.sort()
    sums = np.zeros(6)
    _sum_ties(columns, _CONTINUOUS_ON_A_LINE if is_dithered and len(columns) == 1 else _CONTINUOUS, sums)
    total, tied, categorical, lattice, squared_lattice, widest = sums.tolist()
    if not tied or are_few_points(points):
        return rules.extra_blur * total
    # A few flags add up, since one alone must still part two clusters. Lattices are averaged.
    blur = (
        rules.category_blur * min(categorical, _MOST_FLAGS * widest)
        + rules.lattice_blur * squared_lattice / lattice
    )
    # A blur has no direction, so it must vanish if continuous features carry much of the variance.
    return blur * (tied / total) ** 4 + rules.extra_blur * total


@kernel
def _sum_ties(columns: Singles, continuous: float, sums: Floats) -> None:
    n_rows = columns.shape[1]
    trim = n_rows // 60  # So that a spike cannot set the variance.
    for values in columns:
        mean = 0.0
        scatter = 0.0
        run = 0
        longest = 0
        n_pairs = 0
        for row in range(n_rows):
            run = run + 1 if row and values[row] == values[row - 1] else 1
            longest = max(longest, run)
            n_pairs += 2 * (run - 1)
            gap = np.float64(values[min(max(row, trim), n_rows - 1 - trim)]) - values[n_rows // 2]
            mean += gap
            scatter += gap * gap
        variance = max(scatter / n_rows - (mean / n_rows) ** 2, 0.0)
        # The commonest value is left out: a feature that is mostly 0 need not be discrete.
        n_others = n_rows - longest
        tie_chance = (n_pairs - longest * (longest - 1)) / max(n_others * (n_others - 1), 1)
        sums[0] += variance
        if tie_chance > continuous:
            lattice = variance * min(tie_chance, _COARSEST_LATTICE)
            sums[1] += variance
            sums[2] += variance * tie_chance**2
            sums[5] = max(sums[5], variance * tie_chance**2)
            sums[3] += lattice
            sums[4] += lattice * lattice


def dithered(rows: Floats, quantization: Floats, random: RandomState) -> Floats:
    """Add triangular noise of one step to each rounded value, so that no step is a valley or a cliff."""
    rows = rows.copy()
    _dither(rows, quantization, random)
    return rows


@kernel
def _dither(rows: Floats, quantization: Floats, random: RandomState) -> None:
    for row in range(len(rows)):
        steps = quantization[min(row, len(quantization) - 1)]
        for feature in range(len(steps)):
            if steps[feature]:
                rows[row, feature] += steps[feature] * (uniform(random) - uniform(random))


def usual_repeats(points: Singles) -> float:
    """Return how often a row usually comes in a run, as when a sensor is read faster than it measures."""
    return _usual_repeats(points, np.zeros(_MOST_REPEATS + 1, np.int64))


@kernel
def _usual_repeats(points: Singles, n_runs: Ints) -> float:
    run = 1
    total = 0
    for row in range(1, len(points)):
        if squared_distance(points[row], points[row - 1]):
            n_runs[min(run, _MOST_REPEATS)] += 1
            run = 0
            total = total + 1
        run += 1
    if total < _MOST_REPEATS:
        return 1.0
    n_shorter = 0
    for length in range(1, len(n_runs)):
        n_shorter += n_runs[length]
        if 2 * n_shorter >= total:
            return float(length)
    return 1.0
