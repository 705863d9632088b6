"""Rows wait here until later rows close their period, or on a live input, until the wall clock does."""

import time
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from driftnest.errors import InputError, warn_now
from driftnest.io.cells.csv_text import as_text, trimmed
from driftnest.io.cells.numbers import is_text
from driftnest.io.cells.times import NUMBER, show_time
from driftnest.io.cells.units import are_comparable, size_of
from driftnest.io.cells.widening import concatenated
from driftnest.kernels.arrays import Flags, Floats
from driftnest.monitor.alert import Alert
from driftnest.pipeline.batch import Batch, Delivery
from driftnest.pipeline.features.columns import KEY, TIME, folded
from driftnest.pipeline.features.encoding import Encoding
from driftnest.pipeline.features.parsing import NO_READING, cells_of
from driftnest.pipeline.periods.plan import DISTINCT, LAST_CELL, MAX_HELD_ROWS, N_ROWS, NOTHING, Plan
from driftnest.pipeline.periods.summing import Groups, HeldReadings
from driftnest.storage.schema.runs import OPEN_PERIODS

LATE = "it came after its period had closed; see --max-late"
_MOST_WARNINGS, _MOST_PIECES = 50, 64
_NUMERAL = "0123456789+-\u2212.,\xa0\u202f "


@OPEN_PERIODS.bind
@dataclass
class OpenPeriods:
    plan: Plan
    rows: list[pa.Table]  # As `Groups` takes them.
    readings: HeldReadings
    latest: float = -np.inf
    watermark: float = -np.inf  # The periods that start before it are closed.


class Periods:
    """``encoding`` is that of the rows that it gives."""

    def __init__(self, state: OpenPeriods, encoding: Encoding, is_live: bool, keeps_origins: bool) -> None:
        self.state, self.plan, self.encoding = state, state.plan, encoding
        self.is_live, self.keeps_origins = is_live, keeps_origins
        self._places = {folded(each.source): place for place, each in enumerate(self.plan.sums)}
        self._last_arrival, self._said, self._cut_short = time.monotonic(), set[str](), np.inf
        self._units: dict[str, str] = {}  # The first of each sensor.

    def take(self, delivery: Delivery) -> tuple[Batch | None, list[dict[str, Any]]]:
        """Return the periods that have closed, and a record of each row that none can take."""
        state, plan, skipped = self.state, self.plan, []
        if delivery.batch:
            skipped, self._last_arrival = self._hold(delivery.batch), time.monotonic()
        elif self.is_live and state.rows and not delivery.lag:
            # Only the periods that are open close so. Rows that were held up will have later ones.
            now = state.latest + (time.monotonic() - self._last_arrival) * plan.second
            due, last = plan.start_of(np.array([now - plan.max_late, state.latest]))
            state.watermark = max(state.watermark, min(due, np.nextafter(last, np.inf)))
        return self._close(), skipped

    def is_artifact(self, alert: Alert) -> bool:
        """A period that the input's end cut short has low counts, which are no news."""
        is_low = any(each.value < each.elsewhere for each in alert.contrasts[:1])
        return is_low and alert.time >= self._cut_short

    def finish(self) -> Batch | None:
        if self.state.rows:
            start = float(self.plan.start_of(np.array([self.state.latest]))[0])
            is_short = self.plan.counts_rows and self.state.latest - start < 0.9 * self.plan.every
            self._cut_short = start if is_short else np.inf
            self.state.watermark = np.nextafter(start, np.inf)
        return self._close()

    def _hold(self, batch: Batch) -> list[dict[str, Any]]:
        state, plan, times = self.state, self.plan, batch.times
        assert times is not None
        clock, starts = np.maximum.accumulate(np.append(state.latest, times))[1:], plan.start_of(times)
        watermarks = np.maximum(plan.start_of(clock - plan.max_late), state.watermark)
        state.latest, state.watermark, is_late = float(clock[-1]), float(watermarks[-1]), starts < watermarks
        keys = batch.extras["keys"] if plan.encoding.with_role(KEY) else pa.repeat("", len(batch))
        columns, is_empty = self._long_form(batch) if plan.pivot else self._wide_form(batch)
        table = pa.table({"time": times, "start": starts, "key": keys, **columns})
        is_skipped = is_late | is_empty
        if not is_skipped.all():
            state.rows.append(table.filter(~is_skipped) if is_skipped.any() else table)
        if sum(map(len, state.rows)) > MAX_HELD_ROWS + len(batch):
            raise InputError(
                f"Over {MAX_HELD_ROWS:,} rows wait for their period, which is the limit. Lower --every or "
                "--max-late."
            )
        if is_late.any():
            self._warn_once(
                "",
                "Some rows came after their period had closed, and are skipped. Raise --max-late, or sort "
                "the input by time.",
            )
        places, spelling = np.flatnonzero(is_skipped), plan.encoding.time_spelling
        return [
            {
                "where": f"at {show_time(times[place], spelling)}",
                "column": None,
                "reason": LATE if is_late[place] else NO_READING,
                "values": row,
            }
            for place, row in zip(places, batch.table.take(places).to_pylist(), strict=True)
        ]

    def _long_form(self, batch: Batch) -> tuple[dict[str, Any], Flags]:
        names, values, _ = self.plan.long_form(batch.table)
        places = []
        for name in names.dictionary.to_pylist():
            if (place := self._places.get(folded(name), -1)) < 0:
                self._warn_once(
                    name,
                    f"The sensor {name!r} came after the features were chosen, so it is left out. To use "
                    "it, start again, and name all sensors in --features.",
                )
            places.append(-1 if place < 0 or self.plan.sums[place].how == NOTHING else place)
        sensors = np.array(places, np.int64)[names.indices.to_numpy()]
        cells = cells_of(batch.table, self.plan.pivot[1], "The input")
        self._warn_of_mixed_units(names, cells, (np.abs(values) > 0) & (sensors >= 0))
        return {"sensor": sensors, "value": values}, np.isnan(values) & (sensors >= 0)

    def _wide_form(self, batch: Batch) -> tuple[dict[str, Any], Flags]:
        numbers = {column.name: batch.rows[:, span.start] for column, span in self.plan.encoding.spans()}
        columns = {
            str(place): as_text(cells_of(batch.table, each.source, "The input").combine_chunks())
            if each.how in (DISTINCT, LAST_CELL)
            else numbers[each.source]
            for place, each in enumerate(self.plan.sums)
        }
        return columns, np.zeros(len(batch), bool)

    def _close(self) -> Batch | None:
        state, closed, waiting = self.state, [], []
        for table in state.rows:
            is_closed = table["start"].to_numpy() < state.watermark
            closed += [table if is_closed.all() else table.filter(is_closed)] if is_closed.any() else []
            waiting += [] if is_closed.all() else [table.filter(~is_closed) if is_closed.any() else table]
        is_scattered = len(waiting) > _MOST_PIECES and self.is_live
        state.rows = [concatenated(waiting).combine_chunks()] if is_scattered else waiting
        return self._summed(Groups(concatenated(closed), self.plan)) if closed else None

    def _summed(self, groups: Groups) -> Batch:
        plan, (values, last), cells = self.plan, groups.readings(), groups.cells()
        held, ages = (
            self.state.readings.carry(groups, last)
            if any(each.is_held for each in plan.sums)
            else (last, last)
        )
        roles = {column.kind: column.name for column in self.encoding.columns}
        columns = {roles[TIME]: self._shown(groups.starts)} | (
            {roles[KEY]: groups.keys} if KEY in roles else {}
        )
        features = {N_ROWS: groups.n_rows}
        for place, each in enumerate(plan.sums):
            own, is_away = cells.get(place, values[:, place]), None
            if each.is_held:
                own = np.where(np.isnan(own), held[:, place], own)
                is_away = ~(ages[:, place] <= each.patience)
                self._warn_if_away(each.name, groups, ages[:, place] > each.patience)
                is_unread = np.isnan(own)
                own[is_unread] = each.stand_ins(groups.starts[is_unread])
            if each.how != NOTHING:
                columns[each.name] = own if place in cells else pa.array(own, mask=is_away)
                features[each.name] = own
        rows = np.zeros((len(groups.starts), self.encoding.width))
        for column, span in self.encoding.spans():
            if column.kind != "category":
                own = np.asarray(features[column.name], float)
                rows[:, span.start] = own if column.is_rate else column.feature_value(own)
        extras = {"keys": groups.keys} if KEY in roles else {}
        if self.keeps_origins:
            extras["origins"] = pa.array(
                [
                    f"{start} {key}".strip()
                    for start, key in zip(groups.starts.tolist(), groups.keys.to_pylist(), strict=True)
                ]
            )
        return Batch(pa.table(columns | {N_ROWS: groups.n_rows}), rows, groups.starts, pa.table(extras))

    def _shown(self, starts: Floats) -> pa.Array:
        if self.plan.encoding.time_spelling == NUMBER:
            return pa.array(starts)
        unit, ticks = ("s", 1) if self.plan.every >= 1 and self.plan.every.is_integer() else ("us", 1e6)
        return pa.array(np.rint(starts * ticks).astype(np.int64), pa.timestamp(unit, "UTC"))

    def _warn_if_away(self, name: str, groups: Groups, is_away: Flags) -> None:
        if is_away.any():
            key = groups.keys[place := int(is_away.argmax())].as_py()
            where = f" at {key}" * bool(key)
            moment = show_time(float(groups.starts[place]), self.plan.encoding.time_spelling)
            self._warn_once(
                name,
                f"{name!r}{where} had been away too long by {moment}. While it is, its cells are empty, and "
                "rows are judged by its last reading.",
            )

    def _warn_of_mixed_units(self, sensors: pa.Array, cells: pa.ChunkedArray, is_used: Flags) -> None:
        if not is_text(cells):
            return
        pairs = pa.table({"sensor": sensors, "unit": pc.utf8_ltrim(trimmed(cells), _NUMERAL)})
        distinct = pairs.filter(is_used).group_by(["sensor", "unit"], use_threads=False)
        for sensor, unit in zip(*distinct.aggregate([]).to_pydict().values(), strict=True):
            if unit and not size_of(unit):  # An exponent, or a word such as on.
                continue
            if not are_comparable(unit, first := self._units.setdefault(sensor, unit)):
                self._warn_once(
                    f"the unit of {sensor}",
                    f"{sensor!r} comes both in {first or 'no unit'} and in {unit or 'no unit'}, and these "
                    "cannot be converted. Give it one unit, or leave it out with --ignore.",
                )

    def _warn_once(self, subject: str, message: str) -> None:
        if subject not in self._said and len(self._said) < _MOST_WARNINGS:
            self._said.add(subject)
            warn_now(message)
