"""The loop of a run, and the ways in which it ends."""

import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from driftnest.errors import InputError
from driftnest.pipeline.batch import Batch, Delivery, LabeledBatch, Position, Raised
from driftnest.pipeline.checkpoint import Checkpoint, CheckpointFolder
from driftnest.pipeline.labeler import Labeler
from driftnest.pipeline.observer import Observer
from driftnest.pipeline.outputs.writing import Outputs
from driftnest.pipeline.periods.periods import Periods


@dataclass(kw_only=True)
class Runner:
    labeler: Labeler
    periods: Periods | None
    outputs: Outputs
    observers: dict[str, Observer]
    state: Checkpoint  # As the run began.
    folder: CheckpointFolder | None
    save_model: Callable[[], None]
    progress: Callable[[int], None]
    show_progress: Callable[[Position], None]  # To the source, after a commit.
    stop: threading.Event
    is_live: bool
    _committed: Position | None = None
    _is_past_commits: bool = False

    def run(self, deliveries: Iterator[Delivery]) -> None:
        """Label every row. If the input turns bad, keep all that came before that point, and then raise."""
        self._commit()  # So that the columns chosen outlast a crash, before any row goes out.
        while self.is_live or not self.stop.is_set():  # A live input hands over its last rows, and then ends.
            try:
                delivery = next(deliveries, None)
            except InputError as error:
                self._tell_of_early_end(str(error))
                self._end_at_bad_input()
                raise
            if delivery is None:
                break
            if delivery.is_provisional:
                self._commit_for_the_last_time()
            self.take(delivery)
        else:
            self._tell_of_early_end("The run was told to stop.")
        if not (self.stop.is_set() and self.folder):  # A checkpoint keeps the waiting rows.
            if self.periods and self._can_rewind:  # The input may grow within its last period.
                self._commit_for_the_last_time()
            self._finish(closes_window=not self.stop.is_set())
        self._commit()
        self._close()
        if self.folder and not self._is_past_commits:
            if not self.outputs.commit().items() <= self.state.outputs.items():
                self._commit()  # Closing has joined parts, or sent alerts.
            self.folder.drop_parts()

    def end(self) -> None:
        """End a run with no checkpoint, whose deliveries the caller has given to `take`."""
        self._finish(closes_window=not self.stop.is_set())
        self._close()

    def take(self, delivery: Delivery) -> None:
        batches, late = self.periods.take(delivery) if self.periods else ([delivery.batch], [])
        for observer in self.observers.values():
            observer.before(delivery)
        for batch in batches:
            self._push(batch)
        if delivery.batch is not None:
            self.outputs.write_bad_rows(delivery.bad_rows + late)
        self.state.position = delivery.position
        for observer in self.observers.values():
            observer.tick(delivery, self.labeler)
        is_due = self.folder and self.folder.is_due and delivery.position != self._committed
        if (
            is_due
            or self.outputs.wants_commit
            or any(observer.wants_commit for observer in self.observers.values())
        ):
            self._commit()
        self.progress(delivery.position.n_rows)

    @property
    def _can_rewind(self) -> bool:
        return all(sink.can_rewind for sink in self.outputs.sinks.values())

    def _push(self, batch: Batch | None) -> None:
        while batch:
            limits = [limit for each in self.observers.values() if (limit := each.rows_until_look())]
            n_rows = self.labeler.rows_to_push(min(limits)) if limits else len(batch)
            self._emit(self.labeler.push(batch.cut(0, n_rows)))
            batch = batch.cut(n_rows)

    def _emit(self, labeled: LabeledBatch) -> None:
        if self.periods:
            labeled.alerts = [each for each in labeled.alerts if not self.periods.is_artifact(each.alert)]
            labeled.alerts += [Raised(-1, alert, {}) for alert in self.periods.take_late_alerts()]
        self.outputs.write(labeled, self.labeler)
        for observer in self.observers.values():
            observer.observe(labeled, self.labeler)

    def _finish(self, closes_window: bool) -> None:
        if self.periods:
            for batch in self.periods.finish():
                self._push(batch)
        labeled = self.labeler.finish(closes_window)
        if len(labeled.labels) or labeled.events or labeled.alerts:
            self._emit(labeled)

    def _tell_of_early_end(self, reason: str) -> None:
        for observer in self.observers.values():
            observer.end_early(reason)

    def _end_at_bad_input(self) -> None:
        """Rows that wait go out after the last commit, so that a resumed run takes them back."""
        self._commit_for_the_last_time()
        if not self.folder or self._can_rewind:
            self._finish(closes_window=True)
        self._close()

    def _close(self) -> None:
        self.outputs.close()
        for observer in self.observers.values():
            observer.close(self.labeler)
        self.save_model()

    def _commit_for_the_last_time(self) -> None:
        """What follows goes out, but a resumed run takes it back."""
        self._commit()
        if self.folder:
            self._is_past_commits = True
            for observer in self.observers.values():
                observer.after_last_commit()

    def _commit(self) -> None:
        if self._is_past_commits:
            return
        if not self.folder:
            if self.outputs.wants_commit:
                self.outputs.commit()
                self.outputs.after_commit()
            return
        state = self.state
        state.outputs |= self.outputs.commit()
        state.model = self.labeler.described_model()
        state.waiting = self.labeler.waiting or None
        state.observers |= {name: observer.state() for name, observer in self.observers.items()}
        self.folder.commit(state, self.labeler.learner)
        self._committed = state.position
        self.show_progress(state.position)
        if self.outputs.after_commit():
            self._commit()
