import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks import acsc_quality
from driftnest import ACSC
from driftnest.algorithms.acsc.ants import AntRules
from driftnest.algorithms.acsc.rough import MAX_OPEN_CLUSTERS
from driftnest.algorithms.acsc.window import Windows, cluster_windows
from driftnest.kernels.random import seeded
from tests.acsc import reference
from tests.reference_random import Random
from tests.support import SHARED, A, B, agreement, blobs, feed, needs_shared


@settings(max_examples=80)
@given(
    seed=st.integers(0, 10**6),
    n_features=st.sampled_from([1, 2, 3, 19]),
    width=st.sampled_from([0.08, 0.2, 0.3, 0.45]),
    n_samples=st.sampled_from([1, 3, 12, 40]),
    sleep_max=st.sampled_from([0, 3]),
    literal=st.booleans(),
    deterministic=st.booleans(),
)
def test_the_kernels_match_plain_python(
    seed, n_features, width, n_samples, sleep_max, literal, deterministic
):
    points = np.random.default_rng(seed).random((110, n_features), np.float32)
    rules = AntRules(width * n_features**0.5, n_samples, sleep_max, literal, deterministic, 0.5)
    spaces, epsilons = np.array([[np.zeros(n_features), np.ones(n_features)]]), np.array([rules.epsilon])
    windows = Windows(points.astype(float), np.ones(len(points)), spaces, epsilons, seeded(seed, 0)[None])
    labels = cluster_windows(windows, rules, 0.0)[0].row_groups
    found = {frozenset(map(tuple, points[labels == label].tolist())) for label in set(labels)}
    assert found == reference.cluster_window(
        list(map(tuple, points.tolist())), rules, Random(seeded(seed, 0))
    )


def test_a_window_does_not_depend_on_earlier_results():
    random = np.random.default_rng(0)
    last = random.random((1000, 2))
    one, other = (
        ACSC(0.1).partial_fit([*random.random((2000, 2)) * size, *last]).labels_[2000:] for size in (1, 0.2)
    )
    assert len(set(one)) > 10
    assert agreement(one, other) == 1


def test_ants_join_the_fragments_of_the_first_pass():
    rows, _ = blobs(n_rows=1000, spread=1.0)
    with_ants, without = (len(set(ACSC(1.5, sleep_max=sleep).fit_predict(rows))) for sleep in (3, 0))
    assert with_ants < without / 1.5


def test_an_outlier_is_a_cluster_below_the_least_size():
    rows = [A, A, A, B, B, (50, 50)]
    assert ACSC(1.0, min_cluster_size=1).fit_predict(rows).tolist() == [0, 0, 0, 1, 1, 2]
    assert ACSC(1.0).fit_predict(rows).tolist() == [0, 0, 0, 1, 1, -1]
    assert ACSC(1.0, min_cluster_size=3).fit_predict(rows).tolist() == [0, 0, 0, -1, -1, -1]


def test_each_window_leaves_a_summary_to_keep():
    rows, _ = blobs(n_rows=2500)
    model = ACSC(2.0).partial_fit(rows)
    kept = model.summaries_
    model.partial_fit(rows + 100)
    assert [(summary.first_row, summary.n_rows, summary.epsilon) for summary in kept] == [
        (0, 1000, 2),
        (1000, 1000, 2),
    ]
    micro = kept[1].micro_clusters
    np.testing.assert_allclose(micro.weights @ micro.centers / 1000, rows[1000:2000].mean(axis=0))


def test_distances_are_counted():
    # Rough pass 0 + 1 + 1, merging 1; the ants are off.
    assert ACSC(1.0, window_size=3, sleep_max=0).partial_fit([A, A, B]).n_distances_ == 3


@pytest.mark.filterwarnings("ignore::driftnest.DriftnestWarning")
def test_noise_costs_a_bounded_amount_for_each_row_and_clusters_survive_it():
    random = np.random.default_rng(0)
    rows = random.random((30_000, 20))
    rows[::100] = 5
    model = ACSC(0.2, window_size=30_000).partial_fit(rows)
    assert model.n_distances_ < 2.1 * MAX_OPEN_CLUSTERS * len(rows)
    np.testing.assert_array_equal(model.labels_ >= 0, rows[:, 0] == 5)
    assert len(model.clusters_) == 1


@pytest.mark.parametrize("factor", [0.01, 100])
def test_auto_epsilon_follows_the_stream(factor):
    rows, truth = blobs(n_rows=10_000)
    model = ACSC().partial_fit(rows)
    first = model.epsilon_
    labels, _ = feed(model, np.tile(rows, (30, 1)) * factor)
    assert model.epsilon_ / first == pytest.approx(factor, rel=0.7)
    assert agreement(labels[-10_000:], truth) > 0.99


@pytest.mark.parametrize("n_features", [2, 10])
def test_auto_epsilon_keeps_one_gaussian_whole(n_features):
    assert len(ACSC().partial_fit(np.random.default_rng(0).normal(size=(5000, n_features))).clusters_) == 1


@needs_shared
@pytest.mark.parametrize("name", ["1cdt", "2cht", "4cr", "4ce1cf", "kddcup99", "wine"])
def test_quality_is_near_the_papers(name):
    scores = acsc_quality.measure(name, SHARED / "data")
    assert scores.ours[:3].mean() >= np.mean(acsc_quality.CASES[name].paper) - 0.02
    assert scores.ours[3] > scores.one_cluster[3]
