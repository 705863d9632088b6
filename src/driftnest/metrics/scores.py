"""Mutual information, the silhouette, and how well ids last."""

import math

import numpy as np
from numpy.typing import ArrayLike

_SILHOUETTE_ROWS = 5000


def adjusted_mutual_information(truth: ArrayLike, found: ArrayLike) -> float:
    """Return the information that two labelings share, corrected for chance. Noise is one more cluster."""
    from sklearn.metrics import adjusted_mutual_info_score  # Here, to keep it out of every run's start.

    return float(adjusted_mutual_info_score(truth, found))


def silhouette(X: ArrayLike, found: ArrayLike) -> float:
    """Return the mean silhouette, which needs no true classes. A noise row scores 0, as does one cluster.

    Past 5,000 rows, it takes a fixed sample of them.
    """
    from sklearn.metrics import silhouette_samples

    points = np.asarray(X, np.float64)
    labels = np.asarray(found)
    if len(points) != len(labels):
        raise ValueError(f"X has {len(points)} rows, but found has {len(labels)}.")
    chosen = np.random.default_rng(0).permutation(len(labels))[:_SILHOUETTE_ROWS]
    members = chosen[labels[chosen] != -1]
    if not 1 < len(np.unique(labels[members])) < len(members):
        return 0.0
    return float(silhouette_samples(points[members], labels[members]).sum() / len(chosen))


def id_stability(truth: ArrayLike, found: ArrayLike, window_size: int = 1000) -> float:
    """Return how often a class has the same main id as in the last window that held it, weighted by rows.

    A class whose rows are all noise counts as having lost its id. With fewer than two windows, it is NaN.
    """
    classes = np.asarray(truth)
    labels = np.asarray(found)
    if classes.shape != labels.shape or classes.ndim != 1 or window_size < 1:
        raise ValueError("truth and found must be flat and of one length, and window_size at least 1.")
    last_ids: dict[object, object] = {}
    n_kept = n_rows = 0
    for start in range(0, len(labels), window_size):
        own_classes = classes[start : start + window_size]
        own_labels = labels[start : start + window_size]
        for kind in np.unique(own_classes[own_classes != -1]).tolist():
            members = own_labels[own_classes == kind]
            ids, counts = np.unique(members[members != -1], return_counts=True)
            main = ids[counts.argmax()] if len(ids) else None
            if kind in last_ids:
                n_rows += len(members)
                n_kept += len(members) * bool(main is not None and main == last_ids[kind])
            if main is not None:
                last_ids[kind] = main
    return n_kept / n_rows if n_rows else math.nan
