"""Alerts that were open before the monitor had learned anything, as in a file from an earlier release.

They have no bars to come back within. Each goes on while its cluster comes, or while its reading is nearer
to the value in the alert than to the usual one.
"""

from dataclasses import dataclass, replace

import numpy as np

from driftnest.kernels.arrays import Flags, Floats, Ints
from driftnest.monitor.alert import Alert, ending
from driftnest.monitor.constants import CALM_ROWS
from driftnest.monitor.step import MonitorStep
from driftnest.storage.declare import saved
from driftnest.storage.values import Count, Label, Time


@saved
@dataclass(eq=False)
class Inherited:
    alert: Alert
    key: Count
    cluster: Label | None  # The label of its rows, if it is about a cluster.
    last_row: Count  # The latest row that is known to be part of the episode.
    last_time: Time

    def follow(self, step: MonitorStep) -> tuple[int, Alert] | None:
        """Return its `over` and the offset of the row that raises it, if it ends in this step."""
        offsets = np.flatnonzero(step.keys == self.key)
        numbers = step.numbers[offsets]
        goes_on = self._goes_on(step, step.values[offsets], step.labels[offsets])
        last_rows = np.maximum.accumulate(np.where(goes_on, numbers, self.last_row))
        is_absence = self.alert.kind == "silence" and not self.alert.contrasts
        ends = np.flatnonzero(~goes_on if is_absence else numbers - last_rows >= CALM_ROWS)
        stop = ends[0] if len(ends) else len(offsets)
        if goes_on[:stop].any():
            last = offsets[np.flatnonzero(goes_on[:stop])[-1]]
            self.last_row = int(step.numbers[last])
            self.last_time = float(step.times[last])
        if not len(ends):
            return None
        offset = int(offsets[stop])
        return offset, self.over(int(step.numbers[offset]), float(step.times[offset]))

    def over(self, row: int, time: float) -> Alert:
        alert = self.alert
        if alert.cluster < 0 and self.cluster is not None:
            alert = replace(alert, cluster=self.cluster)
        return ending(alert, self.last_row, self.last_time, row, time)

    def covers(self, page: Alert) -> bool:
        """Tell whether a new page is about this alert's cluster, or about its reading's way back."""
        if page.cause == "state":
            return page.cluster == self.cluster
        alerted = {each.feature: each for each in self.alert.contrasts}
        lead = page.contrasts[0] if page.contrasts else None
        if not lead or lead.feature not in alerted:
            return False
        contrast = alerted[lead.feature]
        return abs(lead.value - contrast.elsewhere) < abs(lead.value - contrast.value)

    def _goes_on(self, step: MonitorStep, values: Floats, labels: Ints) -> Flags:
        alert = self.alert
        if self.cluster is not None:
            return labels == self.cluster if self.cluster >= 0 else labels < 0
        names = list(step.subject.feature_names or range(values.shape[1]))
        if alert.contrasts and alert.contrasts[0].feature in names:
            feature, alerted, usual, _ = alert.contrasts[0]
            readings = values[:, names.index(feature)]
            if alert.cause == "stuck":
                return readings == alerted
            return np.abs(readings - alerted) < np.abs(readings - usual)
        if alert.kind == "silence" and alert.cluster >= 0:
            return labels != alert.cluster
        return np.zeros(len(labels), bool)
