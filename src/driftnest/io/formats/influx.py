"""InfluxDB's CSV. Its blocks, each with a header of its own, become one table."""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from driftnest.errors import InputError
from driftnest.io.formats.delimited import read_delimited
from driftnest.io.read_options import ReadOptions
from driftnest.io.text import MAX_LINE_CHARACTERS, display_name, is_live, read_blocks
from driftnest.table.chunk import Chunk, warn_of_late_tag

_ANNOTATION = r"#(?:group|datatype|default),"
BEGINS = rf"\s*(?:{_ANNOTATION}|(?:,result,table,.*|,error,reference\r?)\n,)"
_HEADER = r",?(?:result,)?table,[^\r\n]*|,?error,reference(?![^\r\n])"
_HEADERS = re.compile(rf"(?m)^(?:{_HEADER})")
_HEADINGS = re.compile(rf"(?m)^({_ANNOTATION}[^\r\n]*|{_HEADER})")


def read_influx(blocks: Iterator[str], path: str, options: ReadOptions) -> Iterator[Chunk]:
    """A stored file is scanned for its headers first. Of a live one, only the start can be."""
    table = _OneTable(display_name(path))
    if not (is_live(path) or options.follow):
        table.scan(read_blocks(path, options.encoding, options.stop, options.on_bad_row == "skip"))
    for chunk in read_delimited(table.rewritten(blocks), path, options):
        chunk.has_tags = True
        chunk.categories = table.partial_tags
        chunk.typed = table.partial_tags
        yield chunk


@dataclass
class _OneTable:
    """Rewrites the text line for line, so that the numbers of lines hold."""

    source: str
    names: list[str] = field(default_factory=list)
    partial_tags: frozenset[str] = frozenset()  # Those that some block lacks.
    own_names: list[str] = field(default_factory=list)  # Of the block that is being read.
    has_header: bool = False

    def scan(self, blocks: Iterable[str]) -> None:
        lines: dict[str, None] = {}
        for block in blocks:
            lines |= dict.fromkeys(_HEADERS.findall(block))
        headers = [names for names in csv.reader(lines) if not _is_error(names)]
        self.names = list(dict.fromkeys(name for names in headers for name in names))
        if "_value" in self.names:  # Otherwise the columns may be fields.
            self.partial_tags = frozenset(set(self.names) - set(headers[0]).intersection(*headers))

    def rewritten(self, blocks: Iterator[str]) -> Iterator[str]:
        pending = ""
        for block in blocks:
            pending += block
            is_in_quotes = pending.count('"') % 2 and len(pending) < MAX_LINE_CHARACTERS
            if is_in_quotes and (self.own_names != self.names or _HEADERS.search(pending)):
                yield ""
            else:
                yield from self._rewrite(pending)
                pending = ""
        if pending:
            yield from self._rewrite(pending)
        if _is_error(self.own_names):
            raise self._error("")

    def _rewrite(self, text: str) -> Iterator[str]:
        if not self.names:
            self.scan([text])
        parts: list[str] = []
        for place, part in enumerate(_HEADINGS.split(text)):
            if place % 2:
                parts.append(self._heading(part))
            elif _is_error(self.own_names) and part.strip():
                if self.has_header:
                    yield "".join(parts)
                raise self._error(part)
            else:
                parts.append(self._rows(part))
        yield "".join(parts)

    def _heading(self, line: str) -> str:
        if line.startswith("#"):
            return ""
        self.own_names = next(csv.reader([line]))
        if _is_error(self.own_names):
            return ""
        for name in self.own_names:
            if name not in self.names:
                warn_of_late_tag(name)
        if self.has_header:
            return ""
        self.has_header = True
        return line if self.own_names == self.names else _written([self.names]).removesuffix("\n")

    def _rows(self, text: str) -> str:
        if self.own_names in ([], self.names):
            return text
        rows: list[list[str]] = []
        for cells in csv.reader(io.StringIO(text, newline="")):
            if len(cells) == len(self.own_names):
                by_name = dict(zip(self.own_names, cells, strict=True))
                rows.append([by_name.get(name, "") for name in self.names])
            else:
                rows.append(cells)
        return _written(rows)

    def _error(self, text: str) -> InputError:
        cells = next(csv.reader(io.StringIO(text.strip(), newline="")), [])
        message = dict(zip(self.own_names, cells, strict=False)).get("error", "it gives no cause")
        return InputError(f"{self.source}: InfluxDB answered with an error: {message}")


def _is_error(names: list[str]) -> bool:
    return names[-2:] == ["error", "reference"] and len(names) <= 3


def _written(rows: list[list[str]]) -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(rows)
    return text.getvalue()
