"""Decide from the first rows what each column is, and whether it becomes a feature."""

import difflib
import re
import statistics
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from driftnest.errors import InputError
from driftnest.storage.declare import saved
from driftnest.storage.kinds import integer, real
from driftnest.storage.values import PLACE
from driftnest.table.cells.numbers import find_decimal_mark, is_missing, is_number, is_text, is_vector
from driftnest.table.cells.units import common_unit, quantity

SAMPLE_ROWS = 1000
MOST_SAMPLED_CATEGORIES = 100
BOOLEAN_WORDS = {"false": 0.0, "true": 1.0, "no": 0.0, "yes": 1.0}
OUTAGE_WORDS = "unavailable", "unknown"  # Among numbers, as Home Assistant writes them.
LABEL = "the label"
TIME = "the time"
TIME_OF_DAY = "the time of day"
KEY = "the key"
TEXT = "text"
FREE_TEXT = "free text or an id"
ZERO = "always 0"  # The column has a feature, but its cells are not read.
FEATURE_KINDS = ("number", "boolean", "category", "vector", TEXT, ZERO)

_DATE = re.compile(
    r"\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{2,4}(\s|$)|\d\d?:\d\d|"
    r"\d\d?[ -][A-Za-z]{3,9}[ -]\d{2,4}|[A-Za-z]{3,9} \d\d?, \d{4}"
)


@saved
@dataclass
class Column:
    name: str
    kind: str  # One of FEATURE_KINDS, or why the column is left out.
    width: Annotated[int, integer(0, 10**9)] = 1  # The features that it gives.
    # How the time is spelled, the decimal mark before a unit, or the only value that a category first had.
    spelling: str | None = None
    weight: Annotated[float, real(5e-324, 1e6)] = 1.0
    is_log: bool = False
    fill: Annotated[float, PLACE] | None = None  # What stands in for a missing value.
    fills_with_previous: bool = False  # If so, `fill` serves only until the first value.
    unit: str | None = None  # It stands in the cells.
    missing: tuple[str, ...] = ()  # Further spellings of a missing value, in lower case.
    is_rate: bool = False  # Whether the feature is how fast the column rises.
    partner: str | None = None  # The column with the time of day, if this one has only the date.

    @property
    def is_in_text(self) -> bool:
        """Whether it is the time that each line of the text column begins with."""
        return self.partner == self.name

    @property
    def is_feature(self) -> bool:
        return self.kind in FEATURE_KINDS

    def feature_value(self, value: Any) -> Any:
        """The logarithm is of 1 plus the size, and keeps the sign, so that any number has one."""
        return np.sign(value) * np.log1p(np.abs(value)) if self.is_log else value

    def own_value(self, feature: Any) -> Any:
        return np.sign(feature) * np.expm1(np.abs(feature)) if self.is_log else feature


def folded(text: str) -> str:
    """Return what spellings of one name share, whatever their padding, letter case or Unicode form."""
    return unicodedata.normalize("NFKC", text).strip().casefold()


class Spellings:
    """Finds a name among many. Letter case and padding matter only if they tell names apart."""

    def __init__(self, names: Iterable[str]) -> None:
        places = {name: place for place, name in enumerate(names)}
        self._places = {folded(name): place for name, place in places.items()} | places

    def place_of(self, name: str) -> int | None:
        return self._places.get(name, self._places.get(folded(name)))


def find_column(wanted: str, names: Sequence[str], source: str) -> str:
    """Return the column with this name. Letter case and padding matter only if they tell columns apart."""
    if wanted in names:
        return wanted
    matches = [name for name in names if folded(name) == folded(wanted)]
    if len(matches) == 1:
        return matches[0]
    close = matches or difflib.get_close_matches(wanted, names)
    hint = (
        f"Did you mean {' or '.join(map(repr, close))}?"
        if close
        else f"It has {', '.join(map(repr, names[:20]))}."
    )
    raise InputError(f"{source} has no column {wanted!r}. {hint}")


def holds_numerals(values: pa.ChunkedArray) -> bool:
    cells = [cell.strip() for cell in values.drop_null().to_pylist() if not is_missing(cell)]
    return 2 * sum(map(is_number, cells)) >= len(cells) > 0 and not any(
        re.match(r"-?0\d", cell) for cell in cells
    )


def classify(name: str, values: pa.ChunkedArray, is_requested: bool, missing: Sequence[str]) -> Column:
    """Work out a column's kind from its values. One that the user asked for is never left out as text."""
    values = decoded(values).drop_null()
    kind = values.type
    if is_text(values):
        cells = [cell.strip() for cell in values.to_pylist() if not is_missing(cell)]
        present = [cell for cell in cells if cell.lower() not in missing] if missing else cells
        return _classify_text(name, present, is_requested or bool(cells and not present))
    if not len(values):
        return Column(name, "number" if is_requested else "empty")
    if pa.types.is_boolean(kind):
        return Column(name, "boolean")
    if _is_numeric(kind):
        return Column(name, "number")
    if is_list(kind) and _is_numeric(kind.value_type):
        return Column(name, "vector", int(pc.mode(pc.list_value_length(values))[0]["mode"].as_py()))
    return Column(name, "a date or time" if pa.types.is_temporal(kind) else f"of type {kind}")


def decoded(values: pa.ChunkedArray) -> pa.ChunkedArray:
    if pa.types.is_dictionary(values.type):
        values = values.cast(values.type.value_type)
    return (
        values.cast(pa.string())
        if pa.types.is_string_view(values.type) or pa.types.is_null(values.type)
        else values
    )


def is_list(kind: pa.DataType) -> bool:
    return bool(pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind))


def _is_numeric(kind: pa.DataType) -> bool:
    return bool(pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind))


def _classify_text(name: str, cells: list[str], is_requested: bool) -> Column:
    if not cells:
        return Column(name, "number" if is_requested else "empty")
    lists = [cell for cell in cells if is_vector(cell)]
    if 2 * len(lists) > len(cells):
        return Column(
            name, "vector", statistics.mode(len(cell[1:-1].replace(",", " ").split()) for cell in lists)
        )
    cells = (
        [cell for cell in cells if cell.lower() not in OUTAGE_WORDS] if any(map(is_number, cells)) else cells
    )
    numerals = [cell for cell in cells if is_number(cell)]
    is_code = not is_requested and any(re.fullmatch(r"0\d+|\d{17,}", cell) for cell in numerals)
    distinct = set(map(folded, cells))
    # A sensor that is out for a while leaves one word among many different numbers.
    has_outage = len(set(numerals)) >= 10 and len(distinct) - len(set(numerals)) <= 2
    if len(numerals) < len(cells) and (unit := common_unit(name, cells, len(numerals))):
        mark = find_decimal_mark([found[0] for found in map(quantity, cells) if found])
        return Column(name, "number", spelling=mark, unit=unit)
    if (2 * len(numerals) >= len(cells) or has_outage) and not is_code:
        return Column(name, "number")
    if distinct <= BOOLEAN_WORDS.keys():
        return Column(name, "boolean")
    if 2 * sum(_DATE.match(cell) is not None for cell in cells) > len(cells):
        return Column(name, "a date or time")
    if len(distinct) > min(MOST_SAMPLED_CATEGORIES, max(len(cells) / 2, 1)) and not is_requested:
        return Column(name, FREE_TEXT)
    return Column(name, "category", spelling=cells[0] if len(distinct) == 1 and not is_requested else None)
