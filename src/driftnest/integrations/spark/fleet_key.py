"""One key of a saved fleet on an executor. The model is shared, and a key stores only its own state."""

import copy
import functools
import io
from collections.abc import Iterator
from typing import Any

import numpy as np

from driftnest.api.algorithms import load
from driftnest.errors import InputError
from driftnest.integrations.spark.job import Job
from driftnest.integrations.spark.key_learner import Answered, KeyLearner
from driftnest.kernels.arrays import Floats, Ints
from driftnest.model.fleet.driver import Driver, the_monitor_has_known_keys
from driftnest.model.fleet.estimator import FleetClusterer
from driftnest.model.fleet.learner import FleetLearner
from driftnest.monitor.monitor import Monitor
from driftnest.storage import files
from driftnest.storage.container import Document
from driftnest.storage.declare import schema_of
from driftnest.storage.kinds import FEATURES, Maybe, Record, Scope, integer
from driftnest.table.columns import Column, folded
from driftnest.table.encoding import Encoding
from driftnest.tracking.fleet.members import Members

# What Spark's state store holds of one key.
FLEET_KEY = Record(
    sequence=integer(-(2**63), 2**63 - 1), members=schema_of(Members), monitor=Maybe(schema_of(Monitor))
).rule(the_monitor_has_known_keys)


def packed(fleet: FleetClusterer, features: list[str], is_timed: bool, max_idle: Any) -> bytes:
    """Return the fleet as executors get it, or say why they could not apply it."""
    if not fleet.n_rows_seen_ or max_idle is not None:
        raise InputError(
            "On Spark a fleet cannot learn or expire. Give one that has seen rows, and no max_idle."
        )
    columns = _columns(fleet)
    stream = FleetLearner(fleet).stream
    assert stream
    others = [each.name for each in columns if each.kind not in ("number", "boolean") or each.is_rate]
    if others:
        raise InputError(f"On Spark a fleet takes only plain numbers, and {others[0]!r} is none.")
    if len(features) > 1 and stream.names and [*map(folded, features)] != [*map(folded, stream.names)]:
        raise InputError(f"The fleet takes the features {', '.join(stream.names)}, in that order.")
    stream.clock.check(is_timed)
    file = io.BytesIO()
    fleet.save(file)
    return file.getvalue()


def _columns(fleet: FleetClusterer) -> list[Column]:
    return Encoding.from_plain(fleet.metadata_.get("columns", [])).features


@functools.lru_cache(1)
def _opened(saved: bytes, notes: str) -> tuple[FleetClusterer, Driver]:
    """Return the fleet, and a copy of its driver that keeps the state of all keys.

    Notes change the fleet, so other notes need another copy of it.
    """
    fleet = load(io.BytesIO(saved))
    return fleet, copy.copy(FleetLearner(fleet).driver)


class FleetKey(KeyLearner):
    members: Members
    monitor: Monitor | None

    def __init__(self, job: Job, key: str | None, saved: bytes | None) -> None:
        super().__init__(job, key)
        assert job.fleet
        self.fleet, everyone = _opened(job.fleet, repr(job.notes))
        if saved:
            stored = files.read(io.BytesIO(saved), "Spark's checkpoint", lambda _: self)
            self.sequence = stored["sequence"]
            self.members = stored["members"]
            self.monitor = stored["monitor"]
            return
        known = everyone.members.numbers
        numbers = np.array([known[key]] if key in known else [], np.int64)
        self.members = everyone.members.alone(numbers)
        self.monitor = everyone.monitor and everyone.monitor.only(numbers)

    @property
    def learner(self) -> FleetLearner:
        """Keys take turns with one fleet, so each puts its own state in first."""
        learner = FleetLearner(self.fleet)
        learner.template.alerts = self.job.has_alerts
        learner.driver.members = self.members
        learner.driver.monitor = self.monitor
        self.fleet.max_idle = None
        if self.job.notes is not None:
            learner.models.use_notes(self.job.notes)
        return learner

    def feed(self, rows: Floats, times: Floats | None) -> Iterator[Answered]:
        learner = self.learner
        answer = learner.feed(self._features(rows, learner), [self.key] * len(rows), times, learn=False)
        self.monitor = learner.driver.monitor
        yield Answered(np.arange(len(rows)), answer)

    def look_up(self, rows: Floats) -> tuple[Ints, Floats]:
        learner = self.learner
        return learner.look_up(self._features(rows, learner), [self.key] * len(rows))

    def expire(self) -> None:
        """On Spark, the keys of a fleet do not expire."""

    def saved(self) -> bytes | None:
        content = FLEET_KEY.dump(
            {"sequence": self.sequence, "members": self.members.trimmed(), "monitor": self.monitor}
        )
        file = io.BytesIO()
        files.write(file, Document(files.FORMAT_VERSION, "fleet key", content))
        return file.getvalue()

    def from_content(self, content: Any, scope: Scope) -> Any:
        scope.sizes[FEATURES] = self.fleet.model.n_features_in_
        return FLEET_KEY.load(content, scope)

    def _features(self, rows: Floats, learner: FleetLearner) -> Floats:
        values = [
            column.feature_value(cells) for column, cells in zip(_columns(self.fleet), rows.T, strict=False)
        ]
        return learner.template.factory.later_rows(
            learner.driver.stream, np.column_stack(values) if values else rows
        )
