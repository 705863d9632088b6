"""Decide which new cluster continues which old one."""

import numpy as np

from driftnest.kernels.arrays import Floats, Ints, Records, empty
from driftnest.kernels.jit import builder, count, routine
from driftnest.kernels.sorting import sorted_order
from driftnest.tracking.flows import MOST_GROWTH, as_targets, find_flows
from driftnest.tracking.track_table import ANYONE, CURRENT, DEATH, NO_DESTINATION, TrackTable, find, places_of

# An id passes on only if this share of the smaller of the two clusters is common to both.
_LEAST_SHARE = 0.25
# What is known from outside, as rows of (hint, group, id). With OVERRULES, the labeler's word comes first.
OVERRULES, OWN, SOURCE, EARLY, REMEMBERED, ABSORBED, PROTECTED = range(7)


@builder
def match(track_table: TrackTable, groups: Records, incoming: Ints, space: Floats) -> Ints:
    """Pair clusters by the weight that they share, largest first, so the larger part keeps an id.

    Weight is followed in both directions. If a cluster is one micro-cluster, the new-to-old direction alone
    cannot see a merge, and the old-to-new one cannot see a split. Return the id nearest to each new place.
    """
    old = places_of(track_table, count(CURRENT), count(ANYONE))
    nearest_ids, back = find_flows(track_table, incoming, as_targets(track_table, old, space), MOST_GROWTH)
    if _is_one_to_one(track_table, groups, back):
        return nearest_ids
    lightness = empty(np.float64, len(incoming), 1)
    for index in range(len(incoming)):
        lightness[index, 0] = -track_table.places[incoming[index]].weight
    heaviest_first = sorted_order(lightness)  # The first of equals takes a flow.
    for index in range(len(incoming)):
        heaviest_first[index] = incoming[heaviest_first[index]]
    forth = find_flows(track_table, old, as_targets(track_table, heaviest_first, space), MOST_GROWTH)[1]
    pairs = empty(np.float64, len(back) + len(forth), 4)
    pairs = pairs[: _list_pairs(track_table, groups, back, forth, pairs)]
    _take_pairs(track_table, groups, pairs, sorted_order(pairs))
    return nearest_ids


@routine
def _is_one_to_one(track_table: TrackTable, groups: Records, back: Records) -> bool:
    """Note each group's source. In the usual case, that is all there is to do."""
    n_tracks = n_sources = count(0)
    for index in range(len(back)):
        if back[index].weight > groups[back[index].owner].weight / 2:
            groups[back[index].owner].source = back[index].target
            entry = track_table.entries[find(track_table, back[index].target)]
            n_sources = n_sources + (entry.claimant < 0)
            entry.claimant = back[index].owner
    for slot in range(track_table.state[0].n_entries):
        n_tracks = n_tracks + track_table.entries[slot].is_track
        track_table.entries[slot].claimant = -1
    if n_sources != len(groups) or n_sources != n_tracks:
        return False
    for group in range(len(groups)):
        groups[group].id = groups[group].source
    return True


@routine
def _list_pairs(
    track_table: TrackTable, groups: Records, back: Records, forth: Records, pairs: Floats
) -> int:
    n_pairs = count(0)
    for index in range(len(back) + len(forth)):
        is_forth = index >= len(back)
        flow = forth[index - len(back)] if is_forth else back[index]
        slot = find(track_table, flow.owner if is_forth else flow.target)
        entry = track_table.entries[slot]
        group = flow.target if is_forth else flow.owner
        if is_forth and flow.weight > entry.weight / 2:
            entry.destination = group
        smaller = min(entry.weight, groups[group].weight)
        if flow.weight >= _LEAST_SHARE * smaller:
            pairs[n_pairs, 0] = -min(flow.weight, smaller)
            pairs[n_pairs, 1] = -flow.weight
            pairs[n_pairs, 2] = slot
            pairs[n_pairs, 3] = group
            n_pairs += 1
    return n_pairs


@routine
def _take_pairs(track_table: TrackTable, groups: Records, pairs: Floats, order: Ints) -> None:
    for index in range(len(order)):
        entry = track_table.entries[int(pairs[order[index], 2])]
        group = int(pairs[order[index], 3])
        if groups[group].id < 0 and entry.group < 0:
            groups[group].id = entry.id
            entry.group = group


@routine
def start_window(track_table: TrackTable, hints: Ints) -> None:
    for slot in range(track_table.state[0].n_entries):
        entry = track_table.entries[slot]
        entry.group = entry.claimant = -1
        entry.destination = NO_DESTINATION
        entry.is_remembered = 0
        entry.is_protected = 0
    for index in range(len(hints)):
        slot = find(track_table, hints[index, 2])
        if slot >= 0:
            track_table.entries[slot].is_protected |= hints[index, 0] == PROTECTED
            track_table.entries[slot].is_remembered |= hints[index, 0] == REMEMBERED


@routine
def take_hints(track_table: TrackTable, groups: Records, hints: Ints) -> None:
    """An id that the algorithm recognizes overrules the match by position. Any other is a birth."""
    overrules = len(hints) > 0 and hints[0, 0] == OVERRULES
    for slot in range(track_table.state[0].n_entries):
        entry = track_table.entries[slot]
        entry.destination = -1 if entry.is_remembered else entry.destination
        entry.group = -1
    for group in range(len(groups) if overrules else 0):
        groups[group].source = -1
    for index in range(len(hints)):
        hint = hints[index, 0]
        group = hints[index, 1]
        cluster = hints[index, 2]
        if hint == OWN:
            groups[group].own = cluster
        elif hint == SOURCE:
            groups[group].source = cluster
        elif hint == EARLY:
            groups[group].early = cluster
        elif hint == ABSORBED and find(track_table, cluster) >= 0:
            track_table.entries[find(track_table, cluster)].destination = group
    for group in range(len(groups)):
        new = groups[group]
        own = find(track_table, groups[group].own)
        if new.id >= 0:
            entry = track_table.entries[find(track_table, new.id)]
            # The labeler has let go of what is departing.
            if entry.is_remembered or own >= 0 or (new.own >= 0 and entry.change >= DEATH):
                new.id = -1
        if own >= 0 and track_table.entries[own].is_track:
            new.id = new.own
        if new.id >= 0:
            track_table.entries[find(track_table, new.id)].group = group
