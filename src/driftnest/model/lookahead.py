"""Cluster whole windows ahead of their turn, on threads or on other machines, where a method allows it."""

from abc import abstractmethod
from collections.abc import Callable, Iterator
from typing import ClassVar, NamedTuple

import numpy as np

from driftnest.kernels.arrays import Floats, Ints
from driftnest.model.engine import Engine
from driftnest.model.stream import Call, Stream
from driftnest.model.threads import results_in_order
from driftnest.model.tracking import track
from driftnest.tracking.run import Run
from driftnest.tracking.summary import Space, Summary

_WINDOWS_IN_A_JOB, _VALUES_IN_A_JOB = 16, 1_000_000
_JOBS_FOR_A_THREAD = 8


class Worked(NamedTuple):
    """The clusters of a run of windows. The first four fields are those of a `Run`."""

    summary: Summary
    bounds: Ints
    spaces: Floats
    row_groups: Ints
    positions: Floats
    epsilons: Floats
    n_distances: int

    def window(self, number: int) -> tuple[Summary, Space]:
        part = slice(*self.bounds[number : number + 2].tolist())
        return Summary._make([array[part] for array in self.summary]), Space(*self.spaces[number])


Job = Callable[[], Worked]


class IndependentWindows(Engine):
    """A method whose clusters depend only on one window's rows, scale and radius."""

    reports_windows: ClassVar[bool] = True

    @abstractmethod
    def plan(self, positions: Floats, weights: Floats, spaces: Floats, first_window: int) -> Job:
        """Return the work on several whole windows, as a job for any thread."""


def windows_at_once(stream: Stream, n_threads: int) -> int:
    """Return how many windows a call must hold to keep the threads busy."""
    can_look_ahead = isinstance(stream.engine, IndependentWindows)
    return _WINDOWS_IN_A_JOB * _JOBS_FOR_A_THREAD * n_threads if can_look_ahead else 1


def feed(stream: Stream, call: Call, n_threads: int) -> None:
    """Do what `Stream.feed` does, with the same results."""
    size, n_open = stream.window.size, stream.window.n_open
    first = size - n_open if n_open or not stream.n_windows else 0
    last = first + (len(call.rows) - first) // size * size
    # A knee that is set ahead of its turn leaves the zeros before it as they are, but not immediate labels.
    may_bend = call.immediate and not stream.scaler.knees.all()
    is_named = call.names is not None and stream.catalog.notes  # A name may pass on at any window.
    if (
        last <= first
        or may_bend
        or is_named
        or stream.watch
        or not isinstance(stream.engine, IndependentWindows)
    ):
        return stream.feed(call)
    stream.feed(call.part(0, first))
    whole = call.part(first, last)
    for worked in results_in_order(jobs(stream, whole.rows, whole.weights, stream.n_windows), n_threads):
        take_run(stream, worked, call.part(first, first + len(worked.row_groups)))
        first += len(worked.row_groups)
    return stream.feed(call.part(last, len(call.rows)))


def jobs(stream: Stream, rows: Floats, weights: Floats | None, first_window: int) -> Iterator[Job]:
    """Yield the work on runs of whole windows. Scale and epsilon need only raw rows, so they go first."""
    assert isinstance(stream.engine, IndependentWindows)
    size = stream.window.size
    step = size * max(1, min(_WINDOWS_IN_A_JOB, _VALUES_IN_A_JOB // (size * rows.shape[1])))
    for start in range(0, len(rows), step):
        own, parts, spaces = rows[start : start + step], [], []
        for window in own.reshape(-1, size, rows.shape[1]):
            sample = stream.scaler.inspect(window, needs_steps=False)
            parts.append(stream.positions(window))
            spaces.append(stream.scaler.learn(parts[-1], size, sample))
        positions = own if parts[-1] is window else np.concatenate(parts)
        own_weights = np.ones(len(positions)) if weights is None else weights[start : start + step]
        yield stream.engine.plan(positions, own_weights, np.array(spaces), first_window + start // size)


def take_run(stream: Stream, worked: Worked, call: Call) -> None:
    """Close whole windows with the result of their job. The call may lack its rows."""
    window, size, first_row = stream.window, stream.window.size, stream.clock.n_rows
    times = stream.clock.tick(call.timestamps, len(worked.row_groups))
    labels, ids = np.empty(len(times), np.int64), np.empty(len(worked.summary.labels), np.int64)
    run = Run(*worked[:4], times, worked.positions, labels, ids, first_row, size, True, False, True)
    worked, start = worked._replace(summary=worked.summary._replace(labels=ids)), 0
    while start < len(worked.spaces):
        stop = track(stream, run, call.rows, start)
        for number in range(start, stop):
            here, (summary, stream.space) = slice(number * size, (number + 1) * size), worked.window(number)
            stream.clock.learn_pace(times[here])
            stream.outcome.windows.append(
                (first_row + here.start, size, worked.epsilons.item(number), summary)
            )
            if call.immediate or call.scores is not None or number + 1 == len(worked.spaces):
                _label(
                    stream, summary, worked.positions[here], labels[here], call.part(here.start, here.stop)
                )
        stream.prune_catalog()
        start = stop
    if not call.immediate:
        call.labels[:] = labels
    weights = None if call.weights is None else call.weights[-size:]
    window.append(call.rows[-size:] if len(call.rows) else None, times[-size:], weights)
    window.close(labels[-size:])
    stream.n_windows += len(worked.spaces)
    stream.engine.n_distances += worked.n_distances


def _label(stream: Stream, summary: Summary, positions: Floats, settled: Ints, call: Call) -> None:
    if call.immediate:
        stream.engine.predict(positions, call.labels, call.scores_or_scratch())
    stream.engine.adopt(summary, stream.space, stream.tracker.next_id)
    if call.scores is not None and not call.immediate:
        stream.engine.predict(positions, settled.copy(), call.scores)
