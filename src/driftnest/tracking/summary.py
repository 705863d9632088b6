"""What an algorithm hands over at a refresh: micro-clusters, grouped into clusters."""

from dataclasses import dataclass
from typing import Annotated, NamedTuple

import numpy as np

from driftnest.kernels.arrays import Floats, Ints
from driftnest.kernels.lookup import Lookup, build_lookup, look_up
from driftnest.storage.declare import saved
from driftnest.storage.kinds import DIMENSIONS, Array, Number
from driftnest.storage.values import ANY_REAL, GAIN, LABEL, PLACE, POSITION, VARIANCE, WEIGHT

LENGTH = Number("<f8", 0, ANY_REAL.high, may_be_nan=True)  # A reach of NaN claims no row.


@saved
class Space(NamedTuple):
    """Distances are measured between ``(position - origin) * gain``."""

    origin: Annotated[Floats, POSITION]
    gain: Annotated[Floats, Array(GAIN, DIMENSIONS)]


@saved
class Summary(NamedTuple):
    """Micro-clusters. Means and variances are unscaled; radii and reach are scaled."""

    weights: Annotated[Floats, Array(WEIGHT, "n")]
    means: Annotated[Floats, Array(PLACE, "n", DIMENSIONS)]
    variances: Annotated[Floats, Array(VARIANCE, "n", DIMENSIONS)]
    radii: Annotated[Floats, Array(LENGTH, "n")]
    # The greatest distance from its mean at which a row gets its label.
    reach: Annotated[Floats, Array(LENGTH, "n")]
    # Groups from an algorithm, or lasting ids once tracked. -1 is noise.
    labels: Annotated[Ints, Array(LABEL, "n")]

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
    centers : ndarray of shape (n_micro_clusters, n_features)
        The means, in the user's units.
    radii : ndarray of shape (n_micro_clusters,)
        The root of the summed variances, in scaled units.
    weights : ndarray of shape (n_micro_clusters,)
        The weight of the rows held, after fading.
    cluster_ids : ndarray of shape (n_micro_clusters,)
        The cluster that each belongs to, or -1.
    """

    centers: Floats
    radii: Floats
    weights: Floats
    cluster_ids: Ints

    def __len__(self) -> int:
        return len(self.weights)


@dataclass(frozen=True, eq=False)
class WindowSummary:
    """The result of one window, which later windows do not change.

    Attributes
    ----------
    first_row : int
        The number in the stream of the window's first row.
    n_rows : int
        The number of rows in the window.
    epsilon : float
        The radius that the window was clustered with, in scaled units.
    micro_clusters : MicroClusters
        The micro-clusters at the window's end.
    """

    first_row: int
    n_rows: int
    epsilon: float
    micro_clusters: MicroClusters
