"""A backtest counts what `run` raises, and reads incidents as people type them."""

import json
import subprocess
import sys
from datetime import date, datetime

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import driftnest
from driftnest import DriftnestWarning, InputError
from driftnest.cli import app
from driftnest.pipeline.backtest.choice import choose
from driftnest.pipeline.backtest.envelope import Envelope
from driftnest.pipeline.backtest.tally import Tally
from driftnest.pipeline.outputs.alerts import Alerter
from tests.support import SHARED, needs_shared, records

N_ROWS = 3000
TIMED = {"time": "time", "ignore": ["host"]}
KEYED = {"time": "time", "key": "host"}


def at(row):
    return pd.Timestamp("2026-03-02") + pd.Timedelta(minutes=row)


@pytest.fixture
def frame():
    """A step at 20:00 on the first day, a spike of host b on the second, and bumps near the limit."""
    level = np.random.default_rng(0).normal(50, 1, N_ROWS)
    level[1200:1260] += 30
    level[2401] += 40
    level[[700, 1700, 1900, 2101, 2700]] += [4.5, 5.5, 7, 9, 13]
    times = pd.date_range(at(0), periods=N_ROWS, freq="min")
    return pd.DataFrame({"time": times, "host": ["a", "b"] * (N_ROWS // 2), "level": level.round(3)})


@pytest.fixture(autouse=True)
def history(frame, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    frame.to_csv("in.csv", index=False)


def command(*arguments):
    return CliRunner().invoke(app, ["backtest", "in.csv", *arguments])


def judged(tmp_path, text, **options):
    (tmp_path / "known.csv").write_text(text, encoding="utf-8")
    return driftnest.backtest("in.csv", "known.csv", sensitivity=1, **options or TIMED)


def assert_equals_runs(tmp_path, monkeypatch, path, **options):
    heard = []
    send = Alerter._send
    monkeypatch.setattr(Alerter, "_send", lambda self, sent: (heard.append((self, sent)), send(self, sent)))
    table = driftnest.backtest(path, sensitivity=[0.2, 5], **options).table
    raised = {alerter: [] for alerter, _ in heard}
    for alerter, sent in heard:
        raised[alerter] += [(each["id"], each["summary"]) for each in sent]
    assert [row["sensitivity"] for row in table] == [0.2, 1, 5]
    assert table[-1]["pages"]
    for row, own in zip(table, raised.values(), strict=True):
        driftnest.run(path, alerts="alerts.jsonl", sensitivity=row["sensitivity"], **options)
        alerts = records(tmp_path / "alerts.jsonl")
        assert own == [(each["id"], each["summary"]) for each in alerts]
        assert row["pages"] == sum(each["kind"] != "over" for each in alerts)
    return [row["pages"] for row in table]


@pytest.mark.parametrize(
    "options",
    [
        TIMED,
        {"features": ["level"]},
        KEYED,
        KEYED | {"fleet": True},
        KEYED | {"every": "4min"},
        TIMED | {"min_severity": 0.6},
        {"time": "time", "rate": ["level"]},
    ],
    ids=["stream", "no times", "keys", "fleet", "periods", "least severity", "rates and categories"],
)
def test_each_row_is_what_run_raises(options, tmp_path, monkeypatch):
    assert_equals_runs(tmp_path, monkeypatch, "in.csv", **options)


def test_so_it_is_for_a_log(tmp_path, monkeypatch):
    texts = ["disk failure on sda" if 2000 <= row < 2060 else f"served page {row}" for row in range(N_ROWS)]
    (tmp_path / "app.log").write_text("".join(f"{at(row)} {text}\n" for row, text in enumerate(texts)))
    options = {"format": "lines", "encoder": "log", "time": "text"}
    assert_equals_runs(tmp_path, monkeypatch, "app.log", **options)
    assert driftnest.backtest("app.log", [at(2000)], sensitivity=1, **options).table[0]["caught"] == 1


def test_so_it_is_for_a_fixed_model_and_for_names_and_the_model_stays(tmp_path, monkeypatch):
    driftnest.run("in.csv", save_model="model.dn", **TIMED)
    saved = (tmp_path / "model.dn").read_bytes()
    (tmp_path / "names.csv").write_text("cluster,name,muted\n1,overload,yes\n")
    fixed = {"load_model": "model.dn", "learn": False, "time": "time"}
    plain = assert_equals_runs(tmp_path, monkeypatch, "in.csv", **fixed)
    assert assert_equals_runs(tmp_path, monkeypatch, "in.csv", names="names.csv", **fixed) != plain
    assert driftnest.backtest("in.csv", [(at(1200), at(1260))], **fixed).incidents[0]["status"] == "caught"
    assert (tmp_path / "model.dn").read_bytes() == saved


def test_a_pipe_and_a_frame_give_what_the_file_gives_even_for_a_gap(frame):
    frame = frame.drop(range(1500, 1690))
    frame.to_csv("in.csv", index=False)
    result = driftnest.backtest("in.csv", sensitivity=1, **TIMED)
    assert "silence" in result.to_frame("pages")["kind"].tolist()
    assert driftnest.backtest(frame.set_index("time"), sensitivity=1, ignore="host").table == result.table
    flags = ["backtest", "-", "--time", "time", "--ignore", "host", "--sensitivity", "1", "--json"]
    piped = subprocess.run(
        [sys.executable, "-m", "driftnest", *flags],
        input=frame.to_csv(index=False),
        capture_output=True,
        text=True,
    )
    assert json.loads(piped.stdout) == result.table


@pytest.mark.parametrize(
    "text",
    [
        "start,end\n2026-03-02 19:50,2026-03-02 21:00\n",
        " Start Time ;END;Note\n02.03.2026 19:50;02.03.2026 21:00;valve, again\n",
        "Our outages\n\nfrom\tto\n2 Mar 2026 7:50 PM\t21:00\n",
        "start,end\n03/02/2026 19:50,03/13/2026 21:00\n",
        "start\n2026-03-02T20:50+01:00\n",
        "start,end,note\n2026-03-02 19:50\n",
        "start,end\n2026-03-02 19:50,ongoing\n",
        "start,end\n2026-03-02 19:50,2026-03-02\n",
        "date,start,end\n2026-03-02,19:50,01:00\n",
        "start,end\n1190,1260\n",
        "start\n1772481000\n",
        "start,end\n46083.8263888889,46084\n",
    ],
)
def test_an_incident_is_read_as_it_is_typed(text, tmp_path):
    [incident] = judged(tmp_path, text).incidents
    [plain] = driftnest.backtest("in.csv", [(at(1200), at(1260))], sensitivity=1, **TIMED).incidents
    assert incident["page"] == plain["page"]
    assert incident["delay"] == plain["delay"] + 600


def test_a_date_alone_is_that_whole_day_in_the_zone_of_the_run(tmp_path):
    result = judged(tmp_path, "start\n2026-03-02\n2026-03-01\n", timezone="Asia/Tokyo", **TIMED)
    assert [each["status"] for each in result.incidents] == ["caught", "outside"]
    for given in [date(2026, 3, 2)], pd.DataFrame({"start": [datetime(2026, 3, 2)], "end": [pd.NaT]}):
        assert driftnest.backtest("in.csv", given, sensitivity=1, **TIMED).table[0]["caught"] == 1


def test_an_end_before_its_start_is_swapped_with_a_warning(tmp_path):
    with pytest.warns(DriftnestWarning, match="line 2.*swapped"):
        assert judged(tmp_path, f"start,end\n{at(1260)},{at(1190)}\n").table[0]["caught"] == 1


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("start\n03/02/2026 19:50\n", "line 2.*day or the month"),
        ("start\nlast week\n", "'last week' is no place"),
        ("start,end\n,2026-03-02\n", "no start"),
        ("start,end\n1200,2026-03-02\n", "both as times"),
        ("2026-03-02,2026-03-03\n", "needs a header"),
    ],
)
def test_an_unclear_incident_is_refused(text, message, tmp_path):
    with pytest.raises(InputError, match=message):
        judged(tmp_path, text)


def test_an_incident_needs_a_page_of_its_own_key(tmp_path):
    lines = [f"{at(2395)},{at(2410)},{key}" for key in ("B", "a", "", "c")]
    result = judged(tmp_path, "\n".join(["start,end,Host", *lines, "2020-01-01,,a"]), **KEYED)
    statuses = [each["status"] for each in result.incidents]
    assert statuses == ["caught", "missed", "caught", "unknown key", "outside"]
    assert result.incidents[1]["peak_score"] < 1 < result.incidents[0]["peak_score"]
    [row] = result.table
    assert (row["incidents"], row["caught"], row["false"]) == (3, 2, row["pages"] - 1)


def test_a_page_of_many_keys_is_one_page_and_catches_each(monkeypatch):
    known = [(at(2395), at(2410), "a")]
    [before] = driftnest.backtest("in.csv", known, sensitivity=1, **KEYED).table
    hear = Tally.hear
    monkeypatch.setattr(
        Tally,
        "hear",
        lambda self, alert, record: hear(self, alert, record | {"keys": ["b", "a"]}),
    )
    [row] = driftnest.backtest("in.csv", known, sensitivity=1, **KEYED).table
    assert (row["pages"], row["caught"], before["caught"]) == (before["pages"], 1, 0)


@pytest.mark.parametrize("options", [{"features": "level"}, {"features": "level", "key": "host"}, TIMED])
def test_rows_are_those_of_the_input_and_skipped_ones_count(options, frame):
    frame.assign(level=frame["level"].astype(object).mask(frame.index % 50 == 48, "bad")).to_csv(
        "in.csv", index=False
    )
    known = [(2401, 2401), (2380, 2390), (N_ROWS, N_ROWS + 5)]
    result = driftnest.backtest("in.csv", known, sensitivity=1, on_bad_row="skip", tolerance=1, **options)
    assert [each["status"] for each in result.incidents] == ["caught", "missed", "outside"]
    assert (result.table[0]["pages_per_week"] is None) == ("time" not in options)


@pytest.mark.parametrize("options", [{}, {"key": "host"}, {"key": "host", "fleet": True}])
def test_a_page_begins_at_its_row_of_the_input(options, frame):
    frame.assign(level=frame["level"].astype(object).mask(frame.index % 50 == 3, "bad")).to_csv(
        "in.csv", index=False
    )
    known = [(1200, 1201), (2401, 2401), (1190, 1198)]
    result = driftnest.backtest(
        "in.csv", known, sensitivity=1, on_bad_row="skip", tolerance=0, features="level", **options
    )
    assert [each["status"] for each in result.incidents] == ["caught", "caught", "missed"]


def test_an_early_page_counts_only_within_the_tolerance(tmp_path):
    (tmp_path / "known.csv").write_text(f"start,end\n{at(1230)},{at(1250)}\n")
    flags = ["--time", "time", "--ignore", "host", "--incidents", "known.csv", "--sensitivity", "1"]
    assert "was still open" in command(*flags).stdout
    assert "1 of 1" in command(*flags, "--tolerance", "30min").stdout


@pytest.mark.parametrize(
    ("rows", "chosen"),
    [
        ([(1, 1, 0), (3, 2, 1), (9, 2, 7)], 1),
        ([(2, 2, 0), (3, 2, 1), (9, 2, 7)], 0.5),
        ([(0, None, None), (1, None, None), (2, None, None)], 2),
        ([(5, None, None), (6, None, None), (7, None, None)], 0.5),
        ([(0, None, None), (5, None, None), (7, None, None)], 1),
        ([(0, 0, 0), (0, 0, 0), (0, 0, 0)], 1),
    ],
)
def test_the_choice_follows_its_rule(rows, chosen):
    table = [
        {
            "sensitivity": sensitivity,
            "pages": pages,
            "pages_per_week": pages,
            "caught": caught,
            "false": false,
        }
        | {"incidents": None if caught is None else 2}
        for sensitivity, (pages, caught, false) in zip((0.5, 1, 2), rows, strict=True)
    ]
    assert choose(table)[0]["sensitivity"] == chosen


@pytest.mark.parametrize(
    "flags",
    [
        "--alerts a.jsonl",
        "--checkpoint state",
        "--save-model m.dn",
        "--follow",
        "-o out.csv",
        "--report in.csv",
    ],
)
def test_what_would_page_or_write_is_refused(flags, tmp_path):
    result = command(*flags.split())
    assert result.exit_code == 2
    assert "a backtest" in result.stderr or "also an input" in result.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["in.csv"]


def test_the_output_ends_with_the_flag_and_the_report_keeps_text_as_text(tmp_path):
    (tmp_path / "known.csv").write_text("start,end,key,note\n1200,1260,a,<script>x</script>\n")
    result = command(*["--time", "time", "--key", "host", "--incidents", "known.csv", "--report", "r.html"])
    assert result.stdout.splitlines()[-1].startswith("Use --sensitivity ")
    page = (tmp_path / "r.html").read_text(encoding="utf-8")
    assert "<script" not in page
    assert all(
        part in page for part in ("&lt;script&gt;", 'class="limit"', '<rect class="caught"', "<circle")
    )


def test_the_drawn_score_keeps_its_peaks_in_a_bounded_size():
    envelope = Envelope()
    for start in range(0, 1_000_000, 10_000):
        positions = np.arange(start, start + 10_000.0)
        envelope.add(positions, 9.0 * (positions == 12_345))
    assert len(envelope.peaks) <= 1202
    assert envelope.starts[envelope.peaks == 9] == pytest.approx([12_345], abs=envelope.width)


@needs_shared
def test_a_page_that_comes_long_after_an_incident_does_not_catch_it():
    pump = pd.read_parquet(SHARED / "wide/pages/plants/pump.parquet").drop(columns="label")
    alerts = driftnest.run(pump, sensitivity=4).to_frame("alerts").query("kind != 'over'")
    slowest = alerts.loc[(alerts["raised_row"] - alerts["row"]).idxmax()]
    assert slowest["raised_row"] - slowest["row"] > 500
    start = int(slowest["row"]) + 100
    result = driftnest.backtest(pump, [(start, start + 50)], sensitivity=[4])
    assert result.to_frame().set_index("sensitivity")["caught"][4] == 0
