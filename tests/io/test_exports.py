"""Exports of monitoring tools and loggers give the values that a clean table has."""

import json
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import driftnest
from driftnest import DriftnestWarning, InputError
from driftnest.io import text
from tests.io.test_field_files import PAIRS, TABLE, TIMES, in_a_new_folder, labels_of, lines  # noqa: F401
from tests.support import records

pytestmark = pytest.mark.filterwarnings("error::driftnest.DriftnestWarning")


def in_parts(head, form, n_rows=170):
    rows = lines("", form).splitlines(keepends=True)
    return "".join(head + "".join(rows[start : start + n_rows]) for start in range(0, len(rows), n_rows))


ANNOTATED = "\n#group,false,false,false,false\n#datatype,string,long,double,double\n#default,_result,,,\n"
HALF_HOURS, NOAA = (
    pd.date_range("2026-02-24", periods=len(TABLE), freq="30min"),
    ("YY", "MM", "DD", "hh", "mm"),
)
CALENDAR = TABLE.assign(YR=TIMES.year, DOY=TIMES.dayofyear, hr=TIMES.hour, minute=TIMES.minute)
SAME_ROWS = {
    "vmstat": in_parts("procs -----memory----- --io--\n r  heat   load\n", " {n}  {0}  {1}"),
    "joined, with marks": in_parts("\ufeffat;heat;load\r\n;°C;kW\r\n", "{t};{0};{1}\r"),
    "influx blocks": in_parts(ANNOTATED + ",table,_time,heat,load\n", ",{n},{t},{0},{1}"),
    "metadata, apart": lines("latitude,longitude,height\n52.5,13.4,38\n\ntime,heat,load\n", "{t},{0},{1}"),
    "metadata, wider": lines(
        "Source,Site,Lat,Lon,Zone\nSAT,7,39.7,-105.2,-7\ntime,heat,load\n", "{t},{0},{1}"
    ),
    "metadata, padded": lines("site,height,\nAlp,1200,\ntime,heat,load\n", "{t},{0},{1}"),
    "calendar": CALENDAR.to_csv(index=False),
    "padded parts": TABLE.assign(
        **{name: HALF_HOURS.strftime(f"%{part}") for name, part in zip(NOAA, "YmdHM", strict=True)}
    ).to_csv(index=False),
    "parts, latest first": TABLE.assign(
        Jahr=HALF_HOURS.year[::-1], Monat=HALF_HOURS.month[::-1], Tag=HALF_HOURS.day[::-1]
    ).to_csv(index=False),
    **{
        f"packed as {layout}": TABLE.assign(at=HALF_HOURS.strftime(layout)).to_csv(index=False)
        for layout in ("%Y%m%d%H", "%Y%m%d%H%M", "%d%m%y")
    },
    "metadata, as narrow": lines("Serial,12345\nRate,60\nModel,UX100\n\nheat,load\n", "{0},{1}"),
    "vmstat -t": in_parts(" r  heat  load   UTC\n", " {n}  {0}  {1} {t}"),
    "joined, with no last line break": in_parts("@heat,load\n", "{0},{1}").replace("\n@", "").lstrip("@"),
    "joined, with dated titles": "{}".join(
        in_parts("Saved 2026-03-0@\nheat,load\n", "{0},{1}").split("@")
    ).format(*range(1, 5)),
    "sar": "".join(
        f"Linux 6.1 (web)\n\n06:{n:02}:00 heat load\n{part}"
        for n, part in enumerate(in_parts("@", "06:59:59 {0} {1}").split("@")[1:])
    ),
    "joined, and respelled": in_parts('"Heat",LOAD\n', "{0},{1}").replace('"Heat",LOAD', "heat,load", 1),
    "packed dates": TABLE.assign(d=np.repeat(["090228", "090301"], 300)).to_csv(index=False),
    "packed dates as numbers": TABLE.assign(d=np.repeat([20190228, 20190301], 300)).to_csv(index=False),
}


@pytest.mark.parametrize("name", SAME_ROWS)
def test_an_export_gives_the_clean_result(name, monkeypatch):
    clean = labels_of(TABLE)[0]
    monkeypatch.setattr(text, "BLOCK_CHARACTERS", 6001 if "joined" in name else 10**6)
    labels, result = labels_of(SAME_ROWS[name])
    assert [name for name, kind in result.columns.items() if kind in ("number", "category")] == [
        "heat",
        "load",
    ]
    assert labels == clean


@pytest.mark.parametrize("on_bad_row", ["error", "skip"])
def test_a_header_in_another_order_stops_the_run(on_bad_row):
    with pytest.raises(InputError, match=r"row 601.*another order"):
        labels_of(lines("heat,load\n", "{0},{1}") + lines("load,heat\n", "{1},{0}"), on_bad_row=on_bad_row)


RANDOM = np.random.default_rng(0)


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("mm", RANDOM.integers(40, size=600)),
        ("min", RANDOM.integers(40, size=600)),
        ("H", 50 + RANDOM.integers(-1, 2, 600).cumsum() // 4),
        ("HR", 150 - np.arange(600) // 8),
        ("pressure", np.repeat([101325, 101225], 300)),
    ],
)
def test_a_reading_beside_a_calendar_stays_one(name, values):
    assert labels_of(TABLE.assign(hour=HALF_HOURS.hour, **{name: values}))[1].columns[name] == "number"


@pytest.mark.parametrize("document", [{"data": TABLE.to_dict("records")}, TABLE.to_dict("list")])
def test_one_json_object_is_pointed_out(document):
    with pytest.warns(DriftnestWarning, match="one JSON object"):
        labels_of(json.dumps(document), "in.json")


@pytest.mark.parametrize("name", ["in.csv", "in.xlsx"])
@pytest.mark.parametrize("word", ["Total", "GRAND TOTAL", "Average:"])
@pytest.mark.parametrize(("first", "options"), [(TIMES, {}), (TIMES, {"time": "at"}), (range(600), {})])
def test_a_line_of_totals_is_no_row(name, word, first, options):
    table = pd.concat([pd.Series(first, name="at"), TABLE], axis=1)
    clean, whole = labels_of(table, **options)[0], table.astype({"at": object})
    whole.loc[600] = [word, *TABLE.sum()]
    (whole.to_csv if name == "in.csv" else whole.to_excel)(name, index=False)
    labels, result = labels_of(None, name, **options)
    assert (labels, result.n_skipped) == (clean, 1)


def test_a_total_among_names_is_a_row():
    table = pd.concat([pd.Series(np.resize(["Shell", "Total", "BP"], 600), name="brand"), TABLE], axis=1)
    assert labels_of(table)[1].n_rows == 600


def test_a_header_inside_a_cell_stays():
    labels_of(lines("note,heat\n", '"a\nnote,heat\nb",{0}'))
    assert set(pd.read_parquet("out.parquet")["note"]) == {"a\nnote,heat\nb"}


@pytest.mark.parametrize(
    ("head", "form", "names"),
    [
        ("400,410,420\n", "{0},{1},{0}", ["400", "410", "420"]),
        ("time,25,30\n", "{t},{0},{1}", ["time", "25", "30"]),
        ("19,20,21\n", "{0},{1},{0}", ["column_1", "column_2", "column_3"]),
    ],
)
def test_a_header_of_numbers_is_no_row(head, form, names):
    assert list(labels_of(lines(head, form))[1].columns) == names


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["512 MiB", "512 MiB", "1.5 GiB", "2048 KiB"], [512, 512, 1536, 2]),
        (["250ms", "250ms", "2s", "1.5 min", "40 µs"], [250, 250, 2000, 90_000, 0.04]),
        (["3 kB/s", "3 kB/s", "2 MB/s", "500 B/s"], [3, 3, 2000, 0.5]),
        (["800 kb/s"] * 40 + ["1.5 Mbit/s"], [800] * 40 + [1500]),
        ([f"{n}Mi" for n in range(40)] + ["1.5Gi"], [n * 2**20 for n in range(40)] + [1.5 * 2**30]),
        ([f"{n}.5 K" for n in range(40)] + ["800"], [n * 1000 + 500 for n in range(40)] + [800]),
        ([f"{n} K" for n in range(280, 360, 2)], range(280, 360, 2)),
        (["800 W"] * 1100 + ["1.2 kW"], [800] * 1100 + [1200]),
    ],
)
def test_a_prefix_may_change_down_a_column(cells, values):
    _, result = labels_of(pd.DataFrame({"x": cells, "y": 1}), parameters={"window_size": 5000})
    np.testing.assert_allclose(result.model.stream_.window.recent().values[:, 0], values)


def test_another_unit_is_a_bad_row():
    with pytest.raises(InputError, match=r"row 1101.*'3 kg' is not a number in W"):
        labels_of(pd.DataFrame({"x": ["800 W"] * 1100 + ["3 kg"], "y": 1}))


@pytest.mark.parametrize(
    ("name", "cells", "values"),
    [
        ("requests", ["2.5 K"] * 1100 + ["800"], [2500] * 1100 + [800]),
        ("x", ["293.5 K"] * 1100 + ["293"], [293.5] * 1100 + [293]),
        ("x", ["293"] + ["293.5 K"] * 40, [293] + [293.5] * 40),
        ("stage_temp", ["4.2 K"] * 40 + ["4.5"], [4.2] * 40 + [4.5]),
    ],
)
def test_k_is_thousands_or_the_kelvin(name, cells, values):
    _, result = labels_of(pd.DataFrame({name: cells, "y": 1}), parameters={"window_size": 5000})
    np.testing.assert_allclose(result.model.stream_.window.recent().values[:, 0], values)


def test_a_few_names_that_end_like_a_prefix_are_a_category():
    assert labels_of(TABLE.assign(net=["3G", "4G", "5G"] * 200))[1].columns["net"] == "category"


def test_the_idle_time_of_vmstat_is_no_id():
    table = TABLE.round().astype(int).set_axis(["us", "id"], axis=1)
    assert [labels_of(each)[1].columns["id"] for each in (table.assign(sy=1), table)] == ["number", "an id"]


def test_rows_with_no_reading_are_counted_and_the_run_goes_on():
    table = TABLE.astype(object).assign(at=TIMES)
    table.loc[7, "heat"], table.loc[90, "load"], table.loc[200, ["heat", "load"]] = (
        "unavailable",
        "Unknown",
        "",
    )
    labels, result = labels_of(table)
    assert (labels, result.n_skipped) == (labels_of(TABLE.drop([7, 90, 200]))[0], 3)
    assert labels_of(table, fill_missing="previous")[1].n_skipped == 0
    table.loc[300, "heat"] = ""
    with pytest.raises(InputError, match=r"row 301.*the value is missing"):
        labels_of(table)


def test_a_long_outage_names_the_option_that_keeps_its_rows():
    table = TABLE.assign(heat=TABLE["heat"].astype(object).where(TABLE.index > 150, "unavailable"))
    with pytest.warns(DriftnestWarning, match="'unavailable'.*--fill-missing"):
        labels_of(table)


def test_a_second_sensor_is_pointed_out_however_late_it_comes():
    table = pd.DataFrame(
        {"entity_id": ["sensor.a"] * 1500 + ["sensor.b"] * 300, "state": [*TABLE["heat"]] * 3}
    )
    labels_of(table[:1500])
    with pytest.warns(DriftnestWarning, match="--key entity_id"):
        labels_of(table)


def test_names_alone_do_not_leave_a_reading_out():
    year = np.random.default_rng(0).integers(1995, 2020, 600)
    table = TABLE.rename(columns={"heat": "Id"}).assign(
        year=year, entity_id="sensor.one", state=TABLE["load"]
    )
    assert [labels_of(table)[1].columns[name] for name in ("Id", "year")] == ["number", "number"]


@pytest.mark.parametrize("code", [-9900, -7999, -6999, -8888])
def test_a_loggers_code_is_pointed_out(code):
    with pytest.warns(DriftnestWarning, match=f"--missing={code}"):
        labels_of(TABLE.assign(heat=TABLE["heat"].where(TABLE.index % 50 > 0, code)))


def test_a_title_above_text_is_skipped():
    rows = "".join(f"web;my parcel {'is late' if n % 2 else 'was lost'}\n" for n in range(60))
    assert list(labels_of(f"Tickets;\nchannel;body\n{rows}", text="body")[1].columns) == ["channel", "body"]


@pytest.mark.parametrize(
    "spell",
    [
        json.dumps,
        partial(json.dumps, sort_keys=True),
        lambda answer: json.dumps(answer["data"]["result"], indent=2),
    ],
)
def test_a_prometheus_result_gives_a_row_for_each_sample(spell):
    result = [
        {
            "metric": {"__name__": name, "job": "pump"},
            "values": [[1.77e9 + n, str(pair[place])] for n, pair in enumerate(PAIRS)],
        }
        for place, name in enumerate(TABLE)
    ]
    content = spell({"status": "success", "data": {"resultType": "matrix", "result": result}})
    with pytest.warns(DriftnestWarning, match="--pivot series,value"):
        labels_of(content, "range.json")
    assert pd.read_parquet("out.parquet")["value"].tolist() == np.ravel(PAIRS).tolist()


@pytest.mark.parametrize("line", ["cpu used={0},n={n}i", r'a\ b,site=x\,y t={0},note="a b, c" 17{n:017}'])
def test_influx_line_protocol_is_refused_by_name(line):
    with pytest.raises(InputError, match="InfluxDB's line protocol"):
        labels_of(lines("# DML\n", line), "dump.lp")


@pytest.mark.parametrize(
    ("log", "name"), [("_delta_log/0.json", "Delta"), ("metadata/v1.metadata.json", "Iceberg")]
)
def test_a_table_with_a_log_is_refused_by_name(log, name):
    Path("lake/sales", log).parent.mkdir(parents=True)
    Path("lake/sales", log).write_text("{}")
    TABLE.to_parquet("lake/sales/part-0.parquet")
    with pytest.raises(InputError, match=name):
        driftnest.run("lake")


def test_zeeks_escapes_are_undone():
    cells = {r"caf\xc3\xa9\x09x": "café\tx", "(empty)": "", r"\x2d": "-", "-": None, r"a\\b\xff": r"a\b\xff"}
    Path("in.log").write_text(
        "#separator \\x09\n#fields\tn\tquery\n" + "".join(f"1\t{cell}\n" for cell in cells)
    )
    driftnest.run("in.log", "out.jsonl", features="n")
    assert [row["query"] for row in records("out.jsonl")] == list(cells.values())


@pytest.mark.parametrize(
    ("cell", "spelling"),
    [("2026-02-28 24:00:00", None), ("28.02.2026 24:00", None), ("02/28/26 24:00", "%m/%d/%y %H:%M")],
)
def test_24_o_clock_is_the_next_midnight(cell, spelling):
    model = labels_of(f"at,x\n{cell},1\n", time="at", time_format=spelling)[1].model
    assert model.stream_.clock.now == pd.Timestamp("2026-03-01").timestamp()
