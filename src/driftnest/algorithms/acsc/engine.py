"""ACSC between windows: it keeps only the last window's summary."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import ClassVar, NamedTuple

import numpy as np

from driftnest.algorithms.acsc.ants import AntRules
from driftnest.algorithms.acsc.window import WindowClustering, cluster_window
from driftnest.kernels.arrays import Ints, Singles
from driftnest.kernels.moments import group_moments, number_heavy_groups, scaled_radii
from driftnest.kernels.random import seeded
from driftnest.kernels.scan import project_rows
from driftnest.model.advice import advise_on_epsilon
from driftnest.model.engine import Refresh
from driftnest.model.epsilon import EpsilonSearch
from driftnest.model.snapshot import SnapshotEngine
from driftnest.model.storage import saved
from driftnest.model.summary import Summary

saved(AntRules)


class WindowResult(NamedTuple):
    summary: Summary
    row_groups: Ints
    clustering: WindowClustering

    def share_alone(self) -> float:
        holders, clusters, _ = self.clustering
        return float(np.count_nonzero(np.bincount(clusters[holders[holders >= 0]]) == 1) / len(holders))


@saved
@dataclass
class AntColony(SnapshotEngine):
    keeps_window_summaries: ClassVar[bool] = True

    rules: AntRules
    sample_fraction: float
    min_cluster_size: float
    seed: int
    search: EpsilonSearch | None

    def refresh(self, refresh: Refresh) -> tuple[Summary, Ints]:
        self.n_distances *= refresh.window_number > 0
        result = self.plan(refresh)()
        if not self.search and not refresh.window_number and refresh.closes:
            points = project_rows(refresh.positions, *refresh.space)
            self.advice = advise_on_epsilon(self.epsilon, points, result.share_alone(), self._trial)
        return self.accept(result)

    def plan(self, refresh: Refresh) -> Callable[[], WindowResult]:
        points = None
        if self.search:
            points = project_rows(refresh.positions, *refresh.space)
            self.epsilon = self.search.update(points, self._trial, self.seed, refresh.window_number)
        n_samples = max(1, round(self.sample_fraction * len(refresh.positions)))  # Equation 15.
        return partial(self._summarize, refresh, points, AntRules(self.epsilon, n_samples, *self.rules[2:]))

    def accept(self, result: WindowResult) -> tuple[Summary, Ints]:
        self.n_distances += result.clustering.n_distances
        return result.summary, result.row_groups

    def _summarize(self, refresh: Refresh, points: Singles | None, rules: AntRules) -> WindowResult:
        points = project_rows(refresh.positions, *refresh.space) if points is None else points
        clustering = cluster_window(points, refresh.weights, rules, seeded(self.seed, refresh.window_number))
        holders, clusters, _ = clustering
        weights, means, variances = group_moments(refresh.positions, refresh.weights, holders, len(clusters))
        radii = scaled_radii(variances, refresh.space.gain)
        groups = number_heavy_groups(clusters, weights, self.min_cluster_size)
        summary = Summary(weights, means, variances, radii, radii + rules.epsilon, groups[:-1])
        row_groups = groups[holders]
        if np.count_nonzero(refresh.weights) < len(points):
            row_groups[holders < 0] = summary.label(refresh.positions[holders < 0], refresh.space)
        return WindowResult(summary, row_groups, clustering)

    def _trial(self, points: Singles, epsilon: float) -> tuple[Ints, int]:
        rules = AntRules(epsilon, max(1, len(points) // 10), *self.rules[2:])
        holders, clusters, _ = cluster_window(points, np.ones(len(points)), rules, seeded(self.seed, 0))
        return clusters[holders], len(clusters)
