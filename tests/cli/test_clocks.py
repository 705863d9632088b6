"""Times that would lose rows or mislead: fast clocks, other orders, zones and a spreadsheet's days."""

from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import driftnest
from driftnest import DriftnestWarning, InputError
from driftnest.table.cells.times import DATE, in_zone, parse_times
from tests.support import records, webhook

LIVE = {"time": "time", "every": "1min", "follow": True, "stop_at_end": True}


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("no_proxy", "127.0.0.1")


def pumps(n_pumps, n_rows, start="2026-05-04", step="15s"):
    """The rows are in order of time."""
    times = pd.date_range(start, periods=n_rows, freq=step).repeat(n_pumps)
    heat = np.random.default_rng(0).normal(60, 1, len(times)).round(2)
    return pd.DataFrame({"time": times, "pump": [f"p{n}" for n in range(n_pumps)] * n_rows, "heat": heat})


def n_counted():
    return pd.read_csv("out.csv")["n_rows"].sum()


@pytest.mark.parametrize(("n_pumps", "fast"), [(2, ["p1"]), (3, ["p0"]), (40, ["p3", "p7", "p39"])])
@pytest.mark.parametrize("lead", ["5min", "9h"])
def test_fast_clocks_drop_no_row_and_one_is_named(n_pumps, fast, lead):
    table = pumps(n_pumps, 600)
    table.loc[table["pump"].isin(fast) & (table.index > len(table) / 4), "time"] += pd.Timedelta(lead)
    table.to_csv("in.csv", index=False)
    with pytest.warns(DriftnestWarning, match=f"The clock of ({'|'.join(fast)}) is about"):
        driftnest.run("in.csv", "out.csv", key="pump", fleet=True, **LIVE)
    assert n_counted() == len(table)


@pytest.mark.parametrize("row", [0, 1, 2, 700])
def test_a_row_from_the_future_drops_no_other(row):
    table = pumps(1, 2000).drop(columns="pump")
    table.loc[row, "time"] += pd.Timedelta("3h")
    table.to_csv("in.csv", index=False)
    driftnest.run("in.csv", "out.csv", **LIVE)
    assert n_counted() == len(table)


def test_a_slow_clock_is_named():
    table = pumps(5, 600)
    table.loc[(table["pump"] == "p2") & (table.index > 1000), "time"] -= pd.Timedelta("10min")
    table.to_csv("in.csv", index=False)
    with pytest.warns(DriftnestWarning, match="Some rows of p2 came after"):
        driftnest.run("in.csv", "out.csv", key="pump", fleet=True, **LIVE)


def test_a_later_file_may_be_in_another_order():
    pumps(3, 1000).to_csv("monday.csv", index=False)
    pumps(3, 1000, "2026-05-05")[::-1].to_csv("tuesday.csv", index=False)
    for name in "monday.csv", "tuesday.csv":
        driftnest.run(name, "out.csv", time="time", every="1min", key="pump", checkpoint="state")
    assert n_counted() == 6000


@pytest.mark.parametrize("key", [None, "pump"])
def test_a_file_with_its_newest_row_first_is_refused(key):
    table = pumps(3, 500).sort_values(["pump", "time"], ascending=[True, False])
    with pytest.raises(InputError, match="newest row first"):
        driftnest.run(table, time="time", key=key)
    assert driftnest.run(table, time="time", key=key, every="1min").n_skipped == 0


def test_files_with_the_newest_first_are_refused():
    pumps(1, 500, "2026-05-05").to_csv("new.csv", index=False)
    pumps(1, 500).to_csv("old.csv", index=False)
    with pytest.raises(InputError, match=r"old\.csv is older than all rows before it"):
        driftnest.run(["new.csv", "old.csv"], time="time")


@pytest.mark.parametrize("step", ["10s", "15min", "30min", "1h"])
@pytest.mark.parametrize("n_keys", [1, 3])
@pytest.mark.parametrize("day", ["2026-10-24 20:00", "2026-03-28 20:00"])
def test_local_times_are_in_their_zone_even_when_the_clocks_change(step, n_keys, day):
    true = pd.date_range(day, pd.Timestamp(day) + pd.Timedelta("10h"), freq=step, tz="UTC").repeat(n_keys)
    cells = pa.chunked_array([true.tz_convert("Europe/Berlin").strftime("%d %b %Y %H:%M:%S").tolist()])
    spelling = in_zone(DATE, "Europe/Berlin")
    seconds = true.as_unit("s").asi8
    np.testing.assert_array_equal(parse_times(cells, spelling, None), seconds)
    for cut in np.linspace(1, len(true) // n_keys - 1, 11).astype(int) * n_keys:
        rest = parse_times(cells[cut:], spelling, None, float(seconds[cut - 1]))
        np.testing.assert_array_equal(rest, seconds[cut:])


def test_a_time_that_names_its_zone_keeps_it():
    cells = pa.chunked_array([["2026-07-01T12:00:00Z", "2026-07-01 12:00+05:00", "2026-07-01 12:00"]])
    times = parse_times(cells, in_zone(DATE, "Europe/Berlin"), None)
    assert (times - times[0]).tolist() == [0, -5 * 3600, -2 * 3600]


@pytest.mark.parametrize("log", [False, True])
def test_an_alert_on_local_times_has_the_true_moment(log):
    table = pumps(1, 3000, step="1min").drop(columns="pump")
    table.loc[2000, "heat"] += 40
    options = {"time": "time"}
    if log:
        texts = np.where(table["heat"] > 80, "ERROR disk is full", "INFO served a page")
        table = pd.DataFrame({"text": table["time"].astype(str) + " " + texts})
        options = {"time": "text", "encoder": "log"}
    driftnest.run(table, alerts="alerts.jsonl", timezone="America/New_York", **options)
    assert records("alerts.jsonl")[0]["time"] == "2026-05-05T13:20:00Z"


@pytest.mark.parametrize(("name", "minutes"), [("t", 5), ("t", 60), ("Date", 1440)])
def test_a_spreadsheets_days_are_dates(name, minutes):
    table = pd.DataFrame(
        {name: (46_146 + np.arange(200) * minutes / 1440).round(6), "heat": np.arange(200) % 7}
    )
    rows = driftnest.run(table, time=name, every=f"{2 * minutes}min").to_frame("rows")
    assert rows[name][1] - rows[name][0] == pd.Timedelta(minutes=2 * minutes)
    assert (rows[name][0].strftime("%Y-%m"), rows["n_rows"].sum()) == ("2026-05", 200)


def test_seconds_of_the_day_are_no_dates():
    table = pd.DataFrame({"t": 46_146 + np.arange(600) / 10, "heat": np.arange(600) % 7})
    assert driftnest.run(table, time="t", every="1s").n_rows == 60


@pytest.mark.parametrize("ticks", [1, 1000])
def test_weeks_of_epoch_times_begin_on_monday(ticks):
    table = pd.DataFrame({"t": (1_777_900_000 + 3600 * np.arange(900)) * ticks, "heat": np.arange(900) % 7})
    starts = driftnest.run(table, time="t", every="7d").to_frame("rows")["t"] / ticks
    assert set(pd.to_datetime(starts, unit="s").dt.day_name()) == {"Monday"}


def test_a_page_from_an_unfinished_period_is_resolved_if_the_next_run_does_not_raise_it():
    table = pumps(1, 4 * 1500).drop(columns="pump")
    table.loc[4 * 1200, "heat"] += 12
    table.loc[4 * 1200 + 1, "heat"] -= 12  # The whole period is healthy.
    with webhook() as (url, taken):
        for n_rows in 4 * 1200 + 1, 4 * 1200 + 1, len(table):
            table[:n_rows].to_csv("in.csv", index=False)
            driftnest.run("in.csv", time="time", every="1min", checkpoint="state", alerts=url)
    assert [each["kind"] for each in taken] == ["new", "new", "over"]
    assert len({each["episode"] for each in taken}) == 1


def test_a_damaged_file_of_provisional_pages_is_named():
    pumps(1, 100).drop(columns="pump").to_csv("in.csv", index=False)
    Path("state").mkdir()
    Path("state/provisional.dn").write_text("torn")
    with webhook() as (url, _), pytest.raises(driftnest.ModelFileError, match=r"provisional\.dn is damaged"):
        driftnest.run("in.csv", time="time", every="1min", checkpoint="state", alerts=url)
