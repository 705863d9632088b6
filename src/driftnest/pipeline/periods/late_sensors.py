"""Watch the sensors that first come after the features were chosen.

A model's features are fixed, so these are in no cluster. Each has a monitor of its own, for each key.
"""

import json
from dataclasses import dataclass, field, replace
from typing import Annotated, Any

import numpy as np

from driftnest.kernels.arrays import Floats
from driftnest.model.keyed.estimator import KeyedClusterer
from driftnest.monitor.alert import Alert
from driftnest.pipeline.periods.summing import Groups
from driftnest.storage.declare import saved
from driftnest.storage.kinds import Maybe, Model
from driftnest.storage.values import Count, Time

MOST_LATE_SENSORS = 1000
_PAUSE_PERIODS = 200  # For how long a key's longest pause is remembered. A page may wait for some rows.
Pause = tuple[Time, Time]  # The starts of two consecutive periods of a key.


@saved
@dataclass
class Arrivals:
    """When a key last had a period, and its longest recent pause."""

    last: Time
    pause: Pause
    pause_age: Count = 0  # In periods.

    def add(self, start: float) -> bool:
        """Return whether the step to this period is now the longest recent pause."""
        is_longest = start - self.last > self.pause[1] - self.pause[0] or self.pause_age >= _PAUSE_PERIODS
        if is_longest:
            self.pause = self.last, start
            self.pause_age = 0
        self.pause_age += 1
        self.last = start
        return is_longest


@saved
@dataclass
class LateSensors:
    model: Annotated[Any, Maybe(Model())]  # A `KeyedClusterer`, or None until one comes.
    names: list[str] = field(default_factory=list)
    arrivals: dict[str, Arrivals] = field(default_factory=dict)  # By key.
    open_gaps: list[str] = field(default_factory=list)  # The ids of the gaps that paged, and are not over.

    def watch(self, template: Any, groups: Groups) -> list[Alert]:
        """Take the late sensors' readings in some closed periods, and return their alerts."""
        keys = groups.keys.to_pylist()
        pauses = self._pauses(keys, groups.starts)
        numbers, sensors, means = groups.late_readings()
        if not len(means):
            return []
        if self.model is None:
            self.model = KeyedClusterer(template)
        self.model.model.set_params(sensitivity=template.sensitivity, timezone=template.timezone)
        pairs = zip(numbers.tolist(), sensors.tolist(), strict=True)
        series = [json.dumps([keys[number], self.names[sensor]]) for number, sensor in pairs]
        self.model.partial_fit(means[:, None], series, timestamps=groups.starts[numbers])
        alerts = []
        for alert in self.model.alerts_:
            key, sensor = json.loads(alert.key)
            if alert.ends in self.open_gaps:
                self.open_gaps.remove(alert.ends)
            elif alert.kind == "silence" and _is_gap(alert) and not _is_explained(alert, pauses[key]):
                self.open_gaps.append(alert.id)
            elif not (alert.contrasts or alert.swings):
                continue  # It is about the pace of the key's rows, which the run's model watches.
            alerts.append(_in_the_inputs_names(alert, key, sensor))
        return alerts

    def _pauses(self, keys: list[str], starts: Floats) -> dict[str, list[Pause]]:
        """Note each period's arrival, and return the longest recent pauses of each key."""
        pauses = {}
        for key, start in zip(keys, starts.tolist(), strict=True):
            if key not in self.arrivals:
                self.arrivals[key] = Arrivals(start, (start, start))
            arrivals = self.arrivals[key]
            if key not in pauses:
                pauses[key] = [arrivals.pause]
            if arrivals.add(start):
                pauses[key].append(arrivals.pause)
        return pauses


def _is_explained(gap: Alert, pauses: list[Pause]) -> bool:
    """Tell whether the whole key was silent for most of a sensor's gap. The run's model pages for that."""
    length = gap.raised_time - gap.time
    return any(min(end, gap.raised_time) - max(start, gap.time) > length / 2 for start, end in pauses)


def _in_the_inputs_names(alert: Alert, key: str, sensor: str) -> Alert:
    return replace(
        alert,
        key=key or None,
        cluster=-1,
        kind="new" if alert.kind == "back" else alert.kind,
        cause="shift" if alert.cause == "state" else alert.cause,
        contrasts=tuple(each._replace(feature=sensor) for each in alert.contrasts),
        swings=tuple(each._replace(feature=sensor) for each in alert.swings),
        examples=np.zeros((0, 0)),
        example_rows=(),
        about=sensor if _is_gap(alert) else None,
    )


def _is_gap(alert: Alert) -> bool:
    return alert.cause == "missing" and alert.cluster < 0
