"""Compare algorithms and settings on one stream."""

import itertools
import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import clone

from driftnest import metrics
from driftnest.api.algorithms import CLASS_NAMES, estimator_class
from driftnest.api.models import new_model
from driftnest.api.tables import Table
from driftnest.datasets.public import scaled_to_unit
from driftnest.errors import InputError
from driftnest.evaluation.findings import Findings
from driftnest.evaluation.protocols import Evaluation, evaluate, score_parts
from driftnest.evaluation.statistics import rank_test, wilcoxon
from driftnest.kernels.arrays import Floats, Ints
from driftnest.model.geometry import METRICS
from driftnest.model.scaling import UNSCALED
from driftnest.pipeline.totals import Totals

MAX_CANDIDATES = 200
BASELINE = "one cluster"
_BLOCKS = 20
_SCORED_WINDOWS = 200


class OneCluster:
    """The baseline that any useful clustering must beat."""

    def partial_fit(self, X: Floats, timestamps: Any = None) -> None:
        self.labels_ = self.predict(X)

    def predict(self, X: Floats) -> Ints:
        return np.zeros(len(X), np.int64)


def candidates(
    table: Table, algorithms: Sequence[str], grid: Mapping[str, Sequence[Any]], window_size: int
) -> Iterator[tuple[str, Any]]:
    """Yield each algorithm at each point of the grid. A parameter applies to the algorithms that have it."""
    classes = list(dict.fromkeys(map(estimator_class, algorithms or CLASS_NAMES)))
    unknown = [name for name in grid if not any(name in each.__dataclass_fields__ for each in classes)]
    if unknown:
        raise InputError(f"None of these algorithms has a parameter {unknown[0]!r}.")
    for estimator in classes:
        names = [name for name in grid if name in estimator.__dataclass_fields__]
        for values in itertools.product(*(grid[name] for name in names)):
            settings = dict(zip(names, values, strict=True))
            options = replace(
                table.options,
                algorithm=estimator.__name__,
                parameters={"window_size": window_size} | settings,
            )
            varied = (f"{name}={value}" for name, value in settings.items() if len(grid[name]) > 1)
            yield " ".join([estimator.__name__, *varied]), new_model(options, table.encoding)


def compare(
    table: Table,
    algorithms: Sequence[str],
    grid: Mapping[str, Sequence[Any]],
    protocol: str,
    window_size: int,
    measure: str | None,
    findings: Findings,
) -> None:
    window_size = min(window_size, len(table.rows))
    models = dict(itertools.islice(candidates(table, algorithms, grid, window_size), MAX_CANDIDATES + 1))
    if len(models) > MAX_CANDIDATES:
        raise InputError(f"The grid gives over {MAX_CANDIDATES} candidates, which is the limit.")
    truth = _classes(table)
    measure = measure or ("silhouette" if truth is None else "ari")
    others = ["silhouette"] if truth is None else ["ari", "ami", "purity", "f", "rand", "cmm"]
    if measure not in (*others, "silhouette"):
        raise InputError(
            "--measure must be silhouette or, with --label, ari, ami, purity, f, rand or cmm; "
            f"got {measure!r}."
        )
    measures = list(dict.fromkeys([measure, *others, "clusters", "noise"]))
    points = _scoring_space(table, next(iter(models.values())))
    every = 1 + len(table.rows) // window_size // _SCORED_WINDOWS

    def run(model: Any) -> Evaluation:
        options: dict[str, Any] = {"protocol": protocol, "window_size": window_size, "measures": ()}
        if not isinstance(model, OneCluster):
            first = slice(2 * window_size)  # A first run loads compiled code, which is not timed.
            times = None if table.times is None else table.times[first]
            with warnings.catch_warnings(action="ignore"):
                evaluate(clone(model), table.rows[first], timestamps=times, **options)
        found = evaluate(model, table.rows, score_every=every, timestamps=table.times, **options)
        parts = [slice(start, start + window_size) for start in found.first_rows]
        return replace(found, windows=score_parts(measures, points, truth, found.labels, parts))

    results = {name: run(model) for name, model in (models | {BASELINE: OneCluster()}).items()}
    _write(
        dict(sorted(results.items(), key=lambda item: -item[1].means[measure])),
        truth,
        measure,
        window_size,
        findings,
    )


def _classes(table: Table) -> Ints | None:
    if table.truth is None:
        return None
    totals = Totals()
    classes = totals.number_classes(table.truth)
    return np.where(classes == totals.classes.get("-1"), -1, classes)


def _scoring_space(table: Table, model: Any) -> Floats:
    """Measures that use distance see one space for all candidates: the whole stream's range, if scaled."""
    rows = table.rows.copy()
    if model.factory.settings["scale"] not in UNSCALED:
        scaled = np.setdiff1d(np.arange(rows.shape[1]), model.unscaled_features)
        rows[:, scaled] = scaled_to_unit(rows[:, scaled])
    return METRICS[model.metric].positions(rows) * (model.feature_weights or 1.0)


def _write(
    results: dict[str, Evaluation], truth: Ints | None, measure: str, window_size: int, findings: Findings
) -> None:
    best = next(iter(results.values()))
    n_blocks = min(_BLOCKS, len(best.first_rows))
    blocks = {
        name: [part.mean() for part in np.array_split(each.windows[measure], n_blocks)]
        for name, each in results.items()
    }
    ranking = rank_test(blocks)
    rows = []
    for name, result in results.items():
        row: dict[str, Any] = {
            "candidate": name,
            **result.means,
            "ids": len(set(result.labels.tolist()) - {-1}),
        }
        if truth is not None:
            row["stream ari"] = metrics.adjusted_rand_index(truth, result.labels)
            row["id stability"] = metrics.id_stability(truth, result.labels, window_size)
        row |= {"cpu s": result.cpu_seconds, "peak MB": result.peak_megabytes, "RAM-hours": result.ram_hours}
        rows.append(
            row | {"rank": ranking.ranks[name], "p": wilcoxon(blocks[name], blocks[next(iter(results))])}
        )
    findings.table(
        "scores",
        f"Means over {len(best.first_rows)} windows, best {measure} first",
        list(rows[0]),
        (list(row.values()) for row in rows),
    )
    findings.note(
        f"The blocks are {n_blocks} consecutive stretches of the stream. They are not independent, so take "
        "p as a guide. Each p is Wilcoxon's, against the first row."
    )
    findings.ranking("critical_difference", f"Ranks by {measure}", ranking)
    series = {name: result.windows[measure] for name, result in results.items()}
    findings.lines("windows", f"{measure} along the stream", "row", measure, best.first_rows, series)
