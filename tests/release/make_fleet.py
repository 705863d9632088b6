"""Write a crashed run with what format 2 lacks: a fleet, an open period, a journal, joins and quiet rules."""

import contextlib
import json
import shutil
import tempfile
from pathlib import Path

import pandas as pd

import driftnest
from tests.release.make_saved import FORMAT_VERSION, SAVED
from tests.release.make_stopped import CrashError, crash
from tests.support import fleet_readings, records


def run(inputs=("first.parquet", "second.parquet"), **changes):
    periods = {"time": "time", "pivot": "variable,value", "every": "1min", "key": "machine", "fleet": True}
    paths = {"alerts": "alerts.jsonl", "checkpoint": "state", "names": "names.csv", "report": "report.html"}
    driftnest.run(list(inputs), "out.csv", checkpoint_every=0, **periods, **paths, **changes)
    Path("report.html").unlink()
    alerts = [[each["key"], each["kind"], each["name"], each["episode"]] for each in records("alerts.jsonl")]
    return {"n_rows": pd.read_csv("out.csv").n_rows.value_counts().tolist(), "alerts": alerts}


def main():
    """The first file ends within a period, and within a fault."""
    table = fleet_readings(5, 400, faulty=(1, 3)).drop(columns="is_faulty").melt(["time", "machine"])
    table = table.sort_values("time", kind="stable").round(1)
    table[:2557].to_parquet("first.parquet", index=False)
    table[2557:].to_parquet("second.parquet", index=False)
    Path("names.csv").write_text("cluster,name,same_as,quiet\n0,well,,spike\n1,dry pump,,\n2,,1,\n")
    with contextlib.suppress(CrashError):
        run(["first.parquet"], progress=crash)
    Path("state", "lock").unlink(missing_ok=True)
    Path("report.html").unlink(missing_ok=True)
    with tempfile.TemporaryDirectory() as copy, contextlib.chdir(shutil.copytree(".", f"{copy}/all")):
        expected = run()
    Path("expected.json").write_text(json.dumps(expected))


if __name__ == "__main__":
    (folder := SAVED / str(FORMAT_VERSION) / "fleet").mkdir()
    with contextlib.chdir(folder):
        main()
