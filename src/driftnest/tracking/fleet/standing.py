"""Where each key of a fleet stands: its home cluster, and whether it is away in an unusual one."""

from driftnest.kernels.arrays import Floats, Ints, Records
from driftnest.kernels.jit import inline, kernel
from driftnest.storage.kinds import Table, real
from driftnest.storage.values import AMOUNT, COUNT, LABEL, TIME

_FADED_COUNT = real(0, 1e18)
KEY = Table(
    n_rows=COUNT,
    n_read=COUNT,  # The rows that its offset has been tried on.
    n_taught=COUNT,  # Those that it has been learned from.
    n_away=COUNT,  # Its rows while it was away.
    n_out=COUNT,  # The rows of its run outside all clusters.
    was_apart=COUNT,  # Whether that run began in an excursion.
    last_row=COUNT,  # Among the rows of all keys.
    home=LABEL,  # The cluster of most of its usual rows, by a running vote.
    votes=COUNT,
    n_at_home=COUNT,
    away=LABEL,  # The cluster of its latest unusual row.
    turn=COUNT,  # The latest turn that it has sent in,
    n_in_turn=COUNT,  # and its rows in that turn.
    has_voted=COUNT,  # In that turn. Its first row has no vote.
    n_compared=COUNT,  # Its rows that have been compared with its peers.
    n_followed=COUNT,  # Its rows that have been tested for a run.
    last_time=TIME,
    evidence=_FADED_COUNT,  # A cumulative sum of unusual rows.
)
TALLY = Table(cluster=LABEL, usual=AMOUNT)
PROGRESS = Table(
    n_rows=COUNT,
    n_steps=COUNT,  # From one row of a key to its next, behind the estimate of noise.
    n_settled=COUNT,  # The keys whose offsets are known.
    is_warm=COUNT,
    next_sweep=COUNT,
    n_calm=_FADED_COUNT,  # The sum of the tallies.
    pace=_FADED_COUNT,  # The rows in one turn of all keys.
)
USUAL_SHARE = 0.03  # Of the fleet's rows.
AWAY = 8.0  # The evidence from which a key is away.
_MOST_EVIDENCE = 2 * AWAY
_LEAK = 0.25
_AWAY_WEIGHT = 0.01  # So a long fault on a few keys does not become usual.
_WARM_ROWS = 200
_WARM_KEY_ROWS = 20
_MOST_WARM_ROWS = 20_000
_MOST_VOTES = 500


@kernel
def follow(
    labels: Ints,
    times: Floats,
    numbers: Ints,
    tally_indices: Ints,
    keys: Records,
    tallies: Records,
    progress: Records,
    rows: Ints,
) -> None:
    """``tally_indices`` gives each row's tally, and ``rows`` takes its number within its key."""
    state = progress[0]
    for row in range(len(labels)):
        key = keys[numbers[row]]
        tally = tallies[tally_indices[row]]
        label = labels[row]
        rows[row] = key.n_rows
        _arrive(key, state, times[row])
        if label < -1:
            continue
        is_rare = label < 0 or tally.usual < USUAL_SHARE * state.n_calm
        if state.is_warm and is_rare:
            key.evidence = min(key.evidence + 1, _MOST_EVIDENCE)
            key.away = label
            key.n_away += key.evidence >= AWAY
        else:
            key.evidence = max(key.evidence - _LEAK, 0.0)
            if label >= 0:
                _vote(key, label)
        weight = _AWAY_WEIGHT if is_rare and key.evidence >= AWAY / 2 else 1.0
        tally.usual += weight
        state.n_calm += weight


@inline
def _arrive(key: Records, state: Records, time: float) -> None:
    """The mean gap between a key's rows is the number of keys that are active."""
    if key.n_rows:
        n_gaps = min(state.n_rows, 1000) if state.pace else 1
        state.pace += (state.n_rows - key.last_row - state.pace) / n_gaps
    else:
        key.home = -1
    key.n_rows += 1
    key.last_row = state.n_rows
    key.last_time = time
    state.n_rows += 1
    state.is_warm |= state.n_rows >= (_WARM_ROWS if key.n_rows >= _WARM_KEY_ROWS else _MOST_WARM_ROWS)


@inline
def _vote(key: Records, label: int) -> None:
    """The majority vote of Boyer and Moore (1981)."""
    if label != key.home and not key.votes:
        key.home = label
        key.n_at_home = 0
    if label == key.home:
        key.votes = min(key.votes + 1, _MOST_VOTES)
        key.n_at_home += 1
    else:
        key.votes -= 1
