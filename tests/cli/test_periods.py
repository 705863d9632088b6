"""--every and --pivot, beside pandas."""

import json
from pathlib import Path
from subprocess import PIPE

import numpy as np
import pandas as pd
import pytest

import driftnest
from driftnest import DriftnestWarning
from tests.io.test_field_files import in_a_new_folder  # noqa: F401
from tests.support import DRIFTNEST, command, records, running, started, wait_for

LONG = {"time": "at", "pivot": "sensor,value", "every": "1min", "key": "machine"}


def readings(seed=0, n_rows=6000):
    random = np.random.default_rng(seed)
    sensors = random.choice(3, n_rows, p=[0.6, 0.3, 0.1])
    seconds = np.sort(random.integers(0, 7200, n_rows))
    return pd.DataFrame(
        {
            "at": pd.Timestamp("2026-03-02") + pd.to_timedelta(seconds, "s"),
            "machine": random.choice(["a", "b"], n_rows),
            "sensor": np.array(["heat", "load", "flow"])[sensors],
            "value": (np.array([70, 3, 20])[sensors] + random.normal(size=n_rows)).round(2),
        }
    )


def summed(table, **options):
    table.to_csv("in.csv", index=False)
    result = driftnest.run("in.csv", "out.csv", **options)
    return pd.read_csv("out.csv"), result


@pytest.mark.parametrize("order", ["at", "sensor", "machine"])
@pytest.mark.parametrize("seed", range(2))
def test_readings_give_their_mean_and_hold_their_last_value(order, seed):
    table = readings(seed)
    found, result = summed(table.sort_values(order, kind="stable"), **LONG)
    periods = table.assign(at=table["at"].dt.floor("min"))
    means, lasts = (
        periods.pivot_table("value", ["machine", "at"], "sensor", how) for how in ("mean", "last")
    )
    wanted, found = means.fillna(lasts.groupby("machine").ffill()), found.sort_values(["machine", "at"])
    np.testing.assert_allclose(found[wanted.columns], wanted, atol=1e-9)
    assert (found.n_rows.tolist(), result.n_skipped) == (
        periods.groupby(["machine", "at"]).size().tolist(),
        0,
    )


def test_flows_give_counts_sums_and_distinct_values():
    random, table = np.random.default_rng(0), readings()[["at"]]
    for name, n_values in ("src_ip", 5), ("dst_ip", 40):
        table[name] = [f"10.0.0.{host}" for host in random.integers(n_values, size=len(table))]
    table = table.assign(
        dst_port=random.choice([22, 53, 443], len(table)), bytes=random.integers(40, 9000, len(table))
    )
    found = summed(table, time="at", every="1min", key="src_ip")[0].sort_values(["at", "src_ip"])
    wanted = table.groupby([table["at"].dt.floor("min"), "src_ip"]).agg(
        n_rows=("bytes", "size"),
        total_bytes=("bytes", "sum"),
        distinct_dst_ip=("dst_ip", "nunique"),
        distinct_dst_port=("dst_port", "nunique"),
    )
    np.testing.assert_array_equal(found[wanted.columns], wanted)
    plan = command("run", "in.csv", "--time", "at", "--every", "1min", "--key", "src_ip", "--dry-run")
    assert "the number of distinct values of dst_ip" in plan.stdout + plan.stderr


def test_a_last_period_that_is_cut_short_pages_nobody():
    random = np.random.default_rng(0)
    table = pd.DataFrame({"at": np.arange(0, 18_005, 0.1), "dst_port": 443})
    table["src_ip"] = [f"10.0.0.{host}" for host in random.integers(6, size=len(table))]
    _, result = summed(table, time="at", every="1min", key="src_ip", fleet=True, alerts="alerts.jsonl")
    assert result.n_alerts == {}


def test_a_run_resumes_in_the_middle_of_a_period():
    table, options = readings(), LONG | {"checkpoint": "state"}
    whole = summed(table, **LONG)[0]
    for stop in 2011, 2012, 4500:
        summed(table[:stop], **options)
    pd.testing.assert_frame_equal(summed(table, **options)[0], whole)


def test_a_row_past_the_stated_lateness_is_counted():
    table = readings()
    table = pd.concat([table[:3000], table[100:103], table[2990:2992], table[3000:]])
    with pytest.warns(DriftnestWarning, match="after their period had closed"):
        found, result = summed(table, max_late="1min", bad_rows="late.jsonl", **LONG)
    assert (found.n_rows.sum(), result.n_skipped, len(records(Path("late.jsonl")))) == (6002, 3, 3)


def test_sensors_that_come_late_go_away_or_switch():
    table = readings().astype({"value": object})
    switch = table[::5].assign(sensor="valve", value=np.where(np.arange(1200) < 600, "ON", "off"))
    is_absent = (table.sensor == "load") & (table.index < 2000) | (table.sensor == "heat") & (
        table.index > 5000
    )
    with pytest.warns(DriftnestWarning) as said:
        found, _ = summed(pd.concat([table[~is_absent], switch]).sort_values("at", kind="stable"), **LONG)
    assert all(
        words in " ".join(str(each.message) for each in said) for words in ("'load' first", "away too long")
    )
    assert found[["load", "heat"]].iloc[[0, -1]].isna().to_numpy().tolist() == [[True, False], [False, True]]
    assert found.valve.iloc[[5, -1]].tolist() == [1, 0]


def pages():
    return [(each["kind"], each["cause"]) for each in records("alerts.jsonl") if each["kind"] != "over"]


def minutes(**sensors):
    table = pd.DataFrame(sensors, pd.date_range("2026-03-02", periods=2400, freq="min", name="at"))
    return table.melt(var_name="sensor", ignore_index=False).dropna().sort_index(kind="stable").reset_index()


ONE_MACHINE = {"time": "at", "pivot": "sensor,value", "every": "1min", "alerts": "alerts.jsonl"}
HEAT, LOAD = np.random.default_rng(0).normal([[70], [3]], [[1], [0.1]], (2, 2400)).round(2)


def test_a_sensor_that_comes_late_is_no_news():
    with pytest.warns(DriftnestWarning, match="'load' first comes"):
        found, _ = summed(
            minutes(heat=HEAT, load=np.where(np.arange(2400) < 1300, np.nan, LOAD)), **ONE_MACHINE
        )
    assert (pages(), set(found.cluster) - {-1}) == ([], {0})


def test_a_switch_is_a_state_and_no_spike():
    summed(minutes(heat=HEAT, valve=np.repeat(["off", "on"] * 2, 600)), **ONE_MACHINE)
    assert pages() == [("new", "state"), ("back", "state")]


def test_readings_in_long_form_may_have_units():
    load = [f"{each} kW" if each >= 3 else f"{each * 1000:.0f} W" for each in LOAD]
    ks = [f"{each} K" for each in HEAT]
    found, _ = summed(
        minutes(heat=[f"{each} °C" for each in HEAT], load=load, temp=ks, hits=ks), **ONE_MACHINE
    )
    np.testing.assert_allclose(
        found[["heat", "load", "temp", "hits"]].T, [HEAT, 1000 * LOAD, HEAT, 1000 * HEAT]
    )


@pytest.mark.parametrize(("usual", "other"), [("°C", "°F"), ("kW", ""), ("", "MiB")])
def test_a_sensor_whose_units_cannot_be_converted_is_named(usual, other):
    cells = [f"{each} {other if place % 50 == 49 else usual}" for place, each in enumerate(HEAT)]
    with pytest.warns(DriftnestWarning, match=f"'heat' comes both in {usual or 'no unit'} and in {other}"):
        summed(minutes(heat=cells, load=LOAD), **ONE_MACHINE)


@pytest.mark.filterwarnings("error::driftnest.DriftnestWarning")
@pytest.mark.parametrize("cells", [("0", "2 kW", "900 W"), ("800", "2.5k", "1e3"), ("21", "22 °C", "-3 °C")])
def test_units_that_are_clear_give_no_warning(cells):
    assert summed(minutes(heat=HEAT, other=np.resize(cells, len(HEAT))), **ONE_MACHINE)[1].n_skipped == 0


def test_a_fan_that_is_off_or_has_a_speed_is_a_number():
    _, result = summed(minutes(heat=HEAT, fan=np.repeat(["off", "1200", "1800"], 800)), **ONE_MACHINE)
    assert result.columns["fan"] == "number"


@pytest.mark.parametrize("days", [-60, 60])
def test_a_few_rows_from_another_month_cost_no_others(days):
    table = minutes(heat=HEAT, load=LOAD)
    table.loc[2000:2019, "at"] += pd.Timedelta(days=days)
    found, result = summed(table, **ONE_MACHINE | {"alerts": ()})
    assert (found.n_rows.sum(), result.n_skipped) == (len(table), 0)


def test_a_flow_with_one_number_has_none_of_the_others():
    rows = ({"event_type": "flow", "bytes": 9} if n % 2 else {"event_type": "dns", "n": 4} for n in range(99))
    Path("in.jsonl").write_text("\n".join(map(json.dumps, rows)))
    model = driftnest.run("in.jsonl", ignore="event_type").model
    assert set(map(tuple, model.stream_.window.recent().values)) == {(4, 0), (0, 9)}


def test_a_clock_that_was_reset_makes_one_late_row():
    table = minutes(heat=HEAT, load=LOAD)
    table.loc[900, "at"] = pd.Timestamp("1970-01-01")
    with pytest.warns(DriftnestWarning, match="after their period"):
        found, result = summed(table, **ONE_MACHINE)
    assert (len(found), result.n_skipped, pages()) == (2400, 1, [])


@pytest.mark.parametrize(
    ("load", "pivot", "hint"),
    [
        (LOAD.cumsum(), "sensor,value", "--rate load"),
        (np.where(np.arange(2400) % 90, LOAD, -9999), "sensor,value", "--missing=-9999"),
        (LOAD, (), "--pivot sensor,value"),
    ],
)
def test_sums_hide_no_doubt_about_a_column(load, pivot, hint):
    with pytest.warns(DriftnestWarning, match=hint):
        summed(minutes(heat=HEAT, load=load), **ONE_MACHINE | {"pivot": pivot})


@pytest.mark.parametrize("zone", [None, "Europe/Berlin", "America/New_York", "Asia/Kolkata"])
@pytest.mark.parametrize(("every", "rule"), [("1d", "1D"), ("1w", "W-MON")])
def test_days_and_weeks_follow_the_local_clock(zone, every, rule):
    times = pd.date_range("2026-03-01", "2026-11-10", freq="30min", tz="UTC")
    table = pd.DataFrame({"at": times, "heat": np.random.default_rng(0).normal(size=len(times))})
    found, result = summed(table, time="at", every=every, timezone=zone)
    local = table.set_index(times.tz_convert(zone or "UTC"))["heat"]
    wanted = local.resample(rule, closed="left", label="left").mean()
    assert (pd.to_datetime(found["at"]).tolist(), result.n_skipped) == (wanted.index.tolist(), 0)
    np.testing.assert_allclose(found["heat"], wanted)


@pytest.mark.parametrize(("every", "sizes"), [("1h", {60}), ("8h", {420, 480, 540})])
@pytest.mark.parametrize("as_numbers", [False, True])
def test_summer_time_changes_a_shift_but_no_hour(every, sizes, as_numbers):
    for day in "2026-03-28", "2026-10-24":
        times = pd.date_range(day, periods=4000, freq="1min", tz="Europe/Berlin")
        at = times.as_unit("ms").asi8 if as_numbers else times
        table = pd.DataFrame({"at": at, "heat": np.arange(len(times)) % 7})
        found, result = summed(table, time="at", every=every, timezone="Europe/Berlin")
        sizes = sizes - set(found.n_rows[:-1])
        assert (found.n_rows[:-1].max() <= 60 + 480 * (every == "8h"), result.n_skipped) == (True, 0)
    assert not sizes


def test_a_period_may_be_spelled_as_in_other_tools():
    table, options = minutes(heat=HEAT), ONE_MACHINE | {"alerts": ()}
    for every in "5m", "5 minutes", "300sec":
        assert len(summed(table, **options | {"every": every})[0]) == 480
    with pytest.raises(driftnest.InputError, match="--every must be"):
        summed(table, **options | {"every": "1M"})


@pytest.mark.parametrize(("other", "period"), [("free_bytes", 2), ("battery", 50)])
def test_a_size_or_a_rare_reading_holds_between_its_messages(other, period):
    rows = ({"heat": HEAT[n]} if n % period else {other: LOAD[n]} for n in range(2400))
    Path("in.jsonl").write_text("\n".join(map(json.dumps, rows)))
    assert driftnest.run("in.jsonl").model.stream_.window.recent().values.min() > 2


def test_a_saved_model_sums_up_in_the_same_way():
    first, _ = summed(readings(), save_model="model.dn", **LONG)
    second, _ = summed(readings(1), load_model="model.dn", key="machine", learn=False)
    assert (list(second), len(second)) == (list(first), len(first))


def test_an_absent_reading_is_no_zero():
    table = readings()
    Path("in.jsonl").write_text(
        "".join(json.dumps({row.sensor: row.value}) + "\n" for row in table.itertuples())
    )
    [cluster] = driftnest.run("in.jsonl", alerts="alerts.jsonl").model.clusters_.values()
    assert sorted(cluster.center) == pytest.approx([3, 20, 70], abs=0.3)


def test_a_live_period_closes_by_the_wall_clock():
    options = "--time", "at", "--pivot", "sensor,value", "--every", "1s", "-o", "out.jsonl"
    with started(*DRIFTNEST, "run", "-", *options, stdin=PIPE) as process:
        for tick in range(300):
            print(json.dumps({"at": tick / 10, "sensor": "ab"[tick % 2], "value": tick}), file=process.stdin)
        process.stdin.flush()
        wait_for(lambda: len(records(Path("out.jsonl"))) == 30)
    assert {row["n_rows"] for row in records(Path("out.jsonl"))} == {10}


def test_a_followed_period_outlasts_a_stop():
    table, options = readings(), LONG | {"follow": True, "checkpoint": "state", "output": "live.jsonl"}
    whole = summed(table, **LONG)[0]
    table[:3011].to_csv("log.csv", index=False)
    with running("log.csv", **options):
        wait_for(lambda: len(records(Path("live.jsonl"))) > 100)
    table[3011:].to_csv("log.csv", index=False, header=False, mode="a")
    driftnest.run("log.csv", stop_at_end=True, **options)
    assert [row["n_rows"] for row in records(Path("live.jsonl"))] == whole.n_rows.tolist()
