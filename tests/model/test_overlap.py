"""The monitor's own thread must change no result, however far it falls behind."""

import threading
import time

import numpy as np
import pandas as pd
import pytest

import driftnest
from driftnest import datasets
from driftnest.model.stream import Stream
from tests.support import records, state_of, vibrations

STREAMS = {
    "states": lambda: datasets.machine(12_000, seed=3).arrays()[0],
    "sources": lambda: datasets.drifting_rbf(12_000, change_every=1500, noise=0.03).arrays()[0],
    "rhythms": lambda: vibrations([0, 0, 1, 0, 2]),
}


def outcome(rows, folder, jobs):
    folder.mkdir()
    pd.DataFrame(rows).add_prefix("x").to_parquet("in.parquet")
    options = {"alerts": folder / "alerts.jsonl", "save_model": folder / "model.dn", "alert_score": True}
    driftnest.run("in.parquet", folder / "out.parquet", jobs=jobs, **options)
    model = driftnest.load(folder / "model.dn")
    return pd.read_parquet(folder / "out.parquet"), records(folder / "alerts.jsonl"), state_of(model)


@pytest.mark.parametrize("name", STREAMS)
def test_a_monitor_that_lags_gives_the_same_results(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = STREAMS[name]()
    table, alerts, state = outcome(rows, tmp_path / "serial", 1)
    threads = set()
    monitor_step = Stream.monitor_step

    def slowly(stream, step):
        threads.add(threading.current_thread())
        time.sleep(0.01)
        monitor_step(stream, step)

    monkeypatch.setattr(Stream, "monitor_step", slowly)
    other_table, other_alerts, other_state = outcome(rows, tmp_path / "overlapped", None)
    assert threads - {threading.main_thread()}
    assert alerts
    assert other_alerts == alerts
    pd.testing.assert_frame_equal(other_table, table)
    np.testing.assert_equal(other_state, state)
