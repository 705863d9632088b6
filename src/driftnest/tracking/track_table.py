"""All that the tracker knows, as flat arrays: a row for each id, and a row for each place of a cluster."""

from typing import NamedTuple

import numpy as np

from driftnest.kernels.arrays import Floats, Ints, Records, copy_rows, empty, record_type
from driftnest.kernels.jit import builder, count, routine

KINDS = "none", "birth", "split", "return", "death", "merge"
NO_CHANGE, BIRTH, SPLIT, RETURN, DEATH, MERGE = range(6)  # Arrivals come before departures.
# The roles of a place, as bits. Thriving is where a cluster lay before it began to starve: its remains
# spread into the noise, so they are not buried. Incoming places are owned by groups, and the rest by ids.
CURRENT = 1
THRIVING = 2
DEAD = 4
INCOMING = 8
ANYONE = -1


# `n_unannounced` counts the rows of tentative tracks, which may be the share `unannounced` of all.
STATE = record_type(
    "next_id n_unannounced n_entries n_places n_dead most_dead n_changes", "patience unannounced"
)
# An id that is on trial for a return is both a live track and a retired one.
ENTRY = record_type(
    "id is_track is_retired"
    " is_fed is_starving"  # Whether its last window gave it a row, and whether it has thriving places.
    " change other change_row n_held"  # An open change, its parent or absorber, its start, and its length.
    " n_rows is_pending has_profile"  # Rows while its arrival is open, and whether they need an event.
    " is_announced retired_rows"  # A retired track that is not announced was tentative, with so many rows.
    " group destination claimant is_remembered is_protected is_due",  # These last for one window.
    "birth_time weight time previous_time usual_share change_time retired_birth_time claim",
)
PLACE = record_type("owner role", "reach weight")
# A confirmed change. Those of one step have been confirmed together.
CHANGE = record_type("step kind cluster other row", "time")
# A cluster of one window. `source` held most of its place, and the labeler may know its `own` or `early` id.
GROUP = record_type(
    "window id n_rows first_row source own early revived has_own_place is_wanted",
    "weight birth_time time elapsed",
)
NO_DESTINATION = -2


class TrackTable(NamedTuple):
    state: Records
    entries: Records  # In order of id.
    centers: Floats  # For each entry: the latest, and the one before.
    places: Records  # Among the dead, the longest dead come first.
    positions: Floats
    space: Floats  # The origin and the gain in which the places' reach is given.


@builder
def tidied(track_table: TrackTable, n_more_entries: int, n_more_places: int) -> TrackTable:
    """Return a copy without what has been dropped, and with room for more."""
    n_entries, n_places = _count_kept(track_table)
    n_entries = n_entries + n_more_entries
    n_places = n_places + n_more_places
    width = track_table.space.shape[1]
    copy = TrackTable(
        empty(STATE, 1),
        empty(ENTRY, n_entries),
        empty(np.float64, n_entries, 2, width),
        empty(PLACE, n_places),
        empty(np.float64, n_places, width),
        empty(np.float64, 2, width),
    )
    _copy_kept(track_table, copy)
    return copy


@routine
def _count_kept(track_table: TrackTable) -> tuple[int, int]:
    n_entries = n_places = count(0)
    for slot in range(track_table.state[0].n_entries):
        n_entries += track_table.entries[slot].is_track | track_table.entries[slot].is_retired
    for place in range(track_table.state[0].n_places):
        n_places += track_table.places[place].role != 0
    return n_entries, n_places


@routine
def _copy_kept(track_table: TrackTable, copy: TrackTable) -> None:
    copy_rows(track_table.state, 0, copy.state, 0, 1)
    copy_rows(track_table.space, 0, copy.space, 0, 2)
    state = copy.state[0]
    state.n_entries = state.n_places = 0
    for slot in range(track_table.state[0].n_entries):
        if track_table.entries[slot].is_track | track_table.entries[slot].is_retired:
            copy_rows(track_table.entries, slot, copy.entries, state.n_entries, 1)
            copy_rows(track_table.centers, slot, copy.centers, state.n_entries, 1)
            state.n_entries += 1
    for place in range(track_table.state[0].n_places):
        if track_table.places[place].role:
            copy_rows(track_table.places, place, copy.places, state.n_places, 1)
            copy_rows(track_table.positions, place, copy.positions, state.n_places, 1)
            state.n_places += 1


@routine
def slot_for(track_table: TrackTable, cluster: int) -> int:
    """Return where an id is, or would be."""
    low = count(0)
    high = track_table.state[0].n_entries
    while low < high:
        middle = (low + high) >> 1
        if track_table.entries[middle].id < cluster:
            low = middle + 1
        else:
            high = middle
    return low


@routine
def find(track_table: TrackTable, cluster: int) -> int:
    """Return the slot of an id, or -1."""
    slot = slot_for(track_table, cluster)
    return slot if slot < track_table.state[0].n_entries and track_table.entries[slot].id == cluster else -1


@routine
def copy_place(track_table: TrackTable, source: int, role: int) -> int:
    place = track_table.state[0].n_places
    copy_rows(track_table.places, source, track_table.places, place, 1)
    copy_rows(track_table.positions, source, track_table.positions, place, 1)
    track_table.places[place].role = role
    track_table.state[0].n_places = place + 1
    return place


@routine
def drop_places(track_table: TrackTable, role: int, owner: int) -> None:
    for index in range(track_table.state[0].n_places):
        place = track_table.places[index]
        if place.role & role and (place.owner == owner) | (owner == ANYONE):
            place.role &= ~role
            track_table.state[0].n_dead -= role == DEAD


@builder
def places_of(track_table: TrackTable, role: int, owner: int) -> Ints:
    chosen = empty(np.int64, track_table.state[0].n_places)
    return chosen[: _choose(track_table.places, role, owner, chosen)]


@routine
def _choose(places: Records, role: int, owner: int, chosen: Ints) -> int:
    n_chosen = count(0)
    for index in range(len(chosen)):
        if places[index].role & role and (places[index].owner == owner) | (owner == ANYONE):
            chosen[n_chosen] = index
            n_chosen += 1
    return n_chosen
