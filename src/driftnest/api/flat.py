"""The catalog, events and alerts as pandas data frames, with one plain value in each cell."""

from collections.abc import Iterable
from typing import Any

from driftnest.api.describe import describer_of, entry_facts
from driftnest.errors import InputError
from driftnest.io.cells.times import show_time
from driftnest.model.learner import Model, learner_for

_HEADS = {
    "catalog": "key cluster name state merged_into muted n_rows n_visits "
    "first_row last_row first_time last_time description keywords",
    "events": "key kind cluster name related row time keywords",
    "alerts": "key kind cause cluster name time raised_time severity summary "
    "row raised_row duration n_rows id ends keywords",
}


def of_model(model: Model, what: str) -> Any:
    learner, records = learner_for(model), list[dict[str, Any]]()
    if what == "catalog":
        for key, own in learner.grown_models().items():
            describer = describer_of(learner, key)
            for entry in own.catalog_.values():
                records.append(
                    entry_facts(entry, describer, own.metadata_) | {"key": key, "cluster": entry.id}
                )
    elif what == "events":
        records = [describer_of(learner, event.key).event(event) for event in model.events_]
    elif what == "alerts":
        for alert in model.alerts_:
            spelling = describer_of(learner, alert.key).encoding.time_spelling
            records.append(
                vars(alert)
                | {name: show_time(vars(alert)[name], spelling) for name in ("time", "raised_time")}
            )
    return of_records(records, model, what)


def of_records(records: Iterable[dict[str, Any]], model: Model, what: str) -> Any:
    """A center gives a column for each feature. Names and keywords are today's."""
    if what not in _HEADS:
        raise InputError(f"There is no frame of {what!r}. Choose from {', '.join(_HEADS)}.")
    learner, pandas, rows, catalogs = learner_for(model), imported_pandas(), [], dict[Any, Any]()
    heads = _HEADS[what].split()[not (learner.is_keyed or (learner.has_keys and what == "alerts")) :]
    is_text = "encoder" in learner.settings
    for record in records:
        if (key := record.get("key") if learner.is_keyed else None) not in catalogs:
            catalogs[key] = own.catalog_ if (own := learner.grown_models().get(key)) else {}
        if entry := catalogs[key].get(record["cluster"]):
            record = record | {"name": entry.name, "keywords": entry.profile.keywords}
        row = {name: record.get(name) for name in heads}
        row |= {
            name: ", ".join(map(str, cell)) for name, cell in row.items() if isinstance(cell, list | tuple)
        }
        center = {} if is_text else record.get("center", {})
        rows.append(
            row | {f"center.{name}": cell for name, cell in center.items() if not isinstance(cell, list)}
        )
    frame = pandas.DataFrame(rows, columns=None if rows else heads)
    for name in (name for name in heads if name.endswith("time") and rows and isinstance(rows[0][name], str)):
        frame[name] = pandas.to_datetime(frame[name], format="ISO8601")
    return frame if is_text else frame.drop(columns="keywords")


def imported_pandas() -> Any:
    try:
        import pandas
    except ImportError:
        raise InputError("A data frame needs pandas: pip install pandas.") from None
    return pandas
