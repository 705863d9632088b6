"""Bad rows, filling, weights, and columns that pass through."""

import json

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest

import driftnest
from driftnest import InputError
from driftnest.io import text
from tests.support import agreement, blobs

ROWS, TRUTH = blobs(n_rows=2500)
LINES = [f"{x:.3f},{y:.3f}" for x, y in ROWS]


def run_on(tmp_path, lines, **options):
    (tmp_path / "in.csv").write_text("\n".join(["x,y", *lines]))
    result = driftnest.run(tmp_path / "in.csv", tmp_path / "out.parquet", **options)
    return result, pd.read_parquet(tmp_path / "out.parquet")


def test_skipped_rows_are_counted_and_set_aside(tmp_path):
    clean = run_on(tmp_path, LINES)[1]
    lines = [*LINES[:5], "1,oops", *LINES[5:2000], "1,2,3", "inf,1", *LINES[2000:]]
    result, written = run_on(tmp_path, lines, on_bad_row="skip", bad_rows=tmp_path / "bad.jsonl")
    pd.testing.assert_frame_equal(written, clean)
    bad = [json.loads(line) for line in (tmp_path / "bad.jsonl").read_text().splitlines()]
    assert [(row["row"], row["column"]) for row in bad] == [(6, "y"), (2002, None), (2003, "x")]
    assert (bad[0]["values"], bad[1]["text"], result.n_skipped) == ({"x": "1", "y": "oops"}, "1,2,3", 3)


@pytest.mark.parametrize("rule", ["previous", "median", 4.5])
def test_filling_is_like_typing_the_value(tmp_path, monkeypatch, rule):
    monkeypatch.setattr(text, "BLOCK_CHARACTERS", 900)
    y = pd.Series(ROWS[:, 1].round(3)).mask(np.arange(2500) % 7 > 4)
    filled = y.ffill() if rule == "previous" else y.fillna(y[:1000].median() if rule == "median" else rule)
    expected = run_on(tmp_path, [f"{x},{y}" for x, y in zip(ROWS[:, 0], filled, strict=True)])[1]
    written = run_on(
        tmp_path,
        [f"{x},{y}".replace("nan", "N/A") for x, y in zip(ROWS[:, 0], y, strict=True)],
        fill_missing=rule,
    )[1]
    assert written["outlier_score"].tolist() == expected["outlier_score"].tolist()
    assert written["y"].isna().sum() == y.isna().sum()


def test_a_logarithm_and_a_weight_are_saved_with_the_model(tmp_path):
    random = np.random.default_rng(0)
    lines = [
        f"{size:.0f},{noise:.3f}"
        for size, noise in zip(np.exp(random.normal(4 + 5 * TRUTH, 0.3)), ROWS[::-1, 0], strict=True)
    ]
    paths = {"events": tmp_path / "events.jsonl", "save_model": tmp_path / "model.dn"}
    written = run_on(tmp_path, lines, log=["X"], weights={"y": 1e-6}, algorithm="acsc", **paths)[1]
    assert agreement(written["cluster"], TRUTH) > 0.98
    centers = sorted(json.loads(line)["center"]["x"] for line in paths["events"].read_text().splitlines())
    assert centers == pytest.approx(np.exp([4, 9, 14]), rel=0.05)
    assert (
        agreement(run_on(tmp_path, lines, load_model=paths["save_model"], learn=False)[1]["cluster"], TRUTH)
        > 0.98
    )


@pytest.mark.parametrize("has_checkpoint", [False, True])
@pytest.mark.parametrize(
    ("first", "late", "expected"),
    [
        ("7", "8", [7, 8]),
        ("7", "1.5", [7, 1.5]),
        ("7", "abc", ["7", "abc"]),
        ("7", "007", ["7", "007"]),
        (str(2**53 + 1), "0.5", [str(2**53 + 1), "0.5"]),
        ("7", "9" * 30, ["7", "9" * 30]),
    ],
)
def test_a_column_whose_type_changes_late_keeps_its_values(
    tmp_path, monkeypatch, first, late, expected, has_checkpoint
):
    monkeypatch.setattr(text, "BLOCK_CHARACTERS", 9000)
    (tmp_path / "in.csv").write_text(
        "x,y,id\n" + "".join(f"{line},{first}\n" for line in LINES) + f"0,0,{late}\n"
    )
    options = {"checkpoint": tmp_path / "state", "checkpoint_every": 0} if has_checkpoint else {}
    driftnest.run(tmp_path / "in.csv", tmp_path / "out.parquet", algorithm="acsc", **options)
    assert pq.read_table(tmp_path / "out.parquet")["id"].to_pylist() == [expected[0]] * 2500 + expected[1:]
    assert {path.name for path in tmp_path.iterdir()} <= {"in.csv", "out.parquet", "state"}


def test_unicode_forms_of_a_name_are_one_name(tmp_path):
    towns = ["Z\u00fcrich", "Zu\u0308rich", "Bern", "\uff22ern"] * 50
    pd.DataFrame({"cite\u0301": towns}).to_csv(tmp_path / "in.csv", index=False)
    driftnest.run(tmp_path / "in.csv", tmp_path / "out.csv", features=["cit\u00e9"], algorithm="acsc")
    assert agreement(pd.read_csv(tmp_path / "out.csv")["cluster"], [0, 0, 1, 1] * 50) == 1


def test_a_category_may_appear_at_any_time(tmp_path):
    kinds = np.append(np.arange(3000) % 14, np.tile([0, 99], 1500))
    pd.DataFrame({"kind": [f"k{kind}" for kind in kinds]}).to_csv(tmp_path / "in.csv", index=False)
    driftnest.run(tmp_path / "in.csv", tmp_path / "out.csv", algorithm="acsc", parameters={"epsilon": 0.2})
    assert agreement(pd.read_csv(tmp_path / "out.csv")["cluster"], kinds) == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"weights": {"x": 0}}, "weight of 'x'"),
        ({"log": ["y"], "ignore": ["y"]}, "no feature"),
        ({"fill_missing": "mean"}, "previous, median or a number"),
        ({"key": "x", "labels": "settled"}, "quiet key"),
        ({"key": "x", "label": "X"}, "cannot be both"),
        ({"jobs": 0}, "number of jobs"),
        ({"prometheus": "web"}, "PORT"),
    ],
)
def test_a_bad_option_is_named(tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        run_on(tmp_path, LINES, **options)
