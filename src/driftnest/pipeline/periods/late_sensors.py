"""Watch the sensors that first come after the features were chosen.

A model's features are fixed, so these are in no cluster. Each has a monitor of its own, for each key.
"""

import json
from dataclasses import dataclass, field, replace
from typing import Annotated, Any

import numpy as np

from driftnest.kernels.arrays import Floats
from driftnest.model.keyed import KeyedClusterer
from driftnest.monitor.alert import Alert
from driftnest.storage.declare import saved
from driftnest.storage.kinds import (
    Maybe,
    Model,
)

MOST_LATE_SENSORS = 1000


@saved
@dataclass
class LateSensors:
    model: Annotated[Any, Maybe(Model())]  # A `KeyedClusterer`, or None until one comes.
    names: list[str] = field(default_factory=list)

    def watch(
        self, template: Any, keys: list[str], sensors: list[int], starts: Floats, values: Floats
    ) -> list[Alert]:
        """Take one value for each period, key and sensor, and return their alerts."""
        if self.model is None:
            self.model = KeyedClusterer(template)
        self.model.model.set_params(sensitivity=template.sensitivity, timezone=template.timezone)
        series = [json.dumps([key, self.names[sensor]]) for key, sensor in zip(keys, sensors, strict=True)]
        self.model.partial_fit(values[:, None], series, timestamps=starts)
        alerts = [alert for alert in self.model.alerts_ if alert.contrasts or alert.swings]
        return list(map(_in_the_inputs_names, alerts))


def _in_the_inputs_names(alert: Alert) -> Alert:
    key, sensor = json.loads(alert.key or "")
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
    )
