"""Leave a model as it was at some row, whatever interrupts it: Ctrl-C, or any other exception."""

import copy
from collections.abc import Callable

from driftnest.model import lookahead
from driftnest.model.copying import copied
from driftnest.model.steps import Call, Outcome
from driftnest.model.stream import Stream

_WINDOWS_IN_A_STEP = 8  # An interruption undoes one step, and each step costs a copy of the state.
_CHANGED_BY_A_REFRESH = (
    "engine",
    "window",
    "clock",
    "scaler",
    "tracker",
    "catalog",
    "monitor",
    "advice_given",
    "advice",
)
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
    if is_minor:
        saved |= {name: copied(saved[name]) for name in ("clock", "monitor")}
        saved |= {name: copy.copy(saved[name]) for name in ("engine", "tracker", "catalog")}
    else:
        saved |= {name: copied(saved[name]) for name in _CHANGED_BY_A_REFRESH}
    outcome = stream.outcome
    labels = outcome.labels
    n_events = len(outcome.events)
    n_windows = len(outcome.windows)
    n_alerts = len(outcome.alerts)
    n_open = window.n_open
    n_held = window.n_held
    buffer = window.buffer
    # A minor step shares the window, so only the rows that it overwrites or relabels are copied.
    new_rows = slice(n_open, n_open + n_rows) if is_minor and n_rows else slice(0)
    overwritten = [array[new_rows].copy() for array in buffer]
    shown = buffer.labels[: n_open if is_minor else 0].copy()

    def undo() -> None:
        vars(stream).update(saved)
        outcome.labels = labels
        del outcome.events[n_events:]
        del outcome.windows[n_windows:]
        del outcome.alerts[n_alerts:]
        window.buffer = buffer
        window.n_open = n_open
        window.n_held = n_held
        for array, before in zip(window.buffer, overwritten, strict=True):
            array[new_rows] = before
        buffer.labels[: len(shown)] = shown

    return undo
