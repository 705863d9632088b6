"""Choose epsilon without labels.

A sample of the window's raw rows is clustered at a ladder of radii. Each result is scored by how far
its silhouette beats that of a cut through one shapeless cloud. Scores are averaged over checks, so
the choice is steady but follows the stream.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from driftnest.algorithms.shared.order import DEPENDENT, measure_order, order_scores
from driftnest.kernels.arrays import Ints, Singles
from driftnest.kernels.moments import number_heavy_groups
from driftnest.kernels.scan import pairwise_distances
from driftnest.kernels.silhouette import mean_silhouette, shapeless_silhouette
from driftnest.model.parameters import one_of, positive
from driftnest.storage.schema.engines import EPSILON_SEARCH

EPSILONS = positive(1e15) | one_of("auto")

SAMPLE_ROWS = 256
# Checks come this many windows apart. The wait doubles, up to the most, while the radius holds still.
LEAST_WAIT, MOST_WAIT = 16, 256
# When the rows' spread grows by this factor, the next check comes forward.
SPREAD_GROWTH = 3.0

_FEWEST_ROWS_FOR_ADVICE = 30
_RUNGS_PER_DOUBLING = 4
# The ladder ends this far below the stream's breadth. Without that, a run of rows from one tight
# cluster would shrink the radius to the fine structure inside it.
_MOST_RUNGS = 24
# Rows that follow each other closely make clumps at any radius, so their ladder ends sooner.
_MOST_RUNGS_IN_ORDER = 16
_BREADTH_MEMORY = 0.985  # For each window.
_MEMORY = 0.4  # The share of the old scores that a check keeps.
_TIE = 0.02  # Scores this close count as equal.
# Cutting a clump off the tail of one cloud gives a silhouette of up to about this.
_TAIL_SILHOUETTE = 0.65
_HOPELESS = 0.15  # The descent stops after a doubling spent this far below the best score.

# Clusters points at a radius. It returns the group of each, and the number of micro-clusters.
Trial = Callable[[Singles, float], tuple[Ints, int]]


@EPSILON_SEARCH.bind
@dataclass
class EpsilonSearch:
    unit: float = 0.0  # The radius of rung 0: the mean distance between the first rows.
    scores: dict[int, float] = field(default_factory=dict)
    rung: float = 0.0
    checked_window: int = 0
    checked_spread: float = 0.0
    wait: int = LEAST_WAIT
    breadth: float = 0.0  # The greatest mean distance between rows, fading.

    def update(
        self, points: Singles, trial: Trial, seed: int, window_number: int, closes: bool = True
    ) -> float:
        """Return the radius for this window. Checks come at 2, 8, 32, ... rows, at windows 0, 1, 3, 9, ..."""
        if not window_number:
            if self.unit and not closes and len(points).bit_length() % 2 and len(points) < 8 * SAMPLE_ROWS:
                return self._radius(self.rung)
            self.unit, self.scores, self.breadth, self.checked_spread = 0.0, {}, 0.0, 0.0
        spread = float(np.abs(np.diff(points[:: max(1, len(points) // 64)], axis=0)).sum())
        waited = window_number - self.checked_window
        has_grown = spread > SPREAD_GROWTH * self.checked_spread
        if not self.unit or waited >= min(1 if has_grown else self.wait, 2 * self.checked_window):
            before = self.rung
            self._check(points, trial, seed, window_number)
            is_steady = waited >= self.wait and abs(self.rung - before) <= 1
            self.wait = min(2 * self.wait, MOST_WAIT) if is_steady else LEAST_WAIT
            self.checked_window, self.checked_spread = window_number, max(spread, self.checked_spread / 2)
        return self._radius(self.rung)

    def _radius(self, rung: float) -> float:
        return self.unit * 2 ** (rung / _RUNGS_PER_DOUBLING)

    def _rung_of(self, radius: float) -> int:
        return round(_RUNGS_PER_DOUBLING * math.log2(radius / self.unit))

    def _check(self, points: Singles, trial: Trial, seed: int, window_number: int) -> None:
        is_slow = order_scores(measure_order(points))[1] > DEPENDENT
        n_rungs = _MOST_RUNGS_IN_ORDER if is_slow else _MOST_RUNGS
        if len(points) > SAMPLE_ROWS:
            chosen = np.random.default_rng([seed, window_number]).choice(
                len(points), SAMPLE_ROWS, replace=False
            )
            points = points[np.sort(chosen)]
        distances = pairwise_distances(points)
        some = distances[:: max(1, len(points) // 32), : len(points)]
        apart = some[some > 0].astype(np.float64)
        if not len(apart):
            return
        apart = apart[
            apart <= 10 * np.partition(apart, len(apart) * 9 // 10)[len(apart) * 9 // 10]
        ]  # No spikes.
        self.unit = self.unit or float(apart.mean())
        self.breadth = max(
            float(apart.mean()), _BREADTH_MEMORY ** (window_number - self.checked_window) * self.breadth
        )
        top, bottom = self._rung_of(apart.mean()) + 1, self._rung_of(self.breadth) - n_rungs
        if top <= bottom + n_rungs // 2:
            return
        baseline = shapeless_silhouette(apart, points.shape[1])

        found: dict[int, float] = {}
        weights, n_hopeless = np.ones(len(points)), 0
        for rung in range(top, bottom, -1):
            groups, n_micro = trial(points, self._radius(rung))
            groups = number_heavy_groups(groups, weights, 2.0)[:-1]
            score = mean_silhouette(distances, groups, weights)
            is_tail = 0 < score < _TAIL_SILHOUETTE and np.bincount(groups + 1).max() > 0.95 * len(points)
            found[rung] = (0.0 if is_tail else score) - baseline
            n_hopeless = n_hopeless + 1 if found[rung] < max(found.values()) - _HOPELESS else 0
            if n_micro > len(points) / 4 or n_hopeless == _RUNGS_PER_DOUBLING:
                break
        if self.scores and max(found.values()) <= _TIE:  # No radius finds anything, so none gains on another.
            found = dict.fromkeys(self.scores, 0.0)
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


def advise_on_epsilon(epsilon: float, points: Singles, share_alone: float, trial: Trial) -> str:
    """Warn if epsilon leaves most rows on their own, or spans all of them with room to spare."""
    if len(points) < _FEWEST_ROWS_FOR_ADVICE:
        return ""
    if share_alone > 0.5:
        problem = f"too small: at {epsilon:g}, {share_alone:.0%} of the first rows stand alone"
    elif epsilon > 2 * (width := float(np.linalg.norm(np.ptp(points, axis=0).astype(np.float64)))) > 0:
        problem = f"too large: {epsilon:g} is far more than the first rows span ({width:.3g})"
    else:
        return ""
    return (
        f"epsilon looks {problem}. Try epsilon={EpsilonSearch().update(points, trial, 0, 0):.3g}, or "
        "epsilon='auto'."
    )
