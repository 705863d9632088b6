"""Word the episodes of a fleet's keys as alerts."""

import numpy as np

from driftnest.kernels.arrays import Floats, Records
from driftnest.model import detecting
from driftnest.model.alerting import contrasts_of, distances_from
from driftnest.model.stream import Stream
from driftnest.tracking.alerts.alert import Alert, AlertKind, Cause, alert_id, severity, worded
from driftnest.tracking.events import Contrast
from driftnest.tracking.fleet.episodes import INCIDENT, OF_SPIKE, OF_STATE, OPEN, STATE
from driftnest.tracking.fleet.members import Members

_CAUSES: tuple[Cause, ...] = "state", "spike", "shift", "stuck"
_BEYOND_CHANCE = 3.5  # In standard deviations. An alert is worded from one row, which has its noise.


def alert_of(
    stream: Stream, members: Members, turn: Records, time: float, rows: Floats | None
) -> Alert | None:
    """``rows`` holds the row that caused the turn, as it came and without its key's offset."""
    key, cluster, opened = members.names[turn["key"]], max(int(turn["cluster"]), -1), members.opened
    slot = key, STATE if turn["cause"] == OF_STATE else INCIDENT
    if turn["phase"] != OPEN:
        ends = int(turn["end"]), float(turn["end_time"]), int(turn["raised"]), time
        alert = opened.pop(slot, None)
        return alert and detecting.over(stream, alert, cluster if alert.cluster < 0 else alert.cluster, *ends)
    if slot[1] == STATE and (spike := opened.get((key, INCIDENT))) and spike.cause == "spike":
        opened[slot] = opened.pop((key, INCIDENT))  # It was the start of this.
        return None
    if turn["is_quiet"] or not stream.settings["alerts"]:
        return None
    kind: AlertKind = "back" if turn["is_back"] else "new"
    start, raised = int(turn["start"]), int(turn["raised"])
    if slot[1] == STATE:
        assert rows is not None
        contrasts, size = _of_state(stream, members, turn, rows)
    else:
        feature = int(detecting.watched_features(stream)[turn["feature"]])
        name = stream.names[feature] if stream.names else feature
        size = detecting.RULES.least * float(turn["size"])
        contrasts = (Contrast(name, float(turn["value"]), float(turn["usual"]), float(turn["size"])),)
    shown = start if turn["cause"] == OF_SPIKE else raised
    if turn["cause"] > OF_SPIKE:  # These know when they began, but not at which of the key's rows.
        first_time = float(members.keys["first_time"][turn["key"]])
        start = int(raised * np.clip((turn["start_time"] - first_time) / max(time - first_time, 1e-9), 0, 1))
    opened[slot] = worded(
        Alert(
            id=alert_id(*slot, raised, time),
            kind=kind,
            cluster=cluster,
            name=stream.catalog.names().get(cluster),
            key=key,
            row=start,
            time=float(turn["start_time"]),
            raised_row=raised,
            raised_time=time,
            severity=severity(kind, size),
            summary="",
            contrasts=contrasts,
            swings=(),
            examples=rows[:1].copy()
            if rows is not None and shown == raised
            else np.zeros((0, stream.window.n_features)),
            example_rows=(shown,),
            about=stream.words_about(cluster) if slot[1] == STATE else None,
            cause=_CAUSES[turn["cause"]],
        )
    )
    if stream.catalog.silences(opened[slot]):
        del opened[slot]
    return opened.get(slot)


def _of_state(
    stream: Stream, members: Members, turn: Records, rows: Floats
) -> tuple[tuple[Contrast, ...], float]:
    """Compare with the key's own usual cluster if it has one, and else with the fleet's."""
    ids = members.tallies["cluster"]
    usual = (
        ids[1:][members.tallies["usual"][1:].argsort()[::-1]].tolist()
        if turn["home"] not in stream.catalog
        else []
    )
    home = next((cluster for cluster in [turn["home"], *usual] if cluster in stream.catalog), -1)
    if home < 0:
        return (), 0.0
    levels, strengths = distances_from(stream, np.array([home]), np.ones(1), rows[1:])
    strengths *= strengths >= min(strengths.max(), _BEYOND_CHANCE)
    share = turn["n_rows"] / (turn["raised"] + 1 - turn["start"])
    size = stream.size_of(int(turn["cluster"]), float(share), strengths)
    return contrasts_of(levels + rows[0] - rows[1], strengths, stream.names), size
