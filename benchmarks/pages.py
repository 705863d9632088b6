"""Pages on about a hundred series with labeled incidents, as means of three seeds."""

import importlib
import json
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

import driftnest
from benchmarks.data import print_table

SENSITIVITIES = 0.5, 1, 2
GRACE_ROWS = 20
CRITICAL = 0.6


class Scores(NamedTuple):
    f1: float
    n_incidents: float
    n_caught: float
    n_false: float
    n_false_critical: float
    ranks: float  # The chance that a true page is more severe than a false one.


def pages_of(frame, **options):
    """Return the row and the severity of each page."""
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder, "alerts.jsonl")
        driftnest.run(frame, time="time" if "time" in frame else None, alerts=log, **options)
        alerts = [json.loads(line) for line in log.read_text().splitlines()]
    pages = [(each["raised_row"], each["severity"]) for each in alerts if each["kind"] in ("new", "back")]
    return pd.DataFrame(pages, columns=["row", "severity"]).astype({"row": int})


def incident_numbers(is_labeled):
    """Number the rows of each incident from 1. An incident lasts for some rows after its label."""
    is_within = pd.Series(is_labeled).astype(float).rolling(GRACE_ROWS + 1, min_periods=1).max() > 0
    was_within = pd.Series(is_labeled).astype(float).rolling(GRACE_ROWS, min_periods=1).max().shift() > 0
    return ((is_within & ~was_within).cumsum() * is_within).to_numpy()


def measure_source(paths, find_pages=pages_of, **options):
    n_incidents = 0
    n_caught = 0
    true = []
    false = []
    for path in paths:
        frame = pd.read_parquet(path)
        numbers = incident_numbers(frame.pop("label"))
        warm_up = min(int(0.15 * len(frame)), 750)
        pages = find_pages(frame, **options).query(f"row >= {warm_up}")
        hits = numbers[pages["row"]]
        scored = set(numbers) - set(numbers[:warm_up]) - {0}
        n_incidents += len(scored)
        n_caught += len(scored.intersection(hits))
        true += pages["severity"][hits > 0].tolist()
        false += pages["severity"][hits == 0].tolist()
    n_repeats = len(true) - n_caught
    f1 = 2 * n_caught / (n_incidents + n_caught + len(false) + n_repeats / 4)
    margins = np.subtract.outer(true, false)
    ranks = (np.sign(margins).mean() + 1) / 2 if margins.size else np.nan
    n_critical = np.count_nonzero(np.array(false) >= CRITICAL)
    return Scores(f1, n_incidents, n_caught, len(false), n_critical, ranks)


def measure(folder, seeds=range(3), **options):
    """Return the scores of each source."""
    scores = {}
    for source in sorted(folder.iterdir()):
        paths = sorted(source.glob("*.parquet"))
        runs = [measure_source(paths, seed=seed, **options) for seed in seeds]
        scores[source.name] = Scores(*np.mean(runs, axis=0))
    return scores


def measure_baseline(shared):
    """Score the small monitor that comes with the series. It has no seed."""
    sys.path.append(str(shared))
    baseline = importlib.import_module("baseline")

    def find_pages(frame, seed):
        return pd.DataFrame(baseline.pages(frame), columns=["row", "severity"]).astype({"row": int})

    return measure(shared / "wide/pages", seeds=[0], find_pages=find_pages)


def overall(scores):
    """Counts add up, and each source weighs the same in the others."""
    table = pd.DataFrame(scores.values())
    return Scores(*table.sum())._replace(f1=table["f1"].mean(), ranks=table["ranks"].mean())


def cells(scores):
    return f"{scores.f1:.3f}", *(f"{count:.0f}" for count in scores[1:5]), f"{scores.ranks:.2f}"


def main(folder):
    headings = "F1", "incidents", "caught", "false pages", "of them critical", "ranks"
    runs = {each: measure(folder.parent / "wide/pages", sensitivity=each) for each in SENSITIVITIES}
    by_source = runs[1] | {"**all**": overall(runs[1])}
    baseline = measure_baseline(folder.parent)
    baseline["**all**"] = overall(baseline)
    print_table(
        ("source", *headings, "the baseline's F1", "its false pages"),
        [
            (name, *cells(own), f"{baseline[name].f1:.3f}", f"{baseline[name].n_false:.0f}")
            for name, own in by_source.items()
        ],
    )
    print_table(("sensitivity", *headings), [(each, *cells(overall(own))) for each, own in runs.items()])
