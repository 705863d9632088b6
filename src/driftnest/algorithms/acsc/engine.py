"""ACSC between windows: it keeps only the last window's summary."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from driftnest.algorithms.acsc.ants import Rules
from driftnest.algorithms.acsc.epsilon import EpsilonSearch
from driftnest.algorithms.acsc.window import cluster_window
from driftnest.kernels.arrays import Floats, Ints
from driftnest.kernels.lookup import Lookup, look_up
from driftnest.kernels.moments import group_moments, number_heavy_groups, scaled_radii
from driftnest.kernels.random import seeded
from driftnest.kernels.scan import project_rows
from driftnest.model.advice import advise_on_epsilon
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
    space: Space
    epsilon: float
    n_distances: int = 0
    advice: str = ""

    def refresh(self, refresh: Refresh) -> tuple[Summary, Ints]:
        points = project_rows(refresh.positions, *refresh.space)
        if self.search:
            self.epsilon = self.search.update(points, self.rules, self.seed, refresh.window_number)
        n_samples = max(1, round(self.sample_fraction * len(points)))  # Equation 15.
        rules = Rules(self.epsilon, n_samples, *self.rules[2:])
        holders, clusters, n_distances = cluster_window(
            points, refresh.weights, rules, seeded(self.seed, refresh.window_number)
        )
        self.n_distances = n_distances + (self.n_distances if refresh.window_number else 0)

        weights, means, variances = group_moments(refresh.positions, refresh.weights, holders, len(clusters))
        radii = scaled_radii(variances, refresh.space.gain)
        groups = number_heavy_groups(clusters, weights, self.min_cluster_size)
        summary = Summary(weights, means, variances, radii, radii + self.epsilon, groups[:-1])
        row_groups = groups[holders]
        if np.count_nonzero(refresh.weights) < len(points):
            weightless = np.flatnonzero(holders < 0)
            labels = np.empty(len(weightless), np.int64)
            look_up(
                summary.lookup(refresh.space), refresh.positions[weightless], labels, np.empty(len(labels))
            )
            row_groups[weightless] = labels
        if not self.search and not refresh.window_number and refresh.closes:
            share_alone = (
                float(np.mean(np.bincount(clusters[holders])[clusters[holders]] == 1))
                if len(clusters)
                else 0.0
            )
            self.advice = advise_on_epsilon(
                self.epsilon, points, share_alone, lambda: EpsilonSearch().update(points, rules, self.seed, 0)
            )
        return summary, row_groups

    def adopt(self, summary: Summary, space: Space) -> None:
        self.summary, self.space = summary, space
        self.__dict__.pop("lookup", None)

    def relabel(self, new_ids: dict[int, int]) -> None:
        summary = self.summary._replace(labels=renumbered(self.summary.labels, new_ids))
        self.adopt(summary, self.space)

    @cached_property
    def lookup(self) -> Lookup:
        """Built on demand, since a call that spans many windows needs only the last."""
        return self.summary.lookup(self.space)

    def current(self) -> Summary:
        return self.summary

    def predict(self, positions: Floats, labels: Ints, scores: Floats) -> None:
        look_up(self.lookup, positions, labels, scores)
