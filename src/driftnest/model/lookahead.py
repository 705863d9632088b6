"""Cluster whole windows ahead of their turn, on threads or on other machines, where a method allows it."""

from abc import abstractmethod
from collections.abc import Callable, Iterator
from itertools import chain
from typing import ClassVar, NamedTuple

import numpy as np

from driftnest.kernels.arrays import Floats, Ints
from driftnest.model.engine import Engine
from driftnest.model.stream import Call, Stream
from driftnest.model.threads import results_in_order
from driftnest.tracking.summary import Space, Summary

_WINDOWS_IN_A_JOB, _VALUES_IN_A_JOB = 16, 1_000_000
_JOBS_FOR_A_THREAD = 8


class Worked(NamedTuple):
    summary: Summary
    row_groups: Ints
    space: Space
    epsilon: float
    n_distances: int


Job = Callable[[], Iterator[Worked]]


class IndependentWindows(Engine):
    """A method whose clusters depend only on one window's rows, scale and radius."""

    reports_windows: ClassVar[bool] = True

    @abstractmethod
    def plan(self, positions: Floats, weights: Floats, spaces: list[Space], first_window: int) -> Job:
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
    if last <= first or may_bend or stream.watch or not isinstance(stream.engine, IndependentWindows):
        return stream.feed(call)
    stream.feed(call.part(0, first))
    whole = call.part(first, last)
    windows = chain.from_iterable(
        results_in_order(jobs(stream, whole.rows, whole.weights, stream.n_windows), n_threads)
    )
    for start, worked in zip(range(first, last, size), windows, strict=True):
        part = call.part(start, start + size)
        stream.window.append(
            part.rows if start + size == last else None,  # Only the last window is ever read again.
            stream.clock.tick(part.timestamps, size),
            part.weights,
        )
        if part.immediate:
            stream.engine.predict(stream.positions(part.rows), part.labels, part.scores_or_scratch())
            stream.name_rows(part)
        stream.hand_out(part, take_window(stream, worked, part.rows))
    return stream.feed(call.part(last, len(call.rows)))


def jobs(stream: Stream, rows: Floats, weights: Floats | None, first_window: int) -> Iterator[Job]:
    """Yield the work on runs of whole windows. Scale and epsilon need only raw rows, so they go first."""
    assert isinstance(stream.engine, IndependentWindows)
    size = stream.window.size
    step = size * max(1, min(_WINDOWS_IN_A_JOB, _VALUES_IN_A_JOB // (size * rows.shape[1])))
    for start in range(0, len(rows), step):
        parts, spaces = [], []
        for window in np.split(rows[start : start + step], min(step, len(rows) - start) // size):
            stream.scaler.inspect(window, needs_steps=False)
            parts.append(stream.positions(window))
            spaces.append(stream.scaler.learn(parts[-1], size))
        positions = rows[start : start + step] if parts[-1] is window else np.concatenate(parts)
        own_weights = np.ones(len(positions)) if weights is None else weights[start : start + step]
        yield stream.engine.plan(positions, own_weights, spaces, first_window + start // size)


def take_window(stream: Stream, worked: Worked, rows: Floats | None) -> Ints:
    """Close a full window with the result of its job, and return its settled labels."""
    stream.clock.learn_pace(stream.window.buffer.times)
    stream.space = worked.space
    stream.engine.n_distances += worked.n_distances
    return stream.settle(worked.summary, worked.row_groups, worked.epsilon, True, rows)
