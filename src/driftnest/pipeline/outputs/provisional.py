"""Pages that went out after a run's last commit.

The input may grow within its last period, so the next run takes those rows back, and may not raise the same
pages. A receiver cannot take a page back, so that run resolves each one that it does not raise again.
"""

import json
from pathlib import Path
from typing import Any

from driftnest.atomic import atomic_write
from driftnest.io.outputs.json_text import json_record
from driftnest.io.outputs.sink import Sink
from driftnest.monitor.alert import Alert, alert_id
from driftnest.pipeline.batch import Labeled
from driftnest.pipeline.labeler import Labeler
from driftnest.pipeline.observer import Observer
from driftnest.pipeline.totals import Totals

FILE_NAME = "provisional.json"


class ProvisionalPages(Observer):
    def __init__(self, folder: Path, receivers: list[Sink]) -> None:
        self.path = folder / FILE_NAME
        self.receivers = receivers
        self.is_past_commits = False
        # By id: the time at which each was raised, and its `over`.
        self.earlier: dict[str, Any] = json.loads(self.path.read_bytes()) if self.path.exists() else {}
        self.own: dict[str, Any] = {}

    def begin(self, totals: Totals, state: Any) -> None:
        self.totals = totals

    def after_last_commit(self) -> None:
        self.is_past_commits = True

    def hear(self, alert: Alert, record: dict[str, Any], said: list[str]) -> None:
        self.earlier.pop(alert.id, None)
        if alert.ends:
            self.own.pop(alert.ends, None)
        elif self.is_past_commits:
            self.own[alert.id] = alert.raised_time, _withdrawal(record)
            self._save()

    def observe(self, labeled: Labeled, labeler: Labeler) -> None:
        times = labeled.batch.times
        if not self.earlier or not len(labeled.batch):
            return
        now = self.totals.n_rows - 1 if times is None else times[-1]
        passed = [page for page, (raised, _) in self.earlier.items() if raised < now]
        overs = [self.earlier.pop(page)[1] for page in passed]
        for sink in self.receivers:
            sink.write_records(overs, [json.loads(over)["key"] for over in overs])

    def close(self, labeler: Labeler) -> None:
        if self.path.exists():
            self._save()

    def _save(self) -> None:
        with atomic_write(self.path) as file:
            file.write(json.dumps(self.earlier | self.own).encode())


def _withdrawal(page: dict[str, Any]) -> str:
    changes = {
        "id": alert_id("over", page["id"]),
        "kind": "over",
        "ends": page["id"],
        "summary": f"Withdrawn, now that more rows have come. It was: {page['summary']}",
        "examples": [],
        "duration": 0.0,
        "n_rows": 0,
    }
    return json_record(page | changes)
