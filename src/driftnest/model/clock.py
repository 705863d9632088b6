"""Stream time: the user's timestamps, or else row numbers."""

import math
import statistics
from dataclasses import dataclass, field
from typing import Annotated, Any

import numpy as np

from driftnest.errors import InputError
from driftnest.kernels.arrays import Floats
from driftnest.storage.declare import rule_of, saved
from driftnest.storage.kinds import real, require
from driftnest.storage.values import POSITIVE, TIME, Amount, Count

_PACES_KEPT = 9
_Now = Annotated[float, real(-math.inf, TIME.high)]


@saved
@dataclass
class Clock:
    """Time never runs backward: a late row counts as arriving with the latest row before it."""

    timed: bool
    # In stream time. If None, it is the time that `half_life_rows` rows take.
    half_life: Annotated[float, POSITIVE] | None
    half_life_rows: Annotated[float, real(1)]
    n_rows: Count = 0
    now: _Now = -math.inf
    last_row_time: _Now = -math.inf
    paces: list[Amount] = field(default_factory=list)  # Time per row, in the latest windows.
    pace: Amount = 0.0

    def check(self, timed: bool) -> None:
        if timed != self.timed:
            need = (
                "with timestamps, so every call needs them"
                if self.timed
                else "without timestamps, so it cannot take them now"
            )
            raise InputError(f"This stream began {need}.")

    def tick(self, timestamps: Floats | None, n_rows: int) -> Floats:
        """Return the times of the next rows, and move past them."""
        if timestamps is None:
            times = np.arange(float(n_rows)) + (math.floor(self.now) + 1 if self.n_rows else 0)
        else:
            times = np.maximum(np.maximum.accumulate(timestamps), self.now)
        self.n_rows += n_rows
        self.now = self.last_row_time = float(times[-1])
        return times

    def next_time(self, timestamp: float | None) -> float:
        if timestamp is None:
            return math.floor(self.now) + 1.0 if self.n_rows else 0.0
        return max(timestamp, self.now)

    def learn_pace(self, times: Floats) -> None:
        """Note how fast the rows of a window came. A median ignores one long silence."""
        if self.timed and times[-1] > times[0]:
            self.paces = [*self.paces[1 - _PACES_KEPT :], float(times[-1] - times[0]) / (len(times) - 1)]
            self.pace = statistics.median_low(self.paces)

    @property
    def fade_rate(self) -> float:
        """Half-lives for each unit of time. It is 0 until timestamps have shown the stream's pace."""
        if self.half_life is not None:
            return 1 / self.half_life
        if not self.timed:
            return 1 / self.half_life_rows
        return 1 / (self.half_life_rows * self.pace) if self.pace else 0.0

    @property
    def silence_factor(self) -> float:
        """The share of weight that is left after the time since the last row."""
        return 2.0 ** ((self.last_row_time - self.now) * self.fade_rate)


@rule_of(Clock)
def _time_runs_forward(clock: Any, settings: Any) -> None:
    require(clock.last_row_time <= clock.now, "the last row lies in the future")
    require((clock.n_rows > 0) == (clock.last_row_time > -math.inf), "rows and time disagree")
