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
)
_TALLY = {"cluster": LABEL} | dict.fromkeys(
    ("last_row", "visit_rows", "stamp", "start", "n_rows", "end"), COUNT
)
_TALLY |= {"is_open": integer(0, 1), "held_by": integer(-2), "weight": real(0, 1e19), "usual": real(0, 1e4)}
_TALLY |= {"onset_share": real(0, 1), "evidence": real(0, 1e19), "lack": real(0, 1e3)}
_TALLY |= {"start_time": TIME, "end_time": TIME, "habit": real(0, 1e19), "habit_row": real(0, 1e19)}
WATCH = Record(
    tallies=Array(_TALLY, "tallies"),
    progress=Array({"n_rows": COUNT, "n_calm": COUNT, "home": integer(-2)}, 1),
    values=Array(PLACE, "n", FEATURES),
    times=Array(TIME, "n"),
    labels=Array(integer(-2), "n"),
    opened=Map(LABEL, ALERT),
    is_primed=FLAG,
    is_fixed=FLAG,
)


@WATCH.rule
def _the_tallies_are_in_order(watch: Any, settings: Any) -> None:
    tallies, (n_rows, n_calm, _) = watch.tallies, watch.progress[0].tolist()
    require((np.diff(tallies["cluster"]) > 0).all(), "an id is astray")
    rows = [tallies[name].max(initial=0) for name in ("last_row", "start", "end", "habit_row")]
    require(max(len(watch.times), *rows) <= n_rows, "a row lies ahead")
    require((tallies["stamp"] <= n_calm).all(), "a count lies ahead")
