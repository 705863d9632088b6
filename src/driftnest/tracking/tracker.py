"""Lasting ids and events, from one summary after another. `run.py` does the work, on a `TrackTable`."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Annotated, Any, NamedTuple, Self

import numpy as np

from driftnest.kernels.arrays import Flags, Floats, Records
from driftnest.storage.declare import rule_of, saved, schema_of
from driftnest.storage.kinds import Maybe, require
from driftnest.storage.values import Count, Id, Time
from driftnest.tracking import changes, retirement
from driftnest.tracking.catalog import Catalog
from driftnest.tracking.events import Cluster, Event, LazyProfile, developed, with_id
from driftnest.tracking.footprints import Footprints, is_among
from driftnest.tracking.identities import Identities, renumbered
from driftnest.tracking.ids import IdAllocator
from driftnest.tracking.lives import Lives
from driftnest.tracking.matching import BY_POSITION, CLAIM
from driftnest.tracking.run import N_STEPS, Run, Sightings, track_run
from driftnest.tracking.summary import empty_summary
from driftnest.tracking.track_table import (
    CURRENT,
    DEAD,
    DEATH,
    ENTRY,
    FOOTPRINT,
    KINDS,
    MERGE,
    NO_CHANGE,
    RETURN,
    SPLIT,
    STATE,
    THRIVING,
    TrackTable,
)

_NO_CLAIMS = np.zeros(0, CLAIM)
_NONE = np.zeros(0, np.int64)


class Tracked(NamedTuple):
    changes: Records
    sightings: Sightings
    stop: int  # The first window that is still to do.


class _Developed(Maybe):
    """A profile that is computed when it is saved, and so loads as a plain one."""

    def dump(self, value: Any) -> Any:
        return super().dump(developed(value))


_PendingProfile = Annotated[LazyProfile | Cluster | None, _Developed(schema_of(Cluster))]


@saved
@dataclass
class Tracker:
    """Gives lasting ids to each window's clusters, and confirms their changes as events.

    Its table is never changed in place, so a copy is cheap, and can undo a step.
    """

    track_table: TrackTable
    ids: IdAllocator = field(default_factory=IdAllocator)
    protected: frozenset[Id] = frozenset()  # Named or muted, so never forgotten.
    lazy_profiles: dict[Id, _PendingProfile] = field(default_factory=dict)  # For the pending events.
    latest: dict[Id, tuple[Count, Time]] = field(default_factory=dict)  # Of each id's last event.

    @classmethod
    def start(cls, patience: float, gain: Floats) -> Self:
        """A change raises an event only when it has held for ``patience`` rows."""
        state = np.zeros(1, STATE.dtype)
        state["most_dead"] = retirement.MAX_MICRO_CLUSTERS
        state["patience"] = patience
        state["unannounced"] = changes.UNANNOUNCED
        width = len(gain)
        entries = np.zeros(0, ENTRY.dtype)
        centers = np.zeros((0, 2, width))
        footprints = np.zeros(0, FOOTPRINT.dtype)
        positions = np.zeros((0, width))
        space = np.zeros((2, width))
        space[1] = gain
        return cls(TrackTable(state, entries, centers, footprints, positions, space))

    def __copy__(self) -> Self:
        return replace(self, ids=replace(self.ids))

    def update(
        self, catalog: Catalog, run: Run, start: int, early_ids: dict[int, int], own: Identities | None
    ) -> Tracked:
        """Track a run's windows from ``start`` on.

        ``early_ids`` and ``own`` are about the groups of that window: the ids that the algorithm has shown
        before this refresh, and those that it recognizes.
        """
        track_table = _with_flags(self.track_table, own) if own else self.track_table
        claims = self._claims(run, start, early_ids, own) if own or early_ids else _NO_CLAIMS
        protected = np.array(list(self.protected), np.int64) if self.protected else _NONE
        lives = Lives(catalog.lives, catalog.means, catalog.variances)
        track_table, lives, confirmed, sightings, stop = track_run(
            track_table, lives, run, start, self.ids.next_id, claims, protected, catalog.most_entries
        )
        self._take(track_table)
        catalog.lives, catalog.means, catalog.variances = lives
        return Tracked(confirmed, sightings, stop)

    def events_of(self, confirmed: Records, lazy_profiles: dict[int, dict[int, LazyProfile]]) -> list[Event]:
        """``lazy_profiles`` are by window and id. All parts of a split or a merge are one event."""
        by_event: dict[tuple[int, int, int], list[tuple[int, float, int]]] = {}
        for step, kind, cluster, other, row, time in confirmed.tolist():
            subject = other if kind in (SPLIT, MERGE) else cluster
            by_event.setdefault((step, kind, subject), []).append((row, time, cluster))
        # Within a step, arrivals come before departures, and then earlier rows first.
        ranked = [
            (step, kind >= DEATH, min(parts)[0], subject, kind, parts)
            for (step, kind, subject), parts in by_event.items()
        ]
        events = []
        windows = sorted(lazy_profiles, reverse=True)
        latest = self.latest
        for step, _, _, subject, kind, parts in sorted(ranked):
            while windows and windows[-1] <= step // N_STEPS:
                self.lazy_profiles |= lazy_profiles[windows.pop()]
            ids = [subject, *(cluster for _, _, cluster in parts if cluster != subject)]
            when = min(parts)[:2]
            for cluster in ids:  # No event is dated before the last one that named any of its ids.
                when = max(when, latest.get(cluster, when))
            latest.update(dict.fromkeys(ids, when))
            profile = None
            if kind < DEATH:
                profiles = [self.lazy_profiles.pop(cluster, None) for _, _, cluster in parts]
                profile = None if kind == SPLIT else profiles[0]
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
        is_ending = is_among(entries["id"], clusters)
        is_dying = is_ending & ((entries["change"] == NO_CHANGE) | (entries["change"] >= DEATH))
        entries["change"][is_dying] = DEATH
        entries["change_row"][is_dying] = row
        entries["change_time"][is_dying] = time
        entries["is_due"] = is_dying
        entries["is_due"][is_ending & ~is_dying] = changes.SILENTLY
        events += self._confirm(entries, catalog)
        footprints = self.track_table.footprints.copy()
        footprints["role"][is_among(footprints["owner"], clusters) & (footprints["role"] == CURRENT)] = 0
        self._take(self.track_table._replace(footprints=footprints))
        return events

    def renumber(self, new_ids: dict[int, int]) -> None:
        """Apply a mapping that covers every id in use."""
        state, entries, centers, footprints, positions, space = self.track_table
        state = state.copy()
        entries = entries.copy()
        footprints = footprints.copy()
        for column in entries["id"], entries["other"], footprints["owner"]:
            column[:] = renumbered(column, new_ids)
        order = entries["id"].argsort()
        state["next_id"] = len(new_ids)
        self.ids = IdAllocator(len(new_ids), len(new_ids))
        self._take(TrackTable(state, entries[order], centers[order], footprints, positions, space))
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
        tracks = self.tracks[["id", "change"]].tolist()
        return [cluster for cluster, change in tracks if not NO_CHANGE < change <= RETURN]

    @cached_property
    def has_past(self) -> bool:
        """Whether any cluster is retired or departing."""
        if self.track_table.state[0]["n_dead"]:
            return True
        return max(self.track_table.entries["change"].tolist(), default=NO_CHANGE) >= DEATH

    def footprints(self, roles: int, chosen: Flags | bool = True) -> Footprints:
        """Return the chosen footprints that have any of these roles."""
        footprints = self.track_table.footprints
        indices = ((footprints["role"] & roles > 0) & chosen).nonzero()[0]
        return Footprints(
            self.track_table.positions.take(indices, 0),
            footprints["reach"][indices],
            footprints["owner"][indices],
            footprints["weight"][indices],
        )

    def past(self, but: Collection[int], least_rows: float) -> Footprints:
        """Return the footprints of the dead or dying clusters that were announced, or had so many rows."""
        entries = self.track_table.entries
        footprints = self.track_table.footprints
        is_dead = (entries["is_announced"] > 0) | (entries["retired_rows"] >= least_rows)
        is_dying = entries["change"] == DEATH
        roles = DEAD * is_dead + is_dying * np.where(entries["is_starving"], THRIVING, CURRENT)
        if but:
            roles[is_among(entries["id"], list(but))] = 0
        wanted_roles = np.append(roles, 0)[entries["id"].searchsorted(footprints["owner"])]
        return self.footprints(DEAD | THRIVING | CURRENT, footprints["role"] & wanted_roles > 0)

    def _claims(
        self, run: Run, window: int, early_ids: dict[int, int], identities: Identities | None
    ) -> Records:
        """Return a `CLAIM` for each group of a window."""
        groups = run.summary.labels[run.bounds[window] : run.bounds[window + 1]]
        known = set(self.known) if identities else set()
        claims = []
        for group in range(groups.max(initial=-1) + 1):
            early = early_ids.get(group, -1)
            if identities:
                recognized = identities.ids.get(group, -1)
                source = (identities.sources or {}).get(group, -1)
                claims.append((recognized if recognized in known else early, recognized >= 0, source))
            else:
                claims.append((early, False, BY_POSITION))
        return np.array(claims, CLAIM)

    def _confirm(self, entries: Records, catalog: Catalog) -> list[Event]:
        """Take these entries, and confirm the changes that they mark as due, by a run with no windows."""
        self.track_table = self.track_table._replace(entries=entries)
        width = self.track_table.space.shape[1]
        summary = empty_summary(width)
        run = Run(
            summary=summary,
            bounds=np.zeros(1, np.int64),
            spaces=np.zeros((0, 2, width)),
            row_groups=_NONE,
            times=summary.weights,
            positions=summary.means,
            labels=_NONE,
            micro_labels=_NONE,
            first_row=0,
            n_new=0,
            closes=False,
            is_last=False,
            stands_alone=False,
        )
        return self.events_of(self.update(catalog, run, 0, {}, None).changes, {})

    def _take(self, track_table: TrackTable) -> None:
        self.track_table = track_table
        self.ids.skip_to(track_table.state.item()[0])
        self.__dict__.pop("has_past", None)


@rule_of(Tracker)
def _ids_were_issued(tracker: Any, settings: Any) -> None:
    table = tracker.track_table
    next_id = tracker.ids.next_id
    require((table.entries["id"] < next_id).all(), "an id was never issued")
    require(max(tracker.ids.first_new_id, table.state[0]["next_id"]) <= next_id, "an id was never issued")


def _with_flags(track_table: TrackTable, identities: Identities) -> TrackTable:
    """Return a copy in which the tracks that an algorithm remembers, or has merged, are marked."""
    entries = track_table.entries.copy()
    entries["is_remembered"] = is_among(entries["id"], list(identities.remembered))
    for cluster, group in identities.absorbed.items():
        entries["absorber"][entries["id"] == cluster] = group
    return track_table._replace(entries=entries)
