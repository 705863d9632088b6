import numpy as np
import pytest
from river import compose, feature_extraction, preprocessing

from driftnest import AutoStream, DriftnestWarning, InputError
from driftnest.integrations.river import RiverClusterer
from tests.support import agreement, blobs, subjects


def test_it_works_in_a_river_pipeline(estimator):
    rows, truth = blobs(n_rows=2500)
    pipeline = compose.Select("x", "y") | preprocessing.StandardScaler() | RiverClusterer(estimator())
    labels = []
    for x, y in rows.tolist():
        labels.append(pipeline.predict_one({"x": x, "y": 1000 * y, "note": "text"}))
        pipeline.learn_one({"y": 1000 * y, "x": x, "note": "text"})
    assert labels[0] == -1
    assert agreement(labels[1000:], truth[1000:]) > 0.95
    assert pipeline.clone().predict_one({"x": 0, "y": 0}) == -1


def test_rows_one_by_one_get_the_estimators_immediate_labels(estimator):
    rows, _ = blobs(n_rows=700)
    clusterer, labels = RiverClusterer(estimator(window_size=200)), []
    for row in rows.tolist():
        labels.append(clusterer.predict_one(dict(enumerate(row))))
        clusterer.learn_one(dict(enumerate(row)))
    np.testing.assert_array_equal(labels, estimator(window_size=200).predict_and_learn(rows)[0])


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"x": 1, "y": float("nan")}, "'y' must be"),
        ({"x": "a", "y": 1}, "'x' must"),
    ],
)
def test_a_bad_row_is_named(estimator, row, message):
    clusterer = RiverClusterer(estimator())
    clusterer.learn_one({"x": 0, "y": 0})
    with pytest.raises(InputError, match=message):
        clusterer.learn_one(row)
    assert clusterer.model.n_rows_seen_ == 1


def test_clone_takes_nested_parameters():
    clusterer = RiverClusterer(**next(RiverClusterer._unit_test_params()))
    for nested in {"window_size": 50}, (type(clusterer.model), {"window_size": 50}):
        assert clusterer.clone({"model": nested}).model.window_size == 50
    assert clusterer.model.window_size == 1000


@pytest.mark.parametrize(
    "step", [preprocessing.OneHotEncoder(drop_zeros=True), feature_extraction.TFIDF(on="text")]
)
def test_keys_may_vary_from_row_to_row(step):
    truth = np.append(
        np.random.default_rng(0).integers(3, size=300), np.random.default_rng(1).integers(4, size=900)
    )
    is_text = isinstance(step, feature_extraction.TFIDF)
    texts = [" ".join(text.split()[:5]) for text in subjects(truth)] if is_text else list(map(str, truth))
    pipeline = step | RiverClusterer(AutoStream(window_size=200))
    for text in texts:
        pipeline.learn_one({"text": text})
    assert agreement([pipeline.predict_one({"text": text}) for text in texts[-300:]], truth[-300:]) > 0.9
    assert pipeline["RiverClusterer"].model.n_rows_seen_ == len(texts)


def test_a_late_feature_that_has_no_room_is_named():
    clusterer = RiverClusterer(AutoStream(window_size=50))
    for row in blobs(n_rows=60)[0].tolist():
        clusterer.learn_one(dict(enumerate(row)))
    with pytest.warns(DriftnestWarning, match="late feature 'z'"):
        clusterer.learn_one({0: 1.0, "z": 1.0})
    assert clusterer.model.n_rows_seen_ == 61
