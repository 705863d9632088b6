"""What the detectors share: their arguments, their findings, and the one rule for what is rare.

A *statistic* is rare if it lies many standard deviations out, and also passes its own record by a margin. So
the stream's own tail sets the bar, whatever its shape. Records fade, so what is repeated within hours is no
news, and what comes back after days is.
"""

from typing import NamedTuple

import numpy as np

from driftnest.kernels.arrays import Floats, Ints, Records, record_type
from driftnest.kernels.jit import inline, routine

# For each row and detector. It opens an incident if `rarity` is above 1, which goes on while `level` is.
# It began at row `start` and time `since`, and `size` is a multiple of the least that is rare.
FINDING = record_type("feature cluster start is_regular is_lasting", "rarity level size value usual since")
# The lines of a statistic, which has a column for each feature. Each side has the last seven.
VARIANCE, LEAST, BAR, PEAK, RIPE, RECORD, N_PEAKS, LOG_MEAN, LOG_VARIANCE = range(9)
N_LINES, _SIDE = 16, 7
DAY, NEVER = 86_400.0, 1e110
_MOST_CUT = 100.0  # So that a statistic that had never varied finds its scale.
_MOST_TAIL = 1.5  # The tail raises a bar by no more than so many records.
_ONGOING = 0.7  # As a share of the least bar.


class Rows(NamedTuple):
    values: Floats
    times: Floats
    clock: Floats  # The local time in seconds, if the times are dates. Otherwise it is empty.
    labels: Ints
    states: Ints  # Where the detectors keep what they know of each row's cluster.
    ages: Ints  # How many rows that cluster had before.
    steps: Floats  # A little over the step to which each feature is rounded, and above 0.
    is_mixed: bool  # If so, a row with no label has no state either.
    first: int  # The number of the first row.


class Rules(NamedTuple):
    # Spikes.
    least: float = 5.7  # The least that is rare, in standard deviations, if there is one feature.
    margin: float = 0.07  # By which a record must be passed.
    growth: float = 8.0  # One excursion raises a bar by no more, so that a glitch hides little.
    record_rows: float = 18_000.0  # The two half-lives of a record.
    record_days: float = 45.0
    tail: float = 3.2  # Where the tail of peaks ends, in standard deviations of their logarithm.
    tail_peaks: float = 320.0  # With so many peaks, that tail may double the bar.
    caution: float = 0.8  # What a recent incident adds to the next one's bar, times the log of the features.
    youth: float = 100.0  # The rows that a state needs before it is judged.
    # The least that is rare for the others.
    shift: float = 4.0  # In standard deviations of single rows.
    stuck: float = 30.0  # In usual runs of one value.
    odd: float = 1.3  # In usual differences from one day to the next.
    odd_margin: float = 0.35
    pace: float = 1.0  # A factor for rates and gaps.

    def at(self, sensitivity: float, n_features: int) -> "Rules":
        """More features give chance more tries."""
        factor, least = 1 / sensitivity, (self.least**2 + 2 * np.log(max(n_features, 1))) ** 0.5
        scaled = {name: getattr(self, name) * factor for name in ("shift", "odd", "stuck", "pace")}
        return self._replace(
            least=least * factor,
            caution=self.caution * np.log(max(n_features, 1)) / sensitivity,
            margin=self.margin / sensitivity,
            odd_margin=self.odd_margin / sensitivity,
            **scaled,
        )


@routine
def judge(statistic: Floats, values: Floats, share: float, finding: Records) -> bool:
    """Take in a value for each feature. Tell whether one is rarer than the finding, which then names it."""
    variances, least, n_out = statistic[VARIANCE], statistic[LEAST], 0
    highs, lows = statistic[PEAK], statistic[PEAK + _SIDE]
    for feature in range(len(values)):
        value = values[feature]
        highs[feature] = value if value > highs[feature] else highs[feature]
        lows[feature] = -value if -value > lows[feature] else lows[feature]
    for feature in range(len(values)):
        square, most = values[feature] * values[feature], least[feature] * least[feature]
        n_out += square > _ONGOING * _ONGOING * most
        variances[feature] += share * ((square if square < most else most) - variances[feature])
    is_rarer = False
    for feature in range(len(values) if n_out else 0):
        size = abs(values[feature])
        rarity = size / statistic[BAR + _SIDE * (values[feature] < 0), feature]
        finding.level = max(finding.level, size / least[feature] / _ONGOING)
        if rarity > finding.rarity:
            finding.rarity, finding.feature, finding.size = rarity, feature, size / least[feature]
            is_rarer = True
    return is_rarer


@routine
def renew(
    statistic: Floats, floors: Floats, least: float, margin: float, fade: float, is_young: bool, rules: Rules
) -> None:
    """Set the bars. A peak waits one turn to become a record, so that an excursion is not its own bar."""
    for feature in range(len(floors)):
        highest = max(statistic[RECORD, feature], statistic[RECORD + _SIDE, feature])
        lowest = max(least * np.sqrt(statistic[VARIANCE, feature]), highest / _MOST_CUT) + floors[feature]
        for side in range(0, 2 * _SIDE, _SIDE):
            ripe = statistic[RIPE + side, feature]
            ripe = min(ripe, max(rules.growth * statistic[BAR + side, feature], ripe / _MOST_CUT))
            record = statistic[RECORD + side, feature] = max(fade * statistic[RECORD + side, feature], ripe)
            statistic[RIPE + side, feature] = statistic[PEAK + side, feature]
            statistic[PEAK + side, feature] = 0.0
            bar = (1 + margin) * record
            if least:
                reach = _tail(statistic, side, feature, ripe, rules)
                trust = statistic[N_PEAKS + side, feature] / rules.tail_peaks
                bar = max(bar, min(reach, record * (1 + min(trust * trust, _MOST_TAIL))))
            statistic[BAR + side, feature] = NEVER if is_young else max(lowest, bar + floors[feature])
        statistic[LEAST, feature] = NEVER if is_young else lowest


@inline
def _tail(statistic: Floats, side: int, feature: int, peak: float, rules: Rules) -> float:
    """Take in a peak, if there was one. Return how far a log-normal tail of peaks reaches."""
    mean, variance = statistic[LOG_MEAN + side, feature], statistic[LOG_VARIANCE + side, feature]
    if peak > 0:
        n_peaks = statistic[N_PEAKS + side, feature] = min(statistic[N_PEAKS + side, feature] + 1, 2000)
        gap = np.log(peak) - mean
        mean, variance = mean + gap / n_peaks, (variance + gap * gap / n_peaks) * (1 - 1 / n_peaks)
        statistic[LOG_MEAN + side, feature], statistic[LOG_VARIANCE + side, feature] = mean, variance
    return np.exp(min(mean + rules.tail * np.sqrt(variance), 250.0))


@inline
def restart(statistic: Floats) -> None:
    for line in range(N_LINES):
        for feature in range(statistic.shape[1]):
            statistic[line, feature] = NEVER if line in (LEAST, BAR, BAR + _SIDE) else 0.0


def forget_peaks(statistics: Floats) -> None:
    """Rows that have founded a cluster set no record in the one that they left."""
    statistics[..., [PEAK, RIPE, PEAK + _SIDE, RIPE + _SIDE], :] = 0.0
