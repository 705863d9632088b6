"""How the places of clusters follow a new window, and a new scale."""

import numpy as np

from driftnest.kernels.arrays import Floats, Ints, Records, copy_rows, zeros
from driftnest.kernels.jit import builder, count, routine
from driftnest.tracking.summary import Summary
from driftnest.tracking.track_table import (
    ANYONE,
    CURRENT,
    INCOMING,
    TrackTable,
    copy_place,
    drop_places,
    find,
    places_of,
)

_RESCALING = 1.1


@routine
def add_incoming(track_table: TrackTable, summary: Summary) -> None:
    state = track_table.state[0]
    for node in range(len(summary.labels)):
        if summary.labels[node] >= 0:
            place = track_table.places[state.n_places]
            place.owner = summary.labels[node]
            place.role = INCOMING
            place.reach = summary.reach[node]
            place.weight = summary.weights[node]
            copy_rows(summary.means, node, track_table.positions, state.n_places, 1)
            state.n_places += 1


@routine
def keep_places(track_table: TrackTable, groups: Records, incoming: Ints, nearest_ids: Ints) -> None:
    """Keep absent clusters where they last lay, so that they can take their place back."""
    for index in range(len(incoming)):
        nearest_ids[index] = nearest_ids[index] if _is_absent(track_table, nearest_ids[index]) else -1
        groups[track_table.places[incoming[index]].owner].has_own_place |= nearest_ids[index] < 0
    for place in range(track_table.state[0].n_places):
        if track_table.places[place].role & CURRENT and _is_absent(
            track_table, track_table.places[place].owner
        ):
            copy_place(track_table, place, count(INCOMING))
    drop_places(track_table, count(CURRENT), count(ANYONE))
    for index in range(len(incoming)):
        own = track_table.places[incoming[index]]
        own.role = 0 if nearest_ids[index] >= 0 and groups[own.owner].has_own_place else INCOMING
        own.owner = groups[own.owner].id
    for place in range(track_table.state[0].n_places):
        if track_table.places[place].role == INCOMING:
            track_table.places[place].role = CURRENT


@routine
def _is_absent(track_table: TrackTable, cluster: int) -> bool:
    slot = find(track_table, cluster)
    return slot >= 0 and track_table.entries[slot].is_track != 0 and track_table.entries[slot].group < 0


@builder
def follow_scale(track_table: TrackTable, space: Floats) -> None:
    """Stretch each owner's reach as much as a new scale stretches its cluster."""
    if track_table.state[0].n_entries and not _has_moved(track_table.space, space):
        return
    is_done = zeros(np.int64, track_table.state[0].n_places)
    for place in range(len(is_done)):
        if not is_done[place]:
            own = places_of(track_table, track_table.places[place].role, track_table.places[place].owner)
            _stretch(track_table, own, space, is_done)
    copy_rows(space, 0, track_table.space, 0, 2)


@routine
def _has_moved(old: Floats, new: Floats) -> bool:
    n_moved = count(0)
    for feature in range(old.shape[1]):
        n_moved += (new[1, feature] > _RESCALING * old[1, feature]) | (
            old[1, feature] > _RESCALING * new[1, feature]
        )
    return n_moved > 0


@routine
def _stretch(track_table: TrackTable, places: Ints, space: Floats, is_done: Ints) -> None:
    before = after = 0.0
    for feature in range(space.shape[1]):
        mean = square = 0.0
        for index in range(len(places)):
            gap = track_table.positions[places[index], feature] - track_table.positions[places[0], feature]
            mean = mean + gap / len(places)
            square = square + gap * gap / len(places)
        gain = track_table.space[1, feature]
        share = min(np.sqrt(max(square - mean * mean, 0.0)) * gain, 1e50) ** 2 + 1e-100
        before = before + share
        after = after + share * min(space[1, feature] / gain, 1e50) ** 2
    for index in range(len(places)):
        place = track_table.places[places[index]]
        is_done[places[index]] = 1
        place.reach = min(place.reach, 1e100) * np.sqrt(after / before)
