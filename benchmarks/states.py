"""Labels on about a hundred series whose states are known, as means of three seeds, beside k-means."""

import numpy as np
import pandas as pd
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score
from sklearn.preprocessing import scale

import driftnest
from benchmarks.data import print_table

GROUPS = "levels", "rhythms"
SPANS = 1, 32, 160
LAGS = 1, 4, 16
FITTED_ROWS = 3000


def series_of(source):
    """Return each series' readings and classes."""
    frames = [pd.read_parquet(path) for path in sorted(source.glob("*.parquet"))]
    return [(frame.drop(columns="label"), pd.factorize(frame["label"])[0]) for frame in frames]


def measure(series, **options):
    """Return the mean ARI, and the mean number of ids for each class."""
    scores = []
    for readings, classes in series:
        ids = driftnest.run(readings, **options).to_frame("rows")["cluster"]
        scores.append((adjusted_rand_score(classes, ids), ids[ids >= 0].nunique() / (classes.max() + 1)))
    return np.mean(scores, axis=0)


def k_means(readings, classes, span, seed):
    """It sees the whole series and is told k. With a span, it also gets each reading's swings."""
    parts = [readings.rolling(span, min_periods=1, center=True).mean()]
    for lag in LAGS if span > 1 else ():
        changes = readings.diff(lag).abs().fillna(0)
        parts.append(np.sqrt(changes.rolling(span, min_periods=1, center=True).mean().clip(0)))
    rows = scale(np.hstack(parts))
    model = KMeans(classes.max() + 1, n_init=3, random_state=seed).fit(rows[:: len(rows) // FITTED_ROWS + 1])
    return adjusted_rand_score(classes, model.predict(rows))


def scores_of(source):
    series = series_of(source)
    seeds = range(3)
    settled, n_ids = np.mean([measure(series, seed=seed) for seed in seeds], axis=0)
    immediate = np.mean([measure(series, seed=seed, labels="immediate")[0] for seed in seeds])
    peer = max(np.mean([k_means(*each, span, seed) for each in series for seed in seeds]) for span in SPANS)
    return settled, immediate, n_ids, peer


def main(folder):
    rows = {}
    for group in GROUPS:
        sources = sorted((folder.parent / "wide" / group).iterdir())
        scores = {source.name: scores_of(source) for source in sources}
        rows |= scores | {f"**{group}**": np.mean(list(scores.values()), axis=0)}
    print_table(
        ("source", "ARI", "with immediate labels", "ids for each class", "k-means"),
        [(name, *(f"{value:.2f}" for value in own)) for name, own in rows.items()],
    )
