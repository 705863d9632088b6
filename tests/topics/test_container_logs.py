"""Logs behind a container runtime's prefix, and logs with epoch stamps."""

import io
from pathlib import Path

import pyarrow as pa
import pytest

import driftnest
from driftnest import TopicStream
from driftnest.algorithms.topics import encoders
from driftnest.algorithms.topics.logs.masks import masked
from driftnest.storage import files
from driftnest.storage.container import read_document
from driftnest.storage.old_templates import upgrade_templates
from driftnest.table.cells.stamps import find_stamp_spelling, parse_stamps
from tests.support import records, saved_bytes

STAMP = "2026-03-01T10:00:00.123456789Z"
PREFIXES = [
    f"{STAMP} stderr F ",
    "2026-03-01T10:00:00.1234+01:00 stdout F ",
    f"{STAMP} ",
    "api-1  | ",
    "shop_api_1 | ",
    "gateway   | ",
    f"api-1  | {STAMP} ",
    "\x1b[36mapi-1  | \x1b[0m",
    "[pod/api-5d9f/app] ",
]
TRACES = {
    "java": [
        "2026-03-01 10:00:00 ERROR could not store order 7",
        "java.io.IOException: closed",
        "\tat a.Store.put(Store.java:12)",
        "Caused by: java.net.SocketException: reset",
        "\t... 3 more",
    ],
    "python": [
        "Traceback (most recent call last):",
        '  File "app.py", line 3, in put',
        "    store[key]",
        "KeyError: 'a'",
        "",
        "During handling of the above exception, another exception occurred:",
    ],
    "go": ["panic: no store", "", "goroutine 1 [running]:", "main.put(0x1)", "\t/app/main.go:12 +0x1d"],
}
HEALTHY = [f"2026-03-01 10:00:00 INFO stored order {n}" for n in range(900)]


@pytest.mark.parametrize("prefix", PREFIXES)
@pytest.mark.parametrize("language", TRACES)
def test_a_trace_behind_a_prefix_is_one_record_and_one_alert(prefix, language, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    trace = TRACES[language]
    Path("0.log").write_text("".join(f"{prefix}{line}\n" for line in HEALTHY[:800] + trace + HEALTHY[800:]))
    driftnest.run("0.log", "out.jsonl", format="lines", encoder="log", alerts="alerts.jsonl")
    ids = [row["cluster"] for row in records("out.jsonl")]
    assert ids == [ids[0]] * 800 + [ids[800]] * len(trace) + [ids[0]] * 100
    assert ids[800] != ids[0]
    assert {alert["cluster"] for alert in records("alerts.jsonl")} == {ids[800]}


@pytest.mark.parametrize("form", ["info  |   {}", f"{STAMP} {{}}", "api-1  | {}"])
def test_ordinary_lines_that_begin_like_a_prefix_stay_records(form):
    lines = [form.format(message) for message in ("ERROR disk full", "cache is warm", "user left")]
    assert len(set(TopicStream("log").fit(lines * 5).labels_)) == 3


def test_templates_that_were_saved_with_their_prefix_keep_their_ids(tmp_path, monkeypatch):
    users = ["ash", "bay", "elm", "fig", "fir", "gum", "ivy", "oak", "rue", "tea"]
    lines = [f"{PREFIXES[0]}INFO cart of {user} was priced" for user in users]
    lines += [f"{PREFIXES[0]}2026-03-01 10:00:00 ERROR disk full"] * 10
    with monkeypatch.context() as earlier:
        earlier.setattr(encoders, "masked_record", masked)
        model = TopicStream("log").fit(lines * 5)
    document = read_document(io.BytesIO(saved_bytes(model)))
    upgrade_templates(document.content["stream"]["engine"])
    files.write(tmp_path / "model.dn", document)
    later = driftnest.load(tmp_path / "model.dn").predict([lines[0].replace("ash", "yew"), lines[-1]])
    assert later.tolist() == [model.labels_[0], model.labels_[-1]]


@pytest.mark.parametrize(
    "form",
    [
        "{}.250 12 10.0.0.1 TCP_MISS/200",
        "[{}.25] SERVICE ALERT: web",
        "{}250 INFO a",
        "{}250000000,a",
        '{{"level":30,"time":{}250,"msg":"a"}}',
        "level=info ts={}.25 msg=a",
        "type=SYSCALL msg=audit({}.250:77): a",
        "api-1  | {}.25 a",
    ],
)
def test_a_line_gives_its_epoch_stamp(form):
    lines = pa.chunked_array([[form.format(1770000000), "order 1234567890 failed", form.format(1770000009)]])
    times = parse_stamps(lines, find_stamp_spelling(lines, "here"), None)
    assert times.tolist() == pytest.approx([1770000000.25, 1770000000.25, 1770000009.25], abs=1e-4, rel=0)


def test_a_date_is_found_behind_the_name_of_a_service():
    lines = pa.chunked_array([["api-1  | 2026-02-02 02:40:00 INFO a"]])
    assert parse_stamps(lines, find_stamp_spelling(lines, "here"), None).tolist() == [1770000000]


def test_alerts_from_epoch_stamps_have_dates(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    lines = [f"{1770000000 + n}000 INFO stored order {n}\n" for n in range(900)]
    lines[800] = "1770000800000 ERROR disk full\n"
    Path("app.log").write_text("".join(lines))
    options = {"format": "lines", "encoder": "log", "time": "text", "timezone": "Asia/Tokyo"}
    driftnest.run("app.log", alerts="alerts.jsonl", **options)
    assert records("alerts.jsonl")[0]["time"] == "2026-02-02T02:53:20Z"


def test_the_time_that_a_trace_takes_is_no_gap(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    lines = HEALTHY * 2 + TRACES["java"] + TRACES["java"][2:3] * 60 + HEALTHY
    stamped = (f"2026-03-01T10:{n // 60:02}:{n % 60:02}Z stdout F {line}\n" for n, line in enumerate(lines))
    Path("0.log").write_text("".join(stamped))
    driftnest.run("0.log", format="lines", encoder="log", time="text", alerts="alerts.jsonl")
    assert {alert["cause"] for alert in records("alerts.jsonl")} == {"state"}
