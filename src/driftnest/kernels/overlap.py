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
    other_weights: Floats,
    most_growth: float,
    origin: Floats,
    gain: Floats,
    tiles: Singles,
    bars: Singles,
    points: Singles,
    spare: Floats,
    table: Ints,
    targets: Ints,
    pairs: Ints,
    sent: Floats,
) -> int:
    """Send each owned micro-cluster to the owner of the nearest other one, if either reaches the other.

    Write that owner (or -1) to ``targets``, each distinct (owner, target) to a column of ``pairs``, and
    its weight to ``sent``. Return the number of pairs. Each other one takes at most ``most_growth`` times
    its own weight. ``bars`` are zeros, and the arrays from ``tiles`` to ``table`` are scratch.
    """
    n_slots, n_pairs, squares, room = count(0), 0, spare[0], spare[1]
    places = 2 * len(owners) + 1  # A hash table of pairs, then the index behind each slot.
    for place in range(places):
        table[place] = 0
    for other in range(len(other_owners)):
        room[other] = most_growth * other_weights[other] if most_growth < np.inf else np.inf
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
        while table[place] and (pairs[0, table[place] - 1] != owner or pairs[1, table[place] - 1] != target):
            place = (place + 1) % places
        if not table[place]:
            pairs[0, n_pairs], pairs[1, n_pairs], sent[n_pairs] = owner, target, 0.0
            n_pairs += 1
            table[place] = n_pairs
        weight = min(weights[index], room[other])
        room[other] -= weight
        sent[table[place] - 1] += weight
    return n_pairs
