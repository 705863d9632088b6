"""Tables VIII to XII and figures 5 to 7 of the ACSC paper: what the ants add."""

from typing import Any

import numpy as np

from driftnest.algorithms.acsc.estimator import ACSC
from driftnest.evaluation.papers.acsc_lab import READINGS, SCORES, TOLERANCE, Lab

_STAGES: dict[str, dict[str, Any]] = {
    "before": {"sleep_max": 0},
    "after": {},
    "after, literal": {"ants": "literal"},
}
_SLEEPS = range(7)
_THRESHOLDS = np.arange(1, 10) / 10


def run(lab: Lab) -> None:
    for experiment in (_one_window, _sleep, _deterministic):
        experiment(lab)


def _one_window(lab: Lab) -> None:
    for name, numbers, title in (("wine", "8_9", "VIII and IX"), ("kddcup99", "10_11", "X and XI")):
        data = lab.data[name]
        rows = []
        window = data.first(data.window_size)
        settings: dict[str, Any] = lab.tuned("acsc", name) | {"window_size": data.window_size}
        for stage, ants in _STAGES.items():
            labels = ACSC(**settings | ants, min_cluster_size=1).fit_predict(window.rows)
            for nest in np.unique(labels).tolist():
                counts = np.bincount(window.classes[labels == nest], minlength=data.classes.max() + 1)
                rows.append((stage, nest + 1, *counts.tolist()))
        headings = "sorting", "nest", *(f"class {number + 1}" for number in range(data.classes.max() + 1))
        lab.findings.table(f"table_{numbers}", f"Tables {title}: one window of {name}", headings, rows)
    before, after, literal = (
        lab.acsc("wine", **ants)
        for ants in (
            {"sleep_max": 0},
            {},
            {"ants": "literal", "epsilon": lab.tuned("acsc", "wine")["epsilon"]},
        )
    )
    nests = [f"{each.windows[:, 4].mean():.1f}" for each in (before, after, literal)]
    measured = f"{before.performance:.3f} to {after.performance:.3f}, and {nests[0]} to {nests[1]} nests"
    measured += f" ({nests[2]} with literal ants)"
    lab.findings.claim(
        "Ants improve wine",
        "0.893 to 0.917, and 7 to 3 nests",
        measured,
        after.performance > before.performance,
    )


def _sleep(lab: Lab) -> None:
    for number, name in ((5, "kddcup99"), (6, "1cdt")):
        data = lab.data[name].first(100_000)
        epsilon = lab.tuned("acsc", name)["epsilon"]
        series = {
            title: [
                lab.acsc(name, data, ants=ants, sleep_max=most, epsilon=epsilon).performance
                for most in _SLEEPS
            ]
            for title, ants in READINGS.items()
        }
        lab.findings.lines(
            f"figure_{number}", f"Figure {number}: sleep_max on {name}", "sleep_max", "score", _SLEEPS, series
        )
        none = series["ACSC"][0]
        three = series["ACSC"][3]
        most = series["ACSC"][-1]
        measured = f"{none:.3f} at 0, {three:.3f} at 3, {most:.3f} at 6"
        lab.findings.claim(
            f"Ants help on {name}, and level off by sleep_max 3",
            "so drawn",
            measured,
            three > none + 0.001 and most - three < 0.01,
        )


def _deterministic(lab: Lab) -> None:
    trials = [lab.acsc("wine", deterministic=True, pick_threshold=threshold) for threshold in _THRESHOLDS]
    series = dict(zip(SCORES[:3], np.transpose([each.scores for each in trials]), strict=False))
    lab.findings.lines(
        "figure_7", "Figure 7: deterministic ants on wine", "threshold", "score", _THRESHOLDS, series
    )
    pairs = {
        name: (lab.acsc(name), lab.acsc(name, deterministic=True, pick_threshold=threshold))
        for name, threshold in (("1cdt", 0.4), ("kddcup99", 0.4), ("wine", 0.5))
    }
    rows = (
        (name, kind, *each.scores)
        for name, pair in pairs.items()
        for kind, each in zip(("by chance", "deterministic"), pair, strict=True)
    )
    lab.findings.table("table_12", "Table XII: deterministic ants", ("data", "ants", *SCORES), rows)
    gap = max(abs(chance.performance - fixed.performance) for chance, fixed in pairs.values())
    lab.findings.claim("Deterministic ants score alike", "within 0.01", f"within {gap:.3f}", gap <= TOLERANCE)
