"""Format 3 had a record for each track. Format 4 has the tracker's flat arrays."""

from typing import Any

import numpy as np

_CHANGES = "none", "birth", "split", "return", "death", "merge"
_CURRENT = 1
_THRIVING = 2
_DEAD = 4
_MOST_DEAD = 2048
_UNANNOUNCED = 0.008

_STATE = "next_id n_unannounced n_entries n_footprints n_dead most_dead n_changes patience unannounced"
_ENTRY = (
    "id is_track is_fed is_starving usual_share weight birth_time time previous_time "
    "change other change_row change_time n_held n_rows is_pending has_profile "
    "is_retired is_announced retired_rows retired_birth_time "
    "is_remembered absorber is_protected group destination reviver reviver_weight is_due first_link"
)
_FOOTPRINT = "owner role reach weight next_link"
_REALS = {
    "patience",
    "unannounced",
    "usual_share",
    "weight",
    "birth_time",
    "time",
    "previous_time",
    "change_time",
    "retired_birth_time",
    "reviver_weight",
    "reach",
}
_KEPT = "birth_time", "weight", "time", "previous_time", "is_fed", "usual_share", "n_rows", "is_pending"


def with_track_table(old: dict[str, Any]) -> dict[str, Any]:
    """Return the tracker of format 4."""
    tracks = dict(old["tracks"])
    retirement = old["retirement"]
    space = np.array([old["space"]["origin"], old["space"]["gain"]])
    entries, centers = _entries(tracks, dict(retirement["retired_tracks"]), space.shape[1])
    parts = [(_CURRENT, old["footprints"]), (_DEAD, retirement["footprints"])]
    for cluster in sorted(tracks):
        if tracks[cluster]["last_thriving"]:
            parts.append((_THRIVING, tracks[cluster]["last_thriving"]))
    footprints, positions = _footprints(parts)

    state = _table(1, _STATE)
    state["n_unannounced"] = old["n_unannounced"]
    state["n_entries"] = len(entries)
    state["n_footprints"] = len(footprints)
    state["n_dead"] = np.sum(footprints["role"] == _DEAD)
    state["most_dead"] = _MOST_DEAD
    state["patience"] = old["patience"]
    state["unannounced"] = _UNANNOUNCED

    profiles = []
    for cluster, track in tracks.items():
        if track["is_pending"]:
            profile = track["profile"] and track["profile"] | {"id": cluster, "confirmed": True}
            profiles.append([cluster, profile])
    return {
        "track_table": {
            "state": state,
            "entries": entries,
            "centers": centers,
            "footprints": footprints,
            "positions": positions,
            "space": space,
        },
        "ids": {"next_id": old["next_id"], "first_new_id": old["first_new_id"]},
        "protected": retirement["protected"],
        "lazy_profiles": profiles,
        "latest": old["latest"],
    }


def _entries(tracks: dict[int, Any], retired: dict[int, Any], width: int) -> tuple[np.ndarray, np.ndarray]:
    ids = sorted(tracks.keys() | retired.keys())
    entries = _table(len(ids), _ENTRY)
    centers = np.zeros((len(ids), 2, width))
    entries["id"] = ids
    entries["destination"] = -2
    for name in "absorber", "group", "reviver":
        entries[name] = -1
    for slot, cluster in enumerate(ids):
        entry = entries[slot]
        if cluster in retired:
            entry["is_retired"] = True
            entry["is_announced"] = retired[cluster]["is_announced"]
            entry["retired_rows"] = retired[cluster]["n_rows"]
            entry["retired_birth_time"] = retired[cluster]["birth_time"]
        if cluster in tracks:
            _write_track(entry, tracks[cluster])
            centers[slot, 0] = tracks[cluster]["center"]
            centers[slot, 1] = tracks[cluster]["previous_center"]
    return entries, centers


def _write_track(entry: np.void, track: dict[str, Any]) -> None:
    for name in _KEPT:
        entry[name] = track[name]
    entry["is_track"] = True
    entry["is_starving"] = track["last_thriving"] is not None
    entry["has_profile"] = track["is_pending"] and track["profile"] is not None
    change = track["arrival"] or track["departure"]
    if change:
        entry["change"] = _CHANGES.index(change["kind"])
        entry["other"] = change["other"]
        entry["change_row"] = change["row"]
        entry["change_time"] = change["time"]
        entry["n_held"] = change["n_rows"]


def _footprints(parts: list[tuple[int, dict[str, Any]]]) -> tuple[np.ndarray, np.ndarray]:
    """Join the footprints of each role into one table, without those that have no owner."""
    tables = []
    for role, part in parts:
        table = _table(len(part["owners"]), _FOOTPRINT)
        table["owner"] = part["owners"]
        table["role"] = role
        table["reach"] = part["reach"]
        table["weight"] = part["weights"]
        tables.append(table)
    footprints = np.concatenate(tables)
    positions = np.concatenate([part["centers"] for _, part in parts])
    has_owner = footprints["owner"] >= 0
    return footprints[has_owner], positions[has_owner]


def _table(n_rows: int, columns: str) -> np.ndarray:
    return np.zeros(n_rows, [(name, "<f8" if name in _REALS else "<i8") for name in columns.split()])
