"""What the monitor expected of a reading when it paged, as a rule that holds for the rows around the page."""

from typing import Annotated, Any, NamedTuple

import numpy as np

from driftnest.kernels.arrays import Floats
from driftnest.monitor.calendar import QUARTER, slot_of
from driftnest.monitor.constants import CALENDAR_DAYS, LEAST_DAYS
from driftnest.monitor.lines import HOUR, LEVEL, PEERS, RELATION
from driftnest.monitor.state import CENTER, MEAN, N_SLOTS
from driftnest.monitor.view import KeyView
from driftnest.storage.declare import rule_of, saved
from driftnest.storage.kinds import Array, Number, real, require
from driftnest.storage.values import Count, Time

_REAL = real(-1e300, 1e300)


@saved
class Forecast(NamedTuple):
    """A constant, plus a weighted sum of the other readings or a level for the time of day."""

    reading: Count
    constant: Annotated[float, _REAL]
    weights: Annotated[Floats, Array(_REAL, "weights")]  # For each reading, or empty.
    # For each slot of the calendar, or empty. NaN is a time that has no usual level.
    levels: Annotated[Floats, Array(Number("<f8", -1e300, 1e300, may_be_nan=True), "levels")]
    utc_offset: Time = 0.0

    def at(self, rows: Floats, times: Floats) -> Floats:
        expected = self.constant + rows[:, : len(self.weights)] @ self.weights
        if len(self.levels):
            quarters = ((times + self.utc_offset) // QUARTER).clip(0, 1e15).astype(np.int64)
            expected += self.levels[slot_of(quarters)]
        return expected


@rule_of(Forecast)
def _the_calendar_is_whole(forecast: Any, settings: Any) -> None:
    require(len(forecast.levels) in (0, 2 * N_SLOTS), "a time of day is missing")


def forecast_of(view: KeyView, line: int) -> Forecast | None:
    """Return None for a line whose expected value is just a level, or comes from other keys."""
    reading = int(view.lines["reading"][line])
    kind = view.lines["kind"][line]
    center = float(view.state.profiles.bars[view.profile, CENTER, 0, line])
    if kind == RELATION:
        weights = _weights(view, reading)
        means = view.state.profiles.moments[view.profile, MEAN]
        return Forecast(reading, center + float(means[reading] - means @ weights), weights, np.zeros(0))
    if kind == HOUR:
        quarter = int(view.state.profiles.table["quarter"][view.profile])
        utc_offset = (quarter - view.now.time // QUARTER) * QUARTER
        return Forecast(reading, center, np.zeros(0), _medians(view, reading), utc_offset)
    return None


def _weights(view: KeyView, reading: int) -> Floats:
    """As in `relations.leave_out_claimed`, a reading that is out counts as its own prediction."""
    coefficients = view.state.profiles.coefficients[view.profile]
    is_out = (view.claims["is_held"] > 0) & np.isin(view.lines["kind"], (LEVEL, PEERS))
    inputs = np.eye(len(coefficients))
    for other in np.unique(view.lines["reading"][is_out]):
        inputs[:, other] = inputs @ coefficients[:, other]
    return inputs @ coefficients[:, reading]


def _medians(view: KeyView, reading: int) -> Floats:
    profiles = view.state.profiles
    n_days = np.minimum(profiles.n_days[view.profile], CALENDAR_DAYS)
    is_known = np.arange(CALENDAR_DAYS) < n_days[:, None]
    days = np.sort(np.where(is_known, profiles.calendars[view.profile, :, :, reading], np.nan))
    slots = np.arange(len(days))
    medians = (days[slots, n_days // 2] + days[slots, (n_days - 1) // 2]) / 2
    return np.where(n_days >= LEAST_DAYS, medians, np.nan)
