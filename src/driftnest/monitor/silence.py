"""Find the keys of a fleet that have stopped sending, by the times of the other keys' rows."""

from driftnest.kernels.arrays import Floats, Records
from driftnest.kernels.jit import count, inline, kernel
from driftnest.monitor import score
from driftnest.monitor.constants import BLOCK_ROWS, N_PEAKS, YOUNG_ROWS
from driftnest.monitor.lines import GAP
from driftnest.monitor.state import GAIN, NONE, POOLED, State


@inline
def finds_any(state: State, sender: Records, limit: float) -> bool:
    """Tell whether any key is silent. Checks are a few gaps apart, and as many rows as there are keys."""
    totals = state.totals[0]
    totals.rows_to_check = max(totals.rows_to_check - 1, 0)
    if totals.rows_to_check or abs(totals.time - totals.checked) < N_PEAKS * sender.usual_gap:
        return False
    totals.checked = totals.time
    n_silent = count(0)
    for key in state.keys.table:
        totals.rows_to_check += key.is_used
        n_silent += _score(state, key, limit) > 1
    return n_silent > 0


@kernel
def write_scores(state: State, limit: float, scores: Floats) -> None:
    for number in range(len(scores)):
        scores[number] = _score(state, state.keys.table[number], limit)


@inline
def _score(state: State, key: Records, limit: float) -> float:
    """Return the score that its gap would have if a key sent a row now. A pause of all keys is left out."""
    if key.n_rows < BLOCK_ROWS or key.is_silent or not key.usual_gap:
        return 0.0
    totals = state.totals[0]
    gap = totals.time - key.time
    if key.time <= totals.pause_start:
        gap -= totals.pause
    number = POOLED if key.profile == NONE or key.n_rows < YOUNG_ROWS else key.profile
    share = gap / key.usual_gap * state.profiles.bars[number, GAIN, 0, GAP]
    return share / (limit * score.scale_of(state.profiles.table[number]))
