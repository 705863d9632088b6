"""The one pass that gives a radius, against SciPy's dendrogram and scikit-learn's silhouette."""

import numpy as np
import pytest
from scipy.cluster.hierarchy import fcluster, linkage
from sklearn.datasets import make_blobs
from sklearn.metrics import silhouette_samples

from driftnest import ACSC, CNDenStream
from driftnest.algorithms.shared import epsilon
from driftnest.algorithms.shared.dendrogram import silhouettes_of_cuts
from driftnest.kernels.blocks import pairwise_distances


@pytest.mark.parametrize(("n_rows", "n_features"), [(17, 1), (64, 2), (150, 5), (256, 30)])
def test_each_cut_has_the_silhouette_of_average_linkage(n_rows, n_features):
    points = make_blobs(n_rows, n_features, centers=6, random_state=n_rows)[0].astype("f4")
    tree = linkage(points, "average")
    heights = (tree[:-1, 2] + tree[1:, 2]) / 2
    scores = silhouettes_of_cuts(pairwise_distances(points), heights, 12)
    assert np.isnan(scores[:-11]).all()
    for height, score in zip(heights[-11:], scores[-11:], strict=True):
        groups = fcluster(tree, height, "distance")
        is_alone = np.bincount(groups)[groups] == 1  # Such a row scores 0, and is no one's neighbor.
        expected = silhouette_samples(points[~is_alone], groups[~is_alone]).sum() / n_rows
        expected -= 0.15 * groups.max() / n_rows
        assert score == pytest.approx(expected, abs=1e-4)


def test_equal_rows_and_equal_distances_end():
    points = np.repeat(np.eye(5, dtype="f4"), 7, axis=0)
    assert silhouettes_of_cuts(pairwise_distances(points), np.array([1.0, 2.0]), 8) == pytest.approx(
        [1, 0], abs=0.04
    )


@pytest.mark.parametrize("estimator", [ACSC, CNDenStream])
def test_the_search_rests_until_the_scale_moves(estimator, monkeypatch):
    searches = []
    monkeypatch.setattr(
        epsilon, "silhouettes_of_cuts", lambda *given: searches.append(1) or silhouettes_of_cuts(*given)
    )
    rows = make_blobs(100_000, centers=12, cluster_std=0.1, random_state=0)[0]
    model = estimator().partial_fit(rows[:10_000])
    n_early, radius = len(searches), model.epsilon_
    model.partial_fit(rows[10_000:])
    assert len(searches) <= n_early + 1
    assert model.partial_fit(10 * rows[:20_000]).epsilon_ > 2 * radius
