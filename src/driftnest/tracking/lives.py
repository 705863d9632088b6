"""Add one refresh to each cluster's entry in the catalog, which is called its *life*."""

from typing import NamedTuple

import numpy as np

from driftnest.kernels.arrays import Floats, Ints, Records, copy_rows, empty
from driftnest.kernels.jit import builder, count, routine
from driftnest.kernels.moments import blend_groups
from driftnest.storage.kinds import Table
from driftnest.storage.values import COUNT, ID, LABEL, TIME
from driftnest.tracking.summary import Summary

LIFE = Table(
    id=ID,
    merged_into=LABEL,  # The id that absorbed it, or -1.
    heir=LABEL,  # The id that takes its name, or -1.
    first_row=COUNT,
    last_row=COUNT,
    n_rows=COUNT,  # The settled rows that it has labeled.
    n_visits=COUNT,  # How many times it has come after an absence.
    first_time=TIME,
    last_time=TIME,
)
# An absence lasts more than so many rows, and more than so many of the cluster's usual gaps.
SHORTEST_ABSENCE = 50
USUAL_GAPS = 12


class Lives(NamedTuple):
    table: Records  # In order of id.
    means: Floats
    variances: Floats


@routine
def life_for(lives: Records, cluster: int) -> int:
    """Return the slot that an id has, or would be inserted at."""
    low = count(0)
    high = len(lives)
    while low < high:
        middle = (low + high) >> 1
        if lives[middle].id < cluster:
            low = middle + 1
        else:
            high = middle
    return low


@routine
def has_life(lives: Records, cluster: int) -> bool:
    slot = life_for(lives, cluster)
    return slot < len(lives) and lives[slot].id == cluster


@builder
def with_groups(lives: Lives, groups: Records, row: int, time: float, must_copy: bool) -> Lives:
    """Return the lives with one for each group. If none is new, they are copied only on request."""
    n_old = len(lives.table)
    n_lives = n_old
    for group in range(len(groups)):
        n_lives += not has_life(lives.table, groups[group].id)
    if n_lives == n_old and not must_copy:
        return lives
    width = lives.means.shape[1]
    table = empty(lives.table.dtype, n_lives)
    longer = Lives(table, empty(np.float64, n_lives, width), empty(np.float64, n_lives, width))
    _move(lives, count(0), longer, count(0), n_old)
    _start_lives(longer, n_old, groups, row, time)
    return longer


@routine
def _move(lives: Lives, start: int, target: Lives, slot: int, n_lives: int) -> None:
    copy_rows(lives.table, start, target.table, slot, n_lives)
    copy_rows(lives.means, start, target.means, slot, n_lives)
    copy_rows(lives.variances, start, target.variances, slot, n_lives)


@routine
def _start_lives(lives: Lives, n_lives: int, groups: Records, row: int, time: float) -> None:
    for group in range(len(groups)):
        if not has_life(lives.table[:n_lives], groups[group].id):
            slot = life_for(lives.table[:n_lives], groups[group].id)
            _move(lives, slot, lives, slot + 1, n_lives - slot)
            life = lives.table[slot]
            n_lives = n_lives + 1
            life.id = groups[group].id
            life.n_rows = 0
            life.n_visits = 0
            life.first_row = row
            life.last_row = row
            life.first_time = time
            life.last_time = time
            for feature in range(lives.means.shape[1]):
                lives.means[slot, feature] = 0.0
                lives.variances[slot, feature] = 0.0


@builder
def extend_lives(
    lives: Lives, summary: Summary, groups: Records, row_groups: Ints, first_row: int, times: Floats
) -> None:
    """``row_groups`` is empty unless the refresh settles its rows."""
    slots = empty(np.int64, len(groups))
    held = empty(np.float64, len(groups))
    _blend_moments(lives, summary, groups, len(row_groups) > 0, slots, held)
    _count_visits(lives.table, groups, slots, row_groups, first_row, times)


@routine
def _blend_moments(
    lives: Lives, summary: Summary, groups: Records, closes: bool, slots: Ints, held: Floats
) -> None:
    """The summary stands for the rows, since a window's rows may lie on another machine."""
    for group in range(len(groups)):
        slots[group] = life_for(lives.table, groups[group].id)
        life = lives.table[slots[group]]
        held[group] = life.n_rows
        life.merged_into = -1
        life.heir = -1
    for node in range(len(summary.labels)):
        group = summary.labels[node]
        if group >= 0 and summary.weights[node] > 0:
            slot = slots[group]
            n_settled = groups[group].n_rows * closes
            n_settled = n_settled if lives.table[slot].n_rows else max(n_settled, 1)
            n_rows = summary.weights[node] / groups[group].weight * n_settled
            held[group] += n_rows
            if n_rows > 0:
                share = n_rows / held[group]
                blend_groups(
                    lives.means[slot],
                    lives.variances[slot],
                    summary.means[node],
                    summary.variances[node],
                    share,
                )


@routine
def _count_visits(
    lives: Records, groups: Records, slots: Ints, row_groups: Ints, first_row: int, times: Floats
) -> None:
    for row in range(len(row_groups)):
        if row_groups[row] >= 0:
            life = lives[slots[row_groups[row]]]
            gap = first_row + row - life.last_row
            n_in_window = groups[row_groups[row]].n_rows
            if not life.n_rows:
                life.first_row = first_row + row
                life.first_time = times[row]
                life.n_visits = 1
            elif gap > SHORTEST_ABSENCE and gap * n_in_window > USUAL_GAPS * len(row_groups):
                life.n_visits += 1
            life.n_rows = life.n_rows + 1
            life.last_time = times[row]
            life.last_row = first_row + row


@routine
def note_merge(
    lives: Lives, gone: int, into: int, center: Floats, gain: Floats, positions: Floats, labels: Ints
) -> None:
    """Record a merge, and decide whether it passes the name on.

    A cluster that stops beside a wide one may count as merged, but must keep its name. So the name passes
    only if one of the absorber's ``positions`` lies within two radii of the absorbed cluster's last center.
    """
    if not has_life(lives.table, gone):
        return
    slot = life_for(lives.table, gone)
    limit = 0.0
    lives.table[slot].merged_into = into
    lives.table[slot].heir = -1
    for feature in range(len(gain)):
        limit += 4 * lives.variances[slot, feature] * gain[feature] ** 2
    for row in range(len(positions)):
        if labels[row] != into:
            continue
        square = 0.0
        for feature in range(len(gain)):
            square += ((positions[row, feature] - center[feature]) * gain[feature]) ** 2
        if square <= limit:
            lives.table[slot].heir = into
            return
