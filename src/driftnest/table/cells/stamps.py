"""The timestamp near the start of a line of a log."""

import re
import time
from datetime import UTC, datetime

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from driftnest.errors import InputError
from driftnest.kernels.arrays import Floats
from driftnest.table.cells.numbers import to_floats
from driftnest.table.cells.times import DATE, NUMBER, find_spelling, in_zone, parse_times, zone_of

_MONTH = r"(?i:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]{0,6}"
# A date in the middle of a message is not the line's. That one comes first, in a bracket, or under a key.
_BEFORE = r'[^a-zA-Z]{0,60}?[^\w.]|[IWEF]|.*?\b(?i:time|ts|timestamp|asctime)"?[=:] ?"?|\S+ +|.{0,78}?\['
_SERVICE = r"(?:[\w.-]+ +\| )??"  # Docker Compose puts it first.
_STAMP = (
    rf"^{_SERVICE}(?:{_BEFORE})??(?:(?P<date>\d{{4}}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{{2,4}}|\d{{8}}"
    rf"|\d\d?[-/ ]{_MONTH}[-/ ]\d{{4}}|{_MONTH} +\d\d?,? \d{{4}})[T ,:_-]+"
    rf"|(?:[A-Z][a-z]{{2}} )?(?P<day>{_MONTH} +\d\d?) +|(?P<month>[01]\d)-?(?P<number>[0-3]\d) )"
    r"(?P<clock>\d\d?:\d\d:\d\d(?:[.,]\d+)?(?: ?(?i:[AP]M)\b)?(?: ?(?:Z|UTC|GMT)\b)?"
    r"(?: ?[+-][01]\d(?::?\d\d)?\b)?)(?: (?:[A-Z]{3,4} )?(?P<year>(?:19|20)\d\d)\b)?"
)
EPOCH = "epoch"  # The spelling of seconds since 1970, or of thousandths of them, or smaller parts.
_BEFORE_EPOCH = r'[^\w.]*|.*?(?:\b|REALTIME_)(?i:time|ts|timestamp)"? ?[=:] ?"?|.{0,78}?(?:\[|audit\()'
_EPOCH_STAMP = (
    rf"^{_SERVICE}(?:{_BEFORE_EPOCH})??(?P<seconds>1\d{{9}})(?P<part>\.\d+|(?:\d{{3}}){{0,3}})(?:[^\w.]|$)"
)
# A date with no year is the one nearest to that before it.
_LEAP_YEAR = 2000
_HALF_YEAR = 183 * 86_400


def are_stamped(lines: pa.ChunkedArray) -> bool:
    return 3 * max(_count(lines, _STAMP), _count(lines, _EPOCH_STAMP)) > len(lines)


def _count(lines: pa.ChunkedArray, pattern: str) -> int:
    return int(pc.sum(pc.match_substring_regex(lines.cast(pa.string()), pattern), min_count=0).as_py())


def find_stamp_spelling(lines: pa.ChunkedArray, where: str) -> str:
    if _count(lines, _EPOCH_STAMP) > _count(lines, _STAMP):
        return EPOCH
    stamps = _Stamps(lines).in_years(np.full(len(lines), _LEAP_YEAR)).drop_null()
    if not len(stamps):
        raise InputError(f"{where}: no line has a date and a time of day, or an epoch time, near its start.")
    first = stamps[0].as_py()
    if re.match(r"\d\d?[-/.]\d\d?[-/.]\d\d ", first):
        raise InputError(
            f"{where}: {first!r} may have the day, the month or the year first. Describe it with "
            "--time-format, such as '%y/%m/%d %H:%M:%S'."
        )
    return find_spelling(pa.chunked_array([stamps]), where)


def parse_stamps(lines: pa.ChunkedArray, spelling: str, latest: float | None) -> Floats:
    """A line with no time takes the latest one."""
    if in_zone(spelling, None) in (EPOCH, NUMBER):
        times = _parse_epochs(lines)
        are_absent = np.isnan(times)
    else:
        stamps = _Stamps(lines)
        times = _parse_dates(stamps, spelling, latest)
        are_absent = stamps.are_absent
    known = times[np.isfinite(times)]
    first = latest if latest is not None else known[0] if len(known) else np.nan
    return np.where(are_absent, np.fmax.accumulate(np.append(first, times))[1:], times)


def _parse_epochs(lines: pa.ChunkedArray) -> Floats:
    seconds, part = pc.extract_regex(lines.cast(pa.string()).combine_chunks(), _EPOCH_STAMP).flatten()
    return to_floats(pc.binary_join_element_wise(seconds, pc.utf8_ltrim(part, "."), "."))


def _parse_dates(stamps: "_Stamps", spelling: str, latest: float | None) -> Floats:
    """A log with no years began in the last twelve months."""
    years = np.full(len(stamps.are_absent), _LEAP_YEAR)
    times = parse_times(pa.chunked_array([stamps.in_years(years)]), spelling, None, latest)
    yearless = np.flatnonzero(stamps.lack_years & np.isfinite(times))
    if len(yearless):
        before = datetime.fromtimestamp(time.time() + 86_400 - _HALF_YEAR if latest is None else latest, UTC)
        steps = np.diff(times[yearless], prepend=before.replace(_LEAP_YEAR).timestamp())
        years[yearless] = before.year + np.cumsum(1 * (steps < -_HALF_YEAR) - (steps > _HALF_YEAR))
        with_years = pa.chunked_array([stamps.in_years(years)])
        times = parse_times(with_years, in_zone(DATE, zone_of(spelling)), None, latest)
    return times


class _Stamps:
    def __init__(self, lines: pa.ChunkedArray) -> None:
        found = pc.extract_regex(lines.cast(pa.string()).combine_chunks(), _STAMP)
        self.parts = dict(zip((field.name for field in found.type), found.flatten(), strict=True))
        self.are_absent = found.is_null().to_numpy(zero_copy_only=False)
        self.lack_years = ~(self.are_absent | self._has("date") | (self._has("day") & self._has("year")))

    def in_years(self, years: np.ndarray) -> pa.Array:
        """Return each as a date and a time, with these years for those that have none."""
        parts = self.parts
        given = pa.array(years).cast(pa.string())
        year = pc.if_else(self.lack_years, given, parts["year"])
        named = pc.binary_join_element_wise(parts["day"], year, " ")
        numbered = pc.binary_join_element_wise(year, parts["month"], parts["number"], "-")
        date = pc.if_else(self._has("date"), parts["date"], pc.if_else(self._has("day"), named, numbered))
        return pc.binary_join_element_wise(date, parts["clock"], " ")

    def _has(self, part: str) -> np.ndarray:
        return pc.fill_null(pc.not_equal(self.parts[part], ""), False).to_numpy(zero_copy_only=False)
