"""The DenStream estimator."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from driftnest.algorithms.denstream.offline import find_groups
from driftnest.algorithms.denstream.online import learn_rows
from driftnest.algorithms.shared.fading_engine import FadingEngine
from driftnest.algorithms.shared.fading_estimator import FadingClusterer
from driftnest.kernels.arrays import Floats, Ints
from driftnest.model.parameters import documented, one_of, parameter, positive
from driftnest.storage.declare import Unsaved, saved
from driftnest.tracking.summary import Summary


@saved
@dataclass(kw_only=True)
class DenStreamEngine(FadingEngine):
    share_of_height = 0.6  # Its cores must be heavy, so its micro-clusters are wider.

    mu: Unsaved[float]
    offline_multiplier: Unsaved[float]

    def _learn_from(
        self, start: int, positions: Floats, times: Floats, weights: Floats, labels: Ints, scores: Floats
    ) -> int:
        return learn_rows(self.micro, start, positions, times, weights, labels, scores)

    def _find_groups(self, used: Ints, summary: Summary) -> Ints:
        groups = np.empty(len(used), np.int64)
        stack = np.empty(len(used), np.int64)
        radius = self.offline_multiplier * self.epsilon
        self.n_distances += find_groups(self.micro, used, self.mu, radius, stack, groups)
        return groups


@documented
@dataclass(eq=False, repr=False, kw_only=True)
class DenStream(FadingClusterer):
    """Fading micro-clusters, grouped by DBSCAN at the end of each window.

    {parameters}

    Attributes
    ----------
    epsilon_ : The radius in use.

    See `StreamClusterer` for the methods and attributes that all estimators share.

    References
    ----------
    F. Cao, M. Ester, W. Qian and A. Zhou, "Density-Based Clustering over an Evolving Data Stream
    with Noise", SIAM International Conference on Data Mining, 2006.

    Examples
    --------
    >>> from driftnest import DenStream
    >>> DenStream(epsilon=1.0).fit([[0, 0], [9, 9]] * 20).predict([[0.2, 0], [9, 9], [50, 0]]).tolist()
    [0, 1, -1]
    """

    offline_multiplier: float | str = parameter(
        "auto",
        positive(1e6) | one_of("auto"),
        "DBSCAN's radius, as a multiple of epsilon. 'auto' is the paper's 2 for a given epsilon, and 1 for "
        "epsilon='auto', whose micro-clusters are about as wide as clusters.",
    )

    def _new_engine(self, settings: dict[str, Any], n_dimensions: int) -> DenStreamEngine:
        shared = self._engine_fields(settings, n_dimensions)
        multiplier = settings["offline_multiplier"]
        if multiplier == "auto":
            multiplier = 1.0 if shared["search"] else 2.0
        return DenStreamEngine(**shared, mu=settings["mu"], offline_multiplier=multiplier)
