"""The residuals that come from labels, and the clusters that have stopped coming."""

import numpy as np

from driftnest.kernels.arrays import Floats, Ints, Records
from driftnest.kernels.jit import count, inline, routine
from driftnest.monitor.constants import (
    ABSENCE,
    BLOCK_ROWS,
    GLANCE_ROWS,
    HALF_LIFE_ROWS,
    OUTLIER,
    REFERENCE_ROWS,
    SHARE_ROWS,
)
from driftnest.monitor.lines import LEVEL, SHARE, STATE, first_line
from driftnest.monitor.state import CENTER, GAIN, NONE, Clusters, Work


@inline
def slot_of(table: Records, cluster: int) -> int:
    """Return a cluster's slot in the table, or NONE."""
    low = count(0)
    high = len(table)
    while low < high:
        middle = (low + high) // 2
        if table[middle].id < cluster:
            low = middle + 1
        else:
            high = middle
    return low if low < len(table) and table[low].id == cluster else NONE


@inline
def count_latest(latest: Ints, n_rows: int, label: int, seed_rows: int) -> int:
    """Add a label to a key's ring, and return how often it is there.

    A new cluster takes the earlier rows that formed it. Bit i of ``seed_rows`` is the row i before this one.
    """
    latest[n_rows % BLOCK_ROWS] = label
    age = count(1)
    while seed_rows >> age:
        if seed_rows >> age & 1 and age <= n_rows:
            latest[(n_rows - age) % BLOCK_ROWS] = label
        age += 1
    n_alike = count(0)
    for index in range(BLOCK_ROWS):
        n_alike += latest[index] == label
    return n_alike


@inline
def latest_noise(latest: Ints, n_rows: int) -> int:
    """Return the unbroken run of noise before a key's next row, in the form of ``seed_rows``."""
    seed_rows = count(0)
    age = count(1)
    while age < BLOCK_ROWS and latest[(n_rows - age) % BLOCK_ROWS] == -1:
        seed_rows |= 1 << age
        age += 1
    return seed_rows


@inline
def usual_share(cluster: Records, n_latest: int, totals: Records) -> float:
    """Return a cluster's usual share of the rows.

    Its latest rows are left out, or a new cluster would be less rare with each of them.
    """
    return (max(cluster.n_usual - n_latest, 0.0) + 1) / (totals.n_usual + 1)


@inline
def is_faulty(table: Records, cluster: int, totals: Records) -> bool:
    """Tell whether a cluster was in an incident, and has not since become the commonest."""
    slot = slot_of(table, cluster)
    if slot == NONE:
        return False
    return table[slot].was_in_incident > 0 and usual_share(table[slot], count(0), totals) <= 0.5


@inline
def of_share(n_latest: int, usual: float, work: Work) -> None:
    """Write this cluster's term in the Kullback-Leibler divergence of the latest labels from the usual."""
    share = n_latest / BLOCK_ROWS
    work.residuals[SHARE] = share * np.log(share / usual) if share > usual else 0.0


@inline
def learn_reference(values: Floats, clusters: Clusters, slot: int, most_rows: int) -> int:
    """Add a row to its cluster's reference. Return the cluster's slot if that can judge it, or else NONE."""
    if slot == NONE or clusters.table[slot].id < 0:
        return count(NONE)
    cluster = clusters.table[slot]
    if cluster.n_reference < most_rows:
        cluster.n_reference += 1
        reference = clusters.references[slot]
        for reading in range(len(values)):
            reference[reading] += (values[reading] - reference[reading]) / cluster.n_reference
    return slot if cluster.n_reference >= GLANCE_ROWS else count(NONE)


@routine
def nearest_state(values: Floats, clusters: Clusters, bars: Floats) -> int:
    gains = bars[GAIN, 0, first_line(LEVEL, len(values)) :]
    nearest = count(NONE)
    least = np.inf
    for slot in range(len(clusters.table)):
        if clusters.table[slot].n_reference < GLANCE_ROWS:
            continue
        distance = 0.0
        for reading in range(len(values)):
            distance += abs(values[reading] - clusters.references[slot, reading]) * gains[reading]
        if distance < least:
            nearest = slot
            least = distance
    return nearest


@inline
def of_state(values: Floats, clusters: Clusters, state: int, key: Records, bars: Floats, work: Work) -> None:
    """Write each corrected reading less the reference in this slot. With NONE, it is as usual."""
    first = first_line(STATE, len(values))
    if state != NONE:
        key.state = clusters.table[state].id
    for reading in range(len(values)):
        if state == NONE:
            residual = bars[CENTER, 0, first + reading]
        else:
            residual = work.corrected[reading] - clusters.references[state, reading]
        work.expected[first + reading] = values[reading] - residual
        work.residuals[first + reading] = residual


@inline
def learn_share(table: Records, slot: int, totals: Records, is_in_incident: bool, n_keys: int) -> None:
    """Count a row toward its cluster's usual share.

    An incident's rows have little weight, and raise a share to at most half, so a flood's end is no surprise.
    The shares span many rows of each key, or an outage of a large fleet would be usual at once.
    """
    weight = 1.0
    if is_in_incident:
        weight = 1 / OUTLIER if 2 * table[slot].n_usual < totals.n_usual else 0.0
    table[slot].n_rows += 1
    table[slot].n_usual += weight
    totals.n_usual += weight
    if totals.n_usual > 2 * max(HALF_LIFE_ROWS, SHARE_ROWS * n_keys):
        totals.n_usual /= 2
        for cluster in table:
            cluster.n_usual /= 2


@inline
def learn_gap(cluster: Records, totals: Records, key: Records) -> None:
    """Gaps are counted in rows outside incidents, so a flood or a pause makes nothing missing."""
    gap = totals.n_rows - cluster.last
    if not cluster.n_seen or cluster.is_missing:
        cluster.first = totals.n_rows
        cluster.longest = 0
        cluster.n_seen = 1
    elif gap > 1:
        cluster.longest = max(cluster.longest, gap)
        cluster.n_seen += 1
    cluster.last = totals.n_rows
    cluster.last_row = key.row
    cluster.last_time = key.time
    totals.n_rows += 1


@inline
def overdue(table: Records, totals: Records, limit: float) -> int:
    """Return the slot of a cluster that came steadily among others and has stopped, or NONE."""
    for slot in range(len(table)):
        cluster = table[slot]
        life = cluster.last - cluster.first
        gap = totals.n_rows - cluster.last
        is_known = cluster.id >= 0 and cluster.n_seen >= BLOCK_ROWS and life >= REFERENCE_ROWS
        # A state whose long stay had a few stray rows was not among others.
        is_steady = life / OUTLIER < cluster.longest * cluster.n_seen < OUTLIER * life
        is_late = gap > limit * max(ABSENCE * cluster.longest, BLOCK_ROWS)
        if is_known and is_steady and is_late and not cluster.is_missing:
            return slot
    return NONE
