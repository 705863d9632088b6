"""A history's samples, packed small for the page's map and its charts of readings."""

import base64
from collections import Counter
from typing import Any

import numpy as np

from driftnest.kernels.arrays import Floats
from driftnest.model.estimator import StreamClusterer
from driftnest.pipeline.outputs.alert_log import Evidence
from driftnest.pipeline.outputs.examples import shortened
from driftnest.plot.projection import Projection, measured, plain_axes
from driftnest.report.history import History
from driftnest.report.readings import Readings, read_features
from driftnest.table.describer import Describer

_LEVELS = 65_535
_MOST_READINGS = 64
_QUANTILE = 0.005


def map_data(history: History, model: StreamClusterer, describer: Describer, n_values: int) -> dict[str, Any]:
    """Each frame's rows are followed by its micro-clusters. All frames share the axes."""
    samples = [sample for frame in history.frames for sample in (frame.rows, frame.micro)]
    values = np.concatenate([sample.values for sample in samples]) + history.origin
    ids, labels = np.unique(np.concatenate([sample.labels for sample in samples]), return_inverse=True)
    features = plain_axes(model)
    axes = []
    if features is None:
        points = measured(model, values)
        flat = Projection.fit(points, ids[labels])(points)
        axes = [_axis(f"projection {side + 1}", flat[:, side]) | {"isProjected": True} for side in (0, 1)]
        named = [feature for feature, name in enumerate(describer.names) if name]
        ranks = _most_telling(values[:, named], labels)[: max(n_values // len(values) - 2, 2)]
        offered = sorted(named[place] for place in ranks)
    else:
        offered = list(features)
    axes += [_axis(_title(feature, describer), values[:, feature]) for feature in offered]
    return {
        "axes": axes,
        "ids": ids.tolist(),
        "labels": _packed(labels, "<u2" if len(ids) <= _LEVELS else "<u4"),
        "labelBytes": 2 if len(ids) <= _LEVELS else 4,
        "weights": _packed(np.sqrt(np.concatenate([frame.weights for frame in history.frames])) * 255, "u1"),
        "links": _packed(np.concatenate([frame.links for frame in history.frames]), "<u2"),
        "sizes": [[len(frame.rows.labels), len(frame.weights), len(frame.links)] for frame in history.frames],
    }


def readings_data(
    history: History, describer: Describer, moved: list[str], n_values: int
) -> dict[str, Any] | None:
    """Offer first the features that ``moved`` in alerts, and then those that tell the clusters apart."""
    readings = history.readings
    if not readings:
        return None
    features = read_features(describer.encoding)
    values = readings.values + history.origin[features]
    n_alerts = Counter(moved)
    ranks = _most_telling(values[0], np.unique(readings.labels, return_inverse=True)[1])
    ranks.sort(key=lambda place: -n_alerts[shortened(describer.names[features[place]] or "")])
    count = min(max(n_values // (5 * len(readings.labels)), 4), _MOST_READINGS)
    return _slots(readings, [(place, features[place]) for place in ranks[:count]], history, describer) | {
        "nColumns": len(features)
    }


def close_up_data(
    close_up: Readings | None, evidence: Evidence, history: History | None, describer: Describer
) -> dict[str, Any] | None:
    if not (history and close_up):
        return None
    named = [
        (place, feature) for place, (feature, _) in enumerate(evidence.usual) if describer.names[feature]
    ]
    data = _slots(close_up, named, history, describer)
    for axis, (place, feature) in zip(data["axes"], named, strict=True):
        axis |= {"usual": evidence.usual[place][1], "isShare": describer.names[feature] in describer.shares}
    return data


def _slots(
    readings: Readings, columns: list[tuple[int, int]], history: History, describer: Describer
) -> dict[str, Any]:
    """Readings keep their own values, however far out they lie."""
    axes = [
        {
            "name": _title(feature, describer),
            "origin": float(history.origin[feature]),
            "values": base64.b64encode(readings.values[:, :, place].astype("<f4").tobytes()).decode(),
        }
        for place, feature in columns
    ]
    times = describer.encoding.time_spelling and readings.times.tolist()
    return {
        "firstRow": readings.first_row,
        "stride": readings.stride,
        "labels": readings.labels.tolist(),
        "times": times,
        "axes": axes,
    }


def _title(feature: int, describer: Describer) -> str:
    return shortened(f"{describer.names[feature]}") + " (log)" * describer.slots[feature][0].is_log


def _most_telling(values: Floats, labels: np.ndarray) -> list[int]:
    """Rank the features by the share of their variance that lies between the clusters."""
    deviations = values - values.mean(axis=0)
    sizes = np.bincount(labels)
    between = np.array([np.sum(np.bincount(labels, column) ** 2 / sizes) for column in deviations.T])
    return np.argsort(-between / np.maximum((deviations**2).sum(axis=0), 1e-300), kind="stable").tolist()


def _axis(name: str, values: Floats) -> dict[str, Any]:
    """Spikes are drawn at the edge, so that they do not flatten the rest."""
    low, high = np.quantile(values, [_QUANTILE, 1 - _QUANTILE]).tolist()
    margin = (high - low) / 2 or np.inf
    low = max(float(values.min()), low - margin)
    high = min(float(values.max()), high + margin)
    span = high - low or 1.0
    return {
        "name": name,
        "low": low,
        "span": span,
        "values": _packed(np.clip((values - low) / span, 0, 1) * _LEVELS, "<u2"),
    }


def _packed(values: np.ndarray, kind: str) -> str:
    return base64.b64encode(np.rint(values).astype(kind).tobytes()).decode()
