"""Tests of significance for comparing clusterers (Demsar 2006)."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats

from driftnest.errors import InputError
from driftnest.kernels.arrays import Floats


def wilcoxon(scores: ArrayLike, reference: ArrayLike) -> float:
    """Return the two-sided p-value that scores lie around a reference: one number, or one for each score."""
    differences = np.asarray(scores, np.float64) - np.asarray(reference, np.float64)
    return float(stats.wilcoxon(differences).pvalue) if differences.any() else 1.0


@dataclass(frozen=True, eq=False)
class Ranking:
    """The result of `rank_test`.

    Attributes
    ----------
    ranks : Each candidate's mean rank over the blocks, where 1 is best.
    p_value : Friedman's p-value that all candidates are alike.
    critical_difference : By Nemenyi's test, ranks that are this far apart differ at the level alpha.
    pair_p_values : Nemenyi's p-value for each pair, in the order of `ranks`.
    """

    ranks: dict[str, float]
    n_blocks: int
    p_value: float
    critical_difference: float
    pair_p_values: Floats


def rank_test(scores: Mapping[str, ArrayLike], *, alpha: float = 0.05) -> Ranking:
    """Rank candidates by their scores on the same blocks, such as streams or seeds. Higher is better."""
    columns = [np.asarray(each, np.float64) for each in scores.values()]
    if (
        len(columns) < 2
        or len({column.shape for column in columns}) > 1
        or columns[0].ndim != 1
        or not len(columns[0])
    ):
        raise InputError("A ranking needs at least two candidates, each with one score for each block.")
    ranks = stats.rankdata(-np.column_stack(columns), axis=1)
    n_blocks, k = ranks.shape
    means = ranks.mean(axis=0)
    # This form of Friedman's statistic corrects for ties, and also takes two candidates.
    variance = ((ranks - (k + 1) / 2) ** 2).sum() / (k - 1)
    statistic = n_blocks**2 * ((means - (k + 1) / 2) ** 2).sum() / variance if variance else 0.0
    error = np.sqrt(k * (k + 1) / (12 * n_blocks))
    return Ranking(
        dict(zip(scores, means.tolist(), strict=True)),
        n_blocks,
        float(stats.chi2.sf(statistic, k - 1)),
        float(stats.studentized_range.ppf(1 - alpha, k, np.inf) * error),
        stats.studentized_range.sf(np.abs(means[:, None] - means) / error, k, np.inf),
    )
