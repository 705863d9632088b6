"""Keys that come and go leave nothing behind, and long keys stay apart."""

import contextlib
import zipfile
from pathlib import Path
from urllib.request import urlopen

import numpy as np
import pandas as pd
import pytest
from prometheus_client.parser import text_string_to_metric_families

import driftnest
from driftnest.api.algorithms import read_saved
from driftnest.api.describe import describe
from tests.cli.test_paging import in_a_new_folder  # noqa: F401
from tests.support import free_port, records, running, wait_for


def readings(keys):
    values = np.random.default_rng(0).normal(size=(len(keys), 2)).round(2)
    return pd.DataFrame(values, columns=["flow", "heat"]).assign(host=keys)


def saved_text():
    with zipfile.ZipFile("state/checkpoint.dn") as file:
        return file.read("model.json").decode()


def samples(port, name):
    with contextlib.suppress(OSError), urlopen(f"http://127.0.0.1:{port}/metrics") as answer:
        families = text_string_to_metric_families(answer.read().decode())
        return [each for family in families for each in family.samples if each.name == name]
    return []


@pytest.mark.parametrize("fleet", [False, True])
def test_expired_keys_leave_the_checkpoint_and_the_present(fleet):
    keys = ["early"] * 1500 + [f"visitor-{number}" for number in range(6000)]
    readings(keys).to_csv("in.csv", index=False)
    driftnest.run("in.csv", key="host", fleet=fleet, max_idle=200, checkpoint="state")
    facts = describe(Path("state"), since="100000")
    present = {each["key"] for each in facts["now"]["states"]}
    assert set(keys[-200:]) <= present <= set(keys[-202:])
    assert "early" in {each["key"] for each in facts["history"]["visits"]}
    assert '"visitor-1000"' not in saved_text()


@pytest.mark.parametrize("min_severity", [0.0, 0.9])
def test_a_silent_key_that_expires_is_no_longer_open_or_scored(min_severity):
    port = free_port()
    readings(["gone", "stays"] * 20).to_csv("in.csv", index=False)
    options = {"key": "host", "max_idle": 300, "silence": 1, "min_severity": min_severity}

    def feed():
        readings(["stays"] * 5).to_csv("in.csv", index=False, header=False, mode="a")

    def is_forgotten():
        feed()
        if not Path("state/checkpoint.dn").exists():
            return False
        pulses = read_saved(Path("state")).observers["alerts"]["pulses"]
        return "stays" in dict(pulses) and "gone" not in dict(pulses)

    with running("in.csv", follow=True, alerts="a.jsonl", checkpoint="state", prometheus=port, **options):
        wait_for(lambda: samples(port, "driftnest_alert_score"))
        wait_for(is_forgotten, 30)
        assert [each.labels["key"] for each in samples(port, "driftnest_alert_score")] == ["stays"]
    told = [each["kind"] for each in records("a.jsonl") if each["key"] == "gone"]
    assert told == ([] if min_severity else ["silence", "over"])
    assert "gone" not in [each["key"] for each in describe(Path("state"))["now"]["open_alerts"]]


def test_keys_that_begin_alike_have_a_series_each():
    port = free_port()
    keys = ["/plant/line" * 12 + end for end in "ab"]
    readings(keys * 2500).to_csv("in.csv", index=False)
    with running("in.csv", key="host", follow=True, alerts="a.jsonl", prometheus=port):
        wait_for(lambda: len(samples(port, "driftnest_cluster_rows_total")) >= 2)
        for name in "driftnest_cluster_rows_total", "driftnest_alert_score":
            labels = {each.labels["key"] for each in samples(port, name)}
            assert len(labels) == 2
            assert all(len(label) <= 100 and label.startswith("/plant/line") for label in labels)


def test_a_fleet_saves_no_key_that_expired_in_its_last_batch():
    keys = [f"visitor-{number}" for number in range(6000)]
    readings(keys).to_csv("in.csv", index=False)
    driftnest.run("in.csv", key="host", fleet=True, max_idle=200, save_model="fleet.dn")
    with zipfile.ZipFile("fleet.dn") as file:
        assert 200 <= file.read("model.json").count(b"visitor-") < 1000
