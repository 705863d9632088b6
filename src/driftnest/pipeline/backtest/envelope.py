"""The highest score in each part of a history, in a size that does not grow with the rows."""

import math

import numpy as np

from driftnest.kernels.arrays import Floats

_MOST_PARTS = 1200


class Envelope:
    """The parts' width is a power of two, so that a wider part holds whole narrower ones."""

    def __init__(self) -> None:
        self.starts: Floats = np.empty(0)
        self.peaks: Floats = np.empty(0)
        self.width = 2.0**-20

    def add(self, positions: Floats, scores: Floats) -> None:
        positions = np.append(self.starts, positions)
        scores = np.append(self.peaks, scores)
        needed = max(float(np.ptp(positions)) / _MOST_PARTS, self.width)
        self.width = 2.0 ** math.ceil(math.log2(needed))
        parts = np.floor(positions / self.width)
        first = parts.min()
        peaks = np.full(_MOST_PARTS + 2, -np.inf)
        np.maximum.at(peaks, (parts - first).astype(np.int64), scores)
        filled = np.flatnonzero(peaks > -np.inf)
        self.starts = (first + filled) * self.width
        self.peaks = peaks[filled]
