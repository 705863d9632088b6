"""Footers, short rows, blocks and replies, as the tools that people export from write them."""

import gzip
import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pandas as pd
import pytest

import driftnest
from driftnest import DriftnestWarning, InputError
from driftnest.io import text
from driftnest.io.files.rotation import find_files
from driftnest.io.read_options import ReadOptions
from driftnest.io.sources import read_chunks
from tests.io.test_field_files import PAIRS, TABLE, TIMES, in_a_new_folder, labels_of, lines  # noqa: F401
from tests.support import records

pytestmark = pytest.mark.filterwarnings("error::driftnest.DriftnestWarning")
HEAD = "at,heat,load\n"
ROWS = lines(HEAD, "{t},{0},{1}")


def written():
    return pd.read_parquet("out.parquet")


@pytest.mark.parametrize("blank", ['" "', ""])
@pytest.mark.parametrize("n_blank", [1, 2])
def test_first_samples_with_no_value_yet_are_skipped(blank, n_blank):
    clean = labels_of(TABLE)[0]
    head = HEAD + f"2026-02-01 22:59:00,{blank},20.5\n" * n_blank
    labels, result = labels_of(lines(head, "{t},{0},{1}"))
    assert labels == clean
    assert result.n_skipped == n_blank


def test_a_value_that_is_missing_after_the_first_one_stops_the_run():
    with pytest.raises(InputError, match=r"row 2 .*the value is missing"):
        labels_of(lines(HEAD + "2026-02-01,20.5,20.5\n2026-02-01,,20.5\n", "{t},{0},{1}"))


FOOTERS = [
    "Summary\nflows,bytes,packets,avg_bps\n600,9000,70,3\n",
    "SUMMARY\nflows,bytes,packets\n600,9000,70\n",
    "Summary,,\nflows,bytes,\n600,9000,\n",
    "Zusammenfassung:\nZeilen,600\nDauer,10 h\n",
    '"$RT_COUNT$",601\n',
    '"$RT_COUNT$",601,,,\n',
    "Total rows: 600\n",
    "Итого,12000.5\n",
    "(600 rows)\n",
    "\n600 rows selected.\n",
    "\nUtskriven av Åsa\nSida 1 av 1\n",
    "Totaal,1.5,2.5\nMin,1.5,2.5\nMax,1.5,2.5\n",
]


@pytest.mark.parametrize("footer", FOOTERS)
@pytest.mark.parametrize("line_break", ["\n", "\r\n"])
def test_a_footer_is_counted_as_skipped(footer, line_break):
    labels, result = labels_of((ROWS + footer).replace("\n", line_break), time="at")
    assert len(labels) == len(PAIRS)
    assert result.n_skipped == len(footer.strip().splitlines())


@pytest.mark.parametrize("footer", [FOOTERS[1], FOOTERS[10]])
@pytest.mark.parametrize("n_characters", [0, 1, 9, 30])
def test_a_footer_may_lie_across_blocks(footer, n_characters, monkeypatch):
    monkeypatch.setattr(text, "BLOCK_CHARACTERS", len(ROWS) + n_characters)
    assert len(labels_of(ROWS + footer)[0]) == len(PAIRS)


@pytest.mark.parametrize("head", [HEAD, ""])
@pytest.mark.parametrize("footer", [FOOTERS[1], FOOTERS[6]])
def test_rows_go_on_after_a_footer(footer, head):
    assert len(labels_of(ROWS + footer + lines(head, "{t},{0},{1}"))[0]) == 2 * len(PAIRS)


@pytest.mark.parametrize(
    ("after", "cause"),
    [("at,load,heat\n2026-02-03,1,2\n", "another order"), ("2026-02-03,1,2\n2026-02-03,1\n", "2 values")],
)
def test_a_footer_hides_no_later_fault(after, cause):
    with pytest.raises(InputError, match=cause):
        labels_of(ROWS + "Summary\n" + after)


def test_the_marks_of_a_panel_are_no_sensors():
    rows = lines('"VarName";"TimeString";"VarValue"\n', '"heat";"{t}";{0}\n"load";"{t}";{1}')
    marks = f'"$RT_OFF$";"{TIMES[-1]}";0\n"$RT_COUNT$";1202;\n'
    _, result = labels_of(rows + marks, time="TimeString", every="1min", pivot=("VarName", "VarValue"))
    assert not [name for name in written() if "$" in name]
    assert result.n_skipped == 2


@pytest.mark.parametrize("events", [["End Of File"], ["Coupler Attached", "Stopped", "End Of File"]])
@pytest.mark.parametrize("commas", ["none", "first", "most"])
def test_rows_may_lack_their_empty_last_cells(events, commas):
    names = ["#", "Date Time, GMT+01:00", "Temp, °C", "RH, %", *events]
    rows = [f"{n + 1},{TIMES[n]:%m/%d/%y %I:%M:%S %p},{heat},{load}" for n, (heat, load) in enumerate(PAIRS)]
    for n in range({"none": 0, "first": 1, "most": 590}[commas]):
        rows[n] += "," * len(events)
    rows.append("601,02/02/26 09:00:10 AM,,,Logged")
    header = ",".join(f'"{name}"' for name in names)
    _, result = labels_of("\r\n".join(['"Plot Title: pond"', header, *rows, ""]))
    assert written()[["Temp, °C", "RH, %"]].to_numpy().tolist() == PAIRS
    assert result.n_skipped == 1


def test_a_comma_in_a_bare_name_does_not_shift_the_columns():
    with pytest.raises(InputError, match="3 values"):
        labels_of(lines("at,heat, C,load\n", "{t},{0},{1}"))


def influx_block(tags, values, is_annotated=True):
    annotations = "#group,false,false,false,false,true" + ",true" * len(tags) + "\r\n#default,_result,,\r\n"
    header = ",".join([",result,table,_time,_value", *tags, "_field"])
    rows = [
        ",".join([f",,0,{time:%Y-%m-%dT%H:%M:%SZ},{value}", *tags.values(), values.name])
        for time, value in zip(TIMES, values, strict=True)
    ]
    return annotations * is_annotated + "\r\n".join([header, *rows, "", ""])


@pytest.mark.parametrize("is_annotated", [True, False])
@pytest.mark.parametrize("block_characters", [5001, 10**6])
@pytest.mark.parametrize("tags", [{"core": "7"}, {"disk": '"a,\nb"', "host": "web"}, {}])
def test_influx_blocks_may_differ_in_their_tags(tags, block_characters, is_annotated, monkeypatch):
    monkeypatch.setattr(text, "BLOCK_CHARACTERS", block_characters)
    first = influx_block({"host": "db"}, TABLE["heat"], is_annotated)
    with pytest.warns(DriftnestWarning, match="several sensors"):
        labels_of(first + influx_block(tags, TABLE["load"], is_annotated))
    rows = written()
    assert rows["_value"].tolist() == [*TABLE["heat"], *TABLE["load"]]
    assert rows["_field"].tolist() == ["heat"] * 600 + ["load"] * 600
    assert rows["host"].tolist() == ["db"] * 600 + [tags.get("host", "")] * 600
    for name, value in tags.items():
        assert set(rows[name][600:]) == {value.strip('"')}


def test_a_tag_that_only_a_later_file_has_is_named():
    Path("1.csv").write_text(influx_block({"host": "db"}, TABLE["heat"]))
    Path("2.csv").write_text(influx_block({"disk": "sda"}, TABLE["heat"]))
    with pytest.warns(DriftnestWarning, match="'disk'"):
        assert driftnest.run(["1.csv", "2.csv"]).n_rows == 1200


@pytest.mark.parametrize("before", ["", influx_block({}, TABLE["heat"])], ids=["alone", "after rows"])
@pytest.mark.parametrize("annotation", ["", "#datatype,string,long\r\n"])
def test_influxs_error_table_is_an_error(before, annotation):
    content = before + annotation + ',error,reference\r\n,"out of memory, sorry",576\r\n'
    with pytest.raises(InputError, match=r"InfluxDB.*out of memory, sorry"):
        labels_of(content, on_bad_row="skip")


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize(
    ("document", "name"),
    [
        ({"Messages": [], "MetricDataResults": [{"Id": "a", "Values": [1.5]}]}, "CloudWatch"),
        ({"Label": "Latency", "Datapoints": [{"Timestamp": "2026-02-01", "Sum": 1.5}]}, "CloudWatch"),
        ({"events": [{"timestamp": 1, "message": "a", "ingestionTime": 2}]}, "CloudWatch"),
        ({"resourceMetrics": [{"scopeMetrics": []}]}, "OpenTelemetry"),
        ({"resourceLogs": [{"scopeLogs": []}]}, "OpenTelemetry"),
        ({"resource_spans": [{"scope_spans": []}]}, "OpenTelemetry"),
    ],
)
def test_nested_exports_are_refused_with_a_way_to_convert_them(document, name, indent):
    with pytest.raises(InputError, match=f"{name}.*jq -c"):
        labels_of(json.dumps(document, indent=indent), "in.json")


GAUGE = {"name": "heat", "gauge": {"dataPoints": [{"timeUnixNano": "1770000000000000000", "asInt": "7"}]}}
HOST = {"attributes": [{"key": "host.name", "value": {"stringValue": "web"}}]}


@pytest.mark.skipif(not shutil.which("jq"), reason="It needs jq.")
@pytest.mark.parametrize(
    ("document", "series"),
    [
        ({"MetricDataResults": [{"Label": "heat", "Timestamps": [1770000000], "Values": [7]}]}, "heat"),
        ({"resourceMetrics": [{"resource": HOST, "scopeMetrics": [{"metrics": [GAUGE]}]}]}, "heat web"),
    ],
)
def test_the_way_to_convert_metrics_works(document, series):
    with pytest.raises(InputError) as refusal:
        labels_of(json.dumps(document), "in.json")
    program = re.search("jq -c '([^']*)'", str(refusal.value))[1]
    rows = subprocess.check_output(["jq", "-c", program, "in.json"])
    assert json.loads(rows) == {"time": 1770000000, "series": series, "value": 7}


def reply(*all_labels, start=0, **others):
    values = [[1.77e9 + 60 * (start + n), str(heat)] for n, heat in enumerate(TABLE["heat"])]
    result = [{"metric": labels, "values": values} for labels in all_labels]
    return json.dumps({"status": "success", **others, "data": {"resultType": "matrix", "result": result}})


@pytest.mark.parametrize("checkpoint", [None, "state"])
def test_a_series_keeps_its_key_from_file_to_file(checkpoint):
    web = {"__name__": "load", "job": "node", "host": "web"}
    Path("1.json").write_text(reply(web))
    Path("2.json").write_text(reply(dict(reversed(web.items())), web | {"host": "db"}, start=600))
    Path("3.json").write_text(reply(web, {"__name__": "load", "zone": "b"}, start=1200))
    driftnest.run(["1.json", "2.json", "3.json"], "out.jsonl", key="series", checkpoint=checkpoint)
    assert pd.DataFrame(records("out.jsonl"))["series"].value_counts().to_dict() == {
        'load{host="web" job="node"}': 1800,
        'load{host="db" job="node"}': 600,
        'load{zone="b"}': 600,
    }


def test_series_that_differ_in_the_name_of_a_label_stay_apart():
    labels_of(reply({"a": "x"}, {"b": "x"}), "in.json", time="time", every="1min", pivot=("series", "value"))
    assert {'{a="x"}', '{b="x"}'} <= set(written())


def test_a_run_that_began_with_short_keys_keeps_them():
    Path("in.json").write_text(reply({"job": "node", "host": "web"}, {"job": "node", "host": "db"}))
    options = ReadOptions(columns=("time", "value", "series", "job", "host"), has_short_series_keys=True)
    with pytest.warns(DriftnestWarning, match="new checkpoint"):
        table = next(read_chunks(["in.json"], options)).table
    assert tuple(table.column_names) == options.columns
    assert table["series"][:2].to_pylist() == ["web", "db"]


@pytest.mark.parametrize("spelling", [{}, {"sort_keys": True, "indent": 2}])
def test_prometheus_error_reply_is_an_error(spelling):
    answer = {"status": "error", "errorType": "bad_data", "error": 'parse error: unexpected "}"'}
    with pytest.raises(InputError, match=r"Prometheus.*bad_data.*parse error"):
        labels_of(json.dumps(answer, **spelling), "in.json")


def test_a_log_of_errors_is_no_reply():
    content = lines("", '{{"status":"error","errorType":"timeout","error":"after {0} s"}}')
    assert labels_of(content, "in.json", text="error", encoder="log")[1].n_rows == 600


def test_prometheus_warnings_are_shown():
    with pytest.warns(DriftnestWarning, match="store b is down"):
        labels, _ = labels_of(reply({"a": "x"}, warnings=["store b is down [5s]"]), "in.json")
    assert len(labels) == 600


@pytest.mark.parametrize("form", ["app.log.2026-03-0{}.{}.gz", "app-2026030{}-{}.log.gz"])
def test_the_parts_of_a_day_are_read_in_order_of_their_numbers(form):
    names = [form.format(day, part) for day in (1, 2) for part in (0, 2, 10, 11, 100)]
    for place, name in enumerate(names):
        Path(name).write_bytes(gzip.compress(b"a\n"))
        os.utime(name, (1e9 + place, 1e9 + place))
    Path("app.log").write_text("a\n")
    assert [Path(found.path).name for found in find_files(["app.log"])] == [*names, "app.log"]
