"""What every estimator promises."""

import copy
import io
import pickle
import warnings

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.base import is_clusterer
from sklearn.exceptions import NotFittedError
from sklearn.utils.estimator_checks import _yield_clustering_checks, check_estimator

import driftnest
from tests.support import A, B, C, agreement, blobs, check_event_grammar, feed, saved_bytes, state_of


def test_scikit_learn_checks_pass(estimator):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        results = check_estimator(estimator(), on_fail=None)
        for check in _yield_clustering_checks(estimator()):  # It runs these only for its own subclasses.
            check(estimator.__name__, estimator())
    assert is_clusterer(estimator())
    assert len(results) > 40
    assert [
        (result["check_name"], result["exception"]) for result in results if result["status"] == "failed"
    ] == []


@given(cuts=st.lists(st.integers(0, 700), max_size=12), seed=st.integers(0, 5), timed=st.booleans())
def test_cutting_changes_nothing(member, cuts, seed, timed):
    rows = member.restless(700, seed)
    times = np.random.default_rng(seed).normal(1, 2, 700).cumsum() if timed else None
    whole, pieces = (member.new(window_size=100, scale="range") for _ in range(2))
    labels, scores = whole.predict_and_learn(rows, timestamps=times)
    answers, events = [], []
    for part in np.split(np.arange(700), sorted(cuts)):
        answers.append(pieces.predict_and_learn(rows[part], timestamps=times[part] if timed else None))
        events += pieces.events_
    assert state_of(pieces) == state_of(whole)
    assert events == whole.events_
    np.testing.assert_array_equal(np.hstack(answers), [labels, scores])


def test_single_rows_give_the_state_of_one_call(member):
    rows = member.restless(450)
    whole, single = member.new(window_size=100).partial_fit(rows), member.new(window_size=100)
    _, events = feed(single, rows, size=1)
    assert state_of(single) == state_of(whole)
    assert events == whole.events_


def test_labels_are_settled_for_closed_windows_and_immediate_for_the_rest(member):
    rows = member.restless(2500)
    labels = member.new(window_size=1000).partial_fit(rows).labels_
    immediate, _ = member.new(window_size=1000).predict_and_learn(rows)
    settled, _ = feed(member.new(window_size=1000), rows[:2000])
    np.testing.assert_array_equal(labels, [*settled, *immediate[2000:]])
    assert immediate[0] == -1 or isinstance(rows[0], str)  # One line makes a template.


def test_an_immediate_label_is_the_prediction_just_before_the_row(member):
    rows = member.restless(1200)
    model = member.new(window_size=200).partial_fit(rows[:900])
    for row in np.split(rows[900:], 300):
        expected = model.predict(row)[0], model.outlier_score(row)[0]
        found = tuple(np.ravel(model.predict_and_learn(row)))
        assert found == expected or (getattr(model, "encoder", "") == "log" and expected[0] in (-1, found[0]))


def test_early_rows_get_useful_labels(estimator):
    rows, truth = blobs(n_rows=500)
    assert agreement(estimator(window_size=1000).partial_fit(rows).labels_[256:], truth[256:]) > 0.8


def test_flush_settles_the_open_rows_and_keeps_the_clusters(estimator):
    rows, truth = blobs(n_rows=3007)
    model = estimator(window_size=1000).partial_fit(rows)
    ids = set(model.clusters_)
    assert model.n_open_rows_ == 7
    assert agreement(model.flush().labels_, truth[-7:]) == 1
    assert (model.n_open_rows_, set(model.clusters_), model.events_) == (0, ids, [])
    assert len(model.flush().labels_) == 0


def test_fit_starts_afresh_and_numbers_everything_together(member):
    rows = member.restless(12_300)
    model = member.new().partial_fit(rows[::-1] * (1 if rows.dtype == object else 5)).fit(rows)
    found = np.unique(model.labels_[model.labels_ >= 0])
    np.testing.assert_array_equal(found, np.arange(len(found)))
    np.testing.assert_array_equal(model.labels_, member.new().fit_predict(rows))
    assert check_event_grammar(model.events_) >= {
        key for key, cluster in model.clusters_.items() if cluster.confirmed
    }
    assert np.mean(model.predict(rows[-200:]) == model.labels_[-200:]) > 0.85
    known = model.predict(rows[-200:])
    assert np.mean(model.partial_fit(rows[-200:]).labels_ == known) > 0.85


@pytest.mark.parametrize("seed", range(3))
def test_events_tell_a_consistent_story(member, seed):
    model = member.new(window_size=100)
    _, events = feed(model, member.restless(12_000, seed), size=100)
    check_event_grammar(events)
    assert len(events) > 4
    assert all(0 <= event.row < 12_000 and event.time == event.row for event in events)


def test_clusters_are_described_in_the_users_units(estimator):
    rows, _ = blobs([A, B, C], 6000)
    rows = rows * [1000, 0.001] + [5, 7]
    model = estimator(scale="range").partial_fit(rows)
    cluster = model.clusters_[model.predict([[10_005, 7]])[0]]
    np.testing.assert_allclose(cluster.center, [10_005, 7], rtol=0.01)
    np.testing.assert_allclose(cluster.spread, [300, 0.0003], rtol=0.2)
    np.testing.assert_array_equal(cluster.exemplars, rows[list(cluster.exemplar_rows)])
    assert set(model.predict(cluster.exemplars)) == {cluster.id}
    assert cluster.contrasts[0].feature == 0
    assert cluster.age > 5500
    np.testing.assert_array_equal(model.cluster_centers_, [each.center for each in model.clusters_.values()])
    micro = model.micro_clusters_
    assert micro.weights[micro.cluster_ids == cluster.id].sum() == pytest.approx(cluster.weight)
    assert micro.radii.max() < 1


def test_velocity_follows_a_moving_cluster(estimator):
    rows, truth = blobs([A, (0, 50)], 12_000)
    rows[truth == 0, 0] += np.flatnonzero(truth == 0) * 2e-4
    model = estimator().partial_fit(rows)
    moving, still = (model.clusters_[label] for label in model.predict([[2.2, 0], [0, 50]]))
    assert moving.velocity[0] == pytest.approx(2e-4, rel=0.5)
    assert abs(still.velocity[0]) < 1e-4


def test_outlier_scores_grow_with_distance(estimator):
    model = estimator().partial_fit(blobs()[0])
    scores = model.outlier_score([A, (-3, -3), (-30, -30), (1e60, 0)])
    assert 0 <= scores[0] < 0.5 < scores[2] <= scores[3] <= 1
    assert scores[0] < scores[1] < scores[2]


def test_weights_count_as_rows(estimator):
    rows, truth = blobs([A, B, C], 4000)
    model = estimator().partial_fit(rows, sample_weight=np.array([1.0, 3.0, 0.0])[truth])
    light, heavy, absent = model.predict([A, B, C])
    assert model.clusters_[heavy].weight / model.clusters_[light].weight == pytest.approx(3, rel=0.25)
    assert absent == -1


def test_a_silent_source_yields_deaths(estimator):
    rows, _ = blobs(n_rows=5000)
    start, second = np.datetime64("2030-01-01T00:00:00"), np.timedelta64(1, "s")
    model = estimator().partial_fit(rows, timestamps=start + np.arange(5000) * second)
    ids = set(model.clusters_)
    assert model.advance(start + 5010 * second).events_ == []
    model.advance(start + 10**6 * second)
    assert {(event.kind, event.cluster, event.row) for event in model.events_} == {
        ("death", key, 5000) for key in ids
    }
    assert model.clusters_ == {}
    assert model.predict([A])[0] in ids  # It is remembered.
    model.partial_fit(rows, timestamps=start + (10**6 + np.arange(5000)) * second)
    assert {(event.kind, event.cluster) for event in model.events_} == {("return", key) for key in ids}


def test_cosine_ignores_length(estimator):
    rows, truth = blobs([(5, 0, 0), (0, 5, 0), (0, 0, 5)])
    model = estimator(metric="cosine").partial_fit(rows * np.geomspace(1e-3, 1e3, 3000)[:, None])
    assert agreement(model.labels_, truth) > 0.95
    np.testing.assert_allclose(np.linalg.norm(model.cluster_centers_, axis=1), 1)


def test_haversine_crosses_the_date_line(estimator):
    rows, truth = blobs([(-17, 180), (-16.9, 179.9), (-17.1, 179.8)], spread=0.003)
    rows[:, 1] = (rows[:, 1] + 180) % 360 - 180
    model = estimator(metric="haversine").partial_fit(rows)
    assert agreement(model.labels_, truth) > 0.95
    cluster = model.clusters_[model.predict([[-17, -180]])[0]]
    np.testing.assert_allclose(np.abs(cluster.center), [17, 180], atol=0.002)
    np.testing.assert_allclose(cluster.spread, 0.003, rtol=0.25)
    with pytest.raises(driftnest.RowError, match="Row 1, column 0: 179 is not a latitude"):
        model.partial_fit([[0, 0], [179, -17]])


@pytest.mark.parametrize("stop", [1, 300, 2500])
@pytest.mark.parametrize("route", ["file", "pickle", "deepcopy"])
def test_a_copy_continues_bit_for_bit(member, route, stop, tmp_path):
    rows = member.restless(6000)
    model = member.new(scale="standard", random_state=None).partial_fit(rows[:stop])
    model.save(tmp_path / "model.dn")
    other = {
        "file": lambda: driftnest.load(tmp_path / "model.dn"),
        "pickle": lambda: pickle.loads(pickle.dumps(model)),
        "deepcopy": lambda: copy.deepcopy(model),
    }[route]()
    np.testing.assert_array_equal(other.labels_, model.labels_)
    np.testing.assert_array_equal(
        other.partial_fit(rows[stop:]).labels_, model.partial_fit(rows[stop:]).labels_
    )
    assert other.events_ == model.events_
    assert state_of(other) == state_of(model)


def test_an_unfitted_model_says_so(member):
    with pytest.raises(NotFittedError, match="has seen no rows"):
        member.new().outlier_score([[1.0]])
    assert not hasattr(member.new(), "labels_")


def test_parameters_cannot_change_unnoticed(estimator):
    model = estimator().partial_fit(blobs()[0]).set_params(scale="range")
    with pytest.raises(driftnest.InputError, match="scale changed from None to 'range'"):
        model.partial_fit([A])
    assert len(model.set_params(scale=None).partial_fit([A]).labels_) == 1


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"window_size": 0}, "window_size must be an integer from 1"),
        ({"window_size": True}, "window_size must be"),
        ({"min_cluster_size": float("nan")}, "min_cluster_size must be"),
        ({"scale": "minmax"}, "scale must be None, 'range'"),
        ({"scale": ([0, 0, 0], [1, 1, 1])}, "scale has 3 entries, but X has 2"),
        ({"scale": (1, 0)}, "each low below its high"),
        ({"scale": "range", "metric": "cosine"}, "scale must be None with metric='cosine'"),
        ({"feature_weights": [1]}, "feature_weights has 1 entries"),
        ({"unscaled_features": [2]}, "names position 2"),
    ],
)
def test_bad_parameters_are_named(estimator, parameters, message):
    model = estimator(**parameters)
    with pytest.raises(driftnest.InputError, match=message):
        model.partial_fit([A, B])
    assert not hasattr(model, "labels_")


_WEIGHTS = st.sampled_from([0, 5e-324, 1e-310, 1e-300, 1e-200, 1e-160, 1e-100, 1e-30, 1e-9, 1, 1e9, 1e30])


@pytest.mark.filterwarnings("ignore::driftnest.DriftnestWarning")
@given(st.lists(st.tuples(_WEIGHTS, _WEIGHTS, st.integers(1, 120)), min_size=1, max_size=6), st.booleans())
@settings(max_examples=200)
@pytest.mark.slow
def test_any_weights_leave_a_sound_model(estimator, stretches, is_timed):
    weights = np.concatenate([np.resize([one, other, other], n_rows) for one, other, n_rows in stretches])
    rows, times = blobs(n_rows=len(weights))[0], np.arange(len(weights)) ** 2.0 if is_timed else None
    model = estimator(window_size=40)
    labels, scores = model.predict_and_learn(rows, timestamps=times, sample_weight=weights)
    assert labels.min() >= -1
    assert ((scores >= 0) & (scores <= 1)).all()
    model = driftnest.load(io.BytesIO(saved_bytes(model.flush())))
    assert np.isfinite(model.cluster_centers_).all()
