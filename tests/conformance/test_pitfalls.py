"""Faults that users have met in other stream clusterers."""

import tracemalloc
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from driftnest import DriftnestWarning, InputError, RowError
from tests.support import A, B, C, agreement, blobs, feed, saved_bytes, state_of


@pytest.fixture
def with_radius(estimator):
    if "epsilon" not in estimator().get_params():
        pytest.skip("this algorithm has no radius")
    return estimator


@pytest.mark.parametrize("middle", [10, 1e9])
def test_radius_does_not_depend_on_position(with_radius, middle):
    corners = np.tile([[-1, -1], [-1, 1], [1, -1], [1, 1]], (500, 1)) + middle
    micro = with_radius(epsilon=3.0).partial_fit(corners).micro_clusters_
    np.testing.assert_allclose(micro.radii, [np.sqrt(2)], rtol=1e-3)
    np.testing.assert_allclose(micro.centers - middle, [[0, 0]], atol=0.01)


@pytest.mark.parametrize(("factor", "shift"), [(1, 1e9), (0.001, 0), (1000, 0)])
def test_defaults_do_not_depend_on_units_or_position(estimator, factor, shift):
    rows, truth = blobs()
    labels = estimator().fit_predict(rows)
    assert agreement(labels, truth) > 0.95
    assert agreement(estimator().fit_predict(rows * factor + shift), labels) > 0.99


def test_reading_changes_nothing(estimator):
    rows, _ = blobs(n_rows=2600)
    watched = estimator()
    for part in np.array_split(rows, 9):
        watched.partial_fit(part)
        watched.predict(part + 1), watched.outlier_score(part), saved_bytes(watched)
        for array in (
            *vars(watched.micro_clusters_).values(),
            watched.labels_,
            watched.cluster_centers_,
            watched.scale_,
        ):
            array[...] = 99
        for cluster in watched.clusters_.values():
            cluster.center[:] = cluster.exemplars[:] = 99
    assert state_of(watched) == state_of(estimator().partial_fit(rows))


def test_a_refused_row_leaves_no_trace(with_radius):
    rows, _ = blobs([A], 999, spread=0.1)
    micro = with_radius(epsilon=1.0).partial_fit([*rows, (500, 500)]).micro_clusters_
    assert np.abs(micro.centers[micro.weights.argmax()]).max() < 0.03
    assert micro.radii.max() < 0.16


def test_a_new_cluster_owes_nothing_to_a_faded_one(estimator):
    model = estimator()
    feed(model, blobs([A, B], 3000)[0])
    first, second = model.predict([A, B])
    feed(model, blobs([A], 40_000)[0])
    feed(model, blobs([A, (-30, 0)], 5000)[0])
    still, new = model.predict([A, (-30, 0)])
    assert still == first
    assert new not in (-1, first, second)


def test_a_long_thin_arc_is_one_cluster(estimator):
    random = np.random.default_rng(0)
    angles = random.uniform(0, np.pi, 4000)
    rows = np.column_stack([np.cos(angles), np.sin(angles)]) + random.normal(0, 0.005, (4000, 2))
    # ACSC's clusters are round, so its radius must span the arc. The others chain small ones, which
    # lie up to 2 * sqrt(3) radii apart along a line.
    settings = {
        "ACSC": {"epsilon": 2.0},
        "CNDenStream": {"epsilon": 0.03, "max_link_length": 4, "mutual_neighbors": 4},
        "DenStream": {"epsilon": 0.03, "offline_multiplier": 4, "mu": 4, "beta": 0.5},
        "CluStream": {"offline": "dbscan"},
        "ClusTree": {"offline": "dbscan", "dbscan_epsilon": 0.15},
    }
    labels = estimator(**settings.get(estimator.__name__, {})).partial_fit(rows).labels_[-1000:]
    assert np.unique(labels[labels >= 0], return_counts=True)[1].max() > 950


def test_old_rows_fade(estimator):
    rows = np.repeat([0.5, 0.6], 5000)[:, None]
    settings = {"epsilon": 0.2} if "epsilon" in estimator().get_params() else {}
    model = estimator(**settings).partial_fit(rows)
    assert max(model.clusters_.values(), key=lambda cluster: cluster.weight).center[0] == pytest.approx(
        0.6, abs=0.005
    )


def test_ids_last_and_are_not_reused(estimator):
    model = estimator()
    feed(model, blobs([A, B], 4000)[0])
    before = model.predict([A, B]).tolist()
    rows, truth = blobs([C, B, A], 4000)
    by_cluster = np.concatenate(
        [start + np.argsort(truth[start : start + 200]) for start in range(0, 4000, 200)]
    )
    _, events = feed(model, rows[by_cluster])
    *after, new = model.predict([A, B, C]).tolist()
    assert after == before
    assert new > max(before)
    assert [(event.kind, event.cluster) for event in events] == [("birth", new)]
    assert 4000 <= events[0].row < 4200
    np.testing.assert_allclose(events[0].profile.center, C, atol=0.1)


def test_a_trickle_is_noise_and_then_a_birth(estimator):
    model = estimator(min_cluster_size=10)
    feed(model, blobs([A, B], 4000)[0])
    rows, _ = blobs([A, B], 1000, seed=1)
    rows[500] = C
    assert model.partial_fit(rows).labels_[500] == -1
    _, events = feed(model, blobs([A, B, C], 6000, shares=[0.47, 0.47, 0.06])[0])
    assert [(event.kind, event.cluster) for event in events] == [("birth", model.predict([C])[0])]


def test_a_distant_row_is_noise(estimator):
    near, far = estimator().partial_fit(blobs([A])[0]).predict([A, (100, 100)])
    assert near >= 0
    assert far == -1


@pytest.mark.parametrize("n_rows", [0, 1, 7, 2500])
def test_every_row_gets_a_label(estimator, n_rows):
    assert estimator().partial_fit(blobs(n_rows=n_rows)[0]).labels_.shape == (n_rows,)


def test_state_and_work_level_off_on_noise(estimator):
    model, random = estimator(), np.random.default_rng(0)
    sizes, distances = [], [0]
    for _ in range(3):
        feed(model, random.random((100_000, 3)))
        sizes.append(len(state_of(model)))
        distances.append(model.n_distances_)
    work = np.diff(distances)
    assert sizes[2] < 1.1 * sizes[1] + 100_000
    assert work[2] < 1.5 * work[:2].max()


def test_predict_takes_bounded_memory(with_radius):
    grid = np.repeat(np.mgrid[:100, :100].reshape(2, -1).T, 3, axis=0).astype(float)
    roomy = (
        {"max_micro_clusters": 20_000, "half_life": 1e15, "mu": 2}
        if "half_life" in with_radius().get_params()
        else {}
    )
    model = with_radius(epsilon=0.1, window_size=30_000, min_cluster_size=2, **roomy).partial_fit(grid)
    assert len(model.micro_clusters_) == 10_000
    rows = np.tile(grid, (7, 1))
    model.predict(rows[:1])
    tracemalloc.start()
    labels = model.predict(rows)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2 * rows.nbytes
    assert labels.min() >= 0


@pytest.mark.parametrize(
    ("bad", "words"), [(np.nan, "missing"), (np.inf, "infinite"), (-1e200, "larger than")]
)
def test_a_bad_cell_is_named_and_changes_nothing(estimator, bad, words):
    frame = pd.DataFrame(blobs(n_rows=1500)[0], columns=["x", "y"])
    model = estimator().partial_fit(frame)
    before = saved_bytes(model)
    frame.loc[1400, "y"] = bad
    for call in (model.partial_fit, model.fit, model.predict):
        with pytest.raises(RowError, match=f"Row 1400, column 'y': .*{words}"):
            call(frame)
    assert saved_bytes(model) == before


@pytest.mark.parametrize(
    ("extra", "message"),
    [
        ({"timestamps": [1, np.nan]}, "Row 1: its timestamp"),
        ({"timestamps": np.array(["2030-01-01", "NaT"], "M8[s]")}, "Row 1: its timestamp"),
        ({"timestamps": [1]}, "one value for each of the 2 rows"),
        ({"timestamps": ["noon", "one"]}, "numbers or dates"),
        ({}, "began with timestamps"),
        ({"timestamps": 5, "sample_weight": [1, -1]}, "Row 1: sample_weight"),
    ],
)
def test_bad_times_and_weights_change_nothing(estimator, extra, message):
    model = estimator().partial_fit([A, B], timestamps=[0, 1])
    before = saved_bytes(model)
    with pytest.raises(InputError, match=message):
        model.partial_fit([A, B], **extra)
    assert saved_bytes(model) == before


@pytest.mark.parametrize("order", ["mixed", "sorted"])
def test_three_repeated_points_are_three_clusters(estimator, order):
    truth = np.tile([0, 1, 2], 500) if order == "mixed" else np.repeat([0, 1, 2], 500)
    assert agreement(estimator().fit_predict(np.array([A, B, C])[truth]), truth) == 1


def test_columns_are_matched_by_name(estimator):
    frame = pd.DataFrame(blobs()[0], columns=["x", "y"])
    model, swapped = (estimator().partial_fit(frame[:100]) for _ in range(2))
    assert state_of(model.partial_fit(frame)) == state_of(swapped.partial_fit(frame[["y", "x"]]))
    for changed, message in [
        (frame[["x"]], "missing: 'y'"),
        (frame.assign(z=1), "new: 'z'"),
        (frame.assign(y="text"), "Column 'y' holds String"),
        (frame[["x", "x"]], "'x' is used more than once"),
        (np.ones((2, 3)), "X has 3 features"),
    ]:
        with pytest.raises(InputError, match=message):
            swapped.partial_fit(changed)
    assert state_of(swapped) == state_of(model)


def read_only(rows):
    rows = rows.copy()
    rows.flags.writeable = False
    return rows


@pytest.mark.parametrize("n_features", [1, 2])
@pytest.mark.parametrize(
    "convert",
    [
        np.asfortranarray,
        read_only,
        np.ndarray.tolist,
        lambda rows: rows.astype(np.int32),
        lambda rows: rows.astype(">f4"),
        lambda rows: np.repeat(rows, 2, axis=0)[::2],
        pd.DataFrame,
        lambda rows: pd.DataFrame(rows).add_prefix("x").convert_dtypes(),
        pl.DataFrame,
        lambda rows: pa.table(list(rows.T), names=["x", "y"][: rows.shape[1]]),
        lambda rows: pa.record_batch(list(rows.T), names=["x", "y"][: rows.shape[1]]),
    ],
)
def test_ordinary_containers_give_the_same_labels(estimator, convert, n_features):
    rows = np.ascontiguousarray((blobs(n_rows=600)[0] * 100).round()[:, :n_features])
    np.testing.assert_array_equal(estimator().fit_predict(convert(rows)), estimator().fit_predict(rows))


def test_a_ten_year_gap_fades_everything_without_overflow(estimator):
    model = estimator()
    feed(model, blobs([A, B], 4000)[0], times=np.arange(4000.0))
    old = set(model.clusters_)
    _, events = feed(model, blobs([C, (20, 20)], 4000)[0], times=3.2e8 + np.arange(4000.0))
    assert {event.cluster for event in events if event.kind == "death"} == old
    micro = model.micro_clusters_
    assert np.isfinite([*micro.weights, *micro.radii]).all()
    assert micro.weights[micro.centers[:, 1] < 5].sum() == 0
    assert len(model.clusters_) == 2


@pytest.mark.parametrize(("epsilon", "words"), [(1e-5, "too small"), (1e4, "too large")])
def test_a_bad_radius_gets_a_warning_with_one_that_works(with_radius, epsilon, words):
    rows, truth = blobs()
    with pytest.warns(DriftnestWarning, match=words) as caught:
        with_radius(epsilon=epsilon).partial_fit(rows)
    suggested = float(str(caught[0].message).split("Try epsilon=")[1].split(",")[0])
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert agreement(with_radius(epsilon=suggested).fit_predict(rows), truth) > 0.95


def test_distances_too_small_to_measure_get_a_warning(estimator):
    rows, truth = blobs()
    with pytest.warns(DriftnestWarning, match="Set scale='range'"):
        estimator().fit(rows * 1e-25)
    assert agreement(estimator(scale="range").fit_predict(rows * 1e-25), truth) > 0.95


@pytest.mark.parametrize("scale", ["range", "standard"])
def test_ids_survive_while_the_scale_is_learned(estimator, scale):
    model = estimator(scale=scale)
    feed(model, np.column_stack([blobs([A, (10, 10)], 4000)[0], np.zeros(4000)]))
    old = [(0, 0, 0), (10, 10, 0)]
    before = model.predict(old).tolist()
    rows, truth = blobs([*old, (20, 5, 7000)], 8000)
    rows[truth < 2, 2] = 0
    labels, _ = feed(model, rows)
    assert model.predict(old).tolist() == before
    assert agreement(labels[-2000:], truth[-2000:]) > 0.95


@pytest.mark.parametrize("scale", ["range", "standard", "robust"])
def test_one_spike_does_not_flatten_a_feature(estimator, scale):
    rows, truth = blobs([A, B, C, (10, 10)], 6000)
    rows[2500, 0] = 1e12
    labels, events = feed(estimator(scale=scale), rows)
    assert agreement(labels[1000:], truth[1000:]) > 0.95
    assert max(event.row for event in events) < 2500
