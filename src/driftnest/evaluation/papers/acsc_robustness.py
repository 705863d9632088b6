"""Tables XIII to XV and figures 10 to 12 of the ACSC paper: noise, epsilon and the window's size."""

import numpy as np

from driftnest import datasets
from driftnest.evaluation.papers.acsc_lab import READINGS, SCORES, TOLERANCE, Data, Lab, trial

_NOISE = 0.0, 0.03, 0.05, 0.08
_WINDOW_SIZES = 500, 1000, 1500, 2000, 3000, 5000


def run(lab: Lab) -> None:
    _noise(lab)
    _sensitivity(lab)


def _with_noise(data: Data, share: float, seed: int) -> Data:
    random = np.random.default_rng(seed)
    is_noise = random.random(len(data.rows)) < share
    rows = data.rows.copy()
    rows[is_noise] = random.random(rows[is_noise].shape)
    return Data(rows, np.where(is_noise, -1, data.classes), data.window_size)


def _noise(lab: Lab) -> None:
    gaussians = Data(*datasets.gaussians(10_000 if lab.quick else 100_000).arrays(), 1000)
    cases = (  # The last entry is the paper's loss of score at 8% noise.
        (13, "XIII", "B1C5D20", gaussians, 0.05 * 20, 0.017),
        (14, "XIV", "wine", lab.data["wine"], lab.tuned("acsc", "wine")["epsilon"], 0.030),
        (
            15,
            "XV",
            "kddcup99",
            lab.data["kddcup99"].first(100_000),
            lab.tuned("acsc", "kddcup99")["epsilon"],
            0.020,
        ),
    )
    for number, numeral, name, data, epsilon, paper_loss in cases:
        # Wine's windows are its runs.
        seeds = range(1 if name == "wine" else lab.n_runs)
        means = {}
        for title, ants in READINGS.items():
            for share in _NOISE:
                runs = (
                    trial(
                        "acsc", _with_noise(data, share, seed), epsilon=epsilon, ants=ants, random_state=seed
                    )
                    for seed in seeds
                )
                means[title, share] = np.mean([each.windows.mean(axis=0) for each in runs], axis=0)
        rows = ((title, f"{share:.0%}", *values) for (title, share), values in means.items())
        lab.findings.table(
            f"table_{number}",
            f"Table {numeral}: {name} with noise",
            ("algorithm", "noise", *SCORES, "nests"),
            rows,
        )
        loss = (means["ACSC", 0.0] - means["ACSC", 0.08])[:3].mean()
        lab.findings.claim(
            f"8% noise costs little on {name}",
            f"{paper_loss:.3f}",
            f"{loss:.3f}",
            loss <= paper_loss + TOLERANCE,
        )


def _sensitivity(lab: Lab) -> None:
    by_size = {}
    ranges = []
    for number, name in ((10, "kddcup99"), (11, "4ce1cf")):
        radii = lab.tuned("acsc", name)["epsilon"] * np.geomspace(0.1, 2, 12)
        scores = np.array([lab.acsc(name, epsilon=radius).scores for radius in radii])
        series = dict(zip(SCORES, scores.T, strict=True))
        lab.findings.lines(
            f"figure_{number}", f"Figure {number}: epsilon on {name}", "epsilon", "score", radii, series
        )
        ranges.append(np.ptp(scores[:, :3].mean(axis=1)))
        by_size[name] = [
            lab.acsc(name, lab.data[name]._replace(window_size=size)).performance for size in _WINDOW_SIZES
        ]
    lab.findings.lines(
        "figure_12", "Figure 12: the window's size", "rows in a window", "score", _WINDOW_SIZES, by_size
    )
    lab.findings.claim(
        "Epsilon matters (kddcup99, 4ce1cf)",
        "very sensitive",
        "scores span {:.2f} and {:.2f}".format(*ranges),
        min(ranges) > 0.1,
    )
    spans = np.ptp(list(by_size.values()), axis=1)
    lab.findings.claim(
        "The window's size matters little (the same)",
        "minimal effect",
        "scores span {:.3f} and {:.3f}".format(*spans),
        spans.max() < 0.05,
    )
