"""Write the files of the current format version, once. They are never written again."""

import contextlib
import json
import shutil
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import driftnest
from driftnest.api.algorithms import CLASS_NAMES, estimator_class
from driftnest.storage.files import FORMAT_VERSION

SAVED = Path(__file__).with_name("saved")
_RUN = {"parameters": {"window_size": 100, "max_micro_clusters": 40}, "time": "at", "label": "place"}
RUNS = {"plain": _RUN | {"log": ["y"]}, "keyed": _RUN | {"key": "site"}}


def learn(model, table):
    keys = [table["site"]] if isinstance(model, driftnest.KeyedClusterer) else []
    return model.partial_fit(table[["x", "y"]], *keys, timestamps=pd.to_datetime(table["at"]))


def facts(model):
    """What a user can see of a model, in plain values."""
    if isinstance(model, driftnest.KeyedClusterer):
        return [fact for key, each in model.models_.items() for fact in (key, *facts(each))]
    clusters = [[each.id, each.weight, each.age, *each.center] for each in model.clusters_.values()]
    return [model.n_rows_seen_, model.n_open_rows_, len(model.micro_clusters_), *np.ravel(clusters).tolist()]


def outcome(model):
    return {"labels": model.labels_.tolist(), "events": [[each.kind, each.cluster] for each in model.events_]}


def run(name, inputs):
    paths = {"events": f"{name}.jsonl", "checkpoint": name, "report": "report.html"}
    return driftnest.run(inputs, f"{name}.csv", **RUNS[name], **paths)


def write_inputs():
    """A cluster dies in the first file, so that it is in the saved memory, and returns in the second."""
    random, n_rows = np.random.default_rng(0), 3000
    is_away = (np.arange(n_rows) >= 600) & (np.arange(n_rows) < 2000)
    places = np.where(is_away, random.integers(2, size=n_rows), random.integers(3, size=n_rows))
    x, y = random.normal(np.array([[0, 1], [10, 1], [0, 10]])[places], 0.2).round(2).T
    times = np.datetime64("2025-01-01T00:00:00") + np.arange(n_rows)
    sites = random.choice(["north", "south"], n_rows)
    table = pd.DataFrame({"at": times, "x": x, "y": y, "site": sites, "place": places})
    table[:1750].to_csv("first.csv", index=False)
    table[1750:].to_csv("second.csv", index=False)


def main():
    write_inputs()
    settings, expected = {"window_size": 100, "scale": "range"}, {}
    models = {name: estimator_class(name)(**settings) for name in CLASS_NAMES}
    for name, model in (models | {"keyed": driftnest.KeyedClusterer(models["acsc"])}).items():
        learn(model, pd.read_csv("first.csv")).save(f"{name}.dn")
        expected[name] = {"facts": facts(model)} | outcome(learn(model, pd.read_csv("second.csv")))
    for name in RUNS:
        run(name, "first.csv")
        Path("report.html").unlink()
        Path(name, "lock").unlink(missing_ok=True)
        with tempfile.TemporaryDirectory() as copy, contextlib.chdir(shutil.copytree(".", f"{copy}/all")):
            n_events = run(name, ["first.csv", "second.csv"]).n_events
            labels = pd.read_csv(f"{name}.csv")["cluster"].tolist()
        expected[f"{name} run"] = {"labels": labels, "events": n_events}
    Path("expected.json").write_text(json.dumps(expected, separators=(",", ":")) + "\n")


if __name__ == "__main__":
    (SAVED / str(FORMAT_VERSION)).mkdir(parents=True)
    with contextlib.chdir(SAVED / str(FORMAT_VERSION)):
        main()
