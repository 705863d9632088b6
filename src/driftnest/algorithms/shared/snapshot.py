"""The part of an engine that labels rows from the last refresh alone."""

from dataclasses import dataclass
from functools import cached_property

from driftnest.kernels.arrays import Floats, Ints
from driftnest.kernels.lookup import Lookup, look_up
from driftnest.model.engine import Engine, drop_caches
from driftnest.storage.declare import saved
from driftnest.tracking.identities import renumbered
from driftnest.tracking.summary import Space, Summary


@saved
@dataclass(kw_only=True)
class SnapshotEngine(Engine):
    """An algorithm that takes in a whole window at each refresh."""

    summary: Summary | None = None
    space: Space | None = None

    def adopt(self, summary: Summary, space: Space) -> None:
        self.summary = summary
        self.space = space
        drop_caches(self)

    def relabel(self, new_ids: dict[int, int]) -> None:
        if self.summary and self.space:
            self.adopt(self.summary._replace(labels=renumbered(self.summary.labels, new_ids)), self.space)

    @cached_property
    def lookup(self) -> Lookup | None:
        """Built on demand, since a call that spans many windows needs only the last."""
        return self.summary.lookup(self.space) if self.summary and self.space else None

    @property
    def current(self) -> Summary | None:
        return self.summary

    def predict(self, positions: Floats, labels: Ints, scores: Floats) -> None:
        if self.lookup:
            look_up(self.lookup, positions, labels, scores)
        else:
            labels[:] = -1
            scores[:] = 1.0
