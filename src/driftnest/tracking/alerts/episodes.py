"""Find episodes in a stream of labels: stretches in which a cluster comes far more often than usual.

Each cluster has a cumulative sum (CUSUM). A row of its own adds 1, and every row takes off a leak that grows
with the cluster's usual share. That share is learned from the rows outside episodes, so a flood does not
become usual by its length. The cluster that the stream keeps coming back to, its *home*, has no episodes.
"""

from typing import NamedTuple

import numpy as np

from driftnest.kernels.arrays import Floats, Ints, Records, record_type
from driftnest.kernels.jit import count, inline, kernel

# `usual` counts its rows outside episodes, with fading, as of the time when the stream had `stamp` of those.
TALLY = record_type(
    "cluster last_row visit_rows stamp start n_rows end is_open held_by is_regular",
    "weight usual onset_share evidence lack start_time end_time habit habit_row",
)
PROGRESS = record_type("n_rows n_calm home")
NOTHING, UNKNOWN, OPENS, CLOSES = range(4)
UNSURE = -2  # The label of a row that counts for no cluster.
CONTINUED = -3  # That of a row which is no record of its own, such as a line of a stack trace.
NOBODY = -2
USUAL_ROWS = 400.0  # The memory of a usual share.
LONGEST_VISIT = 1000  # A visit counts for no more rows toward the home.
_ABSENCE, _MOST_WEIGHT = 50, 20_000.0
_LEAST_SPAN = 20  # An episode that one row opened has no rate yet.


class Limits(NamedTuple):
    needed: float = 28.0  # The evidence that opens an episode, in rows.
    ending: float = 12.0  # The rows that it may lack before it closes.
    leak: float = 0.03  # An episode has at least this share of the rows,
    surge: float = 3.0  # plus so many usual shares.
    habit: float = 3.75  # So many episodes of one cluster, with the next half-life, are no news.
    habit_rows: float = 600.0
    rest: float = 150.0  # An episode that opens so soon after an alert is part of the same incident.
    is_mixed: bool = True  # Whether the rows of several clusters come among each other.
    warm_up: float = 100.0  # The rows that only teach what is usual.


@kernel
def scan(
    labels: Ints,
    times: Floats,
    tallies: Records,
    opened: Ints,
    progress: Records,
    limits: Limits,
) -> tuple[int, int, int]:
    """Take rows until a cluster has no tally, or an episode opens or closes. ``opened`` lists open tallies.

    Return how many rows were taken, what happened, and to which tally.
    """
    state, place = progress[0], count(0)
    for row in range(len(labels)):
        for other in opened:
            if tallies[other].lack > limits.ending:
                return row, CLOSES, other
        label, now = labels[row], state.n_rows
        if label > UNSURE and (not len(tallies) or tallies[place].cluster != label):
            place = _find(tallies, label)
            if place == len(tallies) or tallies[place].cluster != label:
                return row, UNKNOWN, place
        state.n_rows += 1
        if label == CONTINUED:
            continue
        for other in opened:
            _go_on(tallies[other], label, now, times[row], limits)
        if label == UNSURE:
            state.n_calm += not len(opened)
            continue
        tally = tallies[place]
        gap, tally.last_row = now - tally.last_row, now
        _visit(tallies, place, gap, state)
        if label == state.home or now < limits.warm_up:
            tally.evidence = 0.0
        elif not tally.is_open:
            leak = limits.leak + limits.surge * tally.onset_share
            tally.evidence -= leak * gap
            if tally.evidence <= 0 or now - tally.start > USUAL_ROWS:  # What comes so slowly is usual.
                tally.onset_share = usual_share(tally.usual, tally.stamp, state.n_calm)
                tally.evidence, tally.start, tally.start_time, tally.n_rows = 0.0, now, times[row], 0
            tally.evidence, tally.n_rows = tally.evidence + 1, tally.n_rows + 1
        if not tally.is_open or label == state.home:
            tally.usual = tally.usual * np.exp((tally.stamp - state.n_calm - 1) / USUAL_ROWS) + 1
            tally.stamp = state.n_calm = state.n_calm + 1
        if not tally.is_open and tally.evidence >= limits.needed:
            tally.end, tally.end_time = now, times[row]
            return row + 1, OPENS, place
    for other in opened:
        if tallies[other].lack > limits.ending:
            return len(labels), CLOSES, other
    return len(labels), NOTHING, count(0)


@inline
def usual_share(usual: float, stamp: int, n_calm: int) -> float:
    return min(usual * np.exp((stamp - n_calm) / USUAL_ROWS) / usual_rows(n_calm), 1.0)


@inline
def usual_rows(n_calm: int) -> float:
    return max(USUAL_ROWS * (1 - np.exp(-n_calm / USUAL_ROWS)), 1.0)


@inline
def _find(tallies: Records, label: int) -> int:
    low, high = count(0), len(tallies)
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if tallies[middle].cluster < label else (low, middle)
    return low


@inline
def _go_on(tally: Records, label: int, now: int, time: float, limits: Limits) -> None:
    """A second CUSUM counts the rows that an episode lacks, unless a worse one has taken them."""
    is_own = label == tally.cluster
    tally.n_rows += is_own
    if tally.held_by == NOBODY:
        span = max(tally.end - tally.start + 1, _LEAST_SPAN)
        rate = max(tally.n_rows / span / 3, limits.leak / 2 + 2 * tally.onset_share)
        tally.lack = max(tally.lack + min(rate, 0.9) - is_own, 0.0)
    if is_own and not tally.lack:
        tally.end, tally.end_time = now, time


@inline
def _visit(tallies: Records, place: int, gap: int, state: Records) -> None:
    tally = tallies[place]
    tally.visit_rows = 1 if gap > _ABSENCE and not tally.is_open else tally.visit_rows + 1
    if tally.visit_rows <= LONGEST_VISIT and tally.cluster >= 0:
        tally.weight += 1
        if tally.cluster != state.home:
            home = _find(tallies, state.home)
            if (
                home == len(tallies)
                or tallies[home].cluster != state.home
                or tally.weight > tallies[home].weight
            ):
                state.home = tally.cluster
        elif tally.weight > _MOST_WEIGHT:
            for other in tallies:
                other.weight /= 2
