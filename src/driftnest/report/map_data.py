"""A history's samples, packed small for the page's map."""

import base64
from typing import Any

import numpy as np

from driftnest.kernels.arrays import Floats
from driftnest.model.estimator import StreamClusterer
from driftnest.pipeline.event_records import Describer
from driftnest.plot.projection import Projection, measured, plain_axes
from driftnest.report.history import History

_LEVELS = 65_535


def map_data(history: History, model: StreamClusterer, describer: Describer, n_values: int) -> dict[str, Any]:
    """Each frame's rows are followed by its micro-clusters. All frames share the axes."""
    samples = [sample for frame in history.frames for sample in (frame.rows, frame.micro)]
    values = np.concatenate([sample.values for sample in samples]) + history.origin
    ids, labels = np.unique(np.concatenate([sample.labels for sample in samples]), return_inverse=True)
    features, axes = plain_axes(model), []
    if features is None:
        points = measured(model, values)
        flat = Projection.fit(points, ids[labels])(points)
        axes = [_axis(f"projection {side + 1}", flat[:, side]) | {"isProjected": True} for side in (0, 1)]
        offered = _most_telling(values, labels, describer, n_values // len(values) - 2)
    else:
        offered = list(features)
    slots = describer.encoding.slots()
    for feature in offered:
        name = f"{describer.names[feature]}{' (log)' * slots[feature][0].is_log}"
        axes.append(_axis(name, values[:, feature]))
    return {
        "axes": axes,
        "ids": ids.tolist(),
        "labels": _packed(labels, "<u2" if len(ids) <= _LEVELS else "<u4"),
        "labelBytes": 2 if len(ids) <= _LEVELS else 4,
        "weights": _packed(np.sqrt(np.concatenate([frame.weights for frame in history.frames])) * 255, "u1"),
        "links": _packed(np.concatenate([frame.links for frame in history.frames]), "<u2"),
        "sizes": [[len(frame.rows.labels), len(frame.weights), len(frame.links)] for frame in history.frames],
    }


def _most_telling(values: Floats, labels: np.ndarray, describer: Describer, count: int) -> list[int]:
    """Return, in their own order, the features along which the clusters differ most."""
    named = [feature for feature, name in enumerate(describer.names) if name]
    if len(named) <= count:
        return named
    deviations, sizes = values[:, named] - values[:, named].mean(axis=0), np.bincount(labels)
    between = np.array([np.sum(np.bincount(labels, column) ** 2 / sizes) for column in deviations.T])
    shares = between / np.maximum((deviations**2).sum(axis=0), 1e-300)
    return sorted(named[place] for place in np.argsort(-shares, kind="stable")[: max(count, 2)])


def _axis(name: str, values: Floats) -> dict[str, Any]:
    """Spikes are drawn at the edge, so that they do not flatten the rest."""
    low, high = np.quantile(values, [0.005, 0.995]).tolist()
    margin = (high - low) / 2 or np.inf
    low, high = max(float(values.min()), low - margin), min(float(values.max()), high + margin)
    span = high - low or 1.0
    return {
        "name": name,
        "low": low,
        "span": span,
        "values": _packed(np.clip((values - low) / span, 0, 1) * _LEVELS, "<u2"),
    }


def _packed(values: np.ndarray, kind: str) -> str:
    return base64.b64encode(np.rint(values).astype(kind).tobytes()).decode()
