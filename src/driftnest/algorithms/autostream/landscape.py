"""The view by density: its state, and the steps of one window."""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

from driftnest.algorithms.autostream.borders import survey
from driftnest.algorithms.autostream.density import find_basins
from driftnest.algorithms.autostream.forgetting import forget
from driftnest.algorithms.autostream.grouping import join_groups
from driftnest.algorithms.autostream.memory import (
    Index,
    Memory,
    absorb,
    build_index,
    choose_seeds,
    empty_memory,
    find_holders,
)
from driftnest.algorithms.autostream.network import Network, link, thinness
from driftnest.algorithms.autostream.noise import judge_rows, mark_noise
from driftnest.algorithms.autostream.resolution import dithered, find_blur, usual_repeats
from driftnest.algorithms.autostream.rules import Rules
from driftnest.algorithms.autostream.thinning import thin
from driftnest.kernels.arrays import Floats, Ints, Singles
from driftnest.kernels.moments import number_heavy_groups
from driftnest.kernels.random import RandomState, seeded
from driftnest.kernels.scan import project_rows
from driftnest.model.engine import Engine, Refresh
from driftnest.tracking.summary import Space, Summary
from driftnest.tracking.tracker import renumbered

_NODES_FOR_A_CLUSTER = 8
_FIRST_SEEDS = 0.8  # As a share of the budget.
_ROWS_FOR_A_SEED, _FEWEST_SEEDS = 2, 16
_BLUR_MEMORY = 0.9
_FAINT = 1e-12  # A row this light beside the heaviest is only labeled.
_MOST_ROWS = 1e30  # Of evidence, so that the share of one more row is still a number.


@dataclass(kw_only=True)
class Landscape(Engine):
    first_refresh: ClassVar[int] = 16  # Fewer rows are no evidence for a valley.

    rules: Rules
    fewest_nodes: int
    most_nodes: int
    min_cluster_size: float
    seed: int
    memory: Memory
    space: Space
    time: float = 0.0
    unit: float = 1.0  # The weight that counts as one row of evidence.
    blur: float = 0.0
    budget: int = 0  # Of micro-clusters. It grows with the number of clusters.

    def refresh_density(self, refresh: Refresh, slowness: float) -> tuple[Summary, Ints]:
        """Rows count as fewer if they repeat, or if some feature is slow, from 0 to 1."""
        rows, times, weights = (array[-refresh.n_new :] for array in refresh[:3])
        self.space, now = refresh.space, float(times[-1])
        if not refresh.window_number:
            self.memory, self.n_distances = empty_memory(0, rows.shape[1]), 0
            self.time, self.unit, self.blur = now, 1.0, 0.0
            self.budget = self.fewest_nodes
        self.memory.nodes["exposure"] *= 2.0 ** ((self.time - now) * refresh.fade_rate)
        self.time = now

        faded = weights * np.exp2((times - now) * refresh.fade_rate)
        counted = faded > _FAINT * weights.max()
        are_all_counted, grain = counted.all(), refresh.grain
        if not are_all_counted:
            rows, weights, faded = rows[counted], weights[counted], faded[counted]
            grain = grain if len(grain) == 1 else grain[counted]
        holders = np.empty(0, np.int64)
        if len(rows):
            points = project_rows(rows, *self.space)
            self._change_unit(weights, max(usual_repeats(points), 1 + self.rules.slow_rows * slowness))
            self.blur = max(find_blur(points, self.rules), _BLUR_MEMORY * self.blur)
            random = seeded(self.seed, refresh.window_number)
            if grain.any():
                points = project_rows(rows := dithered(rows, grain, random), *self.space)
            holders = self._learn(rows, points, faded / self.unit, random)
            self.memory.nodes["calm"] += refresh.n_new / len(refresh.times)
            self.memory, places = thin(self.memory, self._find_clusters(refresh.closes), self.budget)
            holders = places[holders]

        nodes = self.memory.nodes
        groups = number_heavy_groups(
            np.where(nodes["sparsity"] > 1, -1, nodes["group"]), np.ones(len(nodes)), 0.0
        )
        nodes["label"] = groups[:-1]
        row_groups = groups[holders]
        if not are_all_counted:
            row_groups = np.empty(refresh.n_new, np.int64)
            Landscape.predict(self, refresh.positions[-refresh.n_new :], row_groups, np.empty(refresh.n_new))
            row_groups[counted] = groups[holders]
            self.drop_caches()
        self.budget = min(
            max(_NODES_FOR_A_CLUSTER * int(groups.max() + 1), self.fewest_nodes), self.most_nodes
        )
        return Landscape.current(self), row_groups

    def adopt(self, summary: Summary, space: Space, next_id: int) -> None:
        self.memory.nodes["label"] = summary.labels

    def relabel(self, new_ids: dict[int, int], next_id: int) -> None:
        self.memory.nodes["label"] = renumbered(self.memory.nodes["label"], new_ids)

    def current(self) -> Summary:
        nodes, means, variances = self.memory
        weights = nodes["share"] * (self.unit * float((nodes["share"] * nodes["exposure"]).sum()))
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
        memory = self.memory._replace(nodes=self.memory.nodes.copy())  # A model may be mapped read-only.
        return build_index(memory, self.space, self.rules.wide_penalty)

    def predict(self, positions: Floats, labels: Ints, scores: Floats) -> None:
        judge_rows(self.memory.nodes, self.lookup, self.space, self.rules.claim, positions, labels, scores)

    def _change_unit(self, weights: Floats, repeats: float) -> None:
        """Uneven weights carry less evidence than their sum suggests. This is Kish's correction, capped."""
        unit = float(weights[0])
        if (weights != unit).any():
            shares = weights / (heaviest := weights.max())  # The square of a weight may be 0.
            unit = float(heaviest * min((shares**2).sum() / shares.sum(), 10 * np.median(shares)))
        unit *= repeats
        if unit != self.unit:
            exposure = self.memory.nodes["exposure"]
            exposure[:] = np.minimum(exposure * min(self.unit / unit, _MOST_ROWS), _MOST_ROWS)
            self.unit = unit

    def _learn(self, rows: Floats, points: Singles, counts: Floats, random: RandomState) -> Ints:
        """Take in the rows, and return the micro-cluster that holds each."""
        rules, is_first = self.rules, not len(self.memory.nodes)
        if is_first:
            self._plant(rows, points, random)
        nodes = self.memory.nodes
        holders, squares = find_holders(build_index(self.memory, self.space, rules.wide_penalty), points)
        forget(nodes, holders, counts, rules)

        total, reach = float(counts.sum()), np.maximum(nodes["reach"], self.blur)[holders]
        chance = 0.0 if is_first else rules.renewal * self.budget * total / len(rows)
        chances = (chance / (nodes["exposure"] + total))[holders] * (squares > 0)
        limits = np.maximum(rules.novelty * reach, squares / 9) * (squares > rules.novelty * reach)
        seeds = choose_seeds(points, chances, limits, self.budget, random)
        self.memory = absorb(self.memory, rows, points, counts, holders, squares, seeds, rules)
        self.n_distances += len(rows) * (len(nodes) + len(seeds)) + len(self.memory.nodes) ** 2
        return holders

    def _plant(self, rows: Floats, points: Singles, random: RandomState) -> None:
        """Start with empty micro-clusters at some of the first rows. One a row would show false gaps."""
        n_distinct = len(np.unique(points.view(f"V{points.shape[1] * 4}")))
        n_seeds = int(min(_FIRST_SEEDS * self.budget, max(n_distinct / _ROWS_FOR_A_SEED, _FEWEST_SEEDS)))
        seeds = choose_seeds(points, np.ones(len(rows)), np.zeros(len(rows)), n_seeds, random)
        self.memory = empty_memory(len(seeds), rows.shape[1])
        self.memory.means[:], self.memory.nodes["label"] = rows[seeds], -1
        if len(seeds) > 1:
            self.memory.nodes["reach"] = link(build_index(self.memory, self.space, 1.0)).spans.mean(axis=1)

    def _find_clusters(self, closes: bool) -> Network:
        nodes, rules, blur = self.memory.nodes, self.rules, self.blur
        labels = nodes["label"]
        nodes["label"] = np.where(labels >= 0, np.sort(labels).searchsorted(labels), -1)
        index = build_index(self.memory, self.space, 1.0)
        network = link(index)
        # With few rows, small clusters would pass for curves. One feature is a curve for sure.
        if closes or np.count_nonzero(np.ptp(index.centers, axis=0)) == 1:
            rules = rules.for_thinness(thinness(network, blur))
        sites, basins, n_basins = find_basins(nodes, network, rules, blur)
        terrain = survey(nodes, index.centers, network, sites, basins, n_basins, rules, blur)
        spreads = np.minimum(self.memory.variances * self.space.gain**2, 1e30).astype(np.float32)
        join_groups(nodes, index.centers, spreads, network, sites, terrain, rules, blur)
        mark_noise(
            nodes, index.centers, network, sites, terrain, rules, blur, self.min_cluster_size / self.unit
        )
        return network
