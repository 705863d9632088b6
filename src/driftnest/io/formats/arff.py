"""ARFF, as Weka and MOA write it. Cells stay text, and a missing one is null."""

import contextlib
import io
import itertools
import re
from collections.abc import Iterator
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from driftnest.errors import InputError
from driftnest.io.formats.delimited import text_table
from driftnest.io.read_options import ReadOptions
from driftnest.io.text import display_name
from driftnest.table.chunk import Chunk, clean_names

_QUOTED = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
_TOKEN = re.compile(rf"""{_QUOTED}|%.*|[{{}},]|[^\s{{}},'"%][^\s{{}},%]*|['"]""")
_ESCAPES = {"n": "\n", "t": "\t", "r": "\r"}
_JAVA_TIME = {
    "yyyy": "%Y",
    "yy": "%y",
    "MMM": "%b",
    "MM": "%m",
    "dd": "%d",
    "HH": "%H",
    "mm": "%M",
    "ss": "%S",
}
_JAVA_TIME |= {"SSS": "%f", "hh": "%I", "a": "%p", "Z": "%z", "XXX": "%z", "M": "%m", "d": "%d", "H": "%H"}
_CELLS_PER_CHUNK = 2_000_000  # A short sparse line can stand for thousands of cells.


class Attribute(NamedTuple):
    name: str
    kind: str  # "numeric", "nominal", "string" or "date".
    values: list[str]  # The categories, or the date's format.

    @property
    def zero(self) -> str:
        """The value of a cell that a sparse row leaves out."""
        return {"numeric": "0", "nominal": "".join(self.values[:1])}.get(self.kind, "")


def read_arff(blocks: Iterator[str], path: str, options: ReadOptions) -> Iterator[Chunk]:
    source = display_name(path)
    attributes = list[Attribute]()
    n_lines = n_rows = 0
    in_data = False
    for block in blocks:
        lines = [line.strip() for line in io.StringIO(block, newline="")]
        numbered = ((number, line) for number, line in enumerate(lines, n_lines + 1) if line[:1] not in "%")
        in_data = in_data or _read_header(numbered, attributes, source)
        while part := list(itertools.islice(numbered, _CELLS_PER_CHUNK // max(len(attributes), 1))):
            yield _chunk(part, attributes, source, n_rows)
            n_rows += len(part)
        n_lines += len(lines)
        yield Chunk(pa.table({}), source, n_rows)
    if not in_data and n_lines:
        raise InputError(f"{source} has no @data line.")


def _read_header(lines: Iterator[tuple[int, str]], attributes: list[Attribute], source: str) -> bool:
    """Add attributes, and return whether the data has begun."""
    for number, line in lines:
        try:
            keyword, *rest = _tokens(line)
            if keyword.lower() == "@data" and attributes:
                return True
            if keyword.lower() == "@attribute":
                attributes.append(_attribute(rest))
            elif keyword.lower() != "@relation":
                raise ValueError("@relation or @attribute should come here")
        except ValueError as error:
            raise InputError(f"{source}, line {number}: {error}.") from None
    return False


def _attribute(tokens: list[str]) -> Attribute:
    if len(tokens) < 2:
        raise ValueError("an attribute needs a name and a type")
    name = _unquoted(tokens[0])
    kind = tokens[1].lower()
    if kind == "{" and tokens[-1] == "}":
        return Attribute(name, "nominal", [_unquoted(token) for token in tokens[2:-1] if token != ","])
    if kind in ("numeric", "real", "integer"):
        return Attribute(name, "numeric", [])
    if kind in ("string", "date"):
        return Attribute(name, kind, [_unquoted(token) for token in tokens[2:3]])
    raise ValueError(f"attribute {name!r} has the type {tokens[1]!r}, which cannot be read")


def _tokens(line: str) -> list[str]:
    tokens = _TOKEN.findall(line)
    if "'" in tokens or '"' in tokens:
        raise ValueError("a quote never closes")
    return tokens[:-1] if tokens and tokens[-1].startswith("%") else tokens


def _unquoted(token: str) -> str:
    if token[0] not in "'\"":
        return token
    return re.sub(r"\\(.)", lambda found: _ESCAPES.get(found[1], found[1]), token[1:-1])


def _chunk(lines: list[tuple[int, str]], attributes: list[Attribute], source: str, first_row: int) -> Chunk:
    names = clean_names((attribute.name for attribute in attributes), source)
    chunk = Chunk(pa.table({}), source, first_row, line_of=lambda index: lines[index][0], decimal=".")
    columns = _plain_columns("\n".join(line.removesuffix(",") for _, line in lines), names, len(lines))
    if columns is None:
        rows = []
        zeros = [attribute.zero for attribute in attributes]
        for index, (_, line) in enumerate(lines):
            try:
                rows.append(_cells(line, zeros))
            except ValueError as error:
                rows.append([None] * len(names))
                chunk.problems[index] = str(error)
                chunk.raw_rows[index] = line
        columns = [pa.array(cells, pa.string()) for cells in zip(*rows, strict=True)]
    chunk.table = pa.table(columns, names=names)
    for name, attribute in zip(names, attributes, strict=True):
        if attribute.kind != "numeric":
            chunk.typed |= {name}
        if attribute.kind == "nominal":
            chunk.categories |= {name}
        if attribute.kind == "date" and attribute.values:
            chunk.time_formats[name] = _strptime_format(attribute.values[0])
    return chunk


def _plain_columns(text: str, names: list[str], n_rows: int) -> list[pa.Array] | None:
    """Read rows that are only cells between commas at the speed of CSV, or return None."""
    if not any(mark in text for mark in " \t'\"{%"):
        with contextlib.suppress(pa.ArrowInvalid):
            table = text_table(text, names, ",")
            missing = pa.array(["?", ""])
            if len(table) == n_rows:
                return [pc.if_else(pc.is_in(column, missing), None, column) for column in table.columns]
    return None


def _cells(line: str, zeros: list[str]) -> list[str | None]:
    tokens = _tokens(line)
    if "{" in tokens[1:]:
        raise ValueError("it has a weight in braces, which cannot be read")
    if tokens[0] == "{":
        return _sparse_cells([token for token in tokens if token != ","], zeros)
    cells: list[str | None] = []
    for before, token in itertools.pairwise([",", *tokens]):
        if token != "," or before == ",":
            cells.append(None if token == "," else _value(token))
    if len(cells) != len(zeros):
        raise ValueError(f"it has {len(cells)} values, but the file has {len(zeros)} attributes")
    return cells


def _sparse_cells(tokens: list[str], zeros: list[str]) -> list[str | None]:
    cells: list[str | None] = list(zeros)
    if tokens[-1] != "}" or len(tokens) % 2:
        raise ValueError("a sparse row needs an index before each value, and a closing brace")
    last = -1
    for index, token in zip(tokens[1:-1:2], tokens[2:-1:2], strict=True):
        if not (index.isascii() and index.isdigit() and last < int(index) < len(cells)):
            raise ValueError(f"{index[:20]!r} is not an index from {last + 1} to {len(cells) - 1}")
        last = int(index)
        cells[last] = _value(token)
    return cells


def _value(token: str) -> str | None:
    return None if token == "?" else _unquoted(token)


def _strptime_format(java: str) -> str:
    def translate(found: re.Match[str]) -> str:
        return found[0].strip("'") if found[0].startswith("'") else _JAVA_TIME.get(found[0], found[0])

    return re.sub(r"'[^']*'|([A-Za-z])\1*", translate, java)
