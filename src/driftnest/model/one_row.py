"""Single rows, whose cost is nearly all Python's. Each step here is as short as it can be made."""

from collections.abc import Sequence

import numpy as np

from driftnest.kernels.arrays import Floats
from driftnest.model.steps import Outcome
from driftnest.model.stream import Stream

_UNLABELED = np.array([-2])


class OneRow:
    """It holds the arrays that kernels need, so that a caller who keeps it allocates none."""

    def __init__(self, n_features: int) -> None:
        self.rows = np.empty((1, n_features))
        self.label = _UNLABELED.copy()
        self.time = np.empty(1)
        self.weight = np.empty(1)
        self.score = np.empty(1)

    def look_up(self, stream: Stream, row: Sequence[float]) -> int:
        """Return the label, and leave the outlier score in `score`."""
        self.rows[0] = row
        stream.engine.predict(stream.geometry.positions(self.rows), self.label, self.score)
        label = self.label.item()
        if label < 0 and (stream.tracker.has_past or len(stream.outlier_buffer.places)):
            self.label[:], self.score[:] = stream.look_up(self.rows)
            label = self.label.item()
        return int(stream.catalog.joined(self.label).item() if stream.catalog.notes else label)

    def learn(
        self, stream: Stream, row: Floats | Sequence[float], timestamp: float | None, weight: float
    ) -> bool:
        """Learn a row as a call of its own, wholly or not at all, and leave its outlier score in `score`.

        Return False, having done nothing, if a refresh is due, the window must grow, alerts are on,
        readings oscillate, or the row may help to form a cluster.
        """
        window = stream.window
        clock = stream.clock
        label = _UNLABELED.copy()
        slot = window.n_open
        n_held = window.n_held
        n_rows = clock.n_rows
        values, times, weights, labels = window.buffer
        if (
            slot + 1 == stream.next_refresh()
            or stream.monitor
            or (stream.catalog.notes and stream.catalog.joins())
            or slot == len(times)
            or stream.engine.may_issue_id
            or stream.engine.oscillations
        ):
            return False
        self.rows[0] = row
        self.weight[0] = weight
        self.time[0] = time = clock.next_time(timestamp)

        def count_it() -> None:
            values[slot] = self.rows
            times[slot] = time
            weights[slot] = weight
            labels[slot] = label.item()
            window.n_held = n_held + (n_held < window.size)
            window.n_open = slot + 1
            clock.n_rows = n_rows + 1
            clock.now = time
            clock.last_row_time = time
            stream.outcome = Outcome(label, [], [], [])

        try:
            stream.engine.learn(
                stream.geometry.positions(self.rows),
                self.time,
                self.weight,
                label,
                self.score,
                stream.tracker.ids,
            )
            if label[0] < 0 and stream.gathers_outliers:
                return False
            count_it()
        except BaseException:
            # One compiled call labels a row and learns it.
            if label[0] > (-1 if stream.gathers_outliers else _UNLABELED[0]):
                count_it()
            raise
        return True
