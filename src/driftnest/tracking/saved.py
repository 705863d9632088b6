"""The tracker as the saved format has it: a record for each track, in place of flat arrays."""

from functools import partial
from typing import Any

import numpy as np

from driftnest.tracking.events import developed, with_id
from driftnest.tracking.footprints import Footprints
from driftnest.tracking.ids import IdAllocator
from driftnest.tracking.summary import Space
from driftnest.tracking.track_table import CURRENT, DEAD, DEATH, ENTRY, KINDS, PLACE, THRIVING, TrackTable
from driftnest.tracking.tracker import Tracker

# The name in the format, and the name in an entry.
_TRACK = {name: name for name in ("birth_time", "weight", "time", "previous_time", "is_fed", "usual_share")}
_TRACK |= {"n_rows": "n_rows", "is_pending": "is_pending"}
_CHANGE = {"other": "other", "row": "change_row", "time": "change_time", "n_rows": "n_held"}
_RETIRED = {"birth_time": "retired_birth_time", "is_announced": "is_announced", "n_rows": "retired_rows"}


def stored_tracker(tracker: Tracker) -> dict[str, Any]:
    track_table = tracker.track_table
    tracks = {}
    retired_tracks = {}
    for values, centers in zip(track_table.entries.tolist(), track_table.centers, strict=True):
        entry = dict(zip(ENTRY.names or (), values, strict=True))
        cluster = entry["id"]
        kind = entry["change"]
        if entry["is_retired"]:
            retired_tracks[cluster] = _picked(entry, _RETIRED)
        if entry["is_track"]:
            change = _picked(entry, _CHANGE) | {"kind": KINDS[kind]}
            is_starving = entry["is_starving"]
            tracks[cluster] = _picked(entry, _TRACK) | {
                "center": centers[0],
                "previous_center": centers[1],
                "arrival": change if 0 < kind < DEATH else None,
                "departure": change if kind >= DEATH else None,
                "last_thriving": tracker.places(THRIVING, track_table.places["owner"] == cluster)
                if is_starving
                else None,
                "profile": developed(tracker.lazy_profiles.get(cluster)),
            }
    return {
        "patience": track_table.state[0]["patience"],
        "footprints": tracker.places(CURRENT),
        "retirement": {
            "footprints": tracker.places(DEAD),
            "retired_tracks": retired_tracks,
            "protected": tracker.protected,
        },
        "tracks": tracks,
        "next_id": tracker.ids.next_id,
        "first_new_id": tracker.ids.first_new_id,
        "space": Space(*track_table.space),
        "n_unannounced": track_table.state[0]["n_unannounced"],
        "latest": {
            cluster: tracker.latest[cluster] for cluster in tracker.known if cluster in tracker.latest
        },
    }


def restored_tracker(stored: dict[str, Any]) -> Tracker:
    tracker = Tracker.start(stored["patience"], stored["space"].gain)
    tracks = stored["tracks"]
    dead = stored["retirement"]
    ids = sorted(tracks.keys() | dead["retired_tracks"].keys())
    state = tracker.track_table.state
    entries = np.zeros(len(ids), ENTRY)
    centers = np.zeros((len(ids), *tracker.track_table.space.shape))
    parts: list[tuple[int, Footprints]] = [(CURRENT, stored["footprints"]), (DEAD, dead["footprints"])]
    for slot, cluster in enumerate(ids):
        fields = {"id": cluster}
        retired_track = dead["retired_tracks"].get(cluster)
        if retired_track:
            fields |= _placed(retired_track, _RETIRED) | {"is_retired": 1}
        track = tracks.get(cluster)
        if track:
            fields |= _placed(track, _TRACK) | {"is_track": 1, "is_starving": bool(track["last_thriving"])}
            centers[slot] = track["center"], track["previous_center"]
            change = track["arrival"] or track["departure"]
            if change:
                fields |= _placed(change, _CHANGE) | {"change": KINDS.index(change["kind"])}
            if track["last_thriving"]:
                parts.append((THRIVING, track["last_thriving"]))
            if track["is_pending"]:
                tracker.lazy_profiles[cluster] = partial(with_id, track["profile"], cluster)
                fields["has_profile"] = track["profile"] is not None
        for name, value in fields.items():
            entries[slot][name] = value
    roles = np.concatenate([np.where(own.owners < 0, 0, role) for role, own in parts])
    positions, *columns = (
        np.concatenate(column)[roles > 0] for column in zip(*(own for _, own in parts), strict=True)
    )
    places = np.zeros(len(positions), PLACE)
    places["role"], places["reach"], places["owner"], places["weight"] = roles[roles > 0], *columns
    state["n_entries"] = len(ids)
    state["n_places"] = len(places)
    state["n_dead"] = np.sum(roles == DEAD)
    state["n_unannounced"] = stored["n_unannounced"]
    track_table = TrackTable(state, entries, centers, places, positions, np.array(stored["space"]))
    allocator = IdAllocator(stored["next_id"], stored["first_new_id"])
    return Tracker(track_table, allocator, dead["protected"], tracker.lazy_profiles, stored["latest"])


def _picked(entry: dict[str, Any], names: dict[str, str]) -> dict[str, Any]:
    return {name: entry[own] for name, own in names.items()}


def _placed(record: dict[str, Any], names: dict[str, str]) -> dict[str, Any]:
    return {own: record[name] for name, own in names.items()}
