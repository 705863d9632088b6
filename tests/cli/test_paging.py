"""Alerts and names through the command, against real servers on loopback."""

import csv
import itertools
import json
import random
import signal
import subprocess
import sys
import time
import zipfile
from pathlib import Path
from subprocess import PIPE
from urllib.request import urlopen

import numpy as np
import pandas as pd
import pytest

import driftnest
from driftnest import DriftnestWarning, InputError, datasets
from driftnest.io import text
from driftnest.io.delivery import outbox
from tests.support import DRIFTNEST, command, free_port, records, started, wait_for, webhook


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("no_proxy", "127.0.0.1")


def day(faults, n_rows=6000, seed=0):
    """``faults`` maps a first row to the reading that rises for 400 rows."""
    rows = datasets.machine(n_rows, n_regimes=1, memory=0.5, n_features=3, seed=seed).arrays()[0]
    table = pd.DataFrame(rows + np.array([50, 20, 230]), columns=["flow", "heat", "volts"])
    for start, name in faults.items():
        table.loc[start : start + 399, name] += 12
    return table.round(2).assign(ticket=[f"T-{seed}-{row}" for row in range(n_rows)])


@pytest.mark.parametrize("algorithm", ["auto", "acsc"])
def test_monday_is_named_and_tuesday_pages(algorithm):
    day({1500: "flow", 3500: "heat"}).to_csv("monday.csv", index=False)
    day({1000: "flow", 2500: "heat", 4300: "volts"}, seed=1).to_csv("tuesday.csv", index=False)
    # Alerts name the labels, and ACSC's know a state again only if its radius and scale hold still.
    settings = {"parameters": {"epsilon": 6}, "scale": "none"} if algorithm == "acsc" else {}
    driftnest.run("monday.csv", "labeled.csv", save_model="model.dn", algorithm=algorithm, **settings)
    labels = pd.read_csv("labeled.csv")["cluster"]
    backup, overheating = (labels[start : start + 400].mode()[0] for start in (1500, 3500))
    Path("names.csv").write_text(f"cluster,name,muted\n{backup},backup,yes\n{overheating},=overheating,\n")
    with webhook([503]) as (url, taken):
        done = command(
            "run",
            "tuesday.csv",
            "--load-model",
            "model.dn",
            "--names",
            "names.csv",
            "--alerts",
            url,
            "-o",
            "out.jsonl",
        )
    assert done.returncode == 0, done.stderr
    told = [(alert["kind"], alert["name"]) for alert in taken]
    assert told == [("back", "=overheating"), ("over", "=overheating"), ("new", None), ("over", None)]
    assert taken[0]["summary"].startswith(f'"=overheating" (cluster {overheating}) is back: heat is 3')
    assert taken[2]["examples"][0]["ticket"].startswith("T-1-43")
    assert "Alerts: 1 back, 1 new, 2 over." in done.stderr
    assert "s3cret" not in done.stderr
    assert {row["cluster_name"] for row in records("out.jsonl")[200:900]} == {None}


@pytest.mark.parametrize("key", [None, "pump"])
def test_results_do_not_depend_on_chunks_or_on_labels(key, monkeypatch):
    table = day({3000: "flow", 5000: "heat"}, 7000).assign(
        pump=["a", "b"] * 3500, at=pd.date_range("2026-01-01", periods=7000, freq="min")
    )
    table.to_csv("in.csv", index=False)
    Path("names.csv").write_text("key,cluster,name\n" + f"{'a' * bool(key)},0,usual\n")
    options = {"key": key, "time": "at", "names": "names.csv"}
    driftnest.run("in.csv", "whole.csv", alerts="whole.jsonl", **options)
    driftnest.run("in.csv", alerts=["immediate.jsonl", "copy.jsonl"], labels="immediate", **options)
    monkeypatch.setattr(text, "BLOCK_CHARACTERS", 700)
    monkeypatch.setattr("driftnest.pipeline.pacing._GATHERED_VALUES", 1)
    driftnest.run("in.csv", "cut.csv", alerts="cut.jsonl", **options)
    alerts = records("whole.jsonl")
    assert alerts == records("cut.jsonl") == records("immediate.jsonl") == records("copy.jsonl")
    assert Path("whole.csv").read_text() == Path("cut.csv").read_text()
    named = pd.read_csv("whole.csv")
    assert (named["cluster_name"] == "usual").equals(
        (named["cluster"] == 0) & ((named["pump"] == "a") | (not key))
    )
    assert (len(alerts), alerts[0]["time"]) == (8 if key else 4, "2026-01-03T02:00:00Z")
    assert "hours and" in alerts[-1]["summary"]
    assert all(row["pump"] == alert["key"] for alert in alerts if key for row in alert["examples"])
    assert driftnest.run("in.csv", alerts="none.jsonl", min_severity=1.0, **options).n_alerts == {}


def test_a_dead_receiver_stops_nothing_and_its_alerts_wait_in_the_checkpoint(monkeypatch):
    day({3000: "flow"}).to_csv("in.csv", index=False)
    monkeypatch.setattr(outbox, "PATIENCE_SECONDS", 0.5)
    monkeypatch.setenv("HOOK", f"http://user:s3cret@127.0.0.1:{free_port()}/s3cret")
    options = {"alerts": ["env:HOOK", "alerts.jsonl"], "checkpoint": "state", "report": "page.html"}
    with pytest.warns(DriftnestWarning) as caught:
        result = driftnest.run("in.csv", **options)
    assert (result.n_rows, result.n_undelivered) == (6000, 2)
    assert "2 alert(s) could not be delivered" in str(caught[-1].message)
    saved = zipfile.ZipFile("state/checkpoint.dn").read("model.json").decode()
    assert "s3cret" not in saved + Path("page.html").read_text(encoding="utf-8") + str(
        [each.message for each in caught]
    )
    hasty = "from driftnest import cli; from driftnest.io.delivery import outbox\n"
    hasty += "outbox.PATIENCE_SECONDS = 1; cli.main()"
    with webhook(itertools.repeat(500)) as (url, _):
        arguments = "run", "in.csv", "--alerts", url, "--alerts", "alerts.jsonl", "--checkpoint", "state"
        done = subprocess.run([sys.executable, "-c", hasty, *arguments], capture_output=True, text=True)
    assert (done.returncode, "it answered 500" in done.stderr) == (1, True)
    with webhook() as (url, taken):
        monkeypatch.setenv("HOOK", url)
        assert driftnest.run("in.csv", **options).n_undelivered == 0
    assert taken == records("alerts.jsonl")


@pytest.mark.filterwarnings("ignore:.*Alerts for")
def test_the_outbox_is_bounded_and_a_refused_alert_holds_up_no_other(monkeypatch):
    day({2000: "flow", 4000: "heat"}).to_csv("in.csv", index=False)
    with webhook([400] * 3) as (url, taken), pytest.warns(DriftnestWarning, match="1 alert"):
        assert (driftnest.run("in.csv", alerts=url).n_undelivered, len(taken)) == (1, 3)
    monkeypatch.setattr(outbox, "MAX_ALERTS", 2)
    with webhook() as (url, taken), pytest.warns(DriftnestWarning, match="2 alert"):
        driftnest.run("in.csv", alerts=url)
    assert [alert["row"] for alert in taken] == [4000, 4000]


def test_apprise_delivers_a_sentence():
    pytest.importorskip("apprise")
    day({3000: "flow"}).rename(columns={"flow": "@everyone"}).to_csv("in.csv", index=False)
    with webhook() as (url, taken):
        driftnest.run("in.csv", alerts=url.replace("http", "json"))
    assert [each["title"] for each in taken] == ["driftnest: new", "driftnest: over"]
    assert taken[0]["message"].startswith("Something new: @\u200beveryone is 6")


KILLED = """
import sys, time, driftnest
from driftnest.io import text
text.BLOCK_CHARACTERS = 20_000
def progress(*_):
    print(flush=True)
    time.sleep(0.01)
alerts = ["alerts.jsonl", sys.argv[1]]
driftnest.run("in.csv", alerts=alerts, checkpoint="state", checkpoint_every=0.05, progress=progress)
"""


def test_kills_lose_no_alert():
    day(dict(zip(range(1500, 59_000, 900), itertools.cycle(["flow", "heat"]))), 60_000).to_csv(
        "in.csv", index=False
    )
    driftnest.run("in.csv", alerts="whole.jsonl")
    moments = random.Random(0)
    with webhook([200, 500, 200] * 4) as (url, taken):
        for n_kills in range(5):
            with started(sys.executable, "-c", KILLED, url, stdout=PIPE, stderr=PIPE) as process:
                process.stdout.readline()
                time.sleep(moments.uniform(0.05, 0.3))
                assert n_kills < 4 or process.wait(120) == 0
    assert len(whole := records("whole.jsonl")) > 30
    assert records("alerts.jsonl") == whole
    assert list({alert["id"]: alert for alert in taken}.values()) == whole


@pytest.mark.parametrize("labels", ["immediate", "settled"])
def test_a_live_run_pages_at_once_takes_edits_and_notices_silence(labels):
    table, port = day({1300: "flow"}, 5000), free_port()
    table.to_csv("in.csv", index=False)
    driftnest.run("in.csv", alerts="whole.jsonl")
    lines, names = Path("in.csv").read_text().splitlines(keepends=True), Path("names.csv")
    names.write_text("cluster,name\n0,first\n")
    options = (
        "-o",
        "out.jsonl",
        "--alerts",
        "alerts.jsonl",
        "--names",
        names,
        "--labels",
        labels,
        "--silence",
        "2s",
    )
    with started(*DRIFTNEST, "run", "-", *options, "--prometheus", port, stdin=PIPE, stderr=PIPE) as process:

        def send(start, stop):
            print("".join(lines[start:stop]), end="", file=process.stdin, flush=True)

        send(0, 1351)
        wait_for(lambda: len(records("alerts.jsonl")) == 2)
        assert [alert["kind"] for alert in records("alerts.jsonl")] == ["new", "silence"]
        assert 'alerts_total{kind="new"} 1.0' in urlopen(f"http://127.0.0.1:{port}/metrics").read().decode()
        names.write_text("Cluster;Name\n0;second\n")
        send(1351, 3001)
        wait_for(lambda: len(records("out.jsonl")) == 3000)
        names.write_text("cluster,name\nzero,third\n")
        send(3001, 5001)
        wait_for(lambda: len(records("out.jsonl")) == 5000)
        process.send_signal(signal.SIGTERM)
        assert "'zero' is not the id of a cluster. The last good names stay." in process.stderr.read()
    assert [records("out.jsonl")[row]["cluster_name"] for row in (900, 2900, 4900)] == [
        "first",
        "second",
        "second",
    ]
    alerts = records("alerts.jsonl")
    assert [alert for alert in alerts if alert["cause"] != "missing"] == records("whole.jsonl")
    assert [alert["kind"] for alert in alerts if alert["ends"] == alerts[1]["id"]] == ["over"]


def test_inspect_shows_the_catalog_and_writes_names_that_survive_a_spreadsheet():
    day({2000: "flow"}).to_csv("in.csv", index=False)
    result = driftnest.run("in.csv", "out.csv", save_model="model.dn")
    result.model.annotate(0, name="=1+1, [red]é").save("model.dn")
    shown = command("inspect", "model.dn", "--names", "names.csv").stdout
    assert "=1+1, [red]é" in shown
    assert "flow 62" in shown.replace("61.9", "62")
    written = pd.read_csv("names.csv", keep_default_na=False)
    assert list(written["name"]) == ["'=1+1, [red]é", ""]
    written.assign(name=["'=1+1, [red]é", "007"], muted=["", "TRUE"]).to_csv(
        "names.csv", sep=";", index=False
    )
    assert command("inspect", "model.dn", "--names", "names.csv").returncode == 0
    pd.read_csv("names.csv", dtype=str).to_excel("names.xlsx", index=False)
    for names in "names.csv", "names.xlsx":
        entries = driftnest.run(
            "in.csv", "named.csv", load_model="model.dn", names=names, learn=False
        ).model.catalog_
        assert [(each.name, each.muted) for each in entries.values()] == [
            ("=1+1, [red]é", False),
            ("007", True),
        ]
    assert (
        next(csv.DictReader(Path("named.csv").read_text(encoding="utf-8").splitlines()))["cluster_name"][:2]
        == "'="
    )
    labels = pd.read_csv("out.csv", index_col="ticket")["cluster"]
    for entry in json.loads(command("inspect", "model.dn", "--json").stdout)["models"][0]["catalog"]:
        assert [labels[row["ticket"]] for row in entry["examples"]] == [entry["id"]] * 3


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("id,name\n0,a\n", "needs the columns"),
        ("cluster,name,muted\n0,a,perhaps\n", "muted must be"),
        ("cluster,name\n0,a\n0,b\n", "listed twice"),
        ("cluster,name\n-1,noise\n", "not the id"),
        ("cluster,name,muted\n0,a,b,no\n", "4 values"),
        ("key,cluster,name\na,0,x\n", "the model has none"),
        ("cluster,name\n0,caf\xe9\n", "Save it as CSV UTF-8"),
    ],
)
def test_a_broken_names_file_is_refused(content, message):
    day({}, 100).to_csv("in.csv", index=False)
    Path("names.csv").write_text(content, encoding="cp1252")
    with pytest.raises(InputError, match=message):
        driftnest.run("in.csv", names="names.csv")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"alerts": "in.csv"}, "also an input"),
        ({"alerts": "env:DRIFTNEST_UNSET"}, "must hold a URL"),
        ({"alerts": "https:/s3cret"}, "malformed"),
        ({"alerts": "nothing://s3cret"}, "Apprise"),
        ({"alerts": "a.jsonl", "min_severity": 5}, "from 0 to 1"),
        ({"alerts": "a.jsonl", "silence": 5}, "a live input"),
        ({"parameters": {"alerts": True}}, "with --alerts"),
    ],
)
def test_wrong_options_are_refused(options, message):
    day({}, 100).to_csv("in.csv", index=False)
    with pytest.raises(InputError, match=message) as caught:
        driftnest.run("in.csv", **options)
    assert "s3cret" not in str(caught.value)


@pytest.mark.parametrize("key", [None, "pump"])
def test_a_fixed_model_pages_for_known_and_unknown_states_and_learns_nothing(key):
    day({1500: "flow"}).assign(pump="a").to_csv("monday.csv", index=False)
    day({1000: "flow", 2500: "heat", 4000: "flow"}, seed=1).assign(pump="a").to_csv("new.csv", index=False)
    driftnest.run("monday.csv", save_model="model.dn", key=key)
    options = {"load_model": "model.dn", "key": key, "learn": False, "alerts": "alerts.jsonl"}
    model = driftnest.run("new.csv", "out.csv", **options).model
    fault = pd.read_csv("out.csv")["cluster"][1200]
    begun = [(each["kind"], each["cluster"], round(each["row"], -2)) for each in records("alerts.jsonl")[::2]]
    assert begun == [("back", fault, 1000), ("new", -1, 2500), ("back", fault, 4000)]
    assert model.n_rows_seen_ == 6000


def test_a_muted_cluster_is_silent_on_a_rerun_and_a_named_one_is_named_from_its_first_alert():
    day({1500: "flow", 3500: "heat"}).to_csv("in.csv", index=False)
    Path("names.csv").write_text("cluster,name,muted\n1,,yes\n2,hot,\n")
    driftnest.run("in.csv", names="names.csv", alerts="alerts.jsonl")
    alerts = records("alerts.jsonl")
    assert [(each["kind"], each["name"]) for each in alerts] == [("new", "hot"), ("over", "hot")]
    assert all('"hot" (cluster 2)' in each["summary"] for each in alerts)


def test_a_papers_algorithm_pages_for_the_rows_of_its_last_window():
    day({3100: "flow"}, 3800).to_csv("in.csv", index=False)
    driftnest.run("in.csv", "out.csv", alerts="alerts.jsonl", algorithm="acsc")
    new, over = records("alerts.jsonl")
    assert (new["cluster"], over["kind"]) == (pd.read_csv("out.csv")["cluster"][3300], "over")
    assert (new["row"], new["raised_row"], new["examples"][0]["ticket"]) == (3100, 3799, "T-0-3100")
