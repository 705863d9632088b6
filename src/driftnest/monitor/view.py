"""One key at its latest row: what the code that opens and closes incidents reads of the arrays."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from driftnest.kernels.arrays import Floats, Records
from driftnest.monitor.constants import BLOCK_ROWS
from driftnest.monitor.state import DEVIATION, NONE, POOLED, State


class Moment(NamedTuple):
    row: int
    time: float


class Latest(NamedTuple):
    """A key's latest rows, oldest first."""

    labels: list[int]
    moments: list[Moment]

    def labels_since(self, row: int) -> list[int]:
        return [label for label, moment in zip(*self, strict=True) if moment.row >= row]

    def label_at(self, row: int) -> int | None:
        return next((label for label, moment in zip(*self, strict=True) if moment.row == row), None)


@dataclass
class KeyView:
    state: State
    lines: Records
    number: int
    is_fleet: bool

    @cached_property
    def key(self) -> Records:
        return self.state.keys.table[self.number]

    @cached_property
    def now(self) -> Moment:
        return Moment(int(self.key["row"]), float(self.key["time"]))

    @property
    def onset(self) -> Moment:
        """The first row since the score was last calm."""
        if self.key["onset"] == NONE:
            return self.now
        return Moment(int(self.key["onset"]), float(self.key["onset_time"]))

    @property
    def n_readings(self) -> int:
        return len(self.state.resolutions)

    @property
    def past(self) -> Floats:
        return self.state.keys.readings[self.number]

    @cached_property
    def case(self) -> Records:
        return self.state.cases.table[self.key["case"]]

    @property
    def claims(self) -> Records:
        return self.state.cases.claims[self.key["case"]]

    @property
    def visits(self) -> Records:
        return self.state.cases.visits[self.key["case"]]

    @property
    def evidence(self) -> Floats:
        return self.state.cases.evidence[self.key["case"]]

    @property
    def examples(self) -> Floats:
        return self.state.cases.examples[self.key["case"]]

    @property
    def limit(self) -> float:
        """The share of its bar at which a statistic pages by itself."""
        return 2 * float(self.case["back"])

    @cached_property
    def latest(self) -> Latest:
        n_rows = int(self.key["n_rows"])
        ring_slots = np.arange(max(n_rows - BLOCK_ROWS, 0), n_rows) % BLOCK_ROWS
        moments = self.state.keys.moments[self.number, ring_slots].tolist()
        labels = self.state.keys.labels[self.number, ring_slots].tolist()
        return Latest(labels, [Moment(int(row), time) for row, time in moments])

    @property
    def pace(self) -> float:
        """The mean time between its latest rows."""
        moments = self.latest.moments
        return (moments[-1].time - moments[0].time) / max(len(moments) - 1, 1)

    @property
    def worst_label(self) -> int:
        """The label of the waiting page's worst row. A birth may have changed it."""
        label = self.latest.label_at(self.case["worst_row"])
        return max(int(self.case["worst_label"]) if label is None else label, -1)

    @property
    def profile(self) -> int:
        return POOLED if self.key["profile"] == NONE else int(self.key["profile"])

    def deviation_of(self, line: int) -> float:
        """Return how far a line's single rows usually lie from its center."""
        return float(self.state.profiles.bars[self.profile, DEVIATION, 0, line])

    def counts_before(self, row: int) -> dict[int, int]:
        """Return how many rows each cluster had before one of the latest. It is empty if keys share them."""
        if self.is_fleet:
            return {}
        counts = Counter(dict(self.state.clusters.table[["id", "n_rows"]].tolist()))
        counts.subtract(label for label in self.latest.labels_since(row) if label in counts)
        return dict(counts)

    def cluster(self, label: int) -> Records:
        """Return a known cluster's entry."""
        table = self.state.clusters.table
        return table[table["id"].searchsorted(label)]

    def usual_share(self, label: int) -> float:
        return float((self.cluster(label)["n_usual"] + 1) / (self.state.totals[0]["n_usual"] + 1))
