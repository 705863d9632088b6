"""Each reading less its median in this quarter of an hour on earlier days. Weekends have their own slots."""

from typing import Any

import numpy as np

from driftnest.kernels.arrays import Floats, Ints
from driftnest.kernels.jit import inline, routine
from driftnest.kernels.sorting import insert_in_order
from driftnest.monitor.constants import CALENDAR_DAYS, LEAST_DAYS, OUTLIER
from driftnest.monitor.lines import PRESENCE
from driftnest.monitor.state import (
    HIGHEST,
    LOWEST,
    MEDIAN,
    N_SLOTS,
    TOTAL,
    TYPICAL_SPREAD,
    WEIGHT,
    Profiles,
    Work,
)

DAY = 86_400.0
QUARTER = DAY / N_SLOTS
_MONDAY = 4  # Days from the epoch, which was a Thursday.
_NEIGHBORS = 2  # Rows in this many slots on either side count as rows at this time.


@inline
def compare(values: Floats, clock: float, profiles: Profiles, number: int, work: Work) -> bool:
    """Write the residuals, and tell whether this time of day has a usual level."""
    profile = profiles.table[number]
    quarters = profiles.quarters[number]
    quarter = int(clock // QUARTER)
    if not profile.first_clock:
        profile.first_clock = clock
    if quarter > profile.quarter:
        if profile.n_in_quarter:
            _close_quarter(profiles, number)
        profile.quarter = quarter
        _open_quarter(profiles, number, work.days)
    profile.n_in_quarter += 1
    first = len(work.residuals) - len(values)
    for reading in range(len(values)):
        quarters[TOTAL, reading] += values[reading]
        work.expected[first + reading] = quarters[MEDIAN, reading]
        nearest = min(max(values[reading], quarters[LOWEST, reading]), quarters[HIGHEST, reading])
        work.residuals[first + reading] = quarters[WEIGHT, reading] * (values[reading] - nearest)
    slot = slot_of(profile.quarter)
    work.residuals[PRESENCE] = _rarity(profiles.n_days[number], slot, clock - profile.first_clock)
    return profiles.n_days[number, slot] >= LEAST_DAYS


@inline
def slot_of(quarter: Any) -> Any:
    """Take one quarter of an hour since the epoch, or an array of them."""
    is_weekend = (quarter // N_SLOTS - _MONDAY) % 7 >= 5
    return quarter % N_SLOTS + N_SLOTS * is_weekend


@inline
def _rarity(n_days: Ints, slot: int, elapsed: float) -> float:
    """Return log(days of this kind so far / those of them that had rows at this time)."""
    first = slot - slot % N_SLOTS
    n_seen = n_days[slot]
    for neighbor in range(slot - _NEIGHBORS, slot + _NEIGHBORS + 1):
        n_seen = max(n_seen, n_days[first + neighbor % N_SLOTS])
    n_possible = elapsed / DAY * (2 if first else 5) / 7
    return np.log(n_possible / (n_seen + 1)) if n_possible > n_seen + 1 else 0.0


@inline
def _close_quarter(profiles: Profiles, number: int) -> None:
    """Put the quarter's means in place of the oldest day of its slot."""
    profile = profiles.table[number]
    slot = slot_of(profile.quarter)
    means = profiles.calendars[number, slot, profiles.n_days[number, slot] % CALENDAR_DAYS]
    totals = profiles.quarters[number, TOTAL]
    for reading in range(len(totals)):
        means[reading] = totals[reading] / profile.n_in_quarter
        totals[reading] = 0.0
    profiles.n_days[number, slot] += 1
    profile.n_in_quarter = 0


@routine
def _open_quarter(profiles: Profiles, number: int, days: Floats) -> None:
    """Work out each reading's usual levels and weight. ``days`` is scratch space.

    Levels between the second lowest and the second highest day are usual, so one fault has no echo. The
    weight is low where a slot varies much from day to day, so a small change counts at a quiet hour.
    """
    profile = profiles.table[number]
    quarters = profiles.quarters[number]
    slot = slot_of(profile.quarter)
    n_days = min(profiles.n_days[number, slot], CALENDAR_DAYS)
    profile.n_quarters += n_days >= LEAST_DAYS
    for reading in range(quarters.shape[1]):
        quarters[WEIGHT, reading] = 0.0
        if n_days < LEAST_DAYS:
            continue
        for day in range(n_days):
            insert_in_order(days, day, profiles.calendars[number, slot, day, reading])
        median = (days[n_days // 2] + days[(n_days - 1) // 2]) / 2
        spread = 0.0
        for day in range(n_days):
            spread += abs(days[day] - median) / n_days
        typical = quarters[TYPICAL_SPREAD, reading]
        counted = min(spread, OUTLIER * typical) if typical else spread
        typical += (counted - typical) / min(profile.n_quarters, CALENDAR_DAYS * N_SLOTS)
        quarters[TYPICAL_SPREAD, reading] = typical
        quarters[MEDIAN, reading] = median
        quarters[LOWEST, reading] = days[1]
        quarters[HIGHEST, reading] = days[n_days - 2]
        quarters[WEIGHT, reading] = 2 * typical / (typical + spread) if typical else 1.0
