"""Something that watches a run, such as a report or an endpoint for metrics."""

from typing import Any

from driftnest.pipeline.batch import Delivery, LabeledBatch
from driftnest.pipeline.labeler import Labeler
from driftnest.pipeline.totals import Totals


class Observer:
    wants_commit = False  # Whether its state must not wait for the next commit that is due.

    def begin(self, totals: Totals, state: Any) -> None:
        """Take the run's totals, and the state from a checkpoint or None."""

    def rows_until_look(self) -> int | None:
        """Return after how many more labeled rows a batch must end, so that the model can be seen there."""
        return None

    def before(self, delivery: Delivery) -> None:
        """Hear of a step of reading before its rows are labeled."""

    def observe(self, labeled: LabeledBatch, labeler: Labeler) -> None:
        """See labeled rows. A last call may hold only events."""

    def tick(self, delivery: Delivery, labeler: Labeler) -> None:
        """Hear of each step of reading, even one that gave no rows."""

    def state(self) -> Any:
        """Return what a checkpoint keeps under this observer's name."""

    def after_last_commit(self) -> None:
        """Hear that a resumed run will take back all that follows."""

    def end_early(self, reason: str) -> None:
        """Hear, before `close`, why the rest of the input will not be read."""

    def close(self, labeler: Labeler) -> None:
        pass
