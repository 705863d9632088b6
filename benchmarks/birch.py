"""Beside Sesame's Birch, which is C++. It gets the threshold that scores best on each stream."""

import contextlib
import os

import numpy as np
from pysame import Birch

from benchmarks.data import load, print_table
from benchmarks.quality import score_labels
from benchmarks.speed import DBSCAN_SETTINGS, best_seconds
from driftnest import ACSC, AutoStream

THRESHOLDS = 0.05, 0.1, 0.2, 0.4, 0.8, 1.6


@contextlib.contextmanager
def silenced():
    """Birch prints from C++ at every prediction."""
    kept, nowhere = os.dup(1), os.open(os.devnull, os.O_WRONLY)
    os.dup2(nowhere, 1)
    yield
    os.dup2(kept, 1)


def birch_labels(rows, n_classes, threshold):
    model = Birch(rows.shape[1], n_classes, threshold)
    return np.concatenate(
        [model.partial_fit(part).predict(part) for part in np.split(rows, len(rows) // 1000)]
    )


def measure(name, folder):
    rows, classes = load(name, folder, 60_000)
    n_classes = len(set(classes))
    with silenced():
        scores = {each: score_labels(classes, birch_labels(rows, n_classes, each))[0] for each in THRESHOLDS}
        best = max(scores, key=scores.get)
        jobs = [
            lambda: Birch(rows.shape[1], n_classes, best).partial_fit(rows),
            lambda: birch_labels(rows, n_classes, best),
        ]
        learning, labeling, *ours = best_seconds(
            [*jobs, *(lambda each=each: each().partial_fit(rows) for each in (ACSC, AutoStream))]
        )
    cells = [name, f"{scores[best]:.2f}", f"{len(rows) / learning:,.0f}"]
    for estimator, seconds in zip((ACSC, AutoStream), ours, strict=True):
        labels = (estimator(random_state=seed).partial_fit(rows).labels_ for seed in range(3))
        score = np.mean([score_labels(classes, each)[0] for each in labels])
        cells += f"{score:.2f}", f"{learning / seconds:.2f}x", f"{labeling / seconds:.1f}x"
    return cells


def main(folder):
    ours = (
        f"{name}{what}"
        for name in ("ACSC", "AutoStream")
        for what in (", ARI", " over learning", " over labeling")
    )
    print_table(
        ("data", "Birch, ARI", "Birch learns, rows/s", *ours),
        (measure(name, folder) for name in DBSCAN_SETTINGS),
    )
