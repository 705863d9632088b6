"""Rows wait here until later rows close their period, or on a live input, until the wall clock does."""

import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Annotated, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from driftnest.errors import InputError, warn_now
from driftnest.kernels.arrays import Flags, Floats, Records
from driftnest.monitor.alert import Alert
from driftnest.monitor.wording import spoken
from driftnest.pipeline.batch import Batch, Delivery
from driftnest.pipeline.periods import clock
from driftnest.pipeline.periods.late_sensors import MOST_LATE_SENSORS, LateSensors
from driftnest.pipeline.periods.plan import DISTINCT, LAST_CELL, MAX_HELD_ROWS, N_ROWS, NOTHING, Plan
from driftnest.pipeline.periods.summing import Groups, Held, HeldReadings, Reduced
from driftnest.storage.declare import rule_of, saved
from driftnest.storage.kinds import Array, require
from driftnest.storage.tables import ArrowTable
from driftnest.storage.values import ANY_REAL
from driftnest.table.cells.csv_text import as_text, trimmed
from driftnest.table.cells.numbers import is_text
from driftnest.table.cells.plain_types import python_rows
from driftnest.table.cells.times import NUMBER, show_time
from driftnest.table.cells.units import are_comparable, size_of
from driftnest.table.columns import KEY, TIME, Spellings
from driftnest.table.encoding import Encoding
from driftnest.table.parsing import NO_READING, cells_of

LATE = "it came after its period had closed; see --max-late"
_MOST_WARNINGS = 50
_MOST_PIECES = 64
_MOST_CELLS = 2_000_000  # Of the periods that are summed up at one time.
_SURE_ROWS = 10  # So many rows in a row show that a key's clock is ahead.
_NUMERAL = "0123456789+-\u2212.,\xa0\u202f "
_Leaders = Annotated[Records, Array(clock.LEADER, clock.N_LEADERS)]


@saved
@dataclass
class OpenPeriods:
    plan: Plan
    rows: list[ArrowTable]  # As `Groups` takes them.
    readings: HeldReadings
    leaders: _Leaders = field(default_factory=clock.new_leaders)
    late_sensors: LateSensors = field(default_factory=lambda: LateSensors(None))
    latest: Annotated[float, ANY_REAL] = -np.inf  # The time that the input has reached.
    watermark: Annotated[float, ANY_REAL] = -np.inf  # The periods that start before it are closed.


@rule_of(OpenPeriods)
def _each_key_holds_each_reading(periods: Any, settings: Any) -> None:
    shape = len(periods.readings.keys), len(periods.plan.sums)
    require(periods.readings.values.shape == shape, "readings and keys differ in number")


class Periods:
    """``encoding`` is that of the rows that it gives."""

    def __init__(self, state: OpenPeriods, encoding: Encoding, is_live: bool, keeps_origins: bool) -> None:
        self.state = state
        self.plan = state.plan
        self.encoding = encoding
        self.is_live = is_live
        self.keeps_origins = keeps_origins
        self.late_template: Any = None  # The estimator that watches late sensors, in a run with alerts.
        self._spellings = Spellings([*(each.source for each in self.plan.sums), *state.late_sensors.names])
        self._last_arrival = time.monotonic()
        self._said: set[str] = set()
        self._cut_short = np.inf
        self._units: dict[str, str] = {}  # The first of each sensor.
        self._n_ahead: Counter[str] = Counter()  # Each key's latest rows that lay ahead of the input.
        self._late_alerts: list[Alert] = []

    def take(self, delivery: Delivery) -> tuple[Iterator[Batch], list[dict[str, Any]]]:
        """Return the periods that have closed, and a record of each row that none can take."""
        state = self.state
        plan = self.plan
        skipped = []
        now = state.latest + (time.monotonic() - self._last_arrival) * plan.second
        if delivery.batch:
            skipped = self._hold(delivery.batch, now if self.is_live and not delivery.lag else -np.inf)
            self._last_arrival = time.monotonic()
        elif self.is_live and state.rows and not delivery.lag:
            if np.isinf(state.latest):  # There is only one row, and none to doubt it by.
                state.latest = float(state.rows[0]["time"][0].as_py())
                return self.take(delivery)
            # Only the periods that are open close so. Rows that were held up will have later ones.
            due, last = plan.start_of(np.array([now - plan.max_late, state.latest]))
            state.watermark = max(state.watermark, min(due, np.nextafter(last, np.inf)))
        return self._close(state.watermark), skipped

    def take_late_alerts(self) -> list[Alert]:
        alerts = self._late_alerts
        self._late_alerts = []
        return alerts

    def is_artifact(self, alert: Alert) -> bool:
        """A period that the input's end cut short has low counts, which are no news."""
        is_low = any(each.value < each.elsewhere for each in alert.contrasts[:1])
        return is_low and alert.time >= self._cut_short

    def finish(self) -> Iterator[Batch]:
        state = self.state
        if state.rows:
            newest = max(pc.max(table["time"]).as_py() for table in state.rows)
            start, reached = self.plan.start_of(np.array([newest, state.latest]))
            is_short = self.plan.counts_rows and newest - start < 0.9 * self.plan.every
            self._cut_short = start if is_short else np.inf
            state.watermark = max(state.watermark, np.nextafter(reached, np.inf))
        return self._close(np.inf)

    def _hold(self, batch: Batch, now: float) -> list[dict[str, Any]]:
        """``now`` is the input's time by the wall clock, which a key that has stopped cannot hold up."""
        state = self.state
        plan = self.plan
        times = batch.times
        assert times is not None
        keys = batch.extras["keys"] if plan.encoding.with_role(KEY) else pa.repeat("", len(batch))
        keys = pa.chunked_array([keys] if isinstance(keys, pa.Array) else keys).combine_chunks()
        reached = np.empty(len(times))
        clock.follow(np.array(times), clock.key_numbers(keys), state.leaders, state.latest, reached)
        starts = plan.start_of(times)
        is_late = starts < np.maximum(plan.start_of(reached - plan.max_late), state.watermark)
        state.latest = max(float(reached[-1]), min(now, float(times.max())))
        due = plan.start_of(np.array([state.latest - plan.max_late]))[0]
        state.watermark = max(state.watermark, float(due))

        table = pa.table({"time": times, "start": starts, "key": keys})
        if plan.is_long:
            table, is_empty = self._long_form(batch, table, is_late)
        else:
            table = self._wide_form(batch, table, is_late)
            is_empty = np.zeros(len(batch), bool)
        if len(table):
            state.rows.append(table)
        if sum(map(len, state.rows)) > MAX_HELD_ROWS + len(table):
            raise InputError(
                f"Over {MAX_HELD_ROWS:,} rows wait for their period, which is the limit. Lower --every or "
                "--max-late."
            )
        self._warn_of_clocks(keys, times - state.latest, is_late)
        indices = np.flatnonzero(is_late | is_empty)
        spelling = plan.encoding.time_spelling
        return [
            {
                "where": f"at {show_time(times[index], spelling)}",
                "column": None,
                "reason": LATE if is_late[index] else NO_READING,
                "values": row,
            }
            for index, row in zip(indices, python_rows(batch.table.take(indices)), strict=True)
        ]

    def _long_form(self, batch: Batch, moments: pa.Table, is_late: Flags) -> tuple[pa.Table, Flags]:
        """Return the readings to hold, and which rows have none."""
        rows, names, values, _ = self.plan.long_form(batch.table)
        indices = [self._index_of(name) for name in names.dictionary.to_pylist()]
        sensors = np.array(indices, np.int64)[names.indices.to_numpy()]
        if self.plan.pivot:
            cells = cells_of(batch.table, self.plan.pivot[1], "The input")
            self._warn_of_mixed_units(names, cells, (np.abs(values) > 0) & (sensors >= 0))
        else:
            moments = moments.take(rows)
        if not self.plan.pivot and "new_readings" in batch.extras.column_names:
            for name in batch.extras["new_readings"].combine_chunks().keys.unique().to_pylist():
                self._warn_once(
                    name, f"The field {name!r} came after the features were chosen, so it is left out."
                )
        is_read = ~np.isnan(values) | (sensors < 0)
        table = moments.append_column("sensor", pa.array(sensors)).append_column("value", pa.array(values))
        is_empty = np.bincount(rows[is_read], minlength=len(batch)) == 0
        return _without(table, is_late[rows] | ~is_read), is_empty

    def _index_of(self, name: str) -> int:
        """Return a sensor's index among the sums and then the late sensors, or -1 if it is left out."""
        sums = self.plan.sums
        late = self.state.late_sensors.names
        index = self._spellings.place_of(name)
        if index is not None:
            return -1 if index < len(sums) and sums[index].how == NOTHING else index
        is_watched = bool(name and self.late_template and len(late) < MOST_LATE_SENSORS)
        self._warn_once(
            name,
            f"The sensor {name!r} came after the features were chosen, so it is left out of the clusters"
            f"{', and is watched by itself' if is_watched else ''}. To cluster on it, start again, and name "
            "all sensors in --features.",
        )
        if not is_watched:
            return -1
        late.append(name)
        self._spellings = Spellings([*(each.source for each in sums), *late])
        return len(sums) + len(late) - 1

    def _wide_form(self, batch: Batch, table: pa.Table, is_late: Flags) -> pa.Table:
        numbers = {column.name: batch.rows[:, span.start] for column, span in self.plan.encoding.spans()}
        for index, each in enumerate(self.plan.sums):
            if each.how in (DISTINCT, LAST_CELL):
                cells = as_text(cells_of(batch.table, each.source, "The input").combine_chunks())
            else:
                cells = pa.array(numbers[each.source])
            table = table.append_column(str(index), cells)
        if "new_readings" in batch.extras.column_names:
            table = table.append_column("late", self._numbered(batch.extras["new_readings"].combine_chunks()))
        return _without(table, is_late)

    def _numbered(self, readings: pa.MapArray) -> pa.MapArray:
        """Put each late sensor's index instead of its name."""
        names = readings.keys.dictionary_encode()
        indices = np.array([self._index_of(name) for name in names.dictionary.to_pylist()], np.int64)
        return pa.MapArray.from_arrays(readings.offsets, indices[names.indices.to_numpy()], readings.items)

    def _close(self, watermark: float) -> Iterator[Batch]:
        """Sum up the periods before this time. Many sensors make each row wide, so few come at once."""
        state = self.state
        closed = []
        waiting = []
        for table in state.rows:
            is_closed = table["start"].to_numpy() < watermark
            if is_closed.any():
                closed.append(_without(table, ~is_closed))
            if not is_closed.all():
                waiting.append(_without(table, is_closed))
        is_scattered = len(waiting) > _MOST_PIECES and self.is_live
        state.rows = [_joined(waiting).combine_chunks()] if is_scattered else waiting
        if not closed:
            return
        groups = Groups(_joined(closed), self.plan)
        most_groups = max(_MOST_CELLS // max(len(self.plan.sums), 1), 1)
        if len(groups.starts) <= most_groups:
            yield self._summed(groups)
            return
        pieces = groups.numbers // most_groups
        table = groups.table.combine_chunks()
        for rows in np.split(pieces.argsort(kind="stable"), np.bincount(pieces).cumsum()[:-1]):
            yield self._summed(Groups(table.take(rows), self.plan))

    def _summed(self, groups: Groups) -> Batch:
        plan = self.plan
        reduced = groups.readings()
        values = reduced.values
        cells = groups.cells()
        held = before = Held(reduced.last, reduced.times)
        if any(each.is_held for each in plan.sums):
            held, before = self.state.readings.carry(groups, reduced)
        if self.state.late_sensors.names and self.late_template:
            self._late_alerts += self.state.late_sensors.watch(self.late_template, groups)
        ages = groups.starts[:, None] - held.times
        rates = {column.name for column in self.encoding.features if column.is_rate}
        roles = {column.kind: column.name for column in self.encoding.columns}
        columns = {roles[TIME]: self._shown(groups.starts)} | (
            {roles[KEY]: groups.keys} if KEY in roles else {}
        )
        features: dict[str, Any] = {N_ROWS: groups.n_rows}
        for index, each in enumerate(plan.sums):
            summed = cells.get(index, values[:, index])
            is_away = None
            if each.is_held:
                summed = np.where(np.isnan(summed), held.values[:, index], summed)
                is_away = ~(ages[:, index] <= each.patience)
                self._warn_if_away(each.name, groups, ages[:, index] > each.patience)
                is_unread = np.isnan(summed)
                summed[is_unread] = each.stand_ins(groups.starts[is_unread])
            if each.how != NOTHING:
                columns[each.name] = summed if index in cells else pa.array(summed, mask=is_away)
                features[each.name] = summed
            if each.name in rates:
                features[each.name] = _counter_at(groups.starts, reduced, before, index)
        rows = np.zeros((len(groups.starts), self.encoding.width))
        for column, span in self.encoding.spans():
            if column.kind != "category":
                summed = np.asarray(features[column.name], float)
                rows[:, span.start] = summed if column.is_rate else column.feature_value(summed)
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
        is_whole = self.plan.every >= 1 and self.plan.every.is_integer()
        unit = "s" if is_whole else "us"
        ticks = 1 if is_whole else 1e6
        return pa.array(np.rint(starts * ticks).astype(np.int64), pa.timestamp(unit, "UTC"))

    def _warn_of_clocks(self, keys: pa.Array, leads: Floats, is_late: Flags) -> None:
        """``leads`` is how far each row lies ahead of the time that the input has reached."""
        plan = self.plan
        for key in keys.filter(is_late).unique()[:_MOST_WARNINGS].to_pylist():
            self._warn_once(
                f"late at {key}",
                f"Some rows{f' of {key}' if key else ''} came after their period had closed, and are "
                "skipped. Raise --max-late, or sort the input by time.",
            )
        if not self.is_live:
            return
        is_ahead = leads > plan.every + plan.max_late
        ahead = Counter(keys.filter(is_ahead).to_pylist())
        absent = self._n_ahead.keys() - set(keys.unique().to_pylist()) if self._n_ahead else set()
        self._n_ahead = Counter({key: self._n_ahead[key] + ahead[key] for key in absent | ahead.keys()})
        for key, n_rows in self._n_ahead.most_common(1):
            if key and n_rows >= _SURE_ROWS and key in ahead:
                lead = spoken(leads[is_ahead].max() / plan.second)
                self._warn_once(
                    f"ahead at {key}",
                    f"The clock of {key} is about {lead} ahead of the others, so its rows wait for theirs.",
                )

    def _warn_if_away(self, name: str, groups: Groups, is_away: Flags) -> None:
        if is_away.any():
            index = int(is_away.argmax())
            key = groups.keys[index].as_py()
            where = f" at {key}" if key else ""
            moment = show_time(float(groups.starts[index]), self.plan.encoding.time_spelling)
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
            first = self._units.setdefault(sensor, unit)
            if not are_comparable(unit, first):
                self._warn_once(
                    f"the unit of {sensor}",
                    f"{sensor!r} comes both in {first or 'no unit'} and in {unit or 'no unit'}, and these "
                    "cannot be converted. Give it one unit, or leave it out with --ignore.",
                )

    def _warn_once(self, subject: str, message: str) -> None:
        if subject not in self._said and len(self._said) < _MOST_WARNINGS:
            self._said.add(subject)
            warn_now(message)


def _joined(tables: list[pa.Table]) -> pa.Table:
    """Only some have a column for late sensors."""
    return pa.concat_tables(tables, promote_options="permissive")


def _without(table: pa.Table, is_dropped: Flags) -> pa.Table:
    return table.filter(~is_dropped) if is_dropped.any() else table


def _counter_at(starts: Floats, reduced: Reduced, before: Held, index: int) -> Floats:
    """Return a counter at each period's start, between its readings. It is NaN where none came.

    Rates come from the differences of these, so they do not depend on when in a period a meter reports.
    """
    last = reduced.last[:, index]
    times = reduced.times[:, index]
    rates = (last - before.values[:, index]) / (times - before.times[:, index])
    return np.where(rates < 0, last, last - rates * (times - starts))
