"""A state's level against its healthy reference, which its first rows set and which never follows drift."""

import numpy as np

from driftnest.kernels.arrays import Floats, Records
from driftnest.kernels.jit import inline, kernel
from driftnest.tracking.alerts.detectors.rarity import NEVER, Rows, Rules

REFERENCE, VARIANCE, LEVEL, SPREAD, TIMES, SINCE, START, COUNT, WANDER = range(9)
SIZE = 9
_WANDER = 2.0  # A level that wanders says less of where it belongs, so its variance counts extra.
_LEVEL_ROWS, _REFERENCE_ROWS = 60.0, 2000.0
_TURN = 4  # A level moves slowly, so it is judged once in so many rows.
_HOME, _LEARNED = 0.5, 0.7  # As shares of the first bar: where it is back, and where it teaches no more.


@kernel
def scan(rows: Rows, memory: Floats, rules: Rules, are_keys: bool, findings: Records) -> None:
    """Each alert doubles its feature's bar, so wear is told again as it grows. Each key stands alone."""
    scope = memory[: len(memory) * (not are_keys)]
    is_away = _is_away(scope)
    for row in range(len(findings)):
        lines, values, finding = memory[rows.states[row]], rows.values[row], findings[row]
        if are_keys:
            scope = memory[rows.states[row] : rows.states[row] + 1]
            is_away = _is_away(scope)
        finding.level = 2.0 * is_away
        if rows.is_mixed and rows.labels[row] < 0:
            continue
        if not rows.ages[row] or not lines[COUNT, 0]:
            for feature in range(len(values)):
                lines[REFERENCE, feature], lines[SPREAD, feature] = values[feature], NEVER
                lines[VARIANCE, feature] = lines[LEVEL, feature] = lines[WANDER, feature] = 0.0
                lines[COUNT, feature], lines[TIMES, feature] = 0.0, 1.0
                lines[SINCE, feature], lines[START, feature] = rows.times[row], rows.first + row
            is_away = _is_away(scope)
        references, levels, spreads, times = lines[REFERENCE], lines[LEVEL], lines[SPREAD], lines[TIMES]
        for feature in range(len(values)):  # Clipped, so that only most of the latest rows can move it.
            gap = values[feature] - references[feature]
            limit = 1.5 * rules.shift * spreads[feature] * times[feature]
            gap = limit if gap > limit else -limit if gap < -limit else gap
            levels[feature] += (gap - levels[feature]) / _LEVEL_ROWS
        if lines[COUNT, 0] < _REFERENCE_ROWS:
            _learn(lines, values, rows, rules)
        for feature in range(len(values) * (rows.ages[row] % _TURN == 0)):
            size = abs(levels[feature]) / spreads[feature] / rules.shift
            if size < _HOME / 2:
                lines[SINCE, feature], lines[START, feature] = rows.times[row], rows.first + row
            if size > times[feature]:
                if size / times[feature] > finding.rarity:
                    finding.rarity, finding.feature, finding.size = size / times[feature], feature, size
                    finding.usual, finding.value = references[feature], references[feature] + levels[feature]
                    finding.since, finding.start = lines[SINCE, feature], int(lines[START, feature])
                times[feature], is_away = 2 * times[feature], True
            elif size < _HOME and times[feature] > 1:
                times[feature] = 1.0
                is_away = _is_away(scope)
        finding.level = 2.0 * is_away


@inline
def _learn(lines: Floats, values: Floats, rows: Rows, rules: Rules) -> None:
    n_rows = lines[COUNT, 0] = lines[COUNT, 0] + 1
    for feature in range(len(values)):
        gap, limit = values[feature] - lines[REFERENCE, feature], 1.5 * rules.shift * lines[SPREAD, feature]
        if abs(lines[LEVEL, feature]) < _LEARNED * rules.shift * lines[SPREAD, feature]:
            gap = min(max(gap, -limit), limit)
            lines[REFERENCE, feature] += gap / n_rows
            lines[VARIANCE, feature] += (gap * gap - lines[VARIANCE, feature]) / n_rows
            lines[WANDER, feature] += (lines[LEVEL, feature] ** 2 - lines[WANDER, feature]) / n_rows
        if n_rows >= 2 * rules.youth and n_rows % 16 == 0:
            floor = rows.steps[feature] / 2  # So that a flip of the last digit is no shift.
            lines[SPREAD, feature] = np.sqrt(
                lines[VARIANCE, feature] + _WANDER * lines[WANDER, feature] + floor * floor
            )


@inline
def _is_away(memory: Floats) -> bool:
    """Wear is not over because the machine rests."""
    for lines in memory:
        for times in lines[TIMES]:
            if times > 1 and lines[COUNT, 0]:
                return True
    return False
