"""Measure how much of the mean text is filler, in any language.

The mean of texts on one subject is that subject. So it counts as filler only if the texts fall into two sides
more clearly than chance would have it, and only as far as those sides share their frequent terms.
"""

import numpy as np

from driftnest.algorithms.topics.sparse import Sparse, times, transposed
from driftnest.kernels.arrays import Floats

_BEYOND_CHANCE = 1.25
_ROUNDS = 12
_FEWEST_TEXTS = 16
# A share of the texts, and of the mean.
_FREQUENT = 0.02
_MOST = 0.95
_UNDERSTATEMENT = 2.5  # The sides are those that differ most, so other subjects share more.


def filler_share(texts: Sparse) -> float:
    """``texts`` are unit vectors of terms."""
    n_texts = texts.n_rows
    if n_texts < _FEWEST_TEXTS:
        return 0.0
    # Only the terms in use are kept, since the vocabulary may be far larger.
    terms = transposed(texts)
    ends = np.append(0, terms.ends[1:][terms.ends[1:] > terms.ends[:-1]])
    real = terms._replace(ends=ends)
    n_holders = np.diff(ends)
    random = np.random.default_rng(0)
    shifts = random.integers(n_texts, size=len(real.columns))[: len(n_holders)]
    shuffled = real._replace(columns=(real.columns + shifts.repeat(n_holders)) % n_texts)
    start = random.normal(size=n_texts)
    strength, side = _main_difference(real, start)
    chance = _main_difference(shuffled, start)[0]
    if strength <= _BEYOND_CHANCE * chance + 1e-9:
        return 0.0
    one, other = (times(real, each / each.sum()) for each in (side, ~side))
    mean = times(real, np.full(n_texts, 1 / n_texts))
    is_frequent = n_holders > _FREQUENT * n_texts
    between_any = max((n_texts * np.square(mean).sum() - 1) / (n_texts - 1), 1e-9)
    return float(np.clip(_UNDERSTATEMENT * (one * other)[is_frequent].sum() / between_any, 0, _MOST))


def _main_difference(terms: Sparse, start: Floats) -> tuple[float, np.ndarray]:
    """Return the variance along the first principal axis, and each text's side of it."""
    texts = transposed(terms)
    direction = start - start.mean()
    variance = 0.0
    for _ in range(_ROUNDS):
        direction = times(texts, times(terms, direction))
        direction -= direction.sum() / len(direction)
        variance = float(np.sqrt(direction @ direction))
        direction /= variance + 1e-300
    return variance, direction > 0
