"""What a run on a data frame needs beyond a run on a file: its index, and messages in Python's terms."""

import re
from collections.abc import Collection
from dataclasses import fields
from typing import Any

from driftnest.api.options import COLUMNS, Frame, Options
from driftnest.table.frames import table_of, time_index

_RENAMED = {"set": "parameters=", "weight": "weights=", "no-learn": "learn=False"}
_CHOICES = {"skip", "lines", "log", "number", "previous", "median"}
# A flag, and the word after it, which may be its value.
_FLAG = re.compile(r"(?<![\w-])--([a-z][a-z-]*[a-z])(?:([ =])('[^']*'|[\w.,-]*\w))?")


def with_index(frame: Any) -> tuple[Any, Frame]:
    """Return the frame as an Arrow table. A named index, or one of dates, becomes its first columns."""
    index = getattr(frame, "index", None)
    is_dated = time_index(frame) is not None
    if index is None or not (is_dated or any(index.names)):
        table = table_of(frame)
        return table, Frame(tuple(table.column_names))
    if is_dated and not index.name:
        name = "time"
        while name in frame:
            name += "_"
        frame = frame.rename_axis(name)
    n_columns = len(frame.columns)
    name = frame.index.name
    frame = frame.reset_index(drop=name in frame)
    added = frame.iloc[:, : len(frame.columns) - n_columns]
    table = table_of(frame)
    return table, Frame(
        columns=tuple(table.column_names),
        from_index=tuple(map(str, added.columns)),
        ids=tuple(str(level) for level, cells in added.items() if cells.dtype.kind in "iu"),
        time=str(name) if is_dated and frame[name].dtype.kind == "M" else None,
    )


def in_python(message: str, columns: Collection[str]) -> str:
    """Name the arguments of `run` in place of the command's flags: ``--key site`` becomes ``key='site'``."""
    traits = {each.name: each.metadata["traits"] for each in fields(Options)}

    def argument(found: re.Match[str]) -> str:
        flag, space, word = found.groups("")
        name = flag.replace("-", "_")
        if flag in _RENAMED:
            return _RENAMED[flag] + space + word
        if name not in traits:
            return found[0]
        value = word.strip("'")
        names = value.split(",")
        if all(each in columns for each in names):
            takes_several = COLUMNS in traits[name] and len(names) > 1
            return f"{name}={names if takes_several else value!r}"
        if value in _CHOICES or (value and name == "missing"):
            return f"{name}={value!r}"
        return f"{name}={space}{word}"

    return _FLAG.sub(argument, message)
