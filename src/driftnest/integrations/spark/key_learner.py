"""Label one key's rows on an executor, with a model of either kind. Nothing here needs a Spark session."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from driftnest.errors import InputError
from driftnest.integrations.spark.job import NO_SEQUENCE, Job
from driftnest.integrations.spark.results import alert_record, event_record, result_types
from driftnest.io.outputs.json_text import json_record
from driftnest.kernels.arrays import Flags, Floats, Ints
from driftnest.model.learner import Answer, Learner
from driftnest.monitor.wording import with_key
from driftnest.table.limits import MAX_VALUE


class Answered(NamedTuple):
    indices: Ints  # Among the rows that were fed.
    answer: Answer
    # The records of the key's expiry before these rows. Only a row can carry them.
    deaths: Sequence[dict[str, Any]] = ()
    overs: Sequence[dict[str, Any]] = ()


class KeyLearner(ABC):
    """It sorts out bad and late rows, and turns the model's answers into columns."""

    def __init__(self, job: Job, key: str | None) -> None:
        self.job = job
        self.key = key
        self.sequence = NO_SEQUENCE  # Of the last row that was taken.

    @property
    @abstractmethod
    def learner(self) -> Learner:
        """The model, ready for this key's rows."""

    @abstractmethod
    def feed(self, rows: Floats, times: Floats | None) -> Iterator[Answered]:
        """Take good rows that are not late, and answer them in parts."""

    @abstractmethod
    def look_up(self, rows: Floats) -> tuple[Ints, Floats]:
        """Return the labels and outlier scores of rows that change nothing."""

    @abstractmethod
    def expire(self) -> None: ...

    @abstractmethod
    def saved(self) -> bytes | None:
        """Return what Spark's state store keeps of this key."""

    @property
    def last_seen(self) -> float | None:
        stream = self.learner.stream
        return stream.clock.last_row_time if stream else None

    def label(self, table: pa.Table) -> pa.Table:
        """Take rows in order of `sequence`, and return them with the results."""
        job = self.job
        stream = self.learner.stream
        rows = job.rows_of(table, stream.window.n_features if stream else None)
        times = table["time"].to_numpy() if job.is_timed else np.zeros(len(rows))
        is_good = self._check(table, rows, times)
        is_late = self._find_late(table["sequence"].to_numpy(), is_good)

        results = {"cluster": np.full(len(rows), -1), "outlier_score": np.ones(len(rows))}
        results |= {name: np.full(len(rows), None) for name in ("events", "alerts", "cluster_name")}
        self._answer(rows, times, np.flatnonzero(is_good & ~is_late), results)
        if is_late.any() and self.learner.stream:
            labels, scores = self.look_up(rows[is_late])
            results["cluster"][is_late] = labels
            results["outlier_score"][is_late] = scores
            results["cluster_name"][is_late] = self.learner.models.names_of(labels, None)

        table = table.select(job.passed)
        for name in result_types(job.has_alerts, job.notes is not None):
            if name == "is_late":
                column = pa.array(is_late)
            else:
                kind = pa.string() if results[name].dtype == object else None
                column = pa.array(results[name], kind, mask=~is_good)
            table = table.append_column(name, column)
        return table

    def _find_late(self, sequences: Ints, is_good: Flags) -> Flags:
        """A row is late if a good row before it had its number or a higher one."""
        reached = np.maximum.accumulate(np.append(self.sequence, sequences[is_good]))
        self.sequence = int(reached[-1])
        is_late = np.zeros(len(sequences), bool)
        is_late[is_good] = sequences[is_good] <= reached[:-1]
        return is_late

    def _answer(self, rows: Floats, times: Floats, chosen: Ints, results: dict[str, Any]) -> None:
        """Feed the chosen rows, and fill in their results."""
        if not len(chosen):
            return
        records: dict[tuple[str, int], list[Any]] = defaultdict(list)  # By column and row.
        for part, answer, deaths, overs in self.feed(
            rows[chosen], times[chosen] if self.job.is_timed else None
        ):
            indices = chosen[part]
            results["cluster"][indices] = answer.labels
            results["outlier_score"][indices] = answer.scores
            results["cluster_name"][indices] = answer.names
            records["events", indices[0]] += deaths
            records["alerts", indices[0]] += overs
            records["events", indices[-1]] += map(event_record, answer.events)
            for index, alert in answer.alerts:
                keyed_alert = alert if alert.key else with_key(alert, self.key or "")
                records["alerts", indices[index]].append(alert_record(keyed_alert))
        for (name, row), of_row in records.items():
            results[name][row] = json_record(of_row) if of_row else None

    def _check(self, table: pa.Table, rows: Floats, times: Floats) -> Flags:
        limits = [90, 360] if self.job.template.metric == "haversine" and rows.shape[1] == 2 else MAX_VALUE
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
