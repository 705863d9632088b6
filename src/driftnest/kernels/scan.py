"""Distance scans from one point to many.

The many are stored as *tiles*: a float32 array of shape ``(n_tiles, n_features, 16)``, so that one
vector instruction handles one feature of sixteen slots. An empty slot lies very far away.
"""

from typing import Any

import numpy as np

from driftnest.kernels import lanes
from driftnest.kernels.arrays import Floats, Singles
from driftnest.kernels.jit import inline, kernel
from driftnest.kernels.lanes import WIDTH

# Points are clamped to LIMIT, so that squared distances fit float32 and stay below EMPTY.
LIMIT = 1e15
FAR = 1e19
EMPTY = 1e37
BARRED = 1e38


def new_tiles(capacity: int, n_features: int) -> Singles:
    """Return tiles with at least this many slots, all empty."""
    tiles = np.zeros((tile_count(capacity), n_features, WIDTH), np.float32)
    tiles[:, 0] = FAR
    return tiles


def raw_tiles(capacity: int, n_features: int) -> Singles:
    """Return tiles that `append_slot` will fill."""
    return np.empty((tile_count(capacity), n_features, WIDTH), np.float32)


@inline
def tile_count(n_slots: int) -> int:
    return (n_slots + WIDTH - 1) >> 4


@inline
def clear_slot(tiles: Singles, slot: int) -> None:
    tiles[slot >> 4, 0, slot & 15] = FAR


@inline
def write_slot(tiles: Singles, slot: int, point: Singles) -> None:
    for feature in range(len(point)):
        tiles[slot >> 4, feature, slot & 15] = point[feature]


@inline
def append_slot(tiles: Singles, slot: int, point: Singles) -> None:
    """Write the next slot of tiles that are filled in order, emptying each tile on entry."""
    if slot & 15 == 0:
        for feature in range(len(point)):
            lanes.store(
                tiles, ((slot >> 4) * len(point) + feature) * WIDTH, lanes.splat(0.0 if feature else FAR)
            )
    write_slot(tiles, slot, point)


@inline
def project(row: Floats, origin: Floats, gain: Floats, point: Singles) -> None:
    """Center and scale a row in float64, and only then round it to float32."""
    for feature in range(len(row)):
        value = (row[feature] - origin[feature]) * gain[feature]
        value = value if value < LIMIT else LIMIT
        point[feature] = value if value > -LIMIT else -LIMIT


def project_rows(rows: Floats, origin: Floats, gain: Floats) -> Singles:
    points = np.empty(rows.shape, np.float32)
    _project_rows(rows, origin, gain, points)
    return points


@kernel
def _project_rows(rows: Floats, origin: Floats, gain: Floats, points: Singles) -> None:
    for index in range(len(rows)):
        project(rows[index], origin, gain, points[index])


@inline
def tile_squares(tiles: Singles, tile: int, point: Singles) -> Any:
    """Return the squared distances from a point to the sixteen slots of one tile."""
    n_features = len(point)
    start = tile * n_features * WIDTH
    # Two sums, so that each addition need not wait for the one before.
    even = odd = lanes.splat(0.0)
    for pair in range(n_features >> 1):
        offset = start + 2 * pair * WIDTH
        even = lanes.add_squared_gap(even, lanes.load(tiles, offset), lanes.splat(point[2 * pair]))
        odd = lanes.add_squared_gap(odd, lanes.load(tiles, offset + WIDTH), lanes.splat(point[2 * pair + 1]))
    if n_features & 1:
        last = n_features - 1
        even = lanes.add_squared_gap(even, lanes.load(tiles, start + last * WIDTH), lanes.splat(point[last]))
    return lanes.add(even, odd)


@inline
def fill_squares(tiles: Singles, n_slots: int, point: Singles, squares: Singles) -> None:
    """Write the squared distance to every slot. ``squares`` must hold whole tiles."""
    for tile in range(tile_count(n_slots)):
        lanes.store(squares, tile * WIDTH, tile_squares(tiles, tile, point))


@inline
def first_least(least: Any, slots: Any) -> tuple[int, float]:
    square = lanes.smallest(least)
    slot = lanes.smallest(lanes.where_less(lanes.splat(square), least, lanes.splat(FAR), slots))
    return (int(slot) if square < EMPTY else -1), square


@inline
def nearest(tiles: Singles, n_slots: int, point: Singles) -> tuple[int, float]:
    """Return the first nearest slot and its squared distance. The slot is -1 if all are empty."""
    least = lanes.splat(2 * EMPTY)
    slots = lanes.splat(0.0)
    here = lanes.counting()
    for tile in range(tile_count(n_slots)):
        squares = tile_squares(tiles, tile, point)
        slots = lanes.where_less(squares, least, here, slots)
        least = lanes.where_less(squares, least, squares, least)
        here = lanes.add(here, lanes.splat(WIDTH))
    return first_least(least, slots)


@inline
def nearest_allowed(tiles: Singles, n_slots: int, point: Singles, bars: Singles) -> tuple[int, float]:
    """Like `nearest`, among the slots whose bar is 0. The others have BARRED."""
    least = lanes.splat(2 * EMPTY)
    slots = lanes.splat(0.0)
    here = lanes.counting()
    for tile in range(tile_count(n_slots)):
        squares = lanes.add(tile_squares(tiles, tile, point), lanes.load(bars, tile * WIDTH))
        slots = lanes.where_less(squares, least, here, slots)
        least = lanes.where_less(squares, least, squares, least)
        here = lanes.add(here, lanes.splat(WIDTH))
    return first_least(least, slots)


@inline
def least_allowed(squares: Singles, n_slots: int, bars: Singles) -> tuple[int, float]:
    """Like `nearest_allowed`, over the output of `fill_squares`."""
    least = lanes.splat(2 * EMPTY)
    slots = lanes.splat(0.0)
    here = lanes.counting()
    for tile in range(tile_count(n_slots)):
        values = lanes.add(lanes.load(squares, tile * WIDTH), lanes.load(bars, tile * WIDTH))
        slots = lanes.where_less(values, least, here, slots)
        least = lanes.where_less(values, least, values, least)
        here = lanes.add(here, lanes.splat(WIDTH))
    return first_least(least, slots)


@inline
def least_square(squares: Singles, n_slots: int) -> tuple[int, float]:
    """Like `nearest`, over the output of `fill_squares`."""
    least = lanes.splat(EMPTY)
    for tile in range(tile_count(n_slots)):
        values = lanes.load(squares, tile * WIDTH)
        least = lanes.where_less(values, least, values, least)
    square = lanes.smallest(least)
    for tile in range(tile_count(n_slots)):
        found = lanes.mask_at_most(lanes.load(squares, tile * WIDTH), square)
        if found:
            return tile * WIDTH + lanes.first_lane(found), square
    return -1, square


@inline
def distance_sum(tiles: Singles, first_tile: int, n_slots: int, point: Singles) -> float:
    """Return the summed distance to the ``n_slots`` slots that start at a tile."""
    zero = total = lanes.splat(0.0)
    for tile in range(tile_count(n_slots)):
        squares = tile_squares(tiles, first_tile + tile, point)
        used = lanes.splat(n_slots - tile * WIDTH)
        total = lanes.add(total, lanes.sqrt(lanes.where_less(lanes.counting(), used, squares, zero)))
    return lanes.total(total)


@inline
def squared_distance(left: Singles, right: Singles) -> float:
    """Return the squared distance between two contiguous points."""
    if len(left) < WIDTH:
        square = np.float32(0.0)
        for feature in range(len(left)):
            gap = left[feature] - right[feature]
            square += gap * gap
        return square  # type: ignore[return-value]
    zero = lanes.splat(0.0)
    last = len(left) - WIDTH
    sums = lanes.add_squared_gap(zero, lanes.load(left, last), lanes.load(right, last))
    sums = lanes.where_less(lanes.counting(), lanes.splat(-last & 15), zero, sums)  # The loop covers these.
    for offset in range(0, last, WIDTH):
        sums = lanes.add_squared_gap(sums, lanes.load(left, offset), lanes.load(right, offset))
    return lanes.total(sums)
