"""The CluStream estimator."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from driftnest.algorithms.clustream.online import TimedSet, learn_rows, new_timed_set
from driftnest.algorithms.shared.offline import TwoStepClusterer, TwoStepEngine
from driftnest.kernels.arrays import Floats
from driftnest.kernels.scan import project_rows
from driftnest.model.engine import Refresh
from driftnest.model.parameters import documented, half_life_parameter, integer, parameter, positive
from driftnest.storage.declare import Unsaved, rule_of, saved
from driftnest.storage.kinds import require
from driftnest.storage.values import Count

HORIZON_ROWS = 1000


@saved
@dataclass(kw_only=True)
class CluStreamEngine(TwoStepEngine):
    micro: TimedSet
    boundary_factor: Unsaved[float]
    n_used: Count = 0

    def restored(self, state: dict[str, Any]) -> Self:
        return super().restored(state | {"micro": self.micro._replace(**state["micro"])})

    def _learn_window(self, refresh: Refresh) -> tuple[Floats, Floats, Floats]:
        rows, times, weights = refresh.open_rows()
        if not refresh.window_number:
            self.n_used = 0
            self.time = float(times[0])
        ages = (times - self.time) * refresh.fade_rate
        cost = np.zeros(1, np.int64)
        points = project_rows(rows, *refresh.space)
        n_used = learn_rows(
            self.micro, self.n_used, *refresh.space, self.boundary_factor, rows, points, ages, weights, cost
        )
        self.n_distances += int(cost[0])
        slots = self.micro.slots[:n_used]
        self.time = float(times[-1])
        slots["time"] -= ages[-1]
        slots["last_time"] -= ages[-1]
        # The paper subtracts a snapshot. Here, micro-clusters with no row within the horizon are dropped.
        kept = np.flatnonzero(slots["last_time"] >= -1)
        self.n_used = len(kept)
        for array in self.micro.slots, self.micro.means, self.micro.variances:
            array[: len(kept)] = array[kept]
        return (
            slots["weight"][: len(kept)].copy(),
            self.micro.means[: len(kept)].copy(),
            self.micro.variances[: len(kept)].copy(),
        )


@rule_of(CluStreamEngine)
def _slots_fit(engine: Any, settings: Any) -> None:
    slots = engine.micro.slots
    require(engine.n_used <= len(slots) == settings["max_micro_clusters"], "the number of slots is wrong")
    require(slots["weight"][: engine.n_used].all(), "a slot in use is empty")


@documented
@dataclass(eq=False, repr=False, kw_only=True)
class CluStream(TwoStepClusterer):
    """A fixed number of micro-clusters, grouped by k-means or DBSCAN at the end of each window.

    Weights do not fade: a micro-cluster counts all its rows until it goes stale.

    {parameters}

    See `StreamClusterer` for the methods and attributes that all estimators share.

    References
    ----------
    C. Aggarwal, J. Han, J. Wang and P. Yu, "A Framework for Clustering Evolving Data Streams",
    International Conference on Very Large Data Bases, 2003.

    Examples
    --------
    >>> from driftnest import CluStream
    >>> CluStream(n_clusters=2).fit([[0, 0], [9, 9]] * 20).predict([[0, 0], [9, 9], [50, 0]]).tolist()
    [0, 1, -1]
    """

    max_micro_clusters: int = parameter(
        100, integer(2, 100_000), "The number of micro-clusters: q in the paper."
    )
    horizon: Any = half_life_parameter(HORIZON_ROWS, "The time after which an idle micro-cluster is stale")
    boundary_factor: float = parameter(
        2.0, positive(1e6), "A micro-cluster takes rows within this many times its radius."
    )

    def _default_half_life_rows(self, settings: dict[str, Any]) -> float:
        return HORIZON_ROWS

    def _new_engine(self, settings: dict[str, Any], n_dimensions: int) -> CluStreamEngine:
        micro = new_timed_set(settings["max_micro_clusters"], n_dimensions)
        return CluStreamEngine(
            **self._engine_fields(settings), micro=micro, boundary_factor=settings["boundary_factor"]
        )
