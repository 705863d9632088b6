"""Arrow imports pandas wherever that is installed, which is slow. Only nanoseconds need it."""

import sys
from contextlib import suppress

import pyarrow as pa


class _NoPandas:
    def find_spec(self, name: str, *_: object) -> None:
        if name == "pandas":
            raise ModuleNotFoundError(name=name)


def keep_arrow_from_pandas() -> None:
    """Arrow imports pandas when it first makes an array. If that fails, it only tries again on request."""
    finder = _NoPandas()
    sys.meta_path.insert(0, finder)
    try:
        pa.array([])
    finally:
        sys.meta_path.remove(finder)


def allow_pandas_for(kind: pa.DataType) -> None:
    """Python's own dates and durations hold no nanoseconds."""
    if "pandas" not in sys.modules and "[ns" in str(kind):
        with suppress(ImportError):
            pa.array([]).to_pandas()
