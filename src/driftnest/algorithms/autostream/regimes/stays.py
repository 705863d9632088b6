"""Cut rows into stays: stretches over which the stream holds one state.

Blocks of a few rows are joined to their neighbors, most alike first. A Gaussian likelihood finds the
change points. Those that part two pieces of one regime, such as the steps of a ramp, are then dropped.
"""

import numpy as np

from driftnest.algorithms.autostream.regimes.gauges import Floors
from driftnest.algorithms.autostream.regimes.rules import RegimeRules
from driftnest.algorithms.autostream.regimes.traits import (
    LEEWAY,
    MEAN,
    N_TRAITS,
    ROUGHNESS,
    VARIANCE,
    separation,
)
from driftnest.kernels.arrays import Floats, Ints
from driftnest.kernels.jit import count, inline, kernel, routine

BLOCK_ROWS = 4
_NEAR_BLOCKS = 4  # A jump is measured over this many blocks on each side.
_SUM, _SQUARES, _STEPS = range(3)


def find_stays(readings: Floats, floors: Floors, rules: RegimeRules) -> tuple[Ints, Floats]:
    """Return the first row of each stay, followed by the number of rows, and each stay's traits."""
    n_blocks, n_gauges = -(-len(readings) // BLOCK_ROWS), readings.shape[1]
    rows = np.minimum(np.arange(n_blocks + 1) * BLOCK_ROWS, len(readings))
    sums, traits = np.empty((n_blocks + 1, 3, n_gauges)), np.empty((n_blocks + 2, N_TRAITS, n_gauges))
    starts, scratch = np.arange(n_blocks + 1), np.empty((3, n_blocks + 1))
    n_stays = _find_stays(readings, rows, floors, rules, sums, traits, starts, scratch, np.empty(n_gauges))
    stays = traits[starts[:n_stays]]
    stays[:, MEAN] += readings[0]
    return rows[starts[: n_stays + 1]], stays


@kernel
def _find_stays(
    readings: Floats,
    rows: Ints,
    floors: Floors,
    rules: RegimeRules,
    sums: Floats,
    traits: Floats,
    starts: Ints,
    scratch: Floats,
    ratios: Floats,
) -> int:
    """``starts`` lists the first block of each piece. The scratch arrays are indexed by that block."""
    _accumulate(readings, rows, sums)
    costs, own, joint, n_pieces = scratch[0], scratch[1], scratch[2], count(len(rows) - 1)
    for block in range(n_pieces):
        own[block] = _misfit(sums, rows, block, block + 1, floors, rules, ratios)
    first, last = count(1), n_pieces
    while n_pieces > 1:
        for piece in range(max(first, 1), min(last, n_pieces)):
            left, block = starts[piece - 1], starts[piece]
            joint[block] = _misfit(sums, rows, left, starts[piece + 1], floors, rules, ratios)
            costs[block] = joint[block] - own[left] - own[block]
        first = _cheapest(costs, starts, n_pieces)
        if costs[starts[first]] > rules.change:
            break
        own[starts[first - 1]] = joint[starts[first]]
        n_pieces, first, last = _drop(starts, first, n_pieces), first - 1, first + 1

    factors = joint
    for piece in range(n_pieces):
        block = starts[piece]
        _describe(sums, rows, block, starts[piece + 1], rules, traits[block])
        is_jump = piece > 0 and _is_jump(sums, rows, block, floors, rules, traits[-2], traits[-1])
        factors[block] = rules.jump if is_jump else 1.0
    first, last = count(1), n_pieces
    while n_pieces > 1:
        for piece in range(max(first, 1), min(last, n_pieces)):
            left, block = starts[piece - 1], starts[piece]
            before, after = float(rows[block] - rows[left]), float(rows[starts[piece + 1]] - rows[block])
            costs[block] = factors[block] * separation(
                traits[left], traits[block], before, after, floors, rules, 1 / factors[block]
            )
        piece = _cheapest(costs, starts, n_pieces)
        if costs[starts[piece]] > 1:
            break
        _describe(sums, rows, starts[piece - 1], starts[piece + 1], rules, traits[starts[piece - 1]])
        n_pieces, first, last = _drop(starts, piece, n_pieces), piece - 1, piece + 1
    return n_pieces


@inline
def _accumulate(readings: Floats, rows: Ints, sums: Floats) -> None:
    """Write running sums, about the first row. A step between two blocks is left out, as it may be a jump."""
    origin = readings[0]
    for kind in range(3):
        for gauge in range(len(origin)):
            sums[0, kind, gauge] = 0.0
    for block in range(len(rows) - 1):
        for row in range(rows[block], rows[block + 1]):
            before, after = sums[block + (row > rows[block])], sums[block + 1]
            now, previous = readings[row], readings[max(row - 1, rows[block])]
            for gauge in range(len(origin)):
                value = now[gauge] - origin[gauge]
                after[_SUM, gauge] = before[_SUM, gauge] + value
                after[_SQUARES, gauge] = before[_SQUARES, gauge] + value * value
                after[_STEPS, gauge] = before[_STEPS, gauge] + abs(now[gauge] - previous[gauge])


@routine
def _misfit(
    sums: Floats, rows: Ints, start: int, stop: int, floors: Floors, rules: RegimeRules, ratios: Floats
) -> float:
    """Return the negative log likelihood of some blocks under their own Gaussian, less a constant."""
    n_rows, before, after = rows[stop] - rows[start], sums[start], sums[stop]
    share = 1 / n_rows
    for gauge in range(len(ratios)):
        mean = (after[_SUM, gauge] - before[_SUM, gauge]) * share
        variance = (after[_SQUARES, gauge] - before[_SQUARES, gauge]) * share - mean * mean
        ratios[gauge] = 1 + max(variance, 0.0) / (rules.blur * floors.level[gauge])
    total, product = 0.0, 1.0
    for gauge in range(len(ratios)):
        product *= ratios[gauge]
        if product > 1e100:
            total, product = total + np.log(product), 1.0
    return n_rows / 2 * (total + np.log(product))


@routine
def _describe(sums: Floats, rows: Ints, start: int, stop: int, rules: RegimeRules, traits: Floats) -> None:
    """The slow variance is that of the means of a stay's quarters: the method of batch means."""
    n_rows, before, after = rows[stop] - rows[start], sums[start], sums[stop]
    for gauge in range(traits.shape[1]):
        mean = traits[MEAN, gauge] = (after[_SUM, gauge] - before[_SUM, gauge]) / n_rows
        variance = max((after[_SQUARES, gauge] - before[_SQUARES, gauge]) / n_rows - mean * mean, 0.0)
        traits[VARIANCE, gauge] = traits[LEEWAY, gauge] = variance
        steps = after[_STEPS, gauge] - before[_STEPS, gauge]
        traits[ROUGHNESS, gauge] = steps / max(n_rows - (stop - start), 1)
    for quarter in range(4):
        first, last = start + (stop - start) * quarter // 4, start + (stop - start) * (quarter + 1) // 4
        n_own = rows[last] - rows[first]
        for gauge in range(traits.shape[1] if n_own else 0):
            gap = (sums[last, _SUM, gauge] - sums[first, _SUM, gauge]) / n_own - traits[MEAN, gauge]
            traits[LEEWAY, gauge] += rules.wander * n_own / n_rows * gap * gap


@inline
def _is_jump(
    sums: Floats, rows: Ints, block: int, floors: Floors, rules: RegimeRules, left: Floats, right: Floats
) -> bool:
    _describe(sums, rows, max(block - _NEAR_BLOCKS, 0), block, rules, left)
    _describe(sums, rows, block, min(block + _NEAR_BLOCKS, len(rows) - 1), rules, right)
    for gauge in range(left.shape[1]):
        variance = left[VARIANCE, gauge] + right[VARIANCE, gauge] + 2 * rules.blur * floors.level[gauge]
        if (left[MEAN, gauge] - right[MEAN, gauge]) ** 2 > rules.jump * variance:
            return True
    return False


@inline
def _cheapest(costs: Floats, starts: Ints, n_pieces: int) -> int:
    best, least = count(1), np.inf
    for piece in range(1, n_pieces):
        if costs[starts[piece]] < least:
            best, least = piece, costs[starts[piece]]
    return best


@inline
def _drop(starts: Ints, piece: int, n_pieces: int) -> int:
    for later in range(piece, n_pieces):
        starts[later] = starts[later + 1]
    return n_pieces - 1
