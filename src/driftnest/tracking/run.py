"""One compiled call gives ids to a run of windows, and adds them to the catalog.

It changes none of its arguments, apart from the labels, and stops early only where Python must step in.
"""

from typing import NamedTuple

import numpy as np

from driftnest.kernels.arrays import Floats, Ints, Records, copy_rows, empty, zeros
from driftnest.kernels.jit import builder, count, driver, routine, unchecked
from driftnest.kernels.moments import group_moments_into
from driftnest.kernels.traits import N_EXEMPLARS, keep_if_near
from driftnest.tracking.changes import (
    admit,
    age_changes,
    announce,
    continue_tracks,
    mark_pending,
    note_absence,
    raise_pending,
)
from driftnest.tracking.flows import as_targets
from driftnest.tracking.lives import Lives, extend_lives, note_merge, with_groups
from driftnest.tracking.matching import match, take_claims
from driftnest.tracking.places import add_incoming, follow_scale, keep_footprints
from driftnest.tracking.retirement import make_room, protect
from driftnest.tracking.summary import Summary
from driftnest.tracking.track_table import (
    CHANGE,
    DEATH,
    GROUP,
    INCOMING,
    MERGE,
    NO_CHANGE,
    RETURN,
    TrackTable,
    all_footprints,
    end_window,
    find,
    link_footprints,
    tidied,
)

ALONE = 0.95  # A cluster with this share of the weight is compared with past clusters.
CENTER, VARIANCE, PREVIOUS_CENTER = range(3)
N_STEPS = 3  # A window confirms changes at three steps, which order its events.


class Run(NamedTuple):
    """Equal windows, one after another. Rows before the first may lead `positions` and `labels`."""

    summary: Summary  # Its groups are numbered from 0 in each window.
    bounds: Ints  # Where each window's micro-clusters begin, and where the last ones end.
    spaces: Floats  # An origin and a gain for each window.
    row_groups: Ints
    times: Floats
    positions: Floats  # Empty if the rows lie on another machine.
    labels: Ints  # An output: the id of each row.
    micro_labels: Ints  # An output: the id of each micro-cluster.
    first_row: int
    n_new: int  # The rows of a window that have come since the last refresh.
    closes: bool  # Whether the labels are settled.
    is_last: bool  # Whether the stream may end here, so that pending events are raised now.
    stands_alone: bool  # Whether a summary covers only its window's rows.


class Sightings(NamedTuple):
    """Each cluster of each window. Beyond the centers, only windows with a wanted cluster are filled in."""

    groups: Records
    moments: Floats  # A block for each of CENTER, VARIANCE and PREVIOUS_CENTER.
    exemplars: Ints  # Indices into the run's rows, or -1.


@unchecked
@driver
def track_run(
    track_table: TrackTable,
    lives: Lives,
    run: Run,
    start: int,
    next_id: int,
    claims: Records,
    protected: Ints,
    most_lives: int,
) -> tuple[TrackTable, Lives, Records, Sightings, int]:
    """Track the windows from ``start`` on. If there are none, confirm the changes that are marked as due.

    ``claims`` has a row for each group of the window ``start``, or is empty. Return the new tables, the
    confirmed changes, the clusters seen, and the first window that is still to do.
    """
    sizes = _count_groups(run, start)
    n_groups = sizes[-1]
    width = track_table.space.shape[1]
    n_seen = count(0)
    window = start
    seen = Sightings(
        zeros(GROUP, n_groups), zeros(np.float64, 3, n_groups, width), empty(np.int64, n_groups, N_EXEMPLARS)
    )
    log = empty(CHANGE, 2 * (len(track_table.entries) + n_groups))
    is_interrupted = False
    while not is_interrupted:
        n_nodes = run.bounds[min(window + 1, len(run.spaces))] - run.bounds[window]
        track_table = tidied(track_table, sizes[window], 2 * track_table.state[0].n_footprints + n_nodes)
        state = track_table.state[0]
        state.next_id = max(state.next_id, next_id)
        protect(track_table, protected)
        link_footprints(track_table, count(0))
        if window == len(run.spaces):
            announce(track_table, count(0), log)
            make_room(track_table)
            end_window(track_table)
            break
        part = slice(n_seen, n_seen + sizes[window])
        groups = seen.groups[part]
        centers = seen.moments[CENTER][part]
        n_logged = state.n_changes
        lives = _track_window(track_table, lives, run, window, window == start, groups, centers, claims, log)
        changes = log[n_logged : state.n_changes]
        is_interrupted = _describe(track_table, lives, run, window, changes, seen, n_seen, len(groups))
        make_room(track_table)
        end_window(track_table)
        claims = claims[:0]
        n_seen = n_seen + len(groups)
        window = window + 1
        is_interrupted |= window == len(run.spaces)
        is_interrupted |= _needs_python(lives.table, most_lives, changes, len(protected) > 0)
    seen = Sightings(seen.groups[:n_seen], seen.moments, seen.exemplars)
    confirmed = log[: track_table.state[0].n_changes]
    track_table.state[0].n_changes = 0
    return tidied(track_table, count(0), count(0)), lives, confirmed, seen, window


@builder
def _count_groups(run: Run, start: int) -> Ints:
    """Return the number of groups in each window, followed by a 0 and by their sum. Skipped ones have 0."""
    sizes = zeros(np.int64, len(run.spaces) + 2)
    for window in range(start, len(run.spaces)):
        sizes[window] = _n_groups(run.summary.labels[run.bounds[window] : run.bounds[window + 1]])
        sizes[-1] += sizes[window]
    return sizes


@routine
def _n_groups(labels: Ints) -> int:
    n_groups = count(0)
    for node in range(len(labels)):
        n_groups = max(n_groups, labels[node] + 1)
    return n_groups


@builder
def _summary_of(run: Run, window: int) -> Summary:
    whole = run.summary
    part = slice(run.bounds[window], run.bounds[window + 1])
    return Summary(
        whole.weights[part],
        whole.means[part],
        whole.variances[part],
        whole.radii[part],
        whole.reach[part],
        whole.labels[part],
    )


@builder
def _track_window(
    track_table: TrackTable,
    lives: Lives,
    run: Run,
    window: int,
    is_first: bool,
    groups: Records,
    centers: Floats,
    claims: Records,
    log: Records,
) -> Lives:
    size = len(run.times) // len(run.spaces)
    summary = _summary_of(run, window)
    space = run.spaces[window]
    part = slice(window * size, (window + 1) * size)
    first_row = run.first_row + window * size
    times = run.times[part]
    row_groups = run.row_groups[part]
    totals = zeros(np.float64, len(groups))
    scratch = empty(np.int64, len(groups)), totals, centers, zeros(np.float64, len(groups), centers.shape[1])
    group_moments_into(summary.means, summary.weights, summary.labels, *scratch)
    _start_groups(groups, window, totals, row_groups)

    follow_scale(track_table, space)
    add_incoming(track_table, summary)
    incoming = all_footprints(track_table, count(INCOMING))
    nearest_ids = match(track_table, groups, incoming, space)
    take_claims(track_table, groups, claims)
    if continue_tracks(track_table, groups, centers, times):
        admit(track_table, groups, centers, space, first_row, times)
    absent = empty(np.int64, track_table.state[0].n_entries)
    n_absent = _list_absent(track_table, groups, run.closes, absent)
    if n_absent:
        announce(track_table, N_STEPS * window, log)
        new = as_targets(track_table, incoming, space)
        for index in range(n_absent):
            note_absence(track_table, absent[index], groups, new, first_row, times[0])
    age_changes(track_table, run.n_new)
    announce(track_table, N_STEPS * window + 1, log)
    mark_pending(track_table, first_row + size)
    if run.is_last:
        raise_pending(track_table)
        announce(track_table, N_STEPS * window + 2, log)
    keep_footprints(track_table, groups, incoming, nearest_ids)

    lives = with_groups(lives, groups, first_row, times[0], is_first)
    extend_lives(lives, summary, groups, row_groups[: size * run.closes], first_row, times)
    _write_ids(groups, row_groups, run.labels[len(run.labels) - len(run.times) :][part])
    _write_ids(groups, summary.labels, run.micro_labels[run.bounds[window] :])
    return lives


@routine
def _start_groups(groups: Records, window: int, weights: Floats, row_groups: Ints) -> None:
    for index in range(len(groups)):
        group = groups[index]
        group.id = -1
        group.source = -1
        group.claimed = -1
        group.revived = -1
        group.window = window
        group.weight = weights[index]
    for row in range(len(row_groups) - 1, -1, -1):
        if row_groups[row] >= 0:
            groups[row_groups[row]].n_rows += 1
            groups[row_groups[row]].first_row = row


@routine
def _list_absent(track_table: TrackTable, groups: Records, closes: bool, absent: Ints) -> int:
    """List the tracks that have no group, and count the rows of open arrivals.

    A track with a pending event is due as soon as it is absent.
    """
    n_absent = count(0)
    for slot in range(len(absent)):
        track = track_table.entries[slot]
        if track.is_track and track.group < 0:
            absent[n_absent] = slot
            n_absent = n_absent + 1
            track.is_due = track.is_pending
        elif track.is_track and track.change and closes:
            track.n_rows += groups[track.group].n_rows
    return n_absent


@routine
def _write_ids(groups: Records, numbers: Ints, ids: Ints) -> None:
    for index in range(len(numbers)):
        ids[index] = groups[numbers[index]].id if numbers[index] >= 0 else -1


@builder
def _describe(
    track_table: TrackTable,
    lives: Lives,
    run: Run,
    window: int,
    changes: Records,
    seen: Sightings,
    first: int,
    n_groups: int,
) -> bool:
    """Note what profiles and merges need of a window. Return whether a wanted cluster is alone in it."""
    size = len(run.times) // len(run.spaces)
    summary = _summary_of(run, window)
    gain = run.spaces[window, 1]
    recent = slice(window * size, len(run.labels) - len(run.times) + (window + 1) * size)
    positions = run.positions[recent]
    labels = run.labels[recent]
    part = slice(first, first + n_groups)
    merge_positions = summary.means if run.stands_alone else positions
    merge_labels = run.micro_labels[run.bounds[window] :] if run.stands_alone else labels
    groups = seen.groups[part]
    centers = seen.moments[CENTER][part]
    is_alone = False
    for index in range(len(changes)):
        change = changes[index]
        slot = find(track_table, changes[index].cluster)
        if change.kind == MERGE:
            note_merge(
                lives,
                change.cluster,
                change.other,
                track_table.centers[slot, 0],
                gain,
                merge_positions,
                merge_labels,
            )
        elif change.kind < DEATH and track_table.entries[slot].group >= 0:
            groups[track_table.entries[slot].group].is_wanted = 1
    total = _note_wanted(track_table, groups, seen.moments[PREVIOUS_CENTER][part])
    if total < 0:
        return False
    _add_variances(summary, groups, centers, seen.moments[VARIANCE][part])
    scores = empty(np.float64, n_groups, N_EXEMPLARS)
    _find_exemplars(
        track_table, groups, centers, positions, labels, gain, recent.start, seen.exemplars[part], scores
    )
    for index in range(n_groups):
        is_alone |= groups[index].is_wanted != 0 and groups[index].weight > ALONE * total
    return is_alone


@routine
def _find_exemplars(
    track_table: TrackTable,
    groups: Records,
    centers: Floats,
    positions: Floats,
    labels: Ints,
    gain: Floats,
    first_row: int,
    exemplars: Ints,
    scores: Floats,
) -> None:
    """Find the rows nearest to the center of each wanted group, in one pass."""
    for group in range(len(groups)):
        for place in range(N_EXEMPLARS):
            exemplars[group, place] = -1
            scores[group, place] = -np.inf
    for row in range(len(positions)):
        slot = find(track_table, labels[row])
        group = track_table.entries[slot].group if slot >= 0 else -1
        if group >= 0 and groups[group].is_wanted:
            keep_if_near(
                first_row + row, positions[row], centers[group], gain, exemplars[group], scores[group]
            )


@routine
def _note_wanted(track_table: TrackTable, groups: Records, previous_centers: Floats) -> float:
    """Want the profile of each cluster with a pending event, since it may be gone when that is raised.

    Return the weight of all groups, or -1 if none is wanted.
    """
    total = 0.0
    is_any_wanted = False
    for index in range(len(groups)):
        group = groups[index]
        slot = find(track_table, groups[index].id)
        track = track_table.entries[slot]
        if track.is_pending and not track.has_profile and NO_CHANGE < track.change <= RETURN:
            group.is_wanted = 1
            track.has_profile = 1
        group.birth_time = track.birth_time
        group.time = track.time
        group.elapsed = track.time - track.previous_time
        copy_rows(track_table.centers[slot], 1, previous_centers, index, 1)
        total = total + group.weight
        is_any_wanted = is_any_wanted or group.is_wanted != 0
    return total if is_any_wanted else -1.0


@routine
def _add_variances(summary: Summary, groups: Records, centers: Floats, variances: Floats) -> None:
    for node in range(len(summary.labels)):
        group = summary.labels[node]
        if group < 0 or summary.weights[node] <= 0:
            continue
        for feature in range(centers.shape[1]):
            square = (summary.means[node, feature] - centers[group, feature]) ** 2
            share = summary.weights[node] / groups[group].weight
            variances[group, feature] += share * (square + max(summary.variances[node, feature], 0.0))


@routine
def _needs_python(lives: Records, most_lives: int, changes: Records, has_notes: bool) -> bool:
    """Tell whether the catalog must be pruned, or a merge may have passed a name on."""
    n_reasons = count(len(lives) > most_lives)
    for slot in range(len(lives)):
        n_reasons += lives[slot].n_rows == 0
    if has_notes:
        for index in range(len(changes)):
            n_reasons += changes[index].kind == MERGE
    return n_reasons > 0
