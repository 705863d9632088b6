"""The facts of a saved model or a checkpoint, as plain data."""

import math
from pathlib import Path
from typing import Any

from driftnest.api.algorithms import read_saved
from driftnest.errors import InputError
from driftnest.model.fleet.estimator import FleetClusterer
from driftnest.model.learner import Learner
from driftnest.model.learners import learner_for
from driftnest.pipeline.checkpoint import Checkpoint
from driftnest.pipeline.outputs.examples import typical_rows
from driftnest.pipeline.outputs.journal import JOURNAL, Journal
from driftnest.table.cells.durations import seconds_of
from driftnest.table.describer import Describer
from driftnest.table.encoding import Encoding
from driftnest.tracking.catalog import CatalogEntry


def describe(
    path: Path, since: str | None = None, cluster: int | None = None, key: str | None = None
) -> dict[str, Any]:
    saved = read_saved(path)
    model = saved.model if isinstance(saved, Checkpoint) else saved
    learner = learner_for(model)
    keys = learner.models.current_keys
    if key is not None and key not in keys:
        raise InputError(
            f"There is no key {key!r}." + "".join(f" One is {each!r}." for each in list(keys)[:1] if each)
        )
    if cluster is not None and not any(
        cluster in learner.models[model_key].stream_.catalog for model_key in learner.models.grown
    ):
        raise InputError(f"The catalog has no cluster {cluster}.")
    columns = getattr(model, "metadata_", {}).get("columns", [])
    facts = {
        "algorithm": type(learner.template).__name__,
        "parameters": learner.template.get_params(),
        "columns": {column["name"]: column["kind"] for column in columns},
        "is_keyed": learner.is_keyed,
        "models": [
            _model_facts(model_key, learner)
            for model_key in learner.models
            if key in (model_key, None) or model_key is None
        ],
    }
    if isinstance(model, FleetClusterer) and learner.has_learned:
        facts["fleet"] = {"keys": len(model.keys_), "unlike_peers": model.unlike_peers()}
    if isinstance(saved, Checkpoint):
        facts["checkpoint"] = {
            "rows_read": saved.position.n_rows,
            "rows_written": saved.totals.n_rows,
            "rows_skipped": saved.totals.n_skipped,
            "offsets": dict(saved.position.offsets),
            "events": saved.totals.events,
            "options": {
                name: repr(value) for name, value in saved.choices.items() if value not in (None, [], {})
            },
        }
        facts |= _journal_facts(saved, since, cluster, key)
    elif since:
        raise InputError(
            "--since and --false-alert need a checkpoint's folder, since a saved model keeps no history."
        )
    return facts


def _journal_facts(
    saved: Checkpoint, since: str | None, cluster: int | None, key: str | None
) -> dict[str, Any]:
    learner = learner_for(saved.model)
    journal = Journal(Encoding.from_plain(saved.columns))
    journal.begin(saved.totals, saved.observers.get(JOURNAL))
    journal.visits.forget_all_but(learner.models.current_keys)
    catalogs = {model_key: learner.models[model_key].stream_.catalog for model_key in learner.models.grown}
    names = {model_key: catalog.names() for model_key, catalog in catalogs.items()}
    joins = {model_key: catalog.joins() for model_key, catalog in catalogs.items()}
    span = math.inf if since is None else seconds_of(since) or 0
    if not span > 0:
        raise InputError(f"--since must be a time such as 12h or 7d, or a number of rows; got {since!r}.")
    if since and not (journal.is_dated or journal.encoding.time_spelling or since.strip().isdigit()):
        raise InputError("This run had no --time, so --since takes a number of rows.")

    def chosen(records: list[dict[str, Any]], only: int | None = None) -> list[dict[str, Any]]:
        found = []
        for each in records:
            model_key = each["key"] if learner.is_keyed else None
            shown = joins.get(model_key, {}).get(each["cluster"], each["cluster"])
            if key in (None, each["key"]) and only in (None, shown, each["cluster"]):
                found.append(each | {"cluster": shown, "name": names.get(model_key, {}).get(shown)})
        return found

    now = {"states": chosen(journal.states()), "open_alerts": chosen(journal.open_alerts())}
    facts: dict[str, Any] = {"now": now | {"has_alerts": learner.template.alerts}}
    if since or cluster is not None:
        history = journal.history(span)
        facts["history"] = history | {name: chosen(history[name], cluster) for name in ("episodes", "visits")}
    return facts


def _model_facts(key: str | None, learner: Learner) -> dict[str, Any]:
    model = learner.models[key]
    stream = learner.stream
    assert stream
    describer = Describer.of(learner.model.metadata_ | model.metadata_, stream.names, model.n_features_in_)
    clusters = [
        {
            "id": each.id,
            "size": each.weight,
            "age": each.age,
            "center": describer.row(each.center),
            "contrasts": describer.contrasts(each.contrasts),
        }
        for each in model.clusters_.values()
    ]
    return {
        "key": key,
        "rows": model.n_rows_seen_,
        "open_rows": model.n_open_rows_,
        "micro_clusters": len(model.micro_clusters_),
        "clusters": clusters,
        "notes": {
            cluster: note._asdict() for cluster, note in learner.models[key].stream_.catalog.notes.items()
        },
        "catalog": [_entry_facts(entry, describer, model.metadata_) for entry in model.catalog_.values()],
    }


def _entry_facts(entry: CatalogEntry, describer: Describer, metadata: dict[str, Any]) -> dict[str, Any]:
    facts = describer.entry(entry)
    facts["examples"] = typical_rows(metadata, entry.id) or facts["examples"]
    return facts
