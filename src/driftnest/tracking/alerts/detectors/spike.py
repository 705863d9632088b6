"""Rows that lie far outside their state: singly, or as a mean of the last few."""

from driftnest.kernels.arrays import Floats, Records
from driftnest.kernels.jit import inline, kernel
from driftnest.tracking.alerts.detectors import rarity
from driftnest.tracking.alerts.detectors.rarity import DAY, LEAST, N_LINES, NEVER, Rows, Rules

# The lines of a state. Three statistics follow them.
MEAN, RENEWED, RESIDUALS, FIRST_STATISTIC = 0, 1, 2, 5
SIZE = FIRST_STATISTIC + 3 * N_LINES
_QUICK_ROWS, _SLOW_ROWS, _MEAN_ROWS = 3.0, 16.0, 1000.0  # The memories of the three means.
_STRAY_AGE = 1  # Neither a first row nor the end of a turn.
_ECHO = 0.1  # A mean is only the echo of a past spike once the row itself is below this share of it.
FOUNDING_ROWS = 1000  # Until then, a row may be of a source that has no cluster yet.
_PLAIN = 2.0  # A level that keeps an incident going, but is not glaring.
_TURN = 16  # Rows between renewals.


@kernel
def scan(rows: Rows, memory: Floats, rules: Rules, findings: Records) -> None:
    for row in range(len(findings)):
        lines = memory[rows.states[row]]
        values = rows.values[row]
        age = rows.ages[row]
        finding = findings[row]
        finding.start, finding.since, finding.cluster = rows.first + row, rows.times[row], -1
        if rows.is_mixed and rows.labels[row] < 0:
            finding.cluster = _nearest(values, memory)
            if finding.cluster < 0:
                continue
            lines, age = memory[finding.cluster], _STRAY_AGE
        if not age:
            for feature in range(len(values)):
                lines[MEAN, feature], lines[RENEWED, feature] = values[feature], rows.times[row]
                lines[RESIDUALS + 1, feature] = lines[RESIDUALS + 2, feature] = 0.0
        means, limits = lines[MEAN], lines[FIRST_STATISTIC + LEAST]
        single, quick, slow = lines[RESIDUALS], lines[RESIDUALS + 1], lines[RESIDUALS + 2]
        for feature in range(len(values)):
            single[feature] = values[feature] - means[feature]
            quick[feature] += (single[feature] - quick[feature]) / _QUICK_ROWS
            slow[feature] += (single[feature] - slow[feature]) / _SLOW_ROWS
        share = (finding.cluster < 0) / min(age + 1, _MEAN_ROWS)
        for span in range(3):
            statistic = lines[FIRST_STATISTIC + span * N_LINES : FIRST_STATISTIC + (span + 1) * N_LINES]
            if not age:
                rarity.restart(statistic)
            if rarity.judge(statistic, lines[RESIDUALS + span], share, finding):
                finding.usual, finding.value = means[finding.feature], values[finding.feature]
                finding.rarity *= single[finding.feature] / lines[RESIDUALS + span, finding.feature] > _ECHO
            if not span:  # A spike is over as soon as single rows are back.
                level = finding.level
            if age % _TURN == _TURN - 1:
                if not span:
                    n_days = (rows.times[row] - lines[RENEWED, 0]) / DAY * (len(rows.clock) > 0)
                    fade = 0.5 ** (_TURN / rules.record_rows + n_days / rules.record_days)
                    lines[RENEWED, 0] = rows.times[row]
                rarity.renew(
                    statistic,
                    rows.steps,
                    rules.least * (1 + (rules.youth / age) ** 2),
                    rules.margin,
                    fade,
                    age < rules.youth,
                    rules,
                )
        finding.level = level
        if rows.is_mixed and finding.rarity > 0:  # A row that any source may have sent is no spike.
            finding.rarity *= finding.start >= FOUNDING_ROWS and not _is_near_any(values, memory, limits)
        elif level > _PLAIN and _is_near_any(values, memory, limits):
            finding.level = _PLAIN  # It may be another state's first row, whose label lags, so it can wait.
        least = lines[FIRST_STATISTIC + 2 * N_LINES + LEAST]
        for feature in range(len(values) * (finding.rarity > 0)):  # A small step, or the foot of a ramp.
            finding.is_lasting |= (
                abs(slow[feature]) > least[feature] / 2 and 0.2 < quick[feature] / slow[feature] < 2
            )
        for feature in range(len(values)):
            gap, limit = single[feature], limits[feature]
            means[feature] += share * (limit if gap > limit else -limit if gap < -limit else gap)


@inline
def _nearest(values: Floats, memory: Floats) -> int:
    """Among mixed sources, a row with no label is judged by the state that it lies nearest to."""
    nearest, least = -1, NEVER
    for state in range(len(memory)):
        limits, distance = memory[state, FIRST_STATISTIC + LEAST], 0.0
        for feature in range(len(values)):
            distance = max(distance, abs(values[feature] - memory[state, MEAN, feature]) / limits[feature])
        if 0 < limits[0] < NEVER and distance < least:
            nearest, least = state, distance
    return nearest


@inline
def _is_near_any(values: Floats, memory: Floats, lent: Floats) -> bool:
    """A state that is too young to have limits is lent some."""
    for lines in memory:
        own, n_out = lines[FIRST_STATISTIC + LEAST], 0
        for feature in range(len(values)):
            limit = own[feature] if 0 < own[0] < NEVER else lent[feature]
            n_out += abs(values[feature] - lines[MEAN, feature]) > limit
        if not n_out:
            return True
    return False
