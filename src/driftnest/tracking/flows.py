"""How the weight of one set of footprints falls on another, for matching clusters over time."""

from typing import NamedTuple

import numpy as np

from driftnest.kernels.arrays import Floats, Ints, Records, Singles, empty, record_type, zeros
from driftnest.kernels.blocks import nearest_to_each
from driftnest.kernels.jit import builder, count, routine
from driftnest.kernels.lanes import WIDTH
from driftnest.kernels.scan import append_slot, project, tile_count
from driftnest.tracking.track_table import TrackTable

# A footprint stands for at most this many times its weight. Without a limit, a burst beside one outlying
# micro-cluster would take the id of the whole cluster that the outlier belonged to.
MOST_GROWTH = 20.0
FLOW = record_type("owner target", "weight")


class Targets(NamedTuple):
    """Footprints that are ready to scan, in the space of this origin and gain."""

    indices: Ints
    tiles: Singles
    bars: Singles  # Zeros, since no target is barred.
    space: Floats


@builder
def as_targets(track_table: TrackTable, indices: Ints, space: Floats) -> Targets:
    width = space.shape[1]
    n_tiles = tile_count(len(indices))
    targets = Targets(
        indices, empty(np.float32, n_tiles, width, WIDTH), zeros(np.float32, n_tiles * WIDTH), space
    )
    _pack(track_table.positions, targets, empty(np.float32, width))
    return targets


@routine
def _pack(positions: Floats, targets: Targets, point: Singles) -> None:
    for slot in range(len(targets.indices)):
        project(positions[targets.indices[slot]], targets.space[0], targets.space[1], point)
        append_slot(targets.tiles, slot, point)


@builder
def nearest_targets(track_table: TrackTable, sources: Ints, targets: Targets) -> tuple[Ints, Floats]:
    """Return the nearest slot among the targets for each source, and its squared distance."""
    points = empty(np.float32, len(sources), targets.space.shape[1])
    slots = empty(np.int64, len(sources))
    squares = empty(np.float64, len(sources))
    _project(track_table.positions, sources, targets.space, points)
    nearest_to_each(
        targets.tiles,
        len(targets.indices),
        targets.bars,
        points,
        len(sources),
        empty(np.int64, points.shape[1]),
        slots,
        squares,
    )
    return slots, squares


@routine
def _project(positions: Floats, sources: Ints, space: Floats, points: Singles) -> None:
    for index in range(len(sources)):
        project(positions[sources[index]], space[0], space[1], points[index])


@builder
def find_flows(
    track_table: TrackTable, sources: Ints, targets: Targets, most_growth: float
) -> tuple[Ints, Records]:
    """Send each source to the owner of the nearest target, if either reaches the other.

    Return that owner (or -1) for each, and the weight that is sent between each pair of owners.
    """
    slots, squares = nearest_targets(track_table, sources, targets)
    flows = empty(FLOW, len(sources))
    hashed = zeros(np.int64, 2 * len(sources) + 1)
    room = empty(np.float64, len(targets.indices))
    n_flows = _send(
        track_table.footprints, sources, targets.indices, most_growth, slots, squares, room, hashed, flows
    )
    return slots, flows[:n_flows]


@routine
def _send(
    footprints: Records,
    sources: Ints,
    targets: Ints,
    most_growth: float,
    slots: Ints,
    squares: Floats,
    room: Floats,
    hashed: Ints,
    flows: Records,
) -> int:
    """Sum the flows, and replace each slot by its target's owner. Return the number of flows.

    ``hashed`` is a hash table from a pair of owners to the index of their flow, plus 1.
    """
    n_flows = count(0)
    for slot in slots:
        if slot >= 0:
            room[slot] = most_growth * footprints[targets[slot]].weight if most_growth < np.inf else np.inf
    for index in range(len(sources)):
        slot = slots[index]
        slots[index] = -1
        if slot < 0:
            continue
        source = footprints[sources[index]]
        target = footprints[targets[slot]]
        if np.sqrt(squares[index]) > max(source.reach, target.reach):
            continue
        slots[index] = target.owner
        cell = (source.owner * 40503 + target.owner * 2654435761) % len(hashed)
        while hashed[cell]:
            flow = flows[hashed[cell] - 1]
            if flow.owner == source.owner and flow.target == target.owner:
                break
            cell = (cell + 1) % len(hashed)
        if not hashed[cell]:
            flows[n_flows].weight = 0.0
            flows[n_flows].target = target.owner
            flows[n_flows].owner = source.owner
            n_flows += 1
            hashed[cell] = n_flows
        weight = min(source.weight, room[slot])
        room[slot] -= weight
        flows[hashed[cell] - 1].weight += weight
    return n_flows
