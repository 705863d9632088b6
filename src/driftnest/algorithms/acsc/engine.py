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
        worked = self.plan(
            refresh.positions, refresh.weights, spaces, refresh.window_number, refresh.closes
        )()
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
        for place, space in enumerate(spaces if self.search else ()):
            assert self.search
            own = positions[place * size : (place + 1) * size]
            height = self.search.update(
                own, Space(*space), self.seed, first_window + place, closes, self._trial
            )
            self.epsilon = epsilons[place] = _SHARE_OF_HEIGHT * height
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
        for number, own in enumerate([] if windows.weights.all() else worked.summaries()):
            rows = number * size + np.flatnonzero(found.holders[number * size : (number + 1) * size] < 0)
            found.row_groups[rows] = own.label(windows.positions[rows], Space(*windows.spaces[number]))
        return worked

    def _rules(self, n_samples: int) -> AntRules:
        return AntRules(0.0, n_samples, *self.rules[2:])

    def _trial(self, points: Singles, epsilons: Floats) -> Ints:
        """A row that is a cluster by itself gets -1."""
        spaces = np.zeros((len(epsilons), 2, points.shape[1]))
        positions = np.concatenate([points] * len(epsilons), dtype=float)
        spaces[:, 1], randoms = 1.0, seeded(self.seed, 0).repeat(len(epsilons))[:, None].copy()
        windows = Windows(positions, np.ones(len(positions)), spaces, epsilons, randoms)
        return cluster_windows(windows, self._rules(max(1, len(points) // 10)), 2.0)[0].row_groups.reshape(
            len(epsilons), -1
        )


rule_of(AntColony)(check_epsilon_search)
