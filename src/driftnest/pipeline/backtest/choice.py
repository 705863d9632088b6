"""Pick the sensitivity to use, and say by what rule."""

import math
from collections.abc import Callable

from driftnest.pipeline.backtest.findings import Record

_MOST_PAGES = 2  # In a week, or in 10,000 rows, which is a week of one row a minute.


def choose(table: list[Record]) -> tuple[Record, str]:
    if any(row["caught"] for row in table):
        rule = "It has the best F1 score, which counts a missed incident and a false page alike."
        return _best(table, _f1), rule
    is_dated = table[0]["pages_per_week"] is not None
    rate = "pages_per_week" if is_dated else "pages_per_10000_rows"
    budget = f"{_MOST_PAGES} pages " + ("a week" if is_dated else "in 10,000 rows")
    lead = "No sensitivity caught an incident. " if table[0]["incidents"] else ""
    if not any(row["pages"] for row in table):
        return _best(table, lambda row: 0), f"{lead}Nothing paged, so the default stays."
    # A low sensitivity that never pages would meet any budget, and may well miss everything.
    rows = [row for row in table if row["pages"] or row["sensitivity"] >= 1]
    within = [row for row in rows if row[rate] <= _MOST_PAGES]
    if within:
        return _best(within, lambda row: row["pages"]), f"{lead}It pages most of those within {budget}."
    return _best(
        rows, lambda row: -row["pages"]
    ), f"{lead}It pages least of those that page, but over {budget}."


def _f1(row: Record) -> float:
    return float(2 * row["caught"] / (row["caught"] + row["incidents"] + row["false"]))


def _best(rows: list[Record], merit: Callable[[Record], float]) -> Record:
    """Of equals, take the one nearest to the default, and then the lower."""
    return max(rows, key=lambda row: (merit(row), -abs(math.log2(row["sensitivity"])), -row["sensitivity"]))
