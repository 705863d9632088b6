"""A reading that used to vary in its state, and now repeats one value."""

from driftnest.kernels.arrays import Floats, Records
from driftnest.kernels.jit import kernel
from driftnest.tracking.alerts.detectors.rarity import Rows, Rules

LAST, RUN, RECORD, CHANGES, SINCE, START = range(6)
SIZE = 6
_TIMES_THE_RECORD = 4.0


@kernel
def scan(rows: Rows, memory: Floats, rules: Rules, findings: Records) -> None:
    """A run must last as long as many changes take, so what is constant or coarse by nature never sticks."""
    for row in range(len(findings)):
        lines = memory[rows.states[row]]
        values = rows.values[row]
        age = rows.ages[row]
        finding = findings[row]
        if rows.is_mixed and rows.labels[row] < 0:
            continue
        last, runs, records, changes = lines[LAST], lines[RUN], lines[RECORD], lines[CHANGES]
        for feature in range(len(values) * (age == 0)):
            last[feature], runs[feature], records[feature], changes[feature] = values[feature], 0.0, 0.0, 0.0
        n_long, since, starts = 0, lines[SINCE], lines[START]
        for feature in range(len(values)):
            is_same, run = values[feature] == last[feature], runs[feature] + 1
            records[feature] = run if (not is_same) & (run > records[feature]) else records[feature]
            runs[feature], last[feature] = run * is_same, values[feature]
            changes[feature] += not is_same
            since[feature] = since[feature] if is_same else rows.times[row]
            starts[feature] = starts[feature] if is_same else rows.first + row
            n_long += (
                is_same & (run > _TIMES_THE_RECORD * records[feature]) & (changes[feature] > rules.youth)
            )
        for feature in range(len(values) if n_long else 0):
            usual_run = (age - runs[feature]) / max(changes[feature], 1)
            bar = max(rules.stuck * usual_run, _TIMES_THE_RECORD * records[feature])
            if changes[feature] > rules.youth and runs[feature] > bar and runs[feature] / bar > finding.level:
                finding.rarity = finding.level = finding.size = runs[feature] / bar
                finding.feature, finding.value, finding.usual = feature, values[feature], values[feature]
                finding.since, finding.start = lines[SINCE, feature], int(lines[START, feature])
        for feature in range(len(values) * (age % 1024 == 0)):
            records[feature] *= 0.5 ** (1024 / rules.record_rows)
