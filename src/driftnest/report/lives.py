"""A cluster's whole life, taken from the rows that carry its id in the output.

Every sum is made row by row, so that nothing depends on how the rows were cut into batches.
"""

from dataclasses import dataclass, field
from typing import Annotated, Self

import numpy as np

from driftnest.kernels.arrays import Floats, Ints
from driftnest.kernels.jit import kernel
from driftnest.pipeline.outputs.alert_log import Moment
from driftnest.pipeline.outputs.examples import N_EXAMPLES
from driftnest.storage.declare import saved
from driftnest.storage.kinds import FEATURES, Array, real
from driftnest.storage.values import AMOUNT, Amount, Count
from driftnest.tracking.lives import SHORTEST_ABSENCE, USUAL_GAPS

MOST_GAPS = 60
_GAPS_WHILE_HERE = 4


@saved
@dataclass
class Card:
    first: Moment
    last: Moment
    # Of the row numbers: their count, mean, and sum of squared deviations.
    tally: Annotated[Floats, Array(AMOUNT, 3)]
    # Of each feature: its mean, its sum of squared deviations, and its co-moment with the row numbers.
    moments: Annotated[Floats, Array(real(-1e230, 1e230), 3, FEATURES)]
    n_rows: Count = 0
    gaps: list[tuple[Moment, Moment]] = field(default_factory=list)  # The longest between two of its rows.
    examples: list[tuple[Amount, Count, str]] = field(default_factory=list)  # A rank, a row and its cells.
    about: str = ""  # For text, since the model may forget it.
    is_alerted: bool = False

    @classmethod
    def start(cls, first: Moment, n_features: int) -> Self:
        return cls(first, first, np.zeros(3), np.zeros((3, n_features)))

    def add(self, rows: Floats, indices: Ints, first_row: int, times: Floats) -> None:
        """``indices`` pick the cluster's from the rows, which begin at ``first_row`` of the stream."""
        _sum_up(rows, indices, first_row, self.tally, self.moments)

        def moment(nth: int) -> Moment:
            return (first_row + int(indices[nth]), float(times[indices[nth]])) if nth >= 0 else self.last

        lengths = np.diff(indices, prepend=self.last[0] - first_row)
        long = np.flatnonzero(lengths > SHORTEST_ABSENCE)
        longest = np.sort(long[np.argsort(-lengths[long], kind="stable")[:MOST_GAPS]])
        gaps = [(moment(nth - 1), moment(nth)) for nth in longest.tolist()]
        if gaps:
            self.gaps = sorted(sorted(self.gaps + gaps, key=_length, reverse=True)[:MOST_GAPS])
        self.last = moment(len(indices) - 1)
        self.n_rows += len(indices)

    def offer(self, ranks: Floats, indices: Ints, first_row: int) -> list[int]:
        """Take the rows of lowest rank as examples. Return the indices of those that still need cells."""
        if len(self.examples) == N_EXAMPLES:
            indices = indices[ranks[indices] < self.examples[-1][0]]
        best = indices[np.argsort(ranks[indices], kind="stable")[:N_EXAMPLES]].tolist()
        offered = [(float(ranks[index]), first_row + index, "") for index in best]
        self.examples = sorted(self.examples + offered)[:N_EXAMPLES]
        return [row - first_row for _, row, _ in self.examples if row >= first_row]

    def is_here(self, last_row: int) -> bool:
        """Tell whether its rows still came about as often as usual, up to this row."""
        return last_row - self.last[0] <= _GAPS_WHILE_HERE * self._usual_gap()

    def visits(self) -> list[tuple[Moment, Moment]]:
        """An absence is a gap that is long for this cluster. A rare cluster has long gaps all the time."""
        usual = self._usual_gap()
        absences = [gap for gap in self.gaps if _length(gap) > USUAL_GAPS * usual]
        ends = [self.first, *(end for gap in absences for end in gap), self.last]
        return list(zip(ends[::2], ends[1::2], strict=True))

    def _usual_gap(self) -> float:
        span = self.last[0] - self.first[0]
        n_short = self.n_rows - 1 - len(self.gaps)
        if n_short > len(self.gaps):
            return (span - sum(map(_length, self.gaps))) / n_short
        return span / max(self.n_rows - 1, 1)


def row_hashes(rows: Ints) -> Floats:
    hashes = (rows + 1).astype(np.uint64)
    for _ in range(2):
        hashes *= np.uint64(0x9E3779B97F4A7C15)
        hashes ^= hashes >> np.uint64(31)
    return hashes / 2.0**64


def _length(gap: tuple[Moment, Moment]) -> int:
    return gap[1][0] - gap[0][0]


@kernel
def _sum_up(rows: Floats, indices: Ints, first_row: int, tally: Floats, moments: Floats) -> None:
    """Welford's updates."""
    for position in range(len(indices)):
        index = indices[position]
        tally[0] += 1
        share = 1 / tally[0]
        ahead = first_row + index - tally[1]
        tally[1] += share * ahead
        tally[2] += (1 - share) * ahead * ahead
        for feature in range(min(rows.shape[1], moments.shape[1])):
            gap = rows[index, feature] - moments[0, feature]
            moments[0, feature] += share * gap
            moments[1, feature] += (1 - share) * gap * gap
            moments[2, feature] += (1 - share) * gap * ahead
