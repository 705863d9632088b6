"""Unit vectors for contents: terms weighted by their rarity, or embeddings less their common part."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate, chain, repeat
from typing import Annotated, Any, NamedTuple, Self

import numpy as np

from driftnest.algorithms.topics import sparse
from driftnest.algorithms.topics.sparse import Sparse
from driftnest.kernels.arrays import Flags, Floats, Ints
from driftnest.kernels.jit import kernel
from driftnest.storage.declare import rule_of, saved
from driftnest.storage.kinds import Array, real, require
from driftnest.storage.values import Count

MAX_TERMS = 100_000
Matrix = Any  # `Sparse` for terms, and an array for embeddings.


@saved
@dataclass(frozen=True)
class Vocabulary:
    columns: dict[str, Count] = field(default_factory=dict)
    # The number of texts that hold each term.
    counts: Annotated[Floats, Array(real(0, 2.0**62), "terms")] = field(default_factory=lambda: np.zeros(0))
    n_texts: Count = 0

    def extended(self, contents: Sequence[Iterable[str]]) -> tuple[Self, Ints]:
        """Count the terms of more texts. Also return the column of each."""
        terms = list(chain.from_iterable(contents))
        indices = self.columns_of(terms)
        columns = self.columns.copy()
        unknown = np.flatnonzero(indices < 0)
        indices[unknown] = [columns.setdefault(terms[index], len(columns)) for index in unknown.tolist()]
        counts = np.bincount(indices, minlength=len(columns)).astype(np.float64)
        counts[: len(self.counts)] += self.counts
        return type(self)(columns, counts, self.n_texts + len(contents)), indices

    def pruned(self, in_use: Ints) -> tuple[Self, Ints]:
        """Keep the terms that topics use, then the commonest. Also return each term's new column, or -1."""
        ranks = self.counts.copy()
        ranks[in_use] += self.n_texts
        kept = np.sort(ranks.argsort(kind="stable")[-MAX_TERMS * 3 // 4 :])
        terms = list(self.columns)
        columns = {terms[old]: new for new, old in enumerate(kept.tolist())}
        new_columns = np.full(len(terms), -1)
        new_columns[kept] = np.arange(len(kept))
        return type(self)(columns, self.counts[kept], self.n_texts), new_columns

    @cached_property
    def rarities(self) -> Floats:
        """That of each term, and then that of an unknown one."""
        return np.log((self.n_texts + 2) / (np.append(self.counts, 0.0) + 0.5))

    @cached_property
    def common(self) -> Floats:
        """The direction of the mean text, and then 0 for an unknown term."""
        mean = np.append(self.counts, 0.0) * self.rarities
        return mean / (np.sqrt(np.square(mean).sum()) + 1e-300)

    def columns_of(self, terms: Iterable[str]) -> Ints:
        """An unknown term has -1."""
        return np.fromiter(map(self.columns.get, terms, repeat(-1)), np.int64)

    def weighted(self, contents: Sequence[dict[str, float]], columns: Ints | None = None) -> Sparse:
        """Return the terms times their rarities. Give their ``columns`` if those are at hand."""
        if columns is None:
            columns = self.columns_of(chain.from_iterable(contents))
        values = np.fromiter(chain.from_iterable(map(dict.values, contents)), np.float64, len(columns))
        ends = np.fromiter(accumulate(map(len, contents), initial=0), np.int64, len(contents) + 1)
        return Sparse(values * self.rarities[columns], columns, ends, len(self.counts))


@rule_of(Vocabulary)
def _each_term_has_a_column(vocabulary: Any, settings: Any) -> None:
    require(list(vocabulary.columns.values()) == list(range(len(vocabulary.counts))), "a term is astray")
    require(vocabulary.counts.max(initial=0) <= vocabulary.n_texts, "a term is in too many texts")


def centered(contents: Sequence[np.ndarray], center: Floats) -> Floats:
    rows = np.array(contents, np.float64).reshape(len(contents), len(center))
    rows = (rows - center) * rows.any(axis=1, keepdims=True)
    return rows / (np.linalg.norm(rows, axis=1, keepdims=True) + 1e-300)


class Likeness(NamedTuple):
    """A dot product. That of terms discounts what all texts have in common, and so keeps them sparse."""

    common: Floats | None = None

    def products(self, left: Matrix, right: Matrix) -> Floats:
        return left @ right.T if self.common is None else sparse.products(left, right, self.common)

    def squared_lengths(self, matrix: Matrix) -> Floats:
        if self.common is None:
            return (matrix * matrix).sum(axis=1)
        return sparse.squared_lengths(matrix, self.common)

    def units(self, texts: Sparse) -> Sparse:
        """An unknown term is dropped, but counts toward its text's length."""
        lengths = np.sqrt(self.squared_lengths(texts)) + 1e-300
        return texts._replace(values=texts.values / lengths.repeat(np.diff(texts.ends))).where(
            texts.columns >= 0
        )


def sums_by(
    groups: Ints, n_groups: int, matrix: Matrix, factors: Floats | None = None, base: Matrix = None
) -> Matrix:
    """Add up the rows of each group, times their factors, and on top of ``base``. Group -1 is none."""
    factors = np.ones(len(groups)) if factors is None else factors
    if isinstance(matrix, Sparse):
        return sparse.sums_by(groups, factors, matrix, base or sparse.empty(n_groups, matrix.n_columns))
    sums = np.zeros((n_groups, matrix.shape[1])) if base is None else base.copy()
    _add_rows(groups, factors, matrix, sums)
    return sums


@kernel
def _add_rows(groups: Ints, factors: Floats, rows: Floats, sums: Floats) -> None:
    for row in range(len(groups)):
        if groups[row] >= 0:
            for feature in range(rows.shape[1]):
                sums[groups[row], feature] += factors[row] * rows[row, feature]


def selected(matrix: Matrix, is_chosen: Flags, factors: Floats | None = None) -> Matrix:
    return sums_by(np.where(is_chosen, is_chosen.cumsum() - 1, -1), int(is_chosen.sum()), matrix, factors)


def heaviest_terms(matrix: Sparse, most: int) -> Sparse:
    """Of equal terms, the later ones are kept."""
    weights = np.abs(matrix.values)
    for row in np.flatnonzero(np.diff(matrix.ends) > most).tolist():
        own = weights[matrix.ends[row] : matrix.ends[row + 1]]
        n_over = len(own) - most
        lightest = np.flatnonzero(own <= np.partition(own, n_over - 1)[n_over - 1])
        own[lightest[own[lightest].argsort(kind="stable")[:n_over]]] = 0
    return matrix.where(weights > 0)
