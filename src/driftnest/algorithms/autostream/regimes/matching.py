"""Match new stays with remembered regimes and with each other, nearest first."""

import numpy as np

from driftnest.algorithms.autostream.regimes.gauges import Floors
from driftnest.algorithms.autostream.regimes.rules import RegimeRules
from driftnest.algorithms.autostream.regimes.traits import is_leaving, pool, separation
from driftnest.kernels.arrays import Floats, Ints, Records
from driftnest.kernels.jit import count, inline, kernel, routine

REGIME = np.dtype(
    [
        ("rows", np.float64),  # Behind its traits.
        ("stay", np.float64),  # The rows in a usual stay.
        ("weight", np.float64),  # Of the rows that it labeled, after fading.
        ("absence", np.float64),  # The rows since its last one.
        ("n_labeled", np.float64),
        ("n_visits", np.float64),
        ("family", np.int64),  # Regimes between which the stream hops are one cluster.
        ("is_cluster", np.int64),  # If not, it is a stay that is still too short to tell.
        ("is_protected", np.int64),
        ("label", np.int64),
    ]
)
_FEWEST_ROWS = 8
_CLEAREST = 4.0


def match_stays(
    regimes: Records, traits: Floats, n_old: int, last: int, stay: float, floors: Floors, rules: RegimeRules
) -> Ints:
    """Pool entries in place, and return the one that each has joined. Those from ``n_old`` on are stays.

    The stream was in regime ``last``, or -1, and had stayed there for so many rows.
    """
    homes, distances = np.arange(len(regimes)), np.full((len(regimes), len(regimes)), np.inf)
    _match_stays(regimes, traits, n_old, last, stay, floors, rules, homes, distances)
    return homes


@kernel
def _match_stays(
    regimes: Records,
    traits: Floats,
    n_old: int,
    last: int,
    stay: float,
    floors: Floors,
    rules: RegimeRules,
    homes: Ints,
    distances: Floats,
) -> None:
    if last >= 0:
        old, new = regimes[last], regimes[n_old]
        if separation(traits[last], traits[n_old], old.stay, new.stay, floors, rules, np.float64(1)) <= 1:
            old.stay = new.stay = max(old.stay, stay + new.rows)
            if (
                old.is_cluster
                and new.rows > rules.long_stay
                and is_leaving(traits[last], traits[n_old], floors, rules)
            ):
                homes[n_old] = last
            else:
                _join(regimes, traits, homes, last, n_old, rules.drift)
        _measure(regimes, traits, homes, last, floors, rules, distances)
    for entry in range(n_old, len(regimes)):
        _measure(regimes, traits, homes, entry, floors, rules, distances)
    while True:
        one, other = _nearest_pair(distances, homes)
        if not distances[one, other] <= 1:
            break
        if (regimes[other].is_cluster, regimes[other].rows) > (regimes[one].is_cluster, regimes[one].rows):
            one, other = other, one
        _join(regimes, traits, homes, one, other, 0.0)
        _measure(regimes, traits, homes, other, floors, rules, distances)
        _measure(regimes, traits, homes, one, floors, rules, distances)

    for entry in range(len(regimes)):
        own, nearest = regimes[entry], _CLEAREST
        if not own.is_cluster and _takes_part(regimes, homes, entry):
            for other in range(len(regimes)):
                if regimes[other].is_cluster or regimes[other].rows > own.rows:
                    nearest = min(nearest, distances[entry, other])
            own.is_cluster = own.rows * nearest >= rules.least_rows


@inline
def _nearest_pair(distances: Floats, homes: Ints) -> tuple[int, int]:
    least, one, other = np.inf, count(0), count(0)
    for row in range(len(homes)):
        for column in range(row + 1, len(homes) if homes[row] == row else 0):
            if distances[row, column] < least:
                least, one, other = distances[row, column], row, column
    return one, other


@inline
def _takes_part(regimes: Records, homes: Ints, entry: int) -> bool:
    return homes[entry] == entry and (regimes[entry].is_cluster > 0 or regimes[entry].rows > _FEWEST_ROWS)


@routine
def _measure(
    regimes: Records,
    traits: Floats,
    homes: Ints,
    entry: int,
    floors: Floors,
    rules: RegimeRules,
    distances: Floats,
) -> None:
    own = regimes[entry]
    for other in range(len(regimes)):
        distance = np.inf
        if other != entry and _takes_part(regimes, homes, entry) and _takes_part(regimes, homes, other):
            hold = rules.hold if own.is_cluster and regimes[other].is_cluster else 1.0
            stays, enough = (own.stay, regimes[other].stay), _CLEAREST * hold
            distance = separation(traits[entry], traits[other], *stays, floors, rules, enough) / hold
        distances[entry, other] = distances[other, entry] = distance


@routine
def _join(regimes: Records, traits: Floats, homes: Ints, kept: int, gone: int, drift: float) -> None:
    own, other = regimes[kept], regimes[gone]
    own.rows += other.rows
    own.n_labeled += other.n_labeled
    own.n_visits += other.n_visits
    if own.label < 0 <= other.label:
        own.label, own.family = other.label, other.family
    own.stay += (other.stay - own.stay) * other.rows / own.rows
    pool(traits[kept], traits[gone], other.rows / own.rows, drift)
    for entry in range(len(homes)):
        if homes[entry] == gone:
            homes[entry] = kept
