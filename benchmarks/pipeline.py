"""The whole command on a 10-column CSV: memory, and CPU beside pyarrow's own conversion to Parquet."""

import shutil
import tempfile
import time
from pathlib import Path

from playwright.sync_api import sync_playwright

from benchmarks.data import print_table
from benchmarks.limits import measure

WRITE = """
import sys, driftnest.datasets as datasets, pyarrow as pa, pyarrow.csv as csv
schema = pa.schema({f"x{number}": pa.float64() for number in range(10)})
with csv.CSVWriter(sys.argv[1], schema) as writer:
    stream = datasets.drifting_rbf(int(sys.argv[2]), n_features=10, change_every=2_000_000)
    for rows, _ in stream.batches(100_000):
        writer.write_table(pa.table(list(rows.round(6).T), schema=schema))
"""
CONVERT = """
import sys, pyarrow.csv as csv, pyarrow.parquet as pq
reader = csv.open_csv(sys.argv[1])
with pq.ParquetWriter(sys.argv[2], reader.schema) as writer:
    for batch in reader:
        writer.write_batch(batch)
"""
CLUSTER = """
import sys, time, driftnest, numpy as np, pyarrow.csv as csv
model, spent = driftnest.ACSC(0.5, scale="range"), 0.0
for batch in csv.open_csv(sys.argv[1], csv.ReadOptions(use_threads=False)):
    rows, began = np.column_stack(batch.columns), time.process_time()
    model.partial_fit(rows)
    spent += time.process_time() - began
print(spent)
"""


def seconds_to_open(path):
    with sync_playwright() as playwright:
        quiet = ["--disable-background-networking", "--disable-component-update"]
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=quiet)
        page, began = browser.new_page(), time.perf_counter()
        page.goto(path.as_uri())
        page.wait_for_selector("body[data-ready]")
        return time.perf_counter() - began


def one_size(n_rows, folder):
    table, output = folder / "in.csv", folder / "out.parquet"
    measure("-c", WRITE, table, n_rows)
    clustering, pyarrow = float(measure("-c", CLUSTER, table)[3]), measure("-c", CONVERT, table, output)[1]
    run = "-m", "driftnest", "run", table, "-o", output, "--algorithm", "acsc", "--set", "epsilon=0.5"
    plain, with_report = zip(
        *((measure(*run), measure(*run, "--report", folder / "page.html")) for _ in range(3)), strict=True
    )
    wall, cpu, megabytes, _ = min(plain)
    serial = measure(*run, "--jobs", 1)[0]
    return (
        f"{n_rows:,}",
        f"{megabytes:.0f}",
        *(f"{seconds:.1f}" for seconds in (cpu, pyarrow, clustering)),
        f"{(cpu - clustering) / pyarrow:.2f}x",
        f"{serial / wall:.2f}x",
        f"{min(with_report)[0] / wall - 1:+.0%}, {(folder / 'page.html').stat().st_size / 1e6:.1f} MB",
    )


def main(folder):
    headings = (
        "rows",
        "MB",
        "CPU s",
        "pyarrow",
        "clustering",
        "the rest over pyarrow",
        "over --jobs 1",
        "--report",
    )
    with tempfile.TemporaryDirectory() as place:
        print_table(headings, (one_size(n_rows, Path(place)) for n_rows in (1_000_000, 10_000_000)))
        seconds = min(seconds_to_open(Path(place, "page.html")) for _ in range(3))
        print(f"The last report opens in {seconds:.1f} s in headless Chromium.\n")
