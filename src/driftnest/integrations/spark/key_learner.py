"""One key's model on an executor. Nothing here needs a Spark session."""

import io
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from driftnest.api.algorithms import load
from driftnest.errors import InputError
from driftnest.integrations.spark.columns import feature_names, matrix_of
from driftnest.io.json_text import json_record
from driftnest.kernels.arrays import Flags, Floats
from driftnest.model.estimator import StreamClusterer
from driftnest.model.keyed import model_for_key
from driftnest.model.learner import PlainLearner
from driftnest.model.parameters import checked_parameters
from driftnest.model.stream import Outcome
from driftnest.model.validation import MAX_VALUE
from driftnest.tracking.events import Event

NO_SEQUENCE = -(2**63)  # A null would make pandas turn the whole column into floats.
RESULTS = "cluster long, outlier_score double, is_late boolean, events string"
EVENTS = (
    "array<struct<kind string, cluster long, related array<long>, row long, time double, size double, "
    "center array<double>, contrasts array<"
    "struct<feature string, value double, elsewhere double, strength double>>>>"
)


@dataclass(frozen=True)
class Job:
    template: StreamClusterer
    features: list[str]
    is_timed: bool
    skips_bad_rows: bool


class KeyLearner:
    def __init__(self, job: Job, key: str | None, saved: bytes | None = None) -> None:
        self.job, self.key, self.model = job, key, model_for_key(job.template, key or "")
        if saved:
            wanted, self.model = checked_parameters(self.model), load(io.BytesIO(saved))
            before = checked_parameters(self.model) | {"features": self.model.metadata_["features"]}
            for name, value in (wanted | {"features": job.features}).items():
                # A query that is older than `growth_limit` keeps the size that it began with.
                if before[name] != value and name != "n_jobs" and (name, value) != ("growth_limit", "auto"):
                    raise InputError(
                        f"Spark's checkpoint was made with other settings: {name} differs. "
                        "Set it back, or use a new checkpoint."
                    )

    def saved(self) -> bytes | None:
        if not (stream := PlainLearner(self.model).stream):
            return None
        stream.outcome = Outcome()  # The last call's labels are no state.
        self.model.save(file := io.BytesIO())
        return file.getvalue()

    def label(self, table: pa.Table) -> pa.Table:
        """Take `sequence`, `time` and `vector` in order of sequence, and return the results."""
        model, learner = self.model, PlainLearner(self.model)
        has_begun = learner.has_learned
        rows = matrix_of(table["vector"], model.n_features_in_ if has_begun else None)
        times, sequences = table["time"].to_numpy(), table["sequence"].to_numpy()
        is_good = self._check(table, rows, times)
        good = np.flatnonzero(is_good)
        reached = np.maximum.accumulate(
            np.append(model.metadata_["sequence"] if has_begun else NO_SEQUENCE, sequences[good])
        )
        is_late = np.zeros(len(rows), bool)
        is_late[good] = sequences[good] <= reached[:-1]

        labels, scores, events = np.full(len(rows), -1), np.ones(len(rows)), np.full(len(rows), None)
        if len(fresh := np.flatnonzero(is_good & ~is_late)):
            if not has_begun:
                learner.begin(
                    feature_names(self.job.features, rows.shape[1]), rows.shape[1], self.job.is_timed
                )
                model.metadata_["features"] = self.job.features
            size = model.window_size
            # Each call ends with a window, so an event lands on the row that confirmed it.
            for part in np.split(fresh, np.arange(size - model.n_open_rows_, len(fresh), size)):
                timestamps = times[part] if self.job.is_timed else None
                labels[part], scores[part], raised, *_ = learner.learn(
                    rows[part], None, timestamps, immediate=True
                )
                if raised:
                    events[part[-1]] = json_record(list(map(_record, raised)))
            model.metadata_["sequence"] = int(reached[-1])
        if is_late.any():
            labels[is_late], scores[is_late] = learner.look_up(rows[is_late])
        return pa.table(
            {
                "cluster": pa.array(labels, mask=~is_good),
                "outlier_score": pa.array(scores, mask=~is_good),
                "is_late": is_late,
                "events": pa.array(events, pa.string()),
            }
        )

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


def _record(event: Event) -> dict[str, Any]:
    record = {name: getattr(event, name) for name in ("kind", "cluster", "related", "row", "time")}
    if profile := event.profile:
        contrasts = [contrast._asdict() for contrast in profile.contrasts]
        record |= {"size": profile.weight, "center": profile.center.tolist(), "contrasts": contrasts}
    return record
