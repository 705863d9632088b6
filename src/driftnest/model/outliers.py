"""Rows that fit no current cluster: they may belong to a past one, or be the start of a new one."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from driftnest.kernels.arrays import Flags, Floats, Ints
from driftnest.kernels.lookup import near_each_other
from driftnest.model.engine import Birth, Engine
from driftnest.model.geometry import Euclidean
from driftnest.model.window import Window
from driftnest.tracking.footprints import Footprints
from driftnest.tracking.outlier_buffer import STRETCH, OutlierBuffer
from driftnest.tracking.summary import Space
from driftnest.tracking.track_table import CURRENT
from driftnest.tracking.tracker import Tracker

_NEAR = 0.5  # Two outliers are near if they lie within this share of their distance from any cluster.


@dataclass
class Outliers:
    crowding: ClassVar[float] = 1 / 3  # So that much background noise forms no cluster.
    fewest_rows: ClassVar[int] = 12  # The outliers that must gather to form one.

    engine: Engine
    window: Window
    tracker: Tracker
    outlier_buffer: OutlierBuffer
    space: Space
    geometry: Euclidean

    def look_up(self, positions: Floats, labels: Ints, scores: Floats) -> None:
        """Mend the labels and scores that the engine gave, and change nothing else."""
        outliers = self.among(positions, labels, scores)
        outlier_buffer = self.outlier_buffer
        for start in range(0, len(outliers) if len(outlier_buffer.seed_rows) else 0, 16 * STRETCH):
            part = outliers[start : start + 16 * STRETCH]
            found = outlier_buffer.claim(self.near(positions[part], self.open_rows(outlier_buffer.seed_rows)))
            labels[part[found >= 0]] = found[found >= 0]
            scores[part[found >= 0]] = self.claimed_score()

    def gather(
        self, positions: Floats, first_slot: int, labels: Ints, scores: Floats, fewest: float, patience: int
    ) -> tuple[OutlierBuffer, list[Birth]]:
        """Do the same for rows that the window has just taken. ``fewest`` of them make a new cluster."""
        outliers = self.among(positions, labels, scores)
        outliers = outliers[self.window.buffer.weights[first_slot + outliers] > 0]
        if not len(outliers):
            return self.outlier_buffer, []
        outlier_buffer, found, created = self.outlier_buffer.after(
            first_slot + outliers,
            lambda slots, others: self.near(self.open_rows(slots), self.open_rows(others)),
            fewest,
            self.crowding,
            self.tracker.ids.next_id,
            patience,
        )
        self.tracker.ids.issue(len(created))
        labels[outliers[found >= 0]] = found[found >= 0]
        scores[outliers[found >= 0]] = self.claimed_score()
        births = [
            Birth(cluster, int(slots[-1]) - first_slot, slots[-1] - slots, *self.moments(slots))
            for cluster, slots in created
        ]
        return outlier_buffer, births

    def among(self, positions: Floats, labels: Ints, scores: Floats) -> Ints:
        """Give rows the ids of past clusters, and return the indices of those that still have none."""
        outliers = (labels < 0).nonzero()[0]
        if len(outliers) and self.tracker.has_past:
            found, found_scores = self.past().look_up(positions[outliers], self.space)
            labels[outliers], scores[outliers] = found, np.minimum(scores[outliers], found_scores)
            return outliers[found < 0]
        return outliers

    def past(self) -> Footprints:
        """An online method also remembers the clusters that were too brief for an event."""
        return self.tracker.past((), self.fewest_rows if self.engine.is_online else np.inf)

    def open_rows(self, slots: Ints) -> Floats:
        return self.geometry.positions(self.window.buffer.values[slots])

    def near(self, positions: Floats, others: Floats) -> Flags:
        space = self.space
        known = self.tracker.footprints(CURRENT)
        known = known.joined(self.past()) if self.tracker.has_past else known
        return near_each_other(positions, others, known.centers, *space, _NEAR)

    def claimed_score(self) -> float:
        return 0.5

    def moments(self, slots: Ints) -> tuple[Floats, Floats]:
        positions = self.open_rows(slots)
        return positions.mean(axis=0), positions.var(axis=0)
