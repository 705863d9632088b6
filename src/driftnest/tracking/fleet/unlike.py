"""Say which keys of a fleet are unlike the others."""

from collections.abc import Sequence

import numpy as np

from driftnest.tracking.fleet import offsets
from driftnest.tracking.fleet.members import Members
from driftnest.tracking.fleet.standing import AWAY

_FEWEST_ROWS = 20
_FEWEST_KEYS = 3
_FAR = 4.0  # In robust standard deviations among the keys.
# Shares of a key's rows, and of the keys.
_OFTEN = 0.05
_FEW = 0.2


def unlike_peers(members: Members, features: Sequence[str]) -> dict[str, str]:
    """Return the reason for each such key: first those that are away now, and then the most often away."""
    judged = np.flatnonzero(members.keys["n_rows"] > 0)
    keys = members.keys[judged]
    found: dict[int, str] = {}
    away = keys["n_away"] / keys["n_rows"]
    for index in sorted(np.flatnonzero(keys["evidence"] >= AWAY).tolist(), key=lambda index: -away[index]):
        cluster = keys["away"][index]
        found[index] = (
            f"is in {f'cluster {cluster}' if cluster >= 0 else 'an unknown state'}, which is unusual"
        )
    for index in sorted(
        np.flatnonzero(away > 2 * np.median(away[:10_000]) + _OFTEN).tolist(), key=lambda index: -away[index]
    ):
        found.setdefault(index, f"was in unusual clusters for {away[index]:.0%} of its rows")
    grown = np.flatnonzero(keys["n_at_home"] >= _FEWEST_ROWS)
    if len(grown) >= _FEWEST_KEYS:
        _, homes, counts = np.unique(keys["home"][grown], return_inverse=True, return_counts=True)
        is_apart = (counts[homes] <= max(_FEW * len(grown), 1)) & (2 * counts.max() > len(grown))
        # Where all keys go on and off, a few are by chance most often in a state that all of them share.
        shares = members.tallies["usual"] / max(members.progress[0]["n_calm"], 1)
        is_shared = shares > 2 * max(_FEW, 1 / len(grown))
        is_apart &= ~np.isin(keys["home"][grown], members.tallies["cluster"][is_shared])
        for index in grown[is_apart].tolist():
            found.setdefault(index, f"is mostly in cluster {keys['home'][index]}, which few keys are")
    taught = np.flatnonzero(keys["n_taught"] >= _FEWEST_ROWS)
    if len(taught) >= _FEWEST_KEYS:
        means = members.lines[judged[taught], offsets.MEAN]
        gaps = means - np.median(means, axis=0)
        sizes = np.abs(gaps) / (
            np.hypot(1.48 * np.median(np.abs(gaps), axis=0), members.noise[offsets.NOISE] / 2) + 1e-100
        )
        for row in np.flatnonzero(sizes.max(axis=1) > _FAR).tolist():
            feature = sizes[row].argmax()
            gap = gaps[row, feature]
            name = features[feature]
            found.setdefault(
                int(taught[row]), f"has {name} {abs(gap):.3g} {'above' if gap > 0 else 'below'} its peers"
            )
    return {members.names[judged[index]]: reason for index, reason in found.items()}
