"""How the weight of one set of micro-clusters falls on another, for matching clusters over time."""

import numpy as np

from driftnest.kernels.arrays import Floats, Ints, Singles
from driftnest.kernels.blocks import nearest_to_each
from driftnest.kernels.jit import count, kernel
from driftnest.kernels.scan import append_slot, project


@kernel
def find_flows(
    centers: Floats,
    reach: Floats,
    owners: Ints,
    weights: Floats,
    other_centers: Floats,
    other_reach: Floats,
    other_owners: Ints,
    room: Floats,
    origin: Floats,
    gain: Floats,
    tiles: Singles,
    bars: Singles,
    points: Singles,
    squares: Floats,
    table: Ints,
    targets: Ints,
    flows: Floats,
) -> int:
    """Send each owned micro-cluster to the owner of the nearest other one, if either reaches the other.

    Write that owner (or -1) to ``targets``, and a row (owner, target, weight) to ``flows`` for each
    distinct pair. Return the number of pairs. ``room`` is the most weight that each other one takes.
    ``bars`` and ``table`` are zeros, and the table is longer than both sets together.
    """
    n_slots, n_pairs = count(0), 0
    places = len(table) - len(other_owners)  # A hash table of pairs, then the index behind each slot.
    for other in range(len(other_owners)):
        if other_owners[other] >= 0:
            project(other_centers[other], origin, gain, points[-1])
            append_slot(tiles, n_slots, points[-1])
            table[places + n_slots] = other
            n_slots += 1
    for index in range(len(owners)):
        project(centers[index], origin, gain, points[index])
    nearest_to_each(tiles, n_slots, bars, points, len(owners), targets, squares)
    for index in range(len(owners)):
        owner, slot, targets[index] = owners[index], targets[index], -1
        if owner < 0 or n_slots == 0:
            continue
        other = table[places + slot]
        if np.sqrt(squares[index]) > max(reach[index], other_reach[other]):
            continue
        target = targets[index] = other_owners[other]
        place = (owner * 40503 + target * 2654435761) % places
        while table[place] and (flows[table[place] - 1, 0] != owner or flows[table[place] - 1, 1] != target):
            place = (place + 1) % places
        if not table[place]:
            flows[n_pairs, 0], flows[n_pairs, 1], flows[n_pairs, 2] = owner, target, 0.0
            n_pairs += 1
            table[place] = n_pairs
        weight = min(weights[index], room[other])
        room[other] -= weight
        flows[table[place] - 1, 2] += weight
    return n_pairs
