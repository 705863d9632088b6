"""What a tally comes to, as plain data."""

import math
import statistics
from typing import Any

from driftnest.pipeline.backtest.axis import Axis
from driftnest.pipeline.backtest.tally import Page, Tally

CAUGHT = "caught"
MISSED = "missed"
_WEEK = 7 * 86_400
Record = dict[str, Any]


def table_row(tally: Tally) -> Record:
    """What needs incidents, or dates, is None without them."""
    coverage = tally.coverage
    axis = coverage.axis
    weeks = axis.length(coverage.last - coverage.first) / _WEEK if axis.second else 0
    details = [_incident(tally, index) for index in range(len(coverage.incidents))]
    delays = [each["delay"] for each in details if each["status"] == CAUGHT]
    n_judged = sum(each["status"] in (CAUGHT, MISSED) for each in details)
    return {
        "sensitivity": tally.sensitivity,
        "pages": tally.n_pages,
        "pages_per_week": tally.n_pages / weeks if weeks > 0 else None,
        "pages_per_10000_rows": 10_000 * tally.n_pages / coverage.n_rows,
        "incidents": n_judged if details else None,
        "caught": len(delays) if details else None,
        "false": tally.n_false if details else None,
        "median_delay": statistics.median(delays) if delays else None,
        "recommended": False,
        "details": details,
    }


def page_record(page: Page, axis: Axis) -> Record:
    return {
        "id": page.id,
        "kind": page.kind,
        "cause": page.cause,
        "keys": [key for key in page.keys if key is not None],
        "time": axis.value(page.began),
        "raised_time": axis.value(page.raised),
        "severity": page.severity,
        "summary": page.summary,
    }


def _incident(tally: Tally, index: int) -> Record:
    coverage = tally.coverage
    typed = coverage.incidents[index]
    problem = coverage.problem(index)
    page = None if problem else tally.first_pages.get(index)
    peak = float(tally.peaks[index])
    delay = coverage.axis.length(max(page.raised - float(coverage.starts[index]), 0.0)) if page else None
    return {
        "start": typed.start,
        "end": typed.end or None,
        "key": typed.key or None,
        "note": typed.note or None,
        "status": problem or (CAUGHT if page else MISSED),
        "delay": delay,
        "peak_score": None if problem or math.isnan(peak) else round(peak, 6),
        "page": page_record(page, coverage.axis) if page else None,
    }
