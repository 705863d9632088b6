"""ACSC's purity, F and Rand beside the paper's, and beside one cluster for all rows."""

from typing import NamedTuple

import numpy as np

from benchmarks.data import load, print_table
from driftnest import ACSC, metrics

MEASURES = metrics.purity, metrics.f_measure, metrics.rand_index, metrics.adjusted_rand_index


class Case(NamedTuple):
    epsilon: float
    paper: tuple


class Scores(NamedTuple):
    ours: np.ndarray
    one_cluster: np.ndarray


CASES = {
    "1cdt": Case(0.22, (0.99, 0.99, 0.99)),
    "2cht": Case(0.16, (0.81, 0.42, 0.55)),
    "4cr": Case(0.30, (0.99, 0.95, 0.97)),
    "4ce1cf": Case(0.25, (0.96, 0.76, 0.90)),
    "kddcup99": Case(2.05, (1.0, 0.95, 0.95)),
    "covertype": Case(0.9, (0.88, 0.59, 0.64)),
    "wine": Case(0.91, (0.94, 0.90, 0.88)),
    "iris": Case(0.52, (0.92, 0.90, 0.89)),
    "zoo": Case(1.1, (0.97, 0.85, 0.88)),
}


def measure(name, folder, **parameters):
    """Average over every 1,000-row window of a stream, or over 30 shuffles of a small set."""
    rows, classes = load(name, folder)
    if name == "kddcup99":  # The paper has two classes: normal, which comes first, and attack.
        classes = classes != classes[0]
    size = min(len(rows), 1000)
    if size < 1000:
        order = np.concatenate([np.random.default_rng(seed).permutation(size) for seed in range(30)])
        rows, classes = rows[order], classes[order]
    labels = (
        ACSC(**{"epsilon": CASES[name].epsilon, "window_size": size, **parameters}).partial_fit(rows).labels_
    )
    windows = [slice(start, start + size) for start in range(0, len(rows) - size + 1, size)]
    return Scores._make(
        np.mean([[score(classes[window], found[window]) for score in MEASURES] for window in windows], axis=0)
        for found in (labels, np.zeros_like(labels))
    )


def main(folder):
    def row(name):
        ours, one_cluster = measure(name, folder)
        literal, fixed = (
            measure(name, folder, ants="literal").ours,
            measure(name, folder, deterministic=True).ours,
        )
        means = (
            f"{np.mean(scores[:3]):.3f}" for scores in (ours, CASES[name].paper, literal, fixed, one_cluster)
        )
        return (
            name,
            CASES[name].epsilon,
            *(f"{score:.2f}" for score in ours[:3]),
            *means,
            f"{ours[3]:.2f}",
            f"{one_cluster[3]:.2f}",
        )

    headings = (
        "purity",
        "F",
        "Rand",
        "mean",
        "paper",
        "literal ants",
        "deterministic",
        "one cluster",
        "ARI",
        "one cluster's ARI",
    )
    print_table(("data", "epsilon", *headings), map(row, CASES))
