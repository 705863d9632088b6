import argparse
import importlib
import os
from pathlib import Path

# A child inherits its parent's peak memory, so the benchmarks that measure memory come first.
NAMES = (
    "limits",
    "pipeline",
    "parallel",
    "fleets",
    "interfaces",
    "speed",
    "birch",
    "states",
    "raw",
    "pages",
    "residuals",
    "alerts",
    "incidents",
    "text",
    "quality",
    "peers",
    "autostream",
    "acsc_quality",
    "fading",
    "moa",
    "river_rows",
    "spark",
    "soak",
)

parser = argparse.ArgumentParser("python -m benchmarks", description="Print the tables in the docs.")
parser.add_argument("names", nargs="*", help=f"any of {', '.join(NAMES)}; all by default")
parser.add_argument(
    "--data", type=Path, default=Path("../shared/data"), help="the folder of Parquet data sets"
)
options = parser.parse_args()
if unknown := set(options.names) - set(NAMES):
    parser.error(f"there is no benchmark {unknown.pop()!r}")

os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
for name in options.names or NAMES:
    benchmark = importlib.import_module(f"benchmarks.{name}")
    print(benchmark.__doc__, end="\n\n")
    benchmark.main(options.data)
