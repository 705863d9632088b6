"""One key of a saved fleet on an executor. The model is shared, and a key stores only its own state."""

import functools
import io
from typing import Any

import numpy as np

from driftnest.api.algorithms import load
from driftnest.errors import InputError
from driftnest.integrations.spark.key_learner import NO_SEQUENCE, Job, KeyLearner
from driftnest.kernels.arrays import Floats, Ints
from driftnest.model.fleet.estimator import FleetClusterer
from driftnest.model.learner import Answer, FleetLearner
from driftnest.monitor.monitor import Monitor
from driftnest.storage import files
from driftnest.storage.container import Document
from driftnest.storage.kinds import FEATURES, Scope
from driftnest.storage.schema.fleets import FLEET_KEY
from driftnest.table.columns import Column, folded
from driftnest.table.encoding import Encoding
from driftnest.tracking.fleet.members import Members


def packed(fleet: FleetClusterer, features: list[str], is_timed: bool, max_idle: Any) -> bytes:
    """Return the fleet as executors get it, or say why they could not apply it."""
    if not fleet.n_rows_seen_ or max_idle is not None:
        raise InputError(
            "On Spark a fleet cannot learn or expire. Give one that has seen rows, and no max_idle."
        )
    columns, stream = _columns(fleet), fleet.model._stream
    if others := [each.name for each in columns if each.kind not in ("number", "boolean") or each.is_rate]:
        raise InputError(f"On Spark a fleet takes only plain numbers, and {others[0]!r} is none.")
    if len(features) > 1 and stream.names and [*map(folded, features)] != [*map(folded, stream.names)]:
        raise InputError(f"The fleet takes the features {', '.join(stream.names)}, in that order.")
    stream.clock.check(is_timed)
    fleet.save(file := io.BytesIO())
    return file.getvalue()


def _columns(fleet: FleetClusterer) -> list[Column]:
    return Encoding.from_plain(fleet.metadata_.get("columns", [])).features


@functools.lru_cache(1)
def _opened(saved: bytes, notes: str) -> tuple[FleetClusterer, Members, Monitor | None]:
    fleet = load(io.BytesIO(saved))
    return fleet, fleet._fitted.members, fleet._fitted.monitor


class FleetKey(KeyLearner):
    members: Members
    monitor: Monitor | None

    def __init__(self, job: Job, key: str | None, saved: bytes | None = None) -> None:
        assert job.fleet
        self.fleet, everyone, monitor = _opened(job.fleet, repr(job.notes))
        self.job, self.key, self.model, self.deaths, self.overs = job, key, self.fleet.model, [], []
        if saved:
            self.sequence, self.members, self.monitor = files.read(
                io.BytesIO(saved), "Spark's checkpoint", lambda _: self
            )
            return
        numbers = np.array([everyone.numbers[key]] if key in everyone.numbers else [], np.int64)
        self.sequence = NO_SEQUENCE
        self.members = everyone.alone(numbers)
        self.monitor = monitor and monitor.only(numbers)

    def saved(self) -> bytes | None:
        content = FLEET_KEY.dump(
            {"sequence": self.sequence, "members": self.members.trimmed(), "monitor": self.monitor}
        )
        files.write(file := io.BytesIO(), Document(files.FORMAT_VERSION, "fleet key", content))
        return file.getvalue()

    def _from_content(self, content: Any, scope: Scope) -> tuple[int, Members, Monitor | None]:
        scope.sizes[FEATURES] = self.model.n_features_in_
        stored = FLEET_KEY.load(content, scope)
        return stored["sequence"], stored["members"], stored["monitor"]

    def _learner(self) -> Any:
        learner, self.fleet._fitted.members = FleetLearner(self.fleet), self.members
        self.fleet._fitted.monitor = self.monitor
        self.fleet._fitted.max_idle, self.model.alerts = None, self.job.has_alerts
        if self.job.notes is not None:
            learner.use_notes(self.job.notes)
        return learner

    def _answers(self, rows: Floats, times: Floats | None, places: Ints) -> Any:
        own, keys = self._features(rows[places]), [self.key] * len(places)
        answer: Answer = self._learner().feed(
            own, keys, None if times is None else times[places], learn=False
        )
        self.monitor = self.fleet._fitted.monitor
        yield places, answer

    def _look_up(self, rows: Floats) -> tuple[Ints, Floats]:
        return self._learner().model._look_up(self._features(rows), [self.key] * len(rows))

    def _features(self, rows: Floats) -> Floats:
        values = [
            column.feature_value(cells) for column, cells in zip(_columns(self.fleet), rows.T, strict=False)
        ]
        return self._learner().checked(np.column_stack(values) if values else rows)
