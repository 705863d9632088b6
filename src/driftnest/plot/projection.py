"""One flat view of rows that have many features."""

from typing import NamedTuple, Self

import numpy as np
from sklearn.utils.extmath import randomized_svd

from driftnest.kernels.arrays import Floats, Ints
from driftnest.model.estimator import StreamClusterer

_MOST_VALUES = 500_000


def measured(model: StreamClusterer, rows: Floats) -> Floats:
    """Return rows in the space where the model measures distances."""
    return model.stream_.positions(np.ascontiguousarray(rows, np.float64)) / model.scale_


def plain_axes(model: StreamClusterer) -> tuple[int, int] | None:
    """Return the features that make a map as they are, or None if it takes a projection."""
    if model.n_features_in_ > 2:
        return None
    return (1, 0) if model.metric == "haversine" else (0, model.n_features_in_ - 1)


class Projection(NamedTuple):
    """The plane that keeps the cluster's centers farthest apart. It never stretches a distance."""

    origin: Floats
    directions: Floats

    @classmethod
    def fit(cls, points: Floats, labels: Ints) -> Self:
        step = 1 + points.size // _MOST_VALUES
        points = points[::step]
        labels = labels[::step]
        points = np.clip(points, *np.quantile(points, [0.002, 0.998], axis=0))  # Spikes must not turn it.
        ids, groups, counts = np.unique(labels, return_inverse=True, return_counts=True)
        centers = np.zeros((len(ids), points.shape[1]))
        np.add.at(centers, groups, points)
        # Small clusters count for more than their rows, and the spread within clusters only a little.
        weights = np.where(ids < 0, 0.1, 1.0)[groups] / np.sqrt(counts[groups])
        drawn_in = 0.7 * centers[groups] / counts[groups, None] + 0.3 * points
        origin = weights @ drawn_in / weights.sum()
        deviations = np.vstack([(drawn_in - origin) * np.sqrt(weights)[:, None], 0 * origin])
        return cls(origin, randomized_svd(deviations, 2, random_state=0)[2])

    def __call__(self, points: Floats) -> Floats:
        return (points - self.origin) @ self.directions.T
