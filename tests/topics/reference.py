"""The steps of TopicStream in plain NumPy, which the compiled ones must match."""

import numpy as np
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import squareform


def dense(rows):
    matrix = np.zeros((rows.n_rows, rows.n_columns))
    matrix[np.arange(rows.n_rows).repeat(np.diff(rows.ends)), rows.columns] = rows.values
    return matrix


def products(left, right, common):
    return left @ right.T - np.outer(left @ common, right @ common)


def sums_by(groups, factors, rows, base):
    return base + (factors * (groups == np.arange(len(base))[:, None])) @ rows


def level(similarities):
    others = np.sort(similarities * (similarities <= 0.95))
    nearest = others[:, -min(5, max(len(others) // 8, 1)) :].mean(axis=1)
    return nearest[nearest > 0].mean() if (nearest > 0).any() else 0.5


def average_linkage(similarities, least):
    tree = linkage(1 - squareform(similarities, checks=False), "average")
    return fcluster(tree, 1 - least, "distance")


def cosines(texts, of_texts, n_groups):
    """Each text's cosine with the sum of each group's other texts."""
    found = np.zeros((n_groups, len(texts)))
    for group, text in np.ndindex(found.shape):
        others = texts[(of_texts == group) & (np.arange(len(texts)) != text)].sum(axis=0)
        found[group, text] = others @ texts[text] / np.sqrt(others @ others + 1e-9)
    return found


def halves(similarities):
    block = similarities - np.diag(similarities.diagonal())
    means = block.mean(axis=0)
    centered = block - means - means[:, None] + means.mean()
    direction = centered[np.square(centered).sum(axis=1).argmax()]
    for _ in range(20):
        direction = centered @ direction + direction
        direction /= np.linalg.norm(direction) + 1e-300
    sides = np.column_stack([direction > 0, direction <= 0]).astype(float)
    for _ in range(3):
        if sides.any(axis=0).all():
            pulls = block @ sides
            pulls /= np.sqrt(np.maximum((sides * pulls).sum(axis=0), 0) + sides.sum(axis=0))
            sides = np.column_stack([pulls[:, 0] > pulls[:, 1], pulls[:, 0] <= pulls[:, 1]]).astype(float)
    return sides[:, 0] > 0, sides.T @ block @ sides
