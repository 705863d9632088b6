"""Sorting for compiled code. Numba's own takes seconds to compile."""

import numpy as np

from driftnest.kernels.arrays import Floats, Ints, empty
from driftnest.kernels.jit import builder, count, inline, routine


@builder
def sorted_order(keys: Floats) -> Ints:
    """Return the order of the rows, by their first column, then their second, and so on. It is stable."""
    orders = empty(np.int64, 2, len(keys))
    return orders[_merge_sort(keys, orders)]


@routine
def _merge_sort(keys: Floats, orders: Ints) -> int:
    """Merge runs from one row of ``orders`` to the other, and return the row that holds the result."""
    n_keys = len(keys)
    width = count(1)
    side = count(0)
    for place in range(n_keys):
        orders[0, place] = place
    while width < n_keys:
        for start in range(0, n_keys, 2 * width):
            middle = min(start + width, n_keys)
            stop = min(start + 2 * width, n_keys)
            left = start
            right = middle
            for place in range(start, stop):
                takes_right = left == middle
                if left < middle and right < stop:
                    one = orders[side, left]
                    other = orders[side, right]
                    column = count(0)
                    while column + 1 < keys.shape[1] and keys[one, column] == keys[other, column]:
                        column += 1
                    takes_right = keys[other, column] < keys[one, column]
                orders[1 - side, place] = orders[side, right if takes_right else left]
                left = left + 1 - takes_right
                right = right + takes_right
        width = 2 * width
        side = 1 - side
    return side


@inline
def insert_in_order(ordered: Floats, n_values: int, value: float) -> None:
    index = n_values
    while index > 0 and ordered[index - 1] > value:
        ordered[index] = ordered[index - 1]
        index -= 1
    ordered[index] = value
