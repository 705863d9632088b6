"""Times of day in a zone, for dates that name none."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from driftnest.kernels.arrays import Flags, Floats

_NAMED_ZONE = r"(?i):\d\d(?:[.,]\d+)?\s*(?:[AP]M)?\s*(?:Z|UTC|GMT|[+-]\d\d(?::?\d\d)?)\b"
_HOUR = 3600.0
_STEP_BACK = _HOUR / 4  # A smaller one is only disorder.
_LAST_DATE = 2e11  # In seconds.


def lack_zones(cells: pa.ChunkedArray) -> Flags:
    if pa.types.is_temporal(cells.type):
        return np.full(len(cells), not getattr(cells.type, "tz", None))
    has_zone = pc.match_substring_regex(cells.cast(pa.string()), _NAMED_ZONE)
    return ~pc.fill_null(has_zone, False).to_numpy()


def from_local(clock: Floats, zone: str, latest: float | None) -> Floats:
    """Turn what a zone's clocks show into seconds since 1970. ``latest`` is the time before these."""
    is_date = np.abs(clock) < _LAST_DATE
    seconds = np.floor(np.where(is_date, clock, 0)).astype(np.int64)
    local = pa.array(seconds, pa.timestamp("s"))
    readings = []
    for choice in "earliest", "latest":
        zoned = pc.assume_timezone(local, zone, ambiguous=choice, nonexistent="latest")
        readings.append(clock - seconds + zoned.cast(pa.int64()).to_numpy())
    first, second = readings
    is_second = np.zeros(len(clock), bool)
    doubtful = np.flatnonzero(first < second)
    for run in np.split(doubtful, np.flatnonzero(np.diff(doubtful) > 1) + 1):
        if len(run):
            is_second[run] = _is_second_pass(first, run[0], run[-1] + 1, latest)
    return np.where(is_second, second, first)


def _is_second_pass(times: Floats, start: int, stop: int, latest: float | None) -> Flags:
    """One hour comes twice in autumn. Its second pass begins where the clock steps back."""
    own = times[start:stop]
    if 0 < start < stop < len(times) and times[start - 1] > times[stop]:  # The newest row is first.
        return ~np.logical_or.accumulate(np.diff(own, prepend=own[0]) > _STEP_BACK)
    before = times[start - 1] if start else latest
    if before is None or before > own[0] + 2 * _HOUR:
        before = -np.inf
    highest = np.maximum.accumulate(np.append(before, own))[1:]
    is_second = np.logical_or.accumulate(highest - own >= _STEP_BACK)
    if own.min() == own.max() and not is_second.any():  # Hourly rows repeat a time, and do not step back.
        n_before = np.count_nonzero(times[:start] == own[0] - _HOUR)
        n_after = np.count_nonzero(times[stop:] == own[0] + 2 * _HOUR)
        if n_before:
            is_second[n_before:] = True
        elif n_after and (len(own) > n_after or before == own[0]):
            is_second[-n_after:] = True
    return is_second
