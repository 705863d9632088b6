"""Alerts on streams with faults or attacks, through the command's defaults, as means of three seeds."""

import json
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

import driftnest
from benchmarks.data import print_table

STREAMS = "pump_valves", "sensors/plant", "traffic/kdd_first"
PROMPT, WARM_UP = 200, 500


def episodes(classes):
    """Return where each run of 20 or more rows of an abnormal class begins."""
    rows = pd.Series(classes)[classes != classes[0]]
    runs = [
        run
        for _, own in rows.groupby(rows)
        for run in np.split(own.index.to_numpy(), np.flatnonzero(np.diff(own.index) > 200) + 1)
    ]
    return sorted(run[0] for run in runs if len(run) >= 20 and run[0] >= WARM_UP)


def measure(path, seed):
    def seconds(**options):
        began = time.process_time()
        driftnest.run(path, Path(folder, "out.parquet"), ignore="label", seed=seed, **options)
        return time.process_time() - began

    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder, "alerts.jsonl")
        plain, watched = np.min([(seconds(), seconds(alerts=log)) for _ in range(2)], axis=0)
        alerts = [json.loads(line) for line in log.read_text().splitlines()]
    n_spikes = sum(each["cause"] == "spike" and each["kind"] == "new" for each in alerts)
    alerts = [each for each in alerts if each["cause"] != "spike"]
    raised = [
        each["raised_row"]
        for each in alerts
        if each["kind"] in ("new", "back") and each["raised_row"] >= WARM_UP
    ]
    starts, delays = episodes(pd.read_parquet(path)["label"].to_numpy()), {}
    for row in raised:
        if start := next((each for each in starts if each not in delays and 0 <= row - each <= PROMPT), 0):
            delays[start] = row - start
    f1 = 2 * len(delays) / (len(starts) + len(raised))
    return (
        f1,
        watched / plain,
        len(starts),
        len(delays),
        len(raised),
        n_spikes,
        np.median(list(delays.values())),
    )


def main(folder):
    paths = {name: folder.parent / "field" / f"{name}.parquet" for name in STREAMS}
    rows = {name: np.mean([measure(path, seed) for seed in range(3)], axis=0) for name, path in paths.items()}
    cells = [
        (name, f"{row[0]:.2f}", *(f"{each:.0f}" for each in row[2:]), f"{row[1] - 1:+.0%}")
        for name, row in rows.items()
    ]
    cells.append(("**mean**", f"{np.mean([row[0] for row in rows.values()]):.2f}", *[""] * 6))
    print_table(("stream", "F1", "episodes", "caught", "alerts", "spikes", "median delay", "time"), cells)
