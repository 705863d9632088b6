"""Measure how much of the mean text is filler, in any language.

The mean of texts on one subject is that subject. So it counts as filler only if the texts fall into two sides
more clearly than chance would have it, and only as far as those sides share their frequent terms.
"""

import numpy as np
from scipy import sparse

from driftnest.kernels.arrays import Floats

_BEYOND_CHANCE = 1.25
_ROUNDS = 12
_FEWEST_TEXTS = 16
# A share of the texts, and of the mean.
_FREQUENT = 0.02
_MOST = 0.95
_UNDERSTATEMENT = 2.5  # The sides are those that differ most, so other subjects share more.


def filler_share(texts: sparse.csr_array) -> float:
    """``texts`` are unit vectors of terms."""
    n_texts = texts.shape[0]
    if n_texts < _FEWEST_TEXTS:
        return 0.0
    # Only the terms in use are kept, since the vocabulary may be far larger.
    used, columns = np.unique(texts.indices, return_inverse=True)
    random = np.random.default_rng(0)
    rows = np.repeat(np.arange(n_texts), np.diff(texts.indptr))
    dealt_anew = (rows + random.integers(n_texts, size=len(columns))[columns]) % n_texts
    start = random.normal(size=n_texts)
    shape = (n_texts, len(used))
    real = sparse.csr_array((texts.data, (rows, columns)), shape)
    shuffled = sparse.csr_array((texts.data, (dealt_anew, columns)), shape)
    strength, side = _main_difference(real, start)
    chance = _main_difference(shuffled, start)[0]
    if strength <= _BEYOND_CHANCE * chance + 1e-9:
        return 0.0
    one, other = (real.T @ (each / each.sum()) for each in (side, ~side))
    mean = real.mean(axis=0)
    is_frequent = np.bincount(columns) > _FREQUENT * n_texts
    between_any = max((n_texts * (mean @ mean) - 1) / (n_texts - 1), 1e-9)
    return float(np.clip(_UNDERSTATEMENT * (one * other)[is_frequent].sum() / between_any, 0, _MOST))


def _main_difference(texts: sparse.csr_array, start: Floats) -> tuple[float, np.ndarray]:
    """Return the variance along the first principal axis, and each text's side of it."""
    terms = texts.T
    direction = start
    variance = 0.0
    for _ in range(_ROUNDS):
        direction = texts @ (terms @ (direction - direction.mean()))
        direction -= direction.mean()
        variance = float(np.linalg.norm(direction))
        direction /= variance + 1e-300
    return variance, direction > 0
