"""The constants of the view by order. None has a unit, apart from rows."""

from typing import NamedTuple


class RegimeRules(NamedTuple):
    # Floors: a difference below these is no difference.
    spread_floor: float = 0.2  # As a share of a gauge's standard deviation over the whole stream.
    range_floor: float = 0.02  # As a share of its range.
    step_floor: float = 0.5  # As a share of its rounding step.
    roughness_floor: float = 0.45  # As a share of its usual change from row to row.
    # Separation.
    apart: float = 2.7  # The squared distance, in leeways, at which two long stays are different regimes.
    runners_up: float = 0.4  # The weight of the second and the third gauge in that distance.
    wander: float = 9.0  # How much more a slow variance counts than a fast one.
    drift: float = 3.0  # The same for the variance between the windows of one stay.
    leaving: float = 3.0  # A regime learns nothing from a stay that strays this many leeways from it.
    long_stay: float = 110.0  # A stay of only this many rows must lie twice as far away.
    hold: float = 0.7  # Two known regimes merge only at this share of the distance.
    least_rows: float = 200.0  # What a new regime needs. One that lies farther out needs down to a quarter.
    short_visit: float = 30.0  # A regime whose visits have fewer rows is a piece of the one that it hops to.
    # Changes.
    blur: float = 2.7  # Rows are judged against floors of this many times the variance.
    change: float = 10.0  # The gain in log likelihood that makes a change point.
    jump: float = 3.0  # A change of this squared size within a few rows counts this many times.
    switch: float = 15.0  # The cost, in log likelihood, of passing from one regime to another.
    oddness: float = 10.0  # A row this many standard deviations from its regime is noise.

    def at_granularity(self, granularity: float) -> "RegimeRules":
        return self._replace(apart=self.apart / granularity)
