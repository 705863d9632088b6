"""Show a stream's rows to its monitor, and put what that raises in the user's names."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from driftnest.kernels.arrays import Floats, Ints
from driftnest.model.engine import Birth
from driftnest.monitor.alert import Alert
from driftnest.monitor.constants import MOST_READINGS, MOST_RELATED_READINGS, YOUNG_ROWS
from driftnest.monitor.monitor import Monitor
from driftnest.monitor.state import UNSURE
from driftnest.monitor.step import Arrival, Step, Subject
from driftnest.monitor.wording import worded

if TYPE_CHECKING:
    from driftnest.model.stream import Stream

ONE_KEY = np.zeros(1, np.int64)


def has_levels(stream: "Stream") -> bool:
    """The parts of an embedding, of a direction or of a place have no level of their own."""
    return stream.settings["metric"] == "euclidean" and "encoder" not in stream.settings


def monitor_for(stream: "Stream", old: Monitor | None, is_timed: bool, is_fleet: bool) -> Monitor:
    """Return a monitor with today's settings: the old one, if it was made for such rows."""
    monitor = old or Monitor(is_timed, is_fleet)
    if monitor.state and monitor.is_timed != is_timed:
        monitor = Monitor(is_timed, is_fleet)
    monitor.sensitivity = stream.settings["sensitivity"]
    monitor.timezone = stream.settings["timezone"]
    if not monitor.state:
        n_features = stream.window.n_features
        n_readings = n_features if has_levels(stream) and n_features <= MOST_READINGS else 0
        monitor.is_timed = is_timed
        monitor.prepare(n_features, n_readings, stream.catalog)
        if has_levels(stream):
            stream.advise(_advice_on_width(n_features))
    return monitor


def subject_of(stream: "Stream", key_names: Sequence[str] | None = None) -> Subject:
    is_mixed = stream.engine.mixes_clusters and key_names is None  # A fleet mixes keys, and not their states.
    return Subject(stream.window.n_features, stream.names, key_names, stream.engine.is_prompt, is_mixed)


def arrivals_of(births: Sequence[Birth], first_row: int) -> list[Arrival]:
    """Among a stream's first rows every error is the first of its kind, so only a fatal one is urgent."""
    arrivals = []
    for birth in births:
        is_young = first_row + birth.place < YOUNG_ROWS
        arrivals.append(Arrival(birth.cluster, birth.place, birth.ages, birth.urgency > is_young))
    return arrivals


def observe(
    stream: "Stream",
    values: Floats,
    times: Floats,
    labels: Ints,
    first_row: int,
    births: Sequence[Birth] = (),
) -> tuple[list[Alert], Floats]:
    """Return the alerts and the alert scores of a stream's next rows."""
    assert stream.monitor
    n_rows = len(labels)
    numbers = np.arange(first_row, first_row + n_rows)
    keys = np.zeros(n_rows, np.int64)
    step = Step(
        values,
        times,
        labels,
        numbers,
        keys,
        np.empty(n_rows),
        subject_of(stream),
        arrivals_of(births, first_row),
    )
    transitions = stream.monitor.observe(step, stream.catalog)
    return [describe(each.alert, stream) for each in transitions], step.scores


def learn_latest_rows(stream: "Stream") -> None:
    """Give a new monitor a start from the rows that the model still holds. They raise nothing.

    Rows from within an open alert would teach the fault as usual.
    """
    monitor = stream.monitor
    assert monitor
    recent = stream.window.recent()
    n_unlabeled = 0 if stream.engine.is_prompt else stream.window.n_open
    n_rows = len(recent.times) - n_unlabeled
    if n_rows <= 0 or monitor.inherited or (monitor.is_timed and not stream.clock.timed):
        return
    labels = np.where(recent.labels < 0, UNSURE, recent.labels)
    observe(
        stream,
        recent.values[:n_rows],
        recent.times[:n_rows],
        labels[:n_rows],
        stream.clock.n_rows - len(labels),
    )
    raise_waiting(stream)
    monitor.silence_open()


def raise_waiting(stream: "Stream") -> list[Alert]:
    """Raise the page that waits for more rows, if there is one."""
    if not stream.monitor or not stream.monitor.state:
        return []
    alerts = stream.monitor.raise_waiting(stream.monitor.waiting_keys(), subject_of(stream), stream.catalog)
    return [describe(alert, stream) for alert in alerts]


def ended_by_expiry(stream: "Stream") -> list[Alert]:
    """Return the last alerts of a key that will have no more rows: each open one gets its `over`."""
    if not stream.monitor:
        return []
    return raise_waiting(stream) + [
        describe(alert, stream) for alert in stream.monitor.end_incidents(ONE_KEY)
    ]


def describe(alert: Alert, stream: "Stream") -> Alert:
    """Give an alert its cluster's name and words, and its summary."""
    cluster = alert.cluster
    alert = replace(alert, name=stream.catalog.names().get(cluster))
    if alert.cause in ("state", "rate") and cluster >= 0:
        alert = stream.explained(alert)
    return worded(alert)


def _advice_on_width(n_features: int) -> str:
    if n_features > MOST_READINGS:
        return (
            f"Alerts on wide rows: with over {MOST_READINGS:,} features, alerts come only from clusters and "
            "from the pace of rows, and not from single readings."
        )
    if n_features > MOST_RELATED_READINGS:
        return (
            f"Alerts on wide rows: with over {MOST_RELATED_READINGS} features, no reading is compared with "
            "what the others predict."
        )
    return ""
