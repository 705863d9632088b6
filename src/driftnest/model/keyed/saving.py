"""The models of all keys as one saved document, and back."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from driftnest.model.clock import Clock
from driftnest.model.clustering import METADATA
from driftnest.model.keyed.models import KeyModels, YoungKey
from driftnest.monitor.alert import Alert
from driftnest.storage.declare import schema_of
from driftnest.storage.kinds import Array, Free, Many, Map, Maybe, Model, Record, Row, integer, real, require
from driftnest.storage.values import COUNT, ID, LABEL, TEXT, TIME
from driftnest.tracking.events import Event

YOUNG_KEYS = Record(
    keys=Many(Row(TEXT, METADATA)),
    places=Array(COUNT, "keys"),  # Among all keys.
    sizes=Array(integer(1), "keys"),
    first_ids=Array(ID, "keys"),
    last_seen=Array(TIME, "keys"),
    rows=Array(real(-1e100, 1e100), "rows", "width"),
    times=Maybe(Array(TIME, "rows")),
)
KEYED = Record(
    template=Model(),
    max_idle=Free(),
    layout=Maybe(
        Record(names=Maybe(Many(TEXT, tuple)), n_features=integer(1, 20_000), clock=schema_of(Clock))
    ),
    keys=Many(Row(TEXT, Model(), TIME)),  # With the time of each one's last row.
    young=Maybe(YOUNG_KEYS),  # They have rows, but no model yet.
    next_ids=Map(TEXT, ID),  # Of keys that expired.
    least_id=ID,
    metadata=METADATA,
    last_call=Maybe(
        Record(
            labels=Array(LABEL, "n"),
            scores=Array(real(0, 1), "n"),
            events=Many(schema_of(Event)),
            alerts=Many(schema_of(Alert)),
        )
    ),
)


@KEYED.rule
def _each_key_has_one_place(keyed: Any, settings: Any) -> None:
    keys = [key for key, *_ in keyed.keys]
    young = keyed.young
    if young:
        keys = keys + [key for key, _ in young.keys]
        places = young.places.tolist()
        require(
            len(young.keys) == len(places) > 0 and young.sizes.sum() == len(young.rows), "a key lacks rows"
        )
        require(places == sorted(set(places)) and places[-1] < len(keys), "a key has no place")
        require(all(type(metadata) is dict for _, metadata in young.keys), "the metadata is no mapping")
    require(len(set(keys)) == len(keys) and (keyed.layout or not keys), "a key is astray")


def stored_models(models: KeyModels, packed: Mapping[str, Any] | None) -> dict[str, Any]:
    """``packed`` has what a checkpoint stores in place of each grown model."""
    blank = models.blank
    layout = None
    young = None
    if blank:
        layout = {"names": blank.names, "n_features": blank.window.n_features, "clock": blank.clock}
    if blank and models.young:
        young = _stored_young(models, blank.clock.timed)
    return {
        "template": models.template,
        "layout": layout,
        "keys": [(key, model, models.last_seen[key]) for key, model in (packed or models.grown).items()],
        "young": young,
        "next_ids": models.next_ids,
        "least_id": models.least_id,
    }


def restore_models(models: KeyModels, stored: dict[str, Any]) -> None:
    models.next_ids = stored["next_ids"]
    models.least_id = stored["least_id"]
    layout = stored["layout"]
    if not layout:
        return
    shape = layout["n_features"], layout["clock"].timed
    no_rows = np.empty((0, layout["n_features"]))
    models.blank = models.template.factory.start(no_rows, layout["names"], layout["clock"].timed)
    models.blank.clock = layout["clock"]
    grown = {}
    for key, model, last_seen in stored["keys"]:
        require((model.n_features_in_, model.stream_.clock.timed) == shape, "a key's model takes other rows")
        grown[key] = model
        models.last_seen[key] = last_seen
    young = stored["young"]
    young_at = {}
    if young:
        require((young["rows"].shape[1], young["times"] is not None) == shape, "a key holds other rows")
        require(young["sizes"].max() <= models.most_young_rows, "a key holds too many rows")
        young_at = _restore_young(models, young)
    grown_keys = iter(grown)
    for rank in range(len(grown) + len(young_at)):
        key = young_at[rank] if rank in young_at else next(grown_keys)
        models.all[key] = grown.get(key)


def _stored_young(models: KeyModels, is_timed: bool) -> dict[str, Any]:
    """Return all young keys as one table."""
    ranks = {key: rank for rank, key in enumerate(models.all) if key in models.young}
    young = [models.young[key] for key in ranks]
    return {
        "keys": [(key, models.young[key].metadata) for key in ranks],
        "places": np.array(list(ranks.values())),
        "sizes": np.array([len(each.rows) for each in young]),
        "first_ids": np.array([each.first_id for each in young]),
        "last_seen": np.array([models.last_seen[key] for key in ranks]),
        "rows": np.concatenate([each.rows for each in young]),
        "times": np.concatenate([each.times for each in young]) if is_timed else None,
    }


def _restore_young(models: KeyModels, young: dict[str, Any]) -> dict[int, str]:
    """Return the young keys by their rank among all keys."""
    columns = [young[name].tolist() for name in ("places", "sizes", "first_ids", "last_seen")]
    young_at = {}
    start = 0
    for (key, metadata), rank, size, first_id, last_seen in zip(young["keys"], *columns, strict=True):
        held = slice(start, start + size)
        times = None if young["times"] is None else young["times"][held]
        models.young[key] = YoungKey(young["rows"][held], times, metadata, first_id)
        models.last_seen[key] = last_seen
        young_at[rank] = key
        start += size
    return young_at
