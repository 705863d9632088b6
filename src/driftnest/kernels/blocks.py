"""Distance scans from many points to many. Four points share each load, with the results of `scan`."""

from typing import Any

from driftnest.kernels import lanes
from driftnest.kernels.arrays import Floats, Ints, Singles
from driftnest.kernels.jit import inline, routine
from driftnest.kernels.lanes import WIDTH
from driftnest.kernels.scan import EMPTY, fill_squares, first_least, nearest_allowed, tile_count


@inline
def _add_feature(sums: Any, column: Any, points: Singles, row: int, feature: int) -> Any:
    return (
        lanes.add_squared_gap(sums[0], column, lanes.splat(points[row, feature])),
        lanes.add_squared_gap(sums[1], column, lanes.splat(points[row + 1, feature])),
        lanes.add_squared_gap(sums[2], column, lanes.splat(points[row + 2, feature])),
        lanes.add_squared_gap(sums[3], column, lanes.splat(points[row + 3, feature])),
    )


@inline
def _four_squares(tiles: Singles, tile: int, points: Singles, row: int) -> Any:
    n_features, zero = points.shape[1], lanes.splat(0.0)
    start = tile * n_features * WIDTH
    even = odd = zero, zero, zero, zero
    for pair in range(n_features >> 1):
        offset = start + 2 * pair * WIDTH
        even = _add_feature(even, lanes.load(tiles, offset), points, row, 2 * pair)
        odd = _add_feature(odd, lanes.load(tiles, offset + WIDTH), points, row, 2 * pair + 1)
    if n_features & 1:
        last = n_features - 1
        even = _add_feature(even, lanes.load(tiles, start + last * WIDTH), points, row, last)
    return (
        lanes.add(even[0], odd[0]),
        lanes.add(even[1], odd[1]),
        lanes.add(even[2], odd[2]),
        lanes.add(even[3], odd[3]),
    )


@inline
def _keep_least(best: Any, squares: Any, here: Any) -> Any:
    least, slots = best
    return lanes.where_less(squares, least, squares, least), lanes.where_less(squares, least, here, slots)


@routine
def nearest_to_each(
    tiles: Singles, n_slots: int, bars: Singles, points: Singles, n_points: int, slots: Ints, squares: Floats
) -> None:
    """Do `nearest_allowed` for each of the first points."""
    for block in range(n_points >> 2):
        row, here = 4 * block, lanes.counting()
        first = second = third = fourth = lanes.splat(2 * EMPTY), lanes.splat(0.0)
        for tile in range(tile_count(n_slots)):
            found, bar = _four_squares(tiles, tile, points, row), lanes.load(bars, tile * WIDTH)
            first = _keep_least(first, lanes.add(found[0], bar), here)
            second = _keep_least(second, lanes.add(found[1], bar), here)
            third = _keep_least(third, lanes.add(found[2], bar), here)
            fourth = _keep_least(fourth, lanes.add(found[3], bar), here)
            here = lanes.add(here, lanes.splat(WIDTH))
        slots[row], squares[row] = first_least(*first)
        slots[row + 1], squares[row + 1] = first_least(*second)
        slots[row + 2], squares[row + 2] = first_least(*third)
        slots[row + 3], squares[row + 3] = first_least(*fourth)
    for row in range(n_points & ~3, n_points):
        slots[row], squares[row] = nearest_allowed(tiles, n_slots, points[row], bars)


@routine
def fill_four_rows(tiles: Singles, points: Singles, row: int, squares: Singles) -> None:
    """Do `fill_squares` for up to four points from a row on, each into its own row of ``squares``."""
    if row + 4 > len(points):
        for single in range(row, len(points)):
            fill_squares(tiles, len(tiles) * WIDTH, points[single], squares[single])
        return
    width = squares.shape[1]
    for tile in range(len(tiles)):
        found, place = _four_squares(tiles, tile, points, row), row * width + tile * WIDTH
        lanes.store(squares, place, found[0])
        lanes.store(squares, place + width, found[1])
        lanes.store(squares, place + 2 * width, found[2])
        lanes.store(squares, place + 3 * width, found[3])
