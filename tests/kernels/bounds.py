"""Part of the pass that .ci/run makes with NUMBA_BOUNDSCHECK=1. Without that setting, it fails."""

import numpy as np
import pytest

from driftnest import AutoStream, FleetClusterer, KeyedClusterer, TopicStream, datasets
from driftnest.kernels import lanes
from driftnest.kernels.jit import inline, kernel, routine
from tests.support import subjects, vibrations


@routine
def read_in_a_routine(values, index):
    return values[index]


@inline
def read_inline(values, index):
    return values[index]


@kernel
def read(values, index):
    return values[index]


@kernel
def call_a_routine(values, index):
    return read_in_a_routine(values, index)


@kernel
def call_inline(values, index):
    return read_inline(values, index)


@kernel
def load_lanes(values, last):
    return lanes.total(lanes.load(values, last + 1 - lanes.WIDTH))


@kernel
def store_lanes(values, last):
    lanes.store(values, last + 1 - lanes.WIDTH, lanes.counting())


@pytest.mark.parametrize("function", [read, call_a_routine, call_inline, load_lanes, store_lanes])
def test_an_index_out_of_range_raises(function):
    values = np.zeros(200, np.float32)[100:132]  # The margins make an unchecked access harmless.
    function(values, 31)
    for index in (32, -33):
        with pytest.raises(IndexError):
            function(values, index)


@pytest.mark.filterwarnings("ignore::driftnest.DriftnestWarning")
@pytest.mark.parametrize("n_features", [1, 2, 16, 17, 70])
@pytest.mark.parametrize("noise", [0.0, 0.6])
def test_odd_widths_and_floods_of_noise_stay_in_range(estimator, n_features, noise):
    rows = datasets.drifting_rbf(6001, n_features=n_features, change_every=700, noise=noise).arrays()[0]
    model = estimator()
    for part in np.split(rows, [1, 2, 17, 1001]):
        assert len(model.predict_and_learn(part)[0]) == len(part)
    assert len(model.flush().predict(rows[:33])) == 33
    keyed = KeyedClusterer(estimator()).partial_fit(rows[:200], np.arange(200) ** 2 // 4000)
    assert len(keyed.labels_) == 200


@pytest.mark.parametrize("n_features", [1, 17])
def test_regimes_and_alerts_stay_in_range(n_features):
    rows = datasets.machine(6001, n_features=n_features, stay=400, tails=0.5, step=0.1).arrays()[0]
    model = AutoStream(scale="auto", alerts=True)
    assert [alert for part in np.split(rows, [1, 2, 1001]) for alert in model.partial_fit(part).alerts_]


@pytest.mark.parametrize("n_features", [1, 17])
@pytest.mark.parametrize("rhythm", ["auto", 4])
def test_rhythms_stay_in_range(n_features, rhythm):
    rows = np.tile(vibrations([0, 1, 2]), 9)[:, :n_features]
    model = AutoStream(scale="auto", alerts=True, rhythm=rhythm)
    for part in np.split(rows, [1, 2, 17, 1001]):
        model.partial_fit(part)
    assert model.rhythm_
    assert len(model.flush().predict(rows[:33])) == 33


@pytest.mark.parametrize("n_features", [1, 17])
def test_a_fleets_excursions_stay_in_range(n_features):
    rows = np.random.default_rng(0).normal(50, 1, (4000, n_features))
    rows[1501:2500:4, 0] += np.linspace(15, 60, 250)
    fleet = FleetClusterer(AutoStream(alerts=True)).partial_fit(rows, np.arange(len(rows)) % 4)
    assert [(alert.key, alert.cause) for alert in fleet.alerts_[:1]] == [("1", "state")]


@pytest.mark.filterwarnings("ignore::driftnest.DriftnestWarning")
@pytest.mark.parametrize("window_size", [1, 17, 500])
def test_topics_stay_in_range(window_size):
    texts = ["", "alone", *subjects(np.random.default_rng(0).integers(9, size=600))]
    model = TopicStream(window_size=window_size, max_topics=5).fit(texts)
    assert model.predict(["", "unseen words"]).tolist() == [-1, -1]
