"""SplitMix64 (Steele, Lea and Flood 2014), with its state in a one-element array."""

import hashlib

import numpy as np
from numpy.typing import NDArray

from driftnest.kernels.arrays import Ints
from driftnest.kernels.jit import inline, kernel

RandomState = NDArray[np.uint64]


@inline
def _next_bits(state: RandomState) -> np.uint64:
    state[0] += np.uint64(0x9E3779B97F4A7C15)
    bits = state[0]
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


def seeded(seed: int, stream: int) -> RandomState:
    """Return the state of one of a seed's independent streams, such as that of one window."""
    return np.array([_digest(seed, stream)], np.uint64)


def seeded_run(seed: int, first: int, n_streams: int) -> RandomState:
    """Return a row of state for each of several streams."""
    return np.array([_digest(seed, stream) for stream in range(first, first + n_streams)], np.uint64).reshape(
        -1, 1
    )


def _digest(seed: int, stream: int) -> int:
    return int.from_bytes(hashlib.blake2b(b"%d %d" % (seed, stream), digest_size=8).digest())


def stratified(n_rows: int, n_chosen: int, random: RandomState) -> Ints:
    """Draw one row from each of so many equal stretches."""
    chosen = np.empty(n_chosen, np.int64)
    _stratify(n_rows, random, chosen)
    return chosen


@kernel
def _stratify(n_rows: int, random: RandomState, chosen: Ints) -> None:
    for place in range(len(chosen)):
        start = place * n_rows // len(chosen)
        chosen[place] = start + below(random, (place + 1) * n_rows // len(chosen) - start)


@inline
def uniform(state: RandomState) -> float:
    """Draw from [0, 1)."""
    return np.int64(_next_bits(state) >> np.uint64(11)) * 2.0**-53


@inline
def below(state: RandomState, bound: int) -> int:
    """Draw an integer from [0, bound)."""
    return int(uniform(state) * bound)
