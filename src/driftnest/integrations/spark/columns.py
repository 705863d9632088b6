"""Check a DataFrame's columns, and give them fixed names for the executors."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.ml.functions import vector_to_array
from pyspark.ml.linalg import VectorUDT
from pyspark.sql import Column, DataFrame, types
from pyspark.sql import functions as sql

from driftnest.errors import InputError
from driftnest.kernels.arrays import Floats
from driftnest.pipeline.outputs.writing import free_name
from driftnest.table.columns import find_column

_NUMBERS = types.NumericType | types.BooleanType
WATERMARK = "spark.watermarkDelayMs"
_PLAIN = types.IntegralType | types.FloatType | types.DoubleType | types.BooleanType


class Columns:
    """The user's columns are renamed by position, so no name can clash with ours or be read as SQL."""

    def __init__(self, frame: DataFrame, features: Sequence[str]) -> None:
        self.names = frame.columns
        self.passed = [f"c{place}" for place in range(len(frame.columns))]
        self.frame = frame.toDF(*self.passed)
        self.features = [self._find(name) for name in ([features] if isinstance(features, str) else features)]
        if not self.features:
            raise InputError("features must name at least one column.")

    def inner_name(self, name: str) -> str:
        return self.passed[self.names.index(self._find(name))]

    def plain_features(self) -> list[str]:
        """Return the features' columns if executors can read them as they are, which saves a copy."""
        are_plain = all(isinstance(self.named(name)[1], _PLAIN) for name in self.features)
        return list(map(self.inner_name, self.features)) if are_plain else []

    def schema_with(self, added: dict[str, types.DataType]) -> types.StructType:
        own = [
            types.StructField(field.name, field.dataType, True, _without_watermark(field.metadata))
            for field in self.frame.schema
        ]
        return types.StructType([*own, *(types.StructField(*pair) for pair in added.items())])

    def named(self, name: str) -> tuple[Column, types.DataType]:
        own = self.inner_name(name)
        return sql.col(own), self.frame.schema[own].dataType

    def sequence(self, name: str) -> Column:
        column, kind = self.named(name)
        if not isinstance(kind, types.IntegralType):
            raise InputError(f"The sequence column {name!r} must hold integers, not {kind.simpleString()}.")
        return column.cast("long").alias("sequence")

    def time(self, name: str | None) -> Column:
        """Dates become seconds since 1970. One with no zone is in UTC."""
        column, kind = self.named(name) if name else (sql.lit(0), types.IntegerType())
        if isinstance(kind, types.TimestampType):
            column = sql.unix_micros(column) / 1e6
        elif isinstance(kind, types.TimestampNTZType | types.DateType):
            epoch = sql.lit("1970-01-01").cast("timestamp_ntz")
            column = (column.cast("timestamp_ntz") - epoch).cast("decimal(25,6)")
        elif not isinstance(kind, types.NumericType):
            raise InputError(
                f"The time column {name!r} must hold numbers or dates, not {kind.simpleString()}."
            )
        return column.cast("double").alias("time")

    def vector(self) -> Column:
        parts = []
        for name in self.features:
            column, kind = self.named(name)
            if isinstance(kind, VectorUDT):
                column = vector_to_array(column)
                kind = types.ArrayType(types.DoubleType())
            is_array = isinstance(kind, types.ArrayType) and isinstance(kind.elementType, _NUMBERS)
            if not (is_array or isinstance(kind, _NUMBERS)):
                raise InputError(
                    f"The feature {name!r} holds {kind.simpleString()}. Features must be numbers, booleans, "
                    "arrays of them, or ML vectors."
                )
            parts.append((column if is_array else sql.array(column)).cast("array<double>"))
        return sql.concat(*parts).alias("vector")

    def restored(self, frame: DataFrame, added: Sequence[str]) -> DataFrame:
        """Return the user's columns under their names, and then ours, with a suffix on a clash."""
        return frame.select(*self.passed, *added).toDF(
            *self.names, *(free_name(name, self.names) for name in added)
        )

    def _find(self, name: str) -> str:
        found = find_column(name, self.names, "The DataFrame")
        if self.names.count(found) > 1:
            raise InputError(f"The DataFrame has more than one column named {found!r}.")
        return found


def _without_watermark(metadata: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in metadata.items() if name != WATERMARK}


def matrix_of(vectors: pa.Array | pa.ChunkedArray, width: int | None = None) -> Floats:
    """Return the rows, with NaN for a missing value and for a vector of another width than the first."""
    lengths = pc.fill_null(pc.list_value_length(vectors), 0).to_numpy(zero_copy_only=False)
    width = width or next(iter(lengths[lengths > 0].tolist()), 1)
    rows = np.full((len(vectors), width), np.nan)
    fits = lengths == width
    rows[fits] = pc.list_flatten(vectors.filter(fits)).to_numpy(zero_copy_only=False).reshape(-1, width)
    return rows


def feature_names(columns: list[str], width: int) -> tuple[str, ...]:
    """With an array among the columns, features go by position."""
    return tuple(columns if len(columns) == width else (f"features[{place}]" for place in range(width)))
