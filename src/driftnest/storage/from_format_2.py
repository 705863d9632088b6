"""Format 2 to format 3.

Format 2 found regimes one window at a time, and raised alerts from a control chart that ignored the labels.
Regimes keep their moments and ids. An open alert goes on as the episode of the cluster that its rows are in.
"""

from typing import Any

import numpy as np

from driftnest.storage.container import Document

_RING_ROWS = 64
_VECTOR = 16
_TALLY_COUNTS = (
    "cluster",
    "last_row",
    "visit_rows",
    "stamp",
    "start",
    "n_rows",
    "end",
    "is_open",
    "held_by",
    "is_regular",
)
_TALLY_AMOUNTS = "weight usual onset_share evidence lack start_time end_time habit habit_row"
NEW_IN_A_POSITION: dict[str, Any] = {"began": None, "older_dates": []}


def from_format_2(document: Document) -> Document:
    content = document.content
    if document.subject == "checkpoint":
        content["periods"] = content["layout"] = None
        content["position"] |= NEW_IN_A_POSITION
        for mark in content["position"]["files"]:
            mark |= {"log": "", "is_rotated": False, "trail": ""}
        for _, state in content["outputs"]:
            if state and "n_lost" in state:
                state |= {"open": [], "tag": ""}
        for _, state in content["observers"]:
            if state and "histories" in state:
                _recording(state)
            for _, episode in (state or {}).get("alerts", {}).get("episodes", ()):
                label = episode.pop("label")
                episode["cause"] = "missing" if episode["kind"] == "silence" else "state"
                episode["cluster"] = (
                    label if episode["cluster"] < 0 and label is not None else episode["cluster"]
                )
            for _, pulse in (state or {}).get("pulses", ()):
                pulse["opened"] = None
    elif document.subject == "keyed":
        content["young"] = None
        _add_causes((content["last_call"] or {}).get("alerts", ()))
    else:
        content["settings"]["dict"] += [["sensitivity", 1.0], ["timezone", None]]
        if document.subject == "topicstream":
            content["settings"]["dict"] += [["prompt", ""], ["encoder_digest", None]]
        if content["stream"]:
            _stream(content["stream"])
    return Document(3, document.subject, content)


def _recording(state: dict[str, Any]) -> None:
    state["fingerprint"] = 0
    for _, episode in state["alerts"]["episodes"]:
        episode |= {"usual": [], "last_row": 0 if episode["end"] else None, "close_up": None}
    for _, history in state["histories"]:
        history |= {"pauses": [], "recent": None}
        for frame in history["open"], *history["frames"]:
            frame["ranks"] = np.random.default_rng(frame["stop"]).random(len(frame["rows"]["labels"]))


def _add_causes(alerts: Any) -> None:
    for alert in filter(None, alerts):
        alert |= {"cause": "state", "ratio": None}


def _stream(stream: dict[str, Any]) -> None:
    engine = stream["engine"]
    window = stream["window"]
    old = stream["watch"]
    labels = np.roll(window["buffer"]["labels"], -window["n_open"])[::-1][: window["n_held"]]  # Latest first.
    for _, note in stream["catalog"]["notes"]:
        note |= {"same_as": None, "quiet": []}
    is_prompt = "blur" in engine or "texts" in engine
    if "blur" in engine:
        is_by_order = engine.pop("by_order")
        _ = engine.pop("doubts")
        engine["mixing"] = float(np.mean(np.diff(labels) != 0)) if len(labels) > 1 else 0.0
        engine["excursions"] = None
        engine["regime_time"] = engine["regimes"]["time"] if is_by_order else 0.0
        engine["regimes"] = (
            _regimes(engine["regimes"], labels[: window["n_open"]][::-1]) if is_by_order else None
        )
        engine["next_id"] = engine["first_new_id"] = stream["tracker"]["next_id"]
    if engine.get("search") and "micro" in engine:  # Its ladder was of radii, and is now of heights.
        engine["search"]["unit"] /= 0.46 if "graph" in engine else 0.6
    if "templates" in engine:
        engine["head"] = ""
    engine.pop("earlier_labels", None)
    bursts = engine.pop("bursts", None)
    alerts = [(key, each["alert"]) for key, each in bursts["episodes"]] if bursts else []
    alerts += [(old["opened"]["cluster"], old["opened"])] if old and old["opened"] else []
    _add_causes([*stream["outcome"]["alerts"], *(alert for _, alert in alerts)])
    n_rows = stream["clock"]["n_rows"] - window["n_open"] * (not is_prompt)
    stream["watch"] = _watch(stream, _by_cluster(alerts, labels, stream), n_rows) if old or bursts else None
    stream["nursery"] = {"places": np.zeros(0, np.int64), "owners": np.zeros(0, np.int64)}


def _by_cluster(alerts: list[Any], labels: np.ndarray, stream: dict[str, Any]) -> dict[int, Any]:
    """An alert with no cluster takes the latest rows' id if that is new. Any other ends when rows go on."""
    lives = stream["catalog"]["lives"]
    opened = dict[int, Any]()
    ids, counts = np.unique(labels[:30], return_counts=True)
    for cluster, alert in sorted((each for each in alerts if each[1]), key=lambda each: -each[0]):
        if cluster < 0 and len(ids):
            cluster = int(ids[counts.argmax()])
            cluster = (
                cluster if (lives["first_row"][lives["id"] == cluster] >= alert["row"] - 50).all() else -1
            )
        while cluster in opened or cluster < -1:  # An id that no row will have.
            cluster = 2**40 + len(opened)
        opened[cluster] = alert
    return opened


def _watch(stream: dict[str, Any], opened: dict[int, Any], n_rows: int) -> dict[str, Any]:
    tallies = _table(len(opened), _TALLY_COUNTS, _TALLY_AMOUNTS.split())
    last = max(n_rows - 1, 0)
    for tally, (cluster, alert) in zip(tallies, sorted(opened.items()), strict=True):
        tally["cluster"] = cluster
        tally["is_open"] = 1
        tally["held_by"] = -2
        tally["start"] = min(alert["row"], last)
        tally["start_time"] = alert["time"]
        tally["end"] = last
        tally["last_row"] = last
        tally["end_time"] = stream["clock"]["last_row_time"]
        tally["n_rows"] = (n_rows - tally["start"]) // 2
    progress = _table(1, ("n_rows", "n_calm", "home"), ())
    progress[0] = n_rows, 0, -2
    return {
        "tallies": tallies,
        "progress": progress,
        "values": stream["window"]["buffer"]["values"][:0].copy(),
        "times": np.zeros(0),
        "labels": np.zeros(0, np.int64),
        "opened": [list(pair) for pair in opened.items()],
        "is_primed": False,
        "is_fixed": False,
        "is_timed": stream["clock"]["timed"],
        "is_dated": False,
        "detectors": None,
        "incidents": None,
        "told": [],
        "last_told": -1000,
        "last_birth": -1000,
    }


def _regimes(old: dict[str, Any], open_labels: np.ndarray) -> dict[str, Any]:
    """The pieces that shared an id become one regime."""
    pieces = old["entries"]
    gauges = old["gauges"]
    n_features = len(old["gauges"]["origin"])
    ids = sorted(set(pieces["label"].tolist()) - {-1}) or [-1]
    members = pieces["label"] == np.array(ids)[:, None]
    fields = ("rows", "<f8"), ("doubt", "<f8"), ("entered", "<i8"), ("weight", "<f8"), ("absence", "<f8")
    entries = np.zeros(len(ids), [*fields, ("label", "<i8")])
    entries["label"] = ids
    entries["rows"] = members @ pieces["rows"]
    entries["weight"] = members @ pieces["weight"]
    entries["absence"] = np.where(members, pieces["absence"], np.inf).min(axis=1)
    moments = _pooled(members * pieces["rows"], old["traits"][:, 0], old["traits"][:, 1])
    means, variances = _pooled(members * (pieces["weight"] + 1e-300), old["means"], old["variances"])
    is_known = open_labels[:, None] == np.array(ids)
    path = np.where(is_known.any(axis=1), is_known.argmax(axis=1), -1).astype(np.int32)
    progress = _table(1, ("n_rows", "n_learned", "first", "current"), ("peak",))
    n_channels = len(gauges["mean"])
    progress[0] = len(path), len(path), 0, members[:, old["last"]].argmax(), 0.0
    channels = {name: gauges[name] for name in ("origin", "axes", "mean", "n_rows")}
    channels |= {name: gauges[name][:n_features].copy() for name in ("lows", "highs")}
    return {
        "channels": channels
        | {"deviation": np.sqrt(gauges["variance"] * 2 / np.pi), "floors": gauges["floors"]["level"]},
        "entries": entries,
        "moments": np.stack(moments, axis=1),
        "recent": {
            "progress": progress,
            "readings": np.zeros((_RING_ROWS, n_channels)),
            "is_counted": np.zeros(_RING_ROWS, np.uint8),
            "sums": np.zeros((2, -(-n_channels // _VECTOR) * _VECTOR), np.float32),
            "path": path,
        },
        "means": means,
        "variances": variances,
    }


def _pooled(weights: np.ndarray, means: np.ndarray, variances: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    shares = weights / weights.sum(axis=1, keepdims=True)
    pooled = shares @ means
    return pooled, np.array(
        [own @ (variances + (means - mean) ** 2) for own, mean in zip(shares, pooled, strict=True)]
    )


def _table(n_rows: int, counts: Any, amounts: Any) -> np.ndarray:
    return np.zeros(n_rows, [(name, "<i8") for name in counts] + [(name, "<f8") for name in amounts])
