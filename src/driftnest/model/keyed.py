"""An independent model for each key."""

import copy
import heapq
import math
import os
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from datetime import timedelta
from functools import partial
from typing import IO, Any, Self

import numpy as np
from sklearn.base import clone

from driftnest.errors import InputError, warn
from driftnest.kernels.arrays import Floats, Ints
from driftnest.model.estimator import StreamClusterer
from driftnest.model.key_models import KeyModels, YoungKey
from driftnest.model.keys import MAX_KEYS, checked_idle_limit, idle_limit, places_by_key, split_at_idle_gaps
from driftnest.model.notebook import ROWS_SHOWN, html_table
from driftnest.model.parameters import checked_parameters, thread_count
from driftnest.model.recovery import savepoint
from driftnest.model.steps import Call, Outcome
from driftnest.model.stream import Stream
from driftnest.model.threads import results_in_order
from driftnest.model.validation import Names, as_times, timestamps_of
from driftnest.monitor.alert import Alert
from driftnest.monitor.wording import with_key
from driftnest.storage import files
from driftnest.storage.container import Document
from driftnest.storage.kinds import Scope, require
from driftnest.storage.schema.models import KEYED
from driftnest.table import flat, frames
from driftnest.table.completion import Session
from driftnest.table.describer import Describer
from driftnest.tracking.catalog import CatalogEntry
from driftnest.tracking.events import Event, altered, with_profiles

_EXPIRED_KEYS_KEPT = 100_000
_ROWS_IN_A_JOB = 500
_NO_LABELS = np.empty(0, np.int64)
_CHANGED = "_models", "_last_seen", "_next_ids", "_advice"  # In place, by a call.


def expiry(stream: Stream, key: str | None, time: float) -> tuple[list[Event], int]:
    """Return the deaths of an idle key's clusters, and the first id that it has not used."""
    row = stream.clock.n_rows
    time = float(time if stream.clock.timed else row)
    deaths = [Event("death", cluster, (), row, time, key=key) for cluster in stream.tracker.confirmed]
    return deaths, stream.tracker.ids.next_id


class KeyedClusterer:
    """Keep a copy of a model for each key. A key's results depend only on its own rows and the seed.

    Parameters
    ----------
    model : The estimator to copy. Only its parameters are used.
    max_idle : A key expires when it has had no row for longer than this: in rows of all keys together, or
        in the unit of the timestamps, or as a duration such as "10min". Its clusters die, and if it comes
        back, it starts afresh, with new ids.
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
        self.max_idle = checked_idle_limit(max_idle)
        self.n_jobs = n_jobs
        self._models = KeyModels(self.model)
        self.metadata_: dict[str, Any] = {}
        self.labels_ = _NO_LABELS
        self.outlier_scores_ = np.empty(0)
        self.events_: list[Event] = []
        self.alerts_: list[Alert] = []
        self._next_ids: dict[str, int] = {}  # Of the keys that expired, oldest first.
        self._least_id = 0  # For any other new key, in case it was one of those that are no longer listed.
        self._last_seen: dict[str, float] = {}
        self._advice: dict[str, str] = {}  # By kind. It is emptied once it has been given.

    def partial_fit(self, X: Any, keys: Any, *, timestamps: Any = None) -> Self:
        """Learn the next rows, each under its key."""
        template = self.model
        metadata = self.metadata_
        if not self._blank and template._plans(X):
            planned, about_columns = template._plan(X)
            template = clone(template).set_params(**planned)
            metadata = metadata | about_columns
        timestamps = timestamps_of(X, timestamps, self._blank.clock if self._blank else None)
        rows, completion = frames.parsed(X, metadata, learns=True)
        if completion:
            names: Names = frames.feature_names(metadata)
        else:
            rows, names = self._rows_of(rows)
        blank = self._blank or self._start(template, rows, names, timestamps is not None)
        times = None if timestamps is None else as_times(timestamps, len(rows))
        groups = places_by_key(keys, len(rows))
        if len(rows):
            blank.clock.check(times is not None)
        sessions = self._sessions(blank, groups, times)
        if completion:
            # The keys take these copies only if the call succeeds.
            sessions = [each._replace(memory=copy.deepcopy(each.memory)) for each in sessions]
            completion.apply(rows, sessions)

        with self._wholly({key: len(places) for key, places in groups.items()}):
            self.model = self._models.template = template
            self.metadata_ = metadata
            self._learn(blank, rows, sessions, times)
        if completion:
            self.alerts_ = [self._describer(alert.key).reworded(alert) for alert in self.alerts_]
        with_profiles(self.events_)
        return self._warn()

    def predict(self, X: Any, keys: Any = None) -> Ints:
        """Return each row's cluster in its key's model, or -1. A model from `run` finds its key column."""
        return self._look_up(X, keys)[0]

    def outlier_score(self, X: Any, keys: Any = None) -> Floats:
        return self._look_up(X, keys)[1]

    def flush(self) -> Self:
        """Close each key's open window, unless it has too few rows for a cluster. Set `events_`."""
        with self._wholly(dict.fromkeys(self._models)):
            self._flush()
        with_profiles(self.events_)
        return self._warn()

    def annotate(self, key: str, cluster: int, *, name: str | None = None, muted: bool | None = None) -> Self:
        """Name or mute a cluster of one key."""
        self._model_of(key).annotate(cluster, name=name, muted=muted)
        return self

    def merge(self, key: str, cluster: int, into: int | None) -> Self:
        """Show a cluster of one key under another's id from now on. None undoes it."""
        self._model_of(key).merge(cluster, into)
        return self

    def mark_false(self, alert: Alert, *, undo: bool = False) -> Self:
        """Silence alerts like this one, on its key alone."""
        self._model_of(alert.key).mark_false(alert, undo=undo)
        return self

    def similar(self, key: str, row: Any, n: int = 5) -> dict[int, float]:
        """Return the ids of one key that are most like a row or a text, each with a likeness from 0 to 1."""
        model = self._model_of(key)
        row = frames.encoded(frames.as_frame(row), self.metadata_ | model.metadata_, learns=False)
        return model.similar(row, n)

    def to_frame(self, what: str = "catalog") -> Any:
        """Return the "catalog", or the last call's "events" or "alerts", as a flat pandas data frame."""
        models = self._models.grown
        records = flat.records_of(what, models, self.events_, self.alerts_, self._describer)
        return flat.frame_of(
            what, records, models, shows_key=True, is_text="encoder" in self.model.get_params()
        )

    @property
    def n_clusters_(self) -> int:
        """How many current clusters there are, of all keys together."""
        return sum(model.n_clusters_ for model in self._models.grown.values())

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
        blank = self._blank
        models = self._models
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
        keyed._next_ids = stored["next_ids"]
        keyed._least_id = stored["least_id"]
        layout = stored["layout"]
        if layout:
            keyed._models.blank = blank = keyed.model._start(
                np.empty((0, layout["n_features"])), layout["names"], layout["clock"].timed
            )
            blank.clock = layout["clock"]
        for key, model, last_seen in stored["keys"]:
            shape = model.n_features_in_, model._fitted.clock.timed
            require(shape == (layout["n_features"], layout["clock"].timed), "a key's model takes other rows")
            keyed._last_seen[key] = last_seen
        young = stored["young"]
        if young:
            shape = young["rows"].shape[1], young["times"] is not None
            require(shape == (layout["n_features"], layout["clock"].timed), "a key holds other rows")
            require(young["sizes"].max() <= keyed._most_young_rows(), "a key holds too many rows")
            keyed._last_seen |= zip(
                (key for key, _ in young["keys"]), young["last_seen"].tolist(), strict=True
            )
        keyed._models.restore({key: model for key, model, _ in stored["keys"]}, young)
        last_call = stored["last_call"]
        if last_call:
            keyed.labels_, keyed.outlier_scores_, keyed.events_, keyed.alerts_ = last_call.values()
        return keyed

    def _model_of(self, key: Any) -> StreamClusterer:
        if str(key) not in self._models:
            raise InputError(f"There is no key {key!r}.")
        return self._models[str(key)]

    def _describer(self, key: str | None) -> Describer:
        blank = self._blank
        assert blank
        return Describer.of(self.metadata_ | self._metadata_of(key), blank.names, blank.window.n_features)

    def _asked(self, X: Any, keys: Any) -> tuple[Floats, dict[str, Ints]]:
        """Return the rows to look up, and the places of each key's."""
        if keys is None:
            keys = frames.keys_of(X, self.metadata_)
        rows, completion = frames.parsed(X, self.metadata_, learns=False)
        if not completion:
            rows, _ = self._rows_of(rows)
        groups = places_by_key(keys, len(rows))
        if completion:
            sessions = [
                Session(key, places, copy.deepcopy(self._metadata_of(key))) for key, places in groups.items()
            ]
            completion.apply(rows, sessions)
        return rows, groups

    def _rows_of(self, X: Any) -> tuple[Floats, Names]:
        blank = self._blank
        if blank:
            return self.model._check_rows(blank, X), blank.names
        return self.model._as_rows(X)

    def _metadata_of(self, key: str | None) -> dict[str, Any]:
        return self._models.metadata_of(key) if key is not None and key in self._models else {}

    def _start(self, template: StreamClusterer, rows: Floats, names: Names, timed: bool) -> Stream:
        if isinstance(self.max_idle, timedelta) and not timed:
            raise InputError("A duration as the idle limit needs rows with timestamps.")
        return template._start(rows, names, timed)

    @contextmanager
    def _wholly(self, n_rows: Mapping[str, int | None]) -> Iterator[None]:
        """Make a change to these keys, or none of it."""
        undos = [
            savepoint(model._stream, n_rows[key]) for key in n_rows if (model := self._models.all.get(key))
        ]
        saved = {name: copy.copy(value) if name in _CHANGED else value for name, value in vars(self).items()}
        blank = saved["_models"].blank
        if blank:
            blank.clock = copy.copy(blank.clock)
        try:
            yield
        except BaseException:
            vars(self).update(saved)
            for undo in undos:
                undo()
            raise

    def _sessions(self, blank: Stream, groups: dict[str, Ints], times: Floats | None) -> list[Session]:
        """Cut each key's rows wherever it will expire, and lose its memory. This changes nothing."""
        limit = idle_limit(self.max_idle)
        if not limit or not groups:
            return [Session(key, places, self._metadata_of(key)) for key, places in groups.items()]
        moments = copy.copy(blank.clock).tick(times, sum(map(len, groups.values())))
        sessions = []
        for key, places in groups.items():
            first, *later = split_at_idle_gaps(places, moments, limit)
            memory = {} if self._has_expired(key, moments[first[0]]) else self._metadata_of(key)
            sessions.append(Session(key, first, memory))
            sessions += [Session(key, part, {}) for part in later]
        return sessions

    def _has_expired(self, key: str, now: float) -> bool:
        limit = idle_limit(self.max_idle)
        return limit is not None and now - self._last_seen.get(key, math.inf) > limit

    def _learn(
        self,
        blank: Stream,
        rows: Floats,
        sessions: list[Session],
        times: Floats | None,
        names: Any = None,
        alert_scores: Floats | None = None,
    ) -> list[int]:
        """Fill in ``names`` and ``alert_scores``, and return the place of the row that raised each alert."""
        models = self._models
        keys: list[Any] = [session.key for session in sessions]
        if len(models) + len(set(keys).difference(models.all)) > MAX_KEYS:
            raise InputError(f"There are over {MAX_KEYS:,} keys, which is the limit. Let idle ones expire.")
        moments = np.empty(0)
        if len(rows):
            models.blank = blank
            moments = blank.clock.tick(times, len(rows))
        labels = np.full(len(rows), -1)
        scores = np.ones(len(rows))
        raised: dict[int, list[Alert]] = {}
        limit = idle_limit(self.max_idle)
        most_young = self._most_young_rows()
        alert_settings = self.model._alert_settings()

        def expire(key: str, place: int) -> list[Event]:
            assert limit
            if key not in models.young:
                for alert in models[key]._stream.last_alerts():
                    raised.setdefault(place, []).append(with_key(alert, key))
            return self._expire(key, limit)

        def learn_session(key: str, places: Ints, memory: dict[str, Any]) -> list[Event]:
            events = []
            if limit and self._has_expired(key, moments[places[0]]):
                events += expire(key, int(places[0]))
            if key not in self._last_seen:
                models.hold(key, YoungKey(rows[:0], None, memory, self._next_ids.pop(key, self._least_id)))
            self._last_seen[key] = moments.item(places.item(-1))
            key_rows = rows.take(places, 0)
            key_times = None if times is None else times[places]
            if models.may_wait(key) and models.n_rows_of(key) + len(places) <= most_young:
                models.hold(key, models.young[key].longer(key_rows, key_times, memory))
                return events
            stream = models[key]._stream
            stream.metadata = memory
            call = Call.of(
                key_rows,
                key_times,
                scored=True,
                immediate=True,
                named=names is not None,
                monitored=alert_scores is not None,
            )
            n_before = stream.clock.n_rows
            stream.outcome = Outcome(_NO_LABELS)
            stream.set_alerts(alert_settings)
            stream.feed(call)
            for alert in stream.outcome.alerts:
                raised.setdefault(int(places[alert.raised_row - n_before]), []).append(with_key(alert, key))
            if names is not None:
                names[places] = call.names
            if alert_scores is not None:
                alert_scores[places] = call.alert_scores
            labels[places] = call.labels
            scores[places] = call.scores
            stream.engine.drop_caches()
            return events + self._take_events(key, stream)

        def learn_job(job: list[Any]) -> list[Event]:
            return [event for session in job for event in learn_session(*session)]

        n_threads = thread_count(self.n_jobs)
        order = [*models, *keys] if n_threads > 1 else None
        jobs = (partial(learn_job, job) for job in _jobs(sessions))
        # Closing waits for the threads, which must not outlast an exception.
        with closing(results_in_order(jobs, n_threads)) as results:
            events = [event for result in results for event in result]
        if order:  # Threads add keys in any order.
            models.all = {key: models.all[key] for key in order}
        if limit:
            for key in sorted(key for key, seen in self._last_seen.items() if blank.clock.now - seen > limit):
                events += expire(key, len(rows) - 1)
                del models.all[key]
            while len(self._next_ids) > _EXPIRED_KEYS_KEPT:
                self._least_id = max(self._least_id, self._next_ids.pop(next(iter(self._next_ids))))
        self.labels_ = labels
        self.outlier_scores_ = scores
        self.events_ = events
        self.alerts_ = [alert for place in sorted(raised) for alert in raised[place]]
        return [place for place in sorted(raised) for _ in raised[place]]

    def _flush(self) -> None:
        self.labels_ = _NO_LABELS
        self.outlier_scores_ = np.empty(0)
        self.events_ = []
        self.alerts_ = []
        fewest = self.model._settings["min_cluster_size"] * (self._most_young_rows() > 0)
        for key in [key for key in self._models if self._models.n_rows_of(key) >= fewest]:
            model = self._models[key]
            model._stream.outcome = Outcome(_NO_LABELS)
            model._stream.flush()
            self.alerts_ += [with_key(alert, key) for alert in model._stream.outcome.alerts]
            self.events_ += self._take_events(key, model._stream)

    def _most_young_rows(self) -> int:
        """Return how many rows a key can take before one of them could get a label, or raise anything."""
        if not self._blank:
            return 0
        return min(self._blank.engine.n_unlabeled_rows(self._blank.settings), self._blank.window.size - 1)

    def _expire(self, key: str, limit: float) -> list[Event]:
        time = self._last_seen.pop(key) + limit
        young = self._models.young.pop(key, None)
        if young:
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
        events = stream.outcome.events
        stream.outcome = Outcome(_NO_LABELS)
        return [altered(event, key=key) for event in events]

    def _warn(self) -> Self:
        for kind, advice in self._advice.items():
            if advice:
                self._advice[kind] = ""
                warn(advice)
        return self

    def _look_up(self, X: Any, keys: Any) -> tuple[Ints, Floats]:
        rows, groups = self._asked(X, keys)
        labels = np.full(len(rows), -1)
        scores = np.ones(len(rows))
        for key, places in groups.items():
            if key in self._models and key not in self._models.young:
                labels[places], scores[places] = self._models[key]._stream.look_up(rows[places])
        return labels, scores


def _jobs(sessions: list[Any]) -> Iterator[list[Session]]:
    """Keys with little to do share one job. The sessions of one key stay in one, to keep their order."""
    job: list[Session] = []
    n_rows = 0
    for session in sessions:
        if n_rows >= _ROWS_IN_A_JOB and session.key != job[-1].key:
            yield job
            job = []
            n_rows = 0
        job.append(session)
        n_rows += len(session.places)
    yield job
