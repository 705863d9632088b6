"""The DenStream estimator."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from driftnest.algorithms.denstream.online import learn_rows
from driftnest.kernels.arrays import Floats, Ints
from driftnest.kernels.dbscan import dbscan
from driftnest.kernels.fading import POTENTIAL
from driftnest.model.fading_engine import FadingEngine
from driftnest.model.fading_estimator import FadingClusterer
from driftnest.model.parameters import documented, one_of, parameter, positive
from driftnest.model.scaling import Space
from driftnest.model.storage import saved


@saved
@dataclass(kw_only=True)
class DenStreamEngine(FadingEngine):
    mu: float
    offline_multiplier: float

    def _learn_from(
        self, start: int, positions: Floats, times: Floats, weights: Floats, labels: Ints, scores: Floats
    ) -> int:
        return learn_rows(self.micro, start, positions, times, weights, labels, scores)

    def _find_groups(self, used: Ints) -> Ints:
        """The offline step: cores chain together, and a lighter potential one joins its nearest core."""
        micro, radius = self._summary(used), self.offline_multiplier * self.epsilon
        is_potential = self.micro.slots["kind"][used] == POTENTIAL
        is_core, groups = is_potential & (micro.weights >= self.mu), np.full(len(used), -1)
        groups[is_core], cost = dbscan(self.micro.centers[used[is_core]], micro.weights[is_core], radius, 0.0)
        is_border, space = is_potential & ~is_core, Space(self.micro.origin, self.micro.gain)
        cores = micro._replace(labels=groups, reach=np.full(len(used), radius))
        groups[is_border] = cores.label(micro.means[is_border], space)
        self.n_distances += cost + int(is_core.sum() * is_border.sum())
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
