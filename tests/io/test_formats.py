"""Every format gives the result of the same table in CSV."""

import datetime
import gzip
import json
import re

import arff
import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import driftnest
from driftnest import InputError
from driftnest.io.read_options import ReadOptions
from driftnest.io.sources import read_chunks
from tests.support import SHARED, agreement, blobs, command, needs_shared

ROWS, TRUTH = blobs(n_rows=400)
FRAME = pd.DataFrame(ROWS.round(4), columns=["x", "y"]).assign(kind=np.array(["a", "b c", "d"])[TRUTH])
ARFF_HEAD = "% Hi\n@RELATION r\n@attribute x real\n@attribute 'y' NUMERIC\n"
ARFF_HEAD += "@attribute kind {a,'b c',d}\n@data\n"


def labels_of(path, **options):
    driftnest.run(path, path.with_name("out.parquet"), algorithm="acsc", **options)
    return pq.read_table(path.with_name("out.parquet"))["cluster"].to_pylist()


def cells_of(path):
    chunks = [chunk for chunk in read_chunks([str(path)], ReadOptions()) if len(chunk.table)]
    assert not any(chunk.problems for chunk in chunks)
    return [list(row.values()) for chunk in chunks for row in chunk.table.to_pylist()]


def write_zstd(path):
    with pa.output_stream(path) as file:
        file.write(FRAME.to_csv(index=False).encode())


def write_arrow_stream(path):
    table = pa.Table.from_pandas(FRAME)
    with pa.ipc.new_stream(path, table.schema) as writer:
        writer.write_table(table, 70)


def write_workbook(path):
    book = openpyxl.Workbook()
    for row in [["Readings for March"], [], list(FRAME), *FRAME.to_numpy().tolist(), []]:
        book.active.append(row)
    book.create_sheet("Empty")
    book.save(path)


def as_json():
    return FRAME.to_json(orient="records", lines=True)


WRITERS = {
    "in.tsv": lambda path: FRAME.to_csv(path, sep="\t", index=False),
    "in.csv.zst": write_zstd,
    "in.jsonl": lambda path: path.write_text(as_json().replace("\n", "\r\n\n")),
    "in.NDJSON.gz": lambda path: path.write_bytes(gzip.compress(as_json().encode())),
    "json.txt": lambda path: path.write_text(as_json()),
    "nested.jsonl": lambda path: path.write_text(
        as_json().replace('{"x"', '{"at":{"x"').replace(',"kind', '},"kind')
    ),
    "in.feather": FRAME.to_feather,
    "in.arrows": write_arrow_stream,
    "in.npy": lambda path: np.save(
        path, FRAME.to_records(index=False).astype([("x", ">f8"), ("y", "f8"), ("k", "U5")])
    ),
    "in.xlsx": write_workbook,
    "in.arff": lambda path: path.write_text(
        ARFF_HEAD + "".join(f"{x}, {y},'{k}',\n" for x, y, k in FRAME.to_numpy())
    ),
    "sparse.arff": lambda path: path.write_text(
        ARFF_HEAD
        + "".join(f'{{0 {x},1 {y},2 "{k}"}}\n'.replace(',2 "a"', "") for x, y, k in FRAME.to_numpy())
    ),
}


@pytest.mark.parametrize("name", WRITERS)
def test_a_format_gives_the_result_of_csv(tmp_path, name):
    FRAME.to_csv(tmp_path / "clean.csv", index=False)
    expected = labels_of(tmp_path / "clean.csv")
    WRITERS[name](tmp_path / name)
    assert labels_of(tmp_path / name) == expected
    assert (
        pd.read_parquet(tmp_path / "out.parquet").iloc[:, :3].to_numpy().tolist() == FRAME.to_numpy().tolist()
    )


@pytest.mark.parametrize("name", ["in.parquet", "in.jsonl", "in.csv", "in.npy"])
def test_a_list_is_a_vector(tmp_path, name):
    frame, path = pd.DataFrame({"vector": ROWS.tolist()}), tmp_path / name
    {
        "in.parquet": lambda: frame.to_parquet(path),
        "in.jsonl": lambda: frame.to_json(path, orient="records", lines=True),
        "in.csv": lambda: frame.to_csv(path, index=False),
        "in.npy": lambda: np.save(path, np.asfortranarray(ROWS)),
    }[name]()
    assert agreement(labels_of(path, parameters={"epsilon": 4}, scale="none"), TRUTH) == 1


def test_json_rows_go_out_whole(tmp_path):
    lines = [
        f'{{"x": {x:.3f}, "id": {2**63 + row}, "more": {{"a": [1, "\\u00e9"]}}}}'
        for row, x in enumerate(ROWS[:, 0])
    ]
    lines = [*lines * 3, '{"X": 1.50, "id": "text", "late": null, "later": true}']
    (tmp_path / "in.jsonl").write_text("\n".join(lines))
    driftnest.run(tmp_path / "in.jsonl", tmp_path / "out.jsonl")
    assert [
        line.split(',"cluster"')[0] + "}" for line in (tmp_path / "out.jsonl").read_text().splitlines()
    ] == lines
    with pytest.raises(InputError, match=r"line 1201.*'later'.*JSON output keeps new fields"):
        driftnest.run(tmp_path / "in.jsonl", tmp_path / "out.csv")


def test_text_tables_become_typed_json(tmp_path):
    (tmp_path / "in.csv").write_text('x,zip,n,note\n.5,007,1,"a""\nb"\n1,010,,é\n2.,100,3,5\n')
    driftnest.run(tmp_path / "in.csv", tmp_path / "out.jsonl", features=["x"])
    assert [
        list(json.loads(line).values())[:4] for line in (tmp_path / "out.jsonl").read_text().splitlines()
    ] == [
        [0.5, "007", 1, 'a"\nb'],
        [1, "010", None, "é"],
        [2, "100", 3, "5"],
    ]


def test_a_workbook_with_two_tables_asks_which(tmp_path):
    with pd.ExcelWriter(tmp_path / "in.xlsx") as book:
        FRAME.to_excel(book, sheet_name="One", index=False)
        start = datetime.datetime(2030, 1, 2)
        FRAME[:50].assign(at=pd.date_range(start, periods=50, freq="h")).to_excel(
            book, sheet_name="Two", index=False
        )
    with pytest.raises(InputError, match=r"'One', 'Two'.*--sheet"):
        labels_of(tmp_path / "in.xlsx")
    assert len(labels_of(tmp_path / "in.xlsx", sheet="two", time="at")) == 50


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("in.json", '{\n  "x": 1\n}', "one JSON object on each line"),
        ("in.jsonl", '{"x": 1}\n{"x": 2\n', r"row 2 \(line 2\): it is not one JSON object"),
        ("in.jsonl", '{"x": 1}\n{"x": NaN}\n{"x": 1}', "row 2 .*missing"),
        ("in.jsonl", '{"x": 1}\n{"x": 1, "t": "\\ud800"}', "row 2 .*surrogates"),
        ("in.arff", ARFF_HEAD + "1,2,a\n1,2\n", r"row 2 \(line 8\): it has 2 values"),
        ("in.arff", ARFF_HEAD + "1,2,a\n1,?,a\n", "column 'y': the value is missing"),
        ("in.arff", ARFF_HEAD + "{7 1}\n", "'7' is not an index"),
        ("in.arff", ARFF_HEAD + "1,2,a,{5}\n", "weight"),
        ("in.arff", "@relation r\n@attribute b relational\n", "line 2: .*relational"),
        ("in.arff", "@relation r\n", "no @data"),
        ("in.xlsx", "x,y", "cannot be read as xlsx"),
        ("in.npy", "x,y", "cannot be read as npy"),
        ("in.arrow", "x,y", "cannot be read as arrow"),
    ],
)
def test_a_fault_is_named(tmp_path, name, content, message):
    (tmp_path / name).write_text(content)
    with pytest.raises(InputError, match=message):
        labels_of(tmp_path / name)


@needs_shared
def test_public_arff_files_match_another_reader():
    paths = sorted((SHARED / "inputs" / "arff").glob("*.arff"))
    assert len(paths) == 11
    for path in paths:
        # That reader knows neither dates nor trailing commas.
        text = re.sub(r"(?im)^(@attribute\s+\S+\s+)date.*", r"\1string", path.read_text())
        expected, found = arff.loads(re.sub(r"(?m),\s*$", "", text))["data"], cells_of(path)
        assert len(found) == len(expected), path
        for ours, theirs in zip(found, expected, strict=True):
            # For a string that a sparse row leaves out, that reader gives "0".
            cells = [("0" if (a, b) == ("", "0") else a, b) for a, b in zip(ours, theirs, strict=True)]
            np.testing.assert_equal([float(a) if isinstance(b, int | float) else a for a, b in cells], theirs)


@needs_shared
@pytest.mark.parametrize(("name", "n_rows"), [("1CDT.txt", 16_000), ("iris.data", 150), ("zoo.data", 101)])
def test_public_tables_with_no_header(name, n_rows):
    assert driftnest.run(SHARED / "inputs" / name).n_rows == n_rows


@given(st.lists(st.tuples(st.integers(-99, 99), st.text("a ,'\"\\%{}?\té", min_size=1)), min_size=1))
def test_any_arff_text_survives(tmp_path, rows):
    escaped = (text.replace("\\", "\\\\").replace("'", "\\'") for _, text in rows)
    body = "".join(f"{number} , '{text}' % note\n" for (number, _), text in zip(rows, escaped, strict=True))
    (tmp_path / "in.arff").write_text(
        "@relation r\n@attribute n integer\n@attribute t string\n@data\n" + body
    )
    assert cells_of(tmp_path / "in.arff") == [[str(number), text] for number, text in rows]


SEEDS = {
    "in.csv": 'x;y;kind\n1,5;2;"a"\n3;4,25;b\n5;6;a\n',
    "in.arff": ARFF_HEAD + "1,2,a\n{0 1,2 d}\n?,3,'b c'\n",
    "in.jsonl": '{"x":1,"v":[1,2],"n":{"a":true}}\n{"x":2.5,"v":[3,4],"n":{"a":false}}\n',
}


@settings(max_examples=300)
@given(
    name=st.sampled_from(list(SEEDS)),
    output=st.sampled_from(["out.csv", "out.jsonl", "out.parquet"]),
    edits=st.lists(
        st.tuples(st.floats(0, 1), st.integers(0, 3), st.text(",;'\"{}[]:%?\\ \t\n\r\0-e1.@é", max_size=3)),
        max_size=4,
    ),
)
def test_a_mangled_file_is_read_or_refused(tmp_path, name, output, edits):
    text = SEEDS[name]
    for place, n_cut, added in edits:
        start = int(place * len(text))
        text = text[:start] + added + text[start + n_cut :]
    (tmp_path / name).write_bytes(text.encode())
    try:
        result = driftnest.run(tmp_path / name, tmp_path / output, algorithm="acsc", on_bad_row="skip")
    except InputError:
        return
    assert result.n_rows + result.n_skipped <= len(text.replace("\r", "\n").split("\n"))
    if result.n_rows and output == "out.jsonl":
        assert (
            sum("cluster" in json.loads(line) for line in (tmp_path / output).read_bytes().splitlines())
            == result.n_rows
        )


def test_json_on_standard_input_and_output():
    done = command("run", "-", "-o", "-", "--output-format", "jsonl", input=as_json())
    assert [json.loads(line)["x"] for line in done.stdout.splitlines()] == FRAME["x"].tolist()
