"""The ClusTree estimator."""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from driftnest.algorithms.clustree.insertion import LEAST_WEIGHT, Limits, learn_rows
from driftnest.algorithms.clustree.tree import Tree, new_tree
from driftnest.algorithms.shared.offline import TwoStepClusterer, TwoStepEngine
from driftnest.kernels.arrays import Floats, copied_into
from driftnest.kernels.random import seeded
from driftnest.model.engine import Refresh
from driftnest.model.parameters import documented, half_life_parameter, integer, one_of, parameter, positive
from driftnest.storage.declare import Unsaved, saved

HALF_LIFE_ROWS = 1000
_FIRST_NODES = 32


@saved
@dataclass(kw_only=True)
class ClusTreeEngine(TwoStepEngine):
    tree: Tree
    limits: Unsaved[Limits]

    def _learn_window(self, refresh: Refresh) -> tuple[Floats, Floats, Floats]:
        rows, times, weights = refresh.open_rows()
        if not refresh.window_number:
            self.tree = new_tree(_FIRST_NODES, rows.shape[1])
            self.time = float(times[0])
        self.tree.origin[:] = refresh.space.origin
        self.tree.gain[:] = refresh.space.gain
        ages = np.diff(times, prepend=self.time) * refresh.fade_rate
        self.time = float(times[-1])
        path = np.empty(self.limits.max_height, np.int64)
        random = seeded(self.seed, -1 - refresh.window_number)
        done = 0
        while True:
            done = learn_rows(self.tree, self.limits, done, rows, ages, weights, path, random)
            if done >= len(rows):
                break
            self.tree = copied_into(new_tree(2 * len(self.tree.sizes), rows.shape[1]), self.tree)
        self.n_distances += int(self.tree.state["n_distances"][0])
        self.tree.state["n_distances"] = 0
        # The micro-clusters are the leaves' entries, and what still waits in buffers.
        is_held = np.column_stack([self.tree.children < 0, self.tree.children >= 0]).ravel()
        # The first 8 summaries are scratch space.
        held = 8 + np.flatnonzero((is_held & (self.tree.weights >= LEAST_WEIGHT / 2))[8:])
        return self.tree.weights[held], self.tree.means[held], self.tree.variances[held]

    def restored(self, state: dict[str, Any]) -> Self:
        tree = new_tree(len(state["tree"]["sizes"]), len(self.tree.gain))._replace(**state["tree"])
        return super().restored(state | {"tree": tree})


@documented
@dataclass(eq=False, repr=False, kw_only=True)
class ClusTree(TwoStepClusterer):
    """Fading summaries in a balanced tree, grouped by k-means or DBSCAN at the end of each window.

    {parameters}

    See `StreamClusterer` for the methods and attributes that all estimators share.

    References
    ----------
    P. Kranen, I. Assent, C. Baldauf and T. Seidl, "The ClusTree: Indexing Micro-Clusters for Anytime
    Stream Mining", Knowledge and Information Systems 29(2), 2011.

    Examples
    --------
    >>> from driftnest import ClusTree
    >>> ClusTree(n_clusters=2).fit([[0, 0], [9, 9]] * 20).predict([[0, 0], [9, 9], [50, 0]]).tolist()
    [0, 1, -1]
    """

    half_life: Any = half_life_parameter(HALF_LIFE_ROWS)
    max_height: int = parameter(
        6, integer(1, 10), "The levels of the tree, which has up to 3 ** max_height leaf entries."
    )
    budget: float | None = parameter(
        None,
        positive(1e6) | one_of(None),
        "The mean number of nodes that one row may visit. A row that runs out waits in a buffer.",
    )

    def _default_half_life_rows(self, settings: dict[str, Any]) -> float:
        return HALF_LIFE_ROWS

    def _new_engine(self, settings: dict[str, Any], n_dimensions: int) -> ClusTreeEngine:
        limits = Limits(settings["max_height"], settings["budget"] or math.inf)
        return ClusTreeEngine(**self._engine_fields(settings), tree=new_tree(2, n_dimensions), limits=limits)
