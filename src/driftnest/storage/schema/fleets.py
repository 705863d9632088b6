"""A fleet: one model, and a little for each key."""

from typing import Any

import numpy as np

from driftnest.monitor.monitor import Monitor
from driftnest.storage.declare import schema_of
from driftnest.storage.kinds import (
    FEATURES,
    Array,
    Free,
    Many,
    Map,
    Maybe,
    Model,
    Record,
    integer,
    real,
    require,
)
from driftnest.storage.values import AMOUNT, COUNT, LABEL, PLACE, TEXT, TIME

_LINE = real(-1e230, 1e230)
_ROWS = real(0, 1e18)
_KEY = dict.fromkeys(("n_rows", "n_read", "n_taught", "n_away", "n_out", "was_apart", "last_row"), COUNT)
_KEY |= {
    "home": LABEL,
    "votes": COUNT,
    "n_at_home": COUNT,
    "away": LABEL,
    "last_time": TIME,
    "evidence": _ROWS,
}
_PROGRESS = dict.fromkeys(("n_rows", "n_steps", "n_settled", "is_warm", "next_sweep"), COUNT)
MEMBERS = Record(
    names=Many(TEXT),
    keys=Array(_KEY, "keys"),
    lines=Array(_LINE, "keys", 4, FEATURES),
    noise=Array(real(0, 1e230), 3, FEATURES),
    tallies=Array({"cluster": LABEL, "usual": AMOUNT}, "tallies"),
    progress=Array(_PROGRESS | dict.fromkeys(("n_calm", "pace"), _ROWS), 1),
    memories=Map(TEXT, Free()),
)
FLEET = Record(
    model=Model(),
    max_idle=Free(),
    members=Maybe(MEMBERS),
    monitor=Maybe(schema_of(Monitor)),
    # The key of each row of the open window, or -1, and the label that it was shown under.
    open_rows=Array(integer(-3), 2, "open"),
    outlier_keys=Array(COUNT, "outliers"),
    outlier_rows=Array(PLACE, "outliers", "width"),
    centers=Array(PLACE, "centers", "width"),
)
# In Spark's state store.
FLEET_KEY = Record(sequence=integer(-(2**63), 2**63 - 1), members=MEMBERS, monitor=Maybe(schema_of(Monitor)))


@MEMBERS.rule
def _each_key_has_its_place(members: Any, settings: Any) -> None:
    require(
        len(set(members.names)) == len(members.names) == len(members.keys), "names and keys differ in number"
    )
    last_rows = members.keys["last_row"][members.keys["n_rows"] > 0]
    require((last_rows < members.progress[0]["n_rows"]).all(), "a row lies in the future")
    clusters = members.tallies["cluster"]
    require(len(clusters) and clusters[0] == -1 and (np.diff(clusters) > 0).all(), "an id is astray")


@FLEET.rule
def _rows_have_known_keys(fleet: Any, settings: Any) -> None:
    n_keys = len(fleet.members.names) if fleet.members else 0
    require(
        max(fleet.open_rows[0].max(initial=-1), fleet.outlier_keys.max(initial=-1)) < n_keys,
        "a key is unknown",
    )


def _the_monitor_has_known_keys(fleet: Any, settings: Any) -> None:
    monitor = fleet.monitor
    if monitor:
        n_keys = len(fleet.members.names) if fleet.members else 0
        n_monitored = len(monitor.state.keys.table) if monitor.state else 0
        numbers = [n_monitored - 1, *(each.key for each in monitor.inherited)]
        require(monitor.is_fleet and max(numbers) < n_keys, "the monitor has an unknown key")


FLEET.rule(_the_monitor_has_known_keys)
FLEET_KEY.rule(_the_monitor_has_known_keys)
