"""Decide which new cluster continues which old one."""

from typing import NamedTuple

import numpy as np

from driftnest.kernels.arrays import Flags, Ints
from driftnest.tracking.footprints import Footprints
from driftnest.tracking.summary import Space

# An id passes on only if this share of the smaller of the two clusters is common to both.
_LEAST_SHARE = 0.25


class Matches(NamedTuple):
    ids: dict[int, int]  # New group -> the id that it continues.
    sources: dict[int, int]  # New group -> the id that held most of its place.
    destinations: dict[int, int]  # Id -> the new group that holds most of its place.
    nearest_ids: Ints  # For each new micro-cluster.


class Identities(NamedTuple):
    """Ids that an algorithm recognizes by more than their place."""

    ids: dict[int, int]  # New group -> its id.
    absorbed: dict[int, int]  # Id -> the new group that it has merged into.
    remembered: set[int]  # No other group may take one of these.
    sources: dict[int, int] | None = None  # New group -> the id that it has split from.


def overruled(matches: Matches, own: Identities, known: set[int], living: set[int]) -> Matches:
    """Put an algorithm's word before that of the places. What it has not seen before is a birth."""
    ids = {group: cluster for group, cluster in matches.ids.items() if cluster not in own.remembered}
    ids = {group: cluster for group, cluster in ids.items() if own.ids.get(group) not in known}
    ids |= {group: cluster for group, cluster in own.ids.items() if cluster in living}
    destinations = matches.destinations | dict.fromkeys(own.remembered, -1) | own.absorbed
    return Matches(ids, own.sources or {}, destinations, matches.nearest_ids)


def match(
    old: Footprints, old_weights: dict[int, float], new: Footprints, new_weights: list[float], space: Space
) -> Matches:
    """Pair clusters by the weight that they share, largest first, so the larger part keeps an id.

    Weight is followed in both directions. If a cluster is one micro-cluster, the new-to-old
    direction alone cannot see a merge, and the old-to-new one cannot see a split.
    """
    shared: dict[tuple[int, int], float] = {}
    sources: dict[int, int] = {}
    destinations: dict[int, int] = {}
    nearest_ids, flows = new.flows_to(old, space)
    for group, old_id, weight in flows:
        shared[old_id, group] = weight
        if weight > new_weights[group] / 2:
            sources[group] = old_id
    if len(set(sources.values())) == len(new_weights) == len(old_weights):  # The usual case: one to one.
        return Matches(dict(sources), sources, destinations, nearest_ids)
    heaviest_first = new.take((-new.weights).argsort(kind="stable"))  # The first of equals takes a flow.
    for old_id, group, weight in old.flows_to(heaviest_first, space)[1]:
        shared[old_id, group] = max(weight, shared.get((old_id, group), 0.0))
        if weight > old_weights[old_id] / 2:
            destinations[old_id] = group

    pairs = []
    for (old_id, group), weight in shared.items():
        smaller = min(old_weights[old_id], new_weights[group])
        if weight >= _LEAST_SHARE * smaller:
            pairs.append((-min(weight, smaller), -weight, old_id, group))
    ids: dict[int, int] = {}
    taken = set()
    for _, _, old_id, group in sorted(pairs):
        if group not in ids and old_id not in taken:
            ids[group] = old_id
            taken.add(old_id)
    return Matches(ids, sources, destinations, nearest_ids)


def inherited(shown: Ints, groups: Ints, least_id: int = 0) -> dict[int, int]:
    """Pair groups with the ids that their rows were shown under, those with most rows in common first."""
    ids: dict[int, int] = {}
    for cluster, group in overlaps(shown, groups, (shown >= least_id) & (groups >= 0)):
        if group not in ids and cluster not in ids.values():
            ids[group] = cluster
    return ids


def overlaps(labels: Ints, others: Ints, chosen: Flags) -> list[tuple[int, int]]:
    """Return the pairs of labels that the chosen rows have, the commonest first."""
    if not chosen.any():
        return []
    width = int(others.max()) + 1
    pairs, counts = np.unique(labels[chosen] * width + others[chosen], return_counts=True)
    return [divmod(pair, width) for pair in pairs[np.argsort(-counts, kind="stable")].tolist()]
