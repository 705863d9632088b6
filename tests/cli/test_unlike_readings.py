"""What a period must not average, and the readings that must not be left out."""

import json
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import driftnest
from driftnest import DriftnestWarning
from tests.support import records

LONG = {"time": "time", "every": "1min", "pivot": ["sensor", "value"]}


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def readings(n_rows=1200, step="20s", **levels):
    random = np.random.default_rng(0)
    columns = {name: random.normal(level, 1, n_rows).round(2) for name, level in levels.items()}
    return pd.DataFrame({"time": pd.date_range("2026-05-04", periods=n_rows, freq=step)} | columns)


def long_form(table):
    return table.melt("time", var_name="sensor").dropna().sort_values("time", kind="stable")


def periods(table, **options):
    return driftnest.run(table, **{"time": "time", "every": "1min"} | options).to_frame("rows")


@pytest.mark.parametrize("names", [("V", "v"), ("Tin", "TIN")])
def test_sensors_that_differ_only_in_case_and_level_stay_apart(names):
    rows = periods(long_form(readings(**dict(zip(names, (230, 12), strict=True)))), **LONG)
    assert rows[list(names)].mean().tolist() == pytest.approx([230, 12], abs=0.2)


@pytest.mark.parametrize(
    "saved",
    [
        lambda table: table.assign(
            sensor=table["sensor"].mask(table.index % 3 == 2, table["sensor"].str.upper())
        ),
        lambda table: table.assign(sensor=" " + table["sensor"]),
        lambda table: table[::-1],
        lambda table: table.sort_values("sensor", kind="stable"),
        lambda table: table.sample(frac=1, random_state=0),
        lambda table: table.assign(time=table["time"].dt.strftime("%d.%m.%Y %H:%M:%S")),
        lambda table: table.assign(value=table["value"].astype(str).str.replace(".", ",")),
    ],
)
def test_a_long_table_gives_the_same_periods_however_it_is_saved(saved):
    table = long_form(readings(a=20, heat=60))
    saved(table).to_csv("in.csv", index=False, sep=";")
    driftnest.run("in.csv", "out.csv", **LONG)
    found = pd.read_csv("out.csv").rename(columns=str.lower)
    names = ["a", "heat", "cluster"]
    np.testing.assert_allclose(found[names], periods(table, **LONG)[names])


@pytest.mark.parametrize("step", [25, 90, 400])
def test_a_meter_has_its_true_rate_however_often_it_reports(step):
    table = readings(36_000, "1s", heat=60).assign(kwh=1000 + 0.5 * np.arange(36_000))
    table.loc[table.index % step > 0, "kwh"] = np.nan
    table.loc[table.index % 10 > 0, "heat"] = np.nan
    result = driftnest.run(long_form(table), rate=["kwh"], **LONG)
    rates = result.model.stream_.window.recent().values[-500:, 1]
    np.testing.assert_allclose(rates, 0.5)


@pytest.mark.parametrize("name", ["heading", "vane"])
@pytest.mark.parametrize("is_long", [False, True])
def test_the_mean_of_directions_around_north_is_north(name, is_long):
    table = readings(speed=8, **{name: 0})
    table[name] = 5 * table[name] % 360
    rows = periods(long_form(table), **LONG) if is_long else periods(table)
    assert np.cos(np.radians(rows[name])).min() > 0.95
    assert rows[name].between(0, 360).all()


def test_one_field_of_several_things_gives_a_column_for_each():
    things = [("mem", None, 40), ("disk", "/", 90), ("disk", "/var", 10)]
    table = readings(1500, "30s", noise=0)
    with Path("in.jsonl").open("w") as file:
        for row, (time, noise) in enumerate(table.itertuples(index=False)):
            for name, mount, level in things:
                level += 30 * (mount == "/var" and row >= 1300)
                tags = {"host": "a", "mount": mount} if mount else {"host": "a"}
                record = {"time": str(time), "name": name, "tags": tags, "fields": {"used": level + noise}}
                print(json.dumps(record), file=file)
    driftnest.run("in.jsonl", "out.csv", time="time", every="1min", alerts="a.jsonl", save_model="model.dn")
    names = ["mem fields.used", "disk / fields.used", "disk /var fields.used"]
    assert pd.read_csv("out.csv")[names].median().tolist() == pytest.approx([40, 90, 10], abs=0.5)
    assert records("a.jsonl")[0]["contrasts"][0]["feature"] == "disk /var fields.used"
    driftnest.run("in.jsonl", "again.csv", load_model="model.dn", learn=False)
    pd.testing.assert_frame_equal(pd.read_csv("again.csv")[names], pd.read_csv("out.csv")[names])


def test_one_sensor_of_several_things_gives_a_column_for_each():
    parts = [readings(used=level).assign(mount=mount) for mount, level in (("/", 90), ("/var", 10))]
    table = pd.concat(parts).melt(["time", "mount"], var_name="sensor").sort_values("time")
    options = LONG | {"key": "host"}
    rows = periods(table.assign(host="a"), **options)
    assert rows[["/ used", "/var used"]].mean().tolist() == pytest.approx([90, 10], abs=0.2)
    assert periods(table.assign(host="a"), ignore=["mount"], **options)["used"].mean() == pytest.approx(
        50, abs=1
    )


def test_a_field_that_comes_late_on_a_live_input_is_watched():
    table = readings(6000, heat=60, flow=20).astype({"time": str})
    table.loc[5000:5299, "flow"] += 15
    options = {"time": "time", "every": "1min", "follow": True, "stop_at_end": True, "checkpoint": "state"}
    table[:2000].drop(columns="flow").to_json("in.jsonl", orient="records", lines=True)
    driftnest.run("in.jsonl", alerts="a.jsonl", **options)
    table[2000:4000].to_json("in.jsonl", orient="records", lines=True, mode="a")
    with pytest.warns(DriftnestWarning, match="'flow' came after .* watched by itself"):
        driftnest.run("in.jsonl", alerts="a.jsonl", **options)
    table[4000:].to_json("in.jsonl", orient="records", lines=True, mode="a")
    driftnest.run("in.jsonl", alerts="a.jsonl", **options)
    page, over = records("a.jsonl")
    assert (page["contrasts"][0]["feature"], over["ends"]) == ("flow", page["id"])


def test_gauges_with_a_type_are_no_flows():
    table = readings(queue_length=50).assign(type="broker")
    assert periods(table)["queue_length"].mean() == pytest.approx(50, abs=0.2)
    random = np.random.default_rng(0)
    requests = table.assign(time=table["time"] + pd.to_timedelta(random.uniform(0, 200, len(table)), "s"))
    assert "total_queue_length" in periods(requests)


def test_short_names_are_ports_only_beside_addresses():
    table = readings(sp=40_000, dp=443, ibyt=900).round({"sp": 0, "dp": 0})
    assert {"sp", "dp"} <= set(periods(table))
    flows = table.assign(sa=[f"10.0.0.{row % 9}" for row in table.index], da="10.0.1.1")
    assert {"distinct_sp", "distinct_dp", "total_ibyt"} <= set(periods(flows))


def test_a_categorys_last_value_is_the_latest():
    table = readings(heat=60).assign(mode=["start", "run", "stop"] * 400)
    assert set(periods(table[::-1])["mode"]) == {"stop"}


@pytest.mark.parametrize(
    ("name", "values", "kind"),
    [
        ("T", np.linspace(20, 80, 1200).round(), "number"),
        ("cycle_time", np.repeat([12.0, 12.5, 12.0, 13.0], 300), "number"),
        ("elapsed_time", np.arange(1200) * 20.0, "a date or time"),
    ],
)
def test_a_reading_with_the_name_of_a_time_is_kept(name, values, kind):
    assert driftnest.run(readings(heat=60).assign(**{name: values}), time="time").columns[name] == kind


def test_a_sensor_that_comes_late_on_a_live_input_is_watched_across_a_restart():
    table = readings(9000, heat=60, flow=20)
    table.loc[:999, "flow"] = np.nan
    table.loc[7500:7799, "flow"] += 15
    options = {"follow": True, "stop_at_end": True, "checkpoint": "state", "alerts": "a.jsonl"} | LONG
    long_form(table[:900]).to_csv("in.csv", index=False)
    driftnest.run("in.csv", **options)
    long_form(table[900:6000]).to_csv("in.csv", index=False, mode="a", header=False)
    with pytest.warns(DriftnestWarning, match="'flow' came after .* watched by itself"):
        driftnest.run("in.csv", **options)
    long_form(table[6000:]).to_csv("in.csv", index=False, mode="a", header=False)
    driftnest.run("in.csv", **options)
    page, over = records("a.jsonl")
    assert (page["time"], over["ends"]) == ("2026-05-05T17:40:00Z", page["id"])
    assert page["summary"].startswith("A shift: flow is 3")


def run_with_a_late_sensor(table, stops, **options):
    """Read the table in several runs, of which the first has no flow."""
    table.loc[:999, "flow"] = np.nan
    for stop in 900, *stops, None:
        long_form(table.loc[:stop]).to_csv("in.csv", index=False)
        driftnest.run("in.csv", checkpoint="state", alerts="a.jsonl", **LONG | options)
    return records("a.jsonl")


@pytest.mark.filterwarnings("ignore:.*watched by itself")
@pytest.mark.parametrize("options", [{}, {"follow": True, "stop_at_end": True}])
def test_a_gap_in_a_late_sensor_pages_by_its_name(options):
    table = readings(9000, heat=60, flow=20)
    table.loc[6000:6899, "flow"] = np.nan
    page, over = run_with_a_late_sensor(table, [6500, 6920], **options)
    assert (page["cause"], page["about"], over["ends"]) == ("missing", "flow", page["id"])
    assert page["summary"].startswith("A gap in flow: no reading came for 5 hours")


@pytest.mark.filterwarnings("ignore:.*watched by itself")
@pytest.mark.parametrize("stops", [[], [6903, 6906, 6909]])
def test_a_gap_in_the_whole_input_does_not_page_again_for_a_late_sensor(stops):
    table = readings(9000, heat=60, flow=20).drop(range(6000, 6900))
    table.loc[6900:6905, "flow"] = np.nan
    page, over = run_with_a_late_sensor(table, stops)
    assert (page["cause"], page["about"], over["ends"]) == ("missing", None, page["id"])


@pytest.mark.filterwarnings("ignore:.*watched by itself")
def test_the_report_shows_an_alert_of_a_late_sensor():
    table = readings(9000, heat=60, flow=20)
    table.loc[7500:7799, "flow"] += 15
    page, _ = run_with_a_late_sensor(table, [], report="page.html")
    assert page["id"] in Path("page.html").read_text(encoding="utf-8")


@pytest.mark.slow
def test_memory_does_not_grow_as_rows_times_sensors():
    def peak(n_rows):
        rows = np.arange(n_rows)
        table = pd.DataFrame({"time": rows, "sensor": [f"s{row % 500}" for row in rows], "value": rows % 7})
        table.to_parquet("in.parquet")
        tracemalloc.start()
        driftnest.run("in.parquet", time="time", pivot=["sensor", "value"])
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    assert peak(24_000) < 1.5 * peak(8000)
