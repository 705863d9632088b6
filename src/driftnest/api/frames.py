"""Read a data frame as the command reads a table."""

import copy
from dataclasses import replace
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pyarrow as pa

from driftnest.api.describe import describer_of
from driftnest.errors import InputError, RowError, warn
from driftnest.io.cells.plain_types import plain
from driftnest.io.chunk import Chunk, clean_names
from driftnest.model.estimator import StreamClusterer
from driftnest.model.frames import LEFT_OUT
from driftnest.model.keyed import Prepare
from driftnest.model.learner import learner_for
from driftnest.model.validation import Names, as_rows
from driftnest.monitor.alert import Alert
from driftnest.monitor.wording import sentence
from driftnest.pipeline.features.columns import KEY, SAMPLE_ROWS, TEXT
from driftnest.pipeline.features.completion import Completion
from driftnest.pipeline.features.encoding import Encoding, Wishes
from driftnest.pipeline.features.parsing import cells_of, parse_chunk
from driftnest.pipeline.outputs.event_records import Describer

_FEW_ROWS = 20
SOURCE = "The data frame"


def table_of(X: Any) -> pa.Table:
    """A pandas column may mix numbers and words, as a file's may."""
    if isinstance(X, pa.Table | pa.RecordBatch):
        return pa.table(X)
    if not nw.dependencies.is_pandas_dataframe(X):
        return nw.from_native(X, eager_only=True).to_arrow()
    columns = (
        each.astype("string") if each.dtype == object and each[:SAMPLE_ROWS].map(np.isscalar).any() else each
        for _, each in X.items()
    )
    try:
        return pa.table([pa.array(each, from_pandas=True) for each in columns], list(map(str, X.columns)))
    except pa.ArrowException as error:
        raise InputError(f"{SOURCE} has a column that cannot be read: {error}") from None


def plan(
    X: Any, scale: Any, leaves_numbers_out: bool = True
) -> tuple[Names, int, dict[str, Any], dict[str, Any]]:
    """Return a model's names of features and their number, its settings, and its metadata."""
    chunk = _chunk(X)
    sample = Chunk(chunk.table[:SAMPLE_ROWS], SOURCE, 0, typed=chunk.typed)
    is_plain = all(_is_number(kind) for kind in chunk.table.schema.types)
    encoding = (Encoding.classified if is_plain else Encoding.plan)(sample, Wishes(), {})
    scaling = {"scale": "auto"} if scale is None else {}
    may_leave_out = encoding.width and (leaves_numbers_out or not is_plain)
    left_out = [place for place, each in enumerate(encoding.columns) if may_leave_out and not each.is_feature]
    if left_out:
        said = ", ".join(
            f"{encoding.columns[place].name!r} ({encoding.columns[place].kind})" for place in left_out[:10]
        )
        warn(f"These columns are left out: {said}. To choose, use driftnest.run.")
    if not is_plain:
        if len(sample.table) < _FEW_ROWS:
            message = (
                f"The columns were judged by only {len(sample.table)} row(s). Begin with a larger frame."
            )
            warn(message)
        settings = encoding.model_parameters()
        settings = {name: value and tuple(value) for name, value in settings.items() if value} | scaling
        return tuple(encoding.feature_names()), encoding.width, settings, {"columns": encoding.to_plain()}
    # Each column keeps its place, since programs read centers by position.
    flags = tuple(place for place, column in enumerate(encoding.columns) if column.kind == "boolean")
    rows, names = as_rows(X)
    return names, rows.shape[1], {"unscaled_features": flags} | scaling, {LEFT_OUT: left_out}


def encoded(X: Any, metadata: dict[str, Any], learns: bool) -> Any:
    """Only rows that are learned add to what the model remembers of categories and counters."""
    rows, prepare = by_key(X, metadata, learns)
    if prepare:
        prepare(metadata, rows, slice(None))
    return rows


def by_key(X: Any, metadata: dict[str, Any], learns: bool = False) -> tuple[Any, Prepare | None]:
    """Return the features, and what completes those of one key."""
    encoding, chunk = Encoding.from_plain(metadata["columns"]), _chunk(X)
    if encoding.with_role(TEXT):
        return texts(X, metadata), None
    if encoding.width > len(encoding.features) and set(encoding.feature_names()) == set(
        chunk.table.column_names
    ):
        return X, None
    has_rates = any(column.is_rate for column in encoding.features)
    parsed = parse_chunk(
        chunk, [each for each in encoding.columns if each.is_feature or (has_rates and each.kind != KEY)]
    )
    for row, (column, reason) in sorted(parsed.problems.items()):
        raise RowError(f"{reason}.", row, column)
    complete = Completion(encoding, chunk.table, parsed.times, learns)

    def prepare(memory: dict[str, Any], rows: Any, places: Any) -> None:
        if len(rows):
            complete(memory if learns else copy.deepcopy(memory), rows, places)

    rows = encoding.features_of(parsed, len(chunk.table))
    return rows, prepare


def reworded(alerts: list[Alert], metadata: dict[str, Any]) -> list[Alert]:
    """Speak of categories by their values."""
    own = Describer(Encoding.from_plain(metadata["columns"]), metadata)
    return [replace(alert, summary=sentence(alert, *own.moved(alert))) for alert in alerts]


def describer(model: StreamClusterer) -> Describer:
    return describer_of(learner_for(model), None)


def feature_names(metadata: dict[str, Any]) -> Names:
    return tuple(Encoding.from_plain(metadata["columns"]).feature_names())


def texts(X: Any, metadata: dict[str, Any]) -> Any:
    table, [column] = table_of(X), Encoding.from_plain(metadata["columns"]).features
    return X if table.num_columns == 1 else cells_of(table, column.name, SOURCE)


def keys_of(X: Any, metadata: dict[str, Any]) -> Any:
    if not (column := Encoding.from_plain(metadata["columns"]).with_role(KEY)):
        raise InputError("Give the key of each row, in keys.")
    return parse_chunk(_chunk(X), [column]).keys


def _chunk(X: Any) -> Chunk:
    table = table_of(X)
    names = clean_names(table.column_names, SOURCE)
    return Chunk(
        pa.table([plain(each.combine_chunks()) for each in table.columns], names),
        SOURCE,
        0,
        typed=frozenset(names),
    )


def _is_number(kind: pa.DataType) -> bool:
    return bool(pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_boolean(kind))
