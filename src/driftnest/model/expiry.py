"""A key expires when it has been idle for too long. Keyed models, fleets and Spark all use these rules."""

from datetime import timedelta
from typing import Any, NamedTuple

import numpy as np

from driftnest.errors import InputError
from driftnest.kernels.arrays import Floats, Ints
from driftnest.model.parameters import DURATION, one_of, positive
from driftnest.model.stream import Stream
from driftnest.monitor.alert import Alert
from driftnest.monitor.wording import with_key
from driftnest.table.cells.durations import seconds_of
from driftnest.tracking.events import Event

_IDLE_LIMITS = positive() | DURATION | one_of(None)


class Ending(NamedTuple):
    """What is left of a key's own model when it expires."""

    deaths: list[Event]
    overs: list[Alert]
    next_id: int  # Its ids go on from here, if it comes back.


def checked_idle_limit(max_idle: Any) -> Any:
    if isinstance(max_idle, str):
        seconds = seconds_of(max_idle) or 0.0
        if not 0 < seconds < timedelta.max.total_seconds() or not max_idle.strip()[-1].isalpha():
            raise InputError(f"max_idle must be a number, or a duration such as '10min'; got {max_idle!r}.")
        return timedelta(seconds=seconds)
    if not _IDLE_LIMITS.accepts(max_idle):
        raise InputError(f"max_idle must be {_IDLE_LIMITS.description}; got {max_idle!r}.")
    return _IDLE_LIMITS.plain(max_idle)


def idle_limit(max_idle: timedelta | float | None) -> float | None:
    """Return a checked limit in the unit of the clock."""
    return max_idle.total_seconds() if isinstance(max_idle, timedelta) else max_idle


def check_clock_for(max_idle: timedelta | float | None, is_timed: bool) -> None:
    if isinstance(max_idle, timedelta) and not is_timed:
        raise InputError("A duration as the idle limit needs rows with timestamps.")


def has_expired(last_seen: Any, now: Any, limit: float | None) -> Any:
    """Take numbers, or arrays of them."""
    return now - last_seen > (limit or np.inf)


def split_at_idle_gaps(indices: Ints, times: Floats, limit: float | None) -> list[Ints]:
    """Cut one key's rows wherever it expires."""
    key_times = times[indices]
    return np.split(indices, np.flatnonzero(has_expired(key_times[:-1], key_times[1:], limit)) + 1)


def ending_of(stream: Stream, key: str, time: float) -> Ending:
    """End the clusters and the open alerts of a key's own stream."""
    row = stream.clock.n_rows
    time = float(time if stream.clock.timed else row)
    deaths = [Event("death", cluster, (), row, time, key=key) for cluster in stream.tracker.confirmed]
    overs = [with_key(alert, key) for alert in stream.last_alerts()]
    return Ending(deaths, overs, stream.tracker.ids.next_id)
