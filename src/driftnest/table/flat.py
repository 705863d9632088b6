"""The catalog, events and alerts as pandas data frames, with one plain value in each cell."""

import functools
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from driftnest.errors import InputError
from driftnest.monitor.alert import Alert
from driftnest.table.describer import Describer
from driftnest.tracking.catalog import CatalogEntry
from driftnest.tracking.events import Event

Record = dict[str, Any]
_HEADS = {
    "catalog": "key cluster name state merged_into muted n_rows n_visits "
    "first_row last_row first_time last_time description keywords",
    "events": "key kind cluster name related row time keywords",
    "alerts": "key keys kind cause cluster name time raised_time severity summary "
    "row raised_row duration n_rows id ends keywords",
}


def records_of(
    what: str,
    models: Mapping[Any, Any],
    events: list[Event],
    alerts: list[Alert],
    describer_of: Callable[[Any], Describer],
) -> list[Record]:
    """``models`` holds the model of each key, or one under None. ``describer_of`` takes a key."""
    describer_of = functools.cache(describer_of)
    if what == "events":
        return [describer_of(event.key).event(event) for event in events]
    records = []
    if what == "alerts":
        for alert in alerts:
            describer = describer_of(alert.key)
            times = {"time": describer.time(alert.time), "raised_time": describer.time(alert.raised_time)}
            records.append(vars(alert) | times)
    elif what == "catalog":
        for key, model in models.items():
            for entry in model.catalog_.values():
                records.append(describer_of(key).entry(entry) | {"key": key, "cluster": entry.id})
    return records


def frame_of(
    what: str, records: Iterable[Record], models: Mapping[Any, Any], *, shows_key: bool, is_text: bool
) -> Any:
    """A center gives a column for each feature. Names and keywords are those that the models have now."""
    if what not in _HEADS:
        raise InputError(f"There is no frame of {what!r}. Choose from {', '.join(_HEADS)}.")
    pandas = imported_pandas()
    heads = _HEADS[what].split()
    if not shows_key:
        heads.remove("key")
    is_fleet = shows_key and None in models
    if "keys" in heads and not is_fleet:
        heads.remove("keys")
    if not is_text:
        heads.remove("keywords")
    catalogs: dict[Any, dict[int, CatalogEntry]] = {}
    rows = []
    for record in records:
        key = None if None in models else record.get("key")
        if key not in catalogs:
            catalogs[key] = models[key].catalog_ if key in models else {}
        entry = catalogs[key].get(record["cluster"])
        if entry:
            record = record | {"name": entry.name, "keywords": entry.profile.keywords}
        row = {name: _flat(record.get(name)) for name in heads}
        if not is_text:
            center = record.get("center", {})
            row |= {f"center.{name}": cell for name, cell in center.items() if not isinstance(cell, list)}
        rows.append(row)
    frame = pandas.DataFrame(rows, columns=None if rows else heads)
    for name in heads:
        if name.endswith("time") and rows and isinstance(rows[0][name], str):
            frame[name] = pandas.to_datetime(frame[name], format="ISO8601")
    return frame


def _flat(cell: Any) -> Any:
    return ", ".join(map(str, cell)) if isinstance(cell, list | tuple) else cell


def imported_pandas() -> Any:
    try:
        import pandas
    except ImportError:
        raise InputError("A data frame needs pandas: pip install pandas.") from None
    return pandas
