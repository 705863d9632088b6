"""Score every cut of a sample's dendrogram, which is built once, by average linkage."""

import numpy as np

from driftnest.kernels import lanes
from driftnest.kernels.arrays import Floats, Ints, Singles
from driftnest.kernels.jit import count, inline, kernel
from driftnest.kernels.lanes import WIDTH
from driftnest.kernels.scan import BARRED, least_allowed

# Cutting a clump off the tail of one cloud gives a silhouette of up to about this.
_TAIL_SILHOUETTE = 0.65
_TAIL = 0.05
# A few rows are always clumps, so a cut gains about this much for each cluster per row.
_CLUMPING = 0.15


def silhouettes_of_cuts(distances: Singles, heights: Floats, most_clusters: int) -> Floats:
    """Return the mean silhouette less `_CLUMPING` at each rising height, or NaN with too many clusters."""
    n_rows, width = distances.shape
    merges = np.empty((n_rows - 1, 2), np.int64)
    lengths = np.empty(n_rows - 1)
    sizes = np.ones((2, n_rows))
    # A column would crowd into a few sets of the cache if the rows were a power of 2 long.
    rows = np.empty((n_rows, width + WIDTH), np.float32)
    spare = np.empty(width, np.float32)
    rows[:, :width] = distances
    _link(rows, spare, sizes[0], np.empty(n_rows, np.int64), merges, lengths)
    rows[:, :width] = distances
    order = lengths.argsort(kind="stable")
    scores = np.full(len(heights), np.nan)
    n_merged = lengths[order].searchsorted(heights, "right")
    _score(rows, merges[order], n_merged, most_clusters, sizes[1], np.arange(n_rows), spare, scores)
    return scores


@kernel
def _link(between: Singles, bars: Singles, sizes: Floats, chain: Ints, merges: Ints, lengths: Floats) -> None:
    """Follow a chain of nearest neighbors until two are each other's, and merge those (Murtagh 1983)."""
    n_rows = len(between)
    n_chained = count(0)
    first = count(0)
    for row in range(len(bars)):
        bars[row] = 0.0 if row < n_rows else BARRED
        between[min(row, n_rows - 1), min(row, n_rows - 1)] = BARRED
    for merge in range(n_rows - 1):
        while bars[first]:
            first += 1
        chain[0] = chain[0] if n_chained else first
        n_chained = max(n_chained, 1)
        while True:
            last = chain[n_chained - 1]
            nearest, length = least_allowed(between[last], n_rows, bars)
            if n_chained > 1 and between[last, chain[n_chained - 2]] <= length:
                break
            chain[n_chained] = nearest
            n_chained = n_chained + 1
        kept = min(last, chain[n_chained - 2])
        gone = max(last, chain[n_chained - 2])
        merges[merge, 0] = kept
        merges[merge, 1] = gone
        lengths[merge] = length
        n_chained = n_chained - 2
        share = sizes[gone] / (sizes[kept] + sizes[gone])
        _add_row(between, kept, 1 - share, gone, share)
        sizes[kept] = sizes[kept] + sizes[gone]
        bars[gone] = BARRED
        between[kept, kept] = BARRED
        for row in range(first, n_rows):
            between[row, kept] = between[kept, row]


@inline
def _add_row(rows: Singles, row: int, row_share: float, other: int, other_share: float) -> None:
    width = rows.shape[1]
    for start in range(0, len(rows), WIDTH):
        scaled = lanes.multiply(lanes.load(rows, row * width + start), lanes.splat(row_share))
        both = lanes.add_product(scaled, lanes.load(rows, other * width + start), lanes.splat(other_share))
        lanes.store(rows, row * width + start, both)


@kernel
def _score(
    sums: Singles,
    merges: Ints,
    n_merged: Ints,
    most_clusters: int,
    sizes: Floats,
    owners: Ints,
    nearest: Singles,
    scores: Floats,
) -> None:
    """A cluster's row of ``sums`` holds each point's summed distance to it. Its name is its first point."""
    n_rows = len(sums)
    n_done = count(0)
    for cut in range(len(scores)):
        if cut and n_merged[cut] == n_done:
            scores[cut] = scores[cut - 1]
            continue
        for merge in range(n_done, n_merged[cut]):
            one = _root(owners, merges[merge, 0])
            other = _root(owners, merges[merge, 1])
            kept = min(one, other)
            gone = max(one, other)
            _add_row(sums, kept, 1.0, gone, 1.0)
            sizes[kept] = sizes[kept] + sizes[gone]
            sizes[gone] = 0.0
            owners[gone] = kept
        n_done = n_merged[cut]
        if n_rows - n_done <= most_clusters:
            scores[cut] = _silhouette(sums, sizes, owners, nearest) - _CLUMPING * (1 - n_done / n_rows)


@inline
def _root(owners: Ints, row: int) -> int:
    while owners[row] != row:
        row = owners[row]
    return row


@inline
def _silhouette(sums: Singles, sizes: Floats, owners: Ints, nearest: Singles) -> float:
    """A row that stands alone scores 0."""
    n_rows = len(sums)
    largest = 0.0
    total = 0.0
    for row in range(n_rows):
        owners[row] = owners[owners[row]]
        nearest[row] = BARRED
    for cluster in range(n_rows):
        largest = max(largest, sizes[cluster])
        if sizes[cluster] <= 1:
            continue
        inverse = np.float32(1 / sizes[cluster])
        for row in range(n_rows):
            mean = sums[cluster, row] * inverse
            nearest[row] = mean if (mean < nearest[row]) & (owners[row] != cluster) else nearest[row]
    for row in range(n_rows):
        if sizes[owners[row]] > 1 and nearest[row] < BARRED / 2:
            within = sums[owners[row], row] / (sizes[owners[row]] - 1)
            total += (nearest[row] - within) / max(nearest[row], within, 1e-300) / n_rows
    return 0.0 if 0 < total < _TAIL_SILHOUETTE and largest > (1 - _TAIL) * n_rows else total
