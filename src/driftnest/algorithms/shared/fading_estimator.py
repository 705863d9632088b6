"""The parameters that DenStream and CNDenStream share."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from driftnest.algorithms.shared.epsilon import EPSILONS, EpsilonSearch
from driftnest.kernels.fading import new_fading_set
from driftnest.model.estimator import StreamClusterer
from driftnest.model.parameters import half_life_parameter, integer, parameter, positive
from driftnest.model.window import WINDOW_SIZES

HALF_LIFE_ROWS = 400  # As in the CNDenStream paper.


@dataclass(eq=False, repr=False)
class FadingClusterer(StreamClusterer):
    epsilon: float | str = parameter(
        "auto",
        EPSILONS,
        "The greatest radius of a micro-cluster, after scaling. 'auto' picks the value that separates "
        "clusters best, and checks it again as rows arrive.",
    )
    _: KW_ONLY
    half_life: Any = half_life_parameter(HALF_LIFE_ROWS)
    mu: float = parameter(10, positive(1e12), "The weight of a core. The CNDenStream paper calls it psi.")
    beta: float = parameter(
        0.2,
        positive(1),
        "A micro-cluster of two rows or more is potential while it weighs at least beta times mu.",
    )
    min_cluster_size: float = parameter(5, positive(), "A cluster with less weight, after fading, is noise.")
    max_micro_clusters: int = parameter(
        2000, integer(2, 100_000), "A cap that bounds memory and the time for a row."
    )
    window_size: int = parameter(
        1000, WINDOW_SIZES, "The rows in the first pass, and between updates of ids and events."
    )

    @property
    def epsilon_(self) -> float:
        return self.stream_.engine.epsilon

    def _default_half_life_rows(self, settings: dict[str, Any]) -> float:
        return HALF_LIFE_ROWS

    def _engine_fields(self, settings: dict[str, Any], n_dimensions: int) -> dict[str, Any]:
        is_auto = settings["epsilon"] == "auto"
        return {
            "epsilon": 0.0 if is_auto else settings["epsilon"],
            "least_weight": settings["beta"] * settings["mu"],
            "min_cluster_size": settings["min_cluster_size"],
            "max_micro_clusters": settings["max_micro_clusters"],
            "seed": settings["random_state"],
            "search": EpsilonSearch() if is_auto else None,
            "micro": new_fading_set(1, np.zeros(n_dimensions), np.ones(n_dimensions)),
        }
