"""Alerts, and the monitor that raises them."""

from typing import Any

import numpy as np

from driftnest.storage.kinds import (
    FEATURES,
    Array,
    Exactly,
    Many,
    Map,
    Maybe,
    Number,
    Record,
    integer,
    real,
    require,
)
from driftnest.storage.schema.tracking import CONTRAST
from driftnest.storage.values import AMOUNT, COUNT, FLAG, LABEL, PLACE, TEXT, TIME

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
    cause=Exactly(str, "state", "spike", "shift", "stuck", "relation", "schedule", "rate", "missing"),
    ratio=Maybe(AMOUNT),
    bases=Many(Exactly(str, "usual", "state", "recent", "others", "hour", "stuck"), tuple),
)

_N_SPANS = 4
_RING_ROWS = 32
_N_ROW_LINES = 4
_BIT = integer(0, 1)
_INDEX = integer(-1)
_ANY_LABEL = integer(-2)
_REAL = real(-1e300, 1e300)
_SIZE = real(0, 1e300)


def _fields(kind: Number, names: str) -> dict[str, Number]:
    return dict.fromkeys(names.split(), kind)


_KEY = (
    _fields(_BIT, "is_used")
    | _fields(COUNT, "n_rows row")
    | _fields(_INDEX, "profile case state onset")
    | {"time": TIME, "usual_gap": _SIZE, "onset_time": TIME}
)
KEYS = Record(
    table=Array(_KEY, "keys"),
    means=Array(_REAL, "keys", _N_SPANS, "lines"),
    readings=Array(_REAL, "keys", 4, "readings"),
    labels=Array(_ANY_LABEL, "keys", _RING_ROWS),
    moments=Array(TIME, "keys", _RING_ROWS, 2),
)
_PROFILE = (
    _fields(_BIT, "is_used")
    | _fields(
        COUNT,
        "n_rows n_keys n_in_block n_blocks n_scored n_related quarter n_in_quarter n_quarters n_varying",
    )
    | _fields(TIME, "block_time first_clock")
    | _fields(_SIZE, "score_peak usual_score")
)
PROFILES = Record(
    table=Array(_PROFILE, "profiles"),
    bars=Array(_REAL, "profiles", 10, _N_SPANS, "lines"),
    n_blocks=Array(COUNT, "profiles", "lines"),
    moments=Array(_REAL, "profiles", 2, "related"),
    covariances=Array(_REAL, "profiles", "related", "related"),
    coefficients=Array(_REAL, "profiles", "related", "related"),
    calendars=Array(_REAL, "profiles", "slots", 7, "readings"),
    n_days=Array(COUNT, "profiles", "slots"),
    quarters=Array(_REAL, "profiles", 6, "readings"),
)
_CLUSTER = (
    {"id": LABEL, "n_rows": COUNT, "n_reference": COUNT, "was_told": _BIT, "pages_at": integer(0, _RING_ROWS)}
    | _fields(_BIT, "is_urgent is_missing")
    | _fields(COUNT, "first last n_seen longest last_row")
    | {"n_usual": real(0, 1e18), "n_surges": real(0, 1e18), "last_time": TIME}
)
CLUSTERS = Record(table=Array(_CLUSTER, "clusters"), references=Array(_REAL, "clusters", "readings"))
_CASE = (
    {
        "is_used": _BIT,
        "began_young": _BIT,
        "due": _INDEX,
        "raised": COUNT,
        "rest": COUNT,
        "pause": integer(0, 2**31),
        "line": COUNT,
        "span": integer(0, _N_SPANS - 1),
    }
    | _fields(COUNT, "n_rows first_row worst_row")
    | {"worst_label": _ANY_LABEL, "n_claims": COUNT, "n_visits": COUNT}
    | _fields(_SIZE, "score last_score back")
)
_CLAIM = (
    _fields(_BIT, "is_held is_owned")
    | {"span": integer(0, _N_SPANS - 1), "state": _INDEX, "start": COUNT, "last_out": COUNT}
    | {"size": _SIZE, "last_time": TIME}
)
_VISIT = {"cluster": _ANY_LABEL, "last_out": COUNT, "is_accepted": _BIT, "last_time": TIME}
CASES = Record(
    table=Array(_CASE, "cases"),
    claims=Array(_CLAIM, "cases", "lines"),
    visits=Array(_VISIT, "cases", "visits"),
    evidence=Array(_REAL, "cases", 11, "lines"),
    examples=Array(PLACE, "cases", 2, FEATURES),
)
MONITOR_STATE = Record(
    keys=KEYS,
    profiles=PROFILES,
    clusters=CLUSTERS,
    cases=CASES,
    totals=Array(
        {"n_rows": COUNT, "n_usual": real(0, 1e18), "time": TIME, "pause_start": TIME, "pause": _SIZE}, 1
    ),
    resolutions=Array(real(5e-324, 1), "readings"),
)
INCIDENT = Record(
    alert=Maybe(ALERT),
    raised_row=COUNT,
    last_row=COUNT,
    last_time=TIME,
    lines=Many(COUNT),
    visits=Many(LABEL),
    missing=Maybe(COUNT),
    counts=Map(LABEL, integer(-(2**62))),
)
INHERITED = Record(alert=ALERT, key=COUNT, cluster=Maybe(LABEL), last_row=COUNT, last_time=TIME)
MONITOR = Record(
    is_timed=FLAG,
    is_fleet=FLAG,
    is_fixed=FLAG,
    is_dated=FLAG,
    sensitivity=real(0.1, 10),
    timezone=Maybe(TEXT),
    n_judged=COUNT,
    state=Maybe(MONITOR_STATE),
    incidents=Map(COUNT, Many(INCIDENT)),
    inherited=Many(INHERITED),
)


@ALERT.rule
def _each_contrast_has_a_basis(alert: Any, settings: Any) -> None:
    require(len(alert.contrasts) == len(alert.bases), "contrasts and bases differ in number")


@MONITOR.rule
def _the_tables_fit_each_other(monitor: Any, settings: Any) -> None:
    if not monitor.state:
        require(not monitor.incidents, "an incident has no key")
        return
    keys, profiles, clusters, cases = (
        getattr(monitor.state, name) for name in ("keys", "profiles", "clusters", "cases")
    )
    n_readings = len(monitor.state.resolutions)
    n_related = n_readings if 2 <= n_readings <= 128 else 0
    n_lines = _N_ROW_LINES + (4 + monitor.is_timed) * n_readings + n_related
    require(n_readings in (0, cases.examples.shape[2]), "the monitor is for other rows")
    require(
        {each.shape[-1] for each in (keys.means, profiles.bars, cases.claims)} == {n_lines},
        "a line is missing",
    )
    widths = {each.shape[-1] for each in (keys.readings, profiles.quarters, clusters.references)}
    require(widths == {n_readings} and profiles.moments.shape[2] == n_related, "a reading is missing")
    require(
        profiles.n_days.shape[1] == 192 * monitor.is_timed >= monitor.is_dated,
        "the calendar is for other times",
    )
    require(len(profiles.table) >= monitor.is_fleet, "the pooled profile is missing")
    require((np.diff(clusters.table["id"]) > 0).all(), "an id is astray")
    used = keys.table[keys.table["is_used"] > 0]
    require(
        (used["profile"] < len(profiles.table)).all() and (used["case"] < len(cases.table)).all(),
        "an index is out of range",
    )
    require(monitor.is_fleet or (used["profile"] >= 0).all(), "a key has no profile")
    open_cases = cases.table["is_used"] > 0
    n_visits = (cases.visits["cluster"][open_cases] > -2).sum(axis=1)
    require(
        (n_visits == cases.table["n_visits"][open_cases]).all() and (n_visits < cases.visits.shape[1]).all(),
        "a visit is astray",
    )
    require((cases.table["line"] < n_lines).all(), "a line is out of range")
    require(cases.visits.shape[1] > 0, "a visit is astray")
    spans = cases.evidence[:, 3]
    require(((spans >= 0) & (spans < _N_SPANS)).all(), "a span is out of range")
    waiting = cases.table[open_cases & (cases.table["due"] >= 0)]
    require((waiting["n_rows"] > 0).all(), "a page has no rows")
    for number, incidents in monitor.incidents.items():
        require(number < len(keys.table) and keys.table[number]["is_used"], "an incident has no key")
        for incident in incidents:
            require(max(incident.lines, default=0) < n_lines, "a line is out of range")
            require(
                incident.missing is None or incident.missing in clusters.table["id"], "a cluster is unknown"
            )
