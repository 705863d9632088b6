"""A bounded memory of dead clusters, so that one that comes back gets its old id."""

import numpy as np

from driftnest.kernels.arrays import Floats, Ints, Records, empty
from driftnest.kernels.jit import builder, count, routine
from driftnest.tracking.board import (
    CURRENT,
    DEAD,
    INCOMING,
    NO_CHANGE,
    RETURN,
    THRIVING,
    Board,
    copy_place,
    drop_places,
    find,
    places_of,
)
from driftnest.tracking.flows import as_targets, find_flows, nearest_targets

MAX_MICRO_CLUSTERS = 2048
MAX_MICRO_CLUSTERS_EACH = 48


@builder
def bury(board: Board, slot: int) -> None:
    """End a track. A flicker keeps its id too, in case it is here to stay."""
    entry = board.entries[slot]
    state = board.state[0]
    places = places_of(board, count(THRIVING if entry.is_starving else CURRENT), entry.id)
    is_arrival = NO_CHANGE < entry.change <= RETURN
    is_announced = not is_arrival or entry.change == RETURN
    state.n_unannounced += 0 if is_announced else entry.n_rows
    entry.grave_birth_time = entry.birth_time
    entry.is_announced = is_announced
    entry.grave_rows = entry.n_rows
    if not (entry.change == RETURN and entry.is_grave):  # A glimpse must not replace what is known.
        forget(board, slot)
        kept = empty(np.int64, min(len(places), MAX_MICRO_CLUSTERS_EACH))
        for index in range(len(kept)):
            kept[index] = copy_place(board, places[index * len(places) // len(kept)], count(DEAD))
        if len(kept) < len(places):
            _stand_in(
                board, kept, places, nearest_targets(board, places, as_targets(board, kept, board.space))[0]
            )
        entry.is_grave = len(kept) > 0
        state.n_dead = state.n_dead + len(kept)
        _make_room(board)
    end_track(board, slot)


@routine
def end_track(board: Board, slot: int) -> None:
    entry = board.entries[slot]
    if entry.is_starving:
        drop_places(board, count(THRIVING), entry.id)
    entry.is_track = entry.is_starving = entry.is_owed = entry.change = 0


@routine
def forget(board: Board, slot: int) -> None:
    if board.entries[slot].is_grave:
        board.entries[slot].is_grave = 0
        drop_places(board, count(DEAD), board.entries[slot].id)


@routine
def _stand_in(board: Board, kept: Ints, places: Ints, nearest: Ints) -> None:
    """Let each place that is kept weigh as much, and reach as far, as those that it stands for."""
    for index in range(len(kept)):
        board.places[kept[index]].weight = 0.0
    for index in range(len(places)):
        own = places[index]
        heir = kept[nearest[index]]
        square = 0.0
        for feature in range(board.space.shape[1]):
            gap = abs(board.positions[own, feature] - board.positions[heir, feature])
            square += min(gap * board.space[1, feature], 1e100) ** 2
        reach = np.hypot(np.sqrt(square), board.places[own].reach)
        board.places[heir].reach = max(board.places[heir].reach, reach)
        board.places[heir].weight += board.places[own].weight


@routine
def _make_room(board: Board) -> None:
    """Flickers are forgotten first, and then the longest dead. A named or muted cluster never is."""
    state = board.state[0]
    for may_be_announced in range(2):
        for place in range(state.n_places):
            if state.n_dead <= state.most_dead:
                return
            if board.places[place].role & DEAD:
                slot = find(board, board.places[place].owner)
                if (
                    not board.entries[slot].is_protected
                    and board.entries[slot].is_announced <= may_be_announced
                ):
                    forget(board, slot)


@builder
def recognize(board: Board, groups: Records, space: Floats, are_parts: bool) -> None:
    """Revive the dead id of each new group that lies nearer to it than to the living.

    A cluster that came back may have been taken for a part of its neighbor, so parts do not count the living.
    """
    sources = empty(np.int64, board.state[0].n_places)
    targets = empty(np.int64, board.state[0].n_places)
    n_sources, n_targets = _choose_rivals(board, groups, are_parts, sources, targets)
    if n_sources:
        rivals = as_targets(board, targets[:n_targets], space)
        flows = find_flows(board, sources[:n_sources], rivals, np.inf)[1]  # The dead are light.
        _revive(board, groups, flows)


@routine
def _choose_rivals(
    board: Board, groups: Records, are_parts: bool, sources: Ints, targets: Ints
) -> tuple[int, int]:
    n_sources = n_targets = count(0)
    for index in range(len(sources)):
        place = board.places[index]
        if place.role & INCOMING:
            group = groups[place.owner]
            if group.id < 0 and group.revived < 0 and (group.source >= 0 or not are_parts):
                sources[n_sources] = index
                n_sources = n_sources + 1
        elif place.role & CURRENT and not are_parts:
            targets[n_targets] = index
            n_targets = n_targets + 1
    owner = count(-1)
    is_free = False
    for index in range(len(targets) if n_sources else 0):
        if board.places[index].role & DEAD:
            if board.places[index].owner != owner:
                owner = board.places[index].owner
                entry = board.entries[find(board, owner)]
                is_free = not (entry.is_track or entry.is_remembered) and entry.claimant < 0
            if is_free:
                targets[n_targets] = index
                n_targets = n_targets + 1
    return n_sources, n_targets


@routine
def _revive(board: Board, groups: Records, flows: Records) -> None:
    for index in range(len(flows)):
        flow = flows[index]
        entry = board.entries[find(board, flows[index].target)]
        is_best = entry.claimant < 0 or flow.weight > entry.claim
        if flow.weight > groups[flow.owner].weight / 2 and not entry.is_track and is_best:
            if entry.claimant >= 0:
                groups[entry.claimant].revived = -1
            groups[flow.owner].revived = entry.id
            entry.claimant = flow.owner
            entry.claim = flow.weight
