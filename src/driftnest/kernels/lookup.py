"""Label rows by their nearest micro-cluster."""

from typing import NamedTuple

import numpy as np

from driftnest.kernels.arrays import Flags, Floats, Ints, Singles
from driftnest.kernels.jit import inline, kernel
from driftnest.kernels.scan import append_slot, nearest, project, raw_tiles, squared_distance


class Lookup(NamedTuple):
    """The micro-clusters that belong to a cluster, ready to scan."""

    origin: Floats
    gain: Floats
    tiles: Singles
    reach: Floats  # How far from its center a micro-cluster claims rows.
    labels: Ints


def build_lookup(centers: Floats, reach: Floats, labels: Ints, origin: Floats, gain: Floats) -> Lookup:
    """Return the lookup over the micro-clusters whose label is not -1."""
    kept = labels >= 0
    tiles = raw_tiles(int(np.count_nonzero(kept)), len(gain))
    _pack(centers, kept, origin, gain, tiles, np.empty(len(gain), np.float32))
    return Lookup(origin, gain, tiles, reach[kept], labels[kept])


@kernel
def _pack(centers: Floats, kept: Flags, origin: Floats, gain: Floats, tiles: Singles, point: Singles) -> None:
    slot = 0
    for index in range(len(centers)):
        if kept[index]:
            project(centers[index], origin, gain, point)
            append_slot(tiles, slot, point)
            slot += 1


def near_each_other(
    rows: Floats, others: Floats, known: Floats, origin: Floats, gain: Floats, share: float
) -> Flags:
    """Tell which of the others lie within a share of each row's distance from the nearest known place."""
    is_near = np.empty((len(rows), len(others)), bool)
    points = np.empty((len(others) + 1, len(gain)), np.float32)
    _near_each_other(rows, others, known, origin, gain, share, raw_tiles(*known.shape), points, is_near)
    return is_near


@kernel
def _near_each_other(
    rows: Floats,
    others: Floats,
    known: Floats,
    origin: Floats,
    gain: Floats,
    share: float,
    tiles: Singles,
    points: Singles,
    is_near: Flags,
) -> None:
    own = points[len(others)]
    for slot in range(len(known)):
        project(known[slot], origin, gain, own)
        append_slot(tiles, slot, own)
    for other in range(len(others)):
        project(others[other], origin, gain, points[other])
    for row in range(len(rows)):
        project(rows[row], origin, gain, own)
        limit = share * share * nearest(tiles, len(known), own)[1]
        for other in range(len(others)):
            is_near[row, other] = squared_distance(own, points[other]) <= limit


@inline
def strangeness(square: float, reach: float) -> float:
    """Map a squared distance to [0, 1], so that the edge of a micro-cluster's reach is 0.5."""
    return square / (square + reach * reach) if square > 0 else 0.0


def look_up(lookup: Lookup, rows: Floats, labels: Ints, scores: Floats) -> None:
    """Write each row's label (-1 if out of reach) and outlier score."""
    _look_up(*lookup, rows, labels, scores, np.empty(rows.shape[1], np.float32))


@kernel
def _look_up(
    origin: Floats,
    gain: Floats,
    tiles: Singles,
    reach: Floats,
    owners: Ints,
    rows: Floats,
    labels: Ints,
    scores: Floats,
    point: Singles,
) -> None:
    for index in range(len(rows)):
        project(rows[index], origin, gain, point)
        slot, square = nearest(tiles, len(owners), point)
        score = strangeness(square, reach[slot]) if slot >= 0 else 1.0
        labels[index] = owners[slot] if score <= 0.5 else -1
        scores[index] = score
