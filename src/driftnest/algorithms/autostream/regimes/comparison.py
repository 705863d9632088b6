"""Compare oscillations by their width and their speed, which is how users speak of them.

The width is the standard deviation. The speed is the change over a short lag as a share of the width, both
less the noise.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from driftnest.algorithms.autostream.regimes.rhythm import LAGS, Rhythm
from driftnest.kernels.arrays import Floats, Ints
from driftnest.tracking.catalog import Catalog
from driftnest.tracking.events import Oscillation

_LEAST_RATIO = 1.4
_LEAST_ROUGH_SPEED = 2.0  # A few rows may hold only part of a cycle, so their speed is rough.
_LEAST_CHANGE = 1.25  # The change over some lag must bear a ratio out.
_MOST_MEDIANS = 3.0  # A larger change is a step or a spike.
_RISE = 1.5  # Changes that grow by this factor from one lag to the next are more than noise.
_LEAST_SIGNAL = 0.05  # Taking off the noise leaves this share.
_GAUSSIAN_CHANGE = 4 / np.pi  # The squared mean change of white noise, over its variance.
_TINY = 1e-100


class _Measures(NamedTuple):
    variances: Floats  # By reading.
    changes: Floats  # The mean absolute change, by lag and reading.


@dataclass
class Comparison:
    """The regimes as of the last refresh, so that no result depends on how rows are cut into calls."""

    rhythm: Rhythm
    labels: Ints
    swings: Floats  # By regime, lag and reading.

    def pass_over(self, positions: Floats) -> None:
        self.rhythm.describe(positions)

    def of_clusters(self, catalog: Catalog) -> dict[int, list[Oscillation]]:
        known = self._commonest_first(catalog)
        found = {}
        for cluster, own in known.items():
            other = next((each for each in known if each != cluster), None)
            if other is not None:
                found[cluster] = self._differences(own, known[other], other, _LEAST_RATIO)
        return found

    def of_rows(self, positions: Floats, catalog: Catalog) -> list[Oscillation]:
        known = self._commonest_first(catalog)
        # A small part of a cycle says nothing of its width.
        if not known or len(positions) <= max(LAGS[-1], self.rhythm.span / 4):
            return []
        values = positions[:, self.rhythm.readings]
        changes = [np.sort(np.abs(values[lag:] - values[:-lag]), axis=0) for lag in LAGS]
        clipped = [np.minimum(each, _MOST_MEDIANS * each[len(each) // 2]).mean(axis=0) for each in changes]
        usual = next(iter(known))
        own = _Measures(values.var(axis=0), np.array(clipped))
        # A step is in most changes over the longest lag, so a rise there bears nothing out.
        own.changes[-1] = np.minimum(own.changes[-1], known[usual].changes[-1])
        return self._differences(own, known[usual], usual, _LEAST_ROUGH_SPEED)

    def _commonest_first(self, catalog: Catalog) -> dict[int, _Measures]:
        regimes = {cluster: regime for regime, cluster in enumerate(self.labels.tolist())}
        known = {}
        for slot in np.argsort(-catalog.lives["n_rows"], kind="stable"):
            cluster = int(catalog.lives["id"][slot])
            if cluster in regimes and catalog.lives["n_rows"][slot]:
                variances = catalog.variances[slot, self.rhythm.readings]
                known[cluster] = _Measures(variances, self.swings[regimes[cluster]] ** 2)
        return known

    def _differences(
        self, own: _Measures, other: _Measures, against: int, least_speed: float
    ) -> list[Oscillation]:
        """Return the clear differences, the clearest first."""
        variances = np.array([own.variances, other.variances])
        changes = np.array([own.changes, other.changes]).clip(_TINY, 1 / _TINY)
        found = []
        for index in np.flatnonzero(variances.min(axis=0) > _TINY):
            reading = int(self.rhythm.readings[index])
            support = np.abs(np.log(changes[0, :, index] / changes[1, :, index])).max()
            width, speed = _ratios(variances[:, index], changes[:, :, index])
            width = _if_clear(width, _LEAST_RATIO)
            speed = _if_clear(speed, least_speed)
            # A step in the level widens the spread far more than it does the changes.
            needed = max(np.log(_LEAST_CHANGE), abs(np.log(width)) / 2)
            if support > needed and (width != 1 or speed != 1):
                found.append((support, Oscillation(reading, width, speed, against)))
        return [each for _, each in sorted(found, key=lambda pair: -pair[0])]


def _ratios(variances: Floats, changes: Floats) -> tuple[float, float]:
    """Return how many times as wide, and as fast, the first of two oscillations is."""
    squares = changes**2
    short = 0
    noise = 0.0
    for line in range(len(LAGS) - 1):
        if (changes[:, line + 1] > _RISE * changes[:, line]).any():
            # A smooth wave's squared change grows with the square of the lag, and that of noise is flat.
            growth = (LAGS[line + 1] / LAGS[line]) ** 2
            noise = max((growth * squares[:, line] - squares[:, line + 1]).min() / (growth - 1), 0.0)
            short = line
            break
    steps = np.sqrt(np.maximum(squares[:, short] - noise, _LEAST_SIGNAL * squares[:, short]))
    speeds = steps / np.sqrt(np.maximum(variances - noise / _GAUSSIAN_CHANGE, _LEAST_SIGNAL * variances))
    widths = np.sqrt(variances)
    return float(widths[0] / widths[1]), float(speeds[0] / speeds[1])


def _if_clear(ratio: float, least: float) -> float:
    return 1.0 if 1 / least < ratio < least else float(np.clip(ratio, 1e-6, 1e6))
