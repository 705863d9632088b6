"""Each cluster's size along a stream, with its events."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from driftnest.errors import InputError
from driftnest.plot.axes import axes_or_new
from driftnest.plot.style import EVENT_SHAPES, color_of
from driftnest.tracking.events import Event

_STEPS = 120
_LEAST_ROWS_IN_A_STEP = 20


def timeline(
    labels: ArrayLike, events: Iterable[Event] = (), *, max_clusters: int = 30, ax: Any = None
) -> Any:
    """Draw a band for each of the largest clusters, as thick as its share of the rows, and mark events.

    ``labels`` holds one id for each row, from the first row of the stream.
    """
    found = np.asarray(labels)
    if found.ndim != 1 or not len(found) or found.dtype.kind not in "iu":
        raise InputError("labels must be a flat array of integer ids, with at least one row.")
    ids, sizes = np.unique(found, return_counts=True)
    largest = [cluster for cluster in ids[np.argsort(-sizes, kind="stable")].tolist() if cluster >= 0]
    lanes = {cluster: lane for lane, cluster in enumerate([*sorted(largest[:max_clusters]), -1])}
    n_steps = min(_STEPS, max(len(found) // _LEAST_ROWS_IN_A_STEP, 1))
    edges = np.linspace(0, len(found), n_steps + 1).astype(int)
    ax = axes_or_new(ax)
    shares = np.array(
        [np.add.reduceat(found == cluster, edges[:-1], dtype=int) for cluster in lanes]
    ) / np.diff(edges)
    for (cluster, lane), share in zip(lanes.items(), shares, strict=True):
        half = np.where(share > 0, np.maximum(0.45 * share / shares.max(), 0.04), 0)
        ax.stairs(lane + half, edges, baseline=lane - half, fill=True, color=color_of(cluster), linewidth=0)
    _mark([event for event in events if event.cluster in lanes], lanes, ax)
    ax.set_yticks(list(lanes.values()), [*map(str, list(lanes)[:-1]), "noise"])
    ax.set(xlabel="row", ylabel="cluster", ylim=(len(lanes) - 0.5, -0.5))
    return ax


def _mark(events: list[Event], lanes: dict[int, int], ax: Any) -> None:
    for event in events:
        for other in lanes.keys() & set(event.related):
            ax.plot([event.row] * 2, [lanes[event.cluster], lanes[other]], color="black", linewidth=0.8)
    for kind, (_, marker) in EVENT_SHAPES.items():
        places = [(event.row, lanes[event.cluster]) for event in events if event.kind == kind]
        if places:
            style = {"color": "white", "edgecolors": "black", "zorder": 3, "clip_on": False}
            ax.scatter(*np.transpose(places), marker=marker, label=kind, **style)
    if events:
        ax.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=5, frameon=False, handletextpad=0)
