"""The columns that a keyed job adds. Events and alerts leave the executors as JSON."""

from typing import Any

from pyspark.sql import types

from driftnest.monitor.alert import Alert
from driftnest.tracking.events import Event

_CONTRASTS = "array<struct<feature string, value double, elsewhere double, strength double>>"
_ALERT = {
    **{"id": "string", "kind": "string", "cluster": "long", "name": "string", "row": "long"},
    **{"time": "double", "severity": "double", "summary": "string", "contrasts": _CONTRASTS},
    **{"ends": "string", "duration": "double", "n_rows": "long"},
}
LISTS = {
    "events": "array<struct<kind string, cluster long, related array<long>, row long, time double, "
    f"size double, center array<double>, contrasts {_CONTRASTS}>>",
    "alerts": f"array<struct<{', '.join(f'{name} {kind}' for name, kind in _ALERT.items())}>>",
}


def result_types(has_alerts: bool, has_names: bool) -> dict[str, types.DataType]:
    optional = ["alerts"] * has_alerts + ["cluster_name"] * has_names
    return {
        "cluster": types.LongType(),
        "outlier_score": types.DoubleType(),
        "is_late": types.BooleanType(),
        **dict.fromkeys(["events", *optional], types.StringType()),
    }


def event_record(event: Event) -> dict[str, Any]:
    record = {name: getattr(event, name) for name in ("kind", "cluster", "related", "row", "time")}
    profile = event.profile
    if profile:
        contrasts = [contrast._asdict() for contrast in profile.contrasts]
        record |= {"size": profile.weight, "center": profile.center.tolist(), "contrasts": contrasts}
    return record


def alert_record(alert: Alert) -> dict[str, Any]:
    contrasts = [contrast._asdict() for contrast in alert.contrasts]
    return {name: getattr(alert, name) for name in _ALERT} | {"contrasts": contrasts}
