"""A history's samples, packed small for the page's map and its charts of readings."""

import base64
from collections import Counter
from typing import Any

import numpy as np

from driftnest.kernels.arrays import Floats, Ints
from driftnest.kernels.columns import compressed
from driftnest.model.estimator import StreamClusterer
from driftnest.pipeline.outputs.examples import shortened
from driftnest.plot.projection import Projection, measured, plain_axes
from driftnest.report.close_ups import CloseUp
from driftnest.report.curves import Curve, Share
from driftnest.report.history import History, relative
from driftnest.report.readings import Readings, read_features
from driftnest.report.scales import Scales

_LEVELS = 65_535
_MOST_READINGS = 64
_QUANTILE = 0.005


def map_data(history: History, model: StreamClusterer, scales: Scales, n_values: int) -> dict[str, Any]:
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
        named = [feature for feature, name in enumerate(scales.describer.names) if name]
        ranks = _most_telling(values[:, named], labels)[: max(n_values // len(values) - 2, 2)]
        offered = sorted(named[place] for place in ranks)
    else:
        offered = list(features)
    axes += [_feature_axis(feature, values[:, feature], scales) for feature in offered]
    return {
        "axes": axes,
        "ids": ids.tolist(),
        "labels": _packed(labels, "<u2" if len(ids) <= _LEVELS else "<u4"),
        "labelBytes": 2 if len(ids) <= _LEVELS else 4,
        "weights": _packed(np.sqrt(np.concatenate([frame.weights for frame in history.frames])) * 255, "u1"),
        "links": _packed(np.concatenate([frame.links for frame in history.frames]), "<u2"),
        "sizes": [[len(frame.rows.labels), len(frame.weights), len(frame.links)] for frame in history.frames],
    }


def readings_data(history: History, scales: Scales, moved: list[str], n_values: int) -> dict[str, Any] | None:
    """Offer first the features that ``moved`` in alerts, and then those that tell the clusters apart."""
    readings = history.readings
    if not readings:
        return None
    features = read_features(scales.describer.encoding)
    values = readings.values + history.origin[features]
    n_alerts = Counter(moved)
    dots = compressed(values[0], scales.model_knees[features])
    ranks = _most_telling(dots, np.unique(readings.labels, return_inverse=True)[1])
    ranks.sort(key=lambda place: -n_alerts[_name(features[place], scales)])
    count = min(max(n_values // (5 * len(readings.labels)), 4), _MOST_READINGS)
    axes = [
        _reading(features[place], values[:, :, place], readings.stride, scales) for place in ranks[:count]
    ]
    return _slots(readings, scales) | {"axes": axes, "nColumns": len(features)}


def score_data(history: History, scales: Scales) -> dict[str, Any] | None:
    """Only each slot's highest score matters."""
    scores = history.alert_scores
    if not scores:
        return None
    return _edges(scores, scales) | _floats(scores.values[2:, :, 0].astype(float))


def close_up_data(close_up: CloseUp | None, scales: Scales) -> dict[str, Any] | None:
    if not close_up or not close_up.readings:
        return None
    readings = close_up.readings
    columns = readings.values.astype(float).transpose(2, 0, 1)
    moving_levels = iter(columns[len(close_up.curves) :])
    axes = []
    for curve, offsets in zip(close_up.curves, columns, strict=False):
        axis = _curve(curve, offsets + curve.origin, readings.stride, scales)
        if curve.has_moving_level:
            axis["expected"] = _floats(scales.own(curve.feature, next(moving_levels)[:1] + curve.origin))
        axes.append(axis)
    shares = [_share(*pair, scales) for pair in zip(close_up.shares, close_up.counts.T, strict=True)]
    return _slots(readings, scales) | {"axes": axes, "shares": shares, "raisedTime": close_up.raised_time}


def _curve(curve: Curve, values: Floats, stride: int, scales: Scales) -> dict[str, Any]:
    facts = {"kind": curve.kind, "basis": curve.basis, "level": curve.level}
    if curve.kind == "score":
        return facts | _floats(values[2:])
    if curve.kind == "gap":
        return facts | _floats(values) | {"knee": curve.level or None}
    if curve.level is not None:
        facts["level"] = float(scales.own(curve.feature, np.array(curve.level)))
    return facts | _reading(curve.feature, values, stride, scales)


def _share(share: Share, counts: Ints, scales: Scales) -> dict[str, Any]:
    name = None if share.feature is None else _name(share.feature, scales)
    return {"name": name, "cluster": share.cluster, "level": share.level, "counts": counts.tolist()}


def _edges(readings: Readings, scales: Scales) -> dict[str, Any]:
    return {
        "firstRow": readings.first_row,
        "nRows": readings.n_rows,
        "stride": readings.stride,
        "times": scales.describer.encoding.time_spelling and readings.times.tolist(),
    }


def _slots(readings: Readings, scales: Scales) -> dict[str, Any]:
    dots = readings.dot_times if scales.describer.encoding.time_spelling else readings.dot_rows
    return _edges(readings, scales) | {
        "labels": readings.labels.tolist(),
        "dots": dots.tolist() if readings.stride > 1 else None,
    }


def _reading(feature: int, values: Floats, stride: int, scales: Scales) -> dict[str, Any]:
    """Readings keep their own values, however far out they lie. A slot of one row needs no low and high."""
    own = scales.own(feature, values if stride > 1 else values[:1])
    return {"name": _name(feature, scales), "knee": scales.knee(feature)} | _floats(own)


def _floats(values: Floats) -> dict[str, Any]:
    """Offsets from the value nearest to zero keep the digits of a large counter, and of a heavy tail."""
    known = values[~np.isnan(values)]
    origin = float(known[np.abs(known).argmin()]) if len(known) else 0.0
    offsets = relative(values, origin).astype("<f4")
    return {"origin": origin, "values": base64.b64encode(offsets.tobytes()).decode()}


def _name(feature: int, scales: Scales) -> str:
    describer = scales.describer
    return shortened(describer.names[feature] or f"{describer.slots[feature][0].name}=another value")


def _most_telling(values: Floats, labels: np.ndarray) -> list[int]:
    """Rank the features by the share of their variance that lies between the clusters."""
    deviations = values - values.mean(axis=0)
    sizes = np.bincount(labels)
    between = np.array([np.sum(np.bincount(labels, column) ** 2 / sizes) for column in deviations.T])
    return np.argsort(-between / np.maximum((deviations**2).sum(axis=0), 1e-300), kind="stable").tolist()


def _feature_axis(feature: int, values: Floats, scales: Scales) -> dict[str, Any]:
    knee = scales.knee(feature)
    places = np.arcsinh(scales.own(feature, values) / knee) if knee else values
    return _axis(_name(feature, scales), places) | {"knee": knee}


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
