"""The arrays that a monitor keeps. A table's first axis is the key, profile, cluster or case."""

from typing import Any, NamedTuple, TypeVar

import numpy as np

from driftnest.kernels.arrays import Floats, Ints, Records, record_type
from driftnest.monitor.constants import BLOCK_ROWS, CALENDAR_DAYS, N_PEAKS, SPANS
from driftnest.monitor.lines import has_relations
from driftnest.storage.schema.alerts import CASES, CLUSTERS, KEYS, MONITOR_STATE, PROFILES

N_SPANS = len(SPANS)
NONE = -1  # In place of a profile or a case.
POOLED = 0  # In a fleet, the profile that young keys share.
UNSURE = -2  # The label of a row that counts for no cluster.
CONTINUED = -3  # That of a row which is no record of its own, such as a line of a stack trace.
N_SLOTS = 96  # Quarters of an hour. Weekends have as many again.

# `state` is the latest usual cluster. `onset` is the first row since the score was last calm.
KEY = record_type("is_used n_rows row profile case state onset", "time usual_gap onset_time")
PREVIOUS, RECENT_MEAN, CHANGED_ROW, CHANGED_TIME = range(4)


@KEYS.bind
class Keys(NamedTuple):
    """What each key carries from one row to the next."""

    table: Records
    means: Floats  # By span and line.
    readings: Floats  # The four fields above, by reading.
    labels: Ints  # The latest ones, in a ring.
    moments: Floats  # The number and the time of each of those rows.


PROFILE = record_type(
    "is_used n_rows n_keys n_in_block n_blocks n_scored n_related quarter n_in_quarter n_quarters n_varying",
    "block_time first_clock score_peak usual_score",
)
# The gain is the line's weight over the bar. The next three are of the open block. Peaks fall in size.
CENTER, DEVIATION, GAIN, SUM, ABSOLUTE_SUM, PEAK_SO_FAR, PEAKS = range(7)
MEAN, SPREAD = range(2)
TOTAL, MEDIAN, LOWEST, HIGHEST, WEIGHT, TYPICAL_SPREAD = range(6)


@PROFILES.bind
class Profiles(NamedTuple):
    """What is usual. A key has a profile of its own, or shares the pooled one."""

    table: Records
    bars: Floats  # From `CENTER` on, by span and line.
    n_blocks: Ints  # That each line has learned.
    moments: Floats  # `MEAN` and `SPREAD`, by reading.
    covariances: Floats
    coefficients: Floats  # Row i has the weight of reading i in the prediction of each other one.
    calendars: Floats  # The means of each slot on its latest days, by reading.
    n_days: Ints  # By slot.
    quarters: Floats  # Of the open quarter: from `TOTAL` on, by reading.


# `pages_at` is how many of a key's latest labels raise a page by themselves, or 0. `first`, `last` and the
# `longest` gap between its `n_seen` visits are counted in `TOTALS.n_rows`, the rows outside incidents.
# `n_surges` is how often it has lately had half of a key's latest labels.
CLUSTER = record_type(
    "id n_rows n_reference was_told pages_at is_urgent is_missing first last n_seen longest last_row",
    "n_usual n_surges last_time",
)
# The rest is about the latest pause of all keys.
TOTALS = record_type("n_rows", "n_usual time pause_start pause")


@CLUSTERS.bind
class Clusters(NamedTuple):
    """In order of id. All keys share them."""

    table: Records
    references: Floats  # The mean of each one's first rows.


# A page waits while `due` is not NONE. `line` and `span` are the statistic that began it. The last page was
# `raised` at a row, and the next may come at `rest`, after a `pause`. `back` is half the limit.
# A key keeps its borrowed bars during a case that `began_young`.
CASE = record_type(
    "is_used began_young due raised rest pause line span n_rows first_row worst_row worst_label "
    "n_claims n_visits",
    "score last_score back",
)
# A claim lasts while its line is out at `span` or a shorter one, or while the key is not in its `state`.
# One that `is_owned` keeps an incident open.
CLAIM = record_type("is_held is_owned span state start last_out", "size last_time")
# One that `is_accepted` ends even if its cluster stays.
VISIT = record_type("cluster last_out is_accepted", "last_time")
PEAK, DISTANCE, SIZE, SPAN, LAST_OUT, LAST_TIME, VALUE, EXPECTED, VALUE_SUM, EXPECTED_SUM, IS_BACK = range(11)
FIRST, WORST = range(2)


@CASES.bind
class Cases(NamedTuple):
    """What is open for a key: the page that waits, and the lines and clusters that incidents hold."""

    table: Records
    claims: Records  # By line.
    visits: Records  # A spare one has the cluster `UNSURE`.
    evidence: Floats  # Of the page that waits: from `PEAK` on, by line.
    examples: Floats  # Its `FIRST` and `WORST` rows.


@MONITOR_STATE.bind
class State(NamedTuple):
    keys: Keys
    profiles: Profiles
    clusters: Clusters
    cases: Cases
    totals: Records
    resolutions: Floats  # The least change of each reading so far, and at most 1.


# `profile` judges the row. `limit` is the raw score that pages, `news` the score without what incidents
# account for, and `missing` the place of a cluster that has gone or come back.
ROW = record_type("profile missing", "limit news")


class Work(NamedTuple):
    """What is known of the row in hand."""

    row: Records
    residuals: Floats
    expected: Floats  # By line: what its reading should have been, apart from the line's center.
    shares: Floats  # By span and line: how many times its bar each statistic is.
    tops: Floats  # Each line's largest share.
    news: Floats  # The same, but 0 for a line that an incident accounts for.
    centered: Floats  # The readings less their means, with outliers cut.
    days: Floats


def new_state(n_features: int, n_readings: int, n_lines: int, is_timed: bool) -> State:
    """Return tables with no entries."""
    n_related = n_readings if has_relations(n_readings) else 0
    n_slots = 2 * N_SLOTS if is_timed else 0
    keys = Keys(
        np.zeros(0, KEY),
        np.zeros((0, N_SPANS, n_lines)),
        np.zeros((0, 4, n_readings)),
        np.zeros((0, BLOCK_ROWS), np.int64),
        np.zeros((0, BLOCK_ROWS, 2)),
    )
    profiles = Profiles(
        np.zeros(0, PROFILE),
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
        np.zeros(0, CASE),
        np.zeros((0, n_lines), CLAIM),
        np.zeros((0, 1), VISIT),
        np.zeros((0, IS_BACK + 1, n_lines)),
        np.zeros((0, 2, n_features)),
    )
    clusters = Clusters(np.zeros(0, CLUSTER), np.zeros((0, n_readings)))
    return State(keys, profiles, clusters, cases, np.zeros(1, TOTALS), np.ones(n_readings))


def new_work(n_readings: int, n_lines: int) -> Work:
    return Work(
        np.zeros(1, ROW),
        np.zeros(n_lines),
        np.zeros(n_lines),
        np.zeros((N_SPANS, n_lines)),
        np.zeros(n_lines),
        np.zeros(n_lines),
        np.zeros(n_readings),
        np.zeros(CALENDAR_DAYS),
    )


Tables = TypeVar("Tables", Keys, Profiles, Clusters, Cases)


def grown(tables: Tables, n_entries: int) -> Tables:
    """Return these tables with room for so many entries. The new ones are zeros."""
    if n_entries <= len(tables.table):
        return tables
    room = max(n_entries, len(tables.table) * 5 // 4)
    return type(tables)(*(_with_room(array, room) for array in tables))


def _with_room(array: np.ndarray, n_entries: int) -> np.ndarray:
    larger = np.zeros((n_entries, *array.shape[1:]), array.dtype)
    larger[: len(array)] = array
    return larger


def taken(tables: Tables, entries: Any) -> Tables:
    return type(tables)(*(array[entries] for array in tables))


def clear(tables: Tables, entries: Any) -> None:
    for array in tables:
        array[entries] = 0


def entry_bytes(tables: Tables) -> int:
    return sum(array.itemsize * int(np.prod(array.shape[1:])) for array in tables)
