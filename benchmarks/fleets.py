"""How often a fleet's fault is named once, what 100,000 keys cost, and --every beside Polars."""

import tempfile
from pathlib import Path

import numpy as np

from benchmarks.data import print_table
from benchmarks.limits import measure
from driftnest import AutoStream, FleetClusterer

MACHINES = """
import sys, numpy as np, pyarrow as pa, pyarrow.parquet as pq
random, names, n_keys = np.random.default_rng(0), [f"x{number}" for number in range(10)], 100_000
offsets = random.normal(0, 0.5, (n_keys, 10))
schema = pa.schema(dict.fromkeys(names, pa.float64()) | {"many": pa.int64(), "one": pa.int64()})
with pq.ParquetWriter(sys.argv[1], schema) as writer:
    for _ in range(50):
        keys = random.permutation(n_keys)
        rows = random.normal(50, 1, offsets.shape) + offsets[keys]
        writer.write_table(pa.table([*rows.T, keys, keys * 0], schema=schema))
"""
FLOWS = """
import sys, numpy as np, pandas as pd
random, n_rows = np.random.default_rng(0), 5_000_000
hosts = np.array([f"10.0.{number // 250}.{number % 250}" for number in range(5000)], object)
pd.DataFrame({
    "time": pd.Timestamp("2026-03-02") + pd.to_timedelta(np.arange(n_rows) * 10, "ms"),
    "src_ip": random.choice(hosts[:200], n_rows),
    "dst_ip": random.choice(hosts, n_rows),
    "dst_port": random.choice([22, 53, 80, 443], n_rows),
    "bytes": random.integers(40, 9000, n_rows),
}).to_parquet(sys.argv[1], row_group_size=100_000)
"""
POLARS = """
import os, sys
os.environ["POLARS_MAX_THREADS"] = "1"
import polars as pl
pl.scan_parquet(sys.argv[1]).group_by(pl.col("time").dt.truncate("1m"), "src_ip").agg(
    pl.len(), pl.col("bytes").sum(), pl.col("dst_ip", "dst_port").n_unique()
).sort("time").collect().write_parquet(sys.argv[2])
"""


def is_named_once(n_keys, size, seed):
    """Two machines have the same fault for 40 rows, in one of ten readings."""
    random = np.random.default_rng(seed)
    rows = random.normal(50, 1, (700, n_keys, 10)) + random.normal(0, 0.5, (n_keys, 10))
    for key, start in (1, random.integers(150, 300)), (2, random.integers(400, 600)):
        rows[start : start + 40, key, 0] += size
    fleet = FleetClusterer(AutoStream(scale="auto", alerts=True))
    fleet.partial_fit(rows.reshape(-1, 10), np.tile(np.arange(n_keys), len(rows)))
    pages = [each for each in fleet.alerts_ if each.kind != "over"]
    is_told = [(each.key, each.kind, each.cause) for each in pages] == [
        ("1", "new", "state"),
        ("2", "back", "state"),
    ]
    return is_told and pages[0].cluster == pages[1].cluster >= 0


def print_naming():
    sizes, rows = (5, 7, 10, 20), []
    for n_keys in 4, 40, 400:
        shares = (np.mean([is_named_once(n_keys, size, seed) for seed in range(20)]) for size in sizes)
        rows.append((n_keys, *(f"{share:.0%}" for share in shares)))
    print_table(["keys", *(f"{size} standard deviations" for size in sizes)], rows)


def print_costs():
    with tempfile.TemporaryDirectory() as folder:
        table, summed = Path(folder, "in.parquet"), Path(folder, "summed.parquet")
        run = "-m", "driftnest", "run", "-o", Path(folder, "out.parquet"), "--alerts", Path(folder, "a.jsonl")
        measure("-c", MACHINES, table)
        fleet = measure(*run, table, "--key", "many", "--fleet", "--ignore", "one")
        one = measure(*run, table, "--key", "one", "--ignore", "many")
        measure("-c", FLOWS, table)
        by_host = "--time", "time", "--key", "src_ip", "--fleet"
        every, polars = (
            measure(*run, table, "--every", "1min", *by_host),
            measure("-c", POLARS, table, summed),
        )
        rest = measure(*run, summed, *by_host)
    rows = [
        ("100,000 keys with --fleet", fleet, one),
        ("the same rows under one key", one, one),
        ("--every 1min, and clustering", every, polars),
        ("Polars, which only sums up", polars, polars),
        ("Polars, and then clustering", (polars[0] + rest[0], 0, max(polars[2], rest[2])), polars),
    ]
    print_table(
        ["5 million rows, one thread", "seconds", "MB", "speed beside the peer"],
        [(name, f"{own[0]:.1f}", f"{own[2]:.0f}", f"{peer[0] / own[0]:.2f}x") for name, own, peer in rows],
    )


def main(_):
    print_costs()  # First, since a child inherits its parent's peak memory.
    print_naming()
