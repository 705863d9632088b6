"""Everything that receives labeled rows: the sinks and the totals."""

import itertools
from collections import Counter
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa

from driftnest.errors import InputError, warn, warn_now
from driftnest.io.delivery.outbox import Outbox
from driftnest.io.outputs.json_text import json_record
from driftnest.io.outputs.rolling import RollingSink
from driftnest.io.outputs.sink import Rows, Sink
from driftnest.pipeline.batch import LabeledBatch
from driftnest.pipeline.labeler import Labeler
from driftnest.pipeline.totals import Totals
from driftnest.table.parsing import NO_READING
from driftnest.tracking.events import Event

ROWS = "rows"
EVENTS = "events"
BAD_ROWS = "bad_rows"
ALERTS = "alerts"
_LARGE_SHARE = 0.1
_MOST_REASONS = 1000


@dataclass
class Outputs:
    sinks: dict[str, Sink]
    label: str | None
    totals: Totals
    numerals: frozenset[str]
    numeric: frozenset[str]
    writer: ThreadPoolExecutor | None  # One thread, which writes a batch while the next is clustered.
    skips_bad_rows: bool
    our_columns: list[str]  # Those that the run adds.
    _reasons: Counter[str] = field(default_factory=Counter)  # For which this run skipped rows.
    _writing: Future[None] | None = None

    def write(self, labeled: LabeledBatch, labeler: Labeler) -> None:
        table = labeled.batch.table
        extras = labeled.batch.extras
        columns = dict(zip(extras.column_names, extras.columns, strict=True))
        if len(table):
            self.totals.observe(
                labeled.labels,
                table[self.label] if self.label else None,
                columns.get("keys") if labeler.learner.is_keyed else None,
            )
            sink = self.sinks.get(ROWS)
            if sink:
                for name in self.our_columns:
                    table = table.append_column(
                        free_name(name, table.column_names), _our_column(name, labeled)
                    )
                self._in_turn(
                    sink.write,
                    Rows(table, self.numerals, self.numeric, n_ours=len(self.our_columns), **columns),
                )
        if len(table) or labeled.events:
            self._write_events(labeled.events, labeler)

    def write_bad_rows(self, records: list[dict[str, Any]]) -> None:
        self.totals.n_skipped += len(records)
        for record in records:
            reason = f"column {record['column']!r}: " * bool(record["column"]) + record["reason"]
            if len(self._reasons) < _MOST_REASONS or reason in self._reasons:
                self._reasons[reason] += 1
        sink = self.sinks.get(BAD_ROWS)
        if sink:
            sink.write_records(list(map(json_record, records)), [None] * len(records))

    def judge_skipping(self, n_read: int, is_finished: bool) -> None:
        n_good = n_read - self.totals.n_skipped
        n_bad = self.totals.n_skipped
        why = "".join(f" The commonest reason: {reason}." for reason, _ in self._reasons.most_common(1))
        if why.endswith(f"{NO_READING}."):
            why += " A word such as 'unavailable' counts as --missing, so --fill-missing keeps those rows."
        if n_bad and not n_good and is_finished:
            raise InputError(f"All {n_bad:,} rows were skipped.{why}")
        if why and n_bad >= max(10, _LARGE_SHARE * (n_good + n_bad)):
            warn(f"{n_bad / (n_good + n_bad):.0%} of the rows were skipped.{why}")

    @property
    def outboxes(self) -> list[Outbox]:
        return [sink for sink in self.sinks.values() if isinstance(sink, Outbox)]

    def commit(self) -> dict[str, Any]:
        self._settle()
        return {name: sink.commit() for name, sink in self.sinks.items()}

    def after_commit(self) -> bool:
        changes = [sink.after_commit() for sink in self.sinks.values()]
        return any(changes)

    @property
    def wants_commit(self) -> bool:
        if any(isinstance(sink, RollingSink) for sink in self.sinks.values()):
            self._wait()
        return any(sink.wants_commit for sink in self.sinks.values())

    def close(self) -> None:
        self._settle()
        for sink in self.sinks.values():
            sink.close()

    def _settle(self) -> None:
        """Finish writing, and account for what a receiver refused."""
        self._wait()
        for name, sink in self.sinks.items():
            for record in sink.take_refused():
                if name != ROWS:
                    warn_now(f"A record for {record['source']} was dropped: {record['reason']}.")
                elif self.skips_bad_rows:
                    self.write_bad_rows([record])
                else:
                    raise InputError(
                        f"{record['source']} refused {record['where']}: {record['reason']}. "
                        "To go on, use --on-bad-row skip."
                    )

    def _write_events(self, events: list[Event], labeler: Labeler) -> None:
        for event in events:
            self.totals.events[event.kind] = self.totals.events.get(event.kind, 0) + 1
        sink = self.sinks.get(EVENTS)
        if sink:
            records = (labeler.describer(event.key).event(event) for event in events)
            sink.write_records(list(map(json_record, records)), [event.key for event in events])

    def _in_turn(self, write: Callable[[Rows], None], rows: Rows) -> None:
        self._wait()
        if self.writer:
            self._writing = self.writer.submit(write, rows)
        else:
            write(rows)

    def _wait(self) -> None:
        writing = self._writing
        if writing:
            self._writing = None
            writing.result()


def our_columns(has_names: bool, has_alert_scores: bool) -> list[str]:
    names = ["cluster", "outlier_score"]
    if has_names:
        names.append("cluster_name")
    if has_alert_scores:
        names.append("alert_score")
    return names


def _our_column(name: str, labeled: LabeledBatch) -> pa.Array:
    if name == "cluster":
        return pa.array(labeled.labels)
    if name == "cluster_name":
        return pa.array(labeled.names, pa.string())
    scores = labeled.scores if name == "outlier_score" else labeled.alert_scores
    assert scores is not None
    return pa.array(scores.round(6))


def free_name(name: str, taken: list[str]) -> str:
    folded = {other.casefold() for other in taken}
    candidates = itertools.chain([name], (f"{name}_{number}" for number in itertools.count(2)))
    return next(candidate for candidate in candidates if candidate not in folded)
