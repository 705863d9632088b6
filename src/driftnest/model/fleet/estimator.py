"""The public face of a fleet."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import IO, Any, Self

import numpy as np

from driftnest.kernels.arrays import Floats, Ints
from driftnest.model.copying import copied
from driftnest.model.estimator import StreamClusterer
from driftnest.model.expiry import checked_idle_limit
from driftnest.model.fleet.driver import Driver
from driftnest.model.fleet.learner import FleetLearner
from driftnest.model.learner import Answer
from driftnest.model.parameters import checked_parameters
from driftnest.model.recovery import savepoint
from driftnest.model.results import describer_for
from driftnest.model.validation import as_times, timestamps_of
from driftnest.monitor.alert import Alert
from driftnest.storage import files
from driftnest.storage.container import Document
from driftnest.storage.declare import schema_of
from driftnest.storage.kinds import Free, Maybe, Model, Scope, require
from driftnest.table import flat, frames
from driftnest.tracking.catalog import CatalogEntry
from driftnest.tracking.events import Event
from driftnest.tracking.fleet.members import Members
from driftnest.tracking.fleet.unlike import unlike_peers

# A fleet that has seen no rows has no members.
FLEET = schema_of(Driver).extended(model=Model(), max_idle=Free(), members=Maybe(schema_of(Members)))


class FleetClusterer:
    """One model for many keys of one kind, so that an id and its name mean the same on each.

    Each key keeps only its offset from its peers, and its own episodes. Labels are immediate.

    Parameters
    ----------
    model : StreamClusterer
        The estimator to copy. Only its parameters are used.
    max_idle : float, timedelta or str, default=None
        Forget a key that has had no row for longer than this: in rows of all keys together, or in the unit
        of the timestamps, or as a duration such as "10min". Its open alerts end.

    Attributes
    ----------
    model : StreamClusterer
        The shared model. Its rows are those of all keys, less their offsets.
    labels_, outlier_scores_ : ndarray of shape (n_rows,)
        For each row of the last call, from the rows before it.
    alerts_ : list of Alert
        The alerts of the last call, if the model has `alerts=True`. Each has a `key`, and its `row` counts
        that key's rows.

    Examples
    --------
    >>> from driftnest import ACSC, FleetClusterer
    >>> fleet = FleetClusterer(ACSC(1.0)).partial_fit([[0], [9]] * 10, ["north", "south"] * 10)
    >>> fleet.predict([[0], [0]], ["north", "west"]).tolist()
    [0, 0]
    """

    def __init__(self, model: StreamClusterer, *, max_idle: Any = None) -> None:
        self.model: StreamClusterer = replace(model, **checked_parameters(model))
        self.max_idle = checked_idle_limit(max_idle)
        self.labels_ = np.empty(0, np.int64)
        self.outlier_scores_ = np.empty(0)
        self.alerts_: list[Alert] = []
        self.driver: Driver | None = None

    def partial_fit(self, X: Any, keys: Any, *, timestamps: Any = None) -> Self:
        """Learn the next rows, each under its key. A call that ends in an exception changes nothing."""
        stream = self.driver.stream if self.driver else None
        timestamps = timestamps_of(X, timestamps, stream.clock if stream else None)
        learner = FleetLearner(self)
        with self._wholly():
            if stream and stream.clock.n_rows:
                if stream.may_have_other_settings:
                    self.model.factory.refuse_changed_parameters(stream)
                rows = self.model.factory.later_rows(stream, X, learns=True)
                if len(rows):
                    stream.clock.check(timestamps is not None)
            else:
                stream, rows = self.model.factory.stream_for(X, timestamps is not None)
                learner.drive(stream)
            times = None if timestamps is None else as_times(timestamps, len(rows))
            self._keep(learner.feed(rows, keys, times))
            if "columns" in stream.metadata and self.alerts_:
                self.alerts_ = list(map(describer_for(stream).reworded, self.alerts_))
        return self

    def predict(self, X: Any, keys: Any = None) -> Ints:
        """Return each row's cluster, or -1. An unknown key has no offset."""
        return self._look_up(X, keys)[0]

    def outlier_score(self, X: Any, keys: Any = None) -> Floats:
        return self._look_up(X, keys)[1]

    def flush(self) -> Self:
        """Close the open window, and raise the pages that still wait for their key's next row."""
        with self._wholly():
            self._keep(FleetLearner(self).flush())
        return self

    def annotate(self, cluster: int, *, name: str | None = None, muted: bool | None = None) -> Self:
        """Name or mute a cluster, on all keys."""
        self.model.annotate(cluster, name=name, muted=muted)
        return self

    def merge(self, cluster: int, into: int | None) -> Self:
        """Show a cluster under another's id, on all keys. None undoes it."""
        self.model.merge(cluster, into)
        return self

    def mark_false(self, alert: Alert, *, undo: bool = False) -> Self:
        """Silence alerts like this one, on all keys."""
        self.model.mark_false(alert, undo=undo)
        return self

    def similar(self, row: Any, n: int = 5) -> dict[int, float]:
        """Return the ids most like a row or a text, each with a likeness from 0 to 1."""
        return self.model.similar(row, n)

    def to_frame(self, what: str = "catalog") -> Any:
        """Return the "catalog", or the last call's "events" or "alerts", as a flat pandas data frame."""
        stream = self._started.stream
        models = {None: self.model}
        records = flat.records_of(what, models, self.events_, self.alerts_, lambda _: describer_for(stream))
        return flat.frame_of(
            what, records, models, shows_key=what == "alerts", is_text="encoder" in stream.settings
        )

    def unlike_peers(self) -> dict[str, str]:
        """Return the keys that are unlike the others, each with the reason."""
        stream = self._started.stream
        names = stream.names or [f"feature {number}" for number in range(stream.window.n_features)]
        return unlike_peers(self._started.members, names)

    def save(self, file: str | os.PathLike[str] | IO[bytes]) -> None:
        """Write the model and all keys to one file, which `driftnest.load` opens."""
        files.write(file, self.as_document())

    @property
    def keys_(self) -> list[str]:
        """The keys, as text, in order of first appearance."""
        return list(FleetLearner(self).models.current_keys)

    @property
    def events_(self) -> list[Event]:
        """The events of the last call. They are those of the whole fleet, and have no key."""
        return self.model.events_

    @property
    def catalog_(self) -> dict[int, CatalogEntry]:
        return self.model.catalog_

    @property
    def n_clusters_(self) -> int:
        return self.model.n_clusters_

    @property
    def metadata_(self) -> dict[str, Any]:
        return self.model.metadata_

    @property
    def n_rows_seen_(self) -> int:
        return self.driver.members.n_rows if self.driver else 0

    def _repr_html_(self) -> str | None:
        return self.model._repr_html_()

    @property
    def _started(self) -> Driver:
        return FleetLearner(self).driver

    @contextmanager
    def _wholly(self) -> Iterator[None]:
        """Make the changes of a block, or none of them."""
        of_fleet = vars(self).copy()
        of_model = vars(self.model).copy()
        driver = self.driver
        if driver:
            stream = driver.stream
            undo = savepoint(stream)
            metadata = copied(stream.metadata)
            of_driver = {name: copied(part) for name, part in vars(driver).items() if part is not stream}
        try:
            yield
        except BaseException:
            self.__dict__ = of_fleet
            self.model.__dict__.clear()
            self.model.__dict__.update(of_model)
            if driver:
                undo()
                stream.metadata = metadata
                vars(driver).update(of_driver)
            raise

    def _keep(self, answer: Answer) -> None:
        self.labels_ = answer.labels
        self.outlier_scores_ = answer.scores
        self.alerts_ = [alert for _, alert in answer.alerts]

    def _look_up(self, X: Any, keys: Any) -> tuple[Ints, Floats]:
        if keys is None:
            keys = frames.keys_of(X, self.metadata_)
        rows = self.model.factory.later_rows(self.model.stream_, X)
        return FleetLearner(self).look_up(rows, keys)

    def as_document(self) -> Document:
        """:meta private:"""
        empty = {
            "open_rows": np.zeros((2, 0), np.int64),
            "members": None,
            "monitor": None,
        }
        content: dict[str, Any] = empty | {"centers": np.zeros((0, 0))}
        driver = self.driver
        if driver:
            monitor = driver.monitor and driver.monitor.only(np.arange(len(driver.members.names)))
            content = vars(driver) | {"members": driver.members.trimmed(), "monitor": monitor}
        return Document(
            files.FORMAT_VERSION,
            "fleet",
            FLEET.dump(content | {"model": self.model, "max_idle": self.max_idle}),
        )

    @classmethod
    def from_content(cls, content: Any, scope: Scope) -> Self:
        """:meta private:"""
        stored = FLEET.load(content, scope)
        model = stored.pop("model")
        fleet = cls(model, max_idle=stored.pop("max_idle"))
        members = stored["members"]
        if members:
            stream = model.stream_
            FleetLearner(fleet).drive(stream)
            blank = fleet._started
            widths = {members.noise.shape[1], stored["centers"].shape[1], stream.window.n_features}
            require(len(widths) == 1, "the keys take other rows")
            require(stored["open_rows"].shape[1] == stream.window.n_open, "the open window has other rows")
            fleet.model = model
            fleet.driver = Driver(stream, max_idle=blank.max_idle, **stored)
        return fleet
