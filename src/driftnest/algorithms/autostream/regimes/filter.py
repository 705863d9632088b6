"""A causal filter over regimes: the forward pass of a sticky hidden Markov model, with Gaussian states.

Rows that fit no state show in a cumulative sum (CUSUM) of each channel's squared residuals. When one passes
its limit, the filter stops, so that those rows can form a regime.
"""

from typing import Annotated, Any, NamedTuple

import numpy as np

from driftnest.algorithms.autostream.regimes.channels import READING, Channels, read
from driftnest.algorithms.autostream.regimes.rules import RegimeRules
from driftnest.kernels import lanes
from driftnest.kernels.arrays import Floats, Ints, Records, Singles
from driftnest.kernels.jit import count, inline, kernel, routine
from driftnest.kernels.lanes import WIDTH
from driftnest.kernels.scan import project, tile_count
from driftnest.storage import kinds
from driftnest.storage.declare import saved
from driftnest.storage.kinds import Array, integer, real
from driftnest.storage.values import COUNT, LABEL, WEIGHT

REGIME = kinds.Table(
    rows=real(1, 1e19),  # Behind its moments.
    doubt=real(0, 1e9),  # Its cost above that of the likeliest regime.
    entered=COUNT,  # The row at which its likeliest path came to it.
    weight=WEIGHT,  # Of the rows that it labeled, after fading.
    absence=real(0, 1e19),  # The rows since its last one.
    label=LABEL,  # Its id, or -1.
)
PROGRESS = kinds.Table(
    n_rows=COUNT,  # The rows labeled.
    n_learned=COUNT,  # The rows learned, which lag behind those.
    first=COUNT,  # The row at the start of the path.
    current=COUNT,  # The index of the likeliest regime.
    peak=real(0, 1),  # The highest CUSUM, as a share of the limit.
)
RING_ROWS = 64
_BREWING = 0.2
BLOCK_ROWS = 8  # Rows are learned so many at a time.


class Table(NamedTuple):
    """Regimes as Gaussians, in units of the floors, with the channels padded to whole vectors."""

    origin: Floats  # These two turn a row into readings,
    axes: Floats
    mean: Floats  # and these two turn readings into a point.
    gain: Floats
    centers: Singles
    precisions: Singles
    limits: Floats  # The most that a reading may differ from the mean when it is learned.
    bases: Floats  # The cost of a row at the center.
    evidence: Singles  # What one row counts for on each channel.
    sharpness: Singles  # One over the squared residual from which a row is evidence of a new regime.
    point: Singles  # Scratch.


@saved
class Recent(NamedTuple):
    """What the filter holds of the latest rows."""

    progress: Annotated[Records, Array(PROGRESS, 1)]
    readings: Annotated[Floats, Array(READING, "ring", "channels")]  # A ring.
    is_counted: Annotated[np.ndarray, Array(integer(0, 1, "|u1"), "ring")]  # For each row of the ring.
    # Each channel's CUSUM, and for how many rows it has been above 0.
    sums: Annotated[Singles, Array(real(0, 1e9, "<f4"), 2, "padded")]
    # The regime of each row of the open window and of the ring, or -1.
    path: Annotated[np.ndarray, Array(integer(-1, 2**31, "<i4"), "path")]


def build_table(channels: Channels, regimes: Records, moments: Floats, rules: RegimeRules) -> Table:
    width = tile_count(len(channels.mean)) * WIDTH
    table = Table(
        channels.origin,
        channels.axes,
        channels.mean,
        1 / np.sqrt(channels.floors),
        np.zeros((len(regimes), width), np.float32),
        np.zeros((len(regimes), width), np.float32),
        np.empty((len(regimes), len(channels.mean))),
        np.empty(len(regimes)),
        np.zeros(width, np.float32),
        np.zeros(width, np.float32),
        np.zeros(width, np.float32),
    )
    table.sharpness[: len(channels.mean)] = 1 / np.where(
        channels.evidence < 1, rules.smoothed_outside, rules.outside
    )
    table.evidence[: len(channels.mean)] = channels.evidence
    _tabulate_all(regimes, moments, table, rules)
    return table


@kernel
def follow(
    rows: Floats,
    weights: Floats,
    regimes: Records,
    moments: Floats,
    table: Table,
    recent: Recent,
    rules: RegimeRules,
    labels: Ints,
    scores: Floats,
) -> int:
    """Label and learn rows until a CUSUM passes its limit, and return how many were taken."""
    state = recent.progress[0]
    ring_rows = len(recent.is_counted)
    for row in range(len(rows)):
        now = state.n_rows
        readings = recent.readings[state.n_rows % ring_rows]
        read(rows[row], table.origin, table.axes, readings)
        project(readings, table.mean, table.gain, table.point)
        best = _advance(regimes, table, now, rules)
        if best != state.current:
            for earlier in range(max(regimes[best].entered, state.first), now):
                recent.path[earlier - state.first] = best
            state.current = best
        regimes[best].entered = now + 1
        recent.is_counted[now % ring_rows] = weights[row] > 0
        if weights[row] > 0:
            state.peak = _accumulate(table, best, recent.sums, rules)
        square = _largest_square(table, best)
        scores[row] = square / (square + rules.surprise)
        recent.path[now - state.first] = best if square <= rules.surprise else -1
        labels[row] = regimes[best].label if square <= rules.surprise else -1
        state.n_rows += 1
        if state.n_rows % BLOCK_ROWS == 0:
            _learn(regimes, moments, table, recent, rules)
        if state.peak > 1:
            return row + 1
    return len(rows)


@kernel
def judge(
    rows: Floats,
    regimes: Records,
    table: Table,
    rules: RegimeRules,
    readings: Floats,
    labels: Ints,
    scores: Floats,
) -> None:
    """Label each row by itself."""
    for row in range(len(rows)):
        read(rows[row], table.origin, table.axes, readings)
        project(readings, table.mean, table.gain, table.point)
        best = count(0)
        least = np.inf
        for regime in range(len(regimes)):
            cost = _cost(table, regime, rules)
            if cost < least:
                best = regime
                least = cost
        square = _largest_square(table, best)
        scores[row] = square / (square + rules.surprise)
        labels[row] = regimes[best].label if square <= rules.surprise else -1


@inline
def _advance(regimes: Records, table: Table, now: int, rules: RegimeRules) -> int:
    """Take a step of Viterbi's recursion, and return the likeliest regime."""
    best = count(0)
    least = np.inf
    for place in range(len(regimes)):
        regime = regimes[place]
        if regime.doubt >= rules.switch:
            regime.doubt = rules.switch
            regime.entered = now
        regime.doubt += _cost(table, place, rules)
        if regime.doubt < least:
            best = place
            least = regime.doubt
    for regime in regimes:
        regime.doubt -= least
    return best


@routine
def _cost(table: Table, regime: int, rules: RegimeRules) -> float:
    sums = lanes.splat(0.0)
    most = lanes.splat(rules.surprise)
    for start in range(0, len(table.point), WIDTH):
        squares = _squares(table, regime, start)
        capped = lanes.where_less(squares, most, squares, most)
        sums = lanes.add_product(sums, capped, lanes.load(table.evidence, start))
    return table.bases[regime] + lanes.total(sums) / 2


@inline
def _accumulate(table: Table, regime: int, sums: Singles, rules: RegimeRules) -> float:
    """Add a row to each CUSUM, and return the highest as a share of the limit."""
    zero = lanes.splat(0.0)
    one = lanes.splat(1.0)
    most = lanes.splat(rules.most_evidence)
    width = sums.shape[1]
    highest = zero
    for start in range(0, width, WIDTH):
        gain = lanes.add_product(
            lanes.splat(-1.0), _squares(table, regime, start), lanes.load(table.sharpness, start)
        )
        capped = lanes.where_less(gain, most, gain, most)
        total = lanes.add_product(lanes.load(sums, start), capped, lanes.load(table.evidence, start))
        age = lanes.add(lanes.load(sums, width + start), one)
        lanes.store(sums, start, lanes.where_less(zero, total, total, zero))
        lanes.store(sums, width + start, lanes.where_less(zero, total, age, zero))
        highest = lanes.where_less(highest, total, total, highest)
    return _largest(highest) / (rules.most_evidence * (rules.fewest_rows - 0.5))


@routine
def _largest_square(table: Table, regime: int) -> float:
    highest = lanes.splat(0.0)
    for start in range(0, len(table.point), WIDTH):
        squares = _squares(table, regime, start)
        highest = lanes.where_less(highest, squares, squares, highest)
    return _largest(highest)


@inline
def _largest(values: Any) -> float:
    return abs(float(lanes.smallest(lanes.add_product(lanes.splat(0.0), lanes.splat(-1.0), values))))


@inline
def _squares(table: Table, regime: int, start: int) -> Any:
    offset = regime * len(table.point) + start
    zero = lanes.splat(0.0)
    squares = lanes.add_squared_gap(zero, lanes.load(table.point, start), lanes.load(table.centers, offset))
    return lanes.add_product(zero, squares, lanes.load(table.precisions, offset))


@inline
def _learn(regimes: Records, moments: Floats, table: Table, recent: Recent, rules: RegimeRules) -> None:
    """A variance is that of rows about the mean from before them, so it grows with a reading that wanders."""
    state = recent.progress[0]
    ring_rows = len(recent.is_counted)
    last = count(-1)
    stop = state.n_rows - int(min(rules.delay * ring_rows / RING_ROWS, regimes[state.current].rows / 4))
    if state.peak > _BREWING:  # They may be the start of another regime, so they wait as long as they can.
        stop = state.n_rows - ring_rows + BLOCK_ROWS
    for row in range(state.n_learned, stop):
        regime = count(recent.path[row - state.first])
        if regime < 0 or not recent.is_counted[row % ring_rows]:
            continue
        if last >= 0 and last != regime:
            _tabulate(regimes, moments, table, last, rules)
        last = regime
        regimes[regime].rows += 1
        share = 1 / regimes[regime].rows
        readings = recent.readings[row % ring_rows]
        means = moments[regime, 0]
        variances = moments[regime, 1]
        limits = table.limits[regime]
        for channel in range(len(readings)):
            gap = readings[channel] - means[channel]
            limit = limits[channel]
            gap = limit if gap > limit else -limit if gap < -limit else gap
            means[channel] += share * gap
            variances[channel] += share * (gap * gap - variances[channel])
    state.n_learned = max(state.n_learned, stop)
    if last >= 0:
        _tabulate(regimes, moments, table, last, rules)


@kernel
def _tabulate_all(regimes: Records, moments: Floats, table: Table, rules: RegimeRules) -> None:
    for regime in range(len(regimes)):
        _tabulate(regimes, moments, table, regime, rules)


@routine
def _tabulate(regimes: Records, moments: Floats, table: Table, regime: int, rules: RegimeRules) -> None:
    doubt = 1 + rules.youth / (regimes[regime].rows + rules.fewest_rows)
    gain = table.gain
    variances = moments[regime, 1]
    limits = table.limits[regime]
    precisions = table.precisions[regime]
    project(moments[regime, 0], table.mean, gain, table.centers[regime])
    for channel in range(len(gain)):
        variance = doubt * variances[channel] * gain[channel] * gain[channel]
        variance = 1 + (variance if variance < 1e30 else 1e30)
        precisions[channel], limits[channel] = 1 / variance, np.sqrt(rules.winsor * variance) / gain[channel]
    total = 0.0
    product = 1.0
    for channel in range(len(gain)):
        if table.evidence[channel] < 1:
            total += table.evidence[channel] * np.log(precisions[channel])
            continue
        product *= precisions[channel]
        if product < 1e-200:  # One logarithm serves many channels.
            total = total + np.log(product)
            product = 1.0
    table.bases[regime] = -(total + np.log(product)) / 2
