"""An independent model for each key."""

import copy
import heapq
import math
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing
from datetime import timedelta
from functools import partial
from typing import IO, Any, Self

import numpy as np
from sklearn.base import clone

from driftnest.errors import InputError, warn
from driftnest.kernels.arrays import Floats, Ints
from driftnest.model.estimator import StreamClusterer
from driftnest.model.frames import Framed, frames, is_frame
from driftnest.model.key_models import KeyModels, YoungKey
from driftnest.model.keys import MAX_KEYS, checked_idle_limit, places_by_key
from driftnest.model.notebook import ROWS_SHOWN, html_table
from driftnest.model.parameters import checked_parameters, thread_count
from driftnest.model.recovery import savepoint
from driftnest.model.stream import Call, Outcome, Stream
from driftnest.model.threads import results_in_order
from driftnest.model.validation import Names, as_times
from driftnest.monitor.alert import Alert
from driftnest.monitor.wording import with_key
from driftnest.storage import files
from driftnest.storage.container import Document
from driftnest.storage.kinds import Scope, require
from driftnest.storage.schema.models import KEYED
from driftnest.tracking.catalog import CatalogEntry
from driftnest.tracking.events import Event, altered, with_profiles

_EXPIRED_KEYS_KEPT, _ROWS_IN_A_JOB = 100_000, 500
_NO_LABELS = np.empty(0, np.int64)
_CHANGED = "_models", "_last_seen", "_next_ids", "_advice"  # In place, by a call.
# Takes a key's metadata, its rows, and their places in the call. It may change the first two.
Prepare = Callable[[dict[str, Any], Floats, Ints | slice], None]


def expiry(stream: Stream, key: str | None, time: float) -> tuple[list[Event], int]:
    """Return the deaths of an idle key's clusters, and the first id that it has not used."""
    row = stream.clock.n_rows
    time = float(time if stream.clock.timed else row)
    deaths = [Event("death", cluster, (), row, time, key=key) for cluster in stream.tracker.confirmed]
    return deaths, stream.unused_id


class KeyedClusterer(Framed):
    """Keep a copy of a model for each key. A key's results depend only on its own rows and the seed.

    Parameters
    ----------
    model : The estimator to copy. Only its parameters are used.
    max_idle : A key expires when it has had no row for longer than this: in rows of all keys together, or
        in the unit of the timestamps. Its clusters die, and if it comes back, it starts afresh, with new ids.
    n_jobs : The threads that share the keys, or -1 for all cores.

    Attributes
    ----------
    labels_, outlier_scores_ : For each row of the last call, from the earlier rows of its key.
    events_ : The events of the last call. Each has a `key`, and its `row` counts that key's rows.
    alerts_ : The same for alerts, if the model has `alerts=True`.
    metadata_ : Plain data that is saved with the models.

    Examples
    --------
    >>> from driftnest import ACSC, KeyedClusterer
    >>> keyed = KeyedClusterer(ACSC(1.0)).partial_fit([[0], [9]] * 10, ["north", "south"] * 10)
    >>> keyed.predict([[0], [0]], ["north", "south"]).tolist()
    [0, -1]
    """

    def __init__(self, model: StreamClusterer, *, max_idle: Any = None, n_jobs: int | None = None) -> None:
        self.model: StreamClusterer = clone(model).set_params(**checked_parameters(model))
        self.max_idle, self.n_jobs = checked_idle_limit(max_idle), n_jobs
        self._models = KeyModels(self.model)
        self.metadata_: dict[str, Any] = {}
        self.labels_, self.outlier_scores_ = _NO_LABELS, np.empty(0)
        self.events_: list[Event] = []
        self.alerts_: list[Alert] = []
        self._next_ids: dict[str, int] = {}  # Of the keys that expired, oldest first.
        self._least_id = 0  # For any other new key, in case it was one of those that are no longer listed.
        self._last_seen: dict[str, float] = {}
        self._advice: dict[str, str] = {}  # By kind. It is emptied once it has been given.

    def partial_fit(self, X: Any, keys: Any, *, timestamps: Any = None) -> Self:
        """Learn the next rows, each under its key."""
        template, metadata, prepare = self.model, self.metadata_, None
        if not self._blank and template._plans(X):
            _, _, planned, about = frames().plan(X, template.scale, leaves_numbers_out=False)
            template = clone(template).set_params(**planned)
            metadata = metadata | {"columns": about["columns"]} if "columns" in about else metadata
        if "columns" in metadata and is_frame(X):
            X, prepare = frames().by_key(X, metadata, learns=True)
        rows, names = (X, frames().feature_names(metadata)) if prepare else self._rows_of(X)
        blank = self._blank or self._start(template, rows, names, timestamps is not None)
        times = None if timestamps is None else as_times(timestamps, len(rows))
        groups = places_by_key(keys, len(rows))
        if len(rows):
            blank.clock.check(times is not None)

        def learn() -> None:
            self.model = self._models.template = template
            self.metadata_ = metadata
            self._learn(blank, rows, groups, times, prepare)

        self._wholly({key: len(places) for key, places in groups.items()}, learn)
        if prepare:
            self.alerts_ = [
                frames().reworded([each], metadata | self._metadata_of(each.key))[0] for each in self.alerts_
            ]
        with_profiles(self.events_)
        return self._warn()

    def predict(self, X: Any, keys: Any = None) -> Ints:
        """Return each row's cluster in its key's model, or -1. A model from `run` finds its key column."""
        return self._look_up(*self._asked(X, keys))[0]

    def outlier_score(self, X: Any, keys: Any = None) -> Floats:
        return self._look_up(*self._asked(X, keys))[1]

    def flush(self) -> Self:
        """Close each key's open window, unless it has too few rows for a cluster. Set `events_`."""
        self._wholly(dict.fromkeys(self._models), self._flush)
        with_profiles(self.events_)
        return self._warn()

    def annotate(self, key: str, cluster: int, *, name: str | None = None, muted: bool | None = None) -> Self:
        """Name or mute a cluster of one key."""
        if str(key) not in self._models:
            raise InputError(f"There is no key {key!r}.")
        self._models[str(key)].annotate(cluster, name=name, muted=muted)
        return self

    @property
    def models_(self) -> dict[str, StreamClusterer]:
        """The model of each key. Keys are kept as text."""
        self._models.grow(self._models.young)
        self._models.are_in_view = True
        return self._models.all

    @property
    def _blank(self) -> Stream | None:
        return self._models.blank

    @property
    def catalog_(self) -> dict[str, dict[int, CatalogEntry]]:
        """The catalog of each key."""
        return {key: {} for key in self._models} | {
            key: model.catalog_ for key, model in self._models.grown.items()
        }

    def save(self, file: str | os.PathLike[str] | IO[bytes]) -> None:
        """Write all the models to one file, which `driftnest.load` opens."""
        files.write(file, self._document())

    @property
    def n_rows_seen_(self) -> int:
        """How many rows have been learned, of all keys. A call that ends in an exception learns none."""
        return self._blank.clock.n_rows if self._blank else 0

    def _busiest(self) -> list[tuple[str, str, int]]:
        """Return some keys, each with its rows and its number of clusters."""
        keys = heapq.nlargest(ROWS_SHOWN, self._models, self._models.n_rows_of)
        return [(key, f"{self._models.n_rows_of(key):,}", len(self._models[key].clusters_)) for key in keys]

    def _repr_html_(self) -> str:
        caption = f"{self.model!r} for each key. Keys: {len(self._models):,}."
        return html_table(caption, ("key", "rows", "clusters"), self._busiest(), len(self._models))

    def _document(self, packed: Mapping[str, Any] | None = None) -> Document:
        blank, models = self._blank, self._models
        young = models.stored_young(blank.clock.timed) if blank and models.young else None
        content = {
            "template": self.model,
            "max_idle": self.max_idle,
            "layout": blank
            and {"names": blank.names, "n_features": blank.window.n_features, "clock": blank.clock},
            "keys": [(key, model, self._last_seen[key]) for key, model in (packed or models.grown).items()],
            "young": young
            and young | {"last_seen": np.array([self._last_seen[key] for key, _ in young["keys"]])},
            "next_ids": self._next_ids,
            "least_id": self._least_id,
            "metadata": self.metadata_,
            "last_call": {
                "labels": self.labels_,
                "scores": self.outlier_scores_,
                "events": self.events_,
                "alerts": self.alerts_,
            },
        }
        return Document(files.FORMAT_VERSION, "keyed", KEYED.dump(content))

    @classmethod
    def _from_content(cls, content: Any, scope: Scope) -> Self:
        stored = KEYED.load(content, scope)
        keyed = cls(stored["template"], max_idle=stored["max_idle"])
        keyed.metadata_ = dict(stored["metadata"])
        keyed._next_ids, keyed._least_id = stored["next_ids"], stored["least_id"]
        if layout := stored["layout"]:
            keyed._models.blank = blank = keyed.model._start(
                np.empty((0, layout["n_features"])), layout["names"], layout["clock"].timed
            )
            blank.clock = layout["clock"]
        for key, model, last_seen in stored["keys"]:
            shape = model.n_features_in_, model._fitted.clock.timed
            require(shape == (layout["n_features"], layout["clock"].timed), "a key's model takes other rows")
            keyed._last_seen[key] = last_seen
        if young := stored["young"]:
            shape = young["rows"].shape[1], young["times"] is not None
            require(shape == (layout["n_features"], layout["clock"].timed), "a key holds other rows")
            require(young["sizes"].max() <= keyed._most_young_rows(), "a key holds too many rows")
            keyed._last_seen |= zip(
                (key for key, _ in young["keys"]), young["last_seen"].tolist(), strict=True
            )
        keyed._models.restore({key: model for key, model, _ in stored["keys"]}, young)
        if last_call := stored["last_call"]:
            keyed.labels_, keyed.outlier_scores_, keyed.events_, keyed.alerts_ = last_call.values()
        return keyed

    def _asked(self, X: Any, keys: Any) -> tuple[Floats, Any, Prepare | None]:
        prepare = None
        if "columns" in self.metadata_ and is_frame(X):
            keys = frames().keys_of(X, self.metadata_) if keys is None else keys
            X, prepare = frames().by_key(X, self.metadata_)
            if prepare:  # Until then, some values are missing.
                return X, keys, prepare
        return self._rows_of(X)[0], keys, prepare

    def _rows_of(self, X: Any) -> tuple[Floats, Names]:
        if blank := self._blank:
            return self.model._check_rows(blank, X), blank.names
        return self.model._as_rows(X)

    def _metadata_of(self, key: str | None) -> dict[str, Any]:
        return self._models.metadata_of(key) if key is not None and key in self._models else {}

    def _start(self, template: StreamClusterer, rows: Floats, names: Names, timed: bool) -> Stream:
        if isinstance(self.max_idle, timedelta) and not timed:
            raise InputError("A duration as the idle limit needs rows with timestamps.")
        return template._start(rows, names, timed)

    def _wholly(self, n_rows: Mapping[str, int | None], change: Callable[[], object]) -> None:
        """Make a change to these keys, or none of it."""
        undos = [
            savepoint(model._stream, n_rows[key]) for key in n_rows if (model := self._models.all.get(key))
        ]
        saved = {name: copy.copy(value) if name in _CHANGED else value for name, value in vars(self).items()}
        if blank := saved["_models"].blank:
            blank.clock = copy.copy(blank.clock)
        try:
            change()
        except BaseException:
            vars(self).update(saved)
            for undo in undos:
                undo()
            raise

    def _learn(
        self,
        blank: Stream,
        rows: Floats,
        groups: dict[str, Ints],
        times: Floats | None,
        prepare: Prepare | None,
        names: Any = None,
        alert_scores: Floats | None = None,
    ) -> list[int]:
        """Fill in ``names`` and ``alert_scores``, and return the place of the row that raised each alert."""
        if len(self._models) + len(groups.keys() - self._models.all.keys()) > MAX_KEYS:
            raise InputError(f"There are over {MAX_KEYS:,} keys, which is the limit. Let idle ones expire.")
        n_threads, moments = thread_count(self.n_jobs), np.empty(0)
        if len(rows):
            self._models.blank, moments = blank, blank.clock.tick(times, len(rows))
        labels, scores, models = np.full(len(rows), -1), np.ones(len(rows)), self._models
        limit = self.max_idle.total_seconds() if isinstance(self.max_idle, timedelta) else self.max_idle

        raised: dict[int, list[Alert]] = {}

        most_young, wanted = self._most_young_rows(), self.model._alert_settings()

        def expire(key: str, place: int) -> list[Event]:
            assert limit
            for alert in () if key in models.young else models[key]._stream.last_alerts():
                raised.setdefault(place, []).append(with_key(alert, key))
            return self._expire(key, limit)

        def learn_key(key: str, places: Ints) -> list[Event]:
            events = []
            for part in self._spells(places, moments, limit):
                if limit and moments[part[0]] - self._last_seen.get(key, math.inf) > limit:
                    events += expire(key, int(part[0]))
                if key not in self._last_seen:
                    models.hold(key, YoungKey(rows[:0], None, {}, self._next_ids.pop(key, self._least_id)))
                own, own_times = rows.take(part, 0), None if times is None else times[part]
                self._last_seen[key] = moments.item(part.item(-1))
                if prepare:
                    prepare(models.metadata_of(key), own, part)
                if models.may_wait(key) and len((young := models.young[key]).rows) + len(part) <= most_young:
                    models.hold(key, young.longer(own, own_times))
                    continue
                stream = models[key]._stream
                call = Call.of(
                    own,
                    own_times,
                    scored=True,
                    immediate=True,
                    named=names is not None,
                    monitored=alert_scores is not None,
                )
                n_before = stream.clock.n_rows
                stream.outcome = Outcome(_NO_LABELS)
                stream.set_alerts(wanted)
                stream.feed(call)
                for alert in stream.outcome.alerts:
                    raised.setdefault(int(part[alert.raised_row - n_before]), []).append(with_key(alert, key))
                if names is not None:
                    names[part] = call.names
                if alert_scores is not None:
                    alert_scores[part] = call.alert_scores
                labels[part], scores[part] = call.labels, call.scores
                stream.engine.drop_caches()
                events += self._take_events(key, stream)
            return events

        def learn_keys(some: list[tuple[str, Ints]]) -> list[Event]:
            return [event for key, places in some for event in learn_key(key, places)]

        order = [*models, *groups] if n_threads > 1 else None
        # Closing waits for the threads, which must not outlast an exception.
        with closing(
            results_in_order((partial(learn_keys, some) for some in _shares(groups)), n_threads)
        ) as results:
            events = [event for result in results for event in result]
        if order:  # Threads add keys in any order.
            models.all = {key: models.all[key] for key in order}
        if limit:
            for key in sorted(key for key, seen in self._last_seen.items() if blank.clock.now - seen > limit):
                events += expire(key, len(rows) - 1)
                del models.all[key]
            while len(self._next_ids) > _EXPIRED_KEYS_KEPT:
                self._least_id = max(self._least_id, self._next_ids.pop(next(iter(self._next_ids))))
        self.labels_, self.outlier_scores_, self.events_ = labels, scores, events
        self.alerts_ = [alert for place in sorted(raised) for alert in raised[place]]
        return [place for place in sorted(raised) for _ in raised[place]]

    def _flush(self) -> None:
        self.labels_, self.outlier_scores_, self.events_ = _NO_LABELS, np.empty(0), []
        self.alerts_ = []
        fewest = self.model._settings["min_cluster_size"] * (self._most_young_rows() > 0)
        for key in [key for key in self._models if self._models.n_rows_of(key) >= fewest]:
            model = self._models[key]
            model._stream.outcome = Outcome(_NO_LABELS)
            model._stream.flush()
            self.alerts_ += [with_key(alert, key) for alert in model._stream.outcome.alerts]
            self.events_ += self._take_events(key, model._stream)

    def _spells(self, places: Ints, moments: Floats, limit: float | None) -> list[Ints]:
        """Cut a key's rows wherever it was idle for too long."""
        return np.split(places, np.flatnonzero(np.diff(moments[places]) > limit) + 1) if limit else [places]

    def _most_young_rows(self) -> int:
        """Return how many rows a key can take before one of them could get a label, or raise anything."""
        if not self._blank:
            return 0
        return min(self._blank.engine.n_unlabeled_rows(self._blank.settings), self._blank.window.size - 1)

    def _expire(self, key: str, limit: float) -> list[Event]:
        time = self._last_seen.pop(key) + limit
        if young := self._models.young.pop(key, None):
            if young.first_id:  # A key that has never had an id leaves nothing to remember.
                self._next_ids[key] = young.first_id
            return []
        deaths, self._next_ids[key] = expiry(self._models[key]._stream, key, time)
        return deaths

    def _take_events(self, key: str, stream: Stream) -> list[Event]:
        """Empty a key's outcome, and note the first advice of each kind."""
        while stream.advice:
            advice = stream.advice.pop(0)
            self._advice.setdefault(advice.partition(":")[0], f"Key {key!r}: {advice}")
        events, stream.outcome = stream.outcome.events, Outcome(_NO_LABELS)
        return [altered(event, key=key) for event in events]

    def _warn(self) -> Self:
        for kind, advice in self._advice.items():
            if advice:
                self._advice[kind] = ""
                warn(advice)
        return self

    def _look_up(self, rows: Floats, keys: Any, prepare: Prepare | None) -> tuple[Ints, Floats]:
        labels, scores = np.full(len(rows), -1), np.ones(len(rows))
        for key, places in places_by_key(keys, len(rows)).items():
            if key not in self._models.young and (model := self._models.get(key)):
                own = rows[places]
                if prepare:
                    prepare(model.metadata_, own, places)
                labels[places], scores[places] = model._stream.look_up(own)
        return labels, scores


def _shares(groups: dict[str, Ints]) -> Iterator[list[tuple[str, Ints]]]:
    """Keys with little to do share one job."""
    some, n_rows = [], 0
    for group in groups.items():
        some.append(group)
        if (n_rows := n_rows + len(group[1])) >= _ROWS_IN_A_JOB:
            yield some
            some, n_rows = [], 0
    yield some
