"""Decide from the first rows what each column is, and whether it becomes a feature."""

import difflib
import re
import statistics
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from driftnest.errors import InputError
from driftnest.io.numbers import is_missing, is_number, is_text
from driftnest.storage.schema.runs import COLUMN

SAMPLE_ROWS = 1000
MOST_SAMPLED_CATEGORIES = 100
BOOLEAN_WORDS = {"false": 0.0, "true": 1.0, "no": 0.0, "yes": 1.0}
LABEL, TIME, KEY = "the label", "the time", "the key"
TEXT, FREE_TEXT = "text", "free text or an id"
FEATURE_KINDS = ("number", "boolean", "category", "vector", TEXT)

_ID_NAME = re.compile(
    r"(?i:(.*[ _.-])?(id|uuid|guid)|index|row|unnamed: \d+|__index_level_\d+__)|.*[a-z](Id|ID)"
)
_TIME_NAME = re.compile(r"(.*[ _.-])?(time|timestamp|ts|date|datetime|epoch)|t|.*_at", re.IGNORECASE)
_DATE = re.compile(
    r"\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{2,4}(\s|$)|\d\d?:\d\d|"
    r"\d\d?[ -][A-Za-z]{3,9}[ -]\d{2,4}|[A-Za-z]{3,9} \d\d?, \d{4}"
)
_VECTOR = re.compile(r"\[\s*[-+.\d][-+.,\d\seE]*\]")
_OUR_COLUMNS = re.compile(r"(cluster|outlier_score)(_\d+)?")


@COLUMN.bind
@dataclass
class Column:
    name: str
    kind: str  # One of FEATURE_KINDS, or why the column is left out.
    width: int = 1  # The features that it gives.
    spelling: str | None = None  # How the time column spells its values.
    weight: float = 1.0
    is_log: bool = False
    fill: float | None = None  # What stands in for a missing value.
    fills_with_previous: bool = False  # If so, `fill` serves only until the first value.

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


def holds_sentences(values: pa.ChunkedArray) -> bool:
    cells = decoded(values).drop_null().to_pylist()
    return 2 * sum(
        len(re.findall(r"(?<!\S)[^\W\d]{2,}|[\u3040-\u9fff]{2}", cell)) >= 4 for cell in cells
    ) > len(cells)


def classify(name: str, values: pa.ChunkedArray, is_requested: bool) -> Column:
    """Work out a column's kind. One that the user asked for is never left out as an id or as text."""
    values = decoded(values).drop_null()
    kind = values.type
    if not is_requested and _OUR_COLUMNS.fullmatch(name):
        return Column(name, "an earlier result")
    if not is_requested and _ID_NAME.fullmatch(name):
        return Column(name, "an id")
    if is_text(values):
        return _classify_text(
            name, [cell.strip() for cell in values.to_pylist() if not is_missing(cell)], is_requested
        )
    if not len(values):
        return Column(name, "number" if is_requested else "empty")
    if pa.types.is_boolean(kind):
        return Column(name, "boolean")
    if _is_numeric(kind):
        return _classify_numbers(name, pc.cast(values, pa.float64(), safe=False).to_numpy(), is_requested)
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
    if 2 * len(lists := [cell for cell in cells if _VECTOR.fullmatch(cell)]) > len(cells):
        return Column(
            name, "vector", statistics.mode(len(cell[1:-1].replace(",", " ").split()) for cell in lists)
        )
    numerals = [cell for cell in cells if is_number(cell)]
    is_code = not is_requested and any(re.fullmatch(r"0\d+|\d{17,}", cell) for cell in numerals)
    if 2 * len(numerals) >= len(cells) and not is_code:
        is_plain = all(re.fullmatch(r"-?\d+(\.\d*)?", cell) for cell in numerals)
        return _classify_numbers(name, np.array(numerals if is_plain else [], dtype=np.float64), is_requested)
    distinct = set(map(folded, cells))
    if distinct <= BOOLEAN_WORDS.keys():
        return Column(name, "boolean")
    if 2 * sum(_DATE.match(cell) is not None for cell in cells) > len(cells):
        return Column(name, "a date or time")
    has_few_values = len(distinct) <= min(MOST_SAMPLED_CATEGORIES, max(len(cells) / 2, 1))
    return Column(name, "category" if has_few_values or is_requested else FREE_TEXT)


def _classify_numbers(name: str, values: np.ndarray, is_requested: bool) -> Column:
    if not is_requested and len(values):
        steps = np.diff(values)
        if _TIME_NAME.fullmatch(name) and (
            values.min() > 1e9 or (len(values) >= 20 and (steps >= 0).mean() > 0.9 and steps.any())
        ):
            return Column(name, "a date or time")
        if len(values) >= 20 and (steps == 1).all():
            return Column(name, "a row number")
    return Column(name, "number")
