"""Pieces between which the stream keeps hopping are one cluster. Each keeps its own traits."""

import numpy as np

from driftnest.algorithms.autostream.regimes.rules import RegimeRules
from driftnest.kernels.arrays import Ints, Records
from driftnest.kernels.jit import count, kernel

_FEWEST_HOPS = 6


def note_visits(regimes: Records, path: Ints, last: int, rules: RegimeRules) -> None:
    """Count rows and visits. A piece with many short visits joins the family that it hops to most."""
    _note_visits(regimes, path, last, rules, np.zeros((len(regimes), len(regimes)), np.int32))


def number_families(regimes: Records, longest_absence: float, least_weight: float) -> Ints:
    """Number the families of the regimes that were here lately, if they are heavy enough. The rest get -1."""
    groups = np.empty(len(regimes), np.int64)
    _number_families(regimes, float(longest_absence), float(least_weight), groups)
    return groups


@kernel
def _number_families(regimes: Records, longest_absence: float, least_weight: float, groups: Ints) -> None:
    n_groups = count(0)
    for entry in range(len(regimes)):
        own = regimes[entry]
        groups[entry] = -2 if own.is_cluster and own.weight > 0 and own.absence < longest_absence else -1
    for entry in range(len(regimes)):
        if groups[entry] == -2:
            family, weight = regimes[entry].family, 0.0
            for other in range(entry, len(regimes)):
                weight += regimes[other].weight * (groups[other] == -2 and regimes[other].family == family)
            for other in range(entry, len(regimes)):
                if groups[other] == -2 and regimes[other].family == family:
                    groups[other] = n_groups if weight >= least_weight else -1
            n_groups += weight >= least_weight


@kernel
def _note_visits(regimes: Records, path: Ints, last: int, rules: RegimeRules, hops: np.ndarray) -> None:
    for regime in regimes:
        regime.absence += len(path)
    before = count(last)
    for row in range(len(path)):
        now = path[row]
        if now >= 0:
            regimes[now].absence = len(path) - 1 - row
            regimes[now].n_labeled += 1
            regimes[now].n_visits += now != before
            if before >= 0 and now != before:
                hops[now, before] += 1
                hops[before, now] += 1
            before = now
    for entry in range(len(regimes)):
        own, partner = regimes[entry], count(hops[entry].argmax())
        is_restless = own.n_labeled < rules.short_visit * own.n_visits
        if (
            is_restless
            and hops[entry, partner] >= _FEWEST_HOPS
            and regimes[partner].n_labeled >= own.n_labeled
        ):
            # A piece brings its family along only if it is the greater part of it.
            family, n_kin = own.family, 0.0
            for kin in regimes:
                n_kin += kin.n_labeled * (kin.family == family)
            for other in regimes:
                if other.family == family and 2 * own.n_labeled > n_kin:
                    other.family, other.label = regimes[partner].family, regimes[partner].label
