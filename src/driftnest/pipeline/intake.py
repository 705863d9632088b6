"""From chunks of input to batches of checked features."""

import shlex
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from driftnest.errors import InputError, RowError
from driftnest.io.formats.json_lines import new_readings, widen
from driftnest.io.outputs.json_text import json_lines
from driftnest.io.outputs.sink import Rows
from driftnest.io.steps import FileEnd, InTopic, Read, ReadStep
from driftnest.kernels.arrays import Flags, Floats, Ints
from driftnest.model.geometry import METRICS
from driftnest.pipeline import timeline
from driftnest.pipeline.batch import Batch, Delivery, Position
from driftnest.pipeline.passthrough import passed_through
from driftnest.pipeline.places.ledger import Ledger
from driftnest.table.cells.numbers import is_number
from driftnest.table.cells.plain_types import python_rows
from driftnest.table.cells.times import NUMBER
from driftnest.table.chunk import Chunk
from driftnest.table.columns import TIME, find_column
from driftnest.table.encoding import Encoding
from driftnest.table.parsing import MISSING, NO_READING, OTHER_HEADER, SUMMARY, Parsed, cells_of, parse_chunk

_DAY = 86_400.0
# How JSON may lengthen a row, and what our columns and header add.
_MOST_ESCAPING = 6
_OUR_BYTES = 150


def aligned(chunk: Chunk, wanted: list[str]) -> pa.Table:
    """Give a later input the column names and order of the first."""
    names = chunk.table.column_names
    if names == wanted:
        return chunk.table
    found = [find_column(name, names, chunk.source) for name in wanted]
    extra = [name for name in names if name not in found]
    if extra:
        raise InputError(f"{chunk.source} has a column {extra[0]!r} that the first input lacks.")
    return chunk.table.select(found).rename_columns(wanted)


def content_of(names: list[str], chunk: Chunk) -> pa.Table:
    """What tells an input's rows from any others."""
    if chunk.objects is not None:
        return pa.table({"objects": chunk.objects})
    return aligned(chunk, names) if names else chunk.table


class _Checked(NamedTuple):
    chunk: Chunk
    parsed: Parsed
    read: Read


@dataclass(kw_only=True)
class Intake:
    encoding: Encoding
    names: list[str]  # The input's columns, in the order of the output.
    position: Position
    metric: str
    skips_bad_rows: bool
    ledger: Ledger | None
    as_text: bool  # Whether numbers that came as text go out as text.
    keeps_objects: bool  # Whether JSON rows go out whole.
    refuses_new_fields: bool
    keeps_new_readings: bool  # Whether the numbers in new fields of JSON rows go with each batch.
    keeps_origins: bool
    needs_time_order: bool
    our_columns: list[str]  # Those that the run adds.
    max_row_bytes: int | None = None
    step_bytes: float = np.inf  # The most input in one delivery.
    notes: dict[str, None] = field(default_factory=dict)

    def deliveries(self, steps: Iterator[ReadStep]) -> Iterator[Delivery]:
        """Yield every good row. Unless bad rows are skipped, yield the rows before one, and then raise."""
        held: _Checked | None = None  # Its last row is unfinished, or jumps ahead in time.
        ended: set[int] = set()  # Files that are finished once that row is out.
        for step in steps:
            if isinstance(step, FileEnd):
                if held and step.is_closed:
                    yield from self._deliver_last(held)
                    held = None
                ended |= {step.mark} if step.is_finished else set()
                step = Read(None)
            self.notes |= dict.fromkeys(step.chunk.notes if step.chunk else ())
            chunk = step.chunk
            if not chunk or not len(chunk.table):
                self._pass(None if held else step.topic, ended, held)
                yield Delivery(None, self.position, lag=step.lag)
                continue
            if chunk.objects is not None and len(self.names) > chunk.table.num_columns:
                widen(chunk, self.names)
            chunk.table, n_rows = aligned(chunk, self.names), len(chunk.table)
            parsed = parse_chunk(chunk, self.encoding.columns, self._latest(held), step.n_done)
            self._check_file_order(chunk, parsed, step)
            self._check_geometry(parsed)
            self._check_categories(chunk)
            self._check_fields(chunk, parsed)
            self._check_sizes(chunk, parsed)
            if held:
                self._check_times(held.parsed, len(held.chunk.table) - 1, self._good_times(parsed, 0)[1][:1])
                yield from self._deliver_last(held)
                self._pass(None, ended, None)
            is_doubtful = self._check_times(parsed, step.n_done, np.zeros(0))
            n_sure = n_rows - (is_doubtful or chunk.is_unfinished)
            checked = _Checked(chunk, parsed, step)
            stride = int(np.clip(n_rows * self.step_bytes / max(chunk.table.nbytes, 1), 1, n_rows))
            for start in range(step.n_done, n_sure, stride):
                yield from self._deliver(checked, start, min(start + stride, n_sure))
            held = checked if n_sure < n_rows else None
        if held:
            is_provisional = self.ledger is not None
            yield from (replace(each, is_provisional=is_provisional) for each in self._deliver_last(held))

    def _latest(self, held: _Checked | None) -> float | None:
        _, latest, n_rows = self.position.timeline
        times = [latest] * bool(n_rows) + (self._good_times(held.parsed, 0)[1][-1:].tolist() if held else [])
        return max(times, default=None)

    def _deliver_last(self, held: _Checked) -> Iterator[Delivery]:
        return self._deliver(held, len(held.chunk.table) - 1, len(held.chunk.table))

    def _pass(self, topic: InTopic | None, ended: set[int], held: _Checked | None) -> None:
        """Move past what holds no rows: the ends of files, and a topic's tombstones."""
        for number in ended - {held and held.read.mark} if self.ledger else ():
            assert self.ledger
            self.ledger.finish(number)
            ended.remove(number)
        self._note_place(topic, 0)

    def _note_place(self, topic: InTopic | None, stop: int) -> None:
        ledger = self.ledger
        if ledger:
            self.position = self.position._replace(
                checksums=ledger.checksums, files=tuple(ledger.marks.values())
            )
        if topic:  # Each partition stands at its first message that is still to come.
            offsets = topic.reached | dict(reversed(topic.offsets[stop:]))
            self.position = self.position._replace(
                offsets=tuple(sorted(offsets.items())), topic_ids=topic.ids
            )

    def _deliver(self, checked: _Checked, start: int, end: int) -> Iterator[Delivery]:
        chunk, parsed, read = checked
        before = self.position
        bad = sorted(index for index in parsed.problems if start <= index < end)
        fatal = [at for at in bad if self._stops_the_run(parsed.problems[at][1], at in chunk.raw_rows)]
        stop = min(fatal, default=end)
        kept = None
        if bad or end - start < len(chunk.table):
            kept = np.zeros(len(chunk.table), bool)
            kept[start:stop] = True
            kept[bad] = False
        types = dict(self.position.types)
        batch = self._batch(checked, kept, types, before.n_rows - start)
        self.position = before._replace(
            n_rows=before.n_rows + stop - start,
            types=tuple(types.items()),
            timeline=before.timeline
            if batch.times is None
            else timeline.extended(before.timeline, batch.times),
        )
        if self.ledger and read.mark is not None:
            self.ledger.advance(read.mark, chunk, start, stop)
        self._note_place(read.topic, stop)
        records = _bad_row_records(chunk, parsed, [index for index in bad if index < stop])
        yield Delivery(batch, self.position, records, read.lag)
        if stop < end:
            raise InputError(_message(chunk, stop, *parsed.problems[stop]))

    def _stops_the_run(self, reason: str, is_uneven: bool) -> bool:
        """Under a header of the same width, the rows would look good, but stand in the wrong columns."""
        is_no_row = reason in (NO_READING, SUMMARY)
        return (reason == OTHER_HEADER and not is_uneven) or not (self.skips_bad_rows or is_no_row)

    def _good_times(self, parsed: Parsed, start: int) -> tuple[Ints, Floats]:
        times = np.zeros(0) if parsed.times is None else parsed.times
        places = np.delete(np.arange(len(times)), list(parsed.problems) if len(times) else [])
        return places[places >= start], times[places[places >= start]]

    def _check_times(self, parsed: Parsed, start: int, later: Floats) -> bool:
        """Mark the times that lie far ahead. Return whether the chunk's last row may be one."""
        if parsed.times is None or not (column := self.encoding.with_role(TIME)):
            return False
        places, times = self._good_times(parsed, start)
        least_jump = 0.0 if column.spelling == NUMBER else _DAY
        spikes, is_open = timeline.find_spikes(self.position.timeline, np.append(times, later), least_jump)
        parsed.problems |= dict.fromkeys(places[spikes].tolist(), (column.name, timeline.FAR_AHEAD))
        return is_open and not len(later) and places[-1] == len(parsed.times) - 1

    def _check_file_order(self, chunk: Chunk, parsed: Parsed, step: Read) -> None:
        if not self.needs_time_order or chunk.first_row or step.n_done:
            return
        if timeline.is_before_all(self.position.timeline, self._good_times(parsed, 0)[1]):
            raise InputError(
                f"{chunk.source} is older than all rows before it. Give the files in order of time, oldest "
                "first."
            )

    def _check_sizes(self, chunk: Chunk, parsed: Parsed) -> None:
        """A row that the output cannot take is refused before the model learns it."""
        if self.max_row_bytes and chunk.table.nbytes * _MOST_ESCAPING > self.max_row_bytes:
            lines = json_lines(Rows(chunk.table, numeric=frozenset(dict(self.position.types))))
            sizes = pc.binary_length(lines if chunk.objects is None else chunk.objects).to_numpy()
            reason = f"it is too large for the output, which takes {self.max_row_bytes:,} bytes"
            for index in np.flatnonzero(sizes + _OUR_BYTES > self.max_row_bytes).tolist():
                parsed.problems.setdefault(index, (None, reason))

    def _check_geometry(self, parsed: Parsed) -> None:
        if self.metric != "haversine":
            return
        rows = np.column_stack(list(parsed.values.values()))
        names = tuple(self.encoding.feature_names())
        METRICS[self.metric].check(rows[:0], names)
        for index in np.flatnonzero((np.abs(rows) > [90, 360]).any(axis=1)).tolist():
            try:
                METRICS[self.metric].check(rows[index : index + 1], names)
            except RowError as error:
                parsed.problems.setdefault(index, (str(error.column), error.problem.rstrip(".")))

    def _check_categories(self, chunk: Chunk) -> None:
        """A column that began as one word, and then holds numbers, is a sensor that was out."""
        for column in self.encoding.features:
            if column.kind == "category" and (word := column.spelling):
                cells = (
                    pc.unique(cells_of(chunk.table, column.name, chunk.source)).drop_null()[:200].to_pylist()
                )
                if sum(is_number(str(cell)) for cell in cells) >= max(10, len(cells) - 2):
                    raise InputError(
                        f"{chunk.source}: column {column.name!r} began with only {word!r}, so it is a "
                        f"category, but now it holds numbers. Start again with --missing {shlex.quote(word)}."
                    )

    def _check_fields(self, chunk: Chunk, parsed: Parsed) -> None:
        for index, names in chunk.new_fields.items():
            for name in names:
                if self.refuses_new_fields and chunk.is_sparse:
                    self.notes[
                        f"{chunk.source}: fields that the first rows lack are kept only in JSON output."
                    ] = None
                elif self.refuses_new_fields or (self.keeps_objects and name in self.our_columns):
                    reason = "the first rows lack this field, so the output has no place for it"
                    parsed.problems.setdefault(
                        index, (name, reason + "; JSON output keeps new fields" * self.refuses_new_fields)
                    )

    def _batch(self, checked: _Checked, kept: Flags | None, types: dict[str, str], first_row: int) -> Batch:
        chunk = checked.chunk
        parsed = checked.parsed
        topic = checked.read.topic
        extras = {"keys": parsed.keys, "objects": chunk.objects if self.keeps_objects else None}
        if self.keeps_new_readings and chunk.new_fields and chunk.objects is not None:
            extras["new_readings"] = new_readings(chunk)
        if self.keeps_origins:
            origins = [f"{partition}:{offset}" for partition, offset in (topic.offsets if topic else ())]
            extras["origins"] = pa.array(origins or first_row + np.arange(len(chunk.table))).cast(pa.string())
            extras["envelopes"] = topic.envelopes if topic else None
        table = pa.table({name: column for name, column in extras.items() if column is not None})
        chosen = slice(None) if kept is None else kept
        return Batch(
            passed_through(chunk, parsed, kept, types, self.as_text),
            self.encoding.features_of(parsed, len(chunk.table))[chosen],
            None if parsed.times is None else parsed.times[chosen],
            table.filter(kept) if kept is not None and table.num_columns else table,
        )


def _message(chunk: Chunk, index: int, column: str | None, reason: str) -> str:
    if reason == OTHER_HEADER:
        return f"{chunk.locate(index)}: {reason}. Give each table as a file of its own."
    advice = "--fill-missing or --on-bad-row skip" if reason == MISSING else "--on-bad-row skip"
    if column and " is not a number" in reason:
        word = shlex.quote(str(cells_of(chunk.table, column, chunk.source)[index]).strip()[:60])
        advice += f". If it stands for no value, give --missing {word} and --fill-missing previous"
    return (
        f"{chunk.locate(index)}{f', column {column!r}' if column else ''}: {reason}. To go on, use {advice}."
    )


def _bad_row_records(chunk: Chunk, parsed: Parsed, bad: list[int]) -> list[dict[str, Any]]:
    records: list[dict[str, Any]] = []
    if not bad:
        return records
    for index, values in zip(bad, python_rows(chunk.table.take(pa.array(bad, pa.int64()))), strict=True):
        column, reason = parsed.problems[index]
        text = chunk.raw_rows.get(index) or (chunk.objects and chunk.objects[index].as_py())
        place = {"source": chunk.source, "row": chunk.first_row + index + 1, "where": chunk.locate(index)}
        records.append(
            place | {"column": column, "reason": reason} | ({"text": text} if text else {"values": values})
        )
    return records
