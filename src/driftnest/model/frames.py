"""The models' way to data frames. Tables are the command's job, so its code is fetched when needed."""

import sys
from importlib import import_module
from typing import Any

import narwhals.stable.v2 as nw

from driftnest.errors import InputError

# In a model's metadata: the settings that came from its first frame, and the numbers that are no features.
PLANNED, LEFT_OUT = "planned", "left_out"


def is_frame(X: Any) -> bool:
    arrow = sys.modules.get("pyarrow")
    if hasattr(type(X), "collect"):
        raise InputError("This frame is lazy. Collect its rows into a pandas, Polars or Arrow table first.")
    return bool(nw.dependencies.is_into_dataframe(X) or (arrow and isinstance(X, arrow.RecordBatch)))


def frames() -> Any:
    return import_module("driftnest.api.frames")


class Framed:
    def to_frame(self, what: str = "catalog") -> Any:
        """Return the "catalog", or the last call's "events" or "alerts", as a flat pandas data frame."""
        return import_module("driftnest.api.flat").of_model(self, what)
