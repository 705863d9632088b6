"""ACSC between windows: it keeps only the last window's summary."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from driftnest.algorithms.acsc.ants import AntRules
from driftnest.algorithms.acsc.window import cluster_window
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
        points = project_rows(refresh.positions, *refresh.space)
        if self.search:
            self.epsilon = self.search.update(points, self._trial, self.seed, refresh.window_number)
        n_samples = max(1, round(self.sample_fraction * len(points)))  # Equation 15.
        rules = AntRules(self.epsilon, n_samples, *self.rules[2:])
        random = seeded(self.seed, refresh.window_number)
        holders, clusters, n_distances = cluster_window(points, refresh.weights, rules, random)
        self.n_distances = n_distances + (self.n_distances if refresh.window_number else 0)

        weights, means, variances = group_moments(refresh.positions, refresh.weights, holders, len(clusters))
        radii = scaled_radii(variances, refresh.space.gain)
        groups = number_heavy_groups(clusters, weights, self.min_cluster_size)
        summary = Summary(weights, means, variances, radii, radii + self.epsilon, groups[:-1])
        row_groups = groups[holders]
        if np.count_nonzero(refresh.weights) < len(points):
            row_groups[holders < 0] = summary.label(refresh.positions[holders < 0], refresh.space)
        if not self.search and not refresh.window_number and refresh.closes:
            n_alone = np.count_nonzero(np.bincount(clusters[holders[holders >= 0]]) == 1)
            self.advice = advise_on_epsilon(self.epsilon, points, float(n_alone / len(points)), self._trial)
        return summary, row_groups

    def _trial(self, points: Singles, epsilon: float) -> tuple[Ints, int]:
        rules = AntRules(epsilon, max(1, len(points) // 10), *self.rules[2:])
        holders, clusters, _ = cluster_window(points, np.ones(len(points)), rules, seeded(self.seed, 0))
        return clusters[holders], len(clusters)
