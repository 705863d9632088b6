"""Potential and outlier micro-clusters with true fading: the online step of DenStream (Cao and others 2006).

Rather than shrink every weight at every row, new rows count for more: a stored weight is the true one
times ``growth``. Each prune brings the growth back to 1, so it cannot overflow.
"""

import math
from typing import Annotated, Any, NamedTuple

import numpy as np

from driftnest.kernels.arrays import Floats, Ints, Records, Singles
from driftnest.kernels.jit import inline, kernel, routine, unchecked
from driftnest.kernels.lookup import strangeness
from driftnest.kernels.moments import blend
from driftnest.kernels.scan import (
    BARRED,
    clear_slot,
    fill_squares,
    least_allowed,
    nearest_allowed,
    new_tiles,
    project,
    write_slot,
)
from driftnest.storage.declare import Unsaved, rule_of, saved
from driftnest.storage.kinds import DIMENSIONS, Array, Table, integer, real, require
from driftnest.storage.values import AMOUNT, ANY_REAL, COUNT, GAIN, LABEL, MOMENTS, POSITION, TIME, WEIGHT

FREE = 0
OUTLIER = 1
POTENTIAL = 2
# The rows of `bars`: which slots a scan for each kind may return.
AS_POTENTIAL = 0
AS_OUTLIER = 1
AS_LABELED = 2
# Half-lives between prunes. The papers prune every 100 rows, with a half-life of 400.
PRUNE_INTERVAL = 0.25

STATE = Table(
    epsilon=AMOUNT,  # The largest radius of a micro-cluster.
    least_weight=AMOUNT,  # Of a potential micro-cluster: beta times mu.
    fade_rate=real(0, math.inf),  # Half-lives in a unit of time.
    time=TIME,  # Of the last row.
    growth=real(1, 4),  # A stored weight divided by the true one.
    unpruned=real(0, 1),  # Half-lives since the last prune.
    step=real(0, math.inf),  # Half-lives between the last two rows.
    step_growth=real(1, 2),  # The growth over that step.
    limit=COUNT,  # The most micro-clusters allowed.
    n_slots=COUNT,  # Slots from this index on are free.
    n_used=COUNT,  # Slots that are not free.
    n_potential=COUNT,  # Slots that hold a potential micro-cluster.
    n_distances=COUNT,  # Computed since the last refresh.
    n_refused=COUNT,  # Promotions refused and outliers evicted at the limit.
)
SLOT = Table(
    weight=WEIGHT,  # The true weight times `growth`.
    square=real(0, math.inf),  # The squared radius, scaled.
    age=ANY_REAL,  # In half-lives, at the last prune.
    kind=integer(FREE, POTENTIAL),  # FREE, OUTLIER or POTENTIAL.
    label=LABEL,  # Its cluster's id, or -1.
)


@saved
class FadingSet(NamedTuple):
    state: Annotated[Records, Array(STATE, 1)]
    slots: Annotated[Records, Array(SLOT, "n")]
    origin: Annotated[Floats, POSITION]
    gain: Annotated[Floats, Array(GAIN, DIMENSIONS)]
    means: Annotated[Floats, MOMENTS["means"]]
    variances: Annotated[Floats, MOMENTS["variances"]]
    centers: Unsaved[Singles]  # The scaled means.
    tiles: Unsaved[Singles]
    bars: Unsaved[Singles]
    squares: Unsaved[Singles]  # From the current row to each slot.
    point: Unsaved[Singles]


@rule_of(FadingSet)
def _slots_are_counted(micro: Any, settings: Any) -> None:
    state = micro.state[0]
    kinds = micro.slots["kind"]
    limit = state["limit"]
    require(state["time"] <= max(settings["last_row_time"], 0), "a time lies in the future")
    require(len(kinds) and len(kinds) % 16 == 0 and state["n_slots"] <= len(kinds), "the slots are too few")
    require((kinds[state["n_slots"] :] == FREE).all(), "a slot in use lies past the end")
    require(state["n_used"] == (kinds != FREE).sum(), "a count is wrong")
    require(state["n_potential"] == (kinds == POTENTIAL).sum(), "a count is wrong")
    require(limit == settings["max_micro_clusters"] or not limit, "the limit is wrong")
    require(state["n_used"] <= limit and state["n_potential"] < max(limit, 1), "over the limit")


def new_fading_set(capacity: int, origin: Floats, gain: Floats) -> FadingSet:
    tiles = new_tiles(capacity, len(gain))
    capacity = len(tiles) * tiles.shape[2]  # Rounded up to whole tiles.
    shape = (capacity, len(gain))
    state = np.zeros(1, STATE.dtype)
    state["growth"] = 1.0
    state["step_growth"] = 1.0
    return FadingSet(
        state=state,
        slots=np.zeros(capacity, SLOT.dtype),
        origin=origin.copy(),
        gain=gain.copy(),
        means=np.zeros(shape),
        variances=np.zeros(shape),
        centers=np.zeros(shape, np.float32),
        tiles=tiles,
        bars=np.full((3, capacity), BARRED, np.float32),
        squares=np.zeros(capacity, np.float32),
        point=np.zeros(len(gain), np.float32),
    )


@unchecked
@kernel
def rebuild(micro: FadingSet) -> None:
    """Derive everything else from the slots' kinds, labels and moments, and from the scale."""
    state = micro.state[0]
    state.n_used = 0
    state.n_potential = 0
    for slot in range(state.n_slots):
        entry = micro.slots[slot]
        if entry.kind != FREE:
            state.n_used += 1
            state.n_potential += entry.kind == POTENTIAL
            entry.square = 0.0
            for feature in range(len(micro.gain)):
                entry.square += micro.variances[slot, feature] * micro.gain[feature] * micro.gain[feature]
            _update_center(micro, slot)
            _set_kind(micro, slot, entry.kind, entry.label)


@unchecked
@kernel
def predict_rows(
    state: Records,
    slots: Records,
    origin: Floats,
    gain: Floats,
    tiles: Singles,
    bars: Singles,
    rows: Floats,
    labels: Ints,
    scores: Floats,
    point: Singles,
) -> None:
    for index in range(len(rows)):
        project(rows[index], origin, gain, point)
        slot, square = nearest_allowed(tiles, state[0].n_slots, point, bars[AS_LABELED])
        labels[index], scores[index] = _label_and_score(slots, slot, square, state[0].epsilon)


@unchecked
@kernel
def copy_used(
    micro: FadingSet, used: Ints, labels: Ints, values: Floats, means: Floats, variances: Floats
) -> None:
    """List the slots in use. The rows of ``values`` take their true weights, radii and reach."""
    state = micro.state[0]
    index = 0
    for slot in range(state.n_slots):
        entry = micro.slots[slot]
        if entry.kind != FREE:
            used[index] = slot
            labels[index] = entry.label
            values[0, index] = entry.weight / state.growth
            values[1, index] = np.sqrt(entry.square)
            values[2, index] = values[1, index] + state.epsilon
            for feature in range(len(micro.gain)):
                means[index, feature] = micro.means[slot, feature]
                variances[index, feature] = micro.variances[slot, feature]
            index += 1


@inline
def _label_and_score(slots: Records, slot: int, square: float, epsilon: float) -> tuple[int, float]:
    if slot < 0:
        return -1, 1.0
    score = strangeness(square, np.sqrt(slots[slot].square) + epsilon)
    return (slots[slot].label if score <= 0.5 else -1), score


@inline
def needs_room(micro: FadingSet) -> bool:
    return micro.state[0].n_used == len(micro.slots) < micro.state[0].limit


@inline
def pass_time(micro: FadingSet, time: float) -> bool:
    """Fade up to a row's time. Return whether the step is long enough to need a prune first."""
    state = micro.state[0]
    step = (time - state.time) * state.fade_rate
    state.time = time
    state.unpruned += step
    if step != state.step:  # Rows often come at even steps, and exp2 costs as much as a short scan.
        state.step = step
        state.step_growth = np.exp2(min(step, 1.0))
    state.growth *= state.step_growth
    return step >= PRUNE_INTERVAL


@inline
def is_prune_due(micro: FadingSet) -> bool:
    return micro.state[0].unpruned >= PRUNE_INTERVAL


@routine
def settle_weights(micro: FadingSet) -> None:
    """Apply the fading since the last prune, and drop the outliers that have not grown."""
    state = micro.state[0]
    factor = np.exp2(-state.unpruned)
    least = state.least_weight
    for slot in range(state.n_slots):
        entry = micro.slots[slot]
        entry.weight *= factor
        entry.age += state.unpruned
        if entry.kind == OUTLIER and entry.weight < _least_outlier_weight(least, entry.age):
            release(micro, slot)
    state.growth = 1.0
    state.unpruned = 0.0


@inline
def _least_outlier_weight(least: float, age: float) -> float:
    """Return DenStream's lower limit on an outlier's weight, xi, or 0 within its first checking period.

    The checking period is defined only for ``least > 1``.
    """
    if least <= 1:
        return least
    left = np.exp2(-age)
    return least - (least - 1) * left if left <= (least - 1) / least else 0.0


@inline
def has_faded(micro: FadingSet, slot: int) -> bool:
    """Tell whether a potential micro-cluster must go. Call it just after `settle_weights`."""
    return micro.slots[slot].kind == POTENTIAL and micro.slots[slot].weight < micro.state[0].least_weight


@inline
def release(micro: FadingSet, slot: int) -> None:
    state = micro.state[0]
    state.n_used -= 1
    state.n_potential -= micro.slots[slot].kind == POTENTIAL
    _set_kind(micro, slot, FREE, -1)
    clear_slot(micro.tiles, slot)
    while state.n_slots > 0 and micro.slots[state.n_slots - 1].kind == FREE:
        state.n_slots -= 1


@inline
def label_row(micro: FadingSet, row: Floats) -> tuple[int, float]:
    """Measure a row against every micro-cluster, and return its label and outlier score."""
    state = micro.state[0]
    project(row, micro.origin, micro.gain, micro.point)
    fill_squares(micro.tiles, state.n_slots, micro.point, micro.squares)
    state.n_distances += state.n_used
    slot, square = least_allowed(micro.squares, state.n_slots, micro.bars[AS_LABELED])
    return _label_and_score(micro.slots, slot, square, state.epsilon)


@inline
def absorb(micro: FadingSet, row: Floats, weight: float) -> tuple[int, bool]:
    """Learn the row that `label_row` measured. Return its slot, and whether that was just promoted."""
    state = micro.state[0]
    weight *= state.growth
    for kind in range(AS_POTENTIAL, AS_OUTLIER + 1):
        slot, square = least_allowed(micro.squares, state.n_slots, micro.bars[kind])
        if slot < 0:
            continue
        entry = micro.slots[slot]
        share = weight / (entry.weight + weight)
        merged_square = (1 - share) * (entry.square + share * square)
        if merged_square > state.epsilon * state.epsilon:
            continue
        entry.weight += weight
        entry.square = merged_square
        blend(micro.means[slot], micro.variances[slot], row, share)
        _update_center(micro, slot)
        return slot, kind == AS_OUTLIER and _try_promotion(micro, slot)
    return _start_outlier(micro, row, weight), False


@inline
def _try_promotion(micro: FadingSet, slot: int) -> bool:
    state = micro.state[0]
    if micro.slots[slot].weight < state.least_weight * state.growth:
        return False
    if state.n_potential >= most_potential(state.limit):
        state.n_refused += 1
        return False
    state.n_potential += 1
    _set_kind(micro, slot, POTENTIAL, -1)
    return True


@inline
def most_potential(limit: int) -> int:
    """A tenth of the slots stay with outliers, so that a new row always finds one."""
    return limit - max(1, limit // 10)


@routine
def _start_outlier(micro: FadingSet, row: Floats, weight: float) -> int:
    state = micro.state[0]
    slots = micro.slots
    slot = state.n_slots
    if state.n_used == state.limit:
        state.n_refused += 1
        lightest = np.inf
        for other in range(state.n_slots):
            if slots[other].kind == OUTLIER and slots[other].weight < lightest:
                slot = other
                lightest = slots[other].weight
    else:
        if state.n_used < state.n_slots:
            slot = 0
            while slots[slot].kind != FREE:
                slot += 1
        state.n_used += 1
        state.n_slots = max(state.n_slots, slot + 1)
    slots[slot].weight = weight
    slots[slot].square = 0.0
    slots[slot].age = -state.unpruned
    for feature in range(len(row)):
        micro.means[slot, feature] = row[feature]
        micro.variances[slot, feature] = 0.0
    _update_center(micro, slot)
    _set_kind(micro, slot, OUTLIER, -1)
    return slot


@inline
def set_label(micro: FadingSet, slot: int, label: int) -> None:
    micro.slots[slot].label = label
    micro.bars[AS_LABELED, slot] = 0.0 if label >= 0 else BARRED


@inline
def _set_kind(micro: FadingSet, slot: int, kind: int, label: int) -> None:
    micro.slots[slot].kind = kind
    micro.bars[AS_POTENTIAL, slot] = 0.0 if kind == POTENTIAL else BARRED
    micro.bars[AS_OUTLIER, slot] = 0.0 if kind == OUTLIER else BARRED
    set_label(micro, slot, label)


@inline
def _update_center(micro: FadingSet, slot: int) -> None:
    project(micro.means[slot], micro.origin, micro.gain, micro.centers[slot])
    write_slot(micro.tiles, slot, micro.centers[slot])
