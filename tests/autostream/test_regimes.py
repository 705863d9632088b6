"""The view by order: its steps against plain versions, and what it finds in a machine's readings."""

import io
import itertools

import numpy as np
import pytest
from driftnest.algorithms.autostream.regimes.decoding import build_table, decode
from driftnest.algorithms.autostream.regimes.gauges import Floors
from driftnest.algorithms.autostream.regimes.stays import find_stays
from hypothesis import given
from hypothesis import strategies as st

import driftnest
from driftnest import AutoStream, datasets
from driftnest.algorithms.autostream.regimes import memory
from driftnest.algorithms.autostream.regimes.rules import RegimeRules
from tests.autostream import reference
from tests.support import agreement, blobs, check_event_grammar, saved_bytes, state_of


def fitted(rows, **settings):
    return AutoStream(scale="auto", **settings).fit(rows)


@given(n_rows=st.integers(1, 150), n_features=st.integers(1, 5), seed=st.integers(0, 999))
def test_stays_match_the_plain_version(n_rows, n_features, seed):
    rows = datasets.machine(n_rows, n_features=n_features, stay=30, memory=0.5, seed=seed).arrays()[0]
    floors, rules = Floors(*np.full((2, n_features), 0.1)), RegimeRules()
    starts, traits = find_stays(rows, floors, rules)
    assert starts.tolist() == reference.stay_starts(rows, floors, rules)
    expected = [reference.traits(rows[start:stop], rules) for start, stop in itertools.pairwise(starts)]
    np.testing.assert_allclose(traits, expected, atol=1e-9)


@given(st.integers(0, 999))
def test_no_path_is_likelier_than_the_decoded_one(seed):
    random, floors, rules = (
        np.random.default_rng(seed),
        Floors(*np.ones((2, 2))),
        RegimeRules(switch=1.5, oddness=1e9),
    )
    traits, rows = random.uniform(0, 6, (3, 4, 2)), random.uniform(-3, 9, (5, 2))
    model = rows, traits[:, 0], traits[:, 1], floors, rules
    best = min(reference.path_cost(path, *model) for path in itertools.product(range(3), repeat=5))
    assert reference.path_cost(decode(rows, build_table(traits, floors, rules), rules), *model) < best + 1e-4


@pytest.mark.parametrize(
    "traits",
    [
        {},
        {"memory": 0.98, "stay": 2000},
        {"memory": 0},
        {"step": 2.0},
        {"tails": 0.7},
        {"stay": 150},
        {"n_features": 40},
    ],
    ids=str,
)
@pytest.mark.parametrize("seed", range(2))
def test_each_regime_has_one_id_for_good(traits, seed):
    rows, truth = datasets.machine(**traits, seed=seed).arrays()
    model = fitted(rows)
    assert agreement(model.labels_, truth) > 0.95
    assert model.labels_.max() == 3
    assert agreement(model.predict(rows), truth) > 0.9


@pytest.mark.parametrize(("memory", "n_features"), [(0.5, 2), (0.8, 1), (0.85, 5), (0.98, 3), (0.98, 30)])
def test_a_steady_process_is_one_cluster(memory, n_features):
    model = fitted(datasets.machine(50_000, n_regimes=1, memory=memory, n_features=n_features).arrays()[0])
    # With a short memory density decides, and a window may split by chance. The next one mends it.
    assert len(model.events_) <= (1 if memory > 0.8 else 3)
    assert len(model.clusters_) == 1


def test_a_sensor_that_is_read_faster_than_it_measures_is_one_cluster():
    rows = np.repeat(np.random.default_rng(0).normal(size=(4000, 2)), 5, axis=0)
    assert np.bincount(fitted(rows).labels_ + 1).max() > 0.95 * len(rows)


def test_an_id_does_not_slide_along_a_ramp():
    rows, truth = datasets.machine(40_000, n_regimes=2, stay=4000, ramp=1000, shift=8).arrays()
    assert agreement(fitted(rows).labels_, truth) > 0.8


def test_a_reading_that_only_drifts_keeps_its_id():
    rows = np.random.default_rng(0).normal(size=(30_000, 2)) + np.arange(30_000)[:, None] / 200
    assert len(fitted(rows).events_) == 1


@pytest.mark.parametrize(("shift", "spread"), [(0, 6), (3, 1)])
def test_long_stays_with_no_valley_between_them_are_regimes(shift, spread):
    truth = np.repeat([0, 1] * 5, 1500)
    noise = np.random.default_rng(0).normal(size=(len(truth), 3))
    assert agreement(fitted(noise * spread ** truth[:, None] + shift * truth[:, None]).labels_, truth) > 0.9


def test_a_broken_relation_between_readings_is_a_regime():
    rows, truth = datasets.machine(n_regimes=2, n_features=2, shift=0).arrays()
    load, error = 10 * rows[:, 0], rows[:, 1] / 2 + 4 * truth * (np.arange(len(truth)) > 1000)
    found = fitted(np.column_stack([load, load + error])).labels_
    assert agreement(found[2000:], truth[2000:]) > 0.9


def test_pieces_between_which_one_stay_hops_are_one_regime():
    rows, truth = datasets.machine(n_regimes=3).arrays()
    rows[:, 1] += 20 * (np.arange(len(rows)) // 3 % 2)
    assert agreement(fitted(rows).labels_, truth) > 0.95


def test_mixed_sources_stay_apart_beside_a_smooth_reading():
    rows, truth = blobs(n_rows=10_000)
    ambient = datasets.machine(10_000, n_regimes=1, n_features=1, memory=0.99).arrays()[0]
    assert agreement(fitted(np.column_stack([rows, ambient])).labels_, truth) > 0.9


def test_a_low_weight_mutes_a_reading():
    rows, truth = datasets.machine(n_regimes=1, n_features=3).arrays()
    rows[:, 0] += 20 * (np.arange(len(truth)) // 1500 % 2)
    assert [fitted(rows, feature_weights=[weight, 1, 1]).labels_.max() for weight in (1, 0.01)] == [1, 0]


def test_a_glitch_is_noise_and_hides_no_regime():
    rows, truth = datasets.machine().arrays()
    rows[glitches := np.arange(50, len(rows), 300), 2] = -9999
    labels = fitted(rows).labels_
    assert (labels[glitches] == -1).all()
    assert agreement(labels, truth) > 0.95


def test_a_known_regime_gets_its_id_at_once():
    rows, truth = datasets.machine().arrays()
    assert agreement(AutoStream(scale="auto").predict_and_learn(rows)[0][6000:], truth[6000:]) > 0.95


@pytest.mark.parametrize("window_size", [100, 1000, 5000])
def test_cuts_and_restarts_change_nothing(window_size):
    rows, truth = datasets.machine(12_000, tails=0.7, step=0.5).arrays()
    whole, model = (AutoStream(scale="auto", window_size=window_size) for _ in range(2))
    expected, labels, events = whole.predict_and_learn(rows)[0], [], []
    for part in np.split(rows, [1, 300, 301, 2500, 7001, 7002]):
        labels.append(model.predict_and_learn(part)[0])
        events += model.events_
        model = driftnest.load(io.BytesIO(saved_bytes(model)))
    np.testing.assert_array_equal(np.concatenate(labels), expected)
    assert (events, state_of(model)) == (whole.events_, state_of(whole))
    check_event_grammar(events)
    assert agreement(fitted(rows, window_size=window_size).labels_, truth) > 0.8


def test_the_memory_of_regimes_is_bounded(monkeypatch):
    monkeypatch.setattr(memory, "MAX_REGIMES", 3)
    model = fitted(datasets.machine(n_regimes=6, n_features=12).arrays()[0])
    assert len(model._stream.engine.regimes.entries) == 3
    check_event_grammar(model.events_)
