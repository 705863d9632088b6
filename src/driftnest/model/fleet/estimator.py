"""The public face of a fleet."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import IO, Any, Self

import numpy as np
from sklearn.base import clone

from driftnest.errors import InputError
from driftnest.kernels.arrays import Floats, Ints
from driftnest.model.estimator import StreamClusterer
from driftnest.model.fleet.driver import Driver
from driftnest.model.keys import MAX_KEYS, checked_idle_limit, encoded_keys, idle_limit
from driftnest.model.parameters import checked_parameters
from driftnest.model.recovery import copied, savepoint
from driftnest.model.results import describer_for
from driftnest.model.steps import Call, Outcome
from driftnest.model.stream import Stream
from driftnest.model.validation import as_times, timestamps_of
from driftnest.monitor.alert import Alert
from driftnest.storage import files
from driftnest.storage.container import Document
from driftnest.storage.kinds import Scope, require
from driftnest.storage.schema.fleets import FLEET
from driftnest.table import flat, frames
from driftnest.tracking.catalog import CatalogEntry
from driftnest.tracking.events import Event
from driftnest.tracking.fleet.offsets import OFFSET
from driftnest.tracking.fleet.peers import unlike_peers


class FleetClusterer:
    """One model for many keys of one kind, so that an id and its name mean the same on each.

    Each key keeps only its offset from its peers, and its own episodes. Labels are immediate.

    Parameters
    ----------
    model : The estimator to copy. Only its parameters are used.
    max_idle : Forget a key that has had no row for longer than this: in rows of all keys together, or in
        the unit of the timestamps, or as a duration such as "10min". Its open alerts end.

    Attributes
    ----------
    model : The shared model. Its rows are those of all keys, less their offsets.
    labels_, outlier_scores_ : For each row of the last call, from the rows before it.
    alerts_ : The alerts of the last call, if the model has `alerts=True`. Each has a `key`, and its `row`
        counts that key's rows.

    Examples
    --------
    >>> from driftnest import ACSC, FleetClusterer
    >>> fleet = FleetClusterer(ACSC(1.0)).partial_fit([[0], [9]] * 10, ["north", "south"] * 10)
    >>> fleet.predict([[0], [0]], ["north", "west"]).tolist()
    [0, 0]
    """

    def __init__(self, model: StreamClusterer, *, max_idle: Any = None) -> None:
        self.model: StreamClusterer = clone(model).set_params(**checked_parameters(model))
        self.max_idle = checked_idle_limit(max_idle)
        self.labels_ = np.empty(0, np.int64)
        self.outlier_scores_ = np.empty(0)
        self.alerts_: list[Alert] = []
        self._driver: Driver | None = None

    def partial_fit(self, X: Any, keys: Any, *, timestamps: Any = None) -> Self:
        """Learn the next rows, each under its key. A call that ends in an exception changes nothing."""
        stream = self._driver.stream if self._driver else None
        timestamps = timestamps_of(X, timestamps, stream.clock if stream else None)
        with self._wholly():
            if stream and stream.clock.n_rows:
                rows = self.model._check_rows(stream, X, learns=True)
                if len(rows):
                    stream.clock.check(timestamps is not None)
            else:
                stream, rows = self.model._begin(X, timestamps is not None)
                self._drive(stream)
            times = None if timestamps is None else as_times(timestamps, len(rows))
            self._feed(rows, keys, times, learns=True)
            if "columns" in stream.metadata and self.alerts_:
                self.alerts_ = list(map(describer_for(stream).reworded, self.alerts_))
        return self

    def predict(self, X: Any, keys: Any = None) -> Ints:
        """Return each row's cluster, or -1. An unknown key has no offset."""
        return self._look_up(*self._asked(X, keys))[0]

    def outlier_score(self, X: Any, keys: Any = None) -> Floats:
        return self._look_up(*self._asked(X, keys))[1]

    def flush(self) -> Self:
        """Close the open window, and raise the pages that still wait for their key's next row."""
        with self._wholly():
            self._flush()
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
        stream = self._fitted.stream
        models = {None: self.model}
        records = flat.records_of(what, models, self.events_, self.alerts_, lambda _: describer_for(stream))
        return flat.frame_of(
            what, records, models, shows_key=what == "alerts", is_text="encoder" in stream.settings
        )

    def unlike_peers(self) -> dict[str, str]:
        """Return the keys that are unlike the others, each with the reason."""
        stream = self._fitted.stream
        names = stream.names or [f"feature {number}" for number in range(stream.window.n_features)]
        return unlike_peers(self._fitted.members, names)

    def save(self, file: str | os.PathLike[str] | IO[bytes]) -> None:
        """Write the model and all keys to one file, which `driftnest.load` opens."""
        files.write(file, self._document())

    @property
    def keys_(self) -> list[str]:
        """The keys, as text, in order of first appearance."""
        members = self._fitted.members
        return [
            name
            for name, n_rows in zip(members.names, members.keys["n_rows"].tolist(), strict=False)
            if n_rows
        ]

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
        return self._driver.members.n_rows if self._driver else 0

    def _repr_html_(self) -> str | None:
        return self.model._repr_html_()

    @property
    def _fitted(self) -> Driver:
        assert self.model._fitted
        assert self._driver
        return self._driver

    @contextmanager
    def _wholly(self) -> Iterator[None]:
        """Make the changes of a block, or none of them."""
        of_fleet = vars(self).copy()
        of_model = vars(self.model).copy()
        driver = self._driver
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

    def _flush(self) -> None:
        driver = self._fitted
        driver.stream.outcome = Outcome()
        driver.flush()
        self.labels_ = self.labels_[:0]
        self.outlier_scores_ = self.outlier_scores_[:0]
        self.alerts_ = [alert for _, alert in driver.alerts]
        self.model._warn()

    def _drive(self, stream: Stream) -> None:
        if isinstance(self.max_idle, timedelta) and not stream.clock.timed:
            raise InputError("A duration as the idle limit needs rows with timestamps.")
        self.model._stream = stream
        self._driver = Driver.start(stream, idle_limit(self.max_idle))

    def _feed(self, rows: Floats, keys: Any, times: Floats | None, learns: bool, named: bool = False) -> Call:
        driver = self._fitted
        names, places = encoded_keys(keys, len(rows))
        if len(driver.members.names) + len(names) > MAX_KEYS < len({*driver.members.names, *names}):
            raise InputError(f"There are over {MAX_KEYS:,} keys, which is the limit. Let idle ones expire.")
        call = Call.of(rows, times, scored=True, immediate=True, named=named, monitored=self.model.alerts)
        stream = driver.stream
        stream.settings = stream.settings | self.model._alert_settings()
        stream.outcome = Outcome()
        driver.feed(call, driver.members.enroll(names)[places], learns)
        driver.drop_expired_keys()
        self.labels_ = call.labels
        self.outlier_scores_ = call.scores_or_scratch()
        self.alerts_ = [alert for _, alert in driver.alerts]
        self.model._warn()
        return call

    def _asked(self, X: Any, keys: Any) -> tuple[Floats, Any]:
        if keys is None:
            keys = frames.keys_of(X, self.metadata_)
        return self.model._check_rows(self.model._fitted, X), keys

    def _look_up(self, rows: Floats, keys: Any) -> tuple[Ints, Floats]:
        members = self._fitted.members
        names, places = encoded_keys(keys, len(rows))
        numbers = np.array([members.numbers.get(name, -1) for name in names], np.int64)[places]
        if rows.dtype != object and len(members.names):
            rows = rows - members.lines[numbers, OFFSET] * (numbers >= 0)[:, None]
        return self._fitted.stream.look_up(rows)

    def _document(self) -> Document:
        empty = {
            "open_rows": np.zeros((2, 0), np.int64),
            "outlier_keys": np.zeros(0, np.int64),
            "members": None,
            "monitor": None,
        }
        content: dict[str, Any] = empty | dict.fromkeys(("outlier_rows", "centers"), np.zeros((0, 0)))
        driver = self._driver
        if driver:
            monitor = driver.monitor and driver.monitor.only(np.arange(len(driver.members.names)))
            content = vars(driver) | {"members": driver.members.trimmed(), "monitor": monitor}
        return Document(
            files.FORMAT_VERSION,
            "fleet",
            FLEET.dump(content | {"model": self.model, "max_idle": self.max_idle}),
        )

    @classmethod
    def _from_content(cls, content: Any, scope: Scope) -> Self:
        stored = FLEET.load(content, scope)
        model = stored.pop("model")
        fleet = cls(model, max_idle=stored.pop("max_idle"))
        members = stored["members"]
        if members:
            stream = model._fitted
            fleet._drive(stream)
            blank = fleet._fitted
            widths = {members.noise.shape[1], stored["centers"].shape[1], stream.window.n_features}
            require(len(widths) == 1, "the keys take other rows")
            require(stored["open_rows"].shape[1] == stream.window.n_open, "the open window has other rows")
            fleet.model = model
            fleet._driver = Driver(stream, max_idle=blank.max_idle, **stored)
        return fleet
