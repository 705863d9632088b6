"""Alerts on generated faults: prompt, few, and the same however rows are cut."""

import io
import math

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import driftnest
from driftnest import ACSC, AutoStream, KeyedClusterer, datasets
from driftnest.pipeline.outputs.silence import Silence
from tests.support import blobs, saved_bytes


def steady(n_rows, memory=0.0, n_features=4, **traits):
    return datasets.machine(n_rows, n_regimes=1, memory=memory, n_features=n_features, **traits).arrays()[0]


def alerts_of(rows, model=None, size=10**9):
    model = AutoStream(alerts=True) if model is None else model
    return [
        alert
        for start in range(0, len(rows), size)
        for alert in model.partial_fit(rows[start : start + size]).alerts_
    ]


def of_states(alerts):
    """The first rows of a state may be told as a spike, since nothing yet says that they will last."""
    spikes = [alert for alert in alerts if alert.cause == "spike" and alert.kind == "new"]
    assert len(spikes) <= 2
    return [alert for alert in alerts if alert.cause == "state"]


def kinds(alerts):
    return [alert.kind for alert in alerts]


@pytest.mark.parametrize("stream", ["one source", "three sources", "between three sources"])
def test_forty_strange_rows_give_one_new_and_one_over(estimator, stream):
    rows = steady(6000, n_features=2) if stream == "one source" else blobs(n_rows=6000)[0]
    rows[3400:3440] = blobs([(5, 5) if "between" in stream else (25, -20)], 40)[0]
    model = estimator(
        alerts=True, **{"epsilon": 6 if stream == "one source" else 2} if estimator is ACSC else {}
    ).partial_fit(rows[:3400])
    assert model.alerts_ == []
    calls = [model.partial_fit(rows[row : row + 1]).alerts_ for row in range(3400, 4000)]
    if (
        estimator.__name__.endswith("DenStream") and "between" in stream
    ):  # Their labels call these rows noise.
        assert (calls[-1][0].cause, calls[-1][0].row, model.predict(rows[3420:3421])[0]) == (
            "shift",
            3400,
            -1,
        )
        return
    calls = list(map(of_states, calls))
    [(place, new)] = [
        (place, alert) for place, call in enumerate(calls) for alert in call if alert.kind == "new"
    ]
    # The papers' algorithms give a new cluster its id when the window closes.
    assert place < 40 if estimator is AutoStream else place == 599
    assert (new.raised_row, abs(new.row - 3400) <= 3) == (3400 + place, True)
    assert new.cluster == model.predict(rows[3400:3440])[20] >= 0
    np.testing.assert_array_equal(new.examples, rows[list(new.example_rows)])
    _, over = [alert for call in calls for alert in call] + of_states(model.partial_fit(rows[4000:]).alerts_)
    assert (over.kind, over.ends, abs(over.n_rows - 40) <= 8) == ("over", new.id, True)


@settings(max_examples=8)
@given(size=st.integers(1, 3000), seed=st.integers(0, 99))
def test_alerts_change_no_label_and_do_not_depend_on_cuts_or_restarts(size, seed):
    rows = datasets.machine(5000, stay=600, memory=0.5, tails=0.5 * (seed % 2), seed=seed).arrays()[0]
    whole = AutoStream(alerts=True, scale="auto").partial_fit(rows)
    np.testing.assert_array_equal(whole.labels_, AutoStream(scale="auto").partial_fit(rows).labels_)
    model = AutoStream(alerts=True, scale="auto")
    early = alerts_of(rows[:1900], model, size)
    assert (
        early + alerts_of(rows[1900:], driftnest.load(io.BytesIO(saved_bytes(model))), size) == whole.alerts_
    )
    assert len(whole.alerts_) >= 6
    assert (
        AutoStream(alerts=True, scale="auto").fit(rows[: whole.alerts_[0].raised_row + 1]).alerts_[0].id
        == whole.alerts_[0].id
    )


@pytest.mark.parametrize("memory", [0.0, 0.9, 0.99])
def test_a_still_stream_gives_none_in_a_million_rows(memory):
    """A reading that wanders slowly has not shown its range within its first rows."""
    n_young_rows = 2 / (1 - memory)
    assert [each for each in alerts_of(steady(1_000_000, memory, 3)) if each.row > n_young_rows] == []


@pytest.mark.parametrize("case", ["outliers", "drift", "rounded drift", "mixed", "rare blips"])
def test_what_is_no_state_gives_no_alert_of_one(case):
    rows = blobs(n_rows=60_000, shares=[0.9, 0.09, 0.01])[0] if case == "mixed" else steady(60_000, 0.5)
    if case == "outliers":
        rows[1500::700, 1] = -9999
    elif case == "rare blips":
        rows[:, 0] = np.arange(len(rows)) % 1500 > 1496
    elif "drift" in case:
        rows[:, 0] += np.linspace(0, 60, len(rows))
    alerts = alerts_of(np.round(rows / 4) if "rounded" in case else rows)
    causes = {"outliers": {"spike"}, "drift": {"shift"}, "rounded drift": {"shift", "state"}}
    assert {alert.cause for alert in alerts} == causes.get(case, set())
    assert len(alerts) <= 8


@pytest.mark.parametrize(
    ("fault", "memory"), [("step", 0.0), ("step", 0.9), ("ramp", 0.0), ("ramp", 0.9), ("spread", 0.0)]
)
def test_one_episode_is_one_alert(fault, memory):
    rows = steady(7000, memory)
    change = {
        "step": 7,
        "ramp": np.minimum(np.arange(800) / 15, 15),
        "spread": 4 * steady(800, memory, seed=1)[:, 0],
    }
    rows[4000:4800, 2] += change[fault]
    alerts = alerts_of(pd.DataFrame(rows, columns=["a", "b", "pressure", "d"]))
    assert kinds(alerts) == ["new", "over"]
    assert 4000 < alerts[0].raised_row < 4150
    assert ": pressure " in alerts[0].summary
    assert alerts[-1].raised_row > 4700


@pytest.mark.parametrize("memory", [0.0, 0.9])
def test_a_plain_step_seldom_pages_twice(memory):
    step = np.outer((np.arange(7000) - 4000) // 800 == 0, [0, 0, 7, 0])
    counts = [len(alerts_of(steady(7000, memory, seed=seed) + step)) for seed in range(12)]
    assert counts.count(2) >= 9


def test_a_flag_that_switches_between_known_states_is_no_spike():
    rows = np.column_stack([steady(4800), np.repeat([0, 1] * 3, [1500, 450, 900, 450, 900, 600])])
    later = [(each.kind, each.cause) for each in alerts_of(rows, AutoStream(scale="auto", alerts=True))][2:]
    assert later == [("back", "state"), ("over", "state"), ("back", "state")]


def test_one_step_of_a_small_count_is_no_spike_on_a_log_scale():
    counts = np.where(np.arange(4000) % 900 == 899, 1, 2)
    assert alerts_of(np.column_stack([steady(4000), np.log1p(counts)])) == []


def test_a_rare_attack_among_mixed_traffic():
    rows, random = blobs(n_rows=8000)[0], np.random.default_rng(0)
    attack = 4000 + np.flatnonzero(random.random(600) < 0.2)
    rows[attack] = random.normal((9, 9), 0.2, (len(attack), 2))
    model = AutoStream(alerts=True)
    new, over = alerts_of(rows, model)
    assert (new.kind, new.raised_row < 4200, over.cluster) == ("new", True, model.labels_[attack[-1]])
    assert set(new.example_rows) <= set(attack)


def test_known_faults_come_back_and_a_muted_one_is_silent():
    rows, regimes = datasets.machine(16_000, n_regimes=3, stay=1000, memory=0.5).arrays()
    model = AutoStream(alerts=True)
    assert kinds(alerts_of(rows[:6500], model))[:4] == ["new", "over"] * 2
    first, second = (
        np.bincount(model.labels_[regimes[:6500] == regime] + 1).argmax() - 1 for regime in (1, 2)
    )
    model.annotate(first, name="valve").annotate(second, muted=True)
    later = [alert for alert in alerts_of(rows[6500:], model) if alert.row > 6500]
    assert {(alert.kind, alert.cluster, alert.name) for alert in later} == {
        ("back", first, "valve"),
        ("over", first, "valve"),
    }


def test_the_end_of_a_flood_is_no_alert_and_a_lasting_change_becomes_usual():
    rows = steady(40_000)
    rows[2000:22_000, 0] += 10  # Ten times as long as all before it.
    rows[30_000:, 1] += 10
    for start in 15_000, 34_000, 37_000:
        rows[start : start + 300, 2] += 10
    begun = [alert.row for alert in alerts_of(rows) if alert.kind != "over"]
    assert begun == pytest.approx([2000, 15_000, 30_000, 34_000, 37_000], abs=10)


def test_each_key_has_its_own_alerts(estimator):
    rows, keys = steady(9000), np.array(["north", "south", "east"] * 3000)
    rows[6001:6601:3] += 9
    new, over = of_states(KeyedClusterer(estimator(alerts=True)).partial_fit(rows, keys).alerts_)
    assert (new.key, new.row, over.ends) == ("south", 2000, new.id)
    assert "at south" in new.summary


def silences(arrivals, end, seconds=None):
    """``arrivals`` maps a second to the keys that send in it."""
    silence, found = Silence(seconds, {}, 0.0), []
    for now in range(end):
        if now in arrivals:
            silence.arrive(arrivals[now], now, is_backlog=False)
        found += [(now, key) for key, _ in silence.newly_silent(now, "ab")]
    return found


def test_silence_is_learned_for_each_sender_and_an_outage_is_one_alert():
    both = {now: "ab" if now % 60 == 0 else "a" for now in range(0, 1200, 2)}
    assert silences(both, 1200) == []
    assert silences(both | dict.fromkeys(range(1200, 2000, 2), "a"), 2000) == [(1382, "b")]
    assert silences(both | {now + 5000: keys for now, keys in both.items()}, 6000) == [(1207, None)]
    assert silences({0: ""}, 100, seconds=30) == [(31, None)]
    assert silences(both, 9000, seconds=math.inf) == []


def test_a_flag_that_was_raised_only_in_a_flood_does_not_lie_out_after_it():
    rows = np.column_stack([steady(14_000), np.zeros(14_000)])
    rows[3000:6000, 0] += 30
    rows[4500:4600, 2] += 40
    rows[3000:5000:10, -1] = rows[6005, -1] = 1
    assert [
        (alert.kind, round(alert.row, -2)) for alert in of_states(alerts_of(rows)) if alert.kind != "over"
    ] == [
        ("new", 3000),
        ("new", 4500),
    ]


def test_each_alert_names_the_cluster_that_its_rows_are_in(estimator):
    shares = []
    for seed in range(3):
        rows = datasets.machine(12_000, memory=0.5, seed=seed).arrays()[0]
        model = estimator(alerts=True, scale="auto").fit(rows)
        overs = {alert.ends: alert for alert in model.alerts_ if alert.kind == "over"}
        shares += [
            np.mean(model.labels_[alert.row :][: overs[alert.id].n_rows] == alert.cluster)
            for alert in model.alerts_
            if alert.id in overs
        ]
    assert len(shares) >= 12
    assert np.median(shares) > 0.9


def test_a_fault_that_gets_worse_is_not_over():
    rows = steady(6000)
    rows[3000:4000, 1] += 12
    rows[3500:4000, 1] += 30
    alerts = alerts_of(rows)
    assert kinds(alerts) == ["new", "new", "over", "over"]
    assert {(each.row, each.cluster) for each in alerts[2:]} == {(3000, 1), (3500, 2)}
    assert alerts[2].raised_row > 4000


@pytest.mark.parametrize("first_fault", [(0, 240), (50, 290), (120, 360)])
def test_a_fault_among_the_first_rows_hides_no_later_one(first_fault):
    rows = steady(7000)
    for start, stop in first_fault, (2500, 2800), (5000, 5300):
        rows[start:stop, 0] += 30
    begun = [alert.row for alert in alerts_of(rows) if alert.kind != "over" and alert.row > 1000]
    assert begun == pytest.approx([2500, 5000], abs=3)


@pytest.mark.parametrize(("level", "step"), [(1013.2, 0.1), (230, 1), (3.25, 0.01)])
def test_a_flip_of_the_last_digit_is_no_episode(level, step):
    flips = (np.arange(20_000) // 1700 % 2) * step + level
    assert (
        alerts_of(
            np.column_stack([steady(20_000, n_features=1), flips]), AutoStream(alerts=True, scale="auto")
        )
        == []
    )


def test_what_the_other_readings_predict_stays_near_the_readings():
    random = np.random.default_rng(0)
    states = random.integers(5, size=300).repeat(5000)
    rows = random.normal(random.normal(0, 6, (5, 10))[states])
    monitor = AutoStream(scale="auto", alerts=True).partial_fit(rows).stream_.monitor
    means_and_spreads = monitor.state.profiles.moments
    assert 0 < np.abs(means_and_spreads).max() < np.abs(rows).max()


def test_modes_with_long_stays_become_routine_but_a_fault_in_one_still_pages():
    random = np.random.default_rng(0)
    states = np.tile(np.arange(5), 8).repeat(5000)
    rows = random.normal(random.normal(0, 6, (5, 10))[states])
    rows[186_000:186_100, 3] += 15
    pages = [each for each in alerts_of(rows) if each.kind != "over" and each.row > 155_000]
    assert [(each.row // 100, each.contrasts[0].feature) for each in pages] == [(1860, 3)]
