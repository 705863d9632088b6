"""What an algorithm hands over at a refresh: micro-clusters, grouped into clusters."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from driftnest.kernels.arrays import Floats, Ints
from driftnest.kernels.lookup import Lookup, build_lookup, look_up
from driftnest.storage.schema.tracking import SUMMARY
from driftnest.storage.values import SPACE


@SPACE.bind
class Space(NamedTuple):
    """Distances are measured between ``(position - origin) * gain``."""

    origin: Floats
    gain: Floats


@SUMMARY.bind
class Summary(NamedTuple):
    """Micro-clusters. Means and variances are unscaled; radii and reach are scaled."""

    weights: Floats
    means: Floats
    variances: Floats
    radii: Floats
    reach: Floats  # The greatest distance from its mean at which a row gets its label.
    labels: Ints  # Groups from an algorithm, or lasting ids once tracked; -1 is noise.

    def lookup(self, space: Space) -> Lookup:
        return build_lookup(self.means, self.reach, self.labels, *space)

    def label(self, positions: Floats, space: Space) -> Ints:
        labels = np.empty(len(positions), np.int64)
        look_up(self.lookup(space), positions, labels, np.empty(len(positions)))
        return labels


def empty_summary(n_dimensions: int) -> Summary:
    none = np.zeros(0)
    no_rows = np.zeros((0, n_dimensions))
    return Summary(none, no_rows, no_rows, none, none, np.zeros(0, np.int64))


@dataclass(frozen=True, eq=False)
class MicroClusters:
    """Micro-clusters, as arrays with one entry for each.

    Attributes
    ----------
    centers : In the user's units.
    radii : The root of the summed variances, in scaled units.
    weights : The weight of the rows held, after fading.
    cluster_ids : The cluster that each belongs to, or -1.
    """

    centers: Floats
    radii: Floats
    weights: Floats
    cluster_ids: Ints

    def __len__(self) -> int:
        return len(self.weights)


@dataclass(frozen=True, eq=False)
class WindowSummary:
    """The result of one window, which later windows do not change."""

    first_row: int
    n_rows: int
    epsilon: float
    micro_clusters: MicroClusters
