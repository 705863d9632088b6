"""What an algorithm knows of ids by itself, and how ids pass between two labelings of the same rows."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from driftnest.kernels.arrays import Flags, Ints


class Identities(NamedTuple):
    """Ids that an algorithm recognizes by more than their position."""

    ids: dict[int, int]  # New group -> its id.
    absorbed: dict[int, int]  # Id -> the new group that it has merged into.
    remembered: set[int]  # No other group may take one of these.
    sources: dict[int, int] | None = None  # New group -> the id that it has split from.


def inherited(shown: Ints, groups: Ints, least_id: int = 0) -> dict[int, int]:
    """Pair groups with the ids that their rows were shown under, those with most rows in common first."""
    ids: dict[int, int] = {}
    is_new = shown >= least_id
    if not np.count_nonzero(is_new):
        return ids
    for cluster, group in overlaps(shown, groups, is_new & (groups >= 0)):
        if group not in ids and cluster not in ids.values():
            ids[group] = cluster
    return ids


def overlaps(labels: Ints, others: Ints, chosen: Flags) -> list[tuple[int, int]]:
    """Return the pairs of labels that the chosen rows have, the commonest first."""
    counts = Counter(zip(labels[chosen].tolist(), others[chosen].tolist(), strict=True))
    return sorted(counts, key=lambda pair: (-counts[pair], pair))


def renumbered(labels: Ints, new_ids: dict[int, int]) -> Ints:
    """Apply a mapping to labels. An id that it lacks becomes -1."""
    present, indices = np.unique(labels, return_inverse=True)
    return np.array([new_ids.get(cluster, -1) for cluster in present.tolist()], np.int64)[indices]
