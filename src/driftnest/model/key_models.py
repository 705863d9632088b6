"""The model of each key. A young key has too few rows to give any label, so it only holds them."""

import copy
import hashlib
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple, Self

import numpy as np

from driftnest.kernels.arrays import Floats
from driftnest.model.estimator import StreamClusterer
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


class KeyModels(Mapping[str, StreamClusterer]):
    """To ask for a young key's model builds it from the rows, which changes no result."""

    def __init__(self, template: StreamClusterer) -> None:
        self.template = template
        self.blank: Stream | None = None  # It holds no rows, but knows their columns and the time.
        self.are_in_view = False  # Whether the user holds `all`, which must then have only models.
        self.all: dict[str, Any] = {}  # In order of first appearance, with None for the young.
        self.young: dict[str, YoungKey] = {}
        self.notes: dict[str, dict[int, Note]] = {}  # For keys that are still to come.

    def __getitem__(self, key: str) -> StreamClusterer:
        model = self.all[key]
        if model is None:
            rows, times, metadata, first_id = self.young[key]
            model = self._new_model(key)
            stream = model._stream
            stream.metadata = metadata
            stream.tracker.ids.next_id = first_id
            if key in self.notes:
                stream.set_notes(self.notes[key])
            if len(rows):
                stream.set_alerts(model._alert_settings())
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

    def __copy__(self) -> Self:
        twin = type(self)(self.template)
        twin.blank = copy.copy(self.blank)
        twin.are_in_view = self.are_in_view
        twin.all = copy.copy(self.all)
        twin.young = copy.copy(self.young)
        twin.notes = self.notes
        return twin

    @property
    def grown(self) -> dict[str, StreamClusterer]:
        return {key: model for key, model in self.all.items() if model is not None}

    def n_rows_of(self, key: str) -> int:
        return len(self.young[key].rows) if key in self.young else self.all[key].n_rows_seen_

    def metadata_of(self, key: str) -> dict[str, Any]:
        return self.young[key].metadata if key in self.young else self.all[key].metadata_

    def may_wait(self, key: str) -> bool:
        """Names are saved in a model, so a key that has some needs one."""
        return key in self.young and not self.are_in_view and key not in self.notes

    def grow(self, keys: Iterable[str]) -> None:
        for key in list(keys):
            self[key]

    def hold(self, key: str, young: YoungKey) -> None:
        self.all[key] = None
        self.young[key] = young

    def stored_young(self, is_timed: bool) -> dict[str, Any]:
        """Return all young keys as one table."""
        own = [(place, key, self.young[key]) for place, key in enumerate(self.all) if key in self.young]
        return {
            "keys": [(key, young.metadata) for _, key, young in own],
            "places": np.array([place for place, *_ in own]),
            "sizes": np.array([len(young.rows) for *_, young in own]),
            "first_ids": np.array([young.first_id for *_, young in own]),
            "rows": np.concatenate([young.rows for *_, young in own]),
            "times": np.concatenate([young.times for *_, young in own]) if is_timed else None,
        }

    def restore(self, grown: dict[str, StreamClusterer], young: dict[str, Any] | None) -> None:
        places: dict[int, str] = {}
        if young:
            facts = (young[name].tolist() for name in ("places", "sizes", "first_ids"))
            stops = young["sizes"].cumsum().tolist()
            for (key, metadata), stop, place, size, first_id in zip(
                young["keys"], stops, *facts, strict=True
            ):
                times = None if young["times"] is None else young["times"][stop - size : stop]
                places[place] = key
                self.young[key] = YoungKey(young["rows"][stop - size : stop], times, metadata, first_id)
        others = iter(grown)
        order = [
            places[place] if place in places else next(others) for place in range(len(grown) + len(places))
        ]
        self.all = {key: grown.get(key) for key in order}

    def _new_model(self, key: str) -> StreamClusterer:
        assert self.blank
        model = model_for_key(self.template, key)
        blank = self.blank
        settings = blank.settings | {"random_state": model.random_state}
        model._stream = model._new_stream(settings, blank.names, blank.window.n_features, blank.clock.timed)
        return model
