"""How the footprints of clusters follow a new window, and a new scale."""

import numpy as np

from driftnest.kernels.arrays import Floats, Ints, Records, copy_rows, zeros
from driftnest.kernels.jit import builder, count, routine
from driftnest.tracking.summary import Summary
from driftnest.tracking.track_table import (
    CURRENT,
    INCOMING,
    TrackTable,
    copy_footprint,
    find,
    footprints_of,
)

_RESCALING = 1.1  # A gain must change by this factor before the footprints follow it.


@routine
def add_incoming(track_table: TrackTable, summary: Summary) -> None:
    state = track_table.state[0]
    for node in range(len(summary.labels)):
        if summary.labels[node] >= 0:
            footprint = track_table.footprints[state.n_footprints]
            footprint.owner = summary.labels[node]
            footprint.role = INCOMING
            footprint.reach = summary.reach[node]
            footprint.weight = summary.weights[node]
            copy_rows(summary.means, node, track_table.positions, state.n_footprints, 1)
            state.n_footprints += 1


@routine
def keep_footprints(track_table: TrackTable, groups: Records, incoming: Ints, nearest_ids: Ints) -> None:
    """Make the incoming footprints the current ones. Absent tracks keep theirs, so that they can resume.

    An incoming footprint that lies on an absent track is dropped, unless its group has no other kind.
    """
    footprints = track_table.footprints
    for index in range(len(incoming)):
        if not _is_absent(track_table, nearest_ids[index]):
            nearest_ids[index] = -1
            groups[footprints[incoming[index]].owner].has_free_footprint = 1
    for index in range(track_table.state[0].n_footprints):
        if footprints[index].role & CURRENT and _is_absent(track_table, footprints[index].owner):
            copy_footprint(track_table, index, count(INCOMING))
        footprints[index].role &= ~CURRENT
    for index in range(len(incoming)):
        footprint = footprints[incoming[index]]
        group = groups[footprint.owner]
        footprint.role = 0 if nearest_ids[index] >= 0 and group.has_free_footprint else INCOMING
        footprint.owner = group.id
    for index in range(track_table.state[0].n_footprints):
        if footprints[index].role == INCOMING:
            footprints[index].role = CURRENT


@routine
def _is_absent(track_table: TrackTable, cluster: int) -> bool:
    slot = find(track_table, cluster)
    return slot >= 0 and track_table.entries[slot].is_track != 0 and track_table.entries[slot].group < 0


@builder
def follow_scale(track_table: TrackTable, space: Floats) -> None:
    """Stretch each owner's reach as much as a new scale stretches its cluster."""
    if track_table.state[0].n_entries and not _has_moved(track_table.space, space):
        return
    is_done = zeros(np.int64, track_table.state[0].n_footprints)
    for index in range(len(is_done)):
        if not is_done[index]:
            footprint = track_table.footprints[index]
            slot = find(track_table, footprint.owner)
            _stretch(track_table, footprints_of(track_table, slot, footprint.role), space, is_done)
    copy_rows(space, 0, track_table.space, 0, 2)


@routine
def _has_moved(old: Floats, new: Floats) -> bool:
    n_moved = count(0)
    for feature in range(old.shape[1]):
        n_moved += new[1, feature] > _RESCALING * old[1, feature]
        n_moved += old[1, feature] > _RESCALING * new[1, feature]
    return n_moved > 0


@routine
def _stretch(track_table: TrackTable, indices: Ints, space: Floats, is_done: Ints) -> None:
    before = 0.0
    after = 0.0
    for feature in range(space.shape[1]):
        mean = 0.0
        square = 0.0
        for index in range(len(indices)):
            gap = track_table.positions[indices[index], feature] - track_table.positions[indices[0], feature]
            mean = mean + gap / len(indices)
            square = square + gap * gap / len(indices)
        gain = track_table.space[1, feature]
        share = min(np.sqrt(max(square - mean * mean, 0.0)) * gain, 1e50) ** 2 + 1e-100
        before = before + share
        after = after + share * min(space[1, feature] / gain, 1e50) ** 2
    for index in range(len(indices)):
        footprint = track_table.footprints[indices[index]]
        is_done[indices[index]] = 1
        footprint.reach = min(footprint.reach, 1e100) * np.sqrt(after / before)
