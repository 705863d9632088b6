"""Decide which new cluster continues which old one: by position, and then by the algorithm's claims."""

import numpy as np

from driftnest.kernels.arrays import Floats, Ints, Records, empty
from driftnest.kernels.jit import builder, count, routine
from driftnest.kernels.sorting import sorted_order
from driftnest.tracking.flows import MOST_GROWTH, as_targets, find_flows
from driftnest.tracking.track_table import CURRENT, DEATH, TrackTable, all_footprints, find

# An id passes on only if this share of the smaller of the two clusters is common to both.
_LEAST_SHARE = 0.25
# What an algorithm says of one group's id.
CLAIM = np.dtype(
    [
        ("id", np.int64),  # The id that its rows have been shown under, or -1.
        ("is_recognized", np.int64),  # If not, it takes that id only if it matches no track by position.
        ("source", np.int64),  # The id that it has split from, -1, or `BY_POSITION`.
    ]
)
BY_POSITION = -2


@builder
def match(track_table: TrackTable, groups: Records, incoming: Ints, space: Floats) -> Ints:
    """Pair clusters by the weight that they share, largest first, so the larger part keeps an id.

    Weight is followed in both directions. If a cluster is one micro-cluster, the new-to-old direction alone
    cannot see a merge, and the old-to-new one cannot see a split.

    Return the id nearest to each new footprint.
    """
    old = all_footprints(track_table, count(CURRENT))
    nearest_ids, back = find_flows(track_table, incoming, as_targets(track_table, old, space), MOST_GROWTH)
    if _is_one_to_one(track_table, groups, back):
        return nearest_ids
    lightness = empty(np.float64, len(incoming), 1)
    for index in range(len(incoming)):
        lightness[index, 0] = -track_table.footprints[incoming[index]].weight
    heaviest_first = sorted_order(lightness)  # Of equally near footprints, the first takes a flow.
    for index in range(len(incoming)):
        heaviest_first[index] = incoming[heaviest_first[index]]
    forth = find_flows(track_table, old, as_targets(track_table, heaviest_first, space), MOST_GROWTH)[1]
    pairs = empty(np.float64, len(back) + len(forth), 4)
    pairs = pairs[: _list_pairs(track_table, groups, back, forth, pairs)]
    _take_pairs(track_table, groups, pairs, sorted_order(pairs))
    return nearest_ids


@routine
def _is_one_to_one(track_table: TrackTable, groups: Records, back: Records) -> bool:
    """Note each group's source. If groups and tracks pair up by that alone, give the ids, and return True."""
    n_tracks = count(0)
    n_sources = count(0)
    for index in range(len(back)):
        if back[index].weight > groups[back[index].owner].weight / 2:
            groups[back[index].owner].source = back[index].target
            entry = track_table.entries[find(track_table, back[index].target)]
            n_sources = n_sources + (entry.group < 0)
            entry.group = back[index].owner
    for slot in range(track_table.state[0].n_entries):
        n_tracks = n_tracks + track_table.entries[slot].is_track
        track_table.entries[slot].group = -1
    if n_sources != len(groups) or n_sources != n_tracks:
        return False
    for group in range(len(groups)):
        groups[group].id = groups[group].source
    return True


@routine
def _list_pairs(
    track_table: TrackTable, groups: Records, back: Records, forth: Records, pairs: Floats
) -> int:
    """Write each candidate as (-shared weight, -flow, slot, group), so that sorting puts the best first."""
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
def take_claims(track_table: TrackTable, groups: Records, claims: Records) -> None:
    """Let the algorithm's claims overrule the match by position, and tie each track to its group."""
    for slot in range(track_table.state[0].n_entries):
        track = track_table.entries[slot]
        track.group = -1
        if track.is_remembered or track.absorber >= 0:
            track.destination = track.absorber
    for index in range(len(groups)):
        group = groups[index]
        if index < len(claims):
            group.claimed = claims[index].id
            group.is_recognized = claims[index].is_recognized
            if claims[index].source != BY_POSITION:
                group.source = claims[index].source
            group.id = _id_after_claim(track_table, group.id, claims[index].id, group.is_recognized != 0)
        if group.id >= 0:
            track_table.entries[find(track_table, group.id)].group = index


@routine
def _id_after_claim(track_table: TrackTable, matched: int, claimed: int, is_recognized: bool) -> int:
    """Return the live track that a group continues, or -1. ``matched`` is the one by position."""
    slot = find(track_table, claimed)
    if is_recognized and slot >= 0:
        return claimed if track_table.entries[slot].is_track else -1
    if matched < 0:
        return -1
    track = track_table.entries[find(track_table, matched)]
    # An algorithm that recognizes clusters has already let go of a departing one.
    if track.is_remembered or (is_recognized and track.change >= DEATH):
        return -1
    return matched
