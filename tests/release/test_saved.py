"""Files from every release must load whole, and continue."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import driftnest
from driftnest.storage.container import FORMAT_VERSION
from tests.release import make_saved
from tests.release.make_saved import SAVED


def expected(folder, name):
    return json.loads((folder / "expected.json").read_text())[name]


def agree(labels, before):
    """Old ids must go on. Rounding differs between processors, so a short-lived one may not."""
    return len(labels) == len(before) and np.mean(np.equal(labels, before)) > 0.9


def returns(events):
    return [cluster for kind, cluster in events if kind == "return"]


def test_every_format_version_has_files():
    assert {int(folder.name) for folder in SAVED.iterdir()} == set(range(1, FORMAT_VERSION + 1))


@pytest.mark.parametrize("path", sorted(SAVED.glob("*/*.dn")), ids=lambda path: str(path.relative_to(SAVED)))
def test_a_model_loads_and_continues(path):
    model, before = driftnest.load(path), expected(path.parent, path.stem)
    assert make_saved.facts(model) == pytest.approx(before["facts"])
    after = make_saved.outcome(make_saved.learn(model, pd.read_csv(path.with_name("second.csv"))))
    assert returns(after["events"]) == returns(before["events"])
    assert agree(after["labels"], before["labels"])


@pytest.mark.parametrize("name", make_saved.RUNS)
@pytest.mark.parametrize("folder", sorted(SAVED.iterdir()), ids=lambda folder: folder.name)
def test_a_checkpoint_resumes(folder, name, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(folder, tmp_path / "copy"))
    result, before = make_saved.run(name, ["first.csv", "second.csv"]), expected(folder, f"{name} run")
    assert "resum" in " ".join(result.notes).lower()
    assert result.n_events["return"] == before["events"]["return"]
    assert agree(pd.read_csv(f"{name}.csv")["cluster"], before["labels"])
    assert Path("report.html").exists()
