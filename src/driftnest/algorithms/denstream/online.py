"""DenStream's online step (Cao and others 2006): label a row, absorb it, and prune."""

from driftnest.kernels.arrays import Floats, Ints
from driftnest.kernels.fading import (
    FadingSet,
    absorb,
    has_faded,
    is_prune_due,
    label_row,
    needs_room,
    pass_time,
    release,
    settle_weights,
)
from driftnest.kernels.jit import kernel, routine, unchecked


@unchecked
@kernel
def learn_rows(
    micro: FadingSet, start: int, rows: Floats, times: Floats, weights: Floats, labels: Ints, scores: Floats
) -> int:
    for index in range(start, len(rows)):
        if needs_room(micro):
            return index
        if pass_time(micro, times[index]):
            prune(micro)
        labels[index], scores[index] = label_row(micro, rows[index])
        if weights[index] > 0:
            absorb(micro, rows[index], weights[index])
        if is_prune_due(micro):
            prune(micro)
    return len(rows)


@routine
def prune(micro: FadingSet) -> None:
    settle_weights(micro)
    for slot in range(micro.state[0].n_slots):
        if has_faded(micro, slot):
            release(micro, slot)
