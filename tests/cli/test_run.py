import csv
import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import adjusted_rand_score

import driftnest
from driftnest.pipeline import totals
from tests.support import SHARED, agreement, blobs, command, needs_shared


@pytest.fixture
def table(tmp_path):
    rows, truth = blobs(n_rows=3456)
    frame = pd.DataFrame({"x": rows[:, 0], "y": rows[:, 1] * 1000, "Label": truth})
    frame.to_csv(tmp_path / "in.csv", index=False)
    frame.to_parquet(tmp_path / "in.parquet")
    return frame


def test_a_run_writes_rows_events_and_a_summary(tmp_path, table, algorithm):
    done = command(
        "run",
        "in.csv",
        "-o",
        "-",
        "--algorithm",
        algorithm,
        "--label",
        "label",
        "--events",
        "events.jsonl",
        cwd=tmp_path,
    )
    assert done.returncode == 0, done.stderr
    written = list(csv.reader(done.stdout.splitlines()))
    assert written[0] == ["x", "y", "Label", "cluster", "outlier_score"]
    assert [",".join(row[:3]) for row in written] == (tmp_path / "in.csv").read_text().splitlines()
    assert agreement([row[3] for row in written[1:]], table["Label"]) > 0.97
    events = [json.loads(line) for line in (tmp_path / "events.jsonl").read_text().splitlines()]
    assert [event["kind"] for event in events] == ["birth"] * 3
    assert max(event["center"]["y"] for event in events) == pytest.approx(10_000, rel=0.01)
    assert "3,456 rows" in done.stderr
    assert "one cluster" in done.stderr


def test_the_command_and_the_estimator_agree(tmp_path, table, algorithm, estimator):
    result = driftnest.run(
        tmp_path / "in.parquet", tmp_path / "out.parquet", algorithm=algorithm, label="Label"
    )
    labels = pd.read_parquet(tmp_path / "out.parquet")["cluster"]
    assert agreement(labels, estimator(scale="range").fit_predict(table[["x", "y"]])) == 1
    assert result.scores["stream ARI"] == pytest.approx(adjusted_rand_score(table["Label"], labels))


def test_totals_stay_exact_and_bounded_with_many_ids(tmp_path, monkeypatch):
    monkeypatch.setattr(totals, "MAX_COUNTED_IDS", 20)
    rows, truth = blobs([(place, 0) for place in range(0, 600, 10)], 3000)
    pd.DataFrame({"x": rows[:, 0], "c": truth % 3}).to_parquet(tmp_path / "in.parquet")
    result = driftnest.run(
        tmp_path / "in.parquet",
        tmp_path / "out.parquet",
        algorithm="acsc",
        parameters={"window_size": 3000},
        label="c",
    )
    labels = pd.read_parquet(tmp_path / "out.parquet")["cluster"]
    assert len(result._totals.counts) <= 20 < result._totals.n_ids == len(set(labels) - {-1})
    assert result.scores["stream ARI"] == pytest.approx(adjusted_rand_score(truth % 3, labels))


def test_columns_are_encoded_or_left_out_and_the_summary_says_which(tmp_path, table):
    n = len(table)
    table.assign(
        color=np.resize(["red", "green"], n),
        ok=np.resize(["yes", "No"], n),
        note=[f"note {row}" for row in range(n)],
        user_id=np.resize([5, 9], n),
        seen=pd.date_range("2030-01-01", periods=n, freq="min"),
        cluster=7,
        **{"[red]\x1b[2J": 1.5},
    ).to_csv(tmp_path / "in.csv")
    done = command("run", "in.csv", "-o", "out.csv", "--ignore", "LABEL", cwd=tmp_path)
    for line in (
        "Numbers, scaled by range without glitches: x, y, [red]\\x1b[2J",
        "Categories, encoded: color",
        "Booleans: ok",
        "Left out (free text or an id): note",
        "Left out (an id): user_id",
        "Left out (a row number): column_1",
        "Left out (a date or time): seen",
        "Left out (not asked for): Label",
    ):
        assert line in done.stderr
    written = pd.read_csv(tmp_path / "out.csv")
    assert set(written["cluster"]) == {7}
    assert list(written.columns[-2:]) == ["cluster_2", "outlier_score"]


def test_text_that_looks_like_a_formula_stays_text(tmp_path):
    notes = ["=1+1", "-1", "@x", "+a,b", 'say "hi"', "-2.5e3", "a;=1"]
    pd.DataFrame({"x": np.linspace(0, 1, 7), "=note": notes}).to_parquet(tmp_path / "in.parquet")
    for guard, expected in [
        (True, ["'=note", "'=1+1", "-1", "'@x", "'+a,b", *notes[4:]]),
        (False, ["=note", *notes]),
    ]:
        driftnest.run(tmp_path / "in.parquet", tmp_path / "out.csv", guard_formulas=guard)
        assert [row[1] for row in csv.reader((tmp_path / "out.csv").read_text().splitlines())] == expected


def test_a_saved_model_continues_or_only_labels(tmp_path, table):
    table["shade"] = np.array(["dark", "pale", "dark"])[table["Label"]]
    table[:2000].to_csv(tmp_path / "first.csv", index=False)
    table[2000:].iloc[:, ::-1].to_csv(tmp_path / "rest.csv", index=False)
    files = [tmp_path / "first.csv", tmp_path / "rest.csv"]
    driftnest.run(files, tmp_path / "all.csv", label="label")
    driftnest.run(files[0], label="label", save_model=tmp_path / "model.dn")
    expected = pd.read_csv(tmp_path / "all.csv")["cluster"][2000:].to_numpy()
    driftnest.run(files[1], tmp_path / "out.csv", load_model=tmp_path / "model.dn")
    np.testing.assert_array_equal(pd.read_csv(tmp_path / "out.csv")["cluster"], expected)
    result = driftnest.run(files[1], tmp_path / "out.csv", load_model=tmp_path / "model.dn", learn=False)
    assert np.mean(pd.read_csv(tmp_path / "out.csv")["cluster"] == expected) > 0.98
    assert result.model.n_rows_seen_ == 2000


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("nothing.csv", "There is no file nothing.csv"),
        ("in.csv --label lable", "Did you mean 'Label'?"),
        ("in.csv --algorithm acsc --set epsilom=1", "Did you mean 'epsilon'?"),
        ("in.csv --set window_size=-1", "window_size must be"),
        ("in.csv --algorithm kmeans", "There is no algorithm"),
        ("in.csv -o in.csv", "also an input"),
        ("in.csv -o out.docx", "must end in"),
        ("in.csv --format parquet -o kept.csv", "cannot be read as parquet"),
        ("in.csv --load-model in.csv -o kept.csv", "is not a driftnest model"),
        ("in.csv --metric haversine --features x,y -o kept.csv", "column 'y'"),
    ],
)
def test_bad_options_exit_with_2_and_spoil_nothing(tmp_path, table, arguments, message):
    (tmp_path / "kept.csv").write_text("precious")
    table.assign(y=1000.5).to_csv(tmp_path / "in.csv", index=False)
    done = command("run", *arguments.split(), cwd=tmp_path)
    assert done.returncode == 2
    assert message in done.stderr
    assert "Traceback" not in done.stderr
    assert (tmp_path / "kept.csv").read_text() == "precious"


def test_help_imports_nothing_heavy():
    program = (
        "import sys, driftnest.cli; print(*{'numpy', 'numba', 'sklearn', 'pyarrow'} & sys.modules.keys())"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == ""


def test_a_small_run_imports_nothing_that_it_does_not_use(tmp_path):
    path = tmp_path / "in.csv"
    path.write_text("x,y\n" + "".join(f"{row % 7},{row % 11}\n" for row in range(3000)))
    program = [sys.executable, "-X", "importtime", "-m", "driftnest", "run", path, "-o", tmp_path / "out.csv"]
    for _ in range(2):  # The first may compile.
        done = subprocess.run(program, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "numba" in imported
    assert not imported & {
        "sklearn",
        "scipy.linalg",
        "scipy.sparse",
        "pandas.core",
        "narwhals",
        "numba.np.linalg",
    }


def test_a_report_takes_times_in_nanoseconds(tmp_path):
    times = pd.date_range("2026-01-01 00:00:00.123456789", periods=1200, freq="s")
    pd.DataFrame({"time": times, "x": range(1200)}).to_parquet(tmp_path / "in.parquet")
    options = "--time", "time", "--features", "x", "--report", "page.html"
    done = command("run", "in.parquet", *options, cwd=tmp_path)
    assert done.returncode == 0, done.stderr


def test_the_demo_needs_no_input(tmp_path):
    done = command("demo", "--out", tmp_path / "demo")
    assert done.returncode == 0, done.stderr
    written = pd.read_csv(tmp_path / "demo" / "labeled.csv")
    assert agreement(written["cluster"], written["label"]) > 0.95
    assert (done.stderr.count("Something new: "), done.stderr.count(" is back: ")) == (3, 5)
    assert done.stderr.rstrip().endswith((tmp_path / "demo" / "report.html").as_uri())


@needs_shared
def test_the_network_traffic_runs_to_the_end(tmp_path):
    source = SHARED / "data" / "kddcup99.parquet"
    done = command("run", source, "--algorithm", "acsc", "--label", "label", "-o", tmp_path / "out.parquet")
    assert done.returncode == 0, done.stderr
    written = pd.read_parquet(tmp_path / "out.parquet")
    pd.testing.assert_frame_equal(written.iloc[:, :-2], pd.read_parquet(source))
    # One attack has two forms, and whether they share an id is a toss-up that moves the score by 0.25.
    results = [driftnest.run(source, algorithm="acsc", label="label", seed=seed) for seed in range(1, 6)]
    scores = [
        agreement(written["cluster"], written["label"]),
        *(each.scores["stream ARI"] for each in results),
    ]
    assert np.mean(scores) > 0.7
