"""The rows around each alert, in finer detail than the readings of a whole run have."""

from dataclasses import dataclass
from itertools import islice
from typing import Annotated, Any, Self

import numpy as np

from driftnest.kernels.arrays import Floats, Ints
from driftnest.monitor.alert import Alert
from driftnest.pipeline.outputs.alert_log import Episode
from driftnest.report.curves import Curve, Share, planned
from driftnest.report.history import MOST_RECENT, History, relative
from driftnest.report.readings import Readings
from driftnest.storage.declare import rule_of, saved
from driftnest.storage.kinds import Array, require
from driftnest.storage.values import COUNT, Count, Time
from driftnest.table.encoding import Encoding

_SLOTS = 256
_ROWS_BEFORE = 60
_LEAST_ROWS_BEFORE = 20  # To tell what was usual from them.
_MOST_PEERS = 31
_SUDDEN = 0.75  # Of a distance from the peers, the part that a sudden move has made since the rows before.
Histories = dict[str | None, History]


@saved
@dataclass
class CloseUp:
    curves: list[Curve]
    shares: list[Share]
    first_row: Count  # The earliest that is wanted.
    raised_time: Time
    # A column for each curve, and then one for each moving level. None until the alert's rows have come.
    readings: Readings | None
    counts: Annotated[Ints, Array(COUNT, "slots", "shares")]

    @classmethod
    def of(cls, alert: Alert, encoding: Encoding) -> Self | None:
        plan = planned(alert, encoding)
        if not plan:
            return None
        curves, shares = plan
        needs_more = shares or "hour" in alert.bases
        first_row = max(alert.row - (MOST_RECENT if needs_more else _ROWS_BEFORE), 0)
        return cls(curves, shares, first_row, alert.raised_time, None, np.zeros((0, len(shares)), np.int64))

    def extend(self, episode: Episode, histories: Histories, n_rows_behind: int) -> None:
        """Take the recent rows of its key, up to the row of the alert's `over`."""
        history = histories.get(episode.key)
        if not history or not history.recent or history.open.stop <= episode.raised_row:
            return
        first_recent = history.open.stop - len(history.recent.labels)
        # The peers of a key's latest row may come only with the next batch.
        stop = history.open.stop - any(curve.basis == "peers" for curve in self.curves)
        if episode.over_row is not None:
            stop = min(stop, episode.over_row + 1)
        earliest = episode.raised_row + 1 - history.n_recent - n_rows_behind
        start = self.readings.stop if self.readings else max(self.first_row, earliest, first_recent)
        if not first_recent <= start < stop:
            return
        rows = _Rows(history, histories, start - first_recent, stop - first_recent)
        if not self.readings:
            self._set_levels(rows, episode)
        self._add(rows)

    def _set_levels(self, rows: "_Rows", episode: Episode) -> None:
        """Where the alert names no level, the rows before it give one."""
        alert_start = episode.start[0] - rows.first_row
        raised = max(episode.raised_row - rows.first_row, 1)
        has_rows_before = alert_start >= _LEAST_ROWS_BEFORE
        for curve in self.curves:
            if curve.kind == "reading":
                curve.origin = float(rows.history.origin[curve.feature])
            if curve.kind == "gap" and has_rows_before:
                curve.level = float(rows.values_of(curve)[1:alert_start].mean())
            if curve.basis == "peers":
                apart = np.nan_to_num(rows.values_of(curve) - rows.peer_medians(curve.feature))
                lasting = 0.0 if episode.cause == "spike" else curve.distance
                curve.peer_offset = _peer_offset(apart[:raised], alert_start, lasting)
        known = [cluster for cluster, card in rows.history.cards.items() if card.first[0] < rows.first_row]
        for share in self.shares:
            share.newest_known = int(max([-1, *known, *rows.part.labels[: max(alert_start, 0)]]))
            if share.level is None and has_rows_before:
                share.level = float(rows.are_counted(share)[:alert_start].mean())

    def _add(self, rows: "_Rows") -> None:
        start = rows.first_row
        columns = [relative(rows.values_of(curve), curve.origin) for curve in self.curves]
        moving = [curve for curve in self.curves if curve.has_moving_level]
        columns += [relative(rows.expected_of(curve), curve.origin) for curve in moving]
        readings = self.readings or Readings.start(start, len(columns))
        old_stride = readings.stride
        readings.add(np.column_stack(columns), rows.part.labels, rows.part.times, _SLOTS)
        self.readings = readings
        counts = np.zeros((len(readings.labels), len(self.shares)), np.int64)
        np.add.at(counts, np.arange(len(self.counts)) * old_stride // readings.stride, self.counts)
        slots = (np.arange(start, readings.stop) - readings.first_row) // readings.stride
        for column, share in enumerate(self.shares):
            counts[:, column] += np.bincount(slots[rows.are_counted(share)], minlength=len(counts))
        self.counts = counts


@rule_of(CloseUp)
def _each_curve_has_its_columns(close_up: Any, settings: Any) -> None:
    n_moving = sum(each.forecast is not None or each.basis == "peers" for each in close_up.curves)
    _, n_slots, n_columns = close_up.readings.values.shape if close_up.readings else (3, 0, None)
    require(n_columns in (None, len(close_up.curves) + n_moving), "a curve has no values")
    require(close_up.counts.shape == (n_slots, len(close_up.shares)), "a share has no counts")


def _peer_offset(apart: Floats, alert_start: int, distance: float) -> float:
    """Return how far a key should lie from its peers. After slow wear, the rows before are out already."""
    during = float(np.median(apart[-max(len(apart) - alert_start, 1) :]))
    if alert_start >= _LEAST_ROWS_BEFORE:
        before = float(np.median(apart[:alert_start]))
        if abs(during - before) >= _SUDDEN * abs(distance):
            return before
    return during - distance


class _Rows:
    """Some of a key's recent rows."""

    def __init__(self, history: History, histories: Histories, start: int, stop: int) -> None:
        assert history.recent
        self.history = history
        self.histories = histories
        self.first_row = history.open.stop - len(history.recent.labels) + start
        self.part = history.recent.cut(slice(start, stop))
        self.recent = history.recent
        self.previous = np.maximum(np.arange(start, stop) - 1, 0)

    def values_of(self, curve: Curve) -> Floats:
        if curve.kind == "score":
            return self.part.alert_scores
        if curve.kind == "gap":
            return np.abs(self.part.times - self.recent.times[self.previous])
        offsets = self.part.values[:, curve.feature].astype(float)
        if curve.kind == "step":
            return np.abs(offsets - self.recent.values[self.previous, curve.feature])
        return offsets + self.history.origin[curve.feature]

    def expected_of(self, curve: Curve) -> Floats:
        if curve.forecast:
            return curve.forecast.at(self.part.values + self.history.origin, self.part.times)
        return self.peer_medians(curve.feature) + curve.peer_offset

    def are_counted(self, share: Share) -> np.ndarray:
        labels = self.part.labels
        if share.feature is not None:
            return self.part.values[:, share.feature] + self.history.origin[share.feature] > 0.5
        return labels == share.cluster if share.cluster >= 0 else (labels < 0) | (labels > share.newest_known)

    def peer_medians(self, feature: int) -> Floats:
        """Each other key counts with its latest row at that time."""
        values = []
        for peer in islice(self.histories.values(), _MOST_PEERS):
            if peer is not self.history and peer.recent:
                latest = np.maximum(peer.recent.times.searchsorted(self.part.times, "right") - 1, 0)
                values.append(peer.recent.values[latest, feature].astype(float) + peer.origin[feature])
        return np.median(values, axis=0) if values else np.full(len(self.previous), np.nan)
