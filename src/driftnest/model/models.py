"""A learner's models by key, as the layers above read them, and the names that users give their clusters."""

from collections.abc import Collection, Iterator, Mapping
from typing import Any

import numpy as np

from driftnest.kernels.arrays import Ints
from driftnest.model.estimator import StreamClusterer
from driftnest.tracking.catalog import Note


class Models(Mapping[Any, StreamClusterer]):
    """One model that serves all rows. It stands under the key None, once it has learned any."""

    def __init__(self, template: StreamClusterer) -> None:
        self.template = template
        self.notes: dict[Any, dict[int, Note]] | None = None  # By key, as a names file has them.
        self.changed: frozenset[str] = frozenset()  # The keys whose models a checkpoint has yet to store.

    def __getitem__(self, key: Any) -> StreamClusterer:
        return self.grown[key]

    def __iter__(self) -> Iterator[Any]:
        return iter(self.grown)

    def __len__(self) -> int:
        return len(self.grown)

    @property
    def grown(self) -> dict[Any, StreamClusterer]:
        """The models that exist already. Unlike indexing, this builds none for a young key."""
        stream = vars(self.template).get("stream_")
        return {None: self.template} if stream and stream.clock.n_rows else {}

    @property
    def current_keys(self) -> Collection[Any]:
        """The keys that have sent rows, and have not expired."""
        return self

    def serving(self, key: Any) -> StreamClusterer | None:
        """Return the model that labels a key's rows, if there is one yet."""
        return self.get(None)

    def rows_by_model(self, keys: Any, n_rows: int) -> Mapping[Any, Ints]:
        """Return the indices of the rows that each model labels."""
        return {None: np.arange(n_rows)}

    def n_rows_of(self, key: Any) -> int:
        return self[key].n_rows_seen_

    def metadata_of(self, key: Any) -> dict[str, Any]:
        model = self.serving(key)
        return model.metadata_ if model else {}

    def use_notes(self, notes: dict[Any, dict[int, Note]]) -> None:
        """Replace the notes that were last given here. A model keeps its others."""
        old = self.notes or {}
        self.notes = notes
        self.changed = self.changed.union(old, notes)
        for key in (old.keys() | notes.keys()) & self.grown.keys():
            stream = self[key].stream_
            withdrawn = dict.fromkeys(old.get(key, ()), Note())
            stream.set_notes(stream.catalog.notes | withdrawn | notes.get(key, {}))

    def names_of(self, labels: Ints, keys: Any) -> Any:
        """Return the name of each label, or None if no notes were given."""
        if self.notes is None:
            return None
        names = np.empty(len(labels), object)
        grown = self.grown
        for key, indices in self.rows_by_model(keys, len(labels)).items():
            if key in grown:
                of_key = names[indices]
                grown[key].stream_.catalog.name_rows(labels[indices], of_key)
                names[indices] = of_key
        return names
