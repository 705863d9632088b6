"""The CPU time for a row, at the defaults, with ten times the rows, features, clusters or keys."""

import warnings

import numpy as np

from benchmarks.data import print_table
from benchmarks.speed import best_seconds
from driftnest import KeyedClusterer, datasets
from driftnest.api.algorithms import CLASS_NAMES, estimator_class

BASE = {"n_rows": 50_000, "n_features": 10, "n_clusters": 5}


def measure(name, streams):
    make, base = estimator_class(name), streams[0]
    jobs = [lambda rows=rows: make().partial_fit(rows) for rows in streams]
    jobs += [
        lambda keys=keys: KeyedClusterer(make()).partial_fit(base, keys)
        for keys in (np.arange(len(base)) % n_keys for n_keys in (1, 10))
    ]
    microseconds = 1e6 * np.array(best_seconds(jobs)) / list(map(len, [*streams, base, base]))
    return CLASS_NAMES[name], *(f"{each:.1f}" for each in microseconds)


def main(folder):
    warnings.simplefilter("ignore")
    sizes = [BASE, *(BASE | {name: 10 * size} for name, size in BASE.items())]
    streams = [datasets.gaussians(**size).arrays()[0] for size in sizes]
    headings = "µs a row", "at first", "10x rows", "10x features", "10x clusters", "1 key", "10 keys"
    print_table(headings, (measure(name, streams) for name in CLASS_NAMES))
