"""Find a text table's layout from its first lines: delimiter, title rows, header and decimal mark."""

import io
import itertools
import re
from dataclasses import dataclass

from driftnest.io.cells.numbers import find_decimal_mark, is_number
from driftnest.io.chunk import ReadOptions, clean_names
from driftnest.io.formats.layout_rules import RULES, Draft
from driftnest.io.formats.records import first_records, given_delimiter, usual_width

_INFLUX_ANNOTATION = r"#(?:group|datatype|default),[^\r\n]*"


@dataclass(frozen=True)
class Layout:
    delimiter: str
    names: list[str]
    lines_above: int  # Lines before the first row of data.
    decimal: str | None
    notes: tuple[str, ...]
    has_row_names: bool
    heading: tuple[str, ...]  # The lines above the data, which are no rows if they come again.

    def without_headings(self, text: str) -> str:
        """Empty the lines of a header that comes again, as from vmstat or in files that were joined."""
        if not any(line in text for line in self.heading):
            return text
        lines = "|".join([*map(re.escape, self.heading), _INFLUX_ANNOTATION])
        parts = re.split(rf"(?:^|(?<=[\r\n]))(\ufeff? *(?:{lines}) *)(?=[\r\n]|\Z)", text)
        quotes = itertools.accumulate(part.count('"') for part in parts[::2])
        parts[1::2] = [line * (n_quotes % 2) for line, n_quotes in zip(parts[1::2], quotes, strict=False)]
        return "".join(parts)


def find_layout(text: str, source: str, options: ReadOptions) -> Layout | None:
    """Return the layout, or None if the text has no rows yet."""
    delimiter, skipped = given_delimiter(options.delimiter), options.skip_rows or 0
    if not skipped and (declared := re.match(r"sep=(.)\r?\n", text)):  # Excel's own hint.
        delimiter, skipped = delimiter or declared[1], 1
    if re.match(rf"\s*{_INFLUX_ANNOTATION}", text):
        text = re.sub(f"(?m)^{_INFLUX_ANNOTATION}", "", text)
    is_campbell = options.skip_rows is None and bool(re.match(r'"?TOA5"?[,;\t]', text))
    skipped += is_campbell
    delimiter, records = first_records(text[len("".join(first_lines(text, skipped))) :], delimiter)
    if not records:
        return None
    draft = Draft(source, options, delimiter, records, usual_width(records), 2 * is_campbell)
    notes = [source + rule.note.format(found) for rule in RULES if (found := rule.apply(draft)) and rule.note]
    first, rows = draft.records[0], draft.records[draft.has_header :]
    n_above = skipped + (
        max(row.last_line for row in [first, *draft.units]) + 1 if draft.has_header else first.first_line
    )
    # In one column of text, a row may well equal the header.
    may_recur = draft.width > 1 or any(is_number(row.cells[0]) for row in rows)
    heading = (line.strip(" \r\n") for line in first_lines(text, n_above * may_recur))
    return Layout(
        delimiter,
        clean_names(draft.names, source),
        n_above,
        options.decimal or find_decimal_mark([cell for row in draft.records for cell in row.cells]),
        tuple(notes),
        draft.has_row_names,
        tuple(itertools.islice((line for line in heading if re.search(r"[^\W\d]", line)), 100)),
    )


def first_lines(text: str, n_lines: int) -> list[str]:
    return list(itertools.islice(io.StringIO(text, newline=""), n_lines)) if n_lines else []
