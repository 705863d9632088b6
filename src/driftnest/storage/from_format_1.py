"""Format 1 to format 2.

Format 1 tagged every value and dumped every field of the working classes. Format 2 leaves out the tags that
its schema implies, the arrays that can be rebuilt, and the copies of settings.
"""

import ast
import re
from datetime import timedelta
from itertools import pairwise
from typing import Any

import numpy as np

from driftnest.storage.container import Document
from driftnest.storage.kinds import Free

_FREE_FIELDS = {"settings", "metadata"}
_OF_SETTINGS = {"seed", "min_cluster_size"}
_OF_FADING = _OF_SETTINGS | {"least_weight", "max_micro_clusters"}
_OF_TWO_STEPS = _OF_SETTINGS | {"n_clusters", "offline", "dbscan_epsilon"}
_DROPPED = {
    "Landscape": _OF_SETTINGS | {"rules", "budget"},
    "AntColony": _OF_SETTINGS | {"rules", "sample_fraction"},
    "DenStreamEngine": _OF_FADING | {"mu", "offline_multiplier"},
    "NetworkEngine": _OF_FADING | {"mutual", "max_link_length", "early"},
    "CluStreamEngine": _OF_TWO_STEPS | {"boundary_factor"},
    "ClusTreeEngine": _OF_TWO_STEPS | {"limits"},
    "FadingSet": {"centers", "tiles", "bars", "squares", "point"},
    "Graph": {"lists", "chosen", "chosen_lengths"},
    "TimedSet": {"centers", "tiles", "squares"},
    "Tree": {"centers", "origin", "gain"},
    "Stream": {"settings"},
    "Outcome": {"advice"},
}
_COLUMN: dict[str, Any] = {"unit": None, "missing": [], "is_rate": False, "partner": None}
# A checkpoint held these whether or not they were asked for.
_DEFAULTS = {"algorithm": "AutoStream", "learn": True, "encoding": "utf-8", "guard_formulas": True}


def from_format_1(document: Document) -> Document:
    convert = {"keyed": _keyed, "checkpoint": _checkpoint}.get(document.subject, _model)
    return Document(2, document.subject, convert(_fields(dict(document.content["dict"]))))


def _model(old: dict[str, Any]) -> dict[str, Any]:
    settings = dict(old["settings"]["dict"])
    if "granularity" in settings:  # AutoStream's summary did not grow.
        old["settings"]["dict"].append(["growth_limit", settings["max_micro_clusters"]])
    old["settings"]["dict"].append(["alerts", False])
    if "stream" not in old:
        return {"settings": old["settings"], "stream": None}
    stream = old["stream"] | {"outcome": old["outcome"]}
    tracker = stream["tracker"]
    zeros = np.zeros(len(stream["space"]["gain"]))
    stream["scaler"] |= {"knees": zeros + np.inf, "steps": zeros}
    tracker |= {"space": stream["space"], "n_unannounced": 0, "latest": []}
    for _, track in tracker["tracks"]:
        track |= {"n_rows": 0, "is_owed": False, "profile": None}
    tracker["graveyard"]["protected"] = []
    tracker["graveyard"]["graves"] = [
        [cluster, {"birth_time": time, "is_announced": True, "n_rows": 0}]
        for cluster, time in tracker["graveyard"].pop("birth_times")
    ]
    stream["outcome"]["alerts"], stream["window"]["size"] = [], len(stream["window"]["buffer"]["times"])
    _extend_columns(stream["metadata"])
    stream |= {"watch": None, "catalog": _catalog(tracker, stream["clock"])}
    if "blur" in stream["engine"]:  # AutoStream had only its view by density.
        stream["engine"] |= {"budget": settings["max_micro_clusters"], "order": np.zeros(3)}
        stream["engine"] |= {"regimes": None, "by_order": False, "doubts": np.zeros(0)}
    return {"settings": old["settings"], "stream": stream}


def _extend_columns(metadata: dict[str, Any]) -> None:
    """A run keeps its columns in the metadata, where users may keep anything else."""
    for name, value in metadata["dict"]:
        for column in value if name == "columns" and isinstance(value, list) else ():
            if isinstance(column, dict) and any(
                key == "fills_with_previous" for key, _ in column.get("dict", ())
            ):
                column["dict"] += map(list, _COLUMN.items())


def _catalog(tracker: dict[str, Any], clock: dict[str, Any]) -> dict[str, Any]:
    """Lives were not recorded, so each begins as the place and the weight that the tracker knows."""
    born = {
        cluster: each["birth_time"] for cluster, each in [*tracker["graveyard"]["graves"], *tracker["tracks"]]
    }
    places = [tracker["footprints"], tracker["graveyard"]["footprints"]]
    centers, reach, owners, weights = (
        np.concatenate([each[name] for each in places]) for name in ("centers", "reach", "owners", "weights")
    )
    ids = sorted(born.keys() & set(owners.tolist()))
    whole = [
        (name, "<i8") for name in ("id", "merged_into", "heir", "first_row", "last_row", "n_rows", "n_visits")
    ]
    lives = np.zeros(len(ids), [*whole, ("first_time", "<f8"), ("last_time", "<f8")])
    means, variances = np.zeros((2, len(ids), centers.shape[1]))
    for place, cluster in enumerate(ids):
        own = owners == cluster
        row = 0 if clock["timed"] else int(born[cluster])
        shares = weights[own] + 1e-300
        means[place] = np.average(centers[own], 0, shares)
        within = np.nan_to_num(reach[own]).clip(0, 1e50).mean() / 2 / tracker["space"]["gain"]
        variances[place] = np.average((centers[own] - means[place]) ** 2, 0, shares) + np.minimum(
            within, 1e100
        ) ** 2 / len(within)
        lives[place] = (
            cluster,
            -1,
            -1,
            row,
            row,
            min(max(round(shares.sum()), 1), clock["n_rows"]),
            1,
            born[cluster],
            born[cluster],
        )
    return {"lives": lives, "means": means, "variances": variances, "examples": [], "notes": []}


def _keyed(old: dict[str, Any]) -> dict[str, Any]:
    """The last call of a keyed model was not saved."""
    blank = old["blank"]
    last_seen = dict(old["last_seen"])
    _extend_columns(old["metadata"])
    return {
        "template": old["model"],
        "max_idle": old["max_idle"],
        "layout": blank
        and {
            "names": blank["names"],
            "n_features": blank["window"]["buffer"]["values"].shape[1],
            "clock": blank["clock"],
        },
        "keys": [[key, model, last_seen[key]] for key, model in old["models"]],
        "metadata": old["metadata"],
        "next_ids": [],
        "least_id": 0,
        "last_call": None,
    }


def _checkpoint(old: dict[str, Any]) -> dict[str, Any]:
    """The memory of categories is also in the model, or else follows from the rows that wait."""
    choices = {name: _option(name, text) for name, text in old.pop("settings")["dict"]}
    asked = [name for name, value in choices.items() if name not in ("labels", "input")]
    del old["memory"]
    old["totals"]["alerts"] = []
    old["position"] |= {"timeline": [0.0, 0.0, 0], "topic_ids": ["", ""], "files": []}
    return old | {
        "choices": Free().dump(choices),
        "asked": [name for name in asked if choices[name] != _DEFAULTS.get(name)],
        "columns": [dict(column) | _COLUMN for column in old["columns"]],
        "waiting": old["waiting"]
        and dict(zip(("table", "rows", "times", "extras"), old["waiting"], strict=True)),
        "outputs": [[name, state and dict(state)] for name, state in old["outputs"]],
        "observers": [[name, state and _recording(state)] for name, state in old["observers"]],
    }


def _recording(old: dict[str, Any]) -> dict[str, Any]:
    """A report had no alerts, readings or whole rows. They begin where the run resumes."""
    n_strides = 0
    for _, history in old["histories"]:
        frames = [*history["frames"], history["open"]]
        times = [frames[0]["time"], *(card["first_time"] for _, card in history["cards"])]
        history |= {"first_time": min(times), "readings": None}
        history["budget"]["n_slots"], n_strides = 256, max(n_strides, len(history["frames"]))
        history["cards"] = [
            [cluster, _card(card, history["origin"], _gaps(cluster, frames))]
            for cluster, card in history["cards"]
        ]
    return old | {"n_strides": n_strides, "alerts": {"episodes": [], "n_episodes": 0, "by_key": []}}


def _gaps(cluster: int, frames: list[dict[str, Any]]) -> list[Any]:
    ends = [[frame["stop"] - 1, frame["time"]] for frame in frames]
    held = [place for place, frame in enumerate(frames) if cluster in dict(frame["counts"])]
    return [[ends[early], ends[late - 1]] for early, late in pairwise(held) if late > early + 1]


def _card(old: dict[str, Any], origin: np.ndarray, gaps: list[Any]) -> dict[str, Any]:
    """The cluster's last center and spread stand for its rows so far."""
    n_summed = old["n_rows"] * (old["moments"] is not None)
    moments = np.zeros((3, len(origin)))
    if n_summed:
        _, center, spread = old["moments"].astype(np.float64)
        moments[:2] = center + origin, n_summed * spread**2
    middle = (old["first_row"] + old["last_row"]) / 2
    span = old["last_row"] - old["first_row"]
    return {
        "first": [old["first_row"], old["first_time"]],
        "last": [old["last_row"], old["last_time"]],
        "n_rows": old["n_rows"],
        "tally": np.array([n_summed, middle, n_summed * span**2 / 12], np.float64),
        "moments": moments,
        "gaps": gaps,
        "examples": [],
        "about": "",
        "is_alerted": False,
    }


def _option(name: str, text: str) -> Any:
    """Read an option back from its `repr`. The model has the values of parameters, so names are enough."""
    if name == "parameters":
        return dict.fromkeys(re.findall(r"(?:^\{|, )'(\w+)': ", text))
    span = re.fullmatch(r"datetime\.timedelta\((.*)\)", text)
    if span:
        return timedelta(**{unit: int(count) for unit, count in re.findall(r"(\w+)=(\d+)", span[1])})
    try:
        return ast.literal_eval(re.sub(r"np\.(?:float|int|str_)\d*\((.*?)\)(?=[,:\]}]|$)", r"\1", text))
    except (ValueError, SyntaxError):
        return text


def _fields(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: (_free if name in _FREE_FIELDS else _untagged)(value) for name, value in fields.items()}


def _untagged(value: Any) -> Any:
    match value:
        case {"record": record, "fields": fields}:
            kept = _fields({name: fields[name] for name in fields if name not in _DROPPED.get(record, ())})
            return kept | ({"keywords": [], "template": None, "texts": []} if record == "Cluster" else {})
        case [*items] | {"tuple": items} | {"dict": items}:
            return list(map(_untagged, items))
    return value


def _free(value: Any) -> Any:
    match value:
        case {"record": record}:
            return {"record": record, "fields": _untagged(value)}
        case dict():
            return {tag: _free(item) for tag, item in value.items()}
        case list():
            return list(map(_free, value))
    return value
