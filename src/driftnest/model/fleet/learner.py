"""The learner of a fleet."""

from collections.abc import Collection, Iterable, Iterator
from typing import Any

import numpy as np

from driftnest.kernels.arrays import Floats, Ints
from driftnest.model.expiry import check_clock_for, checked_idle_limit, idle_limit
from driftnest.model.fleet.driver import Driver
from driftnest.model.fleet.runs import has_levels, level_features
from driftnest.model.keys import MAX_KEYS, check_key_count, encoded_keys, rows_by_key
from driftnest.model.learner import Answer, Learner
from driftnest.model.models import Models
from driftnest.model.steps import Call, Outcome
from driftnest.model.stream import Stream
from driftnest.model.validation import Names
from driftnest.table.completion import Session
from driftnest.tracking.fleet.load import write_likeliest
from driftnest.tracking.fleet.members import Members
from driftnest.tracking.fleet.offsets import OFFSET


class FleetLearner(Learner):
    has_keys = True

    def __init__(self, model: Any) -> None:
        self.model = model
        self.models = _SharedModel(model)

    @property
    def driver(self) -> Driver:
        assert self.template.stream_  # It raises scikit-learn's error before any row.
        driver: Driver = self.model.driver
        return driver

    def begin(self, names: Names, n_features: int, timed: bool) -> Stream:
        stream = self.template.factory.start(np.empty((0, n_features)), names, timed)
        stream.set_notes((self.models.notes or {}).get(None, {}))
        self.drive(stream)
        return stream

    def drive(self, stream: Stream) -> None:
        """Start afresh on this stream."""
        check_clock_for(self.model.max_idle, stream.clock.timed)
        self.template.stream_ = stream
        self.model.driver = Driver.start(stream, idle_limit(self.model.max_idle))

    def sessions(self, keys: Any, times: Floats | None, n_rows: int, learns: bool) -> Iterable[Session]:
        """A key gets a memory only when someone reads its session, since most encodings need none."""
        for key, indices in rows_by_key(keys, n_rows).items():
            yield Session(key, indices, self.driver.members.memories.setdefault(key, {}))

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
        driver = self.driver
        stream = driver.stream
        names, indices = encoded_keys(keys, len(rows))
        if len(driver.members.names) + len(names) > MAX_KEYS:
            check_key_count(len({*driver.members.names, *names}))
        is_named = self.models.notes is not None
        call = Call.of(
            rows, times, scored=True, immediate=True, named=is_named, monitored=self.template.alerts
        )
        stream.settings = stream.settings | self.template.factory.alert_settings
        stream.outcome = Outcome()
        driver.max_idle = idle_limit(checked_idle_limit(self.model.max_idle))
        driver.feed(call, driver.members.enroll(names)[indices], learn)
        driver.drop_expired_keys()
        stream.pass_on_advice()
        events = stream.outcome.events
        return Answer(
            call.labels, call.scores_or_scratch(), events, driver.alerts, call.names, call.alert_scores
        )

    def flush(self, *, learn: bool = True) -> Answer:
        driver = self.driver
        stream = driver.stream
        stream.outcome = Outcome()
        driver.alerts = []
        if learn:
            driver.flush()
        elif self.template.alerts:
            driver.sweep(-1, is_last=True)
        stream.pass_on_advice()
        return Answer.at_the_end(self.template.events_, [alert for _, alert in driver.alerts])

    def reset_reference(self) -> None:
        if self.model.driver and self.model.driver.monitor:
            self.model.driver.monitor.reset_reference()

    def look_up(self, rows: Floats, keys: Any) -> tuple[Ints, Floats]:
        """Return labels and outlier scores, and change nothing. An unknown key has no offset."""
        members = self.driver.members
        names, indices = encoded_keys(keys, len(rows))
        numbers = np.array([members.numbers.get(name, -1) for name in names], np.int64)[indices]
        stream = self.driver.stream
        if has_levels(stream) and len(members.names):
            rows = rows - members.lines[numbers, OFFSET] * (numbers >= 0)[:, None]
            loads = np.empty(rows.shape)
            write_likeliest(rows, members.peers.loads, self.driver.usual_row, loads)
            rows -= loads * level_features(stream)
        return stream.look_up(rows)


class _SharedModel(Models):
    """One model, and many keys."""

    def __init__(self, fleet: Any) -> None:
        super().__init__(fleet.model)
        self._fleet = fleet

    @property
    def current_keys(self) -> Collection[Any]:
        return _CurrentKeys(self._fleet.driver.members) if self._fleet.driver else ()

    def n_rows_of(self, key: Any) -> int:
        members = self._fleet.driver.members
        return int(members.keys["n_rows"][members.numbers[key]]) if key in members.numbers else 0


class _CurrentKeys(Collection[str]):
    """Expired keys keep their numbers for a while, with no rows."""

    def __init__(self, members: Members) -> None:
        self._numbers = members.numbers
        self._n_rows = members.keys["n_rows"]

    def __contains__(self, key: Any) -> bool:
        return key in self._numbers and bool(self._n_rows[self._numbers[key]])

    def __iter__(self) -> Iterator[str]:
        return (key for key in self._numbers if key in self)

    def __len__(self) -> int:
        return int(np.count_nonzero(self._n_rows))
