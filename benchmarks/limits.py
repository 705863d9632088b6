"""Start-up time, and time and memory on uniform noise. Each figure comes from a fresh process."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.data import print_table
from driftnest.api.algorithms import CLASS_NAMES

LONG_STREAM = """
import resource, time, numpy as np, driftnest
model, random = driftnest.{}(), np.random.default_rng(0)
for stretch in range(10):
    began = time.process_time()
    for _ in range(200):
        model.partial_fit(random.random((1000, 5)))
    if stretch in (1, 9):
        microseconds = (time.process_time() - began) * 5
        print(f"{{microseconds:.2f}} µs, {{resource.getrusage(0).ru_maxrss / 1e3:.0f}} MB")
"""
CMM = """
import timeit, driftnest
rows, truth = driftnest.datasets.random_rbf(1000, n_features=10).arrays()
found = driftnest.ACSC().fit_predict(rows)
print(f"{min(timeit.repeat(lambda: driftnest.metrics.cmm(rows, truth, found), number=1)) * 1e3:.0f}", end="")
"""
LARGE_WINDOW = """
import numpy as np, driftnest
driftnest.ACSC({}, window_size=100_000).partial_fit(np.random.default_rng(0).random((100_000, 20)))
"""


def measure(*arguments, **environment):
    """Run Python, and return its wall seconds, CPU seconds, peak megabytes and output."""
    began = time.perf_counter()
    options = {
        "stdout": subprocess.PIPE,
        "stderr": subprocess.DEVNULL,
        "text": True,
        "env": os.environ | environment,
    }
    with subprocess.Popen([sys.executable, *map(str, arguments)], **options) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError(f"{arguments} failed")
    return time.perf_counter() - began, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1e3, output


def start_up(name):
    with tempfile.TemporaryDirectory() as folder:
        table = Path(folder, "in.csv")
        table.write_text("x,y\n" + "".join(f"{row % 7},{row % 11}\n" for row in range(3000)))
        runs = [
            measure("-m", "driftnest", "run", table, "--algorithm", name, NUMBA_CACHE_DIR=folder)
            for _ in range(3)
        ]
    later, imports = (
        min(runs[1][0], runs[2][0]),
        min(measure("-c", "import numba, pyarrow")[0] for _ in range(3)),
    )
    return f"{runs[0][0]:.0f} s", f"{later:.1f} s", f"{later / imports:.1f}x"


def main(folder):
    print(f"CMM takes {measure('-c', CMM)[3]} ms on 1,000 rows of 10 features.\n")
    print(f"--help takes {measure('-m', 'driftnest', '--help')[0]:.2f} s.\n")
    print_table(
        ("algorithm", "first run", "later runs", "over the imports", "a row, at 400,000", "at 2,000,000"),
        (
            (title, *start_up(name), *measure("-c", LONG_STREAM.format(title))[3].splitlines())
            for name, title in CLASS_NAMES.items()
        ),
    )
    runs = ((epsilon, measure("-c", LARGE_WINDOW.format(epsilon))) for epsilon in (0.1, 1.0, 1.5, 2.0))
    print_table(
        ("epsilon, on one window of 100,000 x 20", "seconds", "MB"),
        ((epsilon, f"{run[0]:.0f}", f"{run[2]:.0f}") for epsilon, run in runs),
    )
