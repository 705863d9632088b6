"""What users see of readings that oscillate."""

import json
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import driftnest
from driftnest import AutoStream, FleetClusterer, InputError
from driftnest.algorithms.autostream.regimes.periods import _measure_variograms
from driftnest.algorithms.autostream.regimes.rhythm import LAGS, Rhythm
from driftnest.model.learners import learner_for
from driftnest.model.results import describer_for
from driftnest.report.cards import catalog_cards
from tests.autostream import reference
from tests.support import SHARED, needs_shared, vibrations

FRAME = pd.DataFrame(vibrations([0, 0, 1, 0, 2], stay=2100), columns=["vibration", "heat"])


@pytest.fixture
def source(tmp_path):
    FRAME.to_csv(tmp_path / "in.csv", index=False)
    return tmp_path / "in.csv"


def test_the_kernels_match_plain_python():
    rows = vibrations([0, 2], stay=100)
    rhythm = Rhythm.start(np.array([0]), 50.0, rows)
    expected = reference.description(rows[:, 0], 50, LAGS, rhythm.recent[:, 0], rhythm.means[:, :, 0])
    found = np.vstack([rhythm.describe(part) for part in np.split(rows, [1, 37])])
    np.testing.assert_allclose(np.delete(found, 1, axis=1), expected)
    np.testing.assert_array_equal(found[:, 1], rows[:, 1])
    lags = np.array([1, 5, 40])
    variograms = np.zeros((3, 2))
    _measure_variograms(rows, lags, 3, variograms)
    np.testing.assert_allclose(variograms.T, [reference.variogram(each, lags, 3) for each in rows.T])


def test_a_model_says_what_it_decided():
    model = AutoStream().fit(FRAME[:1000])
    assert (model.view_, model.oscillating_features_.tolist(), model.rhythm_) == ("order", [0], 100)
    model = AutoStream(view="density").fit(FRAME[:1500])
    assert (model.view_, model.oscillating_features_.tolist(), model.rhythm_) == ("density", [], None)
    fleet = FleetClusterer(AutoStream()).partial_fit(FRAME[:1500], np.arange(1500) % 3)
    assert learner_for(fleet).template.view_ == "density"


def test_clusters_are_set_apart_by_width_and_speed():
    model = AutoStream().fit(pd.DataFrame({"vibration": vibrations([0, 1, 0, 2])[:, 0]}))
    usual, wide, fast = model.labels_[[2000, 5000, 11_000]]
    found = [model.catalog_[each].profile.oscillations for each in (wide, fast)]
    assert found[0] == (("vibration", pytest.approx(2.5, rel=0.1), 1, usual),)
    assert found[1] == (("vibration", 1, pytest.approx(40 / 13, rel=0.15), usual),)
    assert model.to_frame()["description"].str.contains("times as wide as in cluster").sum() == 1
    assert "times as fast as in cluster" in model._repr_html_()


def test_the_command_speaks_of_swings(source, tmp_path):
    arguments = "run", source, "-o", "out.csv", "--alerts", "alerts.jsonl", "--report", "report.html"
    done = subprocess.run(
        [sys.executable, "-m", "driftnest", *arguments, "--rhythm", " Auto"],
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert "View: by order" in done.stderr
    assert "swings over 100 rows: vibration" in done.stderr
    alerts = [json.loads(line) for line in (tmp_path / "alerts.jsonl").read_text().splitlines()]
    pages = [each for each in alerts if each["kind"] != "over"]
    assert "times as wide as usual" in pages[0]["summary"].split(", and")[0]
    assert pages[0]["oscillations"][0]["width"] > 1.4
    assert any("times as fast as usual" in each["summary"] for each in pages)


@pytest.mark.parametrize("n_rows", [1, 500])
def test_a_step_or_a_spike_is_no_wider_swing(n_rows):
    rows = vibrations([0], stay=5000)
    rows[4200 : 4200 + n_rows, 0] += 30
    page = AutoStream(alerts=True).partial_fit(rows).alerts_[0]
    assert (page.contrasts[0].feature, page.oscillations) == (0, ())


@pytest.mark.parametrize(("given", "span"), [("off", None), ("250", 250), (250, 250), ("auto", 100)])
def test_the_option_overrides_the_choice(source, given, span):
    assert driftnest.run(source, rhythm=given).model.rhythm_ == span


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rhythm": "fast"}, "must be auto, off"),
        ({"rhythm": 3}, "must be auto, off"),
        ({"rhythm": "off", "algorithm": "acsc"}, "not for acsc"),
        ({"rhythm": 50, "text": "heat"}, "takes no text"),
        ({"rhythm": 50, "key": "heat", "fleet": True}, "has no rhythms"),
        ({"rhythm": 50, "load_model": "model"}, "Leave out rhythm"),
    ],
)
@pytest.mark.parametrize("command", ["run", "backtest"])
def test_a_rhythm_that_cannot_work_is_refused(source, command, options, message):
    with pytest.raises(InputError, match=message):
        getattr(driftnest, command)(source, **options)


def test_a_checkpoint_holds_the_rhythm_fixed(source, tmp_path):
    options = {"output": tmp_path / "out.csv", "checkpoint": tmp_path / "state"}
    driftnest.run(source, rhythm=250, **options)
    driftnest.run(source, rhythm="250", **options)
    with pytest.raises(InputError, match="rhythm was 250, and is now 'auto'"):
        driftnest.run(source, **options)


@pytest.mark.parametrize("keyed", [False, True])
@pytest.mark.parametrize("alerts", [False, True])
def test_without_learning_a_resumed_run_goes_on_from_its_last_row(tmp_path, keyed, alerts):
    frame = FRAME.assign(unit="a") if keyed else FRAME
    key = "unit" if keyed else None
    driftnest.run(frame, key=key, save_model=tmp_path / "model")
    found = []
    for name, stops in ("whole", [len(frame)]), ("cut", [4210, 4300, len(frame)]):
        options = {"output": tmp_path / f"{name}.csv", "checkpoint": tmp_path / name, "key": key}
        options["alerts"] = [tmp_path / f"{name}.jsonl"] if alerts else []
        for stop in stops:
            frame[:stop].to_csv(tmp_path / "in.csv", index=False)
            driftnest.run(tmp_path / "in.csv", load_model=tmp_path / "model", learn=False, **options)
        found.append(pd.read_csv(options["output"]))
    pd.testing.assert_frame_equal(*found)


def test_settled_rows_keep_the_scores_of_the_filter(source, tmp_path):
    scores = []
    for labels in "settled", "immediate":
        driftnest.run(source, output=tmp_path / f"{labels}.csv", labels=labels)
        scores.append(pd.read_csv(tmp_path / f"{labels}.csv")["outlier_score"])
    pd.testing.assert_series_equal(*scores)


def test_a_card_says_how_its_cluster_swings():
    model = AutoStream().fit(FRAME)
    history = SimpleNamespace(cards={}, first_row=0, budget=SimpleNamespace(n_cards=10))
    cards = list(catalog_cards(history, describer_for(model.stream_), model, is_shared=False))
    [wide] = [each for each in cards if each["id"] == model.labels_[5000]]
    assert "times as wide" in wide["oscillations"][0]
    assert wide["traits"] == []


@needs_shared
def test_a_servers_day_of_288_rows_without_times_is_no_rhythm():
    server = pd.read_parquet(SHARED / "wide/pages/asd/omi-10.parquet").drop(columns=["label", "time"])
    assert not len(driftnest.run(server).model.oscillating_features_)


def test_a_few_odd_first_rows_are_no_state_of_their_own():
    rates = np.random.default_rng(0).normal(0.5, 0.004, 600).repeat(5)
    rates[:10] = 0
    assert set(AutoStream(scale="auto").fit(rates[:, None]).labels_) - {-1} == {0}
