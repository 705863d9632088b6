"""The one way in which the layers above drive a model, with keys or without.

It takes rows that are already checked, and keeps no savepoints: an exception ends a run.
"""

import copy
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, ClassVar, NamedTuple

import numpy as np

from driftnest.kernels.arrays import Floats, Ints
from driftnest.model import lookahead
from driftnest.model.estimator import StreamClusterer
from driftnest.model.fleet.estimator import FleetClusterer
from driftnest.model.keyed import KeyedClusterer
from driftnest.model.keys import places_by_key
from driftnest.model.recovery import savepoint
from driftnest.model.stream import Call, Outcome, Stream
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
    def learn(
        self,
        rows: Floats,
        keys: Any,
        times: Floats | None,
        immediate: bool,
        sessions: Iterable[Session] | None = None,
    ) -> Answer:
        """With keys, labels are always immediate. ``sessions`` are those that the rows were encoded with."""

    @abstractmethod
    def look_up(self, rows: Floats, keys: Any) -> tuple[Ints, Floats]: ...

    @abstractmethod
    def flush(self) -> None: ...

    def judge(self, rows: Floats, keys: Any, times: Floats | None) -> Answer:
        """Label rows and raise their alerts, but learn nothing."""
        labels, scores, alerts = np.full(len(rows), -1), np.ones(len(rows)), list[tuple[int, Alert]]()
        alert_scores = np.zeros(len(rows))
        groups = self.places_by_model(keys, len(rows))
        self.changed = self.changed.union(groups)
        for key in (key for key in groups if key in self.models()):
            places, stream = groups[key], self.models()[key]._stream
            own = rows[places]
            stream.set_alerts(self.template._alert_settings(), is_fixed=True, is_timed=times is not None)
            labels[places], scores[places], raised, alert_scores[places] = stream.judge(
                own, None if times is None else times[places]
            )
            assert stream.monitor
            alerts += [
                (
                    int(places[alert.raised_row - stream.monitor.n_judged]),
                    alert if key is None else with_key(alert, key),
                )
                for alert in raised
            ]
        return Answer(
            labels,
            scores,
            [],
            sorted(alerts, key=lambda each: each[0]),
            self.names_now(labels, keys),
            alert_scores,
        )

    def raise_waiting(self) -> list[Alert]:
        """Raise the pages that wait for more rows, of a model that does not learn."""
        return [
            alert if key is None else with_key(alert, key)
            for key, model in self.grown_models().items()
            for alert in model._stream.raise_waiting()
        ]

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
    def n_open_rows(self) -> int:
        return self.stream.window.n_open if self.stream else 0

    @property
    def n_rows_behind(self) -> int:
        """How many rows an alert may wait for its window."""
        return self.stream.window.size if self.stream and not self.stream.engine.is_prompt else 0

    def n_clusters(self) -> int:
        return sum(len(model._stream.tracker.living) for model in self.grown_models().values())

    def metadata_of(self, key: str | None) -> dict[str, Any]:
        return model.metadata_ if (model := self.models().get(key)) else {}

    @contextmanager
    def on_trial(self) -> Iterator[None]:
        """Take back all that a model without keys learns in the block."""
        stream = self.stream
        assert stream
        assert not self.is_keyed
        undo, stream.metadata = savepoint(stream), copy.deepcopy(stream.metadata)
        try:
            yield
        finally:
            undo()

    def use_notes(self, notes: dict[Any, dict[int, Note]]) -> None:
        """Replace the notes that were last given here. The model keeps its others."""
        old, self.notes = self.notes or {}, notes
        self.changed = self.changed.union(old, notes)
        for key in (old.keys() | notes.keys()) & self.grown_models().keys():
            stream = self.models()[key]._stream
            stream.set_notes(
                stream.catalog.notes | dict.fromkeys(old.get(key, ()), Note()) | notes.get(key, {})
            )

    def names_now(self, labels: Ints, keys: Any) -> Any:
        if self.notes is None:
            return None
        names, models = np.empty(len(labels), object), self.grown_models()
        groups = self.places_by_model(keys, len(labels))
        for key in groups.keys() & models.keys():
            own = names[groups[key]]
            models[key]._stream.catalog.name_rows(labels[groups[key]], own)
            names[groups[key]] = own
        return names

    def use_threads(self, n_jobs: int | None) -> None:
        if n_jobs and hasattr(self.model, "n_jobs"):
            self.model.n_jobs = n_jobs

    def checked(self, X: Any) -> Floats:
        """Return rows as this model takes them, or refuse them."""
        return self.template._check_rows(self.stream or self.template._fitted, X)


class PlainLearner(Learner):
    def __init__(self, model: StreamClusterer) -> None:
        self.model = self.template = model

    @property
    def stream(self) -> Stream | None:
        return vars(self.model).get("_stream")

    def begin(self, names: tuple[str, ...] | None, n_features: int, timed: bool) -> Stream:
        self.model._stream = self.model._start(np.empty((0, n_features)), names, timed)
        self.model._stream.set_notes((self.notes or {}).get(None, {}))
        return self.model._stream

    def learn(
        self,
        rows: Floats,
        keys: Any = None,
        times: Floats | None = None,
        immediate: bool = False,
        sessions: Iterable[Session] | None = None,
    ) -> Answer:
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

    def look_up(self, rows: Floats, keys: Any = None) -> tuple[Ints, Floats]:
        return self.model._stream.look_up(rows)

    def flush(self) -> None:
        self.model.flush()

    def models(self) -> Mapping[Any, StreamClusterer]:
        return {None: self.model} if self.has_learned else {}


class KeyedLearner(Learner):
    is_keyed = has_keys = True

    def __init__(self, model: KeyedClusterer) -> None:
        self.model, self.template = model, model.model

    @property
    def stream(self) -> Stream | None:
        return self.model._blank

    def begin(self, names: tuple[str, ...] | None, n_features: int, timed: bool) -> Stream:
        blank = self.model._start(self.template, np.empty((0, n_features)), names, timed)
        self.model._models.blank = blank
        return blank

    def learn(
        self,
        rows: Floats,
        keys: Any,
        times: Floats | None,
        immediate: bool,
        sessions: Iterable[Session] | None = None,
    ) -> Answer:
        model, names = self.model, None if self.notes is None else np.empty(len(rows), object)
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
        model.labels_, model.outlier_scores_ = answer.labels[:0], answer.scores[:0]
        return answer

    def look_up(self, rows: Floats, keys: Any) -> tuple[Ints, Floats]:
        return self.model._look_up(rows, places_by_key(keys, len(rows)))

    def sessions(self, keys: Any, times: Floats | None, n_rows: int, learns: bool) -> Iterable[Session]:
        groups = places_by_key(keys, n_rows)
        if learns:
            return self.model._sessions(self.stream, groups, times)
        return [Session(key, places, self.metadata_of(key)) for key, places in groups.items()]

    def flush(self) -> None:
        self.changed = frozenset(self.models())
        self.model._flush()
        self.model._warn()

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
        self.model, self.template = model, model.model

    @property
    def stream(self) -> Stream | None:
        return vars(self.template).get("_stream")

    def begin(self, names: tuple[str, ...] | None, n_features: int, timed: bool) -> Stream:
        self.model._drive(self.template._start(np.empty((0, n_features)), names, timed))
        self.template._stream.set_notes((self.notes or {}).get(None, {}))
        return self.template._stream

    def learn(
        self,
        rows: Floats,
        keys: Any,
        times: Floats | None,
        immediate: bool,
        sessions: Iterable[Session] | None = None,
    ) -> Answer:
        return self._answer(rows, keys, times, learns=True)

    def judge(self, rows: Floats, keys: Any, times: Floats | None) -> Answer:
        return self._answer(rows, keys, times, learns=False)

    def look_up(self, rows: Floats, keys: Any) -> tuple[Ints, Floats]:
        """A new key learns its offset even so."""
        return self.judge(rows, keys, None)[:2]

    def flush(self) -> None:
        self.model.flush()

    def models(self) -> Mapping[Any, StreamClusterer]:
        return {None: self.template} if self.has_learned else {}

    @property
    def n_rows_behind(self) -> int:
        return 0

    def raise_waiting(self) -> list[Alert]:
        driver = self.model._fitted
        driver.alerts = []
        driver.sweep(-1, is_last=True)
        return [alert for _, alert in driver.alerts]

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

    def _answer(self, rows: Floats, keys: Any, times: Floats | None, learns: bool) -> Answer:
        call, driver = self.model._feed(rows, keys, times, learns, self.notes is not None), self.model._fitted
        return Answer(
            call.labels,
            call.scores_or_scratch(),
            driver.stream.outcome.events,
            driver.alerts,
            call.names,
            call.alert_scores,
        )


def learner_for(model: Model) -> Learner:
    if isinstance(model, FleetClusterer):
        return FleetLearner(model)
    return KeyedLearner(model) if isinstance(model, KeyedClusterer) else PlainLearner(model)
