"""A folder of results: each table as CSV, each chart as PNG and CSV, and all of them in one Markdown page."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import pyarrow as pa

from driftnest.evaluation.statistics import Ranking
from driftnest.io.outputs.sink import Rows
from driftnest.io.sinks import open_sink


class Findings:
    def __init__(self, folder: Path, show: Callable[[str], None]) -> None:
        self.folder = folder
        self.show = show
        self.claims: list[tuple[str, str, str, str]] = []
        self._page: list[str] = []
        self._can_draw = bool(find_spec("matplotlib") and find_spec("scikit_posthocs"))
        folder.mkdir(parents=True, exist_ok=True)
        if not self._can_draw:
            self.note("Charts are written only as CSV. To draw them, install the plot extra.")

    def note(self, text: str) -> None:
        self.show(text + "\n")
        self._add(text)

    def table(self, name: str, title: str, headings: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
        cells = [list(row) for row in rows]
        self.csv(name, dict(zip(headings, zip(*cells, strict=True), strict=True)))
        shown = [list(headings), *([_shown(cell) for cell in row] for row in cells)]
        widths = [max(map(len, column)) for column in zip(*shown, strict=True)]
        shown.insert(1, ["-" * width for width in widths])
        lines = ("| " + " | ".join(map(str.ljust, row, widths)) + " |" for row in shown)
        self.note("\n".join([f"## {title}", "", *lines]))

    def csv(self, name: str, columns: Mapping[str, Any]) -> None:
        with open_sink(str(self.folder / f"{name}.csv")) as sink:
            sink.write(Rows(pa.table({heading: list(cells) for heading, cells in columns.items()})))

    def lines(
        self, name: str, title: str, x_name: str, y_name: str, x: Any, series: Mapping[str, Any]
    ) -> None:
        self.csv(name, {x_name: x, **series})
        if self._can_draw:
            from driftnest.evaluation.figures import save_lines

            save_lines(self.folder / f"{name}.png", title, x_name, y_name, list(x), series)
            self._add(f"![{title}]({name}.png)")

    def ranking(self, name: str, title: str, ranking: Ranking) -> None:
        self.note(
            f"{title}. Friedman's p is {ranking.p_value:.2g} over {ranking.n_blocks} blocks. "
            f"By Nemenyi's test, mean ranks differ if they are {ranking.critical_difference:.2f} apart."
        )
        if self._can_draw:
            from driftnest.evaluation.figures import save_ranking

            save_ranking(self.folder / f"{name}.png", title, ranking)
            self._add(f"![{title}]({name}.png)")

    def claim(self, claim: str, paper: str, ours: str, holds: Any) -> None:
        self.claims.append((claim, paper, ours, "reproduced" if holds else "not reproduced"))

    def _add(self, text: str) -> None:
        self._page.append(text)
        (self.folder / "results.md").write_text("\n\n".join(self._page) + "\n", encoding="utf-8")


def _shown(cell: Any) -> str:
    if isinstance(cell, float):
        return (
            f"{cell:,.0f}" if abs(cell) >= 1000 else f"{cell:.2g}" if 0 < abs(cell) < 0.002 else f"{cell:.3f}"
        )
    return "" if cell is None else str(cell)
