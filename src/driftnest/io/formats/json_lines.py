"""One JSON object for each row. Values become text, as in CSV, so a late change of type loses nothing."""

import contextlib
import io
import itertools
import json
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa

from driftnest.errors import InputError
from driftnest.io.read_options import ReadOptions
from driftnest.io.text import display_name, flaw_of
from driftnest.table.chunk import FLOW_FIELDS, Chunk, clean_names

MAX_DEPTH = 100
_SAMPLE_ROWS = 1000


class _Numeral(str):
    """A number, as it was written."""

    __slots__ = ()


_DECODER = json.JSONDecoder(parse_float=_Numeral, parse_int=_Numeral, parse_constant=_Numeral)


class JsonRows:
    """Turns lines into chunks. The first rows settle the columns, and nested objects give `outer.inner`."""

    def __init__(self, source: str, names: Sequence[str]) -> None:
        self.source = source
        self.names = list(names)
        self.n_rows = 0
        self.typed: frozenset[str] | None = None
        self.is_sparse = False

    def must_wait(self, lines: Sequence[str]) -> bool:
        """Tell whether the first lines are all bad, so that only a later one can name the columns."""
        if self.names or not 0 < len(lines) < _SAMPLE_ROWS:
            return False
        for line in lines:
            with contextlib.suppress(ValueError, RecursionError):
                return not _parse(line)
        return True

    def chunk(self, lines: Sequence[str]) -> Chunk:
        chunk = Chunk(pa.table({}), self.source, self.n_rows, decimal=".")
        records: list[dict[str, Any]] = []
        objects = list(lines)
        for index, line in enumerate(lines):
            try:
                record, objects[index] = _parse(line)
            except (ValueError, RecursionError) as error:
                record = {}
                objects[index] = "{}"
                chunk.problems[index] = _reason(line, error)
                chunk.raw_rows[index] = line
            records.append(record)
        if not self.names:
            self.names = list(dict.fromkeys(name for record in records[:_SAMPLE_ROWS] for name in record))
        if lines and not self.names:
            raise InputError(
                f"{self.source} does not start with one JSON object on each line: {chunk.problems[0]}."
            )
        known = set(self.names)
        for index, record in enumerate(records):
            if not known.issuperset(record):
                self._match_fields(record, known, chunk.new_fields, index)
        columns = [[record.get(name) for record in records] for name in self.names]
        if self.typed is None and lines:
            self.is_sparse = _are_flows([record for record in records[:_SAMPLE_ROWS] if record])
            sampled = zip(self.names, columns, strict=True)
            self.typed = frozenset(name for name, cells in sampled if str in map(type, cells[:_SAMPLE_ROWS]))
        chunk.table = pa.table(list(map(_column, columns)), names=clean_names(self.names, self.source))
        chunk.objects = pa.array(objects, pa.string())
        chunk.typed = self.typed or frozenset()
        self.n_rows, chunk.is_sparse = self.n_rows + len(lines), self.is_sparse
        return chunk

    def _match_fields(
        self, record: dict[str, Any], known: set[str], new: dict[int, list[str]], row: int
    ) -> None:
        folded = {name.strip().casefold(): name for name in self.names if name not in record}
        for name in [name for name in record if name not in known and record[name] is not None]:
            match = folded.pop(name.strip().casefold(), None)
            if match:
                record[match] = record[name]
            else:
                new.setdefault(row, []).append(name)


def widen(chunk: Chunk, names: Sequence[str]) -> None:
    """Read a chunk's objects again, with the columns that later rows have shown. Given none, find them."""
    assert chunk.objects is not None
    again = JsonRows(chunk.source, names).chunk(chunk.objects.to_pylist())
    chunk.table = again.table
    chunk.new_fields = again.new_fields
    chunk.typed = again.typed
    chunk.is_sparse = again.is_sparse


def new_readings(chunk: Chunk) -> pa.Array:
    """Return, for each row, the numbers in its fields that have no column."""
    assert chunk.objects is not None
    readings: list[list[tuple[str, float]]] = [[] for _ in range(len(chunk.table))]
    for index, names in chunk.new_fields.items():
        fields = dict(_flat(json.loads(chunk.objects[index].as_py(), parse_int=float), ""))
        numbers = [(name, fields[name]) for name in names if isinstance(fields.get(name), float)]
        readings[index] = [(name, value) for name, value in numbers if abs(value) <= 1e100]
    return pa.array(readings, pa.map_(pa.string(), pa.float64()))


def read_json_lines(blocks: Iterator[str], path: str, options: ReadOptions) -> Iterator[Chunk]:
    rows = JsonRows(display_name(path), options.columns)
    n_lines = 0
    lines: list[str] = []
    for block in itertools.chain(blocks, [None]):
        if block is None and not lines:
            break
        lines += [line.strip() for line in io.StringIO(block or "", newline="")]
        filled = [line for line in lines if line]
        if block is not None and options.on_bad_row == "skip" and rows.must_wait(filled):
            yield rows.chunk([])
            continue
        chunk = rows.chunk(filled)
        chunk.line_of = [number for number, line in enumerate(lines, n_lines + 1) if line].__getitem__
        n_lines = n_lines + len(lines)
        lines = []
        yield chunk


def _reason(line: str, error: Exception) -> str:
    if line.startswith("\0"):
        return "it starts with a Schema Registry prefix, but only plain JSON is read"
    if isinstance(error, RecursionError):
        return f"it is nested over {MAX_DEPTH} levels deep, which is the limit"
    return flaw_of(line) or f"it is not one JSON object ({getattr(error, 'msg', error)})"


def _check_depth(value: Any) -> None:
    level = [value]
    for _ in range(MAX_DEPTH):
        level = [
            item
            for each in level
            for item in (each.values() if isinstance(each, dict) else each)
            if isinstance(item, dict | list)
        ]
    if level:
        raise RecursionError


def _are_flows(records: list[dict[str, Any]]) -> bool:
    """Tell whether rows differ in their fields by design, and not because a few lack a value."""
    shapes = Counter(frozenset(name.strip().casefold() for name in record) for record in records)
    n_usual = max(shapes.values(), default=0)
    readings = Counter(frozenset(name for name in each if type(each[name]) is _Numeral) for each in records)
    usual = max(readings, key=readings.__getitem__, default=frozenset[str]())
    return (
        any(shape & FLOW_FIELDS for shape in shapes)
        or any(n_rows >= 3 and own - usual and usual - own for own, n_rows in readings.items())
        or len(records) - n_usual >= min(max(len(records) / 10, 3), len(records) / 3) > 0
    )


def _parse(line: str) -> tuple[dict[str, Any], str]:
    """Return a row's flat fields, and its text as an object."""
    value = _DECODER.decode(line)
    if (
        len(line) > 2 * MAX_DEPTH
        and line.count("{") + line.count("[") > MAX_DEPTH
        and isinstance(value, dict | list)
    ):
        _check_depth(value)
    if isinstance(value, list | _Numeral):
        cells = value if isinstance(value, list) else [value]
        value = {f"column_{number}": cell for number, cell in enumerate(cells, 1)}
        line = _as_json(value)
    if not isinstance(value, dict) or not value:
        raise ValueError("it has no fields")
    if "\\u" in line or not line.isascii():
        _as_json(value).encode()  # Refuses half of a surrogate pair.
    return (dict(_flat(value, "")) if line.count("{") > 1 else value), line


def _flat(record: dict[str, Any], prefix: str) -> Iterator[tuple[str, Any]]:
    for name, value in record.items():
        if isinstance(value, dict) and value:
            yield from _flat(value, f"{prefix}{name}.")
        else:
            yield prefix + name, value


def _column(cells: list[Any]) -> pa.Array:
    try:
        return pa.array(cells, pa.string())
    except (pa.ArrowTypeError, pa.ArrowInvalid):
        text = [cell if cell is None or isinstance(cell, str) else _as_json(cell) for cell in cells]
        return pa.array(text, pa.string())


def _as_json(value: Any) -> str:
    if isinstance(value, list):
        return f"[{','.join(item if type(item) is _Numeral else _as_json(item) for item in value)}]"
    if isinstance(value, dict):
        return "{" + ",".join(f"{_as_json(name)}:{_as_json(item)}" for name, item in value.items()) + "}"
    return value if isinstance(value, _Numeral) else json.dumps(value, ensure_ascii=False)
