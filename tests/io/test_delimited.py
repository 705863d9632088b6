"""A file as people save it gives the clean file's result, or a message that names the cause."""

import csv
import gzip
import io

import numpy as np
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

import driftnest
from driftnest import InputError
from driftnest.io import text
from driftnest.io.read_options import ReadOptions
from driftnest.io.sources import read_chunks
from tests.support import blobs

ROWS, TRUTH = blobs(n_rows=300)
LINES = ["x,y,kind", *(f"{x:.4f},{y:.4f},{'abc'[kind]}" for (x, y), kind in zip(ROWS, TRUTH, strict=True))]
CLEAN = "\n".join(LINES) + "\n"


def result_of(tmp_path, content, name="in.csv", **options):
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    driftnest.run(tmp_path / name, tmp_path / "out.parquet", algorithm="acsc", **options)
    table = pq.read_table(tmp_path / "out.parquet")
    return [table.column(position).to_pylist() for position in (0, 1, -2, -1)]


VARIANTS = {
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "quoted decimal commas": "\n".join(
        '"' + line.replace(",", '","').replace(".", ",") + '"' for line in LINES
    ),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "aligned": "\n".join("  " + line.replace(",", " \t  ") + " " for line in LINES),
    "padded": CLEAN.replace(",", " , "),
    "upper case": CLEAN.upper(),
    "byte-order mark": "\ufeff" + CLEAN,
    "windows": CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "no last break": CLEAN.rstrip(),
    "blank rows": "\n\n" + CLEAN.replace("a\n", "a\n\n,,\n \n"),
    "title": "Readings for March 2030\n" + CLEAN,
    "padded title": "Readings,,\nYear,2030\n,,\n" + CLEAN,
    "excel hint": "sep=;\n" + CLEAN.replace(",", ";"),
    "commented header": "# " + CLEAN,
    "no header": "\n".join(LINES[1:]),
    "trailing commas": CLEAN.replace("\n", ",\n"),
    "trailing commas on rows": LINES[0] + "\n" + ",\n".join(LINES[1:]) + ",\n",
    "unicode minus": CLEAN.replace("-", "\u2212"),
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_a_variant_gives_the_clean_result(tmp_path, variant):
    expected = result_of(tmp_path, CLEAN)
    np.testing.assert_array_equal(np.transpose(expected[:2]), ROWS.round(4))
    assert result_of(tmp_path, VARIANTS[variant]) == expected


def test_compressed_and_other_encodings(tmp_path):
    expected = result_of(tmp_path, CLEAN)
    assert result_of(tmp_path, gzip.compress(CLEAN.encode()), "in.csv.gz") == expected
    assert result_of(tmp_path, CLEAN.encode("utf-16"), encoding="utf-16") == expected


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.encode("utf-16"), "--encoding"),
        ((CLEAN + "1,2,é\n").encode("cp1252"), "--encoding"),
        ("", "no rows"),
        ("x,y\n", "no rows"),
        ("x,y\nleft,right\n1,2\n3,4\n", "line 1 and line 2 both look like its header.*--skip-rows"),
        ("x\n1,5\n2,25\n3,5\n", "one column with decimal commas"),
        ("x;y\n1,234;5\n2,500;6\n", "row 1 .*column 'x'.*--decimal"),
        (CLEAN + "\n1,oops,a\n", r"in.csv, row 301 \(line 303\), column 'y': 'oops' is not a number"),
        (CLEAN + "1,,a\n", "row 301 .*column 'y': the value is missing"),
        (CLEAN + "1,inf,a\n", "row 301 .*infinite"),
        (CLEAN + "1,2\n", "row 301 .*2 values, but the table has 3 columns"),
        (CLEAN + '1,2,"a\n', "row 301 .*quote opens here"),
        ("x,y\n1,NA\n2,3\n4,5\n", "row 1 .*missing"),
        ("1\n2,3,4\n5,6,7\n8,9,1\n", "row 1 .*1 values"),
    ],
    ids=lambda value: value if isinstance(value, str) and "\n" not in value else "",
)
def test_a_fault_is_named(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        result_of(tmp_path, content)


def test_rows_before_a_bad_one_are_kept(tmp_path):
    expected = result_of(tmp_path, CLEAN)
    with pytest.raises(InputError):
        result_of(tmp_path, CLEAN + "1,oops,a\n2,3,a\n")
    assert pq.read_table(tmp_path / "out.parquet")["cluster"].to_pylist() == expected[2]


def test_a_late_fraction_in_a_column_of_integers_is_kept(tmp_path, monkeypatch):
    monkeypatch.setattr(text, "BLOCK_CHARACTERS", 2000)
    content = "x,y\n" + "".join(f"{row % 7},{row % 5}\n" for row in range(3000)) + "1.5,2\n"
    assert result_of(tmp_path, content)[0][-2:] == [3, 1.5]


cell = st.text(st.sampled_from('ab ,;"\n\ré1.'), max_size=6)


@given(
    rows=st.lists(st.tuples(cell, cell), min_size=1, max_size=20),
    block=st.integers(12, 60),
    delimiter=st.sampled_from(",;\t"),
)
def test_any_cells_survive_any_block_size(tmp_path, monkeypatch, rows, block, delimiter):
    monkeypatch.setattr(text, "BLOCK_CHARACTERS", block)
    written = io.StringIO()
    csv.writer(written, delimiter=delimiter).writerows([("n", "p", "q"), *(("7", *row) for row in rows)])
    (tmp_path / "in.csv").write_bytes(written.getvalue().encode())
    chunks = read_chunks(
        [str(tmp_path / "in.csv")], ReadOptions(delimiter=delimiter, skip_rows=0, header=True)
    )
    assert [(row["p"], row["q"]) for chunk in chunks for row in chunk.table.to_pylist()] == rows


@pytest.mark.parametrize("header", ["when,x,kind\n", ""])
@pytest.mark.parametrize("date", ["10 Mar 2025 08:00:00", "10 Mar 2025", "Mon 10 March 2025 8 am"])
def test_spaces_in_dates_are_not_the_delimiter(tmp_path, header, date):
    rows = "".join(f"{date},{x:.2f},a\n" for x in ROWS[:, 0])
    assert result_of(tmp_path, header + rows)[:2] == [[date] * 300, [round(x, 2) for x in ROWS[:, 0]]]


@pytest.mark.parametrize("above", ["x,y,kind\n", "Readings\nx,y,kind\n\n"])
@pytest.mark.parametrize("first", ["n/a,1.5,new", ",1.5,new", "about 2,1.5,new", "#REF!,#REF!,a", "?,?,new"])
@pytest.mark.parametrize("n_flawed", [1, 2])
def test_a_flawed_first_row_is_a_bad_row_and_no_header(tmp_path, above, first, n_flawed):
    (tmp_path / "in.csv").write_text(above + f"{first}\n" * n_flawed + "\n".join(LINES[1:]))
    result = driftnest.run(tmp_path / "in.csv", algorithm="acsc", on_bad_row="skip")
    assert (list(result.columns), result.n_rows, result.n_skipped) == (["x", "y", "kind"], 300, n_flawed)


@pytest.mark.parametrize("header", ["body", "Ticket text"])
@pytest.mark.parametrize("odd", ["My card, again", "I paid; 5", "12", "Fee | 3", 'It said "no"'])
def test_a_lone_column_of_sentences_is_not_cut_into_words(tmp_path, header, odd):
    texts = [" ".join(["word"] * (3 + number % 4 * (header != "body"))) for number in range(60)]
    texts[7] = odd
    with (tmp_path / "in.csv").open("w", newline="") as file:
        csv.writer(file).writerows([cell] for cell in (header, *texts))
    [chunk] = read_chunks([str(tmp_path / "in.csv")], ReadOptions())
    assert chunk.table.to_pydict() == {header: texts}


def test_a_log_that_is_read_as_a_table_names_the_option(tmp_path):
    log = "".join(f"Lost the link to host h{number}{' once more' * (number % 3)}\n" for number in range(300))
    with pytest.raises(InputError, match="--format lines"):
        result_of(tmp_path, log, "app.log")
