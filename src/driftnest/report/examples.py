"""Whole input rows, cut to a bounded size. Each is kept as one text of names and cells in turn."""

from typing import Any

import numpy as np
import pyarrow as pa

from driftnest.pipeline.outputs.examples import whole_rows
from driftnest.table.encoding import Encoding

MOST_COLUMNS = 200
MOST_CHARACTERS = 4000
_SEPARATOR = "\x1f"


def packed_rows(table: pa.Table, places: list[int], encoding: Encoding) -> list[str]:
    shown = table.select(_in_order(table.column_names, encoding))
    return [packed_row(row, encoding) for row in whole_rows(shown, places, frozenset())]


def packed_row(row: dict[str, Any], encoding: Encoding) -> str:
    names = list(row)
    pairs = [(names[place], _cell(row[names[place]])) for place in _in_order(names, encoding)]
    texts = _fitted([text for pair in pairs for text in pair], MOST_CHARACTERS)
    return _SEPARATOR.join(text.replace(_SEPARATOR, " ") for text in texts)


def unpacked_row(text: str, n_characters: int) -> tuple[list[str], list[str]]:
    """Return the names and the cells."""
    texts = text.split(_SEPARATOR)
    return texts[:-1:2], _fitted(texts[1::2], n_characters)


def shortened(text: str, length: int = 200) -> str:
    return text if len(text) <= length else text[: length - 1] + "…"


def _in_order(names: list[str], encoding: Encoding) -> list[int]:
    """The columns that are not features come first, since the rest of the page never shows them."""
    features = {column.name for column in encoding.features}
    return sorted(range(len(names)), key=lambda place: names[place] in features)[:MOST_COLUMNS]


def _cell(value: Any) -> str:
    if isinstance(value, float) and abs(value) < 1e38 and float(np.float32(value)) == value:
        return str(int(value)) if value.is_integer() and abs(value) < 1e16 else str(np.float32(value))
    return "" if value is None else str(value)


def _fitted(texts: list[str], n_characters: int) -> list[str]:
    """Shorten the longest texts until all fit."""
    length = n_characters
    while length > 24 and sum(min(len(text), length) for text in texts) > n_characters:
        length = length * 3 // 4
    return [shortened(text, length) for text in texts]
