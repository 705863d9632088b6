"""Adjusted Rand index with no tuning, on the first 60,000 rows of 17 public streams, over three seeds."""

import numpy as np

from benchmarks.data import STREAMS, load, print_table
from driftnest.api.algorithms import CLASS_NAMES, estimator_class
from driftnest.metrics import adjusted_rand_index


def score(model, rows, classes, rows_per_call=1000):
    n_rows = len(rows) // 1000 * 1000
    calls = (
        model.partial_fit(rows[start : start + rows_per_call]).labels_
        for start in range(0, n_rows, rows_per_call)
    )
    return score_labels(classes, np.concatenate(list(calls)))


def score_labels(classes, labels):
    """Return the mean over 1,000-row blocks in which no class holds over 95%, and the score of all rows."""
    classes = classes[: len(labels)]
    blocks = zip(classes.reshape(-1, 1000), labels.reshape(-1, 1000), strict=True)
    windows = [
        adjusted_rand_index(truth, found) for truth, found in blocks if np.bincount(truth).max() <= 950
    ]
    return np.mean(windows), adjusted_rand_index(classes, labels)


def main(folder):
    scores = {}
    for stream in STREAMS:
        data = load(stream, folder, 60_000)
        scores[stream] = [
            np.mean([score(estimator_class(name)(random_state=seed), *data) for seed in range(3)], axis=0)
            for name in CLASS_NAMES
        ]
    scores["**mean**"] = np.mean(list(scores.values()), axis=0)
    rows = (
        (stream, *("{:.2f} / {:.2f}".format(*pair) for pair in pairs)) for stream, pairs in scores.items()
    )
    print_table(("window / stream", *CLASS_NAMES.values()), rows)
