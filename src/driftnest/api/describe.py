"""The facts of a saved model or a checkpoint, as plain data."""

from pathlib import Path
from typing import Any

from driftnest.api.algorithms import read_saved
from driftnest.io.cells.times import show_time
from driftnest.model.estimator import StreamClusterer
from driftnest.model.fleet.estimator import FleetClusterer
from driftnest.model.learner import learner_for
from driftnest.pipeline.checkpoint import Checkpoint
from driftnest.pipeline.features.columns import Column
from driftnest.pipeline.features.encoding import Encoding
from driftnest.pipeline.outputs.event_records import Describer
from driftnest.pipeline.outputs.examples import typical_rows
from driftnest.tracking.catalog import CatalogEntry


def describe(path: Path) -> dict[str, Any]:
    saved = read_saved(path)
    model = saved.model if isinstance(saved, Checkpoint) else saved
    learner = learner_for(model)
    columns = getattr(model, "metadata_", {}).get("columns", [])
    facts = {
        "algorithm": type(learner.template).__name__,
        "parameters": learner.template.get_params(),
        "columns": {column["name"]: column["kind"] for column in columns},
        "is_keyed": learner.is_keyed,
        "models": [_model_facts(key, each, columns) for key, each in learner.models().items()],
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
    return facts


def _model_facts(key: str | None, model: StreamClusterer, columns: list[dict[str, Any]]) -> dict[str, Any]:
    names = getattr(
        model, "feature_names_in_", [f"feature {number}" for number in range(model.n_features_in_)]
    )
    encoding = (
        Encoding.from_plain(columns) if columns else Encoding([Column(name, "number") for name in names])
    )
    describer = Describer(encoding, model.metadata_)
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
        "micro_clusters": len(model.micro_clusters_),
        "clusters": clusters,
        "catalog": [_entry_facts(entry, describer, model.metadata_) for entry in model.catalog_.values()],
    }


def _entry_facts(entry: CatalogEntry, describer: Describer, metadata: dict[str, Any]) -> dict[str, Any]:
    facts, profile = vars(entry).copy(), entry.profile
    del facts["profile"]
    return facts | {
        **{
            name: show_time(facts[name], describer.encoding.time_spelling)
            for name in ("first_time", "last_time")
        },
        "center": describer.row(profile.center),
        "contrasts": describer.contrasts(profile.contrasts),
        "description": describer.traits(profile),
        "keywords": list(profile.keywords),
        "template": profile.template,
        "examples": typical_rows(metadata, entry.id)
        or [{"text": row} if isinstance(row, str) else describer.row(row) for row in profile.examples],
    }
