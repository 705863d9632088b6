"""Arrivals and departures. An id shows at once, but a change is confirmed only when it has held."""

import numpy as np

from driftnest.kernels.arrays import Floats, Ints, Records, copy_rows, empty, zeros
from driftnest.kernels.jit import builder, count, routine
from driftnest.kernels.sorting import sorted_order
from driftnest.tracking.flows import MOST_GROWTH, Targets, find_flows
from driftnest.tracking.retirement import bury, end_track, forget, recognize
from driftnest.tracking.track_table import (
    BIRTH,
    CURRENT,
    DEATH,
    MERGE,
    NO_CHANGE,
    NO_DESTINATION,
    RETURN,
    SPLIT,
    THRIVING,
    TrackTable,
    change_roles,
    copy_footprint,
    find,
    footprints_of,
    slot_for,
)

UNANNOUNCED = 0.008  # At most this share of the stream's rows have ids that no event names.
SILENTLY = 2  # As `is_due`: the track ends with no event.
_STARVING = 0.25  # A cluster starves below this part of its usual share of the rows.
_USUAL_MEMORY = 0.95
_RETURN_ROWS = 20  # A dead id that takes this many rows has returned, however briefly.


@routine
def continue_tracks(track_table: TrackTable, groups: Records, centers: Floats, times: Floats) -> int:
    """Move each track that has a group. Return how many groups have no track."""
    n_unmatched = count(0)
    for index in range(len(groups)):
        group = groups[index]
        if group.id < 0:
            parent = find(track_table, group.source)
            if parent < 0 or not track_table.entries[parent].is_track or _is_arriving(track_table, parent):
                group.source = -1
            n_unmatched += 1
            continue
        slot = find(track_table, group.id)
        share = group.n_rows / len(times)
        track = track_table.entries[slot]
        is_starving = share < _STARVING * track.usual_share
        if is_starving and not track.is_starving:
            change_roles(track_table, slot, count(CURRENT), count(THRIVING), count(0))
        elif track.is_starving and not is_starving:
            change_roles(track_table, slot, count(THRIVING), count(0), count(THRIVING))
        track.is_fed = share > 0
        track.is_starving = is_starving
        track.usual_share = max(share, _USUAL_MEMORY * track.usual_share)
        track.previous_time = track.time
        track.time = times[-1]
        track.weight = group.weight
        if track.change >= DEATH:
            track.change = NO_CHANGE
        copy_rows(track_table.centers[slot], 0, track_table.centers[slot], 1, 1)
        copy_rows(centers, index, track_table.centers[slot], 0, 1)
    return n_unmatched


@builder
def admit(
    track_table: TrackTable, groups: Records, centers: Floats, space: Floats, first_row: int, times: Floats
) -> None:
    """Give an id to each group that continues no cluster: a split, a return or a birth."""
    if track_table.state[0].n_dead:
        for attempt in range(2):
            recognize(track_table, groups, space, attempt > 0)
    _start_tracks(track_table, groups, centers, first_row, times, zeros(track_table.entries.dtype, 1))


@routine
def _start_tracks(
    track_table: TrackTable, groups: Records, centers: Floats, first_row: int, times: Floats, blank: Records
) -> None:
    state = track_table.state[0]
    for index in range(len(groups)):
        group = groups[index]
        if group.id >= 0:
            continue
        if group.is_recognized:  # The algorithm's claim overrules a revival by position.
            group.revived = group.claimed if find(track_table, group.claimed) >= 0 else -1
        if group.revived >= 0:
            group.id = group.revived
        elif group.claimed >= 0:
            group.id = group.claimed
        else:
            group.id = state.next_id
        state.next_id += group.id == state.next_id
        slot = slot_for(track_table, group.id)
        if find(track_table, group.id) < 0:
            copy_rows(track_table.entries, slot, track_table.entries, slot + 1, state.n_entries - slot)
            copy_rows(track_table.centers, slot, track_table.centers, slot + 1, state.n_entries - slot)
            copy_rows(blank, 0, track_table.entries, slot, 1)
            state.n_entries += 1
        end_track(track_table, slot)
        track = track_table.entries[slot]
        is_revived = group.revived >= 0
        is_back = is_revived and track.is_announced != 0
        track.id = group.id
        track.group = index
        track.weight = group.weight
        track.is_track = 1
        track.is_fed = 1
        track.has_profile = 0
        track.usual_share = 0.0
        if is_back:
            track.change = RETURN
        else:
            track.change = SPLIT if group.source >= 0 else BIRTH
        track.other = group.source
        track.n_held = 0
        track.change_row = first_row + group.first_row
        track.change_time = times[group.first_row]
        track.birth_time = track.retired_birth_time if is_revived else track.change_time
        track.time = times[-1]
        track.previous_time = times[-1]
        track.n_rows = track.retired_rows if is_revived else 0
        if not is_back:
            state.n_unannounced -= track.n_rows
        for line in range(2):
            copy_rows(centers, index, track_table.centers[slot], line, 1)


@builder
def note_absence(
    track_table: TrackTable, slot: int, groups: Records, new: Targets, row: int, time: float
) -> None:
    """Retire an absent track that is tentative. For any other, open a death or a merge, or keep it open."""
    track = track_table.entries[slot]
    if _is_arriving(track_table, slot):
        bury(track_table, slot)
        return
    if track.destination == NO_DESTINATION and track.is_fed:
        ahead = footprints_of(track_table, slot, count(CURRENT))
        n_footprints = track_table.state[0].n_footprints
        _move_ahead(track_table, slot, ahead)
        flows = find_flows(track_table, ahead, new, MOST_GROWTH)[1]
        track_table.state[0].n_footprints = n_footprints
        for index in range(len(flows) - 1, -1, -1):
            if flows[index].weight > track.weight / 2:
                track.destination = flows[index].target
    if track.change == NO_CHANGE:
        track.change_row = row
        track.change_time = time
        track.n_held = 0
    # If a neighbor takes in the remains of a starved cluster, that is still a death.
    track.other = groups[track.destination].id if track.is_fed and track.destination >= 0 else -1
    track.change = MERGE if track.other >= 0 else DEATH


@routine
def _move_ahead(track_table: TrackTable, slot: int, indices: Ints) -> None:
    """Point ``indices`` to copies of a track's footprints that have moved on by its last step.

    A fast cluster has left its footprints by the time that it merges.
    """
    for index in range(len(indices)):
        indices[index] = copy_footprint(track_table, indices[index], count(0))
        for feature in range(track_table.positions.shape[1]):
            track_table.positions[indices[index], feature] += (
                track_table.centers[slot, 0, feature] - track_table.centers[slot, 1, feature]
            )


@builder
def announce(track_table: TrackTable, step: int, log: Records) -> None:
    """Confirm the open changes of the tracks that are due."""
    slot = _confirm_until_a_death(track_table, count(0), step, log)
    while slot >= 0:
        bury(track_table, slot)
        slot = _confirm_until_a_death(track_table, slot + 1, step, log)


@routine
def _confirm_until_a_death(track_table: TrackTable, start: int, step: int, log: Records) -> int:
    state = track_table.state[0]
    for slot in range(start, state.n_entries):
        track = track_table.entries[slot]
        if not track.is_due:
            continue
        if track.is_due == SILENTLY:
            track.is_due = 0
            return slot
        kind = track.change
        other = find(track_table, track.other)
        track.is_due = 0
        if kind == SPLIT and (
            other < 0 or not track_table.entries[other].is_track or track_table.entries[other].change >= DEATH
        ):
            kind = BIRTH
        if kind == MERGE and _is_arriving(track_table, other) and not track_table.entries[other].is_due:
            continue  # No event may name an id before its birth.
        change = log[state.n_changes]
        state.n_changes = state.n_changes + 1
        change.step = step
        change.kind = kind
        change.cluster = track.id
        change.other = track.other
        change.row = track.change_row
        change.time = track.change_time
        track.change = NO_CHANGE
        track.n_rows = 0
        track.is_pending = 0
        track.has_profile = 0
        forget(track_table, slot)
        if kind == DEATH:
            return slot
        if kind == MERGE:
            end_track(track_table, slot)
    return -1


@routine
def age_changes(track_table: TrackTable, n_rows: int) -> None:
    for slot in range(track_table.state[0].n_entries):
        track = track_table.entries[slot]
        if track.change:
            track.n_held += n_rows
            track.is_due = track.n_held >= track_table.state[0].patience


@routine
def raise_pending(track_table: TrackTable) -> None:
    for slot in range(track_table.state[0].n_entries):
        track_table.entries[slot].is_due = track_table.entries[slot].is_pending


@builder
def mark_pending(track_table: TrackTable, n_rows: int) -> None:
    """Choose the open arrivals that get an event even if they do not last. The smallest need none."""
    pending = empty(np.float64, track_table.state[0].n_entries, 2)
    pending = pending[: _list_pending(track_table, pending)]
    order = sorted_order(pending)
    spare = track_table.state[0].unannounced * n_rows - track_table.state[0].n_unannounced
    for index in range(len(order)):
        track = track_table.entries[int(pending[order[index], 1])]
        if track.change == RETURN:
            track.is_pending = track.n_rows >= _RETURN_ROWS
        else:
            spare -= track.n_rows
            track.is_pending = spare < 0


@routine
def _list_pending(track_table: TrackTable, pending: Floats) -> int:
    n_pending = count(0)
    for slot in range(len(pending)):
        track = track_table.entries[slot]
        if track.is_track and track.n_rows and not track.is_pending:
            pending[n_pending, 0] = track.n_rows
            pending[n_pending, 1] = slot
            n_pending += 1
    return n_pending


@routine
def _is_arriving(track_table: TrackTable, slot: int) -> bool:
    return NO_CHANGE < track_table.entries[slot].change <= RETURN
