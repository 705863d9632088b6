"""The time that an input has reached. No single key or row can move it."""

import zlib

import numpy as np
import pyarrow as pa

from driftnest.kernels.arrays import Floats, Ints, Records
from driftnest.kernels.jit import count, inline, kernel
from driftnest.storage.kinds import Table
from driftnest.storage.values import ANY_REAL, COUNT, TIME

N_LEADERS = 8
_IDLE_ROWS = 10_000  # A key that has sent none of so many rows holds nothing up.
# One of the keys that are furthest ahead. `reached` is its latest time, unless that was a jump.
LEADER = Table(key=COUNT, n_rows=COUNT, idle=COUNT, time=TIME, step=ANY_REAL, reached=TIME)


def new_leaders() -> Records:
    return np.zeros(N_LEADERS, LEADER.dtype)


def key_numbers(keys: pa.Array) -> Ints:
    encoded = keys.dictionary_encode()
    numbers = np.array([zlib.crc32(key.encode()) for key in encoded.dictionary.to_pylist()], np.int64)
    return numbers[encoded.indices.to_numpy()]


@kernel
def follow(times: Floats, keys: Ints, leaders: Records, latest: float, clock: Floats) -> None:
    """Write the time reached at each row: that which most of the leading keys have reached."""
    for row in range(len(times)):
        _take(leaders, keys[row], times[row])
        latest = max(latest, _reached_by_most(leaders, latest))
        clock[row] = latest


@inline
def _take(leaders: Records, key: int, time: float) -> None:
    """A row is believed as far as its key's last step goes. The next row confirms the rest, or undoes it."""
    of_key = count(-1)
    last = count(0)
    for index in range(len(leaders)):
        leader = leaders[index]
        leader.idle += 1
        if leader.idle > _IDLE_ROWS:
            leader.n_rows = 0
        if leader.n_rows and leader.key == key:
            of_key = index
        if leaders[last].n_rows and (not leader.n_rows or leader.time < leaders[last].time):
            last = index
    if of_key >= 0:
        leader = leaders[of_key]
        leader.reached = min(time, leader.time + leader.step)
        if time != leader.time:
            leader.step = max(min(time - leader.time, 2 * leader.step or np.inf), 0.0)
        leader.n_rows += 1
    elif not leaders[last].n_rows or time > leaders[last].time:
        leader = leaders[last]
        leader.key = key
        leader.n_rows = 1
        leader.step = 0.0
        leader.reached = time
    else:
        return
    leader.time = time
    leader.idle = 0


@inline
def _reached_by_most(leaders: Records, latest: float) -> float:
    n_leaders = count(0)
    n_rows = count(0)
    for leader in leaders:
        n_leaders += leader.n_rows > 0
        n_rows += leader.n_rows
    for leader in leaders:
        if n_rows < 2 or not leader.n_rows or leader.reached <= latest:
            continue
        n_there = count(0)
        for other in leaders:
            n_there += other.n_rows > 0 and other.reached >= leader.reached
        if 2 * n_there > n_leaders:
            latest = leader.reached
    return latest
