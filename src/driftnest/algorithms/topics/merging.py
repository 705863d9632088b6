"""Merge the most similar pair of groups while any is similar enough.

The mean of a few texts is mostly noise, which makes it look unlike any other. So the mean similarity
between two groups is divided by those within them, which estimates the cosine of their true means.
"""

from typing import NamedTuple

import numpy as np

from driftnest.kernels.arrays import Floats, Ints
from driftnest.kernels.jit import count, inline, kernel, reduction, routine


class Candidates(NamedTuple):
    gram: Floats  # The products of the groups' sums.
    sizes: Floats  # An absorbed group has 0.
    known: Floats  # 1 for an established topic, and otherwise 0.
    ranks: Floats  # Of two groups, the one with the higher rank absorbs the other.
    merge: float  # The cosine at which two are one.
    extra: float  # What two established topics need beyond that.
    prior: float
    level: float


def merged(groups: Candidates) -> Ints:
    """Return the group that each has become part of. ``gram`` and ``sizes`` are changed."""
    n_groups = len(groups.sizes)
    targets = np.arange(n_groups)
    _merge(groups, np.empty(n_groups), np.empty(n_groups), np.empty(n_groups), targets)
    return targets


@kernel
def _merge(groups: Candidates, scales: Floats, best: Floats, cosines: Floats, targets: Ints) -> None:
    """``best`` bounds each group's highest cosine. A bound is corrected when it is the highest."""
    for group in range(len(targets)):
        scales[group] = _scale(groups, group)
    for group in range(len(targets)):
        best[group] = _fill_cosines(groups, scales, group, cosines)
    while True:
        one = place_of_highest(best)
        if not best[one] > groups.merge:
            break
        bound = best[one]
        best[one] = _fill_cosines(groups, scales, one, cosines)
        if not best[one] >= bound:
            continue
        other = place_of_highest(cosines)
        kept = other if groups.ranks[other] > groups.ranks[one] else one
        gone = one + other - kept
        _absorb(groups, kept, gone, targets)
        scales[kept] = _scale(groups, kept)
        scales[gone] = 0.0
        highest = _fill_cosines(groups, scales, kept, cosines)
        for group in range(len(targets)):
            best[group] = max(best[group], cosines[group])
        best[kept] = highest
        best[gone] = -1.0


@inline
def _scale(groups: Candidates, group: int) -> float:
    """Return 1 over the length that a group's sum would have without noise, or 0 if it is empty."""
    size = groups.sizes[group]
    within = (groups.gram[group, group] - size + groups.prior * groups.level) / (
        size * (size - 1) + groups.prior
    )
    return 1 / (np.sqrt(max(within, 1e-9)) * size) if size > 0 else 0.0


@routine
def _fill_cosines(groups: Candidates, scales: Floats, group: int, cosines: Floats) -> float:
    """Write a group's cosine with each other one, and return the highest."""
    products = groups.gram[group]
    scale = scales[group]
    extra = groups.extra * groups.known[group]
    for other in range(len(cosines)):
        cosines[other] = products[other] * (scales[other] * scale) - extra * groups.known[other]
    cosines[group] = -1.0
    return _highest(cosines)


@routine
def _absorb(groups: Candidates, kept: int, gone: int, targets: Ints) -> None:
    gram = groups.gram
    groups.sizes[kept] += groups.sizes[gone]
    groups.sizes[gone] = 0.0
    line = gram[kept]
    other_line = gram[gone]
    for group in range(len(targets)):
        line[group] += other_line[group]
    line[kept] += line[gone]
    for group in range(len(targets)):
        if groups.sizes[group]:
            gram[group, kept] = line[group]
        if targets[group] == gone:
            targets[group] = kept


@routine
def place_of_highest(values: Floats) -> int:
    highest = _highest(values)
    place = count(0)
    while values[place] < highest:
        place += 1
    return place


@reduction
def _highest(values: Floats) -> float:
    best = values[0]
    for index in range(len(values)):
        best = values[index] if values[index] > best else best
    return best
