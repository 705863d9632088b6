"""An algorithm whose windows do not depend on each other, so that they can be clustered at once."""

from abc import abstractmethod
from collections.abc import Callable
from itertools import pairwise, starmap
from typing import NamedTuple

from driftnest.kernels.arrays import Floats, Ints
from driftnest.model.engine import Engine
from driftnest.tracking.summary import Summary


class Worked(NamedTuple):
    """The clusters of a run of windows. The first four fields are those of a `Run`."""

    summary: Summary
    bounds: Ints
    spaces: Floats
    row_groups: Ints
    positions: Floats
    epsilons: Floats
    n_distances: int

    def summaries(self) -> list[Summary]:
        weights, means, variances, radii, reach, labels = self.summary
        return [
            Summary(weights[part], means[part], variances[part], radii[part], reach[part], labels[part])
            for part in starmap(slice, pairwise(self.bounds.tolist()))
        ]


Job = Callable[[], Worked]


class IndependentWindows(Engine):
    """A method whose clusters depend only on one window's rows, scale and radius. Users get each summary."""

    @abstractmethod
    def plan(self, positions: Floats, weights: Floats, spaces: Floats, first_window: int) -> Job:
        """Return the work on several whole windows, as a job for any thread."""
