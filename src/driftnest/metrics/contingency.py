"""Scores that compare found clusters with true classes, all from one table of counts."""

from dataclasses import dataclass
from typing import Literal, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

NoiseRule = Literal["singletons", "cluster"]


@dataclass(frozen=True)
class Contingency:
    """The non-empty cells of a table with a row for each cluster and a column for each class."""

    clusters: NDArray[np.int64]
    classes: NDArray[np.int64]
    counts: NDArray[np.float64]

    @classmethod
    def of(cls, truth: ArrayLike, found: ArrayLike, noise: NoiseRule = "singletons") -> Self:
        """Count rows. Noise (-1 in ``found``) is a cluster for each row, or one more cluster."""
        truth = np.asarray(truth)
        found = np.asarray(found)
        if truth.ndim != 1 or truth.shape != found.shape or not len(truth):
            raise ValueError(
                f"truth and found must be flat, not empty and of one length; got {truth.shape} "
                f"and {found.shape}."
            )
        if noise not in ("singletons", "cluster"):
            raise ValueError(f"noise must be 'singletons' or 'cluster'; got {noise!r}.")
        classes = np.unique(truth, return_inverse=True)[1]
        clusters = np.unique(found, return_inverse=True)[1]
        if noise == "singletons":
            clusters = np.where(found == -1, len(found) + np.arange(len(found)), clusters)
        n_classes = classes.max() + 1
        cells, counts = np.unique(clusters * n_classes + classes, return_counts=True)
        return cls.of_cells(cells // n_classes, cells % n_classes, counts)

    @classmethod
    def of_cells(cls, clusters: ArrayLike, classes: ArrayLike, counts: ArrayLike) -> Self:
        """Wrap counts that were already made, one for each distinct pair of cluster and class."""
        numbered = [np.unique(np.asarray(names), return_inverse=True)[1] for names in (clusters, classes)]
        return cls(numbered[0], numbered[1], np.asarray(counts, dtype=np.float64))

    @property
    def cluster_sizes(self) -> NDArray[np.float64]:
        return np.bincount(self.clusters, self.counts).astype(np.float64)

    @property
    def class_sizes(self) -> NDArray[np.float64]:
        return np.bincount(self.classes, self.counts).astype(np.float64)

    def purity(self) -> float:
        return float(np.mean(_largest_by(self.clusters, self.counts) / self.cluster_sizes))

    def f_measure(self, by: Literal["class", "cluster"] = "class") -> float:
        scores = 2 * self.counts / (self.cluster_sizes[self.clusters] + self.class_sizes[self.classes])
        if by == "class":
            return float(np.mean(_largest_by(self.classes, scores)))
        if by == "cluster":
            is_majority = self.counts == _largest_by(self.clusters, self.counts)[self.clusters]
            return float(np.mean(_largest_by(self.clusters, scores * is_majority)))
        raise ValueError(f"by must be 'class' or 'cluster'; got {by!r}.")

    def rand_index(self) -> float:
        both, same_cluster, same_class, pairs = self._pair_counts()
        return 1 - (same_cluster + same_class - 2 * both) / pairs if pairs else 1.0

    def adjusted_rand_index(self) -> float:
        return adjusted_rand_of_pairs(*self._pair_counts())

    def _pair_counts(self) -> list[float]:
        groups = self.counts, self.cluster_sizes, self.class_sizes, self.counts.sum()
        return [float(np.sum(sizes * (sizes - 1) / 2)) for sizes in groups]


def adjusted_rand_of_pairs(both: float, same_cluster: float, same_class: float, pairs: float) -> float:
    if both == same_cluster == same_class:
        return 1.0
    expected = same_cluster * same_class / pairs
    return (both - expected) / ((same_cluster + same_class) / 2 - expected)


def _largest_by(groups: NDArray[np.int64], values: NDArray[np.float64]) -> NDArray[np.float64]:
    largest = np.zeros(groups.max() + 1)
    np.maximum.at(largest, groups, values)
    return largest


def purity(truth: ArrayLike, found: ArrayLike, *, noise: NoiseRule = "singletons") -> float:
    """Return the share of a cluster's rows in its largest class, averaged over clusters.

    Small clusters count as much as large ones, as in the ACSC paper. By default each noise row
    (-1) is a cluster of its own; ``noise="cluster"`` puts them together.
    """
    return Contingency.of(truth, found, noise).purity()


def f_measure(
    truth: ArrayLike,
    found: ArrayLike,
    *,
    by: Literal["class", "cluster"] = "class",
    noise: NoiseRule = "singletons",
) -> float:
    """Return the mean F1 score.

    ``by="class"`` averages the best F1 of each class, which gives the figures that the ACSC paper
    prints. ``by="cluster"`` averages each cluster's F1 with its largest class, its equation 13.
    """
    return Contingency.of(truth, found, noise).f_measure(by)


def rand_index(truth: ArrayLike, found: ArrayLike, *, noise: NoiseRule = "singletons") -> float:
    """Return the share of pairs of rows that both labelings put together, or both put apart."""
    return Contingency.of(truth, found, noise).rand_index()


def adjusted_rand_index(truth: ArrayLike, found: ArrayLike, *, noise: NoiseRule = "cluster") -> float:
    """Return the Rand index corrected for chance: 0 for random labels, and 1 for a perfect match.

    By default noise is one more cluster, as in scikit-learn's ``adjusted_rand_score``.
    """
    return Contingency.of(truth, found, noise).adjusted_rand_index()
