"""Status 0 means that every row is in the output or counted as skipped."""

import contextlib
import json
import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pandas as pd
import pytest

import driftnest
from driftnest import InputError, atomic
from driftnest.io import text
from tests.support import DRIFTNEST, blobs, command, records

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="they use Linux's limits and permissions")
LINES = [f"{x:.3f},{y:.3f},{1000 + row},n{row}\n" for row, (x, y) in enumerate(blobs(n_rows=2500)[0])]
HEADER, XY = "x,y,at,note\n", {"features": ["x", "y"]}
SKIP = {"on_bad_row": "skip", "bad_rows": "bad.jsonl", **XY}


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write()


def write(changes=None, end=None):
    lines = [(changes or {}).get(row, line) for row, line in enumerate(LINES)]
    Path("in.csv").write_text((HEADER + "".join(lines))[:end], errors="surrogateescape")


def test_a_short_write_is_finished(monkeypatch):
    taken = []
    grudging = SimpleNamespace(
        write=lambda data: taken.append(bytes(data[:999])) or len(taken[-1]), flush=lambda: None
    )
    monkeypatch.setattr(sys, "stdout", SimpleNamespace(buffer=grudging))
    driftnest.run("in.csv", "-", **XY)
    assert b"".join(taken).count(b"\n") == 2501


def test_a_reader_that_leaves_is_no_success_and_commits_nothing():
    reading, writing = os.pipe()
    os.close(reading)
    done = subprocess.run(
        [*DRIFTNEST, "run", "in.csv", "-o", "-", "--checkpoint", "state"], stdout=writing, timeout=240
    )
    os.close(writing)
    assert done.returncode == 141
    assert command("run", "in.csv", "-o", "-", "--checkpoint", "state").stdout.count("\n") == 2501


@pytest.mark.parametrize("size", [300, 10**6])
@pytest.mark.parametrize("cut", ['1,2,3,"cut\n', '1,2,3,"\n', '1,"2\n'])
@pytest.mark.parametrize("rows", [(1200, 2300), (1200,), (1200, 1202), (2499,)])
def test_a_stray_quote_spoils_only_its_own_line(rows, cut, size, monkeypatch):
    monkeypatch.setattr(text, "BLOCK_CHARACTERS", size * 10)
    write(dict.fromkeys(rows, cut) | {1500: '1,2,3,"two, or\nthree\n\n""lines"""\n'})
    assert driftnest.run("in.csv", "out.parquet", **SKIP).n_rows == 2500 - len(rows)
    assert [(each["row"] - 1, each["text"]) for each in records("bad.jsonl")] == [
        (row, cut[:-1]) for row in rows
    ]
    assert 'two, or\nthree\n\n"lines"' in set(pd.read_parquet("out.parquet")["note"])


@pytest.mark.parametrize(
    ("format", "line"), [("csv", "{},2"), ("jsonl", '{{"x": 1, "y": "{}"}}'), ("lines", "took {}")]
)
def test_a_byte_that_is_no_text_is_a_bad_row(format, line):
    Path("in").write_text(
        "".join(line.format("\udcff" if row == 30 else row) + "\n" for row in range(60)),
        errors="surrogateescape",
    )
    result = driftnest.run("in", "out.jsonl", format=format, on_bad_row="skip", bad_rows="bad.jsonl")
    assert (result.n_rows, [each["row"] for each in records("bad.jsonl")]) == (59, [31])
    with pytest.raises(InputError, match=r"row 31.*--encoding"):
        driftnest.run("in", format=format)


@pytest.mark.parametrize("output", ["out.csv", "out.parquet"])
@pytest.mark.parametrize("n_cut", [2, 14])
def test_a_half_written_line_is_read_again_once_it_is_whole(n_cut, output):
    read = pd.read_csv if output.endswith("csv") else pd.read_parquet
    driftnest.run("in.csv", f"whole-{output}", **XY)
    write(end=len(HEADER + "".join(LINES[:1700])) - n_cut)
    for _ in range(2):
        result = driftnest.run("in.csv", output, checkpoint="state", **SKIP)
        assert (result.n_rows + result.n_skipped, len(read(output))) == (1700, result.n_rows)
    write()
    assert driftnest.run("in.csv", output, checkpoint="state", **SKIP).n_skipped == 0
    pd.testing.assert_frame_equal(read(output), read(f"whole-{output}"))


@pytest.mark.parametrize("size", [1, 2])
def test_one_time_far_ahead_is_a_bad_row_but_a_real_gap_is_not(size, monkeypatch):
    after_a_gap = {row: f"0,0,{10**7 + row},\n" for row in range(2480, 2500)}
    write({1500: "0,0,9e12,\n"} | after_a_gap)
    monkeypatch.setattr(text, "BLOCK_CHARACTERS", size * len(HEADER + "".join(LINES[:1500])) + 3)
    result = driftnest.run("in.csv", time="at", **SKIP)
    assert [(each["row"], each["column"]) for each in records("bad.jsonl")] == [(1501, "at")]
    assert max(entry.last_time for entry in result.model.catalog_.values()) == 10**7 + 2499


def test_deep_json_is_a_bad_row_with_its_cause():
    rows = [json.dumps({"x": 1})] * 20 + [
        '{"x": 1, "y": ' + "[" * depth + "]" * depth + "}" for depth in (99, 100, 10**6)
    ]
    Path("in.jsonl").write_text("\n".join(rows))
    assert driftnest.run("in.jsonl", on_bad_row="skip", bad_rows="bad.jsonl").n_rows == 21
    assert {each["reason"] for each in records("bad.jsonl")} == {
        "it is nested over 100 levels deep, which is the limit"
    }


def test_no_file_that_is_read_is_written_over():
    driftnest.run("in.csv", save_model="model.dn", checkpoint="state", **XY)
    os.link("in.csv", "link.csv")
    for options in (
        {"output": "link.csv"},
        {"load_model": "model.dn", "on_bad_row": "skip", "bad_rows": "model.dn"},
        {"load_model": "state", "save_model": "state/checkpoint.dn"},
        {"checkpoint": "state", "events": "state/checkpoint.dn"},
    ):
        with pytest.raises(InputError, match="is also an input or another output"):
            driftnest.run("in.csv", **options)
    with Path("in.csv").open() as file:
        assert command("run", "-", "-o", "in.csv", stdin=file).returncode == 2
    assert Path("in.csv").read_text() == HEADER + "".join(LINES)


def test_a_replaced_file_keeps_its_permissions():
    driftnest.run("in.csv", "out.parquet", save_model="model.dn", **XY)
    for name in "out.parquet", "model.dn":
        Path(name).chmod(0o640)
    assert (
        driftnest.run(
            "in.csv", "out.parquet", load_model="model.dn", save_model="model.dn"
        ).model.n_rows_seen_
        == 5000
    )
    assert {Path(name).stat().st_mode & 0o777 for name in ("out.parquet", "model.dn")} == {0o640}


def test_a_file_that_a_reader_holds_is_replaced_a_moment_later(monkeypatch):
    refusals, replace = [PermissionError()] * 2, Path.replace

    def held(path, target):
        with contextlib.suppress(IndexError):
            raise refusals.pop()
        return replace(path, target)

    monkeypatch.setattr(Path, "replace", held)
    with atomic.atomic_write(Path("in.csv")) as file:
        file.write(b"new")
    assert Path("in.csv").read_text() == "new"
