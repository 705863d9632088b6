"""Keep the monitor's clusters in step with the catalog, as ids are named, merged and forgotten."""

from collections import Counter

import numpy as np

from driftnest.kernels.arrays import Floats, Ints
from driftnest.monitor.constants import (
    GLANCE_ROWS,
    HALF_LIFE_ROWS,
    OUTLIER,
    RARE_SHARE,
    REFERENCE_ROWS,
    VISIT_ROWS,
)
from driftnest.monitor.state import NONE, UNSURE, State, taken
from driftnest.monitor.tables import with_clusters
from driftnest.tracking.catalog import Catalog


def seeded(state: State, catalog: Catalog, troubled: list[int]) -> State:
    """Take the usual shares from a catalog. Its smaller clusters count as having been in an incident.

    ``troubled`` are the clusters that are in one now.
    """
    lives = catalog.lives[catalog.lives["n_rows"] > 0]
    state = with_clusters(state, np.array([*lives["id"].tolist(), *troubled]))
    table = state.clusters.table
    sizes = np.zeros(len(table))
    sizes[table["id"].searchsorted(lives["id"])] = lives["n_rows"]
    is_troubled = np.isin(table["id"], troubled)
    sizes[is_troubled] /= OUTLIER
    table["n_usual"] = sizes * min(HALF_LIFE_ROWS / max(sizes.sum(), 1), 1)
    table["was_in_incident"] = (is_troubled | (sizes < sizes.max(initial=0) / 2)) & (table["id"] >= 0)
    state.totals["n_usual"] = table["n_usual"].sum()
    return state


def mark_paging(state: State, catalog: Catalog) -> None:
    """Say which clusters page by themselves: named ones that were in an incident, and urgent ones."""
    table = state.clusters.table
    table["pages_at"] = table["is_urgent"]
    if not catalog.notes:
        return
    lives = catalog.lives
    commonest = lives["id"][2 * lives["n_rows"] > lives["n_rows"].sum()].tolist()
    named = catalog.names().keys() - commonest
    is_fault = np.isin(table["id"], list(named)) & (table["was_in_incident"] > 0)
    # One row may have a label by chance, but one text is what it says.
    table["pages_at"][is_fault] = VISIT_ROWS if len(state.resolutions) else 1


def with_moved_rows(state: State, shown: Ints, settled: Ints, values: Floats) -> State:
    """Rows that a refresh has moved from one cluster to another are no more news than they were."""
    moved = np.flatnonzero((shown != settled) & (shown >= 0))
    if not len(moved):
        return state
    state = with_clusters(state, np.concatenate([shown[moved], settled[moved]]))
    table = state.clusters.table
    sources = table["id"].searchsorted(shown[moved])
    targets = table["id"].searchsorted(settled[moved])
    sizes = np.bincount(table["id"].searchsorted(shown[shown >= 0]), minlength=len(table))[: len(table)]
    was_usual = table["n_usual"][sources] > RARE_SHARE * state.totals["n_usual"]
    carried = np.bincount(targets, was_usual, len(table)) / len(shown) * state.totals["n_usual"]
    table["n_usual"] = np.maximum(table["n_usual"], carried * (table["id"] >= 0))
    # A cluster that is redrawn has another level, and may vanish with no change in the rows.
    n_left = np.bincount(sources, minlength=len(table))
    table["n_seen"][n_left > RARE_SHARE * sizes] = 0
    is_redrawn = len(moved) > 2 * RARE_SHARE * len(shown)
    for slot in {*sources.tolist(), *targets.tolist()}:
        if is_redrawn or table["n_reference"][slot] < GLANCE_ROWS:
            _take_reference(state, slot, values[settled == table["id"][slot]])
    return state


def _take_reference(state: State, slot: int, rows: Floats) -> None:
    """These rows have been judged already, so later ones like them are judged against them."""
    cluster = state.clusters.table[slot]
    cluster["n_reference"] = 0
    if len(rows) and cluster["id"] >= 0:
        cluster["n_reference"] = min(len(rows), REFERENCE_ROWS)
        state.clusters.references[slot] = rows[:, : len(state.resolutions)].mean(axis=0)


def accept_visits(state: State, heirs: dict[int, int]) -> None:
    """Let the visit to a cluster end, if that has turned out to be part of a usual one."""
    table = state.clusters.table
    usual = table["id"][table["n_usual"] > RARE_SHARE * state.totals["n_usual"]].tolist()
    visits = state.cases.visits
    visits["is_accepted"] |= np.isin(
        visits["cluster"], [gone for gone, heir in heirs.items() if heir in usual]
    )


def with_new_ids(state: State, new_ids: dict[int, int]) -> State:
    """Replace ids. Where two become one, their shares add up, and the entry of the one that stays is kept."""
    table = state.clusters.table
    old_ids = table["id"].copy()
    replace_ids(table["id"], new_ids)
    order = np.lexsort((old_ids != table["id"], table["id"]))
    ids, firsts = np.unique(table["id"][order], return_index=True)
    clusters = taken(state.clusters, order[firsts])
    slots = ids.searchsorted(table["id"])
    clusters.table["n_usual"] = np.bincount(slots, table["n_usual"], len(ids))
    clusters.table["n_rows"] = np.bincount(slots, table["n_rows"], len(ids))
    n_troubled = np.bincount(slots, table["n_usual"] * table["was_in_incident"], len(ids))
    clusters.table["was_in_incident"] |= n_troubled > clusters.table["n_usual"] / 2
    for labels in (
        state.keys.labels,
        state.keys.table["state"],
        state.cases.visits["cluster"],
        state.cases.claims["state"],
    ):
        replace_ids(labels, new_ids)
    return state._replace(clusters=taken(clusters, ids != UNSURE))


def summed_by_new_id(counts: dict[int, int], new_ids: dict[int, int]) -> dict[int, int]:
    sums = Counter[int]()
    for cluster, count in counts.items():
        sums[new_ids.get(cluster, cluster)] += count
    return dict(sums)


def replace_ids(labels: Ints, new_ids: dict[int, int]) -> None:
    old = labels.copy()
    for cluster in new_ids.keys() & set(np.unique(old).tolist()):
        labels[old == cluster] = new_ids[cluster]


def pruned(state: State, catalog: Catalog) -> State:
    """Forget the clusters that the catalog has forgotten, unless an incident is about them."""
    table = state.clusters.table
    if len(table) <= 2 * len(catalog.lives) + 20:
        return state
    kept = np.concatenate([[NONE], catalog.lives["id"], state.cases.visits["cluster"].ravel()])
    return state._replace(
        clusters=taken(state.clusters, np.isin(table["id"], kept) | (table["is_missing"] > 0))
    )
