"""Everything that receives labeled rows: the output, the event log and the totals."""

import itertools
from dataclasses import dataclass

import pyarrow as pa

from driftnest.io.sinks import LineFile, Sink
from driftnest.pipeline.batch import Labeled
from driftnest.pipeline.event_records import event_record
from driftnest.pipeline.intake import Intake
from driftnest.pipeline.totals import Totals


@dataclass
class Outputs:
    sink: Sink | None
    events: LineFile | None
    label: str | None
    totals: Totals

    def write(self, labeled: Labeled, intake: Intake) -> None:
        table = labeled.batch.table
        if not len(table):
            return
        self.totals.observe(labeled, table[self.label] if self.label else None)
        if self.sink:
            for name, values in (("cluster", labeled.labels), ("outlier_score", labeled.scores.round(6))):
                table = table.append_column(_free_name(name, table.column_names), pa.array(values))
            self.sink.write(table, intake.numerals)
        if self.events:
            self.events.append_records([event_record(event, intake.encoding) for event in labeled.events])

    def close(self) -> None:
        if self.sink:
            self.sink.close()
        if self.events:
            self.events.close()


def _free_name(name: str, taken: list[str]) -> str:
    folded = {other.casefold() for other in taken}
    candidates = itertools.chain([name], (f"{name}_{number}" for number in itertools.count(2)))
    return next(candidate for candidate in candidates if candidate not in folded)
