"""Alerts on series with labeled incidents, by the standard score of NAB, as means of three seeds."""

import json
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import driftnest
from benchmarks.data import print_table

CASES = ("nab", 0.5), ("nab", 1), ("nab", 2), ("shifts", 1), ("wear", 1)
FALSE_ALERT = 0.11


def sigmoid(position):
    """An incident's window runs from -1 to 0."""
    return np.where(position > 3, -1.0, -np.tanh(2.5 * position))


def points(marks, raised):
    """Return the points, the incidents, those caught, and the false alerts. ``marks`` numbers the windows."""
    probation = min(int(0.15 * len(marks)), 750)
    raised = np.unique(raised)
    raised, total, n_windows, n_caught = raised[raised >= probation], 0.0, 0, 0
    costs = np.full(len(raised), -1.0)
    for mark in range(1, marks.max() + 1):
        if not len(rows := np.flatnonzero(marks == mark)):
            continue
        first, last = rows[0], rows[-1]
        costs = np.where(raised > last, sigmoid((raised - last) / (last - first)), costs)
        if last >= probation:
            inside = raised[(raised >= first) & (raised <= last)]
            total += sigmoid((inside[0] - last - 1) / len(rows)) / sigmoid(-1.0) if len(inside) else -1
            n_windows, n_caught = n_windows + 1, n_caught + bool(len(inside))
    is_false = marks[raised] == 0
    return np.array([total + FALSE_ALERT * costs[is_false].sum(), n_windows, n_caught, is_false.sum()])


def measure(folder, **options):
    """Return the score of a folder's series, and the three counts."""
    sums = np.zeros(4)
    for path in sorted(folder.glob("*.parquet")):
        with tempfile.TemporaryDirectory() as scratch:
            log = Path(scratch, "alerts.jsonl")
            driftnest.run(path, time="time", ignore="incident", alerts=log, **options)
            alerts = map(json.loads, log.read_text().splitlines())
        raised = np.array([each["raised_row"] for each in alerts if each["kind"] in ("new", "back")], int)
        sums += points(pd.read_parquet(path)["incident"].to_numpy(), raised)
    return 50 * (1 + sums[0] / sums[1]), *sums[1:]


def main(folder):
    cells = []
    for name, sensitivity in CASES:
        series = folder.parent / "incidents" / name
        score, *counts = np.mean(
            [measure(series, sensitivity=sensitivity, seed=seed) for seed in range(3)], 0
        )
        cells.append((name, sensitivity, f"{score:.1f}", *(f"{each:.0f}" for each in counts)))
    print_table(("series", "sensitivity", "score", "incidents", "caught", "false alerts"), cells)
