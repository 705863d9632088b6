"""ACSC between windows: it keeps only the last window's summary."""

from dataclasses import dataclass

import numpy as np

from driftnest.algorithms.acsc.ants import Rules
from driftnest.algorithms.acsc.epsilon import EpsilonSearch, advise_on_epsilon
from driftnest.algorithms.acsc.window import cluster_window
from driftnest.kernels.arrays import Floats, Ints
from driftnest.kernels.lookup import Lookup, look_up
from driftnest.kernels.moments import group_moments, number_heavy_groups, scaled_radii
from driftnest.kernels.random import seeded
from driftnest.kernels.scan import project_rows
from driftnest.model.engine import Engine, Refresh
from driftnest.model.scaling import Space
from driftnest.model.storage import saved
from driftnest.model.summary import Summary
from driftnest.model.tracker import renumbered

saved(Rules)


@saved
@dataclass
class AntColony(Engine):
    rules: Rules
    sample_fraction: float
    min_cluster_size: float
    seed: int
    search: EpsilonSearch | None
    summary: Summary
    lookup: Lookup
    epsilon: float
    n_distances: int = 0
    advice: str = ""

    def refresh(self, refresh: Refresh) -> tuple[Summary, Ints]:
        points = project_rows(refresh.positions, *refresh.space)
        if self.search:
            self.epsilon = self.search.update(points, self.rules, self.seed, refresh.window_number)
        n_samples = max(1, round(self.sample_fraction * len(points)))  # Equation 15.
        rules = Rules(self.epsilon, n_samples, *self.rules[2:])
        holders, clusters, n_distances = cluster_window(points, refresh.weights, rules, seeded(self.seed, refresh.window_number))
        self.n_distances = n_distances + (self.n_distances if refresh.window_number else 0)

        weights, means, variances = group_moments(refresh.positions, refresh.weights, holders, len(clusters))
        radii = scaled_radii(variances, refresh.space.gain)
        groups = number_heavy_groups(clusters, weights, self.min_cluster_size)
        summary = Summary(weights, means, variances, radii, radii + self.epsilon, groups[:-1])
        row_groups = groups[holders]
        if not refresh.weights.all():
            weightless = np.flatnonzero(holders < 0)
            labels = np.empty(len(weightless), np.int64)
            look_up(summary.lookup(refresh.space), refresh.positions[weightless], labels, np.empty(len(labels)))
            row_groups[weightless] = labels
        if not self.search and not refresh.window_number:
            self.advice = advise_on_epsilon(points, row_groups, rules, self.seed)
        return summary, row_groups

    def adopt(self, summary: Summary, space: Space) -> None:
        self.summary, self.lookup = summary, summary.lookup(space)

    def relabel(self, new_ids: dict[int, int]) -> None:
        summary = self.summary._replace(labels=renumbered(self.summary.labels, new_ids))
        self.adopt(summary, Space(self.lookup.origin, self.lookup.gain))

    def current(self) -> Summary:
        return self.summary

    def predict(self, positions: Floats, labels: Ints, scores: Floats) -> None:
        look_up(self.lookup, positions, labels, scores)
