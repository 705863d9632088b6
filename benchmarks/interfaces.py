"""Each feature through each interface, in wall microseconds a row. The command's time has its start-up."""

import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

import driftnest
from benchmarks.data import print_table
from benchmarks.limits import measure
from driftnest import AutoStream, FleetClusterer, KeyedClusterer, TopicStream, datasets

SIZES = 10_000, 1_000_000
N_KEYS = 200
# For each feature: its table, the arguments of `run`, and its estimator.
FEATURES = {
    "states": ("states", {}, lambda: AutoStream(scale="auto")),
    "states, with alerts": (
        "states",
        {"alerts": "alerts.jsonl"},
        lambda: AutoStream(scale="auto", alerts=True),
    ),
    "mixed sources": ("sources", {}, lambda: AutoStream(scale="auto")),
    f"{N_KEYS} keys": ("keys", {"key": "key"}, lambda: KeyedClusterer(AutoStream(scale="auto"))),
    "a fleet, with alerts": (
        "keys",
        {"key": "key", "fleet": True, "alerts": "alerts.jsonl"},
        lambda: FleetClusterer(AutoStream(scale="auto", alerts=True)),
    ),
    "words": ("words", {"text": "text"}, TopicStream),
    "log lines": ("log", {"text": "text", "encoder": "log"}, lambda: TopicStream(encoder="log")),
}


def table_of(kind, n_rows, folder):
    if kind in ("words", "log"):
        name = "topics/news" if kind == "words" else "raw_logs/openssh"
        texts = pd.read_parquet(folder.parent / "field" / f"{name}.parquet")["text"]
        return pd.DataFrame({"text": np.resize(texts.to_numpy(), n_rows)})
    if kind == "states":
        rows = datasets.machine(n_rows, n_features=10, seed=7).arrays()[0]
    else:
        rows = datasets.drifting_rbf(n_rows, n_features=10, changes=(), seed=7).arrays()[0]
    table = pd.DataFrame(rows).add_prefix("x")
    return table.assign(key=np.arange(n_rows) % N_KEYS) if kind == "keys" else table


def learn(model, table):
    if "text" in table:
        model.partial_fit(table["text"].tolist())
    elif "key" in table:
        model.partial_fit(table.drop(columns="key").to_numpy(), table["key"].to_numpy())
    else:
        model.partial_fit(table.to_numpy())


def seconds_of(job):
    began = time.perf_counter()
    job()
    return time.perf_counter() - began


def timings(table, options, new_model, place):
    """Return the seconds that the estimator, `run` on a frame, and the command take."""
    options = {name: place / value if name == "alerts" else value for name, value in options.items()}
    flags = [f"--{name}" if value is True else f"--{name}={value}" for name, value in options.items()]
    table.to_parquet(place / "in.parquet")
    return (
        seconds_of(lambda: learn(new_model(), table)),
        seconds_of(lambda: driftnest.run(table, **options)),
        measure("-m", "driftnest", "run", place / "in.parquet", "-o", place / "out.parquet", *flags)[0],
    )


def row_of(name, folder):
    kind, options, new_model = FEATURES[name]
    cells = [name]
    with tempfile.TemporaryDirectory() as place:
        timings(table_of(kind, SIZES[0], folder), options, new_model, Path(place))  # Loads the kernels.
        for n_rows in SIZES:
            seconds = timings(table_of(kind, n_rows, folder), options, new_model, Path(place))
            cells += [f"{each / n_rows * 1e6:.1f}" for each in seconds]
    return cells


def main(folder):
    headings = [f"{name}, {n_rows:,}" for n_rows in SIZES for name in ("estimator", "frame", "command")]
    print_table(("µs a row", *headings), (row_of(name, folder) for name in FEATURES))
