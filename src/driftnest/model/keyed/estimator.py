"""The public face of a model for each key."""

import copy
import heapq
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import IO, Any, Self

import numpy as np

from driftnest.errors import InputError
from driftnest.kernels.arrays import Floats, Ints
from driftnest.model.estimator import StreamClusterer
from driftnest.model.expiry import check_clock_for, checked_idle_limit
from driftnest.model.geometry import METRICS
from driftnest.model.keyed.learner import KeyedLearner
from driftnest.model.keyed.models import KeyModels
from driftnest.model.keyed.saving import KEYED, restore_models, stored_models
from driftnest.model.keys import rows_by_key
from driftnest.model.learner import Answer
from driftnest.model.notebook import ROWS_SHOWN, html_table
from driftnest.model.parameters import checked_parameters
from driftnest.model.recovery import savepoint
from driftnest.model.validation import Names, as_times, timestamps_of
from driftnest.monitor.alert import Alert
from driftnest.storage import files
from driftnest.storage.container import Document
from driftnest.storage.kinds import Scope
from driftnest.table import flat, frames
from driftnest.table.completion import Session
from driftnest.table.describer import Describer
from driftnest.tracking.catalog import CatalogEntry
from driftnest.tracking.events import Event, with_profiles


def busiest_keys(models: KeyModels) -> list[tuple[str, str, int]]:
    """Return some keys, each with its rows and its number of clusters."""
    keys = heapq.nlargest(ROWS_SHOWN, models, models.n_rows_of)
    return [(key, f"{models.n_rows_of(key):,}", len(models[key].clusters_)) for key in keys]


class KeyedClusterer:
    """Keep a copy of a model for each key. A key's results depend only on its own rows and the seed.

    Parameters
    ----------
    model : StreamClusterer
        The estimator to copy. Only its parameters are used.
    max_idle : float, timedelta or str, default=None
        A key expires when it has had no row for longer than this: in rows of all keys together, or in the
        unit of the timestamps, or as a duration such as "10min". Its clusters die, and if it comes back, it
        starts afresh, with new ids.
    n_jobs : int, default=None
        The threads that share the keys, or -1 for all cores.

    Attributes
    ----------
    labels_, outlier_scores_ : ndarray of shape (n_rows,)
        For each row of the last call, from the earlier rows of its key.
    events_ : list of Event
        The events of the last call. Each has a `key`, and its `row` counts that key's rows.
    alerts_ : list of Alert
        The same for alerts, if the model has `alerts=True`.
    metadata_ : dict
        Plain data that is saved with the models.

    Examples
    --------
    >>> from driftnest import ACSC, KeyedClusterer
    >>> keyed = KeyedClusterer(ACSC(1.0)).partial_fit([[0], [9]] * 10, ["north", "south"] * 10)
    >>> keyed.predict([[0], [0]], ["north", "south"]).tolist()
    [0, -1]
    """

    def __init__(self, model: StreamClusterer, *, max_idle: Any = None, n_jobs: int | None = None) -> None:
        self.key_models = KeyModels(replace(model, **checked_parameters(model)))
        self.max_idle = checked_idle_limit(max_idle)
        self.n_jobs = n_jobs
        self.metadata_: dict[str, Any] = {}
        self.labels_: Ints = np.empty(0, np.int64)
        self.outlier_scores_: Floats = np.empty(0)
        self.events_: list[Event] = []
        self.alerts_: list[Alert] = []

    def partial_fit(self, X: Any, keys: Any, *, timestamps: Any = None) -> Self:
        """Learn the next rows, each under its key."""
        with self._wholly() as protect:
            self._check_settings()
            models = self.key_models
            if not models.blank and self.model.factory.needs_plan(X):
                planned, about_columns = self.model.factory.plan(X)
                models.template = replace(self.model, **planned)
                self.metadata_ = self.metadata_ | about_columns
            timestamps = timestamps_of(X, timestamps, models.blank.clock if models.blank else None)
            rows, completion = frames.parsed(X, self.metadata_, learns=True)
            names: Names
            if completion:
                names = frames.feature_names(self.metadata_)
            else:
                rows, names = self._checked(rows)
            learner = KeyedLearner(self)
            is_first = not models.blank
            blank = models.blank or learner.begin(names, rows.shape[1], timestamps is not None)
            if is_first:
                METRICS[self.model.metric].check(rows, names)
            times = None if timestamps is None else as_times(timestamps, len(rows))
            if len(rows):
                blank.clock.check(times is not None)
            sessions = learner.sessions(keys, times, len(rows), learns=True)
            if completion:
                # The keys take these copies only if the call succeeds.
                sessions = [each._replace(memory=copy.deepcopy(each.memory)) for each in sessions]
                completion.apply(rows, sessions)
            protect({key: len(indices) for key, indices in rows_by_key(keys, len(rows)).items()})
            self._keep(learner.feed(rows, keys, times, sessions=sessions))
            if is_first and not len(rows):
                models.blank = None
        if completion:
            self.alerts_ = [self._describer(alert.key).reworded(alert) for alert in self.alerts_]
        return self

    def predict(self, X: Any, keys: Any = None) -> Ints:
        """Return each row's cluster in its key's model, or -1. A model from `run` finds its key column."""
        return self._look_up(X, keys)[0]

    def outlier_score(self, X: Any, keys: Any = None) -> Floats:
        return self._look_up(X, keys)[1]

    def flush(self) -> Self:
        """Close each key's open window, unless it has too few rows for a cluster. Set `events_`."""
        with self._wholly() as protect:
            protect(dict.fromkeys(self.key_models))
            self._keep(KeyedLearner(self).flush())
        return self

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
        models = self.key_models.grown
        records = flat.records_of(what, models, self.events_, self.alerts_, self._describer)
        return flat.frame_of(
            what, records, models, shows_key=True, is_text="encoder" in self.model.get_params()
        )

    @property
    def n_clusters_(self) -> int:
        """How many current clusters there are, of all keys together."""
        return sum(model.n_clusters_ for model in self.key_models.grown.values())

    @property
    def models_(self) -> dict[str, StreamClusterer]:
        """The model of each key. Keys are kept as text."""
        self.key_models.grow(self.key_models.young)
        self.key_models.are_in_view = True
        return self.key_models.all

    @property
    def model(self) -> StreamClusterer:
        """The estimator that each key has a copy of."""
        return self.key_models.template

    @model.setter
    def model(self, model: StreamClusterer) -> None:
        if self.key_models.blank:
            raise InputError("model cannot be replaced in the middle of a stream. Make a new KeyedClusterer.")
        self.key_models.template = replace(model, **checked_parameters(model))

    @property
    def catalog_(self) -> dict[str, dict[int, CatalogEntry]]:
        """The catalog of each key."""
        return {key: {} for key in self.key_models} | {
            key: model.catalog_ for key, model in self.key_models.grown.items()
        }

    def save(self, file: str | os.PathLike[str] | IO[bytes]) -> None:
        """Write all the models to one file, which `driftnest.load` opens."""
        files.write(file, self.as_document())

    @property
    def n_rows_seen_(self) -> int:
        """How many rows have been learned, of all keys. A call that ends in an exception learns none."""
        blank = self.key_models.blank
        return blank.clock.n_rows if blank else 0

    def _repr_html_(self) -> str:
        caption = f"{self.model!r} for each key. Keys: {len(self.key_models):,}."
        return html_table(
            caption, ("key", "rows", "clusters"), busiest_keys(self.key_models), len(self.key_models)
        )

    def as_document(self, packed: Mapping[str, Any] | None = None) -> Document:
        """:meta private:"""
        last_call = {
            "labels": self.labels_,
            "scores": self.outlier_scores_,
            "events": self.events_,
            "alerts": self.alerts_,
        }
        content = stored_models(self.key_models, packed)
        content |= {"max_idle": self.max_idle, "metadata": self.metadata_, "last_call": last_call}
        return Document(files.FORMAT_VERSION, "keyed", KEYED.dump(content))

    @classmethod
    def from_content(cls, content: Any, scope: Scope) -> Self:
        """:meta private:"""
        stored = KEYED.load(content, scope)
        keyed = cls(stored["template"], max_idle=stored["max_idle"])
        keyed.metadata_ = dict(stored["metadata"])
        restore_models(keyed.key_models, stored)
        last_call = stored["last_call"]
        if last_call:
            keyed.labels_ = last_call["labels"]
            keyed.outlier_scores_ = last_call["scores"]
            keyed.events_ = last_call["events"]
            keyed.alerts_ = last_call["alerts"]
        return keyed

    def _keep(self, answer: Answer) -> None:
        self.labels_ = answer.labels
        self.outlier_scores_ = answer.scores
        self.events_ = with_profiles(answer.events)
        self.alerts_ = [alert for _, alert in answer.alerts]

    def _model_of(self, key: Any) -> StreamClusterer:
        if str(key) not in self.key_models:
            raise InputError(f"There is no key {key!r}.")
        return self.key_models[str(key)]

    def _describer(self, key: str | None) -> Describer:
        blank = self.key_models.blank
        assert blank
        metadata = self.metadata_ | self.key_models.metadata_of(key)
        return Describer.of(metadata, blank.names, blank.window.n_features)

    def _check_settings(self) -> None:
        """The user may have set them since the last call."""
        self.max_idle = checked_idle_limit(self.max_idle)
        blank = self.key_models.blank
        if blank:
            check_clock_for(self.max_idle, blank.clock.timed)
            self.model.factory.refuse_changed_parameters(blank)

    def _checked(self, X: Any) -> tuple[Floats, Names]:
        blank = self.key_models.blank
        if blank:
            return self.model.factory.later_rows(blank, X), blank.names
        return self.model.factory.first_rows(X)

    @contextmanager
    def _wholly(self) -> Iterator[Callable[[Mapping[str, int | None]], None]]:
        """Make the changes of a block, or none of them.

        Before it changes any key's model, the block must call the yielded function with each such key's
        number of new rows, or None for a flush.
        """
        saved = vars(self).copy()
        undos = [self.key_models.savepoint()]

        def protect(n_rows: Mapping[str, int | None]) -> None:
            for key in n_rows:
                model = self.key_models.all.get(key)
                if model:
                    undos.append(savepoint(model.stream_, n_rows[key]))

        try:
            yield protect
        except BaseException:
            vars(self).update(saved)
            for undo in undos:
                undo()
            raise

    def _look_up(self, X: Any, keys: Any) -> tuple[Ints, Floats]:
        models = self.key_models
        if keys is None:
            keys = frames.keys_of(X, self.metadata_)
        rows, completion = frames.parsed(X, self.metadata_, learns=False)
        if not completion:
            rows, _ = self._checked(rows)
        groups = rows_by_key(keys, len(rows))
        if completion:
            memories = {key: copy.deepcopy(models.metadata_of(key)) for key in groups}
            completion.apply(rows, [Session(key, groups[key], memories[key]) for key in groups])
        labels = np.full(len(rows), -1)
        scores = np.ones(len(rows))
        for key, indices in groups.items():
            if key in models and key not in models.young:
                labels[indices], scores[indices] = models[key].stream_.look_up(rows[indices])
        return labels, scores
