"""Tables II to IV and figures 1 and 2 of the ACSC paper: quality and time beside its peers."""

from typing import Any

import numpy as np

from driftnest.evaluation.papers.acsc_lab import (
    READINGS,
    SCORES,
    STATIC,
    STREAMS,
    TOLERANCE,
    Lab,
    score_windows,
    trial,
)
from driftnest.evaluation.statistics import wilcoxon
from driftnest.kernels.arrays import Floats

# Purity, F and Rand, as published.
PAPER = {
    "iris": (0.92, 0.90, 0.89),
    "wine": (0.94, 0.90, 0.88),
    "zoo": (0.97, 0.85, 0.88),
    "1cdt": (0.99, 0.99, 0.99),
    "2cht": (0.81, 0.42, 0.55),
    "4cr": (0.99, 0.95, 0.97),
    "4ce1cf": (0.96, 0.76, 0.90),
    "kddcup99": (1.0, 0.95, 0.95),
    "covertype": (0.88, 0.59, 0.64),
}
ANT_PEERS: dict[str, dict[str, tuple[Any, ...]]] = {
    "iris": {
        "ATTA": (None, 0.81, None),
        "ACA": (0.77, 0.77, 0.78),
        "ACAm": (0.81, 0.81, 0.81),
        "AntClust": (0.89, 0.84, 0.84),
    },
    "wine": {
        "ATTA": (None, 0.88, None),
        "ACA": (0.86, 0.86, 0.83),
        "ACAm": (0.86, 0.87, 0.85),
        "AntClust": (0.94, 0.73, 0.73),
    },
    "zoo": {
        "ATTA": (None, 0.81, None),
        "ACA": (0.77, 0.76, 0.88),
        "ACAm": (0.76, 0.77, 0.89),
        "AntClust": (0.66, 0.68, 0.90),
    },
}
PEERS = "DenStream", "CluStream", "ClusTree"
_HEADINGS = "data", "algorithm", "setting", *SCORES, "against the best peer"


def run(lab: Lab) -> None:
    lab.findings.note(
        f"Scores are means over {lab.n_runs} runs. Each algorithm gets the best of 16 settings on each "
        "data set. For purity, F and Rand, + or - marks a difference from the best peer, by Wilcoxon's "
        "test at 0.05."
    )
    _static(lab)
    _streams(lab)


def _marks(runs: Floats, peers: list[Any]) -> str:
    best = [max(peer[place] or 0.0 for peer in peers) for place in range(3)]
    return "".join(
        "=" if wilcoxon(ours, peer) >= 0.05 else "+" if np.median(ours) > peer else "-"
        for ours, peer in zip(runs.T, best, strict=False)
    )


def _setting(settings: dict[str, Any]) -> str:
    return f"epsilon {settings['epsilon']:.3g}" if "epsilon" in settings else f"k {settings['n_clusters']}"


def _references(lab: Lab, name: str, ours: Floats, literal: Floats) -> list[tuple[Any, ...]]:
    data = lab.data[name]
    paper = np.mean(PAPER[name])
    together = score_windows(data, np.zeros(len(data.rows), np.int64))[:, :4].mean(axis=0)
    means = (scores[:3].mean() for scores in (ours, literal, together))
    measured = "{:.3f} (literal ants {:.3f}, one cluster {:.3f})".format(*means)
    lab.findings.claim(
        f"Mean of purity, F and Rand on {name}",
        f"{paper:.3f}",
        measured,
        ours[:3].mean() >= paper - TOLERANCE,
    )
    return [(name, "one cluster", "", *together, ""), (name, "ACSC, published", "", *PAPER[name], None, "")]


def _static(lab: Lab) -> None:
    rows = list[Any]()
    marks = ""
    for name in STATIC:
        runs = {title: lab.acsc(name, ants=ants).windows[:, :4] for title, ants in READINGS.items()}
        for title, ants in READINGS.items():
            setting = _setting(lab.tuned("acsc", name, ants))
            rows.append(
                (
                    name,
                    title,
                    setting,
                    *runs[title].mean(axis=0),
                    _marks(runs[title], [*ANT_PEERS[name].values()]),
                )
            )
        marks += rows[-2][-1]
        rows += _references(lab, name, *(each.mean(axis=0) for each in runs.values()))
        rows += [
            (name, f"{peer}, published", "", *scores, None, "") for peer, scores in ANT_PEERS[name].items()
        ]
    lab.findings.table("table_2", "Table II: static data", _HEADINGS, rows)
    lab.findings.claim(
        "Beats the best published ant method",
        "8 of 9 scores",
        f"{marks.count('+')} of 9",
        marks.count("+") >= 8,
    )


def _streams(lab: Lab) -> None:
    rows = list[Any]()
    times = list[Any]()
    means = list[Any]()
    for name in STREAMS:
        data = lab.data[name]
        peers = {peer: trial(peer, data, **lab.tuned(peer.lower(), name)) for peer in PEERS}
        runs = {
            title: [lab.acsc(name, ants=ants, random_state=seed) for seed in range(lab.n_runs)]
            for title, ants in READINGS.items()
        }
        scores = {title: np.array([each.scores for each in trials]) for title, trials in runs.items()}
        for title, ants in READINGS.items():
            marks = _marks(scores[title], [peer.scores for peer in peers.values()])
            rows.append(
                (name, title, _setting(lab.tuned("acsc", name, ants)), *scores[title].mean(axis=0), marks)
            )
        rows += _references(lab, name, *(each.mean(axis=0) for each in scores.values()))
        rows += [
            (name, peer, _setting(lab.tuned(peer.lower(), name)), *each.scores, "")
            for peer, each in peers.items()
        ]
        means.append([scores["ACSC"][:, :3].mean(), *(peer.performance for peer in peers.values())])
        times.append(
            [
                float(np.median([each.seconds for each in runs["ACSC"]])),
                *(peer.seconds for peer in peers.values()),
            ]
        )
        number = {"kddcup99": 1, "covertype": 2}.get(name)
        if number:
            windows = runs["ACSC"][0].windows
            series = dict(zip(SCORES[:3], windows.T, strict=False))
            lab.findings.lines(
                f"figure_{number}",
                f"Figure {number}: ACSC on {name}",
                "window",
                "score",
                range(len(windows)),
                series,
            )
    lab.findings.table("table_3", "Table III: streams", _HEADINGS, rows)
    lab.findings.table(
        "table_4",
        "Table IV: CPU seconds for the stream, and milliseconds for a window",
        ("data", *(f"{title} {unit}" for title in ("ACSC", *PEERS) for unit in ("s", "ms"))),
        (
            (name, *(value for each in seconds for value in (each, each * 1e6 / len(lab.data[name].rows))))
            for name, seconds in zip(STREAMS, times, strict=True)
        ),
    )
    ours, *others = np.mean(means, axis=0)
    measured = ", ".join(
        f"{peer} {mean:.3f}" for peer, mean in zip(("ACSC", *PEERS), (ours, *others), strict=True)
    )
    lab.findings.claim(
        "Best mean score over the streams", "0.84; the best peer 0.67", measured, ours > max(others)
    )
    n_fastest = sum(seconds[0] == min(seconds) for seconds in times)
    lab.findings.claim("Fastest of the four", "4 of 6 streams", f"{n_fastest} of 6", n_fastest >= 4)
