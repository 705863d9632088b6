"""Logs as programs write them: templates, records of several lines, times and alerts."""

import contextlib
import io
import json
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import driftnest
from driftnest import InputError, TopicStream
from driftnest.io import text
from driftnest.table.cells.stamps import find_stamp_spelling, parse_stamps
from tests.support import agreement, check_event_grammar, records, saved_bytes

START = datetime(2025, 12, 31, 23, 30, tzinfo=UTC)
NAMES = ["ash", "bay", "elm", "fig", "fir", "gum", "ivy", "oak", "rue", "tea", "yew", "box"]
USUAL = "INFO order {} stored", "INFO cache warm after {} ms", "WARN node {} is slow"


def at(seconds, form="%Y-%m-%d %H:%M:%S"):
    return (START + timedelta(seconds=float(seconds))).strftime(form)


def service(n_lines, odd=None):
    kinds = np.random.default_rng(0).integers(3, size=n_lines)
    return [f"{at(row)} {(odd or {}).get(row, USUAL[kind]).format(row)}" for row, kind in enumerate(kinds)]


def ids_of(lines):
    return TopicStream("log").fit(lines).labels_


@pytest.mark.parametrize(
    ("lines", "templates"),
    [
        (
            ["2026-01-05T10:00:01.5Z INFO [812] got 0x1f from 10.0.0.1:80"],
            ["<*> INFO [<*>] got <*> from <*>"],
        ),
        (
            ["Jan  5 10:00:01 web sshd[9]: read /etc/ssh/key", "Feb 11 01:02:03 web sshd[71]: read ~/a"],
            ["<*> web sshd[<*>]: read <*>"],
        ),
        (
            [f"Invalid user {name} from 1.2.3.4" for name in ("ann", "bob", "cy", "di")],
            ["Invalid user <*> from <*>"],
        ),
        (
            ["session opened for root", "session closed for root"],
            ["session opened for root", "session closed for root"],
        ),
        (
            ["mail to a@b.org, see https://c.org/d?e=f", "mail to x@y.z, see http://g"],
            ["mail to <*>, see <*>"],
        ),
        (["login failed for host=1.2.3.4", "login failed for host=mars"], ["login failed for host=<*>"]),
    ],
)
def test_templates(lines, templates):
    model = TopicStream("log").fit(lines)
    assert [model.catalog_[cluster].profile.template for cluster in sorted(set(model.labels_))] == templates
    check_event_grammar(model.events_)


@pytest.mark.parametrize(
    ("healthy", "failure"),
    [
        ([f"job 1 is {state}" for state in ("queued", "running", "done")], "job 1 is stalled"),
        ([f"job 1 ran as {name}" for name in NAMES], "job 1 ran as failed"),
        (["\x1b[32mINFO\x1b[0m probe ended"], "\x1b[31mERROR\x1b[0m probe ended"),
        (["I0414 10:00:00.123 7 pod.go:12] sync ended"], "E0414 10:00:00.123 7 pod.go:12] sync ended"),
        (["<14>Jan  5 10:00:01 web app: sync ended"], "<11>Jan  5 10:00:01 web app: sync ended"),
        (["ts=1 level=info msg=synced"], "ts=1 level=error msg=synced"),
        (['{"ts":1,"level":"info","msg":"synced"}'], '{"ts":1,"level":"error","msg":"synced"}'),
        (
            [f'::1 "GET /a HTTP/1.1" {code} 5 "-" "curl"' for code in (200, 304)],
            '::1 "GET /a HTTP/1.1" 502 5 "-" "curl"',
        ),
        (["2025-01-05 10:00:01 INFO served"], "java.lang.OutOfMemoryError: Java heap space"),
        (["2025-01-05 10:00:01 WARN slow query"], "panic: runtime error: nil map"),
        (['{"level":30,"msg":"synced"}'], '{"level":50,"msg":"synced"}'),
        (["[INF] GET /a responded 200 in 3 ms"], "[INF] GET /a responded 500 in 3 ms"),
        (["status=404 then status=200"], "status=404 then status=500"),
        ([f"job 1 ended with {name}" for name in NAMES], "job 1 ended with OOMKilled"),
        (["backup exited with code 0"], "backup exited with code 137"),
        (["2025-01-05 10:00:01 INFO served"], "Traceback (most recent call last):"),
        (["2025-01-05 10:00:01 INFO served"], "Segmentation fault"),
    ],
)
def test_a_failure_never_hides_in_a_healthy_template(healthy, failure):
    lines = healthy * (1500 // len(healthy))
    model = TopicStream("log", alerts=True).partial_fit([*lines, *[failure, healthy[0]] * 20])
    assert model.labels_[-2] not in model.labels_[: len(lines)]
    assert [alert.cluster for alert in model.alerts_ if alert.kind == "new"] == [model.labels_[-2]]


@pytest.mark.parametrize(
    "lines",
    [
        ["Apr 14, 2025 11:59:59 AM saved it", "Apr 14, 2025 12:00:00 PM saved it"],
        ["Sun Mar 30 01:59:59 CET 2025 saved it", "Tuesday, 1 April 2025 03:00:00 CEST saved it"],
        [f"Jan  5 10:00:01 {host} cron[12]: job started" for host in ("web", "db")],
        [f"2025-01-05 10:00:01 INFO [{thread}] pool opened" for thread in ("main", "worker")],
        [f"2025-01-05 10:00:01|{name}|LOGIN|OK|web" for name in NAMES],
        [f"query for {' '.join(NAMES[row : row + row % 4 + 1])} gave no rows" for row in range(12)],
        [f"设备{number}温度过高" for number in (1, 22)],
        ["sync ended with 3 items", json.dumps(list(b"\x1b[33msync ended with 41 items\x1b[0m"))],
        ["ERROR no such order", "ERROR no such order\njava.lang.IllegalStateException\n\tat a.B.c(B.java:1)"],
    ],
)
def test_what_varies_makes_no_new_template(lines):
    assert set(ids_of(lines * 10)) == {0}


def test_a_header_is_learned_from_the_lines_that_show_its_end():
    lines = ["Jan  5 10:00:01 web cron[12]: job started"]
    lines += [f"Jan  5 10:00:01 {host} kernel: link is up" for host in ("web", "db")] * 10
    assert ids_of(lines).tolist() == [0] + [1] * 20


JAVA = ["java.io.IOException: closed", "\tat a.B.c(B.java:1)", "Caused by: a.Oops", "\t... 3 more"]
PYTHON = ["Traceback (most recent call last):", '  File "a.py", line 1, in f', "    g()", "KeyError: 'x'"]


@settings(max_examples=10)
@given(trace=st.sampled_from([JAVA, PYTHON]), cut=st.integers(1, 17))
def test_a_trace_gets_the_id_of_its_record_across_calls_and_restarts(trace, cut):
    lines = [f"{at(0)} INFO served", f"{at(1)} ERROR lost an order", *trace] * 3
    first = TopicStream("log").partial_fit(lines[:cut])
    rest = driftnest.load(io.BytesIO(saved_bytes(first))).partial_fit(lines[cut:])
    assert [*first.labels_, *rest.labels_] == [0, 1, 1, 1, 1, 1] * 3


@pytest.mark.parametrize(
    ("line", "pages"),
    [
        ('{"time": "2025-01-05 10:00:01", "level": "critical", "msg": "db down"}', True),
        ("2025-01-05T10:00:01Z\terror\tmain.go:12\tdb down", True),
        ("fail: App.Worker[0]", True),
        ('INFO: 1.2.3.4:5 - "GET /a HTTP/1.1" 500 Internal Server Error', True),
        ("2025-01-05 10:00:01 UTC [12] LOG:  statement: SELECT 1 WHERE state = 'FATAL'", False),
        ("Jan  5 10:00:01 web app[1]: sync finished, error: none", False),
    ],
)
def test_one_line_pages_if_its_own_level_is_an_error(line, pages):
    assert len(TopicStream("log", alerts=True).partial_fit([*service(600), line]).alerts_) == pages


def test_the_lines_of_a_trace_are_no_flood():
    lines = service(3000)
    lines[2000:2000] = [f"{at(2000)} WARN node 1 is slow", *JAVA * 100]
    times = np.r_[:2000, [2000] * 401, 2000:3000]
    assert TopicStream("log", alerts=True).partial_fit(lines, timestamps=times).alerts_ == []


def test_the_first_error_of_its_kind_pages_once_and_outranks_a_flood_of_info():
    odd = {
        100: "FATAL journal {} is full",
        1000: "ERROR lease of ash is lost",
        1400: "ERROR lease of bay is lost",
    }
    odd |= dict.fromkeys(range(2000, 2100), "INFO replaying segment {}")
    alerts = TopicStream("log", alerts=True).partial_fit(service(3000, odd)).alerts_
    fatal, error, info = (alert for alert in alerts if alert.kind != "over")
    assert (fatal.raised_row, error.raised_row, info.row) == (100, 1000, 2000)
    assert fatal.severity > error.severity > info.severity
    assert len(alerts) == 6


@pytest.mark.parametrize(
    "form",
    [
        "%Y-%m-%dT%H:%M:%SZ a",
        "[%Y/%m/%d %H:%M:%S,000] a",
        '10.0.0.1 - - [%d/%b/%Y:%H:%M:%S +0000] "GET /"',
        "%b %d, %Y %I:%M:%S %p a",
        "[%a %b %d %H:%M:%S %Y] a",
        "<14>%b %e %H:%M:%S web a",
        "E%m%d %H:%M:%S.000000 1 a.go:1] a",
        "%m-%d %H:%M:%S.000 1 1 I a",
        "%Y%m%d-%H:%M:%S|a",
        "%d.%m.%Y %H:%M:%S a",
        "%a %b %d %H:%M:%S CET %Y a",
        '{"log":"expires 2030-01-01 00:00:00","time":"%Y-%m-%dT%H:%M:%SZ"}',
        'time="%Y-%m-%d %H:%M:%S" level=info',
    ],
)
def test_a_line_gives_its_own_time_across_a_new_year(form):
    lines = pa.chunked_array([[at(5, form), "DETAIL: Key (d)=(2031-01-01 00:00:00) exists", at(3600, form)]])
    times = parse_stamps(lines, find_stamp_spelling(lines, "here"), START.timestamp())
    assert (times - START.timestamp()).tolist() == [5, 5, 3600]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("17/06/09 20:10:52 a", "the year first"),
        ("01/02/2025 20:10:52 a", "month first"),
        ("a", "no line has"),
    ],
)
def test_an_unclear_time_is_refused_with_its_cause(line, cause):
    with pytest.raises(InputError, match=cause):
        find_stamp_spelling(pa.chunked_array([[line]]), "here")


def test_a_run_by_the_lines_own_times_sees_a_flood_and_resumes_exactly(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    seconds = np.random.default_rng(0).exponential(np.repeat([2, 0.04], [3000, 1500])).cumsum()
    lines = [
        f"{at(second, '%b %d %H:%M:%S')} {USUAL[row % 3].format(row)}"
        + "\n\tat a.B.c(B.java:1)" * (row % 7 == 0)
        for row, second in enumerate(seconds)
    ]
    Path("app.log").write_text("\n".join(lines) + "\n")

    def run(name, **more):
        told = {"format": "lines", "encoder": "log", "time": "text", "alerts": f"{name}-alerts.jsonl"}
        driftnest.run("app.log", f"{name}.jsonl", **told, **more)
        return records(f"{name}.jsonl"), records(f"{name}-alerts.jsonl")

    rows, [alert] = whole = run("whole", save_model="model.dn")
    assert (alert["cause"], alert["time"][4:13]) == ("rate", "-01-01T01")
    assert len({row["cluster"] for row in rows}) == 3
    monkeypatch.setattr(text, "BLOCK_CHARACTERS", 9000)
    with contextlib.suppress(ZeroDivisionError):
        run("cut", checkpoint="state", checkpoint_every=0, progress=lambda done, _: 1 / (done < 2500))
    assert run("cut", checkpoint="state") == whole
    again = run("again", load_model="model.dn")[0]
    assert agreement(*([row["cluster"] for row in each] for each in (rows, again))) == 1
