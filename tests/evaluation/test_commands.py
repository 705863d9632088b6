import json

import numpy as np
import pandas as pd
import pytest

from driftnest import datasets
from tests.support import SHARED, command, needs_shared

# Left out: verdicts that rest on CPU time, and those that a quick run decides narrowly or unlike a full one.
REPRODUCED = {
    "acsc": [
        *(f"Mean of purity, F and Rand on {name}" for name in ("wine", "1cdt", "2cht", "4cr", "4ce1cf")),
        *(f"8% noise costs little on {name}" for name in ("B1C5D20", "wine", "kddcup99")),
        "Fewer distances than DenStream",
        "Memory grows with window and features (kddcup99, covertype)",
        "A whole sample gains little over a tenth",
        "Ants improve wine",
    ],
    "cndenstream": [],
}
NOT_REPRODUCED = {
    "acsc": [
        *(f"Mean of purity, F and Rand on {name}" for name in ("iris", "covertype")),
        *(f"Ants help on {name}, and level off by sleep_max 3" for name in ("kddcup99", "1cdt")),
        "Beats the best published ant method",
        "Best mean score over the streams",
    ],
    "cndenstream": ["Has the best CMM, significantly", "The same, with all at their defaults"],
}


def test_generate_writes_the_stream_and_its_true_events(tmp_path):
    options = "--rows", 12_000, "--set", "noise=0.1", "--seed", 3, "--events", "true.jsonl"
    assert command("generate", "Drifting_RBF", "-o", "s.parquet", *options, cwd=tmp_path).returncode == 0
    stream = datasets.drifting_rbf(12_000, noise=0.1, seed=3)
    np.testing.assert_array_equal(pd.read_parquet(tmp_path / "s.parquet"), np.column_stack(stream.arrays()))
    events = map(json.loads, (tmp_path / "true.jsonl").read_text().splitlines())
    assert [(event["kind"], event["row"]) for event in events] == [("birth", 0)] * 4 + [("birth", 10_000)]


def test_generate_takes_the_papers_codes():
    lines = command("generate", "B1C5D20", "--rows", 500).stdout.splitlines()
    assert (len(lines), lines[0].count(","), len({line.split(",")[-1] for line in lines[1:]})) == (501, 20, 5)


@pytest.mark.parametrize(("role", "measure"), [("--label", "ari"), ("--ignore", "silhouette")])
def test_compare_ranks_a_grid_beside_the_baseline(tmp_path, role, measure):
    command("generate", "gaussians", "--rows", 6000, "--set", "n_features=4", "-o", "s.csv", cwd=tmp_path)
    options = "--algorithm", "acsc,auto", "--grid", "epsilon=0.3,30", "--out", "out"
    done = command("compare", "s.csv", role, "label", *options, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    scores = pd.read_csv(tmp_path / "out/scores.csv", index_col="candidate")[measure]
    assert set(scores.index[:2]) == {"AutoStream", "ACSC epsilon=0.3"}
    assert scores.iloc[1] > 0.6
    assert scores["one cluster"] == scores["ACSC epsilon=30"] == 0
    assert {"windows.png", "critical_difference.png"} <= {path.name for path in (tmp_path / "out").iterdir()}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["generate", "spirals"], "There is no stream 'spirals'"),
        (["generate", "shapes", "--set", "noise=lots"], "noise must be a number"),
        (["reproduce", "acsc", "--data-dir", "."], "no readable iris.parquet"),
        (["compare", "s.csv", "--grid", "radius=1,2"], "has a parameter 'radius'"),
    ],
)
def test_bad_options_are_named(tmp_path, arguments, message):
    (tmp_path / "s.csv").write_text("x,y\n1,2\n3,5\n")
    done = command(*arguments, cwd=tmp_path)
    assert (done.returncode, message in done.stderr) == (2, True), done.stderr


@needs_shared
@pytest.mark.parametrize(
    ("paper", "tables", "figures"),
    [
        ("acsc", [2, 3, 4, 5, 6, 7, "8_9", "10_11", 12, 13, 14, 15], range(1, 13)),
        ("cndenstream", ["paper", "defaults", "k"], ["4a", "4b"]),
    ],
)
def test_a_quick_reproduction_gives_every_table_figure_and_verdict(tmp_path, paper, tables, figures):
    done = command("reproduce", paper, "--quick", "--data-dir", SHARED / "data", "--out", tmp_path)
    assert done.returncode == 0, done.stderr
    assert all(len(pd.read_csv(tmp_path / f"table_{name}.csv")) > 1 for name in tables)
    assert all(f"(figure_{name}.png)" in (tmp_path / "results.md").read_text() for name in figures)
    verdicts = pd.read_csv(tmp_path / "claims.csv", index_col="claim").verdict
    assert set(verdicts) <= {"reproduced", "not reproduced"}
    expected = dict.fromkeys(REPRODUCED[paper], "reproduced")
    expected |= dict.fromkeys(NOT_REPRODUCED[paper], "not reproduced")
    assert verdicts[list(expected)].to_dict() == expected
