"""Arrow tables in a saved file. They stand apart, so that a model loads without Arrow."""

from typing import Annotated, Any

import numpy as np
import pyarrow as pa

from driftnest.storage.kinds import Kind, Scope, require


class Table(Kind):
    """A table, kept as the bytes of an Arrow stream."""

    def dump(self, value: pa.Table) -> np.ndarray:
        return table_bytes(value)

    def check(self, plain: Any, scope: Scope) -> pa.Table:
        require(type(plain) is np.ndarray and (plain.dtype, plain.ndim) == ("|u1", 1), "has the wrong type")
        table = pa.ipc.open_stream(pa.py_buffer(plain)).read_all()
        table.validate(full=True)
        return table


ArrowTable = Annotated[pa.Table, Table()]


def table_bytes(table: pa.Table) -> np.ndarray:
    buffer = pa.BufferOutputStream()
    with pa.ipc.new_stream(buffer, table.schema) as writer:
        writer.write_table(table)
    return np.frombuffer(buffer.getvalue(), np.uint8)
