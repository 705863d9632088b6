"""Give each row a regime, as a sticky hidden Markov model would: with hindsight, as rows come, or alone."""

from typing import Any, NamedTuple

import numpy as np

from driftnest.algorithms.autostream.regimes.gauges import Dial, Floors, read
from driftnest.algorithms.autostream.regimes.rules import RegimeRules
from driftnest.algorithms.autostream.regimes.traits import MEAN, VARIANCE
from driftnest.kernels import lanes
from driftnest.kernels.arrays import Floats, Ints, Singles
from driftnest.kernels.jit import count, inline, kernel, routine
from driftnest.kernels.lanes import WIDTH
from driftnest.kernels.scan import tile_count

_MOST_SURPRISE = 25.0  # On one gauge, as a squared deviation. So one glitch cannot force a switch.


class Table(NamedTuple):
    """Regimes as Gaussians, in units of the floors, with the gauges padded to whole vectors."""

    origin: Floats
    gain: Floats
    centers: Singles
    precisions: Singles
    bases: Floats  # The cost of a row at the center.


def build_table(traits: Floats, floors: Floors, rules: RegimeRules) -> Table:
    n_regimes, _, n_gauges = traits.shape
    origin, gain = traits[0, MEAN].copy(), 1 / np.sqrt(rules.blur * floors.level)
    variances = 1 + np.minimum(traits[:, VARIANCE] * gain * gain, 1e30)
    centers, precisions = np.zeros((2, n_regimes, tile_count(n_gauges) * WIDTH), np.float32)
    centers[:, :n_gauges] = np.clip((traits[:, MEAN] - origin) * gain, -1e15, 1e15)
    precisions[:, :n_gauges] = 1 / variances
    return Table(origin, gain, centers, precisions, np.log(variances).sum(axis=1) / 2)


def decode(readings: Floats, table: Table, rules: RegimeRules) -> Ints:
    """Return the likeliest sequence of regimes, by Viterbi's algorithm, with -1 for rows that fit none."""
    path, origins = np.empty(len(readings), np.int64), np.empty((len(readings), len(table.bases)), np.int16)
    points = np.zeros((len(readings), table.centers.shape[1]), np.float32)
    _decode(readings, table, rules, points, np.zeros(len(table.bases)), origins, path)
    return path


def follow(
    rows: Floats,
    dial: Dial,
    table: Table,
    rules: RegimeRules,
    doubts: Floats,
    ids: Ints,
    labels: Ints,
    scores: Floats,
) -> None:
    """Label rows as they come. ``doubts`` carries each regime's cost above the best from row to row."""
    scratch = np.empty(len(table.gain)), np.zeros(table.centers.shape[1], np.float32)
    _follow(rows, dial, table, rules, doubts, ids, labels, scores, *scratch)


@kernel
def _decode(
    readings: Floats,
    table: Table,
    rules: RegimeRules,
    points: Singles,
    doubts: Floats,
    origins: np.ndarray,
    path: Ints,
) -> None:
    best = count(0)
    for row in range(len(readings)):
        _place(readings[row], table, points[row])
        for regime in range(len(doubts)):
            origins[row, regime] = regime if doubts[regime] <= rules.switch else best
        best = _advance(points[row], table, rules.switch, doubts)
    for row in range(len(readings) - 1, -1, -1):
        path[row] = best if _largest_square(points[row], table, best) <= rules.oddness**2 else -1
        best = count(origins[row, best])


@kernel
def _follow(
    rows: Floats,
    dial: Dial,
    table: Table,
    rules: RegimeRules,
    doubts: Floats,
    ids: Ints,
    labels: Ints,
    scores: Floats,
    readings: Floats,
    point: Singles,
) -> None:
    for row in range(len(rows)):
        read(rows[row], dial, readings)
        for feature in range(rows.shape[1]):  # A column that never varied has no range to be clipped to.
            if dial.lows[feature] == dial.highs[feature]:
                readings[feature] = rows[row, feature]
        _place(readings, table, point)
        best = _advance(point, table, rules.switch, doubts)
        square = _largest_square(point, table, best)
        scores[row] = square / (square + rules.oddness**2)
        labels[row] = ids[best] if scores[row] <= 0.5 else -1


@inline
def _place(readings: Floats, table: Table, point: Singles) -> None:
    for gauge in range(len(readings)):
        point[gauge] = min(max((readings[gauge] - table.origin[gauge]) * table.gain[gauge], -1e15), 1e15)


@routine
def _advance(point: Singles, table: Table, switch: float, doubts: Floats) -> int:
    """Take one row into the doubts, and return the likeliest regime."""
    best, least, most = count(0), np.inf, lanes.splat(_MOST_SURPRISE)
    for regime in range(len(doubts)):
        sums = lanes.splat(0.0)
        for start in range(0, len(point), WIDTH):
            squares = _squares(point, table, regime, start)
            sums = lanes.add(sums, lanes.where_less(squares, most, squares, most))
        doubts[regime] = min(doubts[regime], switch) + table.bases[regime] + lanes.total(sums) / 2
        if doubts[regime] < least:
            best, least = regime, doubts[regime]
    for regime in range(len(doubts)):
        doubts[regime] -= least
    return best


@routine
def _largest_square(point: Singles, table: Table, regime: int) -> float:
    least = lanes.splat(0.0)
    for start in range(0, len(point), WIDTH):
        negated = lanes.add_product(
            lanes.splat(0.0), lanes.splat(-1.0), _squares(point, table, regime, start)
        )
        least = lanes.where_less(negated, least, negated, least)
    return abs(float(lanes.smallest(least)))


@inline
def _squares(point: Singles, table: Table, regime: int, start: int) -> Any:
    offset, zero = regime * len(point) + start, lanes.splat(0.0)
    squares = lanes.add_squared_gap(zero, lanes.load(point, start), lanes.load(table.centers, offset))
    return lanes.add_product(zero, squares, lanes.load(table.precisions, offset))
