"""Tell a cell with line breaks from a stray quote, which would swallow the rows after it."""

import re

from driftnest.io.formats.records import WHITESPACE
from driftnest.table.cells.numbers import is_number
from driftnest.table.chunk import Layout

STRAY = "\ufdd0"  # It is no character, so it can mark a line that was set aside.
_LINE = re.compile(r"[^\r\n]*+(?:\r\n?|\n|\Z)")
_LINES_TO_JUDGE = 3


def whole_records(text: str, layout: Layout, is_last: bool) -> tuple[str, str]:
    """Split off a last record whose quoted cell runs on. A line with a stray quote becomes a marked cell."""
    if '"' not in text:
        return text, ""
    marks = r" \t" if layout.delimiter == WHITESPACE else re.escape(layout.delimiter)
    bare = rf'[^"{marks}\r\n][^{marks}\r\n]*+|'
    on_one_line = rf'(?:"(?:[^"\r\n]++|"")*+"[^{marks}\r\n]*+|{bare})'
    on_several = rf'(?:{on_one_line}(?=[{marks}\r\n]|\Z)|"(?:[^"]++|"")*+" *?(?=[{marks}\r\n]|\Z))'
    plain = re.compile(rf"(?:{on_one_line}(?:[{marks}]{on_one_line})*+(?:[\r\n]|\Z))*+")
    long = re.compile(rf"{on_several}(?:[{marks}]{on_several})*+(?:[\r\n]|\Z)")
    open_ended = re.compile(rf'(?:{on_several}[{marks}])*+"(?:[^"]++|"")*+\Z')
    parts = []
    start = 0
    place = 0
    while (place := _end_of(plain, text, place)) < len(text):
        line_end = _end_of(_LINE, text, place)
        record_end = _end_of(long, text, place)
        if record_end > place:
            # The last line ends the row, so it may look like one.
            inner = _lines(text, line_end, record_end, _LINES_TO_JUDGE + 1)[:-1]
            is_stray = bool(inner) and all(_is_row(line, layout) for line in inner)
        else:
            inner = _lines(text, line_end, len(text))
            has_rows = len(inner) == _LINES_TO_JUDGE and all(_is_row(line, layout) for line in inner)
            is_stray = is_last or has_rows or not open_ended.match(text, place)
            if not is_stray:
                break
        if is_stray:
            parts += [
                text[start:place],
                '"' + STRAY + text[place:line_end].rstrip("\r\n").replace('"', '""') + '"\n',
            ]
            start = line_end
        place = line_end if is_stray else record_end
    return "".join([*parts, text[start:place]]), text[place:]


def _end_of(pattern: re.Pattern[str], text: str, place: int) -> int:
    found = pattern.match(text, place)
    return found.end() if found else place


def _lines(text: str, start: int, stop: int, most: int = _LINES_TO_JUDGE) -> list[str]:
    lines: list[str] = []
    while start < stop and len(lines) < most:
        lines.append(text[start : _end_of(_LINE, text, start)])
        start += len(lines[-1])
    return lines


def _is_row(line: str, layout: Layout) -> bool:
    cells = line.split(None if layout.delimiter == WHITESPACE else layout.delimiter)
    return len(cells) == len(layout.names) and any(map(is_number, cells))
