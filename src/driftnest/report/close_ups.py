"""The rows around each alert, in finer detail than the readings of a whole run have."""

import numpy as np

from driftnest.kernels.arrays import Floats, Ints
from driftnest.pipeline.outputs.alert_log import Episode
from driftnest.report.history import History, relative
from driftnest.report.readings import Readings, RecentRows

_SLOTS = 256
_ROWS_BEFORE = 60
_MOST_RECENT = 200


def extend_close_ups(
    close_ups: dict[str, Readings],
    history: History,
    alerts: dict[str, Episode],
    rows: Floats,
    labels: Ints,
    times: Floats,
) -> None:
    """Take the rows that the history has just taken. A close-up runs until the row of its alert's `over`."""
    n_kept = min(_MOST_RECENT, history.budget.n_slots // 2)
    old = history.recent or RecentRows(relative(rows[:0], history.origin), labels[:0], times[:0])
    first_row = history.open.stop - len(labels) - len(old.labels)
    for alert_id, episode in alerts.items():
        evidence = episode.evidence
        if evidence.features and not evidence.usual:  # A late sensor has no readings here.
            continue
        if alert_id in close_ups:
            start = close_ups[alert_id].first_row + close_ups[alert_id].n_rows
        else:
            start = max(episode.start[0] - _ROWS_BEFORE, episode.raised_row - n_kept + 1, history.first_row)
        stop = history.open.stop
        if episode.over_row is not None:
            stop = min(stop, episode.over_row + 1)
        if not first_row <= start < stop:
            continue
        features = [feature for feature, _ in evidence.usual]
        values = np.vstack([old.values[:, features], relative(rows[:, features], history.origin[features])])
        part = slice(start - first_row, stop - first_row)
        if alert_id not in close_ups:
            close_ups[alert_id] = Readings.start(start, len(features))
        close_ups[alert_id].add(
            values[part], np.append(old.labels, labels)[part], np.append(old.times, times)[part], _SLOTS
        )
    history.recent = RecentRows(
        values=np.concatenate([old.values, relative(rows[-n_kept:], history.origin)])[-n_kept:],
        labels=np.concatenate([old.labels, labels[-n_kept:]])[-n_kept:],
        times=np.concatenate([old.times, times[-n_kept:]])[-n_kept:],
    )
