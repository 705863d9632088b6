import json
import re
import subprocess
import threading

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import driftnest
from driftnest import datasets
from driftnest.report.frames import sampled
from tests.monitor.test_causes import DAY, dates, nightly
from tests.support import DRIFTNEST, blobs, started, wait_for


def data_in(path):
    return json.loads(re.search(r'type="application/json">(.*?)</script>', path.read_text())[1])


def views_in(path):
    return data_in(path)["views"]


@pytest.fixture
def long_table(tmp_path):
    rows = datasets.drifting_rbf(300_000, change_every=40_000, noise=0.01).arrays()[0]
    pd.DataFrame(rows, columns=["x", "y"]).to_csv(tmp_path / "in.csv", index=False)
    return tmp_path / "in.csv"


def test_a_long_run_has_few_frames_that_count_every_row_and_change_no_label(tmp_path, long_table):
    options = {"algorithm": "acsc", "parameters": {"window_size": 300}}
    driftnest.run(long_table, tmp_path / "plain.csv", **options)
    driftnest.run(long_table, tmp_path / "out.csv", report=tmp_path / "page.html", **options)
    assert (tmp_path / "out.csv").read_bytes() == (tmp_path / "plain.csv").read_bytes()
    [view], labels = views_in(tmp_path / "page.html"), pd.read_csv(tmp_path / "out.csv").cluster.to_numpy()
    assert 64 <= len(view["noise"]) <= 128
    assert view["edges"][-1] == len(labels)
    for cluster, counts in zip([-1, *view["ids"][:4]], [view["noise"], *view["counts"]], strict=False):
        assert counts == np.add.reduceat(labels == cluster, view["edges"][:-1], dtype=int).tolist()
    for card in view["cards"]:
        own = np.flatnonzero(labels == card["id"])
        assert (card["nRows"], card["visits"][0][0][0], card["visits"][-1][1][0]) == (
            len(own),
            own[0],
            own[-1],
        )
        assert {labels[row] for row, *_ in card["examples"]} == {card["id"]}


def test_a_page_that_would_be_too_large_gives_up_example_rows_first(tmp_path, monkeypatch):
    frame = pd.DataFrame(blobs()[0], columns=["x", "y"]).assign(
        note=[f"w{row} " * 400 for row in range(3000)]
    )
    frame.to_csv(tmp_path / "in.csv", index=False)
    driftnest.run(tmp_path / "in.csv", report=tmp_path / "whole.html")
    size = len(json.dumps(whole := data_in(tmp_path / "whole.html"), separators=(",", ":")))
    monkeypatch.setattr("driftnest.report.page.MOST_DATA_BYTES", size - 1000)
    driftnest.run(tmp_path / "in.csv", report=tmp_path / "page.html")
    trimmed = data_in(tmp_path / "page.html")
    assert (trimmed["isTrimmed"], trimmed["views"][0]["ids"]) == (True, whole["views"][0]["ids"])
    assert (tmp_path / "page.html").stat().st_size < (tmp_path / "whole.html").stat().st_size - 1000


def test_a_resumed_run_gives_the_page_of_an_unbroken_one(tmp_path, long_table):
    driftnest.run(long_table, report=tmp_path / "whole.html", algorithm="cndenstream")
    options = {"report": tmp_path / "page.html", "checkpoint": tmp_path / "state", "algorithm": "cndenstream"}
    stop = threading.Event()
    assert driftnest.run(long_table, stop=stop, progress=lambda *_: stop.set(), **options).n_rows < 300_000
    driftnest.run(long_table, **options)
    assert data_in(tmp_path / "page.html") == data_in(tmp_path / "whole.html")


def test_a_close_up_and_its_forecast_go_on_after_a_checkpoint(tmp_path):
    values = nightly(28, shift=50)
    frame = pd.DataFrame({"net": values.round(1), "at": dates(len(values))})
    options = {"time": "at", "report": tmp_path / "page.html", "labels": "immediate"}
    close_ups = []
    for name, lengths in ("whole", [len(frame)]), ("resumed", [27 * DAY + 30, len(frame)]):
        for n_rows in lengths:
            frame[:n_rows].to_csv(tmp_path / "in.csv", index=False)
            driftnest.run(tmp_path / "in.csv", checkpoint=tmp_path / name, **options)
        close_ups.append(data_in(tmp_path / "page.html")["alerts"][0]["closeUp"])
    assert close_ups[0] == close_ups[1]
    assert "expected" in close_ups[0]["axes"][0]


def test_the_page_is_refreshed_while_a_pipe_stays_open(tmp_path):
    page = tmp_path / "page.html"
    with started(
        *DRIFTNEST, "run", "-", "--report", page, stdin=subprocess.PIPE, stderr=subprocess.DEVNULL
    ) as run:
        print(
            pd.DataFrame(blobs(n_rows=1500)[0], columns=["x", "y"]).to_csv(index=False),
            file=run.stdin,
            flush=True,
        )
        wait_for(lambda: page.exists() and views_in(page)[0]["edges"][-1] == 1500)
        assert "still going" in page.read_text()
        run.stdin.close()
        assert run.wait() == 0
    assert "still going" not in page.read_text()


def test_a_key_that_expires_is_shown_in_its_latest_life(tmp_path):
    keys = ["gone"] * 500 + ["back"] * 300 + ["main"] * 900 + ["back"] * 200 + ["main"] * 50
    frame = pd.DataFrame(blobs(n_rows=len(keys))[0], columns=["x", "y"]).assign(z=1.0, key=keys)
    frame.to_csv(tmp_path / "in.csv", index=False)
    driftnest.run(tmp_path / "in.csv", key="key", max_idle=400, report=tmp_path / "page.html")
    assert {view["key"]: view["edges"][-1] for view in views_in(tmp_path / "page.html")} == {
        "gone": 500,
        "back": 200,
        "main": 950,
    }


@given(st.lists(st.tuples(st.integers(-1, 5), st.integers(1, 200)), min_size=1, max_size=10))
def test_a_sample_holds_the_rows_of_lowest_rank_and_every_cluster(runs):
    labels = np.repeat(*np.transpose(runs))
    chosen = sampled(labels, ranks := np.random.default_rng(0).random(len(labels)), 60)
    assert len(set(chosen)) == len(chosen) <= 60
    assert set(ranks.argsort()[:45]) <= set(chosen)
    assert set(labels[chosen]) >= set(labels) - {-1}
