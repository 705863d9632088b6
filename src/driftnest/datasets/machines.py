"""Readings of a machine that holds one state after another."""

import numpy as np

from driftnest.datasets.stream import BLOCK_ROWS, GeneratedStream
from driftnest.errors import InputError
from driftnest.kernels.arrays import Floats, Ints


def machine(
    n_rows: int = 20_000,
    *,
    n_features: int = 6,
    n_regimes: int = 4,
    stay: int = 800,
    shift: float = 6.0,
    memory: float = 0.9,
    ramp: int = 0,
    step: float = 0.0,
    tails: float = 0.0,
    seed: int = 0,
) -> GeneratedStream:
    """Return autocorrelated readings whose usual state, regime 0, alternates with faults that come back.

    Parameters
    ----------
    stay : The mean length of a segment, which is a run of rows in one state.
    shift : A fault moves two readings by once to twice this many standard deviations.
    memory : The correlation of a reading with the one before, up to 0.995.
    ramp : The rows over which one state passes into the next.
    step : Readings are rounded to this, in standard deviations.
    tails : If above 0, every other reading is log-normal, with this spread.
    """
    if not (0 <= memory <= 0.995 and n_regimes >= 1 and stay >= 2 and 0 <= ramp <= stay / 2):
        raise InputError("machine needs memory up to 0.995, a regime, and a stay of at least two ramps.")
    random = np.random.default_rng(seed)
    width = max(n_features, 1)
    levels = np.zeros((n_regimes, width))
    for regime in range(1, n_regimes):
        moved = (2 * regime + np.arange(2)) % width
        signs = np.where([(2 * regime - 2) // width % 2, regime % 2], -1, 1)
        levels[regime, moved] = signs * shift * random.uniform(1, 2, 2)
    jitters = random.uniform(-0.25, 0.25, 997)
    decay = memory ** np.arange(BLOCK_ROWS)
    spectrum = np.fft.rfft(decay / np.linalg.norm(decay), 2 * BLOCK_ROWS)[:, None]

    def regime_of(segments: Ints) -> Ints:
        return np.where(segments % 2, 1 + segments // 2 % max(n_regimes - 1, 1), 0) * (n_regimes > 1)

    def draw(_: np.random.Generator, numbers: Ints) -> tuple[Floats, Ints]:
        # A block's noise has its own seed, so the next block can go on from it.
        block = int(numbers[0]) // BLOCK_ROWS
        white = [
            np.random.default_rng([seed, block + lag, 1]).normal(size=(BLOCK_ROWS, width)) for lag in (0, 1)
        ]
        noise = np.fft.irfft(np.fft.rfft(np.vstack(white), axis=0) * spectrum, axis=0)[BLOCK_ROWS:]
        nearest = np.rint(numbers / stay).astype(np.int64)
        since = numbers - (nearest + jitters[nearest % len(jitters)]) * stay
        before = regime_of(np.maximum(nearest - 1, 0))
        after = regime_of(nearest)
        progress = np.clip(0.5 + since / max(ramp, 1e-9), 0, 1)[:, None]
        rows = noise + (1 - progress) * levels[before] + progress * levels[after]
        if tails:
            rows[:, ::2] = np.exp(tails * rows[:, ::2])
        return np.rint(rows / step) * step if step else rows, np.where(since < 0, before, after)

    return GeneratedStream(n_rows, n_features, seed, draw)
