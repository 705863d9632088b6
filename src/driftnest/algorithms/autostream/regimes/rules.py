"""The constants of the view by order. None has a unit, apart from rows."""

from typing import NamedTuple


class RegimeRules(NamedTuple):
    """A residual is a row's distance from its regime on one channel, in standard deviations."""

    # Floors under a regime's standard deviation, so that a difference below them is none.
    spread_floor: float = 0.2  # As a share of the stream's mean deviation.
    range_floor: float = 0.04  # As a share of a feature's range. With under 16 features it is lower.
    step_floor: float = 0.4  # As a share of its rounding step.
    flag_floor: float = 0.2  # For a feature of 0 and 1. A Gaussian finds its rare value too unlikely.
    # Labeling.
    switch: float = 22.0  # The cost, in log likelihood, of passing from one regime to another.
    surprise: float = 120.0  # A squared residual counts for no more, and makes its row noise.
    # Creating.
    outside: float = 10.0  # A squared residual above this is evidence of a new regime.
    most_evidence: float = 5.0  # From one row.
    fewest_rows: float = 16.0  # A new regime needs the most evidence from this many.
    # Learning.
    youth: float = 160.0  # With this many rows, a regime's variance is doubled, since it is uncertain.
    winsor: float = 6.0  # A squared residual is cut to this before it is learned.
    delay: float = 24.0  # Rows wait so long to be learned, so that a regime learns little of the next one.
    # Squared distances, on the channel that differs most, at which regimes merge, and at which one is parted.
    apart: float = 2.0
    valley: float = 9.0
    wandering_valley: float = 24.0  # This is added to the valley where a channel wanders.
    wider: float = 7.0  # The squared logarithm of a ratio of variances that also keeps them apart.
    # A moving mean repeats itself, so a row of it counts for less, and a smaller residual is evidence.
    smoothed_evidence: float = 0.33
    smoothed_outside: float = 6.0

    def at_granularity(self, granularity: float) -> "RegimeRules":
        return self._replace(
            spread_floor=self.spread_floor / granularity,
            outside=1 + (self.outside - 1) / granularity**0.5,
            apart=self.apart / granularity,
            valley=self.valley / granularity,
            wandering_valley=self.wandering_valley / granularity,
            smoothed_outside=1 + (self.smoothed_outside - 1) / granularity**0.5,
        )
