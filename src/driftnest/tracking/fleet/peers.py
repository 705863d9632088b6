"""What the keys of a fleet do together, such as following a daily load.

Rows come in *turns*, and a turn ends when a key sends again. After each turn, the *level* of a reading is the
median over keys of how far each is from its own mean offset. It serves twice:

- The monitor judges what the level leaves unexplained of a key's reading. Each key has a regression
  of its own, since some take a larger part of the load.
- The *load* is the smooth part of the level. It is taken off before clustering, so that the usual state and
  each fault keep their ids at any hour. A jump of all keys is no load, and so gets a cluster.
"""

from typing import Annotated, NamedTuple

import numpy as np

from driftnest.kernels.arrays import Floats, Ints, Records
from driftnest.kernels.jit import inline, kernel, routine
from driftnest.kernels.sorting import insert_in_order
from driftnest.storage.declare import saved
from driftnest.storage.kinds import FEATURES, Array, Table, integer, real
from driftnest.storage.values import COUNT

FEWEST_PEERS = 3
_N_VOTES = 31  # The level is the median of so many keys at most, spread over the turn.
_MEMORY_ROWS = 5000.0
_RECENT_TURNS = 128.0
_TREND_TURNS = 8.0
_STALE_ROWS = 6  # A key with more rows in one turn has no peers.
_FAR = 4.0  # In spreads among the keys. A residual is learned as no more, and a larger step is a jump.

# For each key and reading: the mean of the reading less the level, how much more than the level it moves,
# the level's mean and variance over the key's rows, and its latest reading.
ANCHOR, SLOPE, MEAN_LEVEL, LEVEL_VARIANCE, LATEST = range(5)
# For each reading: the level, its recent mean, its mean distance from that, its mean step, and the mean
# spread of the keys around it. Then the extremes of the level, the load, its trend, and its extremes.
LEVEL, RECENT, SWING, STEP, SPREAD, LOWEST, HIGHEST, LOAD, TREND, LEAST_LOAD, MOST_LOAD = range(11)
TURN = Table(
    number=COUNT,
    n_keys=COUNT,  # Those that have sent in it, and had sent before.
    stride=integer(1),  # Every so-manieth of them has a vote.
    n_votes=integer(0, _N_VOTES),
)
VALUE = real(-1e230, 1e230)


@saved
class Peers(NamedTuple):
    turn: Annotated[Records, Array(TURN, 1)]
    votes: Annotated[Floats, Array(VALUE, FEATURES, _N_VOTES)]  # Of the open turn, in ascending order.
    shared: Annotated[Floats, Array(VALUE, MOST_LOAD + 1, FEATURES)]  # From `LEVEL` on.


def new_peers(n_features: int) -> Peers:
    turn = np.zeros(1, TURN.dtype)
    turn["stride"] = 1
    return Peers(turn, np.zeros((n_features, _N_VOTES)), np.zeros((MOST_LOAD + 1, n_features)))


@kernel
def write_likeliest_loads(rows: Floats, shared: Floats, usual: Floats, loads: Floats) -> None:
    """For rows with no peers, write the past load that brings each reading nearest to its usual value."""
    for row in range(len(rows)):
        for reading in range(len(usual)):
            excess = rows[row, reading] - usual[reading]
            loads[row, reading] = min(max(excess, shared[LEAST_LOAD, reading]), shared[MOST_LOAD, reading])


@kernel
def compare(
    rows: Floats,
    numbers: Ints,
    keys: Records,
    fits: Floats,
    peers: Peers,
    usual: Floats,
    residuals: Floats,
    loads: Floats,
) -> None:
    """Write the load at each row, and the residual of its key's previous row, or NaN if that had no peers.

    The previous row is judged, since only its turn is complete.
    """
    turn = peers.turn[0]
    for row in range(len(rows)):
        key = keys[numbers[row]]
        fit = fits[numbers[row]]
        if key.n_in_turn and key.turn == turn.number and turn.n_keys >= FEWEST_PEERS:
            _close_turn(peers)
        is_new = key.n_in_turn == 0
        is_fresh = key.turn == turn.number - 1
        if is_new or key.turn < turn.number:
            key.turn = turn.number
            key.n_in_turn = 0
        key.n_in_turn += 1
        has_peers = turn.number > 0 and key.n_in_turn <= _STALE_ROWS
        for reading in range(rows.shape[1]):
            residuals[row, reading] = np.nan
            loads[row, reading] = peers.shared[LOAD, reading] + peers.shared[TREND, reading]
        if not has_peers:
            write_likeliest_loads(rows[row : row + 1], peers.shared, usual, loads[row : row + 1])
        if is_new:
            for reading in range(rows.shape[1]):
                fit[ANCHOR, reading] = rows[row, reading] - peers.shared[LEVEL, reading]
        elif has_peers and (is_fresh or key.n_in_turn > 1):
            key.n_compared += 1
            _regress(fit, peers.shared, min(key.n_compared, _MEMORY_ROWS), residuals[row])
        for reading in range(rows.shape[1]):
            fit[LATEST, reading] = rows[row, reading]
        if not is_new and not (key.has_voted and key.n_in_turn > 1):
            _vote(fit, peers)
        key.has_voted = not is_new


@inline
def _vote(fit: Floats, peers: Peers) -> None:
    turn = peers.turn[0]
    if turn.n_keys % turn.stride == 0 and turn.n_votes < _N_VOTES:
        for reading in range(fit.shape[1]):
            insert_in_order(peers.votes[reading], turn.n_votes, fit[LATEST, reading] - fit[ANCHOR, reading])
        turn.n_votes += 1
    turn.n_keys += 1


@inline
def _regress(fit: Floats, shared: Floats, n_rows: float, residuals: Floats) -> None:
    """Write the residuals of a key's latest row, and take a step of least mean squares on them."""
    share = 1 / (n_rows + 1)
    for reading in range(len(residuals)):
        level = shared[LEVEL, reading]
        spread = shared[SPREAD, reading]
        fit[MEAN_LEVEL, reading] += (level - fit[MEAN_LEVEL, reading]) / n_rows
        swing = level - fit[MEAN_LEVEL, reading]
        fit[LEVEL_VARIANCE, reading] += share * (swing * swing - fit[LEVEL_VARIANCE, reading])
        surplus = fit[SLOPE, reading] * swing
        residual = fit[LATEST, reading] - fit[ANCHOR, reading] - level - surplus
        residuals[reading] = residual
        learned = min(max(residual, -_FAR * spread), _FAR * spread)
        fit[ANCHOR, reading] += share * (learned + surplus)
        fit[SLOPE, reading] += share * learned * swing / (fit[LEVEL_VARIANCE, reading] + spread**2 + 1e-200)


@routine
def _close_turn(peers: Peers) -> None:
    turn = peers.turn[0]
    turn.number += 1
    n_votes = turn.n_votes
    share = 1 / min(turn.number, _RECENT_TURNS)
    for reading in range(len(peers.votes)):
        votes = peers.votes[reading]
        shared = peers.shared[:, reading]
        level = (votes[n_votes // 2] + votes[(n_votes - 1) // 2]) / 2
        spread = (votes[n_votes - 1 - n_votes // 4] - votes[n_votes // 4]) / 1.35  # As for a Gaussian.
        step = level - shared[LEVEL]
        shared[LEVEL] = level
        shared[LOWEST] = min(shared[LOWEST], level)
        shared[HIGHEST] = max(shared[HIGHEST], level)
        shared[RECENT] += share * (level - shared[RECENT])
        shared[SWING] += share * (abs(level - shared[RECENT]) - shared[SWING])
        shared[SPREAD] += share * (spread - shared[SPREAD])
        longest_step = _FAR * (shared[SPREAD] + shared[STEP])
        shared[STEP] += share * (min(abs(step), longest_step) - shared[STEP])
        swing = max(shared[SWING], abs(level - shared[RECENT]))
        if abs(step) <= longest_step and swing > shared[SPREAD] + shared[STEP]:
            _follow_load(shared, step)
        else:
            shared[TREND] = 0.0
    turn.stride = (turn.n_keys + _N_VOTES - 1) // _N_VOTES
    turn.n_keys = 0
    turn.n_votes = 0


@inline
def _follow_load(shared: Floats, step: float) -> None:
    """The bounds hold a load that rises smoothly and falls back in a jump, which would grow without end."""
    margin = _FAR * shared[SPREAD]
    shared[LOAD] = min(max(shared[LOAD] + step, shared[LOWEST] - margin), shared[HIGHEST] + margin)
    shared[TREND] += (step - shared[TREND]) / _TREND_TURNS
    shared[LEAST_LOAD] = min(shared[LEAST_LOAD], shared[LOAD])
    shared[MOST_LOAD] = max(shared[MOST_LOAD], shared[LOAD])
