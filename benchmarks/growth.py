"""How many times the CPU time grows with ten times the rows, features or clusters, at the defaults."""

import warnings

from benchmarks.data import print_table
from benchmarks.speed import best_seconds
from driftnest import datasets
from driftnest.api.algorithms import CLASS_NAMES, estimator_class

BASE = {"n_rows": 50_000, "n_features": 10, "n_clusters": 5}


def measure(name, streams):
    jobs = [lambda rows=rows: estimator_class(name)().partial_fit(rows) for rows in streams]
    base, *grown = best_seconds(jobs)
    return CLASS_NAMES[name], f"{BASE['n_rows'] / base:,.0f}", *(f"{each / base:.1f}x" for each in grown)


def main(folder):
    warnings.simplefilter("ignore")
    sizes = [BASE, *(BASE | {name: 10 * size} for name, size in BASE.items())]
    streams = [datasets.gaussians(**size).arrays()[0] for size in sizes]
    headings = "algorithm", "rows/s at first", "10x rows", "10x features", "10x clusters"
    print_table(headings, (measure(name, streams) for name in CLASS_NAMES))
