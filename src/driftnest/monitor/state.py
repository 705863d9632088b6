"""The arrays that a monitor keeps. A table's first axis is the key, profile, cluster or case."""

from typing import Annotated, Any, NamedTuple, TypeVar

import numpy as np

from driftnest.kernels.arrays import Floats, Ints, Records, copied_into
from driftnest.monitor.constants import BLOCK_ROWS, CALENDAR_DAYS, N_PEAKS, SPANS
from driftnest.monitor.lines import N_ROW_LINES, has_relations
from driftnest.storage.declare import rule_of, saved
from driftnest.storage.kinds import FEATURES, Array, Table, integer, real, require
from driftnest.storage.values import BIT, COUNT, INDEX, LABEL, PLACE, TIME

N_SPANS = len(SPANS)
NONE = -1  # Stands for no profile, case, cluster or row.
POOLED = 0  # In a fleet, the profile that young keys share.
UNSURE = -2  # The label of a row that counts for no cluster.
CONTINUED = -3  # The label of a row that continues a record, such as a line of a stack trace.
N_SLOTS = 96  # Quarters of an hour. Weekends have as many again.

_ANY_LABEL = integer(UNSURE)
_SPAN = integer(0, N_SPANS - 1)
_REAL = real(-1e300, 1e300)
_SIZE = real(0, 1e300)
_FADED_COUNT = real(0, 1e18)

KEY = Table(
    is_used=BIT,
    n_rows=COUNT,  # The rows that have been judged.
    row=COUNT,  # The number of the latest row.
    profile=INDEX,  # Into `Profiles`. NONE means the pooled profile.
    case=INDEX,  # Into `Cases`.
    state=LABEL,  # The cluster whose reference judged the latest row.
    onset=INDEX,  # The first row since the score was last calm.
    is_awaited=BIT,  # Whether its next row ends a silence, or sends a page that has waited for other keys.
    is_silent=BIT,  # Whether it has been found to have stopped sending.
    time=TIME,  # Of the latest row.
    usual_gap=_SIZE,  # The usual time between rows.
    onset_time=TIME,
)
# `RESOLUTION` is the least change so far, and at most 1. `OFFSET` is from the references that a fleet shares.
PREVIOUS, RECENT_MEAN, CHANGED_ROW, CHANGED_TIME, RESOLUTION, OFFSET = range(6)


@saved
class Keys(NamedTuple):
    """What each key carries from one row to the next."""

    table: Annotated[Records, Array(KEY, "keys")]
    means: Annotated[Floats, Array(_REAL, "keys", N_SPANS, "lines")]
    # The second axis runs from `PREVIOUS` to `OFFSET`.
    readings: Annotated[Floats, Array(_REAL, "keys", OFFSET + 1, "readings")]
    # Ring buffers of the latest rows: their labels, and their numbers and times.
    labels: Annotated[Ints, Array(_ANY_LABEL, "keys", BLOCK_ROWS)]
    moments: Annotated[Floats, Array(TIME, "keys", BLOCK_ROWS, 2)]


PROFILE = Table(
    is_used=BIT,
    n_rows=COUNT,  # The rows that it has learned.
    n_keys=COUNT,  # The keys that it has learned from.
    n_in_block=COUNT,  # The rows of the open block.
    n_early=COUNT,  # The rows in the open block of the lines about states.
    n_blocks=COUNT,  # The closed blocks.
    n_scored=COUNT,  # The blocks that `usual_score` is learned from.
    n_related=COUNT,  # The rows that the covariances are learned from.
    quarter=COUNT,  # The number of the open quarter of an hour.
    n_in_quarter=COUNT,  # Its rows.
    n_quarters=COUNT,  # The closed quarters whose time of day had a usual level.
    n_varying=COUNT,  # The lines of readings that have varied.
    block_time=TIME,  # When the last block closed.
    first_clock=TIME,  # The local time at which the calendar began.
    score_peak=_SIZE,  # The highest score of the open block.
    usual_score=_SIZE,  # The usual peak of a block's scores.
)
# `GAIN` is the line's weight divided by the bar. `SUM`, `ABSOLUTE_SUM` and `PEAK_SO_FAR` are of the open
# block. From `PEAKS` on come the highest past peaks, in descending order.
CENTER, DEVIATION, GAIN, SUM, ABSOLUTE_SUM, PEAK_SO_FAR, PEAKS = range(7)
MEAN, SPREAD = range(2)
TOTAL, MEDIAN, LOWEST, HIGHEST, WEIGHT, TYPICAL_SPREAD = range(6)


@saved
class Profiles(NamedTuple):
    """What is usual. A profile belongs to one key, apart from a fleet's pooled one."""

    table: Annotated[Records, Array(PROFILE, "profiles")]
    # The second axis runs from `CENTER` to the last peak.
    bars: Annotated[Floats, Array(_REAL, "profiles", PEAKS + N_PEAKS, N_SPANS, "lines")]
    # The blocks that each line has learned.
    n_blocks: Annotated[Ints, Array(COUNT, "profiles", "lines")]
    # The `MEAN` and the `SPREAD` of each reading.
    moments: Annotated[Floats, Array(_REAL, "profiles", 2, "related")]
    covariances: Annotated[Floats, Array(_REAL, "profiles", "related", "related")]
    # Row i has the weight of reading i in the prediction of each other one.
    coefficients: Annotated[Floats, Array(_REAL, "profiles", "related", "related")]
    # The means of each quarter of an hour on its latest days.
    calendars: Annotated[Floats, Array(_REAL, "profiles", "slots", CALENDAR_DAYS, "readings")]
    n_days: Annotated[Ints, Array(COUNT, "profiles", "slots")]
    # The open quarter. The second axis runs from `TOTAL` to `TYPICAL_SPREAD`.
    quarters: Annotated[Floats, Array(_REAL, "profiles", TYPICAL_SPREAD + 1, "readings")]


CLUSTER = Table(
    id=LABEL,
    n_rows=COUNT,
    n_reference=COUNT,  # The rows that its reference is the mean of.
    was_in_incident=BIT,
    pages_at=integer(0, BLOCK_ROWS),  # So many of a key's latest labels raise a page. 0 means never.
    is_urgent=BIT,  # Whether its first row raises a page.
    is_missing=BIT,
    first=COUNT,  # When it was first seen, counted in `TOTALS.n_rows`.
    last=COUNT,  # When it was last seen, counted in the same way.
    n_seen=COUNT,  # How often it has come after a gap.
    longest=COUNT,  # The longest such gap.
    last_row=COUNT,
    n_usual=_FADED_COUNT,  # Its part of `TOTALS.n_usual`.
    n_surges=_FADED_COUNT,  # How often it has lately had half of a key's latest labels.
    last_time=TIME,
)
TOTALS = Table(
    n_rows=COUNT,  # The rows outside incidents.
    rows_to_check=COUNT,  # The rows until a fleet's keys may next be checked for silence.
    checked=TIME,  # When they last were.
    n_usual=_FADED_COUNT,  # The weight of the rows that the usual shares are learned from.
    time=TIME,  # Of the latest row of any key.
    pause_start=TIME,  # When the latest pause of all keys began.
    pause=_SIZE,  # How long it lasted.
)


@saved
class Clusters(NamedTuple):
    """In order of id. All keys share them."""

    table: Annotated[Records, Array(CLUSTER, "clusters")]
    # The mean of each one's first rows.
    references: Annotated[Floats, Array(_REAL, "clusters", "readings")]


@rule_of(Clusters)
def _ids_are_in_order(clusters: Any, settings: Any) -> None:
    require((np.diff(clusters.table["id"]) > 0).all(), "an id is astray")


CASE = Table(
    is_used=BIT,
    began_young=BIT,  # If so, the key keeps the pooled bars for up to twice as long.
    due=INDEX,  # The row at which the waiting page is due, or NONE if no page waits.
    raised=COUNT,  # The row at which the last page was raised.
    rest=COUNT,  # The first row at which the next page may be raised.
    pause=integer(0, 2**31),  # The rows that the last page delays the next by.
    line=COUNT,  # The line that began the waiting page.
    span=_SPAN,  # The span of that line's mean.
    n_rows=COUNT,  # The rows in the evidence.
    first_row=COUNT,
    worst_row=COUNT,  # The row with the highest score.
    worst_label=_ANY_LABEL,
    has_faulty_state=BIT,  # Whether a row in the evidence was judged by the cluster of an incident.
    n_claims=COUNT,  # The claims that are held.
    n_visits=COUNT,  # The visits that go on.
    score=_SIZE,  # The highest score in the evidence.
    last_score=_SIZE,  # The score of the last page.
    back=_SIZE,  # Half the limit. A line below it counts as back.
)
CLAIM = Table(
    is_held=BIT,
    is_owned=BIT,  # Whether it keeps an incident open.
    span=_SPAN,  # It lasts while its line is out at this span or a shorter one.
    state=LABEL,  # For wear: it also lasts while the key is outside this cluster.
    start=COUNT,  # The row at which it began.
    last_out=COUNT,  # The latest row at which its line was out.
    size=_SIZE,  # How far out the line was, in its reading's units.
    last_time=TIME,
)
VISIT = Table(
    cluster=_ANY_LABEL,  # `UNSURE` marks a free slot.
    last_out=COUNT,  # The latest row at which the cluster was unusually common.
    is_accepted=BIT,  # If so, the visit ends even if its cluster stays.
    last_time=TIME,
)
PEAK, DISTANCE, SIZE, SPAN, LAST_OUT, LAST_TIME, VALUE, EXPECTED, VALUE_SUM, EXPECTED_SUM, IS_BACK = range(11)
FIRST, WORST = range(2)


@saved
class Cases(NamedTuple):
    """What is open for a key: the page that waits, and the lines and clusters that incidents hold."""

    table: Annotated[Records, Array(CASE, "cases")]
    claims: Annotated[Records, Array(CLAIM, "cases", "lines")]
    visits: Annotated[Records, Array(VISIT, "cases", "visits")]
    # For the waiting page. The second axis runs from `PEAK` to `IS_BACK`.
    evidence: Annotated[Floats, Array(_REAL, "cases", IS_BACK + 1, "lines")]
    # The `FIRST` and the `WORST` row of the waiting page.
    examples: Annotated[Floats, Array(PLACE, "cases", 2, FEATURES)]


@rule_of(Cases)
def _cases_are_in_range(cases: Any, settings: Any) -> None:
    is_open = cases.table["is_used"] > 0
    n_visits = (cases.visits["cluster"][is_open] != UNSURE).sum(axis=1)
    require((n_visits == cases.table["n_visits"][is_open]).all(), "a visit is astray")
    require(n_visits.max(initial=0) < cases.visits.shape[1], "a visit is astray")
    require((cases.table["line"] < cases.claims.shape[1]).all(), "a line is out of range")
    spans = cases.evidence[:, SPAN]
    require(((spans >= 0) & (spans < N_SPANS)).all(), "a span is out of range")
    waiting = cases.table[is_open & (cases.table["due"] != NONE)]
    require((waiting["n_rows"] > 0).all(), "a page has no rows")


@saved
class State(NamedTuple):
    keys: Keys
    profiles: Profiles
    clusters: Clusters
    cases: Cases
    totals: Annotated[Records, Array(TOTALS, 1)]
    # The least `RESOLUTION` of any key.
    resolutions: Annotated[Floats, Array(real(5e-324, 1), "readings")]


@rule_of(State)
def _the_tables_fit_each_other(state: Any, settings: Any) -> None:
    n_readings = len(state.resolutions)
    n_related = n_readings if has_relations(n_readings) else 0
    require(n_readings in (0, state.cases.examples.shape[2]), "the monitor is for other rows")
    for array in state.keys.readings, state.profiles.quarters, state.clusters.references:
        require(array.shape[-1] == n_readings, "a reading is missing")
    require(state.profiles.moments.shape[2] == n_related, "a reading is missing")
    used = state.keys.table[state.keys.table["is_used"] > 0]
    require((used["profile"] < len(state.profiles.table)).all(), "an index is out of range")
    require((used["case"] < len(state.cases.table)).all(), "an index is out of range")


ROW = np.dtype(
    [
        ("profile", np.int64),  # The profile that judges the row.
        ("missing", np.int64),  # The slot of a cluster that has gone missing or come back.
        ("limit", float),  # The raw score that pages.
        ("news", float),  # The score without what incidents account for.
    ]
)


class Work(NamedTuple):
    """What is known of the row in hand."""

    row: Records
    residuals: Floats
    low_sides: Floats  # By line: 1 if a low residual is news too, or else 0.
    expected: Floats  # By line: what its reading should have been, apart from the line's center.
    shares: Floats  # By span and line: how many times its bar each statistic is.
    tops: Floats  # Each line's largest share.
    news: Floats  # The same, but 0 for a line that an incident accounts for.
    corrected: Floats  # The readings less a fleet's load and the key's offset.
    centered: Floats  # The readings less their means, with outliers cut.
    days: Floats  # Room to sort one reading's earlier days.


def new_state(n_features: int, n_readings: int, n_lines: int, is_timed: bool) -> State:
    """Return tables with no entries."""
    n_related = n_readings if has_relations(n_readings) else 0
    n_slots = 2 * N_SLOTS if is_timed else 0
    keys = Keys(
        np.zeros(0, KEY.dtype),
        np.zeros((0, N_SPANS, n_lines)),
        np.zeros((0, OFFSET + 1, n_readings)),
        np.zeros((0, BLOCK_ROWS), np.int64),
        np.zeros((0, BLOCK_ROWS, 2)),
    )
    profiles = Profiles(
        np.zeros(0, PROFILE.dtype),
        np.zeros((0, PEAKS + N_PEAKS, N_SPANS, n_lines)),
        np.zeros((0, n_lines), np.int64),
        np.zeros((0, 2, n_related)),
        np.zeros((0, n_related, n_related)),
        np.zeros((0, n_related, n_related)),
        np.zeros((0, n_slots, CALENDAR_DAYS, n_readings)),
        np.zeros((0, n_slots), np.int64),
        np.zeros((0, TYPICAL_SPREAD + 1, n_readings)),
    )
    cases = Cases(
        np.zeros(0, CASE.dtype),
        np.zeros((0, n_lines), CLAIM.dtype),
        np.zeros((0, 1), VISIT.dtype),
        np.zeros((0, IS_BACK + 1, n_lines)),
        np.zeros((0, 2, n_features)),
    )
    clusters = Clusters(np.zeros(0, CLUSTER.dtype), np.zeros((0, n_readings)))
    return State(keys, profiles, clusters, cases, np.zeros(1, TOTALS.dtype), np.ones(n_readings))


def new_work(n_readings: int, n_lines: int) -> Work:
    return Work(
        np.zeros(1, ROW),
        np.zeros(n_lines),
        (np.arange(n_lines) >= N_ROW_LINES).astype(float),
        np.zeros(n_lines),
        np.zeros((N_SPANS, n_lines)),
        np.zeros(n_lines),
        np.zeros(n_lines),
        np.zeros(n_readings),
        np.zeros(n_readings),
        np.zeros(CALENDAR_DAYS),
    )


Tables = TypeVar("Tables", Keys, Profiles, Clusters, Cases)


def grown(tables: Tables, n_entries: int) -> Tables:
    """Return these tables with room for so many entries. The new ones are zeros."""
    if n_entries <= len(tables.table):
        return tables
    room = max(n_entries, len(tables.table) * 5 // 4)
    larger = type(tables)(*(_zeros_like(array, room) for array in tables))
    return copied_into(larger, tables)


def _zeros_like(array: np.ndarray, n_entries: int) -> np.ndarray:
    return np.zeros((n_entries, *array.shape[1:]), array.dtype)


def taken(tables: Tables, entries: Any) -> Tables:
    return type(tables)(*(array[entries] for array in tables))


def clear(tables: Tables, entries: Any) -> None:
    for array in tables:
        array[entries] = 0


def entry_bytes(tables: Tables) -> int:
    return sum(array.itemsize * int(np.prod(array.shape[1:])) for array in tables)
