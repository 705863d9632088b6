"""A model, and a model for each key. Each engine declares its state in its class."""

import math
from typing import Any

import numpy as np

from driftnest.storage.kinds import (
    DIMENSIONS,
    FEATURES,
    Array,
    Exactly,
    Free,
    Kind,
    Many,
    Map,
    Maybe,
    Model,
    Number,
    Record,
    Row,
    integer,
    real,
    require,
)
from driftnest.storage.schema.alerts import ALERT, MONITOR
from driftnest.storage.schema.tracking import (
    CATALOG,
    CLUSTER,
    CONTRAST,
    EVENT,
    OUTLIER_BUFFER,
    SUMMARY,
    TRACKER,
)
from driftnest.storage.values import (
    AMOUNT,
    COUNT,
    FLAG,
    GAIN,
    ID,
    LABEL,
    PLACE,
    POSITION,
    POSITIVE,
    SPACE,
    TEXT,
    TIME,
    VARIANCE,
    WEIGHT,
)

_NAMES = Maybe(Many(TEXT, tuple))
_NOW = real(-math.inf, TIME.high)
_METADATA = Free(Event=EVENT, Cluster=CLUSTER, Contrast=CONTRAST)
_READING = real(-1e120, 1e120)
_SQUARE = real(1e-200, 1e250)

ROWS = Record(
    values=Array(PLACE, "n", FEATURES),
    times=Array(TIME, "n"),
    weights=Array(real(0, 1e30), "n"),
    labels=Array(LABEL, "n"),
)
WINDOW = Record(size=integer(1), buffer=ROWS, n_open=COUNT, n_held=COUNT)
CLOCK = Record(
    timed=FLAG,
    half_life=Maybe(POSITIVE),
    half_life_rows=real(1),
    n_rows=COUNT,
    now=_NOW,
    last_row_time=_NOW,
    paces=Many(AMOUNT),
    pace=AMOUNT,
)
SCALER = Record(
    method=Exactly(str, "fixed", "auto", "range", "standard", "robust"),
    gain=Array(GAIN, DIMENSIONS),
    weights=Array(real(5e-324, 1e6), DIMENSIONS),
    is_learned=Array(Number("|b1", 0, 1), DIMENSIONS),
    lows=Array(real(PLACE.low, math.inf), 2, DIMENSIONS),
    highs=Array(real(-math.inf, PLACE.high), 2, DIMENSIONS),
    mean=POSITION,
    variance=Array(VARIANCE, DIMENSIONS),
    quartile_gap=POSITION,
    knees=Array(real(0, math.inf), DIMENSIONS),
    steps=Array(real(0, PLACE.high), DIMENSIONS),
    n_rows=COUNT,
)
OUTCOME = Record(
    labels=Array(LABEL, "n"),
    events=Many(EVENT),
    alerts=Many(ALERT),
    windows=Many(Row(COUNT, COUNT, AMOUNT, SUMMARY)),
)
EXCURSIONS = Record(
    cores=Array(real(_READING.low, _SQUARE.high), "cores", 2, DIMENSIONS),
    moments=Array(real(_READING.low, _SQUARE.high), "n", 2, DIMENSIONS),
    labels=Array(ID, "n"),
    weights=Array(WEIGHT, "n"),
    dependence=real(0, 1),
    usual=LABEL,
)
STREAM = Record(
    names=_NAMES,
    window=WINDOW,
    clock=CLOCK,
    scaler=SCALER,
    space=SPACE,
    tracker=TRACKER,
    catalog=CATALOG,
    monitor=Maybe(MONITOR),
    outlier_buffer=OUTLIER_BUFFER,
    n_windows=COUNT,
    n_refreshed=COUNT,
    advice_given=Many(TEXT),
    metadata=_METADATA,
    outcome=OUTCOME,
    fleet_engine=Maybe(
        Record(excursions=Maybe(EXCURSIONS), order=Array(real(-1e9, 1e9), 3), time=TIME, n_distances=COUNT)
    ),
    engine=Kind(),  # The engine's class declares its record.
)
MODEL = Record(settings=Free(), stream=Maybe(STREAM))
YOUNG_KEYS = Record(
    keys=Many(Row(TEXT, _METADATA)),
    places=Array(COUNT, "keys"),  # Among all keys.
    sizes=Array(integer(1), "keys"),
    first_ids=Array(ID, "keys"),
    last_seen=Array(TIME, "keys"),
    rows=Array(real(-1e100, 1e100), "rows", "width"),
    times=Maybe(Array(TIME, "rows")),
)
KEYED = Record(
    template=Model(),
    max_idle=Free(),
    layout=Maybe(Record(names=_NAMES, n_features=integer(1, 20_000), clock=CLOCK)),
    keys=Many(Row(TEXT, Model(), TIME)),  # With the time of each one's last row.
    young=Maybe(YOUNG_KEYS),  # They have rows, but no model yet.
    next_ids=Map(TEXT, ID),  # Of keys that expired.
    least_id=ID,
    metadata=_METADATA,
    last_call=Maybe(
        Record(
            labels=Array(LABEL, "n"), scores=Array(real(0, 1), "n"), events=Many(EVENT), alerts=Many(ALERT)
        )
    ),
)


@KEYED.rule
def _each_key_has_one_place(keyed: Any, settings: Any) -> None:
    keys = [key for key, *_ in keyed.keys]
    young = keyed.young
    if young:
        keys = keys + [key for key, _ in young.keys]
        places = young.places.tolist()
        require(
            len(young.keys) == len(places) > 0 and young.sizes.sum() == len(young.rows), "a key lacks rows"
        )
        require(places == sorted(set(places)) and places[-1] < len(keys), "a key has no place")
        require(all(type(metadata) is dict for _, metadata in young.keys), "the metadata is no mapping")
    require(len(set(keys)) == len(keys) and (keyed.layout or not keys), "a key is astray")


@EXCURSIONS.rule
def _are_gaussians(excursions: Any, settings: Any) -> None:
    for moments in excursions.cores, excursions.moments:
        require((moments[:, 1] > 0).all() and (moments[:, 0] <= PLACE.high).all(), "a moment is out of range")


@CLOCK.rule
def _time_runs_forward(clock: Any, settings: Any) -> None:
    require(clock.last_row_time <= clock.now, "the last row lies in the future")
    require((clock.n_rows > 0) == (clock.last_row_time > -math.inf), "rows and time disagree")


@STREAM.rule
def _the_window_is_in_order(stream: Any, settings: Any) -> None:
    window = stream.window
    size, n_features = stream.window.buffer.values.shape
    require(
        size == window.size or (size < window.size and not stream.n_windows), "the window has another size"
    )
    require(stream.n_refreshed <= window.n_open <= window.n_held <= size, "the window's counts disagree")
    require(
        window.n_open < window.size and window.n_held <= stream.clock.n_rows, "the window holds too many rows"
    )
    require(stream.n_windows or window.n_open == window.n_held, "the first window holds older rows")
    times = np.roll(window.buffer.times, -window.n_open)[size - window.n_held :]
    require((np.diff(times, append=stream.clock.last_row_time) >= 0).all(), "the window's times run backward")
    require(stream.names is None or len(stream.names) == n_features, "names and features differ in number")
    require(type(stream.metadata) is dict, "the metadata is no mapping")
    places = stream.outlier_buffer.places
    owners = stream.outlier_buffer.owners
    require((places < window.n_open).all(), "an outlier lies outside the window")
    require((owners < stream.tracker.next_id).all(), "an id was never issued")
    require((owners[owners >= 0] >= stream.tracker.next_id - window.size).all(), "an id is not new")
    require(not (stream.monitor and stream.monitor.is_fleet), "the monitor is that of a fleet")
