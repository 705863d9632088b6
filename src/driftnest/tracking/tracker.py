"""Lasting ids and events, from one summary after another. `run.py` does the work, on a `TrackTable`."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import NamedTuple, Self

import numpy as np

from driftnest.kernels.arrays import Flags, Floats, Records
from driftnest.tracking import changes, matching, retirement
from driftnest.tracking.catalog import Catalog
from driftnest.tracking.events import Event, LazyProfile, with_id
from driftnest.tracking.footprints import Footprints, is_among
from driftnest.tracking.identities import Identities, renumbered
from driftnest.tracking.ids import IdAllocator
from driftnest.tracking.lives import Lives
from driftnest.tracking.run import N_STEPS, Run, Sightings, track_run
from driftnest.tracking.summary import empty_summary
from driftnest.tracking.track_table import (
    CURRENT,
    DEAD,
    DEATH,
    ENTRY,
    KINDS,
    MERGE,
    PLACE,
    RETURN,
    SPLIT,
    STATE,
    THRIVING,
    TrackTable,
)

_NO_HINTS = np.zeros((0, 3), np.int64)
_NONE = np.zeros(0, np.int64)


class Tracked(NamedTuple):
    changes: Records
    sightings: Sightings
    stop: int  # The first window that is still to do.


@dataclass
class Tracker:
    """Its table is never changed in place, so a copy is cheap, and can undo a step."""

    track_table: TrackTable
    ids: IdAllocator = field(default_factory=IdAllocator)
    protected: frozenset[int] = frozenset()  # Named or muted, so never forgotten.
    lazy_profiles: dict[int, LazyProfile] = field(default_factory=dict)  # For the pending events.
    latest: dict[int, tuple[int, float]] = field(default_factory=dict)  # Of each id's last event.

    @classmethod
    def start(cls, patience: float, gain: Floats) -> Self:
        """A change raises an event only when it has held for ``patience`` rows."""
        state = np.array(
            [(0, 0, 0, 0, 0, retirement.MAX_MICRO_CLUSTERS, 0, patience, changes.UNANNOUNCED)], STATE
        )
        space = np.zeros((2, len(gain)))
        space[1] = gain
        return cls(
            TrackTable(state, np.zeros(0, ENTRY), space[None][:0], np.zeros(0, PLACE), space[:0], space)
        )

    def __copy__(self) -> Self:
        return replace(self, ids=replace(self.ids))

    def update(
        self, catalog: Catalog, run: Run, start: int, early_ids: dict[int, int], own: Identities | None
    ) -> Tracked:
        """An algorithm may show a new cluster before a refresh. ``early_ids`` holds its id."""
        hints = [(matching.EARLY, *pair) for pair in early_ids.items()]
        if own:
            hints = [(matching.OVERRULES, -1, -1), *hints]
            hints += [(matching.OWN, *pair) for pair in own.ids.items()]
            hints += [(matching.SOURCE, *pair) for pair in (own.sources or {}).items()]
            hints += [(matching.REMEMBERED, -1, cluster) for cluster in own.remembered]
            hints += [(matching.ABSORBED, group, cluster) for cluster, group in own.absorbed.items()]
        hints += [(matching.PROTECTED, -1, cluster) for cluster in self.protected]
        lives = Lives(catalog.lives, catalog.means, catalog.variances)
        table = np.array(hints) if hints else _NO_HINTS
        track_table, lives, confirmed, sightings, stop = track_run(
            self.track_table, lives, run, start, self.ids.next_id, table, catalog.most_entries
        )
        self._take(track_table)
        catalog.lives, catalog.means, catalog.variances = lives
        return Tracked(confirmed, sightings, stop)

    def events_of(self, confirmed: Records, lazy_profiles: dict[int, dict[int, LazyProfile]]) -> list[Event]:
        """``lazy_profiles`` are by window and id. All parts of a split or a merge are one event."""
        parts: dict[tuple[int, int, int], list[tuple[int, float, int]]] = {}
        for step, kind, cluster, other, row, time in confirmed.tolist():
            parts.setdefault((step, kind, other if kind in (SPLIT, MERGE) else cluster), []).append(
                (row, time, cluster)
            )
        ranked = [
            (step, kind >= DEATH, min(own)[0], subject, kind, own)
            for (step, kind, subject), own in parts.items()
        ]
        events = []
        windows = sorted(lazy_profiles, reverse=True)
        latest = self.latest
        for step, _, _, subject, kind, own in sorted(ranked):
            while windows and windows[-1] <= step // N_STEPS:
                self.lazy_profiles |= lazy_profiles[windows.pop()]
            ids = [subject, *(cluster for _, _, cluster in own if cluster != subject)]
            when = min(own)[:2]
            for cluster in ids:  # No event is dated before the last one that named any of its ids.
                when = max(when, latest.get(cluster, when))
            latest.update(dict.fromkeys(ids, when))
            arrived = [self.lazy_profiles.pop(cluster, None) for *_, cluster in own if kind < DEATH]
            profile = arrived[0] if arrived and kind != SPLIT else None
            events.append(Event(KINDS[kind], subject, tuple(ids[1:]), *when, profile))  # type: ignore[arg-type]
        for window in reversed(windows):
            self.lazy_profiles |= lazy_profiles[window]
        if len(latest) > 2 * len(self.track_table.entries) + 100:
            self.latest = {cluster: latest[cluster] for cluster in self.known if cluster in latest}
        return events

    def announce_pending(self, catalog: Catalog) -> list[Event]:
        """The stream may end here, so confirm the arrivals that have too many rows to go unnamed."""
        if not self.lazy_profiles:
            return []
        entries = self.track_table.entries.copy()
        entries["is_due"] = entries["is_pending"]
        return self._confirm(entries, catalog)

    def expire(self, clusters: list[int], row: int, time: float, catalog: Catalog) -> list[Event]:
        """End clusters at once, since time has passed without rows."""
        entries = self.track_table.entries.copy()
        entries["is_due"] = entries["is_pending"] & is_among(entries["id"], clusters)
        events = self._confirm(entries, catalog)
        entries = self.track_table.entries.copy()
        entries["is_due"] = ending = is_among(entries["id"], clusters)
        is_dying = ending & ((entries["change"] == 0) | (entries["change"] >= DEATH))
        for name, value in ("change", DEATH), ("change_row", row), ("change_time", time):
            entries[name][is_dying] = value
        entries["is_due"][ending & ~is_dying] = changes.SILENTLY
        events += self._confirm(entries, catalog)
        places = self.track_table.places.copy()
        places["role"][is_among(places["owner"], clusters) & (places["role"] == CURRENT)] = 0
        self._take(self.track_table._replace(places=places))
        return events

    def renumber(self, new_ids: dict[int, int]) -> None:
        """Apply a mapping that covers every id in use."""
        state, entries, centers, places, positions, space = self.track_table
        state = state.copy()
        entries = entries.copy()
        places = places.copy()
        for column in entries["id"], entries["other"], places["owner"]:
            column[:] = renumbered(column, new_ids)
        order = entries["id"].argsort()
        state["next_id"] = len(new_ids)
        self.ids = IdAllocator(len(new_ids), len(new_ids))
        self._take(TrackTable(state, entries[order], centers[order], places, positions, space))
        self.latest = {new_ids[cluster]: when for cluster, when in self.latest.items() if cluster in new_ids}
        self.lazy_profiles = {
            new_ids[old]: partial(with_id, each, new_ids[old]) for old, each in self.lazy_profiles.items()
        }

    @property
    def known(self) -> list[int]:
        """The ids of the live and of the retired tracks."""
        return self.track_table.entries["id"].tolist()

    @property
    def tracks(self) -> Records:
        return self.track_table.entries[self.track_table.entries["is_track"] > 0]

    @property
    def living(self) -> list[int]:
        entries = self.track_table.entries
        return entries["id"][entries["is_track"] > 0].tolist()

    @property
    def confirmed(self) -> list[int]:
        """The living whose arrival has had its event."""
        return [
            cluster for cluster, change in self.tracks[["id", "change"]].tolist() if not 0 < change <= RETURN
        ]

    @cached_property
    def has_past(self) -> bool:
        return (
            bool(self.track_table.state[0]["n_dead"])
            or max(self.track_table.entries["change"].tolist(), default=0) >= DEATH
        )

    def places(self, roles: int, chosen: Flags | bool = True) -> Footprints:
        places = self.track_table.places
        own = ((places["role"] & roles > 0) & chosen).nonzero()[0]
        return Footprints(
            self.track_table.positions.take(own, 0),
            places["reach"][own],
            places["owner"][own],
            places["weight"][own],
        )

    def past(self, but: Collection[int], least_rows: float) -> Footprints:
        """Return the places of the dead or dying clusters that were announced, or had so many rows."""
        entries = self.track_table.entries
        places = self.track_table.places
        is_dead = (entries["is_announced"] > 0) | (entries["retired_rows"] >= least_rows)
        roles = DEAD * is_dead + (entries["change"] == DEATH) * np.where(
            entries["is_starving"], THRIVING, CURRENT
        )
        if but:
            roles[is_among(entries["id"], list(but))] = 0
        own = np.append(roles, 0)[entries["id"].searchsorted(places["owner"])]
        return self.places(DEAD | THRIVING | CURRENT, places["role"] & own > 0)

    def _confirm(self, entries: Records, catalog: Catalog) -> list[Event]:
        self.track_table, width = self.track_table._replace(entries=entries), self.track_table.space.shape[1]
        summary = empty_summary(width)
        spaces = np.zeros((0, 2, width))
        rows = _NONE, summary.weights, summary.means, _NONE, _NONE
        run = Run(summary, np.zeros(1, np.int64), spaces, *rows, 0, 0, False, False, False)
        return self.events_of(self.update(catalog, run, 0, {}, None).changes, {})

    def _take(self, track_table: TrackTable) -> None:
        self.track_table = track_table
        self.ids.skip_to(track_table.state.item()[0])
        self.__dict__.pop("has_past", None)
