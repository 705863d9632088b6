"""Leave a model as it was at some row, whatever interrupts it: Ctrl-C, or any other exception."""

import copy
import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from driftnest.model import lookahead
from driftnest.model.steps import Call, Outcome
from driftnest.model.stream import Stream
from driftnest.tracking.footprints import Footprints
from driftnest.tracking.summary import Space, Summary
from driftnest.tracking.track_table import TrackTable

_WINDOWS_IN_A_STEP = 8  # An interruption undoes one step, and each step costs a copy of the state.
_NEVER_CHANGED_IN_PLACE = TrackTable, Footprints, Space, Summary
Undo = Callable[[], None]


def learn(stream: Stream, call: Call, n_threads: int) -> None:
    """Learn in steps. After an exception, the outcome covers exactly the rows that were kept."""
    outcome = stream.outcome = Outcome(call.labels[:0])
    size = stream.window.size
    start = 0
    step = size * max(_WINDOWS_IN_A_STEP, lookahead.windows_at_once(stream, n_threads))
    while start < len(call.rows):
        stop = min(start + step - stream.window.n_open, len(call.rows))
        undo = savepoint(stream, stop - start)
        try:
            lookahead.feed(stream, call.part(start, stop), n_threads)
            outcome.labels = call.labels[:stop]
        except BaseException:
            undo()
            raise
        start = stop


def wholly(stream: Stream, change: Callable[[], None]) -> None:
    """Make a change as a call of its own, or none of it."""
    undo = savepoint(stream)
    try:
        stream.outcome = Outcome()
        change()
    except BaseException:
        undo()
        raise


def savepoint(stream: Stream, n_rows: int | None = None) -> Undo:
    """Copy what the next rows can change, or everything, and return the function that puts it back."""
    window = stream.window
    saved = vars(stream).copy()
    is_minor = n_rows is not None and window.n_open + n_rows < stream.next_refresh()
    changing = [
        "engine",
        "window",
        "clock",
        "scaler",
        "tracker",
        "catalog",
        "monitor",
        "advice_given",
        "advice",
    ]
    if is_minor:
        changing = ["clock", "monitor", *["engine"] * stream.engine.learns_row_by_row]
        saved |= {name: copy.copy(saved[name]) for name in ("tracker", "catalog")}  # For a birth.
        saved["engine"] = stream.engine.before_rows()
    saved |= {name: copied(saved[name]) for name in changing}
    outcome = stream.outcome
    labels, events, windows, alerts = vars(stream.outcome).values()
    n_events = len(events)
    n_windows = len(windows)
    counts = (window.n_open, window.n_held)
    n_alerts = len(alerts)
    place = slice(window.n_open, window.n_open + (n_rows or 0) * is_minor)
    buffer = window.buffer
    overwritten = [array[place].copy() for array in window.buffer]
    shown = buffer.labels[: window.n_open * is_minor].copy()

    def undo() -> None:
        vars(stream).update(saved)
        outcome.labels = labels
        outcome.events = events[:n_events]
        outcome.windows = windows[:n_windows]
        outcome.alerts = alerts[:n_alerts]
        window.buffer = buffer
        window.n_open, window.n_held = counts
        for array, before in zip(window.buffer, overwritten, strict=True):
            array[place] = before
        buffer.labels[: len(shown)] = shown

    return undo


def copied(value: Any) -> Any:
    """Several times as fast as `copy.deepcopy`."""
    copier = _copier(type(value))
    return copier(value) if copier else value


def _new_copier(kind: Any) -> Callable[[Any], Any] | None:
    def copy_dict(values: dict[Any, Any]) -> dict[Any, Any]:
        return {
            key: copier(item) if (copier := _copier(type(item))) else item for key, item in values.items()
        }

    def copy_object(value: Any) -> Any:
        twin = object.__new__(kind)
        twin.__dict__ = copy_dict(vars(value))
        return twin

    if issubclass(kind, np.ndarray):
        return np.ndarray.copy
    if kind is dict:
        return copy_dict
    if kind is list or (hasattr(kind, "_make") and kind not in _NEVER_CHANGED_IN_PLACE):
        return lambda items: getattr(kind, "_make", list)(map(copied, items))
    return copy_object if dataclasses.is_dataclass(kind) and not kind.__dataclass_params__.frozen else None  # type: ignore[union-attr]


_copier: Callable[[Any], Callable[[Any], Any] | None] = functools.cache(_new_copier)
