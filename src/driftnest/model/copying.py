"""Copy a model's state, so that a call can be undone."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from driftnest.tracking.footprints import Footprints
from driftnest.tracking.summary import Space, Summary
from driftnest.tracking.track_table import TrackTable

_NEVER_CHANGED_IN_PLACE = TrackTable, Footprints, Space, Summary


def copied(value: Any) -> Any:
    """Several times as fast as `copy.deepcopy`."""
    copier = _copier(type(value))
    return copier(value) if copier else value


def _new_copier(kind: Any) -> Callable[[Any], Any] | None:
    def copy_dict(values: dict[Any, Any]) -> dict[Any, Any]:
        return {
            key: copier(item) if (copier := _copier(type(item))) else item for key, item in values.items()
        }

    def copy_object(value: Any) -> Any:
        twin = object.__new__(kind)
        twin.__dict__ = copy_dict(vars(value))
        return twin

    if issubclass(kind, np.ndarray):
        return np.ndarray.copy
    if kind is dict:
        return copy_dict
    if kind is list or (hasattr(kind, "_make") and kind not in _NEVER_CHANGED_IN_PLACE):
        return lambda items: getattr(kind, "_make", list)(map(copied, items))
    return copy_object if dataclasses.is_dataclass(kind) and not kind.__dataclass_params__.frozen else None  # type: ignore[union-attr]


_copier: Callable[[Any], Callable[[Any], Any] | None] = functools.cache(_new_copier)
