"""The rows around each alert, in finer detail than the readings of a whole run have."""

from typing import Any

import numpy as np

from driftnest.kernels.arrays import Floats, Ints
from driftnest.report.alert_log import Episode
from driftnest.report.history import History, relative
from driftnest.report.readings import Readings, RecentRows

_SLOTS, _ROWS_BEFORE, _MOST_RECENT = 256, 60, 200


def follow_episodes(
    history: History, episodes: list[Episode], rows: Floats, labels: Ints, times: Floats
) -> None:
    """Take the rows that the history has just taken. A close-up runs until its alert is told to be over."""
    stop, n_kept = history.open.stop, min(_MOST_RECENT, history.budget.n_slots // 2)
    old = history.recent or RecentRows(relative(rows[:0], history.origin), labels[:0], times[:0])
    first = stop - len(labels) - len(old.labels)
    for episode in episodes:
        own, features = episode.close_up, [feature for feature, _ in episode.usual]
        start = (
            own.first_row + own.n_rows
            if own
            else max(episode.start[0] - _ROWS_BEFORE, episode.raised_row - n_kept + 1, history.first_row)
        )
        if (
            first
            <= start
            < (end := min(stop, episode.last_row + 1 if episode.last_row is not None else stop))
        ):
            values = np.vstack(
                [old.values[:, features], relative(rows[:, features], history.origin[features])]
            )
            part = slice(start - first, end - first)
            episode.close_up = own or Readings.start(start, len(features))
            episode.close_up.add(
                values[part], np.append(old.labels, labels)[part], np.append(old.times, times)[part], _SLOTS
            )
    new: Any = relative(rows[-n_kept:], history.origin), labels[-n_kept:], times[-n_kept:]
    history.recent = RecentRows._make(
        np.concatenate(pair)[-n_kept:] for pair in zip(list[Any](old), new, strict=True)
    )
