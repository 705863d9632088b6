"""A backtest in words, for the terminal and for the report."""

import math
from typing import NamedTuple

from driftnest.pipeline.backtest.axis import Axis, counted
from driftnest.pipeline.backtest.coverage import OUTSIDE, UNKNOWN_KEY, Coverage
from driftnest.pipeline.backtest.findings import CAUGHT, Record
from driftnest.pipeline.backtest.tally import Tally


class Verdict(NamedTuple):
    status: str
    subject: str
    outcome: str


class Account(NamedTuple):
    extent: str
    headings: list[str]
    cells: list[list[str]]  # For each sensitivity.
    verdicts: list[Verdict]  # For each incident, at the chosen sensitivity.
    flag: str
    rule: str


def account_of(table: list[Record], tallies: list[Tally], chosen: int, rule: str) -> Account:
    coverage = tallies[chosen].coverage
    rows = [_cells(row, coverage.axis) for row in table]
    verdicts = [_verdict(table, tallies[chosen], chosen, index) for index in range(len(coverage.incidents))]
    flag = f"--sensitivity {table[chosen]['sensitivity']:g}"
    return Account(
        _extent(coverage), list(rows[0]), [list(row.values()) for row in rows], verdicts, flag, rule
    )


def _extent(coverage: Coverage) -> str:
    axis = coverage.axis
    rows = counted(coverage.n_rows, "row")
    if not axis.column:
        return f"{rows}, with no times."
    zone = f" ({axis.zone or 'UTC'})" if axis.second else ""
    return f"{rows}, from {axis.say(coverage.first)} to {axis.say(coverage.last)}{zone}."


def _cells(row: Record, axis: Axis) -> dict[str, str]:
    cells = {"sensitivity": f"{row['sensitivity']:g}", "pages": f"{row['pages']:,}"}
    if row["pages_per_week"] is None:
        cells["in 10,000 rows"] = f"{row['pages_per_10000_rows']:,.1f}"
    else:
        cells["a week"] = f"{row['pages_per_week']:,.1f}"
    if row["incidents"] is not None:
        cells["caught"] = f"{row['caught']:,} of {row['incidents']:,}"
        cells["false pages"] = f"{row['false']:,}"
        cells["median delay"] = "-" if row["median_delay"] is None else axis.say_length(row["median_delay"])
    return cells


def _verdict(table: list[Record], tally: Tally, chosen: int, index: int) -> Verdict:
    incident = table[chosen]["details"][index]
    axis = tally.coverage.axis
    subject = incident["start"]
    if incident["end"]:
        subject += f" to {incident['end']}"
    if incident["key"]:
        subject += f" at {incident['key']}"
    if incident["note"]:
        subject += f" ({incident['note'][:200]})"
    if incident["status"] == OUTSIDE:
        return Verdict("not counted", subject, "It lies outside the input.")
    if incident["status"] == UNKNOWN_KEY:
        return Verdict("not counted", subject, f"The input has no key {incident['key']!r}.")
    if incident["status"] == CAUGHT:
        when = f"after {axis.say_length(incident['delay'])}" if incident["delay"] else "by its start"
        return Verdict(CAUGHT, subject, f"Paged {when}: {incident['page']['summary']}")
    peak = incident["peak_score"]
    sentences = [_nearness(peak)]
    if index in tally.earlier_pages and (peak is None or peak > 1):
        raised = axis.say(tally.earlier_pages[index].raised)
        sentences.append(f"The page of {raised} was still open. To count early pages, give --tolerance.")
    catchers = [f"{row['sensitivity']:g}" for row in table if row["details"][index]["status"] == CAUGHT]
    if catchers:
        sentences.append(f"It is caught at sensitivity {', '.join(catchers)}.")
    return Verdict(incident["status"], subject, " ".join(sentences))


def _nearness(peak: float | None) -> str:
    if peak is None:
        return "No row in it has an alert score."
    if peak > 1:
        return f"The alert score reached {peak:,.2f}, but no new page went out."
    return f"The alert score reached {math.floor(100 * peak) / 100:.2f}, and a page opens above 1."
