"""Turn the columns of a table into rows of features."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from driftnest.errors import InputError
from driftnest.io.chunk import Chunk
from driftnest.io.numbers import is_missing, is_number, is_text, parse_numbers, to_floats
from driftnest.io.times import NUMBER, parse_times
from driftnest.kernels.arrays import Flags, Floats
from driftnest.model.validation import MAX_FEATURES, MAX_VALUE
from driftnest.pipeline import categories
from driftnest.pipeline.columns import BOOLEAN_WORDS, TIME, Column, classify, decoded, find_column, is_list


@dataclass
class Parsed:
    """A chunk's numeric columns, and what is wrong with its rows."""

    values: dict[str, Floats] = field(default_factory=dict)
    times: Floats | None = None
    numerals: dict[str, pa.ChunkedArray] = field(default_factory=dict)  # Text numbers, in plain form.
    problems: dict[int, tuple[str | None, str]] = field(default_factory=dict)  # Row -> column and reason.


@dataclass
class Encoding:
    columns: list[Column]

    @classmethod
    def plan(
        cls,
        sample: pa.Table,
        source: str,
        features: Sequence[str],
        ignore: Sequence[str],
        roles: dict[str, str],
    ) -> Self:
        """Choose the features. ``roles`` names the columns that have another job."""
        names = sample.column_names
        wanted = [find_column(name, names, source) for name in features]
        ignored = {find_column(name, names, source) for name in ignore}
        columns = []
        for name in dict.fromkeys([*wanted, *names]):
            if name in roles and name in wanted:
                raise InputError(f"{name!r} is {roles[name]}, so it cannot also be a feature.")
            if name in roles or name in ignored or (wanted and name not in wanted):
                columns.append(Column(name, roles.get(name, "not asked for")))
                continue
            column = classify(name, sample[name], name in wanted)
            if name in wanted and not column.is_feature:
                raise InputError(f"{source}: column {name!r} is {column.kind}, so it cannot be a feature.")
            column.width = categories.WIDTH if column.kind == "category" else column.width
            columns.append(column)
        encoding = cls(columns)
        if not 0 < encoding.width <= MAX_FEATURES:
            found = "; ".join(f"{column.name!r} is {column.kind}" for column in columns[:8])
            raise InputError(
                f"{source} gives {encoding.width:,} features, and the limit is {MAX_FEATURES:,}."
                if encoding.width
                else f"{source} has no column to cluster on: {found}. Name some with --features."
            )
        return encoding

    @classmethod
    def from_plain(cls, plain: list[dict[str, Any]]) -> Self:
        return cls([Column(**column) for column in plain])

    def to_plain(self) -> list[dict[str, Any]]:
        return [asdict(column) for column in self.columns]

    @property
    def features(self) -> list[Column]:
        return [column for column in self.columns if column.is_feature]

    @property
    def time(self) -> Column | None:
        return next((column for column in self.columns if column.kind == TIME), None)

    @property
    def width(self) -> int:
        return sum(column.width for column in self.features)

    def slots(self) -> list[tuple[Column, int]]:
        """Return the column behind each feature, and the feature's place within it."""
        return [(column, place) for column in self.features for place in range(column.width)]

    def feature_names(self) -> list[str]:
        """Return names that never change, for the model."""
        return [
            f"{column.name}[{place}]" if column.width > 1 else column.name for column, place in self.slots()
        ]

    def display_names(self) -> list[str | None]:
        """Return names for people, with None for the features that later categories share."""
        return [
            name
            if column.kind != "category"
            else f"{column.name}={column.categories[place]}"
            if place < len(column.categories)
            else None
            for name, (column, place) in zip(self.feature_names(), self.slots(), strict=True)
        ]

    def model_parameters(self) -> dict[str, Any]:
        """Return the weights and the exceptions to scaling that these features need."""
        slots = [column for column, _ in self.slots()]
        weights = [categories.WEIGHT if column.kind == "category" else 1.0 for column in slots]
        return {
            "feature_weights": weights if set(weights) != {1.0} else None,
            "unscaled_features": [
                position for position, column in enumerate(slots) if column.kind != "number"
            ],
        }

    def parse(self, chunk: Chunk) -> Parsed:
        parsed = Parsed(problems={index: (None, reason) for index, reason in chunk.problems.items()})
        for column in self.features:
            if column.kind == "category":
                continue
            cells = decoded(chunk.table[find_column(column.name, chunk.table.column_names, chunk.source)])
            if column.kind == "vector":
                values = _parse_vectors(cells, column.width)
            elif not is_text(cells):
                values = to_floats(cells)
            elif column.kind == "boolean":
                values = _parse_booleans(cells)
            else:
                values, parsed.numerals[column.name] = parse_numbers(cells, chunk.decimal)
            parsed.values[column.name] = values
            is_good = np.abs(values) <= MAX_VALUE
            if not is_good.all():
                for index in np.flatnonzero(~is_good.reshape(len(cells), -1).all(axis=1)).tolist():
                    parsed.problems.setdefault(
                        index, (column.name, _describe(cells[index].as_py(), column, chunk.decimal))
                    )
        if time := self.time:
            cells = decoded(chunk.table[find_column(time.name, chunk.table.column_names, chunk.source)])
            parsed.times = parse_times(cells, time.spelling or NUMBER, chunk.decimal)
            for index in np.flatnonzero(~(np.abs(parsed.times) <= MAX_VALUE)).tolist():
                parsed.problems.setdefault(index, (time.name, _describe(cells[index].as_py(), time, None)))
        return parsed

    def encode(self, chunk: Chunk, parsed: Parsed, kept: Flags | None, may_add: bool) -> Floats:
        """Return the features of the kept rows. Only those rows can add a category."""
        rows = np.empty((len(chunk.table) if kept is None else int(kept.sum()), self.width))
        start = 0
        for column in self.features:
            if column.kind == "category":
                cells = decoded(chunk.table[find_column(column.name, chunk.table.column_names, chunk.source)])
                values = categories.encode_categories(
                    cells if kept is None else cells.filter(kept), column.categories, may_add
                )
            else:
                values = parsed.values[column.name] if kept is None else parsed.values[column.name][kept]
            rows[:, start : start + column.width] = values.reshape(len(rows), column.width)
            start += column.width
        return rows


def _parse_booleans(cells: pa.ChunkedArray) -> Floats:
    words = {**BOOLEAN_WORDS, "0": 0.0, "1": 1.0}
    places = pc.index_in(pc.utf8_lower(pc.utf8_trim_whitespace(cells)), pa.array(list(words)))
    return to_floats(pc.take(pa.array(list(words.values())), places))


def _parse_vectors(cells: pa.ChunkedArray, width: int) -> Floats:
    values = np.full((len(cells), width), np.nan)
    if is_list(cells.type):
        fits = pc.fill_null(pc.equal(pc.list_value_length(cells), width), False)
        values[fits.to_numpy()] = to_floats(pc.list_flatten(cells.filter(fits))).reshape(-1, width)
    return values


def _describe(cell: Any, column: Column, decimal: str | None) -> str:
    if cell is None or cell != cell or (isinstance(cell, str) and is_missing(cell)):
        return "the value is missing"
    if column.kind == "vector":
        return f"the value is not a list of {column.width} finite numbers"
    shown = repr(cell[:60] if isinstance(cell, str) else cell)
    if column.kind == TIME and column.spelling != NUMBER:
        return f"{shown} is not a time in the spelling of the first rows; see --time-format"
    if column.kind == "boolean":
        return f"{shown} is not true, false, yes or no"
    if isinstance(cell, str) and not is_number(cell):
        return f"{shown} is not a number"
    if isinstance(cell, str) and set(cell.strip()) & set(", '\xa0"):
        return f"{shown} is unclear as a number; name the decimal mark with --decimal . or --decimal ,"
    return f"{shown} is infinite, or larger than {MAX_VALUE:g}"
