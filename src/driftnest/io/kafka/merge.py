"""Interleave the partitions of a topic by time, keeping the order within each."""

from collections.abc import Collection
from typing import Any

import numpy as np

from driftnest.kernels.arrays import Floats


class Merge:
    def __init__(self) -> None:
        self.waiting: dict[int, list[Any]] = {}
        self._times: dict[int, list[float]] = {}

    def add(self, messages: list[Any], times: Floats) -> None:
        """A message with no time goes out as soon as its turn comes."""
        for message, time in zip(messages, np.nan_to_num(times, nan=-np.inf).tolist(), strict=True):
            self.waiting.setdefault(message.partition(), []).append(message)
            self._times.setdefault(message.partition(), []).append(time)

    def take(self, behind: Collection[int]) -> list[Any]:
        """Return what no partition can precede. Those that are ``behind`` have more messages to come."""
        clocks = {number: _clock(times) for number, times in sorted(self._times.items()) if times}
        if not clocks or any(number not in clocks for number in behind):
            return []
        limit = min((clocks[number][-1] for number in behind), default=np.inf)
        messages = []
        times = []
        for number, clock in clocks.items():
            n_due = int(np.searchsorted(clock, limit, "right"))
            messages += self.waiting[number][:n_due]
            times.append(clock[:n_due])
            del self.waiting[number][:n_due], self._times[number][:n_due]
        return [messages[place] for place in np.concatenate(times).argsort(kind="stable")]


def _clock(times: list[float]) -> Floats:
    """A time that the next message falls back from holds up nothing."""
    own = np.array(times)
    following = np.array([*times[1:], times[-1]])
    return np.maximum.accumulate(np.where(following == -np.inf, own, np.minimum(own, following)))
