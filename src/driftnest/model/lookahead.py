"""Cluster whole windows ahead of their turn, on threads or on other machines, where a method allows it."""

from collections.abc import Iterator
from itertools import repeat

import numpy as np

from driftnest.kernels.arrays import Floats, Ints
from driftnest.kernels.columns import typical_rows
from driftnest.model.independent import IndependentWindows, Job, Worked
from driftnest.model.steps import Call
from driftnest.model.stream import Stream
from driftnest.model.threads import results_in_order
from driftnest.tracking.run import Run
from driftnest.tracking.summary import Space, Summary

_WINDOWS_IN_A_JOB = 16
_VALUES_IN_A_JOB = 1_000_000
_WINDOWS_IN_A_LONE_JOB = 64  # With one thread, there is nothing to share.
_JOBS_FOR_A_THREAD = 8


def windows_at_once(stream: Stream, n_threads: int) -> int:
    """Return how many windows a call must hold to keep the threads busy."""
    can_look_ahead = isinstance(stream.engine, IndependentWindows)
    return _WINDOWS_IN_A_JOB * _JOBS_FOR_A_THREAD * n_threads if can_look_ahead else 1


def feed(stream: Stream, call: Call, n_threads: int) -> None:
    """Do what `Stream.feed` does, with the same results."""
    size = stream.window.size
    n_open = stream.window.n_open
    first = size - n_open if n_open or not stream.n_windows else 0
    last = first + (len(call.rows) - first) // size * size
    # A knee that is set ahead of its turn leaves the zeros before it as they are, but not immediate labels.
    may_bend = call.immediate and not stream.scaler.knees.all()
    is_named = call.names is not None and stream.catalog.notes  # A name may pass on at any window.
    if (
        last <= first
        or may_bend
        or is_named
        or stream.monitor
        or not isinstance(stream.engine, IndependentWindows)
    ):
        return stream.feed(call)
    stream.feed(call.part(0, first))
    whole = call.part(first, last)
    for worked in results_in_order(
        jobs(stream, whole.rows, whole.weights, stream.n_windows, n_threads), n_threads
    ):
        take_run(stream, worked, call.part(first, first + len(worked.row_groups)))
        first += len(worked.row_groups)
    return stream.feed(call.part(last, len(call.rows)))


def jobs(
    stream: Stream, rows: Floats, weights: Floats | None, first_window: int, n_threads: int = 1
) -> Iterator[Job]:
    """Yield the work on runs of whole windows. Scale and epsilon need only raw rows, so they go first."""
    assert isinstance(stream.engine, IndependentWindows)
    size = stream.window.size
    most = _WINDOWS_IN_A_JOB if n_threads > 1 else _WINDOWS_IN_A_LONE_JOB
    step = size * max(1, min(most, _VALUES_IN_A_JOB // (size * rows.shape[1])))
    for start in range(0, len(rows), step):
        positions, spaces = _scaled(stream, rows[start : start + step])
        part_weights = np.ones(len(positions)) if weights is None else weights[start : start + step]
        yield stream.engine.plan(positions, part_weights, spaces, first_window + start // size)


def _scaled(stream: Stream, rows: Floats) -> tuple[Floats, Floats]:
    """Return the positions of whole windows, and the origin and gain of each."""
    scaler = stream.scaler
    size = stream.window.size
    if scaler.method == "fixed":
        positions = stream.positions(rows)
        spaces = np.empty((len(rows) // size, 2, positions.shape[1]))
        spaces[:, 0] = typical_rows(positions, len(spaces))
        spaces[:, 1] = scaler.gain * scaler.weights
        return positions, spaces
    parts = []
    learned = []
    for window in rows.reshape(-1, size, rows.shape[1]):
        sample = scaler.inspect(window, needs_steps=False)
        parts.append(stream.positions(window))
        learned.append(scaler.learn(parts[-1], size, sample))
    return rows if parts[-1] is window else np.concatenate(parts), np.array(learned)


def take_run(stream: Stream, worked: Worked, call: Call) -> None:
    """Close whole windows with the result of their job. The call may lack its rows."""
    window = stream.window
    size = stream.window.size
    first_row = stream.clock.n_rows
    times = stream.clock.tick(call.timestamps, len(worked.row_groups))
    labels = np.empty(len(times), np.int64)
    ids = np.empty(len(worked.summary.labels), np.int64)
    run = Run(*worked[:4], times, worked.positions, labels, ids, first_row, size, True, False, True)
    summaries = worked._replace(summary=Summary(*worked.summary[:-1], ids)).summaries()
    start = 0
    first_rows = range(first_row, first_row + len(times), size)
    stream.outcome.windows += zip(first_rows, repeat(size), worked.epsilons.tolist(), summaries)
    while start < len(summaries):
        start = stream.track(run, call.rows, start)
        stream.prune_catalog()
    needs_each = call.immediate or call.scores is not None or stream.clock.timed
    for number in range(0 if needs_each else len(summaries) - 1, len(summaries)):
        here = slice(number * size, (number + 1) * size)
        stream.space = Space(*worked.spaces[number])
        stream.clock.learn_pace(times[here])
        _label(
            stream, summaries[number], worked.positions[here], labels[here], call.part(here.start, here.stop)
        )
    if not call.immediate:
        call.labels[:] = labels
    stream.name_rows(call)
    weights = None if call.weights is None else call.weights[-size:]
    window.append(call.rows[-size:] if len(call.rows) else None, times[-size:], weights)
    window.close(labels[-size:])
    stream.n_windows += len(worked.spaces)
    stream.engine.n_distances += worked.n_distances


def _label(stream: Stream, summary: Summary, positions: Floats, settled: Ints, call: Call) -> None:
    if call.immediate:
        stream.engine.predict(positions, call.labels, call.scores_or_scratch())
    stream.engine.adopt(summary, stream.space)
    stream.tracker.ids.settle()
    if call.scores is not None and not call.immediate:
        stream.engine.predict(positions, settled.copy(), call.scores)
