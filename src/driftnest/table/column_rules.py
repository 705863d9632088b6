"""Columns that may not be measurements, as one ordered table. The first rule that fits a column decides.

A rule either leaves the column out, where that is plain, or keeps it and names the option that settles it.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from driftnest.kernels.arrays import Floats
from driftnest.table.calendars import is_calendar
from driftnest.table.cells.csv_text import trimmed
from driftnest.table.cells.numbers import is_missing, is_text
from driftnest.table.cells.units import units_in
from driftnest.table.chunk import FLOW_FIELDS, Chunk
from driftnest.table.columns import FREE_TEXT, KEY, TIME, Column, decoded, folded
from driftnest.table.parsing import cells_of, parse_chunk, parse_column

CALENDAR = "a calendar"
_FEWEST_ROWS = 20
_ID = r"(?i:(.*[ _.-])?(id|uuid|guid)|index|row|unnamed: \d+|__index_level_\d+__)|.*[a-z](Id|ID)"
_TIME = r"(?i)(.*[ _.-])?(time|timestamp|ts|date|datetime|epoch)|t|.*_at"
_REQUEST = r"(?i)(.*[ _.])?(url|uri|path|method|proto|protocol(_type)?|user|event|action|type)"
_SOURCE_PORT = r"(?i)(.*[ _.])?((src|source|client|orig)[ _.]?(port|p)|sport)"
_OTHER_PORT = r"(?i)(.*[ _.])?((dst|dest|destination|server|resp)[ _.]?(port|p)|ds?port|port)"
_SIZE = (
    r"(?i)(.*[ _.])?(\w?bytes|octets|\w?pkts|packets|size|length|len|count|amount|tot(pkts|bytes))([ _.].*)?"
    r"|[io]?(pkt|byt)"
    r"|.*(?-i:Bytes|Pkts|Packets|Size|Length|Count).*"
)
_ANGLE = (
    r"(?i)(.*[ _.-])?((wind[ _.-]?)?dir(ection)?|wdir|heading|azimuth|yaw|course|windrichtung)"
    r"([ _.(\[-].*)?"
)
_TRAIT = (
    r"(?i)(.*[ _.])?(site|location|region|zone|plant|building|room|rack|line|host|name|model|type|vendor|"
    r"serial|firmware|version|lat|lon|latitude|longitude)([ _.](name|number|no))?|(rated|nominal)[ _].*"
)
COUNTED_KINDS = "an address", "a source port", FREE_TEXT  # For flows, how many differ is what matters.
_ADDRESS = re.compile(
    r"(?i)(\d{1,3}\.){3}\d{1,3}(:\d+)?|([\da-f]{2}[:-]){5}[\da-f]{2}|"
    r"[\da-f:]*::[\da-f:]*|([\da-f]{1,4}:){7}[\da-f]{1,4}"
)
_VALUE = r"(?i)_?(state|value|val|reading|measurement)"
_SERIES = (
    r"(?i)_?(entity|sensor|metric|tag|parameter|variable|field|series|channel|signal)([ _]?(id|name))?|name"
)
_WORD = re.compile(r"(?<!\S)[^\W\d]{2,}|[\u3040-\u9fff]{2}")


@dataclass
class Sampled:
    """A column's first rows."""

    column: Column
    chunk: Chunk
    key: str | None = None
    is_fleet: bool = False
    has_time: bool = False  # Whether another column is the time.
    before: Column | None = None  # The column to its left.

    def is_named(self, pattern: str) -> bool:
        return re.fullmatch(pattern, self.column.name) is not None

    @cached_property
    def numbers(self) -> Floats:
        values = parse_column(self.chunk, self.column)[0] if self.column.kind == "number" else np.zeros(0)
        return values[np.abs(values) < 1e300]

    @cached_property
    def steps(self) -> Floats:
        """It is empty if there are too few rows to judge."""
        return np.diff(self.numbers) if len(self.numbers) >= _FEWEST_ROWS else np.zeros(0)

    @cached_property
    def words(self) -> list[str]:
        cells = decoded(self.chunk.table[self.column.name])
        is_wordy = is_text(cells) and self.column.kind in ("category", FREE_TEXT)
        return (
            [cell.strip() for cell in cells.drop_null().to_pylist() if not is_missing(cell)]
            if is_wordy
            else []
        )

    def mostly(self, test: Callable[[str], object]) -> bool:
        return 2 * sum(bool(test(cell)) for cell in self.words) > len(self.words)


def is_size(name: str) -> bool:
    return re.fullmatch(_SIZE, name) is not None


def is_port(column: Column, sample: Chunk) -> bool:
    is_named = re.fullmatch(f"(?i){_SOURCE_PORT[4:]}|{_OTHER_PORT[4:]}", column.name) is not None
    return column.kind == "number" and (is_named or _is_short_port(column.name, sample))


def _is_short_port(name: str, sample: Chunk) -> bool:
    """Without addresses beside them, sp may be a set point, and dp a difference in pressure."""
    names = set(map(folded, sample.table.column_names))
    has_addresses = {"sa", "da"} <= names or {"src", "dst"} <= names
    return has_addresses and folded(name) in ("sp", "dp", "spt", "dpt")


def is_angle(name: str, values: Floats) -> bool:
    """Tell whether these are degrees on a circle: by their name, or since they pass from 360 to 0."""
    values = values[np.isfinite(values)]
    if not len(values) or values.min() < -180 or values.max() > 360:
        return False
    steps = np.abs(np.diff(values))
    wraps = np.count_nonzero(steps > 330) >= 3 and not np.any((steps > 90) & (steps < 270))
    return bool((wraps and len(np.unique(values)) > _FEWEST_ROWS) or re.fullmatch(_ANGLE, name))


def are_flows(sample: Chunk, columns: list[Column]) -> bool:
    """Tell rows that each report something that happened, such as a flow, from readings of a level."""
    has_sizes = any(is_size(column.name) for column in columns if column.kind == "number")
    kinds = [column.name for column in columns if re.fullmatch(_REQUEST, column.name)]
    are_requests = has_sizes and bool(kinds) and not _are_polled(sample, columns, kinds)
    return are_requests or are_connections(sample, columns)


def _are_polled(sample: Chunk, columns: list[Column], kinds: list[str]) -> bool:
    """Gauges of each kind report at a steady pace, and requests come when they will."""
    clocks = [
        column
        for column in columns
        if column.kind in (TIME, KEY) and column.name in sample.table.schema.names
    ]
    parsed = parse_chunk(sample, clocks)
    if parsed.times is None:
        return False
    series = {name: trimmed(cells_of(sample.table, name, sample.source)) for name in kinds}
    if parsed.keys is not None:
        series[KEY] = parsed.keys
    grouped = pa.table(series | {TIME: parsed.times}).group_by(list(series)).aggregate([(TIME, "list")])
    gaps = np.concatenate([np.diff(np.unique(times)) for times in grouped[f"{TIME}_list"].to_pylist()])
    if len(gaps) < _FEWEST_ROWS:
        return False
    is_steady = np.abs(gaps / np.median(gaps) - 1) < 0.2
    # A busy log also has rows in every second, but not the same number in each.
    counts = np.unique(parsed.times, return_counts=True)[1]
    return bool(is_steady.mean() > 0.9 and np.mean(counts == np.median(counts)) > 0.7)


def are_connections(sample: Chunk, columns: list[Column]) -> bool:
    for column in columns:
        addresses = Sampled(Column(column.name, FREE_TEXT), sample)
        is_asked = column.kind not in ("not asked for", "ignored", KEY)
        is_varied = is_asked and addresses.mostly(_ADDRESS.fullmatch) and len(set(addresses.words)) > 1
        if (
            column.name in FLOW_FIELDS
            or is_port(column, sample)
            or column.kind == "a source port"
            or is_varied
        ):
            return True
    return False


def _is_time(sampled: Sampled) -> bool:
    """A time nearly always rises when it changes. A temperature called T does so only as it warms up."""
    if not (sampled.is_named(_TIME) and len(sampled.numbers)):
        return False
    if sampled.numbers.min() > 1e9:
        return True
    n_rises = np.count_nonzero(sampled.steps > 0)
    n_falls = np.count_nonzero(sampled.steps < 0)
    if sampled.has_time:
        return bool(sampled.column.name != "T" and n_rises >= _FEWEST_ROWS / 2 and n_falls <= n_rises / 100)
    return bool(n_rises >= 3 and n_falls <= n_rises / 9)


def _is_port_of(sampled: Sampled, pattern: str, initial: str) -> bool:
    name = sampled.column.name
    return sampled.is_named(pattern) or (_is_short_port(name, sampled.chunk) and folded(name)[0] == initial)


def _is_id(sampled: Sampled) -> bool:
    """A motor's current on its d axis is called id too, and so is the idle time in vmstat."""
    others = set(map(folded, sampled.chunk.table.column_names))
    has_fraction = sampled.numbers % 1 != 0
    is_influx_table = sampled.column.name == "table" and "_value" in others
    is_reading = 2 * has_fraction.sum() > len(has_fraction) or (
        sampled.is_named("(?i)id|index") and (has_fraction.any() or "iq" in others or {"us", "sy"} <= others)
    )
    return (
        (sampled.is_named(_ID) and not is_reading)
        or is_influx_table
        or sampled.column.name == sampled.chunk.row_names
    )


def _is_calendar(sampled: Sampled) -> bool:
    """Digits with a padding zero have been taken for codes."""
    is_padded = bool(sampled.words) and all(re.fullmatch("[0-9]{1,14}", word) for word in sampled.words)
    numbers = np.array(sampled.words, float) if is_padded else sampled.numbers
    before = sampled.before.name if sampled.before and sampled.before.kind == CALENDAR else None
    is_hinted = is_padded or sampled.is_named(f"{_TIME}|(yy)?yymmdd")
    return len(numbers) >= _FEWEST_ROWS and is_calendar(sampled.column.name, numbers, before, is_hinted)


def _is_counter(sampled: Sampled) -> bool:
    """A counter may stand still at times, and may be reset."""
    steps = sampled.steps
    return len(steps) >= 50 and bool((steps > 0).mean() > 0.3 and (steps < 0).mean() < 0.005)


def _code(sampled: Sampled) -> str | None:
    """Find a value such as -200 or 9999 that repeats, far from all others."""
    values, counts = np.unique(sampled.numbers, return_counts=True)
    for end, rest in (0, values[1:]), (-1, values[:-1]):
        is_far = len(rest) >= 10 and counts[end] >= 3 and abs(rest - values[end]).min() > np.ptp(rest) / 4
        if is_far and re.fullmatch(
            r"-[1-9]00+|-?99[9.]+|-\d?99+0*|-8888+|-7777+|-?3276[78]|-127|65535",
            code := f"{values[end]:.10g}",
        ):
            return code
    return None


def _series(n_least: int, sampled: Sampled) -> str | None:
    if sampled.key or not sampled.is_named(_VALUE) or sampled.column.kind != "number":
        return None
    texts = (name for name in sampled.chunk.table.column_names if is_text(decoded(sampled.chunk.table[name])))
    named = (name for name in texts if re.fullmatch(_SERIES, name))
    return next((name for name in named if len(sampled.chunk.table[name].unique()) >= n_least), None)


def _is_trait(sampled: Sampled) -> bool:
    """Tell whether a fleet's keys differ in a column, and each keeps its value."""
    table = sampled.chunk.table
    name = sampled.column.name
    if not (sampled.is_fleet and sampled.key and sampled.column.kind in ("number", "boolean", "category")):
        return False
    n_keys = len(table[sampled.key].unique())
    is_varied = len(table[name].unique()) > 1 and len(table) >= 5 * n_keys
    return is_varied and len(table.group_by([sampled.key, name]).aggregate([])) == n_keys


def _mixed_units(sampled: Sampled) -> str | None:
    units = units_in(sampled.words)
    return (
        " and ".join(list(units)[:3]) if len(units) > 1 and units.total() > 0.9 * len(sampled.words) else None
    )


class Rule(NamedTuple):
    name: str
    fits: Callable[[Sampled], object]  # What it returns may stand in the message.
    leaves_out: bool
    message: str = ""  # It takes the column's `name`, that name as an `option`, and what was `found`.
    outlasts_sums: bool = False  # Whether the doubt remains once rows are summed up by the clock.


LONG_FORM = Rule(
    "long form",
    partial(_series, 2),
    False,
    "{name} seems to hold the readings of several sensors. For a feature of each, give --pivot "
    "{found},{option}, and for a model of each, --key {found}.",
    outlasts_sums=True,
)
ONE_SENSOR = Rule("the first of several sensors", partial(_series, 1), False, outlasts_sums=True)
RULES = (
    Rule(
        "an earlier result",
        lambda each: each.is_named(r"(cluster|cluster_name|outlier_score|alert_score)(_\d+)?"),
        True,
    ),
    Rule("an id", _is_id, True),
    Rule("a partition", lambda each: each.column.name in each.chunk.partitions, True),
    Rule("a date or time", _is_time, True),
    Rule(
        CALENDAR,
        _is_calendar,
        True,
        "Left out {name}, which is part of a date. To use it, name it in --features.",
    ),
    Rule("a row number", lambda each: len(each.steps) and (each.steps == 1).all(), True),
    Rule(
        "a label",
        lambda each: (
            each.is_named(r"(?i)(.*[ _.-])?label|attack_(cat|type)|ground_truth") and each.column.is_feature
        ),
        True,
        "{name} looks like the answer, so it is left out. To score against it, give --label {option}.",
    ),
    Rule(
        "an address",
        lambda each: each.mostly(_ADDRESS.fullmatch),
        True,
        "{name} holds addresses, so it is left out. For a model of each one, give --key {option}.",
    ),
    Rule(
        "a source port",
        lambda each: _is_port_of(each, _SOURCE_PORT, "s") and len(each.numbers) and each.numbers.max() > 1023,
        True,
        "{name} holds random source ports, so it is left out. To use it, give --categories {option}.",
    ),
    Rule(
        "a trait of the key",
        lambda each: each.is_named(_TRAIT) and _is_trait(each),
        True,
        "{name} only describes each key, so it is left out. To use it, name it in --features.",
    ),
    Rule(
        "fixed for each key",
        _is_trait,
        False,
        "{name} is fixed for each key, so it splits the fleet. If it is no reading, give --ignore {option}.",
        outlasts_sums=True,
    ),
    Rule(
        "a port",
        lambda each: _is_port_of(each, _OTHER_PORT, "d") and each.steps.any(),
        False,
        "{name} is read as a quantity, so port 80 is near 81. For codes, give --categories {option}.",
    ),
    Rule(
        "a class",
        lambda each: (
            each.is_named(r"(?i)class|target|anomaly|is_(anomaly|attack|fraud)") and each.column.is_feature
        ),
        False,
        "{name} is used as a feature. If it holds the answer, give --label {option} or --ignore {option}.",
    ),
    LONG_FORM,
    Rule(
        "a counter",
        _is_counter,
        False,
        "{name} only rises, so its clusters would never last. Give --rate {option}, or --ignore {option}.",
        outlasts_sums=True,
    ),
    Rule(
        "a code for missing",
        _code,
        False,
        "{name} often holds {found}, far from the rest. If it means no value, give --missing={found}.",
        outlasts_sums=True,
    ),
    Rule(
        "mixed units",
        _mixed_units,
        False,
        "{name} mixes the units {found}, so it is no number. Convert it, or give --ignore {option}.",
        outlasts_sums=True,
    ),
    Rule(
        "prose",
        lambda each: (
            each.column.kind == FREE_TEXT and each.mostly(lambda cell: len(_WORD.findall(cell)) >= 4)
        ),
        False,
        "{name} holds text, which is left out. To find topics in it, give --text {option}.",
    ),
    ONE_SENSOR,
)
