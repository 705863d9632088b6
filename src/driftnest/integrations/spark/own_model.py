"""A key with a model of its own, on an executor."""

import io
from collections.abc import Iterator
from typing import Any

import numpy as np

from driftnest.api.algorithms import load
from driftnest.errors import InputError
from driftnest.integrations.spark.columns import feature_names
from driftnest.integrations.spark.job import NO_SEQUENCE, Job
from driftnest.integrations.spark.key_learner import Answered, KeyLearner
from driftnest.integrations.spark.results import alert_record, event_record
from driftnest.kernels.arrays import Floats, Ints
from driftnest.model.estimator import StreamClusterer
from driftnest.model.expiry import ending_of, has_expired, split_at_idle_gaps
from driftnest.model.keyed.models import model_for_key
from driftnest.model.parameters import checked_parameters
from driftnest.model.single import SingleLearner
from driftnest.model.steps import Outcome
from driftnest.storage.unversioned import ExpiredKey, dump_expired_key, is_same_setting, load_expired_key
from driftnest.tracking.catalog import Note

_FREE_PARAMETERS = "n_jobs", "alerts"  # A query may change these when it resumes.


class OwnModel(KeyLearner):
    """A key that has expired keeps only a line of JSON, so that its ids and numbers are not used again."""

    def __init__(self, job: Job, key: str | None, saved: bytes | None) -> None:
        super().__init__(job, key)
        self.model = model_for_key(job.template, key or "")
        self.next_id = 0
        self.deaths: list[dict[str, Any]] = []
        self.overs: list[dict[str, Any]] = []
        if not saved:
            return
        expired = load_expired_key(saved)
        if expired:
            self.sequence, self.next_id, self.deaths, self.overs = expired
        else:
            self._resume(load(io.BytesIO(saved)))

    def _resume(self, saved: StreamClusterer) -> None:
        wanted = checked_parameters(self.model) | {"features": self.job.features}
        before = checked_parameters(saved) | {"features": saved.metadata_["features"]}
        for name, value in wanted.items():
            if name not in _FREE_PARAMETERS and not is_same_setting(name, before[name], value):
                raise InputError(
                    f"Spark's checkpoint was made with other settings: {name} differs. "
                    "Set it back, or use a new checkpoint."
                )
        self.model = saved
        self.sequence = saved.metadata_["sequence"]
        saved.stream_.set_notes(self._notes)

    @property
    def learner(self) -> SingleLearner:
        learner = SingleLearner(self.model)
        learner.models.notes = None if self.job.notes is None else {None: self._notes}
        return learner

    def feed(self, rows: Floats, times: Floats | None) -> Iterator[Answered]:
        limit = self.job.max_idle
        indices = np.arange(len(rows))
        if times is None or not limit:
            yield from self._feed_session(rows, times, indices)
            return
        last_seen = self.last_seen
        clock = np.maximum.accumulate(times if last_seen is None else np.maximum(times, last_seen))
        for session in split_at_idle_gaps(indices, clock, limit):
            if self.last_seen is not None and has_expired(self.last_seen, times[session[0]], limit):
                self.expire()
            yield from self._feed_session(rows, times, session)

    def look_up(self, rows: Floats) -> tuple[Ints, Floats]:
        return self.model.stream_.look_up(rows)

    def expire(self) -> None:
        """Its deaths and the ends of its alerts wait for its next row."""
        stream = self.learner.stream
        if not stream or not self.job.max_idle:
            return
        ending = ending_of(stream, self.key or "", stream.clock.last_row_time + self.job.max_idle)
        self.next_id = ending.next_id
        self.deaths = list(map(event_record, ending.deaths))
        self.overs = list(map(alert_record, ending.overs))
        self.model = model_for_key(self.job.template, self.key or "")

    def saved(self) -> bytes | None:
        stream = self.learner.stream
        if not stream:
            if self.sequence == NO_SEQUENCE:
                return None
            return dump_expired_key(ExpiredKey(self.sequence, self.next_id, self.deaths, self.overs))
        stream.outcome = Outcome()  # The last call's labels are no state.
        stream.metadata["sequence"] = self.sequence
        file = io.BytesIO()
        self.model.save(file)
        return file.getvalue()

    @property
    def _notes(self) -> dict[int, Note]:
        return (self.job.notes or {}).get(self.key, {})

    def _feed_session(self, rows: Floats, times: Floats | None, session: Ints) -> Iterator[Answered]:
        """Each part ends with a window, so that an event lands on the row that confirmed it."""
        job = self.job
        model = self.model
        model.alerts = job.has_alerts
        learner = self.learner
        if not learner.stream:
            stream = learner.begin(feature_names(job.features, rows.shape[1]), rows.shape[1], job.is_timed)
            stream.metadata["features"] = job.features
            stream.tracker.ids.next_id = self.next_id
        window_ends = np.arange(model.window_size - model.n_open_rows_, len(session), model.window_size)
        for part in np.split(session, window_ends):
            answer = learner.feed(rows[part], None, None if times is None else times[part], immediate=True)
            yield Answered(part, answer, self.deaths, self.overs)
            self.deaths = []
            self.overs = []
