"""Streams whose clusters stay put, in the unit square."""

import numpy as np

from driftnest.datasets.stream import GeneratedStream, births, with_noise
from driftnest.kernels.arrays import Floats, Ints


def shapes(n_rows: int = 20_000, *, noise: float = 0.0, seed: int = 0) -> GeneratedStream:
    """Return a ring around a disc, two interlocked moons and a long bar."""

    def draw(random: np.random.Generator, numbers: Ints) -> tuple[Floats, Ints]:
        labels = random.choice(5, len(numbers), p=[0.3, 0.1, 0.2, 0.2, 0.2])
        along = random.random(len(numbers))
        turn = np.exp(2j * np.pi * along)
        half_turn = np.exp(1j * np.pi * along)
        curves = [
            0.25 + 0.68j + 0.19 * turn,
            0.25 + 0.68j + 0.05 * np.sqrt(random.random(len(numbers))) * turn,
            0.68 + 0.56j + 0.14 * half_turn,
            0.82 + 0.6j - 0.14 * half_turn,
            0.1 + 0.15j + (0.8 + 0.1j) * along,
        ]
        places = np.choose(labels, curves)
        return np.column_stack([places.real, places.imag]) + random.normal(0, 0.01, (len(numbers), 2)), labels

    return with_noise(GeneratedStream(n_rows, 2, seed, draw, births(5)), noise)


def mixed_densities(n_rows: int = 20_000, *, noise: float = 0.0, seed: int = 0) -> GeneratedStream:
    """Return five Gaussians whose widths differ 25-fold. No single radius suits them all."""
    centers = np.array([[0.3, 0.3], [0.75, 0.72], [0.2, 0.85], [0.24, 0.85], [0.85, 0.2]])
    widths = np.array([0.1, 0.05, 0.004, 0.004, 0.015])

    def draw(random: np.random.Generator, numbers: Ints) -> tuple[Floats, Ints]:
        labels = random.choice(5, len(numbers), p=[0.35, 0.3, 0.15, 0.15, 0.05])
        return random.normal(centers[labels], widths[labels, None]), labels

    return with_noise(GeneratedStream(n_rows, 2, seed, draw, births(5)), noise)
