import io
import json
from datetime import timedelta

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import driftnest
from driftnest import ACSC, InputError, KeyedClusterer, datasets
from tests.support import blobs, state_of

ROWS = datasets.drifting_rbf(6000, change_every=900, noise=0.03).arrays()[0]
KEYS = np.random.default_rng(0).choice(["a", "b", "c"], 6000, p=[0.6, 0.39, 0.01])


@given(epsilon=st.sampled_from(["auto", 0.1]), cut=st.integers(0, 6000), weighted=st.booleans())
def test_threads_change_nothing_in_acsc(epsilon, cut, weighted):
    weights = np.arange(6000) % 3 if weighted else np.ones(6000)
    one, two = (ACSC(epsilon, 100, scale="range", n_jobs=n_jobs) for n_jobs in (1, 2))
    for part in np.split(np.arange(6000), [cut]):
        for model in (one, two):
            model.partial_fit(ROWS[part], timestamps=part * 2.0, sample_weight=weights[part])
        assert (one.labels_.tolist(), one.events_) == (two.labels_.tolist(), two.events_)
        assert [each.epsilon for each in one.summaries_] == [each.epsilon for each in two.summaries_]
    assert state_of(one) == state_of(two)


def test_a_key_alone_gets_the_results_that_it_gets_among_others(estimator):
    together, labels, events = KeyedClusterer(estimator(window_size=200), n_jobs=2), [], []
    for part in np.array_split(np.arange(6000), 7):
        together.save(file := io.BytesIO())
        together = driftnest.load(file)
        together.n_jobs = 2
        labels += together.partial_fit(ROWS[part], KEYS[part]).labels_.tolist()
        events += together.events_
    for key in "abc":
        alone = KeyedClusterer(estimator(window_size=200)).partial_fit(ROWS[key == KEYS], KEYS[key == KEYS])
        assert alone.labels_.tolist() == np.array(labels)[key == KEYS].tolist()
        assert alone.events_ == [event for event in events if event.key == key]
    assert len({model.random_state for model in together.models_.values()}) == 3


@pytest.mark.parametrize("size", [50, 3000])
def test_an_idle_key_expires_however_rows_are_cut(size):
    rows, keys = blobs()[0], np.array(["a"] * 1000 + ["b"] * 1000 + ["a"] * 1000)
    keyed, events = KeyedClusterer(ACSC(2.0, 100), max_idle=timedelta(minutes=5)), []
    for start in range(0, 3000, size):
        part = slice(start, start + size)
        events += keyed.partial_fit(rows[part], keys[part], timestamps=np.arange(3000)[part]).events_
    deaths = [(event.key, event.time) for event in events if event.kind == "death"]
    assert deaths == [("a", 1299)] * 3 + [("b", 2299)] * 3
    assert {key: model.n_rows_seen_ for key, model in keyed.models_.items()} == {"a": 1000}


@pytest.mark.parametrize(
    ("keys", "message"),
    [(["a"], "each of the 2 rows"), (["a", None], "Row 1: its key"), (["a", 1], "all text")],
)
def test_bad_keys_change_nothing(keys, message):
    keyed = KeyedClusterer(ACSC())
    with pytest.raises(InputError, match=message):
        keyed.partial_fit(ROWS[:2], keys)
    assert keyed.models_ == {}


def test_a_keyed_run_keeps_the_order_and_keeps_keys_apart(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    frame = pd.DataFrame(ROWS, columns=["x", "y"]).assign(
        site=KEYS, kind=[f"k{row // 7 % 20}" for row in range(6000)]
    )
    frame.loc[frame.index % 50 == 49, "y"] = np.nan
    frame.to_csv("all.csv", index=False)
    frame[KEYS == "b"].to_csv("b.csv", index=False)
    options = {"key": "site", "fill_missing": "previous", "weights": {"kind": 0.01}}
    for name, output, jobs in (("all", "one", 1), ("all", "two", 2), ("b", "alone", 1)):
        driftnest.run(
            f"{name}.csv",
            f"{output}.csv",
            jobs=jobs,
            events=f"{output}.jsonl",
            save_model=f"{output}.dn",
            **options,
        )
    one, two, alone = (pd.read_csv(f"{name}.csv") for name in ("one", "two", "alone"))
    assert one["site"].tolist() == KEYS.tolist()
    pd.testing.assert_frame_equal(one, two)
    pd.testing.assert_frame_equal(one[KEYS == "b"].reset_index(drop=True), alone)
    assert {json.loads(line)["key"] for line in (tmp_path / "one.jsonl").read_text().splitlines()} >= {
        "a",
        "b",
    }
    applied = driftnest.run("all.csv", key="site", load_model="one.dn", learn=False)
    assert applied.n_noise < applied.n_rows == 6000


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_models_stays_live_after_a_refused_call_and_with_threads(n_jobs):
    keyed = KeyedClusterer(ACSC(0.1), n_jobs=n_jobs).partial_fit(ROWS[:9], ["a"] * 9)
    models = keyed.models_
    with pytest.raises(InputError):
        keyed.partial_fit(ROWS[:9, :1], ["b"] * 9)
    keyed.partial_fit(ROWS[:9], ["c"] * 9).partial_fit(ROWS[:9], ["d"] * 9)
    assert list(models) == ["a", "c", "d"]


def test_the_model_can_be_replaced_only_before_the_first_row():
    keyed = KeyedClusterer(ACSC(0.1))
    keyed.model = ACSC(0.2)
    assert keyed.partial_fit(ROWS[:9], ["a"] * 9).models_["a"].epsilon == 0.2
    with pytest.raises(InputError, match="in the middle of a stream"):
        keyed.model = ACSC(0.3)


def test_a_changed_parameter_of_the_model_is_refused():
    keyed = KeyedClusterer(ACSC(0.1)).partial_fit(ROWS[:9], ["a"] * 9)
    keyed.model.set_params(epsilon=0.2, alerts=True)
    with pytest.raises(InputError, match="epsilon changed"):
        keyed.partial_fit(ROWS[:9], ["b"] * 9)
    keyed.model.epsilon = 0.1
    assert keyed.partial_fit(ROWS[:9], ["b"] * 9).n_rows_seen_ == 18


def test_a_new_idle_limit_is_read_as_the_constructor_reads_it():
    keyed = KeyedClusterer(ACSC(0.1)).partial_fit(ROWS[:1], ["a"], timestamps=[0])
    keyed.max_idle = "10min"
    assert list(keyed.partial_fit(ROWS[:1], ["b"], timestamps=[601]).models_) == ["b"]


@pytest.mark.parametrize(("max_idle", "message"), [(-1, "max_idle must"), (timedelta(1), "timestamps")])
def test_a_bad_new_idle_limit_is_refused(max_idle, message):
    keyed = KeyedClusterer(ACSC(0.1)).partial_fit(ROWS[:1], ["a"])
    keyed.max_idle = max_idle
    with pytest.raises(InputError, match=message):
        keyed.partial_fit(ROWS[:1], ["b"])


def test_a_run_drops_the_results_of_an_earlier_call(tmp_path):
    frame = pd.DataFrame(blobs()[0][:600]).add_prefix("x")
    keys = ["a", "b"] * 300
    parameters = {"epsilon": 0.2, "window_size": 50}
    keyed = driftnest.run(frame.assign(k=keys), key="k", algorithm="acsc", parameters=parameters).model
    assert keyed.partial_fit(frame + 500, keys).events_
    keyed.save(tmp_path / "model.dn")
    later = driftnest.run(frame.assign(k=keys)[:10], key="k", load_model=tmp_path / "model.dn").model
    assert (len(later.labels_), len(later.outlier_scores_), later.events_) == (0, 0, [])


def test_an_algorithm_that_load_cannot_find_is_not_saved(tmp_path):
    class Outside(driftnest.StreamClusterer):
        pass

    with pytest.raises(InputError, match="Outside cannot be saved"):
        Outside().save(tmp_path / "model.dn")
    assert not list(tmp_path.iterdir())
