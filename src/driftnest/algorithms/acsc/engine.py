"""ACSC between windows: it keeps only the last window's summary."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from driftnest.algorithms.acsc.ants import AntRules
from driftnest.algorithms.acsc.window import Windows, cluster_windows
from driftnest.algorithms.shared.checks import check_epsilon_search
from driftnest.algorithms.shared.epsilon import EpsilonSearch, advise_on_epsilon
from driftnest.algorithms.shared.snapshot import SnapshotEngine
from driftnest.kernels.arrays import Floats, Ints, Singles
from driftnest.kernels.random import seeded, seeded_run
from driftnest.kernels.scan import project_rows
from driftnest.model.engine import Grouping, Refresh
from driftnest.model.independent import IndependentWindows, Job, Worked
from driftnest.storage.declare import Unsaved, rule_of, saved
from driftnest.tracking.summary import Space, Summary

_SHARE_OF_HEIGHT = 1.0  # Epsilon is a mean distance between rows, as a height of the dendrogram is.


@saved
@dataclass
class AntColony(SnapshotEngine, IndependentWindows):
    rules: Unsaved[AntRules]
    sample_fraction: Unsaved[float]
    min_cluster_size: Unsaved[float]
    seed: Unsaved[int]
    search: EpsilonSearch | None

    def refresh(self, refresh: Refresh) -> Grouping:
        spaces = np.array([refresh.space])
        job = self.plan(refresh.positions, refresh.weights, spaces, refresh.window_number, refresh.closes)
        worked = job()
        self.n_distances = worked.n_distances + (self.n_distances if refresh.window_number else 0)
        if not self.search and not refresh.window_number and refresh.closes:
            n_alone = np.count_nonzero(worked.row_groups < 0)
            if 2 * n_alone > len(worked.row_groups):  # Some may be noise only for their weight.
                points = project_rows(refresh.positions, *refresh.space)
                n_alone = np.count_nonzero(self._trial(points, worked.epsilons) < 0)
            self.advice = advise_on_epsilon(
                self.epsilon,
                refresh.positions,
                refresh.space,
                n_alone / len(refresh.positions),
                _SHARE_OF_HEIGHT,
            )
        return Grouping(worked.summary, worked.row_groups)

    def plan(
        self, positions: Floats, weights: Floats, spaces: Floats, first_window: int, closes: bool = True
    ) -> Job:
        size = len(positions) // len(spaces)
        epsilons = np.full(len(spaces), self.epsilon)
        if self.search:
            for index, space in enumerate(spaces):
                rows = positions[index * size : (index + 1) * size]
                height = self.search.update(
                    rows, Space(*space), self.seed, first_window + index, closes, self._trial
                )
                self.epsilon = _SHARE_OF_HEIGHT * height
                epsilons[index] = self.epsilon
        randoms = seeded_run(self.seed, first_window, len(spaces))
        n_samples = max(1, round(self.sample_fraction * size))  # Equation 15.
        return partial(self._work, Windows(positions, weights, spaces, epsilons, randoms), n_samples)

    def _work(self, windows: Windows, n_samples: int) -> Worked:
        found, bounds, n_distances = cluster_windows(windows, self._rules(n_samples), self.min_cluster_size)
        reach = found.radii + windows.epsilons.repeat(bounds[1:] - bounds[:-1])
        summary = Summary(found.weights, found.means, found.variances, found.radii, reach, found.groups)
        worked = Worked(
            summary,
            bounds,
            windows.spaces,
            found.row_groups,
            windows.positions,
            windows.epsilons,
            n_distances,
        )
        size = len(windows.weights) // len(windows.spaces)
        if windows.weights.all():
            return worked
        # Rows of weight 0 are in no micro-cluster, so they are labeled afterward.
        for number, window_summary in enumerate(worked.summaries()):
            rows = number * size + np.flatnonzero(found.holders[number * size : (number + 1) * size] < 0)
            found.row_groups[rows] = window_summary.label(
                windows.positions[rows], Space(*windows.spaces[number])
            )
        return worked

    def _rules(self, n_samples: int) -> AntRules:
        return AntRules(0.0, n_samples, *self.rules[2:])

    def _trial(self, points: Singles, epsilons: Floats) -> Ints:
        """Return the points' groups at each epsilon. A point that is a cluster by itself gets -1."""
        spaces = np.zeros((len(epsilons), 2, points.shape[1]))
        positions = np.concatenate([points] * len(epsilons), dtype=float)
        spaces[:, 1] = 1.0
        randoms = seeded(self.seed, 0).repeat(len(epsilons))[:, None].copy()
        windows = Windows(positions, np.ones(len(positions)), spaces, epsilons, randoms)
        rules = self._rules(max(1, len(points) // 10))
        found, _, _ = cluster_windows(windows, rules, 2.0)
        return found.row_groups.reshape(len(epsilons), -1)


rule_of(AntColony)(check_epsilon_search)
