"""Alerts, and the watch that raises them."""

from typing import Any

from driftnest.storage.kinds import (
    DIMENSIONS,
    FEATURES,
    Array,
    Exactly,
    Many,
    Maybe,
    Record,
    integer,
    real,
    require,
)
from driftnest.storage.schema.tracking import CONTRAST
from driftnest.storage.schema.values import AMOUNT, COUNT, ID, LABEL, PLACE, TEXT, TIME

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
_LEVEL = real(-1e102, 1e102)
_REFERENCE = Array(real(-1e102, 1e210), 12, "channels")
_PROGRESS = {
    "n_rows": COUNT,
    "is_away": integer(0, 1),
    "began": COUNT,
    "alarm": LABEL,
    "n_calm": COUNT,
    "n_returns": COUNT,
    "former_returns": COUNT,
}
_LEAD = {
    "channel": ID,
    "sign": real(-1, 1),
    "cut": real(-1e106, 1e106),
    "share": real(0, 1),
    "calm": real(0, 1e3),
}
WATCH = Record(
    ring=Array(_LEVEL, 160, "channels"),
    values=Array(PLACE, "n", FEATURES),
    times=Array(TIME, "n"),
    usual=_REFERENCE,
    episode=_REFERENCE,
    rounding=Array(_LEVEL, 4, DIMENSIONS),
    floors=Array(real(1e-200, 1e205), "channels"),
    progress=Array(_PROGRESS, 1),
    leads=Array(_LEAD, 2),
    former=Maybe(_REFERENCE),
    usual_cluster=LABEL,
    opened=Maybe(ALERT),
)


@WATCH.rule
def _the_chart_is_whole(watch: Any, settings: Any) -> None:
    """A reference has counts and variances from its fourth line on."""
    references = [each for each in (watch.usual, watch.episode, watch.former) if each is not None]
    require(
        len(watch.times) == min(watch.progress[0]["n_rows"], len(watch.ring)), "the rows differ in number"
    )
    require(len(watch.floors) == 2 * watch.rounding.shape[1] + 1, "the channels do not fit the features")
    require(watch.leads["channel"].max() < len(watch.floors), "a channel is out of range")
    require(all((each[3:] >= 0).all() for each in references), "a variance is negative")
