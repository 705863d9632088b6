"""ACSC on two threads, and the command with 5,000 keys beside the same rows under one key."""

import io
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.data import load, print_table
from benchmarks.limits import measure
from driftnest import ACSC, KeyedClusterer
from driftnest.api.algorithms import estimator_class

WRITE = """
import sys, numpy as np, driftnest.datasets as datasets, pyarrow as pa, pyarrow.parquet as pq
names, random = [f"x{number}" for number in range(10)], np.random.default_rng(0)
schema = pa.schema(dict.fromkeys(names, pa.float64()) | {"many": pa.int64(), "one": pa.int64()})
with pq.ParquetWriter(sys.argv[1], schema) as writer:
    for rows, _ in datasets.drifting_rbf(int(sys.argv[2]), n_features=10, changes=()).batches(100_000):
        keys = random.integers(5000, size=len(rows))
        writer.write_table(pa.table([*rows.T, keys, keys * 0], schema=schema))
"""


def keys(n_rows, algorithm):
    with tempfile.TemporaryDirectory() as folder:
        measure("-c", WRITE, table := Path(folder, "in.parquet"), n_rows)
        run = "-m", "driftnest", "run", table, "-o", Path(folder, "out.parquet"), "--algorithm", algorithm
        many, one = (
            measure(*run, "--key", key, "--ignore", other)
            for key, other in (("many", "one"), ("one", "many"))
        )
    return (
        f"{algorithm}, {n_rows:,} rows",
        f"{many[2]:.0f}",
        f"{many[0]:.0f}",
        f"{one[0] / many[0]:.2f}x",
        key_size(algorithm),
    )


def young_keys():
    """Each of 20,000 keys has two rows, and the run raises alerts and keeps a checkpoint."""
    with tempfile.TemporaryDirectory() as folder:
        rows = pd.DataFrame(np.random.default_rng(0).normal(size=(40_000, 3))).add_prefix("x")
        rows.assign(site=np.arange(len(rows)) // 2).to_parquet(table := Path(folder, "in.parquet"))
        paths = (
            "-o",
            Path(folder, "out.parquet"),
            "--alerts",
            Path(folder, "alerts.jsonl"),
            "--checkpoint",
            Path(folder, "state"),
        )
        seconds, _, megabytes = measure("-m", "driftnest", "run", table, "--key", "site", *paths)[:3]
    return f"{seconds:.1f} s and {megabytes:.0f} MB"


def key_size(algorithm):
    rows = np.random.default_rng(0).normal(size=(200, 10))
    KeyedClusterer(estimator_class(algorithm)()).partial_fit(rows, range(len(rows))).save(
        file := io.BytesIO()
    )
    return f"{len(file.getvalue()) / len(rows) / 1000:.1f} kB"


def threads(name, epsilon, folder):
    rows = load(name, folder)[0]

    def wall_seconds(n_jobs):
        began = time.perf_counter()
        ACSC(epsilon, n_jobs=n_jobs).partial_fit(rows)
        return time.perf_counter() - began

    one, two = map(min, zip(*((wall_seconds(1), wall_seconds(2)) for _ in range(7)), strict=True))
    return f"{name}, epsilon {epsilon}", f"{len(rows) / one:,.0f}", f"{one / two:.2f}x"


def main(folder):
    print("20,000 keys of two rows, with alerts and a checkpoint:", young_keys(), end="\n\n")
    cases = (1_000_000, "auto"), (10_000_000, "auto"), (1_000_000, "acsc")
    headings = "5,000 keys", "MB", "seconds", "speed over one key", "a saved key of one row"
    print_table(headings, (keys(*case) for case in cases))
    cases = ("covertype", 1.0), ("covertype", "auto"), ("kddcup99", 2.05), ("4cr", 0.3)
    print_table(("ACSC", "rows/s on one thread", "two threads"), (threads(*case, folder) for case in cases))
