"""Turn each detector's findings, row by row, into incidents that begin and end."""

import numpy as np

from driftnest.kernels.arrays import Floats, Records, record_type
from driftnest.kernels.jit import count, inline, kernel
from driftnest.tracking.alerts.detectors.bank import ABSENCE, SCHEDULE, SHIFT, SPIKE
from driftnest.tracking.alerts.detectors.rarity import FINDING, Rules

INCIDENT = np.dtype(FINDING.descr + record_type("phase found end", "end_time habit").descr)
IDLE, PENDING, OPEN = range(3)
NOTHING, BEGINS, ENDS = range(3)
# A spike may be the start of a state, and one incident is one alert. So it waits until it is over, or for so
# many rows, unless its first row is at this level, which is about 60 standard deviations.
LONGEST_WAIT, _GLARING = 60, 14.0
_SPIKE_ROWS, _OTHER_ROWS = 10_000.0, 500.0  # For how long an incident is recent.
_CALM_ROWS = 12  # An incident ends after so many.


@kernel
def advance(
    findings: Records, start: int, first: int, times: Floats, incidents: Records, rules: Rules
) -> tuple[int, int, int]:
    """Take rows from ``start`` on until an incident begins or ends. Return where, what, and whose.

    Each recent incident raises the bar for the next, since each of many features sets its own records.
    """
    for row in range(start, len(times) + 1):
        for detector in range(len(incidents)):
            if incidents[detector].phase != IDLE:
                happened = _turn(incidents[detector], detector, first + row - 1)
                if happened != NOTHING:
                    return row, happened, detector
        for detector in range(len(incidents) * (row < len(times))):
            finding, incident = findings[detector, row], incidents[detector]
            is_told_again = incident.phase == OPEN and detector in (SHIFT, ABSENCE)
            if finding.rarity > 1 and (incident.phase == IDLE or is_told_again):
                half_life = _SPIKE_ROWS if detector == SPIKE else _OTHER_ROWS
                habit = incident.habit * 0.5 ** ((first + row - incident.found) / half_life)
                if finding.rarity <= 1 + rules.caution * habit * (
                    detector in (SPIKE, SCHEDULE) and finding.level < _GLARING
                ):
                    continue
                incident.habit = habit + 1
                incident.phase, incident.found, incident.rarity = PENDING, first + row, 0.0
                incident.start, incident.since = finding.start, finding.since
                incident.is_lasting, incident.level = finding.is_lasting, finding.level
                incident.end, incident.end_time = first + row, times[row]
            if incident.phase == PENDING and finding.rarity > incident.rarity:
                incident.rarity = finding.rarity
                incident.size = finding.size
                incident.feature = finding.feature
                incident.value = finding.value
                incident.usual = finding.usual
                incident.cluster = finding.cluster
            if incident.phase != IDLE and (finding.level > 1 or (finding.is_lasting and incident.is_lasting)):
                incident.end, incident.end_time = first + row, times[row]
    return len(times), NOTHING, count(0)


@inline
def _turn(incident: Records, detector: int, now: int) -> int:
    if incident.phase == PENDING:
        is_waiting = incident.end == now and now - incident.found < LONGEST_WAIT and incident.level < _GLARING
        if detector == SPIKE and is_waiting:
            return NOTHING
        incident.phase = OPEN
        return BEGINS
    if now - incident.end < _CALM_ROWS:
        return NOTHING
    incident.phase = IDLE
    return ENDS
