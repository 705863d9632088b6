"""Inputs that are rotated, and outputs that roll."""

import gzip
import json
import os
import random
import re
import shutil
import subprocess
import time
from pathlib import Path

import pyarrow.parquet as pq
import pytest

import driftnest
from driftnest import DriftnestWarning, InputError
from driftnest.io import text
from driftnest.io.outputs import rolling
from driftnest.pipeline.places import following
from tests.support import DRIFTNEST, needs_program, records, running, started, wait_for, webhook

HEADER = "id,x\n"


@pytest.fixture(autouse=True)
def hurried(monkeypatch):
    monkeypatch.setattr(following, "SETTLED_SECONDS", 0.1)
    monkeypatch.setattr(following, "PIPE_WAIT_SECONDS", 0.01)


@pytest.fixture
def options(tmp_path):
    (tmp_path / "logs").mkdir()
    return {"features": ["x"], "checkpoint": tmp_path / "state", "output": tmp_path / "out.jsonl"}


def append(path, start, stop, end="\n"):
    with path.open("a") as file:
        lines = (f"{number},{number % 7}.5" for number in range(start, stop))
        file.write(HEADER * (not file.tell()) + "\n".join(lines) + end)
    return path


def ids(options):
    return [row["id"] for row in records(options["output"])]


def rotate(path, way):
    """As logrotate does: older files move up, and all but the newest are packed."""
    for number in range(20, 1, -1):
        if (packed := path.with_name(f"{path.name}.{number}.gz")).exists():
            packed.rename(path.with_name(f"{path.name}.{number + 1}.gz"))
    if (newest := path.with_name(f"{path.name}.1")).exists():
        packed.write_bytes(gzip.compress(newest.read_bytes()))
        shutil.copystat(newest, packed)
        newest.unlink()
    if way == "rename":
        path.rename(newest)
    else:
        shutil.copy(path, newest)
        os.truncate(path, 0)
    time.sleep(0.01)  # Files are ordered by time.


@pytest.mark.parametrize("size", [3, 40])
@pytest.mark.parametrize("given", ["folder", "new file", "all files"])
def test_a_checkpoint_goes_on_when_finished_files_are_gone(tmp_path, options, given, size):
    paths = []
    for day in range(4):
        paths.append(append(tmp_path / "logs" / f"{day}.csv", day * size, (day + 1) * size))
        driftnest.run(
            {"folder": tmp_path / "logs", "new file": paths[-1], "all files": paths}[given], **options
        )
        paths[day - 1].unlink(missing_ok=True) if day else None
    assert ids(options) == list(range(4 * size))
    with pytest.raises(InputError, match="There is no file"):
        driftnest.run(tmp_path / "mistyped.csv", **options)


def test_a_renamed_file_is_finished_before_the_one_that_took_its_name(tmp_path, options):
    driftnest.run(log := append(tmp_path / "logs" / "app.csv", 0, 40), **options)
    rotate(append(log, 40, 50), "rename")
    append(log, 50, 90)
    with pytest.raises(InputError, match=r"app.csv has changed.*--on-gap skip"):
        driftnest.run(log, **options)
    driftnest.run(tmp_path / "logs", **options)
    assert ids(options) == list(range(90))


def test_an_unfinished_file_may_not_be_gone(tmp_path, options):
    driftnest.run(append(tmp_path / "a.csv", 0, 40, end=""), **options)
    with pytest.raises(InputError, match=r"a\.csv is gone, but the checkpoint had not read it to its end"):
        driftnest.run(append(tmp_path / "b.csv", 40, 80), **options)


@pytest.mark.filterwarnings("error:.*was emptied")
@pytest.mark.parametrize("given", ["logs", "logs/app.csv"])
@pytest.mark.parametrize("way", ["rename", "copy and truncate"])
def test_following_reads_each_row_once_through_rotations_and_restarts(tmp_path, options, way, given):
    log, n_rows, dice = append(tmp_path / "logs" / "app.csv", 0, 30), 30, random.Random(way + given)

    def write_and_rotate():
        nonlocal n_rows
        for _ in range(dice.randint(1, 3)):
            append(log, n_rows, n_rows := n_rows + dice.choice([1, 5, 60]))
            time.sleep(dice.choice([0, 0.05]))
            if dice.random() < 0.6:
                rotate(log, way)
        append(log, n_rows, n_rows := n_rows + 1)

    for _ in range(4):
        with running(tmp_path / given, follow=True, **options) as run:
            wait_for(lambda: len(ids(options)) >= n_rows or run.done(), 30)
            write_and_rotate()
            time.sleep(dice.choice([0, 0.2]))
        write_and_rotate()
    driftnest.run(tmp_path / given, follow=True, stop_at_end=True, **options)
    assert ids(options) == list(range(n_rows))


def test_following_waits_for_half_a_line_and_leaves_older_logs_alone(tmp_path, options):
    append(tmp_path / "app.csv.1", 900, 950)
    time.sleep(0.02)
    log = append(tmp_path / "app.csv", 0, 30, end="\n30,")
    with running(log, follow=True, **options):
        wait_for(lambda: len(ids(options)) == 30)
        with log.open("a") as file:
            file.write("2.5\n31,3.5")
        log.rename(tmp_path / "app-2026-03-01.csv")
        log.write_text("32,4.5\n33,5.5\n")  # With no header.
        wait_for(lambda: len(ids(options)) == 34)
    assert {row["id"]: row["x"] for row in records(options["output"])} == {n: n % 7 + 0.5 for n in range(34)}


def test_files_of_a_folder_may_grow_side_by_side(tmp_path, options, monkeypatch):
    monkeypatch.setattr(following, "_MOST_OPEN", 2)
    with running(tmp_path / "logs", follow=True, **options):
        for step in range(12):
            append(tmp_path / "logs" / f"{step % 4}.csv", 20 * step, 20 * step + 20)
            wait_for(lambda: len(ids(options)) >= 20 * step + 20)  # noqa: B023
    assert ids(options) == list(range(240))


def test_a_followed_file_that_is_gone_is_a_gap(tmp_path, options):
    options |= {"follow": True, "stop_at_end": True}
    driftnest.run(log := append(tmp_path / "app.csv", 0, 30), **options)
    log.unlink()
    with pytest.raises(InputError, match="may have had more rows"):
        driftnest.run(append(log, 50, 80), **options)
    with pytest.warns(DriftnestWarning, match="may have had more rows"):
        driftnest.run(log, on_gap="skip", **options)
    assert ids(options) == [*range(30), *range(50, 80)]


@pytest.mark.parametrize("follow", [False, True])
@pytest.mark.parametrize("length", [0, text.MAX_LINE_CHARACTERS + 2 * text.BLOCK_CHARACTERS])
def test_no_line_blocks_every_restart(tmp_path, options, follow, length):
    with append(tmp_path / "app.csv", 0, 30).open("a") as file:
        file.write(("7" * length or "\0\0\0") + "\n")
    options |= {"follow": follow, "stop_at_end": True, "on_bad_row": "skip"}
    assert driftnest.run(append(tmp_path / "app.csv", 30, 40), **options).n_skipped == 1
    assert ids(options) == list(range(40))


def rolled_rows(folder, kind):
    paths = [*sorted(folder.glob(f"out-*.{kind}")), *folder.glob(f"out.{kind}")]
    if kind == "csv":
        assert all(path.read_text().startswith("id,x,cluster") for path in paths)
        return [line for path in paths for line in path.read_text().splitlines()[1:]]
    read = records if kind == "jsonl" else lambda path: pq.read_table(path).to_pylist()
    return [json.dumps(row) for path in paths for row in read(path)]


@pytest.mark.parametrize("kind", ["csv", "jsonl", "parquet"])
@pytest.mark.parametrize("is_after_the_rename", [False, True])
def test_rolled_files_hold_each_row_once_though_they_are_taken_away(
    tmp_path, options, monkeypatch, kind, is_after_the_rename
):
    source, taken = append(tmp_path / "in.csv", 0, 6000), tmp_path / "logs"
    (tmp_path / "whole").mkdir()
    driftnest.run(source, tmp_path / "whole" / f"out.{kind}", features=["x"])
    roll, n_crashes = rolling.RollingSink.after_commit, 0

    def crash(sink):
        has_rolled = roll(sink) if is_after_the_rename else sink._is_sealed
        if has_rolled:
            raise KeyboardInterrupt
        return False

    for is_crashing in True, True, False:
        monkeypatch.setattr(rolling.RollingSink, "after_commit", crash if is_crashing else roll)
        try:
            driftnest.run(source, **options | {"output": tmp_path / f"out.{kind}"}, roll="12kB")
        except KeyboardInterrupt:
            n_crashes += 1
        for path in tmp_path.glob("out-*" if is_crashing else "out*"):
            assert not (taken / path.name).exists()
            path.rename(taken / path.name)
    assert (n_crashes, len(list(taken.iterdir())) > 3) == (2, True)
    assert rolled_rows(taken, kind) == rolled_rows(tmp_path / "whole", kind)


def test_a_quiet_output_rolls_by_time(tmp_path, options):
    with running(append(tmp_path / "in.csv", 0, 30), follow=True, roll="0.2s", output=options["output"]):
        wait_for((tmp_path / "out-000001.jsonl").exists)
    assert len(records(tmp_path / "out-000001.jsonl")) == 30
    for roll, message in (
        ("soon", "must be a size"),
        ("100m", "must be a size"),
        ("1h", "needs an output that is a file"),
    ):
        with pytest.raises(InputError, match=message):
            driftnest.run(tmp_path / "in.csv", roll=roll)


@needs_program("systemd-analyze")
def test_the_unit_in_the_manual_is_valid_and_its_command_follows_a_log(tmp_path):
    unit = re.search(r"(?s)```ini\n(.*?)```", (Path(__file__).parents[2] / "docs/unattended.md").read_text())[
        1
    ]
    unit = unit.replace("/opt/driftnest/bin/driftnest", " ".join(DRIFTNEST)).replace(
        "/var/log/app", str(tmp_path)
    )
    (tmp_path / "driftnest.service").write_text(unit)
    checked = subprocess.run(
        ["systemd-analyze", "verify", tmp_path / "driftnest.service"], capture_output=True
    )
    assert (checked.returncode, b"driftnest.service" in checked.stderr) == (0, False), checked.stderr
    (tmp_path / "app.log").write_text("".join(f"user {number} logged in\n" for number in range(50)))
    words = re.search("ExecStart=(.*)", unit.replace("\\\n", ""))[1].split()
    with webhook() as (url, _), started(*words, cwd=tmp_path, env=os.environ | {"ALERT_URL": url}) as service:
        wait_for(lambda: len(records(tmp_path / "labeled.jsonl")) == 50 or service.poll() is not None)
        service.terminate()
        assert service.wait(60) == 0
