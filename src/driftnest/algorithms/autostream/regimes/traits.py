"""What is kept of a stay or a regime, gauge by gauge, and how far apart two of them are.

The *leeway* is the variance, with its slow part counted several times: a reading that wanders has few
effective rows, so its mean says little. The *roughness* is the mean change from one row to the next.
"""

import numpy as np

from driftnest.algorithms.autostream.regimes.gauges import Floors
from driftnest.algorithms.autostream.regimes.rules import RegimeRules
from driftnest.kernels.arrays import Floats
from driftnest.kernels.jit import routine

MEAN, VARIANCE, LEEWAY, ROUGHNESS = range(4)
N_TRAITS = 4
_STEADY = 2.5  # The most leeway, in variances, of a gauge that does not wander.


@routine
def separation(
    one: Floats,
    other: Floats,
    stay: float,
    other_stay: float,
    floors: Floors,
    rules: RegimeRules,
    enough: float,
) -> float:
    """Return the difference on the three gauges that differ most. Above 1, they are different regimes.

    A result above ``enough`` may be too low.
    """
    first = second = third = 0.0
    needed = rules.apart * (1 + rules.long_stay / stay + rules.long_stay / other_stay)
    for gauge in range(one.shape[1]):
        gap, floor = one[MEAN, gauge] - other[MEAN, gauge], floors.level[gauge]
        roughness = one[ROUGHNESS, gauge] ** 2 + floors.roughness[gauge]
        other_roughness = other[ROUGHNESS, gauge] ** 2 + floors.roughness[gauge]
        if not gap and roughness == other_roughness:  # As is usual for codes.
            continue
        # The geometric mean keeps a wide regime from taking in every narrow one near it.
        leeway = 2 * np.sqrt(one[LEEWAY, gauge] + floor) * np.sqrt(other[LEEWAY, gauge] + floor)
        square, ratio = gap * gap / leeway, roughness / other_roughness
        if square + ratio + 1 / ratio - 2 > third:  # The logarithm is slow, and this bounds its square.
            square += np.log(ratio) ** 2
            third = max(third, min(second, square))
            second = max(second, min(first, square))
            first = max(first, square)
            if first > enough * needed:
                break
    return (first + rules.runners_up * (second + third)) / needed


@routine
def is_leaving(regime: Floats, stay: Floats, floors: Floors, rules: RegimeRules) -> bool:
    """Tell whether a stay belongs to a steady regime only since it is on the move, as at the foot of a ramp.

    If the regime learned from it, its id would slide along the ramp to the next state.
    """
    for gauge in range(regime.shape[1]):
        gap = regime[MEAN, gauge] - stay[MEAN, gauge]
        leeway = regime[LEEWAY, gauge]
        was_steady = leeway < _STEADY * regime[VARIANCE, gauge]
        is_moving = stay[LEEWAY, gauge] > 2 * _STEADY * stay[VARIANCE, gauge]
        if (
            was_steady
            and is_moving
            and gap * gap + stay[VARIANCE, gauge] > rules.leaving * (leeway + floors.level[gauge])
        ):
            return True
    return False


@routine
def pool(kept: Floats, added: Floats, share: float, drift: float) -> None:
    """Add traits that make up a share of the result.

    Only the gap between parts of one stay adds leeway. Otherwise a regime would widen with each stay
    that it takes, and in the end take all.
    """
    for gauge in range(kept.shape[1]):
        gap = added[MEAN, gauge] - kept[MEAN, gauge]
        for trait in range(N_TRAITS):
            kept[trait, gauge] += share * (added[trait, gauge] - kept[trait, gauge])
        between = share * (1 - share) * gap * gap
        kept[VARIANCE, gauge] += between
        kept[LEEWAY, gauge] += drift * between
