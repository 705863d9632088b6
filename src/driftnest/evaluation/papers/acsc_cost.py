"""Tables V to VII and figures 3, 4, 8 and 9 of the ACSC paper: what it costs."""

import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from driftnest import datasets
from driftnest.algorithms.acsc.estimator import ACSC
from driftnest.algorithms.denstream.estimator import DenStream
from driftnest.evaluation.papers.acsc_lab import SCORES, TOLERANCE, Data, Lab, trial

_WINDOW_SIZES = 1000, 2000, 5000
_FRACTIONS = 0.05, 0.1, 0.2, 0.4, 0.8, 1.0


def run(lab: Lab) -> None:
    for experiment in (_distances, _memory, _sample_size, _scaling):
        experiment(lab)


def _distances(lab: Lab) -> None:
    rows = lab.data["kddcup99"].rows[:100_000]
    models = {
        "ACSC": ACSC(**lab.tuned("acsc", "kddcup99")),
        "DenStream, the paper's settings": DenStream(0.02, mu=1, beta=0.2),
        "DenStream, tuned": DenStream(**lab.tuned("denstream", "kddcup99")),
    }
    windows = np.split(rows, len(rows) // 1000)
    counts = {
        name: np.diff([model.partial_fit(window).n_distances_ for window in windows], prepend=0)
        for name, model in models.items()
    }
    lab.findings.lines(
        "figure_3", "Figure 3: distances on kddcup99", "window", "distances", range(len(windows)), counts
    )
    ours, published, tuned = (each.sum() for each in counts.values())
    measured = f"{published / ours:.0f} times fewer; {tuned / ours:.1f} against a tuned DenStream"
    lab.findings.claim(
        "Fewer distances than DenStream", "about 10 times fewer", measured, published >= 5 * ours
    )


def _peak_megabytes(data: Data, epsilon: float, window_size: int) -> list[float]:
    model = ACSC(epsilon, window_size)
    peaks = []
    tracemalloc.start()
    for start in range(0, min(len(data.rows), 100_000), 10_000):
        tracemalloc.reset_peak()
        for row in range(start, start + 10_000, window_size):
            model.partial_fit(data.rows[row : row + window_size])
        peaks.append(tracemalloc.get_traced_memory()[1] / 1e6)
    tracemalloc.stop()
    return peaks


def _memory(lab: Lab) -> None:
    series = {}
    for name in ("kddcup99", "covertype"):
        for size in _WINDOW_SIZES:
            with ThreadPoolExecutor(1) as fresh:  # A new thread has no scratch arrays yet, so they count.
                peaks = fresh.submit(
                    _peak_megabytes, lab.data[name], lab.tuned("acsc", name)["epsilon"], size
                )
            series[f"{name}, window {size}"] = peaks.result()
    means = np.mean(list(series.values()), axis=1)
    rows = 10_000 * np.arange(1, len(peaks.result()) + 1)
    lab.findings.lines("figure_4", "Figure 4: memory", "row", "peak MB allocated", rows, series)
    holds = (np.diff(means.reshape(2, 3)) > 0).all() and means[3] > means[0]
    measured = f"{means[0]:.1f} and {means[3]:.1f} MB; {means[2]:.0f} and {means[5]:.0f} at 5,000 rows"
    lab.findings.claim(
        "Memory grows with window and features (kddcup99, covertype)", "21.5 and 37.6 MB", measured, holds
    )


def _sample_size(lab: Lab) -> None:
    def mean_of_runs(data: Data, fraction: float) -> list[float]:
        runs = [
            lab.acsc("kddcup99", data, sample_fraction=fraction, random_state=seed)
            for seed in range(lab.n_runs // 3)
        ]
        return [
            float(np.mean([each.performance for each in runs])),
            float(np.median([each.seconds for each in runs])),
        ]

    sets = [lab.data["kddcup99"]._replace(window_size=size) for size in _WINDOW_SIZES]
    rows = [
        [fraction, *(value for data in sets for value in mean_of_runs(data, fraction))]
        for fraction in _FRACTIONS
    ]
    headings = (
        "sample",
        *(f"{what}, window {size}" for size in _WINDOW_SIZES for what in ("score", "seconds")),
    )
    lab.findings.table("table_5", "Table V: the size of the sample, on kddcup99", headings, rows)
    gain = rows[-1][1] - rows[1][1]
    cost = rows[-1][2] / rows[1][2]
    lab.findings.claim("A whole sample gains little over a tenth", "+0.007", f"{gain:+.3f}", gain < TOLERANCE)
    lab.findings.claim("A whole sample takes over twice as long", "2.2 times", f"{cost:.1f} times", cost > 2)
    for number, numeral, name in ((6, "VI", "kddcup99"), (7, "VII", "covertype")):
        trials = {
            "DenStream": trial("denstream", lab.data[name], **lab.tuned("denstream", name)),
            "ACSC, whole sample": lab.acsc(name, sample_fraction=1.0),
            "ACSC": lab.acsc(name),
        }
        table = ((title, each.seconds, *each.scores) for title, each in trials.items())
        lab.findings.table(
            f"table_{number}",
            f"Table {numeral}: sampling, on {name}",
            ("algorithm", "seconds", *SCORES),
            table,
        )


def _scaling(lab: Lab) -> None:
    def seconds(n_clusters: int, n_features: int) -> float:
        rows, classes = datasets.gaussians(
            20_000 if lab.quick else 200_000, n_clusters=n_clusters, n_features=n_features
        ).arrays()
        # This radius spans one cluster and not two, whatever the number of features.
        return min(
            trial("acsc", Data(rows, classes, 10_000), epsilon=0.1 * n_features**0.5).seconds
            for _ in range(3)
        )

    features = [10, 20, 30, 40]
    clusters = [5, 10, 15, 20, 25, 30]
    by_features = {
        f"{count} clusters": [seconds(count, width) for width in features] for count in (5, 10, 20)
    }
    by_clusters = {
        f"{width} features": [seconds(count, width) for count in clusters] for width in (10, 20, 40)
    }
    lab.findings.lines(
        "figure_8", "Figure 8: time by features", "features", "CPU seconds", features, by_features
    )
    lab.findings.lines(
        "figure_9", "Figure 9: time by clusters", "clusters", "CPU seconds", clusters, by_clusters
    )
    wider, more = (
        float(np.mean([line[-1] / line[0] for line in series.values()]))
        for series in (by_features, by_clusters)
    )
    lab.findings.claim(
        "Time is at most linear in the features",
        "linear",
        f"{wider:.1f} times for 4 times as many",
        wider < 4.5,
    )
    lab.findings.claim(
        "Time grows little with the clusters", "marginally", f"{more:.1f} times for 6 times as many", more < 2
    )
