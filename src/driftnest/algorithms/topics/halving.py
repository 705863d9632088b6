"""Cut a group of texts in two along its main direction of difference, and refine the cut as 2-means does."""

import numpy as np

from driftnest.kernels.arrays import Flags, Floats, Ints
from driftnest.kernels.jit import count, kernel, reduction, routine

_POWER_ROUNDS = 20
_REFINING_ROUNDS = 3


def halves(similarities: Floats, members: Ints) -> tuple[Flags, Floats]:
    """Return each member's side, and the summed similarities within and between the sides. True is first."""
    size = len(members)
    sides = np.empty((2, size))
    pairs = np.empty((2, 2))
    _halve(
        similarities,
        members,
        np.empty((size, size)),
        np.empty((size, size)),
        np.empty((2, size)),
        sides,
        pairs,
    )
    return sides[0] > 0, pairs


@kernel
def _halve(
    similarities: Floats,
    members: Ints,
    block: Floats,
    centered: Floats,
    pulls: Floats,
    sides: Floats,
    pairs: Floats,
) -> None:
    size = len(members)
    for row in range(size):
        for column in range(size):
            block[row, column] = similarities[members[row], members[column]]
        block[row, row] = 0.0
    direction = pulls[0]
    _find_direction(centered, _center(block, pulls[1], centered), direction, pulls[1])
    for row in range(size):
        sides[0, row] = direction[row] > 0
        sides[1, row] = 1 - sides[0, row]
    _pull(block, sides, pulls, pairs)
    for _ in range(_REFINING_ROUNDS):
        n_first = _dot(sides[0], sides[0])
        if n_first == 0 or n_first == size:
            break
        first_length = np.sqrt(max(pairs[0, 0], 0.0) + n_first)
        second_length = np.sqrt(max(pairs[1, 1], 0.0) + size - n_first)
        for row in range(size):
            sides[0, row] = pulls[0, row] / first_length > pulls[1, row] / second_length
            sides[1, row] = 1 - sides[0, row]
        _pull(block, sides, pulls, pairs)


@routine
def _center(block: Floats, means: Floats, centered: Floats) -> int:
    """Take the means of rows and columns off. Return the row that is then longest."""
    size = len(block)
    for row in range(size):
        means[row] = _sum(block[row]) / size
    mean = _sum(means) / size
    longest = count(0)
    most = -1.0
    for row in range(size):
        for column in range(size):
            centered[row, column] = block[row, column] - means[column] - means[row] + mean
        square = _dot(centered[row], centered[row])
        if square > most:
            longest = row
            most = square
    return longest


@routine
def _find_direction(centered: Floats, start: int, direction: Floats, scratch: Floats) -> None:
    """Power iteration, from one of the rows."""
    for row in range(len(centered)):
        direction[row] = centered[start, row]
    for _ in range(_POWER_ROUNDS):
        for row in range(len(centered)):
            scratch[row] = _dot(centered[row], direction) + direction[row]
        length = np.sqrt(_dot(scratch, scratch)) + 1e-300
        for row in range(len(centered)):
            direction[row] = scratch[row] / length


@routine
def _pull(block: Floats, sides: Floats, pulls: Floats, pairs: Floats) -> None:
    """Sum each text's similarities with each side, and then each side's."""
    for side in range(2):
        for row in range(len(block)):
            pulls[side, row] = _dot(block[row], sides[side])
        for other in range(2):
            pairs[side, other] = _dot(pulls[side], sides[other])


@reduction
def _dot(one: Floats, other: Floats) -> float:
    total = 0.0
    for index in range(len(one)):
        total += one[index] * other[index]
    return total


@reduction
def _sum(values: Floats) -> float:
    total = 0.0
    for index in range(len(values)):
        total += values[index]
    return total
