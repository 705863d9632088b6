"""What reaches a person: behind the real Alertmanager, and at mocks of the other services."""

import contextlib
import json
import threading
import time
from pathlib import Path
from subprocess import DEVNULL
from urllib.request import urlopen

import pytest

import driftnest
from driftnest import InputError
from driftnest.io.delivery import outbox
from driftnest.io.delivery.protocol import DeliveryError, Receiver
from driftnest.io.delivery.receivers import receiver_at
from driftnest.storage.container import Document
from driftnest.storage.from_format_3 import from_format_3
from tests.cli.test_delivery import UUID, delivered, service  # noqa: F401
from tests.cli.test_paging import day, in_a_new_folder  # noqa: F401
from tests.support import command, free_port, needs_program, records, started, wait_for, webhook

pytestmark = pytest.mark.filterwarnings("ignore:.*Alerts for")


def alert(name, ends=None, **fields):
    record = {
        "id": name,
        "ends": ends,
        "kind": "over" if ends else "spike",
        "cause": "spike",
        "key": None,
        "cluster": 0,
        "name": None,
        "summary": "It is over." if ends else f"A spike of {name}.",
        "time": 0,
        "severity": 0.7,
        "contrasts": [],
        "examples": [],
    }
    return json.dumps(record | fields)


@contextlib.contextmanager
def alertmanager(**timers):
    """Yield its address, and a function that lists the status and summary of what its receiver has got."""
    address = f"127.0.0.1:{free_port()}"

    def is_ready():
        with contextlib.suppress(OSError), urlopen(f"http://{address}/api/v2/alerts"):
            return True

    with webhook() as (url, taken):
        config = {
            "route": {"receiver": "person", **timers},
            "receivers": [{"name": "person", "webhook_configs": [{"url": url}]}],
        }
        Path("am.yml").write_text(json.dumps(config))
        flags = "--config.file=am.yml", f"--web.listen-address={address}", "--cluster.listen-address="

        def told():
            alerts = [each for message in list(taken) for each in message["alerts"]]
            return [(each["status"], each["annotations"]["summary"]) for each in alerts]

        with started("prometheus-alertmanager", *flags, "--storage.path=am", stderr=DEVNULL):
            wait_for(is_ready)
            yield f"alertmanager://{address}", told


@pytest.mark.slow
@needs_program("prometheus-alertmanager")
def test_a_spike_passes_both_of_alertmanagers_waits_and_is_resolved_after_the_run_has_ended():
    with alertmanager(group_wait="1s", group_interval="4s") as (address, told):
        delivered(receiver_at(address, {}), alert("flow"), alert("a", ends="flow"))
        wait_for(lambda: ("firing", "A spike of flow.") in told(), 10)
        # The group has just been sent, so this one waits for the whole interval.
        delivered(receiver_at(address, {}), alert("heat"), alert("b", ends="heat", severity=0.1))
        wait_for(lambda: ("firing", "A spike of heat.") in told(), 10)
        wait_for(lambda: ("resolved", "A spike of heat.") in told(), 20)
        assert ("resolved", "A spike of flow.") in told()


@pytest.mark.slow
@needs_program("prometheus-alertmanager")
def test_a_spike_passes_alertmanagers_default_wait_though_a_restart_comes_before_its_over():
    with alertmanager() as (address, told):
        state = delivered(receiver_at(address, {}), alert("flow")).commit()
        box = outbox.Outbox("it", receiver_at(address, {}), threading.Event())
        box.resume(state | {"waiting": [[alert("a", ends="flow"), None]]})
        box.close()
        assert wait_for(told, 45) == [("firing", "A spike of flow.")]


def test_alertmanager_is_told_of_an_end_again_for_a_while(monkeypatch):
    monkeypatch.setattr(outbox, "RENEWAL_SECONDS", 0.05)
    monkeypatch.setattr("driftnest.io.delivery.alertmanager._RESOLVED_SECONDS", 2.0)
    with webhook() as (url, taken):
        receiver = receiver_at(f"alertmanager://{url.split('/')[2]}", {})
        box = outbox.Outbox("it", receiver, threading.Event())
        box.write_records([alert("a", ends="flow")], [None])
        wait_for(lambda: len(taken) >= 6, 10)
        wait_for(lambda: not box.commit()["open"], 10)
        box.close()
        n_sent = len(taken)
        time.sleep(0.2)
    assert len(taken) == n_sent
    assert len({message[-1]["endsAt"] for message in taken[1:]}) == 1


@pytest.mark.parametrize(
    ("scheme", "endpoint"),
    [
        ("opsgenie", "https://api.opsgenie.com/v2/alerts"),
        ("jira", "https://api.atlassian.com/jsm/ops/integration/v2/alerts"),
    ],
)
def test_opsgenie_and_jira_get_a_priority_and_a_title_and_are_resolved(service, scheme, endpoint):  # noqa: F811
    pytest.importorskip("apprise")
    urls, taken = service
    delivered(receiver_at(f"{scheme}://{UUID}", {}), alert("flow"), alert("heat", severity=0.3))
    delivered(receiver_at(f"{scheme}://{UUID}?priority=p4", {}), alert("volts"), alert("a", ends="flow"))
    assert [(each.get("alias"), each["priority"], each["message"]) for each in taken[:3]] == [
        ("flow", "P1", "driftnest: A spike of flow."),
        ("heat", "P3", "driftnest: A spike of heat."),
        ("volts", "P4", "driftnest: A spike of volts."),
    ]
    assert urls[3:] == [f"{endpoint}/flow/close?identifierType=alias"]


def test_splunk_gets_a_severity_and_a_title(service):  # noqa: F811
    pytest.importorskip("apprise")
    _, taken = service
    delivered(receiver_at("victorops://team@abc", {}), alert("flow"), alert("heat", severity=0.3))
    assert [(each["message_type"], each["entity_display_name"]) for each in taken] == [
        ("CRITICAL", "driftnest: A spike of flow."),
        ("WARNING", "driftnest: A spike of heat."),
    ]


@pytest.mark.parametrize("start", ["https://discord.com/api/v10/webhooks", "discord:/"])
def test_discord_gets_its_thread_and_no_more_than_it_takes(service, start):  # noqa: F811
    pytest.importorskip("apprise")
    urls, taken = service
    delivered(receiver_at(f"{start}/123/ab-c?thread_id=456", {}), alert("a", summary="long " * 1000))
    assert urls == ["https://discord.com/api/webhooks/123/ab-c?thread_id=456"]
    assert len(taken[0]["content"]) <= 2000


@pytest.mark.parametrize(("n_columns", "n_examples_kept"), [(10, 3), (12_000, 1), (40_000, 0)])
def test_pagerduty_gets_what_fits_of_wide_rows(service, n_columns, n_examples_kept):  # noqa: F811
    _, taken = service
    row = {f"température {number}": 0.25 for number in range(n_columns)}
    contrasts = [{"feature": "flow"}]
    delivered(receiver_at("pagerduty://key", {}), alert("a", examples=[row] * 3, contrasts=contrasts))
    assert len(json.dumps(taken[0])) <= 512_000
    details = taken[0]["payload"]["custom_details"]
    assert (details["examples"], details["contrasts"]) == ([row] * n_examples_kept, contrasts)


def test_an_alert_that_is_too_large_for_any_receiver_goes_without_its_examples():
    taken = []

    def send(line, key):
        if len(line) > 1000:
            raise DeliveryError("it answered 413", is_refusal=True)
        taken.append(json.loads(line)["examples"])

    large = alert("a", examples=[{"text": "x" * 1000}])
    box = delivered(Receiver(send), large, alert("b", examples=[{"text": "x"}]))
    assert (box.n_undelivered, taken) == (0, [[], [{"text": "x"}]])


@pytest.mark.parametrize(("given", "sent"), [("Error", "error"), ("warn", "warning"), ("CRIT", "critical")])
def test_pagerduty_gets_only_a_severity_that_it_knows(service, given, sent):  # noqa: F811
    _, taken = service
    delivered(receiver_at(f"pagerduty://key?severity={given}", {}), alert("a"))
    assert taken[0]["payload"]["severity"] == sent


@pytest.mark.parametrize(("query", "hint"), [("severity=high", "critical"), ("region=emea", "eu")])
def test_a_setting_that_pagerduty_does_not_know_is_refused_at_once(query, hint):
    with pytest.raises(InputError, match=hint):
        receiver_at(f"pagerduty://key?{query}", {})


@pytest.mark.parametrize(
    "typo",
    [
        "pagerduty:s3cret",
        "PagerDuty:/s3cret",
        "pagerduty//s3cret",
        "pager-duty:s3cret",
        "opsgenie:s3cret",
        "splunk:team@s3cret",
        "46elks:s3cret",
        "kafka:s3cret/topic",
        "hooks.example.invalid/services/s3cret",
    ],
)
def test_a_mistyped_url_is_refused_and_is_neither_shown_nor_made_a_file(typo):
    day({}, 100).to_csv("in.csv", index=False)
    done = command("run", "in.csv", "--alerts", typo)
    assert done.returncode != 0
    assert "SCHEME://" in done.stderr
    assert "s3cret" not in done.stdout + done.stderr
    assert [path.name for path in Path().iterdir()] == ["in.csv"]


@pytest.mark.parametrize("name", ["pump:7.jsonl", "alerts-2026-03-02T10:30", "./pump:7", "alerts"])
def test_a_file_for_alerts_may_have_a_colon_in_its_name(name):
    day({2000: "flow"}, 3000).to_csv("in.csv", index=False)
    driftnest.run("in.csv", alerts=name)
    assert records(name)[0]["kind"] == "new"


def test_an_old_alert_in_an_outbox_gets_its_cause_in_the_upgrade():
    old = json.dumps({"id": "a", "kind": "new"})
    state = {"waiting": [[old, None], [alert("b"), "pump"]], "open": [["a", old]], "n_lost": 0, "tag": ""}
    outputs = [["rows", None], ["alerts to 1", state]]
    content = {"outputs": outputs, "periods": None, "observers": [], "names": [], "choices": {"dict": []}}
    content["position"] = {"files": []}
    upgraded = dict(from_format_3(Document(3, "checkpoint", content)).content["outputs"])["alerts to 1"]
    assert [json.loads(line)["cause"] for line, _ in upgraded["waiting"]] == ["state", "spike"]
    assert json.loads(upgraded["open"][0][1])["cause"] == "state"
