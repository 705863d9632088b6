"""Write crashed runs with what format 1 lacks: alerts, names, topics, templates and a pack of keys."""

import contextlib
import json
import shutil
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import driftnest
from tests.release.make_saved import FORMAT_VERSION, SAVED
from tests.release.make_stopped import CrashError, crash
from tests.support import records, subjects

RUNS = {
    "readings": {"features": ["x", "y"], "names": "names.csv"},
    "keys": {"features": "x", "key": "site"},
    "topics": {"text": "text", "names": "names.csv"},
    "templates": {"text": "line", "encoder": "log"},
}


def write_inputs():
    """A fault begins in the first file, ends in the second, and comes back."""
    random, numbers = np.random.default_rng(0), np.arange(1600)
    is_fault = ((numbers >= 800) & (numbers < 1100)) | (numbers >= 1400)
    x, y = random.normal(is_fault * 20, 1, (2, len(numbers))).round(1)
    lines = [f"Disk {row} is full" if is_so else f"Sent {row} bytes" for row, is_so in enumerate(is_fault)]
    sites = np.where(numbers < 40, numbers, 0)
    table = pd.DataFrame({"x": x, "y": y, "site": sites, "text": subjects(is_fault * 1), "line": lines})
    table[:1000].to_csv("first.csv", index=False)
    table[1000:].to_csv("second.csv", index=False)
    Path("names.csv").write_text("cluster,name,muted\n0,calm,no\n1,fault,no\n")


def run(name, inputs=("first.csv", "second.csv"), **changes):
    paths = {"alerts": f"{name}.jsonl", "checkpoint": name, "report": "report.html", "checkpoint_every": 0}
    options = RUNS[name] | paths | changes
    return driftnest.run(list(inputs), f"{name}.parquet", parameters={"window_size": 100}, **options)


def results(name):
    return {
        "labels": pd.read_parquet(f"{name}.parquet")["cluster"].tolist(),
        "alerts": [[each["kind"], each["name"], each["id"]] for each in records(f"{name}.jsonl")],
    }


def catalog(name):
    model = driftnest.load(name)
    entries = (model.models_["0"] if name == "keys" else model).catalog_.values()
    return [
        [each.id, each.name, each.n_rows, each.n_visits, list(each.profile.keywords), each.profile.template]
        for each in entries
    ]


def main():
    write_inputs()
    expected = {}
    for name in RUNS:
        with contextlib.suppress(CrashError):
            run(name, ["first.csv"], progress=crash)
        Path("report.html").unlink(missing_ok=True)
        stored = catalog(name)
        Path(name, "lock").unlink(missing_ok=True)
        with tempfile.TemporaryDirectory() as copy, contextlib.chdir(shutil.copytree(".", f"{copy}/all")):
            run(name)
            expected[name] = results(name) | {"catalog": stored}
    Path("expected.json").write_text(json.dumps(expected, separators=(",", ":")) + "\n")


if __name__ == "__main__":
    (folder := SAVED / str(FORMAT_VERSION) / "watched").mkdir()
    with contextlib.chdir(folder):
        main()
