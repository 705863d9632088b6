"""Charts for comparisons. They need the `plot` extra."""

import itertools
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd
import scikit_posthocs
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from driftnest.evaluation.statistics import Ranking
from driftnest.plot.style import COLORS

_STYLES = list(itertools.product(["-", "--", ":"], COLORS))


def save_lines(
    path: Path, title: str, x_name: str, y_name: str, x: Any, series: Mapping[str, ArrayLike]
) -> None:
    figure = Figure((8, 4.5), layout="constrained")
    ax = figure.add_subplot(xlabel=x_name, ylabel=y_name)
    for (name, y), (dashes, color) in zip(series.items(), itertools.cycle(_STYLES), strict=False):
        ax.plot(
            x,
            y,
            dashes,
            color=color,
            label=name,
            linewidth=1.3,
            marker="o" if len(x) < 20 else "",
            markersize=4,
        )
    ax.set_title(title, loc="left", parse_math=False)
    ax.grid(alpha=0.3)
    figure.legend(loc="outside lower center", ncols=min(len(series), 3), frameon=False)
    figure.savefig(path, dpi=110)


def save_ranking(path: Path, title: str, ranking: Ranking) -> None:
    """Draw a critical-difference diagram. A bar joins candidates that the test cannot tell apart."""
    figure = Figure((8, 1.8 + 0.16 * len(ranking.ranks)), layout="constrained")
    ax = figure.add_subplot()
    names = list(ranking.ranks)
    scikit_posthocs.critical_difference_diagram(
        ranking.ranks, pd.DataFrame(ranking.pair_p_values, names, names), ax=ax
    )
    figure.suptitle(
        f"{title}\nMean rank over {ranking.n_blocks} blocks; 1 is best. Bars join ranks within the "
        f"critical difference, {ranking.critical_difference:.2f}.",
        fontsize=10,
    )
    figure.savefig(path, dpi=110, bbox_inches="tight")
