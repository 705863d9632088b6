"""Zeek's logs: tabs between cells, no quoting, and a header in lines that start with #."""

import re
from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc

from driftnest.errors import InputError
from driftnest.io.read_options import ReadOptions
from driftnest.io.text import display_name, flaw_of
from driftnest.table.chunk import Chunk, clean_names

_NUMBERS = {"count", "int", "double", "interval", "time", "port"}
_ESCAPE = re.compile(rb"\\x([0-9a-fA-F]{2})|\\\\")


def read_zeek(blocks: Iterator[str], path: str, options: ReadOptions) -> Iterator[Chunk]:
    source = display_name(path)
    n_rows = 0
    n_lines = 0
    header = {"#separator": ["\t"], "#unset_field": ["-"], "#empty_field": ["(empty)"], "#types": []}
    for block in blocks:
        rows = []
        numbers = []
        for line in block.removesuffix("\n").split("\n") if block else ():
            line = line.removesuffix("\r")
            n_lines = n_lines + 1
            if line.startswith("#separator "):
                header["#separator"] = [line[11:].encode().decode("unicode_escape", "replace") or "\t"]
            elif line.startswith("#"):
                name, *values = line.split(header["#separator"][0])
                if header.setdefault(name, values) != values and name == "#fields":
                    raise InputError(f"{source}, line {n_lines}: a log with other fields begins here.")
                header[name] = values
            elif line.strip():
                rows.append(line.split(header["#separator"][0]))
                numbers.append(n_lines)
        chunk = Chunk(pa.table({}), source, n_rows, line_of=numbers.__getitem__, decimal=".", is_sparse=True)
        if rows:
            _fill(chunk, rows, header)
        n_rows += len(rows)
        yield chunk


def _fill(chunk: Chunk, rows: list[list[str]], header: dict[str, list[str]]) -> None:
    if "#fields" not in header:
        raise InputError(f"{chunk.source} has no #fields line, which a Zeek log needs.")
    names = clean_names(header["#fields"], chunk.source)
    unset = "".join(header["#unset_field"])
    for index, cells in enumerate(rows):
        flaw = flaw_of("".join(cells))
        if flaw or len(cells) != len(names):
            uneven = f"it has {len(cells)} values, but the table has {len(names)} columns"
            chunk.problems[index] = flaw or uneven
            chunk.raw_rows[index] = header["#separator"][0].join(cells)
            rows[index] = [unset] * len(names)
    empty = "".join(header["#empty_field"])
    columns = zip(*rows, strict=True)
    chunk.table = pa.table([_values(pa.array(cells, pa.string()), unset, empty) for cells in columns], names)
    chunk.typed = frozenset(
        name for name, kind in zip(names, header["#types"], strict=False) if kind not in _NUMBERS
    )


def _values(cells: pa.Array, unset: str, empty: str) -> pa.Array:
    cells = pc.if_else(pc.equal(cells, unset), None, pc.if_else(pc.equal(cells, empty), "", cells))
    if not pc.any(pc.match_substring(cells, "\\")).as_py():
        return cells
    return pa.array([cell and _unescaped(cell) for cell in cells.to_pylist()], pa.string())


def _unescaped(cell: str) -> str:
    """Bytes that are no UTF-8 keep their escapes."""
    raw = _ESCAPE.sub(lambda found: bytes.fromhex((found[1] or b"5c").decode()), cell.encode())
    return raw.decode(errors="backslashreplace")
