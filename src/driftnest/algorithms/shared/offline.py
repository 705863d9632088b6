"""The offline step that CluStream and ClusTree share: k-means or DBSCAN over micro-clusters."""

from abc import abstractmethod
from dataclasses import KW_ONLY, dataclass
from typing import Annotated, Any

import numpy as np

from driftnest.algorithms.shared.checks import require_past
from driftnest.algorithms.shared.epsilon import EPSILONS
from driftnest.algorithms.shared.snapshot import SnapshotEngine
from driftnest.kernels.arrays import Floats, Ints, Singles
from driftnest.kernels.blocks import pairwise_distances
from driftnest.kernels.dbscan import dbscan
from driftnest.kernels.kmeans import kmeans
from driftnest.kernels.moments import group_moments, number_heavy_groups, pooled_moments, scaled_radii
from driftnest.kernels.random import RandomState, seeded
from driftnest.kernels.scan import project_rows
from driftnest.kernels.silhouette import mean_silhouette, shapeless_silhouette
from driftnest.model.engine import Grouping, Refresh
from driftnest.model.estimator import StreamClusterer
from driftnest.model.parameters import integer, one_of, parameter, positive
from driftnest.model.window import WINDOW_SIZES
from driftnest.storage import kinds
from driftnest.storage.declare import Unsaved, rule_of, saved
from driftnest.storage.values import Time
from driftnest.tracking.summary import Summary

MOST_AUTO_CLUSTERS = 32
_SAMPLE_SIZE = 256
_STARTS = 3
_TRIMS = 3
_OUTLIER_RADII = 4.0
_PATIENCE = 5  # The search for k ends after this many values that are no better.
_MARGIN = 0.02  # Added to the silhouette of the previous window's k, to keep k steady.
_MOST_GAP_SAMPLES = 2000


@dataclass(eq=False, repr=False)
class TwoStepClusterer(StreamClusterer):
    n_clusters: int | str = parameter(
        "auto",
        integer(1, 10_000) | one_of("auto"),
        "The k of k-means. 'auto' picks the k with the best silhouette, up to "
        f"{MOST_AUTO_CLUSTERS}, in each window.",
    )
    _: KW_ONLY
    offline: str = parameter(
        "kmeans", one_of("kmeans", "dbscan"), "How micro-clusters are grouped into clusters."
    )
    dbscan_epsilon: float | str = parameter(
        "auto",
        EPSILONS,
        "DBSCAN's radius, after scaling. 'auto' is twice the usual gap between micro-clusters.",
    )
    min_cluster_size: float = parameter(
        5, positive(), "A cluster with less weight is noise. For DBSCAN, this is also the weight of a core."
    )
    window_size: int = parameter(1000, WINDOW_SIZES, "The rows between offline steps.")

    def _engine_fields(self, settings: dict[str, Any]) -> dict[str, Any]:
        names = "n_clusters", "offline", "dbscan_epsilon", "min_cluster_size"
        return {"seed": settings["random_state"], **{name: settings[name] for name in names}}


@saved
@dataclass(kw_only=True)
class TwoStepEngine(SnapshotEngine):
    n_clusters: Unsaved[int | str]
    offline: Unsaved[str]
    dbscan_epsilon: Unsaved[float | str]
    min_cluster_size: Unsaved[float]
    seed: Unsaved[int]
    last_k: Annotated[int, kinds.integer(0, 10_000)] = 0
    time: Time = 0.0  # Of the last row.

    @abstractmethod
    def _learn_window(self, refresh: Refresh) -> tuple[Floats, Floats, Floats]:
        """Learn the open rows, and return the micro-clusters' weights, means and variances."""

    def refresh(self, refresh: Refresh) -> Grouping:
        if not refresh.window_number:
            self.n_distances = 0
            self.last_k = 0
        weights, means, variances = self._learn_window(refresh)
        centers = project_rows(means, *refresh.space)
        radii = scaled_radii(variances, refresh.space.gain)
        if self.offline == "dbscan":
            self.epsilon = (
                2 * _usual_gap(centers, radii)
                if isinstance(self.dbscan_epsilon, str)
                else self.dbscan_epsilon
            )
            groups, cost = dbscan(centers, weights, self.epsilon, self.min_cluster_size)
            reach = radii + np.maximum(radii, self.epsilon)
        else:
            random = seeded(self.seed, refresh.window_number)
            k = self._choose_k(refresh, random) if isinstance(self.n_clusters, str) else self.n_clusters
            groups, cost = _trimmed_kmeans(centers, radii, weights, k, self.min_cluster_size, random)
            # A micro-cluster of one row has no radius, so its cluster's spread sets its reach.
            pooled = pooled_moments(means, variances, weights, groups, k)[2]
            reach = 2 * radii + 1.5 * scaled_radii(pooled, refresh.space.gain)[groups]
        self.n_distances += cost
        labels = number_heavy_groups(groups, weights, self.min_cluster_size)[:-1]
        summary = Summary(weights, means, variances, radii, reach, labels)
        return Grouping(summary, summary.label(refresh.positions[-refresh.n_new :], refresh.space))

    def _choose_k(self, refresh: Refresh, random: RandomState) -> int:
        """Return the k with the best silhouette on a sample of the window, or 1 if none shows structure."""
        rows = np.flatnonzero(refresh.weights)
        if len(rows) > _SAMPLE_SIZE:
            rows = np.random.default_rng([self.seed, refresh.window_number]).choice(
                rows, _SAMPLE_SIZE, replace=False
            )
        points = _without_spikes(project_rows(refresh.positions[rows], *refresh.space))
        weights = np.ones(len(points))
        distances = pairwise_distances(points)
        apart = distances[:32, : len(points)]
        if not apart.any():
            return max(self.last_k, 1)
        best_k = 1
        best = shapeless_silhouette(apart[apart > 0].astype(np.float64), points.shape[1]) + 3 * _MARGIN
        for k in range(2, min(MOST_AUTO_CLUSTERS, len(points) // 4) + 1):
            groups, cost = kmeans(points, weights, k, 1, random)
            self.n_distances += cost
            score = mean_silhouette(distances, groups, weights)
            if k == self.last_k:
                score += _MARGIN
            if score > best:
                best_k = k
                best = score
            if k >= max(best_k, self.last_k) + _PATIENCE:
                break
        self.last_k = best_k
        return best_k


@rule_of(TwoStepEngine)
def _time_is_past(engine: Any, settings: Any) -> None:
    require_past(engine.time, settings)


def _without_spikes(points: Singles) -> Singles:
    """Leave out the few rows so distant that a cut around them would have a perfect silhouette."""
    if len(points) < 30:
        return points
    gaps = np.abs(points - np.median(points, axis=0)).max(axis=1)
    return points[gaps <= 10 * np.partition(gaps, -3)[-3]]


def _trimmed_kmeans(
    centers: Singles, radii: Floats, weights: Floats, k: int, least_weight: float, random: RandomState
) -> tuple[Ints, int]:
    """Run k-means so that a few lone rows neither use up a center nor join a distant cluster."""
    groups = np.zeros(len(weights), np.int64)
    n_distances = 0
    for _ in range(_TRIMS):
        kept = groups >= 0
        groups[kept], cost = kmeans(centers[kept], weights[kept], k, _STARTS, random)
        n_distances += cost
        totals, means, _ = group_moments(centers.astype(np.float64), weights, groups, k)
        is_light = kept & (totals[groups] < least_weight)
        squares = np.square(centers - means[groups]).sum(axis=1)
        groups[is_light] = -1
        if not is_light.any() or weights[groups >= 0].sum() < k * least_weight:
            break
    spreads = group_moments((squares + radii**2)[:, None], weights, groups, k)[1][groups, 0]
    groups[(weights < least_weight) & (squares > _OUTLIER_RADII**2 * spreads)] = -1
    return groups, n_distances


def _usual_gap(centers: Singles, radii: Floats) -> float:
    """Return the distance within which nine in ten micro-clusters have another."""
    if len(centers) < 2:
        return float(radii.sum())
    distances = pairwise_distances(np.ascontiguousarray(centers[:: 1 + len(centers) // _MOST_GAP_SAMPLES]))
    np.fill_diagonal(distances, np.inf)
    return float(np.quantile(distances.min(axis=1), 0.9))
