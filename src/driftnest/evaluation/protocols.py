"""Stream rows through a clusterer, and score its labels window by window."""

import math
import pickle
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from driftnest import metrics
from driftnest.errors import InputError
from driftnest.kernels.arrays import Floats, Ints
from driftnest.model.validation import as_rows, as_times

_SIZE_SAMPLES = 10
Measure = Callable[[Floats, Any, Ints], float]


def _cmm(rows: Floats, truth: Any, found: Ints) -> float:
    """A row's weight halves over 0.4 of a window, as in the CNDenStream paper."""
    return metrics.cmm(rows, truth, found, metrics.age_weights(np.arange(len(rows))[::-1], 0.4 * len(rows)))


_WITH_TRUTH: dict[str, Measure] = {
    "ari": lambda rows, truth, found: metrics.adjusted_rand_index(truth, found),
    "ami": lambda rows, truth, found: metrics.adjusted_mutual_information(truth, found),
    "purity": lambda rows, truth, found: metrics.purity(truth, found),
    "f": lambda rows, truth, found: metrics.f_measure(truth, found),
    "rand": lambda rows, truth, found: metrics.rand_index(truth, found),
    "cmm": _cmm,
}
_WITHOUT_TRUTH: dict[str, Measure] = {
    "silhouette": lambda rows, truth, found: metrics.silhouette(rows, found),
    "clusters": lambda rows, truth, found: len(np.unique(found[found != -1])),
    "noise": lambda rows, truth, found: float(np.mean(found == -1)),
}
MEASURES = _WITH_TRUTH | _WITHOUT_TRUTH


@dataclass(frozen=True, eq=False)
class Evaluation:
    """The result of `evaluate`.

    Attributes
    ----------
    labels : One for each row.
    windows : Each measure's score in each window that was scored.
    first_rows : Where those windows start.
    cpu_seconds : The time in the clusterer, without scoring.
    peak_megabytes : The largest pickled size of the clusterer, of up to 10 looks, or NaN if it has none.
    ram_hours : Gigabytes of that size, times CPU hours.
    """

    labels: Ints
    windows: dict[str, Floats]
    first_rows: Ints
    cpu_seconds: float
    peak_megabytes: float
    ram_hours: float

    @property
    def means(self) -> dict[str, float]:
        return {name: float(scores.mean()) for name, scores in self.windows.items()}


def evaluate(
    model: Any,
    X: Any,
    y: ArrayLike | None = None,
    *,
    protocol: str = "window",
    window_size: int = 1000,
    measures: Sequence[str] | None = None,
    score_every: int = 1,
    timestamps: Any = None,
) -> Evaluation:
    """Stream the rows through a clusterer, which learns in place.

    Parameters
    ----------
    model : Any object with `partial_fit` and `labels_`, or with River's `learn_one` and `predict_one`.
    y : True classes. They reach the measures, and never the model. -1 is noise.
    protocol : "window" labels each window after learning it. "test-then-train" labels rows before they are
        learned: row by row for driftnest's and River's clusterers, and with `predict` for the rest.
    window_size : The rows in a window. A short last one is scored only if it is the only one.
    measures : Any of ari, ami, purity, f, rand and cmm, which need ``y``, and silhouette, clusters and noise.
    score_every : Score only one in this many windows.
    """
    rows = as_rows(X)[0]
    truth = None if y is None else np.asarray(y)
    measures = [measures] if isinstance(measures, str) else measures
    if measures is None:
        measures = (
            list(_WITHOUT_TRUTH) if truth is None else ["ari", "purity", "f", "rand", "clusters", "noise"]
        )
    _check(rows, truth, protocol, measures, min(window_size, score_every))
    times = None if timestamps is None else as_times(timestamps, len(rows))
    parts = [slice(start, start + window_size) for start in range(0, len(rows), window_size)]
    looks = set(np.linspace(len(parts) - 1, 0, _SIZE_SAMPLES, dtype=int).tolist())
    labels = np.empty(len(rows), np.int64)
    sizes = []
    seconds = 0.0
    for number, part in enumerate(parts):
        step = _step(
            model, rows[part], None if times is None else times[part], protocol == "window", number == 0
        )
        began = time.process_time()
        labels[part] = step()
        seconds += time.process_time() - began
        if number in looks:
            sizes.append(_megabytes(model))
    scored = parts[: max(len(rows) // window_size, 1)][::-score_every][::-1]
    windows = score_parts(measures, rows, truth, labels, scored)
    ram_hours = float(np.mean(sizes)) / 1000 * seconds / 3600
    return Evaluation(
        labels, windows, np.array([part.start for part in scored]), seconds, max(sizes), ram_hours
    )


def score_parts(
    measures: Sequence[str], rows: Floats, truth: Any, labels: Ints, parts: list[slice]
) -> dict[str, Floats]:
    """Return each measure's score on each part of the rows."""
    pieces = [(rows[part], None if truth is None else truth[part], labels[part]) for part in parts]
    return {name: np.array([MEASURES[name](*piece) for piece in pieces]) for name in measures}


def _check(rows: Floats, truth: Any, protocol: str, measures: Sequence[str], least_count: int) -> None:
    if protocol not in ("window", "test-then-train"):
        raise InputError(f"protocol must be window or test-then-train; got {protocol!r}.")
    if not len(rows) or least_count < 1 or (truth is not None and truth.shape != (len(rows),)):
        raise InputError(
            "X needs rows, y needs one class for each, and window_size and score_every must be at least 1."
        )
    for name in measures:
        if name not in MEASURES:
            raise InputError(f"There is no measure {name!r}. Choose from {', '.join(MEASURES)}.")
        if name in _WITH_TRUTH and truth is None:
            raise InputError(f"The measure {name} needs true classes.")


def _step(
    model: Any, rows: Floats, times: Floats | None, learns_first: bool, is_first: bool
) -> Callable[[], Any]:
    """Return the work of one window. Converting rows happens here, so that it is not timed."""
    timing = {} if times is None else {"timestamps": times}
    if not hasattr(model, "partial_fit"):
        records = [dict(enumerate(row)) for row in rows.tolist()]
        return lambda: _river_step(model, records, learns_first)
    if not learns_first and hasattr(model, "predict_and_learn"):
        return lambda: model.predict_and_learn(rows, **timing)[0]

    def step() -> Any:
        before = -1 if learns_first or is_first else model.predict(rows)
        model.partial_fit(rows, **timing)
        return model.labels_ if learns_first else before

    return step


def _river_step(model: Any, records: list[dict[int, float]], learns_first: bool) -> list[int]:
    labels = []
    for record in records:
        if not learns_first:
            labels.append(model.predict_one(record))
        model.learn_one(record)
    return [model.predict_one(record) for record in records] if learns_first else labels


def _megabytes(model: Any) -> float:
    try:
        return len(pickle.dumps(model)) / 1e6
    except (pickle.PicklingError, TypeError, AttributeError, RecursionError):
        return math.nan
