"""Levels against those at the same time of day, and of the week.

Time is cut into half hours. When one ends, its mean is compared with each earlier day's range over that half
hour and its neighbors, so a job may run a little early or late. The second nearest day counts: weekends find
their like, and one odd day excuses no other.
"""

from typing import NamedTuple

import numpy as np

from driftnest.kernels.arrays import Floats, Ints, Records, Singles, record_type
from driftnest.kernels.jit import inline, kernel, routine
from driftnest.storage.schema.alerts import CALENDAR
from driftnest.tracking.alerts.detectors import rarity
from driftnest.tracking.alerts.detectors.rarity import DAY, N_LINES, Rows, Rules

SLOT = 1800.0
DAY_SLOTS, WEEK_SLOTS = 48, 336
MOST_SLOTS = 5 * WEEK_SLOTS + 2
EMPTY = -3  # The label of a slot with no row.
ORIGIN, SUM, SCALE, FLOOR, USUAL, GAPS = 0, 1, 2, 3, 4, 6
FIRST_STATISTIC = 10
SIZE = FIRST_STATISTIC + 4 * N_LINES
PROGRESS = record_type("first slot n_rows n_daily n_weekly", "level")
_SMOOTHED_SLOTS, _SMOOTHER = 8.0, 1.8  # A mean of so many slots varies so many times less.
_RECORD_DAYS = 30.0  # The half-life of a record.
_TURN = 8  # Slots between renewals.


@CALENDAR.bind
class Calendar(NamedTuple):
    progress: Records
    lines: Floats
    means: Singles  # Of each slot, less the origin. It is a ring once it has all of its slots.
    labels: Ints  # Of each slot's last row.


def with_room(calendar: Calendar | None, first_row: Floats, clock: Floats) -> Calendar:
    """A calendar grows with its stream, so that a short one is small."""
    if not calendar:
        progress, lines = np.zeros(1, PROGRESS), np.zeros((SIZE, len(first_row)))
        progress["first"], lines[ORIGIN] = clock[0] // SLOT, first_row
        calendar = Calendar(progress, lines, np.zeros((0, len(first_row)), np.float32), np.zeros(0, np.int64))
    last = max(int(clock.max() // SLOT) - int(calendar.progress[0]["first"]), 0)
    if (n_more := min(1 << last.bit_length(), MOST_SLOTS) - len(calendar.labels)) <= 0:
        return calendar
    means = np.pad(calendar.means, ((0, n_more), (0, 0)))
    labels = np.append(calendar.labels, [EMPTY] * n_more)
    return calendar._replace(means=means, labels=labels)


@kernel
def scan(rows: Rows, calendar: Calendar, rules: Rules, spikes: Records, findings: Records) -> None:
    """A spike is left out of its slot, since it has been told."""
    state, lines, is_regular = calendar.progress[0], calendar.lines, False
    for row in range(len(findings)):
        slot = max(int(rows.clock[row] // SLOT) - state.first, state.slot)  # An hour may come twice.
        if slot > state.slot:
            _close(calendar, rows.steps, rules, findings[row])
            findings[row].cluster = _missing(calendar) if findings[row].rarity > 1 else -1
            for skipped in range(max(state.slot + 1, slot - MOST_SLOTS), slot):
                calendar.labels[skipped % MOST_SLOTS] = EMPTY
            state.slot, state.n_rows, state.level = slot, 0, findings[row].level
        is_counted = spikes[row].rarity <= 1 or not state.n_rows
        for feature in range(lines.shape[1] * is_counted):
            lines[SUM, feature] = (
                lines[SUM, feature] * (state.n_rows > 0) + rows.values[row, feature] - lines[ORIGIN, feature]
            )
        state.n_rows += is_counted
        if not row or rows.labels[row] != rows.labels[row - 1] or state.n_rows == 1:
            is_regular = _is_regular(calendar, rows.labels[row])
        calendar.labels[slot % MOST_SLOTS], finding = rows.labels[row], findings[row]
        finding.level, finding.is_regular = state.level, is_regular
        finding.start, finding.since = rows.first + row, rows.times[row]


@routine
def _is_regular(calendar: Calendar, cluster: int) -> bool:
    """Tell whether it came about now on two of the last three days or weeks, or on three of seven days."""
    slot, n_days, n_weeks = calendar.progress[0].slot, 0, 0
    for n_back in range(1, 8):
        n_days += _was_there(calendar, cluster, slot - n_back * DAY_SLOTS)
        n_weeks += n_back <= 3 and _was_there(calendar, cluster, slot - n_back * WEEK_SLOTS)
        if n_days >= (2 if n_back <= 3 else 3) or n_weeks >= 2:
            return True
    return False


@inline
def _was_there(calendar: Calendar, cluster: int, slot: int) -> bool:
    is_so = False
    for near in range(max(slot - 2, 0), slot + 3):
        is_so |= calendar.labels[near % MOST_SLOTS] == cluster
    return is_so


@inline
def _missing(calendar: Calendar) -> int:
    """Return the cluster of a brief job that has run at this time each day, but not now. Otherwise -1."""
    slot, n_days, n_slots = calendar.progress[0].slot, 0, 0
    if slot < 3 * DAY_SLOTS:
        return -1
    cluster = calendar.labels[(slot - DAY_SLOTS) % MOST_SLOTS]
    for n_back in range(1, 4):
        n_days += _was_there(calendar, cluster, slot - n_back * DAY_SLOTS)
    for n_back in range(DAY_SLOTS):
        n_slots += calendar.labels[(slot - DAY_SLOTS - n_back) % MOST_SLOTS] == cluster
    return cluster if cluster >= 0 and n_days == 3 and n_slots <= DAY_SLOTS // 5 else -1


@routine
def _close(calendar: Calendar, steps: Floats, rules: Rules, finding: Records) -> None:
    state, lines = calendar.progress[0], calendar.lines
    means = calendar.means[state.slot % MOST_SLOTS]
    for feature in range(len(means)):
        means[feature] = min(max(lines[SUM, feature] / state.n_rows, -1e30), 1e30)
    for is_weekly in range(2):
        period, n_periods = (WEEK_SLOTS, 5) if is_weekly else (DAY_SLOTS, 14)
        gaps, usual, n_found = lines[GAPS + 2 * is_weekly], lines[USUAL + is_weekly], 0
        n_judged = state.n_weekly if is_weekly else state.n_daily
        for feature in range(len(means)):
            n_found, gaps[feature], usual[feature], miss = _compare(calendar, feature, period, n_periods)
            if n_found >= 2 and not is_weekly:
                lines[SCALE, feature] += (miss - lines[SCALE, feature]) / min(n_judged + 1, 4 * WEEK_SLOTS)
            lines[FLOOR, feature] = rules.odd * lines[SCALE, feature] + steps[feature]
        if n_found < 2:
            continue
        state.n_weekly, state.n_daily = state.n_weekly + is_weekly, state.n_daily + 1 - is_weekly
        for span in range(2):
            start = FIRST_STATISTIC + (2 * is_weekly + span) * N_LINES
            smoothed = lines[GAPS + 2 * is_weekly + span]
            statistic = lines[start : start + N_LINES]
            if not n_judged:
                rarity.restart(statistic)
            for feature in range(len(means) * span):
                smoothed[feature] += (gaps[feature] - smoothed[feature]) / _SMOOTHED_SLOTS
                lines[FLOOR, feature] /= _SMOOTHER
            if rarity.judge(statistic, smoothed, 0.0, finding):
                origin = lines[ORIGIN, finding.feature]
                finding.value = origin + means[finding.feature]
                finding.usual = origin + usual[finding.feature]
            if n_judged % _TURN == _TURN - 1:
                fade = 0.5 ** (_TURN * SLOT / DAY / _RECORD_DAYS)
                rarity.renew(
                    statistic, lines[FLOOR], 0.0, rules.odd_margin, fade, n_judged < DAY_SLOTS, rules
                )


@inline
def _compare(
    calendar: Calendar, feature: int, period: int, n_periods: int
) -> tuple[int, float, float, float]:
    """Return the periods with rows then, the gap to the second nearest, their mean, and the last miss."""
    slot, n_found, total, miss = calendar.progress[0].slot, 0, 0.0, 0.0
    value, nearest, second = np.float64(calendar.means[slot % MOST_SLOTS, feature]), np.inf, np.inf
    for then in range(slot - period, max(slot - period * n_periods, 1) - 1, -period):
        low, high = np.inf, -np.inf
        for near in range(then - 1, then + 2):
            if calendar.labels[near % MOST_SLOTS] != EMPTY:
                mean = np.float64(calendar.means[near % MOST_SLOTS, feature])
                low, high = min(low, mean), max(high, mean)
        if low <= high:
            gap, middle = value - min(max(value, low), high), (low + high) / 2
            miss = miss if n_found else abs(value - middle)
            n_found, total = n_found + 1, total + middle
            if abs(gap) < abs(second):
                nearest, second = (gap, nearest) if abs(gap) < abs(nearest) else (nearest, gap)
    return n_found, second if n_found > 1 else 0.0, total / max(n_found, 1), miss
