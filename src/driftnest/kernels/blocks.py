"""Distance scans from many points to many. Four points share each load."""

from typing import Any

import numpy as np

from driftnest.kernels import lanes
from driftnest.kernels.arrays import Floats, Ints, Singles
from driftnest.kernels.jit import count, inline, kernel, routine
from driftnest.kernels.lanes import WIDTH
from driftnest.kernels.scan import EMPTY, append_slot, first_least, raw_tiles, tile_count


@inline
def _four_rows(row: int, n_rows: int) -> Any:
    """The last row stands in for any beyond it, so a point's result never depends on its block."""
    return row, min(row + 1, n_rows - 1), min(row + 2, n_rows - 1), min(row + 3, n_rows - 1)


@routine
def list_varying(tiles: Singles, n_slots: int, features: Ints) -> int:
    """List first the features on which the slots differ, and return their number. The others follow.

    Codes of rare categories are mostly the same throughout, and need no scan. The first marks empty slots.
    """
    width = tiles.shape[1]
    n_varying = count(0)
    zero = lanes.splat(0.0)
    for feature in range(width):
        varies = feature == 0 or n_slots == 0
        for tile in range(0 if varies else tile_count(n_slots)):
            column = lanes.load(tiles, (tile * width + feature) * WIDTH)
            is_same = lanes.mask_at_most(
                lanes.add_squared_gap(zero, column, lanes.splat(tiles[0, feature, 0])), 0.0
            )
            if lanes.first_lane(~is_same) < min(n_slots - tile * WIDTH, WIDTH):
                varies = True
                break
        features[n_varying if varies else width - 1 - (feature - n_varying)] = feature
        n_varying += varies
    return n_varying


@inline
def _four_squares(
    tiles: Singles, tile: int, points: Singles, rows: Any, features: Ints, n_varying: int, start: Any
) -> Any:
    width = points.shape[1]
    first = second = third = fourth = start
    for place in range(n_varying):
        feature = features[place]
        column = lanes.load(tiles, (tile * width + feature) * WIDTH)
        first = lanes.add_squared_gap(first, column, lanes.spread(points, rows[0] * width + feature))
        second = lanes.add_squared_gap(second, column, lanes.spread(points, rows[1] * width + feature))
        third = lanes.add_squared_gap(third, column, lanes.spread(points, rows[2] * width + feature))
        fourth = lanes.add_squared_gap(fourth, column, lanes.spread(points, rows[3] * width + feature))
    return first, second, third, fourth


@inline
def _keep_least(best: Any, squares: Any, here: Any) -> Any:
    least, slots = best
    return lanes.where_less(squares, least, squares, least), lanes.where_less(squares, least, here, slots)


@routine
def nearest_to_each(
    tiles: Singles,
    n_slots: int,
    bars: Singles,
    points: Singles,
    n_points: int,
    features: Ints,
    slots: Ints,
    squares: Floats,
) -> None:
    """Do `nearest_allowed` for each of the first points. ``features`` is scratch."""
    n_varying = list_varying(tiles, n_slots, features)
    if n_varying == 2:  # A known length lets the compiler unroll the scan, which counts most in a plane.
        _nearest_on(tiles, n_slots, bars, points, n_points, features, count(2), slots, squares)
    else:
        _nearest_on(tiles, n_slots, bars, points, n_points, features, n_varying, slots, squares)
    for row in range(n_points):
        for feature in features[n_varying:]:
            squares[row] += np.float64(points[row, feature] - tiles[0, feature, 0]) ** 2


@inline
def _nearest_on(
    tiles: Singles,
    n_slots: int,
    bars: Singles,
    points: Singles,
    n_points: int,
    features: Ints,
    n_varying: int,
    slots: Ints,
    squares: Floats,
) -> None:
    for row in range(0, n_points, 4):
        rows = _four_rows(row, n_points)
        here = lanes.counting()
        first = second = third = fourth = lanes.splat(2 * EMPTY), lanes.splat(0.0)
        for tile in range(tile_count(n_slots)):
            found = _four_squares(
                tiles, tile, points, rows, features, n_varying, lanes.load(bars, tile * WIDTH)
            )
            first = _keep_least(first, found[0], here)
            second = _keep_least(second, found[1], here)
            third = _keep_least(third, found[2], here)
            fourth = _keep_least(fourth, found[3], here)
            here = lanes.add(here, lanes.splat(WIDTH))
        slots[rows[0]], squares[rows[0]] = first_least(*first)
        slots[rows[1]], squares[rows[1]] = first_least(*second)
        slots[rows[2]], squares[rows[2]] = first_least(*third)
        slots[rows[3]], squares[rows[3]] = first_least(*fourth)


@routine
def fill_four_rows(tiles: Singles, points: Singles, row: int, varying: Ints, squares: Singles) -> None:
    """Do `fill_squares` for up to four points that the tiles hold, each into its row of ``squares``."""
    rows = _four_rows(row, len(points))
    width = squares.shape[1]
    for tile in range(len(tiles)):
        found = _four_squares(tiles, tile, points, rows, varying, len(varying), lanes.splat(0.0))
        lanes.store(squares, rows[0] * width + tile * WIDTH, found[0])
        lanes.store(squares, rows[1] * width + tile * WIDTH, found[1])
        lanes.store(squares, rows[2] * width + tile * WIDTH, found[2])
        lanes.store(squares, rows[3] * width + tile * WIDTH, found[3])


def pairwise_distances(points: Singles) -> Singles:
    """Return all distances. Rows are padded to whole tiles with very large values."""
    tiles = raw_tiles(*points.shape)
    distances = np.empty((len(points), len(tiles) * WIDTH), np.float32)
    _pairwise_distances(points, tiles, np.empty(points.shape[1], np.int64), distances)
    return distances


@kernel
def _pairwise_distances(points: Singles, tiles: Singles, features: Ints, distances: Singles) -> None:
    for index in range(len(points)):
        append_slot(tiles, index, points[index])
    varying = features[: list_varying(tiles, len(points), features)]
    for row in range(0, len(points), 4):
        fill_four_rows(tiles, points, row, varying, distances)
    for start in range(0, distances.size, WIDTH):
        lanes.store(distances, start, lanes.sqrt(lanes.load(distances, start)))
