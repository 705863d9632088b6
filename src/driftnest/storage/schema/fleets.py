"""A fleet: one model, and a little for each key."""

from typing import Any

import numpy as np

from driftnest.storage.kinds import (
    FEATURES,
    Array,
    Free,
    Many,
    Map,
    Maybe,
    Model,
    Record,
    Row,
    integer,
    real,
    require,
)
from driftnest.storage.schema.alerts import ALERT, DETECTORS
from driftnest.storage.schema.values import AMOUNT, COUNT, LABEL, PLACE, TEXT, TIME

_LINE, _FLAG, _ROWS = real(-1e230, 1e230), integer(0, 1), real(0, 1e18)
_KEY = dict.fromkeys(("n_rows", "n_read", "n_taught", "n_away", "n_out", "was_apart", "last_row"), COUNT)
_KEY |= {
    "home": LABEL,
    "votes": COUNT,
    "n_at_home": COUNT,
    "first_time": TIME,
    "last_time": TIME,
    "habit": AMOUNT,
}
_EPISODE = {
    "key": COUNT,
    "cause": integer(0, 3),
    "phase": integer(0, 2),
    "cluster": integer(-3),
    "told": LABEL,
    "home": LABEL,
}
_EPISODE |= dict.fromkeys(
    ("is_back", "is_quiet", "start", "end", "n_rows", "raised", "place", "feature"), COUNT
)
_EPISODE |= dict.fromkeys(("start_time", "end_time", "evidence", "share", "value", "usual", "size"), _LINE)
_TALLY = {
    "cluster": LABEL,
    "n_open": integer(-(2**31)),
    "n_told": COUNT,
    "is_named": _FLAG,
    "is_urgent": _FLAG,
}
_PROGRESS = dict.fromkeys(("n_rows", "n_steps", "n_settled", "is_warm", "next_sweep"), COUNT)
MEMBERS = Record(
    names=Many(TEXT),
    keys=Array(_KEY, "keys"),
    slots=Array(_EPISODE, "keys", 3),
    lines=Array(_LINE, "keys", 4, FEATURES),
    shifts=Array(_LINE, "keys", 9, "watched"),
    runs=Array(_LINE, "keys", 6, "watched"),
    noise=Array(real(0, 1e230), 3, FEATURES),
    tallies=Array(_TALLY | {"usual": AMOUNT, "habit": AMOUNT}, "tallies"),
    progress=Array(_PROGRESS | dict.fromkeys(("n_calm", "pace", "n_spikes"), _ROWS), 1),
    detectors=DETECTORS,
    opened=Map(Row(TEXT, integer(1, 2)), ALERT),
    memories=Map(TEXT, Free()),
)
FLEET = Record(
    model=Model(),
    max_idle=Free(),
    members=Maybe(MEMBERS),
    # The key of each row of the open window, or -1, and the label that it was shown under.
    open_rows=Array(integer(-3), 2, "open"),
    stray_keys=Array(COUNT, "strays"),
    stray_rows=Array(PLACE, "strays", "width"),
    centers=Array(PLACE, "centers", "width"),
)
FLEET_KEY = Record(sequence=integer(-(2**63), 2**63 - 1), members=MEMBERS)  # In Spark's state store.


@MEMBERS.rule
def _each_key_has_its_place(members: Any, settings: Any) -> None:
    n_keys, n_watched, slots = len(members.keys), len(members.detectors.steps), members.slots
    require(len(set(members.names)) == len(members.names) == n_keys, "names and keys differ in number")
    require(members.shifts.shape[2] in (0, n_watched), "the keys are watched for other rows")
    require(
        (slots["key"] < n_keys).all() and (slots["feature"] < max(n_watched, 1)).all(),
        "an index is out of range",
    )
    require((slots["cause"][:, 2] >= (slots["phase"][:, 2] > 0)).all(), "an incident has no cause")
    last_rows = members.keys["last_row"][members.keys["n_rows"] > 0]
    require((last_rows < members.progress[0]["n_rows"]).all(), "a row lies in the future")
    clusters = members.tallies["cluster"]
    require(len(clusters) and clusters[0] == -1 and (np.diff(clusters) > 0).all(), "an id is astray")


@FLEET.rule
def _rows_have_known_keys(fleet: Any, settings: Any) -> None:
    n_keys = len(fleet.members.names) if fleet.members else 0
    require(
        max(fleet.open_rows[0].max(initial=-1), fleet.stray_keys.max(initial=-1)) < n_keys, "a key is unknown"
    )
