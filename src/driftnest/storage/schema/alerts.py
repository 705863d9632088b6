"""Alerts, and the watch that raises them."""

from typing import Any

import numpy as np

from driftnest.storage.kinds import (
    FEATURES,
    Array,
    Exactly,
    Many,
    Map,
    Maybe,
    Record,
    integer,
    real,
    require,
)
from driftnest.storage.schema.tracking import CONTRAST
from driftnest.storage.schema.values import AMOUNT, COUNT, FLAG, LABEL, PLACE, TEXT, TIME

ALERT = Record(
    id=TEXT,
    kind=Exactly(str, "new", "back", "over", "silence"),
    cluster=LABEL,
    name=Maybe(TEXT),
    key=Maybe(TEXT),
    row=COUNT,
    time=TIME,
    raised_row=COUNT,
    raised_time=TIME,
    severity=real(0, 1),
    summary=TEXT,
    contrasts=Many(CONTRAST, tuple),
    swings=Many(CONTRAST, tuple),
    examples=Array(PLACE, "n", FEATURES),
    example_rows=Many(COUNT, tuple),
    ends=Maybe(TEXT),
    duration=Maybe(AMOUNT),
    n_rows=Maybe(COUNT),
    about=Maybe(TEXT),
    cause=Exactly(str, "state", "spike", "shift", "stuck", "schedule", "rate", "missing"),
    ratio=Maybe(AMOUNT),
)
_TALLY = {"cluster": LABEL} | dict.fromkeys(
    ("last_row", "visit_rows", "stamp", "start", "n_rows", "end"), COUNT
)
_TALLY |= {
    "is_open": integer(0, 1),
    "held_by": integer(-2),
    "is_regular": integer(0, 1),
    "weight": real(0, 1e19),
    "usual": real(0, 1e4),
}
_TALLY |= {"onset_share": real(0, 1), "evidence": real(0, 1e19), "lack": real(0, 1e3)}
_TALLY |= {"start_time": TIME, "end_time": TIME, "habit": real(0, 1e19), "habit_row": real(0, 1e19)}
_LINE = real(-1e230, 1e230)
_CALENDAR_PROGRESS = dict.fromkeys(("first", "slot", "n_rows", "n_daily", "n_weekly"), COUNT) | {
    "level": AMOUNT
}
CALENDAR = Record(
    progress=Array(_CALENDAR_PROGRESS, 1),
    lines=Array(_LINE, 74, "scheduled"),
    means=Array(real(-2e30, 2e30, "<f4"), "slots", "scheduled"),
    labels=Array(integer(-3), "slots"),
)
DETECTORS = Record(
    steps=Array(real(1e-100, 1e102), "watched"),
    states=Array({"cluster": integer(-2), "n_rows": COUNT, "last_row": COUNT}, "states"),
    spikes=Array(_LINE, "states", 53, "watched"),
    shifts=Array(_LINE, "states", 9, "watched"),
    runs=Array(_LINE, "states", 6, "watched"),
    absences=Array(_LINE, "states", 8, 1),
    paces=Array(_LINE, 39, 1),
    calendar=Maybe(CALENDAR),
)
_INCIDENT = {
    "feature": COUNT,
    "cluster": integer(-3),
    "start": COUNT,
    "is_regular": COUNT,
    "is_lasting": COUNT,
}
_INCIDENT |= dict.fromkeys(("rarity", "level", "size"), AMOUNT) | dict.fromkeys(("value", "usual"), _LINE)
_INCIDENT |= {
    "since": TIME,
    "phase": integer(0, 2),
    "found": COUNT,
    "end": COUNT,
    "end_time": TIME,
    "habit": real(0, 1e9),
}
WATCH = Record(
    tallies=Array(_TALLY, "tallies"),
    progress=Array({"n_rows": COUNT, "n_calm": COUNT, "home": integer(-2)}, 1),
    values=Array(PLACE, "n", FEATURES),
    times=Array(TIME, "n"),
    labels=Array(integer(-3), "n"),
    opened=Map(LABEL, ALERT),
    detectors=Maybe(DETECTORS),
    incidents=Maybe(Array(_INCIDENT, 7)),
    told=Map(integer(0, 6), Many(ALERT)),
    last_told=integer(-1000),
    last_birth=integer(-1000),
    is_timed=FLAG,
    is_dated=FLAG,
    is_primed=FLAG,
    is_fixed=FLAG,
)


@DETECTORS.rule
def _the_detectors_are_whole(detectors: Any, settings: Any) -> None:
    require(len(detectors.states) <= 32, "there are too many states")
    if calendar := detectors.calendar:
        n_slots, n_watched = len(calendar.labels), len(detectors.steps)
        require(calendar.means.shape[1] == n_watched * (n_watched <= 32), "the calendar is for other rows")
        require(n_slots == 1682 or calendar.progress[0]["slot"] < n_slots < 1682, "a slot is out of range")
        require(calendar.progress[0]["n_rows"], "a slot is empty")


@WATCH.rule
def _the_tallies_are_in_order(watch: Any, settings: Any) -> None:
    tallies, (n_rows, n_calm, _) = watch.tallies, watch.progress[0].tolist()
    require((np.diff(tallies["cluster"]) > 0).all(), "an id is astray")
    rows = [tallies[name].max(initial=0) for name in ("last_row", "start", "end", "habit_row")]
    require(max(len(watch.times), *rows) <= n_rows, "a row lies ahead")
    require(
        (watch.detectors is not None) == (watch.incidents is not None) == watch.is_primed, "a part is missing"
    )
    if watch.is_primed:
        require(
            watch.incidents["feature"].max() < max(len(watch.detectors.steps), 1), "a feature is out of range"
        )
        require(watch.incidents["found"].max() < max(n_rows, 1), "a row lies ahead")
    require((tallies["stamp"] <= n_calm).all(), "a count lies ahead")
