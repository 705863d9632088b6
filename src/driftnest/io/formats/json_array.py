"""One JSON array of objects, read an element at a time."""

import json
import re
from collections.abc import Iterator

from driftnest.errors import InputError
from driftnest.io.formats.json_lines import MAX_DEPTH, JsonRows
from driftnest.io.read_options import ReadOptions
from driftnest.io.text import MAX_LINE_CHARACTERS, display_name
from driftnest.table.chunk import Chunk

_BETWEEN = re.compile(r"[\s,\[\]]*")
_DECODER = json.JSONDecoder()


def read_json_array(blocks: Iterator[str], path: str, options: ReadOptions) -> Iterator[Chunk]:
    """Arrays may follow each other, as pages of an export do."""
    rows = JsonRows(display_name(path), options.columns)
    text = ""
    problem = ""
    is_closed = False
    for block in blocks:
        text = text + block
        place = 0
        elements = []
        while gap := _BETWEEN.match(text, place):
            place = gap.end()
            is_closed = gap[0].rstrip().endswith("]") if gap[0].strip() else is_closed
            try:
                end = _DECODER.raw_decode(text, place)[1]
            except (ValueError, RecursionError) as error:  # Most often the rest is in the next block.
                problem = getattr(error, "msg", f"it is nested over {MAX_DEPTH} levels deep")
                break
            elements.append(text[place:end].replace("\n", " ").replace("\r", " "))
            place = end
            is_closed = False
        text = text[place:]
        yield rows.chunk(elements)
        if len(text) > MAX_LINE_CHARACTERS:
            problem += f"; an element may have up to {MAX_LINE_CHARACTERS:,} characters"
            break
    if (text or not is_closed) and not options.stop.is_set():
        raise InputError(
            f"{rows.source}, row {rows.n_rows + 1}: the JSON array is cut off or broken here ({problem})."
        )
