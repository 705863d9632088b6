"""Notice that a live source, or one of its keys, has stopped sending. Only this reads the wall clock."""

import math
from collections.abc import Container, Iterable
from dataclasses import dataclass
from typing import Annotated

from driftnest.storage.declare import saved
from driftnest.storage.kinds import real
from driftnest.storage.values import Count, Time

LEAST_SECONDS = 5.0
_GAPS_TO_LEARN = 8
_TIMES_THE_LONGEST = 4
_HALF_LIFE = 200  # The longest gap counts half after this many times its own length.


@saved
@dataclass
class Pulse:
    """The gaps between one sender's arrivals."""

    longest: Annotated[float, real(0, 1e12)] = 0.0
    n_gaps: Count = 0
    is_silent: bool = False
    opened: tuple[str, Count, Time] | None = None  # The id, row and time of its alert, until that is over.

    def limit(self) -> float:
        if self.n_gaps < _GAPS_TO_LEARN:
            return math.inf
        return max(LEAST_SECONDS, _TIMES_THE_LONGEST * self.longest)

    def beat(self, gap: float) -> None:
        """A gap counts only up to the limit, so one long outage does not hide the next."""
        faded = self.longest * 0.5 ** (gap / max(_HALF_LIFE * self.longest, 1e-9))
        self.longest = max(faded, min(gap, self.limit()))
        self.n_gaps += 1


class Silence:
    """Keys have a clock that stands while the source is silent, so an outage is one alert, not one a key."""

    def __init__(self, seconds: float | None, pulses: dict[str | None, Pulse], now: float) -> None:
        self.seconds = seconds
        self.pulses = pulses
        self._last_arrival = now
        self._flow = 0.0
        self._seen = dict.fromkeys(pulses, 0.0)
        self._next_round = 0.0

    def arrive(self, keys: Iterable[str], now: float, is_backlog: bool) -> list[str | None]:
        """Return the senders that this ends an announced silence of."""
        gap = now - self._last_arrival
        self._last_arrival = now
        ended = list[str | None]()
        self._flow += min(gap, self._limit(self.pulses.get(None, Pulse())) / 2)
        for key in None, *keys:
            pulse = self.pulses.setdefault(key, Pulse())
            if key in self._seen and not is_backlog:
                pulse.beat(gap if key is None else self._flow - self._seen[key])
            pulse.is_silent = False
            self._seen[key] = self._flow
            if pulse.opened:
                ended.append(key)
        return ended

    def take_over(self, keys: Iterable[str | None]) -> bool:
        """Leave the silence of these keys to someone else to tell, unless that of all has been told here."""
        pulses = [self.pulses.get(key, Pulse()) for key in keys]
        if all(pulse.opened for pulse in pulses):
            return False
        for pulse in pulses:
            pulse.is_silent = True
        return True

    def expired(self, current_keys: Container[str]) -> list[str]:
        """Return the keys that have expired while their silence is announced."""
        if not self._is_round_due:
            return []
        announced = [key for key, pulse in self.pulses.items() if pulse.opened and key is not None]
        return [key for key in announced if key not in current_keys]

    def newly_silent(self, now: float, current_keys: Container[str]) -> list[tuple[str | None, float]]:
        """Return each sender that has just passed its limit, with its gap. The source is None."""
        gaps: dict[str | None, float] = {None: now - self._last_arrival} if self.pulses else {}
        if self._is_round_due:
            self._next_round = self._flow + 0.2
            gaps |= {key: self._flow - seen for key, seen in self._seen.items() if key is not None}
        found = []
        for key, gap in gaps.items():
            pulse = self.pulses[key]
            if not pulse.is_silent and gap > self._limit(pulse):
                pulse.is_silent = True
                found.append((key, gap))
            elif (
                key is not None
                and key not in current_keys
                and not pulse.opened
                and (pulse.is_silent or self._limit(pulse) == math.inf)
            ):
                del self.pulses[key], self._seen[key]
        return found

    @property
    def _is_round_due(self) -> bool:
        return self._flow >= self._next_round

    def _limit(self, pulse: Pulse) -> float:
        return self.seconds or pulse.limit()
