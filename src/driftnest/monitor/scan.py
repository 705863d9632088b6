"""Take rows through every stage of the monitor, in one compiled loop.

The words used here:

line     One residual of one reading, such as its distance from its recent mean.
share    A line's moving mean, divided by its bar. (A cluster's *usual share* is its part of the rows.)
profile  The bars and all else that is usual, for one key or for a fleet's young keys.
case     What is open for one key: the page that waits, and the claims and visits of its incidents.
claim    A line that an incident accounts for. A *visit* is the same for a cluster.
news     The shares, and their score, without the claimed lines. Only news can begin a page.
"""

from typing import NamedTuple

from driftnest.kernels.arrays import Floats, Ints, Records
from driftnest.kernels.jit import count, inline, kernel, routine
from driftnest.monitor import bars, calendar, cases, clusters, learning, relations, residuals, score, silence
from driftnest.monitor.constants import (
    BLOCK_ROWS,
    DRIFT_SPAN,
    FIRST_ROWS,
    LIMIT,
    N_PEAKS,
    NEARLY,
    RARE_SHARE,
    REFERENCE_ROWS,
    VISIT_ROWS,
    WORSE,
    YOUNG_ROWS,
)
from driftnest.monitor.lines import LEVEL, PACE, STATE, first_line
from driftnest.monitor.state import CENTER, CONTINUED, NONE, OFFSET, POOLED, PREVIOUS, RESOLUTION, State, Work

# What a row needs from Python. Several may come together.
BEGINS = 1
IS_DUE = 2
ENDS = 4
IS_MISSING = 8
IS_FOUND = 16
IS_AWAITED = 32
FINDS_SILENCE = 64


class Rows(NamedTuple):
    values: Floats
    labels: Ints
    states: Ints  # The labels, but with joined clusters apart, since their levels differ.
    seed_rows: Ints  # For a row that completes a new cluster, a bit for each of its earlier rows.
    keys: Ints
    numbers: Ints  # Within each row's key.
    times: Floats
    clock: Floats  # The local time in seconds. It is empty unless the times are dates.
    peer_residuals: Floats  # It has no rows if no row has peers.
    unloaded: Floats  # The values less a fleet's shared load. States have their references in these.
    scores: Floats  # An output. A page opens above 1.


class Settings(NamedTuple):
    limit: float  # On the score.
    is_timed: bool
    is_fleet: bool
    minds_absence: bool


class Label(NamedTuple):
    """What is known of a row's cluster."""

    slot: int  # In the table of clusters, or NONE.
    n_latest: int  # Among its key's latest labels.
    usual_share: float
    is_held: bool  # By an incident of its key.


@kernel
def scan(
    rows: Rows, start: int, state: State, lines: Records, settings: Settings, work: Work
) -> tuple[int, int]:
    """Go on from a row, up to the first that needs Python. Return the next row, and what that one needs."""
    for row in range(start, len(rows.labels)):
        key = state.keys.table[rows.keys[row]]
        key.row = rows.numbers[row]
        if rows.labels[row] == CONTINUED:
            rows.scores[row] = 0.0
            key.time = rows.times[row]  # The input is not silent while a record goes on.
            state.totals[0].time = key.time
            continue
        if cases.close_if_idle(state.cases.table, key) and settings.is_fleet and key.profile != NONE:
            first_level = first_line(LEVEL, len(state.resolutions))
            bars.restart_longest(
                state.keys.means[rows.keys[row]], state.profiles.bars[key.profile], first_level
            )
        label = _read_label(rows, row, state, key, settings)
        knows_hour = _write_residuals(rows, row, state, key, label, settings, work)
        raw, plain = _score(rows, row, state, key, settings, work)
        needs = count(IS_AWAITED if key.is_awaited else 0)
        if key.case != NONE:
            needs |= _follow_incidents(rows, row, state, key, label, lines, work)
            n_varying = state.profiles.table[work.row[0].profile].n_varying
            raw, plain = score.raw_scores(work.news, len(state.resolutions), n_varying)
            if not cases.has_open_incident(state.cases, key):
                rows.scores[row] = raw / work.row[0].limit  # Long means may still show one that is over.
        work.row[0].news = raw / work.row[0].limit
        needs |= _decide(rows, row, state, key, label, lines, work)
        needs |= _learn_label(state, key, label, settings, work)
        _learn_row(rows, row, state, key, label, lines, settings, plain, knows_hour, work)
        if settings.is_fleet and settings.is_timed and silence.finds_any(state, key, settings.limit):
            needs |= FINDS_SILENCE
        if needs:
            return row + 1, needs
    return len(rows.labels), count(0)


@kernel
def gather_first(rows: Rows, row: int, state: State, lines: Records, work: Work) -> None:
    """Add the row that began a page to its evidence, once it has a case."""
    _gather(rows, row, state, lines, work)


@inline
def _read_label(rows: Rows, row: int, state: State, key: Records, settings: Settings) -> Label:
    label = rows.labels[row]
    moments = state.keys.moments[rows.keys[row], key.n_rows % BLOCK_ROWS]
    moments[0] = key.row
    moments[1] = rows.times[row]
    latest = state.keys.labels[rows.keys[row]]
    slot = clusters.slot_of(state.clusters.table, label)
    seed_rows = rows.seed_rows[row]
    if settings.is_fleet and label >= 0 and not state.clusters.table[slot].n_reference:
        seed_rows = clusters.latest_noise(latest, key.n_rows)
    n_latest = clusters.count_latest(latest, key.n_rows, label, seed_rows)
    if slot == NONE:
        return Label(slot, n_latest, 1.0, False)
    usual_share = clusters.usual_share(state.clusters.table[slot], n_latest, state.totals[0])
    is_held = key.case != NONE and cases.is_visiting(state.cases.visits[key.case], label)
    return Label(slot, n_latest, usual_share, is_held)


@inline
def _write_residuals(
    rows: Rows, row: int, state: State, key: Records, label: Label, settings: Settings, work: Work
) -> bool:
    """Write the row's residuals, and tell whether this time of day has a usual level."""
    values = rows.values[row, : len(state.resolutions)]
    gap = residuals.gap_before(rows.times[row], key, state.totals[0])
    if key.is_silent:  # That has been told already.
        gap = key.usual_gap
    key.time = rows.times[row]
    key_profile = count(POOLED) if key.profile == NONE else key.profile
    # A young key borrows its bars from the others, if there are others.
    began_young = key.case != NONE and state.cases.table[key.case].began_young > 0
    is_young = key.n_rows < (2 * YOUNG_ROWS if began_young else YOUNG_ROWS)
    borrows = (
        settings.is_fleet
        and is_young
        and state.profiles.table[POOLED].n_rows > 2 * min(key.n_rows, YOUNG_ROWS)
    )
    work.row[0].profile = POOLED if borrows else key_profile

    past = state.keys.readings[rows.keys[row]]
    if len(rows.peer_residuals):
        first = len(work.residuals) - len(values) * (2 if settings.is_timed else 1)
        centers = state.profiles.bars[work.row[0].profile, CENTER, 0]
        residuals.of_peers(past[PREVIOUS], rows.peer_residuals[row], first, centers, work)
    residuals.of_readings(values, key, past, state.resolutions, work)
    may_surge = (
        label.slot != NONE and not label.is_held and state.clusters.table[label.slot].n_surges < N_PEAKS
    )
    clusters.of_share(label.n_latest, label.usual_share if may_surge else 1.0, work)
    _write_state_residuals(rows, row, state, key, label, settings, work)
    if state.profiles.coefficients.shape[1]:
        relations.predict(values, state.profiles, key_profile, work)
        if key.case != NONE:
            relations.leave_out_claimed(
                values, state.profiles, key_profile, state.cases.claims[key.case], settings.is_fleet, work
            )
    if settings.is_timed and key.n_rows:
        is_surging = key.case != NONE and state.cases.claims[key.case, PACE].is_held > 0
        residuals.of_pace(gap, key, is_surging, work)
    else:
        residuals.of_even_pace(work)
    return len(rows.clock) > 0 and calendar.compare(
        values, rows.clock[row], state.profiles, key_profile, work
    )


@inline
def _write_state_residuals(
    rows: Rows, row: int, state: State, key: Records, label: Label, settings: Settings, work: Work
) -> None:
    """A row whose cluster has no reference is judged by the nearest one."""
    slot = label.slot
    if rows.states[row] != rows.labels[row]:
        slot = clusters.slot_of(state.clusters.table, rows.states[row])
    values = rows.values[row, : len(state.resolutions)]
    offsets = state.keys.readings[rows.keys[row], OFFSET]  # They stay 0 for one stream.
    profile_bars = state.profiles.bars[work.row[0].profile]
    corrected = work.corrected
    for reading in range(len(values)):
        corrected[reading] = rows.unloaded[row, reading] - offsets[reading]
    # The offsets of many keys cancel in a usual cluster, but an unusual one may have the rows of only one.
    is_unusual = key.n_rows >= FIRST_ROWS and (label.is_held or label.usual_share < RARE_SHARE)
    taught = corrected if is_unusual else rows.unloaded[row, : len(values)]
    # Offsets are from the references, so a fleet's must hold still once its keys have theirs.
    most_rows = REFERENCE_ROWS if not settings.is_fleet or key.n_rows < FIRST_ROWS else 4 * BLOCK_ROWS
    judge = clusters.learn_reference(taught, state.clusters, slot, most_rows)
    if settings.is_fleet and work.row[0].profile == POOLED and key.n_rows >= FIRST_ROWS:
        # Worn machines form a cluster too. So take the state that fits the key, given how far it has drifted.
        drifts = state.keys.means[rows.keys[row], DRIFT_SPAN, first_line(STATE, len(values)) :]
        for reading in range(len(values)):
            work.centered[reading] = corrected[reading] - drifts[reading]
        judge = clusters.nearest_state(work.centered, state.clusters, profile_bars)
    elif judge == NONE:
        judge = clusters.nearest_state(corrected, state.clusters, profile_bars)
    clusters.of_state(values, state.clusters, judge, key, profile_bars, work)
    if settings.is_fleet and key.n_rows < FIRST_ROWS:
        residuals.learn_offsets(key, offsets, work)


@inline
def _score(
    rows: Rows, row: int, state: State, key: Records, settings: Settings, work: Work
) -> tuple[float, float]:
    """Write the row's shares and its score, and return its `raw_scores`."""
    means = state.keys.means[rows.keys[row]]
    profile = state.profiles.table[work.row[0].profile]
    bars.judge(means, state.profiles.bars[work.row[0].profile], key.n_rows, work)
    if settings.is_fleet and work.row[0].profile == POOLED:
        n_readings = len(state.resolutions)
        bars.add_up(DRIFT_SPAN, first_line(STATE, n_readings), first_line(LEVEL, n_readings), work)
        if key.profile != NONE:  # What is usual for the key itself is no news, however calm the others are.
            bars.hold_to(means, state.profiles.bars[key.profile], first_line(LEVEL, n_readings), work)
    for line in range(len(work.tops)):
        work.news[line] = work.tops[line]
    raw, plain = score.raw_scores(work.tops, len(state.resolutions), profile.n_varying)
    work.row[0].limit = settings.limit * score.scale_of(profile)
    rows.scores[row] = raw / work.row[0].limit
    return raw, plain


@routine
def _follow_incidents(
    rows: Rows, row: int, state: State, key: Records, label: Label, lines: Records, work: Work
) -> int:
    case = state.cases.table[key.case]
    case.back = work.row[0].limit / 2
    has_ended = cases.follow_visits(
        state.cases.visits[key.case], rows.labels[row], label.n_latest, label.usual_share, key
    )
    if case.n_claims:
        means = state.keys.means[rows.keys[row]]
        centers = state.profiles.bars[work.row[0].profile, CENTER]
        has_ended |= cases.follow_claims(case, state.cases.claims[key.case], lines, key, means, centers, work)
    return ENDS if has_ended else 0


@inline
def _decide(
    rows: Rows, row: int, state: State, key: Records, label: Label, lines: Records, work: Work
) -> int:
    """Tell whether a page begins, and whether one is due."""
    news = work.row[0].news
    is_visit = False  # To a cluster that pages by itself.
    is_unusual = False
    is_known = False  # An unusual cluster has just come.
    if label.slot != NONE and not label.is_held:
        cluster = state.clusters.table[label.slot]
        n_needed = min(cluster.pages_at, key.n_rows + 1)  # A new key has had few rows.
        is_visit = n_needed > 0 and label.n_latest >= n_needed
        is_unusual = cluster.id >= 0 and (label.usual_share < RARE_SHARE or cluster.was_in_incident > 0)
        is_known = is_unusual and VISIT_ROWS <= label.n_latest < BLOCK_ROWS

    if key.case != NONE and state.cases.table[key.case].due != NONE:
        case = state.cases.table[key.case]
        is_out = _gather(rows, row, state, lines, work)
        is_arriving = is_unusual and label.n_latest < VISIT_ROWS
        is_ripe = is_known or not (is_out or is_arriving) or key.row >= case.due
        may_page = key.row >= case.rest or case.score > WORSE * case.last_score
        return IS_DUE if is_visit or (is_ripe and may_page) else 0

    if news <= NEARLY and not is_visit:
        key.onset = NONE
        return 0
    if key.onset == NONE:
        key.onset = key.row
        key.onset_time = key.time
    if is_visit or (news > 1 and key.n_rows < VISIT_ROWS and key.case == NONE):  # A new key may send no more.
        return BEGINS | IS_DUE
    return BEGINS if news > 1 else 0


@routine
def _gather(rows: Rows, row: int, state: State, lines: Records, work: Work) -> bool:
    key = state.keys.table[rows.keys[row]]
    centers = state.profiles.bars[work.row[0].profile, CENTER]
    if clusters.is_faulty(state.clusters.table, key.state, state.totals[0]):
        state.cases.table[key.case].has_faulty_state = True
    return cases.gather(
        rows.values[row],
        rows.labels[row],
        state.cases,
        key,
        lines,
        state.keys.means[rows.keys[row]],
        centers,
        work,
    )


@inline
def _learn_label(state: State, key: Records, label: Label, settings: Settings, work: Work) -> int:
    """Learn the row's label, and tell whether a cluster has gone missing or has been found again."""
    if label.slot == NONE:
        return 0
    table = state.clusters.table
    totals = state.totals[0]
    is_waiting = key.case != NONE and state.cases.table[key.case].due != NONE
    n_keys = state.profiles.table[POOLED].n_keys if settings.is_fleet else count(1)
    clusters.learn_share(table, label.slot, totals, label.is_held or is_waiting, n_keys)
    table[label.slot].n_surges += label.n_latest == BLOCK_ROWS // 2
    is_counted = not label.is_held and not _is_disturbed(state, key)
    if is_counted or table[label.slot].is_missing:
        clusters.learn_gap(table[label.slot], totals, key)
    if table[label.slot].is_missing:
        work.row[0].missing = label.slot
        return IS_FOUND
    if not is_counted or not settings.minds_absence or totals.n_rows % BLOCK_ROWS:
        return 0
    work.row[0].missing = clusters.overdue(table, totals, settings.limit / LIMIT)
    return 0 if work.row[0].missing == NONE else IS_MISSING


@inline
def _learn_row(
    rows: Rows,
    row: int,
    state: State,
    key: Records,
    label: Label,
    lines: Records,
    settings: Settings,
    plain: float,
    knows_hour: bool,
    work: Work,
) -> None:
    """Teach the key's profile, and the pooled one while the key is young and has no reading out."""
    key_profile = count(POOLED) if key.profile == NONE else key.profile
    key_resolutions = state.keys.readings[rows.keys[row], RESOLUTION]
    if state.profiles.coefficients.shape[1] and not _is_disturbed(state, key):
        resolutions = state.resolutions if key.profile == NONE else key_resolutions
        relations.learn(state.profiles, key_profile, resolutions, work)
    key.n_rows += 1
    is_suspect = work.row[0].news > 1
    is_faulty = False
    if key.case != NONE:
        is_suspect |= state.cases.table[key.case].due != NONE
        is_faulty = state.cases.table[key.case].n_claims > 0
    enters_usual_state = (
        rows.labels[row] >= 0 and label.usual_share > RARE_SHARE and 2 * label.n_latest < BLOCK_ROWS
    )
    is_faulty |= is_suspect and not enters_usual_state
    teaches_pool = settings.is_fleet and not is_faulty and (key.profile == NONE or key.n_rows <= YOUNG_ROWS)
    for number in key.profile, count(POOLED if teaches_pool else NONE):
        if number == NONE:
            continue
        profile = state.profiles.table[number]
        means = state.keys.means[rows.keys[row]]
        first_state = first_line(STATE, len(state.resolutions))
        first_level = first_line(LEVEL, len(state.resolutions))
        # The pool learns states from early rows alone, or wear that all keys have would become usual.
        is_early = FIRST_ROWS < key.n_rows <= 3 * FIRST_ROWS
        if number == key.profile or is_early or key.n_rows > YOUNG_ROWS:
            bars.accumulate(means, state.profiles.bars[number], count(0), len(lines))
            profile.n_early += 1
        else:
            bars.accumulate(means, state.profiles.bars[number], count(0), first_state)
            bars.accumulate(means, state.profiles.bars[number], first_level, len(lines))
        profile.n_rows += 1
        profile.n_in_block += 1
        profile.n_keys += key.n_rows == 1
        if number == work.row[0].profile:
            profile.score_peak = max(profile.score_peak, plain)
        if profile.n_in_block >= learning.block_rows(profile):
            resolutions = key_resolutions if number == key.profile else state.resolutions
            is_spare = number != work.row[0].profile
            learning.renew(state, number, key, lines, resolutions, len(rows.clock) > 0, knows_hour, is_spare)


@inline
def _is_disturbed(state: State, key: Records) -> bool:
    """Tell whether a key has readings that went out lately. After longer, that may be its new normal."""
    if key.case == NONE:
        return False
    case = state.cases.table[key.case]
    return case.n_claims > 0 and key.row < case.raised + 2 * YOUNG_ROWS
