"""All that the tracker knows, as flat arrays: a row for each id, and a row for each footprint."""

from typing import Annotated, Any, NamedTuple

import numpy as np

from driftnest.kernels.arrays import Floats, Ints, Records, copy_rows, empty
from driftnest.kernels.jit import builder, count, routine
from driftnest.storage.declare import rule_of, saved
from driftnest.storage.kinds import DIMENSIONS, Array, Table, integer, real, require
from driftnest.storage.values import AMOUNT, BIT, COUNT, ID, LABEL, PLACE, TIME, WEIGHT
from driftnest.tracking.summary import LENGTH

KINDS = "none", "birth", "split", "return", "death", "merge"
NO_CHANGE, BIRTH, SPLIT, RETURN, DEATH, MERGE = range(6)  # Arrivals come before departures.

# The roles of a footprint, as bits. One with no role has been dropped.
CURRENT = 1  # Where a live track lies.
THRIVING = 2  # Where a starving track last had its usual rows. Its current footprints spread into the noise.
DEAD = 4  # Where a retired track lay.
INCOMING = 8  # Where a group of the new window lies. Its owner is the group's number, and not an id.
NO_DESTINATION = -2  # Not yet known. A destination of -1 is known to be no group.

_ZERO = integer(0, 0)
_NO_GROUP = integer(-1, -1)

STATE = Table(
    next_id=ID,
    n_unannounced=integer(-(2**62)),  # The rows of tentative tracks that ended with no event.
    n_entries=COUNT,  # The entries in use. During a window, the arrays have room for more.
    n_footprints=COUNT,  # The footprints in use.
    n_dead=COUNT,  # The `DEAD` footprints.
    most_dead=COUNT,  # The bound on `n_dead`.
    n_changes=_ZERO,  # The changes that the run in hand has confirmed.
    patience=AMOUNT,  # The rows for which a change must hold.
    unannounced=real(0, 1),  # The bound on `n_unannounced`, as a share of the stream.
)
# An id whose return is not yet confirmed is both a live track and a retired one.
ENTRY = Table(
    id=ID,
    is_track=BIT,  # Whether it is a live track.
    is_fed=BIT,  # Whether its last window gave it a row.
    is_starving=BIT,  # Whether it gets far fewer rows than usual, and so has `THRIVING` footprints.
    usual_share=real(0, 1),  # A fading maximum of its share of a window's rows.
    weight=WEIGHT,
    birth_time=TIME,
    time=TIME,  # Of its latest center.
    previous_time=TIME,  # Of the center before.
    # The open change.
    change=integer(NO_CHANGE, MERGE),
    other=LABEL,  # The parent of a split, or the absorber in a merge.
    change_row=COUNT,  # Where it began.
    change_time=TIME,
    n_held=COUNT,  # The rows for which it has held.
    n_rows=COUNT,  # The rows that the track has labeled while its arrival is open.
    is_pending=BIT,  # Whether those are so many that the arrival gets an event, even if it does not last.
    has_profile=BIT,  # Whether a profile has been kept for that event.
    # The retired track.
    is_retired=BIT,
    is_announced=BIT,  # Whether it had an event. If not, it was tentative.
    retired_rows=COUNT,  # The rows that it labeled while tentative.
    retired_birth_time=TIME,
    # The rest lasts for one window, and is blank between windows.
    is_remembered=_ZERO,  # Whether the algorithm knows this id, so that only a group that claims it takes it.
    absorber=_NO_GROUP,  # The group that the algorithm has merged it into.
    is_protected=_ZERO,  # Whether it is named or muted, and so is never forgotten.
    group=_NO_GROUP,  # The group that continues it.
    destination=integer(NO_DESTINATION, NO_DESTINATION),  # The group that most of its weight went to.
    reviver=_NO_GROUP,  # The group that has the most weight on its footprints.
    reviver_weight=real(0, 0),
    is_due=_ZERO,  # Whether its open change is to be confirmed now.
    first_link=_ZERO,  # The index of its first footprint, plus 1.
)
FOOTPRINT = Table(
    owner=LABEL,
    role=integer(0, DEAD),
    reach=LENGTH,
    weight=WEIGHT,
    next_link=_ZERO,  # During a window, the index of its owner's next footprint, plus 1.
)

# A confirmed change.
CHANGE = np.dtype(
    [
        ("step", np.int64),  # The changes of one step have been confirmed together.
        ("kind", np.int64),
        ("cluster", np.int64),
        ("other", np.int64),
        ("row", np.int64),
        ("time", float),
    ]
)
# A cluster of one window.
GROUP = np.dtype(
    [
        ("window", np.int64),
        ("id", np.int64),  # -1 until it has one.
        ("n_rows", np.int64),
        ("first_row", np.int64),  # Counted from the window's start.
        ("source", np.int64),  # The id that most of its weight came from, or -1.
        ("claimed", np.int64),  # The id that the algorithm claims for it, or -1.
        ("is_recognized", np.int64),  # Whether that claim overrules the match by position.
        ("revived", np.int64),  # The retired id that it brings back, or -1.
        ("has_free_footprint", np.int64),  # Whether some of it lies apart from all absent tracks.
        ("is_wanted", np.int64),  # Whether an event needs its profile.
        ("weight", float),
        ("birth_time", float),
        ("time", float),
        ("elapsed", float),  # Since its track's previous center.
    ]
)


@saved
class TrackTable(NamedTuple):
    state: Annotated[Records, Array(STATE, 1)]
    # In order of id.
    entries: Annotated[Records, Array(ENTRY, "entries")]
    # For each entry, the latest center and the one before.
    centers: Annotated[Floats, Array(PLACE, "entries", 2, DIMENSIONS)]
    # The footprints. Among the dead, the longest dead come first.
    footprints: Annotated[Records, Array(FOOTPRINT, "footprints")]
    # The center of each footprint.
    positions: Annotated[Floats, Array(PLACE, "footprints", DIMENSIONS)]
    # The origin and the gain in which the footprints' reach is given.
    space: Annotated[Floats, Array(real(PLACE.low), 2, DIMENSIONS)]


@rule_of(TrackTable)
def _the_counts_fit_the_arrays(table: Any, settings: Any) -> None:
    state = table.state[0]
    require(state["n_entries"] == len(table.entries), "the tracks are miscounted")
    require(state["n_footprints"] == len(table.footprints), "the footprints are miscounted")
    require(state["n_dead"] == np.sum(table.footprints["role"] == DEAD), "the footprints are miscounted")
    origin, gain = table.space
    require((origin <= PLACE.high).all() and (gain > 0).all(), "the space is out of range")


@rule_of(TrackTable)
def _each_change_has_a_track(table: Any, settings: Any) -> None:
    entries = table.entries
    require((np.diff(entries["id"]) > 0).all(), "an id is astray")
    require((entries["is_track"] | entries["is_retired"]).all(), "an id has no track")
    ended = entries[entries["is_track"] == 0]
    for name in "change", "is_pending", "is_starving":
        require(not ended[name].any(), "a retired track is still changing")
    tracks = entries[entries["is_track"] > 0]
    announced = tracks[(tracks["change"] == NO_CHANGE) | (tracks["change"] >= DEATH)]
    for name in "n_rows", "is_pending":
        require(not announced[name].any(), "an announced cluster has a pending event")


@rule_of(TrackTable)
def _each_footprint_has_an_owner(table: Any, settings: Any) -> None:
    for role, flag in (CURRENT, "is_track"), (THRIVING, "is_starving"), (DEAD, "is_retired"):
        owners = table.footprints["owner"][table.footprints["role"] & role > 0]
        ids = table.entries["id"][table.entries[flag] > 0]
        require(set(owners.tolist()) <= set(ids.tolist()), "a footprint has no cluster")


@builder
def tidied(track_table: TrackTable, n_more_entries: int, n_more_footprints: int) -> TrackTable:
    """Return a copy without what has been dropped, and with room for more."""
    n_entries, n_footprints = _count_kept(track_table)
    n_entries = n_entries + n_more_entries
    n_footprints = n_footprints + n_more_footprints
    width = track_table.space.shape[1]
    copy = TrackTable(
        empty(track_table.state.dtype, 1),
        empty(track_table.entries.dtype, n_entries),
        empty(np.float64, n_entries, 2, width),
        empty(track_table.footprints.dtype, n_footprints),
        empty(np.float64, n_footprints, width),
        empty(np.float64, 2, width),
    )
    _copy_kept(track_table, copy)
    return copy


@routine
def _count_kept(track_table: TrackTable) -> tuple[int, int]:
    n_entries = count(0)
    n_footprints = count(0)
    for slot in range(track_table.state[0].n_entries):
        n_entries += track_table.entries[slot].is_track | track_table.entries[slot].is_retired
    for index in range(track_table.state[0].n_footprints):
        n_footprints += track_table.footprints[index].role != 0
    return n_entries, n_footprints


@routine
def _copy_kept(track_table: TrackTable, copy: TrackTable) -> None:
    copy_rows(track_table.state, 0, copy.state, 0, 1)
    copy_rows(track_table.space, 0, copy.space, 0, 2)
    state = copy.state[0]
    state.n_entries = 0
    state.n_footprints = 0
    for slot in range(track_table.state[0].n_entries):
        if track_table.entries[slot].is_track | track_table.entries[slot].is_retired:
            copy_rows(track_table.entries, slot, copy.entries, state.n_entries, 1)
            copy_rows(track_table.centers, slot, copy.centers, state.n_entries, 1)
            state.n_entries += 1
    for index in range(track_table.state[0].n_footprints):
        if track_table.footprints[index].role:
            copy_rows(track_table.footprints, index, copy.footprints, state.n_footprints, 1)
            copy_rows(track_table.positions, index, copy.positions, state.n_footprints, 1)
            state.n_footprints += 1


@routine
def end_window(track_table: TrackTable) -> None:
    """Blank the columns that last for one window."""
    for slot in range(track_table.state[0].n_entries):
        entry = track_table.entries[slot]
        entry.is_remembered = 0
        entry.absorber = -1
        entry.is_protected = 0
        entry.group = -1
        entry.destination = NO_DESTINATION
        entry.reviver = -1
        entry.reviver_weight = 0.0
        entry.first_link = 0
    for index in range(track_table.state[0].n_footprints):
        track_table.footprints[index].next_link = 0


@routine
def slot_for(track_table: TrackTable, cluster: int) -> int:
    """Return the slot that an id has, or would be inserted at."""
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
def copy_footprint(track_table: TrackTable, source: int, role: int) -> int:
    """Append a copy of a footprint with this role, and return its index."""
    index = track_table.state[0].n_footprints
    copy_rows(track_table.footprints, source, track_table.footprints, index, 1)
    copy_rows(track_table.positions, source, track_table.positions, index, 1)
    track_table.footprints[index].role = role
    track_table.state[0].n_footprints = index + 1
    return index


@routine
def link_footprints(track_table: TrackTable, start: int) -> None:
    """Put the footprints from ``start`` on at the front of their owners' lists, which last for one window."""
    slot = count(-1)
    for index in range(track_table.state[0].n_footprints - 1, start - 1, -1):
        footprint = track_table.footprints[index]
        if slot < 0 or track_table.entries[slot].id != footprint.owner:
            slot = find(track_table, footprint.owner)
        if slot >= 0:
            footprint.next_link = track_table.entries[slot].first_link
            track_table.entries[slot].first_link = index + 1


@routine
def change_roles(track_table: TrackTable, slot: int, role: int, added: int, removed: int) -> None:
    """Add and remove roles, in those of an entry's footprints that have this one."""
    link = track_table.entries[slot].first_link
    while link:
        footprint = track_table.footprints[link - 1]
        if footprint.role & role:
            footprint.role = (footprint.role | added) & ~removed
            track_table.state[0].n_dead -= removed == DEAD
        link = footprint.next_link


@builder
def footprints_of(track_table: TrackTable, slot: int, role: int) -> Ints:
    """Return the indices of an entry's footprints with this role."""
    chosen = empty(np.int64, track_table.state[0].n_footprints)
    n_chosen = count(0)
    link = track_table.entries[slot].first_link
    while link:
        if track_table.footprints[link - 1].role & role:
            chosen[n_chosen] = link - 1
            n_chosen += 1
        link = track_table.footprints[link - 1].next_link
    return chosen[:n_chosen]


@builder
def all_footprints(track_table: TrackTable, role: int) -> Ints:
    chosen = empty(np.int64, track_table.state[0].n_footprints)
    return chosen[: _choose(track_table.footprints, role, chosen)]


@routine
def _choose(footprints: Records, role: int, chosen: Ints) -> int:
    n_chosen = count(0)
    for index in range(len(chosen)):
        if footprints[index].role & role:
            chosen[n_chosen] = index
            n_chosen += 1
    return n_chosen
