"""Files as loggers, network monitors and data lakes write them."""

import datetime as dt
import decimal
import json
import uuid
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import driftnest
from driftnest import DriftnestWarning, InputError
from driftnest.io import text
from tests.support import agreement, blobs, command, records

pytestmark = pytest.mark.filterwarnings("error::driftnest.DriftnestWarning")
ROWS, TRUTH = blobs(n_rows=600)
TABLE = pd.DataFrame((ROWS + 20).round(2), columns=["heat", "load"])
PAIRS, TIMES = TABLE.to_numpy().tolist(), pd.date_range("2026-02-01 23:00", periods=600, freq="min")


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def labels_of(content, name="in.csv", **options):
    if isinstance(content, pd.DataFrame):
        content = content.to_csv(index=False)
    if content is not None:
        Path(name).write_text(content, encoding="utf-8")
    result = driftnest.run(name, "out.parquet", **options)
    return pq.read_table("out.parquet")["cluster"].to_pylist(), result


def lines(head, form, tail=""):
    return head + "".join(form.format(*pair, n=n, t=TIMES[n]) + "\n" for n, pair in enumerate(PAIRS)) + tail


ZEEK = "#separator \\x09\n#unset_field\t-\n#fields\tts\tid.orig_h\tid.orig_p\theat\tload\n"
ZEEK += "#types\ttime\taddr\tport\tdouble\tdouble\n"
SPELLINGS = {
    "zeek.log": lines(ZEEK, "17700{n:05}.5\t10.0.0.7\t4{n:03}7\t{0}\t{1}", "#close\t2026-02-02\n"),
    "zeek.json": lines("", '{{"ts":17700{n:05}.5,"id.orig_h":"fe80::1","heat":{0},"load":{1}}}'),
    "flat.json": TABLE.to_json(orient="records"),
    "indented.json": TABLE.to_json(orient="records", indent=4),
    "units.csv": lines("Boiler 2\nat;heat;load\n;[°C];kW\n", "{t};{0};{1}"),
    "campbell.dat": lines(
        '"TOA5","a","CR1000"\n"TIMESTAMP","RECORD","heat","load"\n"TS","RN","",""\n"","","Smp","Avg"\n',
        '"{t}",{n},{0},{1}',
    ),
    "r.txt": lines('"heat" "load"\n', '"k{n}" {0} {1}'),
    "cells.csv": lines("heat,load\n", "{0} °C,${1}"),
    "commas.csv": lines("heat;load\n", "{0}%;{1} kW").replace(".", ","),
    "labeled.csv": TABLE.assign(Label=np.resize(["ok", "bad"], 600)).to_csv(index=False),
}


@pytest.mark.parametrize("name", SPELLINGS)
def test_a_spelling_gives_the_clean_result(name, monkeypatch):
    clean = labels_of(TABLE)[0]
    monkeypatch.setattr(text, "BLOCK_CHARACTERS", 7001 if name.endswith("json") else 10**6)
    labels, result = labels_of(SPELLINGS[name], name)
    assert [name for name, kind in result.columns.items() if kind in ("number", "category")] == [
        "heat",
        "load",
    ]
    assert labels == clean


def test_a_name_that_appears_twice_gets_a_number():
    assert list(labels_of(lines("x, x,x_2\n", "{0},{1},{0}"))[1].columns) == ["x", "x_3", "x_2"]


def test_an_absent_field_of_an_event_is_no_bad_row():
    events = [
        {"event_type": "flow", "flow": {"bytes": 900 + n % 17}}
        if n % 2
        else {"event_type": "dns", "ttl": 60 + n % 7}
        for n in range(1500)
    ]
    events += [{"event_type": "stats", "uptime": 5}]
    labels, result = labels_of("\n".join(map(json.dumps, events)), "eve.json")
    assert agreement(labels[:1500], np.arange(1500) % 2) > 0.95
    assert "kept only in JSON output" in " ".join(result.notes)


def test_a_folder_is_read_in_order_with_its_partitions():
    for hour, part in zip((2, 9, 10), np.split(np.arange(600), 3), strict=True):
        (folder := Path(f"lake/site=a%20b/hour={hour}")).mkdir(parents=True)
        TABLE.iloc[part].to_parquet(folder / "part-0.snappy.parquet", index=False)
    Path("lake/_SUCCESS").touch()
    assert labels_of(TABLE)[0] == labels_of(None, "lake")[0]
    assert pq.read_table("out.parquet").slice(599).select(["site", "hour"]).to_pylist() == [
        {"site": "a b", "hour": 10}
    ]
    with pytest.raises(InputError, match="lies in an input folder"):
        driftnest.run("lake", "lake/out.parquet")
    Path("lake/notes.txt").touch()
    with pytest.raises(InputError, match="several kinds"):
        driftnest.run("lake")


@pytest.mark.parametrize("spell", [np.ndarray.tolist, str])
def test_lists_in_a_cell_are_a_vector(spell):
    table = pd.DataFrame({"lang": "en", "embedding": [spell(np.tile(row, 8)) for row in ROWS]})
    assert labels_of(table)[1].columns == {"lang": "category", "embedding": "vector"}
    np.testing.assert_allclose(np.stack(pd.read_parquet("out.parquet")["embedding"])[:, :2], ROWS, atol=1e-7)


ONE = pa.array([1, None, 2] * 2)
WORDS = pa.array(["a", None, "b"] * 2)
TYPES = [
    *(
        ONE.cast(kind)
        for kind in (
            pa.int8(),
            pa.uint64(),
            pa.float32(),
            pa.bool_(),
            pa.timestamp("ns", "UTC"),
            pa.duration("s"),
            pa.time64("us"),
        )
    ),
    *(
        WORDS.cast(kind)
        for kind in (
            pa.large_string(),
            pa.string_view(),
            pa.binary(),
            pa.large_binary(),
            pa.binary_view(),
            pa.binary(1),
        )
    ),
    *(
        pa.array([decimal.Decimal("1.5"), None] * 3, kind(5, 1))
        for kind in (pa.decimal32, pa.decimal64, pa.decimal128, pa.decimal256)
    ),
    *(
        pa.array([["a"], None] * 3, kind(pa.string_view()))
        for kind in (pa.list_, pa.large_list, pa.list_view, pa.large_list_view)
    ),
    *(pa.array([dt.date(2026, 1, 2), None] * 3, kind) for kind in (pa.date32(), pa.date64())),
    pa.nulls(6),
    pa.array(np.ones(6, np.float16)),
    pa.DictionaryArray.from_arrays(
        pa.array([0, 1, None] * 2, pa.uint32()), pa.array(["a", "b"], pa.string_view())
    ),
    ONE.dictionary_encode(),
    pa.RunEndEncodedArray.from_arrays([2, 6], ["a", "b"]),
    pa.array([{"a": "b"}] * 6, pa.struct({"a": pa.string_view()})),
    pa.array([[(1, "a")]] * 6, pa.map_(pa.int8(), pa.string())),
    pa.array([(1, 2, 3)] * 6, pa.month_day_nano_interval()),
    pa.UnionArray.from_sparse(pa.array([0, 1] * 3, pa.int8()), [ONE, WORDS]),
    pa.array(['{"a": 1}'] * 6, pa.json_()),
    pa.ExtensionArray.from_storage(pa.bool8(), pa.array([1, 0] * 3, pa.int8())),
    pa.FixedShapeTensorArray.from_numpy_ndarray(np.ones((6, 2))),
    pa.array([uuid.UUID(int=7).bytes] * 6, pa.uuid()),
]


@pytest.mark.parametrize("column", TYPES, ids=lambda column: str(column.type))
def test_every_arrow_type_passes_through_past_a_bad_row(column):
    table = pa.table({"x": [1.0, 2, 3, 4, None, 6], "other": column})
    with pa.ipc.new_file("in.arrow", table.schema) as file:
        file.write(table)
    for output in "out.csv", "out.jsonl", "out.parquet":
        options = {"on_bad_row": "skip", "bad_rows": "bad.jsonl", "checkpoint": f"state of {output}"}
        assert driftnest.run("in.arrow", output, features="x", **options).n_rows == 5
    assert [row["other"] is None for row in records("out.jsonl")[:3]] == [
        value is None for value in column.to_pylist()[:3]
    ]
    assert driftnest.run("in.arrow", on_bad_row="skip").n_rows >= 2


def test_uuids_are_keys_and_spark_dates_are_kept():
    key, last = uuid.UUID(int=7), dt.datetime(9999, 12, 31)
    table = pa.table({"x": [1.0, 2.0], "who": pa.array([key.bytes] * 2, pa.uuid()), "until": [last] * 2})
    pq.write_table(table, "in.parquet", use_deprecated_int96_timestamps=True)
    assert list(driftnest.run("in.parquet", "out.csv", key="who").model.models_) == [str(key)]
    assert f"{key},9999-12-31" in Path("out.csv").read_text()


def test_missing_values_can_be_named_and_the_model_keeps_them():
    gaps = TABLE.astype(object)
    gaps.loc[5::40, "heat"], gaps.loc[9::40, "load"] = np.nan, np.nan
    expected = labels_of(gaps, fill_missing="previous")[0]
    coded = gaps.fillna({"heat": "Offline", "load": -200.0})
    with (
        pytest.raises(InputError, match=r"'Offline' is not a number.*--missing Offline"),
        pytest.warns(DriftnestWarning, match="--missing=-200"),
    ):
        labels_of(coded)
    assert (
        labels_of(coded, missing=["offline", -200], fill_missing="previous", save_model="model.dn")[0]
        == expected
    )
    assert agreement(labels_of(coded, load_model="model.dn")[0], expected) > 0.8


@pytest.mark.parametrize("n_out", [400, 1200])
def test_a_sensor_that_is_out_at_first_is_no_category(n_out):
    table = pd.concat([TABLE.assign(heat="down")] * 2).iloc[:n_out]
    table = pd.concat([table, TABLE])
    with pytest.raises(InputError, match="--missing down"):
        labels_of(table)
    assert labels_of(table, missing="down", fill_missing="previous")[1].columns["heat"] == "number"


def test_codes_rates_and_a_time_in_two_columns():
    table = pd.DataFrame({"status": np.array([200, 201, 503])[TRUTH], "wait": ROWS[:, 0] % 0.1})
    assert agreement(labels_of(table, categories="status")[0], TRUTH) > 0.9
    sent = np.cumsum(TABLE["heat"] * 60)
    sent[300:] -= sent[300]  # The counter is reset.
    counted = TABLE.assign(heat=sent, Date=TIMES.strftime("%d.%m.%Y"), Time=TIMES.strftime("%H.%M.%S"))
    labels, result = labels_of(counted, rate="heat", time="date,time", checkpoint="state")
    assert agreement(labels, TRUTH) > 0.95
    assert sorted(result.model.cluster_centers_[:, 0].round()) == [20, 20, 30]
    assert max(entry.last_time for entry in result.model.catalog_.values()) == TIMES[-1].timestamp()
    assert labels_of(counted, rate="Heat", time="Date, Time", checkpoint="state")[0] == labels


@pytest.mark.parametrize(
    ("column", "hint"),
    [
        ({"sent": np.cumsum(TRUTH + 1)}, "'sent' only rises.*--rate sent"),
        ({"dst_port": np.array([80, 443, 22])[TRUTH]}, "--categories dst_port"),
        ({"class": TRUTH}, "--label class"),
        ({"value": ROWS[:, 0], "metric": np.resize(["cpu", "disk"], 600)}, "--key metric"),
        ({"wait": np.resize(["5 kg", "2 s"], 600)}, "mixes the units 'kg and s'"),
    ],
)
def test_a_doubtful_column_gets_a_hint(column, hint):
    with pytest.warns(DriftnestWarning, match=hint):
        labels_of(TABLE.assign(**column))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("in.txt", lines("", "+1 1:{0} 7:{1}"), "libsvm"),
        ("in.json", TABLE.to_json(orient="records")[:-20], "row 600: the JSON array is cut off"),
        ("in.log", SPELLINGS["zeek.log"] + "#fields\tts\n", "other fields"),
    ],
    ids=["libsvm", "cut array", "two logs"],
)
def test_a_file_is_refused_by_its_cause(name, content, message):
    with pytest.raises(InputError, match=message):
        labels_of(content, name)


def test_skipping_every_row_is_an_error_and_many_a_warning():
    with pytest.raises(InputError, match=r"All 600 rows.*'heat': the value is missing"):
        labels_of(TABLE.assign(heat=None), features=["heat", "load"], on_bad_row="skip")
    with pytest.warns(DriftnestWarning, match="33% of the rows were skipped"):
        labels_of(TABLE.assign(heat=TABLE["heat"].where(TABLE.index % 3 > 0)), on_bad_row="skip")


def test_a_dry_run_explains_and_writes_nothing():
    Path("in.log").write_text(SPELLINGS["zeek.log"])
    shown = " ".join(
        command("run", "in.log", "-o", "out.csv", "--checkpoint", "state", "--dry-run").stdout.split()
    )
    for said in "read as zeek", "id.orig_h no feature: an address", "heat feature: number":
        assert said in shown
    assert [path.name for path in Path().iterdir()] == ["in.log"]


def test_a_folder_is_read_once_whatever_links_it_holds_and_refused_past_the_limit(monkeypatch):
    Path("lake/a").mkdir(parents=True)
    TABLE.to_parquet("lake/a/one.parquet", index=False)
    Path("lake/a/loop").symlink_to(Path("lake").resolve())
    Path("lake/latest").symlink_to("a")
    assert driftnest.run("lake").n_rows == len(TABLE)
    TABLE.to_parquet("lake/two.parquet", index=False)
    monkeypatch.setattr("driftnest.io.files.folders.MAX_FILES", 1)
    with pytest.raises(InputError, match="more than 1 files"):
        driftnest.run("lake")
