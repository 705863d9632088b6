"""The constants of the view by order. None has a unit, apart from rows."""

from typing import NamedTuple


class RegimeRules(NamedTuple):
    """A residual is a row's distance from its regime on one channel, in standard deviations."""

    spread_floor: float = 0.27  # The least standard deviation, as a share of the stream's mean deviation.
    range_floor: float = 0.01
    wider: float = 7.0
    fit: float = 0.6
    valley: float = 20.0
    visit: float = 15.0
    hold: float = 0.2
    step_floor: float = 0.5  # The same as a share of a rounding step.
    youth: float = 160.0  # With this many rows, a regime's variance is doubled for doubt.
    widening: float = 0.05  # A new regime is wider by this share of its distance from the one before.
    switch: float = 25.0  # The cost, in log likelihood, of passing from one regime to another.
    surprise: float = 80.0  # A squared residual counts for no more, and makes its row noise.
    outside: float = 9.0  # A squared residual above this is evidence of a new regime.
    most_evidence: float = 5.0  # From one row.
    fewest_rows: float = 14.0  # A new regime needs the most evidence from this many.
    winsor: float = 5.0  # A squared residual is cut to this before it is learned.
    delay: float = 24.0  # Rows wait so long to be learned, so that a regime learns little of the next one.
    apart: float = 2.0  # Regimes merge if no channel parts them by this squared distance.

    def at_granularity(self, granularity: float) -> "RegimeRules":
        return self._replace(
            spread_floor=self.spread_floor / granularity,
            outside=1 + (self.outside - 1) / granularity**0.5,
            apart=self.apart / granularity,
        )
