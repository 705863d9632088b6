"""Timestamps as people write them. Dates become seconds since 1970."""

import contextlib
import re
from datetime import UTC, datetime

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from driftnest.errors import InputError
from driftnest.kernels.arrays import Floats
from driftnest.table.cells.numbers import is_missing, is_number, is_text, parse_numbers, to_floats
from driftnest.table.cells.zones import from_local, lack_zones

# A spelling is one of these, or a format for strptime. After `_IN`, it may name the zone of dates that have
# none. Otherwise those are in UTC.
NUMBER = "number"
DATE = "date"
DAY_FIRST = "day-first"
MONTH_FIRST = "month-first"
SPREADSHEET = "spreadsheet"  # Days since the end of 1899.
_IN = " @ "
_DAY = 86_400
_DAYS_TO_1970 = 25_569
_SPREADSHEET_DAYS = 32_874, 73_051  # From 1990 to 2100.

_CLEAR_DATES = "%Y %m %d", "%d %b %Y", "%d %B %Y", "%d %b %y", "%b %d %Y", "%B %d %Y", "%a %d %b %Y", "%Y%m%d"
_DATES = {
    DATE: _CLEAR_DATES,
    DAY_FIRST: ("%d %m %Y", "%d %m %y", *_CLEAR_DATES),
    MONTH_FIRST: ("%m %d %Y", "%m %d %y", *_CLEAR_DATES),
}
_PARTS = (
    r"(?i)^(?P<date>[^:]*?)(?:(?:^|[T ,]+)(?P<hour>[01]?\d|2[0-3]):(?P<minute>[0-5]\d)"
    r"(?::(?P<second>[0-6]\d(?:[.,]\d+)?))?[ \x{a0}\x{202f}]*(?P<half>[AP]M)? *(?:Z|UTC|GMT)?"
    r"(?:(?P<sign>[+-])(?P<zone_hours>\d\d):?(?P<zone_minutes>\d\d)?)?)?$"
)
_END_OF_DAY = r"(^|[ T])24(:00(?::00(?:\.0+)?)?(?:[^:.\d]|$))"
_TICKS_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}


def in_zone(spelling: str, zone: str | None) -> str:
    plain = spelling.partition(_IN)[0]
    return f"{plain}{_IN}{zone}" if zone and plain != NUMBER else plain


def zone_of(spelling: str | None) -> str | None:
    return (spelling or "").partition(_IN)[2] or None


def are_spreadsheet_dates(numbers: Floats, name: str) -> bool:
    """They step by whole seconds, which as parts of a day are no round numbers. Whole days need a name."""
    numbers = np.unique(numbers[np.isfinite(numbers)])
    if len(numbers) < 2 or numbers[0] < _SPREADSHEET_DAYS[0] or numbers[-1] > _SPREADSHEET_DAYS[1]:
        return False
    if re.search(r"(?i)dat(e|um|a)|day|tag|jour|fecha", name):
        return True
    step = float(np.median(np.diff(numbers)))
    is_round = abs(step * 100 - round(step * 100)) < 1e-4 or abs(np.log10(step) % 1 - 0.5) > 0.4999
    return step < 1 and not is_round and abs(step * _DAY - round(step * _DAY)) < 0.1 + step * _DAY / 100


def find_spelling(sample: pa.ChunkedArray, where: str) -> str:
    """Return how a column spells its times. Refuse dates that can be read two ways."""
    if not is_text(sample):
        return DATE if pa.types.is_timestamp(sample.type) or pa.types.is_date(sample.type) else NUMBER
    cells = [cell.strip() for cell in sample.drop_null().to_pylist() if not is_missing(cell)]
    if 2 * sum(map(is_number, cells)) >= len(cells):
        if cells and all(re.fullmatch(r"(19|20)\d\d[01]\d[0-3]\d(\d{4}|\d{6})?", cell) for cell in cells):
            raise InputError(
                f"{where}: {cells[0]!r} may be a date or a plain number. Say which, with --time-format "
                "number or a format such as %Y%m%d."
            )
        return NUMBER
    text = pa.chunked_array([cells], pa.string())
    n_read = {name: int(np.isfinite(parse_times(text, name, None)).sum()) for name in _DATES}
    best = max(n_read, key=n_read.__getitem__)
    if not n_read[best]:
        raise InputError(
            f"{where}: {cells[0]!r} is not a number or a known spelling of a date. Describe it with "
            "--time-format, such as '%d/%m/%Y %H:%M'."
        )
    # Dates with points always have the day first.
    if best != DATE and n_read[DAY_FIRST] == n_read[MONTH_FIRST] and not re.match(r"\d+\.\d+\.", cells[0]):
        raise InputError(
            f"{where}: {cells[0]!r} may have the day or the month first. Say which, with --time-format "
            f"{DAY_FIRST} or --time-format {MONTH_FIRST}."
        )
    return best


def checked_spelling(given: str) -> str:
    if "%" not in given and given.lower() not in (NUMBER, SPREADSHEET, *_DATES):
        raise InputError(
            f"--time-format must be {NUMBER}, {DAY_FIRST}, {MONTH_FIRST}, {SPREADSHEET} or a format such as "
            f"'%d/%m/%Y %H:%M'; got {given!r}."
        )
    return given if "%" in given else given.lower()


def parse_times(
    cells: pa.ChunkedArray, spelling: str, decimal: str | None, latest: float | None = None
) -> Floats:
    """Return each time as a number, or NaN where there is none. ``latest`` is the time before these."""
    plain, _, zone = spelling.partition(_IN)
    times = _parse_as_utc(cells, plain, decimal)
    return np.where(lack_zones(cells), from_local(times, zone, latest), times) if zone else times


def _parse_as_utc(cells: pa.ChunkedArray, spelling: str, decimal: str | None) -> Floats:
    if pa.types.is_date(cells.type):
        cells = cells.cast(pa.timestamp("ms"))
    elif pa.types.is_time(cells.type) or pa.types.is_duration(cells.type):
        return to_floats(cells.cast(f"int{cells.type.bit_width}")) / _TICKS_PER_SECOND[cells.type.unit]
    if pa.types.is_timestamp(cells.type):
        micro = pc.cast(cells, pa.timestamp("us", cells.type.tz), safe=False)
        return to_floats(micro.cast(pa.int64())) / 1e6
    if spelling == NUMBER:
        return parse_numbers(cells, decimal)[0] if is_text(cells) else to_floats(cells)
    if spelling == SPREADSHEET:
        return np.rint((_parse_as_utc(cells, NUMBER, decimal) - _DAYS_TO_1970) * _DAY)
    text = pc.utf8_trim_whitespace(cells.cast(pa.string())).combine_chunks()
    for zone in (None, "UTC") if spelling in _DATES else ():
        with contextlib.suppress(pa.ArrowInvalid):
            return _parse_as_utc(text.cast(pa.timestamp("us", zone)), spelling, decimal)
    ends_day = pc.fill_null(pc.match_substring_regex(text, _END_OF_DAY), False).to_numpy(zero_copy_only=False)
    text = pc.replace_substring_regex(text, _END_OF_DAY, r"\100\2") if ends_day.any() else text
    times = _parse_parts(text, _DATES[spelling]) if spelling in _DATES else _parse_each(text, (spelling,))
    return times + 86_400 * ends_day


def show_time(seconds: float, spelling: str | None) -> float | str:
    """Return a time as JSON holds it: ISO 8601 if the input had dates."""
    if spelling in (None, NUMBER):
        return seconds
    return datetime.fromtimestamp(seconds, UTC).isoformat().replace("+00:00", "Z")


def _parse_parts(text: pa.Array, date_formats: tuple[str, ...]) -> Floats:
    """Read the few distinct dates one by one, and the times of day all at once."""
    matched = pc.extract_regex(text, _PARTS)
    parts = dict(zip((field.name for field in matched.type), matched.flatten(), strict=True))

    def number(name: str) -> Floats:
        digits = pc.replace_substring(parts[name], ",", ".")
        return to_floats(pc.if_else(pc.equal(digits, ""), "0", digits))

    def equals(name: str, value: str) -> np.ndarray:
        return pc.fill_null(pc.equal(pc.utf8_upper(parts[name]), value), False).to_numpy(zero_copy_only=False)

    hours = np.where(equals("half", ""), number("hour"), number("hour") % 12 + 12 * equals("half", "PM"))
    zone = np.where(equals("sign", "-"), -1, 1) * (60 * number("zone_hours") + number("zone_minutes"))
    days = _parse_each(pc.replace_substring_regex(parts["date"], "[-/., ]+", " "), date_formats)
    return np.round(days + 60 * (60 * hours + number("minute") - zone) + number("second"), 6)


def _parse_each(text: pa.Array, formats: tuple[str, ...]) -> Floats:
    def seconds(cell: str) -> float:
        for layout in formats:
            with contextlib.suppress(ValueError, re.error):
                moment = datetime.strptime(cell, layout)
                return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
        return np.nan

    encoded = pc.fill_null(text, "").dictionary_encode()
    return np.array([seconds(cell) for cell in encoded.dictionary.to_pylist()])[encoded.indices.to_numpy()]
