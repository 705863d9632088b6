"""Summaries, ids and events."""

from typing import Any

from driftnest.storage.kinds import (
    DIMENSIONS,
    FEATURES,
    Array,
    Either,
    Exactly,
    Many,
    Map,
    Maybe,
    Number,
    Record,
    Row,
    integer,
    real,
    require,
)
from driftnest.storage.values import (
    AMOUNT,
    ANY_REAL,
    COUNT,
    FLAG,
    ID,
    LABEL,
    MOMENTS,
    PLACE,
    POSITION,
    SPACE,
    TEXT,
    TIME,
    WEIGHT,
)

_KIND = Exactly(str, "birth", "death", "merge", "split", "return")
_LENGTH = Number("<f8", 0, ANY_REAL.high, may_be_nan=True)  # Format 1 could hold NaN, which claims no row.
_SHOWN = Number("<f8", ANY_REAL.low, ANY_REAL.high, may_be_nan=True)  # Users see it; no step reads it.

SUMMARY = Record(
    weights=Array(WEIGHT, "n"),
    **MOMENTS,
    radii=Array(_LENGTH, "n"),
    reach=Array(_LENGTH, "n"),
    labels=Array(LABEL, "n"),
)
CONTRAST = Record(feature=Either(TEXT, COUNT), value=ANY_REAL, elsewhere=ANY_REAL, strength=ANY_REAL)
CLUSTER = Record(
    id=ID,
    weight=WEIGHT,
    center=Array(_SHOWN, FEATURES),
    spread=Array(_SHOWN, FEATURES),
    age=ANY_REAL,
    velocity=Array(_SHOWN, FEATURES),
    exemplars=Array(PLACE, "n", FEATURES),
    exemplar_rows=Many(COUNT, tuple),
    contrasts=Many(CONTRAST, tuple),
    confirmed=FLAG,
    keywords=Many(TEXT, tuple),
    template=Maybe(TEXT),
    texts=Many(TEXT, tuple),
)
EVENT = Record(
    kind=_KIND,
    cluster=ID,
    related=Many(ID, tuple),
    row=COUNT,
    time=TIME,
    profile=Maybe(CLUSTER),
    key=Maybe(TEXT),
)
FOOTPRINTS = Record(
    centers=Array(PLACE, "n", DIMENSIONS),
    reach=Array(_LENGTH, "n"),
    owners=Array(LABEL, "n"),
    weights=Array(WEIGHT, "n"),
)
CHANGE = Record(kind=_KIND, other=LABEL, row=COUNT, time=TIME, n_rows=COUNT)
TRACK = Record(
    birth_time=TIME,
    weight=WEIGHT,
    center=POSITION,
    time=TIME,
    previous_center=POSITION,
    previous_time=TIME,
    arrival=Maybe(CHANGE),
    departure=Maybe(CHANGE),
    is_fed=FLAG,
    usual_share=real(0, 1),
    last_thriving=Maybe(FOOTPRINTS),
    n_rows=COUNT,
    is_pending=FLAG,
    profile=Maybe(CLUSTER),
)
RETIRED_TRACK = Record(birth_time=TIME, is_announced=FLAG, n_rows=COUNT)
RETIREMENT = Record(
    footprints=FOOTPRINTS, retired_tracks=Map(ID, RETIRED_TRACK), protected=Many(ID, frozenset)
)
TRACKER = Record(
    patience=AMOUNT,
    footprints=FOOTPRINTS,
    retirement=RETIREMENT,
    tracks=Map(ID, TRACK),
    next_id=ID,
    first_new_id=ID,
    space=SPACE,
    n_unannounced=integer(-(2**62)),
    latest=Map(ID, Row(COUNT, TIME)),
)


@TRACKER.rule
def _ids_are_known(tracker: Any, settings: Any) -> None:
    dead = tracker.retirement
    require(
        max([*tracker.tracks, *dead.retired_tracks], default=-1) < tracker.next_id, "an id was never issued"
    )
    require(tracker.first_new_id <= tracker.next_id, "an id was never issued")
    require(set(tracker.footprints.owners.tolist()) <= {-1, *tracker.tracks}, "a footprint has no cluster")
    require(
        set(dead.footprints.owners.tolist()) <= set(dead.retired_tracks), "a retired track has no cluster"
    )
    for cluster, track in tracker.tracks.items():
        require(not track.arrival or track.arrival.kind in ("birth", "split", "return"), "an arrival is none")
        require(not (track.arrival and track.departure), "a cluster comes and goes at once")
        require(
            track.arrival or not (track.n_rows or track.is_pending),
            "an announced cluster has a pending event",
        )
        require(
            not track.last_thriving or (track.last_thriving.owners == cluster).all(), "a place is another's"
        )


OUTLIER_BUFFER = Record(places=Array(COUNT, "n"), owners=Array(LABEL, "n"))
NOTE = Record(name=Maybe(TEXT), muted=FLAG, same_as=Maybe(ID), quiet=Many(TEXT, tuple))
EXAMPLES = Record(values=Array(PLACE, "n", FEATURES), rows=Many(COUNT, tuple))
_LIFE = {"id": ID, "merged_into": LABEL, "heir": LABEL} | dict.fromkeys(
    ("first_row", "last_row", "n_rows", "n_visits"), COUNT
)
CATALOG = Record(
    lives=Array(_LIFE | {"first_time": TIME, "last_time": TIME}, "n"),
    **MOMENTS,
    examples=Map(ID, EXAMPLES),
    notes=Map(LABEL, NOTE),
)


@CATALOG.rule
def _ids_are_in_order(catalog: Any, settings: Any) -> None:
    ids = catalog.lives["id"].tolist()
    require(ids == sorted(set(ids)) and catalog.examples.keys() <= set(ids), "an id is astray")
