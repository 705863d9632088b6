"""Each service gets its own protocol, against mocks on loopback and the real Alertmanager."""

import contextlib
import json
import threading
import time
import warnings
from pathlib import Path
from subprocess import DEVNULL
from urllib.request import urlopen

import numpy as np
import pytest
import requests

import driftnest
from driftnest import DriftnestWarning, InputError
from driftnest.io.delivery import outbox
from driftnest.io.delivery.protocol import DeliveryError, Receiver
from driftnest.io.delivery.receivers import receiver_at
from tests.cli.test_paging import day, in_a_new_folder  # noqa: F401
from tests.support import free_port, needs_program, records, running, started, wait_for, webhook

pytestmark = pytest.mark.filterwarnings("ignore:.*Alerts for")
UUID = "01234567-89ab-cdef-0123-456789abcdef"


def alert(name, ends=None, summary="Something new."):
    record = {"id": name, "ends": ends, "kind": "over" if ends else "new", "key": None, "summary": summary}
    return json.dumps(record | {"time": 0, "severity": 0.7})


def delivered(receiver, *lines):
    box = outbox.Outbox("it", receiver, threading.Event())
    box.write_records(list(lines), [None] * len(lines))
    box.close()
    return box


@pytest.fixture
def service(monkeypatch):
    """Turn every request to a mock. Yield the URLs that were meant, and the bodies."""
    urls, send = [], requests.Session.send

    def diverted(session, request, **options):
        urls.append(request.url)
        request.url = mock
        response = send(session, request, **options | {"proxies": {}})
        response._content = b"ok" if "slack" in urls[-1] else b'{"requestId": "1"}'
        return response

    monkeypatch.setattr(requests.Session, "send", diverted)
    with webhook() as (mock, taken):
        yield urls, taken


def test_alerts_wait_for_their_own_receiver_when_another_is_put_before_it(monkeypatch):
    day({3000: "flow"}).to_csv("in.csv", index=False)
    monkeypatch.setattr(outbox, "PATIENCE_SECONDS", 0.2)
    with webhook() as (first, unrelated), webhook() as (second, taken):
        pager = f"pagerduty+http://key@{second.split('/')[2]}"
        with pytest.warns(DriftnestWarning, match="could not be delivered"):
            driftnest.run(
                "in.csv", alerts=f"pagerduty+http://key@127.0.0.1:{free_port()}", checkpoint="state"
            )
        driftnest.run("in.csv", alerts=[first, pager], checkpoint="state")
    assert (unrelated, [each["event_action"] for each in taken]) == ([], ["trigger", "resolve"])


def test_slack_and_discord_get_their_own_json_and_call_on_nobody(service):
    pytest.importorskip("apprise")
    urls, taken = service
    for url in "https://hooks.slack.com/services/T0A/B0B/abcd", "https://discord.com/api/webhooks/123/ab-c":
        assert (
            delivered(receiver_at(url, {}), alert("a", summary="<!channel> & @everyone")).n_undelivered == 0
        )
        assert urls[-1] == url
    assert taken[0]["attachments"][0]["text"].startswith("&lt;!channel&gt; &amp; @\u200beveryone")
    assert "@\u200beveryone" in taken[1]["content"]


def test_opsgenie_and_splunk_close_the_right_incident_after_a_restart(service):
    pytest.importorskip("apprise")
    urls, taken = service
    for url in f"opsgenie://{UUID}", f"splunk://team@{UUID.replace('-', '')}":
        delivered(receiver_at(url, {}), alert("a"), alert("b"))
        delivered(receiver_at(url, {}), alert("c", ends="a"))
    assert [each["alias"] for each in taken[:2]] == ["a", "b"]
    assert urls[2] == "https://api.opsgenie.com/v2/alerts/a/close?identifierType=alias"
    told = [(each["entity_id"], each["message_type"]) for each in taken[3:]]
    assert told == [("a", "CRITICAL"), ("b", "CRITICAL"), ("a", "RECOVERY")]


@pytest.mark.parametrize("address", ["pagerduty://s3cret", "pagerduty://s3cret@apikey/?region=us"])
def test_pagerduty_resolves_what_it_triggered(service, address):
    day({2000: "flow", 4000: "heat"}).to_csv("in.csv", index=False)
    driftnest.run("in.csv", alerts=[address, "alerts.jsonl"])
    (urls, taken), alerts = service, records("alerts.jsonl")
    assert set(urls) == {"https://events.pagerduty.com/v2/enqueue"}
    assert [(each["routing_key"], each["event_action"]) for each in taken] == [
        ("s3cret", "trigger"),
        ("s3cret", "resolve"),
    ] * 2
    keys = [alerts[place]["id"] for place in (0, 0, 2, 2)]
    assert [each["dedup_key"] for each in taken] == [each["episode"] for each in alerts] == keys
    payload = taken[0]["payload"]
    assert (payload["summary"], payload["source"]) == (alerts[0]["summary"], "driftnest")
    assert payload["severity"] in ("critical", "error", "warning", "info")


@needs_program("prometheus-alertmanager")
def test_an_alert_stays_open_in_alertmanager_until_it_is_over(monkeypatch):
    monkeypatch.setattr(outbox, "RENEWAL_SECONDS", 0.2)
    address, table = f"127.0.0.1:{free_port()}", day({2000: "flow"})
    Path("am.yml").write_text(
        "global: {resolve_timeout: 1s}\n"
        "route: {receiver: none, group_wait: 1s, group_interval: 1s}\n"
        "receivers: [{name: none}]\n"
    )
    flags = (
        "--config.file=am.yml",
        "--storage.path=am",
        f"--web.listen-address={address}",
        "--cluster.listen-address=",
    )
    options = {
        "alerts": f"alertmanager://{address}?team=ops",
        "checkpoint": "state",
        "follow": True,
        "silence": "never",
    }

    def firing():
        with contextlib.suppress(OSError), urlopen(f"http://{address}/api/v2/alerts") as answer:
            return json.load(answer)

    table[:2200].to_csv("in.csv", index=False)
    with started("prometheus-alertmanager", *flags, stderr=DEVNULL):
        wait_for(lambda: firing() == [])
        driftnest.run("in.csv", stop_at_end=True, **options)
        time.sleep(1.5)
        [opened] = firing()
    assert (opened["labels"]["team"], opened["annotations"]["summary"][:13]) == ("ops", "Something new")
    with started("prometheus-alertmanager", *flags, stderr=DEVNULL), running("in.csv", **options):
        assert wait_for(firing)[0]["labels"] == opened["labels"]  # Though both have restarted.
        table[2200:].to_csv("in.csv", index=False, header=False, mode="a")
        wait_for(lambda: firing() == [], 30)
        time.sleep(0.5)
        assert firing() == []


@pytest.mark.parametrize("error", [DeliveryError("it said no", None), RuntimeError("fatal")])
def test_one_alert_that_always_fails_blocks_no_other(error):
    taken = []

    def send(line, key):
        if json.loads(line)["id"] == "a":
            raise error
        taken.append(json.loads(line)["id"])

    with pytest.warns(DriftnestWarning, match="is lost, since .*: Something new"):
        box = delivered(Receiver(send), alert("a"), alert("b", ends="a"), alert("c"), alert("d", ends="c"))
    assert (taken, box.n_lost) == (["c", "d", "b"], 1)


def test_an_outage_that_does_not_say_so_loses_nothing(monkeypatch):
    monkeypatch.setattr(outbox, "_LONGEST_PAUSE", 0.01)
    failures, taken = list(range(9)), []

    def send(line, key):
        if failures and failures.pop() is not None:
            raise DeliveryError("it said no", None)
        taken.append(json.loads(line)["id"])

    assert delivered(Receiver(send), alert("a"), alert("b", ends="a"), alert("c")).n_undelivered == 0
    assert [name for name in taken if name != "c"] == ["a", "b"]


def test_a_fatal_kafka_error_is_outlived(monkeypatch):
    kafka, sent = pytest.importorskip("confluent_kafka"), []

    class Sink:
        def __init__(self, topic):
            self.take_refused = list

        def write_records(self, lines, keys):
            sent.extend(lines)
            if len(sent) == 1:
                raise kafka.KafkaException(kafka.KafkaError(kafka.KafkaError._FATAL, fatal=True))

    monkeypatch.setattr("driftnest.io.delivery.receivers.KafkaSink", Sink)
    assert delivered(receiver_at("kafka://127.0.0.1:1/alerts", {}), alert("a"), alert("b")).n_undelivered == 0


def test_retry_after_is_obeyed_and_each_outage_is_told():
    heard = []
    with (
        webhook([429, 200, 503], {"Retry-After": "1"}, heard) as (url, taken),
        pytest.warns(DriftnestWarning) as said,
    ):
        delivered(receiver_at(url, {}), alert("a"), alert("b"))
    assert (len(taken), len(heard), heard[1][0] - heard[0][0] >= 1) == (2, 4, True)
    assert ["429" in str(said[0].message), "503" in str(said[1].message)] == [True, True]


@pytest.mark.slow
def test_a_slow_receiver_gets_each_alert_once():
    heard = []
    with webhook((time.sleep(11) or 200 for _ in range(2)), heard=heard) as (url, _):
        assert (delivered(receiver_at(url, {}), alert("a"), alert("b")).n_undelivered, len(heard)) == (0, 2)


def test_an_incident_is_resolved_when_its_key_expires_or_a_restart_asks_for_less():
    table = day({2000: "flow"}).assign(pump=np.where(np.arange(6000) < 2200, "a", "b"))
    table.to_csv("in.csv", index=False)
    driftnest.run("in.csv", key="pump", max_idle=500, alerts="a.jsonl")
    for stop, least in (2200, 0.0), (None, 1.0):
        table[:stop].to_csv("in.csv", index=False)
        driftnest.run("in.csv", ignore="pump", alerts="b.jsonl", checkpoint="state", min_severity=least)
    assert [each["kind"] for each in records("a.jsonl") + records("b.jsonl") if each["key"] != "b"] == [
        "new",
        "over",
    ] * 2


def test_a_missing_package_is_named(monkeypatch):
    monkeypatch.setattr(pytest.importorskip("apprise").plugins.N_MGR["mqtt"], "enabled", False)
    with pytest.raises(InputError, match="paho-mqtt"):
        receiver_at("mqtt://127.0.0.1/alerts", {})


@pytest.mark.parametrize("n_kept", [20, 25, 28])
def test_a_names_file_that_was_cut_short_takes_no_name_away(n_kept):
    table, names = day({1500: "flow", 3000: "heat"}), "cluster,name\n0,well\n1,leaking\n2,hot\n"
    table[:4000].to_csv("in.csv", index=False)
    Path("names.csv").write_text(names)
    with (
        warnings.catch_warnings(record=True, action="always") as said,
        running("in.csv", "out.jsonl", follow=True, names="names.csv") as run,
    ):
        wait_for(lambda: len(records("out.jsonl")) == 4000)
        Path("names.csv").write_text(names[:n_kept])
        wait_for(lambda: any("cut short" in str(each.message) for each in said), 10)
    assert [entry.name for entry in run.result().model.catalog_.values()] == ["well", "leaking", "hot"]
