"""How finely the rows can be resolved.

Where features take few distinct values, every value is a peak of density, and every step a valley.
Such rows are blurred by a share of the variance that lies in their ties.
"""

import numpy as np

from driftnest.algorithms.autostream.rules import Rules
from driftnest.kernels.arrays import Floats, Singles
from driftnest.kernels.jit import kernel

_SAMPLE_ROWS = 128
_COARSEST_LATTICE = 0.12
_FEW_POINTS = 12
_CONTINUOUS = 0.005
_MOST_FLAGS = 4.0


def find_blur(points: Singles, rules: Rules) -> float:
    """Return the variance to add along any direction."""
    columns = points[:: max(1, len(points) // _SAMPLE_ROWS) | 1].T.copy()
    columns.sort()
    sums = np.zeros(6)
    _sum_ties(columns, sums)
    total, tied, categorical, lattice, squared_lattice, widest = sums.tolist()
    if not tied or _are_few_points(points):
        return rules.extra_blur * total
    # A few flags add up, since one alone must still part two clusters. Lattices are averaged.
    blur = (
        rules.category_blur * min(categorical, _MOST_FLAGS * widest)
        + rules.lattice_blur * squared_lattice / lattice
    )
    # A blur has no direction, so it must vanish if continuous features carry much of the variance.
    return blur * (tied / total) ** 4 + rules.extra_blur * total


def _are_few_points(points: Singles) -> bool:
    """Tell whether the rows repeat a few points. Those form no lattice, so each stands for itself."""
    seen: set[bytes] = set()
    for point in points[:: max(1, len(points) // _SAMPLE_ROWS) | 1]:
        seen.add(point.tobytes())
        if len(seen) > _FEW_POINTS:
            return False
    return len(points) >= 4 * len(seen)


@kernel
def _sum_ties(columns: Singles, sums: Floats) -> None:
    n_rows = columns.shape[1]
    trim = n_rows // 60  # So that a spike cannot set the variance.
    for values in columns:
        mean = scatter = 0.0
        run = longest = n_pairs = 0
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
        if tie_chance > _CONTINUOUS:
            lattice = variance * min(tie_chance, _COARSEST_LATTICE)
            sums[1] += variance
            sums[2] += variance * tie_chance**2
            sums[5] = max(sums[5], variance * tie_chance**2)
            sums[3] += lattice
            sums[4] += lattice * lattice
