"""Each key's visits to clusters. A visit is a stretch of rows in one cluster, with no long absence."""

import math
from collections.abc import Container
from dataclasses import dataclass, field
from typing import Annotated, Any, NamedTuple

import numpy as np
import pyarrow as pa

from driftnest.kernels.arrays import Flags, Floats, Ints, Records
from driftnest.model.keys import encoded_keys
from driftnest.storage.declare import rule_of, saved
from driftnest.storage.kinds import Array, Table, require
from driftnest.storage.values import ANY_REAL, COUNT, LABEL, TIME
from driftnest.tracking.lives import SHORTEST_ABSENCE

MOST_VISITS = 20_000
_MOST_OPEN_VISITS = 500_000
_LEAST_ROWS = 5  # Fewer are no visit.
_VISIT = Table(key=COUNT, cluster=LABEL, first_row=COUNT, last_row=COUNT, n_rows=COUNT, start=TIME, end=TIME)


class LabeledRows(NamedTuple):
    keys: pa.ChunkedArray | None
    labels: Ints
    times: Floats | None


def _no_visits() -> Records:
    return np.zeros(0, _VISIT.dtype)


@saved
@dataclass
class VisitLog:
    """A visit's `key` is an index into `keys`, and its rows count within that key."""

    keys: list[str] = field(default_factory=list)
    open: Annotated[Records, Array(_VISIT, "open")] = field(default_factory=_no_visits)
    ended: Annotated[Records, Array(_VISIT, "ended")] = field(default_factory=_no_visits)
    complete_from: Annotated[float, ANY_REAL] = -math.inf  # Some visits up to this time have been dropped.

    @property
    def last_time(self) -> float:
        return float(self.open["end"].max(initial=-math.inf))

    def add(self, parts: list[LabeledRows], n_earlier_rows: int) -> None:
        """Join rows to the open visits. Without keys, the rows count from at least ``n_earlier_rows``."""
        labels = np.concatenate([part.labels for part in parts])
        new = np.zeros(len(labels), _VISIT.dtype)  # Each row begins as a visit of its own.
        new["cluster"] = labels
        new["n_rows"] = 1
        key_chunks = [chunk for part in parts if part.keys is not None for chunk in part.keys.chunks]
        if key_chunks:
            all_keys = pa.chunked_array([pa.array(self.keys, pa.string()), *key_chunks])
            self.keys, numbers = encoded_keys(all_keys, len(all_keys))
            new["key"] = numbers[-len(new) :]
            n_before = np.zeros(len(self.keys), np.int64)
        else:
            n_before = np.array([n_earlier_rows])
        np.maximum.at(n_before, self.open["key"], self.open["last_row"] + 1)

        n_new = np.bincount(new["key"], minlength=len(n_before))
        by_key = new["key"].argsort(kind="stable")
        key_starts = n_new.cumsum() - n_new
        new["first_row"][by_key] = np.arange(len(new)) + np.repeat(n_before - key_starts, n_new)
        new["last_row"] = new["first_row"]
        times = [part.times for part in parts if part.times is not None]
        new["start"] = np.concatenate(times) if times else new["first_row"]
        new["end"] = new["start"]

        self.open = _joined(np.concatenate([self.open, new]))
        n_rows_of_key = (n_before + n_new)[self.open["key"]]
        self._end_visits(stays_open=self.open["last_row"] + SHORTEST_ABSENCE >= n_rows_of_key)

    def forget_all_but(self, current_keys: Container[str]) -> None:
        """End the visits of keys that have expired, and keep only the keys that a visit names."""
        if not self.keys:
            return
        is_current = np.array([key in current_keys for key in self.keys])
        self._end_visits(stays_open=is_current[self.open["key"]])
        used = np.union1d(self.ended["key"], self.open["key"])
        self.keys = [self.keys[number] for number in used.tolist()]
        for visits in self.ended, self.open:
            visits["key"] = used.searchsorted(visits["key"])

    def latest_of_each_key(self) -> Records:
        """Return each key's latest visit, with the time of the key's last row as its end."""
        is_long = self.open["n_rows"] >= _LEAST_ROWS
        visits = self.open[np.lexsort((self.open["last_row"], is_long, self.open["key"]))]
        key_starts = np.flatnonzero(np.diff(visits["key"], prepend=-1))
        key_stops = np.append(key_starts, len(visits))[1:]
        latest = visits[key_stops - 1]
        latest["end"] = np.maximum.reduceat(visits["end"], key_starts)
        return latest

    def since(self, time: float) -> Records:
        """Return the visits that lasted until this time or longer, in order of their start."""
        visits = np.append(self.ended, self.open)
        is_wanted = (visits["end"] >= time) & (visits["n_rows"] >= _LEAST_ROWS) & (visits["cluster"] >= 0)
        visits = visits[is_wanted]
        return visits[visits["start"].argsort(kind="stable")]

    def _end_visits(self, stays_open: Flags) -> None:
        ending = self.open[~stays_open & (self.open["n_rows"] >= _LEAST_ROWS)]
        self.ended = self._latest(np.append(self.ended, ending), MOST_VISITS)
        self.open = self._latest(self.open[stays_open], _MOST_OPEN_VISITS)

    def _latest(self, visits: Records, most: int) -> Records:
        if len(visits) <= most:
            return visits
        visits = visits[visits["end"].argsort(kind="stable")]
        self.complete_from = max(self.complete_from, float(visits["end"][-most - 1]))
        return visits[-most:]


@rule_of(VisitLog)
def _visits_have_known_keys(log: Any, settings: Any) -> None:
    most = max(visits["key"].max(initial=0) for visits in (log.ended, log.open))
    require(most < max(len(log.keys), 1), "a key is unknown")


def _joined(pieces: Records) -> Records:
    """Join the pieces that share a key and a cluster, unless a long absence parts them."""
    codes = pieces["key"] * (pieces["cluster"].max() + 2) + pieces["cluster"] + 1
    order = codes.astype(np.min_scalar_type(codes.max())).argsort(kind="stable")
    gaps = pieces["first_row"][order][1:] - pieces["last_row"][order][:-1]
    begins_visit = (np.diff(codes[order]) != 0) | (gaps > SHORTEST_ABSENCE)
    starts = np.flatnonzero(np.append(True, begins_visit))
    visits = pieces[order[starts]]
    visits["last_row"] = np.maximum.reduceat(pieces["last_row"][order], starts)
    visits["end"] = np.maximum.reduceat(pieces["end"][order], starts)
    visits["n_rows"] = np.add.reduceat(pieces["n_rows"][order], starts)
    return visits
