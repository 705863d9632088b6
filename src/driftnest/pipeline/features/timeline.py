"""Find a timestamp that lies far in the future, which would stop the clock for good.

After a real gap, the next row goes on from the new time. After a wrong timestamp, it falls back.
"""

import numpy as np

from driftnest.kernels.arrays import Floats

FAR_AHEAD = "the time is far ahead of the rows around it"
_USUAL_GAPS, _FEWEST_ROWS = 10_000, 20
Timeline = tuple[float, float, int]  # The first time, the latest, and how many there were.


def extended(timeline: Timeline, times: Floats) -> Timeline:
    first, latest, n_rows = (
        timeline if timeline[2] or not len(times) else (float(times[0]), float(times[0]), 0)
    )
    return first, float(times.max(initial=latest)), n_rows + len(times)


def find_spikes(timeline: Timeline, times: Floats, least_jump: float) -> tuple[list[int], bool]:
    """Return the places of wrong times, and whether the last is a jump that only a later row can judge."""
    spikes, start = list[int](), 0
    while start < len(times):
        rest = times[start : start + _USUAL_GAPS]
        first, latest, _ = extended(timeline, rest[:1]) if not timeline[2] else timeline
        clock = np.maximum.accumulate(np.append(latest, rest[:-1]))
        counts = timeline[2] + np.arange(len(rest))
        jumps = rest - clock
        limits = np.maximum(_USUAL_GAPS * (clock - first) / np.maximum(counts, 1), least_jump)
        far = np.flatnonzero((jumps > limits) & (counts >= _FEWEST_ROWS) & (clock > first))
        place = int(far[0]) if len(far) else len(rest) - 1
        if len(far) and start + place == len(times) - 1:
            return spikes, True
        is_spike = bool(len(far)) and times[start + place + 1] - clock[place] < jumps[place] / 2
        spikes += [start + place] * bool(is_spike)
        timeline, start = extended(timeline, rest[: place + (not is_spike)]), start + place + 1
    return spikes, False
