"""The pace of the whole stream, by its timestamps: surges, and gaps."""

from driftnest.kernels.arrays import Floats, Records
from driftnest.kernels.jit import kernel
from driftnest.tracking.alerts.detectors import rarity
from driftnest.tracking.alerts.detectors.rarity import DAY, N_LINES, Rows, Rules
from driftnest.tracking.alerts.episodes import CONTINUED

LAST, COUNT, USUAL, RECENT, RENEWED, FLOOR, VALUE, FIRST_STATISTIC = range(8)
SIZE = FIRST_STATISTIC + 2 * N_LINES
_TURN, _RECENT_ROWS, _USUAL_ROWS = 64, 40.0, 10_000.0
_SURGE, _GAP = 3.0, 30.0  # The least that is rare, as a multiple of the usual pace and of the usual gap.


@kernel
def scan(rows: Rows, lines: Floats, rules: Rules, surges: Records, gaps: Records) -> None:
    """Both must pass their records by a wide margin, since rows often come in bursts."""
    for row in range(len(gaps)):
        if rows.labels[row] == CONTINUED:
            surges[row].level = lines[VALUE, 0]
            continue
        now, n_rows, usual = rows.times[row], lines[COUNT, 0], lines[USUAL, 0]
        gap = (now - lines[LAST, 0]) * (n_rows > 0)
        counted = min(gap, 100 * usual) if usual and n_rows > rules.youth else gap  # An outage sets no pace.
        lines[USUAL, 0] += (counted - usual) / min(max(n_rows, 1), _USUAL_ROWS)
        lines[RECENT, 0] += (counted - lines[RECENT, 0]) / min(max(n_rows, 1), _RECENT_ROWS)
        recent = max(lines[RECENT, 0], 1e-6 * usual, 1e-100)
        for is_gap in range(2):
            statistic = lines[FIRST_STATISTIC + is_gap * N_LINES : FIRST_STATISTIC + (is_gap + 1) * N_LINES]
            finding = gaps[row] if is_gap else surges[row]
            if not n_rows:
                rarity.restart(statistic)
                lines[RENEWED, 0] = now
            lines[VALUE, 0] = min(gap / usual if is_gap else usual / recent, 1e12) if usual else 0.0
            if rarity.judge(statistic, lines[VALUE], 0.0, finding):
                finding.value, finding.usual = gap if is_gap else recent, usual
                finding.start, finding.since = rows.first + row - 1, lines[LAST, 0]
            if n_rows % _TURN == _TURN - 1:
                n_days = (now - lines[RENEWED, 0]) / DAY * (len(rows.clock) > 0)
                fade = 0.5 ** (n_days / rules.record_days if len(rows.clock) else _TURN / rules.record_rows)
                lines[FLOOR, 0] = (_GAP if is_gap else _SURGE) * rules.pace
                rarity.renew(statistic, lines[FLOOR], 0.0, 0.5, fade, n_rows < 2 * rules.youth, rules)
        if n_rows % _TURN == _TURN - 1:
            lines[RENEWED, 0] = now
        lines[LAST, 0], lines[COUNT, 0], lines[VALUE, 0] = now, n_rows + 1, surges[row].level
