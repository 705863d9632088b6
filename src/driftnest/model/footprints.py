"""Where clusters lay, and how the clusters of one refresh overlap those of an earlier one."""

from typing import NamedTuple

import numpy as np

from driftnest.kernels.arrays import Flags, Floats, Ints
from driftnest.kernels.overlap import find_flows
from driftnest.kernels.scan import raw_tiles
from driftnest.model.scaling import Space
from driftnest.model.storage import saved

# A micro-cluster stands for at most this many times its weight. Without a limit, a burst beside one stray
# micro-cluster would take the id of the whole cluster that the stray belonged to.
MOST_GROWTH = 20.0


@saved
class Footprints(NamedTuple):
    """Micro-clusters, each with the cluster that owns it. An owner of -1 is ignored."""

    centers: Floats
    reach: Floats
    owners: Ints
    weights: Floats

    def select(self, chosen: Flags | Ints) -> "Footprints":
        return Footprints._make(array[chosen] for array in self)

    def owned_by(self, owners: list[int]) -> "Footprints":
        return self.select(is_among(self.owners, owners))

    def joined(self, other: "Footprints") -> "Footprints":
        return Footprints._make(np.concatenate(pair) for pair in zip(self, other, strict=True))

    def flows_to(
        self, other: "Footprints", space: Space, most_growth: float = MOST_GROWTH
    ) -> tuple[Ints, list[tuple[int, int, float]]]:
        """Send each micro-cluster to the owner of the nearest other one within reach.

        Return that owner (or -1) for each, and the weight sent as (owner, other owner, weight).
        """
        n_own, (n_other, n_dimensions) = len(self.owners), other.centers.shape
        targets, flows = np.empty(n_own, np.int64), np.empty((n_own, 3))
        tiles, points = raw_tiles(n_other, n_dimensions), np.empty((n_own + 1, n_dimensions), np.float32)
        bars, squares = np.zeros(n_other + 16, np.float32), np.empty(n_own)
        table = np.zeros(2 * n_own + 1 + n_other, np.int64)
        room = most_growth * other.weights if most_growth < np.inf else np.full(n_other, np.inf)
        n_pairs = find_flows(
            *self, *other[:3], room, *space, tiles, bars, points, squares, table, targets, flows
        )
        return targets, [
            (int(owner), int(target), weight) for owner, target, weight in flows[:n_pairs].tolist()
        ]


def no_footprints(n_features: int) -> Footprints:
    return Footprints(np.zeros((0, n_features)), np.zeros(0), np.zeros(0, np.int64), np.zeros(0))


def is_among(owners: Ints, wanted: list[int]) -> Flags:
    if len(wanted) == 1:
        return owners == wanted[0]
    ordered = np.array([*sorted(wanted), np.iinfo(np.int64).max])  # Several times as fast as np.isin.
    return ordered[ordered.searchsorted(owners)] == owners
