"""Which entry of the catalog, if any, an episode is."""

import numpy as np
from scipy.spatial.distance import cdist

from driftnest.kernels.arrays import Flags, Floats, Ints
from driftnest.kernels.jit import kernel
from driftnest.tracking.catalog import Catalog

_FARTHEST = 4.0  # Standard deviations on any feature, and a little more where there are many features.
_LEAST_GAIN = 0.05
_MOSTLY = 0.8
_APART, _NEAR_IN_TIME = 1.5, 30


def nearest_entries(rows: Floats, floor: Floats, catalog: Catalog, among: set[int] | None = None) -> Ints:
    """Return the id whose whole life explains each row best, or -1 if the row is far from all."""
    lives, found = catalog.lives, np.empty(len(rows), np.int64)
    chosen = np.flatnonzero((lives["n_rows"] > 0) & (among is None or np.isin(lives["id"], list(among))))
    variances = np.maximum(catalog.variances[chosen], 0) + floor
    priors = np.log(variances).sum(axis=1) - 2 * np.log(lives["n_rows"][chosen])
    limit = _FARTHEST**2 + 2 * np.log(rows.shape[1])
    _find_nearest(np.ascontiguousarray(rows), catalog.means[chosen], 1 / variances, priors, limit, found)
    return np.append(lives["id"][chosen], -1)[found]


@kernel
def _find_nearest(
    rows: Floats, means: Floats, precisions: Floats, priors: Floats, limit: float, found: Ints
) -> None:
    for row in range(len(rows)):
        found[row], least = -1, np.inf
        for entry in range(len(means)):
            cost = priors[entry]
            for feature in range(rows.shape[1]):
                square = (rows[row, feature] - means[entry, feature]) ** 2 * precisions[entry, feature]
                cost += square if square <= limit else np.inf
                if cost >= least:
                    break
            if cost < least:
                found[row], least = entry, cost


def recognize(before: Floats, during: Floats, floor: Floats, catalog: Catalog) -> int:
    """Return the id that has gained the largest share of the rows, or -1 if that is no known cluster."""
    ids, places = np.unique(nearest_entries(np.vstack([before, during]), floor, catalog), return_inverse=True)
    earlier, later = (
        np.bincount(part, minlength=len(ids)) / max(len(part), 1) for part in np.split(places, [len(before)])
    )
    gains = later - earlier
    best = int(gains.argmax())
    if gains[best] < _LEAST_GAIN or later[best] < 1.5 * earlier[best]:
        return -1
    # If a fragment of a named or muted cluster has an id of its own, the user still means that cluster.
    cluster, noted = int(ids[best]), catalog.protected()
    if cluster < 0 or not noted or cluster in noted:
        return cluster
    whole = dominant(nearest_entries(during[places[len(before) :] == best], floor, catalog, noted))
    return cluster if whole in (-1, dominant(nearest_entries(before, floor, catalog, noted))) else whole


def dominant(ids: Ints) -> int:
    """Return the id that holds nearly all rows, or -1."""
    present, counts = np.unique(ids, return_counts=True)
    return int(present[counts.argmax()]) if len(ids) and counts.max() >= _MOSTLY * len(ids) else -1


def is_more_usual(cluster: int, than: int, catalog: Catalog) -> bool:
    """The usual state is the one that the stream keeps coming back to. Of equals, it is the older."""
    ranks = {life[0]: (life[1], -life[2]) for life in catalog.lives[["id", "n_visits", "first_row"]].tolist()}
    return cluster in ranks and than in ranks and ranks[than] < ranks[cluster] == max(ranks.values())


def stand_apart(rows: Floats, is_strange: Flags, floor: Floats) -> bool:
    """Tell whether strange rows lie farther from the others than those do from each other.

    A row's neighbors in time do not count for the others, since a slow reading barely moves among them.
    """
    known = np.flatnonzero(~is_strange)
    if len(known) < 2 * _NEAR_IN_TIME or not is_strange.any():
        return False
    scaled = np.clip((rows - rows[-1]) / np.sqrt(floor), -1e100, 1e100)
    gaps = cdist(scaled, scaled[known])
    gaps[known] += np.where(abs(known[:, None] - known) <= _NEAR_IN_TIME, np.inf, 0)
    nearest = gaps.min(axis=1)
    return bool(np.median(nearest[is_strange]) > _APART * np.median(nearest[known]))
