"""Where clusters lay. A *footprint* is one micro-cluster's center, reach and weight, with its owner."""

from typing import NamedTuple

import numpy as np

from driftnest.kernels.arrays import Flags, Floats, Ints
from driftnest.kernels.lookup import build_lookup, look_up
from driftnest.tracking.summary import Space


class Footprints(NamedTuple):
    """Micro-clusters, each with the cluster that owns it. An owner of -1 is ignored."""

    centers: Floats
    reach: Floats
    owners: Ints
    weights: Floats

    def joined(self, other: "Footprints") -> "Footprints":
        return Footprints._make([np.concatenate(pair) for pair in zip(self, other, strict=True)])

    def look_up(self, positions: Floats, space: Space) -> tuple[Ints, Floats]:
        """Return the owner of each position, or -1, and its outlier score."""
        labels = np.empty(len(positions), np.int64)
        scores = np.empty(len(positions))
        look_up(build_lookup(self.centers, self.reach, self.owners, *space), positions, labels, scores)
        return labels, scores


def is_among(owners: Ints, wanted: list[int]) -> Flags:
    if len(wanted) == 1:
        return owners == wanted[0]
    ordered = np.array([*sorted(wanted), 2**63 - 1])  # Several times as fast as np.isin.
    return ordered[ordered.searchsorted(owners)] == owners
