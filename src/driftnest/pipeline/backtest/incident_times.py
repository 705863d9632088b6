"""Turn the starts and ends that a user typed into spans on the axis of a history, or spans of its rows."""

import math
import re
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from driftnest.errors import InputError, warn
from driftnest.kernels.arrays import Floats
from driftnest.pipeline.backtest.axis import Axis, ticks_per_second
from driftnest.pipeline.backtest.incident_table import Typed, is_time_of_day
from driftnest.table.cells.numbers import parse_numbers
from driftnest.table.cells.stamps import parse_stamps
from driftnest.table.cells.times import (
    DATE,
    DAY_FIRST,
    MONTH_FIRST,
    NUMBER,
    SPREADSHEET,
    find_spelling,
    in_zone,
    parse_times,
)

# How long an incident with no end lasts.
_OPEN_SECONDS = 3600
_OPEN_DATED_ROWS = 10
_OPEN_ROWS = 100
_DAY = 86_400
_LAST_SPREADSHEET_DAY = 100_000
_INSTANT = 1e-3  # In seconds. A day ends so long before the next begins.
_STILL_OPEN = "ongoing", "open", "now"
_DIGITS_OF_A_DATE = re.compile(r"(19|20)\d\d[01]\d[0-3]\d")


class Span(NamedTuple):
    start: float
    end: float
    is_in_rows: bool


class _Moment(NamedTuple):
    first: float
    last: float  # Later than the first, for a date alone.
    is_row: bool


def spans_of(incidents: list[Typed], axis: Axis) -> list[Span]:
    places = {text: each.where for each in reversed(incidents) for text in (each.start, each.end)}
    dates = _dates([text for text in places if _is_date(text, axis)], places, axis)
    return [_span(each, dates, axis) for each in incidents]


def _span(incident: Typed, dates: dict[str, float], axis: Axis) -> Span:
    start = _moment(incident.start, incident, dates, axis)
    if incident.end.lower() in _STILL_OPEN:
        return Span(start.first, math.inf, start.is_row)
    if not incident.end:
        last = start.last if start.last > start.first else start.first + _open_length(start, axis)
        return Span(start.first, last, start.is_row)
    if is_time_of_day(incident.end) and axis.second and not start.is_row:
        return Span(start.first, _next_time_of_day(incident, start.first, axis), False)
    end = _moment(incident.end, incident, dates, axis)
    if start.is_row != end.is_row:
        raise InputError(f"{incident.where}: give the start and the end both as times, or both as rows.")
    if end.last < start.first:
        warn(f"{incident.where}: the end is before the start, so the two are swapped.")
        return Span(end.first, start.last, start.is_row)
    return Span(start.first, end.last, start.is_row)


def _open_length(start: _Moment, axis: Axis) -> float:
    if start.is_row:
        return _OPEN_ROWS
    if axis.second:
        return max(_OPEN_SECONDS * axis.second, _OPEN_DATED_ROWS * axis.step)
    return _OPEN_ROWS * axis.step


def _moment(text: str, incident: Typed, dates: dict[str, float], axis: Axis) -> _Moment:
    if text in dates and axis.second:
        first = dates[text] * axis.second
        is_whole_day = ":" not in text and axis.say(first).endswith(" 00:00")
        return _Moment(first, _end_of_day(first, axis) if is_whole_day else first, False)
    number = _number(text)
    if not math.isfinite(number):
        advice = "Write a time such as 2026-03-02 14:30, or a row number."
        if not axis.second:
            advice = "The run has no dates, so give numbers, or name a column of dates with --time."
        raise InputError(f"{incident.where}: {text[:60]!r} is no place in the input. {advice}")
    spelling = axis.column.spelling or NUMBER if axis.column else None
    ticks = ticks_per_second(number)
    if incident.is_in_rows or spelling is None:
        return _Moment(number, number, True)
    if axis.second and ticks:
        number *= axis.second / ticks
    elif axis.second and (spelling.startswith(SPREADSHEET) or _has_spreadsheet_days(incident)):
        number = float(_read([repr(number)], SPREADSHEET, axis)[0]) * axis.second
    elif axis.second:
        return _Moment(number, number, True)
    return _Moment(number, number, False)


def _has_spreadsheet_days(incident: Typed) -> bool:
    """A row has no fraction, and a spreadsheet's time of day is one."""
    numbers = np.array([_number(incident.start), _number(incident.end)])
    return bool(((numbers % 1 > 0) & (numbers < _LAST_SPREADSHEET_DAY)).any())


def _end_of_day(midnight: float, axis: Axis) -> float:
    """A day has 23 or 25 hours when the clocks change."""
    assert axis.second
    return _on_the_day_of(midnight + 1.5 * _DAY * axis.second, "00:00", axis) - _INSTANT * axis.second


def _next_time_of_day(incident: Typed, start: float, axis: Axis) -> float:
    end = _on_the_day_of(start, incident.end, axis)
    if math.isnan(end):
        raise InputError(f"{incident.where}: {incident.end!r} is no time of day.")
    if end >= start:
        return end
    assert axis.second
    return _on_the_day_of(
        _end_of_day(_on_the_day_of(start, "00:00", axis), axis) + axis.second, incident.end, axis
    )


def _on_the_day_of(position: float, time_of_day: str, axis: Axis) -> float:
    assert axis.second
    day = axis.say(position).partition(" ")[0]
    return float(_read([f"{day} {time_of_day}"], DATE, axis)[0]) * axis.second


def _is_date(text: str, axis: Axis) -> bool:
    if not axis.second or not text or text.lower() in _STILL_OPEN or is_time_of_day(text):
        return False
    has_own_format = bool(axis.column and "%" in (axis.column.spelling or ""))
    if _DIGITS_OF_A_DATE.fullmatch(text) or (has_own_format and _DIGITS_OF_A_DATE.match(text)):
        return True
    return math.isnan(_number(text))


def _dates(texts: list[str], places: dict[str, str], axis: Axis) -> dict[str, float]:
    """Read the clear dates, and the others as the input spells its own, or else as they show themselves."""
    if not texts:
        return {}
    seconds = _read(texts, DATE, axis)
    is_unclear = np.isnan(seconds)
    unclear = [text for text, is_it in zip(texts, is_unclear, strict=True) if is_it]
    if unclear:
        own = _as_the_input(unclear, axis)
        if np.isnan(own).any():
            guessed = _by_their_spelling(unclear, places, axis)
            own = np.where(np.isnan(guessed), own, guessed)
        seconds[is_unclear] = own
    return {
        text: moment for text, moment in zip(texts, seconds.tolist(), strict=True) if math.isfinite(moment)
    }


def _as_the_input(texts: list[str], axis: Axis) -> Floats:
    assert axis.column
    spelling = axis.column.spelling or NUMBER
    if axis.column.is_in_text:
        return np.concatenate([parse_stamps(_cells([text]), spelling, axis.first) for text in texts])
    return _read(texts, spelling, axis)


def _by_their_spelling(texts: list[str], places: dict[str, str], axis: Axis) -> Floats:
    day_first = _read(texts, DAY_FIRST, axis)
    month_first = _read(texts, MONTH_FIRST, axis)
    doubtful = np.flatnonzero(np.abs(day_first - month_first) > 0)
    if not len(doubtful):
        return np.fmin(day_first, month_first)
    try:
        return _read(texts, find_spelling(_cells(texts), ""), axis)
    except InputError:
        text = texts[doubtful[0]]
        raise InputError(
            f"{places[text]}: {text!r} may have the day or the month first. Write the year first, as in "
            "2026-03-02, or the month as a word."
        ) from None


def _read(texts: list[str], spelling: str, axis: Axis) -> Floats:
    return np.array(parse_times(_cells(texts), in_zone(spelling, axis.zone), None))


def _number(text: str) -> float:
    """A row number may have commas between its thousands."""
    decimal = "." if re.fullmatch(r"\d{1,3}(,\d{3})+", text) else None
    return float(parse_numbers(_cells([text]), decimal)[0][0])


def _cells(texts: list[str]) -> pa.ChunkedArray:
    return pa.chunked_array([texts], pa.string())
