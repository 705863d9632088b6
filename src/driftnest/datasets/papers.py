"""The generated streams of the two papers."""

import numpy as np

from driftnest.datasets.stream import BLOCK_ROWS, GeneratedStream, births, with_noise
from driftnest.errors import InputError
from driftnest.kernels.arrays import Floats, Ints

_GAUSSIAN_ERA = 5 * BLOCK_ROWS
_RBF_ERA = 500


def gaussians(
    n_rows: int = 100_000, *, n_clusters: int = 5, n_features: int = 20, noise: float = 0.0, seed: int = 0
) -> GeneratedStream:
    """Return the ACSC paper's Gaussians, whose means and variances change every 5,000 rows.

    Its B2C10D20 has 200,000 rows, 10 clusters and 20 features. It gives no sizes, so here means stay
    within 0.05 of a home in the unit cube, and standard deviations run from 0.01 to 0.04.
    """
    homes = _homes(n_clusters, n_features, seed)

    def draw(random: np.random.Generator, numbers: Ints) -> tuple[Floats, Ints]:
        era = np.random.default_rng([seed, numbers[0] // _GAUSSIAN_ERA, 1])
        means = homes + era.uniform(-0.05, 0.05, homes.shape)
        spreads = era.uniform(0.01, 0.04, (n_clusters, 1))
        labels = random.integers(n_clusters, size=len(numbers))
        return random.normal(means[labels], spreads[labels]), labels

    return with_noise(GeneratedStream(n_rows, n_features, seed, draw, births(n_clusters)), noise)


def random_rbf(
    n_rows: int = 50_000,
    *,
    n_clusters: int = 5,
    n_features: int = 2,
    step: float = 0.01,
    noise: float = 0.1,
    seed: int = 0,
) -> GeneratedStream:
    """Return the CNDenStream paper's stream: Gaussians of random weight and width that move every 500 rows.

    Each moves by ``step`` in its own direction, and bounces off the walls, so clusters may cross.
    """
    homes = _homes(n_clusters, n_features, seed)
    random = np.random.default_rng([seed, 0, 2])
    headings = random.normal(size=homes.shape)
    headings *= step / np.linalg.norm(headings, axis=1, keepdims=True)
    shares = random.dirichlet(np.full(n_clusters, 5.0))
    spreads = random.uniform(0.02, 0.04, (n_clusters, 1))

    def draw(random: np.random.Generator, numbers: Ints) -> tuple[Floats, Ints]:
        labels = random.choice(n_clusters, len(numbers), p=shares)
        unbounded = homes[labels] + headings[labels] * (numbers // _RBF_ERA)[:, None]
        return random.normal(0.9 - np.abs((unbounded - 0.1) % 1.6 - 0.8), spreads[labels]), labels

    return with_noise(GeneratedStream(n_rows, n_features, seed, draw, births(n_clusters)), noise)


def _homes(n_clusters: int, n_features: int, seed: int) -> Floats:
    if min(n_clusters, n_features) < 1:
        raise InputError("n_clusters and n_features must be at least 1.")
    return np.random.default_rng([seed, n_clusters, n_features]).uniform(0.1, 0.9, (n_clusters, n_features))
