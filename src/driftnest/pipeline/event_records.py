"""Events as plain records, with features under the input's own names."""

from typing import Any

import numpy as np

from driftnest.io.times import show_time
from driftnest.model.events import Cluster, Event
from driftnest.pipeline.features import Encoding


def event_record(event: Event, encoding: Encoding) -> dict[str, Any]:
    record: dict[str, Any] = {
        "kind": event.kind,
        "cluster": event.cluster,
        "related": list(event.related),
        "row": event.row,
        "time": show_time(event.time, encoding.time.spelling if encoding.time else None),
    }
    if profile := event.profile:
        record |= {
            "size": profile.weight,
            "center": in_columns(profile.center, encoding),
            "exemplars": [in_columns(row, encoding) for row in profile.exemplars],
            "exemplar_rows": list(profile.exemplar_rows),
            "contrasts": contrast_records(profile, encoding),
        }
    return record


def contrast_records(cluster: Cluster, encoding: Encoding) -> list[dict[str, Any]]:
    shown = dict(zip(encoding.feature_names(), encoding.display_names(), strict=True))
    shown |= dict(enumerate(encoding.display_names()))  # type: ignore[arg-type]
    return [
        {**contrast._asdict(), "feature": name}
        for contrast in cluster.contrasts
        if (name := shown[contrast.feature])  # type: ignore[index]
    ]


def in_columns(features: np.ndarray, encoding: Encoding) -> dict[str, Any]:
    """Map a row of features back to columns. A category column gives its commonest named value."""
    record: dict[str, Any] = {}
    start = 0
    for column in encoding.features:
        values = features[start : start + column.width]
        start += column.width
        if column.kind == "category":
            shares = values[: len(column.categories)]
            is_named = len(shares) and shares.max() >= 1 - shares.sum()
            record[column.name] = column.categories[int(shares.argmax())] if is_named else None
        else:
            record[column.name] = values.tolist() if column.kind == "vector" else float(values[0])
    return record
