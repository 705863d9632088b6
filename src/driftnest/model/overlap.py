"""Let the monitor follow the clustering on a thread of its own, with the results of `Stream.feed`."""

import copy
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from typing import Any

from driftnest.model.steps import Call, Labeled, Settled, Step
from driftnest.model.stream import Stream

_FEWEST_WINDOWS = 4  # In a shorter call, the thread costs more than it saves.


def pays(stream: Stream, call: Call) -> bool:
    """Only the monitor of readings is slow, and only an online method labels rows ahead of it."""
    is_long = len(call.rows) >= _FEWEST_WINDOWS * stream.window.size
    return bool(is_long and stream.monitor and stream.has_levels and stream.engine.is_online)


def feed(stream: Stream, call: Call) -> None:
    """The monitor runs in a twin of the stream, which is shown the clusters as they were at each step."""
    twin = copy.copy(stream)
    jobs: list[Future[None]] = []

    def monitor(step: Step, clusters: dict[str, Any]) -> None:
        vars(twin).update(clusters)
        twin.monitor_step(step)

    with ThreadPoolExecutor(1, "monitor") as pool:
        for step in stream.steps(call, labels_all=True):
            jobs.append(pool.submit(monitor, _kept(step), _clusters_at(step, stream)))
            if isinstance(step, Settled) and stream.catalog.may_have_spare_ids:
                jobs[-1].result()  # The catalog is pruned next, and must keep the ids of open alerts.
    stream.monitored_rows = twin.monitored_rows
    for job in jobs:
        job.result()


def _kept(step: Step) -> Step:
    """Copy what later steps overwrite."""
    if isinstance(step, Labeled):
        return step._replace(piece=step.piece._replace(labels=step.piece.labels.copy()))
    return step._replace(values=step.values.copy())


def _clusters_at(step: Step, stream: Stream) -> dict[str, Any]:
    """Copy the parts of a stream that alerts are decided and worded from."""
    parts: dict[str, Any] = {"catalog": replace(stream.catalog, lives=stream.catalog.lives.copy())}
    if isinstance(step, Labeled):  # Only rows raise alerts.
        parts["engine"] = copy.copy(stream.engine)
        parts["scaler"] = replace(stream.scaler, knees=stream.scaler.knees.copy())
    return parts
