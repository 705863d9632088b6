"""Add one refresh to the life story of each cluster."""

from typing import Any

import numpy as np

from driftnest.kernels.arrays import Floats, Ints, Records
from driftnest.kernels.jit import kernel
from driftnest.kernels.moments import blend_groups

LIFE = np.dtype(
    [
        (name, np.int64)
        for name in ("id", "merged_into", "heir", "first_row", "last_row", "n_rows", "n_visits")
    ]
    + [(name, np.float64) for name in ("first_time", "last_time")]
)
SHORTEST_ABSENCE, USUAL_GAPS = 50, 12


def extend_lives(
    lives: Records,
    means: Floats,
    variances: Floats,
    summary: Any,
    ids: Ints,
    groups: Ints,
    first_row: int,
    times: Floats,
) -> bool:
    """``ids`` holds each group's id, and then -1. If one has no life yet, do nothing and return False."""
    micro = summary.weights, summary.means, summary.variances, summary.labels
    scratch = np.zeros((2, len(ids)), np.int64), np.zeros((2, len(ids)))
    return _extend_lives(lives, means, variances, *micro, ids, groups, first_row, times, *scratch)


@kernel
def _extend_lives(
    lives: Records,
    means: Floats,
    variances: Floats,
    weights: Floats,
    micro_means: Floats,
    micro_variances: Floats,
    micro_groups: Ints,
    ids: Ints,
    groups: Ints,
    first_row: int,
    times: Floats,
    tally: Ints,
    sums: Floats,
) -> bool:
    slots, counts, totals, held = tally[0], tally[1], sums[0], sums[1]
    for group in range(len(ids) - 1):
        low, high = 0, len(lives)
        while low < high:
            middle = (low + high) // 2
            low, high = (middle + 1, high) if lives[middle].id < ids[group] else (low, middle)
        if low == len(lives) or lives[low].id != ids[group]:
            return False
        slots[group], held[group] = low, lives[low].n_rows
        lives[low].merged_into = lives[low].heir = -1
    for row in range(len(groups)):
        counts[groups[row]] += 1
    for node in range(len(weights)):
        totals[micro_groups[node]] += weights[node]
    # The summary stands for the rows, since a window's rows may lie on another machine.
    for node in range(len(weights)):
        group = micro_groups[node]
        if group >= 0 and weights[node] > 0:
            n_rows = (
                weights[node]
                / totals[group]
                * (counts[group] if lives[slots[group]].n_rows else max(counts[group], 1))
            )
            held[group] += n_rows
            if n_rows > 0:
                slot = slots[group]
                blend_groups(
                    means[slot],
                    variances[slot],
                    micro_means[node],
                    micro_variances[node],
                    n_rows / held[group],
                )
    for row in range(len(groups)):
        if groups[row] >= 0:
            life, gap = lives[slots[groups[row]]], first_row + row - lives[slots[groups[row]]].last_row
            if not life.n_rows:
                life.first_row, life.first_time, life.n_visits = first_row + row, times[row], 1
            elif gap > SHORTEST_ABSENCE and gap * counts[groups[row]] > USUAL_GAPS * len(groups):
                life.n_visits += 1
            life.last_row, life.last_time, life.n_rows = first_row + row, times[row], life.n_rows + 1
    return True
