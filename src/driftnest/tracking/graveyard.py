"""A bounded memory of dead clusters, so that one that comes back gets its old id."""

from dataclasses import dataclass, field

import numpy as np

from driftnest.storage.schema.tracking import GRAVEYARD
from driftnest.tracking.footprints import Footprints, is_among
from driftnest.tracking.summary import Space

MAX_MICRO_CLUSTERS = 2048
MAX_MICRO_CLUSTERS_EACH = 128


@GRAVEYARD.bind
@dataclass
class Graveyard:
    footprints: Footprints  # The longest dead come first, and are forgotten first.
    birth_times: dict[int, float] = field(default_factory=dict)

    def bury(self, cluster: int, birth_time: float, footprints: Footprints) -> None:
        heaviest = (-footprints.weights).argsort(kind="stable")[:MAX_MICRO_CLUSTERS_EACH]
        self.footprints = self.footprints.joined(footprints.take(heaviest))
        self.birth_times[cluster] = birth_time
        while len(self.footprints.owners) > MAX_MICRO_CLUSTERS:
            self.forget(int(self.footprints.owners[0]))

    def forget(self, cluster: int) -> None:
        self.footprints = self.footprints.select(self.footprints.owners != cluster)
        self.birth_times.pop(cluster, None)

    def recognize(
        self, new: Footprints, weights: dict[int, float], alive: Footprints, living: set[int], space: Space
    ) -> dict[int, int]:
        """Return the dead id for each of these new groups that lies nearer to it than to the living."""
        if not self.birth_times or not weights:
            return {}
        new = new.owned_by(list(weights))
        dead = self.footprints
        if on_trial := list(living & self.birth_times.keys()):
            dead = dead._replace(owners=np.where(is_among(dead.owners, on_trial), -1, dead.owners))
        returns: dict[int, int] = {}
        flows = new.flows_to(alive.joined(dead), space, most_growth=np.inf)[1]  # The dead are very light.
        for group, dead_id, weight in sorted(flows, key=lambda flow: -flow[2]):
            if weight > weights[group] / 2 and dead_id not in living and dead_id not in returns.values():
                returns[group] = dead_id
        return returns
