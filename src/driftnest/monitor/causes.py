"""From the evidence of a page to what it is about: which readings moved, why, and which cluster came."""

import math
from collections import Counter
from typing import NamedTuple

import numpy as np

from driftnest.kernels.arrays import Floats, Ints
from driftnest.monitor.alert import Basis, Cause
from driftnest.monitor.constants import (
    BLOCK_ROWS,
    GLANCE_ROWS,
    N_PEAKS,
    NEARLY,
    OUTLIER,
    VISIT_ROWS,
    WAIT_ROWS,
)
from driftnest.monitor.lines import (
    GAP,
    HOUR,
    LEVEL,
    N_ROW_LINES,
    PACE,
    PEERS,
    PRESENCE,
    RECENT,
    RELATION,
    SHARE,
    STATE,
    STEP,
)
from driftnest.monitor.state import (
    CHANGED_ROW,
    DISTANCE,
    EXPECTED,
    EXPECTED_SUM,
    IS_BACK,
    PEAK,
    PREVIOUS,
    SPAN,
    VALUE,
    VALUE_SUM,
)
from driftnest.monitor.view import KeyView

# A reading is explained by the first of these residuals that is nearly as far out as any.
# A `shift` that is back by the time of its page is a `spike`, and one that brings a cluster is a `state`.
OF_A_READING: dict[int, tuple[Cause, Basis]] = {
    LEVEL: ("shift", "usual"),
    PEERS: ("peers", "peers"),
    STATE: ("shift", "state"),
    RECENT: ("shift", "recent"),
    RELATION: ("relation", "others"),
    HOUR: ("schedule", "hour"),
    STEP: ("shift", "usual"),
}
OF_THE_ROW: dict[int, Cause] = {PACE: "rate", GAP: "missing", PRESENCE: "schedule"}
SHORT_SPAN = 1  # The longest of the spans that follow a spike.


class Finding(NamedTuple):
    """One reading that has moved, or one residual of the whole row."""

    line: int  # The finding ends when this line is back.
    reading: int  # -1 for the whole row.
    cause: Cause
    basis: Basis
    value: float
    expected: float
    share: float  # How many times its bar it was out.
    is_swing: bool = False  # Whether the values are changes from row to row.


def least_share(view: KeyView) -> float:
    """Return the share from which a line counts as moved."""
    return max(NEARLY * min(view.evidence[PEAK].max(), view.limit), view.limit / 2)


def readings_that_moved(view: KeyView) -> Ints:
    """Return the readings that moved, the furthest first."""
    if not view.n_readings:
        return np.zeros(0, np.int64)
    peaks = view.evidence[PEAK, N_ROW_LINES:].reshape(-1, view.n_readings).max(axis=0)
    moved = np.flatnonzero(peaks > least_share(view))
    return moved[np.argsort(-peaks[moved], kind="stable")]


def lines_of(view: KeyView, reading: int) -> dict[int, int]:
    """Return a reading's lines by kind."""
    indices = range(N_ROW_LINES + reading, len(view.lines), view.n_readings)
    return dict(zip(view.lines["kind"][indices].tolist(), indices, strict=True))


def explaining_kind(peaks: Floats, lines: dict[int, int], limit: float) -> int:
    least = min(NEARLY * max(peaks[line] for line in lines.values()), limit)
    return next(kind for kind in OF_A_READING if kind in lines and peaks[lines[kind]] >= least)


def findings_of_readings(view: KeyView) -> list[Finding]:
    findings = [_finding(view, reading) for reading in readings_that_moved(view).tolist()]
    least = min(view.limit, NEARLY * findings[0].share) if findings else 0.0
    findings = [each for each in findings if each.share >= least]
    # A reading that is out by itself also upsets what it predicts of the others.
    furthest = max((each.share for each in findings if each.cause != "relation"), default=0.0)
    return [each for each in findings if each.cause != "relation" or each.share > furthest]


def findings_of_the_row(view: KeyView) -> list[Finding]:
    evidence = view.evidence
    return [
        Finding(
            line, -1, cause, "usual", evidence[VALUE, line], evidence[EXPECTED, line], evidence[PEAK, line]
        )
        for line, cause in OF_THE_ROW.items()
        if evidence[PEAK, line] > least_share(view)
    ]


def visitor(view: KeyView) -> int | None:
    """Return the cluster that the page's rows have brought, if no incident holds it yet."""
    labels = view.latest.labels
    known = view.state.clusters.table["id"].tolist()
    free = sorted(set(labels).intersection(known).difference(view.visits["cluster"].tolist()))
    for cluster in free:
        if 0 < min(view.cluster(cluster)["pages_at"], len(labels)) <= labels.count(cluster):
            return cluster
    is_surge = view.evidence[PEAK, SHARE] > least_share(view)
    first_row = view.onset.row - (VISIT_ROWS - 1)  # A cluster's first rows may have had low scores.
    counts = Counter(labels if is_surge else view.latest.labels_since(first_row))

    def surprise(cluster: int) -> float:
        return counts[cluster] * math.log(counts[cluster] / counts.total() / view.usual_share(cluster))

    def has_come(cluster: int) -> bool:
        was_here = 2 * (labels.count(cluster) - counts[cluster]) > BLOCK_ROWS - counts.total()
        return not was_here and surprise(cluster) > counts[cluster] * math.log(N_PEAKS)

    # Noise may be a spike, or the start of a cluster.
    present = [each for each in free if counts[each] >= (VISIT_ROWS if each >= 0 else WAIT_ROWS / 2)]
    candidates = [each for each in present if has_come(each) or (is_surge and surprise(each) > 0)]
    return max(candidates, key=lambda cluster: (cluster >= 0, surprise(cluster)), default=None)


def absentee(view: KeyView, finding: Finding, present: int) -> int | None:
    """Return the cluster of a regular job, if the reading should be at that job's level and is not."""
    table, references = view.state.clusters
    is_known = (table["n_reference"] >= BLOCK_ROWS) & (table["id"] >= 0)
    if finding.cause != "schedule" or present < 0 or not is_known.any() or view.usual_share(present) < 0.5:
        return None
    distances = np.abs(references[is_known, finding.reading] - finding.expected)
    nearest = int(table["id"][is_known][distances.argmin()])
    is_its_level = distances.min() < (1 - NEARLY) * abs(finding.value - finding.expected)
    is_job = view.usual_share(nearest) < 0.25 and nearest not in view.latest.labels
    return nearest if is_its_level and is_job else None


def _finding(view: KeyView, reading: int) -> Finding:
    evidence = view.evidence
    peaks = evidence[PEAK]
    lines = lines_of(view, reading)
    share = float(max(peaks[line] for line in lines.values()))
    is_calmer = evidence[DISTANCE, lines[STEP]] < 0 and peaks[lines[STEP]] > view.limit / 2
    if is_calmer and view.now.row - view.past[CHANGED_ROW, reading] >= GLANCE_ROWS:
        _, usual = _values(view, lines[LEVEL])
        return Finding(lines[STEP], reading, "stuck", "stuck", view.past[PREVIOUS, reading], usual, share)
    kind = explaining_kind(peaks, lines, view.limit)
    line = lines[kind]
    cause, basis = OF_A_READING[kind]
    shown = kind
    if kind == LEVEL and peaks[lines[STATE]] >= NEARLY * peaks[line] and not view.case["has_faulty_state"]:
        shown = STATE  # It says best what the reading should have been.
    elif kind == STEP and evidence[SPAN, line] == 0:
        shown = RECENT  # One large step is a jump, and not more noise.
        basis = "recent"
    is_back = evidence[IS_BACK, lines[shown]]
    is_wear = kind == STATE and evidence[SPAN, line] > SHORT_SPAN
    if cause in ("shift", "peers") and shown != STEP and is_back and _is_sudden(view, line) and not is_wear:
        cause = "spike"
    value, expected = _values(view, lines[shown], is_brief=cause == "spike")
    return Finding(line, reading, cause, basis, value, expected, share, is_swing=shown == STEP)


def _is_sudden(view: KeyView, line: int) -> bool:
    """Tell whether single rows were far out. Where glitches are usual, only a long mean pages for them."""
    evidence = view.evidence[:, line]
    is_far = abs(evidence[VALUE] - evidence[EXPECTED]) > OUTLIER * view.deviation_of(line)
    is_of_a_level = view.lines["kind"][line] != STEP
    return bool(evidence[SPAN] <= SHORT_SPAN or (is_far and is_of_a_level))


def _values(view: KeyView, line: int, is_brief: bool = False) -> tuple[float, float]:
    """Return a line's mean value and what was expected of it, or its worst if most rows were not out."""
    evidence = view.evidence[:, line]
    value = evidence[VALUE_SUM] / view.case["n_rows"]
    expected = evidence[EXPECTED_SUM] / view.case["n_rows"]
    is_uneven = abs(value - expected) < NEARLY * abs(evidence[VALUE] - evidence[EXPECTED])
    if is_brief or (_is_sudden(view, line) and is_uneven):
        return float(evidence[VALUE]), float(evidence[EXPECTED])
    is_of_a_level = view.lines["kind"][line] in (LEVEL, STATE, RELATION, PEERS)
    if is_of_a_level and (value - expected) / (evidence[DISTANCE] or 1) < 1:
        value = expected + evidence[DISTANCE]  # A long mean has moved further than these few rows show.
    return float(value), float(expected)
