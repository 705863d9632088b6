"""Files from every release must load whole, and continue."""

import io
import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import driftnest
from driftnest.api.describe import describe
from driftnest.storage.files import FORMAT_VERSION
from tests.release import make_fleet, make_saved, make_stopped, make_watched
from tests.release.make_saved import SAVED
from tests.support import saved_bytes


def expected(folder, name):
    return json.loads((folder / "expected.json").read_text())[name]


def agree(labels, before, last_id=None):
    """Old ids must go on. Ids that were given after the file was saved may have other numbers."""
    labels, before = np.asarray(labels), np.asarray(before)
    is_old = before <= (before.max() if last_id is None else last_id)
    return len(labels) == len(before) and np.mean(labels[is_old] == before[is_old]) > 0.9


def returns(events):
    return [cluster for kind, cluster in events if kind == "return"]


def test_every_released_format_has_files():
    assert {int(folder.name) for folder in SAVED.iterdir()} == set(range(1, FORMAT_VERSION + 1))


@pytest.mark.parametrize("path", sorted(SAVED.glob("*/*.dn")), ids=lambda path: str(path.relative_to(SAVED)))
def test_a_model_loads_and_continues(path):
    model, before = driftnest.load(path), expected(path.parent, path.stem)
    assert make_saved.facts(model) == pytest.approx(before["facts"])
    assert make_stopped.last_call(model) == expected(path.with_name("stopped"), path.stem)
    last_id = None if path.stem == "keyed" else max(model.catalog_)
    after = make_saved.outcome(make_saved.learn(model, pd.read_csv(path.with_name("second.csv"))))
    # Format 1 took a cluster that came back for a part of its neighbor.
    is_corrected = (path.parent.name, path.stem) == ("1", "clustree")
    assert after["events"] == ([["return", 2]] if is_corrected else before["events"])
    assert agree(after["labels"], before["labels"], last_id)


@pytest.mark.parametrize("name", make_saved.RUNS)
@pytest.mark.parametrize("folder", sorted(SAVED.iterdir()), ids=lambda folder: folder.name)
def test_a_checkpoint_resumes(folder, name, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(folder, tmp_path / "copy"))
    result, before = make_saved.run(name, ["first.csv", "second.csv"]), expected(folder, f"{name} run")
    assert "resum" in " ".join(result.notes).lower()
    assert result.n_events["return"] == before["events"]["return"]
    assert agree(pd.read_csv(f"{name}.csv")["cluster"], before["labels"])
    assert Path("report.html").exists()


@pytest.mark.parametrize("name", make_stopped.RUNS)
@pytest.mark.parametrize("folder", sorted(SAVED.iterdir()), ids=lambda folder: folder.name)
def test_a_crashed_run_resumes_with_its_parts_and_report(folder, name, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(folder, tmp_path / "copy") / "stopped")
    result, before = make_stopped.run(name), expected(Path(), f"{name} run")
    after = make_stopped.results(name)
    assert (result.notes, result.n_rows) == (("Resumed after row 1,750.",), 3000)
    assert after["labels"][:1700] == before["labels"][:1700]
    assert agree(after["labels"][1700:], before["labels"][1700:], max(before["labels"][:1700]))
    assert set(returns(after["events"])) >= set(returns(before["events"]))
    assert '"edges":[0,' in Path("report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize("folder", sorted(SAVED.glob("*/stopped")), ids=lambda folder: folder.parent.name)
def test_users_metadata_and_unfitted_models_are_kept(folder):
    model, wanted = driftnest.load(folder / "annotated.dn"), make_stopped.annotated_model()
    for each in (model, driftnest.load(io.BytesIO(saved_bytes(model)))):
        np.testing.assert_equal(each.metadata_, wanted.metadata_)
        assert each.get_params() == wanted.get_params() | {"unscaled_features": ()}
    assert driftnest.load(folder / "unfitted.dn").half_life.total_seconds() == 300


@pytest.mark.parametrize("name", make_watched.RUNS)
@pytest.mark.parametrize("folder", sorted(SAVED.glob("*/watched")), ids=lambda folder: folder.parent.name)
def test_a_crashed_run_keeps_its_catalog_and_ends_its_open_alert(folder, name, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(folder, tmp_path / "copy"))
    before = expected(Path(), name)
    assert make_watched.catalog(name) == before["catalog"]
    assert make_watched.run(name).notes == ("Resumed after row 1,000.",)
    after = make_watched.results(name)
    assert agree(after["labels"], before["labels"])
    assert after["alerts"][0] == before["alerts"][0]
    of_the_fault = [alert[:2] for alert in before["alerts"] if alert[1] != "calm"]  # Those were false.
    assert [alert[:2] for alert in after["alerts"]] == of_the_fault


@pytest.mark.parametrize("folder", sorted(SAVED.glob("*/watched")), ids=lambda folder: folder.parent.name)
def test_inspect_and_the_page_share_an_alert_from_before_the_upgrade(folder, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(folder, tmp_path / "copy"))
    [before] = describe(Path("readings"))["now"]["open_alerts"]
    make_watched.run("readings")
    after = describe(Path("readings"), "9999")["history"]["episodes"][0]
    assert (after["id"], after["start"], after["end"]) == (before["id"], 800, 1099)
    assert before["id"] in Path("report.html").read_text(encoding="utf-8")


@pytest.mark.filterwarnings("ignore:.*that the model lacks")
@pytest.mark.parametrize("folder", sorted(SAVED.glob("*/fleet")), ids=lambda folder: folder.parent.name)
def test_a_crashed_fleet_goes_on_within_its_period_and_its_episode(folder, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(folder, tmp_path / "copy"))
    now, expected = describe(Path("state"))["now"], json.loads((folder / "expected.json").read_text())
    assert ([each["key"] for each in now["open_alerts"]], len(now["states"])) == (["m1"], 5)
    found = make_fleet.run()
    assert found["n_rows"] == expected["n_rows"] == [2000]
    assert found["alerts"][:2] == expected["alerts"][:2]
    assert [each[:3] for each in found["alerts"][2:]] == [
        ["m3", kind, "dry pump"] for kind in ("back", "over")
    ]
