"""Shorten the memory where the stream changes, and keep it long where it does not.

Neighboring micro-clusters form patches. In a calm stream, a patch's new rows scatter around their
expected number like a Poisson count. Any scatter beyond that, over a cluster's patches, measures how
far the cluster has moved. Exposure then falls as a Kalman filter's confidence would.
"""

import numpy as np

from driftnest.algorithms.autostream.rules import Rules
from driftnest.kernels.arrays import Floats, Ints, Records, zeros
from driftnest.kernels.jit import builder, routine

_MARGIN = 2.0  # Standard deviations of scatter that count as chance.
_SETTLED_CALM = 8.0  # Windows.
_EXPECTED, _SEEN, _UNCERTAINTY, _EXCESS, _VARIANCE, _SQUARES, _GROUP_EXPECTED, _GROUP_SEEN = range(8)


@builder
def forget(nodes: Records, holders: Ints, counts: Floats, rules: Rules) -> bool:
    """Tell whether any cluster has moved."""
    return _forget(nodes, holders, counts, rules, zeros(np.float64, len(nodes), 8))


@routine
def _forget(nodes: Records, holders: Ints, counts: Floats, rules: Rules, sums: Floats) -> bool:
    """Patches and groups are both named by one of their micro-clusters."""
    total = 0.0
    for row in range(len(holders)):
        sums[nodes[holders[row]].patch, _SEEN] += counts[row]
        total += counts[row]
    for node in nodes:
        sums[node.patch, _EXPECTED] += node.share * total
        sums[node.patch, _UNCERTAINTY] += 0.7 * node.share * total * total / max(node.exposure, 1e-9)
    for patch in range(len(nodes)):
        expected = sums[patch, _EXPECTED]
        group = nodes[patch].group
        by_chance = expected + sums[patch, _UNCERTAINTY]
        sums[group, _EXCESS] += (sums[patch, _SEEN] - expected) ** 2 - by_chance
        sums[group, _VARIANCE] += 2 * by_chance**2 + by_chance
        sums[group, _SQUARES] += expected**2
        sums[group, _GROUP_EXPECTED] += expected
        sums[group, _GROUP_SEEN] += sums[patch, _SEEN]
    has_moved = False
    for node in nodes:
        if sums[node.group, _EXCESS] <= _MARGIN * np.sqrt(sums[node.group, _VARIANCE]):
            continue
        margin = _MARGIN + rules.inertia * np.log(max(node.calm / _SETTLED_CALM, 1.0))
        excess = sums[node.group, _EXCESS] - margin * np.sqrt(sums[node.group, _VARIANCE])
        if excess > 0:
            change = (
                rules.forgetting
                * excess
                / max(sums[node.group, _SQUARES], 1e-30)
                * sums[node.patch, _EXPECTED]
            )
            kept = 1 / (1 + change * node.exposure / total)
            if not sums[node.group, _GROUP_SEEN]:
                kept /= 1 + sums[node.group, _GROUP_EXPECTED] / rules.silence
            node.exposure *= kept
            node.calm *= kept
            has_moved = True
    return has_moved
