"""Rows that fit no current cluster: they may belong to a past one, or be the start of a new one."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from driftnest.kernels.arrays import Flags, Floats, Ints
from driftnest.kernels.lookup import near_each_other
from driftnest.model.engine import Birth, Engine
from driftnest.model.geometry import Euclidean
from driftnest.model.window import Window
from driftnest.tracking.board import CURRENT
from driftnest.tracking.footprints import Footprints
from driftnest.tracking.nursery import STRETCH, Nursery
from driftnest.tracking.summary import Space
from driftnest.tracking.tracker import Tracker

_NEAR = 0.5  # Two strays are near if they lie within this share of their distance from any cluster.


@dataclass
class Strays:
    crowding: ClassVar[float] = 1 / 3  # So that much background noise founds nothing.

    engine: Engine
    window: Window
    tracker: Tracker
    nursery: Nursery
    space: Space
    geometry: Euclidean

    def look_up(self, positions: Floats, labels: Ints, scores: Floats) -> None:
        """Mend the labels and scores that the engine gave, and change nothing else."""
        strays = self.among(positions, labels, scores)
        nursery = self.nursery
        for start in range(0, len(strays) if len(nursery.founders) else 0, 16 * STRETCH):
            part = strays[start : start + 16 * STRETCH]
            found = nursery.claim(self.near(positions[part], self.open_rows(nursery.founders)))
            labels[part[found >= 0]] = found[found >= 0]
            scores[part[found >= 0]] = self.claimed_score()

    def gather(
        self, positions: Floats, first_place: int, labels: Ints, scores: Floats, fewest: float, patience: int
    ) -> tuple[Nursery, list[Birth]]:
        """Do the same for rows that the window has just taken. ``fewest`` of them make a new cluster."""
        strays = self.among(positions, labels, scores)
        strays = strays[self.window.buffer.weights[first_place + strays] > 0]
        if not len(strays):
            return self.nursery, []
        nursery, found, founded = self.nursery.after(
            first_place + strays,
            lambda places, others: self.near(self.open_rows(places), self.open_rows(others)),
            fewest,
            self.crowding,
            self.tracker.ids.next_id,
            patience,
        )
        self.tracker.ids.issue(len(founded))
        labels[strays[found >= 0]] = found[found >= 0]
        scores[strays[found >= 0]] = self.claimed_score()
        births = [
            Birth(cluster, int(places[-1]) - first_place, places[-1] - places, *self.moments(places))
            for cluster, places in founded
        ]
        return nursery, births

    def among(self, positions: Floats, labels: Ints, scores: Floats) -> Ints:
        """Give rows the ids of past clusters, and return the places of those that still have none."""
        strays = (labels < 0).nonzero()[0]
        if len(strays) and self.tracker.has_past:
            found, found_scores = self.past().look_up(positions[strays], self.space)
            labels[strays], scores[strays] = found, np.minimum(scores[strays], found_scores)
            return strays[found < 0]
        return strays

    def past(self) -> Footprints:
        """A method that is prompt also remembers the clusters that were too brief for an event."""
        engine = self.engine
        own = engine.identities()
        remembered = own.remembered if own else set()
        return self.tracker.past(remembered, engine.founding_rows if engine.is_prompt else np.inf)

    def open_rows(self, places: Ints) -> Floats:
        return self.geometry.positions(self.window.buffer.values[places])

    def near(self, positions: Floats, others: Floats) -> Flags:
        space = self.space
        known = self.tracker.places(CURRENT)
        known = known.joined(self.past()) if self.tracker.has_past else known
        return near_each_other(positions, others, known.centers, *space, _NEAR)

    def claimed_score(self) -> float:
        return 0.5

    def moments(self, places: Ints) -> tuple[Floats, Floats]:
        positions = self.open_rows(places)
        return positions.mean(axis=0), positions.var(axis=0)
