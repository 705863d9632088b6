"""When a column's type changes late, find a type that holds all of its values."""

from collections.abc import Iterable

import pyarrow as pa

from driftnest.table.cells.csv_text import as_text


def widest_schema(schemas: Iterable[pa.Schema]) -> pa.Schema:
    """The schemas must have the same names in the same order."""
    return pa.schema(_widest(list(fields)) for fields in zip(*schemas, strict=True))


def _widest(fields: list[pa.Field]) -> pa.Field:
    try:
        return pa.unify_schemas([pa.schema([field]) for field in fields], promote_options="permissive")[0]
    except (pa.ArrowInvalid, pa.ArrowTypeError):
        return fields[0].with_type(pa.string())


def widened(table: pa.Table, schema: pa.Schema) -> pa.Table:
    """Cast to a wider schema. A column that does not fit, as a huge integer fits no float, becomes text."""
    if table.schema == schema:
        return table
    columns = []
    for column, field in zip(table.columns, schema, strict=True):
        try:
            columns.append(column.cast(field.type))
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
            columns.append(as_text(column))
    return pa.table(columns, names=schema.names)


def concatenated(tables: list[pa.Table]) -> pa.Table:
    while len(schemas := {table.schema for table in tables}) > 1:
        schema = widest_schema(schemas)
        tables = [widened(table, schema) for table in tables]
    return pa.concat_tables(tables)
