"""The page of a backtest. It has no scripts, and users' text reaches it only through Jinja's escaping."""

import math
from pathlib import Path
from typing import Any

import numpy as np

from driftnest.atomic import atomic_write
from driftnest.pipeline.backtest.envelope import Envelope
from driftnest.pipeline.backtest.tally import ALL_KEYS, Tally
from driftnest.pipeline.backtest.wording import Account
from driftnest.report.page import template
from driftnest.table.columns import folded

# Scores are drawn on a logarithmic scale, and places are in percent of a chart.
_LOWEST = 0.1
_TOP_RANGE = 3.0, 100.0
_LEVELS = 0.1, 0.3, 1, 3, 10, 30, 100
_N_TICKS = 5
_LEAST_WIDTH = 0.3


def write_backtest(path: Path, title: str, account: Account, tallies: list[Tally], chosen: int) -> None:
    tally = tallies[chosen]
    coverage = tally.coverage
    names = {key: each.key for key, each in zip(coverage.keys, coverage.incidents, strict=True)}
    page = template("backtest.html").render(
        title=title,
        account=account,
        chosen=chosen,
        tally=tally,
        say=coverage.axis.say,
        ticks=[coverage.axis.say(each) for each in _ticks(tally)],
        charts=[_chart(each, ALL_KEYS) for each in tallies],
        key_charts={names[key]: _chart(tally, key) for key in sorted(tally.envelopes) if key != ALL_KEYS},
    )
    with atomic_write(path) as file:
        file.write(page.encode(errors="replace"))


def _ticks(tally: Tally) -> list[float]:
    coverage = tally.coverage
    step = coverage.axis.step
    offsets = np.linspace(0, coverage.last - coverage.first, _N_TICKS)
    return list(coverage.first + np.round(offsets / step) * step)


def _chart(tally: Tally, key: str) -> dict[str, Any]:
    coverage = tally.coverage
    envelope = tally.envelopes.get(key, Envelope())
    top = float(np.clip(1.2 * envelope.peaks.max(initial=0), *_TOP_RANGE))

    def x(position: float) -> float:
        share = (position - coverage.first) / (coverage.last - coverage.first or 1)
        return round(100 * min(max(float(share), 0), 1), 2)

    def y(score: float) -> float:
        return round(100 * math.log(top / min(max(score, _LOWEST), top)) / math.log(top / _LOWEST), 1)

    width = max(envelope.width, coverage.axis.step)
    outline: list[str] = []
    reached = -math.inf
    for start, peak in zip(envelope.starts.tolist(), envelope.peaks.tolist(), strict=True):
        if start > reached + width:  # No rows came in between.
            outline.append(f"V100M{x(start)} 100" if outline else f"M{x(start)} 100")
        reached = start + width
        outline.append(f"V{y(peak)}H{x(reached)}")
    bands = [
        {"index": index, "x": x(start), "width": max(round(x(end) - x(start), 2), _LEAST_WIDTH)}
        for index, (start, end) in enumerate(zip(coverage.starts, coverage.ends, strict=True))
        if not coverage.problem(index) and (key == ALL_KEYS or coverage.keys[index] in (ALL_KEYS, key))
    ]
    return {
        "sensitivity": tally.sensitivity,
        "outline": "".join(outline) + "V100" if outline else "",
        "levels": {level: y(level) for level in _LEVELS if level <= top},
        "bands": [band | {"is_caught": band["index"] in tally.first_pages} for band in bands],
        "pages": [
            (x(page.raised), page)
            for page in tally.pages
            if key == ALL_KEYS or key in (folded(each or "") for each in page.keys)
        ],
    }
