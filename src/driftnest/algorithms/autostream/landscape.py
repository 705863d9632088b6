"""The view by density: its state, and the steps of one window."""

from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, ClassVar

import numpy as np

from driftnest.algorithms.autostream.memory import Index, Memory
from driftnest.algorithms.autostream.noise import index_to_judge, judge_rows
from driftnest.algorithms.autostream.resolution import dithered, find_blur, usual_repeats
from driftnest.algorithms.autostream.rules import Rules, as_table
from driftnest.algorithms.autostream.window import WindowPlan, learn_window
from driftnest.kernels.arrays import Flags, Floats, Ints, Singles
from driftnest.kernels.jit import count, kernel
from driftnest.kernels.moments import number_heavy_groups
from driftnest.kernels.random import seeded
from driftnest.kernels.scan import project_rows
from driftnest.model.engine import Engine, Refresh, drop_caches
from driftnest.storage.declare import Unsaved, saved
from driftnest.storage.kinds import real
from driftnest.storage.values import POSITIVE, Count, Time
from driftnest.tracking.identities import renumbered
from driftnest.tracking.summary import Space, Summary

_NODES_FOR_A_CLUSTER = 8
_BLUR_MEMORY = 0.9
_FAINT = 1e-12  # A row below this share of the heaviest weight is labeled, but not learned.
_MOST_ROWS = 1e30  # Of evidence, so that the share of one more row is still a number.
_FIRST_CHECKS = 4
_CHECK_WINDOWS = 8


def is_check(window_number: int) -> bool:
    """A window that changes nothing skips most work, but not at a check: a slow change shows in no window."""
    return window_number < _FIRST_CHECKS or window_number % _CHECK_WINDOWS == 0


@saved
@dataclass(kw_only=True)
class Landscape(Engine):
    # Fewer than 24 rows are no evidence for a valley.
    early_refreshes: ClassVar[tuple[int, ...]] = 24, 64, 128, 256, 512, 768
    optional_refresh_rows: ClassVar[int] = 256

    rules: Unsaved[Rules]
    fewest_nodes: Unsaved[int]
    most_nodes: Unsaved[int]
    min_cluster_size: Unsaved[float]
    seed: Unsaved[int]
    memory: Memory
    space: Space
    time: Time = 0.0
    unit: Annotated[float, POSITIVE] = 1.0  # The weight that counts as one row of evidence.
    blur: Annotated[float, real(0, 1e40)] = 0.0
    budget: Count = 0  # Of micro-clusters. It grows with the number of clusters.

    def refresh_density(self, refresh: Refresh, points: Singles, slowness: float) -> tuple[Summary, Ints]:
        """Learn a window. Its rows count as less evidence if they repeat, or as ``slowness`` nears 1."""
        rows, times, weights = refresh.open_rows()
        self.space = refresh.space
        now = float(times[-1])
        if not refresh.window_number:
            self.memory = Memory._make([array[:0] for array in self.memory])
            self.n_distances = 0
            self.time = now
            self.unit = 1.0
            self.blur = 0.0
            self.budget = self.fewest_nodes
        if self.time != now:
            self.memory.nodes["exposure"] *= 2.0 ** ((self.time - now) * refresh.fade_rate)
        self.time = now
        quantization = refresh.quantization()
        faded = np.empty(len(rows))
        counted = np.empty(len(rows), bool)
        n_counted, are_even = _fade(times, weights, refresh.fade_rate, faded, counted)
        if n_counted < len(rows):
            rows = rows[counted]
            points = points[counted]
            weights = weights[counted]
            faded = faded[counted]
            quantization = quantization if len(quantization) == 1 else quantization[counted]
        groups = np.empty(0, np.int64)
        if n_counted:
            unit = float(weights[0]) if are_even else _unit_of(weights)
            self._change_unit(unit * max(usual_repeats(points), 1 + self.rules.slow_rows * slowness))
            is_rounded = bool(np.count_nonzero(quantization))
            self.blur = max(find_blur(points, is_rounded, self.rules), _BLUR_MEMORY * self.blur)
            random = seeded(self.seed, refresh.window_number)
            if is_rounded:
                rows = dithered(rows, quantization, random)
                points = project_rows(rows, *self.space)
            plan = WindowPlan(
                self.budget,
                self.blur,
                self.min_cluster_size / self.unit,
                refresh.n_new / len(refresh.times),
                refresh.closes,
                is_check(refresh.window_number),
            )
            self.memory, groups, n_distances = learn_window(
                self.memory, rows, points, faded / self.unit, self.space, as_table(self.rules), plan, random
            )
            self.n_distances += n_distances
        else:
            nodes = self.memory.nodes
            nodes["label"] = number_heavy_groups(
                np.where(nodes["sparsity"] > 1, -1, nodes["group"]), np.ones(len(nodes)), 0.0
            )[:-1]
        row_groups = groups
        summary = self._micro_clusters()
        if n_counted < refresh.n_new:
            row_groups = np.empty(refresh.n_new, np.int64)
            Landscape.predict(self, refresh.positions[-refresh.n_new :], row_groups, np.empty(refresh.n_new))
            row_groups[counted] = groups
            drop_caches(self)
        self.budget = min(
            max(_NODES_FOR_A_CLUSTER * (max(summary.labels.tolist(), default=-1) + 1), self.fewest_nodes),
            self.most_nodes,
        )
        return summary, row_groups

    def adopt(self, summary: Summary, space: Space) -> None:
        self.memory.nodes["label"] = summary.labels

    def relabel(self, new_ids: dict[int, int]) -> None:
        self.memory.nodes["label"] = renumbered(self.memory.nodes["label"], new_ids)

    @property
    def current(self) -> Summary:
        return self._micro_clusters()

    def _micro_clusters(self) -> Summary:
        nodes, means, variances = self.memory
        weights = nodes["share"] * (self.unit * float(nodes["share"] @ nodes["exposure"]))
        return Summary(
            weights,
            means,
            variances,
            np.sqrt(nodes["square"]),
            nodes["footprint"].copy(),
            nodes["label"].copy(),
        )

    @cached_property
    def lookup(self) -> Index:
        """Built on demand, since a call that spans many windows needs only the last."""
        return index_to_judge(self.memory, self.space, self.rules.wide_penalty)

    def predict(self, positions: Floats, labels: Ints, scores: Floats) -> None:
        nodes = self.memory.nodes
        if len(nodes):
            judge_rows(nodes, self.lookup, self.space, self.rules.claim, positions, labels, scores)
        else:
            labels[:] = -1
            scores[:] = 1.0

    def _change_unit(self, unit: float) -> None:
        if unit != self.unit:
            exposure = self.memory.nodes["exposure"]
            exposure[:] = np.minimum(exposure * min(self.unit / unit, _MOST_ROWS), _MOST_ROWS)
            self.unit = unit


def _unit_of(weights: Floats) -> float:
    """Uneven weights carry less evidence than their sum suggests. This is Kish's correction, capped."""
    heaviest = weights.max()
    shares = weights / heaviest  # The square of a weight may be 0.
    return float(heaviest * min((shares**2).sum() / shares.sum(), 10 * np.median(shares)))


@kernel
def _fade(times: Floats, weights: Floats, rate: float, faded: Floats, counted: Flags) -> tuple[int, bool]:
    """Return how many rows count, and whether all weights are the same."""
    heaviest = 0.0
    lightest = np.inf
    n_counted = count(0)
    for weight in weights:
        heaviest = max(heaviest, weight)
        lightest = min(lightest, weight)
    factor = 1.0
    step = 0.0
    step_factor = 1.0
    for row in range(len(times) - 1, -1, -1):
        if row + 1 < len(times) and times[row] - times[row + 1] != step:  # Rows often come at even steps.
            step = times[row] - times[row + 1]
            step_factor = np.exp2(step * rate)
        factor *= step_factor
        faded[row] = weights[row] * factor
        counted[row] = faded[row] > _FAINT * heaviest
        n_counted += counted[row]
    return n_counted, heaviest == lightest
