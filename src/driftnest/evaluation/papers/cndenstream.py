"""The experiments of the CNDenStream paper: CMM, time and memory beside three peers, and the choice of k."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from driftnest import datasets
from driftnest.api.algorithms import estimator_class
from driftnest.evaluation.comparison import BASELINE, OneCluster
from driftnest.evaluation.findings import Findings
from driftnest.evaluation.protocols import evaluate
from driftnest.evaluation.statistics import Ranking, rank_test
from driftnest.kernels.arrays import Floats, Ints

_FADING = {"epsilon": 0.02, "mu": 1, "beta": 0.2, "half_life": 400}
_OFFLINE = {"offline": "dbscan", "dbscan_epsilon": 0.04}
PAPER_SETTINGS: dict[str, dict[str, Any]] = {
    "CNDenStream": _FADING | {"mutual_neighbors": None, "max_link_length": None},
    "DenStream": _FADING | {"offline_multiplier": 2},
    "CluStream": _OFFLINE | {"max_micro_clusters": 1000, "horizon": 1000},
    "ClusTree": _OFFLINE | {"max_height": 8, "half_life": 1000 / np.log2(20)},
}
_COLUMNS = "CMM", "ARI", "clusters", "CPU s", "RAM-hours"
Block = tuple[str, Floats, Ints]


def run(findings: Findings, data_dir: Path | None, quick: bool) -> None:
    n_each, n_rows = (2, 4000) if quick else (8, 50_000)
    blocks = list(_blocks(data_dir, n_each, n_rows))
    findings.note(
        f"The blocks are {n_each} seeds of each RBF stream, and {n_each} separate stretches of each real "
        f"one, all of {n_rows:,} rows. One window in five is scored. No algorithm is tuned: all run at the "
        "paper's settings, and then all at driftnest's defaults."
    )
    published = _compare(findings, blocks, "paper", "the paper's settings", PAPER_SETTINGS)
    ranking = _ranking(published, "CMM")
    findings.ranking("figure_4a", "Figure 4a: ranks by CMM at the paper's settings", ranking)
    findings.claim("Has the best CMM, significantly", "yes", _listed(ranking), _leads(ranking))
    defaults = _compare(
        findings, blocks, "defaults", "driftnest's defaults", {name: {} for name in PAPER_SETTINGS}
    )
    findings.claim(
        "The same, with all at their defaults",
        "not tested",
        _listed(_ranking(defaults, "CMM")),
        _leads(_ranking(defaults, "CMM")),
    )
    for column in ("CPU s", "RAM-hours"):
        costs = _ranking(published, column, sign=-1)
        findings.claim(
            f"The four do not differ in {column}",
            "no difference",
            f"p = {costs.p_value:.1g}; {_listed(costs)}",
            costs.p_value >= 0.05,
        )
    _neighbors(findings, blocks)


def _blocks(data_dir: Path | None, n_each: int, n_rows: int) -> Iterator[Block]:
    for n_features in (2, 5, 10):
        for seed in range(n_each):
            yield (
                f"RBF {n_features}-D",
                *datasets.random_rbf(n_rows, n_features=n_features, seed=seed).arrays(),
            )
    for name in ("covertype", "kddcup99"):
        rows, classes = datasets.load(name, data_dir=data_dir)
        for start in np.linspace(0, len(rows) - n_rows, n_each).astype(int):
            yield name, rows[start : start + n_rows], classes[start : start + n_rows]


def _measure(name: str, settings: dict[str, Any], blocks: list[Block]) -> Floats:
    """Return a row of the columns for each block."""
    make = OneCluster if name == BASELINE else lambda: estimator_class(name)(**settings)
    make().partial_fit(blocks[0][1][:2000])  # Loading compiled code is not timed.
    results = (
        evaluate(make(), *block[1:], measures=("cmm", "ari", "clusters"), score_every=5) for block in blocks
    )
    return np.array([[*each.means.values(), each.cpu_seconds, each.ram_hours] for each in results])


def _compare(
    findings: Findings, blocks: list[Block], file: str, title: str, settings: dict[str, dict[str, Any]]
) -> dict[str, Floats]:
    results = {name: _measure(name, settings.get(name, {}), blocks) for name in (*settings, BASELINE)}
    streams = np.array([block[0] for block in blocks])
    rows = (
        (stream, name, *values[streams == stream].mean(axis=0))
        for stream in dict.fromkeys(streams.tolist())
        for name, values in results.items()
    )
    findings.table(f"table_{file}", f"Means at {title}", ("data", "algorithm", *_COLUMNS), rows)
    return {name: results[name] for name in settings}


def _ranking(results: dict[str, Floats], column: str, sign: int = 1) -> Ranking:
    return rank_test({name: sign * values[:, _COLUMNS.index(column)] for name, values in results.items()})


def _listed(ranking: Ranking) -> str:
    ranks = ", ".join(
        f"{name} {rank:.2f}" for name, rank in sorted(ranking.ranks.items(), key=lambda item: item[1])
    )
    return f"ranks {ranks} (critical difference {ranking.critical_difference:.2f})"


def _leads(ranking: Ranking) -> bool:
    ours, *others = ranking.ranks.values()
    return min(others) - ours > ranking.critical_difference


def _neighbors(findings: Findings, blocks: list[Block]) -> None:
    settings = PAPER_SETTINGS["CNDenStream"]
    results = {f"k={k}": _measure("CNDenStream", settings | {"n_neighbors": k}, blocks) for k in range(1, 11)}
    ranking = _ranking(results, "CMM")
    rows = ((name, *values.mean(axis=0), ranking.ranks[name]) for name, values in results.items())
    findings.table("table_k", "Links for each node, at the paper's settings", ("k", *_COLUMNS, "rank"), rows)
    findings.ranking("figure_4b", "Figure 4b: ranks by CMM for each k", ranking)
    one, *others = ranking.ranks.values()
    measured = f"k=1 ranks {one:.2f}, and the rest {min(others):.2f} to {max(others):.2f}"
    findings.claim(
        "Every k from 2 to 10 beats k=1", "yes", measured, one - max(others) > ranking.critical_difference
    )
    best = min(ranking.ranks, key=ranking.ranks.__getitem__)
    by_ari = max(results, key=lambda name: results[name][:, 1].mean())
    findings.claim("k=4 ranks best", "k=4", f"{best} by CMM; {by_ari} by ARI", best == "k=4")
