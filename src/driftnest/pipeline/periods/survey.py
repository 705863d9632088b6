"""Look through the input before it is summed up: which sensors does it have, and is it in order of time?"""

import contextlib
import difflib
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from driftnest.errors import InputError
from driftnest.kernels.arrays import Floats, Ints
from driftnest.pipeline.periods.plan import MAX_HELD_ROWS, Plan
from driftnest.table.chunk import Chunk
from driftnest.table.columns import KEY, SAMPLE_ROWS, TIME, folded
from driftnest.table.limits import MAX_FEATURES
from driftnest.table.parsing import parse_chunk, parse_column

_GAPS_OF_PATIENCE = 10
_YEAR = 365 * 86_400
_FEWEST_READINGS = 10
_MEDIAN_STEP = 0.954  # From one Gaussian draw to the next, in standard deviations.


@dataclass
class Sensor:
    name: str
    first_time: float = np.inf
    last_time: float = -np.inf
    first: float = 0.0  # The median of its first readings.
    gap: float = np.inf  # The usual time from one reading of a key to the next.
    n_readings: int = 0
    n_others: int = 0  # Cells that are no number.
    is_switch: bool = False  # Whether it has said on, off or the like.
    is_binary: bool = True
    sample: Floats = field(default_factory=lambda: np.zeros(0))  # The first readings of one key.
    noise: float = 0.0  # The standard deviation of its means for each period.

    def take(self, times: Floats, values: Floats, keys: Ints, plan: Plan) -> None:
        self.n_others += int(np.isnan(values).sum())
        self.is_binary &= bool(np.isin(values[~np.isnan(values)], (0, 1)).all())
        is_read = np.isfinite(values) & np.isfinite(times)
        times = times[is_read]
        values = values[is_read]
        keys = keys[is_read]
        if len(values) and not self.n_readings:
            self.first_time = float(times.min())
            self.first = float(np.sort(values[:100])[len(values[:100]) // 2])
            own = np.flatnonzero(keys == keys[0])
            self.sample = values[own][:SAMPLE_ROWS]
            periods = np.unique(plan.start_of(times[own]), return_inverse=True)[1]
            steps = np.abs(np.diff(np.bincount(periods, values[own]) / np.bincount(periods)))
            self.noise = float(np.median(steps[:100])) / _MEDIAN_STEP if len(steps) else 0.0
        if np.isinf(self.gap):
            order = np.lexsort((times, keys))
            gaps = np.diff(times[order])[np.diff(keys[order]) == 0]
            self.gap = float(np.median(gaps[gaps > 0])) if gaps.any() else np.inf
        self.last_time = float(times.max(initial=self.last_time))
        self.n_readings += len(values)

    def differs_from(self, name: str, times: Floats, values: Floats) -> bool:
        """Readings at another level, over the same time, do. With too few, one letter does, as P from p."""
        is_read = np.isfinite(values) & np.isfinite(times)
        if np.count_nonzero(is_read) < _FEWEST_READINGS or len(self.sample) < _FEWEST_READINGS:
            return len(name) == 1
        own = values[is_read][:SAMPLE_ROWS]
        is_apart = own.min() > self.sample.max() or own.max() < self.sample.min()
        return bool(is_apart and times[is_read].min() <= self.last_time)

    def patience(self, every: float) -> float:
        """A switch speaks only when it changes, so it is never away."""
        return np.inf if self.is_switch else _GAPS_OF_PATIENCE * max(self.gap, every)


@dataclass
class Survey:
    sensors: dict[str, Sensor] = field(default_factory=dict)  # By name, as it was first spelled.
    first_time: float = np.inf
    latest: float = -np.inf
    disorder: float = 0.0  # How far the time goes back, at most.
    where: str = ""
    n_rows: int = 0
    _spelled: dict[str, Sensor] = field(default_factory=dict)  # By every spelling, and by folded name.

    @classmethod
    def of(cls, chunks: Iterable[Chunk], plan: Plan) -> "Survey":
        survey = cls()
        with contextlib.suppress(InputError):  # The run meets it again, and keeps what came before.
            for chunk in chunks:
                if len(chunk.table) and len(survey.sensors) <= MAX_FEATURES:
                    survey._take(chunk, plan)
        if len(survey.sensors) > MAX_FEATURES:
            raise InputError(f"The input names over {MAX_FEATURES:,} sensors, which is the limit.")
        return survey

    def get(self, name: str) -> Sensor | None:
        return self._spelled.get(name) or self._spelled.get(folded(name))

    def find(self, name: str) -> Sensor:
        sensor = self.get(name)
        if sensor is None:
            known = list(self.sensors)
            close = difflib.get_close_matches(name, known) or known[:20]
            raise InputError(f"The input has no sensor {name!r}. It has {', '.join(map(repr, close))}.")
        return sensor

    def wait_for_late_rows(self, plan: Plan) -> None:
        """Let periods wait for as long as the time goes back."""
        if self.n_rows * self.disorder > MAX_HELD_ROWS * (self.latest - self.first_time) > 0:
            raise InputError(
                f"{self.where}: the time goes far back, as in a file that is sorted by sensor or by key. "
                f"Only {MAX_HELD_ROWS:,} rows can wait for their period, so sort it by time."
            )
        plan.max_late = max(plan.max_late, self.disorder + plan.every)

    def _take(self, chunk: Chunk, plan: Plan) -> None:
        columns = [] if plan.is_long else plan.encoding.features
        unknown = [column for column in columns if np.isinf(self._sensor(column.name).gap)]
        roles = (TIME, KEY) if unknown or plan.is_long else (TIME,)
        latest = self.latest if np.isfinite(self.latest) else None
        parsed = parse_chunk(chunk, [column for column in plan.inputs if column.kind in roles], latest)
        assert parsed.times is not None
        times = _without_resets(parsed.times, _YEAR * plan.second)
        keys = np.zeros(len(chunk.table), np.int64)
        if parsed.keys is not None:
            keys = parsed.keys.combine_chunks().dictionary_encode().indices.to_numpy()
        clock = np.fmax.accumulate(np.append(self.latest, times))[1:]
        behind = np.nan_to_num(clock - times)
        if behind.max() > self.disorder:
            self.disorder = float(behind.max())
            self.where = chunk.locate(int(behind.argmax()))
        self.first_time = float(np.fmin.reduce(times, initial=self.first_time))
        self.latest = float(clock[-1])
        self.n_rows += len(times)
        for column in unknown:
            self._sensor(column.name).take(times, parse_column(chunk, column)[0], keys, plan)
        if plan.is_long:
            rows, names, values, is_switch = plan.long_form(chunk.table)
            numbers = names.indices.to_numpy()
            groups = np.split(numbers.argsort(kind="stable"), np.bincount(numbers).cumsum()[:-1])
            for name, own in zip(names.dictionary.to_pylist()[: MAX_FEATURES + 2], groups, strict=False):
                if name:
                    sensor = self._sensor_with(name, times[rows[own]], values[own])
                    sensor.take(times[rows[own]], values[own], keys[rows[own]], plan)
                    sensor.is_switch |= bool(is_switch[own].any())

    def _sensor_with(self, name: str, times: Floats, values: Floats) -> Sensor:
        """Another letter case is the same sensor, unless its readings show that it is not."""
        known = self.get(name)
        if known and (name in self.sensors or not known.differs_from(name, times, values)):
            self._spelled[name] = known
            return known
        return self._sensor(name)

    def _sensor(self, name: str) -> Sensor:
        if name not in self.sensors:
            self.sensors[name] = Sensor(name)
            self._spelled[name] = self.sensors[name]
            self._spelled.setdefault(folded(name), self.sensors[name])
        return self.sensors[name]


def _without_resets(times: Floats, year: float) -> Floats:
    """A clock that was reset gives a few times, years before all others. No period waits for those."""
    known = times[np.isfinite(times)]
    if not len(known):
        return np.full(len(times), np.nan)
    low, high = np.quantile(known, [0.01, 0.99], method="nearest")
    return np.where(np.isfinite(times) & (times >= low - max(5 * year, 10 * (high - low))), times, np.nan)
