"""Give an id to rows that gather outside every cluster, without waiting for their window to close."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Annotated, Self

import numpy as np

from driftnest.kernels.arrays import Flags, Ints
from driftnest.kernels.jit import count, kernel, routine
from driftnest.storage.declare import saved
from driftnest.storage.kinds import Array
from driftnest.storage.values import COUNT, LABEL

STRETCH = 128  # An outlier waits for this many rows, unless it is told otherwise.
_NEAR_SHARE = 0.2  # An outlier belongs to a new cluster if it is near so many of its seed rows.
Nearness = Callable[[Ints, Ints], Flags]  # Tells which of some open rows is near which of some others.


@saved
@dataclass(frozen=True, eq=False)
class OutlierBuffer:
    """Outliers that wait, and those that have formed a cluster since the last refresh."""

    # In the open window.
    places: Annotated[Ints, Array(COUNT, "n")] = field(default_factory=lambda: np.zeros(0, np.int64))
    # A seed row's cluster, or -1.
    owners: Annotated[Ints, Array(LABEL, "n")] = field(default_factory=lambda: np.zeros(0, np.int64))

    @property
    def seed_rows(self) -> Ints:
        return self.places[self.owners >= 0]

    def claim(self, is_near: Flags) -> Ints:
        """Return the new id of each outlier, or -1, from which of the seed rows it is near."""
        labels = np.empty(len(is_near), np.int64)
        owners = self.owners[self.owners >= 0]
        _claim_all(is_near, owners, np.zeros((2, np.ptp(owners) + 1)), labels)
        return labels

    def after(
        self,
        outliers: Ints,
        near: Nearness,
        fewest: float,
        crowding: float,
        next_id: int,
        patience: int = STRETCH,
    ) -> tuple[Self, Ints, list[tuple[int, Ints]]]:
        """Take in outliers. Return the new id of each or -1, and each id that was issued, with its seed rows.

        Those must number ``fewest``, and make up the share ``crowding`` of the outliers that wait.
        """
        places = self.places
        owners = self.owners
        labels = np.empty(len(outliers), np.int64)
        created = []
        waiting = np.concatenate([places, outliers])
        n_needed = math.ceil(fewest)
        are_sparse = (
            len(waiting) < n_needed
            or (waiting[n_needed - 1 :] - waiting[: len(waiting) - n_needed + 1]).min() >= patience
        )
        if are_sparse and not len(self.seed_rows):
            waiting = waiting[waiting > outliers[-1] - patience]
            labels[:] = -1
            return type(self)(waiting, np.full(len(waiting), -1)), labels, []
        for start in range(0, len(outliers), STRETCH):
            new = outliers[start : start + STRETCH]
            places = np.append(places, new)
            owners = np.append(owners, np.full(len(new), -1))
            first_id = int(owners[owners >= 0].min(initial=next_id))
            votes = np.zeros((2, next_id - first_id + len(new)))
            limits = float(fewest), crowding, patience, first_id, next_id
            n_new = _gather(near(new, places), places, owners, *limits, votes, labels[start:])
            created += [(cluster, places[owners == cluster]) for cluster in range(next_id, next_id + n_new)]
            is_kept = (owners >= 0) | ((owners == -1) & (places > new[-1] - patience))
            places = places[is_kept]
            owners = owners[is_kept]
            next_id = next_id + n_new
        return type(self)(places, owners), labels, created


NO_OUTLIERS = OutlierBuffer()


@kernel
def _gather(
    is_near: Flags,
    places: Ints,
    owners: Ints,
    fewest: float,
    crowding: float,
    patience: int,
    first_id: int,
    next_id: int,
    votes: np.ndarray,
    labels: Ints,
) -> int:
    """The new outliers come last. One that joins a cluster need not be kept, and gets the owner -2."""
    n_new = count(0)
    for row in range(len(is_near)):
        newest = len(places) - len(is_near) + row
        n_waiting = 1
        n_near = 1
        labels[row] = _vote(is_near[row], owners[:newest], first_id, votes)
        if labels[row] >= 0:
            owners[newest] = -2
            continue
        for other in range(newest):
            is_waiting = owners[other] == -1 and places[other] > places[newest] - patience
            n_waiting = n_waiting + is_waiting
            n_near = n_near + (is_waiting and is_near[row, other])
        if n_near >= max(fewest, crowding * n_waiting):
            for other in range(newest):
                if owners[other] == -1 and places[other] > places[newest] - patience and is_near[row, other]:
                    owners[other] = next_id + n_new
            owners[newest] = next_id + n_new
            n_new = n_new + 1
    return n_new


@kernel
def _claim_all(is_near: Flags, owners: Ints, votes: np.ndarray, labels: Ints) -> None:
    first_id = owners[0]
    for owner in owners:
        first_id = min(first_id, owner)
    for row in range(len(is_near)):
        labels[row] = _vote(is_near[row], owners, first_id, votes)


@routine
def _vote(is_near: Flags, owners: Ints, first_id: int, votes: np.ndarray) -> int:
    for other in range(len(owners)):
        if owners[other] >= 0:
            votes[0, owners[other] - first_id] += is_near[other]
            votes[1, owners[other] - first_id] += 1
    best = count(-1)
    most = _NEAR_SHARE
    for candidate in range(votes.shape[1]):
        if votes[0, candidate] > most * votes[1, candidate]:
            best = first_id + candidate
            most = votes[0, candidate] / votes[1, candidate]
        votes[0, candidate] = votes[1, candidate] = 0
    return best
