import json
import resource
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import driftnest
from driftnest import InputError, datasets
from driftnest.api.algorithms import CLASS_NAMES
from driftnest.io import text
from tests.support import command, running, state_of, wait_for


@pytest.fixture
def lines(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(text, "BLOCK_CHARACTERS", 25_000)
    rows, truth = datasets.drifting_rbf(20_500, change_every=3000).arrays()
    rows[12_000:12_300] += 5  # For an alert.
    frame = pd.DataFrame(rows.round(4), columns=["x", "y"])
    frame = frame.assign(site=np.resize(list("pqr"), len(rows)), kind=np.array(list("abcdefgh"))[truth])
    lines = frame.assign(id=np.arange(len(rows))).to_csv(index=False).splitlines(keepends=True)
    Path("in.csv").write_text("".join(lines))
    return lines


def kill_and_resume(lines, *arguments):
    Path("in.csv").write_text("".join([*lines[:9000], "oops\n", *lines[9000:], "0,0,p,a,last\n"]))
    program = [sys.executable, Path(__file__).with_name("kill_and_resume.py"), *arguments]
    return subprocess.run(program, capture_output=True, text=True, timeout=400)


@pytest.mark.parametrize(
    ("algorithm", "output"), list(zip(CLASS_NAMES, ["out.csv", "out.jsonl", "out.parquet"] * 2, strict=True))
)
def test_a_killed_run_resumes_exactly(lines, algorithm, output):
    done = kill_and_resume(lines, algorithm, output, "")
    assert done.returncode == 0, done.stderr


def test_a_killed_run_with_keys_resumes_exactly(lines):
    done = kill_and_resume(lines, "auto", "out.parquet", "site")
    assert done.returncode == 0, done.stderr


def read(name):
    return pd.read_parquet(name) if name.endswith("parquet") else pd.read_csv(name)


@pytest.mark.parametrize("output", ["out.csv", "out.parquet"])
def test_an_input_may_grow(lines, output):
    driftnest.run("in.csv", f"whole-{output}")
    for n_rows in (5000, 5000, 12_000, 20_500):
        Path("in.csv").write_text("".join(lines[: n_rows + 1]))
        assert driftnest.run("in.csv", output, checkpoint="state").n_rows == n_rows
    pd.testing.assert_frame_equal(read(output), read(f"whole-{output}"))
    assert list(Path("state").rglob("*.parquet")) == []


@pytest.mark.parametrize("output", ["out.csv", "out.parquet"])
def test_a_mended_bad_row_leaves_no_trace(lines, output):
    driftnest.run("in.csv", f"whole-{output}")
    Path("in.csv").write_text("".join([*lines[:7501], "oops\n", *lines[7502:]]))
    with pytest.raises(InputError, match="row 7501"):
        driftnest.run("in.csv", output, checkpoint="state")
    assert len(read(output)) == 7500
    Path("in.csv").write_text("".join(lines))
    driftnest.run("in.csv", output, checkpoint="state")
    pd.testing.assert_frame_equal(read(output), read(f"whole-{output}"))


@pytest.mark.parametrize("jobs", [1, 2])
def test_a_stopped_run_leaves_its_window_open(lines, jobs):
    whole, stop = driftnest.run("in.csv", "whole.csv", save_model="whole.dn"), threading.Event()
    options = {"checkpoint": "state", "jobs": jobs}
    result = driftnest.run(
        "in.csv", "out.csv", stop=stop, progress=lambda n, _: n > 5000 and stop.set(), **options
    )
    assert not result.is_complete
    assert 0 < result.n_rows < 7000
    assert state_of(driftnest.run("in.csv", "out.csv", **options).model) == state_of(whole.model)
    assert Path("out.csv").read_bytes() == Path("whole.csv").read_bytes()


def test_changes_are_refused_and_spoil_nothing(lines):
    def refused(message, **options):
        with pytest.raises(InputError, match=message):
            driftnest.run("in.csv", "out.csv", checkpoint="state", **options)
        assert Path("state/checkpoint.dn").read_bytes() == before

    driftnest.run("in.csv", "out.csv", checkpoint="state")
    before, written = Path("state/checkpoint.dn").read_bytes(), Path("out.csv").read_bytes()
    refused("algorithm was 'AutoStream', and is now 'ACSC'", algorithm="acsc")
    refused("seed was 0, and is now 5", seed=5)
    for changed in (lines[:-1], [*lines[:900], lines[900].replace("0.", "1.", 1), *lines[901:], lines[1]]):
        Path("in.csv").write_text("".join(changed))
        refused("not those that the checkpoint read")
    assert Path("out.csv").read_bytes() == written
    Path("out.csv").write_bytes(b"other" + written)
    refused("not the file that the checkpoint wrote")


def test_a_second_process_is_refused(lines):
    others = []

    def try_another(*_):
        others.extend([] if others else [command("run", "in.csv", "--checkpoint", "state")])

    driftnest.run("in.csv", checkpoint="state", progress=try_another)
    assert others[0].returncode == 2
    assert "Another process" in others[0].stderr


@pytest.mark.parametrize(("output", "limit"), [("out.csv", 500_000), ("out.parquet", 100_000)])
def test_a_full_disk_leaves_the_last_good_checkpoint(lines, output, limit):
    Path("in.csv").write_text("".join(lines[:3001]))
    driftnest.run("in.csv", output, checkpoint="state", algorithm="acsc")
    Path("in.csv").write_text("".join(lines))
    arguments = "run", "in.csv", "-o", output, "--checkpoint", "state", "--algorithm", "acsc"
    full = command(*arguments, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit)))
    assert (full.returncode, "Traceback" in full.stderr) == (1, False), full.stderr
    assert driftnest.load("state").n_rows_seen_ >= 3000
    assert command(*arguments).returncode == 0
    driftnest.run("in.csv", f"whole-{output}", algorithm="acsc")
    pd.testing.assert_frame_equal(read(output), read(f"whole-{output}"))


def test_standard_input_resumes_the_model(lines):
    for part in (lines[:4001], [lines[0], *lines[4001:8001]]):
        assert (
            command("run", "-", "-o", "out.csv", "--checkpoint", "state", input="".join(part)).returncode == 0
        )
    assert read("out.csv")["id"].tolist() == list(range(8000))
    facts = json.loads(command("inspect", "state", "--json").stdout)
    assert facts["models"][0]["rows"] == facts["checkpoint"]["rows_read"] == 8000
    assert "8,000 rows read" in command("inspect", "state").stdout


def test_inspect_describes_a_model_from_python(tmp_path):
    driftnest.ACSC().fit(datasets.drifting_rbf(3000).arrays()[0]).save(tmp_path / "model.dn")
    assert "3,000 rows, current clusters: 4" in command("inspect", tmp_path / "model.dn").stdout


def test_with_many_keys_a_commit_writes_only_those_that_changed(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    random, sizes, n_rows = np.random.default_rng(0), {}, 0

    def note_size(n_read, _):
        sizes[n_read] = sum(pack.stat().st_size for pack in Path("state").glob("keys-*.bin"))

    def append(keys):
        with Path("in.csv").open("a") as file:
            file.write("".join(f"{random.normal()},{key}\n" for key in keys))

    Path("in.csv").write_text("x,site\n")
    job = {"key": "site", "checkpoint": "state", "checkpoint_every": 0, "follow": True}
    append(np.arange(4000) % 40)
    with running("in.csv", "out.csv", **job, progress=note_size):
        for keys in [[7] * 50, *[np.arange(200) % 40] * 6]:
            wait_for(lambda n_rows=n_rows: 4000 + n_rows in sizes, 30)
            append(keys)
            n_rows += len(keys)
    assert sizes[4000] < sizes[4050] < 1.1 * sizes[4000]
    assert list(sizes.values()) != sorted(sizes.values())  # It was begun anew.
    driftnest.run("in.csv", "out.csv", **job, stop_at_end=True)
    driftnest.run("in.csv", "whole.csv", key="site")
    assert Path("out.csv").read_bytes() == Path("whole.csv").read_bytes()

    [pack] = Path("state").glob("keys-*.bin")
    pack.write_bytes(pack.read_bytes()[:-100])
    with pytest.raises(driftnest.ModelFileError, match="cut off"):
        driftnest.load("state")
