"""Read the cells of a record of incidents, from a file, a data frame or a list."""

import itertools
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime, time
from pathlib import Path
from typing import Any, NamedTuple

from driftnest.errors import InputError
from driftnest.io.read_options import ReadOptions
from driftnest.io.sources import read_chunks
from driftnest.table.cells.plain_types import python_rows
from driftnest.table.chunk import Chunk
from driftnest.table.columns import folded
from driftnest.table.frames import is_frame, table_of

MOST_INCIDENTS = 100_000
_MOST_TITLE_LINES = 10
_SUFFIX = r"(row|time|date|datetime|timestamp|at|utc)?"
# The names that a column may have, without spaces and marks. An earlier pattern wins.
_STARTS = (
    rf"(incident)?(start|started|begin|began|from|first|opened|created){_SUFFIX}",
    "time(stamp)?|when|row",
)
_ENDS = (rf"(incident)?(end|ended|stop|stopped|to|until|last|finish|finished|resolved|closed){_SUFFIX}",)
_DATES = ("date(time)?|day",)
_KEYS = "keys?", "host(name)?|machine|server|device|asset|instance"
_IN_ORDER = "start", "end", "key", "note"
_EMPTY = "", "-", "?", "nan", "nat", "<na>", "n/a", "none", "null", "unknown"
_TIME_OF_DAY = re.compile(r"(?i)\d\d?:\d\d(:\d\d(\.\d+)?)? *([AP]M)?")
Row = tuple[str, dict[str, Any]]  # Where it stands, and its cells.


class Typed(NamedTuple):
    """An incident in the user's own text."""

    where: str
    start: str
    end: str
    key: str
    note: str
    is_in_rows: bool  # Whether the header says so.


def is_time_of_day(text: str) -> bool:
    return bool(_TIME_OF_DAY.fullmatch(text))


def read_incidents(given: Any, key_column: str | None) -> list[Typed]:
    if isinstance(given, str | os.PathLike):
        rows = _file_rows(os.fspath(given))
    elif is_frame(given):
        rows = _listed_rows(table_of(given).to_pylist())
    elif isinstance(given, Iterable) and not isinstance(given, Mapping):
        rows = _listed_rows(given)
    else:
        raise InputError("The incidents must be a path, a data frame, or a list such as [(start, end)].")
    incidents = []
    for where, cells in rows:
        if any(map(_text, cells.values())):
            incidents.append(_typed(where, cells, key_column))
        if len(incidents) > MOST_INCIDENTS:
            raise InputError(f"There are over {MOST_INCIDENTS:,} incidents, which is the limit.")
    return incidents


def _file_rows(path: str) -> Iterator[Row]:
    for chunk in _chunks(path):
        for index, cells in enumerate(python_rows(chunk.table)):
            if index in chunk.problems:
                advice = "Put quotes around a note that holds the separator."
                raise InputError(f"{chunk.locate(index)}: {chunk.problems[index]}. {advice}")
            yield chunk.locate(index), cells


def _chunks(path: str) -> Iterator[Chunk]:
    """All cells may be text, so the header is told from a title by its names."""
    if not Path(path).is_file():
        raise InputError(f"There is no file {path}. The incidents must be a stored file, and no pipe.")
    problem = None
    for n_above in range(_MOST_TITLE_LINES):
        chunks = read_chunks([path], ReadOptions(header=True, skip_rows=n_above, pads_short_rows=True))
        try:
            first = next((chunk for chunk in chunks if chunk.table.num_columns), None)
        except InputError as error:  # Its advice would name options that apply to the input alone.
            problem = problem or re.sub(r"Name its .*", "Save it as CSV UTF-8.", str(error))
            continue
        if first is None:
            break
        names = first.table.column_names
        if any(re.fullmatch(pattern, _plain(name)) for pattern in (*_STARTS, *_DATES) for name in names):
            return itertools.chain([first], chunks)
        problem = problem or f"{path} needs a header such as start,end,key; it has {','.join(names[:8])!r}."
    raise InputError(problem or f"{path} is empty. It needs a header such as start,end,key.")


def _listed_rows(items: Iterable[Any]) -> Iterator[Row]:
    for number, item in enumerate(items, 1):
        if hasattr(item, "_asdict"):
            cells = item._asdict()
        elif isinstance(item, Mapping):
            cells = {str(name): cell for name, cell in item.items()}
        elif isinstance(item, Iterable) and not isinstance(item, str):
            cells = dict(zip(_IN_ORDER, item, strict=False))
        else:
            cells = {"start": item}
        yield f"Incident {number}", cells


def _typed(where: str, cells: dict[str, Any], key_column: str | None) -> Typed:
    rest = dict(cells)

    def take(patterns: Iterable[str]) -> tuple[str, Any]:
        for pattern in patterns:
            for name in rest:
                if re.fullmatch(pattern, _plain(name)):
                    return name, rest.pop(name)
        return "", None

    key = take([re.escape(_plain(key_column)), *_KEYS] if key_column else _KEYS[:1])[1]
    day_name, day = take(_DATES)
    start_name, start = take(_STARTS)
    end = take(_ENDS)[1]
    if not (start_name or day_name):
        raise InputError(
            f"{where}: the incidents need a column start, and may have end and key. "
            f"They have {', '.join(map(repr, list(cells)[:8]))}."
        )
    are_days = all(_is_midnight(each) or not _text(each) for each in (start, end))
    start = _text(start, are_days)
    day = _text(day, True)
    if day and (not start or is_time_of_day(start)):
        start = f"{day} {start}".strip()
    if not start:
        raise InputError(f"{where}: the incident has no start.")
    note = ", ".join(filter(None, map(_text, rest.values())))
    return Typed(where, start, _text(end, are_days), _text(key), note, _plain(start_name).endswith("row"))


def _plain(name: str) -> str:
    return re.sub(r"[\W_]", "", folded(name))


def _is_midnight(cell: Any) -> bool:
    return isinstance(cell, datetime) and bool(_text(cell)) and not cell.tzinfo and cell.time() == time()


def _text(cell: Any, may_be_day: bool = False) -> str:
    """Spreadsheets and data frames hold a date alone as its midnight."""
    if may_be_day and _is_midnight(cell):
        cell = cell.date()
    if isinstance(cell, float) and cell.is_integer():
        cell = int(cell)
    text = str(cell).strip()
    return "" if text.lower() in _EMPTY else text
