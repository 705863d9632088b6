"""Where each residual lies in the monitor's arrays. One residual of one reading is a *line*.

The lines about the whole row come first. A block of lines for each kind of residual follows, with one line
for each reading.
"""

import functools

import numpy as np

from driftnest.kernels.arrays import Records, record_type
from driftnest.kernels.jit import inline
from driftnest.monitor.constants import MOST_RELATED_READINGS

SHARE, PACE, GAP, PRESENCE = range(4)
N_ROW_LINES = 4
# Blocks lie in this order. Put a kind that every stream has before `RELATION`, and list it in `lines_for`.
STATE, LEVEL, RECENT, STEP, RELATION, PEERS, HOUR = range(N_ROW_LINES, 11)

# A line's shares are multiplied by its kind's weight.
WEIGHTS = dict.fromkeys(range(HOUR + 1), 1.0) | {RECENT: 1.15, RELATION: 0.7, HOUR: 0.85}
# The least bar of each line about the whole row, and the power of the span that divides it. A gap is in usual
# gaps, and the others are logarithms.
FLOORS = {SHARE: (0.8, 0.0), PACE: (6.0, 0.5), GAP: (16.0, 0.0), PRESENCE: (1.0, 0.0)}
LINE = record_type("kind reading", "weight floor power")


@functools.cache
def lines_for(n_readings: int, is_timed: bool, is_fleet: bool) -> Records:
    kinds = [STATE, LEVEL, RECENT, STEP]
    if has_relations(n_readings):
        kinds.append(RELATION)
    if is_fleet:
        kinds.append(PEERS)
    if is_timed:
        kinds.append(HOUR)
    of_the_row = [(kind, -1, WEIGHTS[kind], *floor) for kind, floor in FLOORS.items()]
    of_readings = [
        (kind, reading, WEIGHTS[kind], 0.0, 0.0) for kind in kinds for reading in range(n_readings)
    ]
    return np.array(of_the_row + of_readings, LINE)


def has_relations(n_readings: int) -> bool:
    return 2 <= n_readings <= MOST_RELATED_READINGS


@inline
def first_line(kind: int, n_readings: int) -> int:
    """Return where a kind's block begins. This is not for `HOUR`, whose block is always the last."""
    return N_ROW_LINES + (kind - STATE) * n_readings
