import subprocess
import sys

import numpy as np
import pyarrow.parquet as pq
import pytest
from sklearn.metrics import roc_auc_score

import driftnest
from benchmarks.data import STREAMS, load
from benchmarks.quality import score
from driftnest import AutoStream, datasets
from tests.support import SHARED, A, B, C, agreement, blobs, needs_shared

STILL = {
    "Gaussian": (lambda random, n: random.normal(size=(n, 2)), 1),
    "10-D Gaussian": (lambda random, n: random.normal(size=(n, 10)), 1),
    "uniform": (lambda random, n: random.random((n, 2)), 1),
    "blobs": (lambda random, n: blobs(n_rows=n, spread=1)[0], 3),
    "shapes": (lambda random, n: datasets.shapes(n).arrays()[0], 5),
    "mixed densities": (lambda random, n: datasets.mixed_densities(n).arrays()[0], 5),
}


@pytest.mark.parametrize("name", STILL)
def test_a_still_stream_raises_no_event(name):
    draw, n_clusters = STILL[name]
    rows = draw(np.random.default_rng(1), 1_000_000)
    model = AutoStream().partial_fit(rows[:10_000]).partial_fit(rows[10_000:])
    assert (model.events_, len(model.clusters_)) == ([], n_clusters)


@pytest.mark.parametrize("noise", [0, 0.02])
@pytest.mark.parametrize("n_features", [2, 10])
def test_a_scripted_stream_gives_exactly_its_events(n_features, noise):
    stream = datasets.scripted(n_features=n_features, noise=noise)
    rows = stream.arrays()[0]
    events = AutoStream().partial_fit(rows[:10_000]).partial_fit(rows[10_000:]).events_
    assert [event.kind for event in events] == ["birth", "split", "merge", "death", "return"]
    assert events[3].cluster == events[4].cluster
    assert all(
        abs(found.row - true.row) < 15_000 for found, true in zip(events, stream.events[3:], strict=True)
    )


def test_a_tight_cluster_of_one_row_in_500_is_found():
    rows, truth = blobs([A, B, C, (6, 6)], 40_000, spread=1, shares=[0.4, 0.3, 0.298, 0.002])
    rows[truth == 3] = 6 + (rows[truth == 3] - 6) / 20
    model = AutoStream()
    labels = np.concatenate([model.partial_fit(part).labels_ for part in np.split(rows, 320)])[15_000:]
    found = labels == model.predict([(6, 6)])[0]
    assert found[truth[15_000:] == 3].mean() > 0.9
    assert (truth[15_000:][found] == 3).mean() > 0.7


@pytest.mark.parametrize("n_features", [30, 384])
def test_flags_and_embeddings(n_features):
    random = np.random.default_rng(0)
    truth = random.integers(5, size=5000)
    if n_features == 30:
        rows = random.random((5000, 30)) < np.where(random.random((5, 30)) < 0.4, 0.9, 0.1)[truth]
    else:
        rows = random.normal(random.normal(0, 0.6, (5, 384))[truth])
    assert agreement(AutoStream().fit_predict(rows)[2000:], truth[2000:]) > 0.9


@pytest.mark.parametrize("n_features", [1, 50, 384])
def test_one_gaussian_is_one_cluster_in_any_dimension(n_features):
    assert len(AutoStream().fit(np.random.default_rng(0).normal(size=(6000, n_features))).clusters_) == 1


def test_a_few_repeated_points_are_clusters_however_they_are_spaced():
    truth = np.arange(3000) % 6
    assert agreement(AutoStream().fit_predict(np.array([0, 1, 2, 10, 50, 51.0])[truth, None]), truth) == 1


def test_background_noise_in_many_dimensions_is_no_cluster():
    rows, truth = datasets.drifting_rbf(20_000, n_features=10, changes=(), noise=0.1).arrays()
    labels = AutoStream().fit_predict(rows)[5000:]
    assert agreement(labels, truth[5000:]) > 0.95
    assert (labels[truth[5000:] < 0] == -1).mean() > 0.9


def test_outlier_scores_compare_across_densities():
    rows, truth = datasets.mixed_densities(noise=0.02).arrays()
    scores = AutoStream().predict_and_learn(rows)[1][5000:]
    medians = [np.median(scores[truth[5000:] == cluster]) for cluster in range(5)]
    assert max(medians) < 0.2
    assert roc_auc_score(truth[5000:] < 0, scores) > 0.7


def test_granularity_makes_clusters_coarser_or_finer():
    rows, _ = blobs([A, (4, 0), (30, 0), (34, 0)], 8000, spread=1)
    counts = [len(AutoStream(granularity=level).fit(rows).clusters_) for level in (0.2, 1)]
    assert counts == [2, 4]


@needs_shared
def test_public_streams_beat_the_tuned_peers_in_large_and_small_calls():
    data = [load(name, SHARED / "data", 60_000) for name in STREAMS]
    large, small = (
        np.mean([score(AutoStream(), *each, size) for each in data], axis=0) for size in (1000, 125)
    )
    assert (large > [0.65, 0.6]).all()
    assert (small > 0.6).all()


@needs_shared
def test_new_ids_are_useful_intrusion_alerts():
    program = [sys.executable, SHARED / "suite.py", "driftnest:AutoStream", "--alerts"]
    n_alerts, _, _, n_caught, *_ = subprocess.check_output(program, text=True).split()
    # Rounding differs between processors, and moves these figures as a new seed does.
    assert int(n_alerts) <= 48
    assert int(n_caught) >= 7


@needs_shared
def test_raw_columns_need_no_scaling_by_hand(tmp_path):
    pq.write_table(pq.read_table(SHARED / "data" / "shuttle.parquet"), tmp_path / "in.parquet")
    raw = driftnest.run(tmp_path / "in.parquet", label="label").scores["stream ARI"]
    assert raw > score(AutoStream(), *load("shuttle", SHARED / "data"))[1] - 0.05


def test_a_flood_that_leaves_no_other_cluster_is_compared_with_those_before_it():
    calm, flood = blobs([(0, 0, 0), (10, 0, 0)], 5000)[0], blobs([(5, 0, 40)], 5000)[0]
    model = AutoStream().partial_fit(calm).partial_fit(flood)
    (birth,) = [event for event in model.events_ if event.kind == "birth"]
    for cluster in birth.profile, *model.clusters_.values():
        assert cluster.contrasts[0][:3] == (2, pytest.approx(40, abs=0.1), pytest.approx(0, abs=0.1))


@pytest.mark.parametrize(("decimals", "spread"), [(2, 0.6), (1, 0.6), (0, 0.8)])
def test_a_step_of_a_measurement_is_no_valley(decimals, spread):
    truth = np.random.default_rng(0).integers(3, size=3000)
    column = np.random.default_rng(1).normal(20 + 9 * truth, spread).round(decimals)
    assert agreement(AutoStream(scale="auto").fit_predict(column[:, None]), truth) > 0.95


@pytest.mark.parametrize(
    ("low", "high", "n_clusters"), [(14.6, 14.61, 3), (0.0, 0.1, 3), (0, 1, 6), (100, 500, 6)]
)
def test_a_flicker_parts_nothing_but_a_flag_does(low, high, n_clusters):
    extra = np.random.default_rng(5).choice([low, high], 3000)
    assert len(AutoStream(scale="auto").fit(np.column_stack([blobs()[0], extra])).clusters_) == n_clusters


def test_the_summary_grows_with_the_clusters_up_to_its_limit():
    random = np.random.default_rng(0)
    truth = random.integers(200, size=15_000)
    rows = random.normal(random.uniform(0, 100, (200, 6))[truth], 0.5)
    assert agreement(AutoStream().fit_predict(rows)[5000:], truth[5000:]) > 0.97
    for settings, most in ({"growth_limit": 600}, 600), ({"max_micro_clusters": 300}, 300):
        assert len(AutoStream(**settings).fit(rows).micro_clusters_) == most


def test_a_repeated_row_leaves_the_small_clusters_around_it():
    random = np.random.default_rng(0)
    truth = np.maximum(random.integers(-4, 11, size=450), 0)
    rows = random.normal(random.normal(size=(11, 128))[truth], 0.7 * (truth > 0)[:, None])
    assert agreement(AutoStream(metric="cosine").fit_predict(rows), truth) > 0.95


@pytest.mark.parametrize("n_features", [1024, 3072])
def test_a_few_groups_of_long_embeddings(n_features):
    random = np.random.default_rng(0)
    truth = random.integers(3, size=3000)
    rows = random.normal(random.normal(size=(3, n_features))[truth], 0.3)
    assert agreement(AutoStream(metric="cosine").fit_predict(rows), truth) > 0.98
