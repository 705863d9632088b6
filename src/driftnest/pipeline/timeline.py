"""Find the times that would stop the clock for good: those that run backward, or lie far in the future.

After a real gap, the next row goes on from the new time. After a wrong timestamp, it falls back.
"""

import numpy as np

from driftnest.errors import InputError
from driftnest.kernels.arrays import Floats
from driftnest.table.chunk import Chunk
from driftnest.table.columns import KEY, TIME
from driftnest.table.encoding import Encoding
from driftnest.table.parsing import parse_chunk

FAR_AHEAD = "the time is far ahead of the rows around it"
_USUAL_GAPS = 10_000
_FEWEST_ROWS = 20
_FEWEST_FALLS = 5
Timeline = tuple[float, float, int]  # The first time, the latest, and how many there were.


def extended(timeline: Timeline, times: Floats) -> Timeline:
    first, latest, n_rows = (
        timeline if timeline[2] or not len(times) else (float(times[0]), float(times[0]), 0)
    )
    return first, float(times.max(initial=latest)), n_rows + len(times)


def check_direction(sample: Chunk, encoding: Encoding) -> None:
    """Read backward, a fault would be the usual state, and its start a recovery."""
    parsed = parse_chunk(sample, [column for column in encoding.columns if column.kind in (TIME, KEY)])
    if parsed.times is None:
        return
    keys = np.zeros(len(parsed.times))
    if parsed.keys is not None:
        keys = parsed.keys.combine_chunks().dictionary_encode().indices.to_numpy()
    order = keys.argsort(kind="stable")
    steps = np.diff(parsed.times[order])[np.diff(keys[order]) == 0]
    n_falls = np.count_nonzero(steps < 0)
    if n_falls >= _FEWEST_FALLS and n_falls > 4 * np.count_nonzero(steps > 0):
        raise InputError(
            f"{sample.source}: the time runs backward, with the newest row first. Sort the rows by time, "
            "oldest first. Or give --every, which takes them in any order."
        )


def is_before_all(timeline: Timeline, times: Floats) -> bool:
    first, _, n_rows = timeline
    return min(n_rows, len(times)) >= _FEWEST_ROWS and times.min() < times.max() < first


def find_spikes(timeline: Timeline, times: Floats, least_jump: float) -> tuple[list[int], bool]:
    """Return the places of wrong times, and whether the last is a jump that only a later row can judge."""
    spikes = list[int]()
    start = 0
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
        timeline = extended(timeline, rest[: place + (not is_spike)])
        start = start + place + 1
    return spikes, False
