"""Choose epsilon without labels.

The dendrogram of a sample of the window's raw rows is cut at a ladder of heights. Each cut is scored by how
far its silhouette beats that of a cut through one shapeless cloud. Scores are averaged over checks, so the
choice is steady but follows the stream. A height is the mean distance between the rows of two clusters.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Annotated, Any

import numpy as np

from driftnest.algorithms.shared.dendrogram import silhouettes_of_cuts
from driftnest.kernels.arrays import Floats, Ints, Singles
from driftnest.kernels.blocks import pairwise_distances
from driftnest.kernels.columns import column_extremes
from driftnest.kernels.jit import kernel
from driftnest.kernels.order import DEPENDENT, measure_order, order_scores
from driftnest.kernels.random import seeded, stratified
from driftnest.kernels.scan import project_rows
from driftnest.kernels.silhouette import mean_silhouette, shapeless_silhouette
from driftnest.model.parameters import one_of, positive
from driftnest.storage.declare import saved
from driftnest.storage.kinds import Map, integer, real
from driftnest.storage.values import Amount, Count
from driftnest.tracking.summary import Space

EPSILONS = positive(1e15) | one_of("auto")

SAMPLE_ROWS = 256
# The windows between checks. While the rows' spread changes, the wait starts at the least and doubles for
# as long as the radius is steady. While the spread is steady, the wait is the most.
LEAST_WAIT = 16
MOST_WAIT = 256
SPREAD_CHANGE = 1.4  # The spread has changed if it differs by this factor.
SPREAD_GROWTH = 3.0  # Growth by this factor forces a check at once.

_SPREAD_ROWS = 64
_EARLY_WINDOWS = 9
# A cut with fewer rows for each cluster is not scored, unless it has only a few clusters.
_ROWS_FOR_A_CLUSTER = 4
_FEW_CLUSTERS = 8
_FEWEST_ROWS_FOR_ADVICE = 30
_RUNGS_PER_DOUBLING = 4
_RUNG_LIMIT = 2000  # Bounds a saved rung, so that its radius is finite.
# The ladder ends this far below the stream's breadth. Without that, a run of rows from one tight
# cluster would shrink the radius to the fine structure inside it.
_MOST_RUNGS = 24
# Rows that follow each other closely make clumps at any radius, so their ladder ends sooner.
_MOST_RUNGS_IN_ORDER = 16
_BREADTH_MEMORY = 0.985  # For each window.
_MEMORY = 0.4  # The share of the old scores that a check keeps.
_TIE = 0.03  # Scores this close count as equal.


# A method's clusters differ from the dendrogram's, so it may try these offsets from the best rung.
_TRIED = np.array([0.0, -2.5, 1.0])
_TO_WIN = np.array([0.0, _TIE / 2, _TIE])  # Margins. A wrong merge loses an id, so a rise needs most.
# Clusters points at each of some radii, and returns a row of groups for each.
Trial = Callable[[Singles, Floats], Ints]


@saved
@dataclass
class EpsilonSearch:
    unit: Amount = 0.0  # The radius of rung 0: the mean distance between the first rows.
    scores: Annotated[dict[int, float], Map(integer(-_RUNG_LIMIT, _RUNG_LIMIT), real())] = field(
        default_factory=dict
    )
    rung: Annotated[float, real(-_RUNG_LIMIT, _RUNG_LIMIT)] = 0.0
    checked_window: Count = 0
    checked_spread: Annotated[float, real(0, math.inf)] = 0.0
    wait: Count = LEAST_WAIT
    breadth: Amount = 0.0  # The greatest mean distance between rows, fading.

    def update(
        self,
        positions: Floats,
        space: Space,
        seed: int,
        window_number: int,
        closes: bool,
        trial: Trial | None = None,
    ) -> float:
        """Return the height for this window. The first checks come in window 0, and at 1, 3 and 9."""
        if not window_number:
            if self.unit and not closes and SAMPLE_ROWS <= len(positions) < 8 * SAMPLE_ROWS:
                return self._radius(self.rung)
            self.unit = 0.0
            self.scores = {}
            self.breadth = 0.0
            self.checked_spread = 0.0
        spread = _spread(positions, space.gain)
        waited = window_number - self.checked_window
        has_moved = not 1 / SPREAD_CHANGE * spread <= self.checked_spread <= SPREAD_CHANGE * spread
        if spread > SPREAD_GROWTH * self.checked_spread:
            wait = 1
        elif has_moved:
            wait = self.wait
        else:
            wait = MOST_WAIT
        if window_number <= _EARLY_WINDOWS:
            wait = min(wait, 2 * self.checked_window)
        if not self.unit or waited >= wait:
            before = self.rung
            self._check(positions, space, seed, window_number, trial)
            is_steady = waited >= self.wait and abs(self.rung - before) <= 1
            self.wait = min(2 * self.wait, MOST_WAIT) if is_steady else LEAST_WAIT
            self.checked_window = window_number
            self.checked_spread = max(spread, self.checked_spread / 2)
        return self._radius(self.rung)

    def _radius(self, rung: Any) -> Any:
        return self.unit * 2 ** (rung / _RUNGS_PER_DOUBLING)

    def _rung_of(self, radius: float) -> int:
        return round(_RUNGS_PER_DOUBLING * math.log2(radius / self.unit))

    def _check(
        self, positions: Floats, space: Space, seed: int, window_number: int, trial: Trial | None
    ) -> None:
        points = project_rows(positions, *space)
        is_slow = order_scores(measure_order(points))[1] > DEPENDENT
        n_rungs = _MOST_RUNGS_IN_ORDER if is_slow else _MOST_RUNGS
        if len(points) > SAMPLE_ROWS:
            points = points.take(stratified(len(points), SAMPLE_ROWS, seeded(seed, -1 - window_number)), 0)
        distances = pairwise_distances(points)
        some = distances[:: max(1, len(points) // 32), : len(points)]
        apart = some[some > 0]
        if not len(apart):
            return
        apart.partition(len(apart) * 9 // 10)
        apart = apart[apart <= 10 * apart[len(apart) * 9 // 10]].astype(np.float64)  # No spikes.
        mean = float(apart.sum()) / len(apart)
        self.unit = self.unit or mean
        self.breadth = max(mean, _BREADTH_MEMORY ** (window_number - self.checked_window) * self.breadth)
        top = self._rung_of(mean) + 1
        bottom = self._rung_of(self.breadth) - n_rungs
        if top <= bottom + n_rungs // 2:
            return
        baseline = 1.05 * shapeless_silhouette(apart, points.shape[1])  # A sample may beat it by chance.

        rungs = np.arange(bottom + 1, top + 1)
        most = max(len(points) // _ROWS_FOR_A_CLUSTER, min(len(points) // 2, _FEW_CLUSTERS))
        scores = silhouettes_of_cuts(distances, self._radius(rungs), most) - baseline
        found = {
            rung: score
            for rung, score in zip(rungs.tolist(), scores.tolist(), strict=True)
            if not math.isnan(score)
        }
        found = found or {top: -baseline}
        if self.scores and max(found.values()) <= _TIE:  # No radius finds anything, so none gains on another.
            found = dict.fromkeys(self.scores, 0.0)
        for rung in self.scores.keys() | found.keys():
            old = self.scores.get(rung, 0.0)
            new = found.get(rung, -baseline)
            self.scores[rung] = _MEMORY * old + (1 - _MEMORY) * new
        self.scores = {
            rung: score for rung, score in sorted(self.scores.items()) if bottom < rung <= top + _MOST_RUNGS
        }
        self.rung = self._best_rung(one_cluster=max(top + 2, self._rung_of(apart.max())))
        if trial and max(self.scores.values()) > 0:
            rungs = self.rung + _TRIED
            weights = np.ones(len(points))
            tried = [
                mean_silhouette(distances, groups, weights) for groups in trial(points, self._radius(rungs))
            ]
            self.rung = float(rungs[np.argmax(tried - _TO_WIN)])

    def _best_rung(self, one_cluster: int) -> float:
        """Return a rung high in the run of best scores, where a cluster is least likely to break."""
        low = max(self.scores, key=self.scores.__getitem__)
        high = low
        if self.scores[low] <= 0:
            return one_cluster
        floor = self.scores[low] - _TIE
        while self.scores.get(low - 1, -1.0) >= floor:
            low -= 1
        while self.scores.get(high + 1, -1.0) >= floor:
            high += 1
        return low + 0.75 * (high - low)


@kernel
def _spread(positions: Floats, gain: Floats) -> float:
    """Return the summed steps from each of some evenly spaced rows to the next."""
    stride = max(1, len(positions) // _SPREAD_ROWS)
    total = 0.0
    for row in range(stride, len(positions), stride):
        for feature in range(len(gain)):
            total += abs(positions[row, feature] - positions[row - stride, feature]) * gain[feature]
    return total


def advise_on_epsilon(
    epsilon: float, positions: Floats, space: Space, share_alone: float, share_of_height: float
) -> str:
    """Warn if epsilon leaves most rows on their own, or spans all of them with room to spare."""
    if len(positions) < _FEWEST_ROWS_FOR_ADVICE:
        return ""
    lows, highs = (extremes[0] * space.gain for extremes in column_extremes(positions))
    width = float(np.linalg.norm((highs - lows).clip(max=1e100)))
    if share_alone > 0.5:
        problem = f"too small: at {epsilon:g}, {share_alone:.0%} of the first rows stand alone"
    elif epsilon > 2 * width > 0:
        problem = f"too large: {epsilon:g} is far more than the first rows span ({width:.3g})"
    else:
        return ""
    better = share_of_height * EpsilonSearch().update(positions, space, 0, 0, True)
    return f"epsilon looks {problem}. Try epsilon={better:.3g}, or epsilon='auto'."
