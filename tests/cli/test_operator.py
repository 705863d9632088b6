"""What a running service can say of the present and the past, and what its operator can tell it."""

import itertools
import json
from dataclasses import replace
from pathlib import Path
from urllib.request import urlopen

import numpy as np
import pandas as pd
import pytest

import driftnest
from driftnest import AutoStream, InputError
from driftnest.api.describe import describe
from driftnest.io import text
from driftnest.pipeline.outputs import alert_log, journal, visit_log
from tests.cli.test_paging import day, in_a_new_folder  # noqa: F401
from tests.report.test_history import data_in
from tests.support import command, fleet_readings, free_port, records, running, wait_for


def dated(table):
    return table.assign(at=pd.date_range("2026-03-02", periods=len(table), freq="min"))


def test_inspect_leads_with_a_fault_that_no_window_has_closed_on():
    dated(day({1500: "flow", 4100: "heat"}, 4300)).to_csv("in.csv", index=False)
    Path("names.csv").write_text("cluster,name\n0,healthy\n")
    options = {"time": "at", "alerts": "alerts.jsonl", "checkpoint": "state", "names": "names.csv"}
    with running("in.csv", follow=True, **options):
        wait_for(lambda: len(records("alerts.jsonl")) == 3 and describe(Path("state"))["now"]["open_alerts"])
        lines = command("inspect", "state").stdout.splitlines()
    assert (lines[0], lines[2]) == ("Open alerts:", "Now:")
    assert lines[1].startswith("  2026-03-04 20:20:00 to now")
    assert lines[3].startswith("  cluster 2 since 2026-03-04 20:")
    for since, clusters in ("2h", [2]), ("7d", [1, 2]):
        history = json.loads(command("inspect", "state", "--since", since, "--json").stdout)["history"]
        assert [each["cluster"] for each in history["episodes"]] == clusters
    assert [each["name"] for each in history["visits"]] == ["healthy", None, "healthy", None]
    assert "to 2026-03-03 07:" in command("inspect", "state", "--cluster", 1).stdout
    for wrong in ("--since", "lately"), ("--key", "mistyped"), ("--cluster", 99):
        assert command("inspect", "state", *wrong).returncode == 2


@pytest.mark.parametrize("fleet", [False, True])
def test_visits_match_a_plain_count_however_the_run_is_cut(monkeypatch, fleet):
    monkeypatch.setattr(text, "BLOCK_CHARACTERS", 9000)
    monkeypatch.setattr(journal, "_MOST_PENDING", 300)
    table = (
        fleet_readings(6, 900)
        .drop(columns=["time", "is_faulty"])
        .sample(frac=0.9, random_state=0)
        .sort_index()
    )
    for stop in 1234, None:
        table[:stop].to_csv("in.csv", index=False)
        driftnest.run("in.csv", "out.csv", key="machine", fleet=fleet, checkpoint="state")
    wanted = set()
    for key, labels in pd.read_csv("out.csv").groupby("machine").cluster:
        for cluster in set(labels) - {-1}:
            rows = np.flatnonzero(labels == cluster)
            visits = np.split(rows, np.flatnonzero(np.diff(rows) > 50) + 1)
            wanted |= {(key, cluster, each[0], each[-1], len(each)) for each in visits if len(each) >= 5}
    facts = describe(Path("state"), "9999")
    assert {tuple(each.values())[:5] for each in facts["history"]["visits"]} == wanted
    assert len(facts["now"]["states"]) == 6


def test_the_history_admits_its_bound(monkeypatch):
    monkeypatch.setattr(visit_log, "MOST_VISITS", 3)
    day(dict(zip(range(1000, 5500, 900), itertools.cycle(["flow", "heat"])))).to_csv("in.csv", index=False)
    driftnest.run("in.csv", checkpoint="state")
    assert [
        describe(Path("state"), since)["history"]["complete_from"] is None for since in ("500", "6000")
    ] == [True, False]


def test_the_alert_log_keeps_the_latest_and_the_worst(monkeypatch):
    for name, value in ("N_LATEST", 2), ("N_WORST", 2), ("_SLACK", 0):
        monkeypatch.setattr(alert_log, name, value)
    rows = day({2000: "flow"}, 3000).drop(columns="ticket")
    [alert, over] = AutoStream(alerts=True).partial_fit(rows).alerts_
    log = alert_log.AlertLog()
    for number, severity in enumerate([0.5, 0.9, 0.5, 0.5, 0.5]):
        evidence = alert_log.Evidence(moves=["flow is high"], examples=["a row"])
        log.open(replace(alert, id=str(number), time=float(number), severity=severity), "", evidence, None)
        log.close(replace(over, ends=str(number)), None)
    assert (list(log.episodes), log.complete_from) == (["1", "3", "4"], 2.0)
    assert [len(each.evidence.examples) for each in log.episodes.values()] == [1, 1, 1]
    log.open(replace(alert, id="5", severity=0.1), "", alert_log.Evidence(["calm"], [], ["a row"]), None)
    assert [name for name, each in log.episodes.items() if each.evidence.examples] == ["1", "5"]


def test_a_report_that_is_asked_for_later_lists_the_earlier_alerts():
    table = day({2000: "flow"}, 4000)
    table[:3000].to_csv("in.csv", index=False)
    driftnest.run("in.csv", alerts="a.jsonl", checkpoint="state")
    table.to_csv("in.csv", index=False)
    driftnest.run("in.csv", alerts="a.jsonl", checkpoint="state", report="page.html")
    [shown] = data_in(Path("page.html"))["alerts"]
    page, _ = records("a.jsonl")
    assert (shown["id"], shown["closeUp"]) == (page["id"], None)
    assert len(shown["examples"]) == len(page["examples"]) > 0


@pytest.mark.parametrize("options", [{}, {"learn": False}, {"labels": "immediate"}])
def test_same_as_joins_labels_names_and_alerts_and_can_be_undone(options):
    day({1500: "flow", 3500: "heat"}).to_csv("monday.csv", index=False)
    day({2000: "heat"}, seed=1).to_csv("tuesday.csv", index=False)
    driftnest.run("monday.csv", save_model="model.dn")
    for same_as, shown, n_alerts in ("1", 1, 2), ("0", 0, 0), ("", 2, 2):
        Path("names.csv").write_text(f"cluster,name,Same as\n1,fault,\n2,,{same_as}\n")
        paths = {
            "load_model": "model.dn",
            "save_model": "model.dn",
            "names": "names.csv",
            "alerts": "a.jsonl",
        }
        catalog = driftnest.run("tuesday.csv", "out.csv", **paths, **options).model.catalog_
        assert set(pd.read_csv("out.csv").cluster[2050:2390]) == {shown}
        assert [each["cluster"] for each in records("a.jsonl")] == [shown] * n_alerts
        assert catalog[2].merged_into == (shown if same_as else None)
    Path("names.csv").write_text("cluster,same_as\n1,2\n2,1\n")
    with pytest.raises(InputError, match="circle"):
        driftnest.run("tuesday.csv", names="names.csv")


def spiked(height, name="heat", seed=0):
    table = day({}, 3000, seed).drop(columns="ticket")
    table.loc[2000, name] += height
    return table


def test_a_false_alert_stays_quiet_unless_it_is_another_or_far_worse():
    spiked(12).to_csv("in.csv", index=False)
    driftnest.run("in.csv", alerts="a.jsonl", checkpoint="state")
    marked = "inspect", "state", "--names", "names.csv", "--false-alert"
    assert command(*marked, records("a.jsonl")[0]["id"]).returncode == 0
    assert "knows no alert" in command(*marked, "mistyped").stderr
    assert pd.read_csv("names.csv", index_col="cluster").quiet[-1].startswith("spike of heat up to 0.")
    for table, n_alerts in (spiked(13, seed=1), 0), (spiked(12, "flow"), 2), (spiked(50), 2):
        table.to_csv("in.csv", index=False)
        assert sum(driftnest.run("in.csv", alerts="a.jsonl", names="names.csv").n_alerts.values()) == n_alerts
    [alert, _] = AutoStream(alerts=True).partial_fit(spiked(12)).alerts_
    model = AutoStream(alerts=True).partial_fit(spiked(12)[:1500]).mark_false(alert)
    assert model.partial_fit(spiked(12)[1500:]).alerts_ == []


@pytest.mark.parametrize("key", [None, "pump"])
def test_prometheus_gets_open_alerts_and_each_clusters_rows(key):
    day({2800: "flow"}, 3000).assign(pump='a"b').to_csv("in.csv", index=False)
    options = {"key": key, "prometheus": (port := free_port()), "alerts": "a.jsonl", "silence": "never"}
    labels = 'key="a\\"b"' if key else 'key=""'

    def page():
        found = records("a.jsonl") and urlopen(f"http://127.0.0.1:{port}/metrics").read().decode()
        return 'driftnest_open_alerts{cause="state"} 1.0' in found and found

    with running("in.csv", follow=True, **options):
        served = wait_for(page)
    assert f'driftnest_open_alert_severity{{cause="state",cluster="1",{labels}}} 0.' in served
    assert f'driftnest_cluster_rows_total{{cluster="0",{labels},name=""}} 2' in served


def test_a_run_may_gain_names_and_its_output_keeps_its_columns():
    table = dated(day({1500: "flow", 3500: "heat", 5000: "heat"}))
    options = {"time": "at", "alerts": "a.jsonl", "checkpoint": "state"}
    table[:4500].to_csv("in.csv", index=False)
    driftnest.run("in.csv", "out.csv", **options)
    Path("names.csv").write_text("cluster,name,same_as\n1,fault,\n2,,1\n")
    table.to_csv("in.csv", index=False)
    driftnest.run("in.csv", "out.csv", names="names.csv", **options)
    assert list(pd.read_csv("out.csv")) == [*table, "cluster", "outlier_score"]
    assert [each["name"] for each in records("a.jsonl")] == [None] * 4 + ["fault"] * 2
    visits = describe(Path("state"), cluster=1)["history"]["visits"]
    assert [each["name"] for each in visits] == ["fault"] * 3
