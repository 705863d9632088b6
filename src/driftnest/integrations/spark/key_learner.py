"""One key's model on an executor. Nothing here needs a Spark session."""

import io
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from driftnest.api.algorithms import load
from driftnest.errors import InputError
from driftnest.integrations.spark.columns import feature_names, matrix_of
from driftnest.integrations.spark.results import alert_record, event_record, result_types
from driftnest.io.outputs.json_text import json_record
from driftnest.kernels.arrays import Flags, Floats, Ints
from driftnest.model.estimator import StreamClusterer
from driftnest.model.key_models import model_for_key
from driftnest.model.keyed import expiry
from driftnest.model.learner import Answer, PlainLearner
from driftnest.model.parameters import checked_parameters
from driftnest.model.stream import Outcome
from driftnest.monitor.wording import with_key
from driftnest.pipeline.outputs.names import Notes
from driftnest.storage.unversioned import ExpiredKey, dump_expired_key, is_same_setting, load_expired_key
from driftnest.table.limits import MAX_VALUE
from driftnest.tracking.catalog import Note

NO_SEQUENCE = -(2**63)  # A null would turn the whole column into floats.
_FREE_PARAMETERS = "n_jobs", "alerts"  # A query may change these when it resumes.


@dataclass(frozen=True, kw_only=True)
class Job:
    template: StreamClusterer
    features: list[str]
    plain_features: list[str]  # Their columns, or none if they come as `vector`.
    own: list[str]  # The columns that pass through.
    is_timed: bool
    skips_bad_rows: bool
    max_idle: float | None
    has_alerts: bool
    notes: Notes | None
    fleet: bytes | None = None  # A saved model to apply, in place of the template.

    def learner(self, key: str | None, saved: bytes | None = None) -> "KeyLearner":
        from driftnest.integrations.spark.fleet_key import FleetKey

        return (FleetKey if self.fleet else KeyLearner)(self, key, saved)

    @property
    def tie_breakers(self) -> list[str]:
        """Of rows with one number, every attempt at a batch must learn the same one."""
        return self.plain_features or ["vector"]

    def rows_of(self, table: pa.Table, width: int | None) -> Floats:
        if not self.plain_features:
            return matrix_of(table["vector"], width)
        return np.column_stack(
            [table[name].cast(pa.float64(), safe=False).to_numpy() for name in self.plain_features]
        )

    def in_order(self, table: pa.Table) -> pa.Table:
        sequences = table["sequence"].to_numpy()
        order = sequences.argsort(kind="stable")
        if (np.diff(sequences[order]) == 0).any():
            order = np.lexsort([*self.rows_of(table, None).T[::-1], sequences])
        return table.take(order)


class KeyLearner:
    """A key that has expired keeps only a line of JSON, so that its ids and numbers are not used again."""

    def __init__(self, job: Job, key: str | None, saved: bytes | None = None) -> None:
        self.job = job
        self.key = key
        self.model = model_for_key(job.template, key or "")
        self.sequence = NO_SEQUENCE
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
        stream = PlainLearner(saved).stream
        assert stream
        stream.set_notes(self._notes)

    @property
    def last_seen(self) -> float | None:
        stream = PlainLearner(self.model).stream
        return stream.clock.last_row_time if stream else None

    def expire(self) -> None:
        """Its deaths and the ends of its alerts wait for its next row, since only a row can carry them."""
        if (stream := PlainLearner(self.model).stream) and self.job.max_idle:
            deaths, self.next_id = expiry(stream, self.key, stream.clock.last_row_time + self.job.max_idle)
            self.overs = [alert_record(with_key(each, self.key or "")) for each in stream.last_alerts()]
            self.deaths = list(map(event_record, deaths))
            self.model = model_for_key(self.job.template, self.key or "")

    def saved(self) -> bytes | None:
        stream = PlainLearner(self.model).stream
        if not stream:
            if self.sequence == NO_SEQUENCE:
                return None
            return dump_expired_key(ExpiredKey(self.sequence, self.next_id, self.deaths, self.overs))
        stream.outcome = Outcome()  # The last call's labels are no state.
        stream.metadata["sequence"] = self.sequence
        file = io.BytesIO()
        self.model.save(file)
        return file.getvalue()

    def label(self, table: pa.Table) -> pa.Table:
        """Take rows in order of `sequence`, and return them with the results."""
        job, sequences = self.job, table["sequence"].to_numpy()
        rows = job.rows_of(table, None if self.last_seen is None else self.model.n_features_in_)
        times = table["time"].to_numpy() if job.is_timed else np.zeros(len(rows))
        is_good = self._check(table, rows, times)
        good = np.flatnonzero(is_good)
        reached = np.maximum.accumulate(np.append(self.sequence, sequences[good]))
        is_late, self.sequence = np.zeros(len(rows), bool), int(reached[-1])
        is_late[good] = sequences[good] <= reached[:-1]

        results = {"cluster": np.full(len(rows), -1), "outlier_score": np.ones(len(rows))}
        results |= {name: np.full(len(rows), None) for name in ("events", "alerts", "cluster_name")}
        for spell in self._spells(np.flatnonzero(is_good & ~is_late), times):
            self._learn(rows, times, spell, results)
        if is_late.any() and self.last_seen is not None:
            results["cluster"][is_late], results["outlier_score"][is_late] = self._look_up(rows[is_late])
            results["cluster_name"][is_late] = self._learner().names_now(results["cluster"][is_late], None)
        table = table.select(job.own)
        for name in result_types(job.has_alerts, job.notes is not None):
            values = results.get(name, is_late)
            kind = pa.string() if values.dtype == object else None
            mask = None if values is is_late else ~is_good
            table = table.append_column(name, pa.array(values, kind, mask=mask))
        return table

    @property
    def _notes(self) -> dict[int, Note]:
        return (self.job.notes or {}).get(self.key, {})

    def _learner(self) -> PlainLearner:
        learner = PlainLearner(self.model)
        self.model.alerts = self.job.has_alerts
        learner.notes = None if self.job.notes is None else {None: self._notes}
        return learner

    def _spells(self, places: Ints, times: Floats) -> Iterator[Ints]:
        """Cut rows wherever the key was idle for too long, and let it expire there."""
        limit = self.job.max_idle or np.inf
        clock = np.maximum.accumulate(
            np.append(-np.inf if self.last_seen is None else self.last_seen, times[places])
        )
        for spell in filter(len, np.split(places, np.flatnonzero(np.diff(clock) > limit))):
            if self.last_seen is not None and times[spell[0]] - self.last_seen > limit:
                self.expire()
            yield spell

    def _look_up(self, rows: Floats) -> tuple[Ints, Floats]:
        return self._learner().look_up(rows)

    def _answers(self, rows: Floats, times: Floats | None, places: Ints) -> Iterator[tuple[Ints, Answer]]:
        """Each call ends with a window, so an event lands on the row that confirmed it."""
        model, learner, job = self.model, self._learner(), self.job
        if self.last_seen is None:
            stream = learner.begin(feature_names(job.features, rows.shape[1]), rows.shape[1], job.is_timed)
            stream.metadata["features"], stream.tracker.next_id = job.features, self.next_id
        ends = np.arange(model.window_size - model.n_open_rows_, len(places), model.window_size)
        for part in np.split(places, ends):
            yield (
                part,
                learner.feed(rows[part], None, None if times is None else times[part], immediate=True),
            )

    def _learn(self, rows: Floats, times: Floats, places: Ints, results: dict[str, Any]) -> None:
        raised: dict[tuple[str, int], list[Any]] = defaultdict(list)
        raised["events", places[0]], self.deaths = self.deaths, []
        raised["alerts", places[0]], self.overs = self.overs, []
        for part, answer in self._answers(rows, times if self.job.is_timed else None, places):
            results["cluster"][part], results["outlier_score"][part] = answer.labels, answer.scores
            results["cluster_name"][part] = answer.names
            raised["events", part[-1]] += map(event_record, answer.events)
            for place, alert in answer.alerts:
                raised["alerts", part[place]].append(
                    alert_record(alert if alert.key else with_key(alert, self.key or ""))
                )
        for (name, row), records in raised.items():
            results[name][row] = json_record(records) if records else None

    def _check(self, table: pa.Table, rows: Floats, times: Floats) -> Flags:
        limits = [90, 360] if self.model.metric == "haversine" and rows.shape[1] == 2 else MAX_VALUE
        faults = {
            "its key is missing": np.full(len(rows), self.key is None),
            "its sequence is missing": table["sequence"].to_numpy() == NO_SEQUENCE,
            "its time is missing or infinite": ~(np.abs(times) <= MAX_VALUE),
            "a feature is missing, out of range, or an array of another length": ~(
                np.abs(rows) <= limits
            ).all(axis=1),
        }
        for reason, is_bad in faults.items():
            if is_bad.any() and not self.job.skips_bad_rows:
                sequence = table["sequence"][int(is_bad.argmax())].as_py()
                where = f"Key {self.key!r}" + f", sequence {sequence}" * (sequence != NO_SEQUENCE)
                raise InputError(f"{where}: {reason}. To go on, use on_bad_row='skip'.")
        return ~np.any(list(faults.values()), axis=0)
