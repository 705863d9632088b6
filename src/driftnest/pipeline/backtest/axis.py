"""Where things lie in a history: at a time, or without times, at a row of the input."""

from dataclasses import dataclass
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import numpy as np

from driftnest.kernels.arrays import Floats
from driftnest.monitor.wording import spoken
from driftnest.table.cells.times import NUMBER, show_time
from driftnest.table.columns import Column

_UNIX_SECONDS = 5e8, 4e9  # From 1985 to 2096.


def ticks_per_second(number: float) -> float | None:
    """Return the unit in which a number is a Unix time, or None if it is none."""
    units = (ticks for ticks in (1.0, 1e3, 1e6, 1e9) if _UNIX_SECONDS[0] <= number / ticks < _UNIX_SECONDS[1])
    return next(units, None)


@dataclass(frozen=True)
class Axis:
    column: Column | None = None  # With the input's times.
    second: float | None = None  # Its length, if positions are dates.
    zone: str | None = None
    first: float = 0.0
    step: float = 1.0  # The usual distance between rows.
    period: float = 0.0  # With --every. A period's position is its start.

    @classmethod
    def of(cls, column: Column | None, times: Floats | None, zone: str | None, period: float) -> "Axis":
        """``times`` are those of the first rows."""
        if column is None or times is None:
            return cls()
        first = float(times[0])
        second = ticks_per_second(first) if column.spelling in (None, NUMBER) else 1.0
        steps = np.diff(np.unique(times))
        step = float(np.median(steps)) if len(steps) else 1.0
        return cls(column, second, zone, first, max(step, period), period)

    def value(self, position: float) -> float | str:
        """Return a position as alerts hold it."""
        return show_time(position, self.column.spelling) if self.column else int(position)

    def length(self, distance: float) -> float:
        """Return a distance in seconds, if positions are dates."""
        return distance / (self.second or 1.0)

    def say(self, position: float) -> str:
        if self.second:
            zone = ZoneInfo(self.zone) if self.zone else UTC
            moment = datetime.fromtimestamp(position / self.second, zone)
            return moment.strftime("%Y-%m-%d %H:%M:%S" if moment.second else "%Y-%m-%d %H:%M")
        return f"{self.column.name} {position:,.13g}" if self.column else f"row {position:,.0f}"

    def say_length(self, length: float) -> str:
        if self.second:
            return spoken(length) if length else "0 seconds"
        return f"{length:,.6g}" if self.column else counted(length, "row")


def counted(number: float, noun: str) -> str:
    return f"{number:,.13g} {noun}" + ("" if number == 1 else "s")
