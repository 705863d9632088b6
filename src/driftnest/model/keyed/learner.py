"""Hand each key's rows to its own stream, and end the keys that expire."""

import copy
import math
from collections.abc import Iterable, Iterator
from contextlib import closing
from functools import partial
from typing import Any

import numpy as np

from driftnest.errors import warn
from driftnest.kernels.arrays import Floats, Ints
from driftnest.model.engine import drop_caches
from driftnest.model.expiry import (
    Ending,
    check_clock_for,
    ending_of,
    has_expired,
    idle_limit,
    split_at_idle_gaps,
)
from driftnest.model.judging import end_judging, judge
from driftnest.model.keyed.models import KeyModels, YoungKey
from driftnest.model.keys import check_key_count, rows_by_key
from driftnest.model.learner import Answer, Learner
from driftnest.model.parameters import thread_count
from driftnest.model.steps import Call, Outcome
from driftnest.model.stream import Stream
from driftnest.model.threads import results_in_order
from driftnest.model.validation import Names
from driftnest.monitor.alert import Alert
from driftnest.monitor.wording import with_key
from driftnest.table.completion import Session
from driftnest.tracking.events import Event, altered

_EXPIRED_KEYS_KEPT = 100_000
_ROWS_IN_A_JOB = 500


class KeyedLearner(Learner):
    is_keyed = True
    has_keys = True
    models: KeyModels

    def __init__(self, model: Any) -> None:
        self.model = model
        self.models = model.key_models
        self.limit = idle_limit(model.max_idle)

    @property
    def stream(self) -> Stream | None:
        return self.models.blank

    def begin(self, names: Names, n_features: int, timed: bool) -> Stream:
        check_clock_for(self.model.max_idle, timed)
        self.models.blank = self.template.factory.start(np.empty((0, n_features)), names, timed)
        return self.models.blank

    def sessions(self, keys: Any, times: Floats | None, n_rows: int, learns: bool) -> list[Session]:
        """Cut each key's rows wherever it will expire. Later parts get an empty memory. No state changes."""
        models = self.models
        groups = rows_by_key(keys, n_rows)
        if not (learns and self.limit and groups):
            return [Session(key, indices, models.metadata_of(key)) for key, indices in groups.items()]
        assert models.blank
        moments = copy.copy(models.blank.clock).tick(times, n_rows)
        sessions = []
        for key, indices in groups.items():
            first, *later = split_at_idle_gaps(indices, moments, self.limit)
            memory = {} if self._has_expired(key, moments[first[0]]) else models.metadata_of(key)
            sessions.append(Session(key, first, memory))
            sessions += [Session(key, part, {}) for part in later]
        return sessions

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
        models = self.models
        self._drop_last_results()
        if not learn:
            return judge(models, rows, keys, times)
        assert models.blank
        sessions = list(sessions or self.sessions(keys, times, len(rows), learns=True))
        fed_keys: list[Any] = [session.key for session in sessions]
        check_key_count(len(models) + len(set(fed_keys).difference(models.all)))
        if len(models.changed) > 2 * len(models):  # With no checkpoint, keys that expire would pile up.
            models.changed = frozenset(models.changed & models.all.keys())
        models.changed = models.changed.union(fed_keys)

        is_named = models.notes is not None
        call = Call.of(
            rows, times, scored=True, immediate=True, named=is_named, monitored=self.template.alerts
        )
        call.labels[:] = -1  # A young key's rows keep these.
        call.scores_or_scratch()[:] = 1.0
        moments = models.blank.clock.tick(times, len(rows)) if len(rows) else np.empty(0)
        n_threads = thread_count(self.model.n_jobs)
        order = [*models, *fed_keys] if n_threads > 1 else None
        jobs = (partial(self._learn_sessions, job, call, moments) for job in _jobs(sessions))
        events: list[Event] = []
        alerts: list[tuple[int, Alert]] = []
        # Closing waits for the threads, which must not outlast an exception.
        with closing(results_in_order(jobs, n_threads)) as results:
            for job_events, job_alerts in results:
                events += job_events
                alerts += job_alerts
        if order:  # Threads add keys in any order.
            for key in dict.fromkeys(order):
                models.all[key] = models.all.pop(key)
        for ending in self._expire_idle_keys(models.blank.clock.now):
            events += ending.deaths
            alerts += [(len(rows) - 1, over) for over in ending.overs]
        alerts.sort(key=lambda each: each[0])
        self._pass_on_advice()
        return Answer(call.labels, call.scores_or_scratch(), events, alerts, call.names, call.alert_scores)

    def flush(self, *, learn: bool = True) -> Answer:
        """A key with too few rows for a cluster keeps its window open."""
        models = self.models
        if not learn:
            return end_judging(models)
        models.changed = frozenset(models)
        fewest = self.template.factory.settings["min_cluster_size"] if models.most_young_rows else 0
        events = []
        alerts = []
        for key in [key for key in models if models.n_rows_of(key) >= fewest]:
            stream = models[key].stream_
            stream.outcome = Outcome()
            stream.flush()
            assert models.blank
            stream.tell_if_silent(models.blank.clock.now)
            outcome = self._take_outcome(key, stream)
            events += outcome.events
            alerts += outcome.alerts
        self._pass_on_advice()
        return Answer.at_the_end(events, alerts)

    def _learn_sessions(
        self, sessions: list[Any], call: Call, moments: Floats
    ) -> tuple[list[Event], list[tuple[int, Alert]]]:
        """``moments`` are the rows' times on the clock of all keys."""
        models = self.models
        most_young_rows = models.most_young_rows
        alert_settings = self.template.factory.alert_settings
        events = []
        alerts = []
        for key, indices, memory in sessions:
            if self.limit and self._has_expired(key, moments[indices[0]]):
                ending = self._expire(key)
                events += ending.deaths
                alerts += [(int(indices[0]), over) for over in ending.overs]
            if key not in models.last_seen:
                first_id = models.next_ids.pop(key, models.least_id)
                models.hold(key, YoungKey(call.rows[:0], None, memory, first_id))
            models.last_seen[key] = moments.item(indices.item(-1))
            if models.may_wait(key) and models.n_rows_of(key) + len(indices) <= most_young_rows:
                times = None if call.timestamps is None else call.timestamps[indices]
                models.hold(key, models.young[key].longer(call.rows.take(indices, 0), times, memory))
                continue
            stream = models[key].stream_
            stream.metadata = memory
            stream.outcome = Outcome()
            stream.set_alerts(alert_settings)
            first_row = stream.clock.n_rows
            _feed_rows(stream, call, indices)
            outcome = self._take_outcome(key, stream)
            events += outcome.events
            alerts += [(int(indices[alert.raised_row - first_row]), alert) for alert in outcome.alerts]
        return events, alerts

    def _drop_last_results(self) -> None:
        """A run takes its results from each answer, so those of an earlier call would stay on the model."""
        self.model.labels_ = np.empty(0, np.int64)
        self.model.outlier_scores_ = np.empty(0)
        self.model.events_ = []
        self.model.alerts_ = []

    def _has_expired(self, key: str, now: float) -> bool:
        return bool(has_expired(self.models.last_seen.get(key, math.inf), now, self.limit))

    def _expire_idle_keys(self, now: float) -> list[Ending]:
        models = self.models
        if not self.limit:
            return []
        endings = []
        for key in sorted(
            key for key, seen in models.last_seen.items() if has_expired(seen, now, self.limit)
        ):
            endings.append(self._expire(key))
            del models.all[key]
        while len(models.next_ids) > _EXPIRED_KEYS_KEPT:
            oldest = next(iter(models.next_ids))
            models.least_id = max(models.least_id, models.next_ids.pop(oldest))
        return endings

    def _expire(self, key: str) -> Ending:
        models = self.models
        assert self.limit
        time = models.last_seen.pop(key) + self.limit
        young = models.young.pop(key, None)
        ending = Ending([], [], young.first_id) if young else ending_of(models[key].stream_, key, time)
        if ending.next_id or not young:  # A young key that has never had an id leaves nothing to remember.
            models.next_ids[key] = ending.next_id
        return ending

    def _take_outcome(self, key: str, stream: Stream) -> Outcome:
        """Empty a key's outcome, and return it with the key in each event and alert."""
        while stream.advice:
            advice = stream.advice.pop(0)
            self.models.advice.setdefault(advice.partition(":")[0], f"Key {key!r}: {advice}")
        outcome = stream.outcome
        stream.outcome = Outcome()
        outcome.events = [altered(event, key=key) for event in outcome.events]
        outcome.alerts = [with_key(alert, key) for alert in outcome.alerts]
        return outcome

    def _pass_on_advice(self) -> None:
        """Give the first advice of each kind, of whichever key."""
        for kind, advice in self.models.advice.items():
            if advice:
                self.models.advice[kind] = ""
                warn(advice)


def _feed_rows(stream: Stream, call: Call, indices: Ints) -> None:
    """Feed some of a call's rows, and write their results into it."""
    part = Call._make(field.take(indices, 0) if isinstance(field, np.ndarray) else field for field in call)
    stream.feed(part)
    for name in "labels", "scores", "names", "alert_scores":
        results = getattr(call, name)
        if results is not None:
            results[indices] = getattr(part, name)
    drop_caches(stream.engine)  # The model may now wait among thousands.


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
