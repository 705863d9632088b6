"""Where clusters lay, and how the clusters of one refresh overlap those of an earlier one."""

import threading
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from driftnest.kernels.arrays import Flags, Floats, Ints
from driftnest.kernels.lookup import build_lookup, look_up
from driftnest.kernels.moments import group_moments, numbered
from driftnest.kernels.overlap import find_flows
from driftnest.kernels.scan import raw_tiles
from driftnest.storage.schema.tracking import FOOTPRINTS
from driftnest.tracking.summary import Space

# A micro-cluster stands for at most this many times its weight. Without a limit, a burst beside one stray
# micro-cluster would take the id of the whole cluster that the stray belonged to.
MOST_GROWTH = 20.0
_LARGEST_KEPT_SCRATCH = 500_000  # Values.
_thread = threading.local()


@FOOTPRINTS.bind
class Footprints(NamedTuple):
    """Micro-clusters, each with the cluster that owns it. An owner of -1 is ignored."""

    centers: Floats
    reach: Floats
    owners: Ints
    weights: Floats

    def select(self, chosen: Flags) -> "Footprints":
        return self.take(chosen.nonzero()[0])

    def take(self, places: Ints) -> "Footprints":
        return Footprints(
            self.centers.take(places, 0), self.reach[places], self.owners[places], self.weights[places]
        )

    def owned_by(self, owners: list[int]) -> "Footprints":
        return self.select(is_among(self.owners, owners))

    def joined(self, other: "Footprints") -> "Footprints":
        return Footprints._make([np.concatenate(pair) for pair in zip(self, other, strict=True)])

    def rescaled(self, old_gain: Floats, new_gain: Floats) -> "Footprints":
        """Stretch each owner's reach as much as a new scale stretches its cluster."""
        owners, groups = numbered(self.owners + 1)
        variances = group_moments(self.centers, np.ones(len(groups)), groups, len(owners))[2]
        shares = np.minimum(np.sqrt(variances) * old_gain, 1e50) ** 2 + 1e-100
        stretch = np.sqrt(shares @ np.minimum(new_gain / old_gain, 1e50) ** 2 / shares.sum(axis=1))
        return self._replace(reach=np.minimum(self.reach, 1e100) * stretch[groups])

    def thinned(self, most: int, space: Space) -> "Footprints":
        """Keep some of one owner's micro-clusters. Each then reaches as far as those that it stands for."""
        if len(self.owners) <= most:
            return self
        kept = self.take(np.arange(most) * len(self.owners) // most)
        nearest = kept.nearest(self.centers, space)
        gaps = np.minimum(np.abs(self.centers - kept.centers[nearest]) * space.gain, 1e100)
        np.maximum.at(kept.reach, nearest, np.hypot(np.linalg.norm(gaps, axis=1), self.reach))
        return kept._replace(weights=np.bincount(nearest, self.weights, most).astype(float))

    def nearest(self, positions: Floats, space: Space) -> Ints:
        """Return the place of the micro-cluster that is nearest to each position."""
        boundless = self._replace(owners=np.arange(len(self.owners)), reach=np.full(len(self.owners), np.inf))
        return boundless.look_up(positions, space)[0]

    def look_up(self, positions: Floats, space: Space) -> tuple[Ints, Floats]:
        """Return the owner of each position, or -1, and its outlier score."""
        labels, scores = np.empty(len(positions), np.int64), np.empty(len(positions))
        look_up(build_lookup(self.centers, self.reach, self.owners, *space), positions, labels, scores)
        return labels, scores

    def flows_to(
        self, other: "Footprints", space: Space, most_growth: float = MOST_GROWTH
    ) -> tuple[Ints, Iterable[tuple[int, int, float]]]:
        """Send each micro-cluster to the owner of the nearest other one within reach.

        Return that owner (or -1) for each, and the weight sent as (owner, other owner, weight).
        """
        n_own, (n_other, n_dimensions) = len(self.owners), other.centers.shape
        targets, pairs, sent = np.empty(n_own, np.int64), np.empty((2, n_own), np.int64), np.empty(n_own)
        tiles, bars, points, spare, table = _scratch_for(max(n_own, n_other), n_dimensions)
        n_pairs = find_flows(
            *self, *other, most_growth, *space, tiles, bars, points, spare, table, targets, pairs, sent
        )
        return targets, zip(*pairs[:, :n_pairs].tolist(), sent[:n_pairs].tolist(), strict=True)


def _scratch_for(n_micro: int, n_dimensions: int) -> tuple[np.ndarray, ...]:
    """One thread uses the same arrays again and again, unless they are large."""
    size, width, scratch = getattr(_thread, "scratch", (-1, 0, ()))
    if size < n_micro or width != n_dimensions:
        size = 2 * n_micro if n_micro * n_dimensions < _LARGEST_KEPT_SCRATCH else n_micro
        scratch = (
            raw_tiles(size, n_dimensions),
            np.zeros(size + 16, np.float32),
            np.empty((size + 1, n_dimensions), np.float32),
            np.empty((2, size)),
            np.empty(3 * size + 1, np.int64),
        )
        if size * n_dimensions < 2 * _LARGEST_KEPT_SCRATCH:
            _thread.scratch = size, n_dimensions, scratch
    return scratch


def no_footprints(n_features: int) -> Footprints:
    return Footprints(np.zeros((0, n_features)), np.zeros(0), np.zeros(0, np.int64), np.zeros(0))


def is_among(owners: Ints, wanted: list[int]) -> Flags:
    if len(wanted) == 1:
        return owners == wanted[0]
    ordered = np.array([*sorted(wanted), 2**63 - 1])  # Several times as fast as np.isin.
    return ordered[ordered.searchsorted(owners)] == owners
