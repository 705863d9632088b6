"""The tracker in plain Python, with an object for each track, which the compiled one must match."""

from collections import defaultdict
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import numpy as np

from driftnest.kernels.arrays import Flags, Floats, Ints
from driftnest.kernels.moments import group_moments, numbered
from driftnest.tracking.events import Event, EventKind
from driftnest.tracking.identities import Identities
from driftnest.tracking.summary import Space, Summary

MOST_GROWTH, MAX_MICRO_CLUSTERS, MAX_MICRO_CLUSTERS_EACH = 20.0, 2048, 48
_LEAST_SHARE, _STARVING, _USUAL_MEMORY, _UNANNOUNCED, _RETURN_ROWS, _RESCALING = (
    0.25,
    0.25,
    0.95,
    0.008,
    20,
    1.1,
)
is_among = np.isin


class Footprints(NamedTuple):
    """Micro-clusters, each with the cluster that owns it. An owner of -1 is ignored."""

    centers: Floats
    reach: Floats
    owners: Ints
    weights: Floats

    def select(self, chosen: Flags) -> "Footprints":
        return self.take(chosen.nonzero()[0])

    def take(self, places: Ints) -> "Footprints":
        return Footprints(
            self.centers.take(places, 0), self.reach[places], self.owners[places], self.weights[places]
        )

    def owned_by(self, owners: list[int]) -> "Footprints":
        return self.select(is_among(self.owners, owners))

    def joined(self, other: "Footprints") -> "Footprints":
        return Footprints._make([np.concatenate(pair) for pair in zip(self, other, strict=True)])

    def rescaled(self, old_gain: Floats, new_gain: Floats) -> "Footprints":
        """Stretch each owner's reach as much as a new scale stretches its cluster."""
        owners, groups = numbered(self.owners + 1)
        variances = group_moments(self.centers, np.ones(len(groups)), groups, len(owners))[2]
        shares = np.minimum(np.sqrt(variances) * old_gain, 1e50) ** 2 + 1e-100
        stretch = np.sqrt(shares @ np.minimum(new_gain / old_gain, 1e50) ** 2 / shares.sum(axis=1))
        return self._replace(reach=np.minimum(self.reach, 1e100) * stretch[groups])

    def thinned(self, most: int, space: Space) -> "Footprints":
        """Keep some of one owner's micro-clusters. Each then reaches as far as those that it stands for."""
        if len(self.owners) <= most:
            return self
        kept = self.take(np.arange(most) * len(self.owners) // most)
        nearest = kept.nearest(self.centers, space)
        gaps = np.minimum(np.abs(self.centers - kept.centers[nearest]) * space.gain, 1e100)
        np.maximum.at(kept.reach, nearest, np.hypot(np.linalg.norm(gaps, axis=1), self.reach))
        return kept._replace(weights=np.bincount(nearest, self.weights, most).astype(float))

    def nearest(self, positions, space):
        return np.linalg.norm((positions[:, None] - self.centers) * space.gain, axis=2).argmin(axis=1)

    def flows_to(self, other, space, most_growth=MOST_GROWTH):
        """Send each micro-cluster to the owner of the nearest other one within reach."""
        other, targets, sent = (
            other.select(other.owners >= 0),
            np.full(len(self.owners), -1),
            defaultdict(float),
        )
        room = most_growth * other.weights
        for index, near in enumerate(other.nearest(self.centers, space) if len(other.owners) else ()):
            gap = np.linalg.norm((self.centers[index] - other.centers[near]) * space.gain)
            if self.owners[index] >= 0 and gap <= max(self.reach[index], other.reach[near]):
                targets[index], weight = other.owners[near], min(self.weights[index], room[near])
                room[near] -= weight
                sent[int(self.owners[index]), int(targets[index])] += weight
        return targets, [(*pair, weight) for pair, weight in sent.items()]


def no_footprints(n_features: int) -> Footprints:
    return Footprints(np.zeros((0, n_features)), np.zeros(0), np.zeros(0, np.int64), np.zeros(0))


@dataclass(frozen=True)
class Grave:
    birth_time: float
    is_announced: bool = True  # If not, it was a flicker. It keeps its id in case it is here to stay.
    n_rows: int = 0  # Those that it has labeled with no event to show for them.


@dataclass
class Graveyard:
    footprints: Footprints  # The longest dead come first.
    retired_tracks: dict[int, Grave] = field(default_factory=dict)
    protected: frozenset[int] = frozenset()  # Named or muted, so never forgotten.

    def bury(self, cluster: int, retired_track: Grave, footprints: Footprints, space: Space) -> None:
        self.forget(cluster)
        if len(footprints.owners):
            self.footprints = self.footprints.joined(footprints.thinned(MAX_MICRO_CLUSTERS_EACH, space))
            self.retired_tracks[cluster] = retired_track

    def make_room(self) -> None:
        """Flickers are forgotten first, and then the longest dead."""
        while (
            len(self.footprints.owners) > MAX_MICRO_CLUSTERS and self.retired_tracks.keys() - self.protected
        ):
            others = (dead for dead in self.retired_tracks if dead not in self.protected)
            self.forget(min(others, key=lambda dead: self.retired_tracks[dead].is_announced))

    def forget(self, cluster: int) -> None:
        if self.retired_tracks.pop(cluster, None):
            self.footprints = self.footprints.select(self.footprints.owners != cluster)

    def recognize(
        self, new: Footprints, weights: dict[int, float], alive: Footprints, living: set[int], space: Space
    ) -> dict[int, int]:
        """Return the dead id for each of these new groups that lies nearer to it than to the living."""
        if not self.retired_tracks or not weights:
            return {}
        new = new.owned_by(list(weights))
        dead = self.footprints
        if on_trial := list(living & self.retired_tracks.keys()):
            dead = dead._replace(owners=np.where(is_among(dead.owners, on_trial), -1, dead.owners))
        returns: dict[int, int] = {}
        flows = new.flows_to(alive.joined(dead), space, most_growth=np.inf)[1]  # The dead are very light.
        for group, dead_id, weight in sorted(flows, key=lambda flow: -flow[2]):
            if weight > weights[group] / 2 and dead_id not in living and dead_id not in returns.values():
                returns[group] = dead_id
        return returns


class Matches(NamedTuple):
    ids: dict[int, int]  # New group -> the id that it continues.
    sources: dict[int, int]  # New group -> the id that held most of its place.
    destinations: dict[int, int]  # Id -> the new group that holds most of its place.
    nearest_ids: Ints  # For each new micro-cluster.


def overruled(matches: Matches, own: Identities, known: set[int], living: set[int]) -> Matches:
    """An id that the algorithm recognizes overrules the match by position. Any other is a birth."""
    ids = {group: cluster for group, cluster in matches.ids.items() if cluster not in own.remembered}
    ids = {group: cluster for group, cluster in ids.items() if own.ids.get(group) not in known}
    ids |= {group: cluster for group, cluster in own.ids.items() if cluster in living}
    destinations = matches.destinations | dict.fromkeys(own.remembered, -1) | own.absorbed
    return Matches(ids, own.sources or {}, destinations, matches.nearest_ids)


def match(
    old: Footprints, old_weights: dict[int, float], new: Footprints, new_weights: list[float], space: Space
) -> Matches:
    """Pair clusters by the weight that they share, largest first, so the larger part keeps an id.

    Weight is followed in both directions. If a cluster is one micro-cluster, the new-to-old
    direction alone cannot see a merge, and the old-to-new one cannot see a split.
    """
    shared: dict[tuple[int, int], float] = {}
    sources: dict[int, int] = {}
    destinations: dict[int, int] = {}
    nearest_ids, flows = new.flows_to(old, space)
    for group, old_id, weight in flows:
        shared[old_id, group] = weight
        if weight > new_weights[group] / 2:
            sources[group] = old_id
    if len(set(sources.values())) == len(new_weights) == len(old_weights):  # The usual case: one to one.
        return Matches(dict(sources), sources, destinations, nearest_ids)
    heaviest_first = new.take((-new.weights).argsort(kind="stable"))  # The first of equals takes a flow.
    for old_id, group, weight in old.flows_to(heaviest_first, space)[1]:
        shared[old_id, group] = max(weight, shared.get((old_id, group), 0.0))
        if weight > old_weights[old_id] / 2:
            destinations[old_id] = group

    pairs = []
    for (old_id, group), weight in shared.items():
        smaller = min(old_weights[old_id], new_weights[group])
        if weight >= _LEAST_SHARE * smaller:
            pairs.append((-min(weight, smaller), -weight, old_id, group))
    ids: dict[int, int] = {}
    taken = set()
    for _, _, old_id, group in sorted(pairs):
        if group not in ids and old_id not in taken:
            ids[group] = old_id
            taken.add(old_id)
    return Matches(ids, sources, destinations, nearest_ids)


class Span(NamedTuple):
    """The rows of the open window."""

    first_row: int
    times: Floats
    groups: Ints  # The group of each row in the new summary, or -1.
    n_new: int  # How many came since the last update.
    closes: bool = True  # Whether these groups are the rows' settled labels.


@dataclass
class Change:
    """A change that is not yet confirmed."""

    kind: EventKind
    other: int  # The parent in a split, or the absorber in a merge.
    row: int
    time: float
    n_rows: int = 0  # For how long it has held.


@dataclass
class Track:
    birth_time: float
    weight: float
    center: Floats
    time: float
    previous_center: Floats
    previous_time: float
    arrival: Change | None
    departure: Change | None = None
    is_fed: bool = True  # Whether the last window that it was seen in gave it a row.
    usual_share: float = 0.0  # Of a window's rows.
    # Where it lay before it began to starve. Its remains spread into the noise, so they are not buried.
    last_thriving: Footprints | None = None
    n_rows: int = 0  # Those that it has labeled while its arrival is open.
    is_pending: bool = False  # Whether those are too many to go unannounced.


@dataclass
class Tracker:
    """An id shows at once, but a change raises an event only when it has held for `patience` rows."""

    patience: float
    footprints: Footprints
    retirement: Graveyard
    space: Space  # The scale in which the footprints' reach is given.
    tracks: dict[int, Track] = field(default_factory=dict)
    next_id: int = 0
    n_unannounced: int = 0  # Rows of flickers.
    latest: dict[int, tuple[int, float]] = field(
        default_factory=dict
    )  # The row and time of each id's last event.

    @classmethod
    def start(cls, patience: float, gain: Floats) -> Self:
        nowhere = no_footprints(len(gain))
        return cls(patience, nowhere, Graveyard(nowhere), Space(np.zeros(len(gain)), gain))

    def update(
        self,
        summary: Summary,
        space: Space,
        span: Span,
        early_ids: dict[int, int],
        first_free_id: int,
        own: Identities | None = None,
    ) -> tuple[Ints, list[Event]]:
        """Return the id of each group, followed by a -1 for group -1 to index, and the confirmed events.

        An algorithm may show a new cluster before a refresh. Such a group keeps its id in ``early_ids``.
        """
        self.next_id = max(self.next_id, first_free_id)
        self._follow_scale(space)
        n_groups = max(summary.labels.tolist(), default=-1) + 1
        group_weights, centers, _ = group_moments(summary.means, summary.weights, summary.labels, n_groups)
        weights, now = group_weights.tolist(), float(span.times[-1])
        new = Footprints(summary.means, summary.reach, summary.labels, summary.weights)
        old_weights = {cluster: track.weight for cluster, track in self.tracks.items()}
        matches = match(self.footprints, old_weights, new, weights, space)
        if own:
            for group in own.ids.keys() & matches.ids.keys():  # The labeler has let go of what is departing.
                if self.tracks[matches.ids[group]].departure:
                    del matches.ids[group]
            matches = overruled(
                matches, own, self.tracks.keys() | self.retirement.retired_tracks.keys(), set(self.tracks)
            )
        counts = np.bincount(span.groups + 1, minlength=n_groups + 1)[1:].tolist()
        first_rows = [int(np.argmax(span.groups == group)) for group in range(n_groups)]
        for group, cluster in matches.ids.items():
            track, share = self.tracks[cluster], counts[group] / len(span.groups)
            track.is_fed = share > 0
            if share >= _STARVING * track.usual_share:
                track.last_thriving = None
            elif track.last_thriving is None:
                track.last_thriving = self.footprints.owned_by([cluster])
            track.usual_share = max(share, _USUAL_MEMORY * track.usual_share)
            track.previous_center, track.previous_time = track.center, track.time
            track.weight, track.center = weights[group], centers[group]
            track.time, track.departure = now, None

        absent = sorted(self.tracks.keys() - matches.ids.values())
        if len(matches.ids) < len(weights):
            self._admit(matches, new, weights, centers, first_rows, space, span, early_ids, own)
        for group, cluster in matches.ids.items():
            self.tracks[cluster].n_rows += counts[group] * (
                span.closes and self.tracks[cluster].arrival is not None
            )
        events = self._announce([cluster for cluster in absent if self.tracks[cluster].is_pending])
        for cluster in absent:
            self._note_absence(cluster, matches, new, space, span)
        events += self._confirm(span.n_new)
        self._mark_owed(span.first_row + len(span.times))

        ids = np.array([matches.ids[group] for group in range(len(weights))] + [-1], np.int64)
        self._keep_footprints(
            Footprints(new.centers, new.reach, ids[new.owners], new.weights), matches.nearest_ids, absent
        )
        self.retirement.make_room()
        return ids, self._in_order(events)

    def announce_pending(self) -> list[Event]:
        """The stream may end here, so confirm the arrivals that have too many rows to go unnamed."""
        return self._in_order(
            self._announce([cluster for cluster, track in sorted(self.tracks.items()) if track.is_pending])
        )

    @property
    def has_past(self) -> bool:
        return bool(self.retirement.retired_tracks) or any(track.departure for track in self.tracks.values())

    def past(self, but: set[int], least_rows: float) -> Footprints:
        """Return the places of the dead or dying clusters that were announced, or had so many rows."""
        retired_tracks = self.retirement.retired_tracks
        dead = [
            cluster
            for cluster, retired_track in retired_tracks.items()
            if retired_track.is_announced or retired_track.n_rows >= least_rows
        ]
        places = self.retirement.footprints.owned_by([cluster for cluster in dead if cluster not in but])
        for cluster, track in self.tracks.items():
            if track.departure and track.departure.kind == "death" and cluster not in but:
                places = places.joined(self._place_of(cluster))
        return places

    def expire(self, clusters: list[int], row: int, time: float) -> list[Event]:
        """End clusters at once, since time has passed without rows."""
        events = []
        for cluster in clusters:
            events += self._announce([cluster] if self.tracks[cluster].is_pending else [])
            if self.tracks[cluster].arrival is None:
                events.append(Event("death", cluster, (), row, time))
            self._bury(cluster)
        self.footprints = self.footprints.select(~is_among(self.footprints.owners, clusters))
        self.retirement.make_room()
        return self._in_order(events)

    def _admit(
        self,
        matches: Matches,
        new: Footprints,
        weights: list[float],
        centers: Floats,
        first_rows: list[int],
        space: Space,
        span: Span,
        early_ids: dict[int, int],
        own: Identities | None,
    ) -> None:
        """Give an id to each group that continues no cluster: a split, a return or a birth."""
        groups = [group for group in range(len(weights)) if group not in matches.ids]
        parents = {
            group: matches.sources[group]
            for group in groups
            if self._is_confirmed(matches.sources.get(group, -1))
        }
        newcomers = {group: weights[group] for group in groups}
        taken, retired_tracks = (
            self.tracks.keys() | (own.remembered if own else set()),
            self.retirement.retired_tracks,
        )
        returns = self.retirement.recognize(new, newcomers, self.footprints, taken, space)
        # A cluster that came back may have been taken for a part of its neighbor at first.
        parts = {group: weights[group] for group in parents if group not in returns}
        nowhere = no_footprints(len(space.gain))
        returns |= self.retirement.recognize(new, parts, nowhere, taken | set(returns.values()), space)
        own_ids = own.ids if own else {}  # The labeler's word comes before a likeness of place.
        returns = {group: cluster for group, cluster in returns.items() if group not in own_ids}
        returns |= {group: cluster for group, cluster in own_ids.items() if cluster in retired_tracks}
        now = float(span.times[-1])
        for group in groups:
            offset = first_rows[group]
            retired_track = retired_tracks.get(returns.get(group, -1))
            is_back = retired_track is not None and retired_track.is_announced
            kind: EventKind = "return" if is_back else "split" if group in parents else "birth"
            arrival = Change(kind, parents.get(group, -1), span.first_row + offset, float(span.times[offset]))
            cluster = matches.ids[group] = returns.get(group, early_ids.get(group, self.next_id))
            self.next_id += cluster == self.next_id
            birth_time = retired_track.birth_time if retired_track else arrival.time
            self.tracks[cluster] = Track(
                birth_time,
                weights[group],
                centers[group],
                now,
                centers[group],
                now,
                arrival,
                n_rows=retired_track.n_rows if retired_track else 0,
            )
            if retired_track and not is_back:
                self.n_unannounced -= retired_track.n_rows

    def _note_absence(
        self, cluster: int, matches: Matches, new: Footprints, space: Space, span: Span
    ) -> None:
        track = self.tracks[cluster]
        if track.arrival is not None:
            self._bury(cluster)
            return
        destination = matches.destinations.get(cluster)
        if destination is None:  # A fast cluster has left its place by the time that it merges.
            last = self.footprints.owned_by([cluster])
            ahead = last._replace(centers=last.centers + (track.center - track.previous_center))
            flows = ahead.flows_to(new, space)[1]
            destination = next((group for _, group, weight in flows if weight > track.weight / 2), -1)
        # If a neighbor takes in the remains of a starved cluster, that is still a death.
        absorber = matches.ids.get(destination, -1) if track.is_fed else -1
        track.departure = track.departure or Change("death", -1, span.first_row, float(span.times[0]))
        track.departure.kind, track.departure.other = "merge" if absorber >= 0 else "death", absorber

    def _confirm(self, n_rows: int) -> list[Event]:
        """Age every open change, and turn those that have held long enough into events."""
        changes = [
            (cluster, change)
            for cluster, track in sorted(self.tracks.items())
            if (change := track.arrival or track.departure)
        ]
        if not changes:
            return []
        for _, change in changes:
            change.n_rows += n_rows
        return self._announce([cluster for cluster, change in changes if change.n_rows >= self.patience])

    def _announce(self, clusters: list[int]) -> list[Event]:
        """Turn the open changes of these clusters into events."""
        due: dict[tuple[EventKind, int], list[tuple[int, Change]]] = defaultdict(list)
        for cluster in clusters:
            track = self.tracks[cluster]
            change = track.arrival or track.departure
            assert change
            if change.kind == "split" and not self._is_present(change.other):
                change.kind = "birth"
            unborn = self.tracks[change.other].arrival if change.kind == "merge" else None
            if unborn and change.other not in clusters:  # No event may name an id before its birth.
                continue
            subject = change.other if change.kind in ("merge", "split") else cluster
            due[change.kind, subject].append((cluster, change))
            track.arrival, track.n_rows, track.is_pending = None, 0, False
            self.retirement.forget(cluster)
            if change.kind == "death":
                self._bury(cluster)
            elif change.kind == "merge":
                del self.tracks[cluster]
        events = []
        for (kind, subject), parts in due.items():
            first = min((change for _, change in parts), key=lambda change: change.row)
            related = tuple(sorted(cluster for cluster, _ in parts if cluster != subject))
            events.append(Event(kind, subject, related, first.row, first.time))
        return sorted(events, key=lambda event: (event.kind in ("merge", "death"), event.row, event.cluster))

    def _keep_footprints(self, new: Footprints, nearest_ids: Ints, absent: list[int]) -> None:
        """Keep absent clusters where they last lay, so that they can take their place back."""
        if absent := [cluster for cluster in absent if cluster in self.tracks]:
            borrowed = is_among(nearest_ids, absent)
            has_own_place = is_among(new.owners, new.owners[~borrowed].tolist())
            new = new.select(~(borrowed & has_own_place)).joined(self.footprints.owned_by(absent))
        self.footprints = new

    def _mark_owed(self, n_rows: int) -> None:
        """Choose the open arrivals that get an event even if they do not last. The smallest need none."""
        spare = _UNANNOUNCED * n_rows - self.n_unannounced
        pending = [track for _, track in sorted(self.tracks.items()) if track.n_rows and not track.is_pending]
        for track in sorted(pending, key=lambda track: track.n_rows):
            if track.arrival and track.arrival.kind == "return":
                track.is_pending = track.n_rows >= _RETURN_ROWS
            else:
                spare -= track.n_rows
                track.is_pending = spare < 0

    def _in_order(self, events: list[Event]) -> list[Event]:
        """Date each event no earlier than the last one that named any of its ids."""
        for place, event in enumerate(events):
            ids = event.cluster, *event.related
            row, time = max(
                (event.row, event.time), *(self.latest.get(cluster, (-1, 0.0)) for cluster in ids)
            )
            events[place] = replace(event, row=row, time=time) if row > event.row else event
            self.latest |= dict.fromkeys(ids, (row, time))
        if events:
            known = self.tracks.keys() | self.retirement.retired_tracks.keys()
            self.latest = {cluster: when for cluster, when in self.latest.items() if cluster in known}
        return events

    def _follow_scale(self, space: Space) -> None:
        old, new = self.space.gain, space.gain
        if not (self.tracks or self.retirement.retired_tracks):
            self.space = space
        elif new.tobytes() != old.tobytes() and ((new > _RESCALING * old) | (old > _RESCALING * new)).any():
            self.space, self.footprints = space, self.footprints.rescaled(old, new)
            self.retirement.footprints = self.retirement.footprints.rescaled(old, new)
            for track in self.tracks.values():
                track.last_thriving = track.last_thriving and track.last_thriving.rescaled(old, new)

    def _place_of(self, cluster: int) -> Footprints:
        return self.tracks[cluster].last_thriving or self.footprints.owned_by([cluster])

    def _bury(self, cluster: int) -> None:
        place, track, retired_tracks = (
            self._place_of(cluster),
            self.tracks.pop(cluster),
            self.retirement.retired_tracks,
        )
        is_announced = track.arrival is None or track.arrival.kind == "return"
        self.n_unannounced += 0 if is_announced else track.n_rows
        retired_track = Grave(track.birth_time, is_announced, track.n_rows)
        if (
            track.arrival and is_announced and cluster in retired_tracks
        ):  # A glimpse must not replace what is known.
            retired_tracks[cluster] = retired_track
        else:
            self.retirement.bury(cluster, retired_track, place, self.space)

    def _is_confirmed(self, cluster: int) -> bool:
        return cluster in self.tracks and self.tracks[cluster].arrival is None

    def _is_present(self, cluster: int) -> bool:
        return cluster in self.tracks and self.tracks[cluster].departure is None
