import io
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import driftnest
from driftnest import algorithms
from driftnest.api.algorithms import CLASS_NAMES
from driftnest.io.files.folders import before_rotation
from driftnest.storage.container import Document, read_document, write_document
from driftnest.storage.from_format_3 import from_format_3
from tests.support import blobs, saved_bytes

NEW_METHOD = """
from dataclasses import dataclass

import numpy as np

from driftnest.algorithms.shared.snapshot import SnapshotEngine
from driftnest.model.engine import Grouping
from driftnest.model.estimator import StreamClusterer
from driftnest.model.parameters import integer, parameter
from driftnest.storage.declare import saved
from driftnest.storage.values import Count
from driftnest.tracking.summary import Summary


@saved
@dataclass
class Mean(SnapshotEngine):
    n_refreshes: Count = 0

    def refresh(self, refresh):
        self.n_refreshes += 1
        rows, one = refresh.positions, np.ones(1)
        summary = Summary(one, rows.mean(0)[None], rows.var(0)[None], one, 99 * one, np.zeros(1, int))
        return Grouping(summary, np.zeros(refresh.n_new, int))


@dataclass(eq=False, repr=False)
class Lump(StreamClusterer):
    window_size: int = parameter(100, integer(1), "The rows in a window.")

    def _new_engine(self, settings, n_dimensions):
        return Mean()
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", [*CLASS_NAMES, "regimes", "rhythms", "words", "log", "keyed", "fleet", "checkpoint"]
)
def test_any_one_alteration_is_refused_or_harmless(name):
    n_trials = 300 if name == "words" else 600
    arguments = sys.executable, "-m", "tests.storage.alter_and_continue", name, str(n_trials), "0"
    done = subprocess.run(
        arguments, cwd=Path(__file__).parents[2], capture_output=True, text=True, timeout=400
    )
    assert done.returncode == 0, done.stderr[-2000:]
    assert n_trials / 3 < int(done.stdout) < n_trials


@pytest.mark.parametrize(
    ("estimator", "path", "message"),
    [
        (driftnest.AutoStream, ("memory", "nodes", "patch"), "memory: a group is out of range"),
        (driftnest.DenStream, ("micro", "state", "n_slots"), "micro: the slots are too few"),
        (driftnest.CNDenStream, ("graph", "links", "target"), "a link is out of place"),
        (driftnest.ClusTree, ("tree", "state", "root"), "tree: a child is out of range"),
    ],
)
def test_a_wrong_index_is_named(estimator, path, message):
    document = read_document(io.BytesIO(saved_bytes(estimator().partial_fit(blobs()[0]))))
    document.content["stream"]["engine"][path[0]][path[1]][path[2]][0] = 10**9
    write_document(file := io.BytesIO(), document)
    with pytest.raises(driftnest.ModelFileError, match=message):
        driftnest.load(file)


@pytest.mark.parametrize(
    ("array", "column", "value", "message"),
    [
        ("state", "n_entries", 10**9, "the tracks are miscounted"),
        ("state", "n_footprints", 10**9, "the footprints are miscounted"),
        ("state", "n_dead", 1, "the footprints are miscounted"),
        ("state", "n_changes", 1, "n_changes: is out of range"),
        ("state", "next_id", 10**9, "an id was never issued"),
        ("entries", "id", 10**9, "an id is astray"),
        ("entries", "is_track", 0, "an id has no track"),
        ("entries", "is_pending", 1, "an announced cluster has a pending event"),
        ("entries", "group", 0, "group: is out of range"),
        ("entries", "absorber", 10**9, "absorber: is out of range"),
        ("footprints", "owner", 10**9, "a footprint has no cluster"),
        ("footprints", "role", 8, "role: is out of range"),
    ],
)
def test_a_wrong_index_in_the_track_table_is_named(array, column, value, message):
    model = driftnest.ACSC(window_size=100).partial_fit(blobs()[0])
    document = read_document(io.BytesIO(saved_bytes(model)))
    document.content["stream"]["tracker"]["track_table"][array][column][0] = value
    file = io.BytesIO()
    write_document(file, document)
    with pytest.raises(driftnest.ModelFileError, match=message):
        driftnest.load(file)


@pytest.mark.parametrize("part", ["table", "keys", "examples"])
def test_a_damaged_checkpoint_is_refused_before_any_output_is_touched(tmp_path, monkeypatch, part):
    monkeypatch.chdir(tmp_path)
    np.save("in.npy", blobs(n_rows=1000)[0])
    options = {"checkpoint": "state", "alerts": "alerts.jsonl", "report": "page.html"}
    driftnest.run("in.npy", **options)
    saved, alerts = Path("state/checkpoint.dn"), Path("alerts.jsonl")
    document = read_document(io.BytesIO(saved.read_bytes()))
    fields = {
        name: value for _, state in document.content["observers"] for name, value in (state or {}).items()
    }
    if part == "examples":
        [(_, history)] = fields["histories"]
        history["cards"][0][1]["examples"][0][1] = 1000  # The first row that is still to come.
    else:
        fields[part][:8] = 0x7F
    with saved.open("wb") as file:
        write_document(file, document)
    alerts.write_text("written after the checkpoint\n")
    with pytest.raises(driftnest.ModelFileError, match=r"checkpoint\.dn is damaged"):
        driftnest.run("in.npy", **options)
    assert alerts.read_text() == "written after the checkpoint\n"


def test_a_new_method_is_one_folder_and_one_line(tmp_path, monkeypatch):
    (tmp_path / "lump").mkdir()
    (tmp_path / "lump/estimator.py").write_text(NEW_METHOD)
    monkeypatch.setattr(algorithms, "__path__", [*algorithms.__path__, str(tmp_path)])
    monkeypatch.setitem(CLASS_NAMES, "lump", "Lump")
    np.save(tmp_path / "in.npy", blobs(n_rows=1000)[0])
    for _ in range(2):
        result = driftnest.run(tmp_path / "in.npy", algorithm="lump", checkpoint=tmp_path / "state")
    assert (result.n_rows, result.n_events) == (1000, {"birth": 1})
    assert driftnest.load(tmp_path / "state").stream_.engine.n_refreshes == 14


@pytest.mark.parametrize("name", ["app.log", "app.log.1", "app.log-20260301.gz", "syslog.2.gz", "part-1.csv"])
def test_a_file_of_format_2_gets_the_name_that_it_had_before_rotation(name):
    mark = {"name": name, "log": ""}
    content = {"outputs": [], "periods": None, "observers": [], "names": []}
    content |= {"choices": {"dict": []}, "position": {"files": [mark]}}
    from_format_3(Document(3, "checkpoint", content))
    assert mark["log"] == before_rotation(name)


def test_a_keyed_model_keeps_its_last_call():
    rows, truth = blobs()
    keyed = driftnest.KeyedClusterer(driftnest.ACSC(window_size=100)).partial_fit(rows, truth % 2)
    loaded = driftnest.load(io.BytesIO(saved_bytes(keyed)))
    assert loaded.events_ == keyed.events_ != []
    np.testing.assert_array_equal(
        [loaded.labels_, loaded.outlier_scores_], [keyed.labels_, keyed.outlier_scores_]
    )


@pytest.mark.parametrize(
    ("names", "is_short"), [(["time", "value", "series", "job"], True), (["time", "value", "host"], False)]
)
def test_an_old_checkpoint_of_prometheus_series_keeps_its_short_keys(names, is_short):
    content = {"outputs": [], "periods": None, "observers": [], "names": names}
    content |= {"choices": {"dict": []}, "position": {"files": []}}
    assert from_format_3(Document(3, "checkpoint", content)).content["has_short_series_keys"] is is_short
