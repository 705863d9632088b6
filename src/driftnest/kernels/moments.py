"""Centered moments: weight, mean and variance.

The papers keep linear and squared sums, which cancel: they give radius 0 for 1e8 - 1 and 1e8 + 1.
"""

import numpy as np

from driftnest.kernels.arrays import Floats, Ints
from driftnest.kernels.jit import inline, kernel


@inline
def merged_scatter(weight: float, scatter: float, other_weight: float, square: float) -> float:
    """Return the summed squared deviation after adding weight at a squared distance from the mean."""
    return scatter + square * weight * other_weight / (weight + other_weight)


@inline
def blend(mean: Floats, variance: Floats, row: Floats, share: float) -> None:
    """Add a row that makes up a share of the new weight."""
    for feature in range(len(row)):
        gap = row[feature] - mean[feature]
        mean[feature] += share * gap
        variance[feature] = (1 - share) * (variance[feature] + share * gap * gap)


@inline
def blend_groups(
    mean: Floats, variance: Floats, other_mean: Floats, other_variance: Floats, share: float
) -> None:
    """Add a group that makes up a share of the new weight. A share of 1 replaces the old one exactly."""
    for feature in range(len(mean)):
        gap = other_mean[feature] - mean[feature]
        mean[feature] = mean[feature] + share * gap if share < 1 else other_mean[feature]
        variance[feature] = (1 - share) * (variance[feature] + share * gap * gap) + share * other_variance[
            feature
        ]


def group_moments(
    rows: Floats, weights: Floats, groups: Ints, n_groups: int
) -> tuple[Floats, Floats, Floats]:
    """Return each group's weight, mean and variance by feature. Rows of group -1 are left out."""
    shape = n_groups, rows.shape[1]
    totals = np.zeros(n_groups)
    means = np.zeros(shape)
    variances = np.zeros(shape)
    group_moments_into(rows, weights, groups, np.empty(n_groups, np.int64), totals, means, variances)
    return totals, means, variances


def pooled_moments(
    means: Floats, variances: Floats, weights: Floats, groups: Ints, n_groups: int
) -> tuple[Floats, Floats, Floats]:
    """Like `group_moments`, for micro-clusters, which have variances of their own."""
    totals, centers, between = group_moments(means, weights, groups, n_groups)
    within = group_moments(variances, weights, groups, n_groups)[1]
    return totals, centers, between + np.maximum(within, 0)  # Uneven weights can round a mean below 0.


@kernel
def group_moments_into(
    rows: Floats,
    weights: Floats,
    groups: Ints,
    anchors: Ints,
    totals: Floats,
    means: Floats,
    variances: Floats,
) -> None:
    # Sums are taken about a member of the group, which keeps them small.
    for index in range(len(rows)):
        group = groups[index]
        weight = weights[index]
        if group < 0:
            continue
        if totals[group] == 0:
            anchors[group] = index
        totals[group] += weight
        row = rows[index]
        anchor = rows[anchors[group]]
        sums = means[group]
        squares = variances[group]
        for feature in range(len(row)):
            deviation = row[feature] - anchor[feature]
            sums[feature] += weight * deviation
            squares[feature] += weight * deviation * deviation
    for group in range(len(totals)):
        if totals[group] > 0:
            for feature in range(rows.shape[1]):
                shift = means[group, feature] / totals[group]
                means[group, feature] = rows[anchors[group], feature] + shift
                variances[group, feature] = max(
                    variances[group, feature] / totals[group] - shift * shift, 0.0
                )


def scaled_radii(variances: Floats, gain: Floats) -> Floats:
    """Return the root of the summed variances, after scaling (equation 2 of the ACSC paper)."""
    radii = np.empty(len(variances))
    scaled_radii_into(variances, gain, radii)
    return radii


@kernel
def scaled_radii_into(variances: Floats, gain: Floats, radii: Floats) -> None:
    for index in range(len(variances)):
        total = 0.0
        for feature in range(len(gain)):
            total += variances[index, feature] * gain[feature] * gain[feature]
        radii[index] = np.sqrt(total)


def number_heavy_groups(groups: Ints, weights: Floats, least_weight: float) -> Ints:
    """Number the groups that are heavy enough from 0, by first appearance. The rest become -1.

    Groups must be below the number of entries. The result ends in an extra -1, for -1 to index.
    """
    numbered = np.empty(len(groups) + 1, np.int64)
    number_heavy_groups_into(groups, weights, least_weight, np.zeros((2, len(groups))), numbered)
    return numbered


@kernel
def number_heavy_groups_into(
    groups: Ints, weights: Floats, least_weight: float, scratch: Floats, numbered: Ints
) -> None:
    totals = scratch[0]
    numbers = scratch[1]
    for index in range(len(groups)):
        if groups[index] >= 0:
            totals[groups[index]] += weights[index]
    count = 0
    for index in range(len(groups)):
        group = groups[index]
        if group >= 0 and numbers[group] == 0 and totals[group] >= least_weight:
            count += 1
            numbers[group] = count
        numbered[index] = numbers[group] - 1 if group >= 0 else -1
    numbered[len(groups)] = -1


def numbered(labels: Ints) -> tuple[list[int], Ints]:
    """Return the labels from 0 up, and each one's place among them, or -1. It is faster than `np.unique`."""
    ids = sorted(set(labels.tolist()) - {-1})
    return ids, np.array([-1, *ids]).searchsorted(labels) - 1
