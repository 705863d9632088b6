"""Tell from the rows whether their order means anything."""

import numpy as np

from driftnest.kernels.arrays import Floats, Singles
from driftnest.kernels.jit import kernel
from driftnest.kernels.scan import squared_distance

DEPENDENT = 0.12  # A score above this shows that rows depend on those before them.
ORDER_MEMORY = 30_000  # Rows.
_FAR_LAG = 100
_NEAR_LAG = 12


def measure_order(points: Singles) -> Floats:
    """Compare how far each row is from a recent row, and from one long before. This is a sign test.

    Return the wins less the losses of the previous row, the same for a row a dozen back, and the number
    of rows that were no tie. Independent rows give 0, even if their source changes now and then.
    """
    tally = np.zeros(3)
    _measure_order(points, min(_FAR_LAG, len(points) // 4), tally)
    return tally


def with_order_of(tally: Floats, points: Singles) -> Floats:
    """Return a tally that has faded, and has taken in these rows."""
    added = measure_order(points)
    return tally * ORDER_MEMORY / (ORDER_MEMORY + added[2]) + added


def order_scores(tally: Floats) -> tuple[float, float]:
    """Return the two scores, from 0 to 1. One that chance could explain is 0."""
    previous, near, n_rows = tally.tolist()
    least = 4 * n_rows**0.5
    return (previous / n_rows if previous > least > 0 else 0.0), (near / n_rows if near > least > 0 else 0.0)


@kernel
def _measure_order(points: Singles, far_lag: int, tally: Floats) -> None:
    for row in range(far_lag * 3 // 2, len(points) if far_lag >= 4 else 0):
        # The lags vary, so that no period of the stream can match them.
        far = squared_distance(points[row], points[row - far_lag // 2 - row * 37 % far_lag])
        previous = squared_distance(points[row], points[row - 1])
        near = squared_distance(points[row], points[row - min(_NEAR_LAG - 2 + row % 5, far_lag // 2)])
        tally[0] += np.sign(far - previous)
        tally[1] += np.sign(far - near)
        tally[2] += far != previous
