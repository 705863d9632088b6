"""Label rows and raise their alerts with models that learn nothing, as under `--no-learn`."""

from typing import Any

import numpy as np

from driftnest.kernels.arrays import Floats
from driftnest.model.learner import Answer
from driftnest.model.models import Models
from driftnest.monitor.alert import Alert
from driftnest.monitor.wording import with_key


def judge(models: Models, rows: Floats, keys: Any, times: Floats | None) -> Answer:
    """Label each key's rows by its own model. A key that has none gets no label."""
    has_alerts = models.template.alerts
    labels = np.full(len(rows), -1)
    scores = np.ones(len(rows))
    alert_scores = np.zeros(len(rows))
    alerts = []
    groups = models.rows_by_model(keys, len(rows))
    # A young key gives no label, but its rows can still be monitored.
    known = models if has_alerts else models.grown
    if has_alerts:
        models.changed = models.changed.union(groups)
    for key, indices in groups.items():
        if key not in known:
            continue
        stream = known[key].stream_
        if not has_alerts:
            labels[indices], scores[indices] = stream.look_up(rows[indices])
            if stream.engine.oscillations:
                models.changed = models.changed.union([key])
                stream.pass_over(rows[indices])
            continue
        stream.set_alerts(models.template.factory.alert_settings, is_fixed=True, is_timed=times is not None)
        assert stream.monitor
        first_row = stream.monitor.n_judged
        key_times = None if times is None else times[indices]
        labels[indices], scores[indices], raised, alert_scores[indices] = stream.judge(
            rows[indices], key_times
        )
        alerts += [(int(indices[alert.raised_row - first_row]), _keyed(alert, key)) for alert in raised]
    alerts.sort(key=lambda each: each[0])
    return Answer(
        labels, scores, [], alerts, models.names_of(labels, keys), alert_scores if has_alerts else None
    )


def end_judging(models: Models) -> Answer:
    """Raise the alerts that wait for more rows."""
    alerts = []
    if models.template.alerts:
        for key, model in models.grown.items():
            alerts += [_keyed(alert, key) for alert in model.stream_.raise_waiting()]
    return Answer.at_the_end([], alerts)


def _keyed(alert: Alert, key: str | None) -> Alert:
    return alert if key is None else with_key(alert, key)
