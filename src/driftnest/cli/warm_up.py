"""Small jobs that between them call every kernel. The arguments are "JOB,JOB" and the algorithms."""

import contextlib
import gc
import sys
import tempfile
import warnings
from typing import Any

import numpy as np
import pyarrow as pa

import driftnest
from driftnest.api.algorithms import TEXT_ALGORITHM, estimator_class
from driftnest.kernels.arrays import Floats, Ints
from driftnest.table.cells.arrow_pandas import keep_arrow_from_pandas
from driftnest.tracking.catalog import Catalog
from driftnest.tracking.tracker import Tracker

_N_ROWS = 3000


def tracker(algorithms: list[str]) -> None:
    Tracker.start(1.0, np.ones(1)).expire([], 0, 0.0, Catalog.start(1))


def stream(algorithms: list[str]) -> None:
    for algorithm in algorithms:
        estimator = estimator_class(algorithm)
        if algorithm == TEXT_ALGORITHM:
            estimator().fit(_texts())
            estimator().fit(_readings(_mixed()))
            continue
        mixed = _readings(_mixed())
        for rows in mixed, mixed.round(), np.exp(mixed), _readings(_lasting()), _waves():
            model = estimator(scale="auto").partial_fit(rows[:2500])
            model.predict(rows)
            model.partial_fit(rows[2500:]).clusters_.values()
        estimator(scale="range").fit(mixed)
        if hasattr(estimator, "offline"):
            estimator(offline="dbscan").fit(mixed)
        for metric in "cosine", "haversine":
            estimator(metric=metric).fit(mixed[:, :2])


def fleet(algorithms: list[str]) -> None:
    for algorithm in algorithms:
        if algorithm == TEXT_ALGORITHM:
            _run({"text": _texts()}, text="text", report="report.html")
            continue
        for states in _lasting(), _mixed():
            columns = dict(zip("xyz", _readings(states).T, strict=True))
            columns["time"] = np.arange(_N_ROWS).astype("datetime64[s]")
            _run(columns, algorithm=algorithm, time="time")
            columns["key"] = np.arange(_N_ROWS) % 6
            _run(columns, algorithm=algorithm, time="time", key="key", fleet=True)
        _run(columns, algorithm=algorithm, time="time", key="key", every="30s", report="report.html")


def _run(columns: dict[str, Any], **options: Any) -> None:
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        driftnest.run(pa.table(columns), "out.csv", alerts="alerts.jsonl", **options)


def _lasting() -> Ints:
    return np.arange(_N_ROWS) // 600 % 4


def _mixed() -> Ints:
    """One state begins late, and inside a window."""
    states = np.random.default_rng(0).integers(3, size=_N_ROWS)
    states[2300::2] = 3
    return states


def _readings(states: Ints) -> Floats:
    return np.random.default_rng(0).normal(np.eye(4, 3)[states] * 20)


def _waves() -> Floats:
    return _readings(np.full(_N_ROWS, 3)) + 20 * np.sin(np.arange(_N_ROWS) / 2)[:, None]


def _texts() -> list[str]:
    words = np.random.default_rng(0).integers(20, size=(_N_ROWS, 6)) + 100 * _mixed()[:, None]
    return [" ".join(f"w{word}" for word in row) for row in words]


if __name__ == "__main__":
    gc.set_threshold(50_000)  # Compiling makes millions of objects that last.
    warnings.simplefilter("ignore")
    keep_arrow_from_pandas()
    for job in sys.argv[1].split(","):
        {"tracker": tracker, "stream": stream, "fleet": fleet}[job](sys.argv[2:])
