"""The quality of SDOstreamclust, the strongest peer, at its defaults and tuned for each stream."""

import numpy as np
import pandas as pd
from SDOstreamclust.clustering import SDOstreamclust
from sklearn.metrics import adjusted_mutual_info_score, adjusted_rand_score
from sklearn.preprocessing import minmax_scale, scale

from benchmarks import raw
from benchmarks.data import STREAMS, load, print_table
from benchmarks.quality import score_labels

GRID = [
    {"k": 50, "T": 500},
    {"k": 100, "T": 2000},
    {"k": 100, "T": 2000, "outlier_handling": True},
    {"k": 100, "T": 2000, "chi_prop": 0.1},
    {"k": 100, "T": 50_000},
    {"k": 100, "T": 50_000, "chi_prop": 0.2},
    {"k": 300, "T": 2000, "chi_prop": 0.01, "chi_min": 3},
    {"k": 300, "T": 2000, "chi_prop": 0.025, "chi_min": 3},
    {"k": 500, "T": 5000, "outlier_handling": True},
]


def labels_of(rows, settings, seed):
    model = SDOstreamclust(**settings, seed=seed)
    return np.concatenate(
        [model.fit_predict(rows[start : start + 1000])[0] for start in range(0, len(rows), 1000)]
    )


def default_and_tuned(scalings, score):
    """The true classes choose a setting and a scaling for each score, with seed 0. Then three seeds run."""
    cases = [(rows, settings) for rows in scalings for settings in ({}, *GRID)]
    first = np.array([score(labels_of(*case, 0)) for case in cases])
    best = first.argmax(axis=0)
    means = {
        place: np.mean([first[place], *(score(labels_of(*cases[place], seed)) for seed in (1, 2))], axis=0)
        for place in {0, *best}
    }
    return means[0], [means[place][which] for which, place in enumerate(best)]


def on_benchmark(name, folder):
    rows, classes = load(name, folder, 60_000)
    return default_and_tuned([rows[: len(rows) // 1000 * 1000]], lambda labels: score_labels(classes, labels))


def on_raw(name, folder):
    """The peer takes only numbers, so it gets one-hot codes, and a scale from the whole stream."""
    table = pd.read_parquet(folder.parent / "field" / f"{name}.parquet")
    classes, rows = pd.factorize(table.pop("label"))[0], pd.get_dummies(table).to_numpy(float)
    return default_and_tuned(
        [np.ascontiguousarray(each(rows)) for each in (minmax_scale, scale)],
        lambda labels: (adjusted_mutual_info_score(classes, labels), adjusted_rand_score(classes, labels)),
    )


def main(folder):
    means = [
        np.mean([measure(name, folder) for name in names], axis=0)
        for measure, names in ((on_raw, raw.STREAMS), (on_benchmark, STREAMS))
    ]
    lines = zip(("its defaults", "tuned for each stream"), np.hstack(means), strict=True)
    print_table(
        ("SDOstreamclust", "raw, AMI", "raw, ARI", "benchmarks, window", "benchmarks, stream"),
        ((name, *(f"{value:.2f}" for value in values)) for name, values in lines),
    )
