"""The data, the tuning and the scoring that ACSC's experiments share."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from driftnest import datasets
from driftnest.api.algorithms import estimator_class
from driftnest.evaluation.findings import Findings
from driftnest.kernels.arrays import Floats, Ints
from driftnest.metrics.contingency import Contingency

STATIC = "iris", "wine", "zoo"
STREAMS = "1cdt", "2cht", "4cr", "4ce1cf", "kddcup99", "covertype"
READINGS = {"ACSC": "weighted", "ACSC, literal ants": "literal"}
SCORES = "purity", "F", "Rand", "ARI"
TOLERANCE = 0.02  # A score this far below the paper's still counts as reproduced.


class Data(NamedTuple):
    rows: Floats
    classes: Ints  # -1 is injected noise, which is left out of the scores, as table XIII requires.
    window_size: int

    def first(self, n_rows: int) -> "Data":
        return Data(self.rows[:n_rows], self.classes[:n_rows], self.window_size)


class Trial(NamedTuple):
    windows: Floats  # A row for each window: the four scores, and the number of clusters.
    seconds: float
    n_distances: int

    @property
    def scores(self) -> Floats:
        return self.windows[:, :4].mean(axis=0)

    @property
    def performance(self) -> float:
        """The paper's one figure: the mean of purity, F and Rand."""
        return float(self.scores[:3].mean())


def score_windows(data: Data, labels: Ints) -> Floats:
    scores = []
    size = data.window_size
    for start in range(0, len(labels) - size + 1, size):
        classes = data.classes[start : start + size]
        found = labels[start : start + size]
        n_clusters = len(np.unique(found[found >= 0])) + np.count_nonzero(found < 0)
        found = found[classes >= 0]
        classes = classes[classes >= 0]
        table = Contingency.of(classes, found)
        for_ari = Contingency.of(classes, found, "cluster") if found.min() < 0 else table
        scores.append(
            [table.purity(), table.f_measure(), table.rand_index(), for_ari.adjusted_rand_index(), n_clusters]
        )
    return np.array(scores)


def trial(algorithm: str, data: Data, **parameters: Any) -> Trial:
    model = estimator_class(algorithm)(window_size=data.window_size, **parameters)
    began = time.process_time()
    labels = model.partial_fit(data.rows).labels_
    seconds = time.process_time() - began
    return Trial(score_windows(data, labels), seconds, model.n_distances_)


class Lab:
    def __init__(self, findings: Findings, data_dir: Path | None, quick: bool) -> None:
        self.findings = findings
        self.quick = quick
        self.n_runs = 6 if quick else 30
        self.data = {name: self._load(name, data_dir) for name in STATIC + STREAMS}
        self._tuned: dict[tuple[str, str, str], dict[str, Any]] = {}

    def _load(self, name: str, data_dir: Path | None) -> Data:
        """A static set becomes a stream of shuffles, with one in each window."""
        rows, classes = datasets.load(name, data_dir=data_dir)
        if name in STATIC:
            order = np.concatenate(
                [np.random.default_rng(seed).permutation(len(rows)) for seed in range(self.n_runs)]
            )
            return Data(rows[order], classes[order], len(rows))
        if name == "kddcup99":  # The paper has two classes: normal, which comes first, and attack.
            classes = np.minimum(classes, 1)
        return _spread_windows(Data(rows, classes, 1000), 10) if self.quick else Data(rows, classes, 1000)

    def tuned(self, algorithm: str, name: str, ants: str = "weighted") -> dict[str, Any]:
        """Return the best of 16 settings on up to 100,000 rows. Every algorithm gets the same."""
        if (algorithm, name, ants) not in self._tuned:
            data = self.data[name]
            fixed = {"ants": ants} if algorithm == "acsc" else {}
            data = _spread_windows(data, 100) if name in STREAMS else data

            def best(setting: str, values: Any) -> Any:
                tried = [value for value in values if (setting, value) not in scores]
                scores.update(
                    {
                        (setting, each): trial(algorithm, data, **fixed, **{setting: each}).performance
                        for each in tried
                    }
                )
                return max(scores, key=scores.__getitem__)[1]

            scores: dict[tuple[str, Any], float] = {}
            if algorithm in ("clustream", "clustree"):
                chosen = {"n_clusters": best("n_clusters", [*range(2, 17), "auto"])}
            else:
                chosen = {"epsilon": _search_radius(float(np.sqrt(data.rows.var(axis=0).sum())), best)}
            self._tuned[algorithm, name, ants] = fixed | chosen
        return self._tuned[algorithm, name, ants]

    def acsc(self, name: str, data: Data | None = None, **parameters: Any) -> Trial:
        settings = self.tuned("acsc", name, parameters.get("ants", "weighted")) | parameters
        return trial("acsc", data or self.data[name], **settings)


def _search_radius(spread: float, best: Callable[[str, Any], float]) -> float:
    """Try 10 radii on a ladder, and then 6 more, ever closer around the best."""
    radius = best("epsilon", (spread * np.geomspace(0.08, 2.4, 10)).tolist())
    for ratio in (1.2, 1.1, 1.05):
        radius = best("epsilon", [radius / ratio, radius * ratio])
    return radius


def _spread_windows(data: Data, n_windows: int) -> Data:
    """Return five stretches from all along a stream, with this many windows in all."""
    total = len(data.rows) // data.window_size
    length = n_windows // 5 * data.window_size
    if total <= n_windows:
        return data
    starts = np.linspace(0, total - n_windows // 5, 5).astype(int) * data.window_size
    rows = (starts[:, None] + np.arange(length)).ravel()
    return Data(data.rows[rows], data.classes[rows], data.window_size)
