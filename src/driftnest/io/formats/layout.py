"""Find a text table's layout from its first lines: delimiter, title rows, header and decimal mark."""

import io
import itertools
import re
from dataclasses import replace

from driftnest.io.formats.layout_rules import RULES, Draft
from driftnest.io.formats.records import first_records, given_delimiter, split_records, usual_width
from driftnest.io.read_options import ReadOptions
from driftnest.table.cells.numbers import find_decimal_mark, is_number
from driftnest.table.chunk import Layout, clean_names

_FURTHER_TITLES = 20
_MOMENT = r"(?:\d+[-/:.]\d+[-/:.]\d+|\d+:\d+)"
_INFLUX_ANNOTATION = r"#(?:group|datatype|default),[^\r\n]*"


def without_headings(text: str, layout: Layout) -> str:
    """Empty the lines of a header that comes again, as from vmstat or in files that were joined."""
    if not any(max(re.split(_MOMENT, line), key=len) in text for line in layout.heading):
        return text
    # A title may bear another date. A file that lacks its last line break leaves the next header on a row.
    lines = [_MOMENT.join(map(re.escape, re.split(_MOMENT, line))) for line in layout.heading]
    glued = [rf"(?<=\d){re.escape(line)}" for line in layout.header[:1] if layout.delimiter in line]
    whole = rf"(?:^|(?<=[\r\n]))\ufeff? *(?:{'|'.join([*lines, _INFLUX_ANNOTATION])})"
    parts = re.split(rf"((?:{'|'.join([whole, *glued])}) *)(?=[\r\n]|\Z)", text)
    quotes = itertools.accumulate(part.count('"') for part in parts[::2])
    parts[1::2] = [line * (n_quotes % 2) for line, n_quotes in zip(parts[1::2], quotes, strict=False)]
    return "".join(parts)


def kept_layout(text: str, options: ReadOptions) -> Layout | None:
    """A later file keeps the run's layout if it has the same header, or goes on without one."""
    known = options.layout
    if not known or not text.strip():
        return None
    lines = [line.strip() for line in first_lines(text, known.lines_above + _FURTHER_TITLES)]
    start = lines.index(known.header[0]) if known.header and known.header[0] in lines else None
    if start is not None:
        is_usual = start == known.lines_above - len(known.header)
        if not is_usual and any(_is_row(line, known) for line in lines[:start] if line not in known.heading):
            return replace(known, lines_above=0) if options.may_lack_header else None
        rest = itertools.takewhile(
            lambda pair: pair[0] == pair[1], zip(lines[start:], known.header, strict=False)
        )
        return replace(known, lines_above=start + len(list(rest)))
    others = (line.casefold() for line in lines if not _is_row(line, known))
    names = [rf"(?<!\w){re.escape(name.casefold())}(?!\w)" for name in known.names[:100]]
    has_names = any(2 * sum(bool(re.search(name, line)) for name in names) > len(names) for line in others)
    is_plain = options.may_lack_header and (known.header or not known.lines_above)
    return replace(known, lines_above=0) if is_plain and not has_names else None


def _is_row(line: str, layout: Layout) -> bool:
    cells = [cell for record in split_records(line, layout.delimiter) for cell in record.cells]
    return len(cells) == len(layout.names) and any(map(is_number, cells))


def find_layout(text: str, source: str, options: ReadOptions) -> tuple[Layout | None, tuple[str, ...]]:
    """Return the layout, or None if the text has no rows yet, and what the user should hear of it."""
    delimiter = given_delimiter(options.delimiter)
    skipped = options.skip_rows or 0
    if not skipped and (declared := re.match(r"sep=(.)\r?\n", text)):  # Excel's own hint.
        delimiter = delimiter or declared[1]
        skipped = 1
    if re.match(rf"\s*{_INFLUX_ANNOTATION}", text):
        text = re.sub(f"(?m)^{_INFLUX_ANNOTATION}", "", text)
    is_campbell = options.skip_rows is None and bool(re.match(r'"?TOA5"?[,;\t]', text))
    skipped += is_campbell
    delimiter, records = first_records(text[len("".join(first_lines(text, skipped))) :], delimiter)
    if not records:
        return None, ()
    draft = Draft(source, options, delimiter, records, usual_width(records), 2 * is_campbell)
    notes = [source + rule.note.format(found) for rule in RULES if (found := rule.apply(draft)) and rule.note]
    first = draft.records[0]
    rows = draft.records[draft.has_header :]
    n_above = skipped + (
        max(row.last_line for row in [first, *draft.units]) + 1 if draft.has_header else first.first_line
    )
    # In one column of text, a row may well equal the header.
    may_recur = draft.width > 1 or any(is_number(row.cells[0]) for row in rows)
    heading = (line.strip(" \r\n") for line in first_lines(text, n_above * may_recur))
    header = first_lines(text, n_above)[skipped + first.first_line :]
    return Layout(
        delimiter,
        clean_names(draft.names, source),
        n_above,
        options.decimal or find_decimal_mark([cell for row in draft.records for cell in row.cells]),
        draft.has_row_names,
        tuple(itertools.islice((line for line in heading if re.search(r"[^\W\d]", line)), 100)),
        tuple(map(str.strip, header)),
    ), tuple(notes)


def first_lines(text: str, n_lines: int) -> list[str]:
    return list(itertools.islice(io.StringIO(text, newline=""), n_lines)) if n_lines else []
