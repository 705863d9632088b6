"""Beside Sesame's Birch, which is C++, at its best threshold. We also label every row, and it only learns."""

import contextlib
import os
import tempfile
from pathlib import Path

import numpy as np
from pysame import Birch

from benchmarks.data import load, print_table
from benchmarks.quality import score_labels
from benchmarks.speed import DBSCAN_SETTINGS, best_seconds
from driftnest import ACSC, AutoStream

THRESHOLDS, SCORED = (0.1, 0.2, 0.4, 0.8, 1.6), (4, 7, 22, 39, 42, 52)


@contextlib.contextmanager
def silenced():
    """Birch prints from C++ at every prediction, and writes a file in the working folder."""
    kept, nowhere = os.dup(1), os.open(os.devnull, os.O_WRONLY)
    os.dup2(nowhere, 1)
    with tempfile.TemporaryDirectory() as folder:
        start = Path.cwd()
        os.chdir(folder)
        yield
        os.chdir(start)
    os.dup2(kept, 1)


def birch_labels(rows, n_classes, threshold):
    """Its prediction takes hundreds of times as long as its learning, so only some windows are labeled."""
    model, windows = Birch(rows.shape[1], n_classes, threshold), np.split(rows, len(rows) // 1000)
    learned = (model.partial_fit(window) for window in windows)
    return np.concatenate(
        [each.predict(windows[place]) for place, each in enumerate(learned) if place in SCORED]
    )


def measure(name, folder):
    rows, classes = load(name, folder, 60_000)
    n_classes, scored = len(set(classes)), np.isin(np.arange(len(rows)) // 1000, SCORED)
    with silenced():
        scores = {
            each: score_labels(classes[scored], birch_labels(rows, n_classes, each))[0] for each in THRESHOLDS
        }
        best = max(scores, key=scores.get)
        ours = [lambda each=each: each().partial_fit(rows) for each in (ACSC, AutoStream)]
        learning, *seconds = best_seconds(
            [lambda: Birch(rows.shape[1], n_classes, best).partial_fit(rows), *ours]
        )
    cells = [name, f"{scores[best]:.2f}", f"{len(rows) / learning:,.0f}"]
    for estimator, spent in zip((ACSC, AutoStream), seconds, strict=True):
        labels = (estimator(random_state=seed).partial_fit(rows).labels_[scored] for seed in range(3))
        cells += (
            f"{np.mean([score_labels(classes[scored], each)[0] for each in labels]):.2f}",
            f"{learning / spent:.2f}x",
        )
    return cells


def main(folder):
    columns = "data", "Birch, ARI", "rows/s", "ACSC, ARI", "speed", "AutoStream, ARI", "speed"
    print_table(columns, (measure(name, folder) for name in DBSCAN_SETTINGS))
