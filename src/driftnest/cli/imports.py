"""Spare a command the imports that it has no use for."""

import sys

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
