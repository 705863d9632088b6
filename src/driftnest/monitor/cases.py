"""What is open for a key, from row to row: the page that waits, and what its incidents hold.

An incident *claims* the lines that moved, and holds the cluster that came as a *visit*. Those raise no
further page until they are back, or much worse. All other lines and clusters are as free to page as before.
"""

from driftnest.kernels.arrays import Floats, Records
from driftnest.kernels.jit import count, inline, routine
from driftnest.monitor.constants import BLOCK_ROWS, CALM_ROWS, ONSET_ROWS, SPANS, WORSE
from driftnest.monitor.lines import N_ROW_LINES, PEERS, RECENT, STATE, STEP
from driftnest.monitor.state import (
    DISTANCE,
    EXPECTED,
    EXPECTED_SUM,
    FIRST,
    IS_BACK,
    LAST_OUT,
    LAST_TIME,
    N_SPANS,
    NONE,
    PEAK,
    SIZE,
    SPAN,
    UNSURE,
    VALUE,
    VALUE_SUM,
    WORST,
    Cases,
    Work,
)


@inline
def close_if_idle(table: Records, key: Records) -> bool:
    """Tell whether a case has closed that began while its key was young."""
    if key.case == NONE:
        return False
    case = table[key.case]
    if not case.n_claims and not case.n_visits and case.due == NONE and key.row > case.rest + case.pause:
        case.is_used = False
        key.case = NONE
        return case.began_young > 0
    return False


@inline
def has_open_incident(cases: Cases, key: Records) -> bool:
    if cases.table[key.case].n_visits:
        return True
    n_owned = count(0)
    for claim in cases.claims[key.case]:
        n_owned += claim.is_held and claim.is_owned
    return n_owned > 0


@inline
def is_visiting(visits: Records, label: int) -> bool:
    n_visits = count(0)
    for visit in visits:
        n_visits += visit.cluster == label
    return n_visits > 0


@inline
def follow_visits(visits: Records, label: int, n_latest: int, usual: float, key: Records) -> bool:
    """A visit goes on while its cluster has twice its usual share. Tell whether one has ended."""
    has_ended = False
    for visit in visits:
        if visit.cluster == UNSURE:
            continue
        if visit.cluster == label and not visit.is_accepted and n_latest >= min(2 * usual, 0.5) * BLOCK_ROWS:
            visit.last_out = key.row
            visit.last_time = key.time
        has_ended |= key.row - visit.last_out >= CALM_ROWS
    return has_ended


@routine
def follow_claims(
    case: Records, claims: Records, lines: Records, key: Records, means: Floats, centers: Floats, work: Work
) -> bool:
    """Take the lines that incidents account for out of the news. Tell whether an owned one is back."""
    has_ended = False
    for line in range(len(claims)):
        claim = claims[line]
        is_out = work.tops[line] > case.back
        if not claim.is_held:
            if is_out and _joins(claims, lines, line, key, means, centers, work):
                case.n_claims += 1
                work.news[line] = 0.0
            continue
        size = _size(lines, line, means, centers)
        if not is_out or size <= WORSE * claim.size:
            work.news[line] = 0.0
        is_ramp = claim.span > 0 and _is_a_level(lines[line].kind) and key.row < claim.start + ONSET_ROWS
        if is_ramp and size > claim.size:  # It is still on its way up.
            claim.size = min(size, claim.size * (1 + 1 / ONSET_ROWS))
        if is_out and shortest_span(work.shares, line, case.back) <= claim.span:
            claim.last_out = key.row
            claim.last_time = key.time
        elif claim.state != NONE and claim.state != key.state:
            # Only rows in its state can show that wear is gone, and they need a whole span to do so.
            claim.last_time += (key.time - claim.last_time) / max(key.row - claim.last_out, 1)
            claim.last_out = min(claim.last_out + 1, key.row)
        elif key.row - claim.last_out >= (CALM_ROWS if claim.state == NONE else SPANS[-1]):
            claim.is_held = False
            case.n_claims -= 1
            has_ended |= claim.is_owned > 0
            work.news[line] = 0.0
            # Longer means would show the incident for hundreds of rows more, as would a line with no bar yet.
            first_stale = claim.span + 1 if work.tops[line] else count(0)
            for span in range(first_stale, N_SPANS):
                means[span, line] = centers[span, line]
    return has_ended


@routine
def _joins(
    claims: Records, lines: Records, line: int, key: Records, means: Floats, centers: Floats, work: Work
) -> bool:
    """Claim a line if a claim on the same reading explains it, and tell whether one does."""
    reading = lines[line].reading
    if reading < 0:
        return False
    n_readings = len(work.centered)
    size = _size(lines, line, means, centers)
    is_jump = lines[line].kind == RECENT or (lines[line].kind == STEP and means[0, line] > centers[0, line])
    for other in range(N_ROW_LINES + reading, len(lines), n_readings):
        known = claims[other]
        if not known.is_held:
            continue
        kind = lines[other].kind
        is_young = key.row - known.start < ONSET_ROWS
        is_wear = _is_a_level(kind) and _is_a_level(lines[line].kind)
        is_onset = (is_young or is_wear) and size <= WORSE * known.size
        is_stuck = (
            kind == STEP and means[0, other] == 0 and means[N_SPANS - 1, other] < centers[N_SPANS - 1, other]
        )
        is_back = _is_a_level(kind) and abs(means[0, other] - centers[0, other]) < known.size / WORSE
        if is_onset or is_stuck or (is_jump and is_back):
            claim = claims[line]
            claim.is_held = True
            claim.is_owned = False
            claim.span = N_SPANS - 1
            claim.state = NONE
            claim.start = known.start
            claim.last_out = key.row
            claim.last_time = key.time
            claim.size = max(size, known.size)
            return True
    return False


@routine
def gather(
    values: Floats,
    label: int,
    cases: Cases,
    key: Records,
    lines: Records,
    means: Floats,
    centers: Floats,
    work: Work,
) -> bool:
    """Add a row to the evidence of the page that waits. Tell whether what began it is still out."""
    case = cases.table[key.case]
    evidence = cases.evidence[key.case]
    score = work.row[0].news
    if not case.n_rows:
        _keep_example(values, cases.examples[key.case, FIRST])
    if score > case.score or not case.n_rows:
        case.score = max(score, case.score)
        case.worst_row = key.row
        case.worst_label = label
        _keep_example(values, cases.examples[key.case, WORST])
    case.n_rows += 1
    for line in range(len(lines)):
        value = values[lines[line].reading] if line >= N_ROW_LINES else means[0, line]
        expected = work.expected[line] + centers[0, line]
        if lines[line].kind == STEP:
            value = means[0, line] ** 2
            expected = expected**2
        elif lines[line].kind == PEERS:  # It is about the row before.
            value = work.expected[line] + work.residuals[line]
        entry = evidence[:, line]
        entry[VALUE_SUM] += value
        entry[EXPECTED_SUM] += expected
        if abs(value - expected) >= abs(entry[VALUE] - entry[EXPECTED]):
            entry[VALUE] = value
            entry[EXPECTED] = expected
        # The recent mean and the state follow a step, so compare with what was expected before it.
        follows_steps = lines[line].kind == RECENT or lines[line].kind == STATE
        distance = value - (entry[EXPECTED] if follows_steps else expected)
        entry[IS_BACK] = abs(distance) < abs(entry[VALUE] - entry[EXPECTED]) / 2
        if work.news[line] > entry[PEAK]:
            span = shortest_span(work.shares, line, work.news[line] * (1 - 1e-9))
            entry[PEAK] = work.news[line]
            entry[DISTANCE] = means[span, line] - centers[span, line]
        if work.news[line] > case.back:
            entry[SIZE] = max(entry[SIZE], _size(lines, line, means, centers))
            least = min(2 * case.back, work.news[line] * (1 - 1e-9))
            entry[SPAN] = min(entry[SPAN], shortest_span(work.shares, line, least))
            if shortest_span(work.shares, line, case.back) <= entry[SPAN]:
                entry[LAST_OUT] = key.row
                entry[LAST_TIME] = key.time
    if case.line >= N_ROW_LINES and case.span == 0:
        return not evidence[IS_BACK, case.line]
    return shortest_span(work.shares, case.line, case.back) <= case.span


@inline
def _is_a_level(kind: int) -> bool:
    return kind != RECENT and kind != STEP


@inline
def shortest_span(shares: Floats, line: int, least: float) -> int:
    span = count(0)
    while span < N_SPANS and shares[span, line] <= least:
        span += 1
    return span


@inline
def _size(lines: Records, line: int, means: Floats, centers: Floats) -> float:
    """Return how far out a line is, in its reading's units."""
    size = 0.0
    for span in range(N_SPANS):
        size = max(size, abs(means[span, line] - centers[span, line]))
    return size * size if lines[line].kind == STEP else size


@inline
def _keep_example(values: Floats, example: Floats) -> None:
    for reading in range(len(values)):
        example[reading] = values[reading]
