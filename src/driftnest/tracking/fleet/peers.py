"""Compare each key of a fleet with its peers at that time.

Rows come in *turns*, and a turn ends when a key sends again. A reading's *level* in a turn is the median over
keys of how far each is from its own anchor. Each key is regressed on that level, since some take a larger
part of the load than others. The monitor judges the residual. Each turn also goes to `load.py`.
"""

from typing import Annotated, NamedTuple

import numpy as np

from driftnest.kernels.arrays import Floats, Ints, Records
from driftnest.kernels.jit import inline, kernel, routine
from driftnest.kernels.sorting import insert_in_order
from driftnest.storage.declare import saved
from driftnest.storage.kinds import FEATURES, Array, Table, integer, real
from driftnest.storage.values import COUNT
from driftnest.tracking.fleet import load

_FEWEST_PEERS = 3
_N_VOTES = 31  # A median is that of so many keys at most, spread over the turn.
_MEMORY_ROWS = 5000.0
_STALE_ROWS = 6  # A key with more rows in one turn has no peers.
_FEWEST_COMPARED = 3 * _STALE_ROWS  # In a file sorted by key, a key seems to have peers for a few rows.

# For each key and reading: the mean of the reading less the level, how much more than the level it moves,
# the level's mean and variance over the key's rows, its latest residual, and its latest reading.
ANCHOR, SLOPE, MEAN_LEVEL, LEVEL_VARIANCE, RESIDUAL, LATEST = range(6)
FROM_ANCHOR, ABSOLUTE = range(2)  # A key votes with its distance from its anchor, and with its reading.
TURN = Table(
    number=COUNT,
    n_keys=COUNT,  # Those that have sent in it, and had sent before.
    stride=integer(1),  # One in so many of them has a vote.
    n_votes=integer(0, _N_VOTES),
)
VALUE = real(-1e230, 1e230)


@saved
class Peers(NamedTuple):
    turn: Annotated[Records, Array(TURN, 1)]
    votes: Annotated[Floats, Array(VALUE, 2, FEATURES, _N_VOTES)]  # Of the open turn, in ascending order.
    levels: Annotated[Floats, Array(VALUE, FEATURES)]  # Of the last turn.
    spreads: Annotated[Floats, Array(VALUE, FEATURES)]  # Of the keys around those, as a moving mean.
    loads: Annotated[Floats, Array(VALUE, FEATURES, load.N_FIELDS)]


def new_peers(n_features: int) -> Peers:
    turn = np.zeros(1, TURN.dtype)
    turn["stride"] = 1
    votes = np.zeros((2, n_features, _N_VOTES))
    return Peers(
        turn, votes, np.zeros(n_features), np.zeros(n_features), np.zeros((n_features, load.N_FIELDS))
    )


def advice_on_order(keys: Records) -> str:
    """Warn if several keys have many rows, and most of those have had no peers."""
    is_grown = keys["n_rows"] > load.RECENT_TURNS
    compared_shares = keys["n_compared"][is_grown] / keys["n_rows"][is_grown]
    if len(compared_shares) < _FEWEST_PEERS or np.median(compared_shares) > 0.5:
        return ""
    return (
        "The keys do not take turns: none is compared with its peers, and an outage pages once for each "
        "key. If the rows are sorted by key, sort them by time."
    )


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

    The previous row is judged, since only its turn is complete. ``usual`` is a row at a load of 0.
    """
    turn = peers.turn[0]
    for row in range(len(rows)):
        key = keys[numbers[row]]
        fit = fits[numbers[row]]
        is_new = key.n_in_turn == 0
        if key.has_voted and key.turn == turn.number and turn.n_keys >= _FEWEST_PEERS:
            _close_turn(peers)
        was_in_last_turn = key.turn >= turn.number - 1
        if is_new or key.turn < turn.number:
            key.turn = turn.number
            key.n_in_turn = 0
            key.has_voted = False
        key.n_in_turn += 1
        has_peers = turn.number > 0 and key.n_in_turn <= _STALE_ROWS
        for reading in range(rows.shape[1]):
            residuals[row, reading] = np.nan
            loads[row, reading] = peers.loads[reading, load.LOAD] * (1 + fit[SLOPE, reading])
        if not has_peers:
            load.write_likeliest(rows[row : row + 1], peers.loads, usual, loads[row : row + 1])
        elif was_in_last_turn and not is_new:
            key.n_compared += 1
            _regress(fit, peers, min(key.n_compared, _MEMORY_ROWS), residuals[row])
            if key.n_compared < _FEWEST_COMPARED:
                residuals[row] = np.nan
        for reading in range(rows.shape[1]):
            fit[LATEST, reading] = rows[row, reading]
            if is_new:
                fit[ANCHOR, reading] = rows[row, reading] - peers.levels[reading]
        if not is_new and not key.has_voted:
            key.has_voted = True
            _vote(fit, peers)


@inline
def _vote(fit: Floats, peers: Peers) -> None:
    turn = peers.turn[0]
    if turn.n_keys % turn.stride == 0 and turn.n_votes < _N_VOTES:
        for reading in range(fit.shape[1]):
            value = fit[LATEST, reading]
            insert_in_order(peers.votes[FROM_ANCHOR, reading], turn.n_votes, value - fit[ANCHOR, reading])
            # Keys that take unequal parts of the load would lie far apart at its peaks, as in an outage.
            surplus = min(max(fit[SLOPE, reading], -1.0), 1.0) * peers.loads[reading, load.LOAD]
            insert_in_order(peers.votes[ABSOLUTE, reading], turn.n_votes, value - surplus)
        turn.n_votes += 1
    turn.n_keys += 1


@inline
def _regress(fit: Floats, peers: Peers, n_rows: float, residuals: Floats) -> None:
    """Write the residuals of a key's latest row, and take a step of least mean squares on them."""
    share = 1 / (n_rows + 1)
    for reading in range(len(residuals)):
        level = peers.levels[reading]
        spread = peers.spreads[reading]
        fit[MEAN_LEVEL, reading] += (level - fit[MEAN_LEVEL, reading]) / n_rows
        swing = level - fit[MEAN_LEVEL, reading]
        fit[LEVEL_VARIANCE, reading] += share * (swing * swing - fit[LEVEL_VARIANCE, reading])
        surplus = fit[SLOPE, reading] * swing
        residual = fit[LATEST, reading] - fit[ANCHOR, reading] - level - surplus
        learned = min(max(residual, -load.FAR * spread), load.FAR * spread)  # A fault teaches little.
        # A jump of all keys reaches some of them a turn early or late, so a far residual must come twice.
        before = fit[RESIDUAL, reading]
        is_lone = abs(before) <= load.FAR * spread < abs(residual)
        residuals[reading] = before if is_lone else residual
        fit[RESIDUAL, reading] = residual
        fit[ANCHOR, reading] += share * (learned + surplus)
        # The ridge keeps the slope near 0 until the key has seen a good part of the load's range.
        load_range = peers.loads[reading, load.MOST_LOAD] - peers.loads[reading, load.LEAST_LOAD]
        ridge = spread**2 + share * load_range**2 + 1e-200
        fit[SLOPE, reading] += share * learned * swing / (fit[LEVEL_VARIANCE, reading] + ridge)


@routine
def _close_turn(peers: Peers) -> None:
    """The load comes from the absolute votes, since the level creeps where all keys wear with age."""
    turn = peers.turn[0]
    turn.number += 1
    is_early = turn.number <= load.FIRST_TURNS
    for reading in range(len(peers.levels)):
        votes = peers.votes[FROM_ANCHOR, reading, : turn.n_votes]
        level, spread = _median_and_spread(votes, np.inf if is_early else peers.spreads[reading])
        peers.levels[reading] = level
        peers.spreads[reading] += (spread - peers.spreads[reading]) / min(turn.number, load.RECENT_TURNS)
        votes = peers.votes[ABSOLUTE, reading, : turn.n_votes]
        median, spread = _median_and_spread(votes, np.inf if is_early else peers.loads[reading, load.SPREAD])
        load.follow(peers.loads[reading], median, spread, turn.number)
    turn.stride = (turn.n_keys + _N_VOTES - 1) // _N_VOTES
    turn.n_keys = 0
    turn.n_votes = 0


@routine
def _median_and_spread(ordered: Floats, usual_spread: float) -> tuple[float, float]:
    """Leave out a minority that is far from the rest, so that its outage moves neither figure.

    The spread is a Gaussian's standard deviation, judged from the quartiles.
    """
    half = len(ordered) // 2
    shortest_half = np.inf
    for start in range(len(ordered) - half):
        shortest_half = min(shortest_half, ordered[start + half] - ordered[start])
    reach = load.FAR * max(usual_spread, shortest_half)
    first = 0
    last = len(ordered) - 1
    for value in ordered:
        first += value < ordered[half] - reach
        last -= value > ordered[half] + reach
    median = (ordered[(first + last) // 2] + ordered[(first + last + 1) // 2]) / 2
    quarter = (last - first) // 4
    return median, (ordered[last - quarter] - ordered[first + quarter]) / 1.35
