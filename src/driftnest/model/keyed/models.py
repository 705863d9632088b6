"""The model of each key. A young key has too few rows to give any label, so it only holds them."""

import copy
import hashlib
import math
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from driftnest.kernels.arrays import Floats, Ints
from driftnest.model.estimator import StreamClusterer
from driftnest.model.keys import rows_by_key
from driftnest.model.models import Models
from driftnest.model.recovery import Undo
from driftnest.model.steps import Call, Outcome
from driftnest.model.stream import Stream
from driftnest.tracking.catalog import Note


class YoungKey(NamedTuple):
    rows: Floats
    times: Floats | None
    metadata: dict[str, Any]
    first_id: int

    def longer(self, rows: Floats, times: Floats | None, metadata: dict[str, Any]) -> "YoungKey":
        if not len(self.rows):
            return YoungKey(rows, times, metadata, self.first_id)
        times = None if times is None or self.times is None else np.concatenate([self.times, times])
        return YoungKey(np.concatenate([self.rows, rows]), times, metadata, self.first_id)


def model_for_key(template: StreamClusterer, key: str) -> StreamClusterer:
    """Return a copy of an unfitted model, with a seed made from its own and the key."""
    model: StreamClusterer = object.__new__(type(template))
    digest = hashlib.blake2b(f"{template.random_state} {key}".encode(), digest_size=7).digest()
    model.__dict__.update(vars(template), random_state=int.from_bytes(digest))
    return model


class KeyModels(Models):
    """All that a keyed model has learned. To ask for a young key's model builds it from its rows."""

    def __init__(self, template: StreamClusterer) -> None:
        super().__init__(template)
        self.blank: Stream | None = None  # It holds no rows, but knows their columns and the time.
        self.are_in_view = False  # Whether the user holds `all`, which must then have only models.
        self.all: dict[str, Any] = {}  # In order of first appearance, with None for the young.
        self.young: dict[str, YoungKey] = {}
        self.last_seen: dict[str, float] = {}
        self.next_ids: dict[str, int] = {}  # Of the keys that expired, oldest first.
        self.least_id = 0  # For any other new key, in case it was one of those that are no longer listed.
        self.advice: dict[str, str] = {}  # By kind. A text is emptied once it has been given.

    def __getitem__(self, key: str) -> StreamClusterer:
        model = self.all[key]
        if model is None:
            rows, times, metadata, first_id = self.young[key]
            model = self._new_model(key)
            stream = model.stream_
            stream.metadata = metadata
            stream.tracker.ids.next_id = first_id
            if self.notes and key in self.notes:
                stream.set_notes(self.notes[key])
            if len(rows):
                stream.set_alerts(model.factory.alert_settings)
                stream.feed(Call.of(rows, times, scored=True, immediate=True))
                stream.outcome = Outcome()
            self.all[key] = model
            del self.young[key]
        return model

    def __contains__(self, key: object) -> bool:
        return key in self.all

    def __iter__(self) -> Iterator[str]:
        return iter(self.all)

    def __len__(self) -> int:
        return len(self.all)

    def savepoint(self) -> Undo:
        """Return the function that puts back all but the keys' own streams."""
        saved = vars(self).copy()
        for name in "young", "last_seen", "next_ids", "advice", "blank":
            saved[name] = copy.copy(saved[name])
        if self.blank:
            saved["blank"].clock = copy.copy(self.blank.clock)
        models = self.all.copy()

        def undo() -> None:
            vars(self).update(saved)
            self.all.clear()  # In place, since the user may hold it.
            self.all.update(models)

        return undo

    @property
    def grown(self) -> dict[str, StreamClusterer]:
        return {key: model for key, model in self.all.items() if model is not None}

    @property
    def most_young_rows(self) -> int:
        """How many rows a key can take before one of them could get a label, a score or an alert."""
        if not self.blank:
            return 0
        engine = self.blank.engine
        n_rows = engine.early_refreshes[0]
        if not engine.is_online:
            n_rows = max(n_rows, math.ceil(self.blank.settings["min_cluster_size"]))
        return min(n_rows, self.blank.window.size) - 1

    def serving(self, key: Any) -> StreamClusterer | None:
        return self.get(key)

    def rows_by_model(self, keys: Any, n_rows: int) -> Mapping[Any, Ints]:
        return rows_by_key(keys, n_rows)

    def n_rows_of(self, key: str) -> int:
        return len(self.young[key].rows) if key in self.young else self.all[key].n_rows_seen_

    def metadata_of(self, key: Any) -> dict[str, Any]:
        if key in self.young:
            return self.young[key].metadata
        return self.all[key].metadata_ if key in self.all else {}

    def use_notes(self, notes: dict[Any, dict[int, Note]]) -> None:
        super().use_notes(notes)
        self.grow(notes.keys() & self.young.keys())

    def may_wait(self, key: str) -> bool:
        """Names are saved in a model, so a key that has some needs one."""
        return key in self.young and not self.are_in_view and key not in (self.notes or ())

    def grow(self, keys: Iterable[str]) -> None:
        for key in list(keys):
            self[key]

    def hold(self, key: str, young: YoungKey) -> None:
        self.all[key] = None
        self.young[key] = young

    def _new_model(self, key: str) -> StreamClusterer:
        assert self.blank
        model = model_for_key(self.template, key)
        blank = self.blank
        settings = blank.settings | {"random_state": model.random_state}
        model.stream_ = model.factory.empty_stream(
            settings, blank.names, blank.window.n_features, blank.clock.timed
        )
        return model
