"""A seeded stream that makes its rows only when asked."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from driftnest.errors import InputError
from driftnest.kernels.arrays import Floats, Ints

# Rows are drawn in blocks with seeds of their own, so they do not depend on the size of a batch.
BLOCK_ROWS = 1000

Draw = Callable[[np.random.Generator, Ints], tuple[Floats, Ints]]


class TrueEvent(NamedTuple):
    """A change that the generator made. The fields mean what they do in `Event`."""

    kind: str
    cluster: int
    related: tuple[int, ...]
    row: int


@dataclass(frozen=True)
class GeneratedStream:
    """Iterate over it for ``(rows, labels)`` in batches of 1,000. A label of -1 is noise."""

    n_rows: int
    n_features: int
    seed: int
    _draw: Draw = field(repr=False)  # Takes a random generator and row numbers.
    events: tuple[TrueEvent, ...] = ()

    def __post_init__(self) -> None:
        if self.n_rows < 1 or self.n_features < 1:
            raise InputError("A stream needs at least one row and one feature.")

    def __iter__(self) -> Iterator[tuple[Floats, Ints]]:
        for start in range(0, self.n_rows, BLOCK_ROWS):
            rows, labels = self._draw(
                np.random.default_rng([self.seed, start]), start + np.arange(BLOCK_ROWS)
            )
            yield rows[: self.n_rows - start], labels[: self.n_rows - start]

    def batches(self, size: int) -> Iterator[tuple[Floats, Ints]]:
        """Yield the same rows in batches of another size."""
        if size < 1:
            raise InputError(f"size must be at least 1; got {size}.")
        held: list[tuple[Floats, Ints]] = []
        n_held = n_drawn = 0
        for block in self:
            held.append(block)
            n_held = n_held + len(block[1])
            n_drawn = n_drawn + len(block[1])
            if n_held >= size or n_drawn == self.n_rows:
                rows, labels = (np.concatenate(parts) for parts in zip(*held, strict=True))
                n_ready = n_held if n_drawn == self.n_rows else n_held // size * size
                for start in range(0, n_ready, size):
                    yield rows[start : start + size], labels[start : start + size]
                held = [(rows[n_ready:], labels[n_ready:])]
                n_held = n_held - n_ready

    def arrays(self) -> tuple[Floats, Ints]:
        """Return all rows and labels at once."""
        return next(self.batches(self.n_rows))


def births(n_clusters: int) -> tuple[TrueEvent, ...]:
    return tuple(TrueEvent("birth", cluster, (), 0) for cluster in range(n_clusters))


def with_noise(stream: GeneratedStream, share: float, low: float = 0.0, high: float = 1.0) -> GeneratedStream:
    """Replace a share of the rows with uniform noise between two bounds, labeled -1."""
    if not 0 <= share <= 1:
        raise InputError(f"The share of noise must be from 0 to 1; got {share}.")

    def draw(random: np.random.Generator, numbers: Ints) -> tuple[Floats, Ints]:
        rows, labels = stream._draw(random, numbers)  # noqa: SLF001  # A stream's own module wraps it.
        is_noise = random.random(len(numbers)) < share
        rows[is_noise] = random.uniform(low, high, (int(is_noise.sum()), stream.n_features))
        return rows, np.where(is_noise, -1, labels)

    return replace(stream, _draw=draw)
