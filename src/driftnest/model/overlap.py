"""Let the monitor follow the clustering on a thread of its own, with the results of `Stream.feed`."""

import copy
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from typing import Any

from driftnest.model.copying import copied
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
    latest: Future[None] | None = None

    def monitor(step: Step, clusters: dict[str, Any], earlier: Future[None] | None) -> None:
        if earlier:
            earlier.result()  # After an error, the monitor must see no later step.
        vars(twin).update(clusters)
        twin.monitor_step(step)

    with ThreadPoolExecutor(1, "monitor") as pool:
        for step in stream.steps(call, labels_all=True):
            latest = pool.submit(monitor, _kept(step), _clusters_at(step, stream), latest)
            if isinstance(step, Settled) and stream.catalog.may_have_spare_ids:
                latest.result()  # The catalog is pruned next, and must keep the ids of open alerts.
    assert latest
    latest.result()
    stream.monitored_rows = twin.monitored_rows


def _kept(step: Step) -> Step:
    """Copy what later steps overwrite, of the fields that the monitor reads where `pays` is true."""
    if isinstance(step, Labeled):
        return step._replace(piece=step.piece._replace(labels=step.piece.labels.copy()))
    return step._replace(values=step.values.copy())


def _clusters_at(step: Step, stream: Stream) -> dict[str, Any]:
    """Copy the parts of a stream that alerts are decided and worded from."""
    # The tracker replaces the catalog's means and variances, and never changes them in place.
    parts: dict[str, Any] = {"catalog": replace(stream.catalog, lives=stream.catalog.lives.copy())}
    if isinstance(step, Labeled):  # A refresh raises no alert, so any earlier engine will do for it.
        parts["engine"] = copy.copy(stream.engine)
        parts["scaler"] = copied(stream.scaler)
    return parts
