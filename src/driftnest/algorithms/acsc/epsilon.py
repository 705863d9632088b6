"""Choose epsilon without labels.

A sample of the window's raw rows is clustered at a ladder of radii. Each result is scored by how far
its silhouette beats that of a cut through one shapeless cloud. Scores are averaged over checks, so
the choice is steady but follows the stream.
"""

import math
from dataclasses import dataclass, field

import numpy as np

from driftnest.algorithms.acsc.ants import Rules
from driftnest.algorithms.acsc.window import cluster_window
from driftnest.kernels.arrays import Floats, Singles
from driftnest.kernels.moments import number_heavy_groups
from driftnest.kernels.random import seeded
from driftnest.kernels.scan import pairwise_distances
from driftnest.kernels.silhouette import mean_silhouette
from driftnest.model.storage import saved

SAMPLE_ROWS = 256
WINDOWS_BETWEEN_CHECKS = 12
# When the rows' spread grows by this factor, the next check comes forward.
SPREAD_GROWTH = 3.0

_RUNGS_PER_DOUBLING = 4
# The ladder ends this far below the stream's breadth. Without that, a run of rows from one tight
# cluster would shrink the radius to the fine structure inside it.
_MOST_RUNGS = 24
_BREADTH_MEMORY = 0.9
_MEMORY = 0.4  # The share of the old scores that a check keeps.
_TIE = 0.02  # Scores this close count as equal.
_HOPELESS = 0.15  # The descent stops after a doubling spent this far below the best score.


@saved
@dataclass
class EpsilonSearch:
    unit: float = 0.0  # The radius of rung 0: the mean distance between the first rows.
    scores: dict[int, float] = field(default_factory=dict)
    rung: float = 0.0
    checked_window: int = 0
    checked_spread: float = 0.0
    breadth: float = 0.0  # The greatest mean distance between rows, fading from check to check.

    def update(self, points: Singles, rules: Rules, seed: int, window_number: int) -> float:
        """Return the radius for this window. Checks come at windows 0, 1, 2, 4 and 8, then at a steady rate."""
        if not window_number:
            self.unit, self.scores, self.breadth, self.checked_spread = 0.0, {}, 0.0, 0.0
        spread = float(np.abs(np.diff(points[:: max(1, len(points) // 64)], axis=0)).sum())
        waited = window_number - self.checked_window
        has_grown = spread > SPREAD_GROWTH * self.checked_spread
        if not self.unit or waited >= min(1 if has_grown else WINDOWS_BETWEEN_CHECKS, self.checked_window):
            self._check(points, rules, seed, window_number)
            self.checked_window, self.checked_spread = window_number, max(spread, self.checked_spread / 2)
        return self._radius(self.rung)

    def _radius(self, rung: float) -> float:
        return self.unit * 2 ** (rung / _RUNGS_PER_DOUBLING)

    def _rung_of(self, radius: float) -> int:
        return round(_RUNGS_PER_DOUBLING * math.log2(radius / self.unit))

    def _check(self, points: Singles, rules: Rules, seed: int, window_number: int) -> None:
        if len(points) > SAMPLE_ROWS:
            chosen = np.random.default_rng([seed, window_number]).choice(
                len(points), SAMPLE_ROWS, replace=False
            )
            points = points[np.sort(chosen)]
        distances = pairwise_distances(points)
        apart = distances[:: max(1, len(points) // 32), : len(points)]
        apart = apart[apart > 0].astype(np.float64)
        if not len(apart):
            return
        self.unit = self.unit or float(apart.mean())
        self.breadth = max(float(apart.mean()), _BREADTH_MEMORY * self.breadth)
        top, bottom = self._rung_of(apart.mean()) + 1, self._rung_of(self.breadth) - _MOST_RUNGS
        if top <= bottom + _MOST_RUNGS // 2:
            return
        baseline = _shapeless_silhouette(apart, points.shape[1])

        found: dict[int, float] = {}
        weights, n_hopeless = np.ones(len(points)), 0
        for rung in range(top, bottom, -1):
            trial = Rules(self._radius(rung), max(1, len(points) // 10), *rules[2:])
            holders, clusters, _ = cluster_window(points, weights, trial, seeded(seed, window_number))
            groups = number_heavy_groups(clusters[holders], weights, 2.0)[:-1]
            found[rung] = mean_silhouette(distances, groups) - baseline
            n_hopeless = n_hopeless + 1 if found[rung] < max(found.values()) - _HOPELESS else 0
            if (
                len(clusters) > len(points) / 4
                or n_hopeless == _RUNGS_PER_DOUBLING
                or found[rung] + baseline == 1
            ):
                break
        for rung in self.scores.keys() | found.keys():
            self.scores[rung] = _MEMORY * self.scores.get(rung, 0.0) + (1 - _MEMORY) * found.get(
                rung, -baseline
            )
        self.scores = {
            rung: score for rung, score in sorted(self.scores.items()) if bottom < rung <= top + _MOST_RUNGS
        }
        self.rung = self._best_rung(one_cluster=max(top + 2, self._rung_of(apart.max()) - 1))

    def _best_rung(self, one_cluster: int) -> float:
        """Return a rung high in the run of best scores, where a cluster is least likely to break."""
        low = high = max(self.scores, key=self.scores.__getitem__)
        if self.scores[low] <= 0:
            return one_cluster
        floor = self.scores[low] - _TIE
        while self.scores.get(low - 1, -1.0) >= floor:
            low -= 1
        while self.scores.get(high + 1, -1.0) >= floor:
            high += 1
        return low + 0.75 * (high - low)


def _shapeless_silhouette(distances: Floats, n_features: int) -> float:
    """Return about the best silhouette of any cut through a Gaussian with distances like these.

    In d dimensions, a Gaussian's squared distances have a relative variance of 2 / d. Clusters
    and heavy tails raise that variance too, so the estimate of d has a floor.
    """
    squares = (distances / distances.mean()) ** 2
    dimension = 2 * squares.mean() ** 2 / max(squares.var(), 1e-9)
    return 0.64 / max(dimension, min(n_features, 2)) ** 0.8
