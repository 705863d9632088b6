"""The view by order: its steps against plain versions, and what it finds in a machine's readings."""

import io

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import lfilter
from sklearn.datasets import load_iris, load_wine

import driftnest
from driftnest import AutoStream, datasets
from driftnest.algorithms.autostream.landscape import Landscape
from driftnest.algorithms.autostream.regimes import memory
from driftnest.algorithms.autostream.regimes.channels import Channels
from driftnest.algorithms.autostream.regimes.rules import RegimeRules
from driftnest.tracking.ids import IdAllocator
from tests.autostream import reference
from tests.support import agreement, blobs, check_event_grammar, saved_bytes, state_of, vibrations


def fitted(rows, **settings):
    return AutoStream(scale="auto", **settings).fit(rows)


@given(n_features=st.integers(1, 20), seed=st.integers(0, 999))
def test_the_filter_matches_the_plain_version(n_features, seed):
    rows, truth = datasets.machine(900, n_features=n_features, stay=150, memory=0.5, seed=seed).arrays()
    rules, first, rest = RegimeRules(), rows[:320], np.ascontiguousarray(rows[320:])
    channels = Channels.start(first, np.ones(n_features))
    channels = channels.after(first, np.zeros(n_features), np.ones(n_features), rules)
    regimes = memory.Regimes.of(first, n_features, np.ones(320), np.minimum(truth[:320], 1), channels, rules)
    regimes.entries["label"] = np.arange(len(regimes.entries))
    plain = reference.PlainFilter(regimes.entries, regimes.moments, channels.floors, rules)
    expected = plain.follow(channels.read(rest))
    labels, rest = np.empty(len(expected), np.int64), rest[: len(expected)]
    births = regimes.learn(rest, np.ones(len(rest)), labels, np.empty(len(rest)), IdAllocator(99), 5)
    assert labels.tolist() == expected
    assert [birth.last_row for birth in births] == [len(rest) - 1] * plain.has_departed
    np.testing.assert_allclose(regimes.moments[: len(plain.rows)], plain.moments, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("stream", ["one source", "three sources"])
def test_a_new_state_has_its_id_within_forty_rows_and_keeps_it(stream):
    rows = blobs([(0, 0)] if stream == "one source" else [(0, 0), (10, 0), (0, 10)], 9000)[0]
    for start in 2300, 8200:
        rows[start : start + 100] = blobs([(25, -20)], 100, seed=start)[0]
    model = AutoStream().partial_fit(rows[:2300])
    known, labels = set(model.catalog_), model.partial_fit(rows[2300:2400]).labels_
    [new] = set(labels[40:])
    assert new not in {-1, *known}
    assert (model.catalog_[new].state, model.predict([(25, -20)])[0]) == ("active", new)
    model.annotate(new, name="fault").partial_fit(rows[2400:8200])
    assert model.catalog_[new].n_rows == pytest.approx(100, abs=2)
    assert set(model.partial_fit(rows[8200:8300]).labels_[10:]) == {new}


@pytest.mark.parametrize("n_features", [1, 3, 5])
@pytest.mark.parametrize("seed", range(4))
def test_the_early_rows_of_one_gaussian_get_one_id(n_features, seed):
    rows = np.random.default_rng(seed).normal(100, 1, (1500, n_features)).round(2)
    labels = AutoStream(scale="auto").predict_and_learn(rows)[0]
    assert (set(labels) - {-1}, np.mean(labels == 0) > 0.95) == ({0}, True)


def test_a_fault_that_a_young_regime_took_in_is_parted_from_it():
    rows, truth = datasets.machine(8000, stay=150, seed=3).arrays()
    assert agreement(fitted(rows).labels_, truth) > 0.95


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
def test_each_regime_has_one_id_for_good(traits, seed, request):
    if traits == {"tails": 0.7} and not seed:
        request.applymarker(
            pytest.mark.xfail(strict=True, reason="heavy tails found a fifth regime, which merges later")
        )
    rows, truth = datasets.machine(**traits, seed=seed).arrays()
    model = fitted(rows)
    assert agreement(model.labels_, truth) > 0.95
    assert model.labels_.max() == 3
    assert agreement(model.predict(rows), truth) > 0.9


@pytest.mark.parametrize(("memory", "n_features"), [(0.5, 2), (0.8, 1), (0.85, 5), (0.98, 3), (0.98, 30)])
def test_a_steady_process_is_one_cluster(memory, n_features):
    model = fitted(datasets.machine(50_000, n_regimes=1, memory=memory, n_features=n_features).arrays()[0])
    assert [event.kind for event in model.events_] == ["birth"]
    assert len(model.clusters_) == 1
    assert np.bincount(model.labels_ + 1).max() > 0.97 * 50_000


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
    assert len(model.stream_.engine.regimes.entries) == 3
    check_event_grammar(model.events_)


@pytest.mark.parametrize(("load", "least"), [(load_iris, 0.5), (load_wine, 0.8)])
def test_a_small_table_that_is_sorted_by_kind_has_its_kinds(load, least):
    rows, truth = load(return_X_y=True)
    assert agreement(fitted(rows).labels_, truth) > least


def test_two_levels_stay_apart_though_each_switch_takes_some_rows():
    truth = np.tile(np.repeat([0, 1] * 3, [110, 40, 25, 55, 35, 45]), 12)
    level = lfilter([0.45], [1, -0.55], 9.0 * truth)
    rows = np.random.default_rng(1).normal(level)[:, None]
    assert agreement(fitted(rows).labels_, truth) > 0.7


@pytest.mark.parametrize("step", [1, 0.2, 0.1, 0.05])
@pytest.mark.parametrize("seed", range(3))
def test_rounded_noise_is_one_cluster(step, seed):
    rows = (np.random.default_rng(seed).normal(50, 1, (14_000, 1)) / step).round() * step
    assert fitted(rows).labels_.max() == 0


@pytest.mark.parametrize("memory", [0.97, 0.99])
def test_a_reading_that_wanders_for_long_never_passes_for_a_rhythm(memory):
    rows = datasets.machine(500_000, n_regimes=1, memory=memory, n_features=3).arrays()[0]
    assert fitted(rows).rhythm_ is None


@pytest.mark.parametrize("n_steady", [1, 7, 19])
def test_one_reading_that_vibrates_is_found_among_steady_ones(n_steady):
    kinds = [0, 1, 0, 2, 1, 2]
    wave = vibrations(kinds)[:, :1]
    steady = np.random.default_rng(1).normal(size=(len(wave), n_steady))
    model = fitted(np.hstack([wave, steady]))
    assert list(model.oscillating_features_) == [0]
    assert agreement(model.labels_, np.repeat(kinds, 3000)) > 0.9


def test_a_step_in_a_steady_reading_is_not_moved_back_beside_a_rhythm():
    rows = vibrations([0, 0])
    rows[3500:, 1] += 5
    labels = fitted(rows).labels_
    assert (set(labels[3400:3500]), set(labels[3500:3600])) == ({0}, {1})


def test_settled_windows_skip_the_view_by_density_but_a_second_source_still_shows(monkeypatch):
    windows = []
    refresh_density = Landscape.refresh_density

    def noted(self, refresh, *rest):
        windows.append(refresh.window_number)
        return refresh_density(self, refresh, *rest)

    monkeypatch.setattr(Landscape, "refresh_density", noted)
    model = fitted(blobs([(0, 0)], 21_000, seed=1)[0])
    assert [window for window in windows if window > 3] == [8, 16]
    rows, truth = blobs([(0, 0), (10, 0)], 4000)
    assert agreement(model.partial_fit(rows).labels_[1000:], truth[1000:]) > 0.95
    assert model.view_ == "density"


def test_a_settled_window_by_density_is_one_search_and_a_new_source_ends_that():
    random = np.random.default_rng(0)
    centers = 30 * np.eye(8)
    model = AutoStream().partial_fit(random.normal(centers[random.integers(3, size=18_000)]))
    n_before = model.n_distances_
    model.partial_fit(random.normal(centers[random.integers(3, size=1000)]))
    assert model.n_distances_ - n_before == 1000 * len(model.micro_clusters_.weights)
    truth = random.choice(4, 1000, p=[0.32, 0.32, 0.32, 0.04])
    assert agreement(model.partial_fit(random.normal(centers[truth])).labels_, truth) > 0.99


def test_a_model_that_is_saved_as_a_change_brews_opens_again():
    rows = np.random.default_rng(0).normal(size=(1400, 2))
    rows[1200:, 0] += 4
    model = AutoStream(view="order").partial_fit(rows[:1200])
    for row in rows[1200:]:
        model.partial_fit(row[None])
        assert state_of(driftnest.load(io.BytesIO(saved_bytes(model)))) == state_of(model)


@pytest.mark.parametrize(("gap", "share"), [(6, 0.5), (6, 0.1), (10, 0.1), (10, 0.5)])
def test_a_source_that_joins_another_has_its_id_in_the_first_window(gap, share):
    random = np.random.default_rng(0)
    truth = np.append(np.zeros(5000, int), random.random(1000) < share)
    rows = random.normal(np.column_stack([gap * truth, 0 * truth]))
    assert agreement(AutoStream().fit(rows).labels_[5000:], truth[5000:]) > 0.8


def test_a_counter_that_goes_round_among_steady_readings_is_no_rhythm():
    rows = np.random.default_rng(0).normal(size=(5000, 8))
    rows[:, 0] = np.arange(5000) % 20
    assert fitted(rows, view="order").rhythm_ is None
