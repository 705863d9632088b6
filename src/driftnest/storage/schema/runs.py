"""A checkpoint: a run's choices, positions and totals, and the history behind its report."""

import math
from typing import Any
from zoneinfo import available_timezones

from driftnest.storage.declare import schema_of
from driftnest.storage.kinds import (
    FEATURES,
    Array,
    Either,
    Exactly,
    Free,
    Many,
    Map,
    Maybe,
    Model,
    Number,
    Record,
    Row,
    Unbuilt,
    integer,
    real,
    require,
)
from driftnest.storage.tables import Table
from driftnest.storage.values import AMOUNT, ANY_REAL, COUNT, FLAG, ID, LABEL, PLACE, TEXT, TIME
from driftnest.tracking.events import Event

_SINGLE = real(dtype="<f4")
_SOME = integer(1, 10**9)

BUDGET = Record(
    n_frames=_SOME, n_rows=_SOME, n_micro_clusters=COUNT, n_cards=_SOME, n_events=_SOME, n_slots=_SOME
)
SAMPLE = Record(values=Array(_SINGLE, "n", FEATURES), labels=Array(LABEL, "n"))
FRAME = Record(
    stop=COUNT,
    time=TIME,
    counts=Map(LABEL, COUNT),
    rows=SAMPLE,
    ranks=Array(real(0, 1), "sampled"),
    micro=SAMPLE,
    weights=Array(real(0, 1, "<f4"), "n"),
    links=Array(integer(0, 65_535, "<u2"), "links", 3),
    scores=Array(real(), 3),
)
_MOMENT = Row(COUNT, TIME)  # A row, and its time.
CARD = Record(
    first=_MOMENT,
    last=_MOMENT,
    n_rows=COUNT,
    tally=Array(AMOUNT, 3),
    moments=Array(real(-1e230, 1e230), 3, FEATURES),
    gaps=Many(Row(_MOMENT, _MOMENT)),
    examples=Many(Row(AMOUNT, COUNT, TEXT)),
    about=TEXT,
    is_alerted=FLAG,
)
READINGS = Record(
    first_row=COUNT,
    n_rows=COUNT,
    stride=integer(1),
    values=Array(_SINGLE, 3, "n", "columns"),
    labels=Array(LABEL, "n"),
    times=Array(TIME, "n"),
)
RECENT_ROWS = Record(values=Array(_SINGLE, "n", FEATURES), labels=Array(LABEL, "n"), times=Array(TIME, "n"))
HISTORY = Record(
    budget=BUDGET,
    origin=Array(PLACE, FEATURES),
    first_row=COUNT,
    first_time=TIME,
    open=FRAME,
    frames=Many(FRAME),
    cards=Map(ID, CARD),
    events=Many(schema_of(Event)),
    n_events=COUNT,
    readings=Maybe(READINGS),
    pauses=Many(Row(_MOMENT, _MOMENT)),
    recent=Maybe(RECENT_ROWS),
)
ALERT_DETAILS = Record(
    moves=Many(TEXT),
    features=Many(TEXT),
    examples=Many(TEXT),
    usual=Many(Row(COUNT, Maybe(PLACE))),
    close_up=Maybe(READINGS),
)
SHOWN_ALERTS = Record(
    details=Map(TEXT, ALERT_DETAILS),
    n_alerts=COUNT,
    by_key=Map(TEXT, Row(real(0, 1), real(0, 1), COUNT)),
)
RECORDING = Record(
    stride=integer(1),
    n_rows=COUNT,
    n_strides=COUNT,
    scored=Array(real(), 3),
    histories=Map(Maybe(TEXT), HISTORY),
    alerts=SHOWN_ALERTS,
    fingerprint=COUNT,
)

# A model that a run saved has these too, in its metadata.
COLUMN = Record(
    name=TEXT,
    kind=TEXT,
    width=integer(0, 10**9),
    spelling=Maybe(TEXT),
    weight=real(5e-324, 1e6),
    is_log=FLAG,
    fill=Maybe(PLACE),
    fills_with_previous=FLAG,
    unit=Maybe(TEXT),
    missing=Many(TEXT, tuple),
    is_rate=FLAG,
    partner=Maybe(TEXT),
)
TYPICAL_ROWS = Map(ID, Many(Row(real(0, 1), TEXT)))  # Each with its outlier score, and as JSON.
MARK = Record(
    name=TEXT,
    inode=integer(0, 2**62),
    modified=TIME,
    n_rows=COUNT,
    head=Row(COUNT, COUNT),
    digest=COUNT,
    is_finished=FLAG,
    log=TEXT,
    is_rotated=FLAG,
    trail=TEXT,
)
POSITION_IN_INPUT = Record(
    n_rows=COUNT,
    checksums=Many(COUNT, tuple),
    offsets=Many(Row(COUNT, integer(-2000)), tuple),
    types=Many(Row(TEXT, TEXT), tuple),
    timeline=Row(TIME, TIME, COUNT),
    topic_ids=Row(TEXT, TEXT),
    files=Many(MARK, tuple),
    began=Maybe(TIME),
    older_dates=Many(TEXT, tuple),
)
LAYOUT = Record(
    delimiter=TEXT,
    names=Many(TEXT),
    lines_above=COUNT,
    decimal=Maybe(TEXT),
    has_row_names=FLAG,
    heading=Many(TEXT, tuple),
    header=Many(TEXT, tuple),
)
TOTALS = Record(
    n_rows=COUNT,
    n_skipped=COUNT,
    events=Map(TEXT, COUNT),
    alerts=Map(TEXT, COUNT),
    counts=Map(LABEL, Map(COUNT, COUNT)),
    classes=Map(TEXT, COUNT),
    class_sizes=Map(COUNT, COUNT),
    dropped_pairs=Row(integer(0, 2**128), integer(0, 2**128)),
    n_dropped_ids=COUNT,
    score_sums=Array(real(), 2, 4),
    n_scored=COUNT,
    unscored=Array(LABEL, 3, "n"),
)
# NaN marks a value that is still to be filled in.
WAITING = Record(
    table=Table(),
    rows=Array(Number("<f8", PLACE.low, PLACE.high, may_be_nan=True), "n", FEATURES),
    times=Maybe(Array(TIME, "n")),
    extras=Table(),
)
SUM = Record(
    name=TEXT,
    source=TEXT,
    how=Exactly(str, "mean", "angle", "last", "sum", "distinct", "last cell", "nothing"),
    first=PLACE,
    patience=real(0, math.inf),
    noise=real(0),
    is_switch=FLAG,
)
PERIOD_PLAN = Record(
    every=AMOUNT,
    max_late=AMOUNT,
    second=real(1),
    pivot=Many(TEXT, tuple),
    decimal=Maybe(TEXT),
    inputs=Many(COLUMN),
    sums=Many(SUM),
    counts_rows=FLAG,
    timezone=Maybe(TEXT),
    series=Many(TEXT, tuple),
).rule(
    lambda plan, _: require(not plan.timezone or plan.timezone in available_timezones(), "has no such zone")
)
_OR_NONE = Array(Number("<f8", PLACE.low, PLACE.high, may_be_nan=True), "keys", "sums")
HELD_READINGS = Record(keys=Table(), values=_OR_NONE, times=_OR_NONE)
LATE_SENSORS = Record(model=Maybe(Model()), names=Many(TEXT))
_LEADER = {"key": COUNT, "n_rows": COUNT, "idle": COUNT, "time": TIME, "step": ANY_REAL, "reached": TIME}
OPEN_PERIODS = Record(
    plan=PERIOD_PLAN,
    rows=Many(Table()),
    readings=HELD_READINGS,
    leaders=Array(_LEADER, 8),
    late_sensors=LATE_SENSORS,
    latest=ANY_REAL,
    watermark=ANY_REAL,
)
PULSE = Record(longest=real(0, 1e12), n_gaps=COUNT, is_silent=FLAG, opened=Maybe(Row(TEXT, COUNT, TIME)))
ALERTER = Record(table=Table(), keys=Table(), pulses=Map(Maybe(TEXT), PULSE))
_VISIT = {
    "key": COUNT,
    "cluster": LABEL,
    "first_row": COUNT,
    "last_row": COUNT,
    "n_rows": COUNT,
    "start": TIME,
    "end": TIME,
}
VISIT_LOG = Record(
    keys=Many(TEXT), open=Array(_VISIT, "open"), ended=Array(_VISIT, "ended"), complete_from=ANY_REAL
)
EPISODE = Record(
    key=Maybe(TEXT),
    cluster=LABEL,
    kind=TEXT,
    cause=TEXT,
    severity=real(0, 1),
    summary=TEXT,
    like=TEXT,
    start=_MOMENT,
    raised_row=COUNT,
    wall_start=Maybe(TIME),
    end=Maybe(_MOMENT),
    over_row=Maybe(COUNT),
    wall_end=Maybe(TIME),
)
ALERT_LOG = Record(episodes=Map(TEXT, EPISODE), complete_from=ANY_REAL)
JOURNAL = Record(alerts=ALERT_LOG, visits=VISIT_LOG, by_wall_clock=FLAG)
_OUTBOX = Record(waiting=Many(Row(TEXT, Maybe(TEXT))), n_lost=COUNT, open=Map(TEXT, TEXT), tag=TEXT)
_FILE = Either(Record(size=COUNT, checksum=COUNT), Record(joined=COUNT, parts=Row(COUNT, COUNT)))
_ROLLED = Record(file=Maybe(_FILE), n_rolled=COUNT, n_bytes=COUNT, began=TIME, is_sealed=FLAG)
CHECKPOINT = Record(
    choices=Free(),
    asked=Many(TEXT),
    model=Model(),
    names=Many(TEXT),
    columns=Many(Unbuilt(COLUMN)),
    layout=Maybe(LAYOUT),
    waiting=Maybe(WAITING),
    periods=Maybe(OPEN_PERIODS),
    position=POSITION_IN_INPUT,
    totals=TOTALS,
    outputs=Map(TEXT, Maybe(Unbuilt(Either(Either(_FILE, _ROLLED), _OUTBOX)))),
    observers=Map(TEXT, Maybe(Unbuilt(Either(Either(ALERTER, RECORDING), JOURNAL)))),
    has_short_series_keys=FLAG,
)


@WAITING.rule
def _each_waiting_row_has_its_cells(waiting: Any, settings: Any) -> None:
    require(len(waiting.table) == len(waiting.rows), "the rows that wait differ in number")


@OPEN_PERIODS.rule
def _each_key_holds_each_reading(periods: Any, settings: Any) -> None:
    readings = periods.readings
    sums = periods.plan.sums
    require(readings.values.shape == (len(readings.keys), len(sums)), "readings and keys differ in number")


@VISIT_LOG.rule
def _visits_have_known_keys(log: Any, settings: Any) -> None:
    most = max(visits["key"].max(initial=0) for visits in (log.ended, log.open))
    require(most < max(len(log.keys), 1), "a key is unknown")


@FRAME.rule
def _links_name_micro_clusters(frame: Any, settings: Any) -> None:
    require(len(frame.ranks) == len(frame.rows.labels), "ranks and rows differ in number")
    require(len(frame.weights) == len(frame.micro.labels), "weights and micro-clusters differ in number")
    require((frame.links[:, :2] < len(frame.weights)).all(), "a link is out of range")


@HISTORY.rule
def _examples_are_rows_that_were_read(history: Any, settings: Any) -> None:
    rows = [row for card in history.cards.values() for _, row, _ in card.examples]
    require(max(rows, default=-1) < history.open.stop, "an example lies ahead")


@READINGS.rule
def _slots_cover_the_rows(readings: Any, settings: Any) -> None:
    require(len(readings.labels) == -(-readings.n_rows // readings.stride), "slots and rows disagree")


@RECORDING.rule
def _a_look_lies_ahead(recording: Any, settings: Any) -> None:
    require(recording.n_rows < recording.stride, "a frame is overdue")


@CHECKPOINT.rule
def _choices_are_named(checkpoint: Any, settings: Any) -> None:
    choices = checkpoint.choices
    require(type(choices) is dict and choices.keys() >= set(checkpoint.asked), "an option has no value")
    require(isinstance(choices.get("parameters") or {}, dict), "the parameters have no names")


@TOTALS.rule
def _classes_are_known(totals: Any, settings: Any) -> None:
    require(
        all(max(row, default=0) <= len(totals.classes) for row in totals.counts.values()),
        "a class is unknown",
    )
