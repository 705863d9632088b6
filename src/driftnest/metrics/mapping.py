"""The Cluster Mapping Measure (Kremer and others 2011), as MOA computes it for labels."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from driftnest.kernels.arrays import Floats

_NEIGHBORS = 2


class CmmParts(NamedTuple):
    """The measure, and the same with only one kind of fault counted. Each is 1 without faults."""

    total: float
    missed: float
    misplaced: float
    noise: float


def cmm(X: ArrayLike, truth: ArrayLike, found: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
    """Return a score from 0 to 1 in which a fault costs more the more clearly a row belongs elsewhere.

    -1 is noise, in ``truth`` and in ``found``. One cluster for each row scores 1, so never use it alone.
    """
    return cmm_parts(X, truth, found, sample_weight).total


def age_weights(ages: ArrayLike, half_life: float) -> Floats:
    """Return weights for `cmm` that halve with each half-life."""
    return np.exp2(-np.asarray(ages, np.float64) / half_life)


def cmm_parts(
    X: ArrayLike, truth: ArrayLike, found: ArrayLike, sample_weight: ArrayLike | None = None
) -> CmmParts:
    """Return `cmm`, with its parts for missed rows, misplaced rows, and noise in clusters."""
    points = np.asarray(X, np.float64)
    classes = np.asarray(truth)
    clusters = np.asarray(found)
    weights = np.ones(len(points)) if sample_weight is None else np.asarray(sample_weight, np.float64)
    if (
        points.ndim != 2
        or not len(points)
        or {classes.shape, clusters.shape, weights.shape} != {points.shape[:1]}
    ):
        raise ValueError("X must be a table with rows, and the other arguments need one value for each row.")
    if not (np.isfinite(points).all() and np.isfinite(weights).all() and (weights >= 0).all()):
        raise ValueError("X must be finite, and sample_weight must be finite and not negative.")
    is_noise = classes == -1
    is_left_out = clusters == -1
    classes = np.where(is_noise, -1, np.unique(classes, return_inverse=True)[1])
    mapped = np.where(is_left_out, -1, _majority_classes(classes, clusters))

    own = np.ones(len(points))
    to_mapped = np.zeros(len(points))
    for kind in np.unique(classes[~is_noise]):
        members = classes == kind
        guests = (mapped == kind) & (classes != kind)
        own[members], to_mapped[guests] = _connectivities(points[members], points[guests])
    is_missed = is_left_out & ~is_noise
    is_foreign = ~is_left_out & ((mapped != classes) | is_noise)
    costs = weights * own * (is_missed * (1 - 1 / np.e) + is_foreign * (1 - to_mapped))

    def score(faults: np.ndarray, among: np.ndarray) -> float:
        whole = (weights * own)[among].sum()
        return float(1 - costs[faults].sum() / whole) if whole else 1.0

    everything = np.ones(len(points), bool)
    return CmmParts(
        score(everything, everything),
        score(is_missed, ~is_noise),
        score(is_foreign & ~is_noise, ~is_noise),
        score(is_noise, is_noise),
    )


def _majority_classes(classes: np.ndarray, clusters: np.ndarray) -> np.ndarray:
    """Return the commonest class in each row's cluster, or -1 if it holds only noise."""
    clusters = np.unique(clusters, return_inverse=True)[1]
    n_classes = max(classes.max() + 1, 1)
    cells, counts = np.unique((clusters * n_classes + classes)[classes >= 0], return_counts=True)
    cells = cells[np.argsort(-counts, kind="stable")]
    owners, first = np.unique(cells // n_classes, return_index=True)
    majority = np.full(clusters.max() + 1, -1)
    majority[owners] = cells[first] % n_classes
    return majority[clusters]


def _connectivities(members: Floats, guests: Floats) -> tuple[Floats, Floats]:
    """Return how well a class's own rows, and some others, connect to it."""
    from scipy.spatial import KDTree  # Here, to keep it out of every run's start.

    tree = KDTree(members)

    def distances(rows: Floats, first_rank: int) -> Floats:
        ranks = list(range(first_rank, min(first_rank + _NEIGHBORS, len(members) + 1)))
        return tree.query(rows, ranks)[0].mean(axis=1) if ranks and len(rows) else np.zeros(len(rows))

    own = distances(members, 2)
    others = distances(guests, 1)
    usual = own.mean() + own.std()
    own, others = (
        np.divide(usual, each, out=np.ones(len(each)), where=each > usual) for each in (own, others)
    )
    return own, others
