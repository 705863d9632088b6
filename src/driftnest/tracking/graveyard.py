"""A bounded memory of dead clusters, so that one that comes back gets its old id."""

from dataclasses import dataclass, field

import numpy as np

from driftnest.storage.schema.tracking import GRAVE, GRAVEYARD
from driftnest.tracking.footprints import Footprints, is_among
from driftnest.tracking.summary import Space

MAX_MICRO_CLUSTERS = 2048
MAX_MICRO_CLUSTERS_EACH = 48


@GRAVE.bind
@dataclass(frozen=True)
class Grave:
    birth_time: float
    is_announced: bool = True  # If not, it was a flicker. It keeps its id in case it is here to stay.
    n_rows: int = 0  # Those that it has labeled with no event to show for them.


@GRAVEYARD.bind
@dataclass
class Graveyard:
    footprints: Footprints  # The longest dead come first.
    graves: dict[int, Grave] = field(default_factory=dict)
    protected: frozenset[int] = frozenset()  # Named or muted, so never forgotten.

    def bury(self, cluster: int, grave: Grave, footprints: Footprints, space: Space) -> None:
        """When there is no room, flickers are forgotten first, and then the longest dead."""
        self.forget(cluster)
        if len(footprints.owners):
            self.footprints = self.footprints.joined(footprints.thinned(MAX_MICRO_CLUSTERS_EACH, space))
            self.graves[cluster] = grave
        while len(self.footprints.owners) > MAX_MICRO_CLUSTERS and self.graves.keys() - self.protected:
            others = (dead for dead in self.graves if dead not in self.protected)
            self.forget(min(others, key=lambda dead: self.graves[dead].is_announced))

    def forget(self, cluster: int) -> None:
        if self.graves.pop(cluster, None):
            self.footprints = self.footprints.select(self.footprints.owners != cluster)

    def recognize(
        self, new: Footprints, weights: dict[int, float], alive: Footprints, living: set[int], space: Space
    ) -> dict[int, int]:
        """Return the dead id for each of these new groups that lies nearer to it than to the living."""
        if not self.graves or not weights:
            return {}
        new = new.owned_by(list(weights))
        dead = self.footprints
        if on_trial := list(living & self.graves.keys()):
            dead = dead._replace(owners=np.where(is_among(dead.owners, on_trial), -1, dead.owners))
        returns: dict[int, int] = {}
        flows = new.flows_to(alive.joined(dead), space, most_growth=np.inf)[1]  # The dead are very light.
        for group, dead_id, weight in sorted(flows, key=lambda flow: -flow[2]):
            if weight > weights[group] / 2 and dead_id not in living and dead_id not in returns.values():
                returns[group] = dead_id
        return returns
