"""Unit vectors for contents: terms weighted by their rarity, or embeddings less their common part."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain, repeat
from typing import Annotated, Any, NamedTuple, Self

import numpy as np
from scipy import sparse
from scipy.linalg.blas import dger

from driftnest.kernels.arrays import Floats, Ints
from driftnest.storage.declare import rule_of, saved
from driftnest.storage.kinds import Array, real, require
from driftnest.storage.values import Count

MAX_TERMS = 100_000
Matrix = Any  # A CSR array for terms, and a dense one for embeddings.


@saved
@dataclass(frozen=True)
class Vocabulary:
    columns: dict[str, Count] = field(default_factory=dict)
    # The number of texts that hold each term.
    counts: Annotated[Floats, Array(real(0, 2.0**62), "terms")] = field(default_factory=lambda: np.zeros(0))
    n_texts: Count = 0

    def extended(self, contents: Sequence[Iterable[str]]) -> Self:
        found = Counter(chain.from_iterable(contents))
        columns = self.columns.copy()
        indices = [columns.setdefault(term, len(columns)) for term in found]
        counts = np.pad(self.counts, (0, len(columns) - len(self.counts)))
        counts[indices] += list(found.values())
        return type(self)(columns, counts, self.n_texts + len(contents))

    def pruned(self, in_use: Ints) -> tuple[Self, Ints]:
        """Keep the terms that topics use, and then the commonest. Also return their old columns."""
        ranks = self.counts.copy()
        ranks[in_use] += self.n_texts
        kept = np.sort(ranks.argsort(kind="stable")[-MAX_TERMS * 3 // 4 :])
        terms = list(self.columns)
        columns = {terms[old]: new for new, old in enumerate(kept.tolist())}
        return type(self)(columns, self.counts[kept], self.n_texts), kept

    @cached_property
    def common(self) -> Floats:
        """The direction of the mean text."""
        mean = self.counts * np.log((self.n_texts + 2) / (self.counts + 0.5))
        return mean / (np.linalg.norm(mean) + 1e-300)

    def look_up(self, terms: Iterable[str]) -> tuple[Ints, Floats]:
        """Return each term's column, or -1, and its rarity."""
        columns = np.fromiter(map(self.columns.get, terms, repeat(-1)), np.int64)
        counts = (
            np.where(columns >= 0, self.counts[columns], 0.0) if len(self.counts) else np.zeros(len(columns))
        )
        return columns, np.log((self.n_texts + 2) / (counts + 0.5))

    def matrix(self, contents: Sequence[dict[str, float]], discount: float) -> Matrix:
        """An unknown term has no column, but counts toward its text's length."""
        columns, values = self.look_up(chain.from_iterable(contents))
        rows = np.repeat(np.arange(len(contents)), list(map(len, contents)))
        values *= np.fromiter(chain.from_iterable(each.values() for each in contents), np.float64, len(rows))
        known = columns >= 0
        shared = np.bincount(rows[known], values[known] * self.common[columns[known]], len(contents))
        values /= np.sqrt(np.bincount(rows, values**2, len(contents)) - discount * shared**2)[rows] + 1e-300
        ends = np.searchsorted(rows[known], np.arange(len(contents) + 1))
        return sparse.csr_array((values[known], columns[known], ends), (len(contents), len(self.counts)))


@rule_of(Vocabulary)
def _each_term_has_a_column(vocabulary: Any, settings: Any) -> None:
    require(list(vocabulary.columns.values()) == list(range(len(vocabulary.counts))), "a term is astray")
    require(vocabulary.counts.max(initial=0) <= vocabulary.n_texts, "a term is in too many texts")


def centered(contents: Sequence[np.ndarray], center: Floats) -> Floats:
    rows = np.array(contents, np.float64).reshape(len(contents), len(center))
    rows = (rows - center) * rows.any(axis=1, keepdims=True)
    return rows / (np.linalg.norm(rows, axis=1, keepdims=True) + 1e-300)


class Likeness(NamedTuple):
    """A dot product that discounts what all texts have in common. The vectors of terms stay sparse."""

    common: Floats | None = None

    def products(self, left: Matrix, right: Matrix) -> Floats:
        result = left @ right.T
        if self.common is None:
            return result.toarray() if sparse.issparse(result) else result
        result = result.toarray()
        if not result.size:
            return result
        return dger(-1.0, right @ self.common, left @ self.common, a=result.T, overwrite_a=True).T

    def squared_lengths(self, matrix: Matrix) -> Floats:
        squares = (matrix * matrix).sum(axis=1)
        return squares if self.common is None else squares - (matrix @ self.common) ** 2


def sums_by(groups: Ints, n_groups: int, matrix: Matrix, factors: Floats | None = None) -> Matrix:
    """Add up the rows of each group. Group -1 is none."""
    members = np.argsort(groups, kind="stable")[np.count_nonzero(groups < 0) :]
    values = np.ones(len(members)) if factors is None else factors[members]
    ends = np.searchsorted(groups[members], np.arange(n_groups + 1))
    return sparse.csr_array((values, members, ends), (n_groups, len(groups))) @ matrix


def heaviest_terms(matrix: Matrix, most: int) -> Matrix:
    for row in np.flatnonzero(np.diff(matrix.indptr) > most).tolist():
        values = matrix.data[matrix.indptr[row] : matrix.indptr[row + 1]]
        values[abs(values).argsort(kind="stable")[:-most]] = 0
    matrix.eliminate_zeros()
    return matrix
