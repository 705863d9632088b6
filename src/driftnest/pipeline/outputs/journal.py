"""A run's history: its alerts with their example rows, and its visits, on one clock."""

import time
from typing import Any

import numpy as np

from driftnest.kernels.arrays import Records
from driftnest.model.learner import Learner
from driftnest.monitor.alert import Alert
from driftnest.pipeline.batch import LabeledBatch
from driftnest.pipeline.labeler import Labeler
from driftnest.pipeline.observer import Observer
from driftnest.pipeline.outputs.alert_log import AlertLog, Episode, Evidence
from driftnest.pipeline.outputs.examples import packed_row, shortened
from driftnest.pipeline.outputs.visit_log import LabeledRows, VisitLog
from driftnest.pipeline.totals import Totals
from driftnest.storage.declare import schema_of
from driftnest.storage.kinds import Record
from driftnest.storage.values import FLAG
from driftnest.table.cells.times import NUMBER, show_time
from driftnest.table.encoding import Encoding

JOURNAL = "journal"
JOURNAL_STATE = Record(alerts=schema_of(AlertLog), visits=schema_of(VisitLog), by_wall_clock=FLAG)
_MOST_PENDING = 200_000  # Rows wait, since the visit log takes many at once much faster.
_LEAST_COST = 100  # In rows, of a batch that waits.


class Journal(Observer):
    """A live run with no times of its own goes by the wall clock.

    Only `inspect` reads visits, and only from a checkpoint, so other runs need not keep them.
    """

    def __init__(
        self, encoding: Encoding, *, is_live: bool = False, has_alerts: bool = True, keeps_visits: bool = True
    ) -> None:
        self.encoding = encoding
        self.by_wall_clock = is_live and not encoding.time_spelling
        self.has_alerts = has_alerts
        self.keeps_visits = keeps_visits
        self.alerts = AlertLog()
        self.visits = VisitLog()
        self._pending: list[LabeledRows] = []
        self._n_pending = 0
        self._n_earlier_rows = 0
        self._learner: Learner | None = None

    def begin(self, totals: Totals, state: Any) -> None:
        self._n_earlier_rows = totals.n_rows
        if not state:
            return
        stored = JOURNAL_STATE.load(state)
        self.alerts = stored["alerts"]
        self.visits = stored["visits"]
        if len(self.visits.open) or len(self.visits.ended):  # The first visit settles the clock.
            self.by_wall_clock = stored["by_wall_clock"]
        if not self.has_alerts:  # What is open would never be over.
            self.alerts.drop_open()

    def observe(self, labeled: LabeledBatch, labeler: Labeler) -> None:
        n_rows = len(labeled.labels)
        if not self.keeps_visits or not n_rows:
            return
        self._learner = labeler.learner
        keys = labeled.batch.keys if labeler.learner.has_keys else None
        times = np.full(n_rows, time.time()) if self.by_wall_clock else labeled.batch.times
        self._pending.append(LabeledRows(keys, labeled.labels, times))
        self._n_pending += max(n_rows, _LEAST_COST)
        if self._n_pending > max(_MOST_PENDING, len(self.visits.open)):
            self._add_pending()

    def add_alert(self, alert: Alert, record: dict[str, Any], moves: list[str]) -> None:
        """``record`` is the alert as it goes out, and ``moves`` says in words what moved."""
        wall_time = time.time() if self.by_wall_clock else None
        if alert.kind == "over":
            self.alerts.close(alert, wall_time)
            return
        moved = sorted(record["contrasts"] + record["swings"], key=lambda each: -each["strength"])
        evidence = Evidence(
            moves=[shortened(move, 500) for move in moves],
            features=[shortened(each["feature"]) for each in moved],
            examples=[packed_row(row, self.encoding) for row in record["examples"]],
        )
        self.alerts.open(alert, record["summary"], evidence, wall_time)

    def state(self) -> Any:
        self._add_pending()
        return JOURNAL_STATE.dump(self)

    @property
    def is_dated(self) -> bool:
        return self.by_wall_clock or self.encoding.time_spelling not in (None, NUMBER)

    def states(self) -> list[dict[str, Any]]:
        return self._visit_facts(self.visits.latest_of_each_key())

    def open_alerts(self) -> list[dict[str, Any]]:
        return [self._episode_facts(alert_id, each) for alert_id, each in self.alerts.open_episodes().items()]

    def history(self, span: float) -> dict[str, Any]:
        """Return what was there in the last ``span`` before the latest row."""
        since = self.visits.last_time - span
        complete_from = max(self.alerts.complete_from, self.visits.complete_from)
        episodes = sorted(self.alerts.episodes.items(), key=lambda item: item[1].start_time)
        return {
            "complete_from": self._shown_time(complete_from) if complete_from > since else None,
            "episodes": [
                self._episode_facts(alert_id, episode)
                for alert_id, episode in episodes
                if episode.end_time is None or episode.end_time >= since
            ],
            "visits": self._visit_facts(self.visits.since(since)),
        }

    def _add_pending(self) -> None:
        if not self._pending:
            return
        assert self._learner
        self.visits.add(self._pending, self._n_earlier_rows)
        self.visits.forget_all_but(self._learner.models.current_keys)
        self._pending = []
        self._n_pending = 0

    def _episode_facts(self, alert_id: str, episode: Episode) -> dict[str, Any]:
        return {
            "key": episode.key,
            "cluster": episode.cluster,
            "kind": episode.kind,
            "cause": episode.cause,
            "severity": episode.severity,
            "summary": episode.summary,
            "start": self._shown_time(episode.start_time),
            "end": None if episode.end_time is None else self._shown_time(episode.end_time),
            "like": episode.like,
            "id": alert_id,
        }

    def _visit_facts(self, visits: Records) -> list[dict[str, Any]]:
        keys = self.visits.keys
        return [
            {
                "key": keys[key] if keys else None,
                "cluster": cluster,
                "start": self._shown_time(start),
                "end": self._shown_time(end),
                "n_rows": n_rows,
            }
            for key, cluster, _, _, n_rows, start, end in visits.tolist()
        ]

    def _shown_time(self, moment: float) -> Any:
        if self.by_wall_clock:
            return show_time(round(moment), "%c")
        return show_time(moment, self.encoding.time_spelling)
