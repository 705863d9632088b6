"""The one way in which the layers above drive a model, with keys or without.

It takes rows that are already checked, and keeps no savepoints: an exception ends a run.
"""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any, ClassVar, NamedTuple

import numpy as np

from driftnest.kernels.arrays import Floats, Ints
from driftnest.model import lookahead
from driftnest.model.estimator import StreamClusterer
from driftnest.model.fleet.driver import Driver
from driftnest.model.fleet.estimator import FleetClusterer
from driftnest.model.keyed import KeyedClusterer
from driftnest.model.keys import places_by_key
from driftnest.model.steps import Call, Outcome
from driftnest.model.stream import Stream
from driftnest.monitor.alert import Alert
from driftnest.monitor.wording import with_key
from driftnest.table.completion import Session
from driftnest.tracking.catalog import Note
from driftnest.tracking.events import Event
from driftnest.tracking.fleet.members import Members

Model = StreamClusterer | KeyedClusterer | FleetClusterer


class Answer(NamedTuple):
    labels: Ints
    scores: Floats
    events: list[Event]
    alerts: list[tuple[int, Alert]]  # Each after the place of the row that raised it.
    names: Any  # Of each label, if the learner has notes.
    alert_scores: Floats | None = None  # While alerts are on.


class Learner(ABC):
    is_keyed: ClassVar[bool] = False  # Whether each key has a model of its own.
    has_keys: ClassVar[bool] = False
    model: Any
    template: StreamClusterer  # It holds the parameters.
    notes: dict[Any, dict[int, Note]] | None = None  # By key, as a names file has them.
    changed: frozenset[str] = frozenset()  # The keys whose models a checkpoint has yet to store.

    @property
    @abstractmethod
    def stream(self) -> Stream | None:
        """A stream that knows the features and the clock, once rows have begun."""

    @abstractmethod
    def begin(self, names: tuple[str, ...] | None, n_features: int, timed: bool) -> Stream:
        """Start afresh, for rows that will come as plain arrays."""

    @abstractmethod
    def feed(
        self,
        rows: Floats,
        keys: Any = None,
        times: Floats | None = None,
        *,
        learn: bool = True,
        immediate: bool = False,
        sessions: Iterable[Session] | None = None,
    ) -> Answer:
        """Label rows and raise their alerts. With keys, labels are always immediate.

        ``sessions`` are those that the rows were encoded with, if they needed any.
        """

    @abstractmethod
    def flush(self, *, learn: bool = True) -> Answer:
        """End the input: raise the alerts that wait for more rows, and if learning, close the window.

        Without keys, the labels are the settled ones of that window. No row raised these alerts, so their
        place is -1.
        """

    @abstractmethod
    def models(self) -> Mapping[Any, StreamClusterer]:
        """Return the model of each key. Without keys, the key is None."""

    def grown_models(self) -> Mapping[Any, StreamClusterer]:
        """Leave out the keys that only hold their first rows, since it is costly to ask for their models."""
        return self.models()

    def places_by_model(self, keys: Any, n_rows: int) -> Mapping[Any, Ints]:
        return places_by_key(keys, n_rows) if self.is_keyed else {None: np.arange(n_rows)}

    def model_of(self, key: Any) -> StreamClusterer | None:
        return self.models().get(key if self.is_keyed else None)

    def stream_of(self, key: Any) -> Stream:
        """Return the stream of one of `models`, for its catalog and its clock."""
        return self.models()[key]._stream

    def n_rows_of(self, key: Any) -> int:
        return self.models()[key].n_rows_seen_

    def keys(self) -> Collection[Any]:
        return self.models()

    def sessions(self, keys: Any, times: Floats | None, n_rows: int, learns: bool) -> Iterable[Session]:
        """Split the next rows by the memory that encodes them, such as a key's categories and counters."""
        return [Session(None, slice(None), self.model.metadata_)]

    def reset_reference(self) -> None:
        self.changed = frozenset(self.models())
        for model in self.grown_models().values():
            model.reset_reference()

    @property
    def settings(self) -> dict[str, Any]:
        return self.template._settings

    @property
    def has_learned(self) -> bool:
        return self.stream is not None and self.stream.clock.n_rows > 0

    @property
    def n_rows_behind(self) -> int:
        """How many rows an alert may wait for its window."""
        return self.stream.window.size if self.stream and not self.stream.engine.is_online else 0

    def metadata_of(self, key: str | None) -> dict[str, Any]:
        model = self.models().get(key)
        return model.metadata_ if model else {}

    def use_notes(self, notes: dict[Any, dict[int, Note]]) -> None:
        """Replace the notes that were last given here. The model keeps its others."""
        old = self.notes or {}
        self.notes = notes
        self.changed = self.changed.union(old, notes)
        for key in (old.keys() | notes.keys()) & self.grown_models().keys():
            stream = self.models()[key]._stream
            stream.set_notes(
                stream.catalog.notes | dict.fromkeys(old.get(key, ()), Note()) | notes.get(key, {})
            )

    def names_now(self, labels: Ints, keys: Any) -> Any:
        """Return the name of each label, or None if the learner has no notes."""
        if self.notes is None:
            return None
        names = np.empty(len(labels), object)
        models = self.grown_models()
        for key, places in self.places_by_model(keys, len(labels)).items():
            if key in models:
                of_key = names[places]
                models[key]._stream.catalog.name_rows(labels[places], of_key)
                names[places] = of_key
        return names

    def checked(self, X: Any) -> Floats:
        """Return rows as this model takes them, or refuse them."""
        return self.template._check_rows(self.stream or self.template._fitted, X)


def _judged(learner: Learner, rows: Floats, keys: Any, times: Floats | None) -> Answer:
    """Label each key's rows by its own model, and raise their alerts, but learn nothing."""
    has_alerts = learner.template.alerts
    labels = np.full(len(rows), -1)
    scores = np.ones(len(rows))
    alert_scores = np.zeros(len(rows))
    alerts = []
    groups = learner.places_by_model(keys, len(rows))
    # A young key gives no label, but its rows can still be monitored.
    models = learner.models() if has_alerts else learner.grown_models()
    if has_alerts:
        learner.changed = learner.changed.union(groups)
    for key, places in groups.items():
        if key not in models:
            continue
        stream = models[key]._stream
        if has_alerts:
            key_times = None if times is None else times[places]
            stream.set_alerts(learner.template._alert_settings(), is_fixed=True, is_timed=times is not None)
            labels[places], scores[places], raised, alert_scores[places] = stream.judge(
                rows[places], key_times
            )
            assert stream.monitor
            for alert in raised:
                place = int(places[alert.raised_row - stream.monitor.n_judged])
                alerts.append((place, alert if key is None else with_key(alert, key)))
        else:
            labels[places], scores[places] = stream.look_up(rows[places])
    alerts.sort(key=lambda each: each[0])
    return Answer(
        labels, scores, [], alerts, learner.names_now(labels, keys), alert_scores if has_alerts else None
    )


def _waiting_alerts(learner: Learner) -> list[Alert]:
    """Raise the alerts that wait for more rows, of models that do not learn."""
    if not learner.template.alerts:
        return []
    return [
        alert if key is None else with_key(alert, key)
        for key, model in learner.grown_models().items()
        for alert in model._stream.raise_waiting()
    ]


def _at_the_end(events: list[Event], alerts: list[Alert]) -> Answer:
    return Answer(np.empty(0, np.int64), np.empty(0), events, [(-1, alert) for alert in alerts], None)


class PlainLearner(Learner):
    def __init__(self, model: StreamClusterer) -> None:
        self.model = model
        self.template = model

    @property
    def stream(self) -> Stream | None:
        return vars(self.model).get("_stream")

    def begin(self, names: tuple[str, ...] | None, n_features: int, timed: bool) -> Stream:
        self.model._stream = self.model._start(np.empty((0, n_features)), names, timed)
        self.model._stream.set_notes((self.notes or {}).get(None, {}))
        return self.model._stream

    def feed(
        self,
        rows: Floats,
        keys: Any = None,
        times: Floats | None = None,
        *,
        learn: bool = True,
        immediate: bool = False,
        sessions: Iterable[Session] | None = None,
    ) -> Answer:
        if not learn:
            return _judged(self, rows, keys, times)
        stream = self.model._stream
        call = Call.of(
            rows,
            times,
            scored=True,
            immediate=immediate,
            named=self.notes is not None,
            monitored=self.model.alerts,
        )
        stream.outcome = Outcome(call.labels)
        stream.set_alerts(self.model._alert_settings())
        lookahead.feed(stream, call, self.model._n_threads)
        first_row = stream.clock.n_rows - len(rows)
        alerts = [(alert.raised_row - first_row, alert) for alert in stream.outcome.alerts]
        self.model._warn()
        return Answer(
            call.labels,
            call.scores_or_scratch(),
            stream.outcome.events,
            alerts,
            call.names,
            call.alert_scores,
        )

    def plain_stream(self) -> Stream | None:
        """Return the stream, if valid rows without timestamps can go to it with no further check."""
        model = self.model.__dict__
        stream: Stream | None = model.get("_stream")
        is_plain = stream and not stream.clock.timed and model["metric"] != "haversine"
        return stream if is_plain and "_parameters_were_set" not in model else None

    def look_up(self, rows: Floats) -> tuple[Ints, Floats]:
        """Return labels and outlier scores, and show the rows to no monitor."""
        return self.model._stream.look_up(rows)

    def flush(self, *, learn: bool = True) -> Answer:
        if not learn:
            return _at_the_end([], _waiting_alerts(self))
        model = self.model.flush()
        names = self.names_now(model.labels_, None)
        return _at_the_end(model.events_, model.alerts_)._replace(labels=model.labels_, names=names)

    def models(self) -> Mapping[Any, StreamClusterer]:
        return {None: self.model} if self.has_learned else {}


class KeyedLearner(Learner):
    is_keyed = has_keys = True

    def __init__(self, model: KeyedClusterer) -> None:
        self.model = model
        self.template = model.model

    @property
    def stream(self) -> Stream | None:
        return self.model._blank

    def begin(self, names: tuple[str, ...] | None, n_features: int, timed: bool) -> Stream:
        blank = self.model._start(self.template, np.empty((0, n_features)), names, timed)
        self.model._models.blank = blank
        return blank

    def feed(
        self,
        rows: Floats,
        keys: Any = None,
        times: Floats | None = None,
        *,
        learn: bool = True,
        immediate: bool = False,
        sessions: Iterable[Session] | None = None,
    ) -> Answer:
        if not learn:
            return _judged(self, rows, keys, times)
        model = self.model
        names = None if self.notes is None else np.empty(len(rows), object)
        sessions = list(sessions or self.sessions(keys, times, len(rows), learns=True))
        if len(self.changed) > 2 * len(model._models):  # With no checkpoint, keys that expire would pile up.
            self.changed = frozenset(self.changed & model._models.all.keys())
        self.changed |= frozenset(str(session.key) for session in sessions)
        alert_scores = np.zeros(len(rows)) if self.template.alerts else None
        places = model._learn(model._blank, rows, sessions, times, names, alert_scores)
        alerts = list(zip(places, model.alerts_, strict=True))
        answer = Answer(
            model.labels_, model.outlier_scores_, model._warn().events_, alerts, names, alert_scores
        )
        # They are too long to save at each commit.
        model.labels_ = answer.labels[:0]
        model.outlier_scores_ = answer.scores[:0]
        return answer

    def sessions(self, keys: Any, times: Floats | None, n_rows: int, learns: bool) -> Iterable[Session]:
        groups = places_by_key(keys, n_rows)
        if learns:
            return self.model._sessions(self.stream, groups, times)
        return [Session(key, places, self.metadata_of(key)) for key, places in groups.items()]

    def flush(self, *, learn: bool = True) -> Answer:
        if not learn:
            return _at_the_end([], _waiting_alerts(self))
        self.changed = frozenset(self.models())
        self.model._flush()
        self.model._warn()
        return _at_the_end(self.model.events_, self.model.alerts_)

    def models(self) -> Mapping[Any, StreamClusterer]:
        return self.model._models

    def grown_models(self) -> Mapping[Any, StreamClusterer]:
        return self.model._models.grown

    def n_rows_of(self, key: Any) -> int:
        return self.model._models.n_rows_of(key)

    def metadata_of(self, key: str | None) -> dict[str, Any]:
        return self.model._metadata_of(key)

    def use_notes(self, notes: dict[Any, dict[int, Note]]) -> None:
        super().use_notes(notes)
        models = self.model._models
        models.notes = notes
        models.grow(notes.keys() & models.young.keys())


class _CurrentKeys(Collection[str]):
    """A fleet's expired keys keep their numbers for a while, with no rows."""

    def __init__(self, members: Members) -> None:
        self._numbers = members.numbers
        self._n_rows = members.keys["n_rows"]

    def __contains__(self, key: Any) -> bool:
        return key in self._numbers and bool(self._n_rows[self._numbers[key]])

    def __iter__(self) -> Iterator[str]:
        return (key for key in self._numbers if key in self)

    def __len__(self) -> int:
        return int(np.count_nonzero(self._n_rows))


class FleetLearner(Learner):
    has_keys = True
    model: FleetClusterer

    def __init__(self, model: FleetClusterer) -> None:
        self.model = model
        self.template = model.model

    @property
    def stream(self) -> Stream | None:
        return vars(self.template).get("_stream")

    @property
    def driver(self) -> Driver:
        return self.model._fitted

    def begin(self, names: tuple[str, ...] | None, n_features: int, timed: bool) -> Stream:
        self.model._drive(self.template._start(np.empty((0, n_features)), names, timed))
        self.template._stream.set_notes((self.notes or {}).get(None, {}))
        return self.template._stream

    def feed(
        self,
        rows: Floats,
        keys: Any = None,
        times: Floats | None = None,
        *,
        learn: bool = True,
        immediate: bool = False,
        sessions: Iterable[Session] | None = None,
    ) -> Answer:
        """Even without ``learn``, a new key learns its offset."""
        call = self.model._feed(rows, keys, times, learn, self.notes is not None)
        driver = self.model._fitted
        events = driver.stream.outcome.events
        return Answer(
            call.labels, call.scores_or_scratch(), events, driver.alerts, call.names, call.alert_scores
        )

    def flush(self, *, learn: bool = True) -> Answer:
        if learn:
            self.model._flush()  # A run needs no copy to roll back to, which would double its memory.
            return _at_the_end(self.model.events_, self.model.alerts_)
        driver = self.model._fitted
        driver.alerts = []
        if self.template.alerts:
            driver.sweep(-1, is_last=True)
        return _at_the_end([], [alert for _, alert in driver.alerts])

    def models(self) -> Mapping[Any, StreamClusterer]:
        return {None: self.template} if self.has_learned else {}

    @property
    def n_rows_behind(self) -> int:
        return 0

    def n_rows_of(self, key: Any) -> int:
        members = self.model._fitted.members
        return int(members.keys["n_rows"][members.numbers[key]]) if key in members.numbers else 0

    def keys(self) -> Collection[Any]:
        return _CurrentKeys(self.model._driver.members) if self.model._driver else ()

    def metadata_of(self, key: str | None) -> dict[str, Any]:
        return super().metadata_of(None)

    def sessions(self, keys: Any, times: Floats | None, n_rows: int, learns: bool) -> Iterable[Session]:
        """A key gets a memory only when someone reads its session, since most encodings need none."""
        for key, places in places_by_key(keys, n_rows).items():
            yield Session(key, places, self.model._fitted.members.memories.setdefault(key, {}))

    def reset_reference(self) -> None:
        if self.model._driver and self.model._driver.monitor:
            self.model._driver.monitor.reset_reference()


def learner_for(model: Model) -> Learner:
    if isinstance(model, FleetClusterer):
        return FleetLearner(model)
    return KeyedLearner(model) if isinstance(model, KeyedClusterer) else PlainLearner(model)
