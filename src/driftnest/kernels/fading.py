"""Potential and outlier micro-clusters with true fading: the online step of DenStream (Cao and others 2006).

Rather than shrink every weight at every row, new rows count for more: a stored weight is the true one
times ``growth``. Each prune brings the growth back to 1, so it cannot overflow.
"""

from typing import NamedTuple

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

FREE = 0
OUTLIER = 1
POTENTIAL = 2
# The rows of `bars`: which slots a scan for each kind may return.
AS_POTENTIAL = 0
AS_OUTLIER = 1
AS_LABELED = 2
# Half-lives between prunes. The papers prune every 100 rows, with a half-life of 400.
PRUNE_INTERVAL = 0.25

STATE = np.dtype(
    [(name, np.float64) for name in ("epsilon", "least_weight", "fade_rate", "time", "growth", "unpruned")]
    + [(name, np.float64) for name in ("step", "step_growth")]
    + [(name, np.int64) for name in ("limit", "n_slots", "n_used", "n_potential", "n_distances", "n_refused")]
)
SLOT = np.dtype(
    [
        ("weight", np.float64),
        ("square", np.float64),
        ("age", np.float64),
        ("kind", np.int64),
        ("label", np.int64),
    ]
)


class FadingSet(NamedTuple):
    state: Records  # One STATE. Slots at and above n_slots are free.
    slots: Records  # The squared radius is scaled, and the age is in half-lives.
    origin: Floats
    gain: Floats
    means: Floats
    variances: Floats
    centers: Singles  # The scaled means.
    tiles: Singles
    bars: Singles
    squares: Singles  # From the current row to each slot.
    point: Singles


def new_fading_set(capacity: int, origin: Floats, gain: Floats) -> FadingSet:
    tiles = new_tiles(capacity, len(gain))
    shape = capacity, _ = len(tiles) * tiles.shape[2], len(gain)
    state = np.zeros(1, STATE)
    state["growth"] = state["step_growth"] = 1.0
    return FadingSet(
        state,
        np.zeros(capacity, SLOT),
        origin.copy(),
        gain.copy(),
        np.zeros(shape),
        np.zeros(shape),
        np.zeros(shape, np.float32),
        tiles,
        np.full((3, capacity), BARRED, np.float32),
        np.zeros(capacity, np.float32),
        np.zeros(len(gain), np.float32),
    )


@unchecked
@kernel
def rebuild(micro: FadingSet) -> None:
    """Derive everything else from the slots' kinds, labels and moments, and from the scale."""
    state = micro.state[0]
    state.n_used = state.n_potential = 0
    for slot in range(state.n_slots):
        entry = micro.slots[slot]
        if entry.kind != FREE:
            state.n_used += 1
            state.n_potential += entry.kind == POTENTIAL
            entry.square = 0.0
            for feature in range(len(micro.gain)):
                entry.square += micro.variances[slot, feature] * micro.gain[feature] * micro.gain[feature]
            _place(micro, slot)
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
        labels[index], scores[index] = _verdict(slots, slot, square, state[0].epsilon)


@unchecked
@kernel
def copy_used(
    micro: FadingSet, used: Ints, labels: Ints, values: Floats, means: Floats, variances: Floats
) -> None:
    """List the slots in use. The rows of ``values`` take their true weights, radii and reach."""
    state = micro.state[0]
    place = 0
    for slot in range(state.n_slots):
        entry = micro.slots[slot]
        if entry.kind != FREE:
            used[place] = slot
            labels[place] = entry.label
            values[0, place] = entry.weight / state.growth
            values[1, place] = np.sqrt(entry.square)
            values[2, place] = values[1, place] + state.epsilon
            for feature in range(len(micro.gain)):
                means[place, feature] = micro.means[slot, feature]
                variances[place, feature] = micro.variances[slot, feature]
            place += 1


@inline
def _verdict(slots: Records, slot: int, square: float, epsilon: float) -> tuple[int, float]:
    if slot < 0:
        return -1, 1.0
    score = strangeness(square, np.sqrt(slots[slot].square) + epsilon)
    return (slots[slot].label if score <= 0.5 else -1), score


@inline
def needs_room(micro: FadingSet) -> bool:
    return micro.state[0].n_used == len(micro.slots) < micro.state[0].limit


@inline
def pass_time(micro: FadingSet, time: float) -> bool:
    """Fade up to a row's time. Return whether the step is so long that a prune must come before the row."""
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
    """DenStream's lower limit, which applies after one checking period. That period needs ``least > 1``."""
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
    return _verdict(micro.slots, slot, square, state.epsilon)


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
        _place(micro, slot)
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
    _place(micro, slot)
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
def _place(micro: FadingSet, slot: int) -> None:
    project(micro.means[slot], micro.origin, micro.gain, micro.centers[slot])
    write_slot(micro.tiles, slot, micro.centers[slot])
