"""Pages that went out after a run's last commit.

The input may grow within its last period, so the next run takes those rows back, and may not raise the same
pages. A receiver cannot take a page back, so that run resolves each one that it does not raise again.

They lie in a file of their own, since the checkpoint must stay as the last commit left it.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from driftnest.io.outputs.json_text import json_record
from driftnest.io.outputs.sink import Sink
from driftnest.monitor.alert import Alert, alert_id
from driftnest.pipeline.batch import LabeledBatch
from driftnest.pipeline.labeler import Labeler
from driftnest.pipeline.observer import Observer
from driftnest.pipeline.totals import Totals
from driftnest.storage import files
from driftnest.storage.container import Document
from driftnest.storage.declare import saved, schema_of
from driftnest.storage.kinds import Scope
from driftnest.storage.values import Time

FILE_NAME = "provisional.dn"


@saved
class Page(NamedTuple):
    raised_time: Time
    key: str | None
    withdrawal: str  # Its `over`, as JSON.


@saved
@dataclass
class _Saved:
    pages: dict[str, Page]  # By the alert's id.

    @classmethod
    def from_content(cls, content: Any, scope: Scope) -> Any:
        return schema_of(cls).load(content, scope)


class ProvisionalPages(Observer):
    def __init__(self, folder: Path, receivers: list[Sink]) -> None:
        self.path = folder / FILE_NAME
        self.receivers = receivers
        self.is_past_commits = False
        self.earlier: dict[str, Page] = {}  # Those of earlier runs, by the alert's id.
        self.sent: dict[str, Page] = {}  # Those of this run.
        if self.path.exists():
            with self.path.open("rb") as file:
                self.earlier = files.read(file, str(self.path), lambda subject: _Saved).pages

    def begin(self, totals: Totals, state: Any) -> None:
        self.totals = totals

    def after_last_commit(self) -> None:
        self.is_past_commits = True

    def hear(self, alert: Alert, record: dict[str, Any]) -> None:
        self.earlier.pop(alert.id, None)
        if alert.ends:
            self.sent.pop(alert.ends, None)
        elif self.is_past_commits:
            self.sent[alert.id] = Page(alert.raised_time, alert.key, _withdrawal(record))
            self._save()

    def observe(self, labeled: LabeledBatch, labeler: Labeler) -> None:
        times = labeled.batch.times
        if not self.earlier or not len(labeled.batch):
            return
        now = self.totals.n_rows - 1 if times is None else times[-1]
        passed = [page_id for page_id, page in self.earlier.items() if page.raised_time < now]
        pages = [self.earlier.pop(page_id) for page_id in passed]
        for sink in self.receivers:
            sink.write_records([page.withdrawal for page in pages], [page.key for page in pages])

    def close(self, labeler: Labeler) -> None:
        if self.path.exists():
            self._save()

    def _save(self) -> None:
        content = schema_of(_Saved).dump(_Saved(self.earlier | self.sent))
        files.write(self.path, Document(files.FORMAT_VERSION, "provisional pages", content))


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
