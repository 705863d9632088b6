"""Text and logs through the command."""

import contextlib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import driftnest
from driftnest import DriftnestWarning, InputError
from driftnest.io import text
from tests.support import agreement, command, records, subjects


@pytest.fixture
def tickets(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    chosen = np.random.default_rng(0).integers(4, size=3500)
    chosen[2300:2360] = 9
    table = pd.DataFrame(
        {"id": range(3500), "Body": subjects(chosen), "desk": ["a", "b"] * 1750, "subject": chosen}
    )
    table.to_csv("in.csv", index=False)
    return table


def test_a_column_of_text_gives_topics_with_keywords(tickets):
    done = command(
        "run",
        "in.csv",
        "--text",
        "body",
        "-o",
        "out.csv",
        "--events",
        "events.jsonl",
        "--save-model",
        "model.dn",
        "--report",
        "page.html",
    )
    assert (done.returncode, "s2w" in done.stderr) == (0, True), done.stderr
    assert agreement(pd.read_csv("out.csv")["cluster"], tickets["subject"]) > 0.99
    born = records("events.jsonl")[0]
    assert born["exemplars"][0] == {"Body": tickets["Body"][born["exemplar_rows"][0]]}
    assert born["keywords"][0] in command("inspect", "model.dn").stdout
    driftnest.run("in.csv", "again.csv", load_model="model.dn", learn=False)
    assert np.mean(pd.read_csv("again.csv")["cluster"] == pd.read_csv("out.csv")["cluster"]) > 0.99
    with pytest.raises(InputError, match="cannot change"):
        driftnest.run("in.csv", load_model="model.dn", encoder="log")


@pytest.mark.parametrize(("encoder", "key"), [("words", None), ("log", None), ("words", "desk")])
def test_a_crashed_run_resumes_exactly(tickets, encoder, key, monkeypatch):
    def run(name, **more):
        files = {"events": f"{name}-events.jsonl", "alerts": f"{name}-alerts.jsonl"}
        driftnest.run("in.csv", f"{name}.csv", text="body", encoder=encoder, key=key, **files, **more)
        return [Path(path).read_text() for path in (f"{name}.csv", *files.values())]

    whole = run("whole")
    monkeypatch.setattr(text, "BLOCK_CHARACTERS", 20_000)
    monkeypatch.setattr("driftnest.pipeline.pacing._GATHERED_VALUES", 1)
    for last in 700, 2310:
        with contextlib.suppress(ZeroDivisionError):
            run(
                "cut",
                checkpoint="state",
                checkpoint_every=0,
                progress=lambda done, _, last=last: 1 / (done < last),
            )
    assert run("cut", checkpoint="state") == whole
    assert encoder == "log" or 'many texts like \\"s9w' in whole[2]


def test_a_log_in_a_pipe_raises_an_alert_with_its_template(tmp_path):
    lines = [
        f"2026-03-01 10:00:{row % 60:02} INFO [{row}] served /item/{row} in {row % 97} ms"
        for row in range(2000)
    ]
    lines[1200:1230] = [f"2026-03-01 10:20:00 ERROR [{row}] disk sd{row % 3} is full" for row in range(30)]
    done = command(
        "run",
        "-",
        "--format",
        "lines",
        "--encoder",
        "log",
        "--alerts",
        "-",
        "-o",
        tmp_path / "out.jsonl",
        input="\r\n".join([*lines, ""]) + "\n",
    )
    assert 'Something new: a line like \\"<*> ERROR [<*>] disk <*> is full' in done.stdout, done.stderr
    assert [row["text"] for row in records(tmp_path / "out.jsonl")] == lines


def test_text_that_is_left_out_gets_a_hint(tickets):
    tickets["Body"] = "the ticket is about " + tickets["Body"]
    tickets.to_csv("in.csv", index=False)
    with pytest.warns(DriftnestWarning, match="give --text Body"):
        driftnest.run("in.csv")
    with pytest.raises(InputError, match="give --text Body"):
        driftnest.run("in.csv", ignore=["desk", "subject"])
    with pytest.raises(InputError, match="with --text"):
        driftnest.run("in.csv", encoder="log")
