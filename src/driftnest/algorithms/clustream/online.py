"""CluStream's online step (Aggarwal and others 2003): a fixed number of timed micro-clusters."""

import math
from typing import Annotated, NamedTuple

import numpy as np

from driftnest.kernels.arrays import Floats, Ints, Records, Singles
from driftnest.kernels.jit import count, inline, kernel, routine
from driftnest.kernels.moments import blend, blend_groups
from driftnest.kernels.scan import (
    BARRED,
    clear_slot,
    fill_squares,
    least_square,
    nearest,
    new_tiles,
    project,
    write_slot,
)
from driftnest.storage.declare import Unsaved, saved
from driftnest.storage.kinds import Array, Table, real
from driftnest.storage.values import COUNT, MOMENTS, WEIGHT

# Times are in horizons, counted from the last row of the previous window.
SLOT = Table(
    weight=WEIGHT,  # Of its rows, without fading.
    square=real(0, math.inf),  # The squared radius, scaled.
    time=real(),  # The mean time of its rows.
    time_variance=real(0, math.inf),  # The variance of those times.
    last_time=real(),  # Of its latest row.
    gap=real(-1),  # The squared distance to the nearest other micro-cluster, or -1 after a move.
    n_rows=COUNT,  # The rows that it has absorbed.
)


@saved
class TimedSet(NamedTuple):
    """The slots in use come first."""

    slots: Annotated[Records, Array(SLOT, "n")]
    means: Annotated[Floats, MOMENTS["means"]]
    variances: Annotated[Floats, MOMENTS["variances"]]
    centers: Unsaved[Singles]
    tiles: Unsaved[Singles]
    squares: Unsaved[Singles]


def new_timed_set(capacity: int, n_features: int) -> TimedSet:
    tiles = new_tiles(capacity, n_features)
    shape = (capacity, n_features)
    squares = np.zeros(len(tiles) * tiles.shape[2], np.float32)
    return TimedSet(
        slots=np.zeros(capacity, SLOT.dtype),
        means=np.zeros(shape),
        variances=np.zeros(shape),
        centers=np.zeros(shape, np.float32),
        tiles=tiles,
        squares=squares,
    )


@kernel
def learn_rows(
    micro: TimedSet,
    n_used: int,
    origin: Floats,
    gain: Floats,
    boundary_factor: float,
    rows: Floats,
    points: Singles,
    times: Floats,
    weights: Floats,
    n_distances: Ints,
) -> int:
    """Learn rows, and return the number of slots in use."""
    for slot in range(len(micro.slots)):
        if slot < n_used:
            _update_center(micro, slot, origin, gain)
        else:
            clear_slot(micro.tiles, slot)
    for index in range(len(rows)):
        time = times[index]
        weight = weights[index]
        if weight == 0:
            continue
        slot, square = nearest(micro.tiles, n_used, points[index])
        n_distances[0] += n_used
        if slot >= 0 and square <= _squared_boundary(micro, slot, n_used, boundary_factor, n_distances):
            entry = micro.slots[slot]
            share = weight / (entry.weight + weight)
            blend(micro.means[slot], micro.variances[slot], rows[index], share)
            _add_times(entry, time, 0.0, share)
            entry.weight += weight
            entry.n_rows += 1
            entry.last_time = time
        else:
            if n_used < len(micro.slots):
                slot = n_used
            else:
                slot = _free_a_slot(micro, time, origin, gain, n_distances)
            n_used = max(n_used, slot + 1)
            entry = micro.slots[slot]
            entry.weight = weight
            entry.n_rows = 1
            entry.time = time
            entry.time_variance = 0.0
            entry.last_time = time
            for feature in range(rows.shape[1]):
                micro.means[slot, feature] = rows[index, feature]
                micro.variances[slot, feature] = 0.0
        _update_center(micro, slot, origin, gain)
    return n_used


@inline
def _squared_boundary(micro: TimedSet, slot: int, n_used: int, factor: float, n_distances: Ints) -> float:
    """Square the maximum boundary: a multiple of the radius, or for one row, the gap to its neighbor."""
    if micro.slots[slot].n_rows > 1:
        return factor * factor * micro.slots[slot].square
    if n_used < len(micro.slots):  # While slots are free, the row gets a new micro-cluster.
        return 0.0
    return _nearest_other(micro, slot, n_distances)[1]


@routine
def _nearest_other(micro: TimedSet, slot: int, n_distances: Ints) -> tuple[int, float]:
    fill_squares(micro.tiles, len(micro.slots), micro.centers[slot], micro.squares)
    micro.squares[slot] = BARRED
    n_distances[0] += len(micro.slots) - 1
    other, square = least_square(micro.squares, len(micro.slots))
    micro.slots[slot].gap = square
    return other, square


@inline
def relevance_stamp(entry: Records) -> float:
    """Estimate when the latest rows came: the end of an even spread with this mean and variance."""
    return min(entry.time + np.sqrt(3 * entry.time_variance), entry.last_time)


@routine
def _free_a_slot(micro: TimedSet, now: float, origin: Floats, gain: Floats, n_distances: Ints) -> int:
    """Drop the stalest micro-cluster if it is past the horizon, or else merge the closest pair."""
    slots = micro.slots
    stalest = -1
    oldest = now - 1
    for slot in range(len(slots)):
        if slots[slot].time < oldest and relevance_stamp(slots[slot]) < oldest:
            stalest = slot
            oldest = relevance_stamp(slots[slot])
    if stalest >= 0:
        return stalest
    kept, freed = _closest_pair(micro, n_distances)
    share = slots[freed].weight / (slots[kept].weight + slots[freed].weight)
    blend_groups(micro.means[kept], micro.variances[kept], micro.means[freed], micro.variances[freed], share)
    _add_times(slots[kept], slots[freed].time, slots[freed].time_variance, share)
    slots[kept].weight += slots[freed].weight
    slots[kept].n_rows += slots[freed].n_rows
    slots[kept].last_time = max(slots[kept].last_time, slots[freed].last_time)
    _update_center(micro, kept, origin, gain)
    return freed


@inline
def _closest_pair(micro: TimedSet, n_distances: Ints) -> tuple[int, int]:
    """Find the pair without comparing all of them.

    Of any two, the one measured later has a gap no larger than their distance. So the least gap is a
    lower bound, and it is the answer if measuring again confirms it.
    """
    slots = micro.slots
    for slot in range(len(slots)):
        if slots[slot].gap < 0:
            _nearest_other(micro, slot, n_distances)
    while True:
        first = count(0)
        bound = np.inf
        for slot in range(len(slots)):
            if slots[slot].gap < bound:
                first = slot
                bound = slots[slot].gap
        second, square = _nearest_other(micro, first, n_distances)
        if square <= bound:
            return min(first, second), max(first, second)


@inline
def _add_times(entry: Records, time: float, variance: float, share: float) -> None:
    gap = time - entry.time
    entry.time += share * gap
    entry.time_variance = (1 - share) * (entry.time_variance + share * gap * gap) + share * variance


@routine
def _update_center(micro: TimedSet, slot: int, origin: Floats, gain: Floats) -> None:
    square = 0.0
    for feature in range(len(gain)):
        square += micro.variances[slot, feature] * gain[feature] * gain[feature]
    micro.slots[slot].square = square
    micro.slots[slot].gap = -1.0
    project(micro.means[slot], origin, gain, micro.centers[slot])
    write_slot(micro.tiles, slot, micro.centers[slot])
