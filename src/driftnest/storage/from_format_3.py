"""Format 3 to format 4.

Format 3 had a detector for each cause, and a second set for fleets. What they had learned is dropped, and the
monitor learns it again. Their open alerts become its inherited ones.

Its journal and its report each had a log of alerts. They become one, in the journal.
"""

import json
import re
from typing import Any

import numpy as np

from driftnest.storage.container import Document
from driftnest.storage.kinds import Free
from driftnest.storage.old_templates import upgrade_templates
from driftnest.storage.tracks_of_format_3 import with_track_table

_BASES = {"stuck": "stuck", "schedule": "hour", "missing": "hour"}
# A fleet's slot for episodes, and the phase of one that goes on.
_STATE = 1
_OPEN = 2
_NO_CLUSTER = 2**40  # From here on, ids only told open alerts apart.
_COLUMN: dict[str, Any] = {
    "width": 1,
    "spelling": None,
    "weight": 1.0,
    "is_log": False,
    "fill": None,
    "fills_with_previous": False,
    "unit": None,
    "missing": [],
    "is_rate": False,
    "partner": None,
}
_EVIDENCE = "moves", "features", "examples"
_KEY_COUNTS = "n_rows n_read n_taught n_away n_out was_apart last_row home votes n_at_home away"
_WITHOUT_DEFAULT = (
    "output algorithm parameters weights text encoder label time time_format key every max_late max_idle "
    "scale metric seed fill_missing labels events names load_model format delimiter decimal header "
    "skip_rows sheet output_format rhythm"
)
# Each option that a checkpoint holds fixed, with what a run did before the option existed.
_CHOICES: dict[str, Any] = {
    **dict.fromkeys(_WITHOUT_DEFAULT.split()),
    **dict.fromkeys(("features", "ignore", "log", "categories", "rate", "missing", "pivot"), ()),
    "input": None,
    "fleet": False,
    "alert_score": False,
    "learn": True,
    "encoding": "utf-8",
    "guard_formulas": True,
}
_ROTATED = r"(?:[.\-_]\d[\d.\-_:T]*?)?(?:\.(?:gz|zst|bz2|lz4|xz))?"  # What rotation adds to a file's name.


def from_format_3(document: Document) -> Document:
    content = document.content
    if document.subject == "autostream":
        content["settings"]["dict"] += [["view", "auto"], ["rhythm", "auto"]]
    if document.subject == "keyed":
        _add_bases((content["last_call"] or {}).get("alerts", ()))
    elif document.subject in ("fleet", "fleet key"):
        if document.subject == "fleet":
            del content["stray_keys"], content["stray_rows"]
        content["monitor"] = content["members"] and _members(content["members"])
    elif document.subject != "checkpoint" and content["stream"]:
        _stream(content["stream"])
    if document.subject == "checkpoint":
        _checkpoint(content)
    return Document(4, document.subject, content)


def _checkpoint(checkpoint: dict[str, Any]) -> None:
    _add_choices(checkpoint["choices"]["dict"])
    for mark in checkpoint["position"]["files"]:
        mark["log"] = mark["log"] or _before_rotation(mark["name"])
    if checkpoint["periods"]:
        _periods(checkpoint["periods"])
    for _, state in checkpoint["outputs"]:
        if state and "n_lost" in state:
            _outbox(state)
    observers = dict(checkpoint["observers"])
    if observers.get("journal") or observers.get("report"):
        observers["journal"] = _journal(observers.get("journal"), observers.get("report"))
        checkpoint["observers"] = [[name, state] for name, state in observers.items()]
    # Format 3 read Prometheus' answers into these columns, and its models know the series by short keys.
    checkpoint["has_short_series_keys"] = checkpoint["names"][:3] == ["time", "value", "series"]


def _add_choices(choices: list[list[Any]]) -> None:
    known = {name for name, _ in choices}
    choices += [[name, Free().dump(value)] for name, value in _CHOICES.items() if name not in known]


def _before_rotation(name: str) -> str:
    """Files that were last seen by format 2 have only the name that they had then."""
    found = re.fullmatch(rf"(.+?\.[A-Za-z]\w*?){_ROTATED}", name, re.IGNORECASE)
    return found[1] if found else re.sub(rf"(?=\.){_ROTATED}$", "", name)


def _journal(old: dict[str, Any] | None, report: dict[str, Any] | None) -> dict[str, Any]:
    """Return the new journal, and leave in the report only its close-ups."""
    log: Any = report.pop("alerts") if report else {"episodes": [], "n_episodes": 0, "by_key": []}
    shown = dict(log["episodes"])
    if report:
        _report(report, shown)
    if old:
        # An open alert that the journal has dropped will get no `over`, since alerts were off for a while.
        logged = dict(old["episodes"])
        only_shown = [name for name, each in shown.items() if name not in logged and each["end"]]
    else:
        old = _empty_journal()
        logged = {}
        only_shown = list(shown)
    episodes: list[Any] = [[name, _shown_episode(shown[name])] for name in only_shown]
    for name, episode in logged.items():
        episodes.append([name, _logged_episode(episode, shown.get(name), old["by_wall_clock"])])
    by_key = {key: {"open": [], "worst": worst, "count": count} for key, (_, worst, count) in log["by_key"]}
    for name, episode in episodes:
        episode |= {"keys": [], "n_keys": 0}
        if episode["end"] is None and episode["key"] in by_key:
            by_key[episode["key"]]["open"].append([name, episode["severity"]])
    return {
        "alerts": {
            "episodes": episodes,
            "complete_from": old["complete_from"],
            "n_alerts": log["n_episodes"],
            "by_key": [[key, alerts] for key, alerts in by_key.items()],
        },
        "visits": {
            "keys": old["keys"],
            "open": old["open_visits"],
            "ended": old["visits"],
            "complete_from": old["complete_from"],
        },
        "by_wall_clock": old["by_wall_clock"],
    }


def _report(report: dict[str, Any], shown: dict[str, Any]) -> None:
    """It kept no alert scores, drew each slot's first row, and had at most two readings in a close-up."""
    histories = dict(report["histories"])
    for history in histories.values():
        history["alert_scores"] = None
        if history["readings"]:
            _add_dots(history["readings"])
        if history["recent"]:
            history["recent"]["alert_scores"] = np.zeros(len(history["recent"]["labels"]))
    report["close_ups"] = [
        [name, _close_up(each, histories[each["key"]]["origin"])]
        for name, each in shown.items()
        if each["close_up"] and each["usual"] and each["key"] in histories
    ]


def _close_up(shown: dict[str, Any], origin: np.ndarray) -> dict[str, Any]:
    readings = shown["close_up"]
    _add_dots(readings)
    curve = {"kind": "reading", "basis": "usual", "forecast": None, "distance": 0.0, "peer_offset": 0.0}
    return {
        "curves": [
            curve | {"feature": feature, "level": level, "origin": float(origin[feature])}
            for feature, level in shown["usual"]
        ],
        "shares": [],
        "first_row": readings["first_row"],
        "raised_time": shown["start"][1],
        "readings": readings,
        "counts": np.zeros((len(readings["labels"]), 0), np.int64),
    }


def _add_dots(readings: dict[str, Any]) -> None:
    readings["dot_rows"] = readings["first_row"] + readings["stride"] * np.arange(len(readings["labels"]))
    readings["dot_times"] = readings["times"].copy()


def _empty_journal() -> dict[str, Any]:
    """Before format 3 there was no journal."""
    no_visits = _columns(np.zeros(0), "key cluster first_row last_row n_rows", "start end")
    return {
        "keys": [],
        "open_visits": no_visits,
        "visits": no_visits.copy(),
        "complete_from": {"float": "-inf"},
        "by_wall_clock": False,
    }


def _shown_episode(shown: dict[str, Any]) -> dict[str, Any]:
    """The report kept no summary and no quiet rules, so these come from what it showed."""
    limit = f"up to {min(shown['severity'] + 0.005, 1):.2f}"
    features = [] if shown["cause"] == "state" else shown["features"]
    rules = [f"{shown['cause']} of {feature} {limit}" for feature in features]
    fields = "key", "cluster", "kind", "cause", "severity", "start", "raised_row", "end"
    return {field: shown[field] for field in fields} | {
        "summary": "; ".join(shown["moves"]),
        "like": " | ".join(rules) or f"{shown['cause']} {limit}",
        "evidence": {field: shown[field] for field in _EVIDENCE},
        "over_row": shown["last_row"],
        "wall_start": None,
        "wall_end": None,
    }


def _logged_episode(
    logged: dict[str, Any], shown: dict[str, Any] | None, by_wall_clock: bool
) -> dict[str, Any]:
    """The journal kept no rows and no evidence. The page reads rows only where there is evidence."""
    if shown:
        episode = _shown_episode(shown)
    else:
        episode = {"start": [0, logged["start"]], "raised_row": 0, "end": None, "over_row": None}
        episode["evidence"] = {field: [] for field in _EVIDENCE}
    if logged["end"] is not None and episode["end"] is None:
        episode["end"] = [episode["raised_row"], logged["end"]]
        episode["over_row"] = episode["raised_row"]
    episode["wall_start"] = logged["start"] if by_wall_clock else None
    episode["wall_end"] = logged["end"] if by_wall_clock else None
    fields = "key", "cluster", "kind", "cause", "severity", "summary", "like"
    return episode | {field: logged[field] for field in fields}


def _periods(periods: dict[str, Any]) -> None:
    periods["plan"]["series"] = []
    periods["readings"]["times"] = periods["readings"].pop("starts")
    periods["leaders"] = _columns(np.zeros(8), "key n_rows idle", "time step reached")
    periods["late_sensors"] = {"model": None, "names": [], "arrivals": [], "open_gaps": []}


def _outbox(state: dict[str, Any]) -> None:
    """Alerts that have waited since format 2 have no cause."""
    state["waiting"] = [[_with_cause(line), key] for line, key in state["waiting"]]
    state["open"] = [[episode, _with_cause(line)] for episode, line in state["open"]]


def _with_cause(line: str) -> str:
    alert = json.loads(line)
    if "cause" in alert:
        return line
    return json.dumps(alert | {"cause": "missing" if alert["kind"] == "silence" else "state"})


def _add_bases(alerts: Any) -> None:
    for alert in alerts:
        alert["oscillations"] = []
        alert["bases"] = [_BASES.get(alert["cause"], "usual")] * len(alert["contrasts"])
        alert["keys"] = []
        alert["forecasts"] = []


def _left_out_columns(stream: dict[str, Any]) -> None:
    """In a frame of numbers, a column that was left out kept its feature, which was always 0."""
    metadata = {key: value for key, value in stream["metadata"]["dict"] if isinstance(key, str)}
    left_out = metadata.get("left_out")
    entries = [entry for entry in stream["metadata"]["dict"] if entry[0] != "left_out"]
    if left_out and "columns" not in metadata:
        n_features = stream["window"]["buffer"]["values"].shape[1]
        names = stream["names"] or [str(position) for position in range(n_features)]
        columns = []
        for position, name in enumerate(names):
            column = _COLUMN | {"name": name, "kind": "always 0" if position in left_out else "number"}
            columns.append({"dict": [list(entry) for entry in column.items()]})
        entries.append(["columns", columns])
    stream["metadata"] = {"dict": entries}


def _stream(stream: dict[str, Any]) -> None:
    _add_bases(stream["outcome"]["alerts"])
    _ids(stream["tracker"], stream["engine"])
    _rename_fields(stream)
    stream["tracker"] = with_track_table(stream["tracker"])
    _left_out_columns(stream)
    upgrade_templates(stream["engine"])
    watch = stream.pop("watch")
    stream["monitor"] = None
    if not watch:
        return
    n_rows = int(watch["progress"][0]["n_rows"])
    last_time = float(watch["times"][-1]) if len(watch["times"]) else None
    episodes = [(cluster if cluster < _NO_CLUSTER else None, alert) for cluster, alert in watch["opened"]]
    others = [(None, alert) for _, alerts in watch["told"] for alert in alerts]
    inherited = [_inherited(alert, 0, cluster, n_rows, last_time) for cluster, alert in episodes + others]
    stream["monitor"] = _monitor(inherited, watch["is_timed"]) | {
        "is_fixed": watch["is_fixed"],
        "n_judged": n_rows if watch["is_fixed"] else 0,
    }


def _rename_fields(stream: dict[str, Any]) -> None:
    stream["outlier_buffer"] = stream.pop("nursery")
    engine = stream["engine"]
    excursions = engine.pop("excursions", None)
    if "regimes" in engine:
        engine["rhythms"] = {"now": None, "before": None, "swings": np.zeros((0, 0)), "falls": np.zeros(0)}
    if engine.get("regimes"):
        channels = engine["regimes"]["channels"]
        channels["evidence"] = np.ones(len(channels["mean"]))
    stream["monitored_rows"] = None
    stream["fleet_engine"] = excursions and {
        "excursions": excursions,
        **{name: engine[name] for name in ("order", "time", "epsilon", "n_distances", "advice")},
    }
    tracker = stream["tracker"]
    tracker["retirement"] = tracker.pop("graveyard")
    tracker["retirement"]["retired_tracks"] = tracker["retirement"].pop("graves")
    for _, track in tracker["tracks"]:
        track["is_pending"] = track.pop("is_owed")


def _ids(tracker: dict[str, Any], engine: dict[str, Any]) -> None:
    """Engines counted ids by themselves, and the tracker caught up at each refresh."""
    tracker["first_new_id"] = engine.pop("first_new_id", engine.pop("first_early_id", tracker["next_id"]))
    counts = [tracker["next_id"], tracker["first_new_id"], engine.pop("next_id", 0)]
    if "graph" in engine:
        counts.append(int(engine["graph"]["state"]["next_id"][0]))
    tracker["next_id"] = max(counts)


def _members(members: dict[str, Any]) -> dict[str, Any]:
    """Keep what labels and `unlike_peers` need, and return the monitor."""
    old = members["keys"]
    episodes = members.pop("slots")[:, _STATE]
    numbers = {name: number for number, name in enumerate(members["names"])}
    inherited = []
    for (name, slot), alert in members.pop("opened"):
        number = numbers[name]
        cluster = max(int(episodes[number]["cluster"]), -1) if slot == _STATE else None
        key = old[number]
        inherited.append(_inherited(alert, number, cluster, int(key["n_rows"]), float(key["last_time"])))
    keys = _columns(
        old, f"{_KEY_COUNTS} turn n_in_turn has_voted n_compared n_followed", "last_time evidence"
    )
    keys["n_followed"] = keys["n_taught"]
    keys["away"] = np.maximum(episodes["cluster"], -1)
    keys["evidence"] = 16.0 * (episodes["phase"] == _OPEN)
    members["keys"] = keys
    members["tallies"] = _columns(members["tallies"], "cluster", "usual")
    members["progress"] = _columns(
        members["progress"], "n_rows n_steps n_settled is_warm next_sweep", "n_calm pace"
    )
    n_features = members["noise"].shape[1]
    turn = np.array([(0, 0, 1, 0)], [(name, "<i8") for name in ("number", "n_keys", "stride", "n_votes")])
    members["peers"] = {
        "turn": turn,
        "votes": np.zeros((2, n_features, 31)),
        "levels": np.zeros(n_features),
        "spreads": np.zeros(n_features),
        "loads": np.zeros((n_features, 14)),
    }
    members["fits"] = np.zeros((len(keys), 6, n_features))
    for name in "shifts", "runs", "detectors":
        del members[name]
    return _monitor(inherited, is_timed=False) | {"is_fleet": True}


def _inherited(
    alert: dict[str, Any], key: int, cluster: int | None, n_rows: int, time: float | None
) -> dict[str, Any]:
    _add_bases([alert])
    return {
        "alert": alert,
        "key": key,
        "cluster": cluster,
        "last_row": max(n_rows - 1, 0),
        "last_time": alert["raised_time"] if time is None else time,
    }


def _monitor(inherited: list[dict[str, Any]], is_timed: bool) -> dict[str, Any]:
    return {
        "is_timed": is_timed,
        "is_fleet": False,
        "is_fixed": False,
        "is_dated": False,
        "sensitivity": 1.0,
        "timezone": None,
        "n_judged": 0,
        "state": None,
        "incidents": [],
        "outages": [],
        "inherited": inherited,
    }


def _columns(old: np.ndarray, counts: str, amounts: str) -> np.ndarray:
    """Return a table with these columns, filled from the old one where it has them."""
    table = np.zeros(
        len(old), [(name, "<i8") for name in counts.split()] + [(name, "<f8") for name in amounts.split()]
    )
    for name in set(table.dtype.names or ()).intersection(old.dtype.names or ()):
        table[name] = old[name]
    return table
