"""What a run has seen lately: each key's visits to clusters, and the episodes of its alerts."""

import math
import time
from collections.abc import Container
from typing import Any

import numpy as np
import pyarrow as pa

from driftnest.kernels.arrays import Ints, Records, record_type
from driftnest.model.keys import encoded_keys
from driftnest.model.learner import Learner
from driftnest.monitor.alert import Alert
from driftnest.monitor.quiet import rules_for
from driftnest.pipeline.batch import Labeled
from driftnest.pipeline.labeler import Labeler
from driftnest.pipeline.observer import Observer
from driftnest.pipeline.outputs.totals import Totals
from driftnest.storage.schema.runs import JOURNAL as STORED
from driftnest.table.cells.times import NUMBER, show_time
from driftnest.table.encoding import Encoding
from driftnest.tracking.lives import SHORTEST_ABSENCE

JOURNAL = "journal"
MOST_VISITS, MOST_EPISODES, _MOST_OPEN_VISITS = 20_000, 2000, 500_000
_LEAST_ROWS, _MOST_PENDING = 5, 200_000  # Fewer rows than the first are a flicker, and no visit.
_VISIT = record_type("key cluster first_row last_row n_rows", "start end")


class Journal(Observer):
    """Rows count within a key. A live run with no times of its own goes by the wall clock."""

    def __init__(self, encoding: Encoding, is_live: bool) -> None:
        self.encoding, self.by_wall_clock = encoding, is_live and not encoding.time_spelling
        self.keys: list[str] = []
        self.open_visits = self.visits = np.zeros(0, _VISIT)
        self.episodes: dict[str, dict[str, Any]] = {}
        self.complete_from = -math.inf  # Some of what came before has been dropped.
        self._pending: list[tuple[Any, Ints, Any]] = []
        self._n_pending = 0
        self._learner: Learner | None = None

    def begin(self, totals: Totals, state: Any) -> None:
        vars(self).update(STORED.load(state) if state else {})
        self._n_before = totals.n_rows * (not state)

    def observe(self, labeled: Labeled, labeler: Labeler) -> None:
        self._learner = labeler.learner
        if n_rows := len(labeled.labels):
            keys = labeled.batch.extras["keys"].chunks if labeler.learner.has_keys else None
            times = np.full(n_rows, time.time()) if self.by_wall_clock else labeled.batch.times
            self._pending.append((keys, labeled.labels, times))
            self._n_pending += max(n_rows, 100)
        if self._n_pending > max(_MOST_PENDING, len(self.open_visits)):
            self._fold()

    def hear(self, alert: Alert, record: dict[str, Any], moves: list[str]) -> None:
        start, end = (
            (time.time(),) * 2 if self.by_wall_clock else (alert.time, alert.time + (alert.duration or 0))
        )
        if alert.kind != "over":
            told = {name: record[name] for name in ("key", "cluster", "kind", "cause", "severity", "summary")}
            self.episodes[alert.id] = told | {
                "start": start,
                "end": None,
                "like": " | ".join(rules_for(alert)),
            }
        elif episode := self.episodes.get(alert.ends or ""):
            episode |= {"end": end, "cluster": alert.cluster}
        if len(self.episodes) > MOST_EPISODES:  # Those that are over go first.
            names = sorted(self.episodes, key=lambda name: self.episodes[name]["end"] is None)
            for name in names[: MOST_EPISODES // 10]:
                self.complete_from = max(self.complete_from, self.episodes.pop(name)["start"])

    def state(self) -> Any:
        self._fold()
        return STORED.dump(vars(self))

    def forget_all_but(self, current_keys: Container[str]) -> None:
        """End the visits of keys that have expired, and keep only the keys that a visit names."""
        if not self.keys:
            return
        is_current = np.array([key in current_keys for key in self.keys])
        self._end_visits(is_open=is_current[self.open_visits["key"]])
        used = np.union1d(self.visits["key"], self.open_visits["key"])
        self.keys = [self.keys[number] for number in used.tolist()]
        for each in self.visits, self.open_visits:
            each["key"] = used.searchsorted(each["key"])

    @property
    def is_dated(self) -> bool:
        return self.by_wall_clock or self.encoding.time_spelling not in (None, NUMBER)

    def states(self) -> list[dict[str, Any]]:
        """Return each key's latest visit, with the time of its last row."""
        visits = self.open_visits
        visits = visits[np.lexsort((visits["last_row"], visits["n_rows"] >= _LEAST_ROWS, visits["key"]))]
        firsts = np.flatnonzero(np.diff(visits["key"], prepend=-1))
        latest = visits[np.append(firsts, len(visits))[1:] - 1]
        latest["end"] = np.maximum.reduceat(visits["end"], firsts)
        return self._shown(latest)

    def open_episodes(self) -> list[dict[str, Any]]:
        episodes = (
            self._dated(each | {"id": name}) for name, each in self.episodes.items() if each["end"] is None
        )
        return sorted(episodes, key=lambda each: -each["severity"])

    def history(self, span: float) -> dict[str, Any]:
        """Return what was there in the last ``span`` before the latest row."""
        since = self.open_visits["end"].max(initial=-math.inf) - span
        visits = np.append(self.visits, self.open_visits)
        visits = visits[
            (visits["end"] >= since) & (visits["n_rows"] >= _LEAST_ROWS) & (visits["cluster"] >= 0)
        ]
        episodes = (
            each | {"id": name}
            for name, each in self.episodes.items()
            if each["end"] is None or each["end"] >= since
        )
        return {
            "complete_from": self._moment(self.complete_from) if self.complete_from > since else None,
            "episodes": list(map(self._dated, sorted(episodes, key=lambda each: each["start"]))),
            "visits": self._shown(visits[visits["start"].argsort(kind="stable")]),
        }

    def _shown(self, visits: Records) -> list[dict[str, Any]]:
        return [
            self._dated(
                {
                    "key": self.keys[key] if self.keys else None,
                    "cluster": cluster,
                    "start": start,
                    "end": end,
                    "n_rows": n_rows,
                }
            )
            for key, cluster, _, _, n_rows, start, end in visits.tolist()
        ]

    def _dated(self, record: dict[str, Any]) -> dict[str, Any]:
        return record | {
            name: self._moment(record[name]) for name in ("start", "end") if record[name] is not None
        }

    def _moment(self, moment: float) -> Any:
        return (
            show_time(round(moment), "%c")
            if self.by_wall_clock
            else show_time(moment, self.encoding.time_spelling)
        )

    def _fold(self) -> None:
        """Join the waiting rows to the open visits. A visit ends when its cluster is long absent."""
        if not self._pending:
            return
        (keys, labels, times), self._pending, self._n_pending = zip(*self._pending, strict=True), [], 0
        new, old = np.zeros(sum(map(len, labels)), _VISIT), self.open_visits
        if keys[0] is not None:
            every = pa.chunked_array(
                [pa.array(self.keys, pa.string()), *(part for each in keys for part in each)]
            )
            self.keys, numbers = encoded_keys(every, len(every))
            new["key"] = numbers[-len(new) :]
        n_rows = np.full(len(self.keys) or 1, self._n_before * (not self.keys))
        np.maximum.at(n_rows, old["key"], old["last_row"] + 1)
        order, counts = new["key"].argsort(kind="stable"), np.bincount(new["key"], minlength=len(n_rows))
        new["first_row"][order] = np.arange(len(new)) + np.repeat(n_rows - counts.cumsum() + counts, counts)
        new["last_row"], new["n_rows"], new["cluster"] = new["first_row"], 1, np.concatenate(labels)
        new["start"] = new["end"] = new["first_row"] if times[0] is None else np.concatenate(times)
        self.open_visits = visits = _joined(np.concatenate([old, new]))
        self._end_visits(is_open=visits["last_row"] + SHORTEST_ABSENCE >= (n_rows + counts)[visits["key"]])
        assert self._learner
        self.forget_all_but(self._learner.keys())

    def _end_visits(self, is_open: np.ndarray) -> None:
        visits = self.open_visits
        ended = np.append(self.visits, visits[~is_open & (visits["n_rows"] >= _LEAST_ROWS)])
        self.visits = self._latest(ended, MOST_VISITS)
        self.open_visits = self._latest(visits[is_open], _MOST_OPEN_VISITS)

    def _latest(self, visits: Records, most: int) -> Records:
        if len(visits) <= most:
            return visits
        visits = visits[visits["end"].argsort(kind="stable")]
        self.complete_from = max(self.complete_from, float(visits["end"][-most - 1]))
        return visits[-most:]


def _joined(pieces: Records) -> Records:
    codes = pieces["key"] * (pieces["cluster"].max() + 2) + pieces["cluster"] + 1
    order = codes.astype(np.min_scalar_type(codes.max())).argsort(kind="stable")
    codes, first_rows, last_rows = codes[order], pieces["first_row"][order], pieces["last_row"][order]
    starts = np.flatnonzero(
        np.append(True, (np.diff(codes) != 0) | (first_rows[1:] - last_rows[:-1] > SHORTEST_ABSENCE))
    )
    visits = pieces[order[starts]]
    for name, combine in ("last_row", np.maximum), ("end", np.maximum), ("n_rows", np.add):
        visits[name] = combine.reduceat(pieces[name][order], starts)
    return visits
