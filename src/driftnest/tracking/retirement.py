"""A bounded memory of dead clusters, so that one that comes back gets its old id."""

import numpy as np

from driftnest.kernels.arrays import Floats, Ints, Records, empty
from driftnest.kernels.jit import builder, count, routine
from driftnest.tracking.flows import as_targets, find_flows, nearest_targets
from driftnest.tracking.track_table import (
    CURRENT,
    DEAD,
    INCOMING,
    NO_CHANGE,
    RETURN,
    THRIVING,
    TrackTable,
    change_roles,
    copy_footprint,
    find,
    footprints_of,
    link_footprints,
)

MAX_MICRO_CLUSTERS = 2048
MAX_MICRO_CLUSTERS_EACH = 48


@builder
def bury(track_table: TrackTable, slot: int) -> None:
    """Retire a track. A tentative one is remembered too, since it may come back and stay."""
    entry = track_table.entries[slot]
    state = track_table.state[0]
    indices = footprints_of(track_table, slot, count(THRIVING if entry.is_starving else CURRENT))
    is_arrival = NO_CHANGE < entry.change <= RETURN
    is_announced = not is_arrival or entry.change == RETURN
    if not is_announced:
        state.n_unannounced += entry.n_rows
    entry.retired_birth_time = entry.birth_time
    entry.is_announced = is_announced
    entry.retired_rows = entry.n_rows
    # An unconfirmed return leaves the retired footprints as they were.
    if not (entry.change == RETURN and entry.is_retired):
        forget(track_table, slot)
        kept = empty(np.int64, min(len(indices), MAX_MICRO_CLUSTERS_EACH))
        for index in range(len(kept)):
            kept[index] = copy_footprint(track_table, indices[index * len(indices) // len(kept)], count(DEAD))
        if len(kept) < len(indices):
            targets = as_targets(track_table, kept, track_table.space)
            _stand_in(track_table, kept, indices, nearest_targets(track_table, indices, targets)[0])
        entry.is_retired = len(kept) > 0
        state.n_dead = state.n_dead + len(kept)
        link_footprints(track_table, state.n_footprints - len(kept))
    end_track(track_table, slot)


@routine
def end_track(track_table: TrackTable, slot: int) -> None:
    entry = track_table.entries[slot]
    if entry.is_starving:
        change_roles(track_table, slot, count(THRIVING), count(0), count(THRIVING))
    entry.is_track = 0
    entry.is_starving = 0
    entry.is_pending = 0
    entry.change = NO_CHANGE


@routine
def forget(track_table: TrackTable, slot: int) -> None:
    if track_table.entries[slot].is_retired:
        track_table.entries[slot].is_retired = 0
        change_roles(track_table, slot, count(DEAD), count(0), count(DEAD))


@routine
def _stand_in(track_table: TrackTable, kept: Ints, indices: Ints, nearest: Ints) -> None:
    """Let each footprint that is kept weigh as much, and reach as far, as those that it stands for."""
    for index in range(len(kept)):
        track_table.footprints[kept[index]].weight = 0.0
    for index in range(len(indices)):
        source = indices[index]
        heir = kept[nearest[index]]
        square = 0.0
        for feature in range(track_table.space.shape[1]):
            gap = abs(track_table.positions[source, feature] - track_table.positions[heir, feature])
            square += min(gap * track_table.space[1, feature], 1e100) ** 2
        reach = np.hypot(np.sqrt(square), track_table.footprints[source].reach)
        track_table.footprints[heir].reach = max(track_table.footprints[heir].reach, reach)
        track_table.footprints[heir].weight += track_table.footprints[source].weight


@routine
def make_room(track_table: TrackTable) -> None:
    """Tentative tracks are forgotten first, and then the longest dead. A named or muted cluster never is."""
    state = track_table.state[0]
    for may_be_announced in range(2):
        for index in range(state.n_footprints):
            if state.n_dead <= state.most_dead:
                return
            if track_table.footprints[index].role & DEAD:
                slot = find(track_table, track_table.footprints[index].owner)
                entry = track_table.entries[slot]
                if not entry.is_protected and entry.is_announced <= may_be_announced:
                    forget(track_table, slot)


@routine
def protect(track_table: TrackTable, clusters: Ints) -> None:
    """Keep these ids from being forgotten in this window."""
    for cluster in clusters:
        slot = find(track_table, cluster)
        if slot >= 0:
            track_table.entries[slot].is_protected = 1


@builder
def recognize(track_table: TrackTable, groups: Records, space: Floats, are_parts: bool) -> None:
    """Revive the dead id of each new group that lies nearer to it than to the living.

    A cluster that came back may look like a split from its neighbor. So with ``are_parts``, the groups that
    have a source are compared with the dead alone.
    """
    sources = empty(np.int64, track_table.state[0].n_footprints)
    targets = empty(np.int64, track_table.state[0].n_footprints)
    n_sources, n_targets = _choose_rivals(track_table, groups, are_parts, sources, targets)
    if n_sources:
        rivals = as_targets(track_table, targets[:n_targets], space)
        # The dead have faded, so their weight sets no limit on a flow.
        flows = find_flows(track_table, sources[:n_sources], rivals, np.inf)[1]
        _revive(track_table, groups, flows)


@routine
def _choose_rivals(
    track_table: TrackTable, groups: Records, are_parts: bool, sources: Ints, targets: Ints
) -> tuple[int, int]:
    n_sources = count(0)
    n_targets = count(0)
    for index in range(len(sources)):
        footprint = track_table.footprints[index]
        if footprint.role & INCOMING:
            group = groups[footprint.owner]
            if group.id < 0 and group.revived < 0 and (group.source >= 0 or not are_parts):
                sources[n_sources] = index
                n_sources = n_sources + 1
        elif footprint.role & CURRENT and not are_parts:
            targets[n_targets] = index
            n_targets = n_targets + 1
    if not n_sources:
        return n_sources, n_targets
    owner = count(-1)
    is_free = False
    for index in range(len(targets)):
        if track_table.footprints[index].role & DEAD:
            if track_table.footprints[index].owner != owner:
                owner = track_table.footprints[index].owner
                entry = track_table.entries[find(track_table, owner)]
                is_free = not (entry.is_track or entry.is_remembered) and entry.reviver < 0
            if is_free:
                targets[n_targets] = index
                n_targets = n_targets + 1
    return n_sources, n_targets


@routine
def _revive(track_table: TrackTable, groups: Records, flows: Records) -> None:
    for index in range(len(flows)):
        flow = flows[index]
        entry = track_table.entries[find(track_table, flows[index].target)]
        is_best = entry.reviver < 0 or flow.weight > entry.reviver_weight
        if flow.weight > groups[flow.owner].weight / 2 and not entry.is_track and is_best:
            if entry.reviver >= 0:
                groups[entry.reviver].revived = -1
            groups[flow.owner].revived = entry.id
            entry.reviver = flow.owner
            entry.reviver_weight = flow.weight
