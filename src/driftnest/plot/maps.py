"""A model's micro-clusters, rows and links, seen from above."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from driftnest.errors import InputError
from driftnest.kernels.arrays import Floats
from driftnest.model.estimator import StreamClusterer
from driftnest.plot.axes import axes_or_new
from driftnest.plot.projection import Projection, measured, plain_axes
from driftnest.plot.style import color_of, marker_of
from driftnest.plot.topics import topic_map

_MOST_ROWS = 5000
_MOST_NAMED = 60
Features = Sequence[str | int] | None


def cluster_map(model: StreamClusterer, X: Any = None, *, features: Features = None, ax: Any = None) -> Any:
    """Draw the micro-clusters as rings, and up to 5,000 of the rows ``X`` in their predicted clusters.

    ``features`` takes two names or positions. Without them, more than two features are projected.
    For text, each ring is a topic or a template, beside those that share its words.
    """
    if "encoder" in model.stream_.settings:
        return topic_map(model, X, axes_or_new(ax))
    rows = np.empty((0, model.n_features_in_)) if X is None else model.factory.later_rows(model.stream_, X)
    rows = rows[:: 1 + len(rows) // (_MOST_ROWS + 1)]
    ax = axes_or_new(ax)
    labels = model.predict(rows)
    places, rings = _flatten(model, rows, features, ax)
    for cluster in np.unique(labels).tolist():
        style = {"color": color_of(cluster), "marker": marker_of(cluster), "alpha": 0.6, "linewidths": 0}
        ax.scatter(*places[labels == cluster].T, s=9, **style)
    _draw_rings(model, rings, ax)
    return ax


def network(model: StreamClusterer, *, features: Features = None, ax: Any = None) -> Any:
    """Draw CNDenStream's network. Solid links join their nodes into one cluster, and dotted ones do not."""
    from matplotlib.collections import LineCollection

    check_is_fitted(model)
    graph = getattr(model, "network_", None)
    if not graph:
        raise InputError(f"{type(model).__name__} has no network. Use CNDenStream, or draw a cluster_map.")
    ax = axes_or_new(ax)
    rings = _flatten(model, np.empty((0, model.n_features_in_)), features, ax)[1]
    for chosen, color, dashes in ((~graph.joins, "#b4b8be", ":"), (graph.joins, "#444444", "-")):
        segments = list(rings[graph.links[chosen]])
        ax.add_collection(LineCollection(segments, colors=color, linestyles=dashes, linewidths=0.8, zorder=0))
    _draw_rings(model, rings, ax)
    return ax


def _flatten(model: StreamClusterer, rows: Floats, features: Features, ax: Any) -> list[Floats]:
    """Name the axes, and return where the rows and the micro-clusters lie on them."""
    micro = model.micro_clusters_
    names = list(getattr(model, "feature_names_in_", ())) or list(range(model.n_features_in_))
    pair = plain_axes(model) if features is None else _positions(features, names)
    if pair is None and len(micro):
        projection = Projection.fit(measured(model, micro.centers), micro.cluster_ids)
        ax.set(xlabel="projection 1", ylabel="projection 2")
        return [projection(measured(model, each)) for each in (rows, micro.centers)]
    pair = pair or (0, 1)
    for set_label, name in zip((ax.set_xlabel, ax.set_ylabel), (names[place] for place in pair), strict=True):
        set_label(name if isinstance(name, str) else f"feature {name}", parse_math=False)
    return [each[:, list(pair)] for each in (rows, micro.centers)]


def _positions(features: Sequence[str | int], names: list[Any]) -> tuple[int, int]:
    found = [names.index(each) if each in names else each for each in features]
    if isinstance(features, str) or len(found) != 2 or not all(each in range(len(names)) for each in found):
        raise InputError(f"features must be two names or positions from {names[:20]}; got {features!r}.")
    return int(found[0]), int(found[1])


def _draw_rings(model: StreamClusterer, rings: Floats, ax: Any) -> None:
    micro = model.micro_clusters_
    sizes = 15 + 150 * micro.weights / micro.weights.max(initial=1e-300)
    colors = list(map(color_of, micro.cluster_ids.tolist()))
    ax.scatter(*rings.T, s=sizes, facecolors="none", edgecolors=colors, linewidths=0.8)
    for cluster in sorted(model.clusters_.values(), key=lambda each: -each.weight)[:_MOST_NAMED]:
        box = {"boxstyle": "round,pad=0.2", "facecolor": "white", "edgecolor": color_of(cluster.id)}
        middle = np.median(rings[micro.cluster_ids == cluster.id], axis=0)
        ax.annotate(str(cluster.id), middle, ha="center", va="center", fontsize=8, bbox=box)
