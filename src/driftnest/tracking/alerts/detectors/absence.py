"""A cluster that has come steadily among the others, such as a heartbeat, and has stopped."""

from driftnest.kernels.arrays import Floats, Records
from driftnest.kernels.jit import kernel
from driftnest.tracking.alerts.detectors.rarity import Rows, Rules
from driftnest.tracking.alerts.episodes import CONTINUED

CLUSTER, FIRST, LAST, COUNT, LONGEST, IS_MISSING, TIME, ROW = range(8)
SIZE = 8
_FEWEST, _STEADY, _TIMES_THE_LONGEST, _TURN = 30, 10.0, 4.0, 8
_AMONG_OTHERS, _SHORTEST_LIFE = 1.5, 1500.0  # The least mean gap, and the least rows over which it has come.


@kernel
def scan(rows: Rows, memory: Floats, rules: Rules, findings: Records) -> None:
    """Gaps are counted in records, so a pause of the whole stream is none."""
    n_missing = 0.0
    for lines in memory:
        n_missing += lines[IS_MISSING, 0]
    for row in range(len(findings)):
        own, now, finding = memory[rows.states[row], :, 0], rows.first + row, findings[row]
        if rows.labels[row] == CONTINUED:
            for lines in memory:
                lines[FIRST, 0], lines[LAST, 0] = lines[FIRST, 0] + 1, lines[LAST, 0] + 1
            finding.level = 2 * n_missing
            continue
        if not rows.ages[row]:
            own[CLUSTER], own[FIRST], own[LAST], own[COUNT], own[LONGEST] = rows.labels[row], now, now, 0, 0
        if rows.labels[row] >= 0 or not rows.ages[row]:
            if not own[IS_MISSING]:
                own[LONGEST] = max(own[LONGEST] * (1 - 1 / rules.record_rows), now - own[LAST])
            n_missing, own[ROW] = n_missing - own[IS_MISSING], now
            own[LAST], own[TIME], own[COUNT], own[IS_MISSING] = now, rows.times[row], own[COUNT] + 1, 0.0
        for state in range(len(memory) * (now % _TURN == 0)):
            other = memory[state, :, 0]
            life, gap = other[LAST] - other[FIRST], now - other[LAST]
            mean = life / max(other[COUNT] - 1, 1)
            bar = rules.pace * max(_TIMES_THE_LONGEST * other[LONGEST], rules.stuck)
            is_steady = other[COUNT] >= _FEWEST and life > _SHORTEST_LIFE and other[LONGEST] < _STEADY * mean
            if (
                is_steady
                and mean > _AMONG_OTHERS
                and gap > bar
                and not other[IS_MISSING]
                and not finding.rarity
            ):
                finding.rarity, finding.size, finding.cluster = gap / bar, gap / bar, int(other[CLUSTER])
                finding.value = gap
                finding.usual = mean
                finding.start = int(other[ROW])
                finding.since = other[TIME]
                other[IS_MISSING], n_missing = 1.0, n_missing + 1
        finding.level = 2 * n_missing
