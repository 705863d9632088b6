"""Raw sensor and traffic streams through the command's defaults, as means of three seeds."""

import json
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import adjusted_mutual_info_score, adjusted_rand_score

import driftnest
from benchmarks.data import print_table

STREAMS = "sensors/gas", "sensors/plant", "sensors/room", "sensors/wearable", "traffic/kdd_first"
VARIANTS = {"immediate labels": {"labels": "immediate"}, "ACSC": {"algorithm": "acsc"}}


def news(table, announced):
    """The F1 of classes that got an id of their own, and ids that were the first for a class."""
    sizes = table["label"].value_counts()
    large, found = set(sizes.index[sizes >= 50]), set()
    for _, classes in table[table["cluster"].isin(announced)].groupby("cluster")["label"]:
        name, count = next(iter(classes.value_counts().items()))
        if 2 * count > len(classes) and (count >= 10 or name not in large):
            found.add(name)
    return 2 * len(found & large) / (len(large) + len(announced) - len(found - large))


def measure(path, **options):
    with tempfile.TemporaryDirectory() as folder:
        output, log = Path(folder, "out.parquet"), Path(folder, "events.jsonl")
        driftnest.run(path, output, ignore=["label"], events=log, **options)
        table = pd.read_parquet(output, columns=["label", "cluster"])
        events = [json.loads(line) for line in log.read_text().splitlines()]
    announced = [event["cluster"] for event in events if event["kind"] == "birth"]
    announced += [part for event in events if event["kind"] == "split" for part in event["related"]]
    pair = table["label"], table["cluster"]
    n_ids = len(set(table["cluster"]) - {-1})
    return adjusted_mutual_info_score(*pair), adjusted_rand_score(*pair), news(table, announced), n_ids


def main(folder):
    def scores(options):
        paths = [folder.parent / "field" / f"{name}.parquet" for name in STREAMS]
        return np.mean([[measure(path, seed=seed, **options) for path in paths] for seed in range(3)], axis=0)

    rows = dict(zip(STREAMS, defaults := scores({}), strict=True)) | {"**mean**": defaults.mean(axis=0)}
    rows |= {f"mean, {name}": scores(options).mean(axis=0) for name, options in VARIANTS.items()}
    cells = [(name, *(f"{value:.2f}" for value in row[:3]), f"{row[3]:.0f}") for name, row in rows.items()]
    print_table(("stream", "AMI", "ARI", "news", "ids"), cells)
