import numpy as np
import pytest

from driftnest import CluStream, ClusTree
from driftnest.datasets import drifting_rbf, shapes
from tests.support import agreement, blobs
from tests.two_step import reference


def assert_holds(micro, rows, groups):
    expected = np.array(sorted((*rows[group].mean(axis=0), len(group)) for group in groups))
    np.testing.assert_allclose(sorted(np.column_stack([micro.centers, micro.weights]).tolist()), expected)


@pytest.mark.parametrize("seed", range(3))
def test_clustream_matches_the_plain_version(seed):
    rows = drifting_rbf(400, change_every=50, noise=0.1, seed=seed).arrays()[0]
    model = CluStream(3, max_micro_clusters=12, horizon=100, window_size=400).partial_fit(rows)
    assert_holds(model.micro_clusters_, rows, reference.clustream(rows, 12, 100))


@pytest.mark.parametrize("seed", range(3))
def test_clustree_matches_the_plain_version(seed):
    rows = drifting_rbf(300, change_every=50, noise=0.1, seed=seed).arrays()[0]
    model = ClusTree(3, max_height=3, half_life=1e15, window_size=300).partial_fit(rows)
    assert_holds(model.micro_clusters_, rows, reference.clustree(rows, 3))


@pytest.mark.parametrize("budget", [1, 2, 4])
def test_a_row_that_runs_out_of_budget_is_not_lost(budget):
    rows, truth = blobs(n_rows=5000)
    model = ClusTree(3, budget=budget, half_life=1e15).partial_fit(rows)
    assert model.micro_clusters_.weights.sum() == pytest.approx(5000)
    assert model.n_distances_ < ClusTree(3, half_life=1e15).partial_fit(rows).n_distances_
    assert agreement(model.labels_[-1000:], truth[-1000:]) > 0.9


@pytest.mark.parametrize("model", [CluStream(max_micro_clusters=400), ClusTree(max_height=8)])
def test_dbscan_follows_shapes_that_k_means_cuts(model):
    rows, truth = shapes(5000).arrays()
    dense = model.set_params(offline="dbscan", dbscan_epsilon=0.04).fit_predict(rows)
    cut = model.set_params(offline="kmeans", n_clusters=5).fit_predict(rows)
    assert agreement(dense[-1000:], truth[-1000:]) > 0.9 > agreement(cut[-1000:], truth[-1000:])
