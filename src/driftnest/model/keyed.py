"""An independent model for each key."""

import copy
import hashlib
import math
import os
import warnings
from collections.abc import Callable, Iterator
from dataclasses import replace
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import IO, Any, Self

import numpy as np
import pyarrow as pa
from sklearn.base import clone

from driftnest.atomic import atomic_write
from driftnest.errors import DriftnestWarning, InputError, RowError
from driftnest.kernels.arrays import Floats, Ints
from driftnest.model.ahead import results_in_order
from driftnest.model.clock import Clock
from driftnest.model.estimator import StreamClusterer
from driftnest.model.notebook import ROWS_SHOWN, html_table
from driftnest.model.parameters import DURATION, checked_parameters, one_of, positive, thread_count
from driftnest.model.stream import Outcome, Stream
from driftnest.model.validation import Names, as_rows, as_times
from driftnest.storage.container import write_model
from driftnest.tracking.events import Event

MAX_KEYS = 1_000_000
_IDLE_LIMITS = positive() | DURATION | one_of(None)
_NO_LABELS = np.empty(0, np.int64)
# Takes a key's metadata, its rows, and their places in the call. It may change the first two.
Prepare = Callable[[dict[str, Any], Floats, Ints], None]


def model_for_key(template: StreamClusterer, key: str) -> StreamClusterer:
    """Return a copy of an unfitted model, with a seed made from its own and the key."""
    model = copy.copy(template)
    digest = hashlib.blake2b(f"{template.random_state} {key}".encode(), digest_size=7).digest()
    model.random_state = int.from_bytes(digest)
    return model


class KeyedClusterer:
    """Keep a copy of a model for each key. A key's results depend only on its own rows and the seed.

    Parameters
    ----------
    model : The estimator to copy. Only its parameters are used.
    max_idle : A key expires when it has had no row for longer than this: in rows of all keys together, or
        in the unit of the timestamps. Its clusters die, and if it comes back, it starts afresh.
    n_jobs : The threads that share the keys, or -1 for all cores.

    Attributes
    ----------
    models_ : The model of each key. Keys are kept as text.
    labels_, outlier_scores_ : For each row of the last call, from the earlier rows of its key.
    events_ : The events of the last call. Each has a `key`, and its `row` counts that key's rows.
    metadata_ : Plain data that is saved with the models.

    Examples
    --------
    >>> from driftnest import ACSC, KeyedClusterer
    >>> keyed = KeyedClusterer(ACSC(1.0)).partial_fit([[0], [9]] * 10, ["north", "south"] * 10)
    >>> keyed.predict([[0], [0]], ["north", "south"]).tolist()
    [0, -1]
    """

    def __init__(self, model: StreamClusterer, *, max_idle: Any = None, n_jobs: int | None = None) -> None:
        if not _IDLE_LIMITS.accepts(max_idle):
            raise InputError(f"max_idle must be {_IDLE_LIMITS.description}; got {max_idle!r}.")
        self.model: StreamClusterer = clone(model).set_params(**checked_parameters(model))
        self.max_idle, self.n_jobs = _IDLE_LIMITS.plain(max_idle), n_jobs
        self.models_: dict[str, StreamClusterer] = {}
        self.metadata_: dict[str, Any] = {}
        self.labels_, self.outlier_scores_ = _NO_LABELS, np.empty(0)
        self.events_: list[Event] = []
        self._last_seen: dict[str, float] = {}
        self._blank: Stream | None = None  # It holds no rows, but knows their columns and the time.
        self._advice_given: set[str] = set()

    def partial_fit(self, X: Any, keys: Any, *, timestamps: Any = None) -> Self:
        """Learn the next rows, each under its key."""
        return self._learn(X, keys, timestamps, None)

    def predict(self, X: Any, keys: Any) -> Ints:
        """Return each row's cluster in its key's model, or -1. An unknown key has no clusters."""
        return self._look_up(X, keys, None)[0]

    def outlier_score(self, X: Any, keys: Any) -> Floats:
        return self._look_up(X, keys, None)[1]

    def flush(self) -> Self:
        """Close every key's open window. `events_` holds what that confirmed."""
        self.labels_, self.outlier_scores_ = _NO_LABELS, np.empty(0)
        return self._finish([(key, model._stream.flush()) for key, model in self.models_.items()])

    def save(self, file: str | os.PathLike[str] | IO[bytes]) -> None:
        """Write all the models to one file, which `driftnest.load` opens."""
        if isinstance(file, str | os.PathLike):
            with atomic_write(Path(file)) as opened:
                return self.save(opened)
        names = "model", "max_idle", "models_", "metadata_", "_last_seen", "_blank"
        return write_model(file, "keyed", {name.strip("_"): getattr(self, name) for name in names})

    def _repr_html_(self) -> str:
        busiest = sorted(self.models_.items(), key=lambda item: -item[1].n_rows_seen_)[:ROWS_SHOWN]
        rows = ((key, f"{model.n_rows_seen_:,}", len(model.clusters_)) for key, model in busiest)
        caption = f"{self.model!r} for each key. Keys: {len(self.models_):,}."
        return html_table(caption, ("key", "rows", "clusters"), rows, len(self.models_))

    @classmethod
    def _restore(cls, content: dict[str, Any]) -> Self:
        keyed = cls(content["model"], max_idle=content["max_idle"])
        keyed.models_, keyed.metadata_ = content["models"], content["metadata"]
        keyed._last_seen, keyed._blank = content["last_seen"], content["blank"]
        return keyed

    def _begin(self, names: tuple[str, ...], timed: bool) -> None:
        self._check(np.empty((0, len(names))), timed)
        self._blank = self.model._start(np.empty((0, len(names))), names, timed)

    def _check(self, X: Any, timed: bool) -> tuple[Floats, Stream]:
        if self._blank:
            return self.model._check_rows(self._blank, X), self._blank
        rows, names = as_rows(X)
        if isinstance(self.max_idle, timedelta) and not timed:
            raise InputError("A duration as the idle limit needs rows with timestamps.")
        return rows, self.model._start(rows, names, timed)

    def _learn(self, X: Any, keys: Any, timestamps: Any, prepare: Prepare | None) -> Self:
        rows, blank = self._check(X, timestamps is not None)
        times = None if timestamps is None else as_times(timestamps, len(rows))
        groups, n_threads = dict(_places_by_key(keys, len(rows))), thread_count(self.n_jobs)
        if len(self.models_) + sum(key not in self.models_ for key in groups) > MAX_KEYS:
            raise InputError(f"There are over {MAX_KEYS:,} keys, which is the limit. Let idle ones expire.")
        if len(rows):
            blank.clock.check(times is not None)
            self._blank = blank
        clock: Clock = blank.clock
        moments = clock.tick(times, len(rows)) if len(rows) else np.empty(0)
        labels, scores = self.labels_, self.outlier_scores_ = (
            np.empty(len(rows), np.int64),
            np.empty(len(rows)),
        )
        limit = self.max_idle.total_seconds() if isinstance(self.max_idle, timedelta) else self.max_idle

        def learn_key(key: str, places: Ints) -> list[tuple[str, Outcome]]:
            outcomes = []
            for part in self._spells(places, moments, limit):
                if moments[part[0]] - self._last_seen.get(key, math.inf) > (limit or math.inf):
                    outcomes.append((key, self._expire(key, limit)))
                stream, own, own_scores = (
                    self._stream_of(key, rows, blank.names),
                    rows[part],
                    np.empty(len(part)),
                )
                if prepare:
                    prepare(stream.metadata, own, part)
                outcome = stream.feed(own, None if times is None else times[part], None, own_scores, True)
                labels[part], scores[part], self._last_seen[key] = (
                    outcome.labels,
                    own_scores,
                    moments[part[-1]],
                )
                stream.engine.drop_caches()
                if outcome.events or outcome.advice:
                    outcomes.append((key, outcome))
            return outcomes

        jobs = (partial(learn_key, *group) for group in groups.items())
        order = [*self.models_, *groups]
        outcomes = [outcome for result in results_in_order(jobs, n_threads) for outcome in result]
        if n_threads > 1:  # Threads add keys in any order.
            self.models_ = {key: self.models_[key] for key in order}
        if limit:
            idle = sorted(key for key, seen in self._last_seen.items() if clock.now - seen > limit)
            outcomes += [(key, self._expire(key, limit)) for key in idle]
            for key in idle:
                del self.models_[key]
        return self._finish(outcomes)

    def _spells(self, places: Ints, moments: Floats, limit: float | None) -> list[Ints]:
        """Cut a key's rows wherever it was idle for too long."""
        return np.split(places, np.flatnonzero(np.diff(moments[places]) > limit) + 1) if limit else [places]

    def _stream_of(self, key: str, rows: Floats, names: Names) -> Stream:
        if key not in self._last_seen:
            model = self.models_[key] = model_for_key(self.model, key)
            timed = self._blank is not None and self._blank.clock.timed
            model._finish(model._start(rows[:1], names, timed), Outcome(_NO_LABELS))
        return self.models_[key]._stream

    def _expire(self, key: str, limit: float) -> Outcome:
        stream, seen = self.models_[key]._stream, self._last_seen.pop(key)
        time = seen + limit if stream.clock.timed else stream.clock.n_rows
        deaths = stream.tracker.expire(list(stream.tracker.tracks), stream.clock.n_rows, float(time))
        return Outcome(_NO_LABELS, deaths)

    def _finish(self, outcomes: list[tuple[str, Outcome]]) -> Self:
        self.events_ = [replace(event, key=key) for key, outcome in outcomes for event in outcome.events]
        for key, outcome in outcomes:
            for advice in outcome.advice:
                if (kind := advice.partition(":")[0]) not in self._advice_given:
                    self._advice_given.add(kind)
                    warnings.warn(f"Key {key!r}: {advice}", DriftnestWarning, stacklevel=4)
        return self

    def _look_up(self, X: Any, keys: Any, prepare: Prepare | None) -> tuple[Ints, Floats]:
        rows, _ = self._check(X, timed=True)
        labels, scores = np.full(len(rows), -1), np.ones(len(rows))
        for key, places in _places_by_key(keys, len(rows)):
            if model := self.models_.get(key):
                own = rows[places]
                if prepare:
                    prepare(model.metadata_, own, places)
                labels[places], scores[places] = model._look_up(own)
        return labels, scores


def _places_by_key(keys: Any, n_rows: int) -> Iterator[tuple[str, Ints]]:
    """Yield each key and the places of its rows, in order of first appearance."""
    try:
        text = (
            keys
            if isinstance(keys, pa.ChunkedArray)
            else pa.chunked_array([pa.array(keys, from_pandas=True)])
        ).cast(pa.string())
    except (pa.ArrowException, TypeError) as error:
        raise InputError(f"keys must be all text or all numbers ({error}).") from None
    if len(text) != n_rows or isinstance(keys, str):
        raise InputError(f"keys must hold one value for each of the {n_rows} rows.")
    if text.null_count:
        raise RowError("its key is missing.", text.to_pylist().index(None))
    encoded = text.combine_chunks().dictionary_encode()
    numbers = encoded.indices.to_numpy()
    order = numbers.astype(np.min_scalar_type(len(encoded.dictionary))).argsort(kind="stable")
    return zip(encoded.dictionary.to_pylist(), np.split(order, np.bincount(numbers).cumsum()), strict=False)


def template_of(model: StreamClusterer | KeyedClusterer) -> StreamClusterer:
    """Return the estimator that holds the parameters."""
    return model.model if isinstance(model, KeyedClusterer) else model
