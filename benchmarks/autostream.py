"""AutoStream: each part taken out in turn, small calls, outlier scores, and speed beside SDOstreamclust."""

import numpy as np
from SDOstreamclust.clustering import SDOstreamclust
from sklearn.metrics import roc_auc_score

from benchmarks.data import STREAMS, load, print_table
from benchmarks.quality import score
from benchmarks.speed import DBSCAN_SETTINGS, best_seconds
from driftnest import AutoStream, datasets
from driftnest.algorithms.autostream.rules import Rules

ABLATIONS = {
    "the whole method": {},
    "no forgetting on change": {"forgetting": 0.0},
    "no seeds at novel rows": {"novelty": 1e9},
    "no penalty for wide micro-clusters": {"wide_penalty": 0.0},
    "no blur for ties": {"category_blur": 0.0, "lattice_blur": 0.0},
    "no valleys in density": {"density_evidence": 1e3, "density_hold": 1e3},
    "no valleys in profile": {"profile_evidence": 1e3, "profile_hold": 1e3},
    "no hysteresis": {"density_hold": 2.5, "profile_hold": 1.5, "caution": 0.0},
    "joining by Ward's cost alone": {"saddle_priority": 0.0},
}


def ablation(name, data, rows_per_call=1000):
    rules = Rules(**ABLATIONS.get(name, {}))
    variant = type("Variant", (AutoStream,), {"_rules": rules})
    scores = [score(variant(random_state=seed), *each, rows_per_call) for each in data for seed in range(3)]
    return name, *(f"{mean:.3f}" for mean in np.mean(scores, axis=0))


def outliers(name, rows):
    """Replace 2% of the rows with uniform noise over their bounds, and score each row before learning it."""
    random = np.random.default_rng(0)
    is_noise = random.random(len(rows)) < 0.02
    rows[is_noise] = random.uniform(rows.min(axis=0), rows.max(axis=0), rows[is_noise].shape)
    return name, f"{roc_auc_score(is_noise[2000:], AutoStream().predict_and_learn(rows)[1][2000:]):.3f}"


def speed(name, folder):
    batches = np.split(load(name, folder, 60_000)[0], 60)

    def loop(learn):
        for batch in batches:
            learn(batch)

    peer, ours = best_seconds(
        [lambda: loop(SDOstreamclust(k=100, T=2000).fit_predict), lambda: loop(AutoStream().partial_fit)], 7
    )
    return name, f"{60_000 / peer:,.0f}", f"{60_000 / ours:,.0f}", f"{peer / ours:.1f}x"


def main(folder):
    data = [load(name, folder, 60_000) for name in STREAMS]
    rows = [*(ablation(name, data) for name in ABLATIONS), ablation("125 rows a call", data, 125)]
    print_table(("mean of 3 seeds", "window", "stream"), rows)
    noisy = {
        "mixed densities": datasets.mixed_densities().arrays()[0],
        "shapes": datasets.shapes().arrays()[0],
        "drifting RBF, 10-D": datasets.drifting_rbf(n_features=10).arrays()[0],
        **{name: load(name, folder, 60_000)[0] for name in ("4cr", "shuttle", "pendigits")},
    }
    print_table(("2% noise in", "ROC AUC"), (outliers(*item) for item in noisy.items()))
    headings = "data", "SDOstreamclust rows/s", "AutoStream rows/s", "ratio"
    print_table(headings, (speed(name, folder) for name in DBSCAN_SETTINGS))
