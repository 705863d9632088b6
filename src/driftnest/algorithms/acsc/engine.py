"""ACSC between windows: it keeps only the last window's summary."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from driftnest.algorithms.acsc.ants import AntRules
from driftnest.algorithms.acsc.window import Clustering, Windows, cluster_windows
from driftnest.algorithms.shared.epsilon import EpsilonSearch, advise_on_epsilon
from driftnest.algorithms.shared.snapshot import SnapshotEngine
from driftnest.kernels.arrays import Floats, Ints, Singles
from driftnest.kernels.random import seeded
from driftnest.kernels.scan import project_rows
from driftnest.model.engine import Refresh
from driftnest.model.lookahead import IndependentWindows, Worked
from driftnest.storage.schema import engines
from driftnest.tracking.summary import Space, Summary


@dataclass
class AntColony(SnapshotEngine, IndependentWindows):
    schema = engines.ACSC

    rules: AntRules
    sample_fraction: float
    min_cluster_size: float
    seed: int
    search: EpsilonSearch | None

    def refresh(self, refresh: Refresh) -> tuple[Summary, Ints]:
        [worked] = self.plan(
            refresh.positions, refresh.weights, [refresh.space], refresh.window_number, refresh.closes
        )()
        self.n_distances = worked.n_distances + (self.n_distances if refresh.window_number else 0)
        if not self.search and not refresh.window_number and refresh.closes:
            points = project_rows(refresh.positions, *refresh.space)
            n_alone = np.count_nonzero(np.bincount(self._trial(points, self.epsilon)[0]) == 1)
            self.advice = advise_on_epsilon(self.epsilon, points, float(n_alone / len(points)), self._trial)
        return worked.summary, worked.row_groups

    def plan(
        self, positions: Floats, weights: Floats, spaces: list[Space], first_window: int, closes: bool = True
    ) -> Callable[[], Iterator[Worked]]:
        size, epsilons = len(positions) // len(spaces), np.full(len(spaces), self.epsilon)
        for place, space in enumerate(spaces if self.search else ()):
            assert self.search
            points = project_rows(positions[place * size : (place + 1) * size], *space)
            self.epsilon = epsilons[place] = self.search.update(
                points, self._trial, self.seed, first_window + place, closes
            )
        randoms = np.array([seeded(self.seed, first_window + place) for place in range(len(spaces))])
        origins, gains = (np.array(arrays) for arrays in zip(*spaces, strict=True))
        n_samples = max(1, round(self.sample_fraction * size))  # Equation 15.
        return partial(
            self._work, Windows(positions, weights, origins, gains, epsilons, randoms), n_samples, spaces
        )

    def _work(self, windows: Windows, n_samples: int, spaces: list[Space]) -> Iterator[Worked]:
        results = cluster_windows(windows, self._rules(n_samples), self.min_cluster_size)
        return _summaries(results, windows, spaces)

    def _rules(self, n_samples: int) -> AntRules:
        return AntRules(0.0, n_samples, *self.rules[2:])

    def _trial(self, points: Singles, epsilon: float) -> tuple[Ints, int]:
        origins, randoms = np.zeros((1, points.shape[1])), seeded(self.seed, 0)[None]
        windows = Windows(
            points.astype(np.float64),
            np.ones(len(points)),
            origins,
            origins + 1,
            np.array([epsilon]),
            randoms,
        )
        [(found, _)] = cluster_windows(windows, self._rules(max(1, len(points) // 10)), 0.0)
        return found.clusters[found.holders], len(found.clusters)


def _summaries(
    results: Iterator[tuple[Clustering, int]], windows: Windows, spaces: list[Space]
) -> Iterator[Worked]:
    has_weightless_rows, epsilons = not windows.weights.all(), windows.epsilons.tolist()
    for place, (found, n_distances) in enumerate(results):
        summary = Summary(
            found.weights,
            found.means,
            found.variances,
            found.radii,
            found.radii + epsilons[place],
            found.groups,
        )
        if has_weightless_rows:
            rows = np.flatnonzero(found.holders < 0)
            found.row_groups[rows] = summary.label(
                windows.positions[place * len(found.holders) + rows], spaces[place]
            )
        yield Worked(summary, found.row_groups, spaces[place], epsilons[place], n_distances)
